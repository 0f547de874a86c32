"""Every solver against optima that were found independently."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from neutralcvx.datasets import load_housing
from tests import definitions, paper
from tests.reference import HOUSING_RMSE, HOUSING_UNCONSTRAINED, OPTIMA, UNCONSTRAINED, case

SOLVERS = ["scp", "shor", "slsqp"]


def classification_cases():
    for (name, viewpoint), optima in OPTIMA.items():
        for eta in optima:
            for solver in SOLVERS:
                is_slow = solver != "scp" and name != "drug" and eta not in (0.0, 0.05)
                marks = [pytest.mark.slow] if is_slow else []
                yield pytest.param(name, viewpoint, eta, solver, marks=marks)


@pytest.mark.parametrize(("name", "viewpoint", "eta", "solver"), list(classification_cases()))
def test_classification_optimum(name, viewpoint, eta, solver):
    X, y, G = case(name, viewpoint)
    model = paper.classifier(eta=eta, solver=solver).fit(X, y, sensitive_proba=G)
    objective = definitions.logistic_objective(model, X, y)
    assert objective == pytest.approx(OPTIMA[name, viewpoint][eta], abs=1e-6)
    assert definitions.ratios(model.predict_proba(X), G).max() - 1 <= eta + 1e-6
    assert model.result_.objective == pytest.approx(objective, abs=1e-10)
    assert model.result_.status == "converged"
    assert not model.result_.repaired
    if solver == "scp" and name in ("adult", "dutch"):
        assert model.n_iter_[0] <= 15


@pytest.mark.parametrize(("name", "viewpoint"), list(UNCONSTRAINED))
def test_unconstrained_optimum(name, viewpoint):
    X, y, G = case(name, viewpoint)
    model = paper.classifier(eta=10).fit(X, y, sensitive_proba=G)
    objective, eta = UNCONSTRAINED[name, viewpoint]
    assert model.result_.objective == pytest.approx(objective, abs=1e-7)
    assert model.eta_ == pytest.approx(eta, abs=1e-5)


def fit_housing(eta, solver="scp"):
    X, y, lstat = map(load_housing().get, ("data", "target", "sensitive_features"))
    model = paper.regressor(eta=eta, viewpoint=LinearRegression(), solver=solver)
    prediction = model.fit(X, y, sensitive_features=lstat).predict(X)
    guess = LinearRegression().fit(X, lstat).predict(X)
    rmse = definitions.rmse(y, prediction)
    f = definitions.gaussian(prediction, rmse)
    g = definitions.gaussian(guess, definitions.rmse(lstat, guess))
    return model, rmse, np.diag(definitions.ratios(f, g)).max() - 1


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("eta", HOUSING_RMSE)
def test_housing_optimum(eta, solver):
    model, rmse, achieved = fit_housing(eta, solver)
    assert rmse == pytest.approx(HOUSING_RMSE[eta], abs=1e-4)
    assert achieved <= eta + 1e-6
    assert model.eta_ == pytest.approx(achieved, abs=1e-8)
    assert model.result_.status == "converged"


def test_housing_unconstrained():
    assert fit_housing(100)[1:] == pytest.approx(HOUSING_UNCONSTRAINED, abs=1e-5)
