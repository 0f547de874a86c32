"""Recognising Dask arrays without importing Dask, and applying functions to their rows."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._typing import Array, Table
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


def in_partitions(table: Table, sizes: tuple[int, ...]) -> Any:
    """Any table as a Dask array whose chunks are whole rows, in these numbers."""
    import dask.array as da  # which is optional

    if not is_dask(table):
        table = np.asarray(table, dtype=object if isinstance(table, list) else None)
        table = da.from_array(table, chunks=(sizes, *table.shape[1:]), name=False)
    return table.rechunk((sizes, *table.shape[1:]))


def row_numbers(sizes: tuple[int, ...]) -> Any:
    """0, 1, 2, ... in partitions."""
    import dask.array as da

    return da.arange(sum(sizes), chunks=(sizes,))


def like(original: Table, rows: Array) -> Table:
    """Some rows that were gathered from a table, with its dimensions, names and dtypes."""
    rows = rows.reshape(len(rows), *np.shape(original)[1:])
    if isinstance(original, pd.DataFrame):
        return pd.DataFrame(rows, columns=original.columns).astype(original.dtypes)
    is_pandas = isinstance(original, pd.Series | pd.Categorical)
    return pd.Series(rows).astype(original.dtype) if is_pandas else rows


def tasks_for(function: Callable[..., Any], sizes: tuple[int, ...], *tables: Table) -> list[Any]:
    """The delayed `function(*parts)` of each partition that has rows."""
    import dask

    call = dask.delayed(partial(_naming_rows, function), pure=False)
    parts = (in_partitions(table, sizes).to_delayed().ravel() for table in tables)
    each = zip(accumulate(sizes, initial=0), sizes, *parts, strict=False)
    return [call(start, *own) for start, size, *own in each if size]


def _naming_rows(function: Callable[..., Any], start: int, *parts: Any) -> Any:
    try:
        return function(*parts)
    except ValueError as error:
        message = f"In the chunk that starts at row {start}: {error}"
        rows = start + np.array(getattr(error, "rows", ()), int)
        raise InputError(message, getattr(error, "parameter", None), rows) from None


def on_partitions(
    function: Callable[..., Any], sizes: tuple[int, ...], *tables: Table, combine: Any = None
) -> Any:
    """The results of `tasks_for`, or what `combine(*some)` makes of them on the workers."""
    import dask

    tasks = tasks_for(function, sizes, *tables)
    while combine and len(tasks) > 1:
        tasks = [dask.delayed(combine)(*tasks[i : i + 8]) for i in range(0, len(tasks), 8)]
    found = dask.compute(*tasks)
    return found[0] if combine else found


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
