"""Which columns of a table are inputs, and whether each holds numbers or categories."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io import UserTable, count, key, quote
from neutralcvx.tables._far_numbers import warn_of_far_numbers

_NO_NAME = ("Unnamed: 0", "...1", "__index_level_", "__null_dask_index__")
"""How pandas, R and Dask begin the name of an index that had none."""

_NAMELESS = re.compile(r"column \d+")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"\s*(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(?:19|20)\d\d[-/]\d\d?\s*$|\d\d?:\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d\d|{_MONTH}[-. ]+(?:\d\d?,? )?\d{{4}})"
)
_CODE = r"\s*[A-Za-z]{1,2}\d[\w.]*\s*"
_FEW_VALUES = 20
_LONGEST_LABEL = 2**17
_STRAY_SHARE = 0.02


@dataclass
class Inputs:
    """The inputs of a model, and an account of the other columns.

    Attributes
    ----------
    frame : DataFrame
        Numbers with NaN for missing cells, and categories.
    left_out : dict of column to reason
    """

    frame: pd.DataFrame
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def numeric(self) -> list[str]:
        """The columns of numbers."""
        return list(self.frame.select_dtypes("number").columns)

    @property
    def categorical(self) -> list[str]:
        """The columns of categories."""
        return list(self.frame.select_dtypes("category").columns)

    @property
    def filled(self) -> dict[str, int]:
        """The number of missing cells in each column of numbers that has any."""
        return {str(name): int(n) for name, n in self.frame.isna().sum().items() if n}


def read_inputs(
    table: UserTable,
    *,
    left_out: dict[str, str],
    numeric: Collection[str] = (),
    categorical: Collection[str] = (),
) -> Inputs:
    """Read every column that is not `left_out`, as the kind that it is declared or seems to be."""
    if both := set(numeric) & set(categorical):
        raise ValueError(
            f"{option.numeric} and {option.categorical} both name {quote(sorted(both))}."
        )

    def read(name: str) -> Array | pd.Categorical | str:
        if name in left_out:
            return left_out[name]
        if name in numeric:
            return table.numbers(name)
        return table.labels(name) if name in categorical else _infer(table, name)

    columns, reasons = {}, {}
    for name, values in table.each(table.columns, read).items():
        if isinstance(values, str):
            reasons[name] = values
        elif pd.Series(values).nunique() < 2:
            reasons[name] = "the same in every row"
        else:
            columns[name] = values
            if isinstance(values, np.ndarray):
                warn_of_far_numbers(name, values)
    if not columns:
        why = "; ".join(f"{quote([name])}: {reason}" for name, reason in list(reasons.items())[:8])
        raise ValueError(
            f"No column is left as an input ({why}). Declare one with {option.numeric} or "
            f"{option.categorical}."
        )
    return Inputs(pd.DataFrame(columns), reasons)


def _infer(table: UserTable, name: str) -> Array | pd.Categorical | str:
    """A column's numbers, its categories, or the reason to leave it out."""
    if (copies := table.cells[name]).ndim > 1:  # their name is no matter if none is an input
        alone = (replace(table, cells=copies.iloc[:, [i]]) for i in range(copies.shape[1]))
        if all(isinstance(_infer(one, name), str) for one in alone):
            return "a repeated name, over no input"
    cells = table.column(name)
    if pd.api.types.infer_dtype(cells) == "bytes":
        return "binary data"
    if cells.dtype.kind not in "iuf" and table.distinct(name)[1].str.len().max() > _LONGEST_LABEL:
        return "very long text"
    if isinstance(cells.dtype, pd.CategoricalDtype):  # the file declares it so
        return _categories(table, name)
    numbers, is_text = table.reading(name)
    present = numbers[~np.isnan(numbers)]
    is_whole = len(present) > 0 and bool((present % 1 == 0).all())
    if is_whole and not is_text.any() and _has_no_name(table, name):
        return "a saved index"
    if is_whole and _has_leading_zeros(table, name):
        return _categories(table, name)
    if not is_text.any():
        if len(np.unique(present)) < 2:
            return table.labels(name)  # such as 1 or nothing, or the labels NA and None
        if is_whole and _may_count_rows(present):
            warn(
                f"Column {name!r} is an input, and its whole numbers all differ. If they only "
                f"number the rows, pass it to {option.ignore}; if they are a quantity, to "
                f"{option.numeric}."
            )
        return numbers

    strays = cells[is_text].astype(str)
    text_share = is_text.sum() / (is_text.sum() + len(present))
    if text_share > 0.75 or (strays.nunique() > 2 and strays.str.fullmatch(_CODE).all()):
        return _categories(table, name)
    if len(np.unique(present)) > _FEW_VALUES or text_share <= _STRAY_SHARE or len(strays) == 1:
        raise ValueError(
            f"Column {name!r} holds numbers, but has {quote(strays.unique(), 3)} in "
            f"{table.where(is_text)}. Correct the file, name a value that stands for an empty "
            f"cell with {option.missing}, or pass the column to {option.categorical} or "
            f"{option.ignore}."
        )
    warn(
        f"Column {name!r} mixes numbers with text such as {quote(strays.unique()[:2])}, so it is "
        "read as categories. If that text stands for an empty cell, name it with "
        f"{option.missing}."
    )
    return table.labels(name)


def _has_no_name(table: UserTable, name: str) -> bool:
    """Whether a column is named as an index is. Of a table with no names at all, none is."""
    first, *others = table.columns
    is_blank = name == first and _NAMELESS.fullmatch(name) is not None
    return name.startswith(_NO_NAME) or (is_blank and not any(map(_NAMELESS.fullmatch, others[:1])))


def _has_leading_zeros(table: UserTable, name: str) -> bool:
    is_stored = table.column(name).dtype.kind in "iuf"
    return not is_stored and bool(table.distinct(name)[1].str.match(r"\s*0\d+\s*$").any())


def _may_count_rows(numbers: Array) -> bool:
    """Whether whole numbers all differ, and either rise or fill most of their range."""
    if len(numbers) <= _FEW_VALUES or len(np.unique(numbers)) < len(numbers):
        return False
    return bool(np.ptp(numbers) < 2 * len(numbers) or (np.diff(numbers) > 0).all())


def _categories(table: UserTable, name: str) -> pd.Categorical | str:
    """A column's labels, unless they are dates or say who a row is rather than what it is like."""
    codes, texts = table.distinct(name)
    uses = np.bincount(codes) * (texts.str.strip() != "").to_numpy(dtype=bool)
    if uses[texts.str.lower().str.match(_DATE).to_numpy(dtype=bool)].sum() > 0.8 * uses.sum():
        return "dates or times"
    n_values = np.count_nonzero(uses)
    if n_values > _FEW_VALUES / 2 and 2 * n_values > uses.sum():
        return "an ID, a name or free text"
    labels = table.labels(name)
    if (n_merged := len(texts) - len(labels.categories)) and not table.missing:
        warn(
            f"Column {name!r}: merged {count(n_merged, 'spelling')} with others that differ only "
            "in letter case or spacing."
        )
    known = {key(label) for label in labels.categories} - {""}
    if dotted := [one for one in labels.categories if one[-1:] == "." and key(one[:-1]) in known]:
        warn(
            f"Column {name!r} has {quote(dotted, 3)} both with and without the full stop, as "
            "categories of their own. If they are the same, correct the file."
        )
    return labels
