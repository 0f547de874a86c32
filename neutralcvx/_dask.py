"""Recognising Dask arrays without importing Dask, and applying a function to their rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.exceptions import InputError


def is_dask(table: Any) -> bool:
    """Whether `table` is a Dask array. Other Dask collections are refused."""
    if not hasattr(table, "__dask_graph__"):
        return False
    if not hasattr(table, "chunks") or np.isnan(table.shape).any():
        raise InputError(
            "Of Dask's collections only arrays with known chunk sizes are taken. Call "
            ".to_dask_array(lengths=True) on a DataFrame, or .compute_chunk_sizes() on an array.",
            "X",
        )
    return True


def map_rows(function: Callable[[Array], Array], X: Any) -> Any:
    """`function` of each block of whole rows, as a lazy Dask array."""
    sample = function(np.zeros((1, X.shape[1])))
    X = X.rechunk({1: -1})
    return X.map_blocks(
        lambda rows: function(rows) if rows.shape[0] else sample[:0],
        chunks=(X.chunks[0], *sample.shape[1:]),
        drop_axis=1 if sample.ndim == 1 else None,
        meta=sample[:0],
    )
