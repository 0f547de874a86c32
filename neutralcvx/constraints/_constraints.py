"""All the constraints of one classifier."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx.constraints._bounds import NOBODY, Chosen, Comparisons, with_nobody
from neutralcvx.constraints._columns import Columns
from neutralcvx.constraints._demands import Ceiling, Demand, Floor, ImpactRatio, SelectionRate
from neutralcvx.constraints._selection import DESCRIPTION, POINTS_PER_STEP, largest, spread_out

_MANY_PAIRS = 100


@dataclass(frozen=True, eq=False)
class Constraints:
    """Constraints (mean(f_ik a_i) − b) / π_k ≤ 0, where π_k puts each on the scale of a ratio.

    Their ids run over the bounds (those `stated`, then the others), then classes, then lines.
    Methods that take `rates` want the table of `Columns.rates`.

    Attributes
    ----------
    columns : Columns
    classes, class_shares : arrays of shape (n_classes,)
    eta : float
    min_ratio : float or None
    demands : tuple of Demand
        Those on the selected class.
    others : tuple of Comparisons
    offsets : array of shape (n_constraints,) or None
        Added to the values.
    margin : float
        By how much every bound is loosened.
    """

    columns: Columns
    classes: Array
    class_shares: Array
    eta: float
    min_ratio: float | None = None
    demands: tuple[Demand, ...] = ()
    others: tuple[Comparisons, ...] = ()
    offsets: Array | None = None
    margin: float = 0.0

    @property
    def stated(self) -> list[Demand]:
        """The ceiling and the floor, if there are any, and the `demands`."""
        ceiling: list[Demand] = [Ceiling(self.eta)] if np.isfinite(self.eta) else []
        return [*ceiling, *([Floor(self.min_ratio)] if self.min_ratio else []), *self.demands]

    @property
    def rate(self) -> SelectionRate | None:
        """The demand for a selection rate."""
        return next((one for one in self.demands if isinstance(one, SelectionRate)), None)

    @property
    def constant_shares(self) -> Array:
        """The likeliest class probabilities that are the same for all rows, and allowed."""
        return self.class_shares if self.rate is None else self.rate.shares(self.class_shares)

    def without(self, *unwanted: Demand | None) -> "Constraints":
        """The same but for some of those `stated`."""
        return replace(
            self,
            eta=np.inf if Ceiling(self.eta) in unwanted else self.eta,
            min_ratio=None if Floor(self.min_ratio or 0) in unwanted else self.min_ratio,
            demands=tuple(one for one in self.demands if one not in unwanted),
        )

    def halved(self) -> "Constraints":
        """The same, with every ratio allowed half as far from 1."""
        demands = tuple(
            replace(one, value=(1 + one.value) / 2) if isinstance(one, ImpactRatio) else one
            for one in self.demands
        )
        floor = self.min_ratio and (1 + self.min_ratio) / 2
        return replace(self, eta=self.eta / 2, min_ratio=floor, demands=demands)

    def with_leeway(self, leeway: float) -> "Constraints":
        """The same, with so much room on both sides of any selection rate."""
        rate = self.rate and replace(self.rate, leeway=leeway)
        demands = (rate if rate and one is self.rate else one for one in self.demands)
        return replace(self, demands=tuple(demands))

    def banded(self, rates: Array) -> "Constraints":
        """An impact ratio among many groups as a band near some `rates`, which implies it.

        A search on whole rows gets lost among the lines of all pairs.
        """
        for one in self.demands:
            if isinstance(one, ImpactRatio) and len(one.lines(self.columns).column) > _MANY_PAIRS:
                band = one.band(self.columns, rates)
                return replace(self.without(one), others=(*self.others, band))
        return self

    def conflict(self, can_meet: Callable[["Constraints"], bool], *others: str) -> str:
        """Name the demands without any one of which `can_meet` holds, beside the `others`."""
        stated = [str(one) for one in self.stated]
        needed = [str(one) for one in self.stated if can_meet(self.without(one))]
        if not needed and (not others or can_meet(self.without(*self.stated))):
            needed = stated
        *first, last = [*needed, *others]
        if not first:
            return f"{last} cannot be met."
        return f"{', '.join(first)} and {last} conflict."

    def check_selected(self, shares: Array) -> None:
        """Refuse decisions, with these shares of the classes, whose impact ratio is 0 / 0."""
        for one in self.demands:
            if isinstance(one, ImpactRatio) and not shares[one.positive] > 0:
                raise ValueError(
                    f"{one} is not met: the best model that was found selects nobody, so it has no "
                    "impact ratio. Set a selection_rate or another threshold, loosen the bounds, "
                    "merge small groups, or add other inputs."
                )

    @cached_property
    def _bounds(self) -> list[Comparisons]:
        bounds = [*(one.lines(self.columns) for one in self.stated), *self.others]
        if not any(np.size(bound.column) for bound in bounds):
            # A line that cannot bind spares every solver the case of having none.
            bounds = [Comparisons(np.array([self.columns.everybody]), NOBODY, 2.0)]
        return [bound.select() for bound in bounds]

    @cached_property
    def lines(self) -> Comparisons:
        """The lines of all bounds."""
        lines = Comparisons(*map(np.concatenate, zip(*self._bounds, strict=True)))
        return lines._replace(bound=lines.bound + lines.sign * self.margin)

    @cached_property
    def _cells(self) -> Array:
        """Each id's place in a flattened table of shape (n_classes, n_lines)."""
        applies = self.lines.applies(len(self.classes))
        ends = np.cumsum([len(bound.column) for bound in self._bounds])[:-1]
        places = np.where(applies, np.arange(applies.size).reshape(applies.shape), -1)
        return np.concatenate([part[part >= 0] for part in np.hsplit(places, ends)])

    def __len__(self) -> int:
        return len(self._cells)

    @property
    def allow_every_constant(self) -> bool:
        """Whether any model that ignores the inputs is known to meet them."""
        return not self.others and self.offsets is None and self.rate is None

    def locate(self, ids: Array) -> tuple[Array, Array]:
        """The class and the line of each given constraint."""
        return np.divmod(self._cells[np.asarray(ids, dtype=int)], len(self.lines.column))

    def are_overall(self, ids: Array) -> Array:
        """Whether each given constraint is on a rate over all rows, as a selection rate's are."""
        return self.lines.column[self.locate(ids)[1]] == self.columns.everybody

    def choose(self, ids: Array) -> Chosen:
        """The given constraints, in the one form."""
        key, latest = np.asarray(ids, dtype=int).tobytes(), self._latest_choice
        if (chosen := latest.get(key)) is None:  # a solver asks for the same ones at every step
            latest.clear()
            chosen = latest[key] = self._choose(ids)
        return chosen

    @cached_property
    def _latest_choice(self) -> dict[bytes, Chosen]:
        return {}

    def _choose(self, ids: Array) -> Chosen:
        classes, lines = self.locate(ids)
        a, b = self.lines.select(lines).linear_form(self.columns, 1 / self.class_shares[classes])
        return Chosen(classes, a, b if self.offsets is None else b - self.offsets.take(ids))

    def measure(self, rates: Array) -> tuple[Array, Array]:
        """Each constraint's value, and how far its ratio lies inside its bound.

        A ratio whose reference has a rate of 0 is infinitely far inside, or outside.
        """
        tables = self.lines.values(rates)
        values, reference = ((t / self.class_shares[:, None]).flat[self._cells] for t in tables)
        values += 0.0 if self.offsets is None else self.offsets
        undefined = np.where(values > 0, -np.inf, np.inf)
        return values, np.divide(-values, reference, out=undefined, where=reference != 0)

    def ratios(self, rates: Array) -> Array:
        """Pr(y, v) / (Pr(y) Pr(v)), (n_classes, n_values); 1 for a class that nobody gets."""
        values, usual = rates[:, : self.columns.everybody], rates[:, self.columns.references]
        return np.divide(values, usual, out=np.ones(values.shape), where=usual != 0)

    def largest_ratios(self, ratios: Array) -> dict[str, float]:
        """The largest of `ratios` for each viewpoint."""
        columns = self.columns
        names = [name for name, _ in columns.groups] + [
            p.viewpoint.name for p in columns.continuous
        ]
        own = np.array(names)[columns.source[: columns.everybody]]
        return {name: ratios[:, own == name].max() for name in dict.fromkeys(names)}

    def working_set(self, values: Array, size: int) -> Array:
        """The worst constraints, with only a spread of points along each continuous viewpoint."""
        if not self.columns.continuous or size == 1:
            return largest(values, size)
        centre, stretches = self._stretches
        candidates = [np.flatnonzero(np.isnan(centre))]
        for ids in stretches:
            candidates.append(ids[spread_out(values[ids], [centre[ids]], POINTS_PER_STEP)])
        pool = np.concatenate(candidates)
        return pool[largest(values[pool], size)]

    @cached_property
    def _stretches(self) -> tuple[Array, list[Array]]:
        """Each id's v̂_j or NaN, and the runs of ids along one continuous axis for one class."""
        classes, lines = self.locate(np.arange(len(self)))
        column = self.lines.column[lines]
        centre, source = self.columns.centre[column], self.columns.source[column]
        edges = np.flatnonzero(np.diff([classes, source]).any(axis=0)) + 1
        runs = np.split(np.arange(len(self)), edges)
        return centre, [ids for ids in runs if not np.isnan(centre[ids[0]])]

    def describe(self, ids: Array, rates: Array) -> pd.DataFrame:
        """The viewpoint, its group or value, the row of a value, the class, ratio and bound."""
        classes, lines = self.locate(ids)
        column, reference, bound, *_ = self.lines.select(lines)
        table = with_nobody(rates)
        own, other = table[classes, column], table[classes, reference]
        ratio = np.divide(own, other, out=np.ones(len(own)), where=other != 0)
        unit = np.where(reference == NOBODY, self.columns.marginal[column], 1)
        facts = zip(column, self.classes[classes], ratio * unit, bound * unit, strict=True)
        records = [(*self.columns.describe(c), *rest) for c, *rest in facts]
        found, groups = pd.DataFrame(records, columns=DESCRIPTION), self.columns.groups
        if self.columns.within is not None:
            strata = self.columns.strata
            found["stratum"] = [strata[c] if c < len(groups) else None for c in column]
        if any(isinstance(one, ImpactRatio) for one in self.demands):
            found["against"] = [groups[c][1] if 0 <= c < len(groups) else None for c in reference]
        return found
