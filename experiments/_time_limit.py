"""One timed run of a solver, with a time limit that holds even inside a long cone solve."""

import multiprocessing
from multiprocessing.connection import Connection
from time import perf_counter
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from neutralcvx.solvers import Result
from neutralcvx.solvers._result import Iteration
from neutralcvx.studies import compare_solvers


def run_solver(
    problem: Any, solver: Any, time_limit: float, progress: Any = None
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The outcome and the history of a run from the unconstrained fit."""
    table, history = compare_solvers(
        {"": problem},
        {"": solver},
        time_limit=time_limit,
        measure=_cone_solvers,
        progress=progress,
        return_history=True,
    )
    labels = ["problem", "solver"]
    return table.drop(columns=[*labels, "eta"]).iloc[0].to_dict(), history.drop(columns=labels)


def _cone_solvers(_: Any, result: Result) -> dict[str, str]:
    """The steps that each cone solver solved, which shows where Clarabel took over from ECOS."""
    steps = result.details.get("cone_solvers", {})
    return {"cone_solvers": ", ".join(f"{name} {count}" for name, count in steps.items())}


def run_solver_apart(
    problem: Any, solver: Any, time_limit: float
) -> tuple[dict[str, Any], pd.DataFrame]:
    """`run_solver` in a process of its own, which is ended at the time limit."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(sender, problem, solver, time_limit))
    process.start()
    sender.close()
    steps: list[Iteration] = []
    began = None
    outcome = {"status": "time_limit", "message": "The run was ended at the time limit."}
    try:
        # The clock starts with iteration 0, after the imports and the unconstrained fit.
        while receiver.poll(None if began is None else max(began + time_limit - perf_counter(), 0)):
            message = receiver.recv()
            if not isinstance(message, Iteration):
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
    return outcome | progress | unknown, pd.DataFrame(steps, columns=Iteration._fields)


def _report(sender: Connection, problem: Any, solver: Any, time_limit: float) -> None:
    with threadpool_limits(1):
        sender.send(run_solver(problem, solver, time_limit, lambda *seen: sender.send(seen[-1])))
