"""Time and memory of whole fits beside their rivals: `python -m experiments.benchmark`.

Run nothing else meanwhile. Each workload gets a new process with one thread, in which the rivals
take turns, so that a slow spell of the machine hits them all.
"""

import multiprocessing
import tracemalloc
import warnings
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from time import perf_counter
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
from neutralcvx import (
    InfeasibleError,
    NeutralBoostingClassifier,
    NeutralLinearRegression,
    NeutralLogisticRegression,
    eta_path,
)
from neutralcvx.constraints import Bound
from neutralcvx.solvers import SLSQP
from paper_figures import messages

ETA = 0.05
ACCURACY = 1e-8  # of scikit-learn's objective; SCP's default tolerance is ten times finer
ETAS = (0.1, 0.05, 0.02, 0.01)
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
    **{f"groups-{n}": partial(_workloads.labelled, 20_000, 30, 2, n) for n in (4, 10, 20, 40)},
    **{f"classes-{n}": partial(_workloads.labelled, 20_000, 30, n, 2) for n in (2, 5, 10, 20)},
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
    sex = arrays(name, "observed")[2]["sensitive_proba"][:, 1]
    for eta in ETAS:
        fit = partial(NeutralLogisticRegression(eta=eta).fit, X, y)
        rivals[f"default, a proxy, η = {eta}"] = partial(fit, sensitive_proba=G)
        rivals[f"default, labels, η = {eta}"] = partial(fit, sensitive_features=sex)
    del rivals[f"default, a proxy, η = {ETA}"]  # which is "default"
    if find_spec("lightgbm"):
        from lightgbm import LGBMClassifier

        rivals["LightGBM"] = partial(LGBMClassifier(verbose=-1, n_jobs=1).fit, X, y)
        boosting = NeutralBoostingClassifier(params={"n_jobs": 1})
        rivals["default boosting"] = partial(boosting.fit, X, y, sensitive_features=sex)
    if find_spec("fairlearn"):
        from fairlearn.reductions import DemographicParity, ExponentiatedGradient

        def reduction():
            # Pr(y | v) − Pr(y) ≤ η Pr(y) is our bound; fairlearn's is on the difference.
            parity = DemographicParity(difference_bound=ETA * min(y.mean(), 1 - y.mean()))
            rival = ExponentiatedGradient(LogisticRegression(solver="newton-cholesky"), parity)
            return rival.fit(X, y, sensitive_features=sex)

        rivals["fairlearn"] = reduction
    return rivals


class Recall(Bound):
    """Nine in ten rows of class 1 are selected."""

    def inequalities(self, y, g, weight):
        """The one constraint."""
        yield 1, -1.0 * (y == 1), -0.9 * (weight @ (y == 1))


def refusals():
    """Demands on Adult that are refused, beside an ordinary fit with a selection rate."""
    X, y, given, _ = arrays("adult", "observed")
    demands = {
        "ordinary": {"selection_rate": 0.25},
        "no predictions can": {"selection_rate": 0.1, "bounds": [Recall()]},
        "this model cannot": {"selection_rate": 0.25, "bounds": [Recall()]},
        "whole rows cannot": {"selection_rate": 0.25, "min_impact_ratio": 1.0},
    }

    def fit(model):
        with suppress(InfeasibleError):
            return model.fit(X, y, sensitive_features=given["sensitive_proba"][:, 1])

    kinds = {"linear": NeutralLogisticRegression}
    kinds |= {"boosting": NeutralBoostingClassifier} if find_spec("lightgbm") else {}
    return X, {
        f"{name}, {demand}": partial(fit, kind(**options))
        for name, kind in kinds.items()
        for demand, options in demands.items()
    }


def workload(name):
    """X, and a function for each fit that is timed."""
    if name == "refusals":
        return refusals()
    if name in REAL:
        X, y, given, _ = arrays(name, "modelled")
        viewpoint = given["sensitive_proba"]
    else:
        X, y, viewpoint = SYNTHETIC[name]()
    if name.startswith("regression"):
        g = None if "groups" in name else LinearRegression()
        given = {"sensitive_features": viewpoint > 0 if g is None else viewpoint}
        model = partial(NeutralLinearRegression, viewpoint=g)
    else:
        given = {"sensitive_proba" if viewpoint.ndim == 2 else "sensitive_features": viewpoint}
        model = partial(NeutralLogisticRegression, eta=ETA)
    fits = {"paper": partial(model(**PAPER).fit, X, y, **given)}
    if name != "many-groups":  # whose proxy is too weak for a regression estimate of 20 groups
        fits["default"] = partial(model().fit, X, y, **given)
    if not name.startswith("regression"):
        fits |= unconstrained_rivals(X, y)
    if name in REAL:
        fits |= real_rivals(name, X, y, viewpoint, clone(fits["newton-cholesky"].func.__self__))
    return X, fits


def measure(name, repeats):
    """Every timing of one workload."""
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    (X, fits), rows = workload(name), []
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    facts = {"workload": name, "n_rows": X.shape[0], "input_mb": size / 1e6}
    # This also compiles the CVXPY problems, as a process's first fit must.
    memory = {x: extra_megabytes(fits[x]) for x in ("paper", "default") if x in fits}
    for repeat in range(repeats):
        for method, fit in fits.items():
            began, model = perf_counter(), fit()
            row = {"method": method, "repeat": repeat, "seconds": perf_counter() - began}
            if result := getattr(model, "result_", None):
                row |= {"status": result.status, "objective": result.objective}
            row |= {"status": "refused"} if model is None else {}
            rows.append(facts | row | {"extra_mb": memory.get(method)})
    return pd.DataFrame(rows)


def extra_megabytes(function):
    """The peak of what Python and NumPy allocate during one call."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(
    workloads: Annotated[list[str] | None, typer.Argument(help="Default: all.")] = None,
    repeats: int = 3,
) -> None:
    """Write a table for each workload. `python -m paper_figures` then summarises and draws them."""
    run = Run("benchmark")
    check_names("workloads", workloads or [], known := [*REAL, *SYNTHETIC, "refusals"])
    for name in run.available(*workloads or known):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            table = pool.apply(measure, (name, repeats))
        run.write("benchmark", table, by="workload")
        medians = table.groupby("method", sort=False)["seconds"].median()
        messages.print(f"{name}, median seconds\n{medians.round(3)}\n")
    for reason in run.left_out.values():
        messages.print(f"Left out: {reason}")


if __name__ == "__main__":
    typer.run(main)
