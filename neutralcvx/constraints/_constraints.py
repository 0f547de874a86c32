"""All the constraints of one classifier."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.constraints._bounds import NOBODY, Chosen, Comparisons
from neutralcvx.constraints._columns import Columns
from neutralcvx.constraints._selection import DESCRIPTION, POINTS_PER_STEP, largest, spread_out


@dataclass(frozen=True, eq=False)
class Constraints:
    """Constraints (mean(f_ik a_i) − b) / π_k ≤ 0, where π_k puts each on the scale of a ratio.

    Their ids run over the bounds (the ceiling, any floor, the others), then classes, then lines.
    Methods that take `rates` want the table of `Columns.rates`.

    Attributes
    ----------
    columns : Columns
    classes, class_shares : arrays of shape (n_classes,)
    eta : float
    min_ratio : float or None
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
    others: tuple[Comparisons, ...] = ()
    offsets: Array | None = None
    margin: float = 0.0

    @cached_property
    def _bounds(self) -> list[Comparisons]:
        values, everybody = np.arange(self.columns.everybody), self.columns.everybody
        ceiling = Comparisons(values, everybody, 1 + self.eta)
        floors = [Comparisons(values, everybody, self.min_ratio, -1.0)] if self.min_ratio else []
        return [bound.select() for bound in (ceiling, *floors, *self.others)]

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
        return not self.others and self.offsets is None

    def locate(self, ids: Array) -> tuple[Array, Array]:
        """The class and the line of each given constraint."""
        return np.divmod(self._cells[np.asarray(ids, dtype=int)], len(self.lines.column))

    def choose(self, ids: Array) -> Chosen:
        """The given constraints, in the one form."""
        classes, lines = self.locate(ids)
        a, b = self.lines.select(lines).linear_form(self.columns, 1 / self.class_shares[classes])
        return Chosen(classes, a, b if self.offsets is None else b - self.offsets.take(ids))

    def measure(self, rates: Array) -> tuple[Array, Array]:
        """Each constraint's value, and how far its ratio lies inside its bound.

        A ratio whose reference has a rate of 0 is infinitely far inside, or outside.
        """
        lines, table = self.lines, _with_nobody(rates) / self.class_shares[:, None]
        reference = table[:, lines.reference]
        values = (lines.sign * (table[:, lines.column] - lines.bound * reference)).flat[self._cells]
        values += 0.0 if self.offsets is None else self.offsets
        reference, undefined = reference.flat[self._cells], np.where(values > 0, -np.inf, np.inf)
        return values, np.divide(-values, reference, out=undefined, where=reference != 0)

    def ratios(self, rates: Array) -> Array:
        """Pr(y, v) / (Pr(y) Pr(v)), (n_classes, n_values); 1 for a class that nobody gets."""
        values, everybody, _ = np.hsplit(rates, self.columns.everybody + np.arange(2))
        return np.divide(values, everybody, out=np.ones(values.shape), where=everybody != 0)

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
        table = _with_nobody(rates)
        own, other = table[classes, column], table[classes, reference]
        ratio = np.divide(own, other, out=np.ones(len(own)), where=other != 0)
        unit = np.where(reference == NOBODY, self.columns.marginal[column], 1)
        facts = zip(column, self.classes[classes], ratio * unit, bound * unit, strict=True)
        records = [(*self.columns.describe(c), *rest) for c, *rest in facts]
        return pd.DataFrame(records, columns=DESCRIPTION)


def _with_nobody(rates: Array) -> Array:
    return np.column_stack([rates, np.ones(len(rates))])


def check_floor(min_ratio: float | None) -> float | None:
    """Return a floor on the ratios that lies between 0 and 1, or None."""
    return None if min_ratio is None else check_number("min_ratio", min_ratio, high=1, ends="[]")
