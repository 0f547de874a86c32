"""Candidates from loose to tight, and the search for the loosest that passes its test.

A candidate's one setting is its level: the number of its own margins of error by which each pressed
constraint is tightened. One η for all would let the noisiest cell set the margin of every other,
and a level for each would give each its own chance to be broken.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.guarantees._margins import Margins, Tests
from neutralcvx.solvers import Result, Status, TestableFamily

_MAX_FITS = 7  # beside the one without a guarantee
_AIM, _ENOUGH = 1.1, 1.3  # standardised slacks, of which the test needs 1
_LEAST_STEP = 0.15  # in levels
_LEAST_ROOM = 0.1  # of what a bound allows, so that no group is pushed below the average
_SHRINK_FACTORS = 0.87 ** np.arange(1, 40)

Test: TypeAlias = Callable[[TestableFamily, Array], Margins]


class Candidate(NamedTuple):
    """A model of a family, with its test."""

    family: TestableFamily
    result: Result
    margins: Margins
    level: float = 0.0


class Candidates:
    """The search, from the fit under the bounds as they were asked for.

    Attributes
    ----------
    first : Candidate
        That fit.
    failed, passed : Candidate or None
        The tightest that has failed its test, and the loosest that has passed it.
    """

    def __init__(
        self, family: TestableFamily, untightened: Result, tests: Tests, test: Test
    ) -> None:
        self._tests, self._test = tests, test
        self.first = self.failed = Candidate(family, untightened, test(family, untightened.theta))
        self.passed: Candidate | None = None
        # A constraint on the favourable side of parity would only work against the others.
        self._is_pressed = (self.first.margins.disparity > 0).any(axis=0)
        allowed = self.first.margins.allowed
        self._floor = np.where(allowed >= 0, _LEAST_ROOM * allowed, -np.inf)
        if self.first.margins.are_met:
            self.passed = self.first
        elif untightened.status != Status.CONSTANT:
            self._tighten()
            self.passed = self.passed or self._shrink()

    def _tighten(self) -> None:
        """Secant steps on the pressed constraints' least slack, which rises by about 1 a level."""
        slope, too_tight = 1.0, np.inf
        for _ in range(_MAX_FITS):
            failed, slack = self.failed, self.failed.margins.least_slack
            if failed.margins.unprovable.any() or too_tight - failed.level < _LEAST_STEP:
                return
            step = max((_AIM - slack) / slope, _LEAST_STEP)
            level = failed.level + min(step, 0.7 * (too_tight - failed.level))
            if (found := self._fit(level)) is None:
                too_tight = level
                continue
            reached = found.margins.slacks[:, self._is_pressed].min()
            slope = max((reached - slack) / (level - failed.level), 0.3)
            if found.margins.are_met:
                self.passed = found
                if reached <= _ENOUGH:
                    return
            # With slack to spare, a failure elsewhere means that the fit has passed parity.
            if reached > _ENOUGH:
                too_tight = level
            else:
                self.failed = found

    def _room(self, level: float) -> Array:
        """The disparity that each constraint is left with."""
        first = self.first.margins
        with np.errstate(invalid="ignore"):  # 0 levels of an infinite margin
            tightened = np.fmax(first.allowed - level * first.widths.max(axis=0), self._floor)
        return np.where(self._is_pressed, tightened, first.allowed)

    def _fit(self, level: float) -> Candidate | None:
        """The candidate at a level, unless there is none but a constant."""
        family, last = self.first.family, self.failed
        is_failing = last.margins.failing.any(axis=0)
        # A test that fails on its floor shows that the fit's groups understate the disparity.
        self._floor[is_failing & (self._room(last.level) <= self._floor)] = -np.inf
        self._is_pressed |= is_failing
        each = last.margins.comparisons
        tighter = each._replace(bound=each.neutral + each.sign * self._room(level))
        constraints = family.constraints.with_comparisons(self._tests.for_fit(tighter))
        family = family.with_constraints(constraints)
        result = family.solve([last.result])
        if result.status in (Status.NO_NEUTRAL_POINT, Status.CONSTANT):
            return None
        return Candidate(family, result, self._test(family, result.theta), level)

    def _shrink(self) -> Candidate | None:
        """The last fit shrunk towards the constant model until it passes, if its family can."""
        family, result = self.first.family, self.failed.result
        moved = [x for share in _SHRINK_FACTORS if (x := shrunk(family, result, share)) is not None]
        place = bisect_left(moved, True, key=lambda one: self._test(family, one.theta).are_met)
        if place == len(moved):
            return None
        return Candidate(family, moved[place], self._test(family, moved[place].theta))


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
