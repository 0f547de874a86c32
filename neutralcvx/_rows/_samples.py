"""Subsamples of the rows, for work that need not be exact: Hessians, scales and starting points.

They shape the path to the optimum, and among very many rows the search for neutral decisions.
Their seeds are fixed, so that both are repeatable.
"""

from dataclasses import dataclass
from zlib import crc32

import numpy as np

from neutralcvx._rows._blocks import Block, Rows
from neutralcvx._rows._compact import compact
from neutralcvx._rows._design import Scaling
from neutralcvx._rows._scaling import measure_columns
from neutralcvx._typing import Array

_ROWS_PER_COLUMN = 200
_LEAST_ROWS = 10_000
_LEAST_SHARE, _AMPLE_ROWS = 1 / 20, 100_000
ENOUGH_ROWS = 200
"""So many rows pin a mean down to about 7%."""


@dataclass(frozen=True)
class TrainingRows:
    """The rows of a problem, with their scaling and their subsamples.

    Attributes
    ----------
    all : Rows
    count : int
    total_weight : float
    scaling : Scaling
    for_hessians : Rows or None
        A subsample of standardised float32 rows, reweighted to stand for all.
    for_start : Rows or None
        A uniform subsample, only where it is typical of every column.
    compact : Rows or None
        A copy of categorical rows that has the same weighted sums, in another order.
    """

    all: Rows
    count: int
    total_weight: float
    scaling: Scaling
    for_hessians: Rows | None = None
    for_start: Rows | None = None
    compact: Rows | None = None

    @property
    def exact(self) -> Rows:
        """The cheapest rows whose weighted sums are those of all."""
        return self.compact or self.all

    @property
    def rough(self) -> Rows:
        """The cheapest rows that stand for all."""
        return self.for_hessians or self.exact

    @property
    def rough_share(self) -> float:
        """The number of `rough` rows, as a share of the `exact` ones."""
        if self.for_hessians is None:
            return 1.0
        return sum(len(block.weight) for block in self.for_hessians.blocks) / self.count


def survey(
    rows: Rows, n_rows: int, total_weight: float, ridge: float, *, with_samples: bool = False
) -> TrainingRows:
    """Check and scale the columns, and draw the subsamples. See `measure_columns` for `ridge`."""
    row = rows.first_row() if with_samples else None
    if row is not None:
        n_wanted = max(_ROWS_PER_COLUMN * len(row), _LEAST_ROWS)
        share = max(n_wanted, min(_LEAST_SHARE * n_rows, _AMPLE_ROWS)) / n_rows
        if share <= 1 / 8 and (found := _survey_subsample(rows, ridge, share)):
            return TrainingRows(rows.map(_scaled, found[0]), n_rows, total_weight, *found)
    scaling = measure_columns(rows, ridge)
    rows = rows.map(_scaled, scaling)
    copy = compact(rows, n_rows, scaling) if with_samples and rows.are_local else None
    if copy or row is None or not rows.are_local:
        return TrainingRows(rows, n_rows, total_weight, scaling, compact=copy)
    if n_rows <= 1.5 * n_wanted:
        standardised = rows.map(_standardise)
    else:
        kept = Rows([_standardise(_thin(block, scaling, n_wanted)) for block in rows.blocks])
        standardised = Rows(kept.gather().split())
    return TrainingRows(rows, n_rows, total_weight, scaling, standardised)


def _survey_subsample(rows: Rows, ridge: float, share: float) -> tuple[Scaling, Rows, Rows] | None:
    """Spare two passes over the rows, unless some column's variance rests on a few of them."""
    sample = Rows(rows.sum(_picked, share)[0]).gather()
    if not sample.weight.any():
        return None
    subsample = Rows(sample._replace(weight=sample.weight / sample.weight.sum()).split())
    scaling = measure_columns(subsample, ridge)
    # A far cell that the subsample has missed shows here, and so does a missing value.
    around_zero = scaling.scale**2 + (0 if scaling.has_offsets else scaling.centre**2)
    squares, n_rows = rows.map(_scaled, scaling).sum(_column_squares)
    if not (squares < 100 * n_rows * around_zero).all():
        return None
    subsample = subsample.map(_scaled, scaling)
    standardised = subsample.map(_standardise)
    variance, concentration = standardised.sum(_concentration)
    return (
        (scaling, standardised, subsample)
        if (variance**2 > ENOUGH_ROWS * concentration).all()
        else None
    )


def _picked(block: Block, share: float) -> tuple[list[Block]]:
    # A seed from the block's own labels keeps the picks out of step with any period in the rows.
    generator = np.random.default_rng(crc32(block.target.tobytes()))
    return ([block.select(np.flatnonzero(generator.random(len(block.weight)) < share))],)


def _column_squares(block: Block) -> tuple[Array, int]:
    """Σ x² for each column, centred only if it has to be, and the number of rows."""
    X = block.design.X if block.scaling and block.scaling.has_offsets else block.inputs
    with np.errstate(invalid="ignore", over="ignore"):
        return np.einsum("ij,ij->j", X, X), len(X)


def _concentration(block: Block) -> tuple[Array, Array]:
    """Σ s and Σ s², for each row's part s of a column's variance."""
    squares = np.square(block.inputs)
    weight = block.weight.astype(np.float32)
    return weight @ squares, weight**2 @ np.square(squares, out=squares)


def _scaled(block: Block, scaling: Scaling) -> Block:
    return block._replace(scaling=scaling)


def _standardise(block: Block) -> Block:
    # Only a row without weight can lie so far out that its square overflows.
    block = block if block.weight.all() else block.select(np.flatnonzero(block.weight))
    return block._replace(inputs=block.design.to_array(np.float32), scaling=None)


def _thin(block: Block, scaling: Scaling, n_wanted: int) -> Block:
    """Keep each row with a probability that grows with its squared length, and reweight it.

    So the few rows of a rare category, which alone give it curvature, are all kept.
    """
    deviations = block.inputs - scaling.centre
    lengths = np.square(deviations, out=deviations) @ scaling.scale**-2
    chance = np.minimum(n_wanted * block.weight * (0.25 + 0.75 * lengths / len(scaling.scale)), 1)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(chance)) < chance)
    return block.select(kept)._replace(weight=block.weight[kept] / chance[kept])
