"""SciPy's SLSQP, as a check that shares no iteration with our solvers."""

from typing import Any

import numpy as np
from scipy import optimize

from neutralcvx._typing import Array
from neutralcvx._validation import check_count, check_number
from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.problems import Problem
from neutralcvx.solvers._base import Record, Solver, check_square_matrix, positive_multipliers
from neutralcvx.solvers._result import Status, Stop

_WORKING_SET = 1024
_MAX_RESTARTS = 3
# At η = 0 the inequalities leave no interior, and SLSQP would call them incompatible.
_MARGIN = 1e-8


class SLSQP(Solver):
    """`scipy.optimize.minimize(method="SLSQP")` on a working set of the constraints.

    If the answer breaks a constraint outside the set, the worst are added and the search resumes.

    Parameters
    ----------
    tol : float
        SciPy's `ftol`. It bounds the last change in the objective, which for a quasi-Newton
        method is far less than the distance from the optimum.
    max_iter : int
        Over all working sets.
    """

    def __init__(self, *, tol: float = 1e-11, max_iter: int = 5000) -> None:
        self.tol = tol
        self.max_iter = max_iter

    def check(self, problem: Problem) -> None:
        """Raise a ValueError if an option is wrong or the problem is beyond this solver."""
        super().check(problem)
        check_number("tol", self.tol, ends="()")
        check_count("max_iter", self.max_iter)
        check_square_matrix(self, problem)

    def minimize(self, problem: Problem, start: Array, record: Record) -> Stop:
        """Search from `start`, and call `record(point)` after each iteration."""
        theta, remaining, restarts, margin = start, self.max_iter, 0, _MARGIN
        ids = np.sort(problem.at(start).working_set(_WORKING_SET))
        while True:
            answer = self._solve_on(problem, ids, theta, remaining, margin, record)
            if np.isfinite(answer.x).all():
                theta = answer.x
            point, remaining = problem.at(theta), remaining - max(answer.nit, 1)
            enlarged = np.union1d(ids, point.working_set(_WORKING_SET))
            restarts += len(enlarged) == len(ids) or not answer.success
            if answer.success and point.violation <= ACCEPTED_VIOLATION:
                return Stop(theta, Status.CONVERGED, positive_multipliers(ids, answer.multipliers))
            if remaining <= 0:
                return Stop(theta, Status.ITERATION_LIMIT)
            if restarts > _MAX_RESTARTS:
                return Stop(theta, Status.STALLED, details={"cause": f"SciPy: {answer.message}."})
            if answer.success and len(enlarged) == len(ids):
                margin /= 100  # the margin is a large ratio where a class is rarely given
            ids = enlarged

    def _solve_on(
        self,
        problem: Problem,
        ids: Array,
        start: Array,
        max_iter: int,
        margin: float,
        record: Record,
    ) -> Any:
        latest = problem.at(start)

        def at(theta: Array) -> Any:
            nonlocal latest
            if not np.array_equal(latest.theta, theta):
                latest = problem.at(theta.copy())
            return latest

        return optimize.minimize(
            lambda theta: at(theta).objective,
            start,
            # SLSQP overwrites the gradient that it is given.
            jac=lambda theta: at(theta).gradient.copy(),
            constraints={
                "type": "ineq",
                "fun": lambda theta: margin - at(theta).constraints(ids),
                "jac": lambda theta: -at(theta).jacobian(ids),
            },
            method="SLSQP",
            callback=lambda theta: record(at(theta)),
            options={"ftol": self.tol, "maxiter": max_iter},
        )
