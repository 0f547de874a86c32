"""Every shortcut to a sum, against the sum written out."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone

from experiments._neutral_cases import build
from neutralcvx import NeutralLinearRegression, NeutralLogisticRegression
from neutralcvx._cones import compile_for
from neutralcvx._curvature import DenseCurvature, SecantCurvature
from neutralcvx._rows import StandardisedDesign, distinct_rows, find_ties, heaviest_tie
from neutralcvx.constraints import Bound
from neutralcvx.cuts import _rounding
from neutralcvx.cuts._constraints import CutConstraints
from neutralcvx.decisions._conflict import are_impossible
from neutralcvx.decisions._problem import DecisionProblem
from neutralcvx.exceptions import FitWarning
from neutralcvx.models import Likelihood, winners
from neutralcvx.problems import LogisticProblem, check_derivatives, counting, remembering
from neutralcvx.solvers import SCP, SLSQP, DirectStep
from neutralcvx.solvers._scp import _reduced_step
from neutralcvx.studies import paper_problem
from tests import definitions
from tests.synthetic import make_data


def categorical(n_classes=2, n_rows=20_000, n_distinct=900):
    """One-hot rows that repeat, with an offset column, a rare count, and weights that may be 0."""
    generator = np.random.default_rng(0)
    levels = generator.choice(12, (n_distinct, 3), p=softmax(-np.arange(12) / 1.5))
    counts = generator.poisson(3, n_distinct) * (generator.random(n_distinct) < 0.05)
    year = 1e6 + generator.integers(0, 4, n_distinct)
    X = np.column_stack([year, np.eye(12)[levels].reshape(n_distinct, -1), counts])
    X = X[generator.integers(n_distinct, size=n_rows)]
    y = (X[:, 1 : n_classes + 1] + generator.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    G = np.eye(2)[(generator.random(n_rows) < 0.3 + 0.4 * X[:, 1]).astype(int)]
    return X, y, G, generator.integers(0, 3, n_rows).astype(float)


def n_compact_rows(problem):
    return len(problem.rows.compact.column("weight"))


def assert_is_the_definition(problem, X, y, G, weight):
    theta = 0.1 * np.random.default_rng(1).normal(size=problem.n_params)
    coef, intercept = problem.coefficients(theta)
    scores = (X - X[0]) @ coef.T + (X[0] @ coef.T + intercept)
    f = softmax(np.pad(scores, ((0, 0), (1, 0))) if len(coef) == 1 else scores, axis=1)
    loss = -weight @ np.log(f[np.arange(len(y)), y]) + (coef**2).sum() / 2
    assert problem.at(theta).objective == pytest.approx(loss / weight.sum(), abs=1e-9)
    assert problem.at(theta).ratios == pytest.approx(definitions.ratios(f, G, weight), abs=1e-9)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(("n_classes", "n_distinct"), [(2, 900), (3, 900), (2, 10**5)])
def test_compact_rows_have_the_sums_of_the_rows(form, n_classes, n_distinct):
    X, y, G, weight = categorical(n_classes, n_distinct=n_distinct)
    if form is sparse.csr_array:
        X[:, 0] -= 1e6
    if n_distinct > len(X):
        X[:, 0] += np.random.default_rng(2).integers(0, 2**10, len(X)) / 8
    problem = LogisticProblem(form(X), y, sensitive_proba=G, sample_weight=weight)
    assert (n_compact_rows(problem) < len(X) / 4) == (n_distinct < len(X))
    assert_is_the_definition(problem, X, y, G, weight)
    point, ids = problem.at(np.full(problem.n_params, 0.05)), np.array([0, 3])
    plain = problem._with(rows=replace(problem.rows, compact=None)).at(point.theta)
    assert point.gradient == pytest.approx(plain.gradient, abs=1e-12)
    assert point.jacobian(ids) == pytest.approx(plain.jacobian(ids), abs=1e-12)
    assert point.hessian(ids, ids + 1.0) == pytest.approx(plain.hessian(ids, ids + 1.0), abs=1e-11)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_only_the_rows_that_differ_by_less_than_their_keys_show_stay_apart(form):
    X, y, G, weight = categorical()
    X[:, 0] -= 1e6
    before = n_compact_rows(LogisticProblem(form(X), y, sensitive_proba=G))
    X[-50:, -2] += 1e-300 * (X[-50:, -2] == 0)
    G[-80:-50] += 1e-300
    problem = LogisticProblem(form(X), y, sensitive_proba=G, sample_weight=weight)
    assert before + 70 < n_compact_rows(problem) <= before + 80
    assert_is_the_definition(problem, X, y, G, weight)


def test_rows_with_other_memberships_are_not_merged():
    X, y, _, weight = categorical()
    G = np.random.default_rng(3).dirichlet([1, 1], len(X))
    problem = LogisticProblem(X, y, sensitive_proba=G, sample_weight=weight)
    assert n_compact_rows(problem) == len(X)
    assert_is_the_definition(problem, X, y, G, weight)


@pytest.mark.parametrize(("shape", "sort"), [((200,), False), ((200,), True), ((200, 3), True)])
def test_distinct_rows_are_the_first_of_each_set(shape, sort):
    keys = np.asfortranarray(np.random.default_rng(0).integers(4, size=shape) / 3)
    first, places = distinct_rows(keys, sort=sort)
    assert np.array_equal(keys[first][places], keys)
    assert sorted(first) == sorted(np.unique(keys, axis=0, return_index=True)[1])


def test_rows_that_differ_by_rounding_are_tied():
    table = np.array([[0.3, 0.1 + 0.2, 0.3, 0.4], [1, 1, 2, 1]])
    assert sorted(find_ties(table)[0]) == [0, 2, 3]
    assert heaviest_tie(table, np.array([0.2, 0.25, 0.4, 0.15])) == pytest.approx(0.45)


class Lopsided(Likelihood):
    """A softmax of mixed scores, whose slopes are not symmetric."""

    MIX = np.array([[0, 0, 0], [1, 0.5, 0], [0, 1, 0], [0.2, 0, 2]])

    def proba(self, z):
        return softmax(self.MIX @ z, axis=0)

    def slopes(self, z, f):
        return f[:, None] * (self.MIX[:, :, None] - self.MIX.T @ f)

    def constant(self, shares):
        return np.linalg.solve(self.MIX[1:], np.log(shares[1:] / shares[0]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_classes", "likelihood"), [(2, None), (4, None), (4, Lopsided())])
def test_many_gradients_at_once_are_those_taken_one_by_one(form, n_classes, likelihood):
    data = make_data(n_classes=n_classes, n_groups=5)
    problem = LogisticProblem(form(data.X), data.y, sensitive_proba=data.G, min_ratio=0.9)
    problem = problem.with_model(likelihood=likelihood)
    point = problem.at(problem.random_start(np.random.default_rng(0)))
    ids = np.arange(len(point.values))
    one_by_one = np.vstack([point.jacobian(ids[[i]]) for i in ids])
    assert point.jacobian(ids) == pytest.approx(one_by_one, abs=1e-12)
    check_derivatives(problem, point.theta)


@pytest.mark.parametrize("n_weights", [1, 6])
def test_grams_of_few_and_of_many_weights(n_weights):
    generator = np.random.default_rng(0)
    A, weights = generator.normal(size=(50, 5)), generator.normal(size=(n_weights, 50))
    expected = np.einsum("mi,ij,ik->mjk", weights, A, A)
    assert StandardisedDesign(A).grams(weights) == pytest.approx(expected)


def test_secant_updates_are_bfgs():
    generator, identity = np.random.default_rng(0), np.eye(4)
    H = np.diag([1.0, 2, 3, 4])
    model = DenseCurvature(H, None, None)
    for s in generator.normal(size=(3, 4)):
        y = (2 * identity + 0.3) @ s
        model = SecantCurvature(model, s, y)
        assert model.agreement == pytest.approx(s @ y / (s @ H @ s))
        H = H - np.outer(H @ s, H @ s) / (s @ H @ s) + np.outer(y, y) / (s @ y)
    assert model.dot(identity) == pytest.approx(H)
    assert model.solve(H) == pytest.approx(identity, abs=1e-9)


def test_one_hessian_takes_scp_from_the_unconstrained_fit_of_adult():
    problem = paper_problem("adult").problem
    start = problem.unconstrained_fit()
    with counting() as tally:
        result = SCP().solve(problem, start)
    assert result.converged
    assert (len(tally.hessians), result.n_iter <= 10) == (1, True)


@pytest.mark.parametrize("solver", ["ECOS", "CLARABEL"])
def test_a_filled_template_is_what_cvxpy_compiles(solver):
    if solver not in cp.installed_solvers():
        pytest.skip(f"{solver} is not installed")
    generator, template = np.random.default_rng(0), _reduced_step._template(4)
    values = np.tril(generator.normal(size=(4, 4))), *generator.normal(size=(2, 4)), 1e-7
    filled = template.filled(*values)(solver)[0]
    template.filled(*(2 * value for value in values))(solver)  # which must leave that one alone
    for parameter, value in zip(template._parameters, values, strict=True):
        parameter.value = value
    compiled = compile_for(template.problem, solver)[0]
    arrays = [k for k, v in compiled.items() if isinstance(v, np.ndarray) or sparse.issparse(v)]
    assert len(arrays) >= 3
    for key in arrays:
        assert abs(filled[key] - compiled[key]).max() == 0


def test_a_table_with_many_dense_columns_is_not_copied():
    X, y, G, _ = categorical()
    X = np.hstack([X, np.random.default_rng(4).normal(size=(len(X), 20))])
    assert LogisticProblem(X, y, sensitive_proba=G).rows.compact is None


@pytest.mark.parametrize("shape", [{}, {"n_groups": 6}, {"n_classes": 3}])
def test_one_pass_for_two_outputs_gives_the_sums_of_each(shape):
    data = make_data(**shape)
    problem = LogisticProblem(data.X, data.y, sensitive_proba=data.G)
    theta, ids = problem.unconstrained_fit(), np.arange(len(problem.constraints))
    smooth = problem.sharpened(0.2), problem, problem.sharpened(0.5)

    def sums():
        decided, points = problem.decided(0.5).at(theta), [one.at(theta) for one in smooth]
        return [decided.values, *(np.c_[one.values, one.jacobian(ids)] for one in points)]

    apart = sums()
    with remembering():
        for found, expected in zip(sums(), apart, strict=True):
            assert found == pytest.approx(expected, abs=1e-12)
    decisions = definitions.one_hot(problem.predict_proba(theta).argmax(axis=1))
    assert problem.decided(0.5).at(theta).ratios == pytest.approx(
        definitions.ratios(decisions, data.G)
    )


def test_winners_are_the_first_of_the_largest():
    scores = np.random.default_rng(0).integers(3, size=(4, 200)).astype(float)
    assert np.array_equal(winners(scores), np.eye(4, dtype=bool)[scores.argmax(axis=0)].T)


@pytest.mark.parametrize("shape", [{}, {"n_classes": 4, "n_groups": 12}])
def test_steps_by_least_squares_are_those_of_cvxpy(shape, monkeypatch):
    data = make_data(n_rows=1500, **shape)
    problem = LogisticProblem(data.X, data.y, sensitive_proba=data.G, eta=0.02)
    direct, foreseen = (
        SCP(step=one).solve(problem, problem.constant()) for one in (DirectStep(), None)
    )
    monkeypatch.setattr(_reduced_step, "_MANY", np.inf)
    plain = SCP().solve(problem, problem.constant())
    assert set(direct.details["cone_solvers"]) == {"NNLS"}
    assert "NNLS" not in foreseen.details["cone_solvers"]
    for result in direct, foreseen:
        assert result.theta == pytest.approx(plain.theta, abs=1e-6)
        assert result.n_iter == plain.n_iter


@pytest.mark.parametrize(("n_params", "n_constraints"), [(3, 40), (8, 60), (12, 6)])
@pytest.mark.parametrize("seed", range(4))
def test_a_step_by_least_squares_pays_at_most_a_tenth_more_for_slack(n_params, n_constraints, seed):
    generator, price = np.random.default_rng(seed), 10.0
    root, gradient = generator.normal(size=(2 * n_params, n_params)), np.ones(n_params)
    jacobian = generator.normal(size=(n_constraints // 2, n_params))
    jacobian = np.vstack([jacobian, -jacobian])  # so no step mends them all
    values = generator.random(n_constraints)
    here = SimpleNamespace(
        point=SimpleNamespace(gradient=gradient),
        jacobian=jacobian,
        curvature=DenseCurvature(root.T @ root),
        multipliers=np.zeros(n_constraints),
        price=price,
    )
    found = _reduced_step.DirectSubproblem(here, ["CLARABEL"]).solve(values)
    paid = found.multipliers.sum()
    assert found.cone_solver == "NNLS"
    assert price < paid <= 1.1 * price

    step, slack = cp.Variable(n_params), cp.Variable(nonneg=True)
    cost = gradient @ step + cp.sum_squares(root @ step) / 2 + paid * slack
    cp.Problem(cp.Minimize(cost), [values + jacobian @ step <= slack]).solve("CLARABEL")
    assert found.direction == pytest.approx(step.value, abs=1e-5)
    assert found.slack == pytest.approx(slack.value, abs=1e-5)


def test_a_step_among_more_constraints_than_parameters_keeps_the_flattest_direction():
    generator = np.random.default_rng(0)
    groups, hidden = generator.integers(30, size=2000), generator.normal(size=2000)
    X = generator.normal(groups / 30)[:, None] + 0.1 * generator.normal(size=(2000, 30))
    y = generator.random(2000) < expit(X[:, 2] + hidden)
    model = NeutralLogisticRegression(C=np.inf, eta=0.1, constrain="probabilities")
    objectives = []
    for second in hidden, X[:, 0] + 1e-6 * hidden:  # the same models, in other coordinates
        X[:, 1] = second
        objectives.append(model.fit(X, y, sensitive_features=groups).result_.objective)
    assert objectives[1] == pytest.approx(objectives[0], abs=1e-4)


def test_rounding_soon_gives_up_on_a_wide_miss(monkeypatch):
    inputs, counts = np.random.default_rng(0).normal(size=(300, 1)), []
    model, ranked = NeutralLinearRegression(constrain="decisions"), CutConstraints.ranking
    for near_miss in _rounding._NEAR_MISS, np.inf:
        monkeypatch.setattr(_rounding, "_NEAR_MISS", near_miss)
        with (
            patch.object(CutConstraints, "ranking", autospec=True, side_effect=ranked) as ranking,
            pytest.warns(FitWarning, match="constant"),
        ):
            model.fit(inputs, inputs[:, 0], sensitive_features=inputs[:, 0] > 0)
        counts.append(ranking.call_count)
    assert counts[0] < counts[1] / 10


@pytest.mark.parametrize("options", [{}, {"conditional_on": "target"}, {"selection_rate": 0.3}])
def test_a_search_on_a_subsample_loses_little_to_one_on_all_rows(options, monkeypatch):
    data = make_data(n_rows=300_000, n_features=16)
    model, given = NeutralLogisticRegression(**options), {"sensitive_features": data.groups}
    assert model.make_problem(data.X, data.y, **given).coarse() is not None
    found = clone(model).fit(data.X, data.y, **given)
    monkeypatch.setattr(DecisionProblem, "coarse", lambda self: None)
    plain = model.fit(data.X, data.y, **given)
    assert found.result_.details["rounds"] > 0
    assert found.result_.objective == pytest.approx(plain.result_.objective, abs=5e-4)
    for f in found.predict_proba(data.X), definitions.one_hot(found.predict(data.X)):
        g = definitions.one_hot(data.groups)
        assert definitions.margins(f, g, data.y, eta=0.05, **options).min() >= -1e-6


@pytest.mark.parametrize("seed", range(6))
def test_column_generation_agrees_with_the_whole_linear_program(seed):
    data = make_data(n_rows=120, n_classes=2 + seed % 2, seed=seed)

    class Recall(Bound):
        def inequalities(self, y, g, weight):
            yield 1, -1.0 * (y == 1), -0.9 * (weight @ (y == 1))

    verdicts = []
    for rate in np.linspace(0.05, 0.95, 10):
        options = {"bounds": [Recall()], "selection_rate": rate, "pos_label": 1}
        problem = LogisticProblem(data.X, data.y, sensitive_proba=data.G, **options)
        f = cp.Variable((120, len(problem.classes)), nonneg=True)
        least = cp.Problem(cp.Minimize(cp.max(problem.cvxpy_values(f))), [cp.sum(f, axis=1) == 1])
        columns = map(problem.rows.all.column, ("viewpoint", "weight"))
        verdicts.append(are_impossible(problem.constraints, *columns))
        assert verdicts[-1] == (least.solve("CLARABEL") > 1e-5)
    assert 0 < sum(verdicts) < 10


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The classes are linearly separable")
def test_cold_starts_reach_the_best_optimum_of_unpenalised_adult():
    problem = build("adult", "many groups", 3000, eta=0.0, C=np.inf)
    best = SLSQP(max_iter=1000).solve(problem, problem.random_start(np.random.default_rng([0, 2])))
    starts = (problem.random_start(np.random.default_rng([0, seed])) for seed in range(5))
    converged = [run for start in starts if (run := SCP().solve(problem, start)).converged]
    assert len(converged) >= 3
    assert max(run.objective for run in converged) <= best.objective + 1e-6
