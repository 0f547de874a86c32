"""Small synthetic problems with several optima, singular Hessians or enormous multipliers."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge

from neutralcvx import NeutralLogisticRegression, NeutralPostProcessor
from neutralcvx.convexification import certify
from neutralcvx.decisions import _search
from neutralcvx.problems import LogisticProblem
from neutralcvx.solvers import SCP, SLSQP, Solver, Stop
from tests import definitions, paper
from tests.synthetic import make_data

# They have groups of one row, and their neutral models are nearly constant.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODELS = {
    "four_classes": paper.classifier(eta=0),
    "wide_regression": paper.regressor(
        eta=0.2, viewpoint=Ridge(), target_noise=0.14057834063318583
    ),
    "tight_regression": paper.regressor(eta=1e-4, alpha=1e-3),
    "steep_bound": paper.classifier(eta=0, viewpoint=Ridge(), C=1e6),
    "singular": paper.classifier(eta=0, C=np.inf),
}


def arguments(name):
    with np.load(Path(__file__).parent / "fixtures" / "hard-problems.npz") as stored:
        return {key.split(".")[1]: stored[key] for key in stored if key.startswith(f"{name}.")}


def trapping(name):
    """The problem. The wide one has a trap, which catches only some starts near its own."""
    problem = MODELS[name].make_problem(**arguments(name))
    if name == "wide_regression":
        problem.start = lambda: problem.make_neutral(problem.unconstrained_fit())
    return problem


@pytest.mark.parametrize("name", ["four_classes", "wide_regression", "tight_regression"])
def test_further_starts_make_scp_as_good_as_slsqp(name):
    problem = trapping(name)
    result, rival = SCP().solve(problem), SLSQP().solve(problem)
    assert result.converged
    assert result.objective <= rival.objective + 1e-6 < result.details["runs"][0].objective - 0.01
    assert result.seconds >= sum(run.seconds for run in result.details["runs"])
    assert "runs" not in SCP().solve(problem, problem.start()).details


def clustered(seed):
    """Rows in a few clusters, each with its own mixture of groups."""
    rng = np.random.default_rng(seed)
    n_rows, n_features, n_classes = (
        rng.choice([50, 120, 300]),
        rng.integers(1, 4),
        rng.choice([2, 2, 3]),
    )
    n_groups, n_clusters = rng.integers(2, 6), rng.integers(3, 9)
    cluster = rng.integers(n_clusters, size=n_rows)

    def by_cluster(width):
        return rng.normal(size=(n_clusters, width))[cluster]

    X = 2 * by_cluster(n_features) + rng.choice([0.1, 0.4]) * rng.normal(size=(n_rows, n_features))
    scores = X @ rng.normal(size=(n_features, n_classes)) + by_cluster(n_classes)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    groups = (2 * by_cluster(n_groups) + rng.gumbel(size=(n_rows, n_groups))).argmax(axis=1)
    y[:n_classes], groups[:2] = range(n_classes), range(2)
    eta, C = rng.choice([0.01, 0.05, 0.1, 0.3]), rng.choice([1, 100])
    return LogisticProblem(X, y, sensitive_features=groups, eta=eta, C=C)


@pytest.mark.parametrize("seed", [23, 27, 80, 83, 146, 239])
def test_neutral_models_beyond_the_first_bound_are_found(seed):
    problem, generator = clustered(seed), np.random.default_rng(1)
    starts = [problem.unconstrained_fit(), *(problem.random_start(generator) for _ in range(4))]
    best = min(SLSQP().solve(problem, start).objective for start in starts)
    result = SCP().solve(problem)
    assert result.converged
    assert result.objective <= best + 1e-6
    assert result.objective < result.details["runs"][0].objective - 0.005


class Wanderer(Solver):
    """Passes through a given point, and claims that another is the optimum."""

    def __init__(self, passed, end):
        self.passed = passed
        self.end = end

    def minimize(self, problem, start, record):
        record(problem.at(self.passed))
        return Stop(self.end, "converged")


def test_a_better_iterate_is_returned_with_a_status_that_is_true_of_it():
    problem = clustered(83)
    worse, best = SCP().solve(problem, problem.start()), SCP().solve(problem)
    inside = SCP().solve(problem.with_eta(problem.eta / 2), best.theta)
    assert best.objective < inside.objective < worse.objective
    for passed, status in (best, "converged"), (inside, "stalled"):
        result = Wanderer(passed.theta, worse.theta).solve(problem)
        assert (result.status, result.objective) == (status, passed.objective)
        assert np.array_equal(result.original_theta, worse.theta)


def test_a_callback_ends_the_further_starts_too():
    problem, starts = MODELS["four_classes"].make_problem(**arguments("four_classes")), []

    def stop_at_the_second_start(step, theta):
        starts.extend([step] * (step.iteration == 0))
        return len(starts) == 2

    assert SCP().solve(problem, callback=stop_at_the_second_start).status == "interrupted"
    assert len(starts) == 2


def test_large_multipliers_alone_bring_no_further_starts():
    data = make_data(500, 6, n_classes=4, n_groups=4)
    result = paper.classifier().fit(data.X, data.y, sensitive_proba=data.G).result_
    assert sum(result.multipliers.values()) > 1
    assert "runs" not in result.details


def test_a_search_that_is_trapped_outside_the_bounds_says_so_early():
    problem = trapping("wide_regression")
    result = SCP().solve(problem, problem.start())
    assert (result.status, result.repaired) == ("stalled", True)
    assert result.n_iter < 100


@pytest.mark.parametrize("name", ["steep_bound", "singular"])
def test_no_accepted_fit_lies_below_the_certificate(name):
    problem = MODELS[name].make_problem(**arguments(name))
    certificate = certify(problem, SCP().solve(problem, problem.start()).theta)
    # This fit uses nearly all of the violation that a solver may leave.
    loosest = SCP().solve(problem.with_eta(4.9e-7), problem.start())
    assert problem.at(loosest.theta).violation <= 5e-7
    assert 0 < certificate.lower_bound <= loosest.objective
    assert not certificate.is_global


def test_twelve_rows_do_not_get_a_long_search(monkeypatch):
    lines, step = [], _search._LocalSearch.step
    monkeypatch.setattr(_search._LocalSearch, "step", lambda self: lines.append(step(self)))
    model = NeutralLogisticRegression(eta=0.2, C=np.inf, constrain="decisions", threshold=0.8)
    result = model.fit(**arguments("twelve_rows")).result_
    assert result.status == "constant"
    assert all(solve.status != "iteration_limit" for solve in result.details["solves"])
    assert len(lines) <= 6 * 300


def test_a_vanishing_probability_overflows_nothing():
    given = arguments("faint_group")
    base = FrozenEstimator(LogisticRegression(max_iter=50).fit(given["X"], given["y"]))
    rule = NeutralPostProcessor(base, proxy_estimator="weighted").fit(
        **given
    )  # a RuntimeWarning would fail the test
    decided = rule.predict(given["X"], sensitive_proba=given["sensitive_proba"])
    table = definitions.one_hot(decided), given["sensitive_proba"], given["sample_weight"]
    assert np.nanmax(definitions.ratios(*table)) <= 1.05 + 1e-6
