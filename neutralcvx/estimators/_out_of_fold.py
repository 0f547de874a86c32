"""Class and group probabilities for each row, from models that have not seen that row."""

from collections.abc import Callable
from functools import cache, partial
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedKFold, check_cv

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_probabilities
from neutralcvx.problems import check_classes
from neutralcvx.viewpoints import (
    DiscreteViewpoint,
    FittedViewpoint,
    Given,
    fit_clone,
    fit_viewpoints,
    out_of_fold,
)

Folds: TypeAlias = Callable[[], list[tuple[Array, Array]]]


def make_folds(cv: Any, X: Table, y: Array, groups: Table) -> Folds:
    """A function that gives the folds. It is lazy, because frozen models need none."""
    if isinstance(cv, Integral):
        cv = StratifiedKFold(cv, shuffle=True, random_state=0)
    splitter = check_cv(cv, y, classifier=True)

    @cache
    def folds() -> list[tuple[Array, Array]]:
        splits = list(splitter.split(X, y) if groups is None else splitter.split(X, y, groups))
        held_out = np.hstack([np.arange(len(y))[test] for _, test in splits] or [[]])
        if not np.array_equal(np.sort(held_out), np.arange(len(y))):
            raise ValueError(
                f"cv must hold out every row exactly once, as KFold does; got {cv!r}. For a single "
                "split, fit the models first, wrap them in FrozenEstimator and pass the other rows."
            )
        return splits

    return folds


def fit_classifier(estimator: Any, X: Table, y: Array, weight: Array | None) -> Any:
    """The classifier fitted on all rows, or the frozen one if it knows the labels."""
    if not isinstance(estimator, FrozenEstimator):
        check_classes(np.unique(y if weight is None else y[weight > 0]))
        return fit_clone(estimator, X, y, weight)
    classes = np.asarray(estimator.classes_).tolist()
    if strangers := sorted(set(y.tolist()) - set(classes)):
        raise ValueError(
            f"y has the labels {strangers[:5]}, but the frozen estimator's classes are {classes}. "
            "Pass the labels that it was trained on."
        )
    return estimator


def class_probabilities(model: Any, X: Table, classes: Array) -> Array:
    """`predict_proba` with a column for each of `classes`, also those that the model never saw."""
    proba = check_probabilities(f"{type(model).__name__}.predict_proba", model.predict_proba(X))
    return proba @ (np.asarray(model.classes_)[:, None] == classes)


def unseen_probabilities(
    model: Any, X: Table, y: Array, folds: Folds, weight: Array | None, classes: Array
) -> Array:
    """Each row's probabilities from a fit on the other folds; a frozen model is not refitted."""
    if isinstance(model, FrozenEstimator):
        return class_probabilities(model, X, classes)
    return out_of_fold(model, X, y, weight, folds(), partial(class_probabilities, classes=classes))


def fit_groups(
    declared: list[FittedViewpoint], given: Given, folds: Folds
) -> tuple[list[FittedViewpoint], list[DiscreteViewpoint]]:
    """As `fit_viewpoints`, but a learnt model's probabilities are out of fold."""
    fitted, values = fit_viewpoints(declared, given)
    for position, one in enumerate(fitted):
        if not isinstance(one.model, FrozenEstimator | None):
            targets, is_known = one.targets(given)
            rows = np.arange(len(targets))
            labelled = [(rows[train][is_known[train]], test) for train, test in folds()]
            predict = partial(class_probabilities, classes=np.asarray(one.model.classes_))
            unseen = out_of_fold(
                one.model, one.inputs(given), targets, given.weight, labelled, predict
            )
            values[position] = one.from_model(unseen, given)
    return fitted, values


def group_probabilities(fitted: FittedViewpoint, groups: list[Any], given: Given) -> Array:
    """g(v | x) for new rows, with a column for each of the `groups` that the rule knows."""
    proba = fitted.probabilities(given)
    if fitted.model is None and proba is None and fitted.labels(given) is None:
        raise ValueError(
            f"The rule needs g(v | x) to predict, and {fitted.name} has no model. Pass "
            "sensitive_proba or sensitive_features to predict, or fit with viewpoint=a classifier."
        )
    viewpoint: Any = fitted.evaluate(given)
    found = viewpoint.groups
    is_unnamed = proba is not None and not hasattr(proba, "columns")
    if is_unnamed and fitted.model is None and len(found) == len(groups):
        return viewpoint.proba
    matches = np.array([[one == other for other in groups] for one in found])
    is_stranger = ~matches.any(axis=1) & viewpoint.proba.any(axis=0)
    is_short = proba is not None and fitted.model is None and not matches.any(axis=0).all()
    if is_stranger.any() or is_short:
        raise ValueError(
            f"The rule was set for the groups {groups} of {fitted.name}, but these rows have "
            f"{found}. Give the viewpoint as it was given to fit, or fit again with every group."
        )
    return viewpoint.proba @ matches
