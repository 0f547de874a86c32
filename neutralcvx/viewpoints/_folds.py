"""Fitting any scikit-learn model: on all rows, and on each fold."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from neutralcvx._typing import Array, Table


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
        raise ValueError(
            f"{type(last).__name__} does not take sample_weight. Choose a model that does, or fit "
            "it yourself and wrap it in sklearn.frozen.FrozenEstimator."
        ) from error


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
