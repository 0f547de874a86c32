"""A classifier's constraints on the decision "score above the cut", at every cut in some ranges."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._ranking import Cuts, Ranking
from neutralcvx._scores import linear_scores
from neutralcvx._typing import Array
from neutralcvx.constraints import NEAR_BOUND, NOBODY, Chosen, Constraints, Evaluation

ROUNDING = 1e-9
"""What running sums may leave in the value of a constraint that is met exactly."""

_SPACING = 0.1  # of a continuous viewpoint's points, in noise units
_ROWS_AT_ONCE = 4096
_NEARLY_ZERO = 1e-6


def training_scores(problem: Any, theta: Array) -> Array:
    """The scores of a problem's rows, computed just as its estimator's `predict` does."""
    coef, intercept = problem.coefficients(theta)
    blocks = problem.rows.all.blocks
    return np.hstack([linear_scores(one.inputs, coef, intercept).ravel() for one in blocks])


def with_exact_zeros(problem: Any, theta: Array) -> Array:
    """θ with the zeros that the user's terms ask for, which a cone solver only comes near.

    However small, a coefficient would split tied rows by its column.
    """
    if problem.user_terms is None:
        return theta
    exact = np.where(np.abs(theta) > _NEARLY_ZERO * max(np.abs(theta).max(), 1), theta, 0.0)
    return exact if problem.user_terms.allow(exact) else theta


class CutConstraints:
    """Constraints of two classes: the rows below a cut, and those above it.

    A continuous viewpoint has a constraint at every row. Only a spaced set of those is evaluated,
    with an allowance that covers the ones between.

    Parameters
    ----------
    constraints : Constraints
    viewpoint, weight : arrays of shape (n_stored, n_rows) and (n_rows,)
        As in a `Block`.
    *ranges : (low, high)

    Attributes
    ----------
    ids : array of shape (m,)
        Those of `constraints` that are evaluated.
    used, errors : arrays of shape (n_used,)
        The indicators that they need, and each one's allowance.
    totals, sizes : arrays of shape (n_used,) and (n_rows,)
        Each indicator's mean, and each row's largest indicator.
    """

    def __init__(
        self, constraints: Constraints, viewpoint: Array, weight: Array, *ranges: Cuts
    ) -> None:
        self.constraints = replace(constraints, class_shares=np.ones(2))
        self.viewpoint, self.weight, self.ranges = viewpoint, weight, ranges
        indicators = constraints.indicators
        self.used, self.errors = indicators.spaced(_SPACING)
        each = self.constraints.of(np.arange(len(constraints)))
        self.ids = np.flatnonzero(np.isin(each.indicator, self.used))
        each = each.select(self.ids)
        own, other, self._shares = (
            each.only_class * len(self.used) + np.searchsorted(self.used, one)
            for one in (each.indicator, each.reference, indicators.everybody)
        )
        # The two classes' rates stand side by side, so that one row of a table is one cut.
        other = np.where(each.reference == NOBODY, NOBODY, other)
        self._each = each._replace(indicator=own, reference=other)
        pieces = np.array_split(np.arange(len(weight)), 1 + len(weight) // _ROWS_AT_ONCE)
        self.totals, self.sizes = np.zeros(len(self.used)), np.empty(len(weight))
        for rows in pieces:
            self.totals += (table := self.indicators(rows)) @ weight[rows]
            self.sizes[rows] = np.abs(table).max(axis=0)

    def indicators(self, rows: Array) -> Array:
        """The `used` indicators of some rows, of shape (n_used, n)."""
        return self.constraints.indicators.on(self.viewpoint[:, rows], self.used)

    def choose(self, places: Array) -> Chosen:
        """The constraints at some places in `ids`, in the one form."""
        return self.constraints.choose(self.ids[places])

    def values(self, rates: Array) -> tuple[Array, Array]:
        """From rates (n_cuts, 2, n_used): the values, on a ratio's scale, and their bounds' units.

        Both have shape (n_cuts, m).
        """
        table = rates.reshape(len(rates), -1)
        (excess, units), shares = self._each.values(table), table[:, self._shares]
        return excess / shares, units / shares

    def measure(self, rates: Array) -> tuple[Array, Array]:
        """`values`, with the allowance for the points that are not evaluated."""
        values, units = self.values(rates)
        if self.errors.any():  # a rate may be that much higher there, or its complement may
            table, is_floor = rates.reshape(len(rates), -1), self._each.sign <= 0
            allowance = table[:, self._each.indicator]
            allowance[:, is_floor] = 1 - allowance[:, is_floor]
            allowance *= self.errors[self._each.indicator % len(self.used)]
            values += allowance / table[:, self._shares]
        return values, units

    def ranking(self, scores: Array) -> Ranking:
        """The cuts of some scores that the constraints cover."""
        return Ranking(scores, self.weight, *self.ranges)

    def excesses(self, ranking: Ranking, table: Array | None = None) -> Array:
        """The largest value at each cut, (n_cuts,). A `table` of all `indicators` saves time."""
        indicators = self.indicators if table is None else partial(table.take, axis=1)
        pieces = ranking.rates(indicators, self.totals)
        return np.hstack([[], *(self.measure(rates)[0].max(axis=1) for _, rates in pieces)])

    def are_met(self, ranking: Ranking) -> bool:
        """Whether no cut has any excess. It stops at the first that has."""
        pieces = ranking.rates(self.indicators, self.totals)
        return all(self.measure(rates)[0].max() <= ROUNDING for _, rates in pieces)

    def worst_near(self, ranking: Ranking, quantiles: Array) -> Array:
        """The largest values (n_quantiles, m) among the cuts that are nearest to each quantile."""
        worst = np.full((len(quantiles), len(self.ids)), -np.inf)
        nearest = np.searchsorted((quantiles[1:] + quantiles[:-1]) / 2, ranking.quantiles)
        for cuts, rates in ranking.rates(self.indicators, self.totals):
            starts = np.flatnonzero(np.diff(nearest[cuts], prepend=-1))
            here = nearest[cuts][starts]
            worst[here] = np.maximum(
                worst[here], np.maximum.reduceat(self.measure(rates)[0], starts)
            )
        return worst


class CutEvaluation(Evaluation):
    """How some scores stand against `CutConstraints`, each constraint at its own worst cut."""

    def __init__(self, constraints: CutConstraints, scores: Array) -> None:
        self._cuts, self._constraints = constraints, constraints.constraints
        self._ranking = constraints.ranking(scores)

    @cached_property
    def _worst(self) -> tuple[Array, Array, Array]:
        """Each constraint's least slack with the cut that has it, and the largest ratios."""
        cuts, indicators = self._cuts, self._constraints.indicators
        slack, where = np.full(len(cuts.ids), np.inf), np.zeros(len(cuts.ids), int)
        values = cuts.used[cuts.used < indicators.everybody]
        usual = np.searchsorted(cuts.used, indicators.references[values])
        ratios = np.ones((2, indicators.everybody))
        for piece, rates in self._ranking.rates(cuts.indicators, cuts.totals):
            excess, units = cuts.measure(rates)
            with np.errstate(divide="ignore", invalid="ignore"):  # a stratum may lack a class
                own = np.nan_to_num(-excess / units, nan=np.inf)
                found = np.fmax.reduce(rates[..., : len(values)] / rates[..., usual])
            found *= 1 + cuts.errors[: len(values)]
            where = np.where(own.min(axis=0) < slack, piece.start + own.argmin(axis=0), where)
            slack = np.minimum(slack, own.min(axis=0))
            ratios[:, values] = np.fmax(ratios[:, values], found)
        return slack, where, ratios

    @property
    def ratios(self) -> Array:
        """The largest Pr(y, v) / (Pr(y) Pr(v)) at any cut, of shape (2, n_viewpoint_values)."""
        return self._worst[2]

    def slack(self) -> Array:
        """How far each of `CutConstraints.ids` lies inside its bound, at its worst cut."""
        return self._worst[0]

    def binding(self) -> Array:
        """The places of the constraints that come within 0.005 of their bound at some cut."""
        return self._within(NEAR_BOUND)

    def describe(self, ids: Array) -> pd.DataFrame:
        """As for decisions, with the quantile of the worst cut in the column `cut`."""
        cuts, where = self._cuts, self._worst[1][ids]
        rates = np.zeros((2, len(self._constraints.indicators.source)))
        found = [self._constraints.describe(ids[:0], rates).assign(cut=np.nan)]
        if not len(ids):
            return found[0]
        for piece, table in self._ranking.rates(cuts.indicators, cuts.totals):
            for cut in np.unique(where[(piece.start <= where) & (where < piece.stop)]):
                rates[:, cuts.used] = table[cut - piece.start]
                own = self._constraints.describe(cuts.ids[ids[where == cut]], rates)
                found.append(own.assign(cut=self._ranking.quantiles[cut]))
        return pd.concat(found[1:], ignore_index=True)
