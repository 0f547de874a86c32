"""Neutral decisions beside fairlearn's, from the same logistic regression on the same folds.

With "true" groups a method learns from the true sex. With "imputed" groups it has only a model of
sex, and ours take its probabilities. fairlearn needs labels: it gets each row's likeliest group,
and as "drawn" groups one drawn from those probabilities, which in expectation states our own
constraint. All are scored on held-out rows against the true sex.
"""

from collections.abc import Callable
from importlib import metadata, util
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from experiments import SEED, Run
from experiments.classification import folds_of
from neutralcvx import NeutralLogisticRegression, NeutralPostProcessor
from neutralcvx.metrics import calders_verwer_score, eta_hat
from neutralcvx.studies import FoldRows

ETAS = [0.002, 0.02, 0.05, 0.1, 0.17]
DIFFERENCE_BOUNDS = [0.005, 0.015, 0.03, 0.06]
N_DRAWS = 20
WEIGHTED: dict[str, Any] = {"proxy_estimator": "weighted"}  # the model of sex sees every input

# Each method is fitted, and returns a function that gives each row's chance of being selected.
Selector = Callable[[FoldRows], np.ndarray]


def base_model() -> LogisticRegression:
    """The fastest of scikit-learn's solvers on the Dutch Census, for every method alike."""
    return LogisticRegression(solver="newton-cholesky")


def labels(rows: FoldRows, groups: str) -> np.ndarray:
    """The group labels that a method may see."""
    if groups == "drawn":
        return np.random.default_rng(SEED).multinomial(1, rows.group_proba).argmax(axis=1)
    return rows.groups if groups == "true" else rows.imputed


def viewpoint(rows: FoldRows, groups: str) -> dict[str, np.ndarray]:
    """The viewpoint that a method of ours may see."""
    if groups == "true":
        return {"sensitive_features": rows.groups}
    return {"sensitive_proba": rows.group_proba}


def unconstrained(train: FoldRows, groups: str, value: float) -> Selector:
    """The base model."""
    model = base_model().fit(train.X, train.y)
    return lambda rows: model.predict(rows.X)


def linear_model(train: FoldRows, groups: str, eta: float) -> Selector:
    """One linear model, which predicts from X alone."""
    model = NeutralLogisticRegression(eta=eta, constrain="decisions", **WEIGHTED)
    model.fit(train.X, train.y, **viewpoint(train, groups))
    return lambda rows: model.predict(rows.X)


def post_processor(train: FoldRows, groups: str, eta: float) -> Selector:
    """The rule on a model of sex, which it learns itself if it has the true groups."""
    if groups == "imputed":
        return post_processor_on_groups(train, groups, eta)
    model = NeutralPostProcessor(base_model(), viewpoint=base_model(), eta=eta)
    model.fit(train.X, train.y, sensitive_features=train.groups)
    return lambda rows: model.predict(rows.X)


def post_processor_on_groups(train: FoldRows, groups: str, eta: float) -> Selector:
    """The rule on the viewpoint as it is given, which it needs again to predict."""
    model = NeutralPostProcessor(base_model(), eta=eta, **WEIGHTED)
    model.fit(train.X, train.y, **viewpoint(train, groups))
    return lambda rows: model.predict(rows.X, **viewpoint(rows, groups))


def exponentiated_gradient(
    train: FoldRows, groups: str, bound: float, moment: str = "DemographicParity"
) -> Selector:
    """A lottery over classifiers, scored by its expectation so that no draw adds noise."""
    from fairlearn import reductions

    constraint = getattr(reductions, moment)(difference_bound=bound)
    model = reductions.ExponentiatedGradient(base_model(), constraint)
    model.fit(train.X, train.y, sensitive_features=labels(train, groups))
    chances = model.weights_[model.weights_ > 0]
    return lambda rows: sum(p * model.predictors_[i].predict(rows.X) for i, p in chances.items())


def threshold_optimizer(
    train: FoldRows, groups: str, value: float, parity: str = "demographic_parity"
) -> Selector:
    """Randomised thresholds for exact parity, averaged over draws. It needs a group to predict."""
    from fairlearn.postprocessing import ThresholdOptimizer

    model = ThresholdOptimizer(
        estimator=base_model(), constraints=parity, predict_method="predict_proba"
    )
    model.fit(train.X, train.y, sensitive_features=labels(train, groups))

    def select(rows: FoldRows) -> np.ndarray:
        given = labels(rows, groups)
        draws = [
            model.predict(rows.X, sensitive_features=given, random_state=SEED + draw)
            for draw in range(N_DRAWS)
        ]
        return np.mean(draws, axis=0)

    return select


METHODS: dict[str, tuple[Callable[[FoldRows, str, float], Selector], list[float]]] = {
    "NeutralPostProcessor": (post_processor, ETAS),
    "one linear model": (linear_model, ETAS),
    "ExponentiatedGradient": (exponentiated_gradient, DIFFERENCE_BOUNDS),
    "NeutralPostProcessor (needs the group)": (post_processor_on_groups, ETAS),
    "ThresholdOptimizer (needs the group)": (threshold_optimizer, [0.0]),
    "unconstrained": (unconstrained, [np.inf]),
}
GROUPS = {post_processor_on_groups: ["true"], exponentiated_gradient: ["true", "imputed", "drawn"]}


def scores(selected: np.ndarray, y: np.ndarray, sex: np.ndarray) -> dict[str, float]:
    """The expected accuracy, η̂ and signed difference in selection rates of the decisions."""
    chances = np.clip(selected, 0, 1).astype(float)
    against = {"sensitive_features": sex, "kind": "probabilities"}
    return {
        "accuracy": np.mean(np.where(y == 1, chances, 1 - chances)),
        "eta_hat": eta_hat(y, chances, **against),
        "rate_difference": calders_verwer_score(y, chances, **against),
    }


def cross_validate(data: str, setting: tuple[str, str, float], quick: bool) -> pd.DataFrame:
    """One method at one setting: a row for each fold, and one for all held-out rows pooled."""
    method, groups, value = setting
    held_out = {
        fold: (METHODS[method][0](train, groups, value)(test), test.y, test.groups)
        for fold, (train, test) in enumerate(folds_of(data, quick))
    }
    pooled = tuple(map(np.concatenate, zip(*held_out.values(), strict=True)))
    rows = [{"fold": key} | scores(*part) for key, part in {**held_out, "pooled": pooled}.items()]
    return pd.DataFrame(rows).assign(method=method, groups=groups, value=value)


def time_fits(data: str, method: str, quick: bool) -> list[dict[str, Any]]:
    """Seconds to fit with true groups on the first three folds, at the second tightest setting."""
    fit, values = METHODS[method]
    value, rows = values[:2][-1], []
    for fold, (train, _) in enumerate(folds_of(data, quick)[: 1 if quick else 3]):
        began = perf_counter()
        fit(train, "true", value)
        rows.append({"value": value, "fold": fold, "seconds": perf_counter() - began})
    return rows


def fairlearn_version(run: Run) -> str | None:
    """None if it is not installed, which the run then reports."""
    if util.find_spec("fairlearn") is None:
        run.left_out["fairlearn"] = "the studies of decisions. Install neutralcvx[fairlearn]."
        return None
    return metadata.version("fairlearn")


def study(run: Run) -> None:
    """Write the tables decisions and decision_times."""
    if (version := fairlearn_version(run)) is None:
        return
    settings = [
        (method, groups, value)
        for method, (fit, values) in METHODS.items()
        for groups in GROUPS.get(fit, ["true", "imputed"])
        for value in (values[:2][-1:] if run.quick else values)
    ]
    grid: dict[str, Any] = {"data": run.available("adult", "dutch"), "quick": [run.quick]}
    table = run.sweep(cross_validate, grid | {"setting": settings}).drop(columns="setting")
    run.write("decisions", table.assign(version_fairlearn=version), by="data")
    times = run.sweep(time_fits, grid | {"method": list(METHODS)}, timed=True)
    run.write("decision_times", times.assign(version_fairlearn=version), by="data")
