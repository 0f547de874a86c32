"""Which columns of a table are inputs, and whether each holds numbers or categories."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io import UserTable, count, key, quote
from neutralcvx.tables._far_numbers import warn_of_far_numbers

_CODE_WORDS = {"id", "nbr", "code", "zip", "zipcode", "postcode", "ssn", "phone", "uuid"}
_NAME_WORDS = {"name", "firstname", "lastname", "surname", "email", "id", "nbr", "ssn", "phone"}
# Other words, as in price_tract, name a quantity that was measured in the place.
_WHOSE = "census|us|state|county|derived|home|work|property|branch|applicant|borrower|customer"
_PLACE = re.compile(
    rf"(?:(?:{_WHOSE}) )*"
    r"(?:zcta(?: ce)?|tract(?:ce)?|block ?group|geoid|fips|(?:state|county)fp|puma|cbsa|plz"
    r"|msa(?: md)?|pincode|postal(?:code)?|(?:postal|postcode|zip) (?:area|district|sector))"
    r"(?: (?:number|num|no|fips|geoid|state|county|tract))?"
)
_INDEX = re.compile(r"Unnamed: 0(?:\.\d+)*|\.\.\.1|__index_level_\d+__|__null_dask_index__")
_NAMELESS = re.compile(r"column \d+")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"\s*(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(?:19|20)\d\d[-/]\d\d?\s*$|\d\d?:\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d\d|{_MONTH}[-. ]+(?:\d\d?,? )?\d{{4}})"
)
_CODE = r"\s*[A-Za-z]{1,2}\d[\w.]*\s*"
_FEW_VALUES = 20
_SHORTEST_PLACE = 101
"""Smaller numbers, as in age_msa and minority_tract, are ages and percentages."""

_LONGEST_LABEL = 2**17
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
            f"No column is left as an input ({why}). Declare one with --numeric or --categorical."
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
    is_whole = bool((present % 1 == 0).all())
    if len(present) and is_whole and not is_text.any() and _is_saved_index(table, name, present):
        return "a saved index"
    if len(present) and _looks_like_codes(table, name, is_whole=is_whole):
        return _categories(table, name)
    if not is_text.any():
        if len(np.unique(present)) < 2:
            return table.labels(name)  # such as 1 or nothing, or the labels NA and None
        if is_whole:
            if _is_running(present):
                return "a running number"
            _warn_unless_quantity(name, present)
        return numbers

    strays = cells[is_text].astype(str)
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


def _warn_unless_quantity(name: str, numbers: Array) -> None:
    """Warn about whole numbers that are read as a quantity, but may number rows or places."""
    if len(numbers) > _FEW_VALUES and (np.diff(numbers) > 0).all():
        warn(
            f"Column {name!r} rises with every row, and is an input. If it only numbers the "
            "rows, pass it to --ignore; if it is a quantity, to --numeric."
        )
    words = _words(name)
    ends_in_place = any(_PLACE.fullmatch(" ".join(words[i:])) for i in range(len(words)))
    is_long = numbers.max() >= _SHORTEST_PLACE and numbers.min() >= 0
    if "fips" in words or (ends_in_place and is_long):
        warn(
            f"Column {name!r} is read as a quantity. If it is one, pass it to --numeric; if it "
            "holds the codes of places, to --categorical."
        )


def _is_saved_index(table: UserTable, name: str, numbers: Array) -> bool:
    """Whether whole numbers bear a name that pandas, R or Dask gives to the labels of rows."""
    if name in ("index", "level_0"):  # which may also name a quantity
        return len(np.unique(numbers)) == len(numbers)
    if _NAMELESS.fullmatch(name):
        first, *others = table.columns
        return name == first and not any(map(_NAMELESS.fullmatch, others[:1]))
    return _INDEX.fullmatch(name) is not None


def _looks_like_codes(table: UserTable, name: str, *, is_whole: bool) -> bool:
    """Whether numbers are codes, by the column's name or by leading zeros."""
    words = _words(name)
    if _PLACE.fullmatch(" ".join(words)):
        return is_whole or words[0] in ("census", "tract")  # a tract may be written 9501.02
    if not is_whole:
        return False
    if _CODE_WORDS.intersection(words[-1:]):
        return True
    return table.column(name).dtype.kind not in "iuf" and bool(
        table.distinct(name)[1].str.match(r"\s*0\d+\s*$").any()
    )


def _is_running(numbers: Array) -> bool:
    """Whether whole numbers count the rows: all distinct, and with few gaps, in any order."""
    if len(numbers) <= _FEW_VALUES or len(np.unique(numbers)) < len(numbers):
        return False
    return bool(np.ptp(numbers) < 2 * len(numbers))


def _categories(table: UserTable, name: str) -> pd.Categorical | str:
    """A column's labels, unless they are dates or say who a row is rather than what it is like."""
    codes, texts = table.distinct(name)
    uses = np.bincount(codes) * (texts.str.strip() != "").to_numpy(dtype=bool)
    if uses[texts.str.lower().str.match(_DATE).to_numpy(dtype=bool)].sum() > 0.8 * uses.sum():
        return "dates or times"
    n_values = np.count_nonzero(uses)
    is_named = bool(_NAME_WORDS.intersection(_words(name)[-1:]))
    rows_per_value = 10 if is_named and n_values > _FEW_VALUES else 2
    if n_values > _FEW_VALUES / 2 and n_values * rows_per_value > uses.sum():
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


def _words(name: str) -> list[str]:
    """The words of a name such as patient_id, PatientID or "Patient id", in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
