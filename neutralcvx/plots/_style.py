"""One look for every figure, readable in grey and by the colour-blind."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from operator import getitem
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from neutralcvx.exceptions import InputError
from neutralcvx.plots._axes import keep_legible, wrapped

# Okabe and Ito's palette without its yellow, then a wine red and a grey.
_COLOURS = [
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255"),
    "#777777",
]
_MARKERS = ["o", "s", "^", "D", "v", "P", "X", "*", "<", ">", "h"]
_DASHES: list[Any] = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))]

# A method listed here has the same look in every figure: positions in the three lists above.
# Variants of one method share a colour.
_LOOKS = {
    **dict.fromkeys(["SCP", "SCP, ECOS", "VN", "modelled"], (0, 0, 0)),
    **dict.fromkeys(["Shor", "VN (Shor)", "imputed"], (1, 1, 1)),
    **dict.fromkeys(["SLSQP", "observed"], (2, 2, 2)),
    "VN on labels": (5, 4, 2),
    **dict.fromkeys(["SCP, Clarabel", "SCP, all rows"], (5, 4, 1)),
    "SCP exact, ECOS": (3, 3, 3),
    "SCP exact, Clarabel": (7, 5, 4),
    **dict.fromkeys(["SLSQP, preconditioned", "SLSQP with Hessian"], (2, 6, 0)),
    "SLSQP, two Hessians": (8, 9, 1),
    "IPOPT": (4, 8, 0),
    "trust-constr": (6, 10, 1),
    "trust-constr, preconditioned": (6, 7, 3),
    "PR": (2, 2, 1),
    "CV2NB": (7, 7, 0),
    "Lipschitz": (4, 8, 3),
    "Lipschitz + parity": (4, 9, 3),
    "LR": (6, 10, 0),
    "LRns": (6, 5, 0),
    "NB": (3, 3, 0),
    "NBns": (3, 6, 0),
}

_SMALLEST_FONT = 7
_PRINT_STYLE: Any = {
    **dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize", "figure.titlesize"], 8),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], _SMALLEST_FONT),
    **dict.fromkeys(["axes.linewidth", "xtick.major.width", "ytick.major.width"], 0.6),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size", "axes.labelpad"], 2.5),
    **dict.fromkeys(["xtick.major.pad", "ytick.major.pad"], 2),
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "lines.linewidth": 1.1,
    "lines.markersize": 4.8,
    "lines.markeredgewidth": 0.7,
}

_AXIS_LABELS = {
    "accuracy": "accuracy",
    "npi": "NPI of decisions, true viewpoint",
    "eta_hat": r"$\hat\eta$ of decisions, true viewpoint",
    "npi_imputed": "NPI of decisions, imputed viewpoint",
    "eta_hat_imputed": r"$\hat\eta$ of decisions, imputed viewpoint",
    "eta_proba": "η of probabilities, true viewpoint",
    "eta_proba_model": "η of probabilities, modelled viewpoint",
    "eta": "η",
    "cpu_seconds": "CPU seconds",
    "cpu_to_accuracy": "CPU seconds to accuracy",
}


def method_styles(names: Iterable[Any]) -> dict[Any, dict[str, Any]]:
    """Give each method a `color`, `marker` and `linestyle`; unknown names take unused ones."""
    names = list(dict.fromkeys(names))
    looks: dict[Any, tuple[int, ...]] = {}
    for name in names:
        if name in _LOOKS and _LOOKS[name] not in looks.values():
            looks[name] = _LOOKS[name]
    for name in names:
        if name not in looks:
            looks[name] = _least_used(list(looks.values()))
    return {
        name: {
            "color": _COLOURS[looks[name][0]],
            "marker": _MARKERS[looks[name][1]],
            "linestyle": _DASHES[looks[name][2]],
        }
        for name in names
    }


def _least_used(taken: list[tuple[int, ...]]) -> tuple[int, ...]:
    """A look that is not taken, and shares as little as it can with those that are."""
    looks = product(range(len(_COLOURS)), range(len(_MARKERS)), range(len(_DASHES)))
    uses = [Counter(look[part] for look in taken) for part in range(3)]
    return min(looks, key=lambda look: (look in taken, sum(map(getitem, uses, look))))


def axis_label(column: str) -> str:
    """The axis label for a column of the studies' tables."""
    return _AXIS_LABELS.get(column, literal(column))


def check_columns(table: pd.DataFrame, *names: str) -> None:
    """Refuse a table that is empty or lacks a column."""
    missing = [name for name in names if name not in table]
    if missing:
        raise InputError(
            f"table has no column {missing[0]!r}; it has {list(table.columns)}.", "table"
        )
    if table.empty:
        raise InputError("table has no rows, so there is nothing to draw.", "table")


@contextmanager
def print_style() -> Iterator[None]:
    """Type of 7 and 8 points, and lines to match, for figures that are made at their printed size.

    Make and save the figure inside this context, or in a function that it decorates.
    """
    with mpl.rc_context(_PRINT_STYLE):
        yield


def line_sizes() -> dict[str, Any]:
    """The size of a curve and of its markers, which follows Matplotlib's settings."""
    return {
        "markersize": 0.75 * mpl.rcParams["lines.markersize"],
        "linewidth": 0.87 * mpl.rcParams["lines.linewidth"],
    }


def shared_legend(figure: Figure, n_columns: int = 4) -> None:
    """One legend below all the panels, with each label once, in at most `n_columns` columns.

    A legend that is too wide gets smaller type, down to 7 points, and then fewer columns. If it
    would take more than an eighth of the figure's height, the figure grows by the excess.
    """
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    width, height = figure.get_size_inches()
    # Two columns must fit, each with a handle and its padding.
    room = 72 * width / 2 - 4.5 * _SMALLEST_FONT
    narrow = [label if "$" in label else wrapped(label, room, _SMALLEST_FONT) for label in entries]
    attempts: list[tuple[list[str], int, int | None]] = [(list(entries), n_columns, None)]
    attempts += [(narrow, count, _SMALLEST_FONT) for count in range(n_columns, 0, -1)]
    for labels, count, font_size in attempts:
        legend = figure.legend(
            entries.values(),
            labels,
            loc="outside lower center",
            ncols=count,
            fontsize=font_size,
            frameon=False,
            handlelength=2.6,
            handletextpad=0.5,
            columnspacing=1.2,
            labelspacing=0.35,
        )
        needed = np.array(legend.get_window_extent().size) / figure.dpi
        if needed[0] <= width - 0.1 or (count == 1 and font_size):
            break
        legend.remove()
    figure.set_figheight(max(height, 7 / 8 * height + needed[1]))
    # Only the constrained layout leaves room for a figure's legend unasked.
    if isinstance(layout := figure.get_layout_engine(), TightLayoutEngine):
        layout.set(rect=(0, (needed[1] + 0.05) / figure.get_figheight(), 1, 1))


def legend_label(name: Any) -> str:
    """A name as `literal` text, in lines short enough for a legend in one column of a page."""
    return literal(fill(str(name), 30, break_on_hyphens=False))


def literal(text: Any) -> str:
    """Text that Matplotlib shows as it is: no formulas, and not hidden from a legend."""
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def new_figure(
    n_rows: int = 1, n_columns: int = 1, *, panel: tuple[float, float] = (4.2, 3.2), **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as from `pyplot.subplots` but with no window and no global state.

    `panel` is the size of one panel in inches. `options` go to `Figure.subplots`.
    """
    figure = Figure(figsize=(panel[0] * n_columns, panel[1] * n_rows), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, **options)


def styled(ax: Axes | None) -> Axes:
    """Give axes the look of this package's plots: a light grid, no box, and ticks that fit.

    Returns `ax`, or the axes of a new figure if it is None.
    """
    ax = new_figure()[1] if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.7)
    ax.set_axisbelow(True)
    keep_legible(ax)
    return ax


def save_figure(
    figure: Figure, stem: str | Path, formats: Sequence[str] = ("pdf", "png")
) -> list[Path]:
    """Write `stem`.pdf and `stem`.png, and return their paths."""
    paths = [Path(f"{stem}.{suffix}") for suffix in formats]
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    # Publishers refuse Type 3 fonts, and a creation date would change the file on every run.
    with mpl.rc_context({"pdf.fonttype": 42}):
        for path in paths:
            metadata = {"CreationDate": None} if path.suffix == ".pdf" else None
            figure.savefig(path, dpi=200, metadata=metadata)
    return paths
