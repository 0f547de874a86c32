"""Accuracy against neutrality on held-out rows: the protocol of the paper's section 5.1."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from neutralcvx._typing import Array
from neutralcvx._validation import check_choice
from neutralcvx.estimators import NeutralLogisticRegression, eta_path
from neutralcvx.exceptions import InputError
from neutralcvx.metrics import eta_hat, normalized_prejudice_index
from neutralcvx.solvers import SCP, Result, as_solver
from neutralcvx.studies._folds import FoldRows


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
            raise InputError(
                "parameter and values go together. Pass both, or neither.",
                "values" if self.parameter else "parameter",
            )


def compare_classifiers(
    folds: Sequence[tuple[FoldRows, FoldRows]], methods: Mapping[str, Method], *, case: int
) -> pd.DataFrame:
    """Cross-validate every method at each of its settings.

    Parameters
    ----------
    folds : list
        From `make_folds`.
    methods : dict of name to Method
    case : {1, 2}
        Whether the methods see the true viewpoint (1) or only its model (2).

    Returns
    -------
    DataFrame
        A row for each method, value and fold, and one whose fold is "pooled", which scores all
        out-of-fold predictions together. Noise biases η̂ upward, and less so there.

        - accuracy, npi, eta_hat: held-out decisions, against the true viewpoint, as in the paper.
        - npi_imputed, eta_hat_imputed: the same decisions against the imputed viewpoint.
        - eta_proba, eta_proba_model: held-out probabilities against the true viewpoint, and g.
        - train_npi, train_eta_hat, and those two with _imputed: decisions on the training rows.
        - status, repaired, objective, achieved_eta: the `result_` of an η-neutral model.
    """
    if case not in (1, 2):
        raise InputError(f"case must be 1 or 2; got {case!r}.", "case")
    for name, method in methods.items():
        if not isinstance(method, Method):
            raise InputError(
                f"methods[{name!r}] must be a Method. Pass Method(estimator).", "methods"
            )
    return pd.DataFrame(
        {"case": case, "method": name, "parameter": method.parameter} | scores
        for name, method in methods.items()
        for scores in _cross_validate(folds, method, case)
    )


class _Arguments:
    """The arguments that one method gets for some rows in one case: the paper's Table 3."""

    def __init__(self, method: Method, rows: FoldRows, case: int) -> None:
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

    def pass_to(self, predict: Any) -> Array:
        """Call a fitted model's `predict` or `predict_proba`."""
        accepted = signature(predict).parameters
        return predict(self.X, **{k: v for k, v in self.viewpoint.items() if k in accepted})


def _fit_each_value(method: Method, arguments: _Arguments, y: Array) -> list[Any]:
    """A fitted model for each of the method's values, or one if it has none."""
    estimator, X, viewpoint = method.estimator, arguments.X, arguments.viewpoint
    is_path = method.parameter == "eta" and isinstance(estimator, NeutralLogisticRegression)
    # Only SCP gets warm starts. Other solvers start afresh at each η, as in the paper.
    if is_path and isinstance(as_solver(estimator.solver), SCP):
        return eta_path(estimator, X, y, etas=method.values, **viewpoint)
    settings = [{method.parameter: value} for value in method.values] if method.parameter else [{}]
    models = [clone(estimator).set_params(**setting) for setting in settings]
    for model in models:
        model.fit(X, y, **viewpoint)
    return models


def _cross_validate(
    folds: Sequence[tuple[FoldRows, FoldRows]], method: Method, case: int
) -> list[dict[str, Any]]:
    values = list(method.values) or [np.nan]
    scores = []
    answers: list[list[tuple[Array, Any]]] = [[] for _ in values]
    for number, (train, test) in enumerate(folds, start=1):
        seen, unseen = _Arguments(method, train, case), _Arguments(method, test, case)
        models = _fit_each_value(method, seen, train.y)
        for value, model, so_far in zip(values, models, answers, strict=True):
            proba = unseen.pass_to(model.predict_proba) if hasattr(model, "predict_proba") else None
            so_far.append((unseen.pass_to(model.predict), proba))
            in_sample = _dependence(seen.pass_to(model.predict), train)
            scores.append(
                {"value": value, "fold": str(number)}
                | _held_out_scores(*so_far[-1], test)
                | {f"train_{name}": score for name, score in in_sample.items()}
                | _outcome(model)
            )

    everyone = _pool([test for _, test in folds])
    for value, so_far in zip(values, answers, strict=True):
        decisions, probas = zip(*so_far, strict=True)
        proba = None if probas[0] is None else np.vstack(probas)
        pooled = _held_out_scores(np.concatenate(decisions), proba, everyone)
        scores.append({"value": value, "fold": "pooled"} | pooled)
    return scores


def _pool(parts: list[FoldRows]) -> FoldRows:
    """Join several folds' rows for scoring. Their encodings differ, and are left out."""
    y, groups, proba = (
        np.concatenate([getattr(rows, name) for rows in parts])
        for name in ("y", "groups", "group_proba")
    )
    return FoldRows(pd.DataFrame(), np.empty((len(y), 0)), y, groups, proba)


def _held_out_scores(decisions: Array, proba: Array | None, rows: FoldRows) -> dict[str, float]:
    scores = {"accuracy": float(np.mean(decisions == rows.y))} | _dependence(decisions, rows)
    if proba is not None:
        scores["eta_proba"] = eta_hat(
            None, proba, sensitive_features=rows.groups, kind="probabilities"
        )
        scores["eta_proba_model"] = eta_hat(
            None, proba, sensitive_proba=rows.group_proba, kind="probabilities"
        )
    return scores


def _dependence(decisions: Array, rows: FoldRows) -> dict[str, float]:
    return {
        f"{name}{suffix}": metric(None, decisions, sensitive_features=labels)
        for suffix, labels in (("", rows.groups), ("_imputed", rows.imputed))
        for name, metric in (("npi", normalized_prejudice_index), ("eta_hat", eta_hat))
    }


def _outcome(model: Any) -> dict[str, Any]:
    result = getattr(model, "result_", None)
    if not isinstance(result, Result):
        return {}
    return {
        "status": str(result.status),
        "repaired": result.repaired,
        "objective": result.objective,
        "achieved_eta": result.eta,
    }
