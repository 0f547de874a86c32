"""Candidates from the most accurate to the safest, made without the rows set aside."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.guarantees._margins import Margins, Tests
from neutralcvx.solvers import Result, Status, TestableFamily

_STEP = 0.3  # in margins of error, from one fit to the next
_FIT_SLACK = 3.5  # margins of error: 1 to pass, and 2.5 for the sampling error of both sets
# Testing stops at the first failure, so the safest candidate must pass. Shrinking needs no refit.
_SHRUNK_SLACK = 7.0
_SHRINK_FACTORS = 0.87 ** np.arange(1, 40)
_LEAST_ROOM = 0.1  # of what a bound allows, so that no group is pushed below the average


class Candidate(NamedTuple):
    """A model of a family, with its outcomes on the fit's rows and the forecast of its test."""

    family: TestableFamily
    result: Result
    outcomes: Array
    forecast: Margins


class Candidates:
    """Fits that each tighten every constraint by a larger multiple of its own margin of error.

    One η for all would let the noisiest cell set the margin of every other.

    Attributes
    ----------
    fits : list of Candidate
        From the fit under the bounds as they were asked for, to the safest.
    all : list of Candidate
        The fits, and after them the safest one shrunk ever closer to the constant model, if the
        family allows that.
    """

    def __init__(self, family: TestableFamily, untightened: Result, tests: Tests, z: float) -> None:
        self._family, self._tests, self._z = family, tests, z
        self.fits = [self._candidate(family, untightened)]
        while (least_slack := self.fits[-1].forecast.least_slack) < _FIT_SLACK:
            if not self._tighten(max(least_slack, 0) + _STEP):
                break
        self.all = self.fits.copy()
        for share in _SHRINK_FACTORS:
            if self.all[-1].forecast.least_slack >= _SHRUNK_SLACK:
                break
            if (result := shrunk(family, self.fits[-1].result, share)) is not None:
                self.all.append(self._candidate(family, result))

    def _candidate(self, family: TestableFamily, result: Result) -> Candidate:
        outcomes = family.outcomes(result.theta)
        return Candidate(family, result, outcomes, self._tests.forecast(outcomes, self._z))

    def _tighten(self, level: float) -> bool:
        """Add a fit that aims at a standardised slack, and say whether to go on."""
        last = self.fits[-1].forecast
        # A share of the allowed disparity is kept, unless even parity is not allowed.
        least = np.where(last.allowed >= 0, _LEAST_ROOM * last.allowed, -np.inf)
        room = np.maximum(last.allowed - level * last.widths.max(axis=0), least)
        if not np.isfinite(room).all():
            return False
        each = last.comparisons
        tighter = self._tests.for_fit(each._replace(bound=each.neutral + each.sign * room))
        family = self._family.with_constraints(self._family.constraints.with_comparisons(tighter))
        result = family.solve([self.fits[-1].result])
        if result.status == Status.NO_NEUTRAL_POINT:
            return False
        if (found := self._candidate(family, result)).forecast.least_slack <= last.least_slack:
            return False
        self.fits.append(found)
        # Stop if the constraint of least slack cannot be tightened further, since tightening the
        # others does not help it. Stop too if this step gained little.
        has_room = (room > least)[found.forecast.slacks.min(axis=0).argmin()]
        return bool(has_room) and found.forecast.least_slack > last.least_slack + _STEP / 4


def shrunk(family: TestableFamily, result: Result, share: float) -> Result | None:
    """`TestableFamily.shrunk`, with the history of the result that it came from."""
    if (moved := family.shrunk(result.theta, share)) is None:
        return None
    how = "shrunk towards" if share else "replaced by"
    return replace(
        moved,
        history=result.history,
        seconds=result.seconds,
        original_theta=result.theta,
        details=result.details | {"caveat": None, "cause": None, "rounds": 0},
        explanation=f"The solver's point was {how} the constant model; the guarantee says why.",
    )
