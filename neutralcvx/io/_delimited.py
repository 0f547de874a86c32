"""Delimited text. The first rows show the separator and the header, and PyArrow reads the rest."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from neutralcvx._terms import option
from neutralcvx._validation import warn
from neutralcvx.io._cells import TEXT, count, quote
from neutralcvx.io._layout import PREVIEW_ROWS, Layout
from neutralcvx.io._limits import MAX_CELL_LINES, check_width

_PREVIEW_CHARACTERS = 10**7
_BLOCK_BYTES, _LARGEST_BLOCK = 2**24, 2**30  # a small one is the faster, but a row must fit in it


def read_delimited(text: str, separator: str | None, layout: Layout) -> pd.DataFrame:
    """The cells as text, indexed by the numbers that a spreadsheet gives their rows."""
    separator = "\t" if separator in (r"\t", "tab") else separator
    if separator is not None and len(separator) != 1:
        raise ValueError(f"{option.separator} must be one character, or 'tab'; got {separator!r}.")
    n_skipped = layout.skip_rows or 0
    lines = io.StringIO(text[:_PREVIEW_CHARACTERS], newline="").readlines()
    previews = {mark: _preview(lines[n_skipped:], mark) for mark in separator or ",;\t|"}

    def merit(mark: str) -> tuple[int, ...]:
        n_rows, length = _commonest_length(previews[mark][0])
        # With no header to tell them apart, decimal commas split rows as evenly as the separator.
        return length > 1, n_rows, not layout.has_header and mark != ",", length

    separator = max(previews, key=merit)
    rows, lines_above = previews[separator]
    start = layout.find_start(rows)
    n_above = start + layout.has_header
    width = max(len(rows[start]) * layout.has_header, _commonest_length(rows[n_above:])[1])
    check_width(width)
    top, body = (sum(map(len, lines[: n_skipped + lines_above[i]])) for i in (0, n_above))
    _check_quotes(text[top:body], separator, width, first_row=n_skipped + 1)
    cells = _read_rows(text, body, separator, width, first_row=n_skipped + n_above + 1)
    header = rows[start]
    if layout.has_header and len(header) < width:
        cells, header = _under_a_short_header(cells, header, separator, text.startswith('"', body))
    return layout.name(cells, header)


@contextmanager
def _reader(lines: Any, separator: str, *, strict: bool = False) -> Iterator[Any]:
    """A `csv.reader` for cells of any length, whose limit is a global setting."""
    limit = csv.field_size_limit(_LARGEST_BLOCK)
    try:
        yield csv.reader(lines, delimiter=separator, strict=strict)
    finally:
        csv.field_size_limit(limit)


def _preview(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows under one separator, and how many lines lie above each and above the next."""
    with _reader(lines, separator) as reader:
        found = [(row, reader.line_num) for row in itertools.islice(reader, PREVIEW_ROWS)]
    return [row for row, _ in found], [0, *(n_lines for _, n_lines in found)]


def _commonest_length(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest length, and that length."""
    lengths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(((n_rows, length) for length, n_rows in lengths.items()), default=(0, 0))


def _read_rows(
    text: str, start: int, separator: str, width: int, first_row: int, block: int = _BLOCK_BYTES
) -> pd.DataFrame:
    """The rows from `start` on, in columns labelled by position. Odd ones must be blank."""
    # A spreadsheet may pad a table to a million rows, and each would be held as a full one.
    end = text.find("\n", len(text.rstrip(separator + "\r\n")))
    text = text[: end + 1] if end >= start else text + "\n"
    names, odd = list(map(str, range(width))), list[Any]()

    def on_odd(row: Any) -> str:
        odd.append(row)
        return "error" if row.text.replace(separator, "").strip() else "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode())[len(text[:start].encode()) :],
            # With threads, the rows would not know their numbers.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=block, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        is_ragged = bool(odd) and on_odd(odd[-1]) == "error"
        if not is_ragged and block < _LARGEST_BLOCK:
            return _read_rows(text, start, separator, width, first_row, _LARGEST_BLOCK)
        _check_quotes(text[start:], separator, width, first_row)
        if not is_ragged:
            raise
        raise ValueError(
            f"row {first_row + odd[-1].number - 1} has {count(odd[-1].actual_columns, 'field')} "
            f"where the table has {width}: {quote([odd[-1].text])}. Correct or delete that row, "
            f"or set {option.separator} or {option.skip_rows}."
        ) from error
    n_rows = len(table) + len(odd)
    ends_open = len(table) > 0 and table.columns[-1][-1].as_py().endswith("\n")
    if '"' in text and (_count_lines(text) - _count_lines(text[:start]) != n_rows or ends_open):
        _check_quotes(text[start:], separator, width, first_row)
    numbers = first_row + np.delete(np.arange(n_rows), [row.number - 1 for row in odd])
    columns = map(TEXT.__from_arrow__, table.columns)
    return pd.DataFrame(dict(enumerate(columns)), index=numbers, copy=False)


def _count_lines(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def _check_quotes(text: str, separator: str, width: int, first_row: int) -> None:
    """Refuse a quotation that breaks RFC 4180 and so joins rows, which PyArrow would allow.

    Two stray marks can also make a valid cell of the rows between them. Such a cell holds the
    separators of those rows, so any that holds half as many is named, and has a limit.
    """
    remedy, doubtful = 'Delete the mark, or write it as "" inside a quoted cell.', []
    with _reader(io.StringIO(text, newline=""), separator, strict=True) as reader:
        for number in itertools.count(first_row):
            before = reader.line_num
            try:
                if (row := next(reader, None)) is None:
                    break
            except csv.Error as error:
                if reader.line_num == before + 1 and "end of data" not in str(error):
                    continue  # such as "Red" Adair, which joins nothing
                raise ValueError(
                    f"row {number} has a quotation mark that is not closed at the end of a cell. "
                    f"{remedy}"
                ) from error
            n_joined = reader.line_num - before - 1
            if n_joined and 2 * "".join(row).count(separator) >= n_joined * (width - 1):
                if n_joined >= MAX_CELL_LINES:
                    raise ValueError(
                        f"row {number} has a quotation mark that joins {n_joined + 1:,} lines full "
                        f"of separators, and the limit is {MAX_CELL_LINES}. {remedy} If it is one "
                        "cell, save the table as xlsx or Parquet."
                    )
                doubtful.append(number)
    if doubtful:
        warn(
            f"A quoted cell has several lines full of separators, in {count(len(doubtful), 'row')} "
            f"from row {doubtful[0]} on. If those lines are rows of their own, delete the marks."
        )


def _under_a_short_header(
    cells: pd.DataFrame, header: list[str], separator: str, opens_quoted: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The cells and the header, where rows close with a separator or open with R's row names."""
    if (cells.iloc[:, len(header) :] == "").all(axis=None):
        return cells.iloc[:, : len(header)], header
    first = cells[0][cells[0] != ""]
    is_quantity = first.str.fullmatch(r"[+-]?\d*[.,]\d+").all()
    # Between commas, a field too many is more often half of a number such as 1,5.
    are_names = opens_quoted or (separator != "," and first.str.isdecimal().all())
    if cells.shape[1] > len(header) + 1 or not (are_names and first.is_unique) or is_quantity:
        raise ValueError(
            f"its header has {count(len(header), 'name')} for rows of {cells.shape[1]} fields. "
            f"Name every column, quote the cells that hold {separator!r}, or set "
            f"{option.separator} or {option.skip_rows}."
        )
    warn(
        "The header is one name short, so the first field is taken as a row name, as R writes it, "
        f"and {quote(header[:1])} as the second. If another name is missing, add it."
    )
    return cells, ["", *header]
