"""Somebody's predictions in a user's table, as the arguments of an audit."""

from typing import Any

import numpy as np

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io import UserTable, find_label, key, missing_positive, quote
from neutralcvx.problems import MAX_CLASSES
from neutralcvx.tables._roles import (
    check_size,
    read_outcome,
    read_probabilities,
)
from neutralcvx.viewpoints import match_groups

_DECISIONS = ["not selected", "selected"]


def written_noise(table: UserTable, prediction: str) -> float | None:
    """The standard deviation that `predict` writes beside a regression's predictions."""
    if f"{prediction}_sd" not in table.columns:
        return None
    found = np.unique(table.numbers(f"{prediction}_sd"))
    return float(found[0]) if len(found) == 1 and found[0] > 0 else None


def only_possible_kind(
    table: UserTable,
    columns: list[str],
    target: str | None,
    target_noise: float | None,
    has_classes: bool,
) -> str:
    """The kind of the predictions, where the other options or their values leave no doubt.

    `has_classes` says whether an option takes the predictions for classes.
    """
    if len(columns) > 1:
        return "probabilities"
    if target_noise is not None:
        return "continuous"
    numbers, is_text = table.reading(columns[0])
    found = numbers[~np.isnan(numbers)]
    is_from_predict = f"probability_{table.cells[columns[0]].iloc[0]}" in table.columns
    n_values = len(np.unique(found))
    may_be_classes = not (found % 1).any() and n_values <= MAX_CLASSES
    are_classes = may_be_classes and (n_values <= 2 or has_classes)
    if is_text.mean() > 0.5 or are_classes or is_from_predict:
        return "decisions"
    if may_be_classes:
        raise ValueError(
            f"Column {columns[0]!r} holds {n_values} distinct whole numbers. Say what they are: "
            f"{option.kind} decisions for classes, or {option.kind} continuous for a quantity. To "
            f"audit the decisions taken from scores, give {option.threshold} or "
            f"{option.top_share}."
        )
    has_many_targets = target is not None and table.cells[target].nunique() > MAX_CLASSES
    if found.min() < 0 or found.max() > 1 or has_many_targets:
        return "continuous"
    raise ValueError(
        f"Column {columns[0]!r} holds fractions between 0 and 1. Say what they are: {option.kind} "
        f"probabilities for a class's probabilities, or {option.kind} continuous for a "
        f"regression. To audit the decisions taken from them, give {option.threshold} or "
        f"{option.top_share}."
    )


def read_predictions(
    table: UserTable, columns: list[str], kind: str, positive: str | None, target: str | None
) -> dict[str, Any]:
    """`y_pred`, `y_true` and `pos_label`."""
    if kind == "continuous":
        y_true = None if target is None else table.numbers(target)
        return {"y_pred": table.numbers(columns[0]), "y_true": y_true, "pos_label": positive}
    y_pred: Any
    if kind == "probabilities":
        y_pred = read_probabilities(table, columns, option.prediction)
        classes = list(y_pred)
    else:
        y_pred = read_outcome(table, columns[0], "class")
        classes = list(y_pred.categories)
        check_size(f"Column {columns[0]!r}", len(classes), "classes", MAX_CLASSES, len(table))
    if positive is not None and len(classes) == 1:
        # Everybody got one decision, which need not be the positive one.
        positive = classes[0] if key(positive) == key(classes[0]) else positive
    elif positive is not None:
        # A column of probabilities goes by its class too, as probability_yes does by yes.
        position = match_groups([positive], classes)[0] if kind == "probabilities" else None
        positive = find_label(positive, classes) if position is None else classes[position]
    y_true = None
    if kind == "decisions" and target is not None:
        y_true = table.labels(target)
        spellings = {key(name): name for name in classes}
        y_true = y_true.rename_categories(lambda name: spellings.get(key(name), name))
    return {"y_pred": y_pred, "y_true": y_true, "pos_label": positive}


def as_decisions(
    table: UserTable, is_selected: Array, positive: str | None, target: str | None
) -> dict[str, Any]:
    """`y_pred` and `pos_label`. Beside a target of two classes, to select is to predict one."""
    names, y_true = _DECISIONS, None
    if target is not None:
        y_true = read_outcome(table, target, "class")
        if len(names := list(y_true.categories)) != 2:
            raise ValueError(
                f"Beside a cut-off, {option.target} needs two classes; got {quote(names)}."
            )
        if positive is None:
            raise missing_positive(f"Beside a cut-off, {option.target}", names)
        positive = find_label(positive, names)
        names.sort(key=lambda name: name == positive)
        is_positive = np.asarray(y_true == positive)
        if is_selected[is_positive].mean() < is_selected[~is_positive].mean():
            warn(
                f"The cut-off selects those whose {target!r} is {names[0]!r} more often, but to "
                f"select is taken to predict {positive!r}. Check {option.positive} and "
                f"{option.lowest}."
            )
    elif positive is not None:
        raise ValueError(
            f"Beside a cut-off, {option.positive} names a class of {option.target}. See "
            f"{option.lowest}."
        )
    y_pred = np.array(names, dtype=object)[is_selected.astype(int)]
    return {"y_pred": y_pred, "y_true": y_true, "pos_label": names[1]}


def probabilities_by_class(
    table: UserTable, columns: list[str], positive: str | None, target: str
) -> dict[str, Any]:
    """`read_predictions` for probabilities whose columns must be paired with the true classes."""
    y_true = read_outcome(table, target, "class")
    proba, classes = read_probabilities(table, columns, option.prediction), list(y_true.categories)
    positive = None if positive is None else find_label(positive, classes)
    positions = match_groups(classes, columns)
    if len(columns) == 1 and len(classes) == 2:  # it is of the class in its name, or the positive
        own = classes[positions.index(0)] if 0 in positions else positive
        if own is None:
            raise missing_positive(f"To pair {columns[0]!r} with a class, {option.target}", classes)
        positions = [int(name == own) for name in classes]
    if None in positions or len(classes) != proba.shape[1]:
        raise ValueError(
            f"Cannot tell which of the columns {quote(columns)} belongs to each of the classes "
            f"{quote(classes)}. Put each class in the name of its column."
        )
    y_pred = proba.iloc[:, positions].set_axis(classes, axis=1)
    return {"y_pred": y_pred, "y_true": y_true, "pos_label": positive}
