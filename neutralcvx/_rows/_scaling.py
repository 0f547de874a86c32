"""The centre and scale of each column."""

import numpy as np

from neutralcvx._rows._blocks import Block, Rows
from neutralcvx._rows._design import Scaling
from neutralcvx._typing import Array


def measure_columns(rows: Rows, ridge: float) -> Scaling:
    """Choose each column's centre and scale, in one pass that also finds missing values.

    The scale is sqrt(variance + ridge), so that every coordinate has about the same curvature.
    """
    # Moments around an actual row lose no precision to an offset, and are 0 for a constant column.
    anchor = rows.first_row()
    mean, mean_square = rows.sum(_moments, anchor)
    refuse_nonfinite(mean_square)
    variance = mean_square - mean**2
    varies = variance > 1e-14 * mean_square
    centre = mean if anchor is None else mean + anchor
    scale = np.where(varies, np.sqrt(np.abs(variance) + ridge), np.maximum(np.abs(centre), 1))
    has_offsets = bool((np.abs(centre) > 1e3 * scale).any())
    return Scaling(centre, scale, has_offsets, np.where(varies, variance, 0.0))


def refuse_nonfinite(column_sums: Array) -> None:
    """Raise if a sum over each column shows that X has a missing or infinite value."""
    columns = np.flatnonzero(~np.isfinite(column_sums))
    if len(columns):
        raise ValueError(
            f"Input X contains NaN, infinity or a value too large to square, in {len(columns)} "
            f"column(s) (the first at position {columns[0]}). Fill or drop those values."
        )


def _moments(block: Block, anchor: Array | None) -> tuple[Array, Array]:
    with np.errstate(invalid="ignore", over="ignore"):
        if anchor is None:
            X = block.inputs.astype(np.float64, copy=False)
            return block.weight @ X, block.weight @ X.power(2)
        deviations = block.inputs - anchor
        return block.weight @ deviations, block.weight @ np.square(deviations, out=deviations)
