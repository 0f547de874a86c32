from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from neutralcvx import NeutralLogisticRegression, _cones, eta_path
from neutralcvx.exceptions import InputError, InputWarning
from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.solvers import IPOPT, SCP, SLSQP, MultiStart, Shor, Solver, Stop, linearize
from neutralcvx.solvers._scp import _reduced_step
from neutralcvx.solvers._shor import Probe, r_algorithm
from neutralcvx.studies import paper_problem
from tests import definitions, nonsmooth, paper
from tests.blame import refuses
from tests.synthetic import make_data

DATA = make_data()
HAS_ECOS = "ECOS" in cp.installed_solvers()


def logistic(**options):
    return LogisticProblem(DATA.X, DATA.y, sensitive_proba=DATA.G, **options)


def fit(**options):
    return paper.classifier(**options).fit(DATA.X, DATA.y, sensitive_proba=DATA.G)


def achieved(model):
    return definitions.ratios(model.predict_proba(DATA.X), DATA.G).max() - 1


class Fixed(Solver):
    """Claims that a given point is the optimum."""

    def __init__(self, theta, status="converged"):
        self.theta = theta
        self.status = status

    def minimize(self, problem, start, record):
        return Stop(self.theta, self.status)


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


def test_multipliers_give_the_sensitivity_to_eta():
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
        step.solve(solver="CLARABEL", max_step_fraction=0.9)
        theta = step.var_dict["theta"].value
    assert step.value == pytest.approx(SLSQP().solve(problem).objective, abs=1e-6)


def first_step(problem, theta, **options):
    visited = []
    result = SCP(max_iter=1, **options).solve(problem, theta, lambda _, at: visited.append(at))
    return visited[1], result


@pytest.mark.parametrize("loss", ["quadratic", "exact"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_linearize_is_the_problem_that_scp_solves(n_classes, loss):
    data = make_data(n_rows=150, n_classes=n_classes, n_groups=3)
    problem = LogisticProblem(data.X, data.y, sensitive_proba=data.G)
    for theta in problem.start(), 0.98 * SCP().solve(problem).theta:
        step = linearize(problem, theta, loss=loss, radius=2.0 if loss == "exact" else None)
        step.solve(solver="CLARABEL", max_step_fraction=0.9)
        assert step.constraints[0].dual_value.max() > 0.01
        taken = first_step(problem, theta, loss=loss)[0]
        assert taken == pytest.approx(step.var_dict["theta"].value, abs=2e-4)


def test_the_slack_keeps_a_step_feasible():
    problem = logistic()
    step = linearize(problem, problem.unconstrained_fit(), radius=0.01)
    step.solve(solver="CLARABEL")
    assert step.status == "optimal"
    assert step.var_dict["slack"].value > 0.1


def test_the_step_is_cvxpys_answer(monkeypatch):
    """A polish that overruled CVXPY would hide a wrong answer, and this would fail."""
    problem = logistic()
    theta, optimum = problem.start(), SCP().solve(problem)
    point, everyone = problem.at(theta), np.arange(4)
    hessian, jacobian = point.hessian(everyone, np.zeros(4)), point.jacobian(everyone)
    expected = optimize.minimize(
        lambda d: point.gradient @ d + d @ hessian @ d / 2,
        np.zeros(5),
        constraints={"type": "ineq", "fun": lambda d: -point.values - jacobian @ d},
        tol=1e-14,
    ).x
    assert first_step(problem, theta)[0] == pytest.approx(theta + expected, abs=1e-6)

    solve = _reduced_step._solve_in_cvxpy

    def halved(*arguments):
        x, duals, name = solve(*arguments)
        return x / 2, duals, name

    monkeypatch.setattr(_reduced_step, "_solve_in_cvxpy", halved)
    assert np.abs(first_step(problem, theta)[0] - theta - expected).max() > 0.01
    spoilt = SCP().solve(problem, theta)
    assert not spoilt.converged
    assert spoilt.objective > optimum.objective + 1e-6


def test_converged_is_checked_against_the_kkt_conditions():
    problem = logistic()
    optimum, gradient = SCP().solve(problem), problem.at(problem.constant()).gradient
    assert optimum.kkt_residual < 1e-6
    assert Fixed(optimum.theta).solve(problem).converged  # with no multipliers to go by
    idle = Fixed(problem.constant()).solve(problem)
    assert (idle.status, idle.repaired) == ("stalled", False)
    assert idle.kkt_residual == pytest.approx(np.linalg.norm(gradient))
    assert f"{idle.kkt_residual:.1e}" in idle.message
    on_the_bound = problem.make_neutral(problem.unconstrained_fit())
    stationary_but_inside = SCP().solve(problem.with_eta(0.042)).theta
    for theta in on_the_bound, stationary_but_inside:
        assert Fixed(theta).solve(problem).status == "stalled"


def test_the_kkt_conditions_include_the_users_terms():
    class Lenient(Fixed):
        def check(self, problem):
            pass

    problem = logistic(
        coef_penalty=lambda coef: 0.02 * cp.sum(cp.abs(coef)),
        coef_constraints=lambda c: [c <= 0.15],
    )
    optimum = SCP().solve(problem)
    assert optimum.converged
    assert optimum.kkt_residual < 1e-4
    assert Lenient(0.9 * optimum.theta).solve(problem).status == "stalled"


@pytest.mark.parametrize("solver", [SCP, Shor, SLSQP])
def test_a_loose_tolerance_still_converges(solver):
    assert solver(tol=1e-4).solve(logistic()).converged


def test_a_status_of_ones_own_leaves_the_point_to_be_judged():
    problem = logistic()
    good = Fixed(SCP().solve(problem).theta, "small gradient").solve(problem)
    bad = Fixed(problem.constant(), "gave up").solve(problem)
    assert (good.status, bad.status) == ("converged", "stalled")
    assert "'small gradient'" in good.message
    assert "'gave up'" in bad.message


def test_a_path_warm_starts_any_solver_through_minimize():
    starts, etas = [], [0.1, 0.09, 0.08, 0.07]

    class Mine(SCP):
        def minimize(self, problem, start, record):
            starts.append(start)
            return super().minimize(problem, start, record)

    path = eta_path(
        paper.classifier(solver=Mine()),
        DATA.X,
        DATA.y,
        etas=etas,
        sensitive_proba=DATA.G,
    )
    assert len(starts) == 4
    assert starts[-1] == pytest.approx(path[-1].result_.theta, abs=1e-3)
    assert path[-1].n_iter_[0] <= 2 < path[0].n_iter_[0]


@pytest.mark.parametrize("solver", [SCP, Shor, SLSQP])
@pytest.mark.parametrize("eta", [0.05, 0.0])
def test_one_iteration_still_gives_a_neutral_model(solver, eta):
    with pytest.warns(ConvergenceWarning):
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
    assert result.message != replace(result, original_theta=None).message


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
    monkeypatch.setattr(_reduced_step, "_template", _reduced_step._template.__wrapped__)


@pytest.mark.skipif(not HAS_ECOS, reason="ECOS is not installed")
def test_any_installed_cone_solver_may_be_named():
    assert list(fit(solver=SCP(cvxpy_solver="ECOS_BB")).result_.details["cone_solvers"]) == [
        "ECOS_BB"
    ]


def test_a_named_cone_solver_that_is_absent_is_said_to_be():
    absent = next(name for name in ("MOSEK", "XPRESS") if name not in cp.installed_solvers())
    with pytest.warns(InputWarning) as caught:
        model = fit(solver=SCP(cvxpy_solver=absent))
    assert {one.message.parameter for one in caught} == {"cvxpy_solver"}
    assert list(model.result_.details["cone_solvers"]) == ["CLARABEL"]


def test_clarabel_takes_over_from_ecos(monkeypatch):
    expected = fit()
    assert list(expected.result_.details["cone_solvers"]) == ["ECOS" if HAS_ECOS else "CLARABEL"]
    break_solvers(monkeypatch, "ECOS")
    model = fit()
    assert list(model.result_.details["cone_solvers"]) == ["CLARABEL"]
    assert model.coef_ == pytest.approx(expected.coef_)
    monkeypatch.setattr(_cones, "_installed", lambda: {"CLARABEL"})
    assert fit().result_.converged


def test_without_any_cone_solver_the_model_is_neutral_all_the_same(monkeypatch):
    break_solvers(monkeypatch, "ECOS", "CLARABEL")
    with pytest.warns(ConvergenceWarning):
        model = fit()
    assert model.result_.status == "subproblem_failed"
    assert "CLARABEL" in model.result_.details["cause"]
    assert achieved(model) <= 0.05


@pytest.mark.parametrize(
    ("solver", "parameter"),
    [
        ("newton", "solver"),
        (SCP, "solver"),
        (SCP(loss="cubic"), "loss"),
        (SCP(cvxpy_solver="ECSO"), "cvxpy_solver"),
        (SCP(max_iter=0), "max_iter"),
        (Shor(dilation=1), "dilation"),
        (SLSQP(tol=-1), "tol"),
        (MultiStart(n_starts=0), "n_starts"),
    ],
)
def test_bad_options_are_named(solver, parameter):
    with pytest.raises(InputError) as caught:
        fit(solver=solver)
    assert caught.value.parameter == parameter


@pytest.mark.parametrize(
    "wrong",
    [
        {"mu_strategy": "eager"},
        {"mu_init": -1.0},
        {"mu_init": "small"},
        {"mehrotra_algorithm": "yes", "mu_strategy": "monotone"},  # refused only once it runs
    ],
)
def test_an_option_that_ipopt_refuses_is_named(wrong):
    pytest.importorskip("casadi")
    with pytest.raises(InputError, match=f"{list(wrong)[-1]}=") as caught:
        IPOPT(options={"acceptable_tol": 1e-5, **wrong, "max_soc": 2}).solve(logistic())
    assert caught.value.parameter == "options"


def test_multistart_is_seeded_and_escapes_a_local_optimum():
    problem = paper_problem("housing", eta=3, target_noise=1, viewpoint_noise=1).problem
    first, second = (MultiStart("scp", n_starts=6, random_state=0).solve(problem) for _ in range(2))
    objectives = [run.objective for run in first.details["runs"]]
    assert objectives == [run.objective for run in second.details["runs"]]
    assert first.objective == pytest.approx(min(objectives), abs=1e-7)
    assert max(objectives) > first.objective + 1e-3


def test_a_solver_refuses_constraints_on_decisions():
    model = NeutralLogisticRegression(constrain="decisions")
    problem = model.make_problem(DATA.X, DATA.y, sensitive_proba=DATA.G)
    with refuses("problem", "sharpened"):
        SCP().solve(problem)
