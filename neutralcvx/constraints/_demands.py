"""The bounds that users state, each as lines on the columns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.constraints._bounds import NOBODY, Comparisons
from neutralcvx.constraints._columns import Columns
from neutralcvx.constraints._selection import ACCEPTED_VIOLATION
from neutralcvx.viewpoints import find_positive


@dataclass(frozen=True)
class Demand(ABC):
    """One option of an estimator, with its value."""

    option: ClassVar[str]
    value: float

    @abstractmethod
    def lines(self, columns: Columns) -> Comparisons:
        """Its constraints."""

    def __str__(self) -> str:
        return f"{self.option}={self.value:g}"


class Ceiling(Demand):
    """Pr(y | v) ≤ (1 + η) Pr(y), for every class and value.

    No ratio passes 1 / Pr(v). A bound far beyond that is lowered to a hundred times it, since a
    line with coefficients of 1e9 would drown the others in every solver's rounding.
    """

    option = "eta"

    def lines(self, columns: Columns) -> Comparisons:
        own = np.arange(columns.everybody)
        bound = np.minimum(1 + self.value, 100 / columns.marginal[own])
        return Comparisons(own, columns.references, bound)


class Floor(Demand):
    """Pr(y | v) ≥ r Pr(y), for every class and value."""

    option = "min_ratio"

    def lines(self, columns: Columns) -> Comparisons:
        return Comparisons(np.arange(columns.everybody), columns.references, self.value, -1.0)


@dataclass(frozen=True)
class ImpactRatio(Demand):
    """Pr(y₊ | v) ≥ ρ Pr(y₊ | u), for every two groups of one viewpoint and stratum."""

    option = "min_impact_ratio"
    positive: int

    def lines(self, columns: Columns) -> Comparisons:
        if columns.continuous:
            name = columns.continuous[0].viewpoint.name
            raise ValueError(
                f"min_impact_ratio compares groups, and {name} is continuous. Cut it into bands, "
                "or use min_ratio."
            )
        peers = _peers(columns)
        v, u = np.nonzero((peers == peers[:, None]) & ~np.eye(len(peers), dtype=bool))
        return Comparisons(v, u, self.value, -1.0, self.positive)

    def band(self, columns: Columns, rates: Array) -> Comparisons:
        """Two lines a group that imply those of all pairs: ρ t ≤ Pr(y₊ | v) ≤ t.

        Among each set of peers, t is the level that a table of `Columns.rates` misses by least.
        """
        peers, own = _peers(columns), rates[self.positive, : columns.everybody]
        levels = (
            np.linspace(1, 1 / self.value, 401)[:, None] * rates[self.positive, columns.references]
        )
        misses = np.maximum(own - levels, self.value * levels - own).clip(0) * columns.shares
        top = np.empty(len(peers))
        for number in np.unique(peers):
            totals = misses[:, peers == number].sum(axis=1)
            top[peers == number] = np.median(
                levels[totals <= totals.min() + 1e-12][:, peers == number]
            )
        # Each of the two lines is met only to within its tolerance.
        bounds = np.append(top - ACCEPTED_VIOLATION, self.value * top + ACCEPTED_VIOLATION)
        groups, sign = np.tile(np.arange(len(peers)), 2), np.repeat([1.0, -1.0], len(peers))
        return Comparisons(groups, NOBODY, bounds, sign, self.positive)


def _peers(columns: Columns) -> Array:
    """A number for each group, which it shares with those of its viewpoint and stratum."""
    names = np.unique([name for name, _ in columns.groups], return_inverse=True)[1]
    return names * len(columns.source) + columns.references


@dataclass(frozen=True)
class SelectionRate(Demand):
    """Pr(y₊) = s over all rows, give or take a `leeway`."""

    option = "selection_rate"
    positive: int
    leeway: float = 0.0

    def lines(self, columns: Columns) -> Comparisons:
        sign = np.array([1.0, -1.0])
        everybody = np.full(2, columns.everybody)
        return Comparisons(everybody, NOBODY, self.value + sign * self.leeway, sign, self.positive)

    def shares(self, class_shares: Array) -> Array:
        """The likeliest constant probabilities that meet it."""
        shares = class_shares * (1 - self.value) / max(1 - class_shares[self.positive], 1e-300)
        shares[self.positive] = self.value
        return shares


def read_demands(
    classes: Array, min_impact_ratio: float | None, selection_rate: float | None, pos_label: Any
) -> tuple[Demand, ...]:
    """The demands on the selected class."""
    demands: list[Demand] = []
    kinds = (ImpactRatio, min_impact_ratio, "[]"), (SelectionRate, selection_rate, "()")
    for kind, value, ends in kinds:
        if value is not None and (value := check_number(kind.option, value, high=1, ends=ends)):
            demands.append(kind(value, find_positive(classes.tolist(), pos_label)))
    return tuple(demands)


def check_floor(min_ratio: float | None) -> float | None:
    """Return a floor on the ratios that lies between 0 and 1, or None."""
    return None if min_ratio is None else check_number("min_ratio", min_ratio, high=1, ends="[]")


def check_ceiling(eta: float, name: str = "eta") -> float:
    """Return a classifier's η, which is infinite to leave only the other bounds."""
    return check_number(name, eta, ends="[]")
