import numpy as np
import pytest

from neutralcvx import InputError
from neutralcvx.problems import LogisticProblem
from neutralcvx.solvers import SCP, SLSQP, MultiStart, Solver, Stop
from neutralcvx.studies import _timed_run, compare_solvers
from tests.synthetic import make_data

DATA = make_data()
PROBLEM = LogisticProblem(DATA.X, DATA.y, sensitive_proba=DATA.G)
OPTIMUM = SCP().solve(PROBLEM).theta


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(_timed_run, "process_time", clock := Clock())
    return clock


class Scripted(Solver):
    """Visits the given points. In its n-th run each takes the n-th of the `costs`."""

    def __init__(self, clock, points, costs):
        self.clock, self.points, self.costs = clock, points, iter(costs)

    def minimize(self, problem, start, record):
        cost = next(self.costs)
        for theta in self.points:
            self.clock.now += cost
            record(problem.at(theta))
        return Stop(theta, "converged")


class Broken(Solver):
    def minimize(self, problem, start, record):
        raise ArithmeticError("no luck")


def race(solvers, **options):
    return compare_solvers({"one": PROBLEM}, solvers, **options).set_index("solver")


def test_time_to_accuracy_ignores_how_long_a_solver_goes_on(clock):
    near, below = PROBLEM.shrunk(OPTIMUM, 0.999), PROBLEM.unconstrained_fit()
    assert 1e-6 < PROBLEM.at(near).objective - PROBLEM.at(OPTIMUM).objective < 1e-3

    def solvers():
        return {
            "thorough": Scripted(clock, [below, near, OPTIMUM, OPTIMUM, OPTIMUM], [1]),
            "hasty": Scripted(clock, [near], [1]),
        }

    def dawdle(*_):
        clock.now += 100

    table = race(solvers(), progress=dawdle)
    assert table["cpu_seconds"].tolist() == [5, 1]
    assert table["cpu_to_accuracy"].tolist() == pytest.approx([3, np.nan], nan_ok=True)
    assert race(solvers(), accuracy=1e-3)["cpu_to_accuracy"].tolist() == [2, 1]


def test_repeats_give_one_row_of_medians_and_one_history(clock):
    solvers = {"a": Scripted(clock, [OPTIMUM] * 2, [50, 1, 3, 2, 4]), "b": SCP()}
    order = []

    def note(_, name, step):
        order.extend([name] * (step.iteration == 0))

    table, history = compare_solvers(
        {"one": PROBLEM}, solvers, repeats=5, progress=note, return_history=True
    )
    columns = ["repeats", "cpu_seconds", "cpu_to_accuracy", "cpu_spread"]
    assert table.loc[0, columns].tolist() == pytest.approx([5, 6, 3, 4 / 6])
    assert history.loc[history["solver"] == "a", "cpu_seconds"].tolist() == [0, 3, 6]
    assert all(set(order[turn : turn + 2]) == {"a", "b"} for turn in range(0, 10, 2))


def test_evaluations_and_hessians_are_counted_for_any_solver():
    class Known(Solver):
        def minimize(self, problem, start, record):
            for share in 0.5, 0.7, 0.5:
                point = problem.at(share * OPTIMUM)
                point.hessian(np.array([0]), np.array([0.1]))
            return Stop(problem.at(OPTIMUM).theta, "converged")

    table = race({"known": Known(), "plain": SLSQP(), "SCP": SCP()})
    assert table.loc["known", ["evaluations", "hessians"]].tolist() == [4, 2]
    assert table.loc["plain", "hessians"] == 0 < table.loc["SCP", "hessians"]
    assert table["kkt_residual"].between(0, 1e-5).all()


@pytest.mark.parametrize(
    ("start", "theta"),
    [
        ("unconstrained", PROBLEM.unconstrained_fit()),
        ("neutral", PROBLEM.constant()),
        (lambda problem: np.ones(problem.n_params), np.ones(5)),
    ],
)
def test_all_solvers_get_the_chosen_start(start, theta):
    solvers = {"SCP": "scp", "Shor": "shor"}
    _, history = compare_solvers({"one": PROBLEM}, solvers, start=start, return_history=True)
    firsts = history.loc[history["iteration"] == 0, "objective"]
    assert firsts.tolist() == [PROBLEM.at(theta).objective] * 2


def test_a_failure_is_one_row(clock):
    class Careless:
        def solve(self, problem, start, callback):
            return None

    solvers = {"SCP": SCP(), "broken": Broken(), "careless": Careless()}
    table = race(solvers | {"flaky": Scripted(clock, [OPTIMUM], [1])}, repeats=3)
    assert table["status"].tolist() == ["converged", "error", "error", "error"]
    assert table["repeats"].tolist() == [3, 1, 1, 2]
    assert table.loc["broken", "message"] == "ArithmeticError: no luck"
    assert table["cpu_to_accuracy"].isna().tolist() == [False, True, True, True]


def test_a_time_out_is_not_repeated_and_is_no_optimum():
    row = race({"SCP": SCP()}, time_limit=0, repeats=3).loc["SCP"]
    assert (row["status"], row["repeats"]) == ("time_limit", 1)
    assert np.isnan(row["cpu_to_accuracy"])


@pytest.mark.parametrize(("n_points", "n_iterations"), [(2, 2), (5, 3)])
def test_the_limit_is_on_the_clock_that_is_reported(clock, n_points, n_iterations):
    row = race({"slow": Scripted(clock, [OPTIMUM] * n_points, [4])}, time_limit=10).loc["slow"]
    assert (row["iterations"], row["cpu_seconds"]) == (n_iterations, 4 * n_iterations)
    assert (row["status"] == "time_limit") == (row["cpu_seconds"] > 10)


def test_the_limit_covers_all_starts_and_a_solver_that_never_calls_back(clock):
    class Deaf:
        def solve(self, problem, start, callback):
            clock.now += 11
            return SCP().solve(problem)

    several = MultiStart(Scripted(clock, [OPTIMUM], [4] * 9), n_starts=9)
    table = race({"several": several, "deaf": Deaf()}, time_limit=10)
    assert table["status"].tolist() == ["time_limit"] * 2
    assert table["cpu_seconds"].tolist() == [12, 11]
    assert table["message"].str.contains("limit of 10 CPU seconds").all()


def test_a_failing_measure_or_start_costs_only_its_own_rows():
    row = race({"SCP": SCP()}, measure=lambda *_: 1 / 0).loc["SCP"]
    assert row["status"] == "error"
    assert "ZeroDivisionError" in row["message"]
    assert row["objective"] == pytest.approx(PROBLEM.at(OPTIMUM).objective)
    broken = PROBLEM.with_eta(0.1)
    broken.unconstrained_fit = lambda: 1 / 0
    table = compare_solvers({"broken": broken, "sound": PROBLEM}, {"SCP": SCP()})
    assert table["status"].tolist() == ["error", "converged"]


@pytest.mark.parametrize("option", [{"repeats": 0}, {"accuracy": 0}, {"start": "random"}])
def test_bad_options_are_named(option):
    with pytest.raises(InputError) as caught:
        race({"SCP": SCP()}, **option)
    assert caught.value.parameter == next(iter(option))
