"""What the text of a cell means. Model files depend on these rules, so they may only grow."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neutralcvx._terms import option
from neutralcvx._typing import Array

TEXT = pd.StringDtype("pyarrow")

NO_NUMBER = frozenset(
    {"", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "nan", "<na>", "none", "null"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
"""What stands for a missing value among numbers. Among labels, these are labels."""

FORMULA = r"\s*(?:[=@]|[+-].*[^\d.,%$€£¥eE\s+-]|[+-].*\d\s*[+-])"
"""The start of a cell that a spreadsheet would calculate."""

THOUSANDS_POINT = r"^[+-]?[1-9][0-9]{0,2}[.][0-9]{3}(?:[.]|$)"
"""The start of a number whose point may separate thousands."""

TRAILING_MINUS = r"^\D*\d.*-\s*$"
"""A number that `plain_digits` makes negative, as ledgers mean it."""

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u200b\ufeff]")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,]0{1,2}")
_ESCAPED = re.compile(f"'(?={FORMULA})")
_NUMBER = re.compile(r"\s*[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?\s*")
_EMPTY, _NULL = pa.scalar("", pa.large_string()), pa.scalar(None, pa.large_string())
_FEW_CELLS = 1000
_GROUPING = {".": "[,' ]", ",": "[.' ]"}


def tidy(cell: Any) -> str:
    """A cell as a label: as typed, but for stray spaces and invisible characters."""
    text = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", str(cell))).split())
    return text[1:] if _ESCAPED.match(text) else text


def key(cell: Any) -> str:
    """What two spellings of one label or column name have in common. 3.0 is a spelling of 3."""
    text = tidy(unicodedata.normalize("NFKC", str(cell))).casefold()
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def quote(cells: Iterable[Any], limit: int = 5) -> str:
    """List the first few cells or names for a message."""
    texts = [str(cell) for cell in cells]
    shown = [repr(text if len(text) <= 40 else text[:39] + "…") for text in texts[:limit]]
    return ", ".join(shown) + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def find_label(wanted: str, labels: Sequence[str]) -> str:
    """The class that --positive names."""
    for label in labels:
        if key(label) == key(wanted):
            return label
    raise ValueError(f"{option.positive} {wanted!r} is none of the classes, {quote(labels, 10)}.")


def missing_positive(subject: str, classes: Sequence[str]) -> ValueError:
    """The refusal of an option that needs the selected class, where none is named."""
    return ValueError(
        f"{subject} needs to know which of {quote(classes, 10)} means selected. Name it with "
        f"{option.positive}."
    )


def count(number: int, noun: str) -> str:
    """Such as "1 row" and "1,200 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def as_text(cells: pd.Series) -> pd.Series:
    """Cells as text, which is empty for a missing one and hexadecimal for binary data."""
    if cells.dtype == TEXT and not pa.array(cells.array).null_count:
        return cells
    try:
        return cells.astype(TEXT).fillna("")
    except UnicodeDecodeError:
        return cells.map(bytes.hex, na_action="ignore").astype(TEXT).fillna("")


def is_stored_number(cell: Any) -> bool:
    """Whether a cell is a number in itself, and no text that spells one."""
    return not isinstance(cell, str | bool) and isinstance(cell, Real | Decimal)


def as_stored(cell: Any) -> Any:
    """A cell with any whole number as an integer, whose label is 3 and not 3.000 or 0E-9."""
    return int(cell) if is_stored_number(cell) and isfinite(cell) and cell == int(cell) else cell


def is_number(text: str) -> bool:
    """Whether a text looks like a plain number, under either decimal mark."""
    return _NUMBER.fullmatch(text) is not None


def plain_digits(texts: pd.Series) -> pd.Series:
    """Cells in lower case, with ASCII digits, a leading minus, and no currency symbol."""
    is_odd = texts.str.contains(r"[^ -~]").to_numpy(dtype=bool)
    if is_odd.any():
        texts = texts.mask(is_odd, texts[is_odd].map(key).str.replace("−", "-"))
    texts = texts.str.lower().str.strip()
    if not texts.str.contains("[$€£¥(]|-$").any():
        return texts
    texts = texts.str.replace(r"[$€£¥] ?(\d)|(\d) ?[$€£¥]", r"\1\2", regex=True)
    return texts.str.replace(r"^\((\d[\d., ]*)\)$|^(\d[\d., ]*[.,]\d+)-$", r"-\1\2", regex=True)


def parse_plain_numbers(texts: pd.Series) -> Array | None:
    """The numbers, if all cells are empty or written as programs write them, beyond doubt."""
    cells = pa.array(texts.array)
    try:
        if len(cells) > _FEW_CELLS:  # a cast goes on after a failure, and failures are slow
            cells[:_FEW_CELLS].filter(pc.not_equal(cells[:_FEW_CELLS], _EMPTY)).cast(pa.float64())
        numbers = pc.cast(pc.if_else(pc.equal(cells, _EMPTY), _NULL, cells), pa.float64())
    except pa.ArrowInvalid:
        return None
    pointed = cells.filter(pc.match_substring(cells, "."))
    # The first cell settles most columns, in less time than PyArrow takes to compile the pattern.
    in_doubt = (
        len(pointed) > 0
        and re.match(THOUSANDS_POINT, pointed[0].as_py())
        and pc.all(pc.match_substring_regex(pointed, THOUSANDS_POINT)).as_py()
    )
    return None if in_doubt else numbers.to_numpy(zero_copy_only=False)


def parse_numbers(texts: pd.Series, decimal: str) -> Array:
    """Read `plain_digits` with the given decimal mark; NaN where there is no finite number."""
    mark, grouping = re.escape(decimal), _GROUPING[decimal]
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+)"
    pattern = rf"[+-]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:e[+-]?\d+)?(?: ?%)?"
    is_match = texts.str.fullmatch(pattern).to_numpy(dtype=bool)
    found = texts[is_match]
    digits = found.str.replace(grouping, "", regex=True).str.replace(decimal, ".")
    is_percentage = digits.str.endswith("%").to_numpy(dtype=bool)
    digits[is_percentage] = [_without_percent(text) for text in digits[is_percentage].tolist()]
    numbers = np.full(len(texts), np.nan)
    numbers[is_match] = digits.astype("float64[pyarrow]").to_numpy(dtype=float)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _without_percent(text: str) -> str:
    """Such as "33.3e-2" for "33.3%". Dividing would round twice, and give less than 0.333."""
    mantissa, _, exponent = text.removesuffix("%").partition("e")
    return f"{mantissa}e{int(exponent or 0) - 2}"
