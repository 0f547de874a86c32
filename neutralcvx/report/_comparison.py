"""What `compare` says and draws."""

from pathlib import Path

import pandas as pd

from neutralcvx.io import as_csv, count, write_atomically
from neutralcvx.report._sections import Section, digits_for, number
from neutralcvx.tables import Case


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
        "as a share of it.",
    ]
    for solver, status, message in runs[["solver", "status", "message"]].to_numpy():
        if status not in ("converged", "constant"):
            remarks.append(f"{solver}: {message}")
    return Section(_title(case), table=table, remarks=remarks)


def save_comparison(
    case: Case, runs: pd.DataFrame, history: pd.DataFrame, stem: Path
) -> list[Path]:
    """Write both tables and the figure, and return their paths."""
    from neutralcvx.report._figures import save_convergence  # Matplotlib is slow to import

    tables = {Path(f"{stem}-solvers.csv"): runs, Path(f"{stem}-history.csv"): history}
    for path, table in tables.items():
        write_atomically(path, as_csv(table))
    unsolved = runs.loc[~runs["status"].isin(["converged", "constant"]), "solver"].tolist()
    return [*tables, *save_convergence(history, unsolved, _title(case), case.constrained, stem)]


def _title(case: Case) -> str:
    rows, parameters = count(len(case.y), "row"), count(case.problem.n_params, "parameter")
    return f"{case.title} at η = {case.problem.eta:g}: {rows}, {parameters}"
