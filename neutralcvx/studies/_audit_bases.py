"""What an audit knows of each row's group, and so how it estimates a group's rates."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from neutralcvx._intervals import Interval, Sample, score_limits
from neutralcvx._typing import Array
from neutralcvx._validation import list_some
from neutralcvx.studies._audit_intervals import group_means, padded_limits, tail_probability
from neutralcvx.viewpoints import (
    ASSUMPTIONS,
    UNKNOWN,
    DiscreteViewpoint,
    estimate_groups,
    holds_labels,
    looks_random,
    regress,
)

_SIDE_BY_SIDE = (
    "No row has a true label, so there are two estimates and no intervals. The weighted one is "
    "right if the group probabilities saw every input, and can understate the disparity if not. "
    "The regression one is right if they are calibrated, and unrelated to the model within each "
    "true group. Labels for a random sample of rows would settle it."
)


class Basis:
    """Memberships between 0 and 1, taken as they are.

    Attributes
    ----------
    beside : dict of column name to Basis
        The estimates to be shown beside this one's; None for one that does not exist.
    """

    against = "group labels"
    has_intervals = True

    def __init__(self, sample: Sample, groups: list[Any]) -> None:
        self.sample, self.groups = sample, groups
        self.beside: dict[str, Basis | None] = {}
        self.caveats: list[str] = []

    @property
    def effective_sizes(self) -> Array:
        """How many plain rows would give each group's rate the same precision."""
        return self.sample.effective_sizes

    @property
    def smooth_membership(self) -> Any:
        """The memberships for a maximum over continuous predictions."""
        return self.sample.membership

    def means(self, confidence: float) -> Interval:
        """Each group's mean prediction."""
        return group_means(self.sample, confidence, self.effective_sizes)

    def rates_and_ratios(
        self, confidence: float, part: Sample | None = None
    ) -> tuple[Interval, Interval]:
        """Pr(y | v) and Pr(y, v) / (Pr(y) Pr(v)), each of shape (n_classes, n_groups).

        A `part` holds some of the rows, with other outcomes.
        """
        sample = self.sample if part is None else part
        joint = sample.joint.clip(0)  # an unbiased estimate of a small share may be negative
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = joint / np.where(sample.sizes > 0, joint.sum(axis=0), np.nan)
            values = np.array([rates, rates / sample.class_shares[:, None]])
        low, high = self._limits(sample, stats.norm.isf(tail_probability(confidence, joint.size)))
        low, high = np.minimum(low, values).clip(0), np.maximum(high, values)
        low, high = self._where_unknown(sample, low, high)
        return Interval(values[0], low[0], high[0].clip(max=1)), Interval(
            values[1], low[1], high[1]
        )

    def _limits(self, sample: Sample, z: float) -> Array:
        return padded_limits(sample, z)

    def _where_unknown(self, sample: Sample, low: Array, high: Array) -> tuple[Array, Array]:
        """A group that has no weight in some rows has no limits there."""
        return low, high


class _Unbiased(Basis):
    """Memberships that are right on average, and may be negative or far above 1."""

    @property
    def _extremes(self) -> Array:
        return self.sample.extremes

    def _limits(self, sample: Sample, z: float) -> Array:
        outcomes = np.outer([1, 0], np.ones(sample.outcome.shape[1]))
        rates, ratios = score_limits(sample.moments(), outcomes, self._extremes, z)
        return np.array([rates, ratios])[:, 1:].swapaxes(0, 1)


class ProxyAndLabels(_Unbiased):
    """The true groups, from every row's probabilities and the labels `codes` of some."""

    against = "the true groups"

    def __init__(self, proxy: Sample, groups: list[Any], codes: Array, counts: Array) -> None:
        is_labelled, weight = codes != UNKNOWN, proxy.weight
        usable, is_overwritten = proxy.membership, holds_labels(proxy.membership, codes)
        if is_overwritten:
            usable = np.tile(proxy.sizes / weight.sum(), (len(weight), 1))
        viewpoint = DiscreteViewpoint(usable, groups)
        self._found = estimate_groups(viewpoint, codes, proxy.outcome, weight, counts)
        super().__init__(replace(proxy, membership=self._found.memberships.proba), groups)
        self.beside = {"weighted": Basis(proxy, groups)}
        self._n_members = np.bincount(codes[is_labelled], counts[is_labelled], len(groups))
        if is_overwritten:
            self.caveats.append(
                "The probabilities equal the labels wherever there is one, so their errors cannot "
                "be seen, and the main estimates ignore them. Pass them as they were before."
            )
        if not is_labelled.all():
            facts = np.column_stack([usable, proxy.outcome])
            is_random = looks_random(is_labelled, facts, weight, proxy.weight_squared)
            self.caveats.append(
                f"The estimates use every row, corrected by {is_labelled.sum():,} "
                "labelled rows. They hold only if those are a random sample"
                + ("." if is_random else ", and they differ from the others by more than chance.")
            )
        if guessed := [groups[v] for v in np.flatnonzero(self._found.is_guessed)]:
            none = (
                "Too few rows are" if self._n_members[self._found.is_guessed].any() else "No row is"
            )
            self.caveats.append(
                f"{none} labelled {list_some(guessed)}, so its estimates rest on the "
                "probabilities alone, and its intervals rule nothing out."
            )

    @property
    def effective_sizes(self) -> Array:
        return np.where(self._found.is_guessed, 0, self.sample.effective_sizes)

    @property
    def smooth_membership(self) -> Array:
        return self._found.guess

    def means(self, confidence: float) -> Interval:
        n_rows = np.minimum(self.effective_sizes, self._n_members)
        return group_means(self.sample, confidence, n_rows)

    @property
    def _extremes(self) -> Array:
        return self._found.extremes

    def _where_unknown(self, sample: Sample, low: Array, high: Array) -> tuple[Array, Array]:
        """A group that the labels do not show may be among the other rows, at any rate."""
        is_unknown, shares = self._found.is_guessed | (sample.sizes <= 0), sample.class_shares
        most = np.array([np.ones(len(shares)), 1 / np.where(shares > 0, shares, np.nan)])[..., None]
        return np.where(is_unknown, 0 * most, low), np.where(is_unknown, most, high)


def proxy_alone(proxy: Sample, groups: list[Any], estimator: str) -> Basis:
    """The weighted and the regression estimate, with intervals only if `estimator` is one."""
    found: dict[str, Any] = {"weighted": Basis(proxy, groups), "regression": None}
    caveats = [_SIDE_BY_SIDE]
    if estimator != "both":
        caveats = [
            f"The {estimator} estimates and their intervals are about the true groups only if "
            f"{ASSUMPTIONS[estimator]}. Nothing here checks that."
        ]
    try:
        memberships = regress(DiscreteViewpoint(proxy.membership, groups), proxy.weight)
    except ValueError as error:
        if estimator == "regression":
            raise
        caveats.append(str(error))
    else:
        found["regression"] = _Unbiased(replace(proxy, membership=memberships.proba), groups)
        is_negative = (found["regression"].sample.joint < -1e-12).any(axis=0)
        if proxy.outcome.shape[1] > 1 and is_negative.any():
            names = list_some([groups[v] for v in np.flatnonzero(is_negative)])
            caveats.append(
                f"The regression gives group {names} a negative rate, which is shown as 0. It is "
                "too noisy there, or its assumption fails."
            )
    basis = copy(found["weighted" if estimator == "both" else estimator])
    basis.against, basis.beside, basis.caveats = "group probabilities", found, caveats
    basis.has_intervals = estimator != "both"
    return basis
