"""The centre and scale of each column, and the columns whose scale a few far cells have set."""

from typing import Any

import numpy as np
from scipy import sparse

from neutralcvx._rows._blocks import Block, Rows
from neutralcvx._rows._design import FAR, FarColumns, Scaling
from neutralcvx._typing import Array
from neutralcvx.exceptions import InputError

_N_GAPS = 64  # from all blocks together
_N_VALUES = 256  # of a column, from each block


def measure_columns(rows: Rows, ridge: float) -> Scaling:
    """Choose each column's centre and scale, in one pass that also finds missing values.

    The scale is sqrt(variance + ridge), so that every coordinate has about the same curvature.
    Only columns that may have far cells take a second pass.
    """
    # Moments around an actual row lose no precision to an offset, and are 0 for a constant column.
    anchor = rows.first_row()
    mean, mean_square, gaps, has_classes = rows.sum(_moments, anchor)
    _refuse_nonfinite(mean_square)
    variance = mean_square - mean**2
    varies = variance > 1e-14 * mean_square
    centre = mean if anchor is None else mean + anchor
    scale = np.where(varies, np.sqrt(np.abs(variance) + ridge), np.maximum(np.abs(centre), 1))

    # A column in which no gap was seen is cleared only by having the moments of an indicator.
    gap, is_indicator = gaps.values, np.isclose(mean_square, np.abs(mean), atol=0)
    is_suspect = np.where(gap < np.inf, variance > FAR**2 * (gap**2 + ridge), ~is_indicator)
    far = _find_far(rows, np.flatnonzero(is_suspect & (variance > FAR**2 * ridge)), ridge)
    if far is not None and has_classes:  # a regression's intercept is defined by the means
        # Taking off the mean would round the other cells away.
        centre[far.columns] = far.middle
    has_offsets = bool((np.abs(centre) > 1e3 * scale).any())
    return Scaling(centre, scale, has_offsets, np.where(varies, variance, 0.0), far)


def _refuse_nonfinite(column_sums: Array) -> None:
    columns = np.flatnonzero(~np.isfinite(column_sums))
    if len(columns):
        raise InputError(
            f"Input X contains NaN, infinity or a value too large to square, in {len(columns)} "
            f"column(s) (the first at position {columns[0]}). Fill or drop those values.",
            "X",
        )


class _Least:
    """Numbers whose `+` is the minimum, so that a sum over the blocks keeps the least."""

    def __init__(self, values: Array) -> None:
        self.values = values

    def __add__(self, other: "_Least") -> "_Least":
        return _Least(np.minimum(self.values, other.values))


def _moments(block: Block, anchor: Array | None) -> tuple[Array, Array, _Least, bool]:
    with np.errstate(invalid="ignore", over="ignore"):
        if anchor is None:
            deviations = block.inputs.astype(np.float64, copy=False)
            mean, squares = block.weight @ deviations, deviations.power(2)
        else:
            deviations = block.inputs - anchor
            mean, squares = block.weight @ deviations, np.square(deviations, out=deviations)
        return mean, block.weight @ squares, _Least(_gaps(block)), block.target.dtype.kind != "f"


def _gaps(block: Block) -> Array:
    """The least difference above 0 among some cells of each column, or ∞."""
    X, size = block.inputs, max(int(_N_GAPS * block.weight.sum()), 4)
    sample = X[:: max(X.shape[0] // size, 1)]
    if not sparse.issparse(X):
        gaps = np.abs(np.diff(sample.astype(np.float64), axis=0))
        return gaps.min(axis=0, where=gaps > 0, initial=np.inf)
    least = np.full(X.shape[1], np.inf)
    for gaps in X, sample[1:] - sample[:-1]:
        np.minimum.at(least, gaps.indices, np.where(gaps.data, np.abs(gaps.data), np.inf))
    return least


def _find_far(rows: Rows, suspects: Array, ridge: float) -> FarColumns | None:
    """The suspect columns with cells far from the closest quarter of their distinct values.

    A median of the rows would not do: most rows may hold a 0, or a code for "unknown".
    """
    found = []
    blocks = rows.sum(_distinct_values, suspects)[0] if len(suspects) else []
    for column, *parts in zip(suspects, *blocks, strict=True):
        values = np.unique(np.hstack(parts))
        # Values that differ only by rounding are one.
        values = values[np.diff(values, prepend=-np.inf) > 1e-14 * np.abs(values)]
        if len(values) > 2:
            size = max(len(values) // 4, 1)
            widths = values[size:] - values[:-size]
            middle, spread = values[widths.argmin() + size // 2], np.hypot(widths.min(), ridge**0.5)
            if np.abs(values - middle).max() > FAR * spread:
                found.append((column, middle, spread))
    if not found:
        return None
    columns, middles, spreads = map(np.array, zip(*found, strict=True))
    return FarColumns(columns, middles, spreads, ridge)


def _distinct_values(block: Block, columns: Array) -> tuple[list[list[Array]]]:
    """Evenly ranked values of each column, with its least and largest."""
    X: Any = block.inputs[:, columns][block.weight > 0]
    if sparse.issparse(X):
        stored = np.split((X := X.tocsc()).data, X.indptr[1:-1])
        X = [np.append(own, [0] * (len(own) < X.shape[0])) for own in stored]
    else:
        X = X.T
    distinct = [np.unique(own).astype(np.float64) for own in X]
    return ([[np.append(own[:: len(own) // _N_VALUES + 1], own[-1:]) for own in distinct]],)
