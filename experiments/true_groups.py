"""The true groups' η on unseen rows, by what the fit was given. `_populations` has the set-up."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from experiments import Run
from experiments._populations import Draw, Setting, draw
from neutralcvx import NeutralLogisticRegression, NeutralPostProcessor
from neutralcvx.metrics import ratio_table

ETA, SURE = 0.1, {"confidence": 0.95}
LABELS, SIGNALS = [200, 600, 2000, 6000], [0.6, 1.2, 2.4]
BATCH = 20

# Each method's data, and its options.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "proxy, weighted": ("proxy", {}),
    "proxy, regression": ("proxy", {"proxy_estimator": "regression"}),
    "proxy, both": ("proxy", {"proxy_estimator": "both"}),
    "proxy and labels": ("proxy and labels", {}),
    "labelled rows alone": ("labelled rows", {}),
    "every label": ("every label", {}),
    "proxy and labels, 95%": ("proxy and labels", SURE),
    "proxy, regression, 95%": ("proxy", {"proxy_estimator": "regression"} | SURE),
    "decisions, 95%": ("proxy and labels", {"constrain": "decisions"} | SURE),
    "post-processor, 95%": ("proxy and labels", SURE),
    "floor of 0.7, η = 0.3, 95%": ("proxy and labels", {"eta": 0.3, "min_ratio": 0.7} | SURE),
}
SWEPT = list(METHODS)[:7]
FURTHER = [
    (Setting(), ["proxy, regression, 95%", "decisions, 95%", "post-processor, 95%"]),
    (Setting(n_labels=6000), ["post-processor, 95%"]),
    (Setting(sharpness=2.5), ["proxy, regression", "proxy and labels", "proxy and labels, 95%"]),
    (Setting("five races"), ["proxy, regression", "proxy and labels", "proxy and labels, 95%"]),
    (Setting("three races"), ["floor of 0.7, η = 0.3, 95%"]),
]


def fit(method: str, sample: Draw) -> Any:
    """A model that has seen only what the method may."""
    data, options = METHODS[method]
    rows, given = sample.rows, {"sensitive_proba": sample.proxy[sample.rows]}
    if data == "proxy and labels":
        given["sensitive_features"] = sample.known
    elif data != "proxy":
        rows = rows if data == "every label" else rows[~np.isnan(sample.known)]
        given = {"sensitive_features": sample.groups[rows]}
    model: Any = NeutralLogisticRegression(eta=ETA)
    if method.startswith("post-processor"):
        model = NeutralPostProcessor(LogisticRegression(solver="newton-cholesky"), eta=ETA)
    return model.set_params(**options).fit(sample.X[rows], sample.y[rows], **given)


def score(model: Any, sample: Draw) -> dict[str, float]:
    """What is true of a model in the population."""
    is_rule, truth = isinstance(model, NeutralPostProcessor), {"sensitive_features": sample.groups}
    decisions = model.predict(sample.X, **({"sensitive_proba": sample.proxy} if is_rule else {}))
    if is_rule or model.constrain == "decisions":
        ratios = ratio_table(None, decisions, **truth).to_numpy()
    else:
        proba = model.predict_proba(sample.X)
        ratios = ratio_table(None, proba, kind="probabilities", **truth).to_numpy()
    return {
        "true_eta": ratios.max() - 1,
        "accuracy": np.mean(decisions == sample.y),
        "broken": ratios.max() > 1 + model.eta or ratios.min() < (model.min_ratio or 0),
        "constant": len(np.unique(decisions)) == 1,
    }


def measure(case: tuple[Setting, list[str]], numbers: range) -> list[dict[str, Any]]:
    """A row for each draw and method."""
    (setting, methods), lines = case, []
    for number in numbers:
        sample = draw(setting, number)
        for method in methods:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the table shows what they warn of
                scores = score(fit(method, sample), sample)
            lines.append(setting._asdict() | {"method": method} | scores)
    return lines


def summarise(draws: pd.DataFrame) -> pd.DataFrame:
    """Means over the draws, with the deviation of η and of the accuracy."""
    groups = draws.groupby([*Setting._fields, "method"], sort=False)
    means = groups[["true_eta", "accuracy", "broken", "constant"]].mean()
    spreads = groups[["true_eta", "accuracy"]].std().add_suffix("_sd")
    return means.join(spreads).assign(n_draws=groups.size()).reset_index()


def study(run: Run) -> None:
    """Write the table true_groups."""
    swept = [Setting(n_labels=n) for n in LABELS] + [Setting(signal=s) for s in SIGNALS]
    cases = [(setting, SWEPT) for setting in dict.fromkeys(swept)] + FURTHER
    batches = [range(start, start + BATCH) for start in range(0, 300, BATCH)]
    if run.quick:
        kept = [cases[0], cases[LABELS.index(Setting().n_labels)], FURTHER[-1]]
        cases, batches = [(s._replace(n_rows=2500), methods) for s, methods in kept], [range(1)]
    run.write("true_groups", summarise(run.sweep(measure, {"case": cases, "numbers": batches})))
