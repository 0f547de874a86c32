"""Time and memory of whole fits beside their rivals: `python -m experiments.benchmark`.

The fits solve the paper's problem; the study `outputs` times the default beside it.

Run nothing else meanwhile. Each workload gets a new process, in which the rivals take turns, so
that a slow spell of the machine hits them all. It needs Linux or macOS, for the process's memory.
"""

import multiprocessing
import resource
import sys
import tracemalloc
import warnings
from functools import partial
from importlib.util import find_spec
from time import perf_counter, sleep
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from threadpoolctl import threadpool_limits

from experiments import PAPER, Run, _workloads
from experiments._neutral_cases import arrays
from experiments._run import check_names
from neutralcvx import NeutralLinearRegression, NeutralLogisticRegression, eta_path
from neutralcvx.solvers import SLSQP
from paper_figures import messages

ETA = 0.05
ACCURACY = 1e-8  # of scikit-learn's objective; SCP's default tolerance is ten times finer
REAL = ("adult", "dutch")
SYNTHETIC = {
    "dense-10000": partial(_workloads.dense, 10_000, 100),
    "dense-100000": partial(_workloads.dense, 100_000, 100),
    "dense-1000000": partial(_workloads.dense, 1_000_000, 100),
    "independent-10000": partial(_workloads.dense, 10_000, 100, correlation=0),
    "independent-100000": partial(_workloads.dense, 100_000, 100, correlation=0),
    "independent-1000000": partial(_workloads.dense, 1_000_000, 100, correlation=0),
    "sparse": partial(_workloads.words, 100_000, 50_000, 50),
    "many-groups": partial(_workloads.dense, 20_000, 30, n_classes=10, n_groups=20),
    "regression-10000": partial(_workloads.regression, 10_000, 20),
    "regression-100000": partial(_workloads.regression, 100_000, 20),
    "regression-groups-100000": partial(_workloads.regression, 100_000, 20),
}


def unconstrained_rivals(X, y):
    """scikit-learn's solvers, each at the loosest tolerance that reaches `ACCURACY`."""
    problem = NeutralLogisticRegression().make_problem(X, y, sensitive_features=y)
    optimum = problem.at(problem.unconstrained_fit()).objective
    rivals = {}
    for solver in ["lbfgs"] if sparse.issparse(X) else ["lbfgs", "newton-cholesky"]:
        for tol in np.geomspace(1e-3, 1e-9, 13):
            model = LogisticRegression(solver=solver, tol=tol, max_iter=10_000).fit(X, y)
            objective = problem.at(problem.parameters(model.coef_, model.intercept_)).objective
            if objective <= optimum + ACCURACY:
                break
        rivals[solver] = partial(model.fit, X, y)
    return rivals


def real_rivals(name, X, y, G, newton):
    """What is timed only on Adult and the Dutch Census."""
    model = NeutralLogisticRegression(eta=ETA, **PAPER)
    solvers = {"Shor": "shor", "SLSQP": "slsqp", "SLSQP, preconditioned": SLSQP(precondition=True)}
    solvers |= {"IPOPT": "ipopt"} if find_spec("casadi") else {}
    rivals = {
        label: partial(clone(model).set_params(solver=solver).fit, X, y, sensitive_proba=G)
        for label, solver in solvers.items()
    }
    # Our fit finds the zeros and the repeated rows. Here scikit-learn is told of them, untimed.
    distinct, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    told = sparse.csr_array(distinct[:, :-1]), distinct[:, -1], counts
    rivals["newton-cholesky, compact"] = partial(newton.fit, *told)
    rivals["eta_path"] = partial(eta_path, model, X, y, etas=np.arange(41) / 100, sensitive_proba=G)
    observed = arrays(name, "observed")[2]["sensitive_proba"]
    if find_spec("fairlearn"):
        from fairlearn.reductions import DemographicParity, ExponentiatedGradient

        def reduction():
            # Pr(y | v) − Pr(y) ≤ η Pr(y) is our bound; fairlearn's is on the difference.
            parity = DemographicParity(difference_bound=ETA * min(y.mean(), 1 - y.mean()))
            rival = ExponentiatedGradient(LogisticRegression(solver="newton-cholesky"), parity)
            return rival.fit(X, y, sensitive_features=observed[:, 1])

        rivals["fairlearn"] = reduction
    return rivals


def measure(name, repeats):
    """Every timing of one workload."""
    warnings.simplefilter("ignore")
    if name in REAL:
        X, y, given, _ = arrays(name, "modelled")
        viewpoint = given["sensitive_proba"]
    else:
        X, y, viewpoint = SYNTHETIC[name]()
    is_regression = name.startswith("regression")
    if is_regression:
        g = None if "groups" in name else LinearRegression()
        given = {"sensitive_features": viewpoint > 0 if g is None else viewpoint}
        model = NeutralLinearRegression(viewpoint=g, **PAPER)
        rivals = {"SCP": partial(model.fit, X, y, **given)}
        rivals["with cuts"] = partial(NeutralLinearRegression(viewpoint=g).fit, X, y, **given)
    else:
        model = NeutralLogisticRegression(eta=ETA, **PAPER)
        rivals = {"SCP": partial(model.fit, X, y, sensitive_proba=viewpoint)}

    with threadpool_limits(1):
        first = seconds(rivals["SCP"])
    facts = {
        "workload": name,
        "n_rows": X.shape[0],
        "input_mb": (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / 1e6,
    }
    ours = {
        "first_fit_seconds": first,
        "process_mb": process_megabytes(),
        "status": model.result_.status,
        "iterations": model.result_.n_iter,
        "n_binding": len(model.binding_),
    }
    if not is_regression:
        rivals |= unconstrained_rivals(X, y)
    if name in REAL:
        rivals |= real_rivals(name, X, y, viewpoint, clone(rivals["newton-cholesky"].func.__self__))

    memory = {method: extra_megabytes(fit) for method, fit in rivals.items()}
    rows = []
    for repeat in range(repeats):
        for threads, limit in {"one": 1, "default": None}.items():
            with threadpool_limits(limit):
                for method, fit in rivals.items():
                    timing = {"method": method, "threads": threads, "repeat": repeat}
                    timing |= {"seconds": seconds(fit), "extra_mb": memory[method]}
                    rows.append(facts | timing | (ours if method == "SCP" else {}))
    return pd.DataFrame(rows)


def seconds(function):
    """The wall time of one call."""
    sleep(0.15)  # until the last rival's idle BLAS threads have stopped spinning
    began = perf_counter()
    function()
    return perf_counter() - began


def extra_megabytes(function):
    """The peak of what Python and NumPy allocate during one call."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def process_megabytes():
    """The peak resident size so far: the interpreter, the libraries and the data included."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main(
    workloads: Annotated[list[str] | None, typer.Argument(help="Default: all.")] = None,
    repeats: int = 5,
) -> None:
    """Write a table for each workload. `python -m paper_figures` then summarises and draws them."""
    run = Run("benchmark")
    check_names("workloads", workloads or [], [*REAL, *SYNTHETIC])
    for name in run.available(*workloads or [*REAL, *SYNTHETIC]):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            table = pool.apply(measure, (name, repeats))
        run.write("benchmark", table, by="workload")
        medians = table.pivot_table("seconds", "method", "threads", "median", sort=False)
        messages.print(f"{name}, median seconds\n{medians.round(3)}\n")
    for reason in run.left_out.values():
        messages.print(f"Left out: {reason}")


if __name__ == "__main__":
    typer.run(main)
