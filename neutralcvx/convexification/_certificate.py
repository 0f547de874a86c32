"""How far from the global optimum a point can be."""

from dataclasses import dataclass, field, replace

import numpy as np

from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.constraints import ACCEPTED_VIOLATION, TOLERANCE
from neutralcvx.convexification._dual import (
    LEAST_SOFTNESS,
    Saddle,
    maximise,
    minimise,
    proven_bound,
)
from neutralcvx.convexification._envelope import Prices
from neutralcvx.convexification._relaxation import obstacle
from neutralcvx.problems import LogisticProblem, Point, Problem
from neutralcvx.solvers import fit_multipliers

_MAX_MULTIPLIERS = 512


@dataclass(frozen=True)
class Certificate:
    """What is proved about a point.

    Attributes
    ----------
    lower_bound : float
        No model that a solver may return has a lower objective. −∞ where nothing is proved.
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
    stopped. With C = ∞ it needs Xᵀ(Q − Y) = 0, which is checked to rounding error. Every bound
    is first loosened by the 5e-7 that a solver may leave, so that no accepted fit lies below.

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
    saddle = minimise(_first_saddle(problem, point))
    if not (is_neutral and objective - saddle.objective <= tol / 100) and max_iter > 0:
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


def _first_saddle(problem: LogisticProblem, point: Point) -> Saddle:
    """The point with the multipliers that come nearest to making it stationary."""
    # Leaving constraints out, as a continuous viewpoint forces, can only lower the bound.
    ids, theta = np.sort(point.working_set(_MAX_MULTIPLIERS)), point.theta
    multipliers, is_active = np.zeros(len(ids)), np.abs(point.constraints(ids)) < 10 * TOLERANCE
    if point.objective > problem.constant_objective:
        theta = problem.constant()
    else:
        normals, values = point.jacobian(ids[is_active]), np.full(is_active.sum(), -1e-7)
        multipliers[is_active] = fit_multipliers(point.gradient, normals, values)[0]
    margin = float(np.clip(point.violation, ACCEPTED_VIOLATION, TOLERANCE))
    loosened = replace(problem.constraints, margin=margin).choose(ids)
    return Saddle(problem, theta, Prices(loosened, multipliers, LEAST_SOFTNESS))
