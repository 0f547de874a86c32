"""All the constraints of one classifier."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from neutralcvx._terms import option, pooling
from neutralcvx._typing import Array
from neutralcvx.constraints._bounds import Bound, Ceiling, Fixed, ImpactRatio, SelectionRate
from neutralcvx.constraints._comparisons import NOBODY, Chosen, Comparisons, with_nobody
from neutralcvx.constraints._indicators import Indicators
from neutralcvx.constraints._selection import DESCRIPTION, POINTS_PER_STEP, largest, spread_out
from neutralcvx.exceptions import InfeasibleError, InputError
from neutralcvx.viewpoints import find_positive


@dataclass(frozen=True, eq=False)
class Constraints:
    """Constraints (mean(f_ik a_i) − b) / π_k ≤ 0, where π_k puts each on the scale of a ratio.

    Their ids run over the bounds that are `stated`, then classes, then comparisons. Methods that
    take `rates` want the table of `Indicators.rates`.

    Attributes
    ----------
    indicators : Indicators
    classes, class_shares : arrays of shape (n_classes,)
    eta : float
    bounds : tuple of Bound
        Those beside η.
    pos_label : label or None
    leeway : float
        By how much a selection rate may be missed.
    offsets : array of shape (n_constraints,) or None
        Added to the values.
    margin : float
        By how much every bound is loosened.
    """

    indicators: Indicators
    classes: Array
    class_shares: Array
    eta: float
    bounds: tuple[Bound, ...] = ()
    pos_label: Any = None
    leeway: float = 0.0
    offsets: Array | None = None
    margin: float = 0.0

    def checked(self) -> Self:
        """These constraints, if every bound applies to these classes and viewpoints."""
        if sum(isinstance(one, SelectionRate) for one in self.bounds) > 1:
            raise InputError("There can be only one selection rate.", "bounds")
        _ = self.comparisons  # each bound checks itself as it makes its own
        return self

    @property
    def stated(self) -> tuple[Bound, ...]:
        """The ceiling, if η is finite, and the other bounds."""
        return (Ceiling(self.eta), *self.bounds) if np.isfinite(self.eta) else self.bounds

    @cached_property
    def positive(self) -> int:
        """The position of the class that means selected."""
        return find_positive(self.classes.tolist(), self.pos_label)

    @property
    def rate(self) -> SelectionRate | None:
        """The selection rate, if there is one."""
        return next((one for one in self.bounds if isinstance(one, SelectionRate)), None)

    @property
    def constant_shares(self) -> Array:
        """The likeliest class probabilities that are the same for all rows, and meet the rate."""
        if self.rate is None:
            return self.class_shares
        rate, others = self.rate.value, max(1 - self.class_shares[self.positive], 1e-300)
        shares = self.class_shares * (1 - rate) / others
        shares[self.positive] = rate
        return shares

    def without(self, *unwanted: Bound | None) -> Self:
        """These constraints but for some that are `stated`."""
        eta = np.inf if Ceiling(self.eta) in unwanted else self.eta
        kept = (one for one in self.bounds if all(one is not other for other in unwanted))
        return replace(self, eta=eta, bounds=tuple(kept))

    def with_comparisons(self, comparisons: Comparisons) -> Self:
        """These constraints, followed by further ones on the same indicators."""
        return replace(self, bounds=(*self.bounds, Fixed(comparisons)))

    def halved(self) -> Self:
        """These constraints with half the room beyond a constant model's values."""
        rest = self.without(self.rate).comparisons
        room = rest.sign * (rest.bound - rest.neutral)
        half = rest._replace(bound=rest.bound - rest.sign * room.clip(0) / 2)
        return replace(self, eta=np.inf, bounds=(Fixed(half), *filter(None, [self.rate])))

    def simplified(self, rates: Array) -> Self:
        """Constraints that imply these near some `rates`, and suit a search on whole rows."""
        return replace(self, bounds=tuple(one.simplified(self, rates) for one in self.bounds))

    def check_selected(self, shares: Array) -> None:
        """Refuse decisions, with these shares of the classes, whose impact ratio is 0 / 0."""
        for one in self.bounds:
            if isinstance(one, ImpactRatio) and not shares[self.positive] > 0:
                raise InfeasibleError(
                    f"{one} is not met: the best model that was found selects nobody, so it has "
                    f"no impact ratio. Set a {option.selection_rate} or another "
                    f"{option.threshold}, loosen the bounds, {pooling()}, or add other inputs.",
                    [one],
                )

    @cached_property
    def _of_bounds(self) -> list[Comparisons]:
        found = [one.comparisons(self).select() for one in self.stated]
        if any(len(one.indicator) for one in found):
            return found
        # A constraint that cannot bind spares every solver the case of having none.
        return [Comparisons(np.array([self.indicators.everybody]), NOBODY, 2.0).select()]

    @cached_property
    def comparisons(self) -> Comparisons:
        """The comparisons of all bounds."""
        joined = Comparisons.join(*self._of_bounds)
        return joined._replace(bound=joined.bound + joined.sign * self.margin)

    @cached_property
    def _cells(self) -> Array:
        """Each id's place in a flattened table of shape (n_classes, n_comparisons)."""
        applies = self.comparisons.applies(len(self.classes))
        ends = np.cumsum([len(one.indicator) for one in self._of_bounds])[:-1]
        places = np.where(applies, np.arange(applies.size).reshape(applies.shape), -1)
        return np.concatenate([part[part >= 0] for part in np.hsplit(places, ends)])

    def __len__(self) -> int:
        return len(self._cells)

    @property
    def allow_every_constant(self) -> bool:
        """Whether any model that ignores the inputs is known to meet them."""
        is_absolute = self.bounds and (self.comparisons.reference == NOBODY).any()
        return not is_absolute and self.offsets is None

    def of(self, ids: Array) -> Comparisons:
        """The comparison of each given constraint, with its class as `only_class`."""
        cells = self._cells[np.asarray(ids, dtype=int)]
        classes, places = np.divmod(cells, len(self.comparisons.indicator))
        return self.comparisons.select(places)._replace(only_class=classes)

    def are_overall(self, ids: Array) -> Array:
        """Whether each given constraint is on a rate over all rows, as a selection rate's are."""
        return self.of(ids).indicator == self.indicators.everybody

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
        classes = (chosen := self.of(ids)).only_class
        a, b = chosen.linear_form(self.indicators, 1 / self.class_shares[classes])
        return Chosen(classes, a, b if self.offsets is None else b - self.offsets.take(ids))

    def measure(self, rates: Array) -> tuple[Array, Array]:
        """Each constraint's value, and how far it lies inside its bound, in the bound's units.

        A ratio whose reference has a rate of 0 is infinitely far inside, or outside.
        """
        tables = self.comparisons.values(rates)
        values, units = ((t / self.class_shares[:, None]).flat[self._cells] for t in tables)
        values += 0.0 if self.offsets is None else self.offsets
        undefined = np.where(values > 0, -np.inf, np.inf)
        return values, np.divide(-values, units, out=undefined, where=units != 0)

    def ratios(self, rates: Array) -> Array:
        """Pr(y, v) / (Pr(y) Pr(v)), (n_classes, n_values); 1 for a class that nobody gets."""
        values, usual = rates[:, : self.indicators.everybody], rates[:, self.indicators.references]
        return np.divide(values, usual, out=np.ones(values.shape), where=usual != 0)

    def largest_ratios(self, ratios: Array) -> dict[str, float]:
        """The largest of `ratios` for each viewpoint."""
        indicators = self.indicators
        names = [name for name, _ in indicators.groups] + [
            p.viewpoint.name for p in indicators.continuous
        ]
        own = np.array(names)[indicators.source[: indicators.everybody]]
        return {name: ratios[:, own == name].max() for name in dict.fromkeys(names)}

    def working_set(self, values: Array, size: int) -> Array:
        """The worst constraints, with only a spread of points along each continuous viewpoint."""
        if not self.indicators.continuous or size == 1:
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
        each = self.of(np.arange(len(self)))
        centre, source = (
            self.indicators.centre[each.indicator],
            self.indicators.source[each.indicator],
        )
        edges = np.flatnonzero(np.diff([each.only_class, source]).any(axis=0)) + 1
        runs = np.split(np.arange(len(self)), edges)
        return centre, [ids for ids in runs if not np.isnan(centre[ids[0]])]

    def describe(self, ids: Array, rates: Array) -> pd.DataFrame:
        """The viewpoint, its group or value, the row of a value, the class, ratio and bound."""
        chosen, table, groups = self.of(ids), with_nobody(rates), self.indicators.groups
        indicator, reference, bound, _, classes, *_ = chosen
        own, other = table[classes, indicator], table[classes, reference]
        ratio = np.divide(own, other, out=np.ones(len(own)), where=other != 0)
        ratio[chosen.is_difference] = np.nan
        unit = np.where(reference == NOBODY, self.indicators.marginal[indicator], 1)
        facts = zip(indicator, self.classes[classes], ratio * unit, bound * unit, strict=True)
        records = [(*self.indicators.describe(c), *rest) for c, *rest in facts]
        found, peers = pd.DataFrame(records, columns=DESCRIPTION), range(len(groups))
        if self.indicators.within is not None:
            strata = self.indicators.strata
            found["stratum"] = [strata[c] if c in peers else None for c in indicator]
        if np.isin(self.comparisons.reference, peers).any():
            found["against"] = [groups[c][1] if c in peers else None for c in reference]
        if self.comparisons.is_difference.any():
            found["difference"] = np.where(chosen.is_difference, own - other, np.nan)
        return found
