"""Any solvers on any problems."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import cache
from typing import Any

import pandas as pd

from neutralcvx._typing import Array
from neutralcvx._validation import check_choice, check_number
from neutralcvx.problems import Problem
from neutralcvx.solvers import Iteration, Result, Status, as_solver

_COLUMNS = [
    *("problem", "solver", "status", "objective", "eta", "achieved_eta", "violation"),
    *("iterations", "seconds", "repaired", "message"),
]


def compare_solvers(
    problems: Mapping[str, Problem],
    solvers: Mapping[str, Any],
    *,
    start: str = "unconstrained",
    time_limit: float | None = None,
    measure: Callable[[Problem, Result], Mapping[str, Any]] | None = None,
    progress: Callable[[str, str, Iteration], None] | None = None,
    return_history: bool = False,
) -> Any:
    """Run every solver on every problem.

    Parameters
    ----------
    problems : dict of name to Problem
    solvers : dict of name to solver
        Objects with `solve(problem, start, callback)`, or "scp", "shor" and "slsqp".
    start : {"unconstrained", "neutral", "own"}
        All solvers start from the unconstrained fit, as in the paper, or from `problem.start()`;
        finding that point is not timed. With "own", each finds its usual start, which is timed.
    time_limit : float, optional
        Seconds for each run, checked after every iteration.
    measure : callable, optional
        `measure(problem, result)` gives further columns, such as an accuracy. It is not timed.
    progress : callable, optional
        Called as `progress(problem_name, solver_name, iteration)`, with the clock stopped.
    return_history : bool

    Returns
    -------
    table : DataFrame
        One row for each run: problem, solver, status, objective, eta, achieved_eta, violation,
        iterations, seconds, repaired and message. A run that raises an error or runs out of time
        stays in it, with the status "error" or "time_limit".
    history : DataFrame
        Only with `return_history`. One row for each iteration: problem, solver, iteration,
        seconds, objective and violation.
    """
    check_choice("start", start, ("unconstrained", "neutral", "own"))
    limit = float("inf") if time_limit is None else check_number("time_limit", time_limit)
    solvers = {name: as_solver(solver) for name, solver in solvers.items()}
    runs, steps = [], []
    for problem_name, problem in problems.items():
        finders = {"unconstrained": problem.unconstrained_fit, "neutral": problem.start}
        common_start = cache(finders.get(start, lambda: None))
        for solver_name, solver in solvers.items():
            names = {"problem": problem_name, "solver": solver_name}

            def watch(iteration: Iteration, _: Array, names: dict[str, str] = names) -> bool:
                steps.append(names | iteration._asdict())
                if progress is not None:
                    progress(names["problem"], names["solver"], iteration)
                return iteration.seconds > limit

            try:
                result = solver.solve(problem, copy(common_start()), watch)
            except Exception as error:  # one run's failure is a finding, not the study's end
                outcome = {"status": "error", "message": f"{type(error).__name__}: {error}"}
            else:
                outcome = _summarise(result) | dict(measure(problem, result) if measure else {})
            runs.append(names | {"eta": problem.eta} | outcome)

    table = pd.DataFrame(runs)
    table = table.reindex(columns=list(dict.fromkeys([*_COLUMNS, *table.columns])))
    history = pd.DataFrame(steps, columns=["problem", "solver", *Iteration._fields])
    return (table, history) if return_history else table


def _summarise(result: Result) -> dict[str, Any]:
    return {
        "status": "time_limit" if result.status == Status.INTERRUPTED else str(result.status),
        "objective": result.objective,
        "achieved_eta": result.eta,
        "violation": result.violation,
        "iterations": result.n_iter,
        "seconds": result.seconds,
        "repaired": result.repaired,
        "message": result.message,
    }
