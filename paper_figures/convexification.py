"""Loss against achieved η for every method, and the certified gap against η."""

from contextlib import suppress

import numpy as np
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
FLOOR = 1e-4  # per cent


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
    """A column for each data set: the objective, and below it the same relative to SCP's."""
    n_panels = frontier["data"].nunique()
    figure, axes = new_figure(2, n_panels, panel=(3.9, 3.2), squeeze=False, sharex="col")
    for column, (data, table) in zip(axes.T, frontier.groupby("data"), strict=True):
        top, bottom = map(styled, column)
        bound = gaps[gaps["data"] == data].drop_duplicates("achieved_eta")
        best = (bound if len(bound) else table[table["method"] == "SCP"]).sort_values("eta")

        def percent_above(etas, objectives, best=best):
            return 100 * (objectives / np.interp(etas, best["achieved_eta"], best["objective"]) - 1)

        draw_methods(top, table, bound, lambda etas, objectives: objectives)
        draw_methods(bottom, table, bound, percent_above)
        if len(bound):
            # At η = 0 the upper bound gives the constant model, which would flatten the rest.
            low, high = best["objective"].min(), best["objective"].max()
            top.set_ylim(low - 0.05 * (high - low), high + 0.7 * (high - low))
            bottom.set_ylim(-1.2, 9 if data == "adult" else 3)
        is_housing = data == "housing"
        top.set_title(DATA_NAMES[data] + " (no certificate)" * is_housing)
        top.set_ylabel("mean squared error / (2 var y)" if is_housing else "objective")
        bottom.set(xlabel="achieved η", ylabel="% above SCP at the same η")
    shared_legend(figure)
    folders.save(figure, "frontier")


def draw_methods(ax, table, bound, height):
    """Every method, and the band under which there is no neutral model."""
    if len(bound):
        etas, name = bound["achieved_eta"], "relaxation's minimiser"
        edges = (height(etas, bound[edge]) for edge in ("lower_bound", "objective"))
        ax.fill_between(etas, *edges, color="0.7", label="certified range of the optimum")
        relaxed = bound["relaxed_eta"], height(bound["relaxed_eta"], bound["relaxed_objective"])
        ax.plot(*relaxed, label=name, **STYLES[name] | {"linestyle": "none", "markersize": 3})
    for method, rows in table.sort_values("eta").groupby("method"):
        look = STYLES[method] | {"markersize": SIZES.get(method, 5), "linewidth": 1}
        if method in SIZES and len(bound):
            look["linestyle"] = "none"  # the band's upper edge is their curve
        points = rows["achieved_eta"], height(rows["achieved_eta"], rows["objective"])
        ax.plot(*points, label=method, fillstyle="full" if method == "SCP" else "none", **look)


def draw_gaps(folders, gaps):
    """A panel for each data set, with a ring where each relaxation stops being exact."""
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
                ax.plot(
                    exact, FLOOR, "ko", ms=11, mfc="none", label="certified global from here on"
                )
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
    axes[0, 0].set_ylabel("certified gap / objective")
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
