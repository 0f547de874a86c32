"""Timed runs of solvers, with a time limit that holds even inside a long cone solve."""

import multiprocessing
from multiprocessing.connection import Connection
from time import perf_counter
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from neutralcvx.solvers import SCP, Result
from neutralcvx.studies import compare_solvers

_REFERENCE = "reference"


def run_solvers(
    problem: Any, solvers: dict[str, Any], time_limit: float, **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table and the history of `compare_solvers` on one problem."""
    # A solver that runs alone would otherwise be measured against its own answer.
    reference = {_REFERENCE: SCP()} if len(solvers) == 1 else {}
    tables = compare_solvers(
        {"": problem},
        reference | solvers,
        time_limit=time_limit,
        measure=_cone_solvers,
        return_history=True,
        **options,
    )
    table, history = (one[one["solver"] != _REFERENCE].drop(columns="problem") for one in tables)
    return table.drop(columns="eta"), history


def _cone_solvers(_: Any, result: Result) -> dict[str, str]:
    """The steps that each cone solver solved, which shows where Clarabel took over from ECOS."""
    steps = result.details.get("cone_solvers", {})
    return {"cone_solvers": ", ".join(f"{name} {count}" for name, count in steps.items())}


def run_solver_apart(
    problem: Any, solver: dict[str, Any], time_limit: float, **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`run_solvers` for one, in a process of its own that is ended at the time limit."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(
        target=_report, args=(sender, problem, solver, time_limit), kwargs=options
    )
    process.start()
    sender.close()
    steps: list[dict[str, float]] = []
    began = None
    outcome = {"status": "time_limit", "message": "The run was ended at the time limit."}
    try:
        # The clock starts with iteration 0, after the imports and the unconstrained fit.
        while receiver.poll(None if began is None else max(began + time_limit - perf_counter(), 0)):
            message = receiver.recv()
            if not isinstance(message, dict):
                return message
            began = began or perf_counter()
            steps.append(message)
    except EOFError:
        outcome = {"status": "error", "message": "The solver's process died."}
    finally:
        process.kill()
        process.join()
        receiver.close()
    seconds = perf_counter() - began if began else float("nan")
    progress = {"iterations": max(len(steps) - 1, 0), "seconds": seconds}
    unknown = dict.fromkeys(["objective", "violation"], float("nan"))
    name = {"solver": next(iter(solver))}
    history = pd.DataFrame(
        steps, columns=["iteration", "seconds", "objective", "violation"]
    ).assign(**name)
    history["cpu_seconds"] = history["seconds"]  # it had one thread, and its own clock is lost
    return pd.DataFrame([name | outcome | progress | unknown]), history


def _report(
    sender: Connection, problem: Any, solver: dict[str, Any], time_limit: float, **options: Any
) -> None:
    def send(_: str, name: str, step: Any) -> None:
        if name != _REFERENCE:
            sender.send(step._asdict())

    with threadpool_limits(1):
        sender.send(run_solvers(problem, solver, time_limit, progress=send, **options))
