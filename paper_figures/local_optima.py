"""The spread of the answers over random starts."""

from contextlib import suppress

import numpy as np
import pandas as pd

from neutralcvx.plots import method_styles, print_style, shared_legend, styled
from paper_figures import DATA_NAMES, Folders, paper_figure

SAME = 1e-6  # answers closer than this are one optimum
REACH = 3  # a mark stands for runs up to this factor above it, which leaves room for its count
BEST = SAME / REACH**1.2  # where the runs that found the best are drawn


@print_style()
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


def marks(runs: pd.DataFrame) -> pd.DataFrame:
    """One solver's runs on one problem, gathered into marks: place, size and sum of converged."""
    runs, places = runs.sort_values("excess"), [BEST]
    for excess in runs["excess"]:
        is_apart = excess > max(SAME, REACH * places[-1])
        places.append(excess if is_apart else places[-1])
    return runs.groupby(np.array(places[1:]))["converged"].agg(["size", "sum"])


def draw_spread(folders: Folders, runs: pd.DataFrame) -> None:
    """A band for each problem, with a lane for each solver and a count beside each mark."""
    runs = runs.dropna(subset="excess")
    styles = method_styles(sorted(runs["solver"].unique()))
    problems = runs.groupby("problem", sort=False)
    edges = np.r_[0, (problems["solver"].nunique() + 0.5).cumsum()]
    figure, ax = paper_figure(height=min(1.1 + 0.125 * edges[-1], 9))
    styled(ax).grid(axis="y", visible=False)
    for top, (_, rows) in zip(edges, problems, strict=False):
        for lane, (solver, own) in enumerate(rows.groupby("solver")):
            height, look = top + 0.75 + lane, styles[solver] | {"linestyle": "none"}
            for place, n_runs, n_converged in marks(own).itertuples():
                ax.plot(place, height, fillstyle="full" if n_converged else "none", **look)
                count = f"{n_runs}" + f" ({n_runs - n_converged})" * (0 < n_converged < n_runs)
                beside = {"xytext": (3.5, -0.5), "textcoords": "offset points", "va": "center"}
                ax.annotate(count, (place, height), fontsize=7, **beside)
    for solver, style in styles.items():
        ax.plot([], [], label=solver, **style | {"linestyle": "none"})
    ax.plot([], [], "ko", fillstyle="none", label="none converged")
    ax.plot([], [], " ", label="5 (2): five runs, two unconverged")
    for top, bottom in zip(edges[::2], edges[1::2], strict=False):
        ax.axhspan(top, bottom, color="0.96", zorder=0)
    names = [name.replace(", ", ",\n", 1) for name in runs["problem"].unique()]
    ax.set_yticks((edges[:-1] + edges[1:]) / 2, names)
    end = max(REACH * runs["excess"].max(), 0.1)
    powers = range(round(np.log10(SAME)) + 1, int(np.floor(np.log10(end))) + 1)
    ax.set(xscale="log", xlim=(BEST / 1.5, end), ylim=(edges[-1], 0))
    ax.set_xticks([BEST, *(10.0**n for n in powers)], ["best", *(f"$10^{{{n}}}$" for n in powers)])
    ax.minorticks_off()
    ax.set_xlabel(
        "objective above the best found (best: within $10^{-6}$)\n"
        f"The number counts the runs at a mark or up to {REACH} times as far above the best."
    )
    shared_legend(figure, 4)
    folders.save(figure, "local_optima")
