"""A user's table, sorted into inputs, target, viewpoints and weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx._validation import check_choice, warn
from neutralcvx.io import UserTable, quote
from neutralcvx.problems import MAX_CLASSES
from neutralcvx.tables._inputs import Inputs, read_inputs
from neutralcvx.tables._roles import (
    Declared,
    check_size,
    complete_rows,
    declare_viewpoints,
    find_label,
    read_outcome,
    read_weights,
)

_MAX_GUESSED_CLASSES = 10


@dataclass(frozen=True, kw_only=True)
class TableData:
    """What a fit needs, row by row.

    Attributes
    ----------
    table : UserTable
        The rows that are used.
    y : array of shape (n_rows,)
        Positions in `classes`, or the numbers of a regression.
    classes : list of str
        Empty for regression. Of two, the second is the positive one.
    positive : str or None
        The class that means selected.
    values : dict of name to Series or DataFrame
        Each viewpoint's labels, numbers or probabilities.
    coded_groups : list of str
        The columns of groups that were declared categorical.
    """

    table: UserTable
    inputs: Inputs
    target: str
    y: Array
    classes: list[str]
    positive: str | None
    viewpoints: list[Declared]
    values: dict[str, Any]
    weight_column: str | None
    weight: Array | None
    coded_groups: list[str]
    n_rows_read: int

    @property
    def task(self) -> Any:
        """Either "classification" or "regression"."""
        return "classification" if self.classes else "regression"

    def weight_of(self, rows: Array) -> Array | None:
        """The weights of some rows, if there are weights."""
        return None if self.weight is None else self.weight[rows]


def prepare_table(
    table: UserTable,
    *,
    target: str,
    task: str | None = None,
    positive: str | None = None,
    sensitive: Sequence[str] = (),
    sensitive_proba: Sequence[str] = (),
    sensitive_continuous: Sequence[str] = (),
    weight: str | None = None,
    drop_incomplete: bool = False,
    inputs: Sequence[str] = (),
    ignore: Sequence[str] = (),
    numeric: Sequence[str] = (),
    categorical: Sequence[str] = (),
    sensitive_as_input: bool = False,
) -> TableData:
    """Give each column its role. The keywords are the options of `neutralcvx fit`."""
    target = table.find(target, "--target")
    weight = None if weight is None else table.find(weight, "--weight")
    viewpoints = declare_viewpoints(table, sensitive, sensitive_proba, sensitive_continuous)
    if sensitive_proba and len(viewpoints) > 1:
        raise ValueError("A fit takes --sensitive-proba alone, without another viewpoint.")
    numeric = table.find_all(numeric, "--numeric")
    categorical = table.find_all(categorical, "--categorical")
    left_out = _left_out(table, target, weight, viewpoints, inputs, ignore, sensitive_as_input)

    task = task or _guess_task(table, target, numeric, categorical)
    check_choice("--task", task, ("classification", "regression"))
    labels = [name for one in viewpoints if one.kind == "groups" for name in one.columns]
    numbers = [name for one in viewpoints if one.kind != "groups" for name in one.columns]
    (numbers if task == "regression" else labels).append(target)
    numbers.extend(filter(None, [weight]))
    used = complete_rows(table, labels=labels, numbers=numbers, drop=drop_incomplete)
    used, weights = read_weights(used, weight)

    if task == "classification":
        y, classes, positive = _read_classes(used, target, positive)
    elif positive is not None:
        raise ValueError(f"--positive names a class, but the task for {target!r} is regression.")
    else:
        y, classes = used.numbers(target), []
    if np.ptp(y) == 0:
        raise ValueError(f"The target {target!r} has only one value, so there is nothing to learn.")
    values = {one.name: one.read(used, categorical=categorical) for one in viewpoints}
    for name, column in values.items():
        if (column == column.iloc[0]).all(axis=None):
            raise ValueError(
                f"The viewpoint {name!r} is the same in every row, so every model is neutral to it."
            )
    return TableData(
        table=used,
        inputs=read_inputs(used, left_out=left_out, numeric=numeric, categorical=categorical),
        target=target,
        y=y,
        classes=classes,
        positive=positive,
        viewpoints=viewpoints,
        values=values,
        weight_column=weight,
        weight=weights,
        coded_groups=[name for name in categorical if name in labels and name != target],
        n_rows_read=len(table),
    )


def _left_out(
    table: UserTable,
    target: str,
    weight: str | None,
    viewpoints: list[Declared],
    inputs: Sequence[str],
    ignore: Sequence[str],
    sensitive_as_input: bool,
) -> dict[str, str]:
    """The columns that the options keep from the inputs, and why."""
    sensitive = [name for one in viewpoints for name in one.columns]
    chosen = table.find_all(inputs, "--inputs")
    if target in (*sensitive, *chosen, weight):
        raise ValueError(
            f"The target {target!r} cannot be a viewpoint, an input or the weight too."
        )
    reasons = {name: "not in --inputs" for name in table.columns if chosen and name not in chosen}
    for name in sensitive:
        if sensitive_as_input:
            reasons.pop(name, None)
        elif name not in chosen:
            reasons[name] = "viewpoint"
    reasons |= dict.fromkeys(table.find_all(ignore, "--ignore"), "--ignore")
    if weight is not None and weight not in chosen:
        reasons[weight] = "weight"
    return reasons | {target: "target"}


def _guess_task(table: UserTable, target: str, numeric: list[str], categorical: list[str]) -> str:
    """Regression if the target is a quantity: more than two values, fractional or many."""
    if target in numeric or target in categorical:
        return "regression" if target in numeric else "classification"
    numbers, is_text = table.reading(target)
    found = np.unique(numbers[~np.isnan(numbers)])
    if len(found) <= 2 or is_text.mean() > 0.5:
        return "classification"
    if len(found) > _MAX_GUESSED_CLASSES or (found % 1).any():
        return "regression"
    warn(
        f"The target {target!r} has {len(found)} distinct whole numbers, which are taken as "
        "classes. Set --task to classification or regression to say which you mean."
    )
    return "classification"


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
        positive = classes[1]
    return pd.Index(classes).get_indexer(labels.categories)[labels.codes], classes, positive
