"""Which columns of a table are inputs, and whether each holds numbers or categories."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io import UserTable, count, quote

_CODE_WORDS = {"id", "nbr", "code", "zip", "zipcode", "postcode", "ssn", "phone", "uuid"}
_NAME_WORDS = {"name", "firstname", "lastname", "surname", "email", "id", "nbr", "ssn", "phone"}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"\s*(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(?:19|20)\d\d[-/]\d\d?\s*$|\d\d?:\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d\d|{_MONTH}[-. ]+(?:\d\d?,? )?\d{{4}})"
)
_CODE = r"\s*[A-Za-z]{1,2}\d[\w.]*\s*"
_FEW_VALUES = 20
_STRAY_SHARE = 0.1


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
        raise ValueError(f"--numeric and --categorical both name {quote(sorted(both))}.")
    columns, reasons = {}, {}
    for name in table.columns:
        values: Array | pd.Categorical | str
        if name in left_out:
            values = left_out[name]
        elif name in numeric:
            values = table.numbers(name)
        elif name in categorical:
            values = table.labels(name)
        else:
            values = _infer(table, name)
        if isinstance(values, str):
            reasons[name] = values
        elif pd.Series(values).nunique() < 2:
            reasons[name] = "the same in every row"
        else:
            columns[name] = values
    if not columns:
        why = "; ".join(f"{quote([name])}: {reason}" for name, reason in list(reasons.items())[:8])
        raise ValueError(
            f"No column is left as an input ({why}). Declare one with --numeric or --categorical."
        )
    return Inputs(pd.DataFrame(columns), reasons)


def _infer(table: UserTable, name: str) -> Array | pd.Categorical | str:
    """A column's numbers, its categories, or the reason to leave it out."""
    numbers, is_text = table.reading(name)
    present = numbers[~np.isnan(numbers)]
    is_whole = bool((present % 1 == 0).all())
    if len(present) and is_whole and _looks_like_codes(table, name):
        return _categories(table, name)
    if not is_text.any():
        if len(np.unique(present)) < 2:
            return table.labels(name)  # such as 1 or nothing, or the labels NA and None
        return "a running number" if is_whole and _is_running(present) else numbers

    strays = table.cells[name][is_text].astype(str)
    text_share = is_text.sum() / (is_text.sum() + len(present))
    if text_share > 0.75 or (strays.nunique() > 2 and strays.str.fullmatch(_CODE).all()):
        return _categories(table, name)
    has_many_numbers = len(np.unique(present)) > _FEW_VALUES
    if text_share <= (_STRAY_SHARE if has_many_numbers else _STRAY_SHARE / 5) or len(strays) == 1:
        raise ValueError(
            f"Column {name!r} holds numbers, but has {quote(strays.unique(), 3)} in "
            f"{table.where(is_text)}. Correct the file, name a value that stands for an empty "
            "cell with --missing, or pass the column to --categorical or --ignore."
        )
    outcome = "left out" if has_many_numbers else "read as categories"
    warn(
        f"Column {name!r} mixes numbers with text such as {quote(strays.unique()[:2])}, so it is "
        f"{outcome}. If that text stands for an empty cell, name it with --missing."
    )
    return "numbers mixed with text" if has_many_numbers else table.labels(name)


def _looks_like_codes(table: UserTable, name: str) -> bool:
    """Whether whole numbers are codes, by the column's name or by leading zeros."""
    if _last_word(name) in _CODE_WORDS:
        return True
    cells = table.cells[name]
    return cells.dtype.kind not in "iuf" and bool(cells.str.match(r"\s*0\d+\s*$").any())


def _is_running(numbers: Array) -> bool:
    """Whether whole numbers count the rows: all distinct, and in order or with few gaps."""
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
    rows_per_value = 10 if _last_word(name) in _NAME_WORDS and n_values > _FEW_VALUES else 2
    if n_values > _FEW_VALUES / 2 and n_values * rows_per_value > uses.sum():
        return "an ID, a name or free text"
    labels = table.labels(name)
    if (n_merged := len(texts) - len(labels.categories)) and not table.missing:
        warn(
            f"Column {name!r}: merged {count(n_merged, 'spelling')} with others that differ only "
            "in letter case or spacing."
        )
    return labels


def _last_word(name: str) -> str:
    """The last word of a name such as patient_id, PatientID or "Patient id"."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return words[-1].lower() if words else ""
