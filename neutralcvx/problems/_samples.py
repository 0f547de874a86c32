"""Samples of the rows, for work that need not be exact: Hessians, scales and starting points.

They shape only the path to the optimum. Their seeds are fixed, so that it is repeatable.
"""

from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.problems._design import Scaling
from neutralcvx.problems._rows import Block, Rows, measure_columns, refuse_nonfinite

_ROWS_PER_COLUMN = 200
_LEAST_ROWS = 10_000
_PILOT_SHARE = 1 / 20
ENOUGH_ROWS = 200
"""So many rows pin a mean down to about 7%."""


class Survey(NamedTuple):
    """What a first look at the rows gives.

    Attributes
    ----------
    scaling : Scaling
    sketch : Rows or None
        Standardised float32 rows whose weighted sums estimate those of all rows.
    pilot : Rows or None
        A uniform sample, if there are very many rows and it is typical of every column.
    """

    scaling: Scaling
    sketch: Rows | None = None
    pilot: Rows | None = None


def survey(rows: Rows, ridge: float, *, with_samples: bool) -> Survey:
    """Check and scale the columns, and draw the samples. See `measure_columns` for `ridge`."""
    if not (with_samples and rows.are_dense_and_local):
        return Survey(measure_columns(rows, ridge)[0])
    n_rows = sum(len(block.weight) for block in rows.blocks)
    n_wanted = max(_ROWS_PER_COLUMN * rows.blocks[0].inputs.shape[1], _LEAST_ROWS)
    if n_rows >= 8 * n_wanted:
        found = _survey_by_pilot(rows, ridge, max(n_wanted / n_rows, _PILOT_SHARE))
        if found is not None:
            return found
    scaling = measure_columns(rows, ridge)[0]
    if n_rows <= 1.5 * n_wanted:
        return Survey(scaling, rows.map(_standardise, scaling))
    kept = Rows([_standardise(_thin(block, scaling, n_wanted), scaling) for block in rows.blocks])
    return Survey(scaling, Rows(kept.gather().split()))


def _survey_by_pilot(rows: Rows, ridge: float, share: float) -> Survey | None:
    """Spare two passes over the rows, unless some column's variance rests on a few of them."""
    generator = np.random.default_rng(0)
    picks = (np.flatnonzero(generator.random(len(b.weight)) < share) for b in rows.blocks)
    sample = Rows([b.select(p) for b, p in zip(rows.blocks, picks, strict=True)]).gather()
    if not sample.weight.any():
        return None
    refuse_nonfinite(rows.sum(_column_sums)[0])
    pilot = Rows(sample._replace(weight=sample.weight / sample.weight.sum()).split())
    scaling = measure_columns(pilot, ridge)[0]
    sketch = pilot.map(_standardise, scaling)
    variance, concentration = sketch.sum(_concentration)
    is_typical = (variance**2 > ENOUGH_ROWS * concentration).all()
    return Survey(scaling, sketch, pilot) if is_typical else None


def _column_sums(block: Block) -> tuple[Array]:
    with np.errstate(invalid="ignore", over="ignore"):
        return (np.ones(len(block.weight), dtype=block.inputs.dtype) @ block.inputs,)


def _concentration(block: Block) -> tuple[Array, Array]:
    """Σ s and Σ s², for each row's part s of a column's variance."""
    squares = np.square(block.inputs)
    weight = block.weight.astype(np.float32)
    return weight @ squares, weight**2 @ np.square(squares, out=squares)


def _standardise(block: Block, scaling: Scaling) -> Block:
    return block._replace(inputs=block.design(scaling).to_array(np.float32))


def _thin(block: Block, scaling: Scaling, n_wanted: int) -> Block:
    """Keep each row with a probability that grows with its squared length, and reweight it.

    So the few rows of a rare category, which alone give it curvature, are all kept.
    """
    deviations = block.inputs - scaling.centre
    lengths = np.square(deviations, out=deviations) @ scaling.scale**-2
    chance = np.minimum(n_wanted * block.weight * (0.25 + 0.75 * lengths / len(scaling.scale)), 1)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(chance)) < chance)
    return block.select(kept)._replace(weight=block.weight[kept] / chance[kept])
