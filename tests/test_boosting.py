"""Boosted trees: every bound recomputed from predictions, and LightGBM itself as the reference."""

import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, rel_entr, softmax
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from neutralcvx import FitWarning, Viewpoints, eta_path
from neutralcvx.datasets import load_adult, make_encoder
from tests import definitions, paper
from tests.blame import doubts, refuses
from tests.test_estimators import FROZEN


def people(n_rows=2000, n_classes=2, n_groups=2, seed=0):
    """X, y, the groups and their probabilities. Neither y nor the groups are linear in X."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, 5))
    shared = np.sin(2 * X[:, 0]) + X[:, 1] * (X[:, 2] > 0)
    G = softmax(np.outer(shared, np.linspace(-1, 1, n_groups)), axis=1)
    own = shared + X[:, 3] + np.abs(X[:, 4]) - 0.8
    noise = generator.gumbel(size=(n_rows, n_classes))
    y = (np.outer(own, np.linspace(-1, 1, n_classes)) + noise).argmax(axis=1)
    return X, y, generator.multinomial(1, G).argmax(axis=1), G


X, y, GROUPS, G = people()
OBSERVED = definitions.one_hot(GROUPS)
NEW = people(20_000, seed=1)


def boosted(**options):
    return paper.boosting(**{"n_estimators": 30} | options)


def plain(**options):
    return lightgbm.LGBMClassifier(**{"n_estimators": 30, "verbose": -1, "n_jobs": 1} | options)


def achieved(outcome, memberships, weight=None):
    return np.nanmax(definitions.ratios(outcome, memberships, weight)) - 1


def outcome(model, X):
    if model.constrain == "decisions":
        return (model.predict(X)[:, None] == model.classes_).astype(float)
    return model.predict_proba(X)


def table():
    """Text, categories, ordered categories, gaps, and names that LightGBM would refuse."""
    frame = pd.DataFrame(X, columns=["a b", "a,b", "c", "d", "e"]).mask(X > 1.7)
    frame["a b"] = pd.cut(X[:, 0], 6, labels=[*"uvwxyz"]).astype(str)
    frame["c"] = pd.Categorical(np.where(X[:, 2] > 0, 7, 3))
    frame["e"] = pd.cut(X[:, 4], 4, labels=["low", "middle", "high", "top"])
    return frame


@pytest.mark.filterwarnings("ignore:.*every model is neutral", "ignore:LightGBM made no split")
@parametrize_with_checks([paper.boosting(viewpoint=FROZEN, n_estimators=20)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:The bounds hold on the training rows, but")
@pytest.mark.parametrize("cross_fit", [True, False])
@pytest.mark.parametrize("constrain", ["probabilities", "decisions"])
@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (2, 5), (3, 3)])
def test_the_bound_holds_and_the_booster_is_the_model(n_classes, n_groups, constrain, cross_fit):
    X, y, groups, _ = people(1500, n_classes, n_groups)
    weight, observed = np.arange(1500) % 4 / 2, definitions.one_hot(groups)
    model = boosted(eta=0.08, constrain=constrain, cross_fit=cross_fit)
    model.fit(X, y, weight, sensitive_features=groups)
    assert achieved(plain().fit(X, y, weight).predict_proba(X), observed, weight) > 0.15
    found = achieved(outcome(model, X), observed, weight)
    assert found <= 0.08 + 1e-6
    assert model.result_.converged
    assert [model.eta_, model.result_.eta] == pytest.approx([found, found], abs=1e-7)
    assert model.measure_eta(X, weight, sensitive_features=groups) == pytest.approx(found)
    if constrain == "probabilities" and not cross_fit:
        assert found == pytest.approx(0.08, abs=1e-6)
    assert model.score(X, y) > np.bincount(y).max() / len(y) + 0.1

    served = lightgbm.Booster(model_str=model.booster_.model_to_string())
    assert np.array_equal(served.predict(X, raw_score=True), model.decision_function(X))
    proba = model.predict_proba(X)
    assert served.predict(X) == pytest.approx(proba[:, 1] if n_classes == 2 else proba)
    shap = served.predict(X[:20], pred_contrib=True).reshape(20, -1, 6).sum(axis=2)
    assert shap.squeeze() == pytest.approx(model.decision_function(X[:20]))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_with_the_bound_inactive_it_is_plain_lightgbm(n_classes):
    X, y, groups, _ = people(n_classes=n_classes)
    settings = {"num_leaves": 7, "min_child_samples": 5, "colsample_bytree": 0.6}
    model = boosted(eta=5, params=settings, random_state=3).fit(X, y, sensitive_features=groups)
    expected = plain(**settings, random_state=3).fit(X, y)
    assert model.predict_proba(NEW[0]) == pytest.approx(expected.predict_proba(NEW[0]), abs=1e-6)
    assert model.booster_.num_trees() == expected.booster_.num_trees()
    assert model.result_.objective == pytest.approx(log_loss(y, expected.predict_proba(X)))


def test_the_objective_is_the_plain_loss_plus_the_divergence():
    model = boosted(cross_fit=False).fit(X, y, sensitive_proba=G)
    p, f = plain().fit(X, y).predict_proba(X), model.predict_proba(X)
    expected = log_loss(y, p) + rel_entr(p, f).sum(axis=1).mean()
    assert model.result_.objective == pytest.approx(expected, abs=2e-3)  # the rest is the ridge's
    assert model.result_.objective >= expected
    assert len(model.binding_) == len(model.result_.multipliers) > 0


@pytest.mark.parametrize("constrain", ["probabilities", "decisions"])
def test_four_fifths_at_a_budget_and_a_floor(constrain):
    model = boosted(eta=np.inf, min_impact_ratio=0.8, selection_rate=0.3, constrain=constrain)
    selected = outcome(model.fit(X, y, sensitive_features=GROUPS), X)[:, 1]
    rates = [selected[group == GROUPS].mean() for group in (0, 1)]
    assert min(rates) / max(rates) >= 0.8 - 1e-6
    assert selected.mean() == pytest.approx(0.3, abs=1e-6 if constrain[0] == "p" else 1e-3)
    model = boosted(eta=np.inf, min_ratio=0.95, constrain=constrain)
    model.fit(X, y, sensitive_features=GROUPS)
    assert definitions.ratios(outcome(model, X), OBSERVED).min() >= 0.95 - 1e-6


def test_bounds_within_true_classes_and_other_strata():
    job = X[:, 3] > 0
    model = boosted(eta=0.02, conditional_on="target")
    f = model.fit(X, y, sensitive_features=GROUPS, control_features=job).predict_proba(X)
    strata = [(y == k) & (job == j) for k in (0, 1) for j in (0, 1)]
    assert max(achieved(f[rows], OBSERVED[rows]) for rows in strata) <= 0.02 + 1e-6
    assert model.score(*NEW[:2]) > 0.65


def test_every_kind_of_viewpoint():
    known = np.where(np.arange(len(y)) % 3, None, GROUPS)
    both = pd.DataFrame({"group": GROUPS, "age": X[:, 1] + X[:, 3]})
    several = Viewpoints([("group", None, "group"), ("age", LinearRegression(), "age")])
    for options, given in [
        ({"viewpoint": plain(n_estimators=10)}, {"sensitive_features": GROUPS}),
        ({"viewpoint": LogisticRegression()}, {"sensitive_features": known}),
        ({"viewpoint": FrozenEstimator(plain().fit(*NEW[::2]))}, {}),
        ({}, {"sensitive_features": known, "sensitive_proba": G}),
        ({"proxy_estimator": "both"}, {"sensitive_proba": G}),
        ({"viewpoint": several, "viewpoint_noise": 2.0}, {"sensitive_features": both}),
    ]:
        loose, model = (boosted(eta=eta, **options).fit(X, y, **given) for eta in (9, 0.03))
        given = {"sensitive_proba": G} if "sensitive_proba" in given else given
        assert model.measure_eta(X, **given) <= 0.03 + 1e-6 < loose.measure_eta(X, **given)
        assert model.score(*NEW[:2]) > 0.6


@pytest.mark.parametrize("constrain", ["probabilities", "decisions"])
def test_confidence_carries_the_bound_to_new_rows(constrain):
    X, y, groups, _ = people(8000, seed=2)
    model = boosted(eta=0.12, confidence=0.95, constrain=constrain)
    model.fit(X, y, sensitive_features=groups)
    assert not model.guarantee_.is_constant
    assert 0.02 < achieved(outcome(model, NEW[0]), NEW[3]) < 0.12
    assert model.score(*NEW[:2]) > 0.7


def test_cross_fitting_holds_down_the_overfit_of_a_small_group():
    def optimism(seed, cross_fit):
        """How far the group's ratio in the population lies above the bound."""
        X, y, _, G = people(3000, seed=seed)
        small = np.random.default_rng(seed).random(len(y)) < G[:, 1] / 6
        model = boosted(cross_fit=cross_fit).fit(X, y, sensitive_features=small)
        assert model.cross_fitted_eta_ > 0.049 if cross_fit else np.isnan(model.cross_fitted_eta_)
        selected = model.predict_proba(NEW[0])[:, 1]
        return np.average(selected, weights=NEW[3][:, 1]) / selected.mean() - 1.05

    crossed, naive = ([optimism(seed, on) for seed in range(2, 10)] for on in (True, False))
    assert abs(np.mean(crossed)) < 0.025 < 0.05 < np.mean(naive)


def test_a_bound_that_holds_only_on_the_training_rows_is_said_to():
    X, y, groups, _ = people(600, 3, 5)
    with pytest.warns(FitWarning, match="not seen"):
        model = boosted(eta=0.05, constrain="decisions").fit(
            X, y, np.arange(600) % 4 / 2, sensitive_features=groups
        )
    assert model.eta_ <= 0.05 + 1e-6 < 0.08 < model.cross_fitted_eta_


@pytest.mark.parametrize("eta", [0.1, 0.05])
def test_adult_beats_the_linear_model_and_keeps_its_bound_on_the_test_file(eta):
    train, test = load_adult(subset="train"), load_adult()
    given, encoder = {"sensitive_features": train.sensitive_features}, make_encoder()
    model = boosted(eta=eta, n_estimators=100).fit(train.data, train.target, **given)
    linear = paper.classifier(eta=eta)
    linear.fit(encoder.fit_transform(train.data), train.target, **given)
    sex = definitions.one_hot(test.sensitive_features.to_numpy())
    assert achieved(model.predict_proba(test.data), sex) == pytest.approx(eta, abs=0.015)
    rival = linear.score(encoder.transform(test.data), test.target)
    assert model.score(test.data, test.target) >= rival + 0.018


def test_categories_text_and_gaps_serve_as_in_lightgbm():
    frame = table()
    model = boosted().fit(frame, np.array(["no", "yes"])[y], sensitive_features=GROUPS)
    assert achieved(model.predict_proba(frame), OBSERVED) <= 0.05 + 1e-6
    later = frame[::-1].head(50).copy()
    later["a b"] = later["a b"].replace({"w": "new", "x": None})
    later["c"] = later["c"].cat.reorder_categories([7, 3])
    served = pickle.loads(pickle.dumps(model)).booster_
    expected = served.predict(later.astype({"a b": "category"}), raw_score=True)
    assert np.array_equal(model.decision_function(later), expected)
    polars = pl.from_pandas(frame.astype({"c": int}))
    assert np.array_equal(model.predict(polars), model.predict(frame))
    with refuses("X", "'d'"):
        model.predict(frame.assign(d="text"))


def test_columns_that_would_be_misread_are_named():
    frame, given = table().assign(f=(X[:, 3] > 0).astype(int).astype(str)), {"sensitive_proba": G}
    model = boosted().fit(frame, y, **given)
    with refuses("X", "DataFrame"):
        model.predict(np.zeros((3, 6)))
    with refuses("init_model", "DataFrame"):
        boosted(init_model=model.booster_).fit(np.zeros((len(y), 6)), y, **given)
    with refuses("X", "'f'.*'0', '1'"):
        model.predict(frame.astype({"f": int})[:1])
    with doubts("X", "'f'"):
        model.predict(frame.assign(f=frame["f"] + ".0"))
    named = frame.assign(id=frame.index.astype(str))
    with refuses("X", "'id'.*2,000"):
        boosted().fit(named, y, **given)
    assert boosted(categorical_feature=["id"]).fit(named, y, **given).score(named, y) > 0.65
    with refuses("monotone_constraints", "'f'"):
        boosted(monotone_constraints={"f": 1}).fit(frame, y, **given)
    boxed = frame.assign(d=frame["d"].astype(object).where(frame["d"].notna(), pd.NA))
    assert np.array_equal(boosted().fit(boxed, y, **given).predict(boxed), model.predict(frame))


def test_trees_that_cannot_split_still_meet_a_rate_and_say_so():
    with doubts("X", "split"):
        model = boosted(selection_rate=0.2).fit(0 * X, y, sensitive_proba=G)
    assert model.predict_proba(X)[:, 1] == pytest.approx(0.2, abs=1e-6)


def test_a_users_booster_keeps_its_interactions_and_a_reversed_one_is_refused():
    theirs = plain(interaction_constraints=[[0, 1], [2, 3, 4]]).fit(X, y).booster_
    model = boosted(init_model=theirs).fit(X, y, sensitive_proba=G)
    first, second = (np.c_[X[:, :2], X[::step, 2:]] for step in (1, -1))
    scores = [model.decision_function(rows) for rows in (first, second, first[::-1], second[::-1])]
    assert model.booster_.num_trees() > theirs.num_trees()
    assert scores[0] + scores[2] == pytest.approx(scores[1] + scores[3])
    with refuses("init_model", "chance"):
        boosted(init_model=theirs, eta=5).fit(X, 1 - y, sensitive_proba=G)
    for seed in range(5):  # labels that it cannot predict are no sign of another order
        noise = np.random.default_rng(seed).permutation(y[:100])
        boosted(init_model=theirs, eta=5).fit(X[:100], noise, sensitive_proba=G[:100])


def test_sparse_rows_declared_categories_and_rows_without_weight():
    codes = np.c_[np.digitize(X[:, 0], [-1, -0.3, 0.3, 1]), X[:, 1:]]
    options = {"categorical_feature": [0], "cross_fit": False}
    expected = boosted(**options).fit(codes[:1500], y[:1500], sensitive_proba=G[:1500])
    model = boosted(**options)
    model.fit(sparse.csr_array(codes), y, 1.0 * (np.arange(2000) < 1500), sensitive_proba=G)
    assert model.predict_proba(codes) == pytest.approx(expected.predict_proba(codes), abs=1e-5)
    assert model.booster_.dump_model()["feature_infos"]["Column_0"]["values"]


def steps_along(model, column):
    """The changes of the raw scores of 100 rows, as one column rises."""
    grid = np.repeat(X[:100, None], 40, axis=1)
    grid[:, :, column] = np.linspace(-3, 3, 40)
    return np.diff(model.decision_function(grid.reshape(-1, 5)).reshape(100, 40, -1), axis=1)


@pytest.mark.filterwarnings("ignore:The bounds hold on the training rows, but")
@pytest.mark.filterwarnings("ignore:To meet the bounds, no row gets the classes")
@pytest.mark.parametrize("constrain", ["probabilities", "decisions"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_monotone_constraints_survive_the_corrections(n_classes, constrain):
    X, y, groups, _ = people(n_classes=n_classes)
    free, model = (
        boosted(constrain=constrain, monotone_constraints=slopes) for slopes in (None, {1: 1, 3: 1})
    )
    for one in free, model:
        one.fit(X, y, sensitive_features=groups)
    assert achieved(outcome(model, X), definitions.one_hot(groups)) <= 0.05 + 1e-6
    assert steps_along(free, 1).min() < -0.01
    assert min(steps_along(model, column).min() for column in (1, 3)) >= -1e-12


def test_a_users_model_is_changed_as_little_as_the_bound_allows():
    theirs = plain(monotone_constraints=[0, 0, 0, 1, 0]).fit(*NEW[:2])
    text, p = theirs.booster_.model_to_string(), theirs.predict_proba(X)
    same = boosted(init_model=theirs, eta=5).fit(X, y, sensitive_proba=G)
    assert same.predict_proba(X) == pytest.approx(p, abs=1e-6)
    model = clone(boosted(init_model=theirs.booster_, cross_fit=False)).fit(X, y, sensitive_proba=G)
    f = model.predict_proba(X)
    assert achieved(f, G) == pytest.approx(0.05, abs=1e-6)
    assert steps_along(model, 3).min() >= -1e-12
    assert theirs.booster_.model_to_string() == text

    # The least possible change, with a free probability for every row.
    k, v = np.unravel_index(definitions.ratios(f, G).argmax(), (2, 2))
    a, grid = G[:, v] / G[:, v].mean() - 1.05, expit(np.linspace(-9, 9, 2000))
    divergence = rel_entr(p[:, [k]], grid) + rel_entr(1 - p[:, [k]], 1 - grid)
    least = max(
        (divergence + multiplier * a[:, None] * grid).min(axis=1).mean()
        for multiplier in np.arange(1, 3, 0.2)
    )
    assert least < rel_entr(p, f).sum(axis=1).mean() < 1.25 * least


def test_a_users_model_keeps_its_own_codes_for_categories():
    frame = table().set_axis([*"abcde"], axis=1).astype({"a": "category"})
    theirs = plain().fit(frame, y)
    other = frame.assign(a=frame["a"].cat.reorder_categories([*"zyxwvu"]))
    same = boosted(init_model=FrozenEstimator(theirs), eta=5).fit(other, y, sensitive_proba=G)
    assert same.predict_proba(other) == pytest.approx(theirs.predict_proba(frame), abs=1e-9)
    model = boosted(init_model=theirs).fit(other, y, sensitive_proba=G)
    assert model.booster_.predict(frame) == pytest.approx(model.predict_proba(other)[:, 1])
    with refuses("init_model", "columns"):
        boosted(init_model=theirs).fit(frame[[*"adcbe"]], y, sensitive_proba=G)


def test_a_path_and_a_search_give_what_single_fits_do():
    path = eta_path(boosted(), X, y, etas=[0.02, 0.1], sensitive_proba=G)
    single = boosted(eta=0.02).fit(X, y, sensitive_proba=G)
    assert np.array_equal(path[0].predict_proba(X), single.predict_proba(X))
    assert path[0].eta_ < 0.03 < path[1].eta_
    search = GridSearchCV(boosted(), {"eta": [0.01, 1]}, cv=2).fit(X, y, sensitive_proba=G)
    assert search.best_params_ == {"eta": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cross_fit": "no"}, "cross_fit must be True or False"),
        ({"n_estimators": 0}, "n_estimators"),
        ({"monotone_constraints": [1, 0]}, "each of the 5 columns"),
        ({"monotone_constraints": {"age": 1}}, "column 'age', which X does not have"),
        ({"categorical_feature": [5]}, "column 5, which X does not have"),
        ({"init_model": plain()}, "init_model is not fitted"),
        ({"init_model": LogisticRegression()}, "must be a lightgbm.Booster"),
        ({"init_model": plain(objective="cross_entropy").fit(X, y)}, "'cross_entropy'"),
        ({"init_model": plain(linear_tree=True).fit(X, y)}, "linear_tree"),
        ({"init_model": plain().fit(X, y), "categorical_feature": [1]}, "Column 1 is a number to"),
        ({"init_model": plain().fit(X, y + 1)}, r"classes \[1, 2\]"),
        ({"init_model": plain().fit(X[:, :3], y)}, "init_model has the columns"),
        ({"init_model": plain().fit(X, y), "monotone_constraints": {0: 1}}, "was not fitted with"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        boosted(**options).fit(X, y, sensitive_proba=G)


def test_everything_else_runs_without_lightgbm():
    program = """
import sys
sys.modules["lightgbm"] = None
import neutralcvx, neutralcvx.cli, neutralcvx.report, neutralcvx.studies, neutralcvx.tables
given = dict(X=[[0], [1], [2], [3]], y=[0, 1, 0, 1], sensitive_features=[0, 0, 1, 1])
neutralcvx.NeutralLogisticRegression(constrain='probabilities').fit(**given)
neutralcvx.NeutralBoostingClassifier().fit(**given)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stderr.endswith('run: pip install ".[boosting]"\n')
