"""The rounds in which a linear model's neutral decisions are sought.

Two steps take turns. SCP solves a smooth stand-in, and so chooses the direction. A search on the
actual decisions then goes the rest of the way. The stand-in grows sharper for as long as that
search fails, or loses much.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.decisions._aims import Aim
from neutralcvx.decisions._stand_in import BLUNT, Guide, follow_stand_in

# Temperatures, as shares of the scores' deviation: up to the first search, and before further ones.
_FIRST, _LATER = (BLUNT, 0.1), (0.03, 0.01)
_ENOUGH = 0.75  # of the start's advantage
_RANDOM_STARTS = _FEW_BROKEN = 4
_ALIKE = 2  # so many starts that lead to the first optimum suggest that there is no other


class Rounds:
    """One search from a `start`, which calls `record` with every candidate."""

    def __init__(self, aim: Aim, start: Array, record: Callable[[Array], Any]) -> None:
        self._aim, self._start, self._record = aim, start, record
        self._enough = _ENOUGH * aim.searches.advantage(start)
        self._best: Array | None = None
        self._worth, self._is_good = -np.inf, False

    def run(self) -> Array | None:
        """The best θ that meets the bounds and is of some use, if any is found."""
        aim = self._aim
        if self._follow(self._start) and self._is_good:
            return self._best
        # Where many rows break few bounds, a blunt stand-in only leads astray.
        is_near = np.count_nonzero(aim.decisions.at(self._start).values > 0) <= _FEW_BROKEN
        is_near &= not aim.smooth.is_small
        self._sharpen(first := self._approach(self._start, _FIRST[1:] if is_near else _FIRST))
        if not self._is_good:
            self._try_elsewhere(first)
        if self._best is not None and not self._is_good:
            self._keep(aim.search(self._approach(self._best, _LATER[:1])))
        if self._best is not None:
            self._follow(self._best)
        return self._best

    def _try_elsewhere(self, tried: Guide) -> None:
        """The neutral directions form islands, more with more groups, so look for a better one."""
        aim, generator = self._aim, np.random.default_rng(0)
        known, best, to_beat = aim.worth(tried.theta), None, self._worth
        n_random = min(_RANDOM_STARTS, len(aim.decisions.constraints.indicators.shares) - 2)
        starts = [aim.smooth.random_start(generator) for _ in range(max(n_random, 1))]
        if aim.unconstrained is not self._start:
            starts.insert(0, aim.unconstrained)
        n_alike = 0
        for guide in map(self._approach, starts):
            worth = aim.worth(guide.theta)
            if abs(worth - known) < aim.small_loss:
                if (n_alike := n_alike + 1) == _ALIKE:
                    break
            elif worth > to_beat and self._is_promising(guide):
                best, to_beat = guide, worth
        if best is not None:
            self._sharpen(best)

    def _follow(self, theta: Array) -> bool:
        """Try the aim's own candidates until one fails, and say whether none did."""
        return all(map(self._keep, self._aim.candidates(theta)))

    def _approach(self, theta: Array, sharpnesses: tuple[float, ...] = _FIRST) -> Guide:
        return follow_stand_in(self._aim.problem, theta, *sharpnesses)

    def _sharpen(self, guide: Guide) -> None:
        """Search from a guide, and then from sharper ones."""
        aim, is_met = self._aim, self._keep(self._aim.search(guide))
        for sharpness in _LATER:
            if self._is_good and self._worth >= aim.worth(guide.theta) - aim.small_loss:
                return
            guide = self._approach(guide.theta, (sharpness,))
            if not self._is_promising(guide):
                return
            # A search that fails takes ten times as long as one that succeeds.
            is_met, was_met = self._keep(aim.search(guide)), is_met
            if not (is_met or was_met):
                return

    def _is_promising(self, guide: Guide) -> bool:
        return guide.is_feasible and self._aim.is_useful(guide.theta)

    def _keep(self, theta: Array) -> bool:
        """Record a candidate, and say whether it meets the bounds and is of some use."""
        aim = self._aim
        self._record(theta)
        if not (aim.problem.allows(theta) and aim.is_useful(theta)):
            return False
        if (worth := aim.worth(theta)) > self._worth:
            self._best, self._worth = theta, worth
            self._is_good = aim.searches.advantage(theta) >= self._enough
        return True
