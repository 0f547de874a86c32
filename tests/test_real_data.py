"""Real data sets with no hand-tuning, checked against the definition."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression

from neutralcvx import (
    NeutralPostProcessor,
    Viewpoints,
)
from neutralcvx.datasets import load_adult, make_encoder
from tests import definitions, paper
from tests.reference import data_file, dutch_census


def check_active_and_useful(model, ratios, baseline):
    assert model.result_.status == "converged"
    assert ratios.max() - 1 == pytest.approx(model.eta, abs=1e-6)
    assert model.result_.objective < baseline


@pytest.mark.parametrize("eta", [3.0, 0.5])
def test_crime_against_a_continuous_viewpoint(eta):
    frame = pd.read_csv(data_file("communities.csv.gz"), na_values="?").iloc[:, 5:].dropna(axis=1)
    y, share = frame.pop("ViolentCrimesPerPop"), frame.pop("racepctblack")
    model = paper.regressor(eta=eta, viewpoint=LinearRegression())
    model.fit(frame, y, sensitive_features=share)
    prediction, guess = model.predict(frame), model.viewpoint_.predict(frame)
    f = definitions.gaussian(prediction, definitions.rmse(y, prediction))
    g = definitions.gaussian(guess, definitions.rmse(share, guess))
    check_active_and_useful(model, definitions.ratios(f, g).diagonal(), 0.5)


@pytest.mark.parametrize("eta", [0.1, 0.02])
def test_grades_against_sex(eta):
    frame = pd.read_csv(data_file("student-por.csv"), sep=";")
    y, sex = frame.pop("G3"), frame.pop("sex")
    X = make_encoder().fit_transform(frame)
    model = paper.regressor(eta=eta).fit(X, y, sensitive_features=sex)
    f = definitions.gaussian(model.predict(X), definitions.rmse(y, model.predict(X)))
    check_active_and_useful(model, definitions.ratios(f, definitions.one_hot(sex)), 0.5)


@pytest.mark.parametrize("eta", [0.5, pytest.param(0.05, marks=pytest.mark.slow)])
def test_subscriptions_against_age(eta):
    frame = pd.read_csv(data_file("bank-additional-full.csv.gz"), sep=";")
    y, age = frame.pop("y"), frame.pop("age")
    X = make_encoder().fit_transform(frame)
    model = paper.classifier(eta=eta, viewpoint=LinearRegression())
    model.fit(X, y, sensitive_features=age)
    guess = model.viewpoint_.predict(X)
    # All 41,188 points would be too many for brute force: a spread of them, and those that bind.
    points = np.r_[np.quantile(guess, np.linspace(0, 1, 200)), model.binding_["value"]]
    g = definitions.gaussian(guess, definitions.rmse(age, guess), at=points.astype(float))
    ratios = definitions.ratios(model.predict_proba(X), g)
    check_active_and_useful(model, ratios, definitions.entropy(y))


@pytest.mark.parametrize("eta", [0.05, pytest.param(0.0, marks=pytest.mark.slow)])
def test_readmission_against_race_and_gender(eta):
    frame = pd.read_csv(data_file("diabetic_data.csv.gz"), keep_default_na=False)
    y, people = frame.pop("readmitted"), frame[["race", "gender"]]
    counts = [name for name in frame if name.startswith(("num", "time"))]
    X = make_encoder().fit_transform(frame[[*counts, "age", "insulin", "A1Cresult", "payer_code"]])
    both = Viewpoints([("race", None, "race"), ("gender", None, "gender")])
    model = paper.classifier(eta=eta, viewpoint=both).fit(X, y, sensitive_features=people)
    groups = np.hstack([definitions.one_hot(people[name]) for name in people])
    ratios = definitions.ratios(model.predict_proba(X), groups)
    check_active_and_useful(model, ratios, definitions.entropy(y))


@cache
def classified(name):
    """X, y as numbers, the groups, and a control feature."""
    if name == "diabetes":
        frame = pd.read_csv(data_file("diabetic_data.csv.gz"), keep_default_na=False)
        counts = [column for column in frame if column.startswith(("num", "time"))]
        inputs, y = frame[[*counts, "age", "insulin", "payer_code"]], frame["readmitted"]
        groups, control = frame["race"] == "Caucasian", frame["gender"] == "Male"
    else:
        data = load_adult() if name == "adult" else dutch_census()
        inputs, y, groups = data.data, data.target, data.sensitive_features
        control = data.frame["age"].astype(int) > data.frame["age"].astype(int).median()
    return make_encoder().fit_transform(inputs), pd.factorize(y, sort=True)[0], groups, control


@pytest.mark.filterwarnings("ignore:.*(as if by lot|Tied rows|no row gets the classes)")
@pytest.mark.parametrize("kind", ["probabilities", "decisions", "rule"])
@pytest.mark.parametrize(
    "options",
    [
        {"eta": np.inf, "min_impact_ratio": 0.95, "selection_rate": 0.3},
        {"eta": 0.05, "conditional_on": "target"},
        {"eta": 0.01, "conditional_on": "positive"},
        {"eta": 0.05, "min_impact_ratio": 0.95, "control": True},
    ],
    ids=["budget", "odds", "opportunity", "control"],
)
@pytest.mark.parametrize(
    "name", ["adult", *(pytest.param(x, marks=pytest.mark.slow) for x in ("dutch", "diabetes"))]
)
@pytest.mark.slow
def test_the_bounds_that_people_are_held_to(name, options, kind):
    (X, y, groups, control), options = classified(name), options | {"pos_label": 1}
    control = control if options.pop("control", False) else None
    given = {"sensitive_features": groups, "control_features": control}
    if kind == "rule":
        base = FrozenEstimator(LogisticRegression(solver="newton-cholesky").fit(X, y))
        y_pred = NeutralPostProcessor(base, **options).fit(X, y, **given).predict(X, **given)
    else:
        model = paper.classifier(constrain=kind, **options).fit(X, y, **given)
        y_pred = model.predict(X)
        assert model.result_.status == "converged"
    f = model.predict_proba(X) if kind == "probabilities" else np.eye(y.max() + 1)[y_pred]
    margins = definitions.margins(f, definitions.one_hot(groups), y, None, control, **options)
    assert margins.min() >= -1e-6
    assert (
        np.mean(y_pred == y)
        > np.bincount(y_pred, minlength=y.max() + 1) @ np.bincount(y) / len(y) ** 2 + 0.03
    )
    if "selection_rate" in options:
        leeway = 1e-6 if kind == "probabilities" else 1 / len(y)
        assert f[:, 1].mean() == pytest.approx(0.3, abs=leeway)
