"""The commands' figures. Those of a page are SVG, with a description."""

import io
import warnings
from collections.abc import Mapping
from math import ceil
from pathlib import Path
from textwrap import fill

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from neutralcvx.plots import (
    literal,
    method_styles,
    new_figure,
    plot_convergence,
    plot_cuts,
    plot_eta_choice,
    plot_group_intervals,
    save_figure,
    shared_legend,
    styled,
)
from neutralcvx.studies import FOUR_FIFTHS
from neutralcvx.tables import TableStudy

_MAX_GROUPS_DRAWN, _MAX_TICKS = 40, 18
_LEGEND_CHARACTERS = 60  # in one row


def trade_off_figure(study: TableStudy, measure: str, eta_hat_label: str) -> tuple[str, str]:
    """The score, and η̂, against the η that was asked for."""
    figure, axes = new_figure(1, 2)
    table, chosen = study.trade_off(), study.chosen.bound.eta if study.chosen else None
    score = "accuracy" if study.data.classes else "root-mean-square error"
    plot_eta_choice(table, study.score_name, chosen=chosen, ax=axes[0]).set_ylabel(score)
    plot_eta_choice(table, measure, chosen=chosen, ax=axes[1]).set_ylabel(eta_hat_label)
    eta_hats = table.filter(regex=f"{measure}$").to_numpy()
    if np.nanmax(eta_hats) > 5 * max(eta_hats[0, 0], 0.5):  # as where a handful get some class
        axes[1].set_yscale("symlog", linthresh=1)
        axes[1].yaxis.set_major_formatter("{x:g}")
    axes[1].set_ylim(bottom=0)
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    return _svg(figure), f"The {score} and {eta_hat_label} at each η, as in the table."


def alternatives_figure(table: pd.DataFrame, four_fifths: float) -> tuple[str, str]:
    """Each model's impact ratio with its interval, beside its accuracy."""
    figure, axes = new_figure(1, 2, panel=(4.2, 1.0 + 0.36 * len(table)), sharey=True)
    lines = table.rename(columns={"model": "group"})
    estimates = {
        name: lines.assign(impact_ratio=lines[f"impact_ratio_{name}"], low=np.nan, high=np.nan)
        for name in ("weighted", "regression")
        if f"impact_ratio_{name}" in lines
    }
    plot_group_intervals(estimates or {"": lines}, "impact_ratio", ax=axes[0])
    if estimates:
        figure.legend(loc="outside upper center", ncols=2, frameon=False)
    axes[0].axvline(four_fifths, color="0.3", linewidth=1, linestyle=":")
    axes[0].set(xlabel="impact ratio (dotted: four fifths)", xlim=(0, 1.03))
    plot_group_intervals({"": lines.assign(low=np.nan, high=np.nan)}, "accuracy", ax=axes[1])
    axes[1].set(xlabel="accuracy")
    axes[1].margins(x=0.15)
    axes[1].xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes[1].xaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    return _svg(figure), "Each model's impact ratio and accuracy, as in the table."


def cuts_figure(tables: Mapping[str, pd.DataFrame]) -> tuple[str, str]:
    """η̂ and the impact ratio against the share selected."""
    figure, axes = new_figure(1, 2)
    plot_cuts(tables, "eta_hat", ax=axes[0]).set_ylabel("η̂")
    plot_cuts(tables, "impact_ratio", ax=axes[1]).set_ylabel("impact ratio (dotted: four fifths)")
    axes[1].axhline(FOUR_FIFTHS, color="0.3", linewidth=1, linestyle=":")
    if len(tables) > 1:
        handles = axes[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside upper center", ncols=3, frameon=False)
    return _svg(figure), "η̂ and the impact ratio at each share selected, as in the table."


def gaps_figure(parts: pd.DataFrame, score: str) -> tuple[str, str]:
    """Each input's part of a gap, in each model. `parts` has a row for each, and a column."""
    figure, ax = new_figure(panel=(8.4, 1.1 + 0.3 * len(parts)))
    lines = {
        str(name): pd.DataFrame({"group": own.index, "part": own, "low": own.clip(upper=0)}).assign(
            high=own.clip(lower=0)
        )
        for name, own in parts.items()
    }
    plot_group_intervals(lines, "part", ax=ax)
    ax.set_xlabel(literal(f"part of the gap in the mean {score[:60]}"))
    ax.axvline(0, color="0.3", linewidth=1)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return _svg(figure), "Each input's part of the gap, as in the table."


def trend_figure(measures: Mapping[str, pd.DataFrame]) -> tuple[str, str]:
    """Each measure by period, with its intervals and any limit."""
    figure, axes = new_figure(len(measures), 1, panel=(8.4, 2.4), sharex=True)
    for ax, (name, rows) in zip(map(styled, np.ravel(axes)), measures.items(), strict=True):
        places, style = np.arange(len(rows)), method_styles([name])[name]
        ax.vlines(places, rows["low"], rows["high"], color=style["color"], alpha=0.5, linewidth=2)
        ax.plot(places, rows["estimate"], markersize=4, **style)
        if is_required := rows["required"].notna().any():
            ax.axhline(rows["required"].iloc[0], color="0.3", linewidth=1, linestyle=":")
        ax.set_ylabel(fill(name, 20) + "\n(dotted: required)" * bool(is_required))
        ax.set_ylim(0, 1.03 if "impact" in name else None)
    step = ceil(len(rows) / _MAX_TICKS)
    labels = [literal(period[:20]) for period in rows["period"].iloc[::step]]
    ax.set_xticks(places[::step], labels, rotation=30, ha="right")
    return _svg(figure), "Each measure by period, as in the table."


def groups_figure(
    tables: Mapping[str, pd.DataFrame], quantity: str, label: str
) -> tuple[str, str] | None:
    """Each group's rate or mean; None if the groups are too many to draw."""
    n_groups = max(map(len, tables.values()))
    if not 0 < n_groups <= _MAX_GROUPS_DRAWN:
        return None
    figure, ax = new_figure(panel=(8.4, 1.1 + 0.36 * n_groups))
    plot_group_intervals(tables, quantity, ax=ax).set_xlabel(literal(label[:90]))
    if quantity == "rate":
        ax.set_xlim(left=0)
    if len(tables) > 1:
        n_rows = 1 + (sum(map(len, tables)) > _LEGEND_CHARACTERS)
        figure.legend(loc="outside upper center", ncols=ceil(len(tables) / n_rows), frameon=False)
    return _svg(figure), f"Each group's {label}, as in the table."


def save_convergence(
    history: pd.DataFrame, unsolved: list[str], title: str, bounded: str, stem: Path
) -> list[Path]:
    """Draw the solvers' progress, and return the paths of the files."""
    figure, axes = new_figure(1, 2, panel=(4.2, 3.5))
    if (history["iteration"] > 0).any():
        plot_convergence(history, unsolved=unsolved, ax=axes[0])
        plot_convergence(history, quantity="violation", unsolved=unsolved, ax=axes[1])
        shared_legend(figure)
    else:
        figure.clear()
        figure.text(0.5, 0.5, "No solver took a step.", ha="center")
    title = f"{title}\n{fill(f'η bounds the {bounded}', 90)}"
    figure.suptitle(literal(title), fontsize="medium")
    return save_figure(figure, f"{stem}-convergence")


def _svg(figure: Figure) -> str:
    image = io.StringIO()
    # The browser sets the text, so a label may be in a script that Matplotlib's font lacks.
    options = {"svg.fonttype": "none", "svg.hashsalt": "neutralcvx"}
    with mpl.rc_context(options), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(image, format="svg", metadata={"Date": None})
    return image.getvalue()
