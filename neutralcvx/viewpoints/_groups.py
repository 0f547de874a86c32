"""The true groups, estimated from labels, from a proxy, or from a proxy and some labels.

A proxy is a table G of group probabilities, such as BISG's. Every estimate is a table m of
memberships, for which the weighted mean of f m_v estimates Pr(y, v):

    observed      m_iv = 1[v_i = v]
    weighted      m = G
    regression    m = G (GᵀG / N)⁻¹ diag(Ḡ)
    debiased      m_iv = g̃_iv + (labelled_i / π_i)(1[v_i = v] − g̃_iv)

The last is unbiased for any guess g̃, if π_i is row i's chance of a label. `_labelling` finds it.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from neutralcvx._intervals import Nuisance, Sample, column_extremes, effective_size
from neutralcvx._terms import option
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_choice, list_some, warn
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints._correction import ProxyCorrection, with_proxy
from neutralcvx.viewpoints._labelling import Labelling
from neutralcvx.viewpoints._labels import UNKNOWN, encode_known, match_groups, renumber
from neutralcvx.viewpoints._screening import screen_groups
from neutralcvx.viewpoints._strata import Strata
from neutralcvx.viewpoints._values import DiscreteViewpoint, given_groups

ASSUMPTIONS = {
    "weighted": "the group probabilities are calibrated given all that the model sees",
    "regression": (
        "the group probabilities are calibrated, and unrelated to the model within each true group"
    ),
}
"""What must be true for each estimate from a proxy alone to be about the true groups."""

_LEAST_EIGENVALUE = 1e-9
_ALARM = 4.0  # standard errors, which chance reaches in one check of 15,000


def proxy_methods(proxy_estimator: str) -> list[str]:
    """The estimates that `proxy_estimator` asks for from a proxy alone."""
    check_choice("proxy_estimator", proxy_estimator, [*ASSUMPTIONS, "both"])
    return [method for method in ASSUMPTIONS if proxy_estimator in (method, "both")]


@dataclass(frozen=True, kw_only=True)
class Groups(DiscreteViewpoint):
    """Weighted rows with their memberships `proba`, their strata, and how those were estimated.

    Attributes
    ----------
    weight : array of shape (n_rows,)
    are_counts : bool
        Whether a row of weight 3 is three observations, and not one as in a survey.
    people : array of shape (n_rows,) or None
        The `counts`, once the weights are no longer those.
    strata : Strata or None
    method : {"observed", "weighted", "regression", "debiased"}
    codes : array of shape (n_rows,) or None
        Beside a proxy, each row's true group or `UNKNOWN`.
    label_proba : array of shape (n_rows,) or None
        Each row's chance of such a label, if the user knows it.
    guess, labelling : array of shape (n_rows, n_groups) and Labelling, or None
        The g̃ and the π of debiased memberships.
    is_guessed : array of shape (n_groups,) or False
        Whether a group has too few labels to be debiased, and so keeps g̃.
    """

    weight: Array
    are_counts: bool = False
    people: Any = None
    strata: Strata | None = None
    method: str = "weighted"
    codes: Any = None
    label_proba: Any = None
    guess: Any = None
    labelling: Any = None
    is_guessed: Any = False

    @classmethod
    def of(
        cls, viewpoint: DiscreteViewpoint, weight: Array, labels: Table = None, **fields: Any
    ) -> Self:
        """Take a viewpoint as it is, beside any true `labels`, which then name its columns."""
        groups, codes = (viewpoint.groups, None) if labels is None else _match(labels, viewpoint)
        fields |= {"source": viewpoint.source, "weight": weight, "codes": codes}
        return cls(viewpoint.proba, groups, viewpoint.name, **fields)

    @classmethod
    def read(cls, features: Table, proba: Table, weight: Array, **fields: Any) -> Self:
        """Read `sensitive_features`, `sensitive_proba`, or both. Labels alone stay sparse."""
        if proba is None:
            observed = given_groups(features, None, is_sparse=True)
            return cls.of(observed, weight, method="observed", **fields)
        return cls.of(given_groups(None, proba), weight, features, **fields)

    def screened(self) -> Self:
        """Leave out the groups without weight, and warn about degenerate ones."""
        kept: Any = screen_groups(self, self.weight, self.counts)
        if self.codes is None:
            return kept
        codes = renumber(self.codes, self.groups, kept.groups)
        if len(rows := np.flatnonzero(self.is_labelled & (codes == UNKNOWN) & (self.weight > 0))):
            names = list_some([self.groups[code] for code in np.unique(self.codes[rows])])
            raise InputError(
                f"Some rows are labelled {names}, but {option.sensitive_proba} is 0 for that "
                "group in every row. Check that its columns are named after the right groups.",
                "sensitive_proba",
                rows,
            )
        return replace(kept, codes=codes)

    def take(self, rows: Array) -> Self:
        """Select rows."""
        names = "proba", "weight", "people", "codes", "label_proba", "guess"
        taken = {x: table[rows] for x in names if (table := getattr(self, x)) is not None}
        taken["labelling"] = self.labelling and self.labelling.take(rows)
        return replace(self, strata=self.strata and self.strata.take(rows), **taken)

    def reweighted(self, factors: Array) -> Self:
        """The same observations, with their weights multiplied."""
        return replace(self, weight=self.weight * factors, people=self.counts)

    def sample(self, outcome: Array) -> Sample:
        """Pair the rows with their predictions, of shape (n_rows, n_classes)."""
        return Sample(outcome, self.proba, self.weight, self.weight_squared, self.nuisance)

    @property
    def nuisance(self) -> Nuisance | None:
        """How the memberships depend on estimated chances of a label."""
        if (found := self.labelling) is None or not found.covariance.any():
            return None
        return Nuisance(self.proba - self.guess, found.own, found.influence, found.covariance)

    @property
    def counts(self) -> Array:
        """How many observations each row stands for."""
        if self.people is not None:
            return self.people
        return self.weight if self.are_counts else np.sign(self.weight)

    @property
    def weight_squared(self) -> Array:
        """What each row's weight adds to a variance."""
        return self.weight**2 / np.where(self.weight > 0, self.counts, 1)

    @property
    def sizes(self) -> Array:
        """Each group's total weight."""
        return self.weight @ self.proba

    @property
    def effective_sizes(self) -> Array:
        """How many plain rows would give each group's rate the same precision; 0 if guessed."""
        sizes = effective_size(self.weight, self.proba, self.weight_squared)
        return np.where(self.is_guessed, 0, sizes)

    @property
    def is_signed(self) -> bool:
        """Whether the memberships may be negative or far above 1."""
        return self.method in ("regression", "debiased")

    @property
    def extremes(self) -> Array:
        """The largest and the smallest membership (2, n_groups) that a row could have."""
        if self.method != "debiased":
            return column_extremes(self.proba)
        inverse, (most, least) = 1 / self.labelling.chances, column_extremes(self.guess)
        if self.label_proba is not None and not self.is_labelled.all():
            # A label counts as much as those that make up the variance do, on average.
            has_gaps, each = np.isnan(self.label_proba).any(), np.nan_to_num(1 / self.label_proba)
            rows = self.weight * each * (self.labelling.weights if has_gaps else 1)
            noise = self.guess * (1 - self.guess) + 1e-12
            inverse = inverse * ((rows * each) @ noise) / (rows @ noise)
        return np.array([1 + (inverse - 1) * (1 - least), (1 - inverse) * most])

    @property
    def is_labelled(self) -> Array:
        """Whether each row has a true label beside the proxy."""
        return np.zeros(len(self.weight), bool) if self.codes is None else self.codes != UNKNOWN

    @property
    def one_hot_labels(self) -> Array:
        """Whether each row is labelled with each group, of shape (n_rows, n_groups)."""
        return self.codes[:, None] == np.arange(len(self.groups))

    @property
    def labelled_share(self) -> float:
        """The share π of the weight that has such a label."""
        return float(self.weight @ self.is_labelled / self.weight.sum())

    @property
    def n_labelled(self) -> Array:
        """The number of observations that are labelled with each group."""
        rows = self.is_labelled
        return np.bincount(self.codes[rows], self.counts[rows], len(self.groups))

    def estimates(self, proxy_estimator: str, outputs: Array) -> list[Self]:
        """The estimates of the true groups against which to measure `outputs` (n_rows, n)."""
        if self.method == "observed":
            return [self]
        if self.labelled_share:
            return [self.corrected(outputs)]
        methods = proxy_methods(proxy_estimator)
        return [self if method == "weighted" else self.regressed() for method in methods]

    def regressed(self) -> Self:
        """The memberships whose rates are the coefficients of a regression of f on the proxy."""
        gram = (self.proba.T * (self.weight / self.weight.sum())) @ self.proba
        return replace(self, proba=self.proba @ regression_matrix(gram), method="regression")

    def debiased(self, guess: Array) -> Self:
        """A `guess` (n_rows, n_groups), plus its errors on the labelled rows scaled up to all."""
        own = self.one_hot_labels
        found = Labelling.of(own, guess, self.weight, self.weight_squared, self.label_proba)
        proba = guess + found.weights[:, None] * (own - guess)
        return replace(self, proba=proba, guess=guess, labelling=found, method="debiased")

    def corrected(self, outputs: Array) -> Self:
        """Learn a guess from the proxy and the `outputs` (n_rows, n) alone, and debias it.

        With so few parameters the guess needs no folds, and the order of the rows changes nothing.
        """
        # Class probabilities sum to 1, so the first of several says nothing new.
        inputs = with_proxy(outputs[:, outputs.shape[1] > 1 :], self)
        rows = self.is_labelled & (self.weight > 0)
        model = ProxyCorrection(len(self.groups), C=self.counts[rows].mean())

        def learnt(weight: Array) -> Any:
            model.fit(inputs[rows], self.codes[rows], weight[rows])
            return self.debiased(model.predict_proba(inputs))

        if (found := learnt(self.weight)).labelling.is_selective:
            found = learnt(self.weight * found.labelling.weights)
        is_guessed = (self.n_labelled == 0) | (found.sizes <= 0)
        proba = np.where(is_guessed, found.guess, found.proba)
        return replace(found, proba=proba, is_guessed=is_guessed)

    def smoothed(self) -> Self:
        """The guess in the place of debiased memberships, whose noise would decide a maximum."""
        return self if self.guess is None else replace(self, proba=self.guess, method="weighted")

    def labels_are_explained(self, values: Array) -> bool:
        """Whether some `values` (n_rows, n) are alike on all rows, and on labelled ones over π.

        Means and spreads are compared. The spread exposes a proxy that has seen the labels.
        """
        weight, squared, excess = self.weight, self.weight_squared, self.labelling.weights - 1
        values = np.hstack([values, (values - values.mean(axis=0)) ** 2])
        centred = values - weight @ values / weight.sum()
        # The largest term is added once more, so that a rare value raises no false alarm.
        largest = np.abs(centred).max(axis=0) * (excess.max() + 1) * squared.sum() / weight.sum()
        usual = np.average(excess**2, weights=weight) * (squared @ centred**2)
        variance = np.maximum(usual, (squared * excess**2) @ centred**2) + largest**2
        return bool(
            (np.abs((weight * excess) @ centred) <= _ALARM * np.sqrt(variance) + 1e-9).all()
        )

    def holds_labels(self) -> bool:
        """Whether the proxy was overwritten by the labels, wherever there is one."""
        is_known, is_sure = self.is_labelled, self.proba.max(axis=1) > 1 - 1e-9
        is_copied = (is_sure & (self.proba.argmax(axis=1) == self.codes))[is_known].all()
        # A proxy that is often sure might be so on every labelled row by chance.
        return bool(
            is_copied
            and not is_known.all()
            and is_sure[~is_known].mean() ** self.n_labelled.sum() < 1e-4
        )

    def check_proxy(self) -> None:
        """Refuse a proxy that holds the labels, and warn about one that does not predict them."""
        if self.holds_labels():
            raise InputError(
                f"The probabilities of {self.name} equal its labels wherever there is one, so "
                "those rows cannot show the proxy's errors. Pass the probabilities as they were "
                "before.",
                "sensitive_proba",
            )
        proba, codes = self.proba[self.is_labelled], self.codes[self.is_labelled]
        own = (proba - proba.mean(axis=0))[np.arange(len(codes)), codes]
        if len(codes) >= 200 and own.mean() < 2 * own.std() / np.sqrt(len(own)):
            warn(
                f"The probabilities of {self.name} do not predict its labels. Check that the "
                f"columns stand for {list_some(self.groups)}, in that order. If the labels are "
                "another viewpoint, declare the two with Viewpoints and Proxy.",
                "sensitive_proba",
            )


def _match(labels: Table, viewpoint: DiscreteViewpoint) -> tuple[list[Any], Array]:
    """The names of a viewpoint's columns, and each row's true one or else `UNKNOWN`."""
    (codes, found), groups = encode_known(labels), viewpoint.groups
    if groups == list(range(len(groups))) and len(found) == len(groups):
        groups = found  # unnamed columns follow the sorted labels, as `predict_proba`'s do
    positions = match_groups(found, groups)
    if strangers := [code for code, position in enumerate(positions) if position is None]:
        raise InputError(
            f"sensitive_features has the labels {list_some([found[code] for code in strangers])}, "
            f"but the columns of sensitive_proba are {list_some(groups)}. Name each column after "
            "its group's label. If they are two different viewpoints, declare them with Viewpoints "
            "and Proxy.",
            "sensitive_features",
            np.flatnonzero(np.isin(codes, strangers)),
        )
    return groups, np.array([*positions, UNKNOWN])[codes]


def regression_matrix(gram: Array) -> Array:
    """(GᵀG / N)⁻¹ diag(Ḡ) from GᵀG / N, whose rows sum to Ḡ. An empty group stays empty."""
    is_present = gram.sum(axis=1) > 0
    block, roots = np.ix_(is_present, is_present), np.sqrt(gram.sum(axis=1)[is_present])
    scaled = gram[block] / np.outer(roots, roots)
    if np.linalg.eigvalsh(scaled)[0] < _LEAST_EIGENVALUE:
        raise InputError(
            "The group probabilities cannot tell their groups apart: one column is a combination "
            "of the others, so there is no regression estimate. Merge those groups, or label some "
            "rows. If the probabilities saw every input, state "
            f"{option('proxy_estimator', 'weighted')}.",
            "sensitive_proba",
        )
    matrix = np.zeros(gram.shape)
    matrix[block] = np.linalg.solve(scaled, np.diag(roots)) / roots[:, None]
    return matrix
