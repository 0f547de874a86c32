"""Held-out R² against held-out η̂ at the worst cut, for linear regressions.

Adult is fitted on its test file and judged on its training file. The two small data sets are judged
on five pooled folds, in each of several shuffles. Every method learns from the true groups.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import StratifiedKFold

from experiments import SEED, Run
from neutralcvx import NeutralLinearRegression, eta_path
from neutralcvx.datasets import load_adult, load_housing, make_encoder
from neutralcvx.metrics import eta_hat

CUTS = (0.1, 0.9)
ETAS = [0.4, 0.2, 0.1, 0.05, 0.02]
DENSITY_ETAS = [*ETAS, 0.01, 0.005, 0.002, 0.001, 5e-4, 2e-4, 1e-4]  # which reorder only when tiny
COVARIANCES = [0.5, 0.3, 0.15, 0.05, 0.0, -0.05, -0.15]  # as shares of that of least squares
N_SHUFFLES, N_RANDOM, QUICK_ROWS = 5, 20, 1500


def table_of(data: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The inputs, the target, and which of two groups each row is in."""
    if data == "adult":
        adult = load_adult(subset="all")
        inputs = adult.data.drop(columns="hours-per-week")
        return inputs, adult.frame["hours-per-week"], adult.sensitive_features == "Male"
    if data == "housing":
        housing = load_housing()
        status = housing.sensitive_features
        return housing.data, housing.target, status > status.median()
    inputs, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    return inputs.drop(columns="sex"), progression, inputs["sex"] == 2


def splits(data: str, group: np.ndarray, shuffle: int, quick: bool) -> list[Any]:
    """The positions of the training and the held-out rows, of each fold."""
    if data == "adult":
        held_out, train = np.split(np.arange(len(group)), [len(group) - len(load_adult().target)])
        return [(train[:QUICK_ROWS], held_out[:QUICK_ROWS]) if quick else (train, held_out)]
    folds = StratifiedKFold(2 if quick else 5, shuffle=True, random_state=SEED + shuffle)
    return list(folds.split(group, group))


def predictions(
    X: np.ndarray, y: np.ndarray, group: np.ndarray, train: np.ndarray, quick: bool
) -> Iterator[tuple[str, float, np.ndarray]]:
    """Each method's setting, and its predictions for all rows from a fit to some."""
    plain = LinearRegression().fit(X[train], y[train]).predict(X)
    yield "least squares", np.inf, plain
    ours = ("every cut", "both", ETAS), ("the paper's constraint", "probabilities", DENSITY_ETAS)
    for method, constrain, grid in ours:
        model, etas = NeutralLinearRegression(constrain=constrain), grid[1:2] if quick else grid
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the table counts the constant models
            path = eta_path(model, X[train], y[train], etas=etas, sensitive_features=group[train])
        yield from ((method, fit.eta, fit.predict(X)) for fit in path)

    # The best linear model of a given covariance subtracts a multiple of the groups' own fit.
    centred = group[train] - group[train].mean()
    proxy = LinearRegression().fit(X[train], centred).predict(X)
    multiple = (plain[train] @ centred) / (proxy[train] @ centred)
    for share in COVARIANCES:
        yield "bounded covariance", share, plain - (1 - share) * multiple * proxy
    yield "quantile matching (needs the group)", 0.0, matched(X, y, group, train)


def matched(X: np.ndarray, y: np.ndarray, group: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Chzhen et al.: a row's rank in its own group, mapped to the groups' mean quantile there."""
    aware = np.column_stack([X, group])
    scores = LinearRegression().fit(aware[train], y[train]).predict(aware)
    seen = [np.sort(scores[train][group[train] == one]) for one in (0, 1)]
    ranks = np.choose(group, [np.searchsorted(own, scores) / len(own) for own in seen])
    return sum(len(own) / len(train) * np.quantile(own, ranks) for own in seen)


def cross_validate(case: tuple[str, int], quick: bool) -> list[dict[str, Any]]:
    """Every method on one shuffle of one data set, and random scores beside them."""
    data, shuffle = case
    inputs, *columns = table_of(data)
    y, group = np.asarray(columns[0], float), np.asarray(columns[1], int)
    folds, rows = splits(data, group, shuffle, quick), []

    def worst(scores: np.ndarray, some: np.ndarray) -> float:
        return eta_hat(None, scores, sensitive_features=group[some], cuts=CUTS)

    for train, test in folds:
        X = make_encoder().fit(inputs.iloc[train]).transform(inputs)
        for method, value, found in predictions(X, y, group, train, quick):
            fit = r2_score(y[train], found[train]), worst(found[train], train)
            rows.append((method, value, *fit, not np.ptp(found), found[test]))
    names = ["training_r2", "training_eta_hat", "constant"]
    fits = pd.DataFrame(rows, columns=["method", "value", *names, "scores"])
    test, generator = np.hstack([test for _, test in folds]), np.random.default_rng(SEED)
    chance = np.median([worst(generator.random(len(test)), test) for _ in range(N_RANDOM)])
    found = []
    for (method, value), own in fits.groupby(["method", "value"], sort=False):
        scores = np.hstack(own["scores"].tolist())
        row = {"data": data, "shuffle": shuffle, "method": method, "value": value}
        row |= {"r2": r2_score(y[test], scores), "eta_hat": worst(scores, test), "chance": chance}
        found.append(row | own[names].mean().to_dict())
    return found


def study(run: Run) -> None:
    """Write the table cuts."""
    shuffles = range(1 if run.quick else N_SHUFFLES)
    cases = [("adult", 0), *((data, one) for data in ("housing", "diabetes") for one in shuffles)]
    table = run.sweep(cross_validate, {"case": cases, "quick": [run.quick]})
    run.write("cuts", table.drop(columns="case"))
