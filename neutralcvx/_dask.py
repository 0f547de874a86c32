"""Recognising Dask arrays without importing Dask, and applying functions to their rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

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


def partitions(sizes: tuple[int, ...], *tables: Table) -> list[tuple[Any, ...]]:
    """For each partition that has rows, its delayed part of every table."""
    parts = (in_partitions(table, sizes).to_delayed().ravel() for table in tables)
    return [own for size, own in zip(sizes, zip(*parts, strict=True), strict=True) if size]


def on_partitions(
    function: Callable[..., Any], sizes: tuple[int, ...], *tables: Table, combine: Any = None
) -> Any:
    """The list of `function(*parts)` for each partition, or what `combine(*some)` makes of it."""
    import dask

    tasks = [dask.delayed(function, pure=False)(*own) for own in partitions(sizes, *tables)]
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
