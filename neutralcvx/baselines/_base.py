"""The base of the paper's rivals, which need group labels to fit, and again to predict."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from neutralcvx._typing import Array, Table
from neutralcvx._validation import all_or_nothing, check_aligned, warn_if_misordered
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints import encode_groups, encode_labels, read_classes


class GroupClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A classifier of (x, v). Subclasses see classes and groups numbered from 0."""

    __metadata_request__fit: ClassVar = {"sensitive_features": True}
    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__predict_proba: ClassVar = {"sensitive_features": True}
    __metadata_request__score: ClassVar = {"sensitive_features": True}

    _is_binary: ClassVar = True

    @abstractmethod
    def _fit(self, X: Any, y: Array, groups: Array) -> None:
        """Fit to checked arguments."""

    @abstractmethod
    def _proba(self, X: Any, groups: Array) -> Array:
        """Class probabilities for checked arguments."""

    @property
    def _uses_groups(self) -> bool:
        return True

    def _check_inputs(self, X: Table, *, reset: bool) -> Any:
        return validate_data(self, X, reset=reset, dtype=np.float64)

    def fit(self, X: Table, y: Table, *, sensitive_features: Table = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or DataFrame of shape (n_rows, n_features)
            The inputs, without the viewpoint.
        y : array of shape (n_rows,)
        sensitive_features : array of shape (n_rows,) or (n_rows, n_columns)
            Group labels. Several columns mean their intersections.
        """
        with all_or_nothing(self):
            self._check_and_fit(X, read_classes(self, y), sensitive_features)
            warn_if_misordered(X=X, y=y, sensitive_features=sensitive_features)
        return self

    def _check_and_fit(self, X: Table, y: Array, sensitive_features: Table) -> None:
        inputs = self._check_inputs(X, reset=True)
        check_aligned("X", X, y=y)
        codes, classes = encode_labels("y", y)
        if len(classes) < 2 or (self._is_binary and len(classes) > 2):
            wanted = "two classes" if self._is_binary else "two classes or more"
            raise InputError(f"{type(self).__name__} needs {wanted}; y has {len(classes)}.", "y")
        groups, self.groups_ = self._read_groups(X, sensitive_features, len(inputs))
        if self._uses_groups and len(self.groups_) < 2:
            raise InputError(
                "sensitive_features has only one group, so any model is neutral.",
                "sensitive_features",
            )
        self.classes_ = np.array(classes)
        self._fit(inputs, codes, groups)

    def predict_proba(self, X: Table, *, sensitive_features: Table = None) -> Array:
        """Class probabilities, of shape (n_rows, n_classes)."""
        check_is_fitted(self, "classes_")
        inputs = self._check_inputs(X, reset=False)
        codes, groups = self._read_groups(X, sensitive_features, len(inputs))
        unseen = [group for group in groups if group not in self.groups_]
        if unseen:
            raise InputError(
                f"sensitive_features has groups that fit did not see: {unseen[:5]}. The model "
                f"knows {self.groups_}.",
                "sensitive_features",
                np.flatnonzero(np.isin(codes, [groups.index(one) for one in unseen])),
            )
        return self._proba(inputs, np.array([self.groups_.index(one) for one in groups])[codes])

    def predict(self, X: Table, *, sensitive_features: Table = None) -> Array:
        """The class of each row, of shape (n_rows,)."""
        proba = self.predict_proba(X, sensitive_features=sensitive_features)
        return self.classes_[proba.argmax(axis=1)]

    def score(
        self, X: Table, y: Table, sample_weight: Table = None, *, sensitive_features: Table = None
    ) -> float:
        """The accuracy of `predict`."""
        check_aligned("X", X, y=y)
        is_right = self.predict(X, sensitive_features=sensitive_features) == column_or_1d(y)
        return float(np.average(is_right, weights=sample_weight))

    def _read_groups(self, X: Table, labels: Table, n_rows: int) -> tuple[Array, list[Any]]:
        if not self._uses_groups:
            return np.zeros(n_rows, dtype=int), [None]
        if labels is None:
            raise InputError(
                f"{type(self).__name__} needs sensitive_features, both to fit and to predict. "
                "If the viewpoint is hidden, pass a viewpoint model's predictions.",
                "sensitive_features",
            )
        check_aligned("X", X, sensitive_features=labels)
        return encode_groups(labels)
