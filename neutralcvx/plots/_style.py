"""One look for every figure, readable in grey and by the colour-blind."""

from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette without its yellow, then a wine red and a grey.
_COLOURS = [
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255"),
    "#777777",
]
_MARKERS = ["o", "s", "^", "D", "v", "P", "X", "*", "<", ">", "h"]
_DASHES: list[Any] = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1))]

# A method listed here has the same look in every figure.
_SLOTS = {"SCP": 0, "Shor": 1, "SLSQP": 2}


def method_styles(names: Iterable[Any]) -> dict[Any, dict[str, Any]]:
    """Give each method a `color`, `marker` and `linestyle`; unknown names take unused ones."""
    names = list(dict.fromkeys(names))
    taken = {_SLOTS[name] % len(_COLOURS) for name in names if name in _SLOTS}
    free = (slot for slot in count() if slot not in taken)
    slots = {name: _SLOTS[name] if name in _SLOTS else next(free) for name in names}
    return {
        name: {
            "color": _COLOURS[slot % len(_COLOURS)],
            "marker": _MARKERS[slot % len(_MARKERS)],
            "linestyle": _DASHES[slot % len(_DASHES)],
        }
        for name, slot in slots.items()
    }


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
    """`ax`, or a new one, with a light grid and no box."""
    ax = new_figure()[1] if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.7)
    ax.set_axisbelow(True)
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
