"""Fitted models: their predictions, their groups' rates, and their figures along η or the cuts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from neutralcvx._validation import check_choice
from neutralcvx.plots._axes import label_axes
from neutralcvx.plots._style import (
    axis_label,
    check_columns,
    line_sizes,
    literal,
    method_styles,
    styled,
)

_ROWS = {"held_out": "held-out rows", "training": "training rows"}
_AT_CUTS = {"eta_hat": r"$\hat\eta$ of the selection", "impact_ratio": "impact ratio"}


def plot_predictions(
    table: pd.DataFrame,
    *,
    x: str = "prediction",
    y: str = "target",
    diagonal: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Scatter predictions against the target, or against a viewpoint's predictions.

    Parameters
    ----------
    table : DataFrame
        A row for each prediction.
    x, y : str
    diagonal : bool
        Draw the line on which perfect predictions lie.
    ax : Axes, optional
    """
    check_columns(table, x, y)
    ax = styled(ax)
    colour = method_styles(["VN"])["VN"]["color"]
    area = (0.6 * line_sizes()["markersize"]) ** 2
    ax.scatter(table[x], table[y], s=area, color=colour, alpha=0.5, linewidths=0)
    if diagonal:
        centre = table[y].mean()
        ax.axline((centre, centre), slope=1, color="0.3", linewidth=0.8, linestyle="--")
    label_axes(ax, x=axis_label(x), y=axis_label(y))
    return ax


def plot_group_intervals(
    tables: Mapping[str, pd.DataFrame], quantity: str, *, ax: Axes | None = None
) -> Axes:
    """Draw a row for each group, with one point and interval for each model.

    Parameters
    ----------
    tables : dict of model name to DataFrame
        Each has the columns group, low, high and `quantity`, as an audit's tables do.
    quantity : str
    ax : Axes, optional
    """
    ax = styled(ax)
    groups = pd.Index(pd.concat(tables.values())["group"].unique())
    styles = method_styles(tables)
    shifts = min(0.2, 0.8 / len(tables)) * (np.arange(len(tables)) - (len(tables) - 1) / 2)
    for shift, (name, table) in zip(shifts, tables.items(), strict=True):
        lines = groups.get_indexer(pd.Index(table["group"])) + shift
        ax.hlines(lines, table["low"], table["high"], color=styles[name]["color"], linewidth=1.6)
        style: dict[str, Any] = styles[name] | {"linestyle": "none"}
        ax.plot(table[quantity], lines, label=literal(name), markersize=5, **style)
    labels = [literal(name if len(name) <= 36 else name[:35] + "…") for name in map(str, groups)]
    ax.set_yticks(range(len(groups)), labels)
    ax.set_ylim(len(groups) - 0.5, -0.5)
    return ax


def plot_eta_choice(
    table: pd.DataFrame, quantity: str, *, chosen: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one quantity against the η that was asked for, and the unconstrained model beside it.

    Parameters
    ----------
    table : DataFrame
        `eta`, which is NaN for the unconstrained model; `training_QUANTITY`; and optionally
        `held_out_QUANTITY`.
    quantity : str
    chosen : float, optional
        An η to mark.
    ax : Axes, optional
    """
    ax = styled(ax)
    neutral, free = table.dropna(subset="eta").sort_values("eta"), table[table["eta"].isna()]
    span = neutral["eta"].max() or 1.0
    styles = method_styles(_ROWS)
    for rows, label in _ROWS.items():
        if (column := f"{rows}_{quantity}") in table:
            ax.plot(neutral["eta"], neutral[column], label=label, markersize=4.5, **styles[rows])
            ax.plot([1.25 * span], free[column], markersize=6, fillstyle="none", **styles[rows])
    if chosen is not None:
        ax.axvline(chosen, color="0.45", linewidth=1, linestyle=":", label=f"η = {chosen:g}")
    ticks = np.array(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(0, span))
    ticks = ticks[(ticks >= 0) & (ticks <= 1.02 * span)]
    ax.set_xticks([*ticks, 1.25 * span], [*(f"{tick:g}" for tick in ticks), "no bound"])
    ax.set(xlabel="η asked", xlim=(-0.05 * span, 1.38 * span))
    return ax


def plot_cuts(
    tables: Mapping[str, pd.DataFrame], measure: str = "eta_hat", *, ax: Axes | None = None
) -> Axes:
    """Draw η̂ or the impact ratio against the share selected, with a band for any intervals.

    Parameters
    ----------
    tables : dict of model name to DataFrame
        Each is the `cuts` of an audit.
    measure : {"eta_hat", "impact_ratio"}
    ax : Axes, optional
    """
    check_choice("measure", measure, _AT_CUTS)
    for table in tables.values():
        check_columns(table, "measure", "selection_rate", "estimate", "low", "high")
    ax, styles = styled(ax), method_styles(tables)
    for name, table in tables.items():
        rows = table[table["measure"] == measure]
        share, estimate, low, high = (
            rows[["selection_rate", "estimate", "low", "high"]].to_numpy(float).T
        )
        ax.fill_between(share, low, high, color=styles[name]["color"], alpha=0.18, linewidth=0)
        ax.plot(share, estimate, label=literal(name), markersize=3.5, **styles[name])
    ax.set(xlim=(0, 1), ylim=(0, 1.03 if measure == "impact_ratio" else None))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    label_axes(ax, x="share selected", y=_AT_CUTS[measure])
    return ax
