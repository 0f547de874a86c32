"""The rows of an audit on Dask's workers, reduced there to a table of counts.

Rows share a cell if they agree in every label, and in every probability to a thousandth. A cell
keeps its rows' mean probabilities. So the rates of decisions, and those of observed groups, are
exact, and a mean of two probabilities' product is within 2.5e-7.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._dask import is_dask, on_partitions
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_aligned, check_weight_values
from neutralcvx.exceptions import InputError

MAX_CELLS = 1_000_000
_STEPS = 1000


def count_cells(tables: dict[str, Table], rounded: set[str]) -> dict[str, Any]:
    """Some of `audit`'s tables with a row for each cell, and with its count as `sample_weight`.

    The tables named in `rounded` hold probabilities.
    """
    given = {name: table for name, table in tables.items() if table is not None}
    check_aligned("y_pred", given["y_pred"], **given)
    sizes = next(table for table in given.values() if is_dask(table)).chunks[0]
    count = partial(_count, list(given), rounded)
    sums = on_partitions(count, sizes, *given.values(), combine=_merge)
    counts = sums.pop("sample_weight").to_numpy()
    keys, found = sums.index.to_frame(index=False), {"sample_weight": counts}
    for name in given.keys() - {"sample_weight"}:
        own = [column for column in keys if column.rpartition(" ")[0] == name]
        table = (
            sums[own].reset_index(drop=True).div(counts, axis=0) if name in rounded else keys[own]
        )
        table.columns = getattr(given[name], "columns", range(len(own)))
        found[name] = table if hasattr(given[name], "columns") else table.to_numpy()
        found[name] = found[name] if np.ndim(given[name]) == 2 else table[0].to_numpy()
    return found


def _count(names: list[str], rounded: set[str], *tables: Array) -> pd.DataFrame:
    """For each cell of one partition, its weight and its weighted sums of probabilities."""
    given = dict(zip(names, tables, strict=True))
    weight = check_weight_values(given.pop("sample_weight", np.ones(len(tables[0]))))
    keys, sums = {}, {"sample_weight": weight}
    for name, table in given.items():
        for number, column in enumerate(table.reshape(len(table), -1).T):
            keys[f"{name} {number}"] = np.floor(_STEPS * column) if name in rounded else column
            if name in rounded:
                sums[f"{name} {number}"] = weight * column
    return _merge(pd.DataFrame(sums, pd.MultiIndex.from_frame(pd.DataFrame(keys)))[weight > 0])


def _merge(*tables: pd.DataFrame) -> pd.DataFrame:
    rows = pd.concat(tables)
    sums = rows.groupby(level=rows.index.names, dropna=False, sort=False).sum(min_count=1)
    if len(sums) > MAX_CELLS:
        raise InputError(
            f"On Dask arrays an audit counts alike rows, and these differ in over {MAX_CELLS:,} "
            "ways. Merge small groups, or audit a sample of the rows in memory.",
            "y_pred",
        )
    return sums
