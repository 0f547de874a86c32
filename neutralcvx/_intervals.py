"""Standard errors and score limits for a table of rates Pr(y | v) and of ratios.

A rate or a ratio is a smooth function of mean(f), mean(g) and mean(f g), where f is a row's
probability of one class and g its membership in one group. So a row's influence on it is a
polynomial c₀₀ + c₁₀ f + c₀₁ g + c₁₁ f g, and its variance follows from the sums Σ w² fᵃ gᵇ.
"""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neutralcvx._typing import Array

_IMAGINARY = 2


class Interval(NamedTuple):
    """An estimate and its limits: three numbers, or three arrays of one shape."""

    estimate: Any
    low: Any
    high: Any


@dataclass(frozen=True)
class Sample:
    """Rows, with their predictions and groups.

    Attributes
    ----------
    outcome : array of shape (n_rows, n_classes)
        Class probabilities, one-hot for decisions; or one column of continuous predictions.
    membership : array or sparse array of shape (n_rows, n_groups)
    weight : array of shape (n_rows,)
    weight_squared : array of shape (n_rows,)
        What a row adds to a variance: w² if it is one observation, w if it stands for w of them.
    """

    outcome: Array
    membership: Any
    weight: Array
    weight_squared: Array

    def take(self, rows: Array | slice) -> "Sample":
        """Some of the rows."""
        parts = self.outcome, self.membership, self.weight, self.weight_squared
        return Sample(*(part[rows] for part in parts))

    @property
    def sizes(self) -> Array:
        """Each group's total weight."""
        return self.weight @ self.membership

    @property
    def class_shares(self) -> Array:
        """Pr(y), of shape (n_classes,)."""
        return self.weight @ self.outcome / self.weight.sum()

    @property
    def effective_sizes(self) -> Array:
        """Kish's (Σ w g)² / Σ (w g)²: as many plain rows would give a rate the same precision."""
        return self.sizes**2 / (self.weight_squared @ self.membership**2)

    @property
    def extremes(self) -> Array:
        """The largest and the smallest membership in each group, of shape (2, n_groups)."""
        ends = self.membership.max(axis=0), self.membership.min(axis=0)
        return np.array([end.toarray() if sparse.issparse(end) else end for end in ends])

    @property
    def joint(self) -> Array:
        """Pr(y, v), of shape (n_classes, n_groups)."""
        return (self.outcome.T * self.weight) @ self.membership / self.weight.sum()

    def moments(self, *powers: Array) -> Array:
        """Σ w fᵃ gᵇ and Σ w² fᵃ gᵇ for a, b ≤ 3, of shape (2, 4, 4, n_classes, n_groups).

        `powers` stand in for g² and g³, if those are known only on average.
        """
        g, (n_rows, n_classes) = self.membership, self.outcome.shape
        powers = np.ones((n_rows, 1)), g, *(powers or (g**2, g**2 * g))
        sums = np.empty((2, 4, 4, n_classes, g.shape[1]))
        for table, weight in zip(sums, (self.weight, self.weight_squared), strict=True):
            weighted = np.tile(weight, (n_classes, 1))
            for a in range(4):
                for b, power in enumerate(powers):
                    table[a, b] = weighted @ power
                weighted *= self.outcome.T
        return sums


class Estimates(NamedTuple):
    """Arrays by (rate or ratio, class, group), and the c_ab of one unit of weight's influence."""

    value: Array
    error: Array
    influence: dict[tuple[int, int], Array]


def estimate(moments: Array) -> Estimates:
    """The rates and ratios, with their standard errors by the delta method."""
    sums, squares = moments
    (_, group), (target, joint) = sums[:2, :2] / sums[0, 0]
    rate, ratio, zero = joint / group, joint / (group * target), np.zeros_like(joint)
    influence = {
        (0, 0): np.array([zero, ratio]) / sums[0, 0],
        (0, 1): np.array([-rate / group, -ratio / group]) / sums[0, 0],
        (1, 0): np.array([zero, -ratio / target]) / sums[0, 0],
        (1, 1): np.array([1 / group, 1 / (group * target)]) / sums[0, 0],
    }
    error = np.sqrt(np.maximum(_power_sum(influence, 2, squares), 0))
    return Estimates(np.array([rate, ratio]), error, influence)


def _power_sum(influence: dict[tuple[int, int], Array], power: int, sums: Array) -> Any:
    """The sum over rows of their influence to a power."""
    return sum(
        prod(influence[term] for term in terms) * sums[tuple(map(sum, zip(*terms, strict=True)))]
        for terms in product(influence, repeat=power)
    )


@np.errstate(all="ignore")  # a class or a group may have no weight, or next to none
def score_limits(
    moments: Array, outcomes: Array, extremes: Array, z: float, continuity: float = 0.0
) -> tuple[Interval, Interval]:
    """Limits on the rates and on the ratios that hold where a cell has few rows, or none.

    The standard error s knows only the rows that were drawn. A value δ further out would be reached
    by more rows that each move the estimate by some b, and would then have the variance
    (1 − δ/D)(s² + b δ), where D is the distance to the furthest possible value. The limit is the δ
    at z such deviations, or z s if that is further. For a proportion the former is Wilson's limit.

    b follows from the rows' skewness, after adding two of the most influential rows that could
    occur. So it is their influence where a cell is nearly empty, and about 0 where noise is even.

    Parameters
    ----------
    moments : array
        Of `Sample.moments`.
    outcomes, extremes : arrays of shape (2, n_classes) and (2, n_groups)
        The largest and the smallest outcome and membership that a row could have.
    z : float
    continuity : float
        How many times b is added to δ.
    """
    (value, error, influence), (sums, squares) = estimate(moments), moments
    target = sums[1, 0] / sums[0, 0]
    top, bottom = outcomes[:, None, :, None] / np.array([np.ones_like(target), target])
    value = np.where(sums[0, 1] > 0, np.clip(value, bottom, top), np.nan)
    corners = [
        sum(c * f[:, None] ** a * g**b for (a, b), c in influence.items())
        for f, g in product(outcomes, extremes)
    ]
    typical = np.where(sums[0, 2] > 0, squares[0, 2] / sums[0, 2], 0)  # weight, in each group
    moves, cubes = np.array(corners) * typical, _power_sum(influence, 3, squares) * typical

    def reach(side: int, room: Array) -> Array:
        most = (side * moves).max(axis=0).clip(0)
        skew = (side * cubes + _IMAGINARY * most**3) / (error**2 + _IMAGINARY * most**2)
        jump = np.fmin(skew + error**2 / room, most).clip(0)
        slope, lead = z**2 * (jump * room - error**2), room + z**2 * jump
        root = (slope + np.sqrt(slope**2 + 4 * lead * room * (z * error) ** 2)) / (2 * lead)
        return np.fmax(root, z * error) + continuity * jump

    high, low = value + reach(1, top - value), value - reach(-1, value - bottom)
    # The furthest possible ratio is itself only as certain as the class's overall rate.
    spread = squares[2, 0] - 2 * target * squares[1, 0] + target**2 * squares[0, 0]
    doubt = z * np.sqrt(spread.clip(0)) / sums[1, 0]
    top[1], bottom[1] = top[1] / (1 - doubt).clip(0), bottom[1] / (1 + doubt)
    rates, ratios = map(Interval, value, np.fmax(low, bottom), np.fmin(high, top))
    return rates, ratios
