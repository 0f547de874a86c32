"""Methods side by side, with their spread over folds or repeats."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from neutralcvx.exceptions import InputError
from neutralcvx.plots._axes import label_axes
from neutralcvx.plots._style import (
    axis_label,
    check_columns,
    legend_label,
    line_sizes,
    method_styles,
    styled,
)

_MARKERS_ON_A_CURVE = 7


def plot_tradeoff(
    table: pd.DataFrame,
    *,
    x: str = "eta_hat",
    y: str = "accuracy",
    styles: Mapping[Any, Mapping[str, Any]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each method's mean over folds, joined along its parameter. Best is top left.

    Bars show one standard deviation over folds, at up to seven settings of each method. A ring
    marks a setting at which a solver's point was repaired in some fold.

    Parameters
    ----------
    table : DataFrame
        From `compare_classifiers`, for one data set and case: method, `x`, `y`, and optionally
        value (of the parameter) and repaired. Rows whose fold is "pooled" are left out.
    x, y : str
    styles : dict, optional
        From `method_styles`, to keep the looks the same in panels that hold different methods.
    ax : Axes, optional
    """
    check_columns(table, "method", x, y)
    ax = styled(ax)
    table = table.assign(value=table.get("value", 0), repaired=table.get("repaired", False))
    look, repairs = line_sizes(), []
    for name, settings, style in _by_method(table, "value", styles):
        mean, spread = settings[[x, y]].mean(), settings[[x, y]].std().fillna(0)
        marked = _spaced_out(mean[x].to_numpy())
        ax.errorbar(
            mean[x].iloc[marked],
            mean[y].iloc[marked],
            xerr=spread[x].iloc[marked],
            yerr=spread[y].iloc[marked],
            fmt="none",
            color=style["color"],
            alpha=0.45,
            linewidth=0.7,
        )
        if len(mean) == 1:
            style = {
                "markersize": 1.5 * look["markersize"],
                **style,
                "linestyle": "none",
                "zorder": 3,
            }
        ax.plot(mean[x], mean[y], label=legend_label(name), markevery=marked, **{**look, **style})
        was_repaired = settings["repaired"].agg(lambda flags: flags.eq(True).any()).astype(bool)
        repairs.append(mean[was_repaired])
    if any(map(len, repairs)):
        rings, size = pd.concat(repairs), 2.4 * look["markersize"]
        ax.plot(rings[x], rings[y], "ko", fillstyle="none", markersize=size, label="repaired")
    label_axes(ax, x=axis_label(x), y=axis_label(y))
    return ax


def plot_curves(
    table: pd.DataFrame,
    *,
    x: str,
    y: str,
    styles: Mapping[Any, Mapping[str, Any]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each method's mean `y` at every `x`, in a band of one standard deviation.

    Parameters
    ----------
    table : DataFrame
        Columns method, `x` and `y`, with a row for each fold or repeat.
    x, y, styles, ax
        As in `plot_tradeoff`.
    """
    check_columns(table, "method", x, y)
    ax = styled(ax)
    for name, settings, style in _by_method(table, x, styles):
        mean, spread = settings[y].mean(), settings[y].std().fillna(0)
        ax.fill_between(
            mean.index, mean - spread, mean + spread, color=style["color"], alpha=0.14, linewidth=0
        )
        look = line_sizes() | {"markevery": max(len(mean) // 8, 1)}
        ax.plot(mean.index, mean, label=legend_label(name), **{**look, **style})
    label_axes(ax, x=axis_label(x), y=axis_label(y))
    return ax


def _by_method(
    table: pd.DataFrame, setting: str, styles: Mapping[Any, Mapping[str, Any]] | None
) -> Iterator[tuple[Any, Any, Mapping[str, Any]]]:
    """Each method's name, its rows grouped by setting, and its style."""
    for column in ("data", "case"):
        if column != setting and column in table and table[column].nunique() > 1:
            raise InputError(
                f"table holds several values of {column!r}. Pass the rows of one.", "table"
            )
    if "fold" in table:
        table = table[table["fold"] != "pooled"]
    styles = {**method_styles(table["method"]), **(styles or {})}
    for name, rows in table.groupby("method", sort=False):
        yield name, rows.groupby(setting, dropna=False), styles[name]


def _spaced_out(positions: Any) -> list[int]:
    """A few points that are evenly spread along a curve, however its settings bunch up."""
    if len(positions) <= _MARKERS_ON_A_CURVE:
        return list(range(len(positions)))
    travelled = np.r_[0, np.abs(np.diff(positions)).cumsum()]
    wanted = np.linspace(0, travelled[-1], _MARKERS_ON_A_CURVE)
    return np.unique(np.abs(travelled[:, None] - wanted).argmin(axis=0)).tolist()
