"""The solver comparison: convergence, time against η, a performance profile and a table."""

import math

import pandas as pd
from matplotlib.figure import Figure

from neutralcvx.plots import (
    plot_convergence,
    plot_performance_profile,
    plot_solve_times,
    print_style,
    shared_legend,
)
from neutralcvx.plots._solver_times import is_solved
from paper_figures import COLUMN, DATA_NAMES, Folders, paper_figure

NAMES = DATA_NAMES | {"adult_sample": "Adult, 2,000 rows"}
CONVERGENCE_ETAS = [0.05, 1.0]  # of the classifiers, and of Housing


@print_style()
def draw(folders: Folders) -> None:
    """Write solver_convergence, solver_times, solver_profile and the table solvers."""
    runs = folders.read("solvers").sort_values(["data", "eta", "solver"])
    history = folders.read("solver_history").sort_values("solver", kind="stable")
    folders.save(convergence(runs, history), "solver_convergence")

    panels = runs.groupby("data")
    n_rows = math.ceil(len(panels) / 2)
    figure, axes = paper_figure(n_rows, 2, height=0.6 + 2.7 * n_rows)
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    for (data, rows), ax in zip(panels, axes.flat, strict=False):
        plot_solve_times(rows, ax=ax).set_title(NAMES[data])
    shared_legend(figure, 5)
    folders.save(figure, "solver_times")

    figure, ax = paper_figure(height=3.2, width=COLUMN)
    plot_performance_profile(runs, ax=ax)
    shared_legend(figure, 3)
    folders.save(figure, "solver_profile")

    cells = runs.assign(cell=outcomes(runs), Data=runs["data"].map(NAMES), η=runs["eta"])
    table = cells.pivot(index=["Data", "η"], columns="solver", values="cell").reset_index()
    folders.save_table(table, "solvers", n_labels=2)


def convergence(runs: pd.DataFrame, history: pd.DataFrame) -> Figure:
    """Suboptimality and violation against time, at one η for each data set."""
    panels = history[history["eta"].isin(CONVERGENCE_ETAS)].groupby(["data", "eta"])
    figure, axes = paper_figure(
        len(panels), 2, height=0.6 + 2 * len(panels), sharex="row", squeeze=False
    )
    failed = runs[~is_solved(runs)]
    for ((data, eta), rows), pair in zip(panels, axes, strict=True):
        unsolved = failed.loc[(failed["data"] == data) & (failed["eta"] == eta), "solver"].tolist()
        for quantity, ax in zip(["suboptimality", "violation"], pair, strict=True):
            plot_convergence(rows, quantity=quantity, unsolved=unsolved, ax=ax)
        pair[0].set_title(f"{NAMES[data]}, η = {eta:g}")
    shared_legend(figure, 5)
    return figure


def outcomes(runs: pd.DataFrame) -> pd.Series:
    """Seconds and iterations of the runs that solved their problem, and what befell the others."""
    gaps = runs["objective"] - runs.groupby("problem")["objective"].transform("min")

    def describe(run: pd.Series) -> str:
        steps = f"{run['iterations']:.0f} steps"
        if not run["solved"] and run["status"] != "converged":
            return run["status"].replace("_", " ") + f", {steps}" * pd.notna(run["iterations"])
        notes = [] if run["solved"] else [f"{run['gap']:.0e} above the best"]
        if "ECOS" in run["solver"] and "CLARABEL" in str(run["cone_solvers"]):
            notes.append("Clarabel took over")
        return ", ".join([f"{run['seconds']:.2f} s", steps, *notes])

    return runs.assign(solved=is_solved(runs), gap=gaps).apply(describe, axis=1)
