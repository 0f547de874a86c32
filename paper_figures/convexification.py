"""The certified gap against η."""

from itertools import product

import pandas as pd

from neutralcvx.plots import method_styles, print_style, shared_legend, styled
from paper_figures import DATA_NAMES, Folders, paper_figure

OUTPUTS = ["certified_gap"]
GLOBAL = 1e-4  # where a closed gap is drawn, in per cent: below any that is open
BOUNDS = {
    "relaxation": ("relaxation_bound", "relaxation_is_global"),
    "certificate": ("lower_bound", "is_global"),
}


@print_style()
def draw(folders: Folders) -> None:
    """Write the figure and the table `certified_gap`."""
    gaps = pd.concat([folders.read("gap"), folders.read("gap_many_groups")])
    draw_gaps(folders, gaps)
    tabulate_gaps(folders, gaps)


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
