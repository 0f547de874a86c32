"""Class and group probabilities for each row, from models that have not seen that row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

from neutralcvx._typing import Array, Table
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints import (
    DiscreteViewpoint,
    FittedViewpoint,
    Given,
    unseen_by_fold,
)

Folds: TypeAlias = Callable[[], list[tuple[Array, Array]]]


def make_folds(cv: Any, X: Table, y: Array, groups: Table, has_classes: bool) -> Folds:
    """A function that gives the folds. It is lazy, because frozen models need none."""
    if isinstance(cv, Integral):
        cv = (StratifiedKFold if has_classes else KFold)(cv, shuffle=True, random_state=0)
    splitter = check_cv(cv, y, classifier=has_classes)

    @cache
    def folds() -> list[tuple[Array, Array]]:
        splits = list(splitter.split(X, y) if groups is None else splitter.split(X, y, groups))
        held_out = np.hstack([np.arange(len(y))[test] for _, test in splits] or [[]])
        if not np.array_equal(np.sort(held_out), np.arange(len(y))):
            raise InputError(
                f"cv must hold out every row exactly once, as KFold does; got {cv!r}. For a single "
                "split, fit the models first, wrap them in FrozenEstimator and pass the rest.",
                "cv",
            )
        return splits

    return folds


def as_each_class(given: Given) -> list[Given]:
    """The rows as they would be with each true class, if that decides their stratum."""
    strata = given.strata
    if strata is None or not strata.targets:
        return [given]
    return [given._replace(strata=strata.on(strata.control, k)) for k in range(len(strata.targets))]


@dataclass(frozen=True)
class OutOfFold(DiscreteViewpoint):
    """g(v | x) from fits that have not seen each row, and its table for each of `as_each_class`."""

    by_class: Any = None


def unseen_groups(one: FittedViewpoint, value: Any, given: Given, folds: Folds) -> OutOfFold:
    """A fitted viewpoint on the rows of its fit, where it gave `value`; out of fold if learnt."""
    variants, rows = as_each_class(given), np.arange(len(value))
    found = (
        unseen_by_fold(one, given, folds(), *variants) if one.is_learnt else [value] * len(variants)
    )
    by_class = np.array([each.proba for each in found])
    actual = given.strata.target if given.strata and given.strata.targets else 0
    return OutOfFold(by_class[actual, rows], found[0].groups, found[0].name, by_class)


def group_probabilities(fitted: FittedViewpoint, groups: list[Any], given: Given) -> Array:
    """g(v | x) for new rows, with a column for each of the `groups` that the rule knows."""
    proba = fitted.probabilities(given)
    if fitted.model is None and proba is None and fitted.labels(given) is None:
        raise InputError(
            f"The rule needs g(v | x) to predict, and {fitted.name} has no model. Pass "
            "sensitive_proba or sensitive_features to predict, or fit with viewpoint=a classifier.",
            "sensitive_features",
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
        raise InputError(
            f"The rule was set for the groups {groups} of {fitted.name}, but these rows have "
            f"{found}. Give the viewpoint as it was given to fit, or fit again with every group.",
            "sensitive_features",
        )
    return viewpoint.proba @ matches
