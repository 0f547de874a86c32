"""The four combinations of target and viewpoint, against the definition."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import softmax

from neutralcvx.convexification import certify
from neutralcvx.problems import GaussianProblem, LogisticProblem, check_derivatives
from neutralcvx.solvers import SCP
from neutralcvx.viewpoints import ContinuousViewpoint, DiscreteViewpoint
from tests import definitions
from tests.synthetic import make_data

TARGETS = ["two classes", "four classes", "continuous", "continuous, fixed noise"]
VIEWPOINTS = ["two groups", "five groups", "continuous", "both"]


@pytest.fixture(params=[(t, v) for t in TARGETS for v in VIEWPOINTS], ids=" against ".join)
def case(request):
    """A weighted, penalised problem, and a function that gives all its ratios by brute force."""
    target, kind = request.param
    data = make_data(
        150, 4, 4 if target == "four classes" else 2, 5 if kind == "five groups" else 2
    )
    X, weight = data.X * [1, 10, 0.1, 3] + 5, np.random.default_rng(0).uniform(0.5, 2, 150)
    groups, age = DiscreteViewpoint.from_proba(data.G), ContinuousViewpoint(data.age, 5.0, "age")
    viewpoints = {"continuous": [age], "both": [groups, age]}.get(kind, [groups])
    options = {"viewpoints": viewpoints, "sample_weight": weight, "eta": 0.1}
    noise = 0.8 if "fixed" in target else None
    if "classes" in target:
        problem = LogisticProblem(X, data.y, C=0.5, **options)
    else:
        problem = GaussianProblem(X, data.score, alpha=2.0, target_noise=noise, **options)

    def ratios(theta):
        coef, intercept = problem.coefficients(theta)
        scores = X @ coef.T + intercept
        if "classes" in target:
            f = softmax(np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores, axis=1)
        else:
            f = definitions.gaussian(scores, noise or definitions.rmse(data.score, scores, weight))
        by_group = definitions.ratios(f, data.G, weight).ravel()
        by_age = definitions.ratios(f, definitions.gaussian(data.age, 5.0), weight)
        by_age = by_age.ravel() if "classes" in target else by_age.diagonal()
        return np.concatenate([by_group if v is groups else by_age for v in viewpoints])

    return problem, ratios


def test_every_ratio_matches_the_definition(case):
    problem, ratios = case
    theta = problem.random_start(np.random.default_rng(1))
    assert np.sort(problem.at(theta).ratios, axis=None) == pytest.approx(
        np.sort(ratios(theta)), rel=1e-8
    )


def test_derivatives_match_finite_differences(case):
    assert max(check_derivatives(case[0]).values()) < 1e-6


def test_the_fit_ends_on_the_bound(case):
    problem, ratios = case
    result = SCP().solve(problem)
    assert result.status == "converged"
    assert ratios(result.theta).max() == pytest.approx(1.1, abs=1e-6)


def test_cvxpy_loss_and_coordinates(case):
    problem, _ = case
    theta = problem.random_start(np.random.default_rng(1))
    coef, intercept = problem.coefficients(theta)
    assert problem.cvxpy_loss(cp.Constant(theta)).value == pytest.approx(
        problem.at(theta).objective
    )
    assert problem.cvxpy_coef(cp.Constant(theta)).value == pytest.approx(coef)
    assert problem.parameters(coef, intercept) == pytest.approx(theta)
    assert problem.constant_objective == pytest.approx(problem.at(problem.constant()).objective)


@pytest.mark.parametrize("name", ["gradient", "jacobian", "hessian"])
def test_check_derivatives_names_a_wrong_one(monkeypatch, name):
    data = make_data()
    problem = LogisticProblem(data.X, data.y, sensitive_proba=data.G)
    point_type = type(problem.at(problem.constant()))
    right = getattr(point_type, name)
    if name == "gradient":
        monkeypatch.setattr(point_type, name, property(lambda self: 1.001 * right.func(self)))
    else:
        monkeypatch.setattr(point_type, name, lambda *args: 1.001 * right(*args))
    with pytest.raises(AssertionError, match=name):
        check_derivatives(problem)


def test_a_coarse_start_leads_to_the_same_optimum():
    data = make_data(n_rows=100_000, n_features=15)
    problem = LogisticProblem(data.X, data.y, sensitive_proba=data.G)
    warm, cold = SCP().solve(problem), SCP().solve(problem, problem.constant())
    assert warm.history[0].objective == pytest.approx(cold.objective, abs=0.01)
    assert warm.objective == pytest.approx(cold.objective, abs=1e-9)
    data.X[77_777, 3] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*position 3"):
        LogisticProblem(data.X, data.y, sensitive_proba=data.G)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (LogisticProblem, "eta", 0.01),
        (LogisticProblem, "C", 0.01),
        (GaussianProblem, "eta", 0.01),
        (GaussianProblem, "alpha", 50),
        (GaussianProblem, "target_noise", 0.1),
    ],
)
def test_a_changed_setting_gives_fresh_values(kind, name, value):
    data = make_data()
    changed, fresh = (
        kind(data.X, data.y, sensitive_proba=data.G, **options) for options in ({}, {name: value})
    )
    theta = SCP().solve(changed).theta
    before = changed.at(theta)
    setattr(changed, name, value)
    after, expected = changed.at(theta), fresh.at(fresh.parameters(*changed.coefficients(theta)))
    assert after.objective == pytest.approx(expected.objective)
    assert after.values == pytest.approx(expected.values)
    assert (after.objective, list(after.values)) != (before.objective, list(before.values))


@pytest.mark.parametrize("kind", [LogisticProblem, GaussianProblem])
def test_changing_an_array_in_place_spoils_no_later_answer(kind):
    data = make_data()
    problem, fresh = (kind(data.X, data.y, sensitive_proba=data.G, eta=0.33) for _ in range(2))
    theta = SCP().solve(problem).theta
    point = problem.at(theta)
    for array in point.gradient, point.ratios, point.values, point.slack(), point.theta:
        array *= 0
    for _ in range(2):
        for name in ("objective", "gradient", "ratios", "values", "violation"):
            assert getattr(problem.at(theta), name) == pytest.approx(getattr(fresh.at(theta), name))
        theta *= 3
    assert not certify(problem, theta).is_global


@pytest.mark.parametrize("change", [0.05, -0.2])
def test_a_viewpoint_object_is_checked_and_is_used_rightly(change):
    data = make_data()
    G = data.G + np.array([change, 0.1 * change])
    with pytest.warns(UserWarning, match="viewpoint (does not sum to 1|is negative)"):
        problem = LogisticProblem(data.X, data.y, viewpoints=[DiscreteViewpoint(G, [0, 1])])
    f = problem.predict_proba(SCP().solve(problem).theta)
    assert definitions.ratios(f, G).max() == pytest.approx(1.05)
    assert max(check_derivatives(problem).values()) < 1e-6
    for proba, message in (G * np.nan, "NaN"), (G[:, :1], "2 groups, but shape"):
        with pytest.raises(ValueError, match=message):
            LogisticProblem(data.X, data.y, viewpoints=[DiscreteViewpoint(proba, [0, 1])])


def test_changing_the_rows_in_place_leaves_no_stale_certificate():
    data = make_data()
    problem = LogisticProblem(data.X, data.y, sensitive_proba=data.G, eta=0.33)
    theta = SCP().solve(problem).theta
    assert certify(problem, theta).is_global
    data.X[:] = data.X[::-1].copy()
    assert not certify(problem, theta).is_global


def test_a_subclass_may_look_at_its_points_and_stays_itself():
    seen = []

    class Watched(LogisticProblem):
        def at(self, theta):
            seen.append((point := super().at(theta)).objective)
            return point

    data = make_data()
    problem = Watched(data.X, data.y, viewpoints=[ContinuousViewpoint(data.age, 8.0)], eta=0.2)
    assert SCP().solve(problem).objective in seen
    assert type(problem.sharpened(0.5)) is Watched
