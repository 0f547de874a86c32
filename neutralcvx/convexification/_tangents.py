"""The choice of the parabolas' points of tangency and multipliers. Any gives a valid bound.

Raising a row's parabola p lifts min Q by p(m), at the row's score m at Q's minimiser. Its curvature
κ shrinks the ellipsoid in proportion to the row's leverage. So a row wants the largest
p(m) + ½ κ v, for a v that is a multiple of its leverage. That is the mean of p under any
distribution with mean m and variance v, and the least mean of h under those: one on two points.
"""

from functools import partial

import numpy as np

from neutralcvx import _newton
from neutralcvx._curvature import DenseCurvature
from neutralcvx._typing import Array
from neutralcvx.convexification._distinct import BinaryLagrangian
from neutralcvx.convexification._dual import projected_newton_step
from neutralcvx.convexification._parabolas import Boxes, Curve, Quadratic

_HALVINGS = 10
_ROUGH_BRACKET = 0.1
_NEWTON_STEPS = 4
_MOST_CHANGE = 0.2  # of the multipliers' sum, in one round


def envelope_tangents(rows: BinaryLagrangian, multipliers: Array, start: Array) -> Array:
    """The points of tangency at the relaxation's minimiser. Their tangents lie under h: κ ≥ 0."""
    at = partial(_ConvexLagrangian, rows, multipliers @ rows.a)
    return _newton.minimise(at(start), at, _ConvexLagrangian.curvature, tol=1e-10).point.touch.z


def _last_convex(cost: Array) -> Array:
    """The z from which h's convex envelope is a line, times the sign of c; ∞ if h is convex."""
    with np.errstate(divide="ignore"):
        return -np.log(np.maximum(np.abs(cost) - 1, 0))


class _ConvexLagrangian:
    """The Lagrangian at θ, with each h replaced by its convex envelope."""

    def __init__(self, rows: BinaryLagrangian, cost: Array, theta: Array) -> None:
        self.rows, self.problem, self.theta, z = rows, rows.problem, theta, rows.design @ theta
        side = np.copysign(1, cost)
        self.touch = touch = Curve(cost, side * np.minimum(side * z, _last_convex(cost)))
        values = touch.value + touch.slope * (z - touch.z) - rows.y * z
        self.objective = rows.weight @ values + rows.ridge @ theta**2 / 2
        self.gradient = rows.gradient(touch.slope) + rows.ridge * theta
        self.curvatures = np.where(z == touch.z, touch.curvature, 0) + 1e-4 * touch.proba_slope

    def curvature(self, rough: bool) -> DenseCurvature:
        return DenseCurvature(self.rows.gram(self.curvatures) + np.diag(self.rows.ridge))


class TangentSearch:
    """One round's search, for the boxes and the variances v of each row."""

    def __init__(self, rows: BinaryLagrangian, low: Array, high: Array, variance: Array) -> None:
        self.rows, self.low, self.high, self.variance = rows, low, high, variance

    def improve(self, present: Quadratic, step_size: float, tol: float) -> tuple[Array, Array]:
        """Multipliers and tangents for a quadratic that may be better than the present one.

        A share `step_size` of a Newton step moves λ. Newton steps in θ then bring the new
        quadratic's slope so near to 0 that it costs the minimum about `tol`.
        """
        rows, multipliers = self.rows, present.multipliers
        point = _TwoPointLagrangian(self, multipliers, present.centre)
        for number in range(_NEWTON_STEPS):
            hessian = rows.gram(point.extra_curvatures) + present.hessian
            step, ceiling = -np.linalg.solve(hessian, point.gradient), point.value
            if number == 0:
                jacobian = (rows.a * (rows.weight * point.proba_slopes)) @ rows.design
                response = -np.linalg.solve(hessian, jacobian.T)  # dθ/dλ
                excess = point.totals - rows.limits + jacobian @ step
                change = step_size * projected_newton_step(
                    multipliers, excess, -jacobian @ response
                )
                change *= min(1, _MOST_CHANGE * multipliers.sum() / (np.abs(change).sum() + 1e-300))
                multipliers = np.maximum(multipliers + change, 0)
                step, ceiling = step + response @ change, ceiling + change @ point.totals
            step /= max(1, np.sqrt(rows.weight @ ((rows.design @ step) ** 2 / self.variance)))
            for shortening in 1, 3, 9, 27:
                trial = _TwoPointLagrangian(self, multipliers, point.theta + step / shortening)
                if trial.value < ceiling:
                    break
            point = trial
            if np.sum((present.whitening @ point.gradient) ** 2) / 2 < tol:
                break
        return multipliers, point.tangents

    def best_parabolas(self, cost: Array, mean: Array) -> tuple[Curve, Array, Array]:
        """Each row's tangency t, κ and second contact s: (m − t)(s − m) = v, by bisection."""
        boxes, variance = Boxes(cost, self.low, self.high), self.variance
        # A parabola that touches twice can be reached from either side of the trough, so one will
        # do. The far side is needed only if the box has cut off the near contact.
        side = np.copysign(1, cost)
        near_end = side * np.where(cost > 0, self.low, self.high)
        is_far = (side * (mean - boxes.trough) > 0) & (near_end > _last_convex(cost))
        is_right = is_far == (cost > 0)
        ends = [
            np.where(boxes.has_well & is_right, boxes.trough, self.low),
            np.where(boxes.has_well & ~is_right, boxes.trough, self.high),
        ]
        unit = np.minimum(np.sqrt(variance), 1)  # the search is finest near the mean
        left, right = np.arcsinh((np.array(ends) - mean) / unit)
        for _ in range(_HALVINGS):
            middle = (left + right) / 2
            touch = Curve(cost, mean + unit * np.sinh(middle))
            kappa, contact = boxes.curvature(touch, _ROUGH_BRACKET)
            rises = ((mean - touch.z) * (contact - mean) - variance) * (contact - touch.z) > 0
            left, right = np.where(rises, middle, left), np.where(rises, right, middle)
        return touch, kappa, contact


class _TwoPointLagrangian:
    """The Lagrangian at θ, with each score spread over its two points.

    `value` leaves out λᵀ limits, and `totals` are the constraints' left sides. `extra_curvatures`
    and `proba_slopes` estimate each row's ∂²/∂m² beyond κ, and its ∂²/∂m∂c.
    """

    def __init__(self, search: TangentSearch, multipliers: Array, theta: Array) -> None:
        rows, cost = search.rows, multipliers @ search.rows.a
        mean = rows.design @ theta
        touch, kappa, contact = search.best_parabolas(cost, mean)
        other, offset, span = Curve(cost, contact), mean - touch.z, contact - touch.z
        square = offset**2 + search.variance
        share = np.minimum(square / (span**2 + 1e-6), 1)  # of the mass, at the second contact
        values = touch.value + touch.slope * offset + kappa * square / 2 - rows.y * mean
        lift = other.proba - touch.proba - touch.proba_slope * span

        self.theta, self.tangents = theta, touch.z
        self.value = rows.weight @ values + rows.ridge @ theta**2 / 2
        self.gradient = rows.gradient(touch.slope + kappa * offset) + rows.ridge * theta
        self.totals = rows.a @ (
            rows.weight * (touch.proba + touch.proba_slope * offset + share * lift)
        )
        mean_curvature = (1 - share) * touch.curvature + share * other.curvature
        self.extra_curvatures = np.maximum(mean_curvature - kappa, 0)
        self.proba_slopes = (1 - share) * touch.proba_slope + share * other.proba_slope
