import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import CategoricalNB

from neutralcvx import InputError
from neutralcvx.baselines import (
    LipschitzClassifier,
    LogisticBaseline,
    NaiveBayesBaseline,
    PrejudiceRemover,
    TwoNaiveBayes,
    converged_logistic,
)
from neutralcvx.baselines._prejudice_remover import PrejudiceObjective
from tests.synthetic import make_data

DATA = make_data(n_rows=600)
X, Y, GROUPS = DATA.X, DATA.y, DATA.groups
QUARTILES = np.column_stack([pd.qcut(column, 4, labels=False) for column in X.T])
RIVALS = [
    LogisticBaseline(),
    NaiveBayesBaseline(),
    TwoNaiveBayes(),
    PrejudiceRemover(strength=5),
    LipschitzClassifier(parity=0.0, n_anchors=60, random_state=0),
]
each_rival = pytest.mark.parametrize("rival", RIVALS, ids=lambda rival: type(rival).__name__)


def fit(model, X=X, y=Y, groups=GROUPS):
    return clone(model).fit(X, y, sensitive_features=groups)


def proba(model, X=X, groups=GROUPS):
    return model.predict_proba(X, sensitive_features=groups)


def gap(decisions, groups=GROUPS):
    return decisions[groups == 1].mean() - decisions[groups == 0].mean()


@pytest.mark.parametrize("use_viewpoint", [True, False])
def test_plain_baselines_are_scikit_learn_with_or_without_the_viewpoint(use_viewpoint):
    wide = np.column_stack([X, GROUPS == 0, GROUPS == 1]) if use_viewpoint else X
    expected = LogisticRegression(tol=1e-10).fit(wide, Y).predict_proba(wide)
    found = proba(fit(LogisticBaseline(use_viewpoint=use_viewpoint)))
    np.testing.assert_allclose(found, expected, atol=1e-6)

    levels = np.column_stack([QUARTILES, GROUPS]) if use_viewpoint else QUARTILES
    expected = CategoricalNB().fit(levels, Y).predict_proba(levels)
    np.testing.assert_allclose(
        proba(fit(NaiveBayesBaseline(use_viewpoint=use_viewpoint))), expected
    )


def test_naive_bayes_keeps_lopsided_indicators_and_pools_rare_levels():
    mostly = (np.arange(600) >= 60).astype(int)
    model = NaiveBayesBaseline(use_viewpoint=False).fit(mostly[:, None], mostly)
    assert model.score(mostly[:, None], mostly) == 1

    towns = pd.DataFrame({"town": ["a"] * 300 + ["b"] * 290 + ["c"] * 6 + ["d"] * 4})
    model = NaiveBayesBaseline(use_viewpoint=False, min_frequency=11).fit(towns, Y)
    a, c, d, unseen = model.predict_proba(pd.DataFrame({"town": list("acdz")}))[:, 1]
    assert c == d == unseen != a


@pytest.mark.parametrize("groups", [GROUPS, 1 - GROUPS])
def test_two_naive_bayes_removes_the_gap_whichever_group_is_favoured(groups):
    before = gap(fit(NaiveBayesBaseline(), groups=groups).predict(X, sensitive_features=groups))
    model = fit(TwoNaiveBayes(), groups=groups)
    decisions = model.predict(X, sensitive_features=groups)
    assert abs(before) > 0.2
    assert model.favoured_ == int(gap(Y, groups) > 0)
    assert -0.03 < np.sign(before) * gap(decisions) <= 0
    assert decisions.mean() == pytest.approx(Y.mean(), abs=0.03)
    np.testing.assert_allclose(model.counts_.sum(axis=0), np.bincount(groups) + 2)


def test_two_naive_bayes_changes_only_the_prior_of_each_groups_model():
    model = fit(TwoNaiveBayes())
    for group, counts in enumerate(model.counts_.T):
        rows = group == GROUPS
        own = CategoricalNB(class_prior=counts / counts.sum()).fit(QUARTILES[rows], Y[rows])
        np.testing.assert_allclose(proba(model)[rows], own.predict_proba(QUARTILES[rows]))


def test_two_naive_bayes_keeps_counts_positive_and_reports_its_limit():
    tiny = (np.arange(600) < 8).astype(int)
    model = fit(TwoNaiveBayes(), y=Y * (1 - tiny), groups=tiny)
    assert model.n_iter_ > 0
    assert (model.counts_ > 0).all()
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        fit(TwoNaiveBayes(max_iter=1))


def prejudice_objective(flat, X, y, groups, strength, C):
    """Kamishima's objective, summed over rows and classes as he defines it."""
    weights = flat.reshape(groups.max() + 1, -1)
    p = expit((X * weights[groups, :-1]).sum(axis=1) + weights[groups, -1])
    f = np.column_stack([1 - p, p])
    given_group = pd.DataFrame(f).groupby(groups).transform("mean").to_numpy()
    prejudice = (f * np.log(given_group / f.mean(axis=0))).sum()
    loss = -np.log(f[np.arange(len(y)), y]).sum()
    return loss + strength * prejudice + (weights[:, :-1] ** 2).sum() / (2 * C)


@pytest.mark.parametrize(("n_groups", "strength"), [(2, 0), (2, 5), (3, 30)])
def test_prejudice_gradient_matches_finite_differences_of_the_definition(n_groups, strength):
    data = make_data(n_groups=n_groups)
    weights = np.random.default_rng(0).normal(size=(n_groups, 5))

    def defined(flat):
        return prejudice_objective(flat, data.X, data.y, data.groups, strength, 0.5) / len(data.y)

    value, gradient = PrejudiceObjective(data.X, data.y, data.groups, 0.5)(weights, strength)
    flat, steps = weights.ravel(), 1e-5 * np.eye(weights.size)
    differences = [(defined(flat + step) - defined(flat - step)) / 2e-5 for step in steps]
    assert value == pytest.approx(defined(flat), rel=1e-12)
    np.testing.assert_allclose(gradient.ravel(), differences, atol=1e-8)


def test_prejudice_remover_reaches_the_optimum_of_the_definition():
    model = fit(PrejudiceRemover(strength=10))
    arguments = (X, Y, GROUPS, 10, 1.0)
    best = optimize.minimize(prejudice_objective, np.zeros(10), args=arguments, method="BFGS")
    found = np.column_stack([model.coef_, model.intercept_]).ravel()
    assert prejudice_objective(found, *arguments) == pytest.approx(best.fun, abs=1e-6)
    assert model.objective_ == pytest.approx(best.fun, abs=1e-6)


def test_prejudice_remover_without_penalty_is_one_regression_for_each_group():
    model = fit(PrejudiceRemover(strength=0, C=0.1), X=X + 1e6)
    for group in (0, 1):
        own = converged_logistic(0.1).fit(X[group == GROUPS], Y[group == GROUPS])
        np.testing.assert_allclose(model.coef_[group], own.coef_[0], atol=1e-5)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        fit(PrejudiceRemover(strength=30, max_iter=1))


@pytest.mark.parametrize("distance", [None, cdist])
@pytest.mark.parametrize("parity", [None, 0.05])
def test_lipschitz_solves_the_program_over_all_pairs_and_holds_on_new_rows(distance, parity):
    scale = 0.3 if distance else 2.0
    model = fit(LipschitzClassifier(scale=scale, parity=parity, distance=distance, n_anchors=40))

    def risk(rows):
        return model.risk_model_.predict_proba(rows)[:, 1:]

    def allowed(rows, groups):
        gaps = cdist(rows, rows) if distance else cdist(risk(rows), risk(rows))
        return np.where((groups[:, None] == groups) | (parity is None), scale * gaps, 1)

    groups, n = model.anchor_groups_, len(model.anchors_)
    A = (np.eye(n)[:, None] - np.eye(n)).reshape(-1, n)
    b = allowed(model.anchors_, groups).ravel()
    if parity is not None:
        contrast = groups / groups.sum() - (1 - groups) / (1 - groups).sum()
        A, b = np.vstack([A, contrast, -contrast]), np.r_[b, parity, parity]
    cost = 1 - 2 * risk(model.anchors_)[:, 0]
    best = optimize.linprog(cost, A, b, bounds=(0, 1)).fun
    assert cost @ model.anchor_proba_ == pytest.approx(best, abs=1e-6)
    assert (A @ model.anchor_proba_ <= b + 1e-6).all()
    np.testing.assert_allclose(
        proba(model, model.anchors_, groups)[:, 1], model.anchor_proba_, atol=1e-6
    )

    p = proba(model)[:, 1]
    assert (np.abs(p[:, None] - p) <= allowed(X, GROUPS) + 1e-6).all()


def test_lipschitz_draws_its_decisions_and_its_parity_extends_beyond_the_anchors():
    model = fit(LipschitzClassifier(scale=1.0, parity=0.0, n_anchors=150, random_state=0))
    p = proba(model)[:, 1]
    row = np.abs(p - 0.3).argmin()
    many = model.predict(X[[row] * 4000], sensitive_features=GROUPS[[row] * 4000])
    assert many.mean() == pytest.approx(p[row], abs=0.03)
    assert abs(gap(p)) < 0.005 < 0.1 < abs(gap(Y))


@each_rival
def test_labels_of_any_type_give_the_same_fit_and_survive_pickling(rival):
    names, answers = np.array(["f", "m"])[GROUPS], np.array(["no", "yes"])
    plain, named = fit(rival), pickle.loads(pickle.dumps(fit(rival, y=answers[Y], groups=names)))
    expected = answers[plain.predict(X, sensitive_features=GROUPS)]
    np.testing.assert_array_equal(named.predict(X, sensitive_features=names), expected)
    men = GROUPS == 1
    np.testing.assert_allclose(proba(named, X[men], names[men]), proba(plain)[men])


@each_rival
def test_cross_validation_routes_the_groups(rival):
    expected = [
        fit(rival, X[train], Y[train], GROUPS[train]).score(
            X[test], Y[test], sensitive_features=GROUPS[test]
        )
        for train, test in KFold(2).split(X)
    ]
    with config_context(enable_metadata_routing=True):
        found = cross_val_score(rival, X, Y, cv=KFold(2), params={"sensitive_features": GROUPS})
    np.testing.assert_allclose(found, expected)


@each_rival
def test_bad_input_is_refused(rival):
    for arguments, parameter in [
        ({"groups": None}, "sensitive_features"),
        ({"groups": GROUPS[:-1]}, "sensitive_features"),
        ({"groups": np.zeros(600)}, "sensitive_features"),
        ({"groups": np.where(GROUPS, 1, np.nan)}, "sensitive_features"),
        ({"y": np.zeros(600)}, "y"),
    ]:
        with pytest.raises(InputError) as caught:
            fit(rival, **arguments)
        assert caught.value.parameter == parameter
    with pytest.raises(ValueError, match="NaN"):  # scikit-learn's own error
        fit(rival, X=np.where(X > 2, np.nan, X))
    with pytest.raises(InputError) as caught:
        proba(fit(rival), groups=np.where(np.isin(np.arange(600), [3, 7]), 9, GROUPS))
    assert (caught.value.parameter, list(caught.value.rows)) == ("sensitive_features", [3, 7])


@pytest.mark.parametrize(
    ("model", "arguments", "parameter"),
    [
        (TwoNaiveBayes(), {"groups": np.arange(600) % 3}, "sensitive_features"),
        (TwoNaiveBayes(alpha=0), {}, "alpha"),
        (PrejudiceRemover(), {"y": np.arange(600) % 3}, "y"),
        (PrejudiceRemover(strength=-1), {}, "strength"),
        (LipschitzClassifier(n_anchors=10**6), {}, "n_anchors"),
        (LipschitzClassifier(parity=2), {}, "parity"),
        (LipschitzClassifier(distance=lambda A, B: -cdist(A, B)), {}, "distance"),
    ],
)
def test_limits_are_named(model, arguments, parameter):
    with pytest.raises(InputError) as caught:
        fit(model, **arguments)
    assert caught.value.parameter == parameter
