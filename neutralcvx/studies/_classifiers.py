"""Accuracy against neutrality on held-out rows: the protocol of the paper's section 5.1."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx.metrics import eta_hat, normalized_prejudice_index
from neutralcvx.solvers import Result
from neutralcvx.studies._folds import Rows
from neutralcvx.studies._methods import Given, Method, fit_each_value


def compare_classifiers(
    folds: Sequence[tuple[Rows, Rows]], methods: Mapping[str, Method], *, case: int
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
        raise ValueError(f"case must be 1 or 2; got {case!r}.")
    for name, method in methods.items():
        if not isinstance(method, Method):
            raise ValueError(f"methods[{name!r}] must be a Method. Pass Method(estimator).")
    return pd.DataFrame(
        {"case": case, "method": name, "parameter": method.parameter} | scores
        for name, method in methods.items()
        for scores in _cross_validate(folds, method, case)
    )


def _cross_validate(
    folds: Sequence[tuple[Rows, Rows]], method: Method, case: int
) -> list[dict[str, Any]]:
    values = list(method.values) or [np.nan]
    scores = []
    answers: list[list[tuple[Array, Any]]] = [[] for _ in values]
    for number, (train, test) in enumerate(folds, start=1):
        seen, unseen = Given(method, train, case), Given(method, test, case)
        models = fit_each_value(method, seen, train.y)
        for value, model, so_far in zip(values, models, answers, strict=True):
            proba = unseen.ask(model.predict_proba) if hasattr(model, "predict_proba") else None
            so_far.append((unseen.ask(model.predict), proba))
            in_sample = _dependence(seen.ask(model.predict), train)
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


def _pool(parts: list[Rows]) -> Rows:
    """What scoring needs of several folds' rows. Their encodings differ, and are left out."""
    y, groups, proba = (
        np.concatenate([getattr(rows, name) for rows in parts])
        for name in ("y", "groups", "group_proba")
    )
    return Rows(pd.DataFrame(), np.empty((len(y), 0)), y, groups, proba)


def _held_out_scores(decisions: Array, proba: Array | None, rows: Rows) -> dict[str, float]:
    scores = {"accuracy": float(np.mean(decisions == rows.y))} | _dependence(decisions, rows)
    if proba is not None:
        scores["eta_proba"] = eta_hat(
            None, proba, sensitive_features=rows.groups, kind="probabilities"
        )
        scores["eta_proba_model"] = eta_hat(
            None, proba, sensitive_proba=rows.group_proba, kind="probabilities"
        )
    return scores


def _dependence(decisions: Array, rows: Rows) -> dict[str, float]:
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
