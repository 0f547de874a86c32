"""Confidence limits on a candidate's rates from the rows set aside, and a forecast of them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neutralcvx._intervals import Interval, Limits, Sample, column_extremes, score_limits
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.constraints import Cells, Indicators, cell_shares, find_cells
from neutralcvx.exceptions import InputError
from neutralcvx.guarantees._split import LABELLED_SHARE, UNLABELLED_SHARE, scarce_labels
from neutralcvx.metrics import Rates
from neutralcvx.viewpoints import ASSUMPTIONS, FittedViewpoint, Given, Groups, debiased_extremes

_CONTINUITY = 0.5  # of a row: for a count, the limits are then as wide as Clopper and Pearson's


class _Memberships(NamedTuple):
    """Arrays with the groups on their last axis.

    `fitted` holds the memberships of the training rows, and `held` those of the rows set aside.
    `extremes` are the largest and the smallest that any row could have. `share` is the labelled
    share π of the rows set aside, or 0 if an assumption stands in for labels.
    """

    fitted: Array
    held: Array
    extremes: Array
    share: Array


class Evidence:
    """The groups of all viewpoints, on the training rows and on those set aside.

    Parameters
    ----------
    fitted, values : lists
        The viewpoints, fitted without the rows set aside, and what they gave for the other rows.
    given : Given
    y : array of shape (n_rows,)
        Each row's position among the model's classes.
    is_held : array of shape (n_rows,)

    Attributes
    ----------
    indicators : Indicators
        The groups, or the cells of strata, that occur on either side.
    scope : str or None
        The strata, in words.
    assumptions : dict
        By viewpoint, what must be true of it; None where the test has its true labels.
    n_rows, n_scarce : int
        How many rows there are in all, and how many are labelled for a viewpoint that is only
        partly labelled. If there is no such viewpoint, the two are equal.
    n_held, n_labelled : int
        How many rows are set aside, and how many of those have a label.
    is_random : bool
        Whether the labelled rows look like the others.
    """

    def __init__(
        self,
        fitted: list[FittedViewpoint],
        values: list[Any],
        given: Given,
        y: Array,
        is_held: Array,
    ) -> None:
        self._is_held, self._weight = is_held, (weight := given.weights)
        self._y = y
        self.assumptions, self.is_random = _assumptions(fitted, given), True
        found = [self._estimate(one, given, y) for one in fitted]
        self._g = _Memberships(
            np.hstack([value.proba for value in values]),
            np.hstack([one.proba[is_held] for one in found]),
            np.hstack([one.extremes for one in found]),
            np.hstack([np.full(len(one.groups), one.labelled_share) for one in found]),
        )
        self._find_cells([(one.name, group) for one in found for group in one.groups], given)

        codes = [one.codes for one in found if one.codes is not None]
        is_scarce = scarce_labels(codes, len(y)) & (weight > 0)
        self.n_rows, self.n_scarce = np.count_nonzero(weight), int(is_scarce.sum())
        self.n_held = int(is_held.sum())
        self.n_labelled = int(is_scarce[is_held].sum()) if codes else 0

    def _estimate(self, one: FittedViewpoint, given: Given, y: Array) -> Groups:
        """A viewpoint's groups, debiased by any labels. Only the rows set aside have weight."""
        value: Any = one.evaluate(given)
        labels, is_held = one.labels(given), self._is_held
        groups = replace(Groups.of(value, self._weight * is_held, labels), groups=value.groups)
        if labels is None:
            return groups
        if not groups.labelled_share:
            raise InputError(
                f"{one.name} has too few labels to set any aside for confidence.",
                "sensitive_features",
            )
        if not groups.take(is_held).looks_random(y[is_held, None] == np.unique(y)):
            self.is_random = False
            warn(
                f"The rows with a label for {one.name} differ from the others by more than chance. "
                "The guarantee holds only if they are a random sample.",
                "sensitive_features",
            )
        return groups.debiased(groups.proba)

    def _find_cells(self, groups: list[tuple[str, Any]], given: Given) -> None:
        strata, weight = given.strata, self._weight / self._weight.sum()
        presence = np.empty((len(groups), len(weight)))
        presence[:, self._is_held] = abs(self._g.held.T)
        presence[:, ~self._is_held] = abs(self._g.fitted.T)
        shares, self.scope = presence @ weight, strata.description if strata else None
        if strata is None:
            self._numbers, exists = np.zeros(len(weight), int), np.flatnonzero(shares)
            self._cells = Cells(0 * exists, exists)
            self.indicators = Indicators([groups[v] for v in exists], shares[exists])
        else:
            self._numbers, table = strata.numbers, cell_shares(strata, presence, weight)
            self._cells, self.indicators = find_cells(Indicators(groups, shares), strata, table)

    def rows(self, is_held: bool) -> tuple[Array, Array, Array]:
        """One side's y (n,), memberships in `indicators.groups` (n, n_cells), and weights.

        y holds positions among the classes, and the weights sum to 1.
        """
        side, g = self._is_held == is_held, self._g.held if is_held else self._g.fitted
        cells = self._cells.expand(self._numbers[side], g.T)[: len(self._cells.group)]
        return self._y[side], cells.T, self._weight[side] / self._weight[side].sum()

    def test(self, held: Array, fitted: Array, z: float) -> Limits:
        """The estimates with their one-sided limits, from a model's outcomes on both sides.

        The outcomes have shape (n, n_outcomes), and the result (n_outcomes, n_cells).
        """
        weight, outcomes = self._weight[self._is_held], column_extremes(np.vstack([held, fitted]))
        sample = Sample(held, self._g.held, weight, weight**2)
        return self._limits(sample, self._is_held, outcomes, self._g.extremes, z)

    def forecast(self, fitted: Array, z: float, growth: float = 1.0) -> Limits:
        """What `test` would give if the fit's memberships were right, from the fit's rows alone.

        `growth` multiplies the labels. Rows are added only if the labels would outnumber them.
        """
        g, share, weight = self._g.fitted, self._g.share, self._weight[~self._is_held]
        n_scarce = growth * self.n_scarce
        n_held = LABELLED_SHARE * n_scarce + UNLABELLED_SHARE * max(self.n_rows - n_scarce, 0)
        share = np.minimum(share * growth * self.n_held / n_held, 1)
        has_labels, share = share > 0, np.where(share > 0, share, 1)
        # The second and third moments of the debiased memberships, were the labels drawn from g.
        noise = has_labels * g * (1 - g) / share
        powers = g**2 + noise, g * g * g + noise * (3 * g + (1 - 2 * g) / share)
        extremes = np.where(has_labels, debiased_extremes(g, share), column_extremes(g))
        sample = Sample(fitted, g, weight, weight**2 * (self.n_rows - self.n_held) / n_held, powers)
        return self._limits(sample, ~self._is_held, column_extremes(fitted), extremes, z)

    def _limits(
        self, sample: Sample, side: Array, outcomes: Array, extremes: Array, z: float
    ) -> Limits:
        """The `score_limits` of the cells that exist, from the rows of one side."""

        def limits(part: Sample) -> Limits:
            return score_limits(part.moments(), outcomes, extremes, z, _CONTINUITY)

        strata, stratum = np.unique(self._cells.stratum, return_inverse=True)
        parts = {s: self._numbers[side] == s for s in strata} if self.scope else None
        found = Rates.tabulate(sample, parts, limits)
        table = np.array([found.rates, found.ratios]).swapaxes(2, 3)
        return Limits(*(Interval(*one) for one in table[..., stratum, self._cells.group]))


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
