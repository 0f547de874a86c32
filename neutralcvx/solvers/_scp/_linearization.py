"""The local model at one iterate, as arrays and in CVXPY, and when its Hessian is renewed."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from neutralcvx._curvature import MAX_DENSE_PARAMS, Curvature, DenseCurvature, SecantCurvature
from neutralcvx._typing import Array
from neutralcvx.exceptions import InputError
from neutralcvx.problems import Point, Problem
from neutralcvx.solvers._kkt import fit_multipliers

WORKING_SET = 256
MAX_PENALTY_WEIGHT = 1e6
_ROUGH_ITERATIONS = 14


class Hessians:
    """The Hessians of one run: rough, and kept with secant updates, for as long as steps go well.

    Where only a sliver of each step is accepted, the search would creep. The Hessian is then damped
    to H + μI, as by Levenberg and Marquardt, which shortens the step along the constraints only.
    """

    def __init__(self, may_damp: bool) -> None:
        self.are_rough, self.damping, self._decrement, self._n_steps = True, 0.0, np.inf, 0
        self._kept: Curvature | None = None
        self._may_damp, self._is_fresh = may_damp, True
        self._last: Any = None

    def at(self, here: "Linearization") -> Curvature:
        """The Hessian for the step from a `Linearization`."""
        active = here.multipliers > 0
        kept = self._updated(here, active) if self.are_rough else None
        self._is_fresh, self._last = kept is None, here
        self._kept = kept or here.point.curvature(
            here.ids[active], here.multipliers[active], rough=self.are_rough
        )
        if not self.damping:
            return self._kept
        identity = np.eye(len(here.point.theta))
        return DenseCurvature(self._kept.dot(identity) + self.damping * identity)

    def _updated(self, here: "Linearization", active: Array) -> Curvature | None:
        """The kept Hessian after the last step, unless it misjudged that by a factor of 2."""
        if self._kept is None:
            return None
        last = self._last  # whose constraints include all that now have a multiplier
        turn = here.jacobian[active] - last.jacobian[np.searchsorted(last.ids, here.ids[active])]
        change = here.point.gradient - last.point.gradient + here.multipliers[active] @ turn
        updated = SecantCurvature(self._kept, here.point.theta - last.point.theta, change)
        return updated if 0.5 < updated.agreement < 2 else None

    def review(
        self, direction: Array, decrement: float, fraction: float, was_rejected: bool
    ) -> None:
        """Learn from a step d, its Newton decrement ½ dᵀH d, and how much of it was taken."""
        self._n_steps += 1
        may_damp = self._may_damp and len(direction) <= MAX_DENSE_PARAMS
        if may_damp and fraction < 0.3 and not self.are_rough:
            along = 2 * decrement / (direction @ direction + 1e-300)  # the curvature along the step
            self.damping += (1 / max(fraction, 0.1) - 1) * along
        elif fraction == 1:
            self.damping /= 3
        is_lost = was_rejected and fraction <= 0.2
        self.are_rough &= self._n_steps < _ROUGH_ITERATIONS and not is_lost
        if self._last.point.problem.has_dear_hessian:
            is_good = self._is_fresh or decrement <= 0.25 * self._decrement
        else:  # a new one then costs less than the steps that it saves, until the very end
            is_good = decrement <= min(1e-4, 0.03 * self._decrement)
        if fraction < 1 or not is_good:
            self._kept = None
        self._decrement = decrement


class Linearization:
    """The problem around one iterate θ₀, with f and so the constraints c linearised.

    Attributes
    ----------
    point : Point
    ids, values, multipliers : arrays of shape (m,)
        The working set, its values at θ₀, and the latest estimate of its multipliers.
    jacobian : array of shape (m, n_params)
    curvature : object with `dot` and `solve`
        H, a positive definite model of the Lagrangian's Hessian.
    radius : float
        The trust region's radius, which grows after good steps and shrinks after bad ones.
    price : float
        The penalty weight ρ: the cost of a unit of slack.
    """

    def __init__(
        self, point: Point, multipliers: dict[int, float] | None, hessians: Hessians, region: Any
    ) -> None:
        active = np.fromiter(multipliers or (), int)
        self.ids = np.unique(np.r_[point.working_set(WORKING_SET), active, region.blocking])
        self.point, self.jacobian = point, point.jacobian(self.ids)
        self.values = point.constraints(self.ids) - region.merit.margin
        if multipliers is None:
            self.multipliers = self._first_multipliers()
        else:
            self.multipliers = np.array([multipliers.get(i, 0.0) for i in self.ids])
        self.curvature = hessians.at(self)
        penalty = region.merit.penalty or 2 * self.multipliers.sum()
        self.radius, self.price = region.radius, min(max(10 * penalty, 10.0), MAX_PENALTY_WEIGHT)

    def _first_multipliers(self) -> Array:
        """A start near an optimum shows its own multipliers, so a warm start needs only θ."""
        multipliers, residual = fit_multipliers(self.point.gradient, self.jacobian, self.values)
        is_balanced = residual < 0.5 * np.linalg.norm(self.point.gradient)
        return multipliers * (is_balanced and multipliers @ np.abs(self.values) < 0.05)

    @cached_property
    def theta(self) -> cp.Variable:
        """The next θ."""
        return cp.Variable(len(self.point.theta), name="theta")

    @cached_property
    def slack(self) -> cp.Variable:
        """The t ≥ 0 by which the linearised constraints may be missed."""
        return cp.Variable(nonneg=True, name="slack")

    @property
    def step(self) -> cp.Expression:
        """The step d = θ − θ₀."""
        return self.theta - self.point.theta

    @property
    def constraints(self) -> cp.Expression:
        """The linearised constraints, c + J d."""
        return self.values + self.jacobian @ self.step

    @property
    def quadratic_loss(self) -> cp.Expression:
        """The objective + gᵀd + ½ dᵀH d."""
        return quadratic_model(self.point, self.step, self.curvature)


def quadratic_model(point: Point, step: cp.Expression, curvature: Curvature) -> cp.Expression:
    """The objective after a step, to second order."""
    check_width(point.problem)
    hessian = curvature.dot(np.eye(len(point.theta)))
    quadratic = cp.quad_form(step, (hessian + hessian.T) / 2, assume_PSD=True)
    return point.objective + point.gradient @ step + quadratic / 2


def check_width(problem: Problem) -> None:
    """Refuse a quadratic model whose matrix would be too large."""
    if problem.n_params > MAX_DENSE_PARAMS:
        raise InputError(
            f"A step over all parameters takes at most {MAX_DENSE_PARAMS} of them; this problem "
            f"has {problem.n_params}. Use fewer columns, or the exact loss."
        )
