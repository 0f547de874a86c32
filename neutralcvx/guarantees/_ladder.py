"""Candidates from the most accurate to the safest, made without the rows set aside."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neutralcvx._intervals import Interval
from neutralcvx._typing import Array
from neutralcvx.constraints import Comparisons, Constraints
from neutralcvx.guarantees._evidence import Evidence
from neutralcvx.guarantees._families import Candidate, Family

_STEP = 0.3  # of safety, from one fit to the next
_FIT_SAFETY = 3.5  # widths: one for the test, and the rest for the noise of the test and the fit
# If the safest candidate fails, all is lost. Shrinking is cheap, so it goes far beyond the need.
_SHRUNK_SAFETY = 7.0
_SHARES = 0.87 ** np.arange(1, 40)
_LEAST_ROOM = 0.1  # of a bound's distance from 1, so that no group is pushed below the average
_SIDES = np.array([1.0, -1.0])[:, None, None]


@dataclass(frozen=True)
class Margins:
    """Ratios and their limits beside the bounds. Arrays are by (ceiling or floor, class, group)."""

    ratios: Interval
    constraints: Constraints

    @property
    def allowance(self) -> Array:
        """How far from 1 a ratio may lie."""
        floor = self.constraints.min_ratio
        return np.array([self.constraints.eta, 1 - floor if floor else np.inf])[:, None, None]

    @property
    def excess(self) -> Array:
        """How far from 1 it is estimated to lie."""
        return _SIDES * (self.ratios.estimate - 1)

    @property
    def reach(self) -> Array:
        """How far from 1 it may lie, by its limit; infinite where nothing is known."""
        limits = _SIDES * (np.array([self.ratios.high, self.ratios.low]) - 1)
        return np.where(np.isnan(limits), np.inf, limits)

    @property
    def are_met(self) -> bool:
        """Whether every limit is within its bound."""
        return bool((self.reach <= self.allowance).all())

    @property
    def widths(self) -> Array:
        """From each estimate to its limit."""
        return np.maximum(self.reach - np.nan_to_num(self.excess), 1e-12)

    @property
    def safeties(self) -> Array:
        """How many widths each estimate lies inside its bound. The test needs 1."""
        with np.errstate(invalid="ignore"):
            found = (self.allowance - np.nan_to_num(self.excess)) / self.widths
        return np.where(np.isinf(self.allowance), np.inf, found)

    @property
    def safety(self) -> float:
        """The least of `safeties`."""
        return float(self.safeties.min())


class Rung(NamedTuple):
    """A candidate and its forecast."""

    candidate: Candidate
    margins: Margins


class Ladder:
    """Fits in which each cell's bound is drawn in by a multiple of that cell's own width.

    One η for all would let the noisiest cell set the margin of every other.

    Attributes
    ----------
    fits : list of Rung
        From the plain fit to the safest.
    rungs : list of Rung
        Those, and after them the safest one shrunk ever closer to the constant model.
    """

    def __init__(self, family: Family, plain: Candidate, evidence: Evidence, z: float) -> None:
        self._family, self._evidence, self._z = family, evidence, z
        self.fits = [self._rung(plain)]
        while (safety := self.fits[-1].margins.safety) < _FIT_SAFETY:
            if not self._tighten(max(safety, 0) + _STEP):
                break
        self.rungs, safest = self.fits.copy(), self.fits[-1].candidate
        for share in _SHARES:
            if self.rungs[-1].margins.safety >= _SHRUNK_SAFETY:
                break
            if (shrunk := family.shrink(safest, share)) is not None:
                self.rungs.append(self._rung(shrunk))

    def _rung(self, candidate: Candidate) -> Rung:
        forecast = self._evidence.forecast(candidate.outcome, self._z)
        return Rung(candidate, Margins(forecast, self._family.constraints))

    def _tighten(self, level: float) -> bool:
        """Add a fit that aims at a safety, and say whether a further one could be safer still."""
        margins = self.fits[-1].margins
        with np.errstate(invalid="ignore"):
            least = _LEAST_ROOM * margins.allowance
            room = np.fmax(margins.allowance - level * margins.widths, least)
        found = self._family.fit(self._lines(room))
        if found is None or (rung := self._rung(found)).margins.safety <= margins.safety:
            return False
        self.fits.append(rung)
        # Once the limiting cell has no more room to give, the others would give theirs in vain. So
        # they would once a step gains little of what it aimed at.
        has_room = (room > least).flat[rung.margins.safeties.argmin()]
        return bool(has_room) and rung.margins.safety > margins.safety + _STEP / 4

    def _lines(self, room: Array) -> Comparisons:
        columns, groups = self._family.constraints.columns, self._evidence.groups
        number = np.array([columns.groups.index(g) if g in columns.groups else -1 for g in groups])
        side, k, v = np.nonzero(np.isfinite(room) & (number >= 0))
        sign = _SIDES.ravel()[side]
        return Comparisons(number[v], columns.everybody, 1 + sign * room[side, k, v], sign, k)
