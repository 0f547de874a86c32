"""The viewpoint values at which a classifier's ratios are bounded, numbered as columns.

The groups of all discrete viewpoints come first. Each continuous viewpoint then adds one column
for each distinct prediction v̂_j. Column c stands for the row function g(v_c | x) / Pr(v_c).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neutralcvx._ratios import GaussianAxis, in_noise_units, kernel
from neutralcvx._typing import Array
from neutralcvx.viewpoints._values import ContinuousViewpoint, DiscreteViewpoint, Viewpoint


@dataclass(frozen=True)
class ChosenColumns:
    """Some columns, small enough to send to every block of rows.

    Attributes
    ----------
    source : array of shape (m,)
        Each column's row in `Block.viewpoint`.
    centre : array of shape (m,)
        v̂_j in noise units, or NaN for a group.
    marginal : array of shape (m,)
        Pr(v).
    """

    source: Array
    centre: Array
    marginal: Array

    def on(self, viewpoint: Array) -> Array:
        """g(v_c | x_i) / Pr(v_c) on a block's rows, of shape (m, n)."""
        values = viewpoint[self.source]
        for source in np.unique(self.source[~np.isnan(self.centre)]):
            here = self.source == source
            values[here] = kernel(self.centre[here], viewpoint[source])
        return values / self.marginal[:, None]


@dataclass
class ContinuousColumns:
    """The columns of one continuous viewpoint.

    Attributes
    ----------
    axis : GaussianAxis
    rows : array of shape (n_points,)
        For each distinct prediction, the first row that has it.
    """

    viewpoint: ContinuousViewpoint
    axis: GaussianAxis
    rows: Array


@dataclass
class Columns:
    """All columns.

    Attributes
    ----------
    groups : list of (viewpoint name, group label)
    shares : array of shape (n_groups,)
        Pr(v) of each group.
    continuous : list of ContinuousColumns
    """

    groups: list[tuple[str, Any]]
    shares: Array
    continuous: list[ContinuousColumns] = field(default_factory=list)

    def __post_init__(self) -> None:
        sizes = [len(part.rows) for part in self.continuous]
        n_groups = len(self.groups)
        self.source = np.repeat(np.arange(n_groups + len(sizes)), [1] * n_groups + sizes)
        self.centre = np.concatenate(
            [np.full(n_groups, np.nan), *(p.axis.positions[p.rows] for p in self.continuous)]
        )
        self.marginal = np.concatenate(
            [self.shares, *(p.axis.marginal[p.rows] for p in self.continuous)]
        )

    def __len__(self) -> int:
        return len(self.source)

    def choose(self, columns: Array) -> ChosenColumns:
        """The given columns."""
        return ChosenColumns(self.source[columns], self.centre[columns], self.marginal[columns])

    def describe(self, column: int) -> tuple[str, Any, int | None]:
        """A column's viewpoint, its group or value, and the row where a value occurs."""
        if column < len(self.groups):
            return (*self.groups[column], None)
        part = self.continuous[self.source[column] - len(self.groups)]
        row = int(part.rows[column - np.searchsorted(self.source, self.source[column])])
        return part.viewpoint.name, float(part.viewpoint.prediction[row]), row


def build_columns(viewpoints: Sequence[Viewpoint], weight: Array) -> tuple[Columns, Array]:
    """Number the columns, and stack what each row keeps: group probabilities, then positions."""
    discrete = [v for v in viewpoints if isinstance(v, DiscreteViewpoint)]
    continuous = []
    for viewpoint in viewpoints:
        if isinstance(viewpoint, ContinuousViewpoint):
            axis = GaussianAxis(in_noise_units(viewpoint.prediction, viewpoint.noise), weight)
            present = np.flatnonzero(weight)
            first = np.unique(axis.positions[present], return_index=True)[1]
            continuous.append(ContinuousColumns(viewpoint, axis, present[first]))
    groups = [(viewpoint.name, group) for viewpoint in discrete for group in viewpoint.groups]
    stacked = np.array(
        [
            *(column for v in discrete for column in v.proba.T),
            *(p.axis.positions for p in continuous),
        ]
    )
    return Columns(groups, stacked[: len(groups)] @ weight, continuous), stacked
