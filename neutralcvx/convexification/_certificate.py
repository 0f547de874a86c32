"""A certificate of how far from the global optimum a point can be."""

from contextlib import suppress
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np

from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.constraints import ACCEPTED_VIOLATION, TOLERANCE
from neutralcvx.convexification._distinct import MAX_NUMBERS, BinaryLagrangian, can_merge
from neutralcvx.convexification._dual import LEAST_SMOOTHING, Saddle, maximise, minimise, prove
from neutralcvx.convexification._envelope import Duals
from neutralcvx.convexification._parabolas import ROUNDING
from neutralcvx.convexification._proofs import BoxProof, DualPoint, Proof, loosen
from neutralcvx.convexification._relaxation import obstacle
from neutralcvx.convexification._tightening import Tightening
from neutralcvx.exceptions import InputError
from neutralcvx.problems import LogisticProblem, Point, Problem
from neutralcvx.solvers import SCP, fit_multipliers

_MAX_MULTIPLIERS = 512
_STATIONARY = 1e-4
_SAME_OPTIMUM = 1e-8  # two solves of one optimum may differ by this much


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
        What the bound can be recomputed from. It has numbers for each training row, so it is
        None in an estimator's `certificate_`.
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
        """Restate the bound for a point whose decisions are neutral too.

        Such points are among those that the bound covers, so it holds, but is seldom reached.
        """
        if self.lower_bound == -np.inf:
            return self
        gap = max(objective - self.lower_bound, 0.0)
        relative, cost = gap / max(objective, 1e-300), gap - self.gap
        message = (
            f"{_within(relative)}, and may be it. Of the gap of {gap:.2g}, {max(cost, 0):.2g} lies "
            "above the fit of the probabilities alone: the bound takes no account of decisions."
        )
        return Certificate(self.lower_bound, gap, relative, False, message, self.relaxed_theta)


def certify(
    problem: Problem, theta: Array, *, tol: float = 1e-6, max_iter: int = 200, max_rounds: int = 60
) -> Certificate:
    """Bound the global optimum from below, and compare any solver's point with that bound.

    The first bound is the value of `relax(problem)`, from a feasible point of its dual. If that
    leaves a gap, and there are two classes and a finite C, each row of the Lagrangian is replaced
    by a parabola that lies under it wherever a better point could be. Their sum Q gives::

        global optimum ≥ min Q

    and confines better points to an ellipsoid, on which the next round's parabolas are higher.
    Either bound holds wherever its search stops. Every constraint is first loosened by the 5e-7
    that a solver may leave, so that no accepted fit lies below. docs/convexification.md has the
    proofs and the limits on size.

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
        Newton steps on λ. With 0, the bound is that of the point's own multipliers, and there
        are no rounds.
    max_rounds : int
        Rounds of parabolas. Each costs about as much as a fit. With 0, the bound is the
        relaxation's.
    """
    check_number("tol", tol)
    check_number("max_iter", max_iter)
    check_number("max_rounds", max_rounds)
    reason = obstacle(problem)
    if reason is None and problem.user_terms is not None:
        reason = "The bound does not cover coef_constraints or coef_penalty; solve relax(problem)."
    if reason is not None or not isinstance(problem, LogisticProblem):
        return _declined(str(reason))
    if not np.isfinite(theta).all():
        raise InputError("theta must be finite.", "theta")

    point = problem.at(theta)
    certifier = _Certifier(problem, point, tol)
    has_rounds = max_iter > 0 and max_rounds > 0 and can_merge(problem, len(certifier.ids))
    if has_rounds and not certifier.is_stationary:
        certifier.try_from(point.theta)
    saddle = certifier.relax(max_iter)
    if certifier.bound < 0 and (far := problem.rows.scaling.far) is not None:
        return _declined(far.remark("leaves no bound"))
    if certifier.bound == -np.inf:
        return _declined("No dual-feasible point was found. With C=inf, try a finite C.")
    if has_rounds and _is_neutral(certifier.best) and certifier.bound < certifier.goal:
        # A penalty may be so weak that rounding outweighs it, or that the first boxes overflow.
        with suppress(np.linalg.LinAlgError), np.errstate(over="ignore", invalid="ignore"):
            certifier.tighten(saddle, max_rounds)
    return _conclude(point, certifier, saddle.theta)


def _is_neutral(point: Point) -> bool:
    return bool(point.violation <= TOLERANCE)


def _declined(reason: str) -> Certificate:
    return Certificate(-np.inf, np.inf, np.inf, False, f"No certificate. {reason}")


def _within(relative_gap: float) -> str:
    percent = Context(2, ROUND_CEILING).create_decimal(100 * min(relative_gap, 1.0))
    return f"The point is within {percent:f}% of the global optimum"


def _conclude(point: Point, certifier: "_Certifier", relaxed_theta: Array) -> Certificate:
    gap = max(point.objective - certifier.bound, 0.0) if _is_neutral(point) else np.inf
    relative, gain = gap / max(point.objective, 1e-300), point.objective - certifier.best.objective
    is_lower = gain > max(certifier.tol, _SAME_OPTIMUM)
    is_better = certifier.best is not point and (is_lower or not _is_neutral(point))
    distance = _within(relative)
    if not _is_neutral(point):
        message = f"The point is not neutral: it misses a bound by {point.violation:.1e}."
    elif gap <= certifier.tol:
        message = f"The point is a global optimum, to within {certifier.tol:g}."
    elif is_better:
        message = f"{distance}, but is not it: another has an objective that is {gain:.2g} lower."
    else:
        message = f"{distance}, and may be it."
    found = relaxed_theta, certifier.best.theta if is_better else None, certifier.proof
    return Certificate(certifier.bound, gap, relative, bool(gap <= certifier.tol), message, *found)


class _Certifier:
    """The best neutral point so far, if there is one, and the best bound with its proof."""

    def __init__(self, problem: LogisticProblem, point: Point, tol: float) -> None:
        self.problem, self.best, self.tol = problem, point, tol
        # Leaving constraints out, as a continuous viewpoint forces, can only lower the bound.
        self.ids = np.sort(point.working_set(_MAX_MULTIPLIERS))
        self.margin = float(np.clip(point.violation, ACCEPTED_VIOLATION, TOLERANCE))
        self.loosened = loosen(problem, self.margin)
        self.bound = -np.inf
        self.proof: Proof | None = None
        self._fit_multipliers()

    def _fit_multipliers(self) -> None:
        """Find the multipliers that come nearest to making the best point stationary."""
        point, ids = self.best, self.ids
        is_active = np.abs(point.constraints(ids)) < 10 * TOLERANCE
        normals, values = point.jacobian(ids[is_active]), np.full(is_active.sum(), -1e-7)
        self.multipliers = np.zeros(len(ids))
        self.multipliers[is_active], residual = fit_multipliers(point.gradient, normals, values)
        self.is_stationary = _is_neutral(point) and residual <= _STATIONARY
        # A bound that makes the point global, or comes as near to that as the margin allows.
        worth = -self.multipliers @ self.loosened.at(point.theta).constraints(ids)
        self.goal = point.objective - max(self.tol, worth + self.tol / 100)

    def try_from(self, start: Array) -> bool:
        """Run SCP, and keep its point if that is better."""
        found = self.problem.at(SCP().solve(self.problem, start).theta)
        ceiling = self.best.objective - self.tol / 10 if _is_neutral(self.best) else np.inf
        if not (_is_neutral(found) and found.objective < ceiling):
            return False
        self.best = found
        if self.proof is None:
            self.ids = np.sort(found.working_set(_MAX_MULTIPLIERS))
        self._fit_multipliers()
        return True

    def relax(self, max_iter: int) -> Saddle:
        """Take the relaxation's bound, and return its saddle point."""
        problem, point = self.problem, self.best
        theta, multipliers = point.theta, self.multipliers
        if point.objective > problem.constant_objective:
            theta, multipliers = problem.constant(), 0 * multipliers
        loosened = self.loosened.constraints.choose(self.ids)
        saddle = minimise(Saddle(problem, theta, Duals(loosened, multipliers, LEAST_SMOOTHING)))
        is_exact = _is_neutral(point) and point.objective - saddle.objective <= self.tol / 100
        saddle = saddle if is_exact or max_iter <= 0 else maximise(saddle, max_iter)
        proven = prove(saddle)
        is_small = problem.rows.count * len(problem.classes) <= MAX_NUMBERS
        rows: Any = proven.dual_point() if is_small else (None, None)
        self.bound = proven.bound - ROUNDING * (1 + float(saddle.duals.multipliers.sum()))
        self.proof = DualPoint(self.ids, self.margin, saddle.duals.multipliers, *rows)
        return saddle

    def tighten(self, saddle: Saddle, max_rounds: int) -> None:
        """Take the parabolas' bound, if it is higher."""
        rows = BinaryLagrangian(self.problem, saddle.duals.constraints)
        start = saddle.duals.multipliers, saddle.theta
        rounds = Tightening(rows, self.best.objective, *start, max_rounds)
        while True:
            rounds.raise_bound(self.best.theta, self.multipliers, self.best.objective, self.goal)
            # What keeps a gap open may be a better point.
            if rounds.bound >= self.goal or not self.try_from(rounds.quadratic.centre):
                break
        if rounds.bound < self.goal:
            rounds.lower_level(self.tol)
        if rounds.bound > self.bound:
            self.bound = rounds.bound
            self.proof = BoxProof(self.ids, self.margin, rows.row_of, *rounds.evidence)
