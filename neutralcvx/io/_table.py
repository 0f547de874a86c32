"""A user's table, whose columns are read as numbers or as labels on demand."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io._cells import (
    NO_NUMBER,
    TEXT,
    THOUSANDS_POINT,
    count,
    key,
    parse_numbers,
    parse_plain_numbers,
    plain_digits,
    quote,
    tidy,
)

_SAMPLE_ROWS = 1000


class Reading(NamedTuple):
    """A column read as numbers: NaN where a cell is missing or is text, and which are text."""

    numbers: Array
    is_text: Array


@dataclass(frozen=True, eq=False)
class UserTable:
    """The cells of a file, as typed.

    Attributes
    ----------
    cells : DataFrame
        Text, or numbers where the file stores them as such. The index numbers the file's rows.
    name, sha256 : str
        Of the file.
    decimal : {".", ","} or None
        The decimal mark of a column that reads both ways, such as one with only 1,234 in it. By
        default the other columns decide.
    missing : tuple of str
        Further values that stand for an empty cell.
    """

    cells: pd.DataFrame = field(repr=False)
    name: str = "the table"
    sha256: str = ""
    decimal: str | None = None
    missing: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self.cells.columns)

    def take(self, rows: Array) -> Self:
        """The given rows."""
        return replace(self, cells=self.cells.iloc[rows])

    def find(self, name: str, role: str = "") -> str:
        """The column that `name` means, whatever its letter case and word separators."""
        if matches := self._matches(name):
            if len(matches) > 1:
                raise ValueError(f"{name!r} could be any of {quote(matches)}. Spell it exactly.")
            return matches[0]
        known = {_loose(column): column for column in self.columns}
        close = [known[match] for match in get_close_matches(_loose(name), known, cutoff=0.5)]
        raise ValueError(
            f"{self.name} has no column {name!r}{role and f' ({role})'}. "
            + (
                f"The closest names are {quote(close)}."
                if close
                else f"Its columns are {quote(self.columns, 12)}. If that is not its header, "
                "set --skip-rows, --separator or --sheet."
            )
        )

    def find_all(self, names: Iterable[str], role: str = "") -> list[str]:
        """The columns that `names` mean. Each is a name, or several with commas between them."""
        parts = [[name] if self._matches(name) else name.split(",") for name in names]
        return list(dict.fromkeys(self.find(part, role) for group in parts for part in group))

    def _matches(self, name: str) -> list[str]:
        if name in self.cells.columns:
            return [name]
        return [column for column in self.columns if _loose(column) == _loose(name)]

    def where(self, is_marked: Array) -> str:
        """Count the marked rows and give the first few numbers, for a message."""
        rows = self.cells.index[is_marked]
        first = ", ".join(map(str, rows[:5])) + (", ..." if len(rows) > 5 else "")
        return f"row {first}" if len(rows) == 1 else f"{count(len(rows), 'row')} ({first})"

    def distinct(self, column: str) -> tuple[Array, pd.Series]:
        """A column's distinct texts, and each row's position among them."""
        codes, found = pd.factorize(self.cells[column], use_na_sentinel=False)
        return codes, pd.Series(found).astype(TEXT).fillna("")

    def labels(self, column: str) -> pd.Categorical:
        """A column as labels, each in its commonest spelling. An empty cell is the label ""."""
        codes, texts = self.distinct(column)
        spellings = [tidy(text) for text in texts.tolist()]
        absent = {key(value) for value in self.missing}
        keys = ["" if (found := key(text)) in absent else found for text in spellings]
        uses = pd.Series(np.bincount(codes)).groupby([keys, spellings]).sum()
        # Where a key repeats the last entry stays, so the commonest spelling goes last.
        names = dict(uses.sort_values(kind="stable").index.tolist()) | {"": ""}
        order = _sorted(set(keys))
        position = pd.Index(order).get_indexer(pd.Index(keys))
        return pd.Categorical.from_codes(position[codes], pd.Index([names[k] for k in order]))

    def numbers(self, column: str) -> Array:
        """A column as numbers, with NaN for missing cells. Other text is refused."""
        numbers, is_text = self.reading(column)
        if is_text.any():
            strays = self.cells[column][is_text].unique()
            raise ValueError(
                f"Column {column!r} should hold numbers, but has {quote(strays, 3)} in "
                f"{self.where(is_text)}. Correct the file, or name a value that stands for an "
                "empty cell with --missing."
            )
        return numbers

    def reading(self, column: str) -> Reading:
        """Whatever numbers a column holds."""
        cells = self.cells[column]
        plain: Array | None
        if cells.dtype.kind in "iuf":
            plain = cells.to_numpy(dtype=float, na_value=np.nan)
        else:
            plain = parse_plain_numbers(cells) if cells.dtype == TEXT else None
        absent, absent_numbers = self._absent
        if plain is not None and not np.isinf(plain).any():
            numbers, is_text = plain, np.zeros(len(plain), dtype=bool)
        else:
            codes, texts = self.distinct(column)
            texts = plain_digits(texts)
            is_absent = texts.isin(absent).to_numpy(dtype=bool)
            numbers = self._parse(column, texts.mask(is_absent, ""))
            numbers, is_text = numbers[codes], (np.isnan(numbers) & ~is_absent)[codes]
        return Reading(np.where(np.isin(numbers, absent_numbers), np.nan, numbers), is_text)

    @cached_property
    def _absent(self) -> tuple[list[str], Array]:
        """The texts and the numbers that stand for a missing number."""
        given = plain_digits(pd.Series(self.missing, dtype=TEXT))
        return [*NO_NUMBER, *given], parse_numbers(given, ".")

    def _parse(self, column: str, texts: pd.Series) -> Array:
        """Read a column with the decimal mark under which more of it is numbers."""
        with_point = parse_numbers(texts, ".")
        if not texts.str.contains(f",|{THOUSANDS_POINT}").any():
            return with_point
        with_comma = parse_numbers(texts, ",")
        lead = np.isnan(with_comma).sum() - np.isnan(with_point).sum()
        differs = np.abs(with_point - with_comma) > 0
        is_mostly_text = 2 * np.isfinite(with_point).sum() < (texts != "").sum()
        if lead != 0 or is_mostly_text or not differs.any():
            return with_point if lead >= 0 else with_comma
        example = texts[differs].iloc[0]
        marks = {self.decimal} if self.decimal else self._decimal_marks
        if marks == {","}:
            return with_comma
        if marks == {"."}:
            return with_point
        doubt = (
            f"In column {column!r}, {example!r} could be {with_point[differs][0]:g} or "
            f"{with_comma[differs][0]:g}. Name the decimal mark: --decimal . or --decimal ,"
        )
        if marks or "," in example:
            raise ValueError(doubt)
        warn(f"{doubt} (the point was assumed).")
        return with_point

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The decimal marks of the columns that can be read in only one way."""
        marks = set()
        for _, cells in self.cells.head(_SAMPLE_ROWS).select_dtypes(exclude="number").items():
            texts = plain_digits(cells.astype(TEXT).fillna(""))
            texts = texts[~texts.isin(NO_NUMBER)]
            possible = [mark for mark in ".," if not np.isnan(parse_numbers(texts, mark)).any()]
            if len(possible) == 1:
                marks.update(possible)
        return marks


def _loose(name: str) -> str:
    return key(name).replace("_", " ").replace("-", " ")


def _sorted(labels: set[str]) -> list[str]:
    """Labels in the order of their values if they are all numbers, and otherwise of their text."""
    try:
        return sorted(sorted(labels), key=lambda label: float(label or "-inf"))
    except ValueError:
        return sorted(labels)
