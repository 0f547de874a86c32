"""Candidates from the most accurate to the safest, made without the rows set aside."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.guarantees._margins import Margins, Tests
from neutralcvx.solvers import Family, Result, Status

_STEP = 0.3  # of safety, from one fit to the next
_FIT_SAFETY = 3.5  # margins of error: one for the test, and the rest for its noise and the fit's
# If the safest candidate fails, all is lost. Shrinking is cheap, so it goes far beyond the need.
_SHRUNK_SAFETY = 7.0
_SHARES = 0.87 ** np.arange(1, 40)
_LEAST_ROOM = 0.1  # of what a bound allows, so that no group is pushed below the average


class Candidate(NamedTuple):
    """A model of a family, with its outcomes on the fit's rows and the forecast of its test."""

    family: Family
    result: Result
    outcomes: Array
    forecast: Margins


class Candidates:
    """Fits that each tighten every constraint by a larger multiple of its own margin of error.

    One η for all would let the noisiest cell set the margin of every other.

    Attributes
    ----------
    fits : list of Candidate
        From the plain fit to the safest.
    all : list of Candidate
        The fits, and after them the safest one shrunk ever closer to the constant model.
    """

    def __init__(self, family: Family, plain: Result, tests: Tests, z: float) -> None:
        self._family, self._tests, self._z = family, tests, z
        self.fits = [self._candidate(family, plain)]
        while (safety := self.fits[-1].forecast.safety) < _FIT_SAFETY:
            if not self._tighten(max(safety, 0) + _STEP):
                break
        self.all = self.fits.copy()
        for share in _SHARES:
            if self.all[-1].forecast.safety >= _SHRUNK_SAFETY:
                break
            if (result := shrunk(family, self.fits[-1].result, share)) is not None:
                self.all.append(self._candidate(family, result))

    def _candidate(self, family: Family, result: Result) -> Candidate:
        outcomes = family.outcomes(result.theta)
        return Candidate(family, result, outcomes, self._tests.forecast(outcomes, self._z))

    def _tighten(self, level: float) -> bool:
        """Add a fit that aims at a safety, and say whether a further one could be safer still."""
        last = self.fits[-1].forecast
        # A bound that a constant model breaks gives no such limit.
        least = np.where(last.allowance >= 0, _LEAST_ROOM * last.allowance, -np.inf)
        room = np.maximum(last.allowance - level * last.widths.max(axis=0), least)
        if not np.isfinite(room).all():
            return False
        each = last.comparisons
        tighter = self._tests.for_fit(each._replace(bound=each.neutral + each.sign * room))
        family = self._family.with_constraints(self._family.constraints.with_comparisons(tighter))
        result = family.solve([self.fits[-1].result])
        if result.status == Status.NO_NEUTRAL_POINT:
            return False
        if (found := self._candidate(family, result)).forecast.safety <= last.safety:
            return False
        self.fits.append(found)
        # Once the limiting cell has no more room to give, the others would give theirs in vain. So
        # they would once a step gains little of what it aimed at.
        has_room = (room > least)[found.forecast.safeties.min(axis=0).argmin()]
        return bool(has_room) and found.forecast.safety > last.safety + _STEP / 4


def shrunk(family: Family, result: Result, share: float) -> Result | None:
    """`Family.shrunk`, with the history of the result that it came from."""
    if (moved := family.shrunk(result.theta, share)) is None:
        return None
    how = "shrunk towards" if share else "replaced by"
    return replace(
        moved,
        history=result.history,
        seconds=result.seconds,
        original_theta=result.theta,
        details=result.details | {"caveat": None, "cause": None, "rounds": 0},
        explanation=f"The solver's point was {how} the constant model; guarantee_ says why.",
    )
