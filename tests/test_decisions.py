import pickle

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression

from neutralcvx import FitWarning, Viewpoints, eta_path
from neutralcvx.problems import LogisticProblem, check_derivatives
from neutralcvx.solvers import SCP
from neutralcvx.viewpoints import ContinuousViewpoint, DiscreteViewpoint
from tests import definitions, paper
from tests.reference import case
from tests.synthetic import make_data


def on_decisions(**options):
    return paper.classifier(constrain="decisions", **options)


def decision_ratios(model, X, g, weight=None):
    kept = slice(None) if weight is None else weight > 0
    decisions = definitions.one_hot(model.predict(X)[kept])
    return definitions.ratios(decisions, g[kept], None if weight is None else weight[kept])


@pytest.mark.parametrize(("name", "eta"), [("adult", 0.01), ("adult", 0.1), ("dutch", 0.01)])
@pytest.mark.parametrize("viewpoint", ["modelled", "observed"])
def test_decisions_end_at_the_bound(name, eta, viewpoint):
    X, y, G = case(name, viewpoint)
    model = on_decisions(eta=eta).fit(X, y, sensitive_proba=G)
    achieved = decision_ratios(model, X, G).max() - 1
    assert eta - 0.005 <= achieved <= eta + 1e-6
    assert [model.eta_, model.result_.eta] == pytest.approx([achieved] * 2, abs=1e-9)
    assert model.measure_eta(X, sensitive_proba=G) == pytest.approx(achieved, abs=1e-9)
    assert model.binding_["ratio"].max() == pytest.approx(1 + achieved)
    assert model.result_.converged
    assert "local search" in model.result_.message


@pytest.mark.parametrize("threshold", [0.5, 0.3])
def test_no_line_in_the_plane_is_better(threshold):
    data = make_data(n_rows=1500, n_features=2, seed=3)
    X, G, eta = data.X, data.G, 0.1
    p = LogisticRegression(tol=1e-10).fit(X, data.y).predict_proba(X)[:, 1]
    best = 0.0
    for angle in np.linspace(0, 2 * np.pi, 720):
        order = np.argsort(X @ [np.cos(angle), np.sin(angle)])
        joint, count = G[order].cumsum(axis=0)[:-1], np.arange(1, 1500)[:, None]
        shares = np.hstack([joint / count, (G.sum(axis=0) - joint) / (1500 - count)])
        is_neutral = (shares / np.tile(G.mean(axis=0), 2)).max(axis=1) <= 1 + eta
        best = (p - threshold)[order].cumsum()[:-1].max(where=is_neutral, initial=best)
    model = on_decisions(eta=eta, threshold=threshold).fit(X, data.y, sensitive_proba=G)
    assert np.array_equal(model.predict(X), model.predict_proba(X)[:, 1] > threshold)
    assert decision_ratios(model, X, G).max() <= 1 + eta + 1e-6
    assert (p - threshold) @ model.predict(X) / 1500 >= best / 1500 - 0.001


def test_loose_bound_gives_the_unconstrained_fit():
    data = make_data()
    model = on_decisions(eta=10).fit(data.X, data.y, sensitive_features=data.groups)
    assert model.coef_ == pytest.approx(
        LogisticRegression(tol=1e-10).fit(data.X, data.y).coef_, abs=1e-5
    )
    assert model.binding_.empty


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, np.float32])
def test_classes_weights_and_floor(convert):
    data = make_data(n_rows=1500, n_features=8, n_classes=3, n_groups=3)
    weight, X = np.random.default_rng(0).integers(0, 4, 1500), convert(data.X)
    labels = np.array(["low", "mid", "high"])[data.y]
    model = on_decisions(eta=0.2, min_ratio=0.9)
    model.fit(X, labels, weight, sensitive_features=data.groups)
    ratios = decision_ratios(model, X, definitions.one_hot(data.groups), weight)
    assert ratios.shape == (3, 3)
    assert 0.9 - 1e-6 <= ratios.min() <= 0.905
    assert model.eta_ == pytest.approx(ratios.max() - 1)
    assert model.eta_ <= 0.2 + 1e-6
    assert model.result_.objective < definitions.entropy(labels, weight)


def test_integer_weights_repeat_rows():
    data = make_data(n_rows=300)
    weight = np.random.default_rng(0).integers(0, 4, 300)
    weighted = on_decisions(eta=0.1).fit(data.X, data.y, weight, sensitive_proba=data.G)
    X, y, G = (np.repeat(table, weight, axis=0) for table in (data.X, data.y, data.G))
    repeated = on_decisions(eta=0.1).fit(X, y, sensitive_proba=G)
    assert np.array_equal(weighted.predict(X), repeated.predict(X))


def test_groups_and_a_continuous_viewpoint_together():
    data = make_data(n_rows=2400, n_features=6)  # so that one row moves a ratio by under 0.005
    both = Viewpoints([("group", None, 0), ("age", LinearRegression(), 1)])
    features = np.c_[data.groups, data.age]
    model = on_decisions(eta=0.2, viewpoint=both).fit(data.X, data.y, sensitive_features=features)
    age = definitions.gaussian(
        model.viewpoint_["age"].predict(data.X), model.viewpoint_noise_["age"]
    )
    ratios = decision_ratios(model, data.X, np.c_[definitions.one_hot(data.groups), age])
    assert 0.195 <= ratios.max() - 1 <= 0.2 + 1e-6
    assert model.measure_eta(data.X, sensitive_features=features) == pytest.approx(model.eta_)
    assert model.eta_ == pytest.approx(ratios.max() - 1)


def test_any_units():
    data = make_data()
    X = data.X * [1e6, 1e-4, 1, 1] + [0, 0, 1e9, 0]
    model = on_decisions(C=np.inf).fit(X, data.y, sensitive_proba=data.G)
    assert 1.045 <= decision_ratios(model, X, data.G).max() <= 1.05 + 1e-6


def test_path_equals_separate_fits():
    data, etas = make_data(), [0.05, 5.0, 0.2, 3.0]
    path = eta_path(on_decisions(), data.X, data.y, etas=etas, sensitive_proba=data.G)
    for eta, model in zip(etas, path, strict=True):
        alone = on_decisions(eta=eta).fit(data.X, data.y, sensitive_proba=data.G)
        assert model.coef_ == pytest.approx(alone.coef_)
        assert decision_ratios(model, data.X, data.G).max() <= 1 + eta + 1e-6


def test_a_path_credits_the_unconstrained_fit_only_where_it_is_the_answer():
    data, etas = make_data(), [5.0, 0.3, 0.299]
    path = eta_path(on_decisions(), data.X, data.y, etas=etas, sensitive_proba=data.G)
    assert ["unconstrained" in model.result_.message for model in path] == [True, False, False]


def test_rows_too_tied_give_a_constant_model_and_say_so():
    X = np.repeat([[0.0], [1.0]], 50, axis=0)
    y = np.r_[np.arange(50) < 10, np.arange(50) < 45].astype(int)
    with pytest.warns(FitWarning, match="tied"):
        model = on_decisions().fit(X, y, sensitive_features=X[:, 0])
    assert set(model.predict(X)) == {1}
    assert model.eta_ == pytest.approx(0)
    assert (model.result_.status, len(model.binding_)) == ("constant", 0)
    assert "same class" in model.result_.message


def test_a_class_that_is_given_up_is_named():
    # Class 2 occurs in identical rows of one group alone, so no bounded decision can give it out.
    data, rows = make_data(n_rows=1000), np.arange(1000)
    is_marked = (data.groups == 1) & (rows % 10 == 0)
    X = np.c_[np.where(is_marked[:, None], 0, data.X), is_marked]
    y = np.where(is_marked & (rows % 30 != 0), 2, data.y)
    with pytest.warns(UserWarning, match="To meet the bounds|Nearly nobody") as caught:
        model = on_decisions(eta=0.1).fit(X, y, sensitive_features=data.groups)
    assert set(LogisticRegression().fit(X, y).predict(X)) == {0, 1, 2}
    assert set(model.predict(X)) == {0, 1}
    assert decision_ratios(model, X, definitions.one_hot(data.groups)).max() <= 1.1 + 1e-6
    assert "no row gets the classes [2] any more" in str(caught[0].message)


def test_a_solver_that_stops_early_is_reported():
    data = make_data()
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        model = on_decisions(solver=SCP(max_iter=1)).fit(data.X, data.y, sensitive_proba=data.G)
    assert decision_ratios(model, data.X, data.G).max() <= 1.05 + 1e-6


@pytest.mark.parametrize("solver", ["shor", "slsqp"])
def test_other_solvers_and_pickling(solver):
    data = make_data()
    model = on_decisions(solver=solver).fit(data.X, data.y, sensitive_proba=data.G)
    saved = pickle.dumps(model)
    assert 1.045 <= decision_ratios(pickle.loads(saved), data.X, data.G).max() <= 1.05 + 1e-6
    assert b"DecisionProblem" not in saved


def test_certificate_is_kept_only_when_asked_for():
    data = make_data()
    model = paper.classifier(eta=0.1, min_ratio=0.95, certify=True)
    model.fit(data.X, data.y, sensitive_proba=data.G)
    objective = definitions.logistic_objective(model, data.X, data.y)
    assert 0 < model.certificate_.lower_bound <= objective + 1e-6
    declined = clone(model).set_params(constrain="decisions")
    declined.fit(data.X, data.y, sensitive_proba=data.G)
    assert declined.certificate_.lower_bound == -np.inf
    assert "decisions" in declined.certificate_.message
    model.set_params(certify=False).fit(data.X, data.y, sensitive_proba=data.G)
    assert not hasattr(model, "certificate_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constrain": "decision"}, "constrain must be one of"),
        ({"threshold": 1.0}, "threshold must be"),
        ({"threshold": 0.3}, "needs two classes"),
        ({"min_ratio": 80}, "min_ratio must be"),
        ({"constrain": "decisions", "coef_penalty": lambda coef: coef[0, 0]}, "combined"),
    ],
)
def test_bad_options(options, message):
    data = make_data(n_classes=3)
    with pytest.raises(ValueError, match=message):
        paper.classifier(**options).fit(data.X, data.y, sensitive_proba=data.G)


def test_dask_rows_take_a_threshold():
    data = make_data()
    X = pytest.importorskip("dask.array").from_array(data.X, chunks=(200, 4))
    model = on_decisions(eta=0.2, threshold=0.4).fit(X, data.y, sensitive_proba=data.G)
    assert np.array_equal(model.predict(X).compute(), model.predict_proba(data.X)[:, 1] > 0.4)
    assert 1.19 <= decision_ratios(model, data.X, data.G).max() <= 1.2 + 1e-6


def test_a_solver_refuses_the_step_functions():
    data = make_data()
    problem = on_decisions().make_problem(data.X, data.y, sensitive_proba=data.G)
    with pytest.raises(ValueError, match="step functions"):
        SCP().solve(problem)


@pytest.mark.parametrize(("n_classes", "n_groups", "threshold"), [(2, 2, 0.3), (4, 3, 0.5)])
@pytest.mark.parametrize("with_age", [False, True])
def test_sharpened_problem(n_classes, n_groups, threshold, with_age):
    data = make_data(n_classes=n_classes, n_groups=n_groups)
    viewpoints = [DiscreteViewpoint.from_proba(data.G), ContinuousViewpoint(data.age, 5.0)]
    problem = LogisticProblem(data.X, data.y, viewpoints=viewpoints[: 1 + with_age], min_ratio=0.9)
    sharp = problem.sharpened(0.2, threshold).with_eta(0.1)
    assert max(check_derivatives(sharp).values()) < 1e-6
    theta = problem.unconstrained_fit()
    coef, intercept = problem.coefficients(theta)
    scores = (data.X @ coef.T + intercept - logit(threshold)) / 0.2
    f = expit(scores * [-1, 1]) if n_classes == 2 else softmax(scores, axis=1)
    assert sharp.at(theta).ratios[:, :n_groups] == pytest.approx(definitions.ratios(f, data.G))


@pytest.mark.parametrize("n_groups", [2, 4])
def test_floor_on_probabilities_against_brute_force(n_groups):
    data = make_data(n_groups=n_groups)

    def proba(w):
        return expit((data.X @ w[:-1] + w[-1])[:, None] * [-1, 1])

    def loss(w):
        return -np.log(proba(w)[np.arange(400), data.y]).mean() + w[:-1] @ w[:-1] / 800

    def slack(w):
        ratios = definitions.ratios(proba(w), data.G).ravel()
        return np.r_[1.3 - ratios, ratios - 0.95]

    expected = optimize.minimize(
        loss, np.zeros(5), constraints={"type": "ineq", "fun": slack}, tol=1e-12
    )
    model = paper.classifier(eta=0.3, min_ratio=0.95)
    model.fit(data.X, data.y, sensitive_proba=data.G)
    assert model.result_.objective == pytest.approx(expected.fun, abs=1e-7)
    ratios = definitions.ratios(model.predict_proba(data.X), data.G)
    assert ratios.min() == pytest.approx(0.95, abs=1e-6)
