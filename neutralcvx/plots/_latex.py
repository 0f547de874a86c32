"""Tables that fit a page: the writer measures the text, then shrinks, wraps and splits."""

import re
from dataclasses import dataclass
from itertools import zip_longest
from math import floor, log10
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._validation import check_number
from neutralcvx.exceptions import InputError
from neutralcvx.plots._latex_text import escape, pieces, text_width, wrap

# Points in an em of text, and in a line. Computer Modern's small sizes are wide for their names.
_SIZES = {r"\normalsize": (10.0, 12.0), r"\small": (9.25, 11.0), r"\footnotesize": (8.5, 9.5)}
_GAP = 8.0  # points between columns
_TALLEST_FLOAT = 490.0  # points; it leaves an article's page room for a caption
_LINES_KEPT_TOGETHER = 30
_NARROWEST_TEXT = 9.0  # ems; wrapped any tighter, text is harder to read than a split table
_NUMBER = re.compile(r"[-+−]?(\d|∞)")
_MINUS = re.compile(r"(?<!\S)-(?=\d)")


@dataclass(frozen=True)
class _Column:
    header: str
    cells: list[str]
    is_numeric: bool

    def ems(self, *, wrapped: bool) -> float:
        """The width that the column needs. Its header always wraps."""
        longest = max(map(text_width, self.cells), default=0.0)
        words = (text_width(word) for cell in self.cells for word in cell.split())
        if wrapped and any(re.search("[a-z]{3}", cell) for cell in self.cells):
            longest = min(longest, max([_NARROWEST_TEXT, *words]))
        header = (text_width(word.strip()) for word in pieces(self.header))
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
    groups = columns[0].cells if n_labels > 1 else []
    groups = groups if len(set(groups)) < len(groups) else []
    headings = {}
    if groups and not _fits(columns, room, em):
        first, columns, n_labels = columns[0], columns[1:], n_labels - 1
        headings = {
            group: wrap(": ".join(filter(None, [first.header, group])), 0.85 * room / em)
            for group in groups
        }
    parts = [
        _lines(part, _share_out(part, room, em), n_labels, groups, headings)
        for part in _split(columns, n_labels, room, em)
    ]
    lines = [line for _, head, body in parts for line in head + body]
    spaces = 5 * sum(line.endswith("addlinespace") for line in lines) + 26 * len(parts)
    is_long = line_height * len(lines) + spaces > _TALLEST_FLOAT
    tables = (_environment(*part, is_long=is_long) for part in parts)
    opening = rf"{{{size}\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}"
    return opening + "\n\\par\\bigskip\n".join(tables) + "\\par}\n", is_long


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


def _lines(
    columns: list[_Column],
    widths: list[float],
    n_labels: int,
    groups: list[str],
    headings: dict[str, list[str]],
) -> tuple[str, list[str], list[str]]:
    """A part's alignment, and the lines of its head and body. `groups` has each row's, if any."""
    alignment = "".join(
        "r" if column.is_numeric and position >= n_labels else "l"
        for position, column in enumerate(columns)
    )
    headers = [wrap(column.header, ems)[::-1] for column, ems in zip(columns, widths, strict=True)]
    head = [_line(cells) for cells in zip_longest(*headers, fillvalue="")][::-1]

    rows = zip(*(column.cells for column in columns), strict=True)
    body: list[str] = []
    above: tuple[str, ...] = ()
    n_together = 0
    for number, row in enumerate(rows):
        # A page may break only before a row that has all its labels.
        is_new_group = not groups or number == 0 or groups[number] != groups[number - 1]
        if is_new_group or n_together >= _LINES_KEPT_TOGETHER:
            if body:
                body[-1] = body[-1].removesuffix("*") + r" \addlinespace" * bool(groups)
            above, n_together = (), 0
            for text in headings[groups[number]] if headings else []:
                body.append(rf"\multicolumn{{{len(row)}}}{{@{{}}l}}{{\itshape {escape(text)}}} \\*")
        shown = [
            "" if end < n_labels and row[:end] == above[:end] else cell
            for end, cell in enumerate(row, 1)
        ]
        lines = list(zip_longest(*map(wrap, shown, widths), fillvalue=""))
        for cells in lines:
            n_together += 1
            body.append(_line(cells) + "*" * (n_together < 1.3 * _LINES_KEPT_TOGETHER))
        above = row
    return alignment, head, body


def _line(cells: tuple[str, ...]) -> str:
    line = " & ".join(map(escape, cells))
    # The command before a row would take a leading bracket or star for its own argument.
    return "{}" * line.startswith(("[", "*", "(")) + line + r" \\"


def _environment(alignment: str, head: list[str], body: list[str], *, is_long: bool) -> str:
    top = [r"\toprule", *head, r"\midrule"]
    if is_long:
        lines = [rf"\begin{{longtable}}{{@{{}}{alignment}@{{}}}} % needs booktabs and longtable"]
        lines += [*top, r"\endhead", r"\bottomrule", r"\endfoot", *body]
        # A longtable takes a number even if it has no caption.
        return "\n".join([*lines, r"\end{longtable}\addtocounter{table}{-1}"])
    lines = [rf"\noindent\begin{{tabular}}{{@{{}}{alignment}@{{}}}} % needs booktabs"]
    lines += [*top, *(line.removesuffix("*") for line in body)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])
