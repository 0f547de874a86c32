"""The rows of an audit on Dask's workers, reduced there to a table of counts.

Rows share a cell if they agree in every label, in the root of every probability to a thousandth,
and in their chance of a label to 1%. A cell keeps its rows' means. So against observed groups every
rate is exact, and otherwise the mean of two probabilities' product is within 1e-6.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._dask import is_dask, like, on_partitions
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_aligned, check_weight_values, count_rows
from neutralcvx.exceptions import InputError
from neutralcvx.metrics import read_outcome
from neutralcvx.viewpoints import given_groups, read_label_proba

MAX_CELLS = 1_000_000


def count_cells(tables: dict[str, Table], kind: str) -> tuple[dict[str, Any], int]:
    """`audit`'s tables with a row for each cell, and the number of rows that have weight.

    Each cell's count is its `sample_weight`.
    """
    given = {name: table for name, table in tables.items() if table is not None}
    check_aligned("y_pred", given["y_pred"], **given)
    if not count_rows(given["y_pred"]):
        raise InputError("y_pred is empty.", "y_pred")
    sizes = next(table for table in given.values() if is_dask(table)).chunks[0]
    sums = on_partitions(partial(_count, list(given), kind), sizes, *given.values(), combine=_merge)
    cells = sums.index.to_frame(index=False)
    counts, n_rows = sums.pop("weight").to_numpy(), int(sums.pop("rows").sum())
    cells[sums.columns] = sums.to_numpy() / counts[:, None]
    found = {"sample_weight": counts}
    for name in given.keys() - found.keys():
        own = cells[[column for column in cells if column.rpartition(" ")[0] == name]]
        found[name] = like(given[name], own.to_numpy())
    return found, n_rows


def _count(names: list[str], kind: str, *tables: Array) -> pd.DataFrame:
    """For each cell of one partition, its weight and its weighted sums of probabilities."""
    given = dict(zip(names, tables, strict=True))
    weight = check_weight_values(given.pop("sample_weight", np.ones(len(tables[0]))))
    labels, proba = given.get("sensitive_features"), given.get("sensitive_proba")
    # These check the rows while an error can still name them.
    read_outcome(given.get("y_true"), given["y_pred"], kind)
    given_groups(labels if proba is None else None, proba, is_sparse=True)
    if "label_proba" in given:
        given["label_proba"] = read_label_proba(given["label_proba"], labels)

    grids = {"sensitive_proba": _by_root, "label_proba": lambda chance: 100 * np.log(chance)}
    grids |= {"y_pred": _by_root} if kind == "probabilities" else {}
    keys, sums = {}, {"weight": weight, "rows": np.sign(weight)}
    for name, table in given.items():
        for number, column in enumerate(table.reshape(len(table), -1).T):
            keys[key := f"{name} {number}"] = column
            if name in grids:
                column = column.astype(float)
                keys[key], sums[key] = np.floor(grids[name](column)), weight * column
    return _merge(pd.DataFrame(sums, pd.MultiIndex.from_frame(pd.DataFrame(keys)))[weight > 0])


def _by_root(proba: Array) -> Array:
    return 1000 * np.sqrt(proba.clip(0))


def _merge(*tables: pd.DataFrame) -> pd.DataFrame:
    rows = pd.concat(tables)
    sums = rows.groupby(level=rows.index.names, dropna=False, sort=False).sum(min_count=1)
    if len(sums) > MAX_CELLS:
        raise InputError(
            f"On Dask arrays an audit counts alike rows, and these differ in over {MAX_CELLS:,} "
            "ways. Round the probabilities, merge small groups, or audit a sample in memory.",
            "sensitive_proba" if "sensitive_proba 0" in sums else "y_pred",
        )
    return sums
