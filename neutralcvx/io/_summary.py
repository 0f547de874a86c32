"""What a model's training rows were like: quantiles and shares, and never a row."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat

from neutralcvx._typing import Array

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


Share = Annotated[float, Field(ge=0, le=1)]


def shares_of(positions: Array, size: int, weight: Array | None = None) -> list[float]:
    """The share of the rows at each position, of which −1 is the last."""
    sums = np.bincount(positions % size, weight, size)
    return _rounded(sums / sums.sum())


def _rounded(shares: Any) -> list[float]:
    return [min(float(f"{share:.4g}"), 1.0) for share in shares]


@dataclass(frozen=True, kw_only=True)
class Quantiles:
    """Numbers near the `LEVELS` of a sample, and its shares strictly below and above each.

    The numbers keep two or three digits of the sample's spread, so that none repeats a cell.
    All three lists are empty for an empty sample.
    """

    values: list[FiniteFloat]
    below: list[Share]
    above: list[Share]

    def __post_init__(self) -> None:
        if {len(self.values), len(self.below), len(self.above)} not in ({0}, {len(LEVELS)}):
            raise ValueError(f"quantiles need {len(LEVELS)} values and shares, or none")

    @classmethod
    def of(cls, numbers: Array, weight: Array | None = None) -> Self:
        """Those of finite numbers, of shape (n,)."""
        if not len(numbers):
            return cls(values=[], below=[], above=[])
        exact = np.quantile(numbers, LEVELS, weights=weight, method="inverted_cdf")
        scales = np.minimum(np.abs(exact), np.ptp(exact) or np.inf)
        digits = -np.floor(np.log10(np.where(scales > 0, scales, 1) / 30)).astype(int)
        values = list(map(round, exact.tolist(), digits.tolist()))
        column = np.array(values)[:, None]
        below, above = (np.average(x, 1, weight) for x in (numbers < column, numbers > column))
        return cls(values=values, below=_rounded(below), above=_rounded(above))

    def distance(self, numbers: Array) -> float:
        """The largest change of any of the shares, in other numbers."""
        if not (self.values and len(numbers)):
            return 0.0
        counts = [
            [np.count_nonzero(side(numbers, value)) for value in self.values]
            for side in (np.less, np.greater)
        ]
        return float(np.abs(np.divide(counts, len(numbers)) - [self.below, self.above]).max())

    def __str__(self) -> str:
        return f"{self.values[0]:,.10g} to {self.values[-1]:,.10g}"


@dataclass(frozen=True, kw_only=True)
class NumberSummary:
    """The shares of a column that are `empty` and `zero`, and quantiles of its numbers.

    `sizes` are those of the absolute values without the zeros, which is what a unit changes.
    """

    type: Literal["number"] = "number"
    empty: Share
    zero: Share
    numbers: Quantiles
    sizes: Quantiles

    @classmethod
    def of(cls, cells: Array, weight: Array) -> Self:
        """That of a column with NaN for its empty cells."""
        has_number, has_size = ~np.isnan(cells), np.abs(cells) > 0
        empty, zero = _rounded(np.average([~has_number, cells == 0], 1, weight))
        numbers = Quantiles.of(cells[has_number], weight[has_number])
        sizes = Quantiles.of(np.abs(cells[has_size]), weight[has_size])
        return cls(empty=empty, zero=zero, numbers=numbers, sizes=sizes)


@dataclass(frozen=True, kw_only=True)
class CategorySummary:
    """The share of each of an input's levels, and last that of all other labels."""

    type: Literal["category"] = "category"
    shares: list[Share]


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The training rows, each counted by its weight.

    Attributes
    ----------
    n_rows : int
        With weights, their effective size.
    inputs : list
        In the order of the model's inputs.
    scores : list of Quantiles
    predictions : list of float
        The share that is given each class.
    leaves : list of list of float
        For each tree, the share that arrives at each leaf, with `yes` before `no`.
    """

    n_rows: Annotated[int, Field(ge=1)]
    inputs: list[Annotated[NumberSummary | CategorySummary, Field(discriminator="type")]]
    scores: list[Quantiles]
    predictions: list[Share]
    leaves: list[list[Share]] = field(default_factory=list)
