"""How long solvers take, with their failures in view."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from neutralcvx.constraints import TOLERANCE
from neutralcvx.plots._fitting import label_axes, log_scale
from neutralcvx.plots._style import (
    axis_label,
    check_columns,
    legend_label,
    line_sizes,
    method_styles,
    styled,
)
from neutralcvx.plots._unsolved import draw_unsolved

_COLUMNS = ("problem", "solver", "status", "objective", "violation")


def is_solved(table: pd.DataFrame, tolerance: float = 1e-6) -> pd.Series:
    """Which runs converged, are neutral, and end within `tolerance` of any solver's best."""
    is_neutral = table["violation"] <= TOLERANCE
    best = table["objective"].where(is_neutral).groupby(table["problem"]).transform("min")
    is_near = table["objective"] - best <= tolerance * np.maximum(best.abs(), 1)
    return table["status"].isin(["converged", "constant"]) & is_neutral & is_near


def solving_times(table: pd.DataFrame, time: str, tolerance: float = 1e-6) -> pd.Series:
    """A column of times, NaN where unsolved. Reaching an accuracy counts however a run ends."""
    if time == "cpu_to_accuracy":
        return table[time]
    return table[time].where(is_solved(table, tolerance))


def plot_solve_times(
    table: pd.DataFrame, *, tolerance: float = 1e-6, time: str = "seconds", ax: Axes | None = None
) -> Axes:
    """Draw each solver's time against η. Unsolved runs go in a strip above the axes.

    Parameters
    ----------
    table : DataFrame
        From `compare_solvers`, with one problem for each η.
    tolerance : float
        A run solves its problem if it converges to a neutral point whose objective is within this
        of the best of any solver; relatively so, if the objective is above 1.
    time : str
        The column of times. A run whose time is NaN counts as not solved too. For
        "cpu_to_accuracy" that is the only test.
    ax : Axes, optional
    """
    check_columns(table, *_COLUMNS, time, "eta")
    if table.duplicated(["solver", "eta"]).any():
        raise ValueError("table holds several problems at one η. Pass the rows of one data set.")
    ax = styled(ax)
    seconds = solving_times(table, time, tolerance)
    styles, unsolved = method_styles(table["solver"]), {}
    log_scale(ax.yaxis)
    for name, runs in table.assign(seconds=seconds).groupby("solver", sort=False):
        runs = runs.sort_values("eta")
        look = line_sizes() | styles[name]
        ax.plot(runs["eta"], runs["seconds"], label=legend_label(name), **look)
        if runs["seconds"].isna().any():
            unsolved[name] = runs.loc[runs["seconds"].isna(), "eta"]
    if seconds.isna().all():
        ax.set_yticks([])
    draw_unsolved(ax, unsolved, styles, time_axis="y")
    label_axes(ax, x="η", y=axis_label(time))
    return ax


def plot_performance_profile(
    table: pd.DataFrame, *, tolerance: float = 1e-6, time: str = "seconds", ax: Axes | None = None
) -> Axes:
    """Draw the share of problems that each solver solves within a factor of the fastest time.

    This is Dolan and Moré's profile. A failure or a time-out counts as never solved, so that
    solver's curve ends below 1. The parameters are those of `plot_solve_times`, and the table may
    hold any problems.
    """
    check_columns(table, *_COLUMNS, time)
    ax = styled(ax)
    seconds = solving_times(table, time, tolerance)
    factors = seconds / seconds.groupby(table["problem"]).transform("min")
    end, n_problems = 1.5 * factors.fillna(1).max(), table["problem"].nunique()
    for name, style in method_styles(table["solver"]).items():
        own = factors[table["solver"] == name].dropna().to_numpy()
        steps = np.unique([1, *own, end])
        shares = (own <= steps[:, None]).sum(axis=1) / n_problems
        # The last point only carries the curve to the edge. A marker there would read as a time.
        look: dict[str, Any] = line_sizes() | style | {"markevery": slice(0, -1)}
        ax.step(steps, shares, where="post", label=legend_label(name), **look)
    log_scale(ax.xaxis)
    ax.set_ylim(-0.03, 1.03)
    label_axes(ax, x="time over the fastest solver's", y=f"share of {n_problems} problems solved")
    return ax
