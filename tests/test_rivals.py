"""The general optimisers, and the adapter that they share with outside ones."""

import sys

import numpy as np
import pytest
from scipy import optimize

from neutralcvx.exceptions import InputError
from neutralcvx.problems import GaussianProblem, LogisticProblem, counting
from neutralcvx.solvers import (
    IPOPT,
    SCP,
    SLSQP,
    Answer,
    Program,
    TrustConstr,
    WorkingSetSolver,
    _working_set,
)
from neutralcvx.studies import paper_problem
from tests import definitions, paper
from tests.reference import HOUSING_RMSE, OPTIMA
from tests.synthetic import make_data

DATA = make_data()
RIVALS = {
    "SLSQP": SLSQP(precondition=True),
    "IPOPT": IPOPT(),
    "IPOPT, preconditioned": IPOPT(precondition=True),
    "trust-constr": TrustConstr(),
    "trust-constr, preconditioned": TrustConstr(precondition=True),
}
every_rival = pytest.mark.parametrize("solver", RIVALS.values(), ids=RIVALS)


def logistic(data=DATA, **options):
    return LogisticProblem(data.X, data.y, sensitive_proba=data.G, **options)


@pytest.fixture(scope="module")
def adult():
    return paper_problem("adult").problem


@every_rival
@pytest.mark.parametrize("eta", [0.05, 0.0])
def test_rivals_reach_the_reference_optima_on_adult(adult, solver, eta):
    result = solver.solve(adult.with_eta(eta))
    assert result.converged
    assert result.objective == pytest.approx(OPTIMA["adult", "modelled"][eta], abs=1e-6)


@every_rival
def test_rivals_reach_the_reference_optimum_on_housing(solver):
    case = paper_problem("housing", eta=3)
    coef, intercept = case.problem.coefficients(solver.solve(case.problem).theta)
    rmse = np.sqrt(np.mean((case.X @ coef + intercept - case.y) ** 2))
    assert rmse == pytest.approx(HOUSING_RMSE[3], abs=1e-4)


@every_rival
def test_history_multipliers_and_callback(solver):
    problem = logistic(make_data(n_classes=3, n_groups=3))
    result = solver.solve(problem)
    assert result.history[-1].objective == pytest.approx(result.objective, abs=1e-9)
    ids, multipliers = map(np.array, zip(*result.multipliers.items(), strict=True))
    point = problem.at(result.theta)
    assert point.gradient + multipliers @ point.jacobian(ids) == pytest.approx(0, abs=1e-5)
    stopped = solver.solve(problem, callback=lambda step, _: step.iteration == 2)
    assert (stopped.status, stopped.n_iter) == ("interrupted", 2)
    brief = type(solver)(max_iter=2).solve(problem)
    assert (brief.status, brief.n_iter) == ("iteration_limit", 2)


@every_rival
def test_an_error_in_the_problem_reaches_the_caller(solver, capfd):
    problem = logistic()
    at, start = problem.at, problem.start()
    problem.at = lambda theta: at(theta) if np.array_equal(theta, start) else 1 / 0
    with pytest.raises(ZeroDivisionError):
        solver.solve(problem)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["ipopt", "trust-constr"])
def test_an_estimator_takes_a_rival_by_name(name, capfd):
    model = paper.classifier(solver=name).fit(DATA.X, DATA.y, sensitive_proba=DATA.G)
    ratios = definitions.ratios(model.predict_proba(DATA.X), DATA.G)
    assert ratios.max() == pytest.approx(1.05, abs=1e-6)
    assert capfd.readouterr() == ("", "")


def test_preconditioning_costs_one_hessian_and_saves_most_iterations(adult):
    start = adult.unconstrained_fit()
    with counting() as tally:
        result = SLSQP(precondition=True).solve(adult, start)
    assert len(tally.hessians) == 1
    assert 5 * result.n_iter < SLSQP().solve(adult, start).n_iter


def test_a_matrix_free_problem_is_preconditioned_too(monkeypatch):
    expected = SLSQP(precondition=True).solve(logistic())
    monkeypatch.setattr("neutralcvx.models._hessians.MAX_DENSE_PARAMS", 2)
    result = SLSQP(precondition=True).solve(logistic())
    assert result.n_iter == expected.n_iter
    assert result.theta == pytest.approx(expected.theta)


@pytest.mark.parametrize("has_basis", [False, True])
@pytest.mark.parametrize("weight", [1.0, 0.3, 0.0])
def test_a_programs_derivatives_match_differences(has_basis, weight):
    problem, generator = logistic(), np.random.default_rng(0)
    basis = generator.normal(size=(5, 5)) if has_basis else None
    program = Program(problem.at(problem.start()), np.array([0, 3]), basis=basis)
    x, multipliers = program.start + 0.2 * generator.normal(size=5), np.array([0.7, -0.4])

    def gradient(x):
        return weight * program.gradient(x) + multipliers @ program.jacobian(x)

    for function, derivative in [
        (program.objective, program.gradient(x)),
        (program.constraints, program.jacobian(x)),
        (gradient, program.hessian(x, multipliers, weight)),
    ]:
        assert derivative == pytest.approx(optimize.approx_fprime(x, function, 1e-7), abs=1e-5)


def test_a_program_keeps_its_point_whatever_the_optimiser_overwrites():
    problem = logistic()
    program, x = Program(problem.at(problem.start()), np.arange(4)), np.full(5, 0.1)
    point = program.at(x)
    for function in program.gradient, program.jacobian, program.constraints:
        function(x)[...] = 0
        assert function(x).all()
    assert program.at(x.copy()) is point
    x += 0.1
    assert program.objective(x) == problem.at(x).objective
    assert point.theta == pytest.approx(0.1)


def test_an_outside_optimiser_is_given_more_constraints_until_none_is_broken(monkeypatch):
    sizes = []

    class Cobyqa(WorkingSetSolver):
        def optimize(self, program, max_iter):
            sizes.append(len(program.ids))
            bounds = optimize.NonlinearConstraint(program.constraints, -np.inf, 0)
            found = optimize.minimize(
                program.objective, program.start, method="COBYQA", constraints=bounds
            )
            return Answer(found.x, found.success, found.nit)

    data = make_data(60, 3)
    problem = GaussianProblem(data.X, data.score, sensitive_proba=data.G, eta=0.2)
    monkeypatch.setattr(_working_set, "_WORKING_SET", 1)
    result = Cobyqa().solve(problem, problem.constant())
    assert result.converged
    assert result.objective == pytest.approx(SCP().solve(problem).objective, abs=1e-6)
    assert sizes[0] == 1 < sizes[-1]


def test_ipopt_names_its_extra_and_bad_options(monkeypatch):
    for solver, parameter, culprit in [
        (IPOPT(options={"mu_stratgy": "monotone"}), "options", "mu_stratgy"),
        (IPOPT(options={"max_iter": 2}), "options", "max_iter"),
        (IPOPT(precondition="yes"), "precondition", "yes"),
    ]:
        with pytest.raises(InputError, match=culprit) as caught:
            solver.solve(logistic())
        assert caught.value.parameter == parameter
    monkeypatch.setitem(sys.modules, "casadi", None)
    with pytest.raises(ImportError, match=r"pip install \"\.\[ipopt\]\""):
        IPOPT().solve(logistic())


@pytest.mark.parametrize("solver", [IPOPT, TrustConstr])
def test_a_loose_tolerance_still_converges(solver):
    for problem in logistic(), paper_problem("housing").problem:
        assert solver(tol=1e-4).solve(problem).converged


def test_ipopt_starts_again_with_the_monotone_barrier(monkeypatch):
    expected = IPOPT(options={"mu_strategy": "monotone"}).solve(logistic())
    monkeypatch.setattr("neutralcvx.solvers._ipopt._ADAPTIVE_ITERATIONS", 2)
    result = IPOPT().solve(logistic())
    assert (result.status, result.n_iter) == ("converged", expected.n_iter + 2)
