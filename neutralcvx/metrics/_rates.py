"""The table of rates Pr(y | v) in each stratum, with its intervals, and the measures of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import entr, kl_div, ndtri

from neutralcvx._intervals import (
    Interval,
    Limits,
    Sample,
    padded_limits,
    score_limits,
    tail_probability,
)
from neutralcvx._typing import Array
from neutralcvx.viewpoints import Groups

_least, _most = np.fmin.reduce, np.fmax.reduce  # which pass over a group that a stratum lacks


@dataclass(frozen=True)
class Rates:
    """Each group's rate of each class, within each stratum.

    A measure's interval is its range over those of the cells, so it holds whenever all of them do.

    Attributes
    ----------
    rates, ratios : Interval of arrays of shape (n_strata, n_classes, n_groups)
        Pr(y | v) and Pr(y | v) / Pr(y). They are NaN for a group that a stratum lacks, and the
        ratios also for a class that is never predicted there.
    sizes : array of shape (n_strata, n_groups)
        Each group's weight.
    class_weights : array of shape (n_strata, n_classes)
    strata, classes, groups : lists
        The labels of the axes. Without strata there is one, labelled None.
    """

    rates: Interval
    ratios: Interval
    sizes: Array
    class_weights: Array
    strata: list[Any]
    classes: Sequence[Any] = ()
    groups: Sequence[Any] = ()

    @classmethod
    def of(
        cls, outcome: Array, classes: list[Any], groups: Groups, confidence: float | None = None
    ) -> Self:
        """Measure class probabilities (n_rows, n_classes), with limits that all hold at once.

        Without a `confidence` the limits are NaN, and rates from signed memberships are not clipped
        to [0, 1], just as a fit's constraints are not.
        """
        parts = groups.strata.parts(groups.weight) if groups.strata else None
        limits: Callable[[Sample], Limits] = _without_limits
        if confidence is not None:
            n_cells = len(parts or [None]) * len(classes) * len(groups.groups)
            limits = _two_sided(groups, -ndtri(tail_probability(confidence, n_cells)))
        found = cls.tabulate(groups.sample(outcome), parts, limits)
        return replace(found, classes=classes, groups=groups.groups)

    @classmethod
    def tabulate(
        cls, sample: Sample, parts: dict[Any, Array] | None, limits: Callable[[Sample], Limits]
    ) -> Self:
        """Apply `limits` to the rows of each stratum in `parts`, or without any to all rows."""
        found = [
            (*limits(part), part.weight @ part.membership, part.weight @ part.outcome)
            for part in (map(sample.take, parts.values()) if parts else [sample])
        ]
        rates, ratios, sizes, class_weights = zip(*found, strict=True)
        tables = _stack(rates), _stack(ratios), np.array(sizes), np.array(class_weights)
        return cls(*tables, list(parts or [None]))

    def eta_hat(self) -> Interval:
        """The largest ratio, minus 1. A stratum with only one prediction gives it no limits."""
        eta = _most(self.ratios.estimate, None, initial=1) - 1
        varies = np.count_nonzero(self.class_weights, axis=1) > 1
        if not varies.any():
            return Interval(eta, np.nan, np.nan)
        return Interval(eta, *(_most(end[varies], None, initial=1) - 1 for end in self.ratios[1:]))

    def difference(self) -> float:
        """The largest difference between two groups' rates of one class in one stratum."""
        return _most(_most(self.rates.estimate, 2) - _least(self.rates.estimate, 2), None)

    @np.errstate(divide="ignore", invalid="ignore")
    def impact_ratio(self, selected: int | None) -> Interval:
        """The least rate of a class over its largest, in the worst stratum where it occurs."""
        if selected is None:
            return Interval(np.nan, np.nan, np.nan)
        occurs = self.class_weights[:, selected] > 0
        rate, low, high = (x[occurs, selected].T for x in (self.rates.estimate, *self.ratios[1:]))
        upper = _least(high) / np.maximum(_most(low), _least(high))
        by_stratum = _least(rate) / _most(rate), _least(low) / _most(high), upper
        return Interval(*(_least(values, initial=np.nan) for values in by_stratum))

    @np.errstate(divide="ignore", invalid="ignore")
    def relative_to(self, selected: int, reference: int) -> Interval:
        """Each group's rate of a class over a reference group's, of shape (n_strata, n_groups)."""
        ratios = np.array(self.ratios)[:, :, selected]
        found = ratios / ratios[[0, 2, 1]][..., [reference]]
        found[..., reference] = 1 + 0 * ratios[0, :, reference]
        return Interval(*np.where(np.isfinite(found), found, np.nan))

    def npi(self) -> Interval:
        """I(Y; V) / √(H(Y) H(V)), averaged over the strata."""
        by_stratum = [self._npi(stratum) for stratum in range(len(self.strata))]
        return Interval(*np.average(by_stratum, axis=0, weights=self.class_weights.sum(axis=1)))

    def _npi(self, stratum: int) -> Array:
        """Use I(Y; V) = Σ Pr(y) Pr(v) (r log r − r + 1), whose terms grow away from r = 1."""
        sizes = self.sizes[stratum].clip(0)
        joint = np.nan_to_num(self.rates.estimate[stratum]) * sizes / sizes.sum()
        target, group = joint.sum(axis=1), joint.sum(axis=0)
        scale = np.sqrt(np.abs(entr(target).sum() * entr(group).sum()))
        if scale < 1e-7:  # either variable is constant
            return np.array([0.0, 0.0, 1.0])
        ratio, low, high = (table[stratum] for table in self.ratios)
        furthest = np.maximum(kl_div(low, 1), kl_div(high, 1))
        terms = kl_div(ratio, 1), kl_div(np.clip(1, low, high), 1), furthest
        shares = np.outer(target, group)
        return np.clip([(shares * np.nan_to_num(term)).sum() / scale for term in terms], 0, 1)


def _stack(intervals: Sequence[Interval]) -> Interval:
    return Interval(*map(np.array, zip(*intervals, strict=True)))


@np.errstate(divide="ignore", invalid="ignore")
def divide_joint(joint: Array, class_shares: Array, least: float) -> tuple[Array, Array]:
    """The rates and the ratios (..., n_classes, n_groups), with no Pr(y, v) taken below `least`."""
    # A regression can find less than nobody in a small cell.
    is_there, joint = joint.sum(axis=-2, keepdims=True) > 0, joint.clip(least)
    rates = joint / np.where(is_there, joint.sum(axis=-2, keepdims=True), np.nan)
    return rates, rates / class_shares[..., None]


def _estimates(sample: Sample, least: float) -> tuple[Array, Array]:
    return divide_joint(sample.joint, sample.class_shares, least)


def _without_limits(sample: Sample) -> Limits:
    unknown = np.full((sample.outcome.shape[1], 1), np.nan)
    return Limits(*(Interval(table, unknown, unknown) for table in _estimates(sample, -np.inf)))


def _two_sided(groups: Groups, z: float) -> Callable[[Sample], Limits]:
    """The function that gives the estimates for some of the rows, with limits z errors away."""
    extremes = groups.extremes if groups.is_signed else None

    def limits(sample: Sample) -> Limits:
        # Score limits would serve both kinds of membership. Padded ones are kept where they apply
        # as the more cautious: in simulation they cover up to a point more often, and are up to a
        # tenth wider for a small group.
        if extremes is None:
            found = padded_limits(sample, z)
        else:
            outcomes = np.outer([1, 0], np.ones(sample.outcome.shape[1]))
            found = score_limits(sample, outcomes, extremes, z)
        _, low, high = np.array(found).swapaxes(0, 1)
        values = np.array(_estimates(sample, 0))  # an unbiased estimate may be negative
        low, high = np.minimum(low, values).clip(0), np.maximum(high, values)
        if groups.method == "debiased":
            # A group that the labels do not show may be among the other rows, at any rate.
            is_unknown, shares = groups.is_guessed | np.isnan(values[0]), sample.class_shares
            most = 1 / np.array([np.ones(len(shares)), np.where(shares > 0, shares, np.nan)])
            low = np.where(is_unknown, 0 * most[..., None], low)
            high = np.where(is_unknown, most[..., None], high)
        high[0] = high[0].clip(max=1)
        return Limits(*map(Interval, values, low, high))

    return limits
