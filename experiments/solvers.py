"""The race between solvers: the same problems, starts and tolerance, on one thread, in turns."""

from collections import Counter
from functools import lru_cache
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from cvxpy.reductions.solvers.solving_chain import SolvingChain

from experiments import PAPER, SEED, Run
from experiments._time_limit import run_solver_apart, run_solvers
from neutralcvx import NeutralLogisticRegression
from neutralcvx.baselines import converged_logistic
from neutralcvx.solvers import IPOPT, SCP, SLSQP, Shor, TrustConstr
from neutralcvx.studies import compare_solvers, paper_problem

TOL = 1e-9
TIME_LIMIT = 15.0
SAMPLE_ROWS = 2000  # few enough for the exact loss to finish
STARTS = ["unconstrained", "neutral"]
ETAS = {
    "adult_sample": [0.0, 0.02, 0.05, 0.1],
    "adult": [0.0, 0.02, 0.05, 0.1],
    "dutch": [0.0, 0.02, 0.05, 0.1],
    "housing": [0.3, 1.0, 3.0, 10.0],
}


class TwoHessians(SLSQP):
    """SCP may take a second Hessian, so this rival does too, after 3 steps."""

    def minimize(self, problem, start, record):
        """Two runs, each with a change of variables of its own."""
        first = SLSQP(tol=self.tol, max_iter=3, precondition=True).minimize(problem, start, record)
        return super().minimize(problem, first.theta, record)


# Each part has a table of its own. Its solvers take turns, so many times.
REPEATS = {"fast": 11, "shor": 3, "exact": 1}
SOLVERS = {
    "fast": {
        "SCP, ECOS": SCP(cvxpy_solver="ECOS", tol=TOL),
        "SCP, Clarabel": SCP(cvxpy_solver="CLARABEL", tol=TOL),
        "SLSQP": SLSQP(tol=TOL),
        "SLSQP, preconditioned": SLSQP(tol=TOL, precondition=True),
        "SLSQP, two Hessians": TwoHessians(tol=TOL, precondition=True),
        "IPOPT": IPOPT(tol=TOL),
        "trust-constr, preconditioned": TrustConstr(tol=TOL, precondition=True),
    },
    "shor": {"Shor": Shor(tol=TOL)},
    "exact": {
        "SCP exact, ECOS": SCP(loss="exact", cvxpy_solver="ECOS", tol=TOL),
        "SCP exact, Clarabel": SCP(loss="exact", cvxpy_solver="CLARABEL", tol=TOL),
    },
}


@lru_cache(maxsize=1)
def problem_of(data: str) -> Any:
    """A data set's problem, with a modelled viewpoint."""
    case = paper_problem(data.removesuffix("_sample"))
    if not data.endswith("_sample"):
        return case.problem
    rows = np.random.default_rng(SEED).choice(len(case.y), SAMPLE_ROWS, replace=False)
    return NeutralLogisticRegression(viewpoint=converged_logistic(), **PAPER).make_problem(
        case.X[rows], case.y[rows], sensitive_features=case.sensitive_features[rows]
    )


def race(data: str, eta: float, start: str, part: str, names: list[str], repeats: int):
    """A row for each solver's outcome, then rows for the iterations of its run of median time."""
    problem, solvers = problem_of(data).with_eta(eta), {name: SOLVERS[part][name] for name in names}
    if part == "exact":
        runs = [run_solver_apart(problem, {name: solvers[name]}, TIME_LIMIT) for name in names]
        table, history = (pd.concat(tables) for tables in zip(*runs, strict=True))
    else:
        table, history = run_solvers(problem, solvers, TIME_LIMIT, start=start, repeats=repeats)
    # A logarithmic axis needs about a hundred of a long run's iterations.
    is_last = ~history.duplicated("solver", keep="last")
    is_kept = history["iteration"].isin(np.geomspace(1, 20_000, 120).round() - 1) | is_last
    rows = pd.concat([table.assign(tol=TOL, time_limit=TIME_LIMIT), history[is_kept]])
    return rows.assign(problem=f"{data}, η = {eta:g}, {start}")


def profile(data: str, start: str, solver: str, repeats: int):
    """The calls and the median CPU seconds of each part of a whole run at η = 0.05.

    The calls of CVXPY are timed within the run. An evaluation and a Hessian are timed apart, at
    the start, and multiplied by the run's counts.
    """
    problem, runs = problem_of(data).with_eta(0.05), []
    theta = problem.unconstrained_fit() if start == "unconstrained" else problem.start()
    chosen = SOLVERS["fast"][solver]
    counts = compare_solvers({data: problem}, {solver: chosen}, start=start).iloc[0]

    def timed(name, function):
        def call(*arguments, **keywords):
            began = process_time()
            answer = function(*arguments, **keywords)
            runs[-1].update({name: process_time() - began, f"{name}, calls": 1})
            return answer

        return call

    def evaluate():
        point = problem.at(theta)
        return point, point.objective, point.gradient, point.values

    with patch.object(SolvingChain, "solve_via_data", timed("CVXPY", SolvingChain.solve_via_data)):
        for _ in range(repeats):
            runs.append(Counter())
            timed("all", chosen.solve)(problem, theta)
            point, *_ = timed("evaluations", evaluate)()
            timed("Hessians", point.curvature)(np.empty(0, dtype=int), np.empty(0), rough=True)
    medians = pd.DataFrame(runs).median().to_dict()
    for name in ("evaluations", "Hessians"):
        medians[f"{name}, calls"] = counts[name.lower()]
        medians[name] *= counts[name.lower()]
    return [medians]


def compare(run: Run, part: str) -> None:
    """Run one part's solvers on every problem, and write their two tables."""
    etas = {"adult_sample": [0.05], "housing": [1.0]} if run.quick else ETAS
    names = run.installed(SOLVERS[part])
    if run.quick and part == "exact":
        etas, names = {"housing": [1.0]}, names[:1]
    grid = {"start": STARTS[:1] if part == "exact" else STARTS, "part": [part], "names": [names]}
    grid["repeats"] = [1 if run.quick else REPEATS[part]]
    rows = pd.concat(
        run.sweep(race, {"data": [data], "eta": etas[data]} | grid, timed=True)
        for data in run.available(*etas)
    ).drop(columns=["part", "names"])
    is_outcome = rows["iteration"].isna()
    history = ["data", "eta", "start", "solver", "iteration", "objective", "violation"]
    run.write(f"solvers.{part}", rows[is_outcome].drop(columns="iteration"), by="data")
    # The convergence figure shows one start.
    steps = rows.loc[~is_outcome & (rows["start"] == STARTS[0]), [*history, "cpu_seconds"]]
    run.write(f"solver_history.{part}", steps, by="data")


def study(run: Run) -> None:
    """Write the tables solvers, solver_history and solver_parts."""
    for part in SOLVERS:
        if part == "fast" or run.includes(part):
            compare(run, part)
    grid = {
        "data": ["adult_sample"] if run.quick else run.available("adult_sample", "adult", "dutch"),
        "start": STARTS,
        "solver": ["SCP, ECOS", "SLSQP, preconditioned"],
        "repeats": [1 if run.quick else 31],
    }
    run.write("solver_parts", run.sweep(profile, grid, timed=True), by="data")
