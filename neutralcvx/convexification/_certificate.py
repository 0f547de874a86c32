"""How far from the global optimum a point can be."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import nnls

from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.convexification._dual import (
    LEAST_SOFTNESS,
    Saddle,
    maximise,
    minimise,
    proven_bound,
)
from neutralcvx.convexification._envelope import Prices
from neutralcvx.convexification._relaxation import obstacle
from neutralcvx.problems import LogisticProblem, Problem
from neutralcvx.problems._base import TOLERANCE

_MAX_MULTIPLIERS = 512


@dataclass(frozen=True)
class Certificate:
    """What is proved about a point.

    Attributes
    ----------
    lower_bound : float
        No neutral model has a lower objective. −∞ where nothing is proved.
    gap, relative_gap : float
        The point's objective less the bound, and that as a share of the objective. ∞ where nothing
        is proved or the point is not neutral. A positive gap may be the bound's fault alone.
    is_global : bool
        Whether the point is neutral and within the tolerance of the global optimum.
    message : str
    relaxed_theta : array or None
        The relaxation's minimiser. Unless the relaxation is exact, it is not neutral.
    """

    lower_bound: float
    gap: float
    relative_gap: float
    is_global: bool
    message: str
    relaxed_theta: Array | None = field(default=None, repr=False)


def certify(
    problem: Problem, theta: Array, *, tol: float = 1e-6, max_iter: int = 200
) -> Certificate:
    """Bound the global optimum from below, and compare any solver's point with that bound.

    For any λ ≥ 0 with costs c_ik = Σ_v λ_kv a_iv, any ν_i ≥ −min_k c_ik, and any Q with rows on the
    simplex and the column means of the one-hot labels Y::

        global optimum ≥ mean(1 − ν_i − Σ_k q_ik log(q_ik / (c_ik + ν_i))) − C ‖Xᵀ(Q − Y)‖² / (2N)

    The search maximises the right-hand side, whose maximum is the value of `relax(problem)`, with
    no cones. The bound is then computed from a feasible (λ, ν, Q), so it holds wherever the search
    stopped. With C = ∞ it needs Xᵀ(Q − Y) = 0, which is checked to rounding error.

    Parameters
    ----------
    problem : Problem
        There is a certificate for a `LogisticProblem` that constrains probabilities and has no
        `coef_constraints` or `coef_penalty`. For any other, the message says why not.
    theta : array of shape (n_params,)
        `problem.parameters(coef, intercept)` makes it from any model's coefficients.
    tol : float
        The largest gap that counts as global.
    max_iter : int
        Newton steps on λ. With 0, the bound is that of the point's own multipliers.
    """
    check_number("tol", tol)
    check_number("max_iter", max_iter)
    reason = obstacle(problem)
    if reason is None and problem.user_terms is not None:
        reason = "The bound does not cover coef_constraints or coef_penalty; solve relax(problem)."
    if reason is not None or not isinstance(problem, LogisticProblem):
        return _declined(str(reason))
    if not np.isfinite(theta).all():
        raise ValueError("theta must be finite.")

    point = problem.at(theta)
    objective, is_neutral = point.objective, point.violation <= TOLERANCE
    saddle = minimise(_first_saddle(problem, theta))
    if not (is_neutral and objective - saddle.value <= tol / 100) and max_iter > 0:
        saddle = maximise(saddle, max_iter)
    bound = proven_bound(saddle)
    if bound == -np.inf:
        return _declined("No dual-feasible point was found. With C=inf, try a finite C.")

    gap = max(objective - bound, 0.0) if is_neutral else np.inf
    relative = gap / max(objective, 1e-300)
    if not is_neutral:
        message = f"The point is not neutral: it misses a bound by {point.violation:.1e}."
    elif gap <= tol:
        message = f"The point is a global optimum, to within {tol:g}."
    else:
        message = f"The point is within {relative:.2%} of the global optimum, and may be it."
    return Certificate(bound, gap, relative, bool(gap <= tol), message, saddle.theta)


def _declined(reason: str) -> Certificate:
    return Certificate(-np.inf, np.inf, np.inf, False, f"No certificate. {reason}")


def _first_saddle(problem: LogisticProblem, theta: Array) -> Saddle:
    """θ with the multipliers that come nearest to making it stationary."""
    point = problem.at(theta)
    # Leaving constraints out, as a continuous viewpoint forces, can only lower the bound.
    ids = np.sort(point.working_set(_MAX_MULTIPLIERS))
    multipliers, is_active = np.zeros(len(ids)), np.abs(point.constraints(ids)) < 10 * TOLERANCE
    if point.objective > problem.constant_objective:
        theta = problem.constant()
    elif is_active.any():
        # The extra rows keep redundant constraints from getting huge multipliers that cancel.
        normals = point.jacobian(ids[is_active]).T
        system = np.vstack([normals, 1e-7 * np.eye(normals.shape[1])])
        target = np.pad(-point.gradient, (0, normals.shape[1]))
        multipliers[is_active] = nnls(system, target, maxiter=50 * len(ids))[0]
    prices = Prices(point._constraints(ids), multipliers, LEAST_SOFTNESS)
    return Saddle(problem, np.array(theta, dtype=np.float64), prices)
