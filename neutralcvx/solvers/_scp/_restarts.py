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
    # Multipliers above 1 let the constraints' curvature outweigh the convexity of the loss.
    is_suspect = first.converged and sum(first.multipliers.values()) > 1
    is_suspect |= first.status in (Status.STALLED, Status.WORSE_THAN_CONSTANT)
    if not is_suspect or len(problem.at(first.theta).working_set(256)) > _FEW_CONSTRAINTS:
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
            if runs[-1].status != Status.INTERRUPTED:
                runs.append(run := brief.solve(problem, start, callback))
                needed = 1e-6 if best.converged else -1e-6
                best = run if run.converged and run.objective < best.objective - needed else best
        if np.ptp([run.objective for run in runs]) < 1e-6:
            break
    return replace(best, seconds=perf_counter() - began, details=best.details | {"runs": runs})
