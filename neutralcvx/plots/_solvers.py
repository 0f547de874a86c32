"""Solvers side by side: their times and their progress, with their failures in view."""

from collections.abc import Collection, Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D, ScaledTranslation, blended_transform_factory

from neutralcvx._validation import check_choice
from neutralcvx.constraints import TOLERANCE
from neutralcvx.exceptions import InputError
from neutralcvx.plots._axes import label_axes, log_scale
from neutralcvx.plots._style import (
    axis_label,
    check_columns,
    legend_label,
    line_sizes,
    method_styles,
    styled,
)

_COLUMNS = ("problem", "solver", "status", "objective", "violation")
_FLOOR = 1e-10
_LABELS = {
    "suboptimality": "|objective − best neutral objective|",
    "violation": "achieved η − η",
}
_GAP = 5  # points between the axes and the strip


def is_solved(table: pd.DataFrame, tolerance: float = 1e-6) -> pd.Series:
    """Mark the runs that converged to a neutral point as good as any solver's.

    Parameters
    ----------
    table : DataFrame
        From `compare_solvers`.
    tolerance : float
        How far an objective may lie above the best; relatively so, if the best is above 1.

    Returns
    -------
    Series of bool
    """
    check_columns(table, *_COLUMNS)
    is_neutral = table["violation"] <= TOLERANCE
    best = table["objective"].where(is_neutral).groupby(table["problem"]).transform("min")
    is_near = table["objective"] - best <= tolerance * np.maximum(best.abs(), 1)
    return table["status"].isin(["converged", "constant"]) & is_neutral & is_near


def _solving_times(table: pd.DataFrame, time: str, tolerance: float = 1e-6) -> pd.Series:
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
        raise InputError(
            "table holds several problems at one η. Pass the rows of one data set.", "table"
        )
    ax = styled(ax)
    seconds = _solving_times(table, time, tolerance)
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
    _draw_unsolved(ax, unsolved, styles, time_axis="y")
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
    seconds = _solving_times(table, time, tolerance)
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


def plot_convergence(
    history: pd.DataFrame,
    *,
    quantity: str = "suboptimality",
    against: str = "seconds",
    unsolved: Collection[Any] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw each solver's progress on one problem. Values under 1e-10 are drawn at 1e-10.

    Parameters
    ----------
    history : DataFrame
        From `compare_solvers`: solver, iteration, seconds, objective and violation.
    quantity : {"suboptimality", "violation"}
        Suboptimality is measured from the best neutral point of any solver, in absolute value,
        because a point that breaks the constraint can lie below it.
    against : {"seconds", "cpu_seconds", "iteration"}
    unsolved : collection of solver names
        The runs that timed out or failed. Where such a curve ends is not a time to solve, so it is
        faint, and its last value is marked in a strip beyond the end of the axis.
    ax : Axes, optional
    """
    check_choice("quantity", quantity, _LABELS)
    check_choice("against", against, ("seconds", "cpu_seconds", "iteration"))
    if "problem" in history and history["problem"].nunique() > 1:
        raise InputError("history holds several problems. Pass the rows of one.", "history")
    ax, unsolved = styled(ax), list(unsolved)
    solved = history[~history["solver"].isin(unsolved)]
    best = _best(history if solved.empty else solved)
    history = history.assign(suboptimality=(history["objective"] - best).abs())
    history = history.assign(height=history[quantity].clip(lower=_FLOOR))
    styles = method_styles([*history["solver"], *unsolved])
    log_scale(ax.xaxis)
    log_scale(ax.yaxis)
    for name, style in styles.items():
        run = history[(history["solver"] == name) & (history["iteration"] > 0)]
        marked = np.unique(np.geomspace(1, max(len(run), 1), 8).round().astype(int) - 1).tolist()
        look: dict[str, Any] = line_sizes() | style | {"markevery": marked[: len(run)] or None}
        (curve,) = ax.plot(run[against], run["height"], label=legend_label(name), **look)
        if name in unsolved:
            # The legend keeps the solver's full colour.
            curve.set(alpha=0.35, label=None)
            ax.plot([], [], label=legend_label(name), **line_sizes() | style)
    # A run that left no point at all is marked as the farthest.
    last = history.groupby("solver")["height"].last()
    ends = {name: [last.get(name, history["height"].max())] for name in unsolved}
    _draw_unsolved(ax, ends, styles, time_axis="x")
    label_axes(ax, x=axis_label(against), y=_LABELS[quantity])
    return ax


def _best(history: pd.DataFrame) -> float:
    """The lowest objective among the most nearly neutral points."""
    # Within the tolerance a point can still undercut the optimum by 1e-6, which would hide the end.
    for allowed in (TOLERANCE / 50, TOLERANCE):
        neutral = history[history["violation"] <= allowed]
        if neutral["solver"].nunique() == history["solver"].nunique():
            break
    if neutral.empty:
        neutral = history.nsmallest(1, "violation")
    return float(neutral["objective"].min())


def _draw_unsolved(
    ax: Axes, places: Mapping[Any, Any], styles: Mapping[Any, Any], *, time_axis: str
) -> None:
    """Mark each solver's `places` in a strip beyond the end of the time axis, a lane for each.

    The places are in the units of the other axis, which the strip shares.
    """
    if not places:
        return
    lane = line_sizes()["markersize"] + 1.5
    thickness = lane * (len(places) + 0.6)
    # The strip's thickness is in points, so that its marks stay apart on axes of any size.
    corner = ScaledTranslation(1, 1, ax.transAxes)  # type: ignore[arg-type]
    points = Affine2D().scale(1 / 72) + ax.figure.dpi_scale_trans + corner
    size = mpl.rcParams["ytick.labelsize"]
    if time_axis == "y":
        transform = blended_transform_factory(ax.transAxes, points)
        strip = ax.inset_axes((0, _GAP, 1, thickness), transform=transform, sharex=ax)
        strip.set_ylim(-0.8, len(places) - 0.2)
        strip.set_ylabel("not\nsolved", rotation=0, ha="right", va="center", size=size)
    else:
        transform = blended_transform_factory(points, ax.transAxes)
        strip = ax.inset_axes((_GAP, 0, thickness, 1), transform=transform, sharey=ax)
        strip.set_xlim(-0.8, len(places) - 0.2)
        strip.set_ylabel("not solved", size=size, labelpad=2)
        strip.yaxis.set_label_position("right")
    strip.set_facecolor("0.92")
    strip.spines[:].set_visible(False)
    strip.tick_params(which="both", left=False, bottom=False, labelleft=False, labelbottom=False)
    for number, (name, along) in enumerate(places.items()):
        lanes = [number] * len(along)
        xy = (along, lanes) if time_axis == "y" else (lanes, along)
        strip.plot(*xy, **line_sizes() | styles[name] | {"linestyle": "none"})
