"""The paper's central claim, with Pr(v | x) known: neutrality carries over to unseen rows.

One fit at η = 0.05 is constrained against each kind of viewpoint: observed labels, a model g, or
the labels imputed from that model. Each is scored on fresh rows against the true Pr(v | x).
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import Bunch

from experiments import PAPER, SEED, Run
from neutralcvx import NeutralLogisticRegression
from neutralcvx.baselines import converged_logistic
from neutralcvx.metrics import eta_hat

ETA = 0.05
N_UNSEEN = 100_000
N_ROWS = [100, 300, 1000, 3000, 10_000, 30_000]
N_ROWS_WITH_FAULT = 10_000
N_REPEATS = 20
# Gaussian, skewed and binary inputs in turn. With Gaussians alone, all viewpoints agree at η = 0.
VIEWPOINT_WEIGHTS = np.array([1.0, 0.8, 0.6, 0.5, 0.4, 0.3, 0.0, 0.0, 0.0])
TARGET_WEIGHTS = np.array([0.6, 0.5, 0.4, 0.4, 0.3, 0.2, 1.0, 0.8, 0.6])
FAULTS = {
    "labels": [10_000, 1000, 300, 100, 30],  # g learns from a separate sample of this size
    "hidden_inputs": [0, 1, 2, 3, 4, 5],  # g misses this many inputs, the weakest first
    "sharpness": [0.25, 0.5, 1, 2, 4],  # g's log odds are multiplied by this
}


def draw(n_rows: int, rng: np.random.Generator) -> Bunch:
    """Inputs of unit variance, and a target and a viewpoint that are independent given them."""
    X = np.empty((n_rows, 9))
    X[:, 0::3] = rng.normal(size=(n_rows, 3))
    X[:, 1::3] = rng.exponential(size=(n_rows, 3)) - 1
    X[:, 2::3] = rng.choice([-0.5, 2.0], p=[0.8, 0.2], size=(n_rows, 3))
    target_proba, group_proba = expit(X @ TARGET_WEIGHTS - 0.5), expit(X @ VIEWPOINT_WEIGHTS - 1)
    return Bunch(
        X=X,
        y=rng.binomial(1, target_proba),
        groups=rng.binomial(1, group_proba),
        target_proba=target_proba,
        group_proba=np.column_stack([1 - group_proba, group_proba]),
    )


@cache
def unseen_rows() -> Bunch:
    """The population on which every fit is scored."""
    return draw(N_UNSEEN, np.random.default_rng([SEED, 1]))


def fit_and_score(train: Bunch, eta: float = ETA, **viewpoint: np.ndarray) -> dict[str, Any]:
    """Expected accuracy, and dependence on the true viewpoint, on unseen rows."""
    model = NeutralLogisticRegression(eta=eta, **PAPER).fit(train.X, train.y, **viewpoint)
    unseen = unseen_rows()
    proba, truth = model.predict_proba(unseen.X), {"sensitive_proba": unseen.group_proba}
    decisions = proba.argmax(axis=1)
    return {
        "eta": eta,
        "eta_proba": eta_hat(None, proba, kind="probabilities", **truth),
        "eta_hat": eta_hat(None, decisions, **truth),
        "accuracy": np.where(decisions, unseen.target_proba, 1 - unseen.target_proba).mean(),
        "status": str(model.result_.status),
        "repaired": model.result_.repaired,
    }


def compare_viewpoints(train: Bunch, g: np.ndarray) -> Iterator[dict[str, Any]]:
    """Constrain against the model `g`, its most likely group, and the observed labels."""
    yield {"method": "modelled"} | fit_and_score(train, sensitive_proba=g)
    yield {"method": "imputed"} | fit_and_score(train, sensitive_features=g.argmax(axis=1))
    yield {"method": "observed"} | fit_and_score(train, sensitive_features=train.groups)


def more_rows(n_rows: int, seed: int) -> list[dict[str, Any]]:
    """Here g learns from the training rows' own labels. Two further fits are for reference."""
    train = draw(n_rows, np.random.default_rng([seed, 2]))
    g = converged_logistic().fit(train.X, train.groups).predict_proba(train.X)
    truth = {"sensitive_proba": train.group_proba}
    return [
        *compare_viewpoints(train, g),
        {"method": "true Pr(v | x)"} | fit_and_score(train, **truth),
        {"method": "unconstrained"} | fit_and_score(train, eta=n_rows, **truth),
    ]


def worse_model(fault: str, level: float, seed: int) -> list[dict[str, Any]]:
    """Here g learns from a sample of its own, and has one fault."""
    rng = np.random.default_rng([seed, 3])
    train = draw(N_ROWS_WITH_FAULT, rng)
    labelled = draw(int(level) if fault == "labels" else N_ROWS_WITH_FAULT, rng)
    n_hidden = int(level) if fault == "hidden_inputs" else 0
    shown = np.delete(np.arange(9), np.flatnonzero(VIEWPOINT_WEIGHTS)[::-1][:n_hidden])
    model = converged_logistic().fit(labelled.X[:, shown], labelled.groups)
    log_odds = model.decision_function(train.X[:, shown]) * (level if fault == "sharpness" else 1)
    return list(compare_viewpoints(train, expit(log_odds[:, None] * [-1, 1])))


def study(run: Run) -> None:
    """Write the tables synthetic_rows and synthetic_faults."""
    seeds = {"seed": range(SEED, SEED + (1 if run.quick else N_REPEATS))}
    stride = 4 if run.quick else 1
    run.write("synthetic_rows", run.sweep(more_rows, {"n_rows": N_ROWS[::stride]} | seeds))
    faults = [
        run.sweep(worse_model, {"fault": [fault], "level": levels[::stride]} | seeds)
        for fault, levels in FAULTS.items()
    ]
    run.write("synthetic_faults", pd.concat(faults))
