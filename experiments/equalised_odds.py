"""Equalised odds and equal opportunity beside fairlearn's, with the set-up of `decisions`.

Every method learns from the true sex. Ours bound ratios and fairlearn's differences, and all are
scored by fairlearn's measure: the largest difference between the sexes' rates within a true class.
"""

import warnings
from typing import Any

import numpy as np

from experiments import Run
from experiments.classification import folds_of
from experiments.decisions import (
    Selector,
    base_model,
    exponentiated_gradient,
    fairlearn_version,
    threshold_optimizer,
)
from neutralcvx import NeutralLogisticRegression, NeutralPostProcessor
from neutralcvx.studies import FoldRows

# Our option, fairlearn's two names for it, and the true classes that count.
CRITERIA = {
    "equalised odds": ("target", "EqualizedOdds", "equalized_odds", [0, 1]),
    "equal opportunity": ("positive", "TruePositiveRateParity", "true_positive_rate_parity", [1]),
}
ETAS = [0.01, 0.03, 0.06, 0.12, 0.2, 0.3]
SETTINGS = {
    "NeutralPostProcessor": ETAS,
    "one linear model": ETAS,
    "ExponentiatedGradient": [0.002, 0.01, 0.02, 0.035],
    "NeutralPostProcessor (needs the group)": ETAS,
    "ThresholdOptimizer (needs the group)": [0.0],
    "unconstrained": [np.inf],
}


def fit(method: str, criterion: str, value: float, train: FoldRows) -> Selector:
    """A function that gives each row's chance of being selected."""
    conditional_on, moment, parity, _ = CRITERIA[criterion]
    if method == "ExponentiatedGradient":
        return exponentiated_gradient(train, "true", value, moment)
    if method.startswith("ThresholdOptimizer"):
        return threshold_optimizer(train, "true", value, parity)
    options: dict[str, Any] = {"eta": value, "conditional_on": conditional_on}
    model: Any = NeutralLogisticRegression(constrain="decisions", **options)
    if method.startswith("NeutralPostProcessor"):
        viewpoint = None if "needs" in method else base_model()
        model = NeutralPostProcessor(base_model(), viewpoint=viewpoint, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of lots, which fairlearn always draws
        model.fit(train.X, train.y, sensitive_features=train.groups)
    if "needs" in method:
        return lambda rows: model.predict(rows.X, sensitive_features=rows.groups)
    return lambda rows: model.predict(rows.X)


def cross_validate(
    data: str, criterion: str, setting: tuple[str, float], quick: bool
) -> list[dict[str, Any]]:
    """One method at one setting, on all held-out rows pooled."""
    parts = [
        (fit(setting[0], criterion, setting[1], train)(test), test.y, test.groups)
        for train, test in folds_of(data, quick)[: 1 if quick else None]
    ]
    selected, y, sex = map(np.concatenate, zip(*parts, strict=True))
    rates = [[selected[(y == k) & (sex == v)].mean() for v in np.unique(sex)] for k in (0, 1)]
    return [
        {
            "method": setting[0],
            "value": setting[1],
            "accuracy": np.mean(np.where(y == 1, selected, 1 - selected)),
            "difference": np.ptp(rates, axis=1)[CRITERIA[criterion][-1]].max(),
        }
    ]


def study(run: Run) -> None:
    """Write the table equalised_odds."""
    if (version := fairlearn_version(run)) is None:
        return
    settings = [
        (method, value)
        for method, values in SETTINGS.items()
        for value in (values[-1:] if run.quick else values)
    ]
    grid: dict[str, Any] = {"data": run.available("adult", "dutch"), "criterion": list(CRITERIA)}
    table = run.sweep(cross_validate, grid | {"setting": settings, "quick": [run.quick]})
    table = table.drop(columns="setting").assign(version_fairlearn=version)
    run.write("equalised_odds", table, by="data")
