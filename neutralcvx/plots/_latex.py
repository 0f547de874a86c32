"""Tables that fit a page. This module chooses the columns' widths; pandas writes, and TeX wraps."""

import re
from dataclasses import dataclass, replace
from math import floor, log10
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._validation import check_number
from neutralcvx.exceptions import InputError
from neutralcvx.plots._latex_text import count_lines, paragraph, text_width, words

# Points in an em of text, and in a line. Computer Modern's small sizes are wide for their names.
_SIZES = {r"\normalsize": (10.0, 12.0), r"\small": (9.25, 11.0), r"\footnotesize": (8.5, 9.5)}
_GAP = 8.0  # points between columns
_TALLEST_FLOAT = 490.0  # points; it leaves an article's page room for a caption
_ROWS_KEPT_TOGETHER = 30
_NARROWEST_TEXT = 9.0  # ems; wrapped any tighter, text is harder to read than a split table
_NUMBER = re.compile(r"[-+−]?(\d|∞)")
_MINUS = re.compile(r"(?<!\S)-(?=\d)")


@dataclass(frozen=True)
class _Column:
    header: str
    cells: list[str]
    is_numeric: bool

    def ems(self, *, wrapped: bool) -> float:
        """The width that the column needs. Its header may always wrap."""
        longest = max(map(text_width, self.cells), default=0.0)
        if wrapped and any(re.search("[a-z]{3}", cell) for cell in self.cells):
            unbroken = (text_width(word) for cell in self.cells for word in cell.split())
            longest = min(longest, max([_NARROWEST_TEXT, *unbroken]))
        header = (text_width(word.strip()) for word in words(self.header))
        longest = max([longest, min(text_width(self.header) / 3, _NARROWEST_TEXT), *header])
        return min(longest, 1.5 * _NARROWEST_TEXT) if wrapped else longest


def latex_table(
    table: pd.DataFrame,
    *,
    n_labels: int | None = None,
    float_format: str | None = None,
    width: float = 4.77,
) -> str:
    r"""LaTeX for a table, to `\input` under pdflatex with the packages booktabs and longtable.

    To fit `width`, headers wrap, then the type shrinks as far as 8 points, then a repeating first
    label becomes a heading over its rows, then text wraps, and at last the columns are split among
    several tables. The result is made of `tabular`s, for a float, if it fits on one page, and
    otherwise of `longtable`s.

    Parameters
    ----------
    table : DataFrame
        Text stays text, and missing values are blank. A character that pdflatex has no glyph for
        is written as its code point. The index is shown unless it is of unnamed integers.
    n_labels : int, optional
        How many leading columns, the index among them, name a row. Each part of a split table
        repeats them, and a label that repeats the one above is left blank. By default, the fewest
        that tell the rows apart.
    float_format : str, optional
        Such as ".3f". By default each column gets about four significant digits.
    width : float
        In inches. The default is the text width of a 10-point article.
    """
    table, float_format = pd.DataFrame(table), float_format and float_format.removeprefix("%")
    room = 72.27 * check_number("width", width)
    if any(table.index.names) or not pd.api.types.is_integer_dtype(table.index):
        names: Any = [name or "" for name in table.index.names]
        table = table.reset_index(names=names, allow_duplicates=True)
    if not len(table.columns):
        raise InputError("table has no columns, so there is nothing to write.", "table")
    columns = [_column(name, values, float_format) for name, values in table.items()]
    n_labels = _fewest_labels(columns) if n_labels is None else n_labels
    if not 0 <= n_labels <= len(columns):
        raise InputError(f"n_labels must be from 0 to {len(columns)}; got {n_labels}.", "n_labels")

    sizes = [size for size, (em, _) in _SIZES.items() if _fits(columns, room, em)]
    layouts = [_source(columns, n_labels, room, size) for size in sizes or [*_SIZES][-1:]]
    return next((source for source, is_long in layouts if not is_long), layouts[0][0])


def _source(columns: list[_Column], n_labels: int, room: float, size: str) -> tuple[str, bool]:
    """The table in one size of type, and whether it is longer than a page."""
    em, line_height = _SIZES[size]
    first = columns[0]
    is_grouped = n_labels > 1 and len(set(first.cells)) < len(first.cells)
    starts = _block_starts(first.cells) if is_grouped else set(range(len(first.cells)))
    columns = _without_repeats(columns, n_labels, starts)
    headings = {}
    if is_grouped and not _fits(columns, room, em):
        columns, n_labels = columns[1:], n_labels - 1
        headings = {
            row: ": ".join(filter(None, [first.header, first.cells[row]])) for row in starts
        }
    parts = [(part, _share_out(part, room, em)) for part in _split(columns, n_labels, room, em)]

    n_lines = sum(_count_lines(*part) for part in parts)
    n_lines += len(parts) * sum(count_lines(text, 0.85 * room / em) for text in headings.values())
    spaces = len(parts) * (26 + 5 * len(starts) * is_grouped)  # of rules, and between blocks
    is_long = line_height * n_lines + spaces > _TALLEST_FLOAT

    leads = []
    for row in range(len(first.cells)):
        lead = r"\addlinespace " * (is_grouped and row > 0)
        if row in headings:
            heading = paragraph(headings[row], 0.85 * room / em)
            lead += rf"\rlap{{\itshape {heading}}} \\*" + "\n"
        # A page may break only before a row that has all its labels.
        leads.append(lead if row in starts else r"\nopagebreak " * is_long)
    tables = (_tabular(*part, n_labels, leads, is_long=is_long) for part in parts)
    kind = "longtable: needs booktabs and longtable" if is_long else "tabular: needs booktabs"
    opening = rf"{{{size}\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}% {kind}"
    return opening + "\n" + "\n\\par\\bigskip\n".join(tables) + "\\par}\n", is_long


def _block_starts(labels: list[str]) -> set[int]:
    """The rows at which the label changes, and enough others that each block fits on a page."""
    runs = pd.Series(labels).ne(pd.Series(labels).shift()).cumsum()
    return set(np.flatnonzero(runs.groupby(runs).cumcount() % _ROWS_KEPT_TOGETHER == 0).tolist())


def _without_repeats(columns: list[_Column], n_labels: int, starts: set[int]) -> list[_Column]:
    """Blank each label but the last where it repeats the one above, within a block."""
    columns = list(columns)
    labels = list(zip(*(column.cells for column in columns[:n_labels]), strict=True))
    for end in range(1, n_labels):
        cells = [
            own[end - 1] if row in starts or own[:end] != labels[row - 1][:end] else ""
            for row, own in enumerate(labels)
        ]
        columns[end - 1] = replace(columns[end - 1], cells=cells)
    return columns


def _count_lines(columns: list[_Column], widths: list[float]) -> int:
    rows = zip(*([column.header, *column.cells] for column in columns), strict=True)
    return sum(max(map(count_lines, row, widths)) for row in rows)


def _column(name: Any, values: pd.Series, float_format: str | None) -> _Column:
    floats = [value for value in values if isinstance(value, float | np.floating)]
    spec = float_format or _float_format(np.array(floats, dtype=float))
    cells = [_cell(value, spec) for value in values]
    filled = [cell for cell in cells if cell]
    is_numeric = 2 * sum(bool(_NUMBER.match(cell)) for cell in filled) > len(filled)
    if is_numeric:
        cells = [_MINUS.sub("−", cell) for cell in cells]
    levels = name if isinstance(name, tuple) else [name]
    return _Column(", ".join(filter(None, (_cell(one, "g") for one in levels))), cells, is_numeric)


def _float_format(values: Any) -> str:
    """One format for a column, so that its decimal points line up."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if not len(sizes):
        return ".0f"
    if np.percentile(sizes, 75) < 1e-3 or sizes.max() >= 1e9:
        return ".2e"
    if 0 < (spread := np.ptp(sizes)) < 1e-3 * sizes.max():  # as between solvers' objectives
        return f".{min(max(1 - floor(log10(spread)), 0), 8)}f"
    sizes = sizes[sizes >= 1e-4]
    most = max(3 - floor(log10(sizes.max())), 1 - floor(log10(sizes.min())), 0)
    exact = (n for n in range(most) if np.allclose(sizes.round(n), sizes, rtol=1e-12, atol=0))
    return f".{next(exact, most)}f"


def _cell(value: Any, spec: str) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float | np.floating):
        return " ".join(str(value).split())
    digits, _, exponent = format(value + 0.0, spec).replace("inf", "∞").partition("e")
    if not exponent:
        return digits
    power = str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{digits}×10{power}" if value else "0"


def _fewest_labels(columns: list[_Column]) -> int:
    for count in range(1, min(len(columns), 5)):
        rows = list(zip(*(column.cells for column in columns[:count]), strict=True))
        if len(set(rows)) == len(rows):
            return count
    return 1


def _ems_for_text(n_columns: int, room: float, em: float) -> float:
    return (room - _GAP * (n_columns - 1)) / em


def _fits(columns: list[_Column], room: float, em: float, *, wrapped: bool = False) -> bool:
    needed = sum(column.ems(wrapped=wrapped) for column in columns)
    return needed <= _ems_for_text(len(columns), room, em)


def _split(columns: list[_Column], n_labels: int, room: float, em: float) -> list[list[_Column]]:
    """The fewest parts that fit, each with the labels, and as even as they can be."""
    labels, others = columns[:n_labels], columns[n_labels:]

    def at_most(count: int) -> list[list[_Column]]:
        parts = [labels + others[:1]]
        for column in others[1:]:
            is_full = len(parts[-1]) - n_labels == count
            if is_full or not _fits([*parts[-1], column], room, em, wrapped=True):
                parts.append([*labels])
            parts[-1].append(column)
        return parts

    return min(map(at_most, range(1, len(others) + 2)), key=len)


def _share_out(columns: list[_Column], room: float, em: float) -> list[float]:
    """Each column's width in ems. Spare room unwraps the cells first, and then the headers."""
    total = _ems_for_text(len(columns), room, em)
    widths = np.array([column.ems(wrapped=True) for column in columns])
    if widths.sum() > total:
        caps = np.linspace(0, widths.max(), 200)
        cap = caps[np.minimum(widths, caps[:, None]).sum(axis=1) <= total].max(initial=0)
        if cap < 2:
            raise InputError(
                "The labels leave no room. Pass fewer n_labels or a larger width.", "n_labels"
            )
        return np.minimum(widths, cap).tolist()
    unwrapped = [column.ems(wrapped=False) for column in columns]
    for wanted in (unwrapped, [text_width(column.header) for column in columns]):
        lacking = np.maximum(wanted - widths, 0)
        for position in np.argsort(lacking, kind="stable"):
            widths[position] += min(lacking[position], max(total - widths.sum(), 0))
    return widths.tolist()


def _tabular(
    columns: list[_Column], widths: list[float], n_labels: int, leads: list[str], *, is_long: bool
) -> str:
    """One part of a table, by pandas. `leads` holds the LaTeX that goes before each row."""
    alignment, headers, cells = "", [], {}
    for position, (column, ems) in enumerate(zip(columns, widths, strict=True)):
        is_right = column.is_numeric and position >= n_labels
        style = r"\raggedleft" if is_right else r"\raggedright"
        alignment += "r" if is_right else "l"
        headers.append(paragraph(column.header, ems, position="b", style=style))
        cells[position] = [paragraph(cell, ems, style=style) for cell in column.cells]
    # The command before a row would take a leading bracket or star for its own argument.
    first = ["{}" * cell.startswith(("[", "*", "(")) + cell for cell in [headers[0], *cells[0]]]
    headers[0], cells[0] = first[0], list(map(add, leads, first[1:]))
    # pandas would cut a large table short, and the user's options could put it in a float.
    with pd.option_context("styler.render.max_elements", 2**62, "styler.latex.environment", None):
        styler = (
            pd.DataFrame(cells).style.hide().format(str).format_index(headers.__getitem__, axis=1)
        )
        source = styler.to_latex(
            column_format=f"@{{}}{alignment}@{{}}",
            hrules=True,
            environment="longtable" if is_long else None,
        )
    # A longtable takes a number even if it has no caption.
    return source + r"\addtocounter{table}{-1}" if is_long else r"\noindent" + source.rstrip()
