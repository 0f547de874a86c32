"""Candidates from the most accurate to the safest, made without the rows set aside."""

from dataclasses import dataclass, replace
from functools import cached_property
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


@dataclass(frozen=True)
class Margins:
    """Ratios and their limits beside the bounds. Arrays have shape (n_outputs, n_constraints).

    A constraint compares two ratios, of which the second is 1 unless it is another group's. Its
    limit sets one's upper limit against the other's lower, which holds however they are correlated.
    """

    ratios: Interval
    constraints: Constraints

    @cached_property
    def lines(self) -> Comparisons:
        """Each constraint's line, with its class as `only_class`."""
        classes, lines = self.constraints.locate(np.arange(len(self.constraints)))
        return self.constraints.lines.select(lines)._replace(only_class=classes)

    @cached_property
    def _sides(self) -> tuple[Interval, Interval]:
        n_further = len(self.constraints.columns.source) - self.constraints.columns.everybody
        table = np.pad(np.array(self.ratios), ((0, 0), (0, 0), (0, n_further)), constant_values=1)
        table = table.reshape(3, -1, len(self.constraints.classes), table.shape[2])
        column, reference, *_, k = self.lines
        return Interval(*table[..., k, column]), Interval(*table[..., k, reference])

    @property
    def allowance(self) -> Array:
        """How far from 1 a comparison may lie."""
        return self.lines.sign * (self.lines.bound - 1)

    @cached_property
    def excess(self) -> Array:
        """How far from 1 it is estimated to lie; 0 where that is unknown."""
        own, other = self._sides
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.nan_to_num(
                self.lines.sign * (own.estimate / other.estimate - 1), posinf=0, neginf=0
            )

    @cached_property
    def reach(self) -> Array:
        """How far from 1 it may lie, by its limit; infinite where nothing is known."""
        (own, other), sign = self._sides, self.lines.sign
        with np.errstate(divide="ignore", invalid="ignore"):
            limits = sign * (np.where(sign > 0, own.high / other.low, own.low / other.high) - 1)
        return np.where(np.isnan(limits), np.inf, limits)

    @property
    def limiting(self) -> tuple[int, int]:
        """The class of the least safe constraint, and the less certain of its two columns."""
        own, other = self._sides
        output, worst = np.unravel_index(self.safeties.argmin(), self.safeties.shape)
        is_other = (other.high - other.low > own.high - own.low)[output, worst]
        column = (self.lines.reference if is_other else self.lines.column)[worst]
        return self.lines.only_class[worst], column

    @property
    def are_met(self) -> bool:
        """Whether every limit is within its bound."""
        return bool((self.reach <= self.allowance).all())

    @property
    def widths(self) -> Array:
        """From each estimate to its limit."""
        return np.maximum(self.reach - self.excess, 1e-12)

    @property
    def safeties(self) -> Array:
        """How many widths each estimate lies inside its bound. The test needs 1."""
        return (self.allowance - self.excess) / self.widths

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
    tested : Constraints
        Those to be tested, on the columns of the evidence.
    fits : list of Rung
        From the plain fit to the safest.
    rungs : list of Rung
        Those, and after them the safest one shrunk ever closer to the constant model.
    """

    def __init__(self, family: Family, plain: Candidate, evidence: Evidence, z: float) -> None:
        self._family, self._evidence, self._z = family, evidence, z
        # A selection rate is an equality, which no test can confirm.
        tested = family.constraints.without(family.constraints.rate)
        self.tested = replace(tested, columns=evidence.columns)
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
        return Rung(candidate, Margins(forecast.ratios, self.tested))

    def _tighten(self, level: float) -> bool:
        """Add a fit that aims at a safety, and say whether a further one could be safer still."""
        margins = self.fits[-1].margins
        least = _LEAST_ROOM * margins.allowance
        room = np.maximum(margins.allowance - level * margins.widths.max(axis=0), least)
        tighter = margins.lines._replace(bound=1 + margins.lines.sign * room)
        found = self._family.fit(self._on_own_columns(tighter))
        if found is None or (rung := self._rung(found)).margins.safety <= margins.safety:
            return False
        self.fits.append(rung)
        # Once the limiting cell has no more room to give, the others would give theirs in vain. So
        # they would once a step gains little of what it aimed at.
        has_room = (room > least)[rung.margins.safeties.min(axis=0).argmin()]
        return bool(has_room) and rung.margins.safety > margins.safety + _STEP / 4

    def _on_own_columns(self, lines: Comparisons) -> Comparisons:
        """The lines on the fit's columns, without those of groups that it has not seen."""
        own, tested = self._family.constraints.columns, self.tested.columns
        known = list(zip(own.groups, own.strata, strict=True))
        keys = zip(tested.groups, tested.strata, strict=True)
        number = np.array([known.index(key) if key in known else -1 for key in keys])
        column, is_group = number[lines.column], lines.reference < tested.everybody
        other = number[np.where(is_group, lines.reference, lines.column)]
        moved = lines._replace(
            column=column, reference=np.where(is_group, other, own.references[column])
        )
        return moved.select((column >= 0) & (other >= 0))
