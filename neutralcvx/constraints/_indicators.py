"""Group indicators: the functions of a row from which constraints are made.

Indicator c is a function u_c(x), and a class's rate on it is mean(f_k u_c). The groups of discrete
viewpoints come first, with u = g(v | x) / Pr(v), so that their rate is Pr(k | v). Each continuous
viewpoint then adds one for each distinct prediction v̂_j. Next is everybody, with u = 1, and last
are the strata and the indicators that other bounds have brought.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from neutralcvx._ratios import GaussianAxis, in_noise_units, kernel
from neutralcvx._typing import Array
from neutralcvx.viewpoints import ContinuousViewpoint, DiscreteViewpoint, Viewpoint


class Coefficients(NamedTuple):
    """Some a_i as `mixture @ indicators + constant`, small enough to send to every block of rows.

    Attributes
    ----------
    mixture : array of shape (m, n_used)
    constant : array of shape (m,)
    source, centre : arrays of shape (n_used,)
        Each used indicator's row in `Block.viewpoint`, and its v̂_j in noise units or else NaN.
    """

    mixture: Array
    constant: Array
    source: Array
    centre: Array

    def used(self, viewpoint: Array) -> Array:
        """The used indicators of some rows, of shape (n_used, n); perhaps a view of them."""
        if np.isnan(self.centre).all() and len(self.source) and (np.diff(self.source) == 1).all():
            return viewpoint[self.source[0] : self.source[-1] + 1]
        values = viewpoint[self.source]
        for source in np.unique(self.source[~np.isnan(self.centre)]):
            here = self.source == source
            values[here] = kernel(self.centre[here], viewpoint[source])
        return values

    def on(self, viewpoint: Array) -> Array:
        """The a_i of some rows, of shape (m, n)."""
        coefficients = self.mixture @ self.used(viewpoint)
        coefficients += self.constant[:, None]
        return coefficients

    def combined(self, weights: Array) -> "Coefficients":
        """The sums weights @ a, for weights of shape (n_combinations, m)."""
        return self._replace(mixture=weights @ self.mixture, constant=weights @ self.constant)


class ContinuousIndicators(NamedTuple):
    """One continuous viewpoint, and for each distinct prediction the first row that has it."""

    viewpoint: ContinuousViewpoint
    axis: GaussianAxis
    rows: Array


@dataclass
class Indicators:
    """All indicators.

    Attributes
    ----------
    groups : list of (viewpoint name, group label)
    shares : array of shape (n_groups,)
        Pr(v) of each group.
    continuous : list of ContinuousIndicators
    others : list of (name, number or label, mean absolute value)
    is_partition : bool
        Whether each row's probabilities sum to 1 in every viewpoint, as they should.
    within : array of shape (n_groups,) or None
        If the groups are cells of strata, the position of each one's stratum in `others`.
    stored : tuple of (Bound, Comparisons)
        The bounds that have brought indicators, each with its comparisons of them.
    everybody : int
        The number of that indicator, which is also how many the viewpoints have.
    """

    groups: list[tuple[str, Any]]
    shares: Array
    continuous: list[ContinuousIndicators] = field(default_factory=list)
    others: list[tuple[str, Any, float]] = field(default_factory=list)
    is_partition: bool = True
    within: Array | None = None
    stored: tuple[tuple[Any, Any], ...] = ()

    def __post_init__(self) -> None:
        sizes = [1] * len(self.groups) + [len(part.rows) for part in self.continuous]
        self.everybody = sum(sizes)
        stored = np.repeat(np.arange(len(sizes)), sizes)
        self.source = np.hstack([stored, 0, len(sizes) + np.arange(len(self.others))])
        marginals = [part.axis.marginal[part.rows] for part in self.continuous]
        self.marginal = np.hstack([self.shares, *marginals, 1, [size for *_, size in self.others]])
        self.centre = np.full(len(self.source), np.nan)
        centres = [part.axis.positions[part.rows] for part in self.continuous]
        self.centre[len(self.groups) : self.everybody] = np.hstack([[], *centres])

    @property
    def references(self) -> Array:
        """The indicator with which each group or value is compared: its stratum, or everybody."""
        steps = np.zeros(self.everybody, int) if self.within is None else 1 + self.within
        return self.everybody + steps

    @property
    def peers(self) -> Array:
        """A number for each group, which it shares with those of its viewpoint and stratum."""
        names = np.unique([name for name, _ in self.groups], return_inverse=True)[1]
        return names * len(self.source) + self.references[: len(names)]

    @property
    def strata(self) -> list[Any]:
        """The label of each group's stratum, or None."""
        if self.within is None:
            return [None] * len(self.groups)
        return [self.others[position][1] for position in self.within]

    @property
    def are_groups(self) -> bool:
        """Whether every indicator is a combination of the groups' probabilities."""
        return self.is_partition and not self.continuous and not self.others

    def rates(self, marginal: Array, joint: Array, proba: Any = None) -> Array:
        """mean(f_k u_c), of shape (n_classes, n_columns).

        `marginal` is mean(f) and `joint` is mean(f · each row of `Block.viewpoint`). `proba()`
        gives f on all rows, and is needed only if a viewpoint is continuous.
        """
        table = joint[:, self.source]
        table[:, self.everybody] = marginal
        if self.continuous:
            f = proba()
            points = [part.axis.joint(f)[:, part.rows] for part in self.continuous]
            table[:, len(self.groups) : self.everybody] = np.hstack(points)
        return table / self.marginal

    def on(self, viewpoint: Array, indicators: Array) -> Array:
        """Some indicators' u_c on some rows, of shape (len(indicators), n)."""
        parts = self.source[indicators], self.centre[indicators]
        values = Coefficients(np.empty(0), np.empty(0), *parts).used(viewpoint)
        is_everybody = (indicators == self.everybody)[:, None]
        return np.where(is_everybody, 1.0, values) / self.marginal[indicators, None]

    def spaced(self, spacing: float) -> tuple[Array, Array]:
        """The indicators with only `GaussianAxis.spaced` points, and the error of each."""
        parts = [part.axis.spaced(part.rows, spacing) for part in self.continuous]
        is_kept, errors = np.ones(len(self.source), bool), np.zeros(len(self.source))
        for number, (is_marked, error) in enumerate(parts, len(self.groups)):
            is_own = (self.source == number) & ~np.isnan(self.centre)
            is_kept[is_own], errors[is_own] = is_marked, error
        return np.flatnonzero(is_kept), errors[is_kept]

    def mix(self, indicators: Array, factors: Array) -> Coefficients:
        """The a = Σ_t factors[t] u_columns[t], for arrays of shape (n_terms, m)."""
        is_constant = indicators == self.everybody
        used, place = np.unique(indicators[~is_constant], return_inverse=True)
        mixture = np.zeros((indicators.shape[1], len(used)))
        np.add.at(mixture, (np.nonzero(~is_constant)[1], place), factors[~is_constant])
        constant = (factors * is_constant).sum(axis=0)
        mixture /= self.marginal[used]
        return Coefficients(mixture, constant, self.source[used], self.centre[used])

    @property
    def unit_on_groups(self) -> Array:
        """1 as a combination of the groups, whose probabilities sum to 1 in each viewpoint."""
        return np.full(len(self.groups), 1 / round(self.shares.sum()))

    def on_groups(self, coefficients: Coefficients) -> Array:
        """If `are_groups`, the matrix of shape (m, n_groups) that maps g(v | x) to those a."""
        matrix = np.outer(coefficients.constant, self.unit_on_groups)
        matrix[:, coefficients.source] += coefficients.mixture
        return matrix

    def describe(self, indicator: int) -> tuple[str, Any, int | None]:
        """An indicator's viewpoint, its group or value, and the row where a value occurs."""
        if indicator < len(self.groups):
            return (*self.groups[indicator], None)
        if indicator >= self.everybody:
            name, number, _ = [("everybody", None, 1.0), *self.others][indicator - self.everybody]
            return name, number, None
        part = self.continuous[self.source[indicator] - len(self.groups)]
        row = int(part.rows[indicator - np.argmax(self.source == self.source[indicator])])
        return part.viewpoint.name, float(part.viewpoint.prediction[row]), row


def build_indicators(viewpoints: Sequence[Viewpoint], weight: Array) -> tuple[Indicators, Array]:
    """Number the indicators, and stack what each row keeps: group probabilities, then positions."""
    discrete = [v for v in viewpoints if isinstance(v, DiscreteViewpoint)]
    continuous = []
    for viewpoint in viewpoints:
        if isinstance(viewpoint, ContinuousViewpoint):
            axis = GaussianAxis(in_noise_units(viewpoint.prediction, viewpoint.noise), weight)
            present = np.flatnonzero(weight)
            first = np.unique(axis.positions[present], return_index=True)[1]
            continuous.append(ContinuousIndicators(viewpoint, axis, present[first]))
    groups = [(viewpoint.name, group) for viewpoint in discrete for group in viewpoint.groups]
    memberships = [column for viewpoint in discrete for column in viewpoint.proba.T]
    stacked = np.array([*memberships, *(part.axis.positions for part in continuous)])
    g = stacked[: len(groups)]
    is_partition = np.abs(g.sum(axis=0) - len(discrete)).max(where=weight > 0, initial=0) < 1e-12
    return Indicators(groups, g @ weight, continuous, is_partition=is_partition), stacked
