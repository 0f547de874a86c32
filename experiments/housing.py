"""The paper's Figure 2: η-neutral linear regression on all rows of Housing."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from experiments import PAPER, SEED, Run
from neutralcvx import NeutralLinearRegression
from neutralcvx.datasets import load_housing
from neutralcvx.solvers import SCP, MultiStart, Shor

ETAS = [1.0, 3.0, 10.0, np.inf]
# The paper leaves both noise levels open: each model's own residual, or β = β_v = 1.
NOISES = {"residual": None, "unit": 1.0}
SOLVERS = {"SCP": SCP(), "SCP, 10 starts": MultiStart(random_state=SEED), "Shor": Shor()}


def fit(noise: str, eta: float, solver: str) -> tuple[Any, pd.DataFrame]:
    """The model, and each row's target and two predictions."""
    housing = load_housing()
    model = NeutralLinearRegression(
        eta=min(eta, len(housing.data)),  # no ratio can exceed the number of rows
        viewpoint=LinearRegression(),
        target_noise=NOISES[noise],
        viewpoint_noise=NOISES[noise],
        solver=SOLVERS[solver],
        **PAPER,
    ).fit(housing.data, housing.target, sensitive_features=housing.sensitive_features)
    rows = {
        "target": housing.target,
        "prediction": model.predict(housing.data),
        "viewpoint_prediction": model.viewpoint_.predict(housing.data),
    }
    return model, pd.DataFrame(rows)


def summarise(noise: str, eta: float, solver: str) -> list[dict[str, Any]]:
    """One fit's error and dependence, on its training rows."""
    model, rows = fit(noise, eta, solver)
    summary = {
        "rmse": np.sqrt(np.mean((rows["prediction"] - rows["target"]) ** 2)),
        "constant_rmse": rows["target"].std(ddof=0),
        "prediction_std": rows["prediction"].std(ddof=0),
        "correlation": rows["prediction"].corr(rows["viewpoint_prediction"]),
        "achieved_eta": model.eta_,
        "status": str(model.result_.status),
        "repaired": model.result_.repaired,
    }
    return [summary]


def predict(noise: str, eta: float) -> pd.DataFrame:
    """The points of one column of Figure 2."""
    return fit(noise, eta, "SCP")[1].round(3)


def study(run: Run) -> None:
    """Write the tables housing and housing_points."""
    grid = {"noise": list(NOISES), "eta": [10.0, np.inf] if run.quick else ETAS}
    solvers = ["SCP"] if run.quick else ["SCP", "SCP, 10 starts"]
    run.write("housing", run.sweep(summarise, grid | {"solver": solvers}))
    run.write("housing_points", run.sweep(predict, grid))
    if run.includes("shor"):
        grid["noise"] = ["residual"] if run.quick else list(NOISES)
        run.write("housing.shor", run.sweep(summarise, grid | {"solver": ["Shor"]}))
