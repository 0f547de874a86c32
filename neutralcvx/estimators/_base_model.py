"""What the post-processor asks of the model that it wraps: the gain of each decision."""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_finite, warn
from neutralcvx.estimators._out_of_fold import Folds
from neutralcvx.exceptions import InputError
from neutralcvx.problems import check_classes, check_threshold
from neutralcvx.viewpoints import Given, class_probabilities, fit_clone, out_of_fold

_DISAGREEMENT = 0.02  # of the rows; an SVC's predict and predict_proba differ on about 1%


@dataclass(frozen=True)
class Classifier:
    """A fitted classifier, whose gains are its probabilities, weighted as a threshold implies."""

    model: Any
    threshold: float = 0.5

    @classmethod
    def fit(
        cls, estimator: Any, given: Given, y: Array, folds: Folds, threshold: float | None
    ) -> tuple["Classifier", Array]:
        """The model on all rows, and its outputs from fits that have not seen each row."""
        X, weight = given.X, given.weight
        if isinstance(estimator, FrozenEstimator):
            _check_labels(estimator, y)
            fitted = cls(estimator)
            unseen = fitted.outputs(X)
        else:
            check_classes(np.unique(y[given.weights > 0]))
            fitted = cls(fit_clone(estimator, X, y, weight))
            predict = partial(class_probabilities, classes=fitted.classes)
            unseen = out_of_fold(estimator, X, y, weight, folds(), predict).T
        if threshold is None:
            threshold = fitted._own_threshold(
                given.take(np.arange(len(y)) % (1 + len(y) // 5000) == 0).X
            )
        return cls(fitted.model, check_threshold(threshold, len(fitted.classes))), unseen

    @property
    def classes(self) -> Array:
        """The decisions that there are."""
        return np.asarray(self.model.classes_)

    def outputs(self, X: Table) -> Array:
        """Probabilities, of shape (n_classes, n_rows)."""
        return class_probabilities(self.model, X, self.classes).T

    def gains(self, outputs: Array) -> Array:
        """What each decision is worth."""
        if len(outputs) != 2:
            return outputs
        return outputs * [[2 * self.threshold], [2 - 2 * self.threshold]]

    def right_decisions(self, y: Array) -> Array:
        """The position of each row's true class."""
        return (self.classes[:, None] == y).argmax(axis=0)

    def _own_threshold(self, X: Table) -> float:
        """The cut-off on the second class's probability at which the model itself predicts."""
        if len(self.classes) != 2 or not hasattr(self.model, "predict"):
            return 0.5
        inner = _innermost(self.model)
        second, is_chosen = self.outputs(X)[1], np.ravel(self.model.predict(X)) == self.classes[1]
        fitting = {
            float(cut)
            for cut in _possible_cuts(inner, self.classes)
            if 0 < cut < 1 and (is_chosen == (second > cut))[np.abs(second - cut) > 1e-9].all()
        }
        if 0.5 in fitting or len(fitting) == 1:
            return 0.5 if 0.5 in fitting else fitting.pop()
        remedy = "Set the post-processor's own threshold, which is a cut-off on probabilities."
        if fitting or isinstance(inner, FixedThresholdClassifier | TunedThresholdClassifierCV):
            raise InputError(
                f"The threshold of {type(inner).__name__} does not cut its probabilities, or not "
                f"for a class that can be told. {remedy}",
                "estimator",
            )
        if np.mean(is_chosen != (second > 0.5)) > _DISAGREEMENT:
            warn(
                f"{type(inner).__name__} does not cut its probabilities at 0.5. {remedy}",
                "estimator",
            )
        return 0.5


@dataclass(frozen=True)
class Regressor:
    """A fitted regressor, for which selecting a row gains its prediction.

    That is put on a scale like a probability's, which at a fixed rate changes no decision.
    """

    model: Any
    cutoff: float
    centre: float
    unit: float

    classes = np.array([0, 1])
    threshold = 0.5

    @classmethod
    def fit(
        cls, estimator: Any, given: Given, y: Array, folds: Folds, rate: float
    ) -> tuple["Regressor", Array]:
        """As `Classifier.fit`. `cutoff` is the least y among the share `rate` with the largest."""
        X, weight = given.X, given.weight
        if isinstance(estimator, FrozenEstimator):
            model, unseen = estimator, _predictions(estimator, X)
        else:
            model = fit_clone(estimator, X, y, weight)
            unseen = out_of_fold(estimator, X, y, weight, folds(), _predictions)
        top = partial(np.quantile, q=1 - rate, weights=given.weights, method="inverted_cdf")
        spread = np.average(np.abs(unseen - top(unseen)), weights=weight) or 1.0
        fitted = cls(model, top(y), top(unseen), 4 * spread)
        return fitted, fitted._scaled(unseen)

    def outputs(self, X: Table) -> Array:
        """Of shape (2, n_rows)."""
        return self._scaled(_predictions(self.model, X))

    def _scaled(self, prediction: Array) -> Array:
        return 0.5 + np.outer([-1, 1], (prediction - self.centre) / self.unit)

    def gains(self, outputs: Array) -> Array:
        """What each decision is worth."""
        return outputs

    def right_decisions(self, y: Array) -> Array:
        """1 for the rows with the largest y, and 0 for the others."""
        return (y > self.cutoff).astype(int)


def _predictions(model: Any, X: Table) -> Array:
    return check_finite(f"{type(model).__name__}.predict", model.predict(X))


def _possible_cuts(model: Any, classes: Array) -> list[float]:
    """Cut-offs on the second class. Probabilities of only 0 and 1 would agree with any."""
    stated: Any = getattr(model, "best_threshold_", getattr(model, "threshold", None))
    if not isinstance(stated, Real):
        return [0.5]
    cut = float(stated)
    if isinstance(model, FixedThresholdClassifier):
        return [1 - cut if model.pos_label == classes[0] else cut]
    if isinstance(model, TunedThresholdClassifierCV):  # whose scorer may have a pos_label
        return [cut] if isinstance(model.scoring, str) else [cut, 1 - cut]
    return [0.5, cut, 1 - cut]  # it may have nothing to do with `predict`


def _innermost(model: Any) -> Any:
    if isinstance(model, FrozenEstimator):
        return _innermost(model.estimator)
    if isinstance(model, Pipeline):
        return _innermost(model[-1])
    return _innermost(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def _check_labels(estimator: Any, y: Array) -> None:
    classes = np.asarray(estimator.classes_).tolist()
    if strangers := sorted(set(y.tolist()) - set(classes)):
        raise InputError(
            f"y has the labels {strangers[:5]}, but the frozen estimator's classes are {classes}. "
            "Pass the labels that it was trained on.",
            "y",
        )
