"""What each value of η costs and what it buys."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from neutralcvx.plots._style import method_styles, styled

_ROWS = {"held_out": "held-out rows", "training": "training rows"}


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
