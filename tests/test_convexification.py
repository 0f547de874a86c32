import warnings

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

from neutralcvx import NeutralLinearRegression
from neutralcvx.baselines._logistic import converged_logistic
from neutralcvx.convexification import (
    _dual,
    certify,
    relax,
)
from neutralcvx.exceptions import InputError
from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.solvers import SCP, SLSQP, MultiStart
from neutralcvx.viewpoints import ContinuousViewpoint
from tests import definitions, paper
from tests.reference import case
from tests.synthetic import awkward_problem, make_data

DATA = make_data()
X, y, G = DATA.X, DATA.y, DATA.G


def solved(relaxation):
    with warnings.catch_warnings():
        # Clarabel may stop just short of its own 1e-8; the tests compare the value themselves.
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        relaxation.solve(solver="CLARABEL", max_step_fraction=0.9)
    return relaxation.value


@pytest.mark.parametrize(
    "options", [{"eta": 0.0}, {"eta": 0.1, "C": np.inf}, {"eta": 0.3, "min_ratio": 0.9}]
)
@pytest.mark.parametrize("is_observed", [False, True])
@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (2, 4), (3, 2), (5, 3)])
def test_the_bound_equals_the_relaxations_value(n_classes, n_groups, is_observed, options):
    data = make_data(120, 3, n_classes, n_groups)
    G = definitions.one_hot(data.groups) if is_observed else data.G
    problem = LogisticProblem(
        data.X, data.y, sensitive_proba=G, sample_weight=np.linspace(1, 2, 120), **options
    )
    result = SCP().solve(problem)
    bound = certify(problem, result.theta, max_rounds=0).lower_bound
    assert bound == pytest.approx(solved(relax(problem)), abs=1e-6)
    assert bound <= result.objective + 1e-8
    from_afar = certify(problem, problem.constant(), max_rounds=0)
    assert from_afar.lower_bound == pytest.approx(bound, abs=1e-6)


def test_an_exact_relaxation_gives_the_global_optimum():
    problem = LogisticProblem(X, y, sensitive_proba=G, eta=0.33)
    result, relaxation = SLSQP().solve(problem), relax(problem)
    assert result.multipliers
    assert certify(problem, result.theta).is_global
    assert solved(relaxation) == pytest.approx(result.objective, abs=1e-6)
    assert relaxation.var_dict["theta"].value == pytest.approx(result.theta, abs=1e-3)


def test_only_a_neutral_optimum_is_called_global():
    problem = LogisticProblem(X, y, sensitive_proba=G, eta=0.33)
    assert not certify(problem, problem.constant()).is_global
    certificate = certify(problem, problem.unconstrained_fit())
    assert (certificate.is_global, certificate.gap) == (False, np.inf)
    assert f"{problem.at(problem.unconstrained_fit()).violation:.1e}" in certificate.message


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(30))
@pytest.mark.slow
def test_no_feasible_point_lies_below_the_bound(seed):
    data = awkward_problem(seed)
    problem = LogisticProblem(data.X, data.y, sensitive_proba=data.G, eta=data.eta, C=data.C)
    best = MultiStart(SCP(max_iter=30), n_starts=3).solve(problem)
    # Within the solver's tolerance the point may be a hair outside, so the bound is for its own η.
    problem = problem.with_eta(best.eta)
    starts = [best.theta, problem.random_start(np.random.default_rng(seed))]
    bounds = [
        certify(problem, theta, max_iter=n).lower_bound
        for theta, n in zip(starts, (200, 1), strict=True)
    ]
    assert max(bounds) <= best.objective + 1e-9
    assert np.isfinite(bounds[0]) or np.inf == data.C


@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize("error", [0.01, 0.3])
def test_the_bound_holds_if_the_search_stops_with_a_wrong_intercept(monkeypatch, C, error):
    problem = LogisticProblem(X, y, sensitive_proba=G, eta=0.33, C=C)
    best = SCP().solve(problem)
    monkeypatch.setattr(_dual, "minimise", lambda saddle, *_: saddle)
    ids, multipliers = map(np.array, zip(*best.multipliers.items(), strict=True))
    duals = _dual.Duals(problem.constraints.choose(ids), multipliers, 1e-7)
    for sign in (1, -1):
        theta = best.theta + sign * error * np.eye(5)[-1]
        bound = _dual.prove(_dual.Saddle(problem, theta, duals)).bound
        assert best.objective - 0.01 < bound <= best.objective + 1e-9


@pytest.mark.parametrize("seed", range(8))
def test_two_parameter_problems_against_a_grid(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=80)
    labels, g = rng.random(80) < expit(2 * x - 1), expit(2 * x + rng.normal() * x**2)
    eta = rng.choice([0.02, 0.1, 0.3, 0.5])
    problem = LogisticProblem(x[:, None], labels, sensitive_proba=np.c_[1 - g, g], eta=eta)
    result = SCP().solve(problem)
    certificate = certify(problem, result.theta)

    slope, intercept = (axis.reshape(-1, 1) for axis in np.mgrid[-5:5:301j, -5:5:201j])
    p = expit(slope * x + intercept)
    objective = slope[:, 0] ** 2 / 160 - np.log(np.where(labels, p, 1 - p)).mean(axis=1)
    ratios = [f @ v / f.sum(axis=1) / v.mean() for f in (p, 1 - p) for v in (g, 1 - g)]
    best = objective[np.max(ratios, axis=0) <= 1 + eta].min()
    assert certificate.lower_bound <= result.objective + 1e-8 <= best + 1e-7


@pytest.mark.parametrize(
    ("name", "viewpoint", "eta", "limit"),
    [
        ("adult", "modelled", 0.2, 0),
        ("dutch", "modelled", 0.1, 0),
        ("adult", "modelled", 0.0, 0.008),
        ("dutch", "modelled", 0.0, 0.008),
        ("adult", "observed", 0.0, 0.035),
        ("dutch", "observed", 0.0, 0.035),
    ],
)
def test_the_relaxations_gaps_on_real_data(name, viewpoint, eta, limit):
    X, y, G = case(name, viewpoint)
    problem = LogisticProblem(X, y, sensitive_proba=G, eta=eta)
    certificate = certify(problem, SCP().solve(problem).theta, max_rounds=0)
    assert certificate.is_global == (limit == 0)
    assert certificate.relative_gap <= max(limit, 1e-6)


def test_a_continuous_viewpoint_is_covered():
    viewpoint = ContinuousViewpoint(DATA.age[:60], 8.0)
    problem = LogisticProblem(X[:60], y[:60], viewpoints=[viewpoint], eta=0.2)
    bound = certify(problem, SCP().solve(problem).theta, max_rounds=0).lower_bound
    assert (
        problem.at(problem.unconstrained_fit()).objective < bound <= solved(relax(problem)) + 1e-7
    )


def nonnegative(coef):
    return [coef >= 0]


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (GaussianProblem(X, DATA.score, sensitive_proba=G, coef_constraints=nonnegative), "coef_"),
        (LogisticProblem(X, y, sensitive_proba=G).sharpened(0.5), "decisions"),
        (
            LogisticProblem(X, y, sensitive_proba=G, coef_constraints=nonnegative),
            "coef_constraints",
        ),
    ],
)
def test_where_nothing_is_proved_the_certificate_says_so(problem, reason):
    certificate = certify(problem, problem.constant())
    assert (certificate.lower_bound, certificate.is_global) == (-np.inf, False)
    assert reason in certificate.message


class TestUserTerms:
    @pytest.mark.parametrize("n_classes", [2, 3])
    def test_l1_without_a_binding_eta_equals_scikit_learn(self, n_classes):
        data = make_data(n_features=8, n_classes=n_classes)
        expected = converged_logistic(0.05).set_params(
            l1_ratio=1, solver="saga", tol=1e-10, max_iter=10_000, random_state=0
        )
        model = paper.classifier(
            eta=10, C=np.inf, coef_penalty=lambda coef: cp.sum(cp.abs(coef)) / (0.05 * 400)
        )
        model.fit(data.X, data.y, sensitive_proba=data.G)
        assert model.coef_ == pytest.approx(expected.fit(data.X, data.y).coef_, abs=1e-4)

    def test_signs_in_regression_equal_nonnegative_least_squares(self):
        target = 100 * (DATA.score - X[:, 1])
        model = NeutralLinearRegression(eta=100, coef_constraints=nonnegative).fit(
            X, target, sensitive_proba=G
        )
        assert model.coef_ == pytest.approx(
            LinearRegression(positive=True).fit(X, target).coef_, abs=1e-3
        )

    def test_bounds_and_neutrality_together(self):
        inputs = X * [1, 100, 0.01, 1]
        model = paper.classifier(
            eta=0.3, coef_constraints=lambda coef: [coef[0, 3] <= 0.8, coef[0, 1] >= 0.004]
        )
        model.fit(inputs, y, sensitive_proba=G)
        assert model.coef_[0, [3, 1]] == pytest.approx([0.8, 0.004], abs=1e-6)
        assert definitions.ratios(model.predict_proba(inputs), G).max() == pytest.approx(
            1.3, abs=1e-6
        )
        bound = solved(relax(model.make_problem(inputs, y, sensitive_proba=G)))
        assert bound - 1e-7 <= model.result_.objective <= bound + 1e-3

    @pytest.mark.parametrize(
        "constraints", [lambda coef: [coef[0] == [3, 0, 0, 0]], lambda coef: [coef >= 1, coef <= 0]]
    )
    def test_the_status_says_when_no_neutral_point_is_found(self, constraints):
        model = paper.classifier(eta=0.0, coef_constraints=constraints)
        assert SCP().solve(model.make_problem(X, y, sensitive_proba=G)).status == "no_neutral_point"
        with pytest.raises(ValueError, match="no_neutral_point"):
            model.fit(X, y, sensitive_proba=G)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"coef_constraints": lambda coef: [cp.abs(coef) >= 1]}, "convex CVXPY constraints"),
            ({"coef_penalty": lambda coef: -cp.sum_squares(coef)}, "convex, scalar"),
        ],
    )
    def test_refusals(self, options, message):
        with pytest.raises(ValueError, match=message):
            paper.classifier(**options).fit(X, y, sensitive_proba=G)

    @pytest.mark.parametrize(
        "options",
        [
            {"solver": "shor", "coef_constraints": nonnegative},
            {"solver": "slsqp", "coef_penalty": cp.sum_squares},
        ],
    )
    def test_only_scp_takes_them(self, options):
        with pytest.raises(InputError) as caught:
            paper.classifier(**options).fit(X, y, sensitive_proba=G)
        assert caught.value.parameter == "solver"
