"""Optima found independently (the better of two SLSQP runs), and the data behind them."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from neutralcvx.datasets import fetch_dutch_census, load_adult, make_encoder

# (data, viewpoint): objective by η, with C = 1
OPTIMA = {
    ("adult", "modelled"): {
        0.2: 0.31777103,
        0.1: 0.33741155,
        0.05: 0.3529569,
        0.02: 0.36382581,
        0.01: 0.36768864,
        0.0: 0.37166728,
    },
    ("adult", "observed"): {0.2: 0.31823769, 0.05: 0.35435006, 0.0: 0.37318993},
    ("adult_race", "observed"): {0.05: 0.34168924, 0.02: 0.36165904},
    ("dutch", "modelled"): {0.1: 0.41817793, 0.05: 0.44485001, 0.01: 0.47856062, 0.0: 0.48851111},
    ("drug", "modelled"): {0.1: 1.57251148, 0.02: 1.6616973},
}
# (data, viewpoint): objective and achieved η
UNCONSTRAINED = {
    ("adult", "modelled"): (0.31498187, 0.250915),
    ("adult", "observed"): (0.31498187, 0.25497),
    ("adult_race", "observed"): (0.31549961, 0.132259),
    ("dutch", "modelled"): (0.41130632, 0.13845),
    ("drug", "modelled"): (1.49066255, 0.288933),
}
HOUSING_RMSE = {10.0: 5.236291, 3.0: 5.673579, 1.0: 6.495606, 0.3: 7.350181}
HOUSING_UNCONSTRAINED = (5.163268, 22.606323)  # RMSE and achieved η


def data_file(name):
    path = Path(os.environ.get("NEUTRALCVX_DATA", "")) / name
    if not path.is_file():
        pytest.skip(f"{name} is not in the folder named by NEUTRALCVX_DATA")
    return path


def dutch_census():
    data_file("dutch_census_2001.arff")
    return fetch_dutch_census(download_if_missing=False)


@cache
def encoded(name):
    """X, y and the true viewpoint."""
    if name == "drug":
        frame = pd.read_csv(data_file("drug_consumption.data.gz"), header=None)
        inputs, y, viewpoint = (
            frame[[1, *range(3, 13)]].rename(columns=str),
            frame[18],
            frame[2] > 0,
        )
    else:
        bunch = dutch_census() if name == "dutch" else load_adult()
        inputs, y, viewpoint = bunch.data, bunch.target, bunch.sensitive_features
        if name == "adult_race":
            inputs, viewpoint = inputs.drop(columns="race"), inputs["race"]
    return make_encoder().fit_transform(inputs), np.asarray(y), np.asarray(viewpoint)


@cache
def case(name, viewpoint):
    """X, y and g(v | x)."""
    X, y, groups = encoded(name)
    if viewpoint == "observed":
        return X, y, pd.get_dummies(groups).to_numpy(dtype=float)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, groups)
    return X, y, model.predict_proba(X)
