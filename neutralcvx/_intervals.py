"""Standard errors and confidence limits for a table of rates Pr(y | v) and of ratios.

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

SMALL_GROUP = 100
"""The effective size below which chance can decide a group's rate."""

_IMAGINARY = 2  # rows


class Interval(NamedTuple):
    """An estimate and its limits: three numbers, or three arrays of one shape."""

    estimate: Any
    low: Any
    high: Any


class Limits(NamedTuple):
    """Intervals on the rates Pr(y | v) and on the ratios Pr(y | v) / Pr(y)."""

    rates: Interval
    ratios: Interval


def effective_size(
    weight: Array, membership: Any = None, weight_squared: Array | None = None
) -> Any:
    """Kish's (Σ w g)² / Σ (w g)²: as many plain rows would give a mean the same precision.

    Parameters
    ----------
    weight : array of shape (..., n_rows)
    membership : array or sparse array of shape (n_rows, n_groups), optional
        g, for a size in each group; by default 1.
    weight_squared : array like `weight`, optional
        As in `Sample`; by default w².
    """
    g = np.ones(weight.shape[-1]) if membership is None else membership
    squares = (weight**2 if weight_squared is None else weight_squared) @ g**2
    return (weight @ g) ** 2 / np.maximum(squares, np.finfo(float).tiny)  # 0 without any weight


def is_handful(people: Array, n_rows: int) -> Array:
    """Whether each number of people is a small group, and under 5% of all the rows."""
    return people < min(SMALL_GROUP, n_rows / 20)


def column_extremes(table: Any) -> Array:
    """The largest and the smallest entry of each column, of shape (2, n_columns)."""
    if sparse.issparse(table):
        return np.array([table.max(axis=0).toarray(), table.min(axis=0).toarray()])
    # One column at a time: NumPy is slow at reducing a tall, narrow array along its rows.
    return np.array([(column.max(), column.min()) for column in table.T]).T


def tail_probability(confidence: float, n_intervals: int) -> float:
    """The chance with which each interval may miss on one side, for all to hold at once (Šidák)."""
    return (1 - confidence ** (1 / n_intervals)) / 2


class Nuisance(NamedTuple):
    """Estimated parameters on which memberships depend. Each row depends on at most one.

    Attributes
    ----------
    shifts : array of shape (n_rows, n_groups)
        The slopes of a row's memberships in its own parameter.
    own, influence : arrays of shape (n_rows, n_parameters)
        Which one that is, and what a unit of the row's weight adds to each.
    covariance : array of shape (n_parameters, n_parameters)
    """

    shifts: Array
    own: Array
    influence: Array
    covariance: Array

    def take(self, rows: Array) -> "Nuisance":
        """Select rows."""
        return Nuisance(self.shifts[rows], self.own[rows], self.influence[rows], self.covariance)


@dataclass(frozen=True)
class Sample:
    """Rows, with their predictions and groups.

    Attributes
    ----------
    outcome : array of shape (n_rows, n_classes)
        Class probabilities, one-hot for decisions.
    membership : array or sparse array of shape (n_rows, n_groups)
    weight : array of shape (n_rows,)
    weight_squared : array of shape (n_rows,)
        What a row adds to a variance: w² if it is one observation, w if it stands for w of them.
    nuisance : Nuisance or None
    """

    outcome: Array
    membership: Any
    weight: Array
    weight_squared: Array
    nuisance: Nuisance | None = None

    def take(self, rows: Array) -> "Sample":
        """Select rows."""
        parts = self.outcome, self.membership, self.weight, self.weight_squared
        f, g, weight, squared = (part[rows] for part in parts)
        return Sample(f, g, weight, squared, self.nuisance and self.nuisance.take(rows))

    @property
    def class_shares(self) -> Array:
        """Pr(y), of shape (n_classes,)."""
        return self.weight @ self.outcome / self.weight.sum()

    @property
    def joint(self) -> Array:
        """Pr(y, v), of shape (n_classes, n_groups)."""
        return (self.outcome.T * self.weight) @ self.membership / self.weight.sum()

    def moments(self) -> Array:
        """Σ w fᵃ gᵇ and Σ w² fᵃ gᵇ for a, b ≤ 3, of shape (2, 4, 4, n_classes, n_groups)."""
        g, (n_rows, n_classes) = self.membership, self.outcome.shape
        powers = np.ones((n_rows, 1)), g, g**2, g**2 * g
        sums = np.empty((2, 4, 4, n_classes, g.shape[1]))
        for table, weight in zip(sums, (self.weight, self.weight_squared), strict=True):
            weighted = np.tile(weight, (n_classes, 1))
            for a in range(4):
                for b, power in enumerate(powers):
                    table[a, b] = weighted @ power
                weighted *= self.outcome.T
        return sums

    def further_variance(self, influence: dict[tuple[int, int], Array]) -> Any:
        """What the `nuisance` adds to the variance of estimates with the c_ab in `influence`.

        That is DᵀC D + 2 Dᵀ cov(estimate, parameters), for the estimate's slopes D and the
        parameters' covariance C. Any gain is left out, so the result is never negative.
        """
        if self.nuisance is None:
            return 0.0
        shifts, own, pull, covariance = self.nuisance
        f, g = [np.ones((len(own), 1)), self.outcome], [np.ones((len(own), 1)), self.membership]

        def total(a: int, table: Array, weight: Array, parameters: Array) -> Array:
            parts = f[a], table, weight[:, None] * parameters
            return np.einsum("nk,nv,np->kvp", *parts, optimize=True)

        terms = [(a, b, c[..., None]) for (a, b), c in influence.items()]
        slopes = sum(c * total(a, shifts, self.weight, own) for a, b, c in terms if b)
        shared = sum(c * total(a, g[b], self.weight_squared, pull) for a, b, c in terms)
        return np.sum(slopes * (slopes @ covariance + 2 * shared), axis=-1).clip(0)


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
    sample: Sample, outcomes: Array, extremes: Array, z: float, continuity: float = 0.0
) -> Limits:
    """Limits on the rates and on the ratios that hold where a cell has few rows, or none.

    The standard error s knows only the rows that were drawn. A value δ further out would be reached
    by more rows that each move the estimate by some b, and would then have the variance
    (1 − δ/D)(s² + b δ), where D is the distance to the furthest possible value. The limit is the δ
    at z such deviations, or z s if that is further. For a proportion the former is Wilson's limit.

    b follows from the rows' skewness, after adding two of the most influential rows that could
    occur. So it is their influence where a cell is nearly empty, and about 0 where noise is even.

    Parameters
    ----------
    sample : Sample
    outcomes, extremes : arrays of shape (2, n_classes) and (2, n_groups)
        The largest and the smallest outcome and membership that a row could have.
    z : float
    continuity : float
        How many times b is added to δ.
    """
    sums, squares = moments = sample.moments()
    value, error, influence = estimate(moments)
    error = np.sqrt(error**2 + sample.further_variance(influence))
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
    return Limits(*map(Interval, value, np.fmax(low, bottom), np.fmin(high, top)))


def padded_limits(sample: Sample, z: float) -> Limits:
    """Limits on the rates and on the ratios, for memberships between 0 and 1.

    The standard error is 0 for a group in which nobody is selected. As in Agresti and Coull's
    interval for a proportion, it is therefore computed again with z² / 2 imaginary rows in each
    corner of (f, g). Those rows pull a very large ratio towards 1, so the limits span both results.
    """
    moments = sample.moments()[:, :3, :3]
    with np.errstate(all="ignore"):  # a class may never be predicted, or next to never
        found = estimate(moments), estimate(moments + z**2 / 2 * _imaginary_moments(sample))
    ends = np.array([value + side * z * error for value, error, _ in found for side in (-1, 1)])
    return Limits(*map(Interval, found[0].value, ends.min(axis=0), ends.max(axis=0)))


def _imaginary_moments(sample: Sample) -> Array:
    """The moments of four rows: f is 0 or 1, and g is the largest or the smallest that occurs."""
    weights, parts = np.array([sample.weight_squared, sample.weight]), []
    inside, total = weights @ sample.membership, weights.sum(axis=1, keepdims=True)
    extremes = column_extremes(sample.membership)
    for extreme, side in zip(extremes, (inside, (total - inside).clip(0)), strict=True):
        # An imaginary row weighs what a typical row on its side does.
        typical = np.divide(*(side + 1e-12 * total))
        # Σ fᵃ over f = 0 and f = 1 is 2, 1, 1.
        corner = np.multiply.outer([2, 1, 1], extreme ** np.arange(3)[:, None])[:, :, None]
        parts.append([typical * corner, typical**2 * corner])
    return np.sum(parts, axis=0)
