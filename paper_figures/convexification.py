"""Loss against achieved η for every method, and the certified gap against η."""

from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from neutralcvx.plots import method_styles, print_style, shared_legend, styled
from paper_figures import DATA_NAMES, Folders, paper_figure

NAMES = {
    "covariance": "covariance bound",
    "linearization": "one linearisation",
    "upper_bound": "convex upper bound",
}
STYLES = method_styles(["SCP", "Shor", "SLSQP", *NAMES.values(), "relaxation's minimiser"])
SIZES = {"SCP": 3, "Shor": 6.5}  # their points coincide, so one is drawn around the other
GLOBAL = 1e-4  # where a closed gap is drawn, in per cent: below any that is open
BOUNDS = {
    "relaxation": ("relaxation_bound", "relaxation_is_global"),
    "certificate": ("lower_bound", "is_global"),
}


@print_style()
def draw(folders: Folders) -> None:
    """Write `frontier`, `certified_gap` and the tables `certified_gap` and `surrogates`."""
    gaps = pd.concat([folders.read("gap"), folders.read("gap_many_groups")])
    frontier = folders.read("frontier")
    with suppress(FileNotFoundError):
        frontier = pd.concat([folders.read("frontier_shor"), frontier])
    frontier["method"] = frontier["method"].replace(NAMES)
    draw_frontier(folders, frontier, gaps[gaps["viewpoint"] == "modelled"])
    draw_gaps(folders, gaps)
    tabulate_gaps(folders, gaps)
    tabulate(folders, frontier)


def draw_frontier(folders, frontier, gaps):
    """A column for each data set: the objective, and below it the same relative to SCP's."""
    n_panels = frontier["data"].nunique()
    figure, axes = paper_figure(2, n_panels, height=4.8, squeeze=False, sharex="col")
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
        top.set_title(DATA_NAMES[data] + " (no bound drawn)" * is_housing)
        top.set_ylabel("mean squared error / (2 var y)" if is_housing else "objective")
        bottom.set(xlabel="achieved η", ylabel="% above SCP at the same η")
    shared_legend(figure)
    folders.save(figure, "frontier")


def draw_methods(ax, table, bound, height):
    """Every method, and the line under which there is no neutral model."""
    if len(bound):
        etas, name = bound["achieved_eta"], "relaxation's minimiser"
        floor = height(etas, bound["lower_bound"])
        ax.plot(etas, floor, color="0.6", linewidth=2, label="certified lower bound")
        relaxed = bound["relaxed_eta"], height(bound["relaxed_eta"], bound["relaxed_objective"])
        ax.plot(*relaxed, label=name, **STYLES[name] | {"linestyle": "none", "markersize": 2.2})
    for method, rows in table.sort_values("eta").groupby("method"):
        look = STYLES[method] | {"markersize": SIZES.get(method, 3.8), "linewidth": 0.8}
        if method in SIZES and len(bound):
            look["linestyle"] = "none"  # the bound is their curve
        points = rows["achieved_eta"], height(rows["achieved_eta"], rows["objective"])
        ax.plot(*points, label=method, fillstyle="full" if method == "SCP" else "none", **look)


def open_shares(rows, bound):
    """A bound's gap as a share of the objective and of neutrality's cost; 0 where it is closed."""
    value, is_global = BOUNDS[bound]
    gap = (rows["objective"] - rows[value]).where(~rows[is_global], 0.0)
    cost = rows["objective"] - rows["unconstrained_objective"]
    return gap / rows["objective"], (gap / cost).where(gap > 0, 0.0)


def draw_gaps(folders, gaps):
    """A column for each data set, and a row for each of the two shares."""
    markers = {"modelled": 6, "observed": 4, "many groups": 2.4}  # so that none hides another
    styles = method_styles(markers)
    size = {"height": 4.4, "squeeze": False, "sharex": True, "sharey": "row"}
    figure, axes = paper_figure(2, gaps["data"].nunique(), **size)
    for column, (data, table) in zip(axes.T, gaps.groupby("data"), strict=True):
        for (viewpoint, style), bound in product(styles.items(), BOUNDS):
            rows = table[table["viewpoint"] == viewpoint].sort_values("eta")
            look = style | {"linestyle": "-", "markersize": markers[viewpoint]}
            if bound == "relaxation":
                look |= {"linestyle": ":", "markersize": 3.2, "fillstyle": "none", "alpha": 0.7}
            for ax, share in zip(column, open_shares(rows, bound), strict=True):
                percent = (100 * share).clip(lower=GLOBAL)
                ax.plot(rows["eta"], percent, label=f"{viewpoint}: {bound}", **look)
        for ax in map(styled, column):
            ax.set(yscale="log", xlim=(-0.01, 0.25))
            ax.yaxis.set_major_formatter(lambda at, _: "global" if at <= GLOBAL else f"{at:g}%")
        column[0].set_title(DATA_NAMES[data])
        column[1].set_xlabel("η")
    axes[0, 0].set_ylabel("gap / objective")
    axes[1, 0].set_ylabel("gap / cost of neutrality")
    shared_legend(figure, n_columns=3)
    folders.save(figure, "certified_gap")


def tabulate_gaps(folders, gaps):
    """For each case, how often each bound is global, its largest gaps, and the time."""
    lines = []
    by_data = gaps.sort_values("data", kind="stable")
    for (data, viewpoint), rows in by_data.groupby(["data", "viewpoint"], sort=False):
        line = {"data": DATA_NAMES[data], "viewpoint": viewpoint}
        for bound, (_, is_global) in BOUNDS.items():
            line[f"{bound}: global"] = f"{rows[is_global].sum()} of {len(rows)}"
            shares = open_shares(rows, bound)
            line[f"{bound}: gap"] = " / ".join(f"{share.max():.2%}" for share in shares)
        n_fits = rows["certify_seconds"] / rows["fit_seconds"]
        lines.append(line | {"most fits": f"{n_fits.max():.1f}"})
    folders.save_table(pd.DataFrame(lines), "certified_gap", n_labels=2)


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
