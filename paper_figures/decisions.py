"""Neutral decisions beside fairlearn's: accuracy against η̂, and the time to fit."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from neutralcvx.plots import method_styles, plot_tradeoff, print_style, shared_legend, styled
from paper_figures import DATA_NAMES, Folders, paper_figure

OURS, RIVAL = "NeutralPostProcessor", "ExponentiatedGradient"
DRAWN = f"{RIVAL} (groups drawn from g)"


@print_style()
def draw(folders: Folders) -> None:
    """Write the figure decisions, and the table of the two main methods at equal η̂."""
    table, times = folders.read("decisions"), folders.read("decision_times")
    # η̂ is a maximum, so one fold's is biased upward. The folds' held-out rows are pooled.
    pooled = table[table["fold"] == "pooled"].drop(columns="fold")
    shown = pooled.copy()
    shown.loc[shown["groups"] == "drawn", ["method", "groups"]] = DRAWN, "imputed"
    styles = method_styles(shown["method"])
    panels = shown.groupby("data")
    figure, axes = paper_figure(len(panels), 3, height=0.6 + 2.1 * len(panels), squeeze=False)
    for (data, rows), (*pair, last) in zip(panels, axes, strict=True):
        pair[1].sharey(pair[0])
        for groups, ax in zip(["true", "imputed"], pair, strict=True):
            plot_tradeoff(rows[rows["groups"] == groups], styles=styles, ax=ax)
            ax.set_title(f"{DATA_NAMES[data]}, {groups} groups")
            ax.set(xlim=(-0.007, None), xlabel=r"held-out $\hat\eta$ against true sex")
            ax.set(ylabel="held-out accuracy" if ax is pair[0] else "")
        draw_times(times[times["data"] == data], styles, last)
        last.set_title(f"{DATA_NAMES[data]}, one fit")
    shared_legend(figure, n_columns=3)
    folders.save(figure, "decisions")
    folders.save_table(at_equal_eta(pooled), "decisions", n_labels=3)


def draw_times(times: pd.DataFrame, styles: dict, ax: Axes) -> None:
    """Each method's median time as a bar, under its name."""
    seconds = times.groupby("method", sort=False)["seconds"].median()
    colours = [styles[method]["color"] for method in seconds.index]
    bars = styled(ax).barh(range(len(seconds)), seconds, height=0.3, color=colours)
    ax.bar_label(bars, fmt="%.2f", padding=3, fontsize=7)
    for position, method in enumerate(seconds.index):
        ax.annotate(method, (0, position), (3, 5), textcoords="offset points", fontsize=7)
    ax.set(yticks=[], xlabel="seconds on one thread", ylim=(len(seconds) - 0.6, -0.7))
    ax.margins(x=0.25)


def at_equal_eta(pooled: pd.DataFrame) -> pd.DataFrame:
    """Our accuracy at each η̂ of the rival's, interpolated along our curve and never beyond it."""
    lines = []
    curves = pooled[pooled["method"].isin([OURS, "unconstrained"])].groupby(["data", "groups"])
    for (data, groups), rows in pooled.groupby(["data", "groups"], sort=False):
        ours = curves.get_group((data, groups.replace("drawn", "imputed"))).sort_values("eta_hat")
        original_sign = np.sign(ours["rate_difference"].iloc[-1])
        for rival in rows[rows["method"] == RIVAL].itertuples():
            accuracy = np.interp(rival.eta_hat, ours["eta_hat"], ours["accuracy"], left=np.nan)
            is_reached, lead = np.isfinite(accuracy), 100 * (accuracy - rival.accuracy)
            lines.append(
                {
                    "Data": DATA_NAMES[data],
                    "Groups": groups,
                    "Bound": f"{rival.value:g}",
                    "η̂": f"{rival.eta_hat:.3f}",
                    "Reversed": "yes" if rival.rate_difference * original_sign < 0 else "",
                    RIVAL: f"{rival.accuracy:.4f}",
                    OURS: f"{accuracy:.4f}" if is_reached else "not reached",
                    "Lead, points": f"{lead:+.2f}" if is_reached else "",
                }
            )
    return pd.DataFrame(lines)
