"""Further starts for a small problem that shows signs of several local optima.

Each round tries three: the best optimum so far as it becomes at a looser η, a point towards the
unconstrained fit that stops short of saturating f, and a random point.
"""

from copy import copy
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from neutralcvx.problems import Problem
from neutralcvx.solvers._base import Callback
from neutralcvx.solvers._result import Result, Status

_FEW_CONSTRAINTS = 100  # with more, the steps' CVXPY problems are too dear


def improve(first: Result, problem: Problem, solver: Any, callback: Callback | None) -> Result:
    """`first`, or a better optimum that brief runs of the solver reach from other starts."""
    if not _is_suspect(first, problem):
        return first
    best, runs, began = first, [first], perf_counter() - first.seconds
    brief, rough = copy(solver), copy(solver)
    brief.max_iter, rough.max_iter = min(solver.max_iter, 50), min(solver.max_iter, 20)
    rough.tol = 1e-5
    generator, way = np.random.default_rng(0), problem.unconstrained_fit() - problem.constant()
    for looser, length in (0.3, 2), (0.1, 4):
        for start in (
            rough.solve(problem.with_eta(2 * problem.eta + looser), best.theta).theta,
            problem.constant() + way * length / max(problem.step_length(way), 1e-3),
            problem.random_start(generator),
        ):
            runs.append(run := brief.solve(problem, start, callback))
            needed = 1e-6 if best.converged else -1e-6
            best = run if run.converged and run.objective < best.objective - needed else best
            if run.status == Status.INTERRUPTED:
                best = replace(best, status=run.status)
                break
        if best.status == Status.INTERRUPTED or np.ptp([run.objective for run in runs]) < 1e-6:
            break
    return replace(best, seconds=perf_counter() - began, details=best.details | {"runs": runs})


def _is_suspect(run: Result, problem: Problem) -> bool:
    """Whether the run was trapped, or large multipliers have made its Lagrangian nonconvex."""
    is_trapped = run.status in (Status.STALLED, Status.WORSE_THAN_CONSTANT)
    if not (is_trapped or (run.converged and sum(run.multipliers.values()) > 1)):
        return False
    point = problem.at(run.theta)
    if problem.user_terms is not None or len(point.working_set(256)) > _FEW_CONSTRAINTS:
        return False
    ids, multipliers = np.fromiter(run.multipliers, int), np.array([*run.multipliers.values()])
    return is_trapped or np.linalg.eigvalsh(point.hessian(ids, multipliers))[0] < -1e-8
