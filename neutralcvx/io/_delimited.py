"""Delimited text. The first rows show the separator and the header, and PyArrow reads the rest."""

import csv
import io
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from neutralcvx._validation import warn
from neutralcvx.io._cells import TEXT, count, quote
from neutralcvx.io._layout import PREVIEW_ROWS, Layout
from neutralcvx.io._limits import check_width
from neutralcvx.io._quotes import check_quotes, count_lines

_PREVIEW_CHARACTERS = 10**7
_BLOCK_BYTES = 2**24
_LARGEST_BLOCK = 2**30


class _Preview(NamedTuple):
    """The first rows under one separator, and how many lines lie above each and above the next."""

    rows: list[list[str]]
    lines_above: list[int]


def read_delimited(text: str, separator: str | None, layout: Layout) -> pd.DataFrame:
    """The cells as text, indexed by the numbers that a spreadsheet gives their rows."""
    separator = "\t" if separator in (r"\t", "tab") else separator
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator must be one character, or 'tab'; got {separator!r}.")
    n_skipped = layout.skip_rows or 0
    lines = io.StringIO(text[:_PREVIEW_CHARACTERS], newline="").readlines()
    previews = {mark: _preview(lines[n_skipped:], mark) for mark in separator or ",;\t|"}

    def merit(mark: str) -> tuple[int, ...]:
        n_rows, length = _commonest_length(previews[mark].rows)
        # With no header to tell them apart, decimal commas split rows as evenly as the separator.
        return length > 1, n_rows, not layout.has_header and mark != ",", length

    separator = max(previews, key=merit)
    rows, lines_above = previews[separator]
    start = layout.find_start(rows)
    n_above = start + layout.has_header
    width = max(len(rows[start]) * layout.has_header, _commonest_length(rows[n_above:])[1])
    check_width(width)
    top, body = (sum(map(len, lines[: n_skipped + lines_above[i]])) for i in (0, n_above))
    check_quotes(text[top:body], separator, width, [], first_row=n_skipped + 1)
    text = _without_blank_end(text, separator)
    sample = [row for row in rows[n_above:] if len(row) == width]
    cells = _read_rows(text, body, separator, width, sample, first_row=n_skipped + n_above + 1)
    rows = rows[start:]
    if layout.has_header and len(rows[0]) < width:
        cells, rows[0] = _under_a_short_header(
            cells, rows[0], separator, text.startswith('"', body)
        )
    return layout.name(cells, rows)


def _preview(lines: list[str], separator: str) -> _Preview:
    reader, preview = csv.reader(lines, delimiter=separator), _Preview([], [0])
    limit = csv.field_size_limit(_PREVIEW_CHARACTERS)  # a reader has no limit of its own
    try:
        for row in islice(reader, PREVIEW_ROWS):
            preview.rows.append(row)
            preview.lines_above.append(reader.line_num)
    finally:
        csv.field_size_limit(limit)
    return preview


def _commonest_length(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest length, and that length."""
    lengths = Counter(len(row) for row in rows if "".join(row).strip())
    return max(((n_rows, length) for length, n_rows in lengths.items()), default=(0, 0))


def _without_blank_end(text: str, separator: str) -> str:
    """A spreadsheet may pad a table to a million rows, and each would be held as a full one."""
    padding = separator + "\r\n"
    end = text.find("\n", len(text.rstrip(padding))) if text[-3:].strip(padding) == "" else -1
    return text if end < 0 else text[: end + 1]


def _read_rows(
    text: str, start: int, separator: str, width: int, sample: list[list[str]], *, first_row: int
) -> pd.DataFrame:
    """The rows from `start` on, in columns labelled by position. Odd ones must be blank."""
    text = text if text.endswith("\n") and start < len(text) else text + "\n"
    content = pa.py_buffer(text.encode())[len(text[:start].encode()) :]
    odd: list[Any] = []
    try:
        table = _parse(content, separator, width, odd, _BLOCK_BYTES)
    except pa.ArrowInvalid as error:
        check_quotes(text[start:], separator, width, sample, first_row=first_row)
        if not odd or _is_blank(odd[-1], separator):
            raise
        raise ValueError(
            f"row {first_row + odd[-1].number - 1} has {count(odd[-1].actual_columns, 'field')} "
            f"where the table has {width}: {quote([odd[-1].text])}. Correct or delete that row, "
            "or set --separator or --skip-rows."
        ) from error
    n_rows = len(table) + len(odd)
    ends_open = len(table) > 0 and table.columns[-1][-1].as_py().endswith("\n")
    if '"' in text and (count_lines(text) - count_lines(text[:start]) != n_rows or ends_open):
        check_quotes(text[start:], separator, width, sample, first_row=first_row)
    numbers = first_row + np.delete(np.arange(n_rows), [row.number - 1 for row in odd])
    columns = map(TEXT.__from_arrow__, table.columns)
    return pd.DataFrame(dict(enumerate(columns)), index=numbers, copy=False)


def _parse(content: Any, separator: str, width: int, odd: list[Any], block_bytes: int) -> pa.Table:
    """The rows of `width` fields. Others go to `odd`, up to the first that is not blank."""

    def on_odd(row: Any) -> str:
        odd.append(row)
        return "skip" if _is_blank(row, separator) else "error"

    names = [str(position) for position in range(width)]
    try:
        return pyarrow.csv.read_csv(
            content,
            # With threads, the rows would not know their numbers.
            pyarrow.csv.ReadOptions(use_threads=False, block_size=block_bytes, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        if block_bytes == _LARGEST_BLOCK or (odd and not _is_blank(odd[-1], separator)):
            raise
    odd.clear()  # small blocks save memory, but a row must fit in one
    return _parse(content, separator, width, odd, _LARGEST_BLOCK)


def _is_blank(row: Any, separator: str) -> bool:
    return not row.text.replace(separator, "").strip()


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
            f"Name every column, quote the cells that hold {separator!r}, or set --separator or "
            "--skip-rows."
        )
    warn(
        "The header is one name short, so the first field is taken as a row name, as R writes it, "
        f"and {quote(header[:1])} as the second. If another name is missing, add it."
    )
    return cells, ["", *header]
