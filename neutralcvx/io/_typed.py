"""Formats that store their columns' names and types: Stata, ARFF, and the frames of Parquet."""

import io

import arff
import pandas as pd

from neutralcvx.io._cells import TEXT, as_stored, is_stored_number
from neutralcvx.io._layout import with_names
from neutralcvx.io._limits import CELL_BYTES, check_size, check_width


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
        cells = column.astype(object).where(column.notna(), "")
        return pd.Series(list(map(as_stored, cells)), dtype=object)
    try:
        return column.astype(TEXT).fillna("")
    except UnicodeDecodeError:
        return column.astype(object).where(column.notna(), b"")


def read_stata(content: bytes) -> pd.DataFrame:
    """A .dta file, with its value labels in the place of their codes."""
    frame = _stata_frame(content, convert_dates=True)
    if len(dates := frame.select_dtypes("datetime").columns):
        raw = _stata_frame(content, convert_dates=False)
        for name in dates:  # pandas makes a date of a year too
            if (frame[name].dt.year == raw[name])[raw[name].notna()].all():
                frame[name] = raw[name]
    return as_cells(frame)


def _stata_frame(content: bytes, *, convert_dates: bool) -> pd.DataFrame:
    with pd.read_stata(io.BytesIO(content), convert_dates=convert_dates, iterator=True) as reader:
        # pandas refuses two codes with one label. Trailing spaces part them, and change no label.
        for labels in reader.value_labels().values():
            seen = set()
            for code in labels:
                while labels[code] in seen:
                    labels[code] += " "
                seen.add(labels[code])
        return reader.read()


def read_arff(text: str) -> pd.DataFrame:
    """An ARFF file, whose nominal attributes are categories even if they are written as numbers."""
    lines = text.splitlines()
    width = text.lower().count("@attribute")  # a sparse row lists only some of its cells
    check_size(CELL_BYTES * width * len(lines))
    document = arff.load(lines)
    names, kinds = zip(*document["attributes"], strict=True)
    cells = as_cells(pd.DataFrame(document["data"], columns=names))
    nominal = (name for name, kind in zip(cells, kinds, strict=True) if isinstance(kind, list))
    return cells.astype(dict.fromkeys(nominal, "category"))
