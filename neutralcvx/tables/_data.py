"""A user's table, sorted into inputs, target, viewpoints and the other roles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import check_choice, warn
from neutralcvx.io import UserTable, find_label, quote
from neutralcvx.problems import MAX_CLASSES
from neutralcvx.tables._far_numbers import warn_of_far_numbers
from neutralcvx.tables._inputs import Inputs, read_inputs
from neutralcvx.tables._roles import (
    check_size,
    complete_rows,
    read_outcome,
    read_weights,
    take_rows,
)
from neutralcvx.tables._viewpoints import Declared, Values, declare_viewpoints, read_groups

_MAX_GUESSED_CLASSES = 10


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The columns that are no inputs, by name, and how their rows are read.

    Attributes
    ----------
    control : list of str
        The columns whose values are strata.
    baseline : str or None
        The scores or decisions of the model in use.
    categorical : list of str
        The columns that were declared to hold labels.
    may_lack_labels : bool
        Whether rows without a group are kept, as they are where the groups are modelled.
    """

    target: str
    task: str
    viewpoints: list[Declared]
    weight: str | None
    control: list[str]
    baseline: str | None
    categorical: list[str]
    drop_incomplete: bool
    may_lack_labels: bool

    def usable_rows(self, table: UserTable) -> tuple[UserTable, Array | None]:
        """The rows that have every value that they need and some weight; and their weights."""
        groups = [name for one in self.viewpoints if one.kind == "groups" for name in one.columns]
        numbers = [name for one in self.viewpoints if one.kind != "groups" for name in one.columns]
        labels = [] if self.may_lack_labels else groups
        (numbers if self.task == "regression" else labels).append(self.target)
        labels += [*self.control, *filter(None, [self.baseline])]
        numbers.extend(filter(None, [self.weight]))
        used = complete_rows(table, labels=labels, numbers=numbers, drop=self.drop_incomplete)
        return read_weights(used, self.weight)

    def pooling(self, table: UserTable, below: int) -> Self:
        """The roles in which no group has fewer than `below` of a table's rows."""
        whole = (replace(one, pooled=[]) for one in self.viewpoints)
        pooled = [one.pooling(one.read(table, self.categorical), below) for one in whole]
        return replace(self, viewpoints=pooled)

    def read(self, table: UserTable) -> dict[str, Any]:
        """The `values`, `control` and `baseline` of a `TableData`."""
        values = {one.name: one.read(table, self.categorical) for one in self.viewpoints}
        for name, (features, proba, _) in values.items():
            if (pd.DataFrame(features if proba is None else proba).nunique() < 2).all():
                raise ValueError(
                    f"The viewpoint {name!r} is the same in every row, so every model is neutral "
                    "to it."
                )
        return {
            "values": values,
            "control": read_groups(table, self.control, self.categorical) if self.control else None,
            "baseline": None if self.baseline is None else _read_baseline(table, self.baseline),
        }


@dataclass(frozen=True, kw_only=True)
class TableData:
    """What a fit or a measurement needs, row by row.

    Attributes
    ----------
    table : UserTable
        The file that the rows come from.
    row_numbers : array of shape (n_rows,)
        Where they stand in it.
    y : array of shape (n_rows,)
        Positions in `classes`, or the numbers of a regression.
    classes : list of str
        Empty for regression. Of two, a positive one is the second.
    positive : str or None
        The class that means selected, if the user has named it.
    values : dict of viewpoint to Values
    control, baseline : Series or None
        Each row's stratum; its score, or as a category its decision.
    """

    table: UserTable
    row_numbers: Array
    roles: Roles
    inputs: Inputs
    y: Array
    classes: list[str]
    positive: str | None
    values: dict[str, Values]
    weight: Array | None
    control: Any
    baseline: Any

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> Self:
        """Some of the rows."""
        names = ("row_numbers", "y", "weight", "control", "baseline")
        return replace(
            self,
            inputs=replace(self.inputs, frame=take_rows(self.inputs.frame, rows)),
            values={name: values.take(rows) for name, values in self.values.items()},
            **{name: take_rows(getattr(self, name), rows) for name in names},
        )

    def pooling(self, below: int) -> Self:
        """The same rows as --pool-below would give them."""
        used = self.table.take(self.table.cells.index.get_indexer(pd.Index(self.row_numbers)))
        roles = self.roles.pooling(used, below)
        return replace(self, roles=roles, **roles.read(used)).in_own_order()

    def in_own_order(self) -> Self:
        """The rows, shuffled in a way that depends on their contents and not on the file's order.

        Folds, the rows that a guarantee sets aside and a search's ties all go by position.
        """
        tables = [self.inputs.frame.sort_index(axis=1), self.y, self.weight, self.control]
        tables += [*(part for values in self.values.values() for part in values), self.baseline]
        rank = np.zeros(len(self), dtype=np.int64)
        for table in (pd.DataFrame(table) for table in tables if table is not None):
            for _, column in table.items():
                if rank.max() < len(self) - 1:
                    codes = pd.factorize(column, sort=True)[0] + 1
                    rank = np.unique(rank * (len(self) + 1) + codes, return_inverse=True)[1]
        return self.take(np.random.default_rng(0).permutation(np.argsort(rank, kind="stable")))


def prepare_table(
    table: UserTable,
    *,
    target: str,
    task: str | None = None,
    positive: str | None = None,
    sensitive: Sequence[str] = (),
    sensitive_proba: Sequence[str] = (),
    sensitive_continuous: Sequence[str] = (),
    label_proba: str | None = None,
    pool_below: int | None = None,
    control_features: Sequence[str] = (),
    baseline: str | None = None,
    weight: str | None = None,
    drop_incomplete: bool = False,
    inputs: Sequence[str] = (),
    ignore: Sequence[str] = (),
    numeric: Sequence[str] = (),
    categorical: Sequence[str] = (),
    sensitive_as_input: bool = False,
    are_groups_modelled: bool = False,
) -> TableData:
    """Give each column its role. All keywords but the last are options of `neutralcvx fit`."""
    target = table.find(target, option.target)
    numeric = table.find_all(numeric, option.numeric)
    categorical = table.find_all(categorical, option.categorical)
    roles = Roles(
        target=target,
        viewpoints=declare_viewpoints(
            table, sensitive, sensitive_proba, sensitive_continuous, label_proba
        ),
        task=task or _task_of(table, target, numeric, categorical, positive),
        weight=None if weight is None else table.find(weight, option.weight),
        control=table.find_all(control_features, option.control_features),
        baseline=None if baseline is None else table.find(baseline, option.baseline),
        categorical=categorical,
        drop_incomplete=drop_incomplete,
        may_lack_labels=are_groups_modelled and not drop_incomplete,
    )
    check_choice("task", roles.task, ("classification", "regression"))
    left_out = _left_out(table, roles, inputs, ignore, sensitive_as_input)
    used, weights = roles.usable_rows(table)

    if roles.task == "classification":
        y, classes, positive = _read_classes(used, target, positive)
    elif positive is not None:
        raise ValueError(
            f"{option.positive} names a class, but the task for {target!r} is regression."
        )
    else:
        y, classes = warn_of_far_numbers(target, used.numbers(target)), []
    if np.ptp(y) == 0:
        raise ValueError(f"The target {target!r} has only one value, so there is nothing to learn.")
    if pool_below is not None:
        roles = roles.pooling(used, pool_below)
    found = roles.read(used)
    return TableData(
        table=table,
        row_numbers=used.cells.index.to_numpy(),
        roles=roles,
        inputs=read_inputs(used, left_out=left_out, numeric=numeric, categorical=categorical),
        y=y,
        classes=classes,
        positive=positive,
        weight=weights,
        **found,
    ).in_own_order()


def _left_out(
    table: UserTable,
    roles: Roles,
    inputs: Sequence[str],
    ignore: Sequence[str],
    sensitive_as_input: bool,
) -> dict[str, str]:
    """The columns that the options keep from the inputs, and why."""
    sensitive = [name for one in roles.viewpoints for name in (*one.columns, *one.labels)]
    chosen = table.find_all(inputs, option.inputs)
    if roles.target in (*sensitive, *chosen, roles.weight, roles.baseline):
        raise ValueError(
            f"The target {roles.target!r} cannot be a viewpoint, an input, the weight or the "
            "baseline too."
        )
    reasons = {
        name: f"not in {option.inputs}" for name in table.columns if chosen and name not in chosen
    }
    for name in sensitive:
        if sensitive_as_input:
            reasons.pop(name, None)
        elif name not in chosen:
            reasons[name] = "viewpoint"
    reasons |= dict.fromkeys(table.find_all(ignore, option.ignore), option.ignore)
    chances = [("chance of a label", one.label_proba) for one in roles.viewpoints]
    for role, column in (("weight", roles.weight), ("baseline", roles.baseline), *chances):
        if column is not None and column not in chosen:
            reasons[column] = role
    return reasons | {roles.target: "target"}


def _task_of(
    table: UserTable, target: str, numeric: list[str], categorical: list[str], positive: str | None
) -> str:
    """Regression if the target is a quantity: more than two values, fractional or many."""
    if target in numeric or target in categorical:
        return "regression" if target in numeric else "classification"
    numbers, is_text = table.reading(target)
    found = np.unique(numbers[~np.isnan(numbers)])
    if len(found) <= 2 or is_text.mean() > 0.5:
        return "classification"
    if len(found) > _MAX_GUESSED_CLASSES or (found % 1).any():
        return "regression"
    if positive is not None:
        return "classification"
    raise ValueError(
        f"The target {target!r} has {len(found)} distinct whole numbers, which may be classes or "
        f"a quantity. Say which: {option.task} classification or {option.task} regression."
    )


def _read_classes(
    table: UserTable, target: str, positive: str | None
) -> tuple[Array, list[str], str | None]:
    labels = read_outcome(table, target, "class")
    classes = list(labels.categories)
    check_size(f"The target {target!r}", len(classes), "classes", MAX_CLASSES, len(table))
    if (is_alone := np.bincount(labels.codes)[labels.codes] == 1).any():
        warn(
            f"In column {target!r}, the class {quote(labels[is_alone])} occurs only once, in "
            f"{table.where(is_alone)}. Check that it is no typing error."
        )
    if positive is not None:
        positive = find_label(positive, classes)
    if len(classes) == 2:
        classes.sort(key=lambda label: label == positive)
    return pd.Index(classes).get_indexer(labels.categories)[labels.codes], classes, positive


def _read_baseline(table: UserTable, name: str) -> pd.Series:
    """Scores as numbers, or up to two decisions as categories."""
    numbers, is_text = table.reading(name)
    if len(np.unique(numbers[~is_text])) > 2:
        return pd.Series(warn_of_far_numbers(name, table.numbers(name)))
    if len((labels := table.labels(name)).categories) > 2:
        raise ValueError(
            f"The baseline {name!r} must hold scores or two decisions, but has "
            f"{quote(labels.categories)}. Merge those into selected and not selected."
        )
    return pd.Series(labels)
