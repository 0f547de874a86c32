"""What `compare` says and draws."""

from pathlib import Path
from textwrap import fill

import pandas as pd
from matplotlib.figure import Figure

from neutralcvx.io._cells import count
from neutralcvx.io._write import as_csv, write_atomically
from neutralcvx.plots import new_figure, plot_convergence, save_figure
from neutralcvx.plots._style import literal
from neutralcvx.report._sections import Section, digits_for, number
from neutralcvx.studies._one_comparison import Case


def comparison_section(case: Case, runs: pd.DataFrame) -> Section:
    """One line for each solver, also for one that failed."""
    score = "accuracy" if case.score_name == "accuracy" else "RMSE"
    formats = {
        "objective": ("objective", digits_for(runs["objective"], 8)),
        "achieved_eta": ("achieved\nη", ".6f"),
        case.score_name: (score, digits_for(runs[case.score_name])),
        "iterations": ("iterations", ",.0f"),
        "seconds": ("seconds", ".2f"),
        "relative_gap": ("certified\ngap", ".3%"),
    }
    table = runs[["solver"]].copy()
    for column, (heading, spec) in formats.items():
        table[heading] = [number(value, spec) for value in runs[column]]
    table["status"] = runs["status"]
    remarks = [
        f"η is that of the {case.constrained}, which is what is constrained. It and the {score} "
        "are measured on the training rows. Every solver starts from the unconstrained fit.",
        "The certified gap is the most by which the global optimum can lie below the objective, "
        "as a share of it."
        if case.score_name == "accuracy"
        else "A regression has no certified gap.",
    ]
    late = "It was stopped at --time-limit, and its best neutral point is shown."
    for solver, status, message in runs[["solver", "status", "message"]].to_numpy():
        if status not in ("converged", "constant"):
            remarks.append(f"{solver}: {late if status == 'time_limit' else message}")
    return Section(_title(case), table=table, remarks=remarks)


def save_comparison(
    case: Case, runs: pd.DataFrame, history: pd.DataFrame, stem: Path
) -> list[Path]:
    """Write both tables and the figure, and return their paths."""
    tables = {Path(f"{stem}-solvers.csv"): runs, Path(f"{stem}-history.csv"): history}
    for path, table in tables.items():
        write_atomically(path, as_csv(table))
    return [*tables, *save_figure(_convergence_figure(case, history), f"{stem}-convergence")]


def _convergence_figure(case: Case, history: pd.DataFrame) -> Figure:
    figure, axes = new_figure(1, 2, panel=(4.2, 3.5))
    if (history["iteration"] > 0).any():
        plot_convergence(history, ax=axes[0]).legend()
        plot_convergence(history, quantity="violation", ax=axes[1])
    else:
        figure.clear()
        figure.text(0.5, 0.5, "No solver took a step.", ha="center")
    title = f"{_title(case)}\n{fill(f'η bounds the {case.constrained}', 90)}"
    figure.suptitle(literal(title), fontsize="medium")
    return figure


def _title(case: Case) -> str:
    rows, parameters = count(len(case.y), "row"), count(case.problem.n_params, "parameter")
    return f"{case.title} at η = {case.problem.eta:g}: {rows}, {parameters}"
