"""When the Lagrangian's Hessian is taken afresh, and what stands in for it meanwhile."""

from typing import Any

import numpy as np

from neutralcvx._curvature import MAX_DENSE_PARAMS, Curvature, DenseCurvature, SecantCurvature
from neutralcvx._typing import Array

_ROUGH_ITERATIONS = 14


class Hessians:
    """The Hessians of one run: rough, and kept with secant updates, for as long as steps go well.

    Where only a sliver of each step is accepted, the search would creep. The Hessian is then damped
    to H + μI, as by Levenberg and Marquardt, which shortens the step along the constraints only.
    """

    def __init__(self, may_damp: bool) -> None:
        self.are_rough, self.damping, self._energy, self._n_steps = True, 0.0, np.inf, 0
        self._kept: Curvature | None = None
        self._may_damp, self._is_fresh = may_damp, True
        self._last: Any = None

    def at(self, here: Any) -> Curvature:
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
        damped = self._kept.dot(identity) + self.damping * identity
        return DenseCurvature(damped, lambda: damped, lambda: identity[:0])

    def _updated(self, here: Any, active: Array) -> Curvature | None:
        """The kept Hessian after the last step, unless it misjudged that by a factor of 2."""
        if self._kept is None:
            return None
        last = self._last  # whose constraints include all that now have a multiplier
        turn = here.jacobian[active] - last.jacobian[np.searchsorted(last.ids, here.ids[active])]
        change = here.point.gradient - last.point.gradient + here.multipliers[active] @ turn
        updated = SecantCurvature(self._kept, here.point.theta - last.point.theta, change)
        return updated if 0.5 < updated.agreement < 2 else None

    def review(self, direction: Array, energy: float, fraction: float, was_rejected: bool) -> None:
        """Learn from a step d, its ½ dᵀH d, and how much of it was taken."""
        self._n_steps += 1
        may_damp = self._may_damp and len(direction) <= MAX_DENSE_PARAMS
        if may_damp and fraction < 0.3 and not self.are_rough:
            along = 2 * energy / (direction @ direction + 1e-300)  # the curvature along the step
            self.damping += (1 / max(fraction, 0.1) - 1) * along
        elif fraction == 1:
            self.damping /= 3
        is_lost = was_rejected and fraction <= 0.2
        self.are_rough &= self._n_steps < _ROUGH_ITERATIONS and not is_lost
        if self._last.point.problem.has_dear_hessian:
            is_good = self._is_fresh or energy <= 0.25 * self._energy
        else:  # a new one then costs less than the steps that it saves, until the very end
            is_good = energy <= min(1e-4, 0.03 * self._energy)
        if fraction < 1 or not is_good:
            self._kept = None
        self._energy = energy
