"""How solvers approach the optimum."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from neutralcvx._validation import check_choice
from neutralcvx.constraints import TOLERANCE
from neutralcvx.plots._fitting import label_axes, log_scale
from neutralcvx.plots._style import axis_label, legend_label, line_sizes, method_styles, styled
from neutralcvx.plots._unsolved import draw_unsolved

_FLOOR = 1e-10
_LABELS = {
    "suboptimality": "|objective − best neutral objective|",
    "violation": "achieved η − η",
}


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
        raise ValueError("history holds several problems. Pass the rows of one.")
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
    draw_unsolved(ax, ends, styles, time_axis="x")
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
