"""Where the table is among a file's rows: its header, its names, and the padding around it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io._cells import (
    NO_NUMBER,
    as_text,
    count,
    is_number,
    key,
    plain_digits,
    quote,
    tidy,
)

PREVIEW_ROWS = 50
_ROWS_COMPARED = 1000

_DASHES = {"-", "--", "–", "—"}  # the unit of a pure number
_TOTALS = ("total", "totals", "total:", "grand total", "sum")

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Layout:
    """What the user has said about the top of a text file or a worksheet."""

    has_header: bool
    skip_rows: int | None

    def find_start(self, rows: Rows) -> int:
        """The position of the header, or without one of the first row, after any `skip_rows`."""
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
        if not any(filled):
            raise ValueError("it is empty.")
        if self.skip_rows is not None:
            start = int(np.argmax(np.array(filled) > 0))
        elif self.has_header:
            start = _find_header(rows, filled)
        else:  # a row of data may be mostly empty, but it has all its fields
            width = max(len(row) for row, n in zip(rows, filled, strict=True) if n)
            start = next(i for i, row in enumerate(rows) if filled[i] and 2 * len(row) > width)
        if titles := [cell for row in rows[:start] for cell in row if cell.strip()]:
            top = "header" if self.has_header else "table"
            warn(f"Skipped {count(start, 'row')} above the {top}: {quote(titles, 2)}.")
        return start

    def name(self, cells: pd.DataFrame, header: Sequence[str]) -> pd.DataFrame:
        """Name columns that are labelled by position, by the `header` if there is one."""
        if not self.has_header:
            return cells.set_axis([str(position + 1) for position in cells.columns], axis=1)
        header = [header[position] for position in cells.columns]
        cells = _without_further_headers(cells, header)
        _check_first_row(cells)
        return with_names(cells, header)


def _find_header(rows: Rows, filled: list[int]) -> int:
    """The position of the first row that is filled like the table below it."""
    needed = max(max(filled) // 2 + 1, min(max(filled), 3))
    # A table that was saved with its index has no name for the first column.
    unnamed = [n > 1 and not row[0].strip() for n, row in zip(filled, rows, strict=True)]
    start = int(np.argmax(np.add(filled, unnamed) >= needed))
    # R leaves out the separator too, so that two names over three fields look like a title.
    is_short = start > 0 and filled[start - 1] == len(rows[start - 1]) == len(rows[start]) - 1 > 1
    is_numbered = "".join(rows[start][:1]).isdecimal()
    return start - 1 if is_short and is_numbered else start


def _check_first_row(cells: pd.DataFrame) -> None:
    """Refuse a first row of units: of dashes alone, or with text where only numbers follow."""
    typed = [str(cell).strip() for cell in cells.head(1).to_numpy().ravel() if str(cell).strip()]
    if not typed or cells.shape[1] == 1 or any(map(is_number, typed)):
        return
    if _DASHES.issuperset(typed) or _has_units(cells.head(_ROWS_COMPARED)):
        raise ValueError(
            f"row {cells.index[0]} has no number, and no label that other rows have: "
            f"{quote(typed)}. If it holds units or a second header, delete it."
        )


def _has_units(cells: pd.DataFrame) -> bool:
    """Whether the first row shares no cell with the others, and has text above some numbers."""
    is_found = False
    for _, column in cells.items():
        first, *others = plain_digits(as_text(column)).str.removesuffix("%").tolist()
        if is_number(first) or (first and first in others):
            return False
        values = [cell for cell in others if cell not in NO_NUMBER]
        is_found |= first not in NO_NUMBER and len(values) > 3 and all(map(is_number, values))
    return is_found


def _without_further_headers(cells: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Drop the copies of the header that joining files leaves among the rows."""
    if len(header) == 1 or all(is_number(name) for name in header if name):
        return cells  # a row of data may equal such a header
    rows = np.arange(len(cells))
    for position, name in enumerate(header):
        texts = as_text(_column(cells, position, rows)).str.removeprefix("\ufeff")
        if not len(rows := rows[(texts == name).to_numpy(dtype=bool)]):
            return cells
    numbers = ", ".join(map(str, cells.index[rows[:5]]))
    warn(f"Skipped {count(len(rows), 'row')} ({numbers}) in which the header is repeated.")
    return cells.drop(cells.index[rows])


def with_names(cells: pd.DataFrame, header: Sequence[object]) -> pd.DataFrame:
    """Name columns that are labelled by position. Drop those with neither a name nor a cell."""
    names = [tidy(name) for name in header]
    kept = [i for i, name in enumerate(names) if name or _is_filled(cells.iloc[:, i]).any()]
    names = [name or f"column {i + 1}" for name, i in zip(names, cells.columns, strict=True)]
    cells = cells.set_axis(names, axis=1)
    return cells if len(kept) == len(names) else cells.iloc[:, kept]


def without_padding(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop blank rows, copies of a column under the same name, and a closing totals row."""
    blank = np.arange(len(cells))
    for position in range(cells.shape[1]):
        if not len(blank := blank[~_is_filled(_column(cells, position, blank))]):
            break
    if len(blank) == len(cells):
        raise ValueError("it has no rows below its header.")
    cells = _without_copies(cells.drop(cells.index[blank]) if len(blank) else cells)
    last = cells.iloc[-1, 0]
    if len(cells) > 2 and key(last) in _TOTALS and (cells.iloc[:, 0] == last).sum() == 1:
        warn(f"Skipped row {cells.index[-1]}, which starts with {last!r}: it looks like totals.")
        return cells.iloc[:-1]
    return cells


def _without_copies(cells: pd.DataFrame) -> pd.DataFrame:
    """Keep one of the columns that agree in their name and in every cell."""
    is_kept, seen = np.ones(cells.shape[1], dtype=bool), set()
    for position in np.flatnonzero(cells.columns.duplicated(keep=False)):
        content = cells.columns[position], tuple(as_text(cells.iloc[:, position]).tolist())
        is_kept[position] = content not in seen
        seen.add(content)
    return cells if is_kept.all() else cells.loc[:, is_kept]


def _column(cells: pd.DataFrame, position: int, rows: Array) -> pd.Series:
    column = cells.iloc[:, position]
    return column if len(rows) == len(column) else column.iloc[rows]


def _is_filled(column: pd.Series) -> Array:
    is_filled = column.notna() if column.dtype.kind in "iuf" else as_text(column).str.strip() != ""
    return is_filled.to_numpy(dtype=bool)
