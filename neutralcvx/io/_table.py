"""A user's table, whose columns are read as numbers or as labels on demand."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from neutralcvx._terms import in_terms_of, name_rows, option
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io._cells import (
    NO_NUMBER,
    TEXT,
    THOUSANDS_POINT,
    TRAILING_MINUS,
    as_text,
    is_stored_number,
    key,
    parse_numbers,
    parse_plain_numbers,
    plain_digits,
    quote,
    tidy,
)

_FEW_ROWS = 1000
_FEW_STRAYS = 5
_FEW_VALUES = 20
_MAX_FAULTS = 20

T = TypeVar("T")


class AsNumbers(NamedTuple):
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
        Columns that differ may share a name, and are refused when they are read.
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
        return self.cells.columns.unique().tolist()

    def take(self, rows: Array) -> Self:
        """The given rows."""
        return replace(self, cells=self.cells.iloc[rows])

    def find(self, name: str, role: str = "") -> str:
        """The column that `name` means, whatever its letter case and word separators."""
        if matches := self._matches(name):
            if len(matches) > 1:
                raise ValueError(f"{name!r} could be any of {quote(matches)}. Spell it exactly.")
            return matches[0]
        known = self._loose_names
        close = [known[match][-1] for match in get_close_matches(_loose(name), known, cutoff=0.5)]
        repeated = self.cells.columns[self.cells.columns.duplicated()].unique()
        raise ValueError(
            f"{self._subject} has no column {name!r}{role and f' ({role})'}. "
            + (
                f"The closest names are {quote(close)}."
                if close
                else (
                    f"Its columns are {quote(self.columns, 12)}. If that is not its header, set "
                    f"{option.skip_rows}, {option.separator}, {option.sheet} or "
                    f"{option('header', False)}."
                )
            )
            + (f" Note that its header repeats {quote(repeated)}." if len(repeated) else "")
        )

    def find_all(self, names: Iterable[str], role: str = "") -> list[str]:
        """The columns that `names` mean. Each is a name, or several with commas between them."""
        parts = [[name] if self.has(name) else name.split(",") for name in names]
        found = self.each((part for group in parts for part in group), lambda x: self.find(x, role))
        return list(dict.fromkeys(found.values()))

    def has(self, name: str) -> bool:
        """Whether `name` means some column."""
        return bool(self._matches(name))

    def find_pairs(self, entries: Iterable[str], role: str, side: int) -> list[tuple[str, str]]:
        """The column and the value of each pair in entries such as "a=1,b=2".

        The column stands on the `side` 0 or 1 of the sign. Alone, it has the value "". A column's
        name may hold signs and commas if it has an entry of its own.
        """

        def split(text: str) -> tuple[str, str]:
            if self.has(text) or "=" not in text:
                return text, ""
            return text.partition("=")[::-2] if side else text.rpartition("=")[::2]

        def is_one(entry: str) -> bool:
            name, value = split(entry)
            is_list = "," in value and all(self.has(split(part)[0]) for part in entry.split(","))
            return self.has(name) and not is_list

        texts = [[entry] if is_one(entry) else entry.split(",") for entry in entries]
        pairs = [split(text) for group in texts for text in group]
        columns = self.each((name for name, _ in pairs), lambda name: self.find(name, role))
        return [(columns[name], value.strip()) for name, value in pairs]

    def each(self, names: Iterable[str], read: Callable[[str], T]) -> dict[str, T]:
        """Call `read` on each name. If it refuses some, one error gives all the reasons."""
        found, faults = {}, []
        for name in names:
            try:
                found[name] = read(name)
            except ValueError as error:
                faults.append(str(error))
            if len(faults) == _MAX_FAULTS:
                faults.append("Any further columns were not checked.")
                break
        if faults:
            raise ValueError("\n".join(faults))
        return found

    @property
    def _subject(self) -> str:
        """The table's name for a message, in quotes if it is a file's."""
        return self.name if self.name in ("the table", "standard input") else repr(self.name)

    def _matches(self, name: str) -> list[str]:
        return [name] if name in self.cells.columns else self._loose_names.get(_loose(name), [])

    @cached_property
    def _loose_names(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in self.columns:
            names.setdefault(_loose(column), []).append(column)
        return names

    def column(self, name: str) -> pd.Series:
        """The cells under a name that only one column has."""
        cells = self.cells[name]
        if isinstance(cells, pd.DataFrame):
            raise ValueError(
                f"In {self._subject}, the header repeats {name!r} over columns that differ. Give "
                "each a name of its own or, if they are not needed, pass the name to "
                f"{option.ignore}."
            )
        return cells

    def where(self, is_marked: Array) -> str:
        """Count the marked rows and give the first few numbers, for a message."""
        with in_terms_of(rows=self.cells.index):
            return name_rows(np.flatnonzero(is_marked))

    def distinct(self, column: str) -> tuple[Array, pd.Series]:
        """A column's distinct texts, and each row's position among them."""
        return _distinct(self.column(column))

    def labels(self, column: str) -> pd.Categorical:
        """A column as labels, each in its commonest spelling. An empty cell is the label ""."""
        codes, texts = self.distinct(column)
        spellings = [tidy(text) for text in texts.tolist()]
        absent = {key(value) for value in self.missing}
        keys = ["" if (found := key(text)) in absent else found for text in spellings]
        uses: Counter[tuple[str, str]] = Counter()
        for label, spelling, n_rows in zip(keys, spellings, np.bincount(codes), strict=True):
            uses[label, spelling] += n_rows
        # Where a key repeats the last entry stays, so the commonest spelling goes last.
        names = dict(sorted(uses, key=lambda pair: (uses[pair], pair))) | {"": ""}
        order = {label: position for position, label in enumerate(_sorted(set(keys)))}
        positions = np.array([order[label] for label in keys], dtype=int)
        return pd.Categorical.from_codes(positions[codes], pd.Index([names[k] for k in order]))

    def numbers(self, column: str) -> Array:
        """A column as numbers, with NaN for missing cells. Other text is refused."""
        numbers, is_text = self.reading(column)
        if is_text.any():
            strays = as_text(self.column(column)[is_text]).unique()
            raise ValueError(
                f"Column {column!r} should hold numbers, but has {quote(strays, 3)} in "
                f"{self.where(is_text)}. Correct the file, or name a value that stands for an "
                f"empty cell with {option.missing}."
            )
        return numbers

    def reading(self, column: str) -> AsNumbers:
        """Whatever numbers a column holds."""
        cells = self.column(column)
        plain: Array | None
        if cells.dtype.kind in "iuf":
            plain = cells.to_numpy(dtype=float, na_value=np.nan)
        else:
            plain = parse_plain_numbers(cells) if cells.dtype == TEXT else None
        if plain is not None and not np.isinf(plain).any():
            numbers, is_text = plain, np.zeros(len(plain), dtype=bool)
        else:
            numbers, is_text = self._read_cell_by_cell(column)
        if self.missing:
            absent = self._absent[1]
            if cells.dtype.kind == "f":  # -999.9 is another number in single precision
                with np.errstate(over="ignore"):
                    absent = absent.astype(f"f{cells.dtype.itemsize}")
            numbers = np.where(np.isin(numbers, absent), np.nan, numbers)
        return AsNumbers(np.require(numbers, requirements="W"), is_text)

    def _read_cell_by_cell(self, column: str) -> AsNumbers:
        """A column's stored numbers as they are, and its texts as they are spelt."""
        cells = self.column(column)
        stored = _stored_numbers(cells)
        is_stored = np.isfinite(stored)
        codes, typed = _distinct(cells[~is_stored] if is_stored.any() else cells)
        texts = plain_digits(typed)
        is_absent = texts.isin(self._absent[0]).to_numpy(dtype=bool)
        numbers = self._parse(column, texts.mask(is_absent, ""))
        is_text = np.zeros(len(cells), dtype=bool)
        is_text[~is_stored] = (np.isnan(numbers) & ~is_absent)[codes]
        stored[~is_stored] = numbers[codes]
        negative = typed[numbers < 0]
        if len(negative) and len(capped := negative[negative.str.match(TRAILING_MINUS)]):
            warn(
                f"In column {column!r}, a minus after a number, as in {quote(sorted(capped), 2)}, "
                'is read as a negative number. If it means "or less", delete it, or name the '
                f"value with {option.missing}."
            )
        return AsNumbers(stored, is_text)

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
        if marks == {"."}:
            return with_point
        doubt = (
            f"In column {column!r}, {example!r} could be {with_point[differs][0]:g} or "
            f"{with_comma[differs][0]:g}. Name the decimal mark: {option('decimal', '.')} or "
            f"{option('decimal', ',')}"
        )
        if marks == {","}:
            if not self.decimal:  # what looks like a decimal comma may be a list, such as 1,2
                warn(f"{doubt} (the comma was assumed, from other columns).")
            return with_comma
        if marks or "," in example:
            raise ValueError(doubt)
        warn(f"{doubt} (the point was assumed).")
        return with_point

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The decimal marks of the columns that can be read in only one way.

        Columns with a little stray text have a say only if those without any show nothing, and if
        they have too many values to be answers such as "1,2" and "none of these".
        """
        clean: set[str] = set()
        nearly_clean: set[str] = set()
        for _, cells in self.cells.select_dtypes(exclude="number").items():
            typed = cells[np.isnan(_stored_numbers(cells))]
            # Most columns of words are ruled out by their first rows, which saves reading them.
            if self._possible_marks(typed.head(_FEW_ROWS))[1] <= _FEW_STRAYS:
                marks, n_strays = self._possible_marks(typed)
                if len(marks) == 1 and n_strays <= _FEW_STRAYS:
                    (nearly_clean if n_strays else clean).update(marks)
        return clean or nearly_clean

    def _possible_marks(self, cells: pd.Series) -> tuple[list[str], int]:
        """The marks that read all of a column's numbers, and how many other texts it has."""
        texts = plain_digits(as_text(cells).drop_duplicates())
        texts = texts[~texts.isin(self._absent[0])]
        is_read = {mark: np.isfinite(parse_numbers(texts, mark)) for mark in ".,"}
        is_number = is_read["."] | is_read[","]
        n_strays = int((~is_number).sum())
        marks = [mark for mark in ".," if is_read[mark][is_number].all()]
        return (marks if is_number.sum() > _FEW_VALUES or not n_strays else []), n_strays


def _distinct(cells: pd.Series) -> tuple[Array, pd.Series]:
    codes, found = cells.array.factorize(use_na_sentinel=False)
    return codes, as_text(pd.Series(found, copy=False))


def _stored_numbers(cells: pd.Series) -> Array:
    """The finite numbers that are held as such, and NaN for the other cells."""
    numbers = np.full(len(cells), np.nan)
    if cells.dtype.kind in "iuf":
        numbers[:] = cells.to_numpy(dtype=float, na_value=np.nan)
    elif not isinstance(cells.dtype, pd.StringDtype):
        values = cells.to_numpy(dtype=object)
        is_stored = np.fromiter(map(is_stored_number, values), bool, len(values))
        numbers[is_stored] = values[is_stored]
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _loose(name: str) -> str:
    return key(name).replace("_", " ").replace("-", " ")


def _sorted(labels: set[str]) -> list[str]:
    """Labels in the order of their values if they are all numbers, and otherwise of their text."""
    try:
        return sorted(sorted(labels), key=lambda label: float(label or "-inf"))
    except ValueError:
        return sorted(labels)
