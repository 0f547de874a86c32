"""Where are the bad local optima? Every solver from the same 20 random starts."""

import numpy as np

from experiments import SEED, Run
from experiments._neutral_cases import build
from neutralcvx.solvers import IPOPT, SCP, SLSQP, Shor

SAMPLE = 3000  # rows; on all of them, only SCP is quick enough for hundreds of runs
SOLVERS = {
    "SCP": SCP(),
    "SLSQP": SLSQP(max_iter=1000),
    "SLSQP, preconditioned": SLSQP(max_iter=1000, precondition=True),
    "IPOPT": IPOPT(max_iter=300),
    "Shor": Shor(max_iter=2000),
}
CLASSIFICATION = {"C = 1": {"eta": 0.0}, "unpenalised": {"eta": 0.0, "C": np.inf}}
REGRESSION = {
    "η = 3, residual noise": {"eta": 3.0},
    "η = 3, noise 1": {"eta": 3.0, "target_noise": 1.0, "viewpoint_noise": 1.0},
    "η = 1, noise 1": {"eta": 1.0, "target_noise": 1.0, "viewpoint_noise": 1.0},
}


def random_starts(data, viewpoint, setting, n_rows, solver, start):
    """One run from a seeded random start."""
    problem = build(data, viewpoint, n_rows, **(CLASSIFICATION | REGRESSION)[setting])
    theta = problem.random_start(np.random.default_rng([SEED, start]))
    result = SOLVERS[solver].solve(problem, theta)
    return [
        {
            "status": result.status,
            "repaired": result.repaired,
            "iterations": result.n_iter,
            "objective": result.objective,
            "constant_objective": problem.constant_objective,
        }
    ]


def study(run: Run) -> None:
    """Write the tables `local_optima`, `local_optima_shor` and `local_optima_all_rows`."""
    tables = {"local_optima": (run.installed(name for name in SOLVERS if name != "Shor"), SAMPLE)}
    if not run.quick:
        tables["local_optima_all_rows"] = (["SCP"], None)
    if run.includes("shor"):
        tables["local_optima_shor"] = (["Shor"], SAMPLE)
    for name, (solvers, n_rows) in tables.items():
        for data in ["housing"] if run.quick else run.available("adult", "dutch", "housing"):
            is_housing = data == "housing"
            if is_housing and n_rows is None:
                continue  # the sample is all of it
            grid = {
                "data": [data],
                "viewpoint": ["modelled"] if is_housing else ["modelled", "many groups"],
                "setting": list(REGRESSION if is_housing else CLASSIFICATION)[
                    : 1 if run.quick else None
                ],
                "n_rows": [n_rows],
                "solver": solvers,
                "start": range(2 if run.quick else 20),
            }
            run.write(name, run.sweep(random_starts, grid), by="data")
