"""Further starts for a small problem that may have several local optima.

A search from the constant model stops at the first bound that it meets, and neutral models may lie
beyond that. So the unconstrained fit is tried too, unless it is only one trusted step away. If the
two disagree, or there are other signs, each of two rounds tries three more: the best optimum so far
as it becomes at a looser η, a point towards the unconstrained fit that stops short of saturating
f, and a random point.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.problems import Problem
from neutralcvx.solvers._base import Callback
from neutralcvx.solvers._result import SAME_OPTIMUM, Result, Status, best_of
from neutralcvx.solvers._scp._linearization import WORKING_SET
from neutralcvx.solvers._scp._region import FIRST_RADIUS

_FEW_CONSTRAINTS = 100  # with more, the steps' CVXPY problems are too expensive
_TRAPPED = Status.STALLED, Status.WORSE_THAN_CONSTANT


def improve(first: Result, problem: Problem, solver: Any, callback: Callback | None) -> Result:
    """The best of `first` and of brief runs of the solver from other starts."""
    is_bound = first.status in _TRAPPED or (first.converged and first.multipliers)
    if not is_bound or problem.user_terms is not None:
        return first
    runs, began, brief = [first], perf_counter() - first.seconds, copy(solver)
    brief.max_iter = min(solver.max_iter, 50)
    for start in _starts(runs, problem, solver):
        runs.append(brief.solve(problem, start, callback))
        if runs[-1].status == Status.INTERRUPTED:
            break
    if len(runs) == 1:
        return first
    best = best_of(runs)
    if not (best.converged or best is first or runs[-1].status == Status.INTERRUPTED):
        runs.append(solver.solve(problem, best.theta, callback))  # it was cut short
        best = best_of(runs[::-1])
    status = Status.INTERRUPTED if runs[-1].status == Status.INTERRUPTED else best.status
    details = best.details | {"runs": runs}
    return replace(best, status=status, seconds=perf_counter() - began, details=details)


def _starts(runs: list[Result], problem: Problem, solver: Any) -> Iterator[Array]:
    """The starts to try, given the `runs` so far, to which the caller adds each start's own."""
    first, constant, rough = runs[0], problem.constant(), copy(solver)
    if len(problem.at(first.theta).working_set(WORKING_SET)) > _FEW_CONSTRAINTS:
        return
    is_suspect = _is_suspect(first, problem)
    is_from_constant = first.history[0].objective > problem.constant_objective - SAME_OPTIMUM
    if not (is_suspect or is_from_constant):
        return
    free = problem.unconstrained_fit()
    if is_from_constant and problem.step_length(free - first.theta) > FIRST_RADIUS:
        yield free
    rough.max_iter, rough.tol, generator = min(solver.max_iter, 20), 1e-5, np.random.default_rng(0)
    for looser, length in (0.3, 2), (0.1, 4):
        if not is_suspect and np.ptp([run.objective for run in runs]) < SAME_OPTIMUM:
            return
        is_suspect = False
        yield rough.solve(problem.with_eta(2 * problem.eta + looser), best_of(runs).theta).theta
        yield constant + (free - constant) * length / max(
            problem.step_length(free - constant), 1e-3
        )
        yield problem.random_start(generator)


def _is_suspect(run: Result, problem: Problem) -> bool:
    """Whether the run was trapped, or large multipliers have made its Lagrangian nonconvex."""
    if run.status in _TRAPPED:
        return True
    ids, multipliers = np.fromiter(run.multipliers, int), np.array([*run.multipliers.values()])
    if multipliers.sum() <= 1:
        return False
    return bool(np.linalg.eigvalsh(problem.at(run.theta).hessian(ids, multipliers))[0] < -1e-8)
