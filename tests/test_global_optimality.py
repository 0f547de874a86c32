"""The parabolas' certificate, against brute force, many starts and an independent verifier."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.utils import Bunch

from neutralcvx.convexification import certify
from neutralcvx.convexification._parabolas import Boxes, Curve
from neutralcvx.problems import LogisticProblem
from neutralcvx.solvers import SCP
from neutralcvx.viewpoints import ContinuousViewpoint
from tests import definitions, paper, verifier
from tests.reference import case
from tests.synthetic import make_data

ALLOWED = 5e-7


@pytest.mark.parametrize("seed", range(4))
def test_each_parabola_lies_under_its_row_and_could_be_no_higher(seed):
    rng, n = np.random.default_rng(seed), 2000
    cost = rng.choice([-1, 1], n) * rng.choice([0.5, 1, 1.001, 3, 200], n) * rng.choice([1, 1.3], n)
    t = rng.normal(scale=3, size=n)
    trough = Boxes(cost, t, t).trough + rng.normal(size=n) * 10 ** rng.uniform(-6, -1, n)
    t = np.where(np.isfinite(trough) & (rng.random(n) < 0.3), trough, t)
    low, high = t + [[-1], [1]] * 10 ** rng.uniform(-3, 3, (2, n)) * (rng.random((2, n)) < 0.95)
    boxes = Boxes(cost, low, high)
    kappa, _ = boxes.curvature(Curve(cost, t))
    excess = (kappa - verifier.largest_curvature(cost, t, low, high)) / (1 + np.abs(cost))
    # A parabola that is lowered by ε may curve by 2ε / d² more, towards an end that is d away.
    nearest = np.minimum(*(np.where(end == t, np.inf, np.abs(end - t)) for end in (low, high)))
    lowering = 2 * boxes.rounding / nearest**2 / (1 + np.abs(cost))
    assert (excess - lowering).max() < 1e-6  # the grid's own error, beside t
    assert excess.min() > -2e-5
    z = np.sinh(np.linspace(np.arcsinh(low), np.arcsinh(high), 3000))
    parabola = verifier.h(t, cost) + verifier.slope(t, cost) * (z - t) + kappa * (z - t) ** 2 / 2
    assert (parabola - verifier.h(z, cost) <= 2 * boxes.rounding).all()


@pytest.mark.parametrize("t", [40.0, 700.0, 800.0, 1e4])
@pytest.mark.parametrize("side", [-1, 1])
def test_so_does_one_that_touches_where_the_curvature_underflows(side, t):
    cost, touch, z = np.array([5.0 * side]), side * np.array([t]), side * np.arange(-100, t + 100)
    boxes = Boxes(cost, z.min(keepdims=True), z.max(keepdims=True))
    kappa, _ = boxes.curvature(Curve(cost, touch))
    tangent = verifier.h(touch, cost) + verifier.slope(touch, cost) * (z - touch)
    assert (
        tangent + kappa * (z - touch) ** 2 / 2 - verifier.h(z, cost) <= 2 * boxes.rounding
    ).all()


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


def objective_and_ratios(data, points):
    """By the definitions, for rows (coef, intercept)."""
    z, w = points @ np.c_[data.X, np.ones(60)].T, data.weight / data.weight.sum()
    penalty = np.sum(points[..., :-1] ** 2, axis=-1) / (2 * data.C * data.weight.sum())
    rates = [(f * w) @ data.G / (f @ w)[..., None] for f in (expit(z) + 1e-300, expit(-z) + 1e-300)]
    ratios = np.concatenate([rate / (w @ data.G) for rate in rates], axis=-1)
    return (np.logaddexp(0, z) - data.y * z) @ w + penalty, ratios


def local_optima(data, seed):
    """SciPy's from random starts, best first. Each uses most of what a solver may leave."""
    rng, found = np.random.default_rng(seed), {}
    bound = {
        "type": "ineq",
        "fun": lambda x: 1 + data.eta + 4e-7 - objective_and_ratios(data, x)[1],
    }
    for start in 3 * rng.normal(size=(12, data.X.shape[1] + 1)):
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


def verified(certificate, problem, data):
    """The bound that the verifier finds."""
    proof = certificate.proof
    arguments = proof, data.X, data.y, data.weight, data.C, *proof.row_coefficients(problem)
    if hasattr(proof, "q"):
        return verifier.dual_bound(*arguments)
    bound, boxes = verifier.box_bound(*arguments)
    assert (proof.low <= boxes[0] + 1e-4).all()
    assert (proof.high >= boxes[1] - 1e-4).all()
    return bound


def check_against_every_rival(seed):
    """Returns the certificates of the local optima that beat a coin, best first."""
    data = bumpy(seed)
    problem, optima = problem_of(data), local_optima(data, seed)
    best = min([value for value, _ in optima], default=np.inf)
    if data.X.shape[1] == 1:
        grid = np.sinh(np.mgrid[-4:4:201j, -4:4:201j]).reshape(2, -1).T
        values, ratios = objective_and_ratios(data, grid)
        best = values.min(where=ratios.max(axis=1) <= 1 + data.eta + ALLOWED, initial=best)
    thetas = [problem.parameters(x[:-1], x[-1:]) for _, x in optima] or [problem.constant()]
    certificates = [certify(problem, theta) for theta in thetas]
    for theta, certificate in zip(thetas, certificates, strict=True):
        assert certificate.lower_bound <= best
        assert certificate.lower_bound <= verified(certificate, problem, data) + 1e-9
        assert not certificate.is_global or problem.at(theta).objective <= best + 1e-6
    return certificates[: sum(value < np.log(2) for value, _ in optima)]


@pytest.mark.parametrize("seed", range(12))
def test_no_neutral_point_lies_below_the_bound(seed):
    check_against_every_rival(seed)


@pytest.mark.slow
def test_nor_on_hundreds_of_problems():
    found = [check_against_every_rival(seed) for seed in range(400)]
    assert sum(len(certificates) > 1 for certificates in found) >= 20
    assert np.mean([certificates[0].is_global for certificates in found if certificates]) > 0.5


def test_an_inferior_local_optimum_is_shown_a_better_one():
    data = bumpy(14)
    problem, ((best, _), (_, inferior), *_) = problem_of(data), local_optima(data, 14)
    certificate = certify(problem, problem.parameters(inferior[:-1], inferior[-1:]))
    assert problem.at(certificate.better_theta).objective == pytest.approx(best, abs=1e-6)
    assert not certificate.is_global


def test_rounds_that_stall_still_prove_a_lower_level():
    data = bumpy(62)
    problem = problem_of(data)
    theta = SCP().solve(problem).theta
    certificate = certify(problem, theta)
    assert certificate.lower_bound > certify(problem, theta, max_rounds=3).lower_bound + 0.005
    assert certificate.lower_bound <= verified(certificate, problem, data) + 1e-9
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
        {"data": {"weight": np.arange(300.0) % 3}},
    ],
)
def test_the_rounds_close_a_gap_and_their_proof_checks(options):
    changes = options.get("data", {})
    data, problem, result = hard_case(**options)
    assert certify(problem, result.theta, max_rounds=0).relative_gap > 1e-3
    certificate = certify(problem, result.theta)
    assert certificate.is_global
    assert certificate.better_theta is None
    bound = verified(certificate, problem, Bunch(**data | changes))
    assert certificate.lower_bound - 1e-9 <= bound <= certificate.lower_bound + 1e-6


def test_the_verifier_rejects_a_proof_that_was_cut_short():
    data, problem, result = hard_case()
    certificate = certify(problem, result.theta)
    proof = replace(certificate.proof, steps=certificate.proof.steps[-1:])
    with pytest.raises(AssertionError):
        assert verified(replace(certificate, proof=proof), problem, data) > result.objective - 1e-5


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
    assert verified(certificate, problem, data) == pytest.approx(certificate.lower_bound, abs=1e-10)


def test_fewer_rounds_only_loosen_the_bound():
    data = make_data(n_rows=300, n_features=5)
    groups = np.digitize(
        data.X[:, 0] + 0.3 * np.random.default_rng(1).normal(size=300), [-0.8, 0.8]
    )
    problem = LogisticProblem(data.X, data.y, sensitive_proba=definitions.one_hot(groups), eta=0.02)
    result = SCP().solve(problem)
    bounds = [certify(problem, result.theta, max_rounds=n).lower_bound for n in (0, 1, 2.5, 60)]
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


@pytest.mark.parametrize("name", ["adult", "dutch"])
@pytest.mark.parametrize("viewpoint", ["modelled", "observed"])
def test_the_papers_tightest_fits_are_global(name, viewpoint):
    X, y, G = case(name, viewpoint)
    model = paper.classifier(eta=0.0, certify=True).fit(X, y, sensitive_proba=G)
    assert model.certificate_.is_global
