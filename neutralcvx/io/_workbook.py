"""Excel workbooks. Only filled cells are held, since one stray cell can make a sheet vast."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._terms import option
from neutralcvx._validation import check_choice, warn
from neutralcvx.io._cells import TEXT, as_stored, count, is_stored_number, quote
from neutralcvx.io._layout import PREVIEW_ROWS, Layout
from neutralcvx.io._limits import CELL_BYTES, check_size, check_width

Columns = dict[int, dict[int, Any]]
"""The filled cells, by the column's position from 0 and then by the row's number."""


def read_workbook(content: bytes, sheet: str | None, layout: Layout) -> pd.DataFrame:
    """A worksheet's numbers as numbers, and its other cells as text."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
    columns = _filled_cells(content, sheet, layout.skip_rows or 0)
    numbers = sorted(set().union(*columns.values()))
    check_size(CELL_BYTES * len(numbers) * len(columns))
    width = max(columns, default=-1) + 1
    preview = [
        [str(columns.get(position, {}).get(number, "")) for position in range(width)]
        for number in numbers[:PREVIEW_ROWS]
    ]
    start = layout.find_start(preview)
    index = pd.Index(numbers[start + layout.has_header :], dtype=int)
    cells = {position: _column(columns[position], index) for position in sorted(columns)}
    return layout.name(pd.DataFrame(cells, index=index, copy=False), preview[start])


def _column(filled: dict[int, Any], index: pd.Index) -> pd.Series:
    cells = np.array([filled.get(number, "") for number in index.tolist()], dtype=object)
    return pd.Series(cells, index, dtype=object if any(map(is_stored_number, cells)) else TEXT)


def _filled_cells(content: bytes, sheet: str | None, n_skipped: int) -> Columns:
    columns: Columns = defaultdict(dict)
    may_have_formulas, n_characters = False, 0
    with _open(content, data_only=True) as workbook:
        sheet = _choose_sheet(workbook, sheet)
        for cell in _cells(workbook[sheet], n_skipped):
            if cell.value is None:  # a formula whose result is the empty text has the type "str"
                may_have_formulas |= cell.data_type != "str"
            elif cell.value != "" and cell.data_type != "e":
                check_width(cell.column, f"Delete the cell {cell.coordinate} if it is a stray one.")
                value = columns[cell.column - 1][cell.row] = _value(cell.value)
                # A workbook stores a repeated text once.
                n_characters += len(value) if isinstance(value, str) else 0
                check_size(n_characters)
    if may_have_formulas:
        _add_bare_formulas(content, sheet, n_skipped, columns)
    return columns


def _value(stored: Any) -> Any:
    """A number or text. Models know a truth value's label as True."""
    from openpyxl.utils.escape import unescape  # such as _x000D_ for a carriage return

    return as_stored(stored) if is_stored_number(stored) else unescape(str(stored))


def _add_bare_formulas(content: bytes, sheet: str, n_skipped: int, columns: Columns) -> None:
    """Enter formulas that have no stored value as text, so that they pass for no empty cells."""
    places, filled_rows = [], set().union(*columns.values())
    with _open(content, data_only=True) as values, _open(content, data_only=False) as formulas:
        pairs = zip(*(_cells(one[sheet], n_skipped) for one in (values, formulas)), strict=True)
        for stored, cell in pairs:
            if cell.data_type == "f" and stored.value is None and stored.data_type != "str":
                check_width(cell.column)
                places.append(cell.coordinate)
                if cell.row in filled_rows:  # a row of nothing but formulas is mostly one of sums
                    formula = getattr(cell.value, "text", cell.value)
                    columns[cell.column - 1][cell.row] = str(formula)
    if places:
        warn(
            f"The workbook stores no value for {count(len(places), 'formula')} ({quote(places)}), "
            "so the formula itself is read, as text, or its row is skipped if it has nothing else. "
            "Open the workbook in a spreadsheet program and save it."
        )


def _open(content: bytes, *, data_only: bool) -> Any:
    from openpyxl import load_workbook  # slow to import, and needed for no other format

    file = io.BytesIO(content)
    return closing(load_workbook(file, read_only=True, data_only=data_only, keep_links=False))


def _choose_sheet(workbook: Any, sheet: str | None) -> str:
    names = [one.title for one in workbook.worksheets]
    if not names:
        raise ValueError(
            "it has no worksheet that can be read, as happens with Strict Open XML. Save it as an "
            "ordinary Excel workbook."
        )
    if sheet is not None:
        check_choice("sheet", sheet, names)
        return sheet
    visible = [one.title for one in workbook.worksheets if one.sheet_state == "visible"]
    sheet = (visible or names)[0]
    if len(names) > 1:
        warn(
            f"Read {sheet!r}, the first visible one of the sheets {quote(names)}; see "
            f"{option.sheet}."
        )
    return sheet


def _cells(worksheet: Any, n_skipped: int) -> Iterator[Any]:
    """The cells that the file lists."""
    from openpyxl.cell.read_only import EMPTY_CELL

    worksheet.reset_dimensions()  # or every row is padded to the size that the sheet declares
    for row in worksheet.iter_rows(min_row=n_skipped + 1):
        yield from (cell for cell in row if cell is not EMPTY_CELL)
