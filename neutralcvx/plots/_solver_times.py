"""How long solvers take, with their failures in view."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from neutralcvx.constraints import TOLERANCE
from neutralcvx.plots._style import check_columns, literal, method_styles, styled

_COLUMNS = ("problem", "solver", "status", "objective", "violation", "seconds")


def is_solved(table: pd.DataFrame, tolerance: float = 1e-6) -> pd.Series:
    """Which runs converged, are neutral, and end within `tolerance` of any solver's best."""
    is_neutral = table["violation"] <= TOLERANCE
    best = table["objective"].where(is_neutral).groupby(table["problem"]).transform("min")
    is_near = table["objective"] - best <= tolerance * np.maximum(best.abs(), 1)
    return table["status"].isin(["converged", "constant"]) & is_neutral & is_near


def plot_solve_times(
    table: pd.DataFrame, *, tolerance: float = 1e-6, ax: Axes | None = None
) -> Axes:
    """Draw each solver's time against η. Runs that did not solve their problem go in a band on top.

    Parameters
    ----------
    table : DataFrame
        From `compare_solvers`, with one problem for each η.
    tolerance : float
        A run solves its problem if it converges to a neutral point whose objective is within this
        of the best of any solver; relatively so, if the objective is above 1.
    ax : Axes, optional
    """
    check_columns(table, *_COLUMNS, "eta")
    if table.duplicated(["solver", "eta"]).any():
        raise ValueError("table holds several problems at one η. Pass the rows of one data set.")
    ax = styled(ax)
    table = table.assign(solved=is_solved(table, tolerance))
    styles = method_styles(table["solver"])
    failing = list(table.loc[~table["solved"], "solver"].unique())
    for name, runs in table.groupby("solver", sort=False):
        runs = runs.sort_values("eta")
        seconds = runs["seconds"].where(runs["solved"])
        ax.plot(runs["eta"], seconds, label=literal(name), ms=4.5, linewidth=1.3, **styles[name])
        if name in failing:
            etas = runs.loc[~runs["solved"], "eta"]
            heights = np.full(len(etas), 0.96 - 0.05 * failing.index(name))
            look: dict[str, Any] = styles[name] | {"linestyle": "none", "fillstyle": "none"}
            ax.plot(etas, heights, transform=ax.get_xaxis_transform(), **look)
    ax.set(xlabel="η", ylabel="seconds")
    if table["solved"].any():
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.tick_params(axis="y", which="minor", labelleft=False)
    if failing:
        _make_room_on_top(ax, min(0.03 + 0.05 * len(failing), 0.6))
    return ax


def _make_room_on_top(ax: Axes, share: float) -> None:
    if ax.get_yscale() == "log":
        low, high = ax.get_ylim()
        ax.set_ylim(low, low * (high / low) ** (1 / (1 - share)))
    ax.fill_between(
        [0, 1], 1 - share, 1, transform=ax.transAxes, facecolor="0.9", label="not solved"
    )


def plot_performance_profile(
    table: pd.DataFrame, *, tolerance: float = 1e-6, ax: Axes | None = None
) -> Axes:
    """Draw the share of problems that each solver solves within a factor of the fastest time.

    This is Dolan and Moré's profile. A failure or a time-out counts as never solved, so that
    solver's curve ends below 1. The parameters are those of `plot_solve_times`, and the table may
    hold any problems.
    """
    check_columns(table, *_COLUMNS)
    ax = styled(ax)
    seconds = table["seconds"].where(is_solved(table, tolerance))
    factors = seconds / seconds.groupby(table["problem"]).transform("min")
    end, n_problems = 1.5 * factors.fillna(1).max(), table["problem"].nunique()
    for name, style in method_styles(table["solver"]).items():
        own = factors[table["solver"] == name].dropna().to_numpy()
        steps = np.unique([1, *own, end])
        shares = (own <= steps[:, None]).sum(axis=1) / n_problems
        ax.step(steps, shares, where="post", label=literal(name), ms=4, linewidth=1.3, **style)
    ax.set(xscale="log", ylim=(-0.03, 1.03))
    ax.set(xlabel="time over the fastest solver's", ylabel=f"share of {n_problems} problems solved")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    return ax
