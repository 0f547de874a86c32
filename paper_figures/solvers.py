"""The solver comparison: convergence, time against η, a performance profile and a table."""

import pandas as pd
from matplotlib.figure import Figure

from neutralcvx.plots import (
    is_solved,
    plot_convergence,
    plot_performance_profile,
    plot_solve_times,
    print_style,
    shared_legend,
)
from paper_figures import DATA_NAMES, Folders, paper_figure

OUTPUTS = [
    "solvers",
    "solver_race",
    "solver_parts",
    "solver_convergence",
    "solver_times",
    "solver_profile",
]
NAMES = DATA_NAMES | {"adult_sample": "Adult, 2,000 rows"}
STARTS = {"unconstrained": "from the unconstrained fit", "neutral": "from a neutral model"}
TIME = "cpu_to_accuracy"
OURS = "SCP, ECOS"
CONVERGENCE_ETAS = [0.05, 1.0]  # of the classifiers, and of Housing


@print_style()
def draw(folders: Folders) -> None:
    """Write three figures, and the tables solvers, solver_race and solver_parts."""
    runs = folders.read("solvers").sort_values(["data", "eta", "solver"])
    history = folders.read("solver_history").sort_values("solver", kind="stable")
    first = runs[runs["start"] == "unconstrained"]
    folders.save(convergence(first, history), "solver_convergence")

    panels = runs.groupby("data")
    figure, axes = paper_figure(
        len(panels), 2, height=0.6 + 2 * len(panels), sharey="row", squeeze=False
    )
    for (data, rows), pair in zip(panels, axes, strict=True):
        for (start, title), ax in zip(STARTS.items(), pair, strict=True):
            plot_solve_times(rows[rows["start"] == start], time=TIME, ax=ax)
            ax.set_title(f"{NAMES[data]}, {title}")
    shared_legend(figure, 5)
    folders.save(figure, "solver_times")

    figure, axes = paper_figure(1, 2, height=3.2, sharey=True)
    for (start, title), ax in zip(STARTS.items(), axes, strict=True):
        rows = runs[runs["start"] == start]
        plot_performance_profile(rows, time=TIME, ax=ax).set_title(title.capitalize())
    shared_legend(figure, 5)
    folders.save(figure, "solver_profile")

    folders.save_table(at_one_eta(runs), "solvers", n_labels=2)
    folders.save_table(against_the_best_rival(runs), "solver_race", n_labels=2)
    folders.save_table(parts(folders.read("solver_parts")), "solver_parts", n_labels=3)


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
            plot_convergence(
                rows, quantity=quantity, against="cpu_seconds", unsolved=unsolved, ax=ax
            )
        pair[0].set_title(f"{NAMES[data]}, η = {eta:g}")
    shared_legend(figure, 5)
    return figure


def at_one_eta(runs: pd.DataFrame) -> pd.DataFrame:
    """Each solver's run from the unconstrained fit, at one η for each data set."""
    runs = runs.assign(solved=is_solved(runs))
    runs = runs[runs["eta"].isin(CONVERGENCE_ETAS) & (runs["start"] == "unconstrained")]
    columns = {
        "Data": runs["data"].map(NAMES),
        "Solver": runs["solver"],
        "ms to 1e-6": cells(1e3 * runs[TIME], ",.0f").fillna("not solved"),
        "ms in all": cells(1e3 * runs["cpu_seconds"].where(runs["solved"]), ",.0f"),
        "Evaluations": cells(runs["evaluations"].where(runs["solved"]), ".0f"),
        "Hessians": cells(runs["hessians"].where(runs["solved"]), ".0f"),
        "KKT residual": cells(runs["kkt_residual"].where(runs["solved"]), ".0e"),
    }
    return pd.DataFrame(columns)


def against_the_best_rival(runs: pd.DataFrame) -> pd.DataFrame:
    """SCP's time over that of the fastest other solver, problem by problem."""
    runs = runs.assign(cpu_seconds=runs["cpu_seconds"].where(is_solved(runs)))
    runs = runs.assign(Data=runs["data"].map(NAMES), η=runs["eta"])
    keys, is_rival = ["start", "Data", "η"], ~runs["solver"].str.startswith("SCP")
    ours = runs[runs["solver"] == OURS].set_index(keys)
    columns = {}
    for start in STARTS:
        for time, until in {TIME: "to 1e-6", "cpu_seconds": "in all"}.items():
            ratios = ours[time] / runs[is_rival].groupby(keys)[time].min()
            columns[f"{start.capitalize()} start, {until}"] = cells(ratios[start], ".2f")
    return pd.DataFrame(columns).reset_index()


def parts(table: pd.DataFrame) -> pd.DataFrame:
    """Milliseconds, and the calls in brackets, of each part of a whole run."""
    names = ["evaluations", "Hessians", "CVXPY"]
    columns = {"Data": table["data"].map(NAMES), "Start": table["start"], "Solver": table["solver"]}
    for name in names:
        calls = " (" + cells(table[f"{name}, calls"], ".0f") + ")"
        columns[name[0].upper() + name[1:]] = cells(1e3 * table[name], ".1f") + calls
    columns["Rest"] = cells(1e3 * (table["all"] - table[names].sum(axis=1)), ".1f")
    return pd.DataFrame(columns)


def cells(values: pd.Series, spec: str) -> pd.Series:
    """Formatted numbers; missing ones stay missing."""
    return values.map(lambda value: format(value, spec), na_action="ignore")
