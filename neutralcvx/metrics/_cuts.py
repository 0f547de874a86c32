"""The rates of the decision "score above the cut", at every cut in a range."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from neutralcvx._intervals import Interval
from neutralcvx._ranking import Cuts, Ranking
from neutralcvx._ratios import GaussianAxis, kernel
from neutralcvx._typing import Array
from neutralcvx.metrics._rates import Rates, divide_joint
from neutralcvx.viewpoints import OUTSIDE, Groups

_SPACING = 0.02  # of a continuous viewpoint's points: the ratios between differ by about 1e-4


@dataclass(frozen=True)
class WorstCuts:
    """Each measure at its own worst cut of some scores, in its worst stratum.

    Attributes
    ----------
    scores : array of shape (n_rows,)
    classes : list or None
        The labels of the rows below and above a cut, if they have any.
    groups : Groups
    cuts : (low, high)
    least : float
        No Pr(y, v) is taken below this.
    """

    scores: Array
    classes: list[Any] | None
    groups: Groups
    cuts: Cuts
    least: float = -np.inf

    def eta_hat(self) -> float:
        """The largest ratio on either side of a cut, minus 1."""
        return float(max((one.eta_hat().estimate for one in self._rates()), default=0))

    def difference(self) -> float:
        """The largest difference between two groups' selection rates."""
        return float(max((one.difference() for one in self._rates()), default=0))

    def impact_ratio(self, selected: int) -> float:
        """The least impact ratio of the rows below (0) or above (1); NaN if there is no cut."""
        ratios = [one.impact_ratio(selected).estimate for one in self._rates()]
        return float(np.fmin.reduce(ratios, initial=np.nan))

    def _rates(self) -> Iterator[Rates]:
        """`Rates` without limits, whose strata are each real one at each of a few cuts."""
        groups, weight = self.groups, self.groups.weight / self.groups.weight.sum()
        numbers = groups.strata.numbers if groups.strata else np.zeros(len(weight), int)
        in_strata = numbers == np.unique(numbers[(weight > 0) & (numbers != OUTSIDE)])[:, None]
        totals = np.column_stack([(in_strata * weight) @ groups.proba, in_strata @ weight])

        def cells(rows: Array) -> Array:
            g: Any = groups.proba[rows]
            table = np.vstack([(g.toarray() if sparse.issparse(g) else g).T, np.ones(len(rows))])
            return (in_strata[:, None, rows] * table).reshape(-1, len(rows))

        for _, sums in Ranking(self.scores, weight, self.cuts).rates(cells, totals.ravel()):
            sums = sums.reshape(-1, 2, *totals.shape).swapaxes(1, 2).reshape(-1, 2, totals.shape[1])
            joint, sides = sums[..., :-1], sums[..., -1]
            tables = divide_joint(joint, sides / sides.sum(axis=1, keepdims=True), self.least)
            rates, ratios = (Interval(table, table, table) for table in tables)
            yield Rates(rates, ratios, joint.sum(axis=1), sides, [])


def largest_ratio_at_cuts(scores: Array, axis: GaussianAxis, cuts: Cuts) -> float:
    """The largest ratio of either side of any cut, at the points of a continuous viewpoint."""
    rows = np.unique(axis.positions, return_index=True)[1]
    rows = rows[axis.spaced(rows, _SPACING)[0]]

    def indicators(some: Array) -> Array:
        return kernel(axis.positions[rows], axis.positions[some]) / axis.marginal[rows, None]

    ranking, largest = Ranking(scores, axis.weight, cuts), 1.0
    for piece, rates in ranking.rates(indicators, np.ones(len(rows))):
        shares = np.column_stack([ranking.quantiles[piece], 1 - ranking.quantiles[piece]])
        largest = max(largest, (rates.max(axis=2) / shares).max())
    return float(largest)
