"""The spread of the answers over random starts."""

from contextlib import suppress

import numpy as np
import pandas as pd

from neutralcvx.plots import method_styles, new_figure, shared_legend
from neutralcvx.plots._style import styled
from paper_figures import DATA_NAMES, Folders

SAME = 1e-6  # answers closer than this are one optimum


def draw(folders: Folders) -> None:
    """Write the figure and the table `local_optima`."""
    parts = [folders.read("local_optima")]
    for name in ("local_optima_shor", "local_optima_all_rows"):
        with suppress(FileNotFoundError):
            parts.append(folders.read(name))
    runs = pd.concat(parts).sort_values(
        ["data", "viewpoint", "setting"], ascending=[True, False, True], kind="stable"
    )
    viewpoint = (runs["viewpoint"] + ", ").where(runs["data"] != "housing", "")
    runs["problem"] = runs["data"].map(DATA_NAMES) + ", " + viewpoint + runs["setting"]
    runs["solver"] = runs["solver"].where(runs["n_rows"].notna(), "SCP, all rows")
    best = runs.groupby(["problem", "n_rows"], dropna=False)["objective"].transform("min")
    runs["excess"] = (runs["objective"] - best).clip(lower=SAME)
    runs["converged"] = runs["status"] == "converged"
    draw_spread(folders, runs)

    outcome = np.select([~runs["converged"], runs["excess"] > SAME], [2, 1], 0)
    counts = pd.get_dummies(pd.Categorical(outcome, [0, 1, 2])).set_axis(runs.index)
    totals = counts.groupby(
        [runs["problem"].to_numpy(), runs["solver"].to_numpy()], sort=False
    ).sum()
    cells = totals.astype(str).agg(" / ".join, axis=1).unstack().loc[runs["problem"].unique()]
    folders.save_table(cells.reset_index(names="best / worse / unconverged"), "local_optima")


def draw_spread(folders, runs):
    """A row for each problem and a mark for each run, hollow if it did not converge."""
    problems, solvers = list(runs["problem"].unique()), sorted(runs["solver"].unique())
    styles = method_styles(solvers)
    figure, ax = new_figure(panel=(8.5, 1.4 + 0.55 * len(problems)))
    styled(ax).grid(axis="y", visible=False)
    for (solver, converged), rows in runs.groupby(["solver", "converged"]):
        lane = (solvers.index(solver) - (len(solvers) - 1) / 2) * 0.2
        ax.plot(
            rows["excess"],
            rows["problem"].map(problems.index) + lane,
            label=solver if converged else None,
            fillstyle="full" if converged else "none",
            markersize=4.5,
            **styles[solver] | {"linestyle": "none"},
        )
    ax.plot([], [], "ko", fillstyle="none", markersize=4.5, label="hollow: not converged")
    for row in range(0, len(problems), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.96", zorder=0)
    ax.set_yticks(range(len(problems)), problems)
    ax.set(xscale="log", xlim=(SAME / 2, 1), ylim=(len(problems) - 0.5, -0.5))
    ax.set_xlabel("objective above the best found (under 10⁻⁶ is drawn at 10⁻⁶)")
    shared_legend(figure, 5)
    folders.save(figure, "local_optima")
