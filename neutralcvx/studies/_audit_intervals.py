"""Confidence intervals that hold together: for a table of cells, and for measures of that table."""

import numpy as np
from scipy import sparse, stats
from scipy.special import entr, kl_div

from neutralcvx._intervals import Interval, Sample, estimate
from neutralcvx._typing import Array


def tail_probability(confidence: float, n_intervals: int) -> float:
    """What each interval may miss on one side, for all to hold together (Šidák)."""
    return (1 - confidence ** (1 / n_intervals)) / 2


def padded_limits(sample: Sample, z: float) -> Array:
    """Limits by (low or high, rate or ratio, class, group), for memberships between 0 and 1.

    The standard error is 0 for a group in which nobody is selected. As in Agresti and Coull's
    interval for a proportion, it is therefore computed again with z² / 2 imaginary rows in each
    corner of (f, g). Those rows pull a very large ratio towards 1, so the limits span both results.
    """
    moments = sample.moments()[:, :3, :3]
    with np.errstate(all="ignore"):  # a class may never be predicted, or next to never
        found = estimate(moments), estimate(moments + z**2 / 2 * _imaginary_moments(sample))
    ends = np.array([value + side * z * error for value, error, _ in found for side in (-1, 1)])
    return np.array([ends.min(axis=0), ends.max(axis=0)])


def _imaginary_moments(sample: Sample) -> Array:
    """The moments of four rows: f is 0 or 1, and g is the largest or the smallest that occurs."""
    weights, parts = np.array([sample.weight_squared, sample.weight]), []
    inside, total = weights @ sample.membership, weights.sum(axis=1, keepdims=True)
    for extreme, side in zip(sample.extremes, (inside, (total - inside).clip(0)), strict=True):
        # An imaginary row weighs what a typical row on its side does.
        typical = np.divide(*(side + 1e-12 * total))
        # Σ fᵃ over f = 0 and f = 1 is 2, 1, 1.
        corner = np.multiply.outer([2, 1, 1], extreme ** np.arange(3)[:, None])[:, :, None]
        parts.append([typical * corner, typical**2 * corner])
    return np.sum(parts, axis=0)


def group_means(sample: Sample, confidence: float, n_rows: Array) -> Interval:
    """Each group's mean with Student's interval, whose spread is known from its `n_rows`."""
    prediction, sizes = sample.outcome[:, 0], sample.sizes
    means = (sample.weight * prediction) @ sample.membership / sizes
    deviations = sparse.coo_array(sample.membership, copy=True)
    deviations.data *= prediction[deviations.row] - means[deviations.col]
    freedom = np.where(n_rows > 1 + 1e-9, n_rows - 1, np.nan)
    error = np.sqrt(sample.weight_squared @ deviations**2 * (1 + 1 / freedom)) / sizes
    margin = error * stats.t.isf(tail_probability(confidence, len(means)), freedom)
    return Interval(means, means - margin, means + margin)


def eta_interval(ratios: Interval) -> Interval:
    """The largest ratio, minus 1. It lies between those of the limits whenever all cells do."""
    return Interval(*(float(np.fmax.reduce(table, axis=None, initial=1)) - 1 for table in ratios))


def impact_interval(ratios: Interval, selected: int) -> Interval:
    """The smallest ratio of the selected class over its largest, which is that of the rates."""
    estimate, low, high = (np.asarray(table)[selected] for table in ratios)
    least, most = np.fmin.reduce, np.fmax.reduce  # a stratum may lack a group
    upper = least(high) / max(most(low), least(high))
    return Interval(least(estimate) / most(estimate), least(low) / most(high), upper)


def reference_interval(ratios: Interval, selected: int, reference: int) -> Interval:
    """Each group's rate of the selected class over that of the reference group."""
    estimate, low, high = (np.asarray(table)[selected] for table in ratios)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = np.array([estimate, low, high]) / np.array([estimate, high, low])[:, [reference]]
    found[:, reference] = 1 + 0 * estimate[reference]
    return Interval(*np.where(np.isfinite(found), found, np.nan))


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
