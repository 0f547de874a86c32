"""Shrink the boxes and raise the parabolas by turns, and keep the record that proves the bound."""

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.convexification._distinct import BinaryLagrangian
from neutralcvx.convexification._parabolas import ROUNDING, ROUNDNESS
from neutralcvx.convexification._proofs import ProofStep
from neutralcvx.convexification._tangents import TangentSearch, envelope_tangents

_LEAST_SHRINKING = 0.015  # of the boxes, in a round
_PATIENCE = 3  # rounds, before giving up on the level; one fewer before each further reduction
_REDUCTION, _LARGE_REDUCTION = 0.1, 0.3  # of the gap
_NEGLIGIBLE = 0.01  # of the gap, as what is left to gain
_ASTRAY = 2.0  # the present quadratic's gap, as a multiple of the best one's


class Tightening:
    """Rounds of bound tightening on the scores' boxes.

    Every neutral θ with an objective of at most `level` is in the boxes, and has Q(θ) ≤ it. So no
    neutral θ has an objective below min(level, min Q). `bound` is the best such value so far, and
    `evidence` the steps and boxes that led to it.

    Raises a `LinAlgError` if rounding or overflow leaves a quadratic without a minimum.
    """

    def __init__(
        self, rows: BinaryLagrangian, level: float, multipliers: Array, start: Array, n_rounds: int
    ) -> None:
        self.rows, self.level, self.rounds_left, self.step_size = rows, level, n_rounds, 0.5
        self.low, self.high = rows.first_boxes(level)
        tangents = np.clip(envelope_tangents(rows, multipliers, start), self.low, self.high)
        self.quadratic = rows.quadratic(multipliers, tangents, self.low, self.high)
        self.steps: list[ProofStep] = []
        self.shrinking: list[float] = []
        self.bound = -np.inf
        self._record(multipliers, tangents, 1.0)

    @property
    def gap(self) -> float:
        """The gap between the level and the present quadratic's minimum."""
        return self.level - self.quadratic.minimum

    def raise_bound(self, theta: Array, multipliers: Array, level: float, goal: float) -> None:
        """Raise the bound to `goal`, near the `level` of a local optimum, or until it stalls."""
        self.level, last_tried = min(level, self.level), np.inf
        self.shrinking.clear()
        while self.bound < goal and self.rounds_left > 0 and not self._has_stalled(_PATIENCE):
            if self.gap < last_tried / 2:
                # If this quadratic has a minimum, that is at θ, and θ is the global optimum.
                last_tried = self.gap
                self._offer(multipliers, self.rows.design @ theta)
            else:
                self._advance()

    def lower_level(self, tol: float) -> None:
        """Lower the level whenever the rounds stall. Less is then claimed, in smaller boxes."""
        negligible = max(tol, _NEGLIGIBLE * (self.level - self.bound))
        while self.level - self.bound > negligible and self.rounds_left > 0:
            if self._has_stalled(_PATIENCE - 1):
                share = _REDUCTION
                if self.gap > _ASTRAY * (self.level - self.bound):
                    # So far below the level, a reduction would hardly shrink its ellipsoid.
                    self._return_to_best()
                    share = _LARGE_REDUCTION
                self.level -= share * (self.level - self.bound)
                self._record(self.steps[-1].multipliers, self.steps[-1].tangents, 0.0)
            self._advance()

    def _return_to_best(self) -> None:
        steps, self.low, self.high = self.evidence
        self.steps, self.quadratic, self.step_size = steps.copy(), self._best, 0.5
        self.shrinking.clear()

    def _has_stalled(self, n_rounds: int) -> bool:
        latest = self.shrinking[-n_rounds:]
        return len(latest) == n_rounds and sum(latest) < n_rounds * _LEAST_SHRINKING

    def _advance(self) -> None:
        self.rounds_left, widths = self.rounds_left - 1, self.high - self.low + ROUNDING
        variance = ROUNDNESS * self.gap * self.leverage / len(self.rows.ridge)
        search = TangentSearch(self.rows, self.low, self.high, variance)
        share = self._offer(*search.improve(self.quadratic, self.step_size, self.gap / 20))
        self.step_size = min(1.0, 1.5 * self.step_size) if share > 0.3 else self.step_size / 2
        self.shrinking.append(1 - self.rows.weight @ ((self.high - self.low) / widths))

    def _offer(self, multipliers: Array, tangents: Array) -> float:
        """Mix in as much of another quadratic as helps, and return that share."""
        tangents = np.clip(tangents, self.low, self.high)
        other = self.rows.quadratic(multipliers, tangents, self.low, self.high)
        share = self.quadratic.best_share(other, self.level)
        self.quadratic = self.quadratic.mixed(other, share)
        if share or self.level < self.steps[-1].level:
            self._record(multipliers, tangents, share)
        return share

    def _record(self, multipliers: Array, tangents: Array, share: float) -> None:
        """Note the step, and cut the boxes down to the ellipsoid Q ≤ level."""
        bound, design = min(self.level, self.quadratic.minimum), self.rows.design
        self.steps.append(ProofStep(self.level, multipliers, tangents, share))
        boxes = self.low, self.high
        whitened = design @ self.quadratic.whitening.T
        self.leverage = np.einsum("ij,ij->i", whitened, whitened)
        reach = np.sqrt(2 * (self.level - bound + ROUNDING) * self.leverage)
        centre = design @ self.quadratic.centre
        self.low = np.maximum(self.low, centre - reach)
        self.high = np.minimum(self.high, centre + reach)
        if (self.low > self.high).any():  # no parabola can be fitted to an empty box
            self.rounds_left = 0
        if bound > self.bound:
            self.bound, self._best = bound, self.quadratic
            self.evidence = self.steps.copy(), *boxes
