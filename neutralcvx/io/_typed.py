"""Formats that store their columns' names and types: Stata, ARFF, and the frames of Parquet."""

import io
import re

import pandas as pd

from neutralcvx.io._cells import TEXT, as_text, is_stored_number
from neutralcvx.io._layout import with_names
from neutralcvx.io._limits import check_width


def as_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame with its rows numbered from 1, in which all but numbers and binary data is text."""
    check_width(frame.shape[1])
    columns = {i: _stored(column).array for i, (_, column) in enumerate(frame.items())}
    cells = pd.DataFrame(columns, index=pd.RangeIndex(1, len(frame) + 1), copy=False)
    return with_names(cells, list(frame.columns))


def _stored(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "iuf":
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):  # Stata may label only some of its numbers
        is_mixed = any(map(is_stored_number, column.cat.categories))
    else:
        is_mixed = column.dtype == object and any(map(is_stored_number, column.dropna().to_numpy()))
    if is_mixed:
        return column.astype(object).where(column.notna(), "")
    try:
        return column.astype(TEXT).fillna("")
    except UnicodeDecodeError:
        return column.astype(object).where(column.notna(), b"")


def read_stata(content: bytes) -> pd.DataFrame:
    """A .dta file, with its value labels in the place of their codes."""
    return as_cells(pd.read_stata(io.BytesIO(content)))


def read_arff(text: str) -> pd.DataFrame:
    """An ARFF file, whose nominal attributes are categories even if they are written as numbers."""
    from scipy.io import arff  # slow to import, and seldom needed

    try:
        records, _ = arff.loadarff(io.StringIO(text, newline=None))
    except (NotImplementedError, ValueError, IndexError, StopIteration, arff.ArffError) as error:
        raise ValueError(
            f"it is ARFF that SciPy cannot read ({error}). Text attributes, sparse rows, labels "
            "that are not ASCII and rows that are quoted unlike the first need a CSV file."
        ) from error
    frame = pd.DataFrame(records)
    _check_arff_rows(text, frame.shape[1])
    cells = as_cells(frame)
    for name, attribute in zip(cells.columns, frame.columns, strict=True):
        if records.dtype[attribute].kind == "S":
            labels = as_text(pd.Series(records[attribute].astype(str), index=cells.index))
            cells[name] = labels.replace("?", "").astype("category")
    return cells


def _check_arff_rows(text: str, width: int) -> None:
    """Refuse a row with too many fields, which SciPy would cut short."""
    body = re.split(r"(?im)^\s*@data", text, maxsplit=1)[-1]
    bare = re.sub(r"""'[^'\n]*'|"[^"\n]*"|%.*""", "", body).splitlines()
    rows = (line.rstrip(", \t") for line in bare if "," in line)
    for number, row in enumerate(rows, 1):
        if row.count(",") >= width:
            raise ValueError(f"row {number} has more fields than the {width} attributes.")
