"""The true groups' η of probabilities on unseen rows, by what the fit was given.

`_populations` has the set-up.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from experiments import Run
from experiments._populations import Draw, Setting, draw
from neutralcvx import NeutralLogisticRegression
from neutralcvx.metrics import ratio_table

ETA = 0.1
LABELS, SIGNALS = [200, 600, 2000, 6000], [0.6, 1.2, 2.4]
BATCH = 20

# Each method's data, and its options.
Method = tuple[str, dict[str, Any]]
METHODS: dict[str, Method] = {
    "proxy, weighted": ("proxy", {"proxy_estimator": "weighted"}),
    "proxy, regression": ("proxy", {"proxy_estimator": "regression"}),
    "proxy, both": ("proxy", {}),
    "proxy and labels": ("proxy and labels", {}),
    "labelled rows alone": ("labelled rows", {}),
    "every label": ("every label", {}),
}
FURTHER = [
    (Setting(sharpness=2.5), ["proxy, regression", "proxy and labels"]),
    (Setting("five races"), ["proxy, regression", "proxy and labels"]),
]


def fit(model: Any, method: Method, sample: Draw) -> Any:
    """The model, having seen only what the method may."""
    data, options = method
    rows, given = sample.rows, {"sensitive_proba": sample.proxy[sample.rows]}
    if data == "proxy and labels":
        given["sensitive_features"] = sample.known
    elif data != "proxy":
        rows = rows if data == "every label" else rows[~np.isnan(sample.known)]
        given = {"sensitive_features": sample.groups[rows]}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the table shows what they warn of
        return model.set_params(**options).fit(sample.X[rows], sample.y[rows], **given)


def true_ratios(output: np.ndarray, sample: Draw) -> np.ndarray:
    """The population's ratios of some decisions, or of a table of probabilities."""
    kind = "probabilities" if output.ndim == 2 else "decisions"
    return ratio_table(None, output, kind=kind, sensitive_features=sample.groups).to_numpy()


def score(model: Any, ratios: np.ndarray, decisions: np.ndarray, sample: Draw) -> dict[str, float]:
    """What is true of a model in the population, given the ratios that it bounds."""
    return {
        "true_eta": ratios.max() - 1,
        "accuracy": np.mean(decisions == sample.y),
        "broken": ratios.max() > 1 + model.eta,
        "constant": len(np.unique(decisions)) == 1,
    }


def measure(case: tuple[Setting, list[str]], numbers: range) -> list[dict[str, Any]]:
    """A row for each draw and method."""
    (setting, methods), lines = case, []
    for number in numbers:
        sample = draw(setting, number)
        for method in methods:
            model = NeutralLogisticRegression(eta=ETA, constrain="probabilities")
            fit(model, METHODS[method], sample)
            ratios = true_ratios(model.predict_proba(sample.X), sample)
            scores = score(model, ratios, model.predict(sample.X), sample)
            lines.append(setting._asdict() | {"method": method} | scores)
    return lines


def summarise(draws: pd.DataFrame) -> pd.DataFrame:
    """Means over the draws, with the deviation of η and of the accuracy."""
    groups = draws.groupby([*Setting._fields, "method"], sort=False)
    means = groups[list(draws.loc[:, "true_eta":])].mean()
    spreads = groups[["true_eta", "accuracy"]].std().add_suffix("_sd")
    return means.join(spreads).assign(n_draws=groups.size()).reset_index()


def study(run: Run) -> None:
    """Write the table true_groups."""
    swept = [Setting(n_labels=n) for n in LABELS] + [Setting(signal=s) for s in SIGNALS]
    cases = [(setting, list(METHODS)) for setting in dict.fromkeys(swept)] + FURTHER
    batches = [range(start, start + BATCH) for start in range(0, 300, BATCH)]
    if run.quick:
        kept = [cases[0], cases[LABELS.index(Setting().n_labels)], FURTHER[-1]]
        cases, batches = [(s._replace(n_rows=2500), methods) for s, methods in kept], [range(1)]
    run.write("true_groups", summarise(run.sweep(measure, {"case": cases, "numbers": batches})))
