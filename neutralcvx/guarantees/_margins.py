"""How far a model lies inside each constraint, and how certain that is."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neutralcvx._intervals import Interval, column_extremes
from neutralcvx._typing import Array
from neutralcvx.constraints import NOBODY, Comparisons, Constraints
from neutralcvx.guarantees._evidence import Evidence
from neutralcvx.guarantees._jackknife import Jackknife


@dataclass(frozen=True)
class Margins:
    """Each constraint's two sides with their limits, as arrays (n_outputs, n_constraints).

    A constraint's limit sets one side's upper limit against the other's lower, which holds however
    they are correlated. A disparity is a ratio's or a difference's distance from parity, with the
    sign that makes more worse.

    Attributes
    ----------
    comparisons : Comparisons
        One for each constraint.
    own, other : Interval
        The two groups that are compared: their ratios to the overall rate, or for a difference
        their rates.
    ratios : Interval
        Those of every class and group, of shape (n_outputs · n_classes, n_cells).
    """

    comparisons: Comparisons
    own: Interval
    other: Interval
    ratios: Interval

    def _distance(self, own: Array, other: Array) -> Array:
        each = self.comparisons
        with np.errstate(divide="ignore", invalid="ignore"):
            return each.sign * (
                np.where(each.is_difference, own - other, own / other) - each.neutral
            )

    @property
    def allowed(self) -> Array:
        """The disparity that the bound allows."""
        return self.comparisons.sign * (self.comparisons.bound - self.comparisons.neutral)

    @property
    def disparity(self) -> Array:
        """The estimated disparity; 0 where that is unknown."""
        found = self._distance(self.own.estimate, self.other.estimate)
        return np.nan_to_num(found, posinf=0, neginf=0)

    @property
    def limit(self) -> Array:
        """The disparity's upper confidence limit; infinite where nothing is known."""
        own, other, is_upper = self.own, self.other, self.comparisons.sign > 0
        ends = np.where(is_upper, own.high, own.low), np.where(is_upper, other.low, other.high)
        return np.where(np.isnan(found := self._distance(*ends)), np.inf, found)

    @property
    def are_met(self) -> bool:
        """Whether every limit is within its bound."""
        return bool((self.limit <= self.allowed).all())

    @property
    def widths(self) -> Array:
        """The margin of error, from each estimate to its limit."""
        return np.maximum(self.limit - self.disparity, 1e-12)

    @property
    def slacks(self) -> Array:
        """The standardised slack, (allowed − disparity) / margin of error. The test needs 1."""
        return (self.allowed - self.disparity) / self.widths

    @property
    def least_slack(self) -> float:
        """The least of `slacks`."""
        return float(self.slacks.min())

    @property
    def failing(self) -> Array:
        """Where a limit lies beyond its bound."""
        return self.slacks < 1

    @property
    def widest_provable(self) -> Array:
        """The margin of error at which parity just passes; infinite if a bound forbids parity."""
        return np.where(self.allowed >= 0, self.allowed, np.inf)

    @property
    def unprovable(self) -> Array:
        """Where a test fails, and its margin of error would rule out parity too."""
        return self.failing & (self.widths >= self.widest_provable)

    @property
    def doubtful(self) -> Array:
        """Each constraint's indicator, or its reference if that is the less certain."""
        own, other, each = self.own, self.other, self.comparisons
        is_other = np.nan_to_num(other.high - other.low, nan=np.inf) > own.high - own.low
        return np.where(is_other, each.reference, each.indicator)

    @property
    def worst(self) -> tuple[Any, ...]:
        """The output and the constraint of least slack."""
        return np.unravel_index(self.slacks.argmin(), self.slacks.shape)


class Tests:
    """The tests of a fit's constraints, at the normal quantile z.

    Bounds on rates are tested on the groups of the `evidence`, which the fit may not all have seen.
    A selection rate is an equality, which no test can confirm.
    """

    def __init__(self, constraints: Constraints, evidence: Evidence) -> None:
        self._fitted, self._evidence = constraints.indicators, evidence
        self._n_classes, stored = len(constraints.classes), constraints.indicators.stored
        rest = constraints.without(constraints.rate, *(bound for bound, _ in stored))
        rest = replace(rest, indicators=evidence.indicators)
        ids = np.arange(len(rest))
        self._of_rates = rest.of(ids[~rest.are_overall(ids)])
        self._jackknives = [Jackknife(*pair, constraints, evidence) for pair in stored]

    def margins(self, tested: Array, fitted: Array, z: float) -> Margins:
        """The margins of a model, from its outcomes on the tested rows and on the fitted ones."""
        extremes = column_extremes(np.vstack([column_extremes(x) for x in (tested, fitted)]))
        rates, ratios = self._evidence.limits(tested, extremes, z)
        each, n_cells = self._of_rates, len(self._evidence.indicators.groups)
        # Everybody, and a stratum, has the ratio 1 to itself.
        ones = (0, 0), (0, 0), (0, 0), (0, 1)
        tables = np.pad(np.array([ratios, rates]), ones, constant_values=1)
        tables = tables.reshape(2, 3, -1, self._n_classes, n_cells + 1)
        own, other = (
            np.where(
                each.is_difference, *tables[::-1, ..., each.only_class, side.clip(max=n_cells)]
            )
            for side in (each.indicator, each.reference)
        )
        further = [one.limits(tested, z) for one in self._jackknives]
        own = np.concatenate([own, *further], axis=-1)
        other = np.concatenate([other, *map(np.ones_like, further)], axis=-1)
        joined = Comparisons.join(each, *(one.comparisons for one in self._jackknives))
        return Margins(joined, Interval(*own), Interval(*other), ratios)

    def for_fit(self, each: Comparisons) -> Comparisons:
        """Renumber comparisons from the groups of the test to those of the training rows.

        Those of a group that the training rows lack are dropped. A user's own pass unchanged.
        """
        own, tested = self._fitted, self._evidence.indicators
        known = list(zip(own.groups, own.strata, strict=True))
        keys = zip(tested.groups, tested.strata, strict=True)
        number = np.array([known.index(key) if key in known else -1 for key in keys])
        rates, custom = (
            each.select(part) for part in (each.reference != NOBODY, each.reference == NOBODY)
        )
        indicator, is_group = number[rates.indicator], rates.reference < tested.everybody
        other = number[np.where(is_group, rates.reference, rates.indicator)]
        reference = np.where(is_group, other, own.references[indicator])
        moved = rates._replace(indicator=indicator, reference=reference)
        return Comparisons.join(moved.select((indicator >= 0) & (other >= 0)), custom)
