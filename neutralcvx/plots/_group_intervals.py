"""Each group's rate or mean, with its interval."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from neutralcvx.plots._style import literal, method_styles, styled


def plot_group_intervals(
    tables: Mapping[str, pd.DataFrame], quantity: str, *, ax: Axes | None = None
) -> Axes:
    """Draw a line for each group, with one point and interval for each model.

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
