"""SCP, Shor and SLSQP over data sets and η: one start, one tolerance, one thread, one at a time."""

from copy import deepcopy
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from experiments import SEED, Run
from experiments._time_limit import run_solver, run_solver_apart
from neutralcvx import NeutralLogisticRegression
from neutralcvx.solvers import SCP, SLSQP, Shor
from neutralcvx.studies import paper_problem
from neutralcvx.studies._paper_problems import viewpoint_classifier

TOL = 1e-9
TIME_LIMIT = 15.0
N_REPEATS = 3
SAMPLE_ROWS = 2000  # few enough for the exact loss to finish
ETAS = {
    "adult_sample": [0.0, 0.02, 0.05, 0.1],
    "adult": [0.0, 0.02, 0.05, 0.1],
    "dutch": [0.0, 0.02, 0.05, 0.1],
    "housing": [0.3, 1.0, 3.0, 10.0],
}
SOLVERS = {
    "SCP, ECOS": SCP(cvxpy_solver="ECOS", tol=TOL),
    "SCP, Clarabel": SCP(cvxpy_solver="CLARABEL", tol=TOL),
    "SLSQP": SLSQP(tol=TOL),
    "Shor": Shor(tol=TOL),
    "SCP exact, ECOS": SCP(loss="exact", cvxpy_solver="ECOS", tol=TOL),
    "SCP exact, Clarabel": SCP(loss="exact", cvxpy_solver="CLARABEL", tol=TOL),
}
SLOW = {"shor": ["Shor"], "exact": ["SCP exact, ECOS", "SCP exact, Clarabel"]}


@lru_cache(maxsize=1)
def problem_of(data: str) -> Any:
    """A data set's problem, with a modelled viewpoint."""
    case = paper_problem(data.removesuffix("_sample"))
    if not data.endswith("_sample"):
        return case.problem
    rows = np.random.default_rng(SEED).choice(len(case.y), SAMPLE_ROWS, replace=False)
    return NeutralLogisticRegression(viewpoint=viewpoint_classifier()).make_problem(
        case.X[rows], case.y[rows], sensitive_features=case.sensitive_features[rows]
    )


def solve(data: str, eta: float, solver: str, quick: bool) -> pd.DataFrame:
    """The run of median time: a row for its outcome, then rows for its iterations."""
    run_once = run_solver_apart if solver in SLOW["exact"] else run_solver
    n_repeats = 1 if quick or solver in SLOW["exact"] else N_REPEATS
    runs: list[tuple[dict[str, Any], pd.DataFrame]] = []
    # Only short runs are repeated. Each gets its own copy, so it inherits nothing that is cached.
    while not runs or (len(runs) < n_repeats and runs[0][0]["seconds"] < 1):
        runs.append(run_once(deepcopy(problem_of(data)).with_eta(eta), SOLVERS[solver], TIME_LIMIT))
    outcome, history = sorted(runs, key=lambda run: run[0]["seconds"])[len(runs) // 2]
    # A logarithmic axis needs about a hundred of a long run's iterations.
    kept = np.unique(np.geomspace(1, max(len(history), 1), 120).round()) - 1
    outcome |= {"tol": TOL, "time_limit": TIME_LIMIT, "repeats": len(runs)}
    rows = pd.concat([pd.DataFrame([outcome]), history[history["iteration"].isin(kept)]])
    return rows.assign(problem=f"{data}, η = {eta:g}")


def compare(run: Run, part: str, solvers: list[str]) -> None:
    """Run some of the solvers on every problem, and write their two tables."""
    etas = {"adult_sample": [0.05], "housing": [1.0]} if run.quick else ETAS
    if run.quick and part == "exact":
        etas, solvers = {"housing": [1.0]}, solvers[:1]
    grid = {"solver": solvers, "quick": [run.quick]}
    rows = pd.concat(
        run.sweep(solve, {"data": [data], "eta": etas[data]} | grid, timed=True)
        for data in run.available(*etas)
    )
    is_outcome = rows["iteration"].isna()
    history = ["data", "eta", "solver", "iteration", "seconds", "objective", "violation"]
    run.write(f"solvers.{part}", rows[is_outcome].drop(columns="iteration"), by="data")
    run.write(f"solver_history.{part}", rows.loc[~is_outcome, history], by="data")


def study(run: Run) -> None:
    """Write the tables solvers and solver_history."""
    slow = [name for names in SLOW.values() for name in names]
    compare(run, "fast", [name for name in SOLVERS if name not in slow])
    for part, solvers in SLOW.items():
        if run.includes(part):
            compare(run, part, solvers)
