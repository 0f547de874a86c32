"""A fit's certificate, and the better point that the search for it may meet."""

from dataclasses import replace
from typing import Any

import numpy as np

from neutralcvx.convexification import Certificate, certify
from neutralcvx.decisions import bound_decisions
from neutralcvx.problems import BothProblem, LogisticProblem
from neutralcvx.solvers import Result, Status


def certified(problem: LogisticProblem, result: Result, solver: Any) -> tuple[Result, Certificate]:
    """The result, or a better one unless the `solver` is None, and its certificate."""
    smooth, first = problem, result
    if isinstance(problem, BothProblem):
        smooth, first = problem.probabilities, result.details.get("solves", [result])[0]
    certificate = certify(smooth, first.theta)
    if solver is not None and certificate.better_theta is not None:
        other = second = solver.solve(smooth, certificate.better_theta)
        if isinstance(problem, BothProblem):
            other = bound_decisions(problem, solver, second)
        if other.status != Status.NO_NEUTRAL_POINT and other.objective < result.objective:
            result, first, certificate = other, second, certify(smooth, second.theta)
    if smooth is not problem and not (
        np.array_equal(result.theta, first.theta) and certificate.better_theta is None
    ):
        certificate = certificate.with_decisions(result.objective)
    # A proof has numbers for each training row, and a model keeps nothing of those.
    return result, replace(certificate, proof=None)
