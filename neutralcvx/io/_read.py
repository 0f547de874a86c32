"""From a file to a `UserTable`. PyArrow and pandas read; this finds the table in what they read."""

import csv
import hashlib
import io
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from neutralcvx._validation import check_choice, warn
from neutralcvx.io._cells import TEXT, count, key, quote, tidy
from neutralcvx.io._table import UserTable

MAX_BYTES = 2 * 10**9
MAX_COLUMNS = 10_000

_PREVIEW_ROWS = 50
_PREVIEW_CHARACTERS = 10**7
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_TOTALS = ("total", "totals", "total:", "grand total", "sum")


def read_table(
    path: str | Path,
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    missing: Iterable[str] = (),
) -> UserTable:
    """Read a table as the command line does, with every cell as it was typed.

    Parameters
    ----------
    path : path
        A .parquet or .xlsx file, or delimited text, which may be .gz, .bz2 or .zst. "-" is
        standard input.
    encoding : str
    separator : str, optional
        By default whichever of comma, semicolon, tab and bar gives rows of equal length.
    decimal : {".", ","}, optional
        Needed only if no column of the file shows whether 1,234 is more or less than 2.
    skip_rows : int, optional
        The number of rows above the header. By default those that are mostly empty.
    sheet : str, optional
        The name of a worksheet; by default the first.
    missing : list of str
        Further values that stand for an empty cell, such as "-999".

    Returns
    -------
    UserTable
        For `TableModel.predict`. Its `cells` are a DataFrame.
    """
    path = Path(path)
    if decimal is not None:
        check_choice("--decimal", decimal, (".", ","))
    name = "standard input" if str(path) == "-" else path.name
    content = _content(path)
    suffix = path.suffix.lower()
    try:
        if suffix in (".parquet", ".pq"):
            cells = _read_parquet(content)
        elif suffix in (".xlsx", ".xlsm"):
            cells = _read_workbook(content, sheet, skip_rows)
        else:
            cells = _read_text(_decode(content, suffix, encoding), separator, skip_rows)
        cells = _without_padding(cells)
    except MemoryError:
        raise
    except Exception as error:  # a damaged file fails in as many ways as there are readers
        raise ValueError(f"Cannot read {name}: {error}") from error
    return UserTable(cells, name, hashlib.sha256(content).hexdigest(), decimal, tuple(missing))


def _content(path: Path) -> bytes:
    if str(path) == "-":
        content = sys.stdin.buffer.read(MAX_BYTES + 1)
        _check_size(len(content))
        return content
    _check_size(path.stat().st_size)
    return path.read_bytes()


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"The table is larger than the limit of {MAX_BYTES / 1e9:g} GB, unpacked. Fit on a "
            "sample of its rows and predict in parts, or use the Python interface."
        )


def _check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"it has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. The Python interface "
            "takes wider matrices."
        )


def _decode(content: bytes, suffix: str, encoding: str) -> str:
    if suffix in _COMPRESSIONS:
        content = pa.input_stream(io.BytesIO(content), _COMPRESSIONS[suffix]).read(MAX_BYTES + 1)
        _check_size(len(content))
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not {encoding} text ({error}). Name its encoding with --encoding, such as "
            "cp1252 or utf-16. A workbook must be saved as .xlsx."
        ) from error


def _read_text(text: str, separator: str | None, skip_rows: int | None) -> pd.DataFrame:
    separator = "\t" if separator in (r"\t", "tab") else separator
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator must be one character, or 'tab'; got {separator!r}.")
    first = skip_rows or 0
    lines = list(
        islice(io.StringIO(text[:_PREVIEW_CHARACTERS], None), first, first + _PREVIEW_ROWS)
    )
    previews = {mark: list(csv.reader(lines, delimiter=mark)) for mark in separator or ",;\t|"}
    separator = max(previews, key=lambda mark: _regularity(previews[mark]))
    above = _find_header(previews[separator], is_given=skip_rows is not None)
    header, *body = previews[separator][above:]
    width = max(len(header), _regularity(body)[2])
    _check_width(width)
    cells = _rows_below_header(text, separator, first + above, width)
    if (cells.iloc[:, len(header) :] != "").any(axis=None):
        raise ValueError(
            f"its header has {count(len(header), 'name')} for rows of {width} fields. Name every "
            "column, or set --separator or --skip-rows."
        )
    return cells.iloc[:, : len(header)].set_axis(header, axis=1)


def _rows_below_header(text: str, separator: str, n_above: int, width: int) -> pd.DataFrame:
    """The rows as text, indexed by their numbers. One of another length must be blank."""
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        is_blank = not row.text.replace(separator, "").strip()
        skipped.append(row.number) if is_blank else ragged.append(row)
        return "skip" if is_blank else "error"

    names = [str(position) for position in range(width)]
    try:
        cells = pyarrow.csv.read_csv(
            io.BytesIO(f"{text}\n".encode()),
            pyarrow.csv.ReadOptions(
                use_threads=False,  # or the rows would not know their numbers
                block_size=2**24,
                skip_rows=n_above,
                skip_rows_after_names=1,
                column_names=names,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).to_pandas(types_mapper={pa.string(): TEXT}.get)
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        raise ValueError(
            f"row {ragged[0].number} has {count(ragged[0].actual_columns, 'field')} where the "
            f"table has {width}: {quote([ragged[0].text])}. Correct or delete that row, or set "
            "--separator or --skip-rows."
        ) from error
    numbers = n_above + 2 + np.arange(len(cells) + len(skipped))
    return cells.set_axis(np.setdiff1d(numbers, skipped)[: len(cells)])


def _regularity(rows: list[list[str]]) -> tuple[bool, int, int]:
    """Whether most rows are split, how many have the commonest length, and that length."""
    lengths = Counter(len(row) for row in rows if "".join(row).strip())
    length, n_rows = max(lengths.items(), key=lambda item: item[::-1], default=(0, 0))
    return length > 1, n_rows, length


def _read_workbook(content: bytes, sheet: str | None, skip_rows: int | None) -> pd.DataFrame:
    with pd.ExcelFile(io.BytesIO(content), engine="openpyxl") as workbook:
        if sheet is not None:
            check_choice("--sheet", sheet, [str(name) for name in workbook.sheet_names])
        elif len(workbook.sheet_names) > 1:
            warn(f"Read the first of the sheets {quote(workbook.sheet_names)}; see --sheet.")
        grid = pd.read_excel(workbook, sheet or 0, header=None, dtype=object, na_filter=False)
    _check_width(grid.shape[1])
    grid = grid.fillna("").astype(TEXT).set_axis(grid.index + 1).iloc[skip_rows:]
    preview = grid.head(_PREVIEW_ROWS).to_numpy().tolist()
    above = _find_header(preview, is_given=skip_rows is not None)
    return grid.iloc[above + 1 :].set_axis(preview[above], axis=1)


def _read_parquet(content: bytes) -> pd.DataFrame:
    shape = pyarrow.parquet.read_metadata(io.BytesIO(content))
    _check_width(shape.num_columns)
    _check_size(8 * shape.num_rows * shape.num_columns)
    cells = pd.read_parquet(io.BytesIO(content))
    cells = cells.reset_index(drop=not any(cells.index.names))
    texts = cells.columns[[dtype.kind not in "iuf" for dtype in cells.dtypes]]
    cells[texts] = cells[texts].astype(TEXT).fillna("")
    return cells.set_axis(cells.index + 1)


def _find_header(rows: Sequence[Sequence[str]], *, is_given: bool) -> int:
    """The position of the first row that is filled like the table below it."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise ValueError("it is empty.")
    needed = 1 if is_given else max(max(filled) // 2 + 1, min(max(filled), 3))
    # A table that was saved with its index has no name for the first column.
    unnamed = [n > 1 and not row[0].strip() for n, row in zip(filled, rows, strict=True)]
    above = int(np.argmax(np.add(filled, unnamed) >= needed))
    if titles := [cell for row in rows[:above] for cell in row if cell.strip()]:
        warn(f"Skipped {count(above, 'row')} above the header: {quote(titles, 2)}.")
    return above


def _without_padding(cells: pd.DataFrame) -> pd.DataFrame:
    """Name the columns, and drop blank rows, blank nameless columns and a closing totals row."""
    is_filled = np.zeros(cells.shape, dtype=bool)
    for position, (_, column) in enumerate(cells.items()):
        is_filled[:, position] = (
            column.str.strip() != "" if column.dtype == TEXT else column.notna()
        )
    names = [tidy(name) for name in cells.columns]
    is_kept = is_filled.any(axis=0) | np.array(names, dtype=object).astype(bool)
    cells = cells.set_axis([name or f"column {i + 1}" for i, name in enumerate(names)], axis=1)
    cells = cells.iloc[np.flatnonzero(is_filled.any(axis=1)), np.flatnonzero(is_kept)]
    if cells.empty:
        raise ValueError("it has no rows below its header.")
    if cells.columns.has_duplicates:
        repeated = cells.columns[cells.columns.duplicated()].unique()
        raise ValueError(
            f"its header repeats {quote(repeated)}. Give each column a name of its own; if that "
            "row is not the header, set --skip-rows."
        )
    last = cells.iloc[-1, 0]
    if len(cells) > 2 and key(last) in _TOTALS and (cells.iloc[:, 0] == last).sum() == 1:
        warn(f"Skipped row {cells.index[-1]}, which starts with {last!r}: it looks like totals.")
        return cells.iloc[:-1]
    return cells
