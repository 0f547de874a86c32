"""How far a point is from the Karush–Kuhn–Tucker conditions, whatever its solver says."""

from collections.abc import Iterable

import cvxpy as cp
import numpy as np
from scipy.optimize import nnls

from neutralcvx._cones import OBJECTIVE_SCALE, ConeSolverError, solve_convex, solver_order
from neutralcvx._typing import Array
from neutralcvx.problems import Point

NEAR = 0.01
"""A constraint further inside its bound than this gets no multiplier."""


def fit_multipliers(gradient: Array, jacobian: Array, values: Array) -> tuple[Array, float]:
    """The λ ≥ 0 that minimises the norm of (∇objective + Jᵀλ, λ ∘ c₋), and that norm."""
    multipliers, near = np.zeros(len(values)), values > -NEAR
    if not near.any():
        return multipliers, float(np.linalg.norm(gradient))
    # The floor keeps redundant constraints from getting huge multipliers that cancel.
    system = np.vstack([jacobian[near].T, np.diag(np.maximum(-values[near], 1e-10))])
    target = np.pad(-gradient, (0, near.sum()))
    multipliers[near], residual = nnls(system, target, maxiter=50 * len(values))
    return multipliers, float(residual)


def kkt_residual(point: Point, also: Iterable[int] = ()) -> float:
    """The least error in stationarity and complementarity over all multipliers, or the violation.

    `also` names constraints that may be active though the working set leaves them out.
    """
    ids = np.union1d(point.working_set(1024), np.fromiter(also, int))
    ids = ids[point.constraints(ids) > -NEAR]
    jacobian = point.jacobian(ids) if len(ids) else np.empty((0, len(point.theta)))
    if not (np.isfinite(jacobian).all() and np.isfinite(point.gradient).all()):
        return np.inf
    if point.problem.user_terms is None:
        residual = fit_multipliers(point.gradient, jacobian, point.constraints(ids))[1]
    else:
        residual = _proximal_step(point, jacobian, point.constraints(ids))
    return max(residual, point.violation)


def _proximal_step(point: Point, jacobian: Array, values: Array) -> float:
    """The user's terms need have no gradients. This step's length is 0 just where KKT holds."""
    terms, step = point.problem.user_terms, cp.Variable(len(point.theta))
    model = point.gradient @ step + cp.sum_squares(step) / 2 + terms.penalty(point.theta + step)
    constraints = terms.constraints(point.theta + step)
    constraints += [np.minimum(values, -1e-9) + jacobian @ step <= 0] if len(values) else []
    try:
        proximal = cp.Problem(cp.Minimize(OBJECTIVE_SCALE * model), constraints)
        solve_convex(proximal, solver_order("CLARABEL"))
    except ConeSolverError:
        return np.inf
    return float(np.linalg.norm(step.value))
