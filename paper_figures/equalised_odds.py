"""Equalised odds and equal opportunity beside fairlearn's: accuracy against the difference."""

import numpy as np
import pandas as pd

from neutralcvx.plots import method_styles, print_style, shared_legend, styled
from paper_figures import DATA_NAMES, Folders, paper_figure

OURS, RIVAL = ["NeutralPostProcessor", "one linear model"], "ExponentiatedGradient"


@print_style()
def draw(folders: Folders) -> None:
    """Write the figure and the table `equalised_odds`."""
    table = folders.read("equalised_odds")
    styles, panels = (
        method_styles(table["method"]),
        table.groupby(["data", "criterion"], sort=False),
    )
    figure, axes = paper_figure(len(panels) // 2, 2, height=0.5 + len(panels), squeeze=False)
    for ((data, criterion), rows), ax in zip(panels, axes.flat, strict=True):
        for method, curve in rows.groupby("method", sort=False):
            style = styles[method] | ({"linestyle": "none"} if len(curve) == 1 else {})
            styled(ax).plot(
                curve["difference"], curve["accuracy"], label=method, markersize=3.6, **style
            )
        ax.set_title(f"{DATA_NAMES[data]}, {criterion}")
        ax.set(xlim=(0, None), xlabel="held-out difference in rates", ylabel="held-out accuracy")
    shared_legend(figure, n_columns=3)
    folders.save(figure, "equalised_odds")
    folders.save_table(at_equal_difference(table), "equalised_odds", n_labels=3)


def at_equal_difference(table: pd.DataFrame) -> pd.DataFrame:
    """Our lead in points at each difference of the rival's, interpolated and never extrapolated."""
    lines = []
    for (data, criterion), rows in table.groupby(["data", "criterion"], sort=False):
        for rival in rows[rows["method"] == RIVAL].itertuples():
            line = {"Data": DATA_NAMES[data], "Criterion": criterion, "Bound": f"{rival.value:g}"}
            line |= {"Difference": f"{rival.difference:.3f}", RIVAL: f"{rival.accuracy:.4f}"}
            for method in OURS:
                ours = rows[rows["method"].isin([method, "unconstrained"])].sort_values(
                    "difference"
                )
                accuracy = np.interp(rival.difference, ours["difference"], ours["accuracy"], np.nan)
                lead = 100 * (accuracy - rival.accuracy)
                line[method] = f"{lead:+.2f}" if np.isfinite(lead) else "not reached"
            lines.append(line)
    return pd.DataFrame(lines)
