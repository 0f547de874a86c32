"""What is known at one iterate, as arrays and as CVXPY expressions."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from neutralcvx._curvature import MAX_DENSE_PARAMS, Curvature
from neutralcvx._typing import Array
from neutralcvx.problems import Point, Problem
from neutralcvx.solvers._kkt import fit_multipliers
from neutralcvx.solvers._scp._hessians import Hessians

WORKING_SET = 256
MAX_PRICE = 1e6


class Linearization:
    """The problem around one iterate θ₀, with f and so the constraints c linearised.

    Attributes
    ----------
    point : Point
    ids, values, multipliers : arrays of shape (m,)
        The constraints in play, their values at θ₀, and the latest estimate of their multipliers.
    jacobian : array of shape (m, n_params)
    curvature : object with `dot` and `solve`
        H, a positive definite model of the Lagrangian's Hessian.
    radius : float
        Of the trust region. It grows after good steps and shrinks after bad ones.
    price : float
        What a unit of slack should cost.
    """

    def __init__(
        self, point: Point, multipliers: dict[int, float] | None, hessians: Hessians, region: Any
    ) -> None:
        active = np.fromiter(multipliers or (), int)
        self.ids = np.unique(np.r_[point.working_set(WORKING_SET), active, region.obstacles])
        self.point, self.jacobian = point, point.jacobian(self.ids)
        self.values = point.constraints(self.ids) - region.merit.margin
        if multipliers is None:
            self.multipliers = self._first_multipliers()
        else:
            self.multipliers = np.array([multipliers.get(i, 0.0) for i in self.ids])
        self.curvature = hessians.at(self)
        penalty = region.merit.penalty or 2 * self.multipliers.sum()
        self.radius, self.price = region.radius, min(max(10 * penalty, 10.0), MAX_PRICE)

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
    bend = cp.quad_form(step, (hessian + hessian.T) / 2, assume_PSD=True)
    return point.objective + point.gradient @ step + bend / 2


def check_width(problem: Problem) -> None:
    """Refuse a quadratic model whose matrix would be too large."""
    if problem.n_params > MAX_DENSE_PARAMS:
        raise ValueError(
            f"A step over all parameters takes at most {MAX_DENSE_PARAMS} of them; this problem "
            f"has {problem.n_params}. Use fewer columns, or the exact loss."
        )
