"""Branch and bound on seeded small problems and on the paper's, and beside SCIP."""

from importlib.util import find_spec
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.utils import Bunch

from experiments import Run, _scip
from experiments._neutral_cases import arrays, build, checked
from neutralcvx.convexification import BranchAndBound, certify
from neutralcvx.problems import LogisticProblem
from neutralcvx.solvers import SCP

N_ROWS = 60
INF = np.inf
# The data, the viewpoint, η and the estimator's options.
CASES = [
    *(
        (data, viewpoint, eta, {"C": C})
        for data in ("dutch", "adult")
        for C in (100, INF)
        for viewpoint in ("modelled", "observed")
        for eta in (0.05, 0.0)
    ),
    *(("housing", "modelled", eta, {}) for eta in (10.0, 3.0, 1.0)),
]
LONG_ROUNDS = 4000


def clustered(seed):
    """Weighted rows in clusters, with 2 to 10 parameters, 2 to 6 groups, and C of 1 to 1,000."""
    rng, n_features = np.random.default_rng(seed), 1 + seed % 9
    n_clusters, n_groups = rng.integers(4, 13), rng.integers(2, 7)
    cluster = np.arange(N_ROWS) % n_clusters
    X = 2 * rng.normal(size=(n_clusters, n_features))[cluster]
    X += rng.choice([0, 0.3]) * rng.normal(size=X.shape)
    y = rng.random(N_ROWS) < expit(X.sum(axis=1) + rng.normal(size=n_clusters)[cluster])
    G = 0.98 * rng.dirichlet(np.full(n_groups, 0.3), n_clusters)[cluster] + 0.02 / n_groups
    eta, C = rng.choice([0.01, 0.05, 0.2]), 10 ** rng.uniform(0, 3)
    y, weight = np.append([0, 1], y[2:]), rng.gamma(2, size=N_ROWS)
    problem = LogisticProblem(X, y, sensitive_proba=G, eta=eta, C=C, sample_weight=weight)
    return Bunch(X=X, y=y, G=G, weight=weight, eta=eta, C=C, problem=problem)


def proved(problem, max_rounds=None):
    """The best objective, its bound, and what the checker makes of the proof."""
    local, began = SCP().solve(problem), perf_counter()
    certificate = certify(problem, local.theta, max_rounds=max_rounds)
    seconds, is_local_best = perf_counter() - began, certificate.better_theta is None
    best = certificate if is_local_best else certify(problem, certificate.better_theta)
    return {
        "n_params": problem.n_params,
        "scp_objective": local.objective,
        "objective": problem.at(certificate.proof.theta).objective,
        "lower_bound": certificate.lower_bound,
        "is_global": best.is_global,
        "n_steps": len(getattr(certificate.proof, "steps", ())),
        "seconds": seconds,
    } | checked(problem, certificate)


def small_problem(seed):
    """One seeded problem, under the default budget."""
    case = clustered(seed)
    return [{"C": case.C, "eta": case.eta, "n_groups": case.G.shape[1]} | proved(case.problem)]


def paper_problem(case, n_rows):
    """One of `CASES`. A last item is a number of rounds, in the place of the default."""
    data, viewpoint, eta, options, *rounds = case
    labels = {"data": data, "viewpoint": viewpoint, "eta": eta, "C": options.get("C")}
    found = proved(build(data, viewpoint, n_rows, eta=eta, **options), *rounds)
    return [{"case": None, "max_rounds": max(rounds, default=None)} | labels | found]


def race(case, solver, seconds):
    """One solver's gap on a seed's problem or one of `CASES`, within a limit on time."""
    if isinstance(case, int):
        small = clustered(case)
        name, problem, rows = "small", small.problem, (small.X, small.y, small.weight)
    else:
        name, viewpoint, eta, options = case
        X, y, given, _ = arrays(name, viewpoint)
        problem, rows = build(name, viewpoint, eta=eta, **options), (X, y, np.ones(len(y)))
    theta, began = SCP().solve(problem).theta, perf_counter()
    if solver == "branch and bound":
        solve = BranchAndBound(max_rounds=INF).solve
        result = solve(problem, theta, lambda *_: perf_counter() - began > seconds)
        bound = result.details["certificate"].lower_bound
        found = {"status": result.status, "objective": result.objective, "lower_bound": bound}
    elif name == "housing":
        v = given["sensitive_features"]
        prediction = LinearRegression().fit(X, v).predict(X)
        positions = prediction / np.std(v - prediction)
        found = _scip.regression(problem, theta, X, y, positions, seconds)
    else:
        found = _scip.logistic(problem, theta, *rows, solver.split(", ")[1], seconds)
    found["taken"] = perf_counter() - began
    labels = {"case": case if name == "small" else None, "data": name, "n_params": problem.n_params}
    return [labels | found]


def study(run: Run) -> None:
    """Write the tables `global_small`, `global_paper` and `global_race`."""
    run.write("global_small", run.sweep(small_problem, {"seed": range(4 if run.quick else 225)}))

    data = ["housing"] if run.quick else run.available("dutch", "adult", "housing")
    cases = [case for case in CASES if case[0] in data]
    longer = [(*case, LONG_ROUNDS) for case in cases if case[0] == "housing" and case[2] == 3]
    grid = {
        "case": cases[:1] if run.quick else cases + longer,
        "n_rows": [150 if run.quick else None],
    }
    run.write("global_paper", run.sweep(paper_problem, grid).drop(columns="case"), by="data")

    if find_spec("pyscipopt") is None:
        run.left_out["SCIP"] = 'the race with SCIP, which needs pip install ".[scip]".'
        return
    solvers = ["branch and bound", "SCIP, scores", "SCIP, probabilities"]
    seeds, seconds = ([0, 1], 0.5) if run.quick else (range(27), 10)
    grids = [{"case": seeds, "solver": solvers, "seconds": [seconds]}]
    if not run.quick:
        large = [case for case in cases if case[1:] == ("observed", 0.05, {"C": 100})]
        housing = [case for case in cases if case[2] == 10]
        grids += [
            {"case": large, "solver": solvers, "seconds": [30]},
            {"case": housing, "solver": [solvers[0], "SCIP"], "seconds": [30]},
        ]
    races = pd.concat([run.sweep(race, grid, timed=True) for grid in grids])
    run.write("global_race", races, by="data")
