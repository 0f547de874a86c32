"""The classes of docs/extending.md, against definitions that are written out here."""

import ast

import cvxpy as cp
import numpy as np
import pytest
from scipy import linalg, optimize, sparse
from scipy.special import expit, softmax
from scipy.stats import norm

from neutralcvx.constraints import Bound
from neutralcvx.convexification import certify, relax
from neutralcvx.decisions import DecisionFamily
from neutralcvx.models import Likelihood, Scores
from neutralcvx.problems import LogisticProblem, check_derivatives
from neutralcvx.solvers import SCP, SLSQP, Shor, Step
from neutralcvx.viewpoints import ContinuousViewpoint, DiscreteViewpoint
from tests import definitions, paper
from tests.synthetic import make_data
from tests.test_convexification import solved
from tests.test_docs import ROOT, examples

DATA = make_data(n_rows=300)
X, y, G = DATA.X, DATA.y, DATA.G
WEIGHT = np.linspace(0.5, 2, 300)
SHARE = WEIGHT / WEIGHT.sum()
PAGE = ast.parse("\n".join(examples(ROOT / "docs" / "extending.md")))


def documented(name):
    namespace = dict(globals())
    (found,) = [node for node in PAGE.body if getattr(node, "name", None) == name]
    exec(ast.unparse(found), namespace)
    return namespace[name]


Probit, Network, EqualOpportunity, BoxStep = map(
    documented, ["Probit", "Network", "EqualOpportunity", "BoxStep"]
)
BASES = Likelihood, Scores, Bound, Step


class Given(Bound):
    def __init__(self, *found):
        self.found = found

    def inequalities(self, y, g, weight):
        return self.found


def logistic(X=X, **options):
    return LogisticProblem(X, y, sensitive_proba=G, sample_weight=WEIGHT, **options)


def by_scipy(link, slack):
    """The optimum over (w, b), where `slack` takes the two columns of probabilities."""

    def proba(w):
        return link((X @ w[:-1] + w[-1])[:, None] * [-1, 1])

    def loss(w):
        return -SHARE @ np.log(proba(w)[np.arange(300), y]) + w[:-1] @ w[:-1] / (2 * WEIGHT.sum())

    constraints = {"type": "ineq", "fun": lambda w: np.ravel(slack(proba(w)))}
    return optimize.minimize(loss, np.zeros(5), constraints=constraints, tol=1e-13).fun


def opportunity_slack(f, gap):
    deserving = SHARE * y
    differences = f[:, 1] * deserving @ G / (deserving @ G) - f[:, 1] @ deserving / deserving.sum()
    return np.r_[gap - differences, gap + differences]


def test_the_page_uses_public_names_only():
    for node in ast.walk(PAGE):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("neutralcvx"):
            public = __import__(node.module, fromlist=["__all__"]).__all__
            assert {name.name for name in node.names} <= set(public)
        assert not getattr(node, "attr", "").startswith("_")
    for extension, base in zip((Probit, Network, EqualOpportunity, BoxStep), BASES, strict=True):
        assert extension.__bases__ == (base,)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_probit_gets_the_ceiling_the_floor_and_a_new_bound(container):
    problem = logistic(container(X), eta=0.2, min_ratio=0.87).with_model(likelihood=Probit())
    problem = problem.with_bounds(EqualOpportunity(0.04))

    def slack(f):
        ratios = definitions.ratios(f, G, WEIGHT).ravel()
        return np.r_[1.2 - ratios, ratios - 0.87, opportunity_slack(f, 0.04)]

    result = SCP().solve(problem)
    assert max(check_derivatives(problem).values()) < 1e-6
    assert result.converged
    assert result.objective == pytest.approx(by_scipy(norm.cdf, slack), abs=1e-7)
    coef, intercept = problem.coefficients(result.theta)
    expected = norm.cdf(X[:7] @ coef[0] + intercept)
    assert problem.predict_proba(result.theta, X[:7])[:, 1] == pytest.approx(expected)
    assert "logistic" in certify(problem, result.theta).message


def test_a_likelihood_of_several_classes_needs_no_second_derivatives():
    class Plain(Likelihood):
        def proba(self, z):
            return softmax(np.pad(z, ((1, 0), (0, 0))), axis=0)

        def slopes(self, z, f):
            return f[:, None] * (np.eye(len(f))[:, 1:, None] - f[1:])

        def constant(self, shares):
            return np.log(shares[1:] / shares[0])

    data = make_data(n_classes=4, n_groups=3)
    viewpoints = [DiscreteViewpoint.from_proba(data.G), ContinuousViewpoint(data.age, 8.0)]
    problem = LogisticProblem(data.X, data.y, viewpoints=viewpoints, eta=0.2)
    plain = problem.with_model(likelihood=Plain())
    assert max(check_derivatives(plain).values()) < 1e-6
    assert SCP().solve(plain).objective == pytest.approx(SCP().solve(problem).objective, abs=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_a_network_reaches_a_neutral_local_minimum_from_a_random_start(seed):
    problem = logistic(C=5).with_model(scores=Network(4, 3))
    result = SCP().solve(problem, problem.random_start(np.random.default_rng(seed)))
    centred = X - SHARE @ X
    inputs = np.c_[centred / np.sqrt(SHARE @ centred**2 + 4 / (5 * WEIGHT.sum())), np.ones(300)]

    def loss_and_slack(theta):
        z = np.tanh(inputs @ theta[:15].reshape(3, 5).T) @ theta[15:18] + theta[18]
        f = expit(z[:, None] * [-1, 1])
        loss = -SHARE @ np.log(f[np.arange(300), y]) + theta @ theta / (10 * WEIGHT.sum())
        return loss, 1.05 - definitions.ratios(f, G, WEIGHT).ravel()

    loss, slack = loss_and_slack(result.theta)
    assert (result.status, result.repaired) == ("converged", False)
    assert result.objective == pytest.approx(loss, abs=1e-12)
    assert slack.min() == pytest.approx(0, abs=1e-6)
    # From a saddle point, a nudge would lead SciPy downhill.
    nudged = result.theta + np.random.default_rng(0).normal(0, 1e-3, 19)
    constraints = {"type": "ineq", "fun": lambda theta: loss_and_slack(theta)[1]}
    nearby = optimize.minimize(
        lambda theta: loss_and_slack(theta)[0], nudged, constraints=constraints, tol=1e-12
    )
    assert nearby.fun >= loss - 1e-7


def test_a_loss_that_is_not_convex_has_a_positive_definite_model():
    problem = logistic().with_model(scores=Network(4, 3))
    point, none = problem.at(problem.random_start(np.random.default_rng(0))), np.empty(0, int)
    assert linalg.eigvalsh(point.hessian(none, none))[0] < -1e-3
    assert linalg.eigvalsh(point.curvature(none, none).dot(np.eye(19)))[0] > 0


@pytest.mark.parametrize("solver", [SCP(), SCP(loss="exact"), SCP(step=BoxStep()), SLSQP(), Shor()])
def test_a_new_bound_works_with_every_solver(solver):
    problem = logistic(eta=10).with_bounds(EqualOpportunity(0.02))
    result = solver.solve(problem)
    assert result.converged
    expected = by_scipy(expit, lambda f: opportunity_slack(f, 0.02))
    assert result.objective == pytest.approx(expected, abs=1e-6)
    assert opportunity_slack(problem.predict_proba(result.theta), 0.02).min() >= -1e-6


@pytest.mark.parametrize("unit", [1, 1e6])
def test_a_bound_that_the_constant_model_breaks_in_any_units(unit):
    amount = unit * np.exp(X[:, 1])
    problem = logistic(eta=0.2).with_bounds(Given((1, amount, 0.3 * unit)))

    def slack(f):
        spent = SHARE @ (f[:, 1] * amount) / unit
        return np.r_[1.2 - definitions.ratios(f, G, WEIGHT).ravel(), 0.3 - spent]

    result, point = SCP().solve(problem), problem.at(problem.constant())
    assert point.violation > 0.1
    assert result.objective == pytest.approx(by_scipy(expit, slack), abs=1e-7)
    point = problem.at(result.theta)
    last = point.describe(point.binding()).iloc[-1]
    assert (last["viewpoint"], last["ratio"]) == ("Given", pytest.approx(0.3 * unit))
    bound = certify(problem, result.theta, max_rounds=0).lower_bound
    accepted = Given((1, amount, 0.3 * unit + 5e-7 * SHARE @ amount))  # what a solver may leave
    loosened = logistic(eta=0.2 + 5e-7).with_bounds(accepted)
    assert bound == pytest.approx(solved(relax(loosened)), abs=1e-7)
    tight = certify(problem, result.theta).lower_bound
    assert tight == pytest.approx(SCP().solve(loosened).objective, abs=1e-7)
    assert problem.at(problem.unconstrained_fit()).objective + 0.01 < bound <= result.objective


@pytest.mark.parametrize("solver", [SCP(), SLSQP()])
def test_a_bound_on_a_tiny_rate_is_met_as_a_ratio_too(solver):
    problem = logistic(eta=0.02).with_bounds(Given((1, np.ones(300), 5e-4)))
    result = solver.solve(problem)
    f = problem.predict_proba(result.theta)
    assert result.converged
    assert SHARE @ f[:, 1] == pytest.approx(5e-4, abs=1e-6)
    assert definitions.ratios(f, G, WEIGHT).max() == pytest.approx(1.02, abs=1e-6)


def test_a_bound_that_nothing_meets_has_its_status():
    impossible = logistic().with_bounds(Given((1, np.ones(300), -0.1)))
    assert SCP().solve(impossible).status == "no_neutral_point"


def test_the_search_on_decisions_takes_a_new_bound():
    smooth = logistic(eta=0.3).with_bounds(Given((1, np.ones(300), 0.35)), EqualOpportunity(0.03))
    decided = smooth.scores(DecisionFamily(smooth, SCP()).solve().theta)[:, 0] > 0
    f = definitions.one_hot(decided)
    assert 0.3 < SHARE @ decided <= 0.35 + 1e-6
    assert opportunity_slack(f, 0.03).min() >= -1e-6
    assert definitions.ratios(f, G, WEIGHT).max() <= 1.3 + 1e-6


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_and_row_coefficients_give_the_constraints(n_classes):
    data = make_data(n_rows=60, n_classes=n_classes)
    viewpoints = [DiscreteViewpoint.from_proba(data.G), ContinuousViewpoint(data.age, 8.0)]
    problem = LogisticProblem(data.X + 5, data.y, viewpoints=viewpoints, min_ratio=0.8)
    problem = problem.with_bounds(Given((0, data.age, 15.0)))
    theta = problem.random_start(np.random.default_rng(0))
    coef, intercept = problem.coefficients(theta)
    z = np.pad((data.X + 5) @ coef.T + intercept, ((0, 0), (int(n_classes == 2), 0)))
    f, (k, a, b), values = softmax(z, axis=1), problem.row_coefficients(), problem.at(theta).values
    assert problem.scores(theta) == pytest.approx(z[:, 1:] - z[:, :1])
    assert problem.cvxpy_scores(cp.Constant(theta)).value == pytest.approx(problem.scores(theta))
    assert (a * f.T[k]).sum(axis=1) - b == pytest.approx(values, abs=1e-9)
    assert problem.cvxpy_values(cp.Constant(f), [3, 1]).value == pytest.approx(values[[3, 1]])


def test_a_box_step_stays_in_its_box_and_takes_the_users_terms():
    radii, path = [], []

    class Watched(BoxStep):
        def formulate(self, here):
            radii.append(here.radius)
            here.radius = min(here.radius, 0.05)
            return super().formulate(here)

    options = {"coef_constraints": lambda coef: [coef <= 0.3]}
    result = SCP(step=Watched()).solve(logistic(**options), None, lambda _, at: path.append(at))
    assert np.abs(np.diff(path, axis=0)).max() == pytest.approx(0.05, abs=1e-6)
    assert len(radii) >= result.n_iter > 5
    model = paper.classifier(**options).fit(X, y, WEIGHT, sensitive_proba=G)
    assert model.coef_.max() == pytest.approx(0.3)
    assert result.converged
    assert result.objective == pytest.approx(model.result_.objective)


def test_a_linear_program_as_the_step_converges():
    class Linear(BoxStep):
        def formulate(self, here):
            objective = cp.Minimize(here.point.gradient @ here.step + here.price * here.slack)
            return cp.Problem(objective, super().formulate(here).constraints)

    result = SCP(step=Linear(), tol=3e-8).solve(logistic())
    assert result.converged
    assert result.objective == pytest.approx(SCP().solve(logistic()).objective, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "method", "change"),
    [
        (Probit, "constant", np.sum),
        (Probit, "proba", np.transpose),
        (Probit, "proba", np.sqrt),
        (Probit, "slopes", np.squeeze),
        (Network, "constant", np.diff),
        (Network, "forward", np.ravel),
        (Network, "backward", np.transpose),
    ],
)
def test_a_wrong_method_of_a_model_is_named(kind, method, change):
    wrong = type("Wrong", (kind,), {method: lambda *given: change(getattr(kind, method)(*given))})
    part = {"likelihood": wrong()} if kind is Probit else {"scores": wrong(4, 2)}
    with pytest.raises(ValueError, match=f"Wrong.{method} must give"):
        logistic().with_model(**part)


class Reordered(Step):
    def formulate(self, here):
        t = cp.Variable(len(here.ids))
        return cp.Problem(cp.Minimize(here.quadratic_loss), [t >= 0, here.constraints <= t])


class Concave(Step):
    def formulate(self, here):
        return cp.Problem(cp.Maximize(here.quadratic_loss), [here.constraints <= 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SCP(step=Concave()).solve(logistic()), "Concave.formulate must return a convex"),
        (lambda: SCP(step=Reordered()).solve(logistic()), "whose first constraint bounds"),
        (lambda: SCP(step=BoxStep).solve(logistic()), "step must be an object"),
        (lambda: SCP(step=BoxStep(), loss="exact").solve(logistic()), "only one of loss and step"),
        (lambda: logistic().with_model(scores=Probit()), "scores must be a Scores"),
        (lambda: logistic().with_model(scores=Network(4, 2)).coefficients([]), "linear scores"),
        (lambda: logistic().with_bounds(Given((2, np.ones(300), 0))), "class position below 2"),
        (lambda: logistic().with_bounds(Given((1, np.ones(3), 0))), r"shape \(300,\)"),
        (lambda: logistic().with_bounds(Given((1, np.full(300, np.nan), 0))), "Given no finite a"),
        (lambda: logistic().with_bounds(Given()), "yields no inequality"),
        (lambda: logistic().with_bounds(Given), "Bound objects"),
        (lambda: logistic().scores(np.zeros(5), X[:, :2]), "2 columns"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
