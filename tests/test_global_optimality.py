"""The global search, against brute force, many starts and the independent checker."""

import logging
import re
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog, minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.utils import Bunch

from experiments.global_solver import clustered
from neutralcvx import NeutralLinearRegression
from neutralcvx.checker import check_proof
from neutralcvx.constraints import Difference
from neutralcvx.convexification import BranchAndBound, _search, certify, save_proof
from neutralcvx.convexification._curves import GaussianCurve, LogisticCurve
from neutralcvx.convexification._parabolas import Boxes, Parabolas
from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.solvers import SCP
from neutralcvx.studies import paper_problem
from neutralcvx.viewpoints import ContinuousViewpoint
from tests import definitions, paper
from tests.reference import case
from tests.synthetic import make_data

ALLOWED = 5e-7
CURVES = {
    LogisticCurve: lambda z, c: np.logaddexp(0, z) + c * expit(z),
    GaussianCurve: lambda z, c: c * np.exp(-(z**2) / 2),
}


def rows_and_parabolas(seed, n=1500):
    """Costs, boxes from tiny to huge, and parabolas that nearly touch or cut across."""
    rng = np.random.default_rng(seed)
    cost = rng.choice([-1, 1], n) * rng.choice([0, 0.5, 1, 1.001, 3, 200], n)
    ends = rng.normal(scale=3, size=n) + [[-1], [1]] * 10 ** rng.uniform(-3, 3, (2, n))
    kappa = rng.normal(size=n) * 10 ** rng.uniform(-6, 0, n) * (rng.random(n) < 0.9)
    return cost, ends, Parabolas(rng.uniform(-0.5, 1.5, n), kappa)


def least_on_a_grid(curve, cost, ends, parabolas):
    left, right = np.arcsinh(ends)
    least, rows = np.inf, np.arange(len(cost))
    for size in 2000, 40, 40:
        z = np.sinh(grid := np.linspace(left, right, size))
        values = CURVES[curve](z, cost) - parabolas.slope * z - parabolas.curvature * z**2 / 2
        least, worst = np.minimum(least, values.min(axis=0)), values.argmin(axis=0)
        left, right = (grid[(worst + side).clip(0, size - 1), rows] for side in (-1, 1))
    return least


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("seed", range(3))
def test_each_parabola_is_put_under_its_row_and_no_lower(curve, seed):
    cost, ends, parabolas = rows_and_parabolas(seed)
    least = least_on_a_grid(curve, cost, ends, parabolas)
    room = (least - Boxes(curve, cost, ends).lowest(parabolas)[0]) / (1 + np.abs(least))
    assert room.min() > -1e-14
    assert room.max() < 1e-8


@pytest.mark.parametrize("curve", CURVES)
def test_the_best_parabola_has_the_least_mean_of_any_distribution_with_those_moments(curve):
    rng, n = np.random.default_rng(0), 40
    cost, ends = rng.choice([-4, -1.5, 0.3, 1.5, 4], n), [[-1], [1]] * rng.uniform(1, 6, (2, n))
    mean = rng.uniform(*0.8 * ends)
    variance = (mean - ends[0]) * (ends[1] - mean) * 10 ** rng.uniform(-1.5, 0, n)
    touch, _, kappa, _ = Boxes(curve, cost, ends).best(mean, variance)
    found = touch.value + touch.slope * (mean - touch.z)
    found += kappa * ((mean - touch.z) ** 2 + variance) / 2
    for c, box, m, v, own in zip(cost, ends.T, mean, variance, found, strict=True):
        z = np.linspace(*box, 600)
        least = linprog(CURVES[curve](z, c), A_eq=[z**0, z, z**2], b_eq=[1, m, m**2 + v]).fun
        assert own == pytest.approx(least, abs=0.01 * v)


def objective_and_ratios(data, points):
    """By the definitions, for rows (coef, intercept)."""
    z, w = points @ np.c_[data.X, np.ones(60)].T, data.weight / data.weight.sum()
    penalty = np.sum(points[..., :-1] ** 2, axis=-1) / (2 * data.C * data.weight.sum())
    rates = [(f * w) @ data.G / (f @ w)[..., None] for f in (expit(z) + 1e-300, expit(-z) + 1e-300)]
    ratios = np.concatenate([rate / (w @ data.G) for rate in rates], axis=-1)
    return (np.logaddexp(0, z) - data.y * z) @ w + penalty, ratios


def bumpy(seed):
    """A few weighted clusters of rows, whose groups and classes follow no line."""
    rng = np.random.default_rng(seed)
    n_features, n_clusters, n_groups = 1 + seed % 3, rng.integers(4, 9), rng.integers(2, 4)
    cluster = np.arange(60) % n_clusters
    X = 2 * rng.normal(size=(n_clusters, n_features))[cluster]
    X += rng.choice([0, 0.3]) * rng.normal(size=X.shape)
    y = rng.random(60) < expit(X.sum(axis=1) + rng.normal(size=n_clusters)[cluster])
    G = rng.dirichlet(np.full(n_groups, 0.3), n_clusters)[cluster]
    G = 0.98 * G + 0.02 / n_groups
    eta, C = rng.choice([0.01, 0.05, 0.2]), rng.choice([0.3, 3, 100])
    y = np.append([0, 1], y[2:])
    return Bunch(X=X, y=y, G=G, weight=rng.gamma(2, size=60), eta=eta, C=C)


def local_optima(data, seed):
    """SciPy's from random starts, best first. Each uses most of what a solver may leave."""
    rng, found = np.random.default_rng(seed), {}
    bound = {
        "type": "ineq",
        "fun": lambda x: 1 + data.eta + 4e-7 - objective_and_ratios(data, x)[1],
    }
    for start in 3 * rng.normal(size=(20, data.X.shape[1] + 1)):
        with np.errstate(all="ignore"):
            end = minimize(
                lambda x: objective_and_ratios(data, x)[0], start, constraints=bound, tol=1e-12
            )
        if end.success and objective_and_ratios(data, end.x)[1].max() <= 1 + data.eta + ALLOWED:
            found[end.fun] = end.x
    values = np.sort(list(found))
    return [(value, found[value]) for value in values[np.diff(values, prepend=-1) > 1e-5]]


def problem_of(data, **options):
    given = {"sensitive_proba": data.G, "sample_weight": data.weight}
    return LogisticProblem(data.X, data.y, eta=data.eta, C=data.C, **given, **options)


def verified(certificate, problem):
    """The bound that the checker finds. It raises if that is less than the certificate's."""
    with TemporaryDirectory() as folder:
        save_proof(problem, certificate, f"{folder}/proof.npz", rows=f"{folder}/rows.csv")
        return check_proof(f"{folder}/proof.npz", f"{folder}/rows.csv").lower_bound


def check_against_every_rival(data, seed):
    """Returns the number of SciPy's optima, and whether the global one was found and proved."""
    problem, optima = problem_of(data), local_optima(data, seed)
    best = min([problem.constant_objective, *(value for value, _ in optima)])
    if data.X.shape[1] == 1:
        grid = np.sinh(np.mgrid[-4:4:201j, -4:4:201j]).reshape(2, -1).T
        values, ratios = objective_and_ratios(data, grid)
        best = values.min(where=ratios.max(axis=1) <= 1 + data.eta + ALLOWED, initial=best)
    # The worst optimum is the hardest start.
    start = problem.parameters(optima[-1][1][:-1], optima[-1][1][-1:]) if optima else None
    result = BranchAndBound().solve(problem, start)
    certificate = result.details["certificate"]
    assert certificate.lower_bound <= best
    assert not certificate.is_global or result.objective <= best + 1e-5
    return len(optima), certificate.is_global


@pytest.mark.parametrize("seed", range(12))
def test_the_global_optimum_is_proved_and_no_neutral_point_lies_below_the_bound(seed):
    assert check_against_every_rival(bumpy(seed), seed)[1]


@pytest.mark.slow
@pytest.mark.parametrize(("make", "n_problems"), [(bumpy, 150), (clustered, 55)])
def test_so_on_hundreds_of_problems(make, n_problems):
    found = np.array([check_against_every_rival(make(seed), seed) for seed in range(n_problems)])
    assert np.sum(found[:, 0] > 1) >= 5
    assert found[:, 1].mean() >= 0.95


def test_an_inferior_local_optimum_is_shown_a_better_one():
    data = bumpy(14)
    problem, ((best, _), (_, inferior), *_) = problem_of(data), local_optima(data, 14)
    certificate = certify(problem, problem.parameters(inferior[:-1], inferior[-1:]))
    assert problem.at(certificate.better_theta).objective == pytest.approx(best, abs=1e-6)
    assert not certificate.is_global


def test_a_budget_that_is_too_small_to_branch_proves_a_lower_level():
    problem = clustered(69).problem
    theta = SCP().solve(problem).theta
    certificate = certify(problem, theta, max_rounds=60)
    levels = {step.level for step in certificate.proof.steps}
    assert certificate.lower_bound <= min(levels) < max(levels)
    assert verified(certificate, problem) >= certificate.lower_bound
    (percent,) = re.findall(r"([\d.]+)%", certificate.message)
    assert float(percent) >= 100 * certificate.relative_gap


def test_boxes_that_overflow_prove_nothing():
    data = Bunch(**bumpy(53) | {"C": 1e305})
    problem, optima = problem_of(data), local_optima(bumpy(53), 53)
    fits = [SCP().solve(problem, problem.parameters(x[:-1], x[-1:])) for _, x in optima[:2]]
    assert (
        certify(problem, fits[1].theta).lower_bound <= fits[0].objective < fits[1].objective - 0.01
    )


def hard_case(**options):
    """Observed groups and repeated rows, on which the relaxation leaves a gap."""
    made = make_data(n_rows=300, n_features=3)
    groups = made.X[:, 0] + 0.3 * np.random.default_rng(1).normal(size=300) > 0.8
    data = Bunch(X=made.X.round(), y=made.y, G=definitions.one_hot(groups), eta=0.02, C=1.0)
    data.weight = np.linspace(1, 2, 300)
    problem = problem_of(Bunch(**data | options.pop("data", {})), **options)
    return data, problem, SCP().solve(problem)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_ratio": 0.99},
        {"data": {"eta": np.inf}, "min_impact_ratio": 0.95, "selection_rate": 0.4},
        {"control_features": np.arange(300) % 2},
        {"data": {"eta": np.inf}, "bounds": [Difference(0.01)]},
        {"data": {"C": np.inf}},
        {"data": {"weight": np.arange(300.0) % 3}},
    ],
)
def test_the_rounds_close_a_gap_and_their_proof_checks(options):
    _, problem, result = hard_case(**options)
    assert certify(problem, result.theta, max_rounds=0).relative_gap > 1e-3
    certificate = certify(problem, result.theta)
    assert certificate.is_global
    assert certificate.better_theta is None
    bound = verified(certificate, problem)
    assert certificate.lower_bound - 1e-9 <= bound <= certificate.lower_bound + 1e-6


def test_a_proofs_constraints_are_the_definitions_with_the_allowed_violation():
    data, problem, result = hard_case()
    k, a, b = certify(problem, result.theta).proof.row_coefficients(problem)
    w = data.weight / data.weight.sum()
    coefficients = (data.G.T / (w @ data.G)[:, None] - (1 + data.eta + ALLOWED)) * w
    expected = np.vstack([coefficients / (w @ (data.y == label)) for label in (0, 1)])
    assert (k.tolist(), b.any()) == ([0, 0, 1, 1], False)
    assert a == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("C", [0.5, np.inf])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_dual_point_gives_the_relaxations_bound(n_classes, C):
    data = make_data(n_classes=n_classes)
    data.update(weight=np.arange(400.0) % 4, eta=0.02, C=C)
    problem = problem_of(data, selection_rate=0.3, pos_label=1)
    certificate = certify(problem, SCP().solve(problem).theta, max_rounds=0)
    assert verified(certificate, problem) == pytest.approx(certificate.lower_bound, abs=1e-10)


def test_fewer_rounds_only_loosen_the_bound():
    problem = clustered(5).problem
    result = SCP().solve(problem)
    bounds = [certify(problem, result.theta, max_rounds=n).lower_bound for n in (0, 2.5, 5, 60)]
    assert bounds == sorted(bounds)
    assert bounds[0] < bounds[1] < bounds[-1] <= result.objective


@pytest.mark.parametrize("start", ["constant", "unconstrained_fit"])
def test_a_poor_point_gets_the_optimum_and_its_bound(start):
    _, problem, result = hard_case()
    certificate = certify(problem, getattr(problem, start)())
    assert not certificate.is_global
    assert certificate.better_theta == pytest.approx(result.theta, abs=1e-3)
    assert certificate.lower_bound == pytest.approx(result.objective, abs=2e-6)


def test_sparse_inputs_and_any_units_get_the_same_certificate():
    data, problem, result = hard_case()
    for changes in {"X": sparse.csr_array(data.X)}, {"X": 1e3 * data.X + 1e6, "C": 1e-6}:
        _, problem, fit = hard_case(data=changes)
        certificate = certify(problem, fit.theta)
        assert certificate.is_global
        assert certificate.lower_bound == pytest.approx(result.objective, abs=2e-6)


@pytest.mark.parametrize("C", [1e8, 1e16, np.inf])
def test_a_vanishing_penalty_keeps_at_least_the_relaxations_bound(C):
    data = hard_case()[0]
    _, problem, result = hard_case(data={"C": C, "X": np.c_[data.X, data.X]})
    relaxed = certify(problem, result.theta, max_rounds=0).lower_bound
    assert 0 < relaxed <= certify(problem, result.theta).lower_bound <= result.objective


def test_a_continuous_viewpoint_is_tightened_too():
    data = make_data(n_rows=150)
    viewpoints = [ContinuousViewpoint(data.age, 8.0)]
    problem = LogisticProblem(data.X, data.y, viewpoints=viewpoints, eta=0.1)
    result = SCP().solve(problem)
    relaxed, tight = (certify(problem, result.theta, max_rounds=n).lower_bound for n in (0, 60))
    assert relaxed + 1e-4 < tight <= result.objective
    assert verified(certify(problem, result.theta, max_rounds=3), problem) > relaxed


@pytest.mark.parametrize("name", ["adult", "dutch"])
@pytest.mark.parametrize("viewpoint", ["modelled", "observed"])
def test_the_papers_tightest_fits_are_global(name, viewpoint):
    X, y, G = case(name, viewpoint)
    model = paper.classifier(eta=0.0, certify=True).fit(X, y, sensitive_proba=G)
    assert model.certificate_.is_global


@pytest.mark.slow
@pytest.mark.parametrize("viewpoint", ["modelled", "observed"])
@pytest.mark.parametrize(
    ("name", "C", "eta"),
    [("adult", 100, 0.05), *(("dutch", C, eta) for C in (100, np.inf) for eta in (0, 0.05))],
)
def test_so_are_those_with_a_weak_penalty_or_none(name, C, eta, viewpoint):
    X, y, G = case(name, viewpoint)
    model = paper.classifier(eta=eta, C=C, certify=True).fit(X, y, sensitive_proba=G)
    assert model.certificate_.is_global


def test_a_level_that_has_one_class_is_bounded_and_the_lack_of_a_minimum_is_stated():
    data = hard_case()[0]
    is_rare = (data.y == 0) & (np.arange(300) < 12)
    X = np.c_[data.X, is_rare, 1 - is_rare]
    _, problem, result = hard_case(data={"C": np.inf, "X": X})
    certificate = certify(problem, result.theta, max_rounds=40)
    assert "no minimum" in certificate.message
    assert len(certificate.proof.opening["separated"]) > 0
    relaxed = certify(problem, result.theta, max_rounds=0).lower_bound
    assert relaxed < certificate.lower_bound <= verified(certificate, problem) <= result.objective


def test_wholly_separable_classes_get_that_statement():
    data = hard_case()[0]
    _, problem, result = hard_case(data={"C": np.inf, "X": np.c_[data.X, data.y]})
    certificate = certify(problem, result.theta)
    assert "no minimum" in certificate.message
    assert certificate.lower_bound <= result.objective


class TestBranchAndBound:
    problem = clustered(5).problem

    def test_it_can_be_stopped_after_any_round_with_a_bound_that_only_rises(self):
        whole, bounds = BranchAndBound().solve(self.problem), []
        assert (whole.status, whole.details["certificate"].is_global) == ("converged", True)
        for n in 0, 2, 5, 20:
            stopped = BranchAndBound().solve(self.problem, None, lambda at, _, n=n: at[0] >= n)
            assert stopped.status == "interrupted"
            assert not stopped.details["certificate"].is_global
            bounds.append(stopped.details["certificate"].lower_bound)
        assert bounds == sorted(bounds)
        assert bounds[0] == -np.inf < bounds[1] < bounds[-1] < whole.objective

    def test_ctrl_c_returns_the_bound_so_far(self):
        def interrupt(iteration, theta):
            if iteration.iteration == 6:
                raise KeyboardInterrupt

        result = BranchAndBound().solve(self.problem, callback=interrupt)
        assert result.status == "interrupted"
        assert 0 < result.details["certificate"].lower_bound < result.objective

    def test_a_wider_gap_takes_fewer_rounds(self):
        exact, rough = (BranchAndBound(gap=gap).solve(self.problem) for gap in (1e-6, 0.02))
        assert 1e-6 < rough.details["certificate"].gap <= 0.02
        assert rough.n_iter < exact.n_iter

    def test_the_default_budget_is_repeatable(self):
        first, second = (BranchAndBound().solve(self.problem) for _ in range(2))
        assert first.details["certificate"].lower_bound == second.details["certificate"].lower_bound

    def test_a_long_run_shows_its_gap(self, monkeypatch, caplog):
        BranchAndBound(max_rounds=3).solve(self.problem)
        assert not caplog.records
        monkeypatch.setattr(_search, "_PROGRESS_SECONDS", 0)
        BranchAndBound(max_rounds=3).solve(self.problem)
        assert [one.levelno for one in caplog.records] == [logging.WARNING] * 3

    def test_an_estimator_takes_it_and_keeps_no_proof(self):
        data, solver = clustered(5), BranchAndBound()
        model = paper.classifier(eta=data.eta, C=data.C, solver=solver)
        model.fit(data.X, data.y, data.weight, sensitive_proba=data.G)
        certificate = model.result_.details["certificate"]
        assert (certificate.is_global, certificate.proof) == (True, None)
        assert vars(solver) == vars(clone(solver))

    def test_a_problem_without_a_bound_gets_the_local_answer_and_the_reason(self):
        problem = self.problem.sharpened(0.5)
        result = BranchAndBound().solve(problem)
        assert result.objective == pytest.approx(SCP().solve(problem).objective, abs=1e-6)
        assert "decisions" in result.details["certificate"].message


def test_a_fit_takes_the_global_optimum_where_its_solver_stops_at_a_worse_one():
    data = bumpy(14)
    (best, _), (worse, start), *_ = local_optima(data, 14)

    class Misled(SCP):
        def solve(self, problem, given=None, callback=None):
            own = problem.parameters(start[:-1], start[-1:])
            return super().solve(problem, own if given is None else given)

    for is_certified, expected in (False, worse), (True, best):
        model = paper.classifier(eta=data.eta, C=data.C, solver=Misled(), certify=is_certified)
        model.fit(data.X, data.y, data.weight, sensitive_proba=data.G)
        assert model.result_.objective == pytest.approx(expected, abs=1e-5)
    assert model.certificate_.is_global


def two_inputs(seed, viewpoint):
    """A regression on two inputs, with its viewpoint's columns and the problem's arguments."""
    rng = np.random.default_rng(seed)
    X, weight = rng.normal(size=(40, 2)) * [1, 30] + [0, 500], rng.gamma(4, size=40)
    y = 2 * X[:, 0] + X[:, 1] / 30 + rng.normal(size=40)
    v = X[:, 0] + 0.5 * rng.normal(size=40)
    if viewpoint == "groups":
        G = definitions.one_hot(v > 0)
        return Bunch(X=X, y=y, weight=weight, g=G[None], given={"sensitive_proba": G})
    g = np.exp(-np.square(np.subtract.outer(v, v) / 0.7) / 2)[..., None]
    return Bunch(X=X, y=y, weight=weight, g=g, given={"viewpoints": [ContinuousViewpoint(v, 0.7)]})


def regression_on_a_grid(data, eta, alpha=0.0, target_noise=None):
    """The least objective of any neutral point on a grid, by the definitions."""
    w, least = data.weight / data.weight.sum(), np.inf
    X, y = data.X - w @ data.X, data.y - w @ data.y
    relative = np.broadcast_to(data.g / (w @ data.g)[:, None], (40, *data.g.shape[1:]))
    for coef in np.mgrid[-1:3:60j, -0.02:0.06:60j].reshape(2, -1).T:
        error = w @ (y - X @ coef) ** 2
        t = X @ coef / (target_noise or np.sqrt(error))
        near = w * np.exp(-np.square(np.subtract.outer(t, t)) / 2)
        if (np.einsum("ji,jiv->jv", near, relative) / near.sum(1)[:, None]).max() <= 1 + eta:
            least = min(least, (error + alpha * coef @ coef / data.weight.sum()) / (2 * w @ y**2))
    return least


@pytest.mark.parametrize(
    "viewpoint", [pytest.param("groups", marks=pytest.mark.slow), "continuous"]
)
@pytest.mark.parametrize("options", [{}, {"alpha": 20.0}, {"target_noise": 1.0}])
def test_a_regression_is_solved_globally_by_a_grid_and_by_the_checker(viewpoint, options):
    data = two_inputs(0, viewpoint)
    given = data.given | options | {"sample_weight": data.weight}
    problem = GaussianProblem(data.X, data.y, eta=0.4, **given)
    result = BranchAndBound().solve(problem)
    certificate, least = certify(problem, result.theta), regression_on_a_grid(data, 0.4, **options)
    assert problem.at(problem.unconstrained_fit()).objective + 0.01 < certificate.lower_bound
    assert certificate.is_global
    assert (
        certificate.lower_bound <= verified(certificate, problem) <= least < result.objective + 0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_a_regression_with_a_repeated_column_and_strata(alpha):
    data = two_inputs(1, "groups")
    X, model = np.c_[data.X, 2 * data.X[:, 0]], NeutralLinearRegression(eta=0.4, alpha=alpha)
    problem = model.make_problem(X, data.y, **data.given, control_features=np.arange(40) % 2)
    certificate = certify(problem, BranchAndBound().solve(problem).theta)
    assert certificate.is_global
    assert verified(certificate, problem) >= certificate.lower_bound


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_default_regression_has_the_papers_bound_and_a_gap_for_its_cuts():
    data, found = two_inputs(0, "groups"), {}
    for constrain in "probabilities", "both", "decisions":
        model = NeutralLinearRegression(eta=0.4, constrain=constrain, certify=True)
        model.fit(data.X, data.y, **data.given)
        found[constrain] = model.certificate_
        assert model.certificate_.lower_bound <= model.result_.objective
    assert found["probabilities"].is_global
    assert found["both"].lower_bound == pytest.approx(found["probabilities"].lower_bound, abs=1e-5)
    assert found["decisions"].lower_bound == -np.inf


@pytest.mark.parametrize(("noise", "tol"), [(0.3, 0.02), (0.002, 1e-6)])
def test_a_tolerance_above_a_regressions_objective_proves_no_more(noise, tol):
    data = two_inputs(0, "groups")
    y = data.X @ [1, 0.06] + noise * np.random.default_rng(0).normal(size=40)
    problem = GaussianProblem(data.X, y, eta=5, **data.given)
    best = SCP().solve(problem)
    assert certify(problem, 0.9999 * best.theta, tol=tol).lower_bound <= best.objective < tol


@pytest.mark.parametrize("noise", [None, 1.0])
@pytest.mark.parametrize(("columns", "eta", "reason"), [(0, 1, "varies"), (1, 0, "η = 0")])
def test_a_regression_with_nothing_to_search_says_so(columns, eta, reason, noise):
    data = two_inputs(0, "groups")
    problem = GaussianProblem(data.X**columns, data.y, eta=eta, target_noise=noise, **data.given)
    assert reason in BranchAndBound().solve(problem).details["certificate"].message


def test_housing_is_global_at_the_papers_loosest_bound():
    housing = paper_problem("housing")
    model = paper.regressor(eta=10, viewpoint=LinearRegression(), certify=True)
    model.fit(housing.X, housing.y, sensitive_features=housing.sensitive_features)
    assert model.certificate_.is_global
