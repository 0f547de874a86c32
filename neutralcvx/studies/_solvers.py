"""Any solvers on any problems."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx._validation import check_choice, check_count, check_number
from neutralcvx.problems import Problem
from neutralcvx.solvers import Iteration, Result, as_solver
from neutralcvx.studies._timed_run import TimedRun, describe_error

Measure: TypeAlias = Callable[[Problem, Result], Mapping[str, Any]]

_COLUMNS = [
    *("problem", "solver", "status", "objective", "eta", "achieved_eta", "violation"),
    *("iterations", "seconds", "repaired", "message", "cpu_seconds", "cpu_to_accuracy"),
    *("cpu_spread", "repeats", "evaluations", "hessians", "kkt_residual"),
]
_STARTS: dict[str, Callable[[Problem], Array | None]] = {
    "unconstrained": lambda problem: problem.unconstrained_fit(),
    "neutral": lambda problem: problem.start(),
    "own": lambda problem: None,
}


def compare_solvers(
    problems: Mapping[str, Problem],
    solvers: Mapping[str, Any],
    *,
    start: str | Callable[[Problem], Array] = "unconstrained",
    repeats: int = 1,
    accuracy: float = 1e-6,
    time_limit: float | None = None,
    measure: Measure | None = None,
    progress: Callable[[str, str, Iteration], None] | None = None,
    return_history: bool = False,
) -> Any:
    """Run every solver on every problem.

    Parameters
    ----------
    problems : dict of name to Problem
    solvers : dict of name to solver
        Objects with `solve(problem, start, callback)`, such as a `Surrogate`, or "scp", "shor",
        "slsqp", "ipopt" and "trust-constr".
    start : {"unconstrained", "neutral", "own"} or callable
        All solvers start from the unconstrained fit, as in the paper, from `problem.start()`, or
        from `start(problem)`; finding that point is not timed. With "own", each finds its usual
        start, which is timed.
    repeats : int
        The solvers take turns so many times, so that a slow spell of the machine hits them all.
        Times are medians. A solver's first run may load or compile something, so use at least 3.
    accuracy : float
        For `cpu_to_accuracy`. Relative where the objective is above 1.
    time_limit : float, optional
        For each run's `cpu_seconds`, and checked after every iteration. A run that takes longer has
        the status "time_limit", even if its last iteration finished the search.
    measure : callable, optional
        `measure(problem, result)` gives further columns, such as an accuracy. It is not timed.
    progress : callable, optional
        Called as `progress(problem_name, solver_name, iteration)`, with the clock stopped.
    return_history : bool

    Returns
    -------
    table : DataFrame
        One row for each problem and solver. A solver that raises an error or runs out of time is
        not run again, and has the status "error" or "time_limit".

        - problem, solver, eta, repeats
        - status, objective, achieved_eta, violation, kkt_residual, iterations, repaired, message:
          from the `Result` of the run of median CPU time.
        - seconds, cpu_seconds: until the solver returns. CPU time adds up all threads.
        - cpu_to_accuracy: until its first neutral iterate within `accuracy` of the best answer of
          any solver, whatever its own stopping rule. NaN if it has none, or if none converged.
        - cpu_spread: the interquartile range of cpu_seconds, over their median.
        - evaluations, hessians: at how many θ it evaluated the problem, and took a Hessian.
    history : DataFrame
        Only with `return_history`. One row for each iteration of that run: problem, solver,
        iteration, seconds, objective, violation and cpu_seconds.
    """
    if not callable(start):
        check_choice("start", start, _STARTS)
    check_count("repeats", repeats)
    check_number("accuracy", accuracy, ends="()")
    limit = float("inf") if time_limit is None else check_number("time_limit", time_limit)
    solvers = {name: as_solver(solver) for name, solver in solvers.items()}
    rows, steps = [], []
    for problem_name, problem in problems.items():
        common = cache(partial(start if callable(start) else _STARTS[start], problem))
        report = partial(progress or (lambda *_: None), problem_name)
        runs = _take_turns(solvers, problem, common, repeats, limit, report)
        best = _best_objective([run for own in runs.values() for run in own])
        for solver_name, own in runs.items():
            names = {"problem": problem_name, "solver": solver_name}
            typical, times = _over_repeats(own, best, accuracy)
            row = typical.row | times | _measured(measure, problem, typical.result)
            rows.append(names | {"eta": problem.eta} | row)
            steps += [names | step for step in typical.steps]

    table = pd.DataFrame(rows)
    table = table.reindex(columns=list(dict.fromkeys([*_COLUMNS, *table.columns])))
    history = pd.DataFrame(steps, columns=["problem", "solver", *Iteration._fields, "cpu_seconds"])
    return (table, history) if return_history else table


def _take_turns(
    solvers: dict[str, Any],
    problem: Problem,
    start: Callable[[], Array | None],
    repeats: int,
    time_limit: float,
    progress: Callable[[str, Iteration], None],
) -> dict[str, list[TimedRun]]:
    runs: dict[str, list[TimedRun]] = {name: [] for name in solvers}
    names, generator = list(solvers), np.random.default_rng(0)
    for _ in range(repeats):
        for name in names:
            if all(run.has_finished for run in runs[name]):
                report = partial(progress, name)
                runs[name].append(
                    TimedRun.of(solvers[name], problem, lambda: copy(start()), time_limit, report)
                )
        generator.shuffle(names)  # a run inherits the processor's caches from the one before it
    return runs


def _best_objective(runs: list[TimedRun]) -> float:
    """NaN unless some run converged, since the best of several failures is no optimum."""
    if not any(run.row["status"] in ("converged", "constant") for run in runs):
        return np.nan
    return min(run.neutral_objective for run in runs)


def _over_repeats(
    runs: list[TimedRun], best: float, accuracy: float
) -> tuple[TimedRun, dict[str, float]]:
    """The run that stands for a solver, and its times. One failure stands for all its runs."""
    times: dict[str, float] = {"repeats": len(runs)}
    runs = runs if runs[-1].has_finished else runs[-1:]
    times["cpu_to_accuracy"] = float(np.median([run.cpu_to_reach(best, accuracy) for run in runs]))
    if len(runs) == 1:
        return runs[0], times
    runs = sorted(runs, key=lambda run: run.row["cpu_seconds"])
    low, median, high = np.percentile([run.row["cpu_seconds"] for run in runs], [25, 50, 75])
    times |= {"cpu_seconds": median, "cpu_spread": (high - low) / median if median else np.nan}
    times["seconds"] = float(np.median([run.row["seconds"] for run in runs]))
    return runs[(len(runs) - 1) // 2], times


def _measured(measure: Measure | None, problem: Problem, result: Result | None) -> dict[str, Any]:
    if measure is None or result is None:
        return {}
    try:
        return dict(measure(problem, result))
    except Exception as error:  # the solver's own columns are kept
        return {"status": "error", "message": f"measure failed. {describe_error(error)}"}
