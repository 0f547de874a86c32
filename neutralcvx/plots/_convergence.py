"""How solvers approach the optimum."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from neutralcvx._validation import check_choice
from neutralcvx.constraints import TOLERANCE
from neutralcvx.plots._style import literal, method_styles, styled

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
    against : {"seconds", "iteration"}
    ax : Axes, optional
    """
    check_choice("quantity", quantity, _LABELS)
    check_choice("against", against, ("seconds", "iteration"))
    if "problem" in history and history["problem"].nunique() > 1:
        raise ValueError("history holds several problems. Pass the rows of one.")
    ax = styled(ax)
    history = history.assign(suboptimality=(history["objective"] - _best(history)).abs())
    styles = method_styles(history["solver"])
    for name, run in history[history["iteration"] > 0].groupby("solver", sort=False):
        marked = np.unique(np.geomspace(1, len(run), 12).round().astype(int) - 1).tolist()
        ax.plot(
            run[against],
            run[quantity].clip(lower=_FLOOR),
            label=literal(name),
            markevery=marked,
            markersize=4.5,
            linewidth=1.3,
            **styles[name],
        )
    ax.set(xscale="log", yscale="log", xlabel=against, ylabel=_LABELS[quantity])
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(axis="x", which="minor", labelbottom=False)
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
