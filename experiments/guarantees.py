"""How often `confidence=0.95` keeps its bound in the population, and what it costs.

`_populations` has the set-up. Labels are a random sample, volunteered, or drawn by `plan_labels`.
"""

import warnings
from functools import cache
from time import process_time
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from experiments import SEED, Run
from experiments._populations import Draw, Setting, draw, population
from experiments.true_groups import true_ratios
from neutralcvx import (
    NeutralBoostingClassifier,
    NeutralLinearRegression,
    NeutralLogisticRegression,
    NeutralPostProcessor,
)
from neutralcvx.datasets import load_adult
from neutralcvx.metrics import eta_hat
from neutralcvx.studies import audit, plan_labels

N_DRAWS, BATCH = 300, 10
VOLUNTEERS = np.array([0.04, 0.13])  # of women and of men
CUTS = 0.25, 0.75
BASE = LogisticRegression(solver="newton-cholesky")
MODELS = {
    "default": NeutralLogisticRegression,
    "probabilities": lambda: NeutralLogisticRegression(constrain="probabilities", min_ratio=0.7),
    "post-processor": lambda: NeutralPostProcessor(BASE),
    "boosting": NeutralBoostingClassifier,
    "regression": lambda: NeutralLinearRegression(cuts=CUTS, constrain="decisions"),
}


class Case(NamedTuple):
    """A model and its data. `n_plain` draws are also fitted without `confidence`."""

    model: str = "default"
    setting: Setting = Setting()
    labels: str = "random"
    eta: float = 0.1
    confidence: float | None = 0.95
    n_plain: int = 20
    n_draws: int = N_DRAWS


_VOLUNTEERED = Case(labels="volunteered", eta=0.05, confidence=None, n_plain=0)
CASES = {
    "2,000 labels": Case(n_plain=N_DRAWS),
    "600 labels": Case(setting=Setting(n_labels=600), n_plain=150),
    "post-processor, 2,000 labels": Case("post-processor", n_plain=N_DRAWS),
    "post-processor, 600 labels": Case("post-processor", Setting(n_labels=600), n_plain=150),
    "600 planned labels": Case(
        setting=Setting(n_labels=600), labels="planned", n_plain=0, n_draws=120
    ),
    "volunteered labels": Case(labels="volunteered", n_draws=120),
    "volunteered labels, η = 0.05, no guarantee": _VOLUNTEERED,
    "the same, weak proxy": _VOLUNTEERED._replace(setting=Setting(signal=0.6), n_draws=100),
    "450 labels in 4,500 rows, η = 0.2": Case(
        setting=Setting(n_labels=450, n_rows=4500), eta=0.2, n_draws=150
    ),
    "overconfident proxy": Case(setting=Setting(sharpness=2.5)),
    "three races": Case(setting=Setting("three races")),
    "three races, probabilities within 1 ± 0.3": Case(
        "probabilities", Setting("three races"), eta=0.3, n_draws=150
    ),
    "boosting": Case("boosting"),
    "regression": Case("regression", n_plain=10, n_draws=100),
}


@cache
def hours() -> tuple[np.ndarray, np.ndarray]:
    """The other inputs, and the hours of work in a week."""
    X, y = population("sex")[0], load_adult(subset="all").frame["hours-per-week"].to_numpy(float)
    return X[:, [abs(np.corrcoef(column, y)[0, 1]) < 0.999 for column in X.T]], y


def labelled(case: Case, sample: Draw, number: int) -> tuple[dict[str, Any], dict[str, float]]:
    """The keywords of `fit`, and what any plan forecasts."""
    rows, generator = sample.rows, np.random.default_rng([SEED, number, 1])
    groups, given = sample.groups[rows], {"sensitive_proba": sample.proxy[rows]}
    is_known, forecast = ~np.isnan(sample.known), {}
    if case.labels == "volunteered":
        is_known = generator.random(len(rows)) < VOLUNTEERS[groups]
    elif case.labels == "planned":
        in_use = BASE.fit(sample.X[rows], sample.y[rows]).predict(sample.X[rows])
        plan = plan_labels(
            in_use, X=sample.X[rows], n_labels=case.setting.n_labels, random_state=number, **given
        )
        is_known, given["label_proba"] = plan.is_chosen, plan.label_proba
        forecast = {"planned_margin": plan.margin, "planned_n_random": plan.n_random}
    return given | {"sensitive_features": np.where(is_known, groups, np.nan)}, forecast


def truth(case: Case, model: Any, sample: Draw) -> dict[str, Any]:
    """The larger η of the guaranteed outputs in the population, and the accuracy or R² there."""
    needed = {"sensitive_proba": sample.proxy} if case.model == "post-processor" else {}
    predicted = model.predict(sample.X, **needed)
    if case.model == "regression":
        eta = eta_hat(None, predicted, sensitive_features=sample.groups, cuts=CUTS)
    else:
        outputs = [] if case.model == "probabilities" else [predicted]
        outputs += [] if needed else [model.predict_proba(sample.X)]
        ratios = np.hstack([true_ratios(output, sample).ravel() for output in outputs])
        eta = np.abs(ratios - 1).max() if model.min_ratio else ratios.max() - 1
    accuracy = model.score(sample.X, sample.y, **needed)
    return {"true_eta": eta, "accuracy": accuracy, "constant": np.ptp(predicted) == 0}


def audit_covers(model: Any, sample: Draw, given: dict[str, Any]) -> bool:
    """Whether an audit's intervals hold all true ratios of a model that has not seen its rows."""
    predicted = model.predict(sample.X)
    table = audit(predicted[sample.rows], **given).ratios
    ratios = true_ratios(predicted, sample).ravel()
    return bool(((table["low"] <= ratios) & (ratios <= table["high"])).all())


def measure(name: str, numbers: range, quick: bool) -> list[dict[str, Any]]:
    """A row for each draw, with the columns of any fit without `confidence` as plain_NAME."""
    case, lines = CASES[name], []
    setting = case.setting._replace(n_rows=5000) if quick else case.setting
    for number in range(numbers.start, min(numbers.stop, case.n_draws)):
        sample, line = draw(setting, number), {"draw": number, "eta": case.eta}
        given, forecast = labelled(case, sample, number)
        line |= forecast
        if case.model == "regression":
            sample = sample._replace(X=hours()[0], y=hours()[1])
        for prefix, confidence in [("", case.confidence), ("plain_", None)][
            : 1 + (number < case.n_plain)
        ]:
            model = MODELS[case.model]().set_params(eta=case.eta, confidence=confidence)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the table shows what they warn of
                began = process_time()
                model.fit(sample.X[sample.rows], sample.y[sample.rows], **given)
            found = {"seconds": process_time() - began} | truth(case, model, sample)
            if confidence:
                found["sets_rows_aside"] = model.guarantee_.sets_rows_aside
            if confidence and (ratios := model.guarantee_.ratios) is not None:
                found["margin"] = (ratios["high"] - ratios["ratio"]).max()
            line |= {prefix + key: value for key, value in found.items()}
        if case.confidence is None:
            other = draw(setting, N_DRAWS + number)
            line["audit_covers"] = audit_covers(
                model, other, labelled(case, other, N_DRAWS + number)[0]
            )
        lines.append(line)
    return lines


def study(run: Run) -> None:
    """Write the table guarantees."""
    batches = [range(start, start + BATCH) for start in range(0, N_DRAWS, BATCH)]
    grid: dict[str, Any] = {"numbers": batches, "name": list(CASES), "quick": [False]}
    if run.quick:
        names = [name for name, case in CASES.items() if "η = 0.05" in name or "planned" in name]
        grid = {"numbers": [range(1)], "name": [*names, "2,000 labels"], "quick": [True]}
    run.write("guarantees", run.sweep(measure, grid).drop(columns="numbers"))
