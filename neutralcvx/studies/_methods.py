"""What each method is given in the paper's two cases: its Table 3."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone

from neutralcvx._typing import Array
from neutralcvx._validation import check_choice
from neutralcvx.estimators import NeutralLogisticRegression, eta_path
from neutralcvx.solvers import SCP, as_solver
from neutralcvx.studies._folds import Rows


@dataclass(frozen=True)
class Method:
    """A classifier, what it is told about the viewpoint, and the settings to try.

    In Case 1 the labels are the true groups. In Case 2 those are hidden, and the labels are
    imputed from the viewpoint model g.

    Parameters
    ----------
    estimator : classifier
        It is fitted with its own parameters. The paper's method is `NeutralLogisticRegression`
        with `constrain="probabilities"` and `proxy_estimator="weighted"`.
    viewpoint : {"labels", "model", "none"}
        `fit` receives the labels as `sensitive_features`, or g as `sensitive_proba`, or neither.
        So does `predict`, if it has that parameter.
    as_input : bool
        Also add the labels to X. With `viewpoint="model"` that happens only in Case 1.
    parameter : str, optional
        The estimator's parameter that takes each of `values` in turn.
    values : sequence
    encode : bool
        If False, X is the table as it was given.
    """

    estimator: Any
    _: KW_ONLY
    viewpoint: str = "labels"
    as_input: bool = False
    parameter: str | None = None
    values: Sequence[Any] = ()
    encode: bool = True

    def __post_init__(self) -> None:
        check_choice("viewpoint", self.viewpoint, ("labels", "model", "none"))
        if (self.parameter is None) != (len(self.values) == 0):
            raise ValueError("parameter and values go together. Pass both, or neither.")


class Given:
    """The arguments that one method gets for some rows in one case."""

    def __init__(self, method: Method, rows: Rows, case: int) -> None:
        labels = rows.groups if case == 1 else rows.imputed
        self.X: Any = rows.X if method.encode else rows.table
        if method.as_input and (case == 1 or method.viewpoint != "model"):
            if method.encode:
                self.X = np.hstack([self.X, np.eye(rows.group_proba.shape[1])[labels]])
            else:
                self.X = self.X.copy()
                self.X.insert(self.X.shape[1], "sensitive_features", labels.astype(str))
        self.viewpoint: dict[str, Any] = {
            "labels": {"sensitive_features": labels},
            "model": {"sensitive_proba": rows.group_proba},
            "none": {},
        }[method.viewpoint]

    def ask(self, predict: Any) -> Array:
        """Call a fitted model's `predict` or `predict_proba`."""
        accepted = signature(predict).parameters
        return predict(self.X, **{k: v for k, v in self.viewpoint.items() if k in accepted})


def fit_each_value(method: Method, given: Given, y: Array) -> list[Any]:
    """A fitted model for each of the method's values, or one if it has none."""

    def fit(**setting: Any) -> Any:
        model = clone(method.estimator).set_params(**setting)
        model.fit(given.X, y, **given.viewpoint)
        return model

    if method.parameter is None:
        return [fit()]
    if method.parameter != "eta" or not isinstance(method.estimator, NeutralLogisticRegression):
        return [fit(**{method.parameter: value}) for value in method.values]
    if isinstance(as_solver(method.estimator.solver), SCP):
        return eta_path(method.estimator, given.X, y, etas=method.values, **given.viewpoint)

    # Other solvers get no warm start, as in the paper. But an optimum that already meets a
    # smaller η is the optimum there too.
    models, last = {}, None
    for eta in sorted(method.values, reverse=True):
        if last is None or last.etas_.max(axis=None) > eta or not last.result_.converged:
            last = fit(eta=eta)
        models[eta] = last
    return [models[eta] for eta in method.values]
