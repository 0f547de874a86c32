"""The estimators as scikit-learn users meet them."""

import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from neutralcvx import NeutralLinearRegression, NeutralLogisticRegression, Viewpoints, eta_path
from neutralcvx.baselines._logistic import converged_logistic
from neutralcvx.metrics import neutrality_scorer
from neutralcvx.solvers import SCP
from tests import definitions, paper
from tests.synthetic import make_data

DATA = make_data()
X, y, G = DATA.X, DATA.y, DATA.G


class AnyWidth(ClassifierMixin, BaseEstimator):
    """A viewpoint model that takes whatever the estimator checks feed it."""

    def fit(self, X=None, y=None):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        first = (X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float))[:, 0]
        p = 0.5 + 0.1 * np.sin(np.nan_to_num(first))
        return np.c_[1 - p, p]


FROZEN = FrozenEstimator(AnyWidth().fit())


# At a lower η, neutral decisions are less accurate on the checks' few rows than those need.
@pytest.mark.filterwarnings("ignore:.*every model is neutral", "ignore:Every row gets the same")
@parametrize_with_checks(
    [
        NeutralLogisticRegression(viewpoint=FROZEN, eta=0.13),
        paper.classifier(viewpoint=FROZEN),
        NeutralLinearRegression(viewpoint=FROZEN, eta=0.3),
        paper.regressor(viewpoint=FROZEN),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("C", [0.01, 1.0])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_inactive_constraint_gives_logistic_regression(n_classes, C):
    data, weight = make_data(n_classes=n_classes), np.linspace(0.2, 3, 400)
    expected = (
        converged_logistic(C)
        .set_params(solver="newton-cg", tol=1e-12)
        .fit(data.X + 2, data.y, weight)
    )
    model = NeutralLogisticRegression(eta=10, C=C).fit(
        data.X + 2, data.y, weight, sensitive_proba=data.G
    )
    assert model.coef_ == pytest.approx(expected.coef_, abs=1e-6)
    assert model.intercept_ == pytest.approx(expected.intercept_, abs=1e-6)
    for method in ("decision_function", "predict_proba", "predict_log_proba", "predict"):
        assert getattr(model, method)(X) == pytest.approx(getattr(expected, method)(X), abs=1e-5)
    assert model.binding_.empty


@pytest.mark.parametrize("alpha", [0.0, 30.0])
def test_inactive_constraint_gives_ridge_regression(alpha):
    weight = np.linspace(0.2, 3, 400)
    expected = Ridge(alpha=alpha).fit(X + 2, DATA.score, weight)
    model = NeutralLinearRegression(eta=100, alpha=alpha).fit(
        X + 2, DATA.score, weight, sensitive_proba=G
    )
    assert model.coef_ == pytest.approx(expected.coef_, abs=1e-8)
    assert model.intercept_ == pytest.approx(expected.intercept_, abs=1e-8)


def test_the_four_ways_to_give_the_viewpoint_agree():
    def coef(viewpoint=None, weight=None, **given):
        return paper.classifier(viewpoint=viewpoint).fit(X, y, weight, **given).coef_

    assert coef(sensitive_features=DATA.groups) == pytest.approx(
        coef(sensitive_proba=definitions.one_hot(DATA.groups))
    )
    weight = np.linspace(0.1, 3, 400)
    g = LogisticRegression().fit(X, DATA.groups, weight)
    expected = coef(None, weight, sensitive_proba=g.predict_proba(X))
    assert coef(FrozenEstimator(g), weight) == pytest.approx(expected)
    assert coef(LogisticRegression(), weight, sensitive_features=DATA.groups) == pytest.approx(
        expected
    )
    pipeline = make_pipeline(StandardScaler(with_mean=False, with_std=False), LogisticRegression())
    assert coef(pipeline, weight, sensitive_features=DATA.groups) == pytest.approx(expected)


def test_a_learnt_viewpoint_model_predicts_the_users_labels():
    sex = np.array(["Female", "Male"])[DATA.groups]
    model = paper.classifier(viewpoint=LogisticRegression()).fit(X, y, sensitive_features=sex)
    assert list(model.viewpoint_.classes_) == ["Female", "Male"]
    assert set(model.binding_["value"]) <= {"Female", "Male"}


def test_several_viewpoints_are_each_bounded():
    table = pd.DataFrame({"sex": DATA.groups, "region": X[:, 3] > 0, "age": DATA.age})
    viewpoint = Viewpoints([("group", None, ["sex", "region"]), ("age", Ridge(), "age")])
    model = paper.classifier(eta=0.2, viewpoint=viewpoint).set_params(viewpoint__age__alpha=7.0)
    model = clone(model).fit(X, y, sensitive_features=table)

    guess, f = Ridge(alpha=7.0).fit(X, DATA.age).predict(X), model.predict_proba(X)
    by_age = definitions.ratios(f, definitions.gaussian(guess, definitions.rmse(DATA.age, guess)))
    by_cell = definitions.ratios(f, definitions.one_hot(2 * table["sex"] + table["region"]))
    assert [by_age.max(), by_cell.max()] == pytest.approx([1.2, 1.2], abs=1e-6)
    assert set(model.binding_["viewpoint"]) == {"group", "age"}
    assert model.measure_eta(X, sensitive_features=table) == pytest.approx(model.eta_)
    for _, point in model.binding_[model.binding_["viewpoint"] == "age"].iterrows():
        assert by_age[point["prediction"], int(point["row"])] == pytest.approx(1.2, abs=1e-5)


def test_regression_names_the_outlier_that_binds():
    inputs, score, age = X.copy(), DATA.score.copy(), DATA.age.copy()
    inputs[17, 0], score[17], age[17] = 15, 15, 160
    model = paper.regressor(eta=5, viewpoint=LinearRegression())
    model.fit(inputs, score, np.r_[0, np.ones(399)], sensitive_features=age)
    assert list(model.binding_["row"]) == [17]
    assert model.binding_["prediction"].item() == pytest.approx(model.predict(inputs)[17])


def test_eta_on_held_out_rows():
    model = NeutralLinearRegression(viewpoint=LinearRegression())
    model.fit(X[:250], DATA.score[:250], sensitive_features=DATA.age[:250])
    f = definitions.gaussian(model.predict(X[250:]), model.target_noise_)
    g = definitions.gaussian(model.viewpoint_.predict(X[250:]), model.viewpoint_noise_)
    assert model.measure_eta(X[250:]) == pytest.approx(
        definitions.ratios(f, g).diagonal().max() - 1
    )


def test_a_flexible_viewpoint_models_noise_is_out_of_fold():
    model = NeutralLinearRegression(viewpoint=RandomForestRegressor(20, random_state=0))
    # The true noise is 5; in sample, a forest's residuals are less than half of that.
    assert 4.8 < model.fit(X, DATA.score, sensitive_features=DATA.age).viewpoint_noise_ < 6.5


@pytest.mark.parametrize("solver", ["scp", "slsqp"])
@pytest.mark.parametrize("is_regression", [False, True])
def test_eta_path_equals_separate_fits(is_regression, solver):
    kind, target = (paper.regressor, DATA.score) if is_regression else (paper.classifier, y)
    etas = [0.1, 5.0, 0.02, 0.15, 0.1, 3.0, 0.05, 0.2]
    models = eta_path(kind(solver=solver), X, target, etas=etas, sensitive_proba=G)
    assert [model.eta for model in models] == etas
    for model in models:
        alone = clone(model).fit(X, target, sensitive_proba=G)
        assert model.result_.objective == pytest.approx(alone.result_.objective, abs=1e-7)
        assert model.predict(X).shape == (400,)


def test_warm_starts_save_iterations():
    models = eta_path(paper.classifier(), X, y, etas=np.arange(20) / 100, sensitive_proba=G)
    assert np.mean([model.n_iter_[0] for model in models]) < 2.5


def test_grid_search_equals_a_loop_over_folds():
    data = make_data(n_groups=6)
    frame, G = pd.DataFrame(data.X, columns=list("abcd")), pd.DataFrame(data.G)
    pipeline = make_pipeline(StandardScaler(), paper.classifier(solver=SCP()))
    grid = {
        "neutrallogisticregression__eta": [0.02, 0.1],
        "neutrallogisticregression__solver__tol": [1e-10],
    }
    scoring = {
        kind: neutrality_scorer(kind=kind, proxy_estimator="weighted")
        for kind in ("decisions", "probabilities")
    }
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, grid, scoring=scoring, refit="decisions", cv=KFold(3))
        scores = search.fit(frame, data.y, sensitive_proba=G).cv_results_
    for position, eta in enumerate([0.02, 0.1]):
        for fold, (train, test) in enumerate(KFold(3).split(data.X)):
            scale = StandardScaler().fit(data.X[train]).transform
            model = paper.classifier(eta=eta)
            model.fit(scale(data.X[train]), data.y[train], sensitive_proba=data.G[train])
            proba = model.predict_proba(scale(data.X[test]))
            for kind, f in {
                "probabilities": proba,
                "decisions": definitions.one_hot(proba.argmax(1)),
            }.items():
                expected = 1 - definitions.ratios(f, data.G[test]).max()
                assert scores[f"split{fold}_test_{kind}"][position] == pytest.approx(
                    expected, abs=1e-6
                )


@pytest.mark.parametrize(
    "model", [NeutralLogisticRegression(certify=True), NeutralLinearRegression(eta=0.1)]
)
def test_refit_pickle_and_threads_equal_a_fresh_fit(model):
    datasets = [make_data(n_rows=5000, seed=seed) for seed in range(4)]

    def fitted(data, model=model):
        return clone(model).fit(data.X, data.y, sensitive_proba=data.G)

    def global_state():
        legacy_seed = np.random.get_state()[1].tolist()  # noqa: NPY002
        return np.geterr(), sklearn.get_config(), legacy_seed

    before, serial = global_state(), [fitted(data) for data in datasets]
    with ThreadPoolExecutor(4) as pool:
        for one, other in zip(serial, pool.map(fitted, datasets), strict=True):
            assert other.coef_ == pytest.approx(one.coef_, abs=1e-10)
    assert global_state() == before

    refitted = serial[0].fit(datasets[1].X, datasets[1].y, sensitive_proba=datasets[1].G)
    stored = pickle.dumps(refitted)
    assert pickle.loads(stored).predict(X) == pytest.approx(serial[1].predict(X), abs=1e-12)
    assert b"cvxpy." not in stored
    assert len(stored) < 5000  # less than a byte for each training row


@pytest.mark.parametrize("kind", [NeutralLogisticRegression, NeutralLinearRegression])
def test_a_fit_lets_go_of_its_rows_at_once(kind):
    inputs = X.copy()
    alive = weakref.ref(inputs)
    gc.disable()
    try:
        model = kind(eta=0.1).fit(inputs, y, sensitive_proba=G)
        del inputs
        assert alive() is None
    finally:
        gc.enable()
    assert model.result_.converged


def test_importing_the_package_loads_nothing_heavy():
    check = "import sys, neutralcvx; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
