"""The solver comparison: convergence, time against η, a performance profile and a table."""

import pandas as pd
from matplotlib.figure import Figure

from neutralcvx.plots import (
    new_figure,
    plot_convergence,
    plot_performance_profile,
    plot_solve_times,
    shared_legend,
)
from neutralcvx.plots._solver_times import is_solved
from paper_figures import DATA_NAMES, Folders

NAMES = DATA_NAMES | {"adult_sample": "Adult, 2,000 rows"}
CONVERGENCE_ETAS = [0.05, 1.0]  # of the classifiers, and of Housing


def draw(folders: Folders) -> None:
    """Write solver_convergence, solver_times, solver_profile and the table solvers."""
    runs = folders.read("solvers").sort_values(["data", "eta", "solver"])
    history = folders.read("solver_history").sort_values("solver", kind="stable")
    folders.save(convergence(runs, history), "solver_convergence")

    panels = runs.groupby("data")
    figure, axes = new_figure(1, len(panels), panel=(3.1, 3.9), squeeze=False)
    for (data, rows), ax in zip(panels, axes[0], strict=True):
        plot_solve_times(rows, ax=ax).set_title(NAMES[data], loc="left", fontsize="medium")
    shared_legend(figure, len(panels))
    folders.save(figure, "solver_times")

    figure, ax = new_figure(panel=(6.2, 4.2))
    plot_performance_profile(runs, ax=ax)
    shared_legend(figure, 3)
    folders.save(figure, "solver_profile")

    cells = runs.assign(cell=outcomes(runs), Data=runs["data"].map(NAMES), η=runs["eta"])
    table = cells.pivot(index=["Data", "η"], columns="solver", values="cell").reset_index()
    folders.save_table(table, "solvers", n_labels=2)


def convergence(runs: pd.DataFrame, history: pd.DataFrame) -> Figure:
    """Suboptimality and violation against time, at one η for each data set."""
    panels = history[history["eta"].isin(CONVERGENCE_ETAS)].groupby(["data", "eta"])
    figure, axes = new_figure(2, len(panels), panel=(3.1, 3.2), sharex="col", sharey="row")
    unsolved = runs[~is_solved(runs)].assign(outcome=outcomes(runs))
    for ((data, eta), rows), (top, bottom) in zip(panels, axes.T, strict=True):
        plot_convergence(rows, ax=top).label_outer()
        plot_convergence(rows, quantity="violation", ax=bottom).label_outer()
        # A run that ends inside its first step has no curve, so every failure is named.
        failed = unsolved[(unsolved["data"] == data) & (unsolved["eta"] == eta)]
        notes = "\n".join(failed["solver"] + ": " + failed["outcome"])
        top.set_title(f"{NAMES[data]}, η = {eta:g}", loc="left", fontsize="medium")
        bottom.set_title(notes, loc="left", fontsize="small")
    shared_legend(figure, 3 * len(panels) // 2)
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
