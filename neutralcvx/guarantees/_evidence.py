"""Confidence limits on a candidate's rates, from the rows that are tested."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from neutralcvx._intervals import Interval, Limits, score_limits
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.constraints import Cells, Indicators, cell_shares, find_cells
from neutralcvx.exceptions import InputError
from neutralcvx.guarantees._split import Split, scarce_labels
from neutralcvx.metrics import Rates
from neutralcvx.viewpoints import ASSUMPTIONS, FittedViewpoint, Given, Groups

_CONTINUITY = 0.5  # of a row: for a count, the limits are then as wide as Clopper and Pearson's


class Evidence:
    """The groups of all viewpoints on the tested rows, debiased by any labels.

    Parameters
    ----------
    fitted : list of FittedViewpoint
    guesses : list of DiscreteViewpoint
        Each one's g(v | x) on all rows, from a fit that has not seen the label of a tested row.
    given : Given
    y : array of shape (n_rows,)
        Each row's position among the model's classes, or a regression's target.
    split : Split

    Attributes
    ----------
    tested : list of Groups
    indicators : Indicators
        The groups, or the cells of strata, that occur in any row.
    scope : str or None
        The strata, in words.
    assumptions : dict
        By viewpoint, what must be true of it; None where the test has its true labels.
    remarks : list of str
        What is assumed of the chance of a label.
    n_rows, n_scarce : int
        How many rows there are in all, and how many are labelled for a viewpoint that is only
        partly labelled. If there is no such viewpoint, the two are equal.
    n_tested, n_labelled : int
        How many rows are tested, and how many of those have a label.
    is_random : bool
        Whether the labelled rows, over their chances, look like all rows.
    """

    def __init__(
        self,
        fitted: list[FittedViewpoint],
        guesses: list[Any],
        given: Given,
        y: Array,
        split: Split,
    ) -> None:
        self.split, self._y, is_tested = split, y[split.is_tested], split.is_tested
        self.assumptions, self.remarks, self.is_random = (
            _assumptions(fitted, given),
            list[str](),
            True,
        )
        found = [self._read(*pair, given) for pair in zip(fitted, guesses, strict=True)]
        self._find_cells(found, given)
        self.tested = [self._debiased(one.take(is_tested)) for one in found]

        codes = [one.codes for one in found if one.codes is not None]
        is_scarce = scarce_labels(codes, len(y)) & (given.weights > 0)
        self.n_rows, self.n_scarce = np.count_nonzero(given.weights), int(is_scarce.sum())
        self.n_tested = int(is_tested.sum())
        self.n_labelled = int(is_scarce[is_tested].sum()) if codes else 0

    def _read(self, one: FittedViewpoint, guess: Any, given: Given) -> Groups:
        found = Groups.of(
            guess, self.split.weight, one.labels(given), label_proba=given.label_proba
        )
        return replace(found, groups=guess.groups, name=one.name)

    def _debiased(self, guess: Groups) -> Groups:
        if guess.codes is None:
            return guess
        if not guess.labelled_share:
            raise InputError(
                f"{guess.name} has too few labels to set any aside for confidence.",
                "sensitive_features",
            )
        found, y = guess.debiased(guess.proba), self._y[:, None]
        if not guess.is_labelled.all():
            targets = y == np.unique(y) if y.dtype.kind in "iu" else y
            is_explained = found.labels_are_explained(np.hstack([guess.proba, targets]))
            self.remarks.append(found.labelling.assumption(found.groups, not is_explained))
            if not is_explained:
                self.is_random = False
                warn(
                    f"The guarantee for {guess.name} may fail. {self.remarks[-1]}",
                    "sensitive_features",
                )
        return found

    def _find_cells(self, found: list[Groups], given: Given) -> None:
        groups = [(one.name, group) for one in found for group in one.groups]
        strata, weight = given.strata, given.weights / given.weights.sum()
        presence = np.hstack([_presence(one) for one in found]).T
        shares, self.scope = presence @ weight, strata.description if strata else None
        if strata is None:
            numbers, exists = np.zeros(len(weight), int), np.flatnonzero(shares)
            self._cells = Cells(0 * exists, exists)
            self.indicators = Indicators([groups[v] for v in exists], shares[exists])
        else:
            numbers, table = strata.numbers, cell_shares(strata, presence, weight)
            self._cells, self.indicators = find_cells(Indicators(groups, shares), strata, table)
        self._numbers = numbers[self.split.is_tested]

    def rows(self, kept: Array) -> tuple[Array, Array, Array]:
        """Some tested rows' y (n,), memberships in `indicators.groups` (n, n_cells), and weights.

        The weights sum to 1. Chances of a label are those that these rows alone would give.
        """
        tables, weight = [], self.tested[0].weight
        for one in self.tested:
            tables.append(one.proba[kept])
            if (nuisance := one.nuisance) is not None:
                change = -(weight * ~kept) @ nuisance.influence / kept.mean()
                tables[-1] += nuisance.shifts[kept] * (nuisance.own[kept] @ change)[:, None]
        cells = self._cells.expand(self._numbers[kept], np.hstack(tables).T)
        return self._y[kept], cells[: len(self._cells.group)].T, weight[kept] / weight[kept].sum()

    def limits(self, outcomes: Array, extremes: Array, z: float) -> Limits:
        """The estimates with their one-sided limits, of shape (n_outcomes, n_cells).

        `outcomes` are a model's on the tested rows, and `extremes` its largest and smallest on any.
        """
        strata, stratum = np.unique(self._cells.stratum, return_inverse=True)
        parts = {s: self._numbers == s for s in strata} if self.scope else None

        def of(groups: Groups) -> Array:
            limits = partial(
                score_limits,
                outcomes=extremes,
                extremes=groups.extremes,
                z=z,
                continuity=_CONTINUITY,
            )
            found = Rates.tabulate(groups.sample(outcomes), parts, limits)
            return np.array([found.rates, found.ratios]).swapaxes(2, 3)

        table = np.concatenate([of(one) for one in self.tested], axis=-1)
        return Limits(*(Interval(*one) for one in table[..., stratum, self._cells.group]))

    def fully_labelled(self) -> "Evidence":
        """The evidence if every row had a label, drawn from its guess."""
        other, generator = copy(self), np.random.default_rng(0)

        def drawn(one: Groups) -> Groups:
            codes = (one.guess.cumsum(axis=1)[:, :-1] < generator.random((len(one), 1))).sum(axis=1)
            return replace(one, codes=np.where(one.is_labelled, one.codes, codes)).debiased(
                one.guess
            )

        other.tested = [one if one.guess is None else drawn(one) for one in self.tested]
        return other


def _presence(guess: Groups) -> Array:
    """A table (n_rows, n_groups) that is positive wherever a row is, or may be, in a group."""
    is_own = 0 if guess.codes is None else guess.one_hot_labels
    return np.where(guess.is_labelled[:, None], is_own, abs(guess.proba))


def _assumptions(fitted: list[FittedViewpoint], given: Given) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for one in fitted:
        text = ASSUMPTIONS["regression" if one.is_regressed else "weighted"]
        if one.is_declared:
            name = one.name
            found[name] = text if one.labels(given) is None else None
        else:
            found[name] = f"{found[name]}, or if {text}"
    return found
