"""What the rows set aside show about a candidate, and what the others forecast that they will."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from neutralcvx._intervals import Interval, Sample, score_limits
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.constraints import Cells, Columns, cell_shares, find_cells
from neutralcvx.guarantees._split import LABELLED_SHARE, UNLABELLED_SHARE, scarce_labels
from neutralcvx.viewpoints import (
    FittedViewpoint,
    Given,
    debias,
    debiased_extremes,
    labelled_share,
    looks_random,
    match_labels,
)

_CONTINUITY = 0.5  # of a row, which keeps the limits outside the exact ones for a count


class Limits(NamedTuple):
    """Pr(y | v) and Pr(y | v) / Pr(y), as arrays of shape (n_outcomes, n_cells)."""

    rates: Interval
    ratios: Interval


class _Columns(NamedTuple):
    """Groups, on the last axis.

    `fitted` holds the memberships that the fit bounds, `held` the estimates on the rows set aside,
    and `share` the π of those that have a label, or 0 if an assumption stands in for labels.
    """

    fitted: Array
    held: Array
    extremes: Array
    share: Array


class Evidence:
    """The groups of all viewpoints, on both sides of a split.

    Parameters
    ----------
    fitted, values : lists
        The viewpoints, fitted without the rows set aside, and what they gave for the other rows.
    given : Given
    y : array of shape (n_rows,)
    is_held : array of shape (n_rows,)

    Attributes
    ----------
    columns : Columns
        The groups, or the cells of strata, that occur on either side.
    scope : str or None
        The strata, in words.
    assumptions : dict
        By viewpoint, what must be true of it; None where the test has its true labels.
    n_rows, n_scarce : int
        How many rows there are in all, and how many have a label that others lack; else all.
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
        self._is_held, weight = is_held, given.weights
        self._y = np.searchsorted(np.unique(y[weight > 0]), y)
        self._fit_weight, self._held_weight = weight[~is_held], weight[is_held]
        self._groups: list[tuple[str, Any]] = []
        self.assumptions: dict[str, str | None] = {}
        self._codes: list[Array] = []
        self.is_random = True
        parts = [self._add(one, value, given, y) for one, value in zip(fitted, values, strict=True)]
        self._columns = _Columns(
            *(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        )
        self._find_cells(given)

        is_scarce = scarce_labels(self._codes, len(y)) & (weight > 0)
        self.n_rows, self.n_scarce = np.count_nonzero(weight), int(is_scarce.sum())
        self.n_held = int(is_held.sum())
        self.n_labelled = int(is_scarce[is_held].sum()) if self._codes else 0

    def _find_cells(self, given: Given) -> None:
        strata, weight = given.strata, given.weights / given.weights.sum()
        presence = np.empty((len(self._groups), len(weight)))
        presence[:, self._is_held] = abs(self._columns.held.T)
        presence[:, ~self._is_held] = abs(self._columns.fitted.T)
        shares, self.scope = presence @ weight, strata.description if strata else None
        if strata is None:
            self._numbers, exists = np.zeros(len(weight), int), np.flatnonzero(shares)
            self._cells = Cells(0 * exists, exists)
            self.columns = Columns([self._groups[v] for v in exists], shares[exists])
        else:
            self._numbers, table = strata.numbers, cell_shares(strata, presence, weight)
            self._cells, self.columns = find_cells(Columns(self._groups, shares), strata, table)

    def _by_cell(self, is_held: bool, limits: Callable[[Any], Any]) -> Limits:
        """The `limits` of each stratum's rows on one side, for the cells that exist."""
        numbers = self._numbers[self._is_held == is_held]
        stratum, group = self._cells.stratum, self._cells.group
        parts = [
            np.array(limits(slice(None) if self.scope is None else numbers == s))[
                ..., group[stratum == s]
            ]
            for s in np.unique(stratum)
        ]
        return Limits(*(Interval(*table) for table in np.concatenate(parts, axis=-1)))

    def rows(self, is_held: bool) -> tuple[Array, Array, Array]:
        """The y (n,), the memberships in `columns.groups` (n, n_cells) and the weights of a side.

        y holds positions among the classes, and the weights sum to 1.
        """
        side = self._is_held == is_held
        g = self._columns.held if is_held else self._columns.fitted
        weight = self._held_weight if is_held else self._fit_weight
        cells = self._cells.expand(self._numbers[side], g.T)[: len(self._cells.group)]
        return self._y[side], cells.T, weight / weight.sum()

    def _add(self, one: FittedViewpoint, value: Any, given: Given, y: Array) -> _Columns:
        everyone: Any = one.evaluate(given)
        labels, weight = one.labels(given), self._held_weight
        self._groups += [(one.name, group) for group in everyone.groups]
        if one.is_declared:
            self.assumptions[one.name] = one.assumption if labels is None else None
        else:
            first = [*self.assumptions][-1]
            self.assumptions[first] = f"{self.assumptions[first]}, or if {one.assumption}"
        guess = everyone.take(self._is_held)
        if labels is None:
            extremes = np.array([everyone.proba.max(axis=0), everyone.proba.min(axis=0)])
            return _Columns(value.proba, guess.proba, extremes, np.zeros(len(guess.groups)))

        self._codes.append(match_labels(labels, everyone)[1])
        codes = self._codes[-1][self._is_held]
        if (share := labelled_share(codes, weight)) == 0:
            raise ValueError(f"{one.name} has too few labels to set any aside for confidence.")
        facts = np.column_stack([guess.proba, y[self._is_held, None] == np.unique(y)])
        if not looks_random(codes >= 0, facts, weight, weight**2):
            self.is_random = False
            warn(
                f"The rows with a label for {one.name} differ from the others by more than chance. "
                "The guarantee holds only if they are a random sample."
            )
        extremes = debiased_extremes(everyone.proba, share)
        memberships = debias(guess, codes, weight).proba
        return _Columns(value.proba, memberships, extremes, np.full(len(guess.groups), share))

    def test(self, held: Array, fitted: Array, z: float) -> Limits:
        """The estimates with their one-sided limits, from a model's outcomes on both sides."""
        sample = Sample(held, self._columns.held, self._held_weight, self._held_weight**2)
        rest = _ends(np.vstack([held, fitted])), self._columns.extremes, z, _CONTINUITY
        return self._by_cell(True, lambda rows: score_limits(sample.take(rows).moments(), *rest))

    def forecast(self, fitted: Array, z: float, growth: float = 1.0) -> Limits:
        """What `test` would give if the fit's memberships were right, from the fit's rows alone.

        With a `growth`, for that many times the labels, and as many rows as those need.
        """
        g, share, weight = self._columns.fitted, self._columns.share, self._fit_weight
        n_scarce = growth * self.n_scarce
        n_held = LABELLED_SHARE * n_scarce + UNLABELLED_SHARE * max(self.n_rows - n_scarce, 0)
        share = np.minimum(share * growth * self.n_held / n_held, 1)
        has_labels, share = share > 0, np.where(share > 0, share, 1)
        # The expected powers of the debiased memberships, were the labels drawn from g.
        noise = has_labels * g * (1 - g) / share
        powers = g**2 + noise, g * g * g + noise * (3 * g + (1 - 2 * g) / share)
        extremes = np.where(has_labels, debiased_extremes(g, share), _ends(g))
        sample = Sample(fitted, g, weight, weight**2 * (self.n_rows - self.n_held) / n_held)

        def limits(rows: Any) -> tuple[Interval, Interval]:
            moments = sample.take(rows).moments(*(power[rows] for power in powers))
            return score_limits(moments, _ends(fitted), extremes, z, _CONTINUITY)

        return self._by_cell(False, limits)


def _ends(table: Array) -> Array:
    # One column at a time: NumPy is slow at reducing a tall, narrow array along its rows.
    return np.array([(column.max(), column.min()) for column in table.T]).T
