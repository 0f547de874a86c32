"""Logistic regression with no guarantee: the paper's LR and LRns."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from neutralcvx._typing import Array
from neutralcvx.baselines._base import GroupClassifier


def converged_logistic(C: float = 1.0) -> LogisticRegression:
    """scikit-learn's logistic regression, set to run to its optimum.

    The studies use it for every plain logistic model, that of a discrete viewpoint included.
    """
    model = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    # scikit-learn 1.10 replaced C by its reciprocal.
    return model.set_params(**{"alpha": 1 / C} if hasattr(model, "alpha") else {"C": C})


class LogisticBaseline(GroupClassifier):
    """Logistic regression, with the viewpoint as a further input (LR) or without it (LRns).

    Parameters
    ----------
    use_viewpoint : bool
        If False, `sensitive_features` is ignored.
    C : float
        As in scikit-learn.

    Attributes
    ----------
    model_ : LogisticRegression
        Its last coefficients are those of the one-hot `groups_`.
    classes_, groups_
    """

    _is_binary = False

    def __init__(self, *, use_viewpoint: bool = True, C: float = 1.0) -> None:
        self.use_viewpoint = use_viewpoint
        self.C = C

    @property
    def _uses_groups(self) -> bool:
        return self.use_viewpoint

    def _fit(self, X: Array, y: Array, groups: Array) -> None:
        self.model_ = converged_logistic(self.C).fit(self._inputs(X, groups), y)

    def _proba(self, X: Array, groups: Array) -> Array:
        return self.model_.predict_proba(self._inputs(X, groups))

    def _inputs(self, X: Array, groups: Array) -> Array:
        return np.hstack([X, np.eye(len(self.groups_))[groups]]) if self.use_viewpoint else X
