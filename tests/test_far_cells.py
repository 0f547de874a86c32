"""Cells up to 1e20 from the rest of their column, against fits that have no such cell."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_softmax
from sklearn.utils import Bunch

from neutralcvx import NeutralLogisticRegression
from neutralcvx.convexification import certify
from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.solvers import SCP, SLSQP, Shor, Solver, Stop
from tests import definitions
from tests.synthetic import make_data

ETA, NEAR = 0.15, 1e4


def spoilt(cells, far, n_rows=600, **options):
    """Data whose given cells, each a (class, rank within it, column, factor), are far.

    The last column raises the last class. In `near`, those cells are as far as SciPy can take.
    """
    data = make_data(n_rows, **options)
    for label, rank, column, factor in cells:
        row = np.flatnonzero(data.y == label)[rank]
        data.X[row, column] = factor * far
    return Bunch(**data, near=data.X.clip(-NEAR, NEAR), weight=np.ones(n_rows))


def logistic(data, X, C=1.0, **options):
    given = {"sensitive_proba": data.G, "sample_weight": data.weight}
    return LogisticProblem(X, data.y, eta=ETA, C=C, **given, **options)


def measured(problem, result, data):
    """The objective and η, from the coefficients alone."""
    coef, intercept = problem.coefficients(result.theta)
    z = data.X @ coef.T + intercept
    log_f = log_softmax(np.c_[0 * z, z] if len(coef) == 1 else z, axis=1)
    loss = -data.weight @ log_f[np.arange(len(z)), data.y] + (coef**2).sum() / (2 * problem.C)
    return loss / data.weight.sum(), definitions.ratios(
        np.exp(log_f), data.G, data.weight
    ).max() - 1


def assert_is_the_optimum(problem, result, data):
    """Between 1e4 and ∞, a cell's place is worth about 10 / 1e4 of a slope."""
    objective, eta = measured(problem, result, data)
    assert result.status == "converged"
    assert result.objective == pytest.approx(objective, abs=1e-7)
    assert eta <= ETA + 1e-6
    rival = SLSQP(precondition=True).solve(logistic(data, data.near, problem.C))
    assert objective == pytest.approx(rival.objective, abs=3e-4)


CELLS = {
    "right side": [(1, 0, -1, 1)],
    "right side, negative": [(0, 0, -1, -1)],
    "wrong side": [(0, 0, -1, 1)],
    "both sides": [(1, 0, -1, 1), (0, 0, -1, 1)],
    "several columns": [(1, 0, -1, 1), (0, 0, -1, -3), (1, 1, 0, 1), (0, 1, 1, 1)],
    "one row": [(1, 0, -1, 1), (1, 0, 0, -1)],
    "several sizes": [(1, 0, -1, 1), (1, 1, -1, 1e-10)],
    "beside a code": [(1, 0, -1, 1), *((rank % 2, 1 + rank, 1, 1) for rank in range(40))],
    "most rows": [(1, rank, -1, 1) for rank in range(250)],
}


@pytest.mark.parametrize(("far", "C"), [(1e7, np.inf), (1e9, 1.0), (1e13, np.inf), (1e20, 1.0)])
@pytest.mark.parametrize("cells", CELLS)
def test_far_cells_spoil_neither_the_fit_nor_the_certificate(cells, far, C):
    data = spoilt(CELLS[cells], far)
    problem = logistic(data, data.X, C)
    result = SCP().solve(problem)
    assert_is_the_optimum(problem, result, data)
    for theta in result.theta, problem.constant():
        assert certify(problem, theta, max_rounds=2).lower_bound <= result.objective


@pytest.mark.parametrize("far", [1e9, 1e20])
@pytest.mark.parametrize("label", range(3))
def test_with_several_classes_only_some_slopes_may_be_held_back(label, far):
    data = spoilt([(label, 0, -1, 1), (0, 1, 1, -1)], far, n_classes=3)
    problem = logistic(data, data.X)
    assert_is_the_optimum(problem, SCP().solve(problem), data)


@pytest.mark.parametrize(
    ("cells", "C"), [([(0, 0, 3, -1)], np.inf), ([(0, 0, 3, 1), (1, 2, 0, 3)], 1.0)]
)
def test_a_tight_bound_may_prefer_a_far_row_certain_or_uncertain(cells, C):
    data = spoilt(cells, 1e13, 300)
    problem, near = (logistic(data, X, C).with_eta(0.02) for X in (data.X, data.near))
    rival = SLSQP(precondition=True).solve(near, near.unconstrained_fit())
    objective, eta = measured(problem, SCP().solve(problem, problem.start()), data)
    assert objective <= rival.objective + 1e-6
    assert eta <= 0.02 + 1e-6


@pytest.mark.parametrize("solver", [SLSQP(), Shor()])
def test_every_solver_finds_it(solver):
    data = spoilt(CELLS["several columns"], 1e20)
    problem = logistic(data, data.X)
    assert_is_the_optimum(problem, solver.solve(problem), data)


@pytest.mark.parametrize(
    "form", [sparse.csr_array, np.float32, lambda X: da.from_array(X, chunks=(250, -1))]
)
def test_in_every_form_of_input_and_with_weights(form):
    data = spoilt(CELLS["several columns"], 2.0**60)
    data.X = data.X.astype(np.float32).astype(float)
    data.weight = 1.0 + np.arange(600) % 3
    data.X[-1, 2], data.weight[-1] = 1e20, 0
    problem = logistic(data, form(data.X))
    assert_is_the_optimum(problem, SCP().solve(problem), data)


def test_in_an_indicator_of_a_table_too_wide_for_a_hessian():
    data = spoilt([], 1)
    data.X[:, -1] = data.near[:, -1] = data.X[:, -1] > 1
    row = np.flatnonzero(data.y)[0]
    data.X[row, -1], data.near[row, -1] = 1e20, NEAR
    wide = sparse.hstack([data.X, sparse.csr_array((600, 1300))], format="csr")
    problem, data.X = logistic(data, wide), wide
    assert_is_the_optimum(problem, SCP().solve(problem), data)


@pytest.mark.parametrize("weight", [1, 0])
@pytest.mark.parametrize(("n_rows", "n_features"), [(20_000, 40), (90_000, 16)])
def test_where_samples_of_the_rows_would_miss_it(n_rows, n_features, weight):
    data = spoilt([], 1, n_rows, n_features=n_features)
    clean = logistic(data, data.X.copy())
    assert clean.rows.for_hessians is not None
    assert (clean.rows.for_start is not None) == (n_rows > 80_000)
    row = np.flatnonzero(data.y)[1]
    data.X[row, -1], data.weight[row] = 1e20, weight
    problem = logistic(data, data.X)
    result = SCP().solve(problem)
    assert result.converged
    assert measured(problem, result, data)[0] == pytest.approx(
        SCP().solve(clean).objective, abs=3 / n_rows
    )


@pytest.mark.filterwarnings("ignore::neutralcvx.SideEffectWarning")
@pytest.mark.parametrize(
    ("constrain", "form"),
    [
        ("both", np.asarray),
        ("both", sparse.csr_array),
        ("both", lambda X: da.from_array(X, chunks=(400, -1))),
        ("decisions", np.asarray),
    ],
)
def test_neutral_decisions_are_as_good_as_without_the_far_cell(constrain, form):
    clean, data = spoilt([], 1), spoilt(CELLS["right side"], 1e20)
    model = NeutralLogisticRegression(eta=0.3, constrain=constrain, proxy_estimator="weighted")
    rival = model.fit(clean.X, clean.y, sensitive_proba=clean.G).result_
    result = model.fit(form(data.X), data.y, sensitive_proba=data.G).result_
    assert result.converged
    assert result.objective <= rival.objective + 0.005
    assert (
        definitions.ratios(definitions.one_hot(model.predict(data.X)), data.G).max() <= 1.3 + 1e-6
    )


def test_with_constraints_on_the_coefficients():
    data, bound = spoilt(CELLS["right side"], 1e20), lambda coef: [coef <= 0.5]
    problem = logistic(data, data.X, coef_constraints=bound)
    result, rival = (
        SCP().solve(problem),
        SCP().solve(logistic(data, data.near, coef_constraints=bound)),
    )
    assert result.converged
    assert problem.coefficients(result.theta)[0][0, -1] == pytest.approx(0.5, abs=1e-5)
    assert result.objective == pytest.approx(rival.objective, abs=1e-6)


@pytest.mark.parametrize(("columns", "far"), [([-1], 1e9), ([-1], 1e20), ([1, -1], 999_999_999)])
def test_a_regression_keeps_what_the_far_row_leaves_it(columns, far):
    data = make_data()
    data.X[0, columns] = far
    problem = GaussianProblem(data.X, data.score, sensitive_proba=data.G, eta=100)
    result = SCP().solve(problem)
    # The far row is fitted exactly, by slopes that sum to 0.
    inputs = np.c_[np.delete(data.X, columns, 1), np.diff(data.X[:, columns]), np.ones(400)][1:]
    squares = np.linalg.lstsq(inputs, data.score[1:])[1][0]
    assert result.converged
    assert result.objective == pytest.approx(squares / (800 * data.score.var()), abs=1e-6)


TIED = [(label, 0, column, 1) for label in (0, 1) for column in (1, -1)]


def test_a_code_in_two_columns_leaves_their_difference_free():
    data = spoilt(TIED, 999_999_999)
    problem = logistic(data, data.X)
    assert_is_the_optimum(problem, SCP().solve(problem), data)


@pytest.mark.parametrize("C", [1.0, np.inf])
def test_where_floats_cannot_hold_the_optimum_nothing_is_claimed(C):
    data = spoilt(TIED, 1e20)
    problem = logistic(data, data.X, C)
    result = SCP().solve(problem)
    assert result.status == "stalled"
    assert measured(problem, result, data)[1] <= ETA + 1e-6
    for message in result.message, certify(problem, result.theta).message:
        assert "[1, 3]" in message


class Idle(Solver):
    """Claims that every start is the optimum."""

    def minimize(self, problem, start, record):
        return Stop(start, "converged")


@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize("far", [1e9, 1e13, 1e20])
def test_a_point_that_drops_the_column_passes_neither_check(far, C):
    data = spoilt(CELLS["right side"], far)
    only_far = Bunch(**data | {"X": data.X * np.c_[np.ones((600, 3)), data.X[:, -1] == far]})
    without = logistic(only_far, only_far.X, C)
    problem = logistic(data, data.X, C)
    theta = problem.parameters(*without.coefficients(SCP().solve(without).theta))
    assert np.linalg.norm(problem.at(theta).gradient[-2]) < 1e-6
    assert Idle().solve(problem, theta).status == "stalled"
    assert certify(problem, theta, max_iter=0).lower_bound <= SCP().solve(problem).objective


@pytest.mark.parametrize("C", [1.0, np.inf])
def test_an_optimum_is_still_certified(C):
    data = spoilt(CELLS["right side"], 1e20)
    problem = logistic(data, data.X, C).with_eta(0.33)
    result = SCP().solve(problem)
    assert result.multipliers
    assert certify(problem, result.theta).is_global


def test_the_relaxation_is_as_tight_as_with_a_nearer_cell():
    data = spoilt([(1, 0, 3, 1)], 1e13, 300)
    problems = (logistic(data, X, np.inf).with_eta(0.02) for X in (data.X, data.near))
    far, near = (certify(one, SCP().solve(one).theta, max_rounds=0).lower_bound for one in problems)
    assert 0 < far == pytest.approx(near, abs=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_far_cell_neither_makes_nor_hides_separable_classes(form):
    data = spoilt(CELLS["right side"], 1e20)
    assert not logistic(data, form(data.X)).is_separable()
    data.y = (data.X[:, -1] > 0).astype(int)
    assert logistic(data, form(data.X)).is_separable()
