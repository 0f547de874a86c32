"""A regressor's predictions, row by row."""

import pandas as pd
from matplotlib.axes import Axes

from neutralcvx.plots._fitting import label_axes
from neutralcvx.plots._style import axis_label, check_columns, line_sizes, method_styles, styled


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
