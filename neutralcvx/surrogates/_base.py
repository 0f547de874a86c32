"""The base of every surrogate, and Newton's method under its constraints."""

from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.base import BaseEstimator

from neutralcvx._cones import OBJECTIVE_SCALE, ConeSolverError, solve_convex, solver_order
from neutralcvx._curvature import Curvature
from neutralcvx._newton import minimise
from neutralcvx._typing import Array
from neutralcvx.exceptions import InputError
from neutralcvx.problems import Point, loss_curvature
from neutralcvx.solvers import Callback, Result, Status, Stop, quadratic_model
from neutralcvx.surrogates._search import LevelSearch
from neutralcvx.surrogates._setting import Setting


class Surrogate(BaseEstimator):
    """A tractable problem in the place of the true one, with one number to set: its level.

    A new kind supplies `constraints`. If it is not a set of convex constraints, it supplies
    `minimize` instead. Either may turn down a level with `require`. At levels up to 0, any
    `ValueError` or `ArithmeticError` does the same.
    """

    def constraints(self, setting: Setting) -> list[cp.Constraint]:
        """Convex constraints on `setting.theta`, at `setting.level`."""
        raise InputError(f"{type(self).__name__} must supply `constraints`.", "surrogate")

    def minimize(self, setting: Setting, start: Array) -> Stop:
        """The surrogate's optimum, or the status "no_neutral_point" if it has no feasible point.

        This is Newton's method with the constraints in each step, so the loss needs no cones.
        """
        constraints = self.constraints(setting)
        if not isinstance(constraints, list | tuple) or not all(
            isinstance(one, cp.Constraint) and one.is_dcp() for one in constraints
        ):
            raise InputError(
                "A surrogate must return a list of convex CVXPY constraints.", "surrogate"
            )
        return _newton(setting, [*constraints, *setting.links], start)

    def solve(
        self, problem: Any, start: Array | None = None, callback: Callback | None = None
    ) -> Result:
        """Search the levels for the model of least objective that meets the problem's bounds.

        The arguments are those of `Solver.solve`. An iteration is one level, and `start` only
        shortens the way to the unconstrained fit.

        Returns
        -------
        Result
            Its `theta` is the surrogate's own, and is never repaired. If the status is
            "no_neutral_point", it is the model that came nearest. `details["level"]` is its level,
            and `details["levels"]` maps each level that was tried to its `Stop`.
        """
        return LevelSearch(self, problem, start=start, callback=callback).run()

    def solve_at(self, problem: Any, level: float) -> Result:
        """As `solve`, at one level. The model need not be neutral: see the result's `violation`."""
        return LevelSearch(self, problem).run_at(level)

    def require(self, condition: bool, scope: str) -> None:
        """Refuse a problem or a level that lies outside this surrogate's `scope`."""
        if not condition:
            raise InputError(f"{type(self).__name__} is for {scope}.", "surrogate")


def _newton(setting: Setting, constraints: list[cp.Constraint], start: Array) -> Stop:
    problem, theta = setting.problem, setting.theta
    theta.value = setting.unconstrained
    has_helpers = any(v is not theta for one in constraints for v in one.variables())
    if not has_helpers and all(np.max(one.violation()) <= 0 for one in constraints):
        return Stop(setting.unconstrained, Status.CONVERGED)
    first = latest = problem.at(start)

    def propose(point: Point, curvature: Curvature) -> Array:
        nonlocal latest
        latest = point
        model = OBJECTIVE_SCALE * quadratic_model(point, theta - point.theta, curvature)
        solve_convex(cp.Problem(cp.Minimize(model), constraints), solver_order(None)[::-1])
        return theta.value - point.theta

    try:
        # The first step only enters the feasible set. That is convex, so later ones stay inside.
        inside = problem.at(start + propose(first, curvature := loss_curvature(first, True)))
        is_near = problem.step_length(inside.theta - start) < 0.1
        point, _, converged = minimise(
            inside,
            problem.at,
            loss_curvature,
            tol=1e-8,
            curvature=curvature if is_near else None,
            propose=propose,
        )
    except ConeSolverError as error:
        status = Status.NO_NEUTRAL_POINT if latest is first else Status.SUBPROBLEM_FAILED
        return Stop(latest.theta, status, details={"cause": str(error)})
    # The last proposal is exact to the cone solver's accuracy, so any gain is taken.
    gains = converged and point.gradient @ (theta.value - point.theta) < 0
    status = Status.CONVERGED if converged else Status.STALLED
    return Stop(theta.value if gains else point.theta, status)
