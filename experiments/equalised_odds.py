"""Equalised odds and equal opportunity beside fairlearn's, with the set-up of `decisions`.

Every method learns from the true sex. All are scored by fairlearn's measure: the largest
difference between the sexes' rates within a true class.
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
from neutralcvx.constraints import Difference
from neutralcvx.studies import FoldRows

# Our option, fairlearn's two names for it, and the true classes that count.
CRITERIA = {
    "equalised odds": ("target", "EqualizedOdds", "equalized_odds", [0, 1]),
    "equal opportunity": ("positive", "TruePositiveRateParity", "true_positive_rate_parity", [1]),
}
GAPS = [0.002, 0.008, 0.016, 0.032, 0.05]
SETTINGS = {
    "NeutralPostProcessor": GAPS,
    "one linear model": GAPS,
    "ExponentiatedGradient": [0.002, 0.01, 0.02, 0.035],
    "NeutralPostProcessor (needs the group)": GAPS,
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
    options: dict[str, Any] = {"eta": np.inf, "conditional_on": conditional_on}
    options["bounds"] = [Difference(value)] if np.isfinite(value) else []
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


def largest_difference(
    selected: np.ndarray, y: np.ndarray, sex: np.ndarray, criterion: str
) -> float:
    """Fairlearn's measure, of each row's chance of being selected."""
    counted = CRITERIA[criterion][-1]
    rates = [[selected[(y == k) & (sex == v)].mean() for v in np.unique(sex)] for k in counted]
    return float(np.ptp(rates, axis=1).max())


def cross_validate(
    data: str, criterion: str, setting: tuple[str, float], quick: bool
) -> list[dict[str, Any]]:
    """One method at one setting: on all held-out rows pooled, and on average on its own rows."""
    held_out, in_training = [], []
    for train, test in folds_of(data, quick)[: 1 if quick else None]:
        select = fit(setting[0], criterion, setting[1], train)
        held_out.append((select(test), test.y, test.groups))
        in_training.append(largest_difference(select(train), train.y, train.groups, criterion))
    selected, y, sex = map(np.concatenate, zip(*held_out, strict=True))
    return [
        {
            "method": setting[0],
            "value": setting[1],
            "accuracy": np.mean(np.where(y == 1, selected, 1 - selected)),
            "difference": largest_difference(selected, y, sex, criterion),
            "training_difference": np.mean(in_training),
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
