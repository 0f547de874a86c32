"""The two kinds of column that a saved model reads."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import numpy as np
from pydantic import FiniteFloat

from neutralcvx._typing import Array
from neutralcvx.io._cells import key, quote
from neutralcvx.io._summary import CategorySummary, NumberSummary, shares_of

# Files before version 3 spell the whole numbers of a Parquet decimal so.
_PADDED = re.compile(r"-?(?:0|[1-9]\d*)\.0{3,}|0E-\d+")


@dataclass(frozen=True, kw_only=True)
class NumberColumn:
    """A column of numbers, with `fill` for a missing cell."""

    name: str
    type: Literal["number"] = "number"
    fill: FiniteFloat

    def filled(self, numbers: Any) -> Array:
        """The numbers, without gaps."""
        return np.where(np.isnan(numbers), self.fill, numbers)

    def summarise(self, numbers: Any, weight: Array) -> NumberSummary:
        """The summary of some rows."""
        return NumberSummary.of(numbers, weight)

    def fits(self, summary: Any) -> bool:
        """Whether a summary can be this column's."""
        return summary.type == self.type


@dataclass(frozen=True, kw_only=True)
class CategoryColumn:
    """A column of labels, of which the model knows the `levels`."""

    name: str
    type: Literal["category"] = "category"
    levels: list[str]

    def __post_init__(self) -> None:
        check_distinct(f"the levels of {self.name!r}", map(key, self.levels))

    def positions(self, labels: Any) -> Array:
        """Each row's position in `levels`, or −1."""
        levels = list(enumerate(self.levels))
        known = {str(int(Decimal(x))): position for position, x in levels if _PADDED.fullmatch(x)}
        known |= {key(level): position for position, level in levels}
        return np.array([known.get(key(label), -1) for label in labels.categories])[labels.codes]

    def summarise(self, labels: Any, weight: Array) -> CategorySummary:
        """The summary of some rows."""
        return CategorySummary(
            shares=shares_of(self.positions(labels), len(self.levels) + 1, weight)
        )

    def fits(self, summary: Any) -> bool:
        """Whether a summary can be this column's."""
        return summary.type == self.type and len(summary.shares) == len(self.levels) + 1


def check_distinct(subject: str, names: Iterable[str]) -> None:
    """Refuse a name that stands twice."""
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise ValueError(f"{subject} repeat {quote(repeated)}")
