"""Any scikit-learn model on all rows or on each fold, and a viewpoint's on rows it has not seen."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_probabilities
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints._fitted import FittedViewpoint, Given
from neutralcvx.viewpoints._values import DiscreteViewpoint


def fit_clone(model: Any, X: Table, y: Array, weight: Array | None) -> Any:
    """Fit a clone of `model`, handing it the sample weights if there are any."""
    if weight is None:
        return clone(model).fit(X, y)
    key, last = "sample_weight", model
    # Without routing, a Pipeline wants to be told which step an argument is for.
    while isinstance(last, Pipeline) and not get_config()["enable_metadata_routing"]:
        step, last = last.steps[-1]
        key = key.removesuffix("sample_weight") + f"{step}__sample_weight"
    try:
        return clone(model).fit(X, y, **{key: weight})
    except TypeError as error:
        if "sample_weight" not in str(error):
            raise
        raise InputError(
            f"{type(last).__name__} does not take sample_weight. Choose a model that does, or fit "
            "it yourself and wrap it in sklearn.frozen.FrozenEstimator.",
            "sample_weight",
        ) from error


def takes_weights(model: Any) -> bool:
    """Whether a model, or a pipeline's last step, names `sample_weight` in its `fit`."""
    is_pipeline = isinstance(model, Pipeline)
    return takes_weights(model[-1]) if is_pipeline else has_fit_parameter(model, "sample_weight")


class Thinned(ClassifierMixin, BaseEstimator):
    """A classifier that takes no weights, fitted to rows drawn with chances in their proportion."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Table, y: Array, sample_weight: Array) -> Self:
        """Fit to the rows that are drawn, and to one of each class in any case."""
        is_kept = np.random.default_rng(0).random(len(y)) * sample_weight.max() < sample_weight
        rows = np.union1d(np.flatnonzero(is_kept), np.unique(y, return_index=True)[1])
        self.estimator_ = clone(self.estimator).fit(_safe_indexing(X, rows), y[rows])
        self.classes_ = self.estimator_.classes_
        return self

    def predict_proba(self, X: Table) -> Array:
        """The fitted classifier's."""
        return self.estimator_.predict_proba(X)

    def predict(self, X: Table) -> Array:
        """The fitted classifier's."""
        return self.estimator_.predict(X)


def out_of_fold(
    model: Any,
    X: Table,
    y: Array,
    weight: Array | None,
    folds: Iterable[tuple[Array, Array]],
    predict: Callable[..., Array],
    *variants: Table,
) -> Array:
    """`predict(fitted, rows)` for each row, by a fit on the other folds.

    Given `variants` of X, it is `predict(fitted, the rows of each of those)`.
    """
    rows, answers = [], []
    for train, test in folds:
        part = None if weight is None else weight[train]
        fitted = fit_clone(model, _safe_indexing(X, train), y[train], part)
        rows.append(np.arange(len(y))[test])
        answers.append(predict(fitted, *(_safe_indexing(one, test) for one in variants or [X])))
    return np.concatenate(answers)[np.argsort(np.concatenate(rows))]


def class_probabilities(model: Any, X: Table, classes: Array) -> Array:
    """`predict_proba` with a column for each of `classes`, also those that the model never saw."""
    proba = check_probabilities(f"{type(model).__name__}.predict_proba", model.predict_proba(X))
    return proba @ (np.asarray(model.classes_)[:, None] == classes)


def unseen_by_fold(
    one: FittedViewpoint, given: Given, folds: Iterable[tuple[Array, Array]], *variants: Given
) -> list[DiscreteViewpoint]:
    """A learnt viewpoint for each of some `variants` of the rows, by fits on the other folds."""
    (targets, is_known), classes = one.targets(given), np.asarray(one.model.classes_)
    rows = np.arange(len(targets))
    labelled = [(rows[train][is_known[train]], test) for train, test in folds]

    def predict(model: Any, *tables: Table) -> Array:
        return np.stack([class_probabilities(model, X, classes) for X in tables], axis=1)

    learning = one.inputs(given), targets, one.learning_weights(given), labelled
    unseen = out_of_fold(one.model, *learning, predict, *map(one.inputs, variants))
    return [one.from_model(proba, given) for proba in unseen.swapaxes(0, 1)]


def cross_fitted(one: FittedViewpoint, given: Given, n_folds: int) -> DiscreteViewpoint:
    """A learnt viewpoint by fits on the other folds, among which each group's labels are dealt."""
    codes, _ = one.codes(given)
    order = np.lexsort([np.random.default_rng(0).random(len(codes)), codes])
    fold = order.argsort() % n_folds
    # A group's only label trains every fit, since a classifier may need that group.
    is_alone = np.bincount(codes + 1)[codes + 1] == 1
    folds = [((fold != k) | is_alone, np.flatnonzero(fold == k)) for k in range(n_folds)]
    return unseen_by_fold(one, given, folds)[0]
