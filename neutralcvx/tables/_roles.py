"""The columns of a user's table that are no inputs: outcomes, probabilities and weights."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._terms import in_terms_of, option
from neutralcvx._typing import Array
from neutralcvx._validation import ROUNDING_ALLOWANCE, check_probabilities, warn
from neutralcvx.io import NO_NUMBER, UserTable, count, key, quote
from neutralcvx.viewpoints import MAX_GROUPS

MAX_ENTRIES = 10**8
"""The limit on rows × groups and on rows × classes, which are held as dense tables."""


def check_size(subject: str, size: int, noun: str, limit: int, n_rows: int) -> None:
    """Refuse more groups or classes than the limit, or than memory holds for so many rows."""
    if size > limit:
        raise ValueError(f"{subject} has {size:,} {noun}; the limit is {limit}. Merge rare ones.")
    if size * n_rows > MAX_ENTRIES:
        raise ValueError(
            f"{subject} has {size} {noun} in {n_rows:,} rows; the limit on their product is "
            f"{MAX_ENTRIES:,}. Merge rare ones, or use a sample of the rows."
        )


def complete_rows(
    table: UserTable, *, labels: Sequence[str], numbers: Sequence[str], drop: bool | None
) -> UserTable:
    """The rows that have a value in all these columns. Others are refused unless `drop` is set.

    `drop` is None where the command has no such option.
    """
    gaps = {name: is_unlabelled(table, name) for name in labels}
    gaps |= {name: np.isnan(table.numbers(name)) for name in numbers}
    gaps = {name: is_missing for name, is_missing in gaps.items() if is_missing.any()}
    if not gaps:
        return table
    places = "; ".join(f"{name!r} in {table.where(rows)}" for name, rows in gaps.items())
    is_incomplete = np.any(list(gaps.values()), axis=0)
    if is_incomplete.all():
        raise ValueError(f"No row is complete: there is no value for {places}.")
    if not drop:
        how = "" if drop is None else f" with {option.drop_incomplete}"
        raise ValueError(
            f"There is no value for {places}. Fill those cells, or leave the rows out{how}."
        )
    warn(f"Left out {count(int(is_incomplete.sum()), 'row')} with no value for {places}.")
    return table.take(~is_incomplete)


def is_unlabelled(table: UserTable, name: str) -> Array:
    """Mark empty cells, and among labels that are otherwise numbers, marks such as ? and NA."""
    numbers, is_text = table.reading(name)
    if not is_text.any() and not np.isnan(numbers).all():
        return np.isnan(numbers)
    labels = table.labels(name)
    return np.array([key(label) in ("", "nan") for label in labels.categories])[labels.codes]


def read_outcome(table: UserTable, name: str, noun: str) -> pd.Categorical:
    """A column of classes or groups, with a warning about labels that may be mistakes."""
    labels = table.labels(name)
    if marks := [label for label in labels.categories if key(label) in NO_NUMBER - {"none"}]:
        warn(
            f"In column {name!r}, {quote(marks)} is a {noun} of its own. If it means that the "
            f"{noun} is unknown, add {option.missing} {quote(marks[:1])} {option.drop_incomplete}."
        )
    stems = Counter(map(stem, labels.categories))
    if twins := [label for label in labels.categories if stems[stem(label)] > 1 and stem(label)]:
        warn(
            f"In column {name!r}, {quote(twins, 6)} differ only in their punctuation, but each is "
            f"a {noun} of its own. If they mean the same, correct the file."
        )
    return labels


def stem(label: str) -> str:
    """What a label has in common with the same one in quotes, or before a full stop."""
    return key(label).lstrip("'\"").rstrip(".,;:'\" ")


def read_probabilities(table: UserTable, columns: list[str], subject: str) -> pd.DataFrame:
    """Columns of probabilities or percentages. A single one gets its complement before it."""
    check_size(subject, len(columns), "columns", MAX_GROUPS, len(table))
    proba = pd.DataFrame({name: table.numbers(name) for name in columns})
    if len(columns) == 1:
        if (is_outside := ~proba[columns[0]].between(0, 1).to_numpy()).any():
            raise ValueError(
                f"{subject} {columns[0]!r} is not between 0 and 1 in {table.where(is_outside)}. "
                "If these are percentages, divide them by 100."
            )
        proba.insert(0, f"not {columns[0]}", 1 - proba[columns[0]])
    elif (abs(proba.sum(axis=1) / 100 - 1) <= ROUNDING_ALLOWANCE + 1e-12).all():
        proba /= 100
    with in_terms_of(rows=table.cells.index):
        return pd.DataFrame(check_probabilities(subject, proba), columns=proba.columns)


def take_rows(column: Any, rows: Array) -> Any:
    """Some rows of an array, a series or a frame; or None of None."""
    if isinstance(column, pd.Series | pd.DataFrame):
        return column.iloc[rows].reset_index(drop=True)
    return None if column is None else column[rows]


def read_weights(table: UserTable, name: str | None) -> tuple[UserTable, Array | None]:
    """The rows that have weight, and their weights."""
    if name is None:
        return table, None
    weight = table.numbers(name)
    if (weight < 0).any():
        raise ValueError(f"The weight {name!r} is negative in {table.where(weight < 0)}.")
    if not weight.any():
        raise ValueError(f"The weight {name!r} is 0 in every row.")
    if not weight.all():
        warn(f"The weight is 0 in {table.where(weight == 0)}, which therefore do not count.")
    return table.take(weight > 0), weight[weight > 0]
