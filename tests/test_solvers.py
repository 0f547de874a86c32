import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from neutralcvx import NeutralLogisticRegression, _cones
from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.solvers import SCP, SLSQP, MultiStart, Shor, Solver, Stop, linearize
from neutralcvx.solvers._shor import Probe, r_algorithm
from neutralcvx.studies import compare_solvers, paper_problem
from tests import definitions, nonsmooth
from tests.synthetic import make_data

DATA = make_data()
HAS_ECOS = "ECOS" in cp.installed_solvers()


def logistic(**options):
    return LogisticProblem(DATA.X, DATA.y, sensitive_proba=DATA.G, **options)


def fit(**options):
    return NeutralLogisticRegression(**options).fit(DATA.X, DATA.y, sensitive_proba=DATA.G)


def achieved(model):
    return definitions.ratios(model.predict_proba(DATA.X), DATA.G).max() - 1


class Fixed(Solver):
    """Claims that a given point is the optimum."""

    def __init__(self, theta):
        self.theta = theta

    def minimize(self, problem, start, record):
        return Stop(self.theta, "converged")


@pytest.mark.parametrize("name", nonsmooth.FUNCTIONS)
def test_r_algorithm_reaches_known_optima(name):
    pieces, start, optimum = nonsmooth.FUNCTIONS[name]

    def largest_piece(x):
        values, gradients = pieces(x)
        return Probe(x, values.max(), gradients[values.argmax()])

    *_, (best, _) = r_algorithm(largest_piece, np.array(start, dtype=float))
    assert best.value == pytest.approx(optimum, abs=1e-6)


@pytest.mark.parametrize("cone_solver", ["CLARABEL", *["ECOS"] * HAS_ECOS])
@pytest.mark.parametrize("loss", ["quadratic", "exact"])
@pytest.mark.parametrize("target", ["two classes", "three classes", "continuous"])
def test_loss_models_and_cone_solvers_agree_with_scipy(target, loss, cone_solver):
    data = make_data(150, n_classes=3 if target == "three classes" else 2)
    kind, y = (GaussianProblem, data.score) if target == "continuous" else (LogisticProblem, data.y)
    problem = kind(data.X, y, sensitive_proba=data.G, eta=0.1)
    result = SCP(loss=loss, cvxpy_solver=cone_solver).solve(problem)
    assert result.status == "converged"
    assert result.objective == pytest.approx(SLSQP().solve(problem).objective, abs=1e-7)
    assert result.details["cone_solvers"][cone_solver] >= result.n_iter - 1


def test_multipliers_price_eta():
    problem = logistic(eta=0.05)
    result = SCP().solve(problem)
    ids, multipliers = map(np.array, zip(*result.multipliers.items(), strict=True))
    point = problem.at(result.theta)
    assert point.gradient + multipliers @ point.jacobian(ids) == pytest.approx(0, abs=1e-6)
    looser = problem.with_eta(0.05 + 1e-4)
    change = looser.at(result.theta).constraints(ids) - point.constraints(ids)
    assert SCP().solve(looser).objective - result.objective == pytest.approx(
        multipliers @ change, rel=1e-2
    )


@pytest.mark.parametrize("loss", ["quadratic", "exact"])
def test_repeating_linearize_reaches_the_optimum(loss):
    problem = logistic()
    theta = problem.start()
    for _ in range(12):
        step = linearize(problem, theta, loss=loss, radius=1.0)
        step.solve(solver="CLARABEL")
        theta = step.var_dict["theta"].value
    assert step.value == pytest.approx(SLSQP().solve(problem).objective, abs=1e-6)


@pytest.mark.parametrize("solver", [SCP, Shor, SLSQP])
@pytest.mark.parametrize("eta", [0.05, 0.0])
def test_one_iteration_still_gives_a_neutral_model(solver, eta):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = fit(eta=eta, solver=solver(max_iter=1))
    assert (model.result_.status, model.n_iter_[0]) == ("iteration_limit", 1)
    assert achieved(model) <= eta + 1e-6


@pytest.mark.parametrize("solver", [SCP(), Shor(), SLSQP()])
def test_history_and_callback(solver):
    seen = []
    result = solver.solve(logistic(), callback=lambda step, theta: seen.append(step))
    history = pd.DataFrame(result.history)
    assert seen == result.history
    assert list(history["iteration"]) == list(range(result.n_iter + 1))
    assert history["seconds"].is_monotonic_increasing
    assert history["objective"].iloc[-1] == pytest.approx(result.objective, abs=1e-8)
    stopped = solver.solve(logistic(), callback=lambda step, theta: step.iteration == 2)
    assert (stopped.status, stopped.n_iter) == ("interrupted", 2)
    assert stopped.eta <= 0.05 + 1e-6


def test_a_repair_is_reported_and_keeps_the_original():
    problem = logistic()
    original = problem.unconstrained_fit()
    result = Fixed(original).solve(problem)
    assert (result.status, result.repaired) == ("stalled", True)
    assert np.array_equal(result.original_theta, original)
    assert 0.049 < result.eta <= 0.05 + 1e-6
    assert "replaced" in result.message


@pytest.mark.parametrize(
    ("theta", "status"), [([0, 0, 0, 0, 5.0], "worse_than_constant"), ([np.nan] * 5, "stalled")]
)
def test_a_bad_answer_becomes_the_constant_model(theta, status):
    result = Fixed(np.array(theta)).solve(logistic())
    assert (result.status, result.repaired) == (status, True)
    assert result.objective == pytest.approx(definitions.entropy(DATA.y))


def break_solvers(monkeypatch, *names):
    working = cp.Problem.get_problem_data

    def get_problem_data(self, solver, **options):
        if solver in names:
            raise cp.SolverError(f"The solver {solver} is not installed.")
        return working(self, solver, **options)

    monkeypatch.setattr(cp.Problem, "get_problem_data", get_problem_data)


def test_clarabel_takes_over_from_ecos(monkeypatch):
    expected = fit()
    assert list(expected.result_.details["cone_solvers"]) == ["ECOS" if HAS_ECOS else "CLARABEL"]
    break_solvers(monkeypatch, "ECOS")
    model = fit(solver=SCP(cvxpy_solver="ECOS"))
    assert list(model.result_.details["cone_solvers"]) == ["CLARABEL"]
    assert model.coef_ == pytest.approx(expected.coef_)
    monkeypatch.setattr(_cones, "_installed", lambda: {"CLARABEL"})
    assert fit().result_.converged


def test_without_any_cone_solver_the_model_is_neutral_all_the_same(monkeypatch):
    break_solvers(monkeypatch, "ECOS", "CLARABEL")
    with pytest.warns(ConvergenceWarning, match="CLARABEL is not installed"):
        model = fit()
    assert model.result_.status == "subproblem_failed"
    assert achieved(model) <= 0.05


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        ("newton", "solver must be one of"),
        (SCP, "solver must be one of"),
        (SCP(loss="cubic"), "loss must be"),
        (SCP(cvxpy_solver="ECSO"), "cvxpy_solver must be"),
        (SCP(max_iter=0), "max_iter"),
        (Shor(dilation=1), "dilation"),
        (SLSQP(tol=-1), "tol"),
        (MultiStart(n_starts=0), "n_starts"),
    ],
)
def test_bad_options_are_named(solver, message):
    with pytest.raises(ValueError, match=message):
        fit(solver=solver)


def test_multistart_is_seeded_and_escapes_a_local_optimum():
    problem = paper_problem("housing", eta=3, target_noise=1, viewpoint_noise=1).problem
    first, second = (MultiStart("scp", n_starts=6, random_state=0).solve(problem) for _ in range(2))
    objectives = [run.objective for run in first.details["runs"]]
    assert objectives == [run.objective for run in second.details["runs"]]
    assert first.objective == pytest.approx(min(objectives), abs=1e-7)
    assert max(objectives) > first.objective + 1e-3


def test_compare_solvers_keeps_failures_and_time_outs():
    class Broken(Solver):
        def minimize(self, problem, start, record):
            raise ArithmeticError("no luck")

    solvers = {"SCP": SCP(), "Shor": "shor", "broken": Broken()}
    table, history = compare_solvers({"one": logistic()}, solvers, return_history=True)
    assert list(table["status"]) == ["converged", "converged", "error"]
    assert table["message"].iloc[2] == "ArithmeticError: no luck"
    assert history.loc[history["iteration"] == 0, "objective"].nunique() == 1
    assert list(compare_solvers({"one": logistic()}, {"SCP": SCP()}, time_limit=0)["status"]) == [
        "time_limit"
    ]
