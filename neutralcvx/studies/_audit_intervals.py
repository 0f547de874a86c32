"""Simultaneous confidence intervals for a table of rates or ratios.

A rate or a ratio is a smooth function of mean(f), mean(g) and mean(f g), where f is a row's
probability of one class and g that of one group. So a row's influence on it is a polynomial
c₀₀ + c₁₀ f + c₀₁ g + c₁₁ f g, and its variance follows from the sums Σ w² fᵃ gᵇ.

That variance is 0 for a group in which nobody is selected. As in Agresti and Coull's interval for
a proportion, it is therefore computed again with z² / 2 imaginary rows in each corner of (f, g).
Those rows pull a very large ratio towards 1, so the interval spans both results.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats
from scipy.special import entr, kl_div

from neutralcvx._ratios import ratios_from_joint
from neutralcvx._typing import Array


class Interval(NamedTuple):
    """An estimate and its limits: three numbers, or three arrays of one shape."""

    estimate: Array | float
    low: Array | float
    high: Array | float


@dataclass(frozen=True)
class Sample:
    """The rows that have weight.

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

    @property
    def sizes(self) -> Array:
        """Each group's total weight."""
        return self.weight @ self.membership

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


def tail_probability(confidence: float, n_intervals: int) -> float:
    """What each interval may miss on one side, for all to hold together (Šidák)."""
    return (1 - confidence ** (1 / n_intervals)) / 2


def rates_and_ratios(sample: Sample, confidence: float) -> tuple[Interval, Interval]:
    """Pr(y | v) and Pr(y, v) / (Pr(y) Pr(v)), each of shape (n_classes, n_groups)."""
    joint = sample.joint
    z = stats.norm.isf(tail_probability(confidence, joint.size))
    moments = _moments(sample)
    padded = moments + z**2 / 2 * _imaginary_moments(sample)
    with np.errstate(divide="ignore", invalid="ignore"):  # a class may never be predicted
        limits = np.concatenate([_limits(moments, z), _limits(padded, z)])
    low, high = np.maximum(limits.min(axis=0), 0), limits.max(axis=0)
    return (
        Interval(joint / joint.sum(axis=0), low[0], np.minimum(high[0], 1)),
        Interval(ratios_from_joint(joint), low[1], high[1]),
    )


def _limits(moments: Array, z: float) -> Array:
    """Estimate ∓ z standard errors, by (low or high, rate or ratio, class, group)."""
    sums, squares = moments
    (_, group), (target, joint) = sums[:2, :2] / sums[0, 0]
    rate, ratio, zero = joint / group, joint / (group * target), np.zeros_like(joint)
    influence = {
        (0, 0): np.array([zero, ratio]),
        (0, 1): np.array([-rate / group, -ratio / group]),
        (1, 0): np.array([zero, -ratio / target]),
        (1, 1): np.array([1 / group, 1 / (group * target)]),
    }
    variance = sum(
        influence[a, b] * influence[c, d] * squares[a + c, b + d]
        for (a, b), (c, d) in product(influence, repeat=2)
    )
    margin = z * np.sqrt(np.maximum(variance, 0)) / sums[0, 0]
    return np.array([rate, ratio]) + np.array([-margin, margin])


def _moments(sample: Sample) -> Array:
    """Σ w fᵃ gᵇ and Σ w² fᵃ gᵇ, of shape (2, 3, 3, n_classes, n_groups)."""
    f, g = sample.outcome, sample.membership
    powers = np.ones((len(f), 1)), g, g**2
    return np.array(
        [
            [
                np.broadcast_arrays(*((f.T**a * weight) @ power for power in powers))
                for a in range(3)
            ]
            for weight in (sample.weight, sample.weight_squared)
        ]
    )


def _imaginary_moments(sample: Sample) -> Array:
    """`_moments` of four rows: f is 0 or 1, and g is the largest or the smallest that occurs."""
    weights, parts = np.array([sample.weight_squared, sample.weight]), []
    inside, total = weights @ sample.membership, weights.sum(axis=1, keepdims=True)
    for extreme, side in zip(sample.extremes, (inside, (total - inside).clip(0)), strict=True):
        # An imaginary row weighs what a typical row on its side does.
        typical = np.divide(*(side + 1e-12 * total))
        # Σ fᵃ over f = 0 and f = 1 is 2, 1, 1.
        corner = np.multiply.outer([2, 1, 1], extreme ** np.arange(3)[:, None])[:, :, None]
        parts.append([typical * corner, typical**2 * corner])
    return np.sum(parts, axis=0)


def group_means(sample: Sample, confidence: float) -> Interval:
    """Each group's mean prediction with Student's interval, which one row does not have."""
    prediction, sizes = sample.outcome[:, 0], sample.sizes
    means = (sample.weight * prediction) @ sample.membership / sizes
    deviations = sparse.coo_array(sample.membership, copy=True)
    deviations.data *= prediction[deviations.row] - means[deviations.col]
    freedom = np.where(sample.effective_sizes > 1 + 1e-9, sample.effective_sizes - 1, np.nan)
    error = np.sqrt(sample.weight_squared @ deviations**2 * (1 + 1 / freedom)) / sizes
    margin = error * stats.t.isf(tail_probability(confidence, len(means)), freedom)
    return Interval(means, means - margin, means + margin)


def eta_interval(ratios: Interval) -> Interval:
    """The largest ratio, minus 1. It lies between those of the limits whenever all cells do."""
    return Interval(*(max(float(np.nanmax(table)) - 1, 0.0) for table in ratios))


def impact_interval(ratios: Interval, selected: int) -> Interval:
    """The smallest ratio of the selected class over its largest, which is that of the rates."""
    estimate, low, high = (np.asarray(table)[selected] for table in ratios)
    upper = high.min() / max(low.max(), high.min())
    return Interval(estimate.min() / estimate.max(), low.min() / high.max(), upper)


def prejudice_interval(ratios: Interval, joint: Array) -> Interval:
    """NPI, from I(Y; V) = Σ Pr(y) Pr(v) (r log r − r + 1), whose terms grow away from r = 1."""
    target, group = joint.sum(axis=1), joint.sum(axis=0)
    scale = np.sqrt(np.abs(entr(target).sum() * entr(group).sum()))
    if scale < 1e-7:
        return Interval(0.0, np.nan, np.nan)
    terms = (
        kl_div(ratios.estimate, 1),
        kl_div(np.clip(1, ratios.low, ratios.high), 1),
        np.maximum(kl_div(ratios.low, 1), kl_div(ratios.high, 1)),
    )
    return Interval(*(min(target @ np.nan_to_num(term) @ group / scale, 1.0) for term in terms))
