"""How often the audit's 95% intervals hold the true groups' values, and how wide they are.

The audited model is a logistic regression of the whole population, which `_populations` describes.
The rival is an audit of the labelled rows alone.
"""

import warnings
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from experiments import Run
from experiments._populations import Setting, draw, population
from neutralcvx.studies import Audit, audit

SETTINGS = [
    Setting(),
    Setting(n_labels=100),
    Setting(signal=0.3),
    Setting(signal=2.4),
    Setting(sharpness=2.5),
    Setting("five races"),
    Setting("five races", signal=2.4),
    Setting("five races", signal=2.4, n_labels=500),
    Setting("five races", signal=2.4, sharpness=2.5),
]
TABLES = {"summary": "estimate", "rates": "rate", "ratios": "ratio", "errors": "error_rate"}


@cache
def predictions(groups: str, kind: str) -> np.ndarray:
    """The model's decisions or probabilities for the population."""
    X, y, _ = population(groups)
    model = LogisticRegression(solver="newton-cholesky").fit(X, y)
    return model.predict(X) if kind == "decisions" else model.predict_proba(X)


def width(report: Audit) -> pd.Series:
    """Of each group's interval for its selection rate."""
    rates = pd.DataFrame(report.rates).groupby("group").last()
    return rates["high"] - rates["low"]


def compare(report: Audit, alone: Audit, truth: Audit) -> dict[str, float]:
    """Whether all the intervals of each table hold, and their widths over the rival's."""
    line = {}
    for name, column in TABLES.items():
        true = truth.tables[name][column].to_numpy()
        low, high = report.tables[name][["low", "high"]].to_numpy()[: len(true)].T
        line[f"covers_{name}"] = float(not ((true < low - 1e-12) | (true > high + 1e-12)).any())
    # The rival says nothing of a group with no label, which is an interval from 0 to 1.
    ratios = width(report) / width(alone).reindex(width(report).index, fill_value=1.0)
    impact = [(one.summary["high"] - one.summary["low"])[2] for one in (report, alone)]
    return line | {
        "width_mean": ratios.mean(),
        "width_smallest_group": ratios[truth.groups["size"].argmin()],
        "width_impact_ratio": impact[0] / impact[1],
        "impact_ratio": report.summary["estimate"][2],
        "weighted_impact_ratio": report.summary["weighted"][2],
        "true_impact_ratio": truth.summary["estimate"][2],
    }


def measure(setting: Setting, kind: str, n_draws: int) -> list[dict[str, Any]]:
    """The means of `compare` over the draws."""
    (_, y, groups), y_pred = population(setting.groups), predictions(setting.groups, kind)

    def audit_of(rows: Any, **given: Any) -> Audit:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*has only one row")
            return audit(y_pred[rows], y_true=y[rows], kind=kind, **given)

    truth, lines = audit_of(slice(None), sensitive_features=groups), []
    for number in range(n_draws):
        *_, proxy, rows, known = draw(setting, number)
        report = audit_of(rows, sensitive_proba=proxy[rows], sensitive_features=known)
        labelled = rows[: setting.n_labels]
        lines.append(
            compare(report, audit_of(labelled, sensitive_features=groups[labelled]), truth)
        )
    return [setting._asdict() | pd.DataFrame(lines).mean().to_dict()]


def study(run: Run) -> None:
    """Write the table audit_true_groups."""
    grid = {
        "setting": SETTINGS[-1:] if run.quick else SETTINGS,
        "kind": ["decisions", "probabilities"],
        "n_draws": [2 if run.quick else 200],
    }
    run.write("audit_true_groups", run.sweep(measure, grid).drop(columns="setting"))
