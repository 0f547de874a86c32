"""The columns of a user's table that are no inputs: viewpoints, outcomes and weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx._validation import check_probabilities, warn
from neutralcvx.io import NO_NUMBER, UserTable, count, key, quote
from neutralcvx.viewpoints import MAX_GROUPS

MAX_ENTRIES = 10**8
"""The limit on rows × groups and on rows × classes, which are held as dense tables."""

FLAGS = {
    "groups": "--sensitive",
    "probabilities": "--sensitive-proba",
    "continuous": "--sensitive-continuous",
}
"""The option that declares each kind of viewpoint."""

_MAX_NUMERIC_GROUPS = 20


@dataclass(frozen=True)
class Declared:
    """One viewpoint as the user named it.

    Attributes
    ----------
    kind : {"groups", "probabilities", "continuous"}
    columns : list of str
        Several columns of groups mean their intersections.
    """

    kind: str
    columns: list[str]

    @property
    def name(self) -> str:
        """What reports call it."""
        return (" × " if self.kind == "groups" else ", ").join(self.columns)

    def read(self, table: UserTable, *, categorical: Sequence[str] = ()) -> Any:
        """Its labels or numbers as a Series, or its probabilities as a DataFrame."""
        if self.kind == "continuous":
            return pd.Series(table.numbers(self.columns[0]), name=self.name)
        if self.kind == "probabilities":
            return read_probabilities(table, self.columns, "--sensitive-proba")
        columns = [_read_groups(table, name, name in categorical) for name in self.columns]
        cells, codes = np.unique([column.codes for column in columns], axis=1, return_inverse=True)
        check_size(f"The viewpoint {self.name!r}", cells.shape[1], "groups", MAX_GROUPS, len(table))
        parts = [column.categories[row] for column, row in zip(columns, cells, strict=True)]
        groups = pd.Index([" × ".join(labels) for labels in zip(*parts, strict=True)])
        return pd.Series(pd.Categorical.from_codes(codes.ravel(), groups), name=self.name)

    def arguments(self, values: Any, noise: float | None = None) -> dict[str, Any]:
        """What `read` returned, as the keywords of a metric."""
        if self.kind == "probabilities":
            return {"sensitive_proba": values}
        return {"sensitive_features": values, "viewpoint_noise": noise}


def declare_viewpoints(
    table: UserTable, groups: Sequence[str], proba: Sequence[str], continuous: Sequence[str]
) -> list[Declared]:
    """Find the viewpoints that the options name. Each entry of `groups` is one viewpoint."""
    declared = [Declared("groups", table.find_all([names], "--sensitive")) for names in groups]
    if proba:
        declared.append(Declared("probabilities", table.find_all(proba, "--sensitive-proba")))
    for name in table.find_all(continuous, "--sensitive-continuous"):
        declared.append(Declared("continuous", [name]))
    if not declared:
        raise ValueError(
            "No viewpoint was given. Name a column of groups with --sensitive, columns of group "
            "probabilities with --sensitive-proba, or a column of numbers with "
            "--sensitive-continuous."
        )
    names = pd.Index([one.name for one in declared])
    if names.has_duplicates:
        raise ValueError(f"The viewpoint {quote(names[names.duplicated()])} is named twice.")
    return declared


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
    table: UserTable, *, labels: Sequence[str], numbers: Sequence[str], drop: bool
) -> UserTable:
    """The rows that have a value in all these columns. Others are refused unless `drop` is set."""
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
        raise ValueError(
            f"There is no value for {places}. Fill those cells, or leave the rows out with "
            "--drop-incomplete."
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
            f"{noun} is unknown, add --missing {quote(marks[:1])} --drop-incomplete."
        )
    return labels


def _read_groups(table: UserTable, name: str, is_categorical: bool) -> pd.Categorical:
    numbers, is_text = table.reading(name)
    n_values = len(np.unique(numbers))
    if not is_categorical and not is_text.any() and n_values > _MAX_NUMERIC_GROUPS:
        raise ValueError(
            f"Column {name!r} has {n_values:,} distinct numbers, which would each be a group. For "
            "a quantity use --sensitive-continuous, and for probabilities --sensitive-proba. If "
            "they are codes of groups, pass the column to --categorical as well."
        )
    return read_outcome(table, name, "group")


def read_probabilities(table: UserTable, columns: list[str], option: str) -> pd.DataFrame:
    """Columns of probabilities. A single one gets its complement before it."""
    check_size(option, len(columns), "columns", MAX_GROUPS, len(table))
    proba = pd.DataFrame({name: table.numbers(name) for name in columns})
    if len(columns) == 1:
        if (is_outside := ~proba[columns[0]].between(0, 1).to_numpy()).any():
            raise ValueError(
                f"{option} {columns[0]!r} is not between 0 and 1 in {table.where(is_outside)}. "
                "If these are percentages, divide them by 100."
            )
        proba.insert(0, f"not {columns[0]}", 1 - proba[columns[0]])
    try:
        return pd.DataFrame(check_probabilities(option, proba), columns=proba.columns)
    except ValueError as error:
        raise ValueError(_with_row_numbers(str(error), table)) from None


def _with_row_numbers(message: str, table: UserTable) -> str:
    """A message of `name_rows`, with the file's row numbers in the place of positions."""

    def renumber(found: re.Match[str]) -> str:
        return re.sub(r"\d+", lambda position: str(table.cells.index[int(position[0])]), found[1])

    return re.sub(r"position ([\d, .]+), counting from 0", renumber, message)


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


def find_label(wanted: str, labels: Sequence[str]) -> str:
    """The class that --positive names."""
    for label in labels:
        if key(label) == key(wanted):
            return label
    raise ValueError(f"--positive {wanted!r} is none of the classes, {quote(labels, 10)}.")
