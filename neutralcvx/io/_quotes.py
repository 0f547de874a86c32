"""Stray quotation marks, which join the rows after them into one cell. PyArrow allows them."""

import re
from collections import Counter

from neutralcvx._validation import warn
from neutralcvx.io._cells import NO_NUMBER, is_number, quote

_LINE_END = re.compile(r"\r\n?|\n")
_FEW_LINES = 3
_FEW_FIELDS = 3
_LONGEST_NOTE = 20  # lines


def count_lines(text: str) -> int:
    """The number of line ends, of any platform."""
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def check_quotes(
    text: str, separator: str, width: int, sample: list[list[str]], *, first_row: int
) -> None:
    """Refuse a quoted cell that never closes, or whose lines are rows like those of a `sample`."""
    mark = re.escape(separator)
    # Only a mark at the start of a field opens a quotation, so 5'11" is plain text.
    quotation = rf'"(?<![^{mark}\r\n]")([^"]*(?:""[^"]*)*)("?)([^{mark}\r\n]*)'
    sample_kinds = set().union(*map(_kinds, sample))
    row, counted = first_row, 0
    for found in re.finditer(quotation, text):
        inside, closing, after = found.groups()
        if closing and "\n" not in inside and "\r" not in inside:
            continue
        before = text[counted : found.start()]
        row, counted = row + count_lines(before), found.end()
        place = f"row {row} has a quotation mark, at {quote(_LINE_END.split(found[0], 1)[:1])},"
        remedy = 'Delete the mark, or write it as "" inside a quoted cell.'
        if not closing:
            if separator in inside or _LINE_END.search(inside.rstrip()):
                raise ValueError(f"{place} that is never closed. {remedy}")
            warn(f"The file may be cut short: {place} that is never closed.")
        if inside.count(separator) < max(width - 1, 1):
            continue  # too few to hold a row
        start = before[max(before.rfind("\n"), before.rfind("\r")) + 1 :]
        end = _LINE_END.search(text, found.end())
        record = start + text[found.start() : end.start() if end else None]
        lines = [_fields(line, separator) for line in _LINE_END.split(record) if line.strip()]
        rows = [line for line in lines if len(line) == width]
        may_be_rows = len(rows) > max(1, len(lines) / 2)
        are_alike = _are_alike(rows)
        joined = f"{place} that joins {len(lines):,} lines into one row."
        are_rows = may_be_rows and (len(rows) > _FEW_LINES or are_alike)
        if are_rows and sample and len(rows) <= _LONGEST_NOTE:
            # Under either reading, the fields around the quotation are the table's own. So they
            # are an example of a row, and the first and last lines say little about the cell.
            inner = [line for line in lines[1:-1] if len(line) == width] or rows[1:]
            are_rows = _any_fits(inner, sample_kinds | _kinds(_fields(record, separator)))
        if after.strip() or are_rows:
            raise ValueError(f"{joined} {remedy} If it is one cell, save the table as xlsx.")
        if may_be_rows or are_alike:
            warn(f"In the file, {joined} If they are rows of their own, delete the mark.")


def _are_alike(rows: list[list[str]]) -> bool:
    """Whether lines have numbers in the same fields. Two short ones may be an address."""
    shapes = Counter(tuple(map(is_number, row)) for row in rows)
    return any(
        any(shape) and n_rows > (1 if len(shape) > _FEW_FIELDS else 2)
        for shape, n_rows in shapes.items()
    )


def _any_fits(rows: list[list[str]], seen: set[tuple[int, bool]]) -> bool:
    """Whether some line has numbers and text only in the fields where the table has them."""
    contrary = {(i, not kind) for i, kind in seen} - seen
    return any(_kinds(row).isdisjoint(contrary) for row in rows)


def _kinds(row: list[str]) -> set[tuple[int, bool]]:
    """The position of each field that has a value, and whether that is a number."""
    # The cell with the mark may be anything, such as 6" among notes.
    cells = ((i, cell.strip().lower()) for i, cell in enumerate(row) if '"' not in cell)
    return {(i, is_number(cell)) for i, cell in cells if cell not in NO_NUMBER}


def _fields(line: str, separator: str) -> list[str]:
    """The fields of one row, with a quotation mark that has no partner taken as plain text."""
    mark = re.escape(separator)
    return re.findall(rf'{mark}("(?:[^"]|"")*"(?={mark}|$)|[^{mark}]*)', separator + line)
