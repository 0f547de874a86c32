"""Fits that meet their bounds in a useless way say so, and sound ones do not."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from neutralcvx import (
    NeutralLinearRegression,
    NeutralLogisticRegression,
    NeutralPostProcessor,
    SideEffectWarning,
)
from tests import paper

RANDOM = np.random.default_rng(0)
X, NOISE, CHANCE = (
    RANDOM.normal(size=(4000, 3)),
    RANDOM.logistic(size=4000),
    RANDOM.normal(size=4000),
)


def remarks(model, inputs, y, groups):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(inputs, y, sensitive_features=groups)
    return " ".join(str(one.message) for one in caught if one.category is SideEffectWarning)


@pytest.mark.parametrize(
    "model",
    [
        NeutralLogisticRegression(),
        NeutralLogisticRegression(constrain="decisions"),
        NeutralPostProcessor(LogisticRegression()),
        NeutralLinearRegression(eta=0.5),
    ],
)
def test_a_sound_fit_gets_no_remark(model):
    score = X @ [0.7, 2, 2] + NOISE
    y = score if isinstance(model, NeutralLinearRegression) else score > 0
    assert remarks(model, X, y, X[:, 0] + CHANCE > 0) == ""


@pytest.mark.parametrize("constrain", ["probabilities", "both"])
def test_a_coefficient_that_changed_sign_is_named(constrain):
    frame = pd.DataFrame(X, columns=["income", "savings", "other"])
    y, groups = X @ [1, 2, 1] + NOISE > 0, X @ [1, 1, 0] + CHANCE > 0
    model = NeutralLogisticRegression(eta=0.02, constrain=constrain)
    assert "column 'income' has changed sign" in remarks(model, frame, y, groups)
    assert model.coef_[0, 0] < 0 < LogisticRegression().fit(X, y).coef_[0, 0]
    model.set_params(coef_constraints=lambda coef: [coef >= 0])
    assert "changed sign" not in remarks(model, frame, y, groups)


def test_nearly_nobody_selected():
    y, groups = X @ [2, 0.3, 0] - 1 + NOISE > 0, X[:, 0] + CHANCE > 0
    model = NeutralLogisticRegression(eta=0.05)
    found = remarks(model, X, y, groups)
    assert f"predicted to be True: about {model.predict(X).sum()} of 4,000" in found
    assert f"against {LogisticRegression().fit(X, y).predict(X).mean():.0%}" in found


def test_nearly_nobody_selected_by_the_post_processor():
    y, groups = 3 * X[:, 0] - 3 + NOISE > 0, X[:, 0] > 0.8
    assert "Nearly nobody" in remarks(NeutralPostProcessor(LogisticRegression()), X, y, groups)


@pytest.mark.parametrize(
    ("constrain", "words"),
    [
        ("probabilities", "at group 'tiny', rests on about 12 of 4,000 rows"),
        ("both", "small groups 'tiny' cost"),
        ("decisions", "small groups 'tiny' cost"),
    ],
)
def test_a_handful_of_people_who_decide_the_fit(constrain, words):
    y, groups = X @ [2, 2, 0] + NOISE > 0, np.where(CHANCE > 0, "a", "b").astype(object)
    groups[np.flatnonzero(X[:, 0] > 1)[:12]] = "tiny"
    found = remarks(NeutralLogisticRegression(eta=0.1, constrain=constrain), X, y, groups)
    assert words in found
    assert "add their columns of sensitive_proba together" in found


def test_a_tiny_group_that_costs_nothing_is_not_blamed():
    y, groups = X @ [2, 2, 0] + NOISE > 0, np.where(X[:, 0] > 0, "a", "b").astype(object)
    groups[:40] = "tiny"
    assert "tiny" not in remarks(NeutralLogisticRegression(eta=0.2), X, y, groups)


def test_an_outlier_who_decides_a_regression():
    inputs, groups = X.copy(), CHANCE > 1
    inputs[7, 0], groups[7] = 12, True
    found = remarks(paper.regressor(eta=1), inputs, inputs @ [1, 1, 0] + NOISE / 2, groups)
    assert "at row 7, rests on about" in found


@pytest.mark.parametrize("is_regression", [False, True])
def test_neutrality_by_mere_shrinkage(is_regression):
    score, groups = 2 * X[:, 0] + NOISE, X[:, 0] + 3 * CHANCE > 0
    model = paper.regressor(eta=0.15) if is_regression else paper.classifier(eta=0.07)
    found = remarks(model, X[:, :1], score if is_regression else score > 0, groups)
    plain = (
        LinearRegression().fit(X[:, :1], score)
        if is_regression
        else LogisticRegression().fit(X[:, :1], score > 0)
    )
    assert f"shrinking the predictions, to {(model.coef_ / plain.coef_).item():.0%} of" in found
    assert f"still {np.corrcoef(X[:, 0], groups)[0, 1]:.2f}" in found


def test_a_rate_on_probabilities_that_leaves_predict_with_nobody():
    model = paper.classifier(eta=np.inf, selection_rate=0.05)
    assert 'not constrain="probabilities"' in remarks(model, X, X[:, 1] + NOISE > 0, X[:, 0] > 0)


@pytest.mark.parametrize("constrain", ["probabilities", "decisions"])
def test_what_the_users_own_constraints_do_is_no_side_effect(constrain):
    model = NeutralLogisticRegression(
        constrain=constrain, eta=0.1, coef_constraints=lambda coef: [coef[0, 2] <= -0.3]
    )
    assert remarks(model, X, X @ [1, 2, 1] + NOISE > 0, X[:, 0] + CHANCE > 0) == ""


def test_a_caveat_on_the_rate_hides_no_side_effect():
    model = NeutralLogisticRegression(constrain="decisions", eta=0.05, selection_rate=0.35)
    inputs, y, groups = X.round(), X @ [1, 2, 1] + NOISE > 0, X @ [1, 1, 0] + CHANCE > 0
    assert "changed sign" in remarks(model, inputs, y, groups)
    assert "selection rate" in model.result_.details["caveat"]
