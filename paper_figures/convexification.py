"""Loss against achieved η for every method, and the certified gap against η."""

from contextlib import suppress

import pandas as pd

from neutralcvx.plots import method_styles, new_figure, shared_legend
from neutralcvx.plots._style import styled
from paper_figures import DATA_NAMES, Folders

NAMES = {
    "covariance": "covariance bound",
    "linearization": "one linearisation",
    "upper_bound": "convex upper bound",
}
STYLES = method_styles(["SCP", "Shor", "SLSQP", *NAMES.values(), "relaxation's minimiser"])
SIZES = {"SCP": 4, "Shor": 9}  # their points coincide, so one is drawn around the other
FLOOR = 1e-3  # per cent


def draw(folders: Folders) -> None:
    """Write `frontier`, `certified_gap` and the table `surrogates`."""
    gaps = pd.concat([folders.read("gap"), folders.read("gap_many_groups")])
    frontier = folders.read("frontier")
    with suppress(FileNotFoundError):
        frontier = pd.concat([folders.read("frontier_shor"), frontier])
    frontier["method"] = frontier["method"].replace(NAMES)
    draw_frontier(folders, frontier, gaps[gaps["viewpoint"] == "modelled"])
    draw_gaps(folders, gaps)
    tabulate(folders, frontier)


def draw_frontier(folders, frontier, gaps):
    """A panel for each data set. Below the band's lower edge there is no neutral model."""
    figure, axes = new_figure(1, frontier["data"].nunique(), panel=(3.9, 3.9), squeeze=False)
    for ax, (data, table) in zip(map(styled, axes[0]), frontier.groupby("data"), strict=True):
        bound = gaps[gaps["data"] == data].drop_duplicates("achieved_eta")
        if len(bound):
            edges = bound["achieved_eta"], bound["lower_bound"], bound["objective"]
            ax.fill_between(
                *edges, color="0.6", linewidth=0, label="certified range of the optimum"
            )
            name = "relaxation's minimiser"
            look = STYLES[name] | {"linestyle": "none", "markersize": 3, "zorder": 4}
            ax.plot(bound["relaxed_eta"], bound["relaxed_objective"], label=name, **look)
        for method, rows in table.sort_values("eta").groupby("method"):
            look = STYLES[method] | {"markersize": SIZES.get(method, 5), "linewidth": 1}
            if method in SIZES and len(bound):
                look["linestyle"] = "none"  # the band's upper edge is their curve
            fill = "full" if method == "SCP" else "none"
            ax.plot(rows["achieved_eta"], rows["objective"], label=method, fillstyle=fill, **look)
        is_housing = data == "housing"
        ax.set(
            title=DATA_NAMES[data] + " (no certificate)" * is_housing,
            xlabel="achieved η",
            ylabel="mean squared error / (2 var y)" if is_housing else "objective",
        )
    shared_legend(figure)
    folders.save(figure, "frontier")


def draw_gaps(folders, gaps):
    """A panel for each data set, with a line where each relaxation stops being exact."""
    styles = method_styles(["modelled", "observed", "many groups"])
    figure, axes = new_figure(
        1, gaps["data"].nunique(), panel=(4.6, 3.7), squeeze=False, sharey=True
    )
    for ax, (data, table) in zip(map(styled, axes[0]), gaps.groupby("data"), strict=True):
        for viewpoint, rows in table.sort_values("eta").groupby("viewpoint"):
            percent = (100 * rows["relative_gap"]).clip(lower=FLOOR)
            ax.plot(rows["eta"], percent, label=viewpoint, markersize=3.5, **styles[viewpoint])
            inexact = rows.loc[~rows["is_global"], "eta"].max()
            exact = rows.loc[rows["eta"] > inexact, "eta"].min()
            if pd.notna(exact):
                ax.plot(exact, FLOOR, "k|", markersize=22, label="certified global from here on")
        ax.set(
            title=DATA_NAMES[data],
            xlabel="η",
            yscale="log",
            xlim=(-0.01, 0.26),
            ylim=(FLOOR / 2, None),
        )
        ax.yaxis.set_major_formatter(
            lambda value, _: f"≤ {FLOOR:g}%" if value <= FLOOR else f"{value:g}%"
        )
    axes[0, 0].set_ylabel("certified gap, as a share of the objective")
    shared_legend(figure)
    folders.save(figure, "certified_gap")


def tabulate(folders, frontier):
    """Each surrogate's objective above SCP's, or the η at which it gives up."""
    best = frontier[frontier["method"] == "SCP"].set_index(["data", "eta"])["objective"]
    table = frontier[frontier["method"].isin(NAMES.values())].join(
        best.rename("best"), on=["data", "eta"]
    )
    table["cell"] = [
        f"stops at η = {row.achieved_eta:.3f}"
        if row.achieved_eta > row.eta + 1e-6
        else f"{row.objective / row.best - 1:+.2%}"
        for row in table.itertuples()
    ]
    cells = table.pivot(index=["data", "eta"], columns="method", values="cell").reset_index()
    cells = cells.replace({"data": DATA_NAMES}).rename(columns={"eta": "η"})
    folders.save_table(cells, "surrogates", n_labels=2)
