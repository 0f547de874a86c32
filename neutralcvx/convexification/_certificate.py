"""A certificate of how far from the global optimum a point can be."""

from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, Context

import numpy as np

from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.convexification._proofs import Proof
from neutralcvx.convexification._relaxation import obstacle
from neutralcvx.convexification._search import (
    MAX_ITER,
    MAX_NUMBERS,
    MAX_PARAMS,
    TOL,
    GlobalSearch,
    is_neutral,
)
from neutralcvx.exceptions import InputError
from neutralcvx.problems import GaussianProblem, Point, Problem

_SAME_OPTIMUM = 1e-8  # two solves of one optimum may differ by this much
_SEPARABLE = (
    "The classes are separable, in all rows or in some, so with C=inf the loss has no minimum."
)


@dataclass(frozen=True)
class Certificate:
    """The proven distance of a point from the global optimum.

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
    better_theta : array or None
        A neutral point that the search met, if the given one is worse or is not neutral.
        `problem.coefficients` reads it, and an estimator's `make_problem` gives that problem.
    proof : DualPoint, BoxProof or None
        What the bound can be recomputed from, and `save_proof` writes. It has numbers for each
        training row, so it is None in an estimator's `certificate_`.
    """

    lower_bound: float
    gap: float
    relative_gap: float
    is_global: bool
    message: str
    relaxed_theta: Array | None = field(default=None, repr=False)
    better_theta: Array | None = field(default=None, repr=False, compare=False)
    proof: Proof | None = field(default=None, repr=False, compare=False)

    def with_decisions(self, objective: float) -> "Certificate":
        """Restate the bound for a point whose decisions or cuts are neutral too.

        Such points are among those that the bound covers, so it holds, but is seldom reached.
        """
        if self.lower_bound == -np.inf:
            return self
        gap = max(objective - self.lower_bound, 0.0)
        relative, cost = gap / max(objective, 1e-300), gap - self.gap
        message = (
            f"{_within(relative)}, and may be it. Of the gap of {gap:.2g}, {max(cost, 0):.2g} lies "
            "above the fit of the probabilities alone: the bound takes no account of decisions "
            "or cuts."
        )
        return Certificate(self.lower_bound, gap, relative, False, message, self.relaxed_theta)


def certify(
    problem: Problem,
    theta: Array,
    *,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    max_rounds: float | None = None,
) -> Certificate:
    """Bound the global optimum from below, and compare any solver's point with that bound.

    A classifier's first bound is the value of `relax(problem)`, from a feasible point of its dual.
    If that leaves a gap with two classes, and for a regression, each row of the Lagrangian is
    replaced by a parabola that lies under it wherever a better point could be. Their sum Q gives::

        global optimum ≥ min Q

    and confines better points to an ellipsoid, on which the next round's parabolas are higher.
    Where the rounds stall, the search branches. Every bound holds wherever its search stops, and
    every constraint is first loosened by the 5e-7 that a solver may leave, so that no accepted fit
    lies below. Every ten seconds, the logger "neutralcvx.progress" shows the gap.
    docs/global-solver.md has the proofs and the limits on size.

    Parameters
    ----------
    problem : Problem
        There is a certificate for a `LogisticProblem` that constrains probabilities and for a
        `GaussianProblem`, without `coef_constraints` or `coef_penalty`. For any other, the message
        says why not.
    theta : array of shape (n_params,)
        `problem.parameters(coef, intercept)` makes it from any model's coefficients.
    tol : float
        The largest gap that counts as global. Where the loosening below is itself worth more, that
        worth counts instead, up to ten times `tol`, and the message says so.
    max_iter : int
        Newton steps on the relaxation's λ. With 0, the bound is that of the point's own
        multipliers, and there are no rounds.
    max_rounds : float, optional
        Rounds of parabolas. By default from 50 to 1,500, the more the smaller the problem is. With
        0, the bound is the relaxation's.
    """
    check_number("tol", tol)
    check_number("max_iter", max_iter)
    check_number("max_rounds", max_rounds or 0, ends="[]")
    if (reason := obstacle_to(problem)) is not None:
        return declined(reason)
    if not np.isfinite(theta).all():
        raise InputError("theta must be finite.", "theta")
    point = problem.at(theta)
    return conclude(point, GlobalSearch(problem, point, tol).run(max_iter, max_rounds))


def obstacle_to(problem: Problem) -> str | None:
    """Why there is no certificate for a problem, or None if there may be one."""
    is_regression = isinstance(problem, GaussianProblem)
    reason = None if is_regression else obstacle(problem)
    if is_regression and problem.needs_constant:
        return "At η = 0 a regression is the constant model, and nothing is searched."
    if reason is None and problem.user_terms is not None:
        reason = "The bound does not cover coef_constraints or coef_penalty"
        return reason + ("." if is_regression else "; solve relax(problem).")
    return reason


def declined(reason: str) -> Certificate:
    """A certificate that proves nothing, and says why."""
    return Certificate(-np.inf, np.inf, np.inf, False, f"No certificate. {reason}")


def conclude(point: Point, search: GlobalSearch) -> Certificate:
    """What a search has shown about a point."""
    if search.bound < 0 and (reason := _failure(search)) is not None:
        return declined(reason)
    gap = max(point.objective - search.bound, 0.0) if is_neutral(point) else np.inf
    relative, gain = gap / max(point.objective, 1e-300), point.objective - search.best.objective
    is_lower = gain > max(search.tol, _SAME_OPTIMUM)
    is_better = is_neutral(search.best) and (is_lower or not is_neutral(point))
    distance = _within(relative)
    if not is_neutral(point):
        message = f"The point is not neutral: it misses a bound by {point.violation:.1e}."
    elif gap <= search.allowance:
        allowance = float(Context(2, ROUND_CEILING).create_decimal(f"{search.allowance:.6g}"))
        message = f"The point is a global optimum, to within {allowance:g}."
    elif is_better:
        message = f"{distance}, but is not it: another has an objective that is {gain:.2g} lower."
    else:
        message = f"{distance}, and may be it."
    if search.is_separable:
        message += f" {_SEPARABLE} The bound is on its infimum."
    proof = search.proof and replace(search.proof, theta=search.best.theta)
    found = search.relaxed_theta, search.best.theta if is_better else None, proof
    return Certificate(search.bound, gap, relative, bool(gap <= search.allowance), message, *found)


def _failure(search: GlobalSearch) -> str | None:
    """Why a bound below 0 is all that was found; None if that is just a weak bound."""
    if (far := search.problem.rows.scaling.far) is not None:
        return far.remark("leaves no bound")
    if search.bound > -np.inf:
        return None
    if search.is_separable:
        return f"{_SEPARABLE} Use a finite C."
    if not isinstance(search.problem, GaussianProblem):
        return "No dual-feasible point was found. With C=inf, try a finite C."
    if not search.is_small:
        return (
            f"A regression's bound takes up to {MAX_PARAMS} inputs, and {MAX_NUMBERS:,} rows × "
            "inputs."
        )
    return "A regression's bound needs a round, an input that varies, and no near-perfect fit."


def _within(relative_gap: float) -> str:
    percent = Context(2, ROUND_CEILING).create_decimal(100 * min(relative_gap, 1.0))
    return f"The point is within {percent:f}% of the global optimum"
