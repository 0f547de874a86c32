"""The viewpoints of a user's table: groups, their probabilities and labels, or a quantity."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from neutralcvx._terms import in_terms_of, option
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io import NO_NUMBER, UserTable, count, key, quote
from neutralcvx.tables._far_numbers import warn_of_far_numbers
from neutralcvx.tables._roles import (
    check_size,
    is_unlabelled,
    read_outcome,
    read_probabilities,
    take_rows,
)
from neutralcvx.viewpoints import MAX_GROUPS, inverse_chances, match_groups, read_label_proba

_MAX_NUMERIC_GROUPS = 20
_NAMED_IN_POOL = 3


class Values(NamedTuple):
    """One viewpoint, row by row.

    Attributes
    ----------
    features : Series or None
        Numbers, or labels that are missing where they are unknown. Beside `proba`, a label is the
        name of its column.
    proba : DataFrame or None
    label_proba : array or None
    """

    features: Any
    proba: Any = None
    label_proba: Any = None

    def take(self, rows: Array) -> "Values":
        """Some of the rows."""
        return Values(*(take_rows(part, rows) for part in self))

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments of a fit or an audit."""
        return dict(
            zip(("sensitive_features", "sensitive_proba", "label_proba"), self, strict=True)
        )

    def sizes(self, counts: Array | None = None) -> pd.Series:
        """How many people each group has, if each row stands for `counts`."""
        counts = np.ones(len(self.features if self.proba is None else self.proba)) * (
            1 if counts is None else counts
        )
        if self.proba is not None:
            return counts @ self.proba
        return pd.Series(counts).groupby(self.features, observed=True).sum()


@dataclass(frozen=True)
class Declared:
    """One viewpoint as the user named it.

    Attributes
    ----------
    kind : {"groups", "probabilities", "continuous"}
    columns : list of str
        Several columns of groups mean their intersections.
    labels : list of str
        Beside probabilities, the columns that hold the true groups of some rows.
    pooled : list of str
        The groups that count as one.
    paired : dict of column to label
        The group of each column of probabilities for which the user has named one.
    label_proba : str or None
        The column with each row's chance of having `labels`.
    """

    kind: str
    columns: list[str]
    labels: list[str] = field(default_factory=list)
    pooled: list[str] = field(default_factory=list)
    paired: dict[str, str] = field(default_factory=dict)
    label_proba: str | None = None

    @property
    def name(self) -> str:
        """What tables of results call it."""
        return (" × " if self.kind == "groups" else ", ").join(self.columns)

    @property
    def title(self) -> str:
        """What sentences call it: its true groups' name, if it has labels."""
        return " × ".join(self.labels) or self.name

    @property
    def is_proxy_alone(self) -> bool:
        """Whether it has probabilities and no labels, and so two estimates of the true groups."""
        return self.kind == "probabilities" and not self.labels

    @property
    def against(self) -> str:
        """What a measure of its columns is a measure of, in words."""
        if self.kind != "probabilities":
            return f"observed {self.name}"
        return f"true {self.title}" if self.labels else "the given group probabilities"

    def read(self, table: UserTable, categorical: Sequence[str] = ()) -> Values:
        """Its values in a table."""
        if self.kind == "continuous":
            numbers = warn_of_far_numbers(self.columns[0], table.numbers(self.columns[0]))
            return Values(pd.Series(numbers, name=self.name))
        if self.kind == "groups":
            return self._pool(Values(read_groups(table, self.columns, categorical)))
        proba = read_probabilities(table, self.columns, option.sensitive_proba)
        complements = {f"not {column}": f"not {label}" for column, label in self.paired.items()}
        proba = proba.rename(columns=self.paired | (complements if len(self.columns) == 1 else {}))
        labels = _true_groups(table, self, list(proba)) if self.labels else None
        chances = None
        if self.label_proba is not None and labels is not None:
            # Checked here, so that a fault is named by its row in the file.
            with in_terms_of(rows=table.cells.index):
                chances = read_label_proba(table.numbers(self.label_proba), labels)
                inverse_chances(chances, labels.notna().to_numpy())
        return self._pool(Values(labels, proba, chances))

    def pooling(self, values: Values, below: int | None, counts: Array | None = None) -> Self:
        """The viewpoint in which no group has fewer than `below` people."""
        if below is None or self.kind == "continuous":
            return self
        pooled = groups_to_pool(sizes := values.sizes(counts), below)
        if len(pooled) == len(sizes):
            raise ValueError(
                f"{option.pool_below} {below} would leave {self.name!r} with only one group: its "
                f"largest has {count(round(sizes.max()), 'row')}, and all others together "
                f"{round(sizes.sum() - sizes.max()):,}."
            )
        return replace(self, pooled=pooled)

    def _pool(self, values: Values) -> Values:
        if not self.pooled:
            return values
        is_few, members = len(self.pooled) <= _NAMED_IN_POOL, set(map(key, self.pooled))
        name = " + ".join(self.pooled) if is_few else f"{len(self.pooled)} small groups"
        labels, proba, _ = values
        if labels is not None:
            names = {one: name if key(one) in members else one for one in labels.cat.categories}
            labels = labels.map(names).astype("category")
        if proba is not None:
            proba = proba.drop(columns=self.pooled).assign(**{name: proba[self.pooled].sum(axis=1)})
        return values._replace(features=labels, proba=proba)


def groups_to_pool(sizes: pd.Series, below: int) -> list[str]:
    """The groups under a size, and the next smallest if those are too few even together."""
    sizes = sizes.sort_values(kind="stable")
    if not (n_small := int((sizes < below).sum())):
        return []
    return sorted(sizes.index[: max(n_small, int((sizes.cumsum() < below).sum()) + 1)])


def declare_viewpoints(
    table: UserTable,
    groups: Sequence[str],
    proba: Sequence[str],
    continuous: Sequence[str],
    label_proba: str | None = None,
) -> list[Declared]:
    """Find the viewpoints that the options name.

    Each entry of `groups` is one, except that the first holds the labels of any probabilities.
    """
    declared = [Declared("groups", table.find_all([names], option.sensitive)) for names in groups]
    if proba:
        pairs = dict(table.find_pairs(proba, option.sensitive_proba, 1))
        groups = [label or column for column, label in pairs.items()]
        if len(set(map(key, groups))) < len(groups):
            raise ValueError(
                f"{option.sensitive_proba} names a group twice, among {quote(groups)}."
            )
        has_labels = bool(declared) and not _is_another(table, declared[0], groups)
        labels = declared.pop(0).columns if has_labels else []
        paired = {column: label for column, label in pairs.items() if label}
        declared.append(Declared("probabilities", list(pairs), labels, paired=paired))
    if label_proba is not None:
        if not (proba and declared[-1].labels):
            raise ValueError(
                f"{option.label_proba} needs {option.sensitive_proba}, and true groups for some "
                f"rows in {option.sensitive}."
            )
        declared[-1] = replace(
            declared[-1], label_proba=table.find(label_proba, option.label_proba)
        )
    for name in table.find_all(continuous, option.sensitive_continuous):
        declared.append(Declared("continuous", [name]))
    if not declared:
        raise ValueError(
            f"No viewpoint was given. Name a column of groups with {option.sensitive}, columns of "
            f"group probabilities with {option.sensitive_proba}, or a column of numbers with "
            f"{option.sensitive_continuous}."
        )
    names = pd.Index([one.name for one in declared])
    if names.has_duplicates:
        raise ValueError(f"The viewpoint {quote(names[names.duplicated()])} is named twice.")
    return declared


def _is_another(table: UserTable, groups: Declared, proba: list[str]) -> bool:
    """Whether groups are known in every row, and none of them has a column of probabilities."""
    with warnings.catch_warnings():  # they are read again, once it is known as what
        warnings.simplefilter("ignore", UserWarning)
        labels = read_groups(table, groups.columns, groups.columns)
    if labels.hasnans or any(one is not None for one in match_groups(labels.cat.categories, proba)):
        return False
    warn(
        f"No label of {groups.name!r} is a word in the names {quote(proba)}, so they are taken as "
        "two viewpoints. If they are one, pair each label with its column, as in "
        f"{option.sensitive_proba} LABEL=COL,LABEL=COL."
    )
    return True


def read_groups(table: UserTable, names: list[str], categorical: Sequence[str] = ()) -> pd.Series:
    """The intersections of some columns' labels; missing where any of them is."""
    title = " × ".join(names)
    is_known = ~np.any([is_unlabelled(table, name) for name in names], axis=0)
    if not is_known.any():
        raise ValueError(f"Column {title!r} has no label in any row. Leave it out.")
    known = table if is_known.all() else table.take(is_known)
    columns = [_read_column(known, name, name in categorical) for name in names]
    cells, found = np.unique([column.codes for column in columns], axis=1, return_inverse=True)
    check_size(f"Column {title!r}", cells.shape[1], "groups", MAX_GROUPS, len(table))
    parts = [column.categories[row] for column, row in zip(columns, cells, strict=True)]
    groups = pd.Index([" × ".join(labels) for labels in zip(*parts, strict=True)])
    codes = np.full(len(table), -1)
    codes[is_known] = found.ravel()
    return pd.Series(pd.Categorical.from_codes(codes, groups), name=title)


def _read_column(table: UserTable, name: str, is_categorical: bool) -> pd.Categorical:
    numbers, is_text = table.reading(name)
    n_values = len(np.unique(numbers))
    if not is_categorical and not is_text.any() and n_values > _MAX_NUMERIC_GROUPS:
        raise ValueError(
            f"Column {name!r} has {n_values:,} distinct numbers, which would each be a group. If "
            f"they are codes of groups, pass the column to {option.categorical} as well. For a "
            f"viewpoint that is a quantity use {option.sensitive_continuous}, and for "
            f"probabilities {option.sensitive_proba}."
        )
    return read_outcome(table, name, "group")


def _true_groups(table: UserTable, viewpoint: Declared, groups: list[str]) -> pd.Series:
    """Each row's column of probabilities by its label, such as p_female for Female; or NaN."""
    names = viewpoint.labels
    # A mark such as NA is an unknown label, unless some column is named after it.
    marks = [mark for mark in NO_NUMBER if match_groups([mark], groups) == [None]]
    labels = read_groups(replace(table, missing=(*table.missing, *marks)), names, names)
    positions = zip(labels.cat.categories, match_groups(labels.cat.categories, groups), strict=True)
    columns = {label: None if one is None else groups[one] for label, one in positions}
    strangers = [label for label, group in columns.items() if group is None]
    if len(viewpoint.columns) == len(strangers) == 1 and {*columns.values()} == {None, groups[1]}:
        columns[strangers[0]] = groups[0]  # the complement of a single column
    elif strangers:
        raise ValueError(
            f"Cannot tell which of the columns {quote(groups)} belongs to the label "
            f"{quote(strangers)} of {labels.name!r}. Pair each label with its column, as in "
            f"{option.sensitive_proba} LABEL=COL,LABEL=COL. If a label means that the group is "
            f"unknown, name it with {option.missing}."
        )
    return labels.cat.rename_categories(columns)
