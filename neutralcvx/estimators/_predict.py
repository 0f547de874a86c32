"""Predicting from scores, such as those of `coef_` and `intercept_`."""

from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from neutralcvx._dask import is_dask, map_rows
from neutralcvx._scores import decisions, linear_scores, probabilities
from neutralcvx._typing import Array, Table
from neutralcvx.problems import INPUT_CHECKS, check_threshold


def lazy_on_dask(method: Callable[[Any, Table], Array]) -> Callable[[Any, Table], Array]:
    """Make a prediction method return a lazy Dask array when it is given one."""

    @wraps(method)
    def predict(self: Any, X: Table) -> Array:
        if is_dask(X):
            # A later fit or `set_params` replaces attributes, which the copy then still has.
            return map_rows(getattr(copy(self), method.__name__), X)
        return method(self, X)

    return predict


class LinearModel(BaseEstimator):
    """An estimator whose scores are X @ coef_.T + intercept_."""

    coef_: Array
    intercept_: Any

    def _scores(self, X: Table) -> Array:
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, reset=False, **INPUT_CHECKS | {"ensure_all_finite": True})
        if sparse.issparse(X) or X.dtype == np.float64:
            return linear_scores(X, self.coef_, self.intercept_)
        # One product would first copy all of a float32 X to float64.
        batches = (X[rows] for rows in gen_batches(len(X), 8192))
        return np.concatenate([linear_scores(one, self.coef_, self.intercept_) for one in batches])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class ScoreClassifier(ClassifierMixin):
    """Predictions from `_scores`: log odds (n_rows, 1), or logits (n_rows, n_classes)."""

    classes_: Array
    threshold: float = 0.5
    _scores: Callable[[Table], Array]

    @lazy_on_dask
    def decision_function(self, X: Table) -> Array:
        """Scores, of shape (n_rows,) for two classes and (n_rows, n_classes) otherwise."""
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    @lazy_on_dask
    def predict_proba(self, X: Table) -> Array:
        """Class probabilities, of shape (n_rows, n_classes)."""
        return probabilities(self._scores(X))

    @lazy_on_dask
    def predict_log_proba(self, X: Table) -> Array:
        """The logarithm of `predict_proba`."""
        scores = self._scores(X)
        if len(self.classes_) == 2:
            return log_expit(scores * [-1, 1])
        return log_softmax(scores, axis=1)

    @lazy_on_dask
    def predict(self, X: Table) -> Array:
        """The class of each row, of shape (n_rows,)."""
        scores = self.decision_function(X)
        threshold = check_threshold(self.threshold, len(self.classes_))
        return self.classes_[decisions(scores.reshape(len(scores), -1), threshold)]


class LinearClassifier(ScoreClassifier, LinearModel):
    """The predictions of a logistic model."""


class LinearRegressor(RegressorMixin, LinearModel):
    """The predictions of a linear regression."""

    @lazy_on_dask
    def predict(self, X: Table) -> Array:
        """Predictions, of shape (n_rows,)."""
        return self._scores(X)
