"""The race between solvers where users wait: `python -m experiments.benchmark_solvers`.

All solve the paper's problem from the start that SCP would choose, which for a million rows is the
optimum of a subsample. They share the problem's code, and take turns on one thread.
"""

from typing import Annotated

import pandas as pd
import typer
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from experiments import PAPER, Run, _workloads
from experiments._run import check_names
from experiments._time_limit import run_solver_apart, run_solvers
from experiments.solvers import SOLVERS
from neutralcvx import NeutralLogisticRegression
from neutralcvx.solvers import SCP
from paper_figures import messages

TIME_LIMIT = 15.0
RIVALS = ["SCP, ECOS", "SLSQP, preconditioned", "SLSQP, two Hessians", "SLSQP", "IPOPT"]


def of_groups(X, y, proba):
    """The paper's problem at η = 0.05."""
    return NeutralLogisticRegression(**PAPER).make_problem(X, y, sensitive_proba=proba)


def continuous():
    """A classifier against a continuous viewpoint, with two constraints for each row."""
    X, score, viewpoint = _workloads.regression(20_000, 20)
    model = NeutralLogisticRegression(eta=0.2, viewpoint=LinearRegression(), **PAPER)
    return model.make_problem(X, score > 0, sensitive_features=viewpoint)


PROBLEMS = {
    "rows": lambda: of_groups(*_workloads.dense(1_000_000, 100)),
    "groups": lambda: of_groups(*_workloads.dense(20_000, 30, n_classes=10, n_groups=20)),
    "continuous": continuous,
    "columns": lambda: of_groups(*_workloads.words(20_000, 4999, 50)),
}


def race(name, solvers, repeats):
    """One row for each solver."""
    problem = PROBLEMS[name]()
    if name != "columns":
        options = {"start": SCP().default_start, "repeats": repeats}
        return run_solvers(problem, solvers, TIME_LIMIT, **options)[0]
    # There a single iteration can outlast the limit.
    runs = (
        run_solver_apart(problem, {x: one}, TIME_LIMIT, start="neutral")
        for x, one in solvers.items()
    )
    return pd.concat(table for table, _ in runs)


def main(
    problems: Annotated[list[str] | None, typer.Argument(help="Default: all.")] = None,
    repeats: int = 3,
) -> None:
    """Write a table for each problem."""
    run = Run("benchmark")
    check_names("problems", problems or [], PROBLEMS)
    solvers = {name: SOLVERS["fast"][name] for name in run.installed(RIVALS)}
    for name in problems or PROBLEMS:
        with threadpool_limits(1):
            table = race(name, solvers, repeats).assign(problem=name, time_limit=TIME_LIMIT)
        run.write("benchmark_solvers", table, by="problem")
        shown = table[["solver", "status", "cpu_to_accuracy", "cpu_seconds", "evaluations"]]
        messages.print(f"{name}\n{shown.round(2).to_string(index=False)}\n")


if __name__ == "__main__":
    typer.run(main)
