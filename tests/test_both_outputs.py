"""The default: every bound holds for `predict` and for `predict_proba`, by brute force."""

from dataclasses import replace

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression

from neutralcvx import (
    FitWarning,
    InfeasibleError,
    NeutralBoostingClassifier,
    NeutralLogisticRegression,
    SideEffectWarning,
    Viewpoints,
    eta_path,
)
from neutralcvx.decisions._problem import DecisionProblem
from neutralcvx.decisions._refit import refit
from neutralcvx.decisions._stand_in import _StandIn
from neutralcvx.problems import JointProblem, LogisticProblem
from neutralcvx.solvers import SCP, Solver, Status, Stop
from tests import definitions, paper
from tests.reference import OPTIMA, encoded
from tests.synthetic import awkward_problem, make_data, make_proxied

SEEDS = pytest.mark.parametrize("seed", range(3))


def outputs(model, X):
    return model.predict_proba(X), definitions.one_hot(model.predict(X))


def etas(model, X, g, weight=None):
    """Of the probabilities and of the decisions."""
    return [definitions.ratios(f, g, weight).max() - 1 for f in outputs(model, X)]


def assert_bounded_and_useful(model, X, y, g, weight=None):
    found = etas(model, X, g, weight)
    assert max(found) <= model.eta + 1e-6
    assert model.etas_.max().to_numpy() == pytest.approx(found, abs=1e-7)
    assert [model.eta_, model.result_.eta] == pytest.approx([found[0], max(found)], abs=1e-7)
    assert model.result_.status == "converged"
    commonest = np.average(definitions.one_hot(y), axis=0, weights=weight).max()
    assert model.score(X, y, weight) > commonest + 0.02


def sample(seed, **shape):
    data = make_data(**{"n_rows": 800, "n_features": 6} | shape, seed=seed)
    data.g, data.given = definitions.one_hot(data.groups), {"sensitive_features": data.groups}
    return data


def fit_where_the_paper_fails(X, y, g, weight=None, *, given, **options):
    """A default fit, to a problem whose optimum for probabilities has disparate decisions."""
    model = NeutralLogisticRegression(**{"eta": 0.1} | options)
    alone = clone(model).set_params(constrain="probabilities").fit(X, y, weight, **given)
    assert etas(alone, X, g, weight)[1] > model.eta + 0.005
    assert_bounded_and_useful(model.fit(X, y, weight, **given), X, y, g, weight)
    assert model.result_.objective >= alone.result_.objective - 1e-7
    return model


@pytest.mark.parametrize(("name", "eta"), [("adult", 0.05), ("adult", 0.01), ("dutch", 0.1)])
def test_real_data_lose_little_more_than_to_the_dearer_single_bound(name, eta):
    X, y, sex = encoded(name)
    both, *singles = (
        NeutralLogisticRegression(eta=eta, **options).fit(X, y, sensitive_features=sex)
        for options in ({}, {"constrain": "probabilities"}, {"constrain": "decisions"})
    )
    assert_bounded_and_useful(both, X, y, definitions.one_hot(sex))
    own, *others = (definitions.logistic_objective(m, X, y, C=np.inf) for m in (both, *singles))
    assert own <= max(others) + 0.003


def test_the_papers_optimum_stands_where_its_decisions_are_neutral():
    X, y, sex = encoded("adult")
    model = NeutralLogisticRegression(certify=True).fit(X, y, sensitive_features=sex)
    assert model.result_.objective == pytest.approx(OPTIMA["adult", "observed"][0.05], abs=1e-7)
    assert model.certificate_.is_global


@SEEDS
@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (3, 2), (3, 3)])
def test_classes_groups_and_weights(seed, n_classes, n_groups):
    data = sample(seed, n_classes=n_classes, n_groups=n_groups)
    weight = np.random.default_rng(seed).lognormal(size=800) if seed else None
    fit_where_the_paper_fails(data.X, data.y, data.g, weight, given=data.given)


@SEEDS
def test_a_continuous_viewpoint_beside_groups(seed):
    data = sample(seed)
    guess = LinearRegression().fit(data.X, data.age).predict(data.X)
    g = np.c_[data.g, definitions.gaussian(guess, definitions.rmse(data.age, guess))]
    viewpoint = Viewpoints([("group", None, 0), ("age", LinearRegression(), 1)])
    given = {"sensitive_features": np.c_[data.groups, data.age]}
    model = fit_where_the_paper_fails(data.X, data.y, g, given=given, eta=0.3, viewpoint=viewpoint)
    assert model.etas_.index.tolist() == ["group", "age"]
    assert model.measure_etas(data.X, **given).to_numpy() == pytest.approx(model.etas_.to_numpy())


@SEEDS
def test_constraints_on_coefficients(seed):
    data = sample(seed)
    model = fit_where_the_paper_fails(
        data.X, data.y, data.g, given=data.given, coef_constraints=lambda c: [c[:, 1:3] == 0.1]
    )
    assert model.coef_[0, 1:3] == pytest.approx(0.1, abs=1e-6)


@SEEDS
def test_a_penalty_on_coefficients(seed):
    data = sample(seed)
    X = np.c_[data.X, np.random.default_rng([1, seed]).normal(size=(800, 6))]
    model = fit_where_the_paper_fails(
        X, data.y, data.g, given=data.given, coef_penalty=lambda c: 0.02 * cp.sum(cp.abs(c))
    )
    free = NeutralLogisticRegression(eta=0.1).fit(X, data.y, **data.given)
    assert np.abs(model.coef_).sum() < 0.9 * np.abs(free.coef_).sum()
    objective = definitions.logistic_objective(model, X, data.y) + 0.02 * np.abs(model.coef_).sum()
    assert model.result_.objective == pytest.approx(objective)


@SEEDS
def test_wide_sparse_rows(seed):
    data = sample(seed)
    words = sparse.random_array((800, 20_000), density=5e-4, rng=seed)
    X = sparse.hstack([data.X, words], format="csr")
    fit_where_the_paper_fails(X, data.y, data.g, given=data.given)


@SEEDS
def test_dask_rows_of_which_only_some_are_near_the_cut(seed, monkeypatch):
    monkeypatch.setattr("neutralcvx.decisions._near.MAX_ROWS", 300)
    data = sample(seed)
    in_memory = fit_where_the_paper_fails(data.X, data.y, data.g, given=data.given)
    model = clone(in_memory).fit(da.from_array(data.X, chunks=(300, 6)), data.y, **data.given)
    assert_bounded_and_useful(model, data.X, data.y, data.g)
    assert model.result_.objective == pytest.approx(in_memory.result_.objective, abs=0.002)


@SEEDS
def test_a_path_has_the_losses_of_separate_fits(seed):
    data, grid = sample(seed), [0.05, 5.0, 0.2]
    for model in eta_path(NeutralLogisticRegression(), data.X, data.y, etas=grid, **data.given):
        assert_bounded_and_useful(model, data.X, data.y, data.g)
        alone = clone(model).fit(data.X, data.y, **data.given)
        assert model.result_.objective == pytest.approx(alone.result_.objective, abs=5e-4)


@SEEDS
def test_a_guarantee_covers_both(seed):
    data, fresh = make_proxied(8000, seed=seed), make_proxied(100_000, seed=100)
    model = NeutralLogisticRegression(eta=0.25, confidence=0.95)
    model.fit(data.X, data.y, sensitive_features=data.groups)
    assert 0.15 < max(etas(model, fresh.X, definitions.one_hot(fresh.groups))) <= 0.25
    assert set(model.guarantee_.ratios["output"]) == {"probabilities", "decisions"}


@SEEDS
def test_the_certificate_keeps_the_papers_bound_and_claims_no_more(seed):
    data = sample(seed)
    model = fit_where_the_paper_fails(data.X, data.y, data.g, given=data.given, certify=True)
    alone = paper.classifier(eta=0.1, certify=True).fit(data.X, data.y, **data.given)
    found, objective = model.certificate_, definitions.logistic_objective(model, data.X, data.y)
    assert found.lower_bound == pytest.approx(alone.certificate_.lower_bound)
    assert found.gap == pytest.approx(objective - found.lower_bound)
    assert (alone.certificate_.is_global, found.is_global) == (True, False)
    assert found.better_theta is None


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("constrain", ["probabilities", "both"])
def test_a_fit_goes_on_from_the_better_point_that_its_certificate_meets(constrain):
    class Idle(Solver):
        def default_start(self, problem):
            return problem.constant()

        def minimize(self, problem, start, record):
            return Stop(start, Status.ITERATION_LIMIT)

    data = sample(0)
    options = {"eta": 0.1, "constrain": constrain, "certify": True}
    best = NeutralLogisticRegression(**options).fit(data.X, data.y, **data.given)
    model = NeutralLogisticRegression(solver=Idle(), **options).fit(data.X, data.y, **data.given)
    assert model.result_.objective == pytest.approx(best.result_.objective, abs=5e-4)
    assert model.certificate_.better_theta is None


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(16))
@pytest.mark.slow
def test_awkward_problems_are_bounded_and_no_worse_than_constant(seed):
    data = awkward_problem(seed)
    model = paper.classifier(constrain="both", eta=data.eta, C=data.C)
    model.fit(data.X, data.y, sensitive_proba=data.G)
    assert max(etas(model, data.X, data.G)) <= data.eta + 1e-6
    objective = definitions.logistic_objective(model, data.X, data.y)
    assert objective <= definitions.entropy(data.y) + 1e-8
    assert (model.result_.status == "constant") >= (len(set(model.predict(data.X))) == 1)


@pytest.mark.filterwarnings("ignore:The bounds hold on the training rows")
@pytest.mark.parametrize("kind", [NeutralLogisticRegression, NeutralBoostingClassifier])
@pytest.mark.parametrize(
    "options",
    [
        {"eta": 0.1},
        {"eta": 0.3, "min_ratio": 0.9},
        {"eta": np.inf, "min_impact_ratio": 0.8, "selection_rate": 0.25},
        {"eta": 0.15, "conditional_on": "target"},
    ],
    ids=["eta", "floor", "impact and budget", "odds"],
)
def test_every_bound_holds_for_both_and_a_rate_for_decisions(kind, options):
    data = sample(0, n_rows=2000)
    model = kind(**options).fit(data.X, data.y, **data.given)
    proba, decided = outputs(model, data.X)
    for f in proba, decided:
        assert definitions.margins(f, data.g, data.y, **options).min() >= -1e-6
    assert decided.shape[1] == 2
    if "selection_rate" in options:
        assert decided[:, 1].sum() == 500
        assert proba[:, 1].mean() > 0.3


def test_no_model_of_two_inputs_has_a_much_lower_loss():
    data = sample(3, n_features=2)
    model = fit_where_the_paper_fails(data.X, data.y, data.g, given=data.given, C=np.inf)

    def loss(w):
        p = expit(data.X @ w[:2] + w[2])
        tables = np.c_[1 - p, p], definitions.one_hot(p > 0.5)
        excess = max(definitions.ratios(f, data.g).max() for f in tables) - 1.1
        return -np.log(np.where(data.y, p, 1 - p)).mean() + (1 + excess) * (excess > 0)

    rival = optimize.differential_evolution(loss, [(-2, 2)] * 3, rng=0, tol=1e-4, polish=False)
    assert model.result_.objective == pytest.approx(rival.fun, abs=0.001)


def both_problem(data, eta=0.1):
    smooth = LogisticProblem(data.X, data.y, sensitive_proba=data.G, eta=eta)
    return DecisionProblem(smooth, bounds_probabilities=True)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_stand_in_has_its_derivatives_and_ignores_the_scale_of_the_scores(n_classes):
    problem = both_problem(sample(0, n_classes=n_classes))
    theta = problem.smooth.unconstrained_fit()
    joint = JointProblem(problem.probabilities, _StandIn(problem, theta, 0.3))
    point, step = joint.at(theta), 1e-6 * np.random.default_rng(0).normal(size=len(theta))
    change = joint.at(theta + step).values - joint.at(theta - step).values
    assert point.jacobian(np.arange(len(change))) @ step == pytest.approx(change / 2, rel=1e-4)
    own = len(problem.constraints)
    assert joint.at(theta / 2).values[own:] == pytest.approx(point.values[own:], abs=1e-5)


def test_a_refit_changes_no_decision_and_is_the_optimum_for_those():
    data = sample(0, n_rows=150)
    problem = (both := both_problem(data, np.inf)).smooth
    decided = problem.parameters(np.array([[0.0, 0, 0, 0, 0, 1]]), np.zeros(1))
    found = refit(both, decided, decided)
    side, (w, b) = np.sign(data.X[:, -1]), (cp.Variable(6), cp.Variable())
    scores = data.X @ w + b
    loss = cp.sum(cp.logistic(cp.multiply(1 - 2 * data.y, scores))) + cp.sum_squares(w) / 2
    best = cp.Problem(cp.Minimize(loss / 150), [cp.multiply(side, scores) >= 0]).solve()
    assert np.array_equal(np.sign(problem.scores(found)[:, 0]), side)
    assert problem.at(found).objective == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("constrain", ["both", "decisions"])
@pytest.mark.parametrize("seed", [2, 11, 12])
@pytest.mark.slow
def test_tiny_groups_leave_a_useful_model(seed, constrain):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(1500, 5)) + rng.normal(size=5) / 4).round(1)
    shares = [0.5, 0.33, 0.09, 0.06, 0.012, 0.006]
    G = softmax(0.3 * X @ rng.normal(size=(5, 6)) + np.log(shares), axis=1)
    y = 0.45 * X @ rng.normal(size=5) + rng.logistic(size=1500) > 0
    model = paper.classifier(constrain=constrain).fit(X, y, sensitive_proba=G)
    assert etas(model, X, G)[1] <= 0.05 + 1e-6
    assert model.score(X, y) > max(y.mean(), 1 - y.mean()) + 0.02


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("constrain", ["both", "decisions"])
@pytest.mark.parametrize("kind", [NeutralLogisticRegression, NeutralBoostingClassifier])
def test_selecting_nobody_meets_no_impact_ratio(kind, constrain):
    X = np.repeat([[0.0], [1.0]], [300, 100], axis=0)
    y = np.r_[np.arange(300) < 30, np.arange(100) < 80]
    model = kind(constrain=constrain, eta=np.inf, min_impact_ratio=0.8)
    with pytest.raises(InfeasibleError, match="min_impact_ratio"):
        model.fit(X, y, sensitive_features=X[:, 0])
    assert not hasattr(model, "classes_")


def test_a_solver_that_stalls_is_reported_though_the_search_succeeds():
    class Stalling(SCP):
        def solve(self, problem, start=None):
            return replace(super().solve(problem, start), status=Status.STALLED)

    data = sample(0)
    with pytest.warns(ConvergenceWarning):
        model = NeutralLogisticRegression(solver=Stalling()).fit(data.X, data.y, **data.given)
    assert model.result_.status == "stalled"
    assert max(etas(model, data.X, data.g)) <= 0.05 + 1e-6


def test_a_rate_far_from_the_cut_is_said_to_move_the_probabilities():
    data = sample(0, n_rows=3000)
    y = data.y * (np.arange(3000) % 4 == 0)
    model = NeutralLogisticRegression(eta=np.inf, selection_rate=0.3)
    with pytest.warns(SideEffectWarning, match="calibrated.*threshold"):
        model.fit(data.X, y, **data.given)
    cut = np.quantile(LogisticRegression().fit(data.X, y).predict_proba(data.X)[:, 1], 0.7)
    model.set_params(threshold=cut).fit(data.X, y, **data.given)
    assert model.predict(data.X).sum() == 900
    assert model.predict_proba(data.X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.002)


def test_a_cut_that_no_row_reaches_is_no_success():
    data = sample(0)
    y = data.y * (np.arange(800) % 8 == 0)
    assert not LogisticRegression().fit(data.X, y).predict(data.X).any()
    with pytest.warns(FitWarning, match="threshold.*selection_rate"):
        model = NeutralLogisticRegression(eta=0.2).fit(data.X, y, **data.given)
    assert model.result_.status == "constant"
