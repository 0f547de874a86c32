"""Ticks, labels and margins that fit an axes of any size."""

import re
from collections.abc import Iterator, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure, SubplotParams
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.ticker import AutoLocator, Formatter, Locator, MaxNLocator, NullLocator

# Widths in ems, in Matplotlib's default font. Measuring would warn about every missing glyph.
_LETTER, _DIGIT = 0.56, 0.64


class _SpacedLocator(Locator):
    """The densest round ticks whose labels stay apart, at the size at which the axis is drawn."""

    axis: Any

    def __call__(self) -> Any:
        return self.tick_values(*self.axis.get_view_interval())

    def tick_values(self, vmin: float, vmax: float) -> Any:
        low, high = sorted([vmin, vmax])
        is_log = self.axis.get_scale() == "log"
        chosen = np.array([])
        for candidate in (_log_ticks if is_log else _linear_ticks)(low, high):
            slack = 1e-9 * (np.abs(candidate) if is_log else high - low)
            ticks = candidate[(candidate >= low - slack) & (candidate <= high + slack)]
            if len(ticks) < 2:
                continue
            chosen = ticks
            if self._has_room(ticks):
                break
        return chosen

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        if self.axis.get_scale() != "log":
            return super().nonsingular(v0, v1)
        if not 0 < v0 <= v1 < np.inf:
            return (v1 / 10, v1) if 0 < v1 < np.inf else (1, 10)
        return (v0 / 2, v1 * 2) if v1 < 1.001 * v0 else (v0, v1)

    def _has_room(self, ticks: Any) -> bool:
        ax, is_across = self.axis.axes, self.axis.axis_name == "x"
        scale = self.axis.get_transform().transform
        share = np.diff(scale(ticks)) / np.ptp(scale(self.axis.get_view_interval()))
        points = share * (ax.bbox.width if is_across else ax.bbox.height) * 72 / ax.figure.dpi
        ems = 2.0
        if is_across:
            labels = self.axis.get_major_formatter().format_ticks(ticks)
            ems = 1 + _DIGIT * max(len(re.sub(r"\\[a-z]+|[${}^.]", "", one)) for one in labels)
        return bool(points.min() >= ems * self.axis.majorTicks[0].label1.get_size())


def _linear_ticks(low: float, high: float) -> Iterator[Any]:
    for n_bins in range(8, 0, -1):
        yield np.asarray(MaxNLocator(n_bins, steps=[1, 2, 5, 10]).tick_values(low, high))


def _log_ticks(low: float, high: float) -> Iterator[Any]:
    exponents = np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    if high < 10 * low:
        yield from _linear_ticks(low, high)
    if high < 1000 * low:
        yield np.outer(10**exponents, [1, 2, 5]).ravel()
        yield np.outer(10**exponents, [1, 3]).ravel()
    for stride in range(1, len(exponents)):
        yield 10 ** exponents[exponents % stride == 0]


class _LogFormatter(Formatter):
    """Plain numbers while all of them are short, and otherwise powers of ten."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}"

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        if all(0.00099 < value < 10_001 for value in values):
            return [self(value) for value in values]
        parts = (f"{value:e}".split("e") for value in values)
        return [
            "$" + rf"{float(digits):g}{{\times}}" * (float(digits) != 1) + f"10^{{{int(power)}}}$"
            for digits, power in parts
        ]


def log_scale(axis: Axis) -> None:
    """Make an axis logarithmic, with distinct labels whether it spans a tenth of a decade or 20."""
    axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
    axis.set_major_locator(_SpacedLocator())
    axis.set_major_formatter(_LogFormatter())
    axis.set_minor_locator(NullLocator())


class _TightUntilAdjusted(TightLayoutEngine):
    """Margins that hold the labels, until the figure's owner places something by hand.

    The constrained layout cannot be added to a figure that has a colorbar.
    """

    def __init__(self) -> None:
        super().__init__(pad=0.4)
        self._margins = dict(vars(SubplotParams()))

    def execute(self, fig: Figure) -> None:
        if vars(fig.subplotpars) == self._margins and all(ax.get_subplotspec() for ax in fig.axes):
            super().execute(fig)
            self._margins = dict(vars(fig.subplotpars))


def keep_legible(ax: Axes) -> None:
    """Space the ticks and fit the margins, where the caller has left Matplotlib's defaults."""
    for axis in (ax.xaxis, ax.yaxis):
        if type(axis.get_major_locator()) is AutoLocator:
            axis.set_major_locator(_SpacedLocator())
    if isinstance(ax.figure, Figure) and ax.figure.get_layout_engine() is None:
        ax.figure.set_layout_engine(_TightUntilAdjusted())


def wrapped(text: str, points: float, font_size: float) -> str:
    """`text` in lines of about `points`."""
    n_letters = max(int(points / (_LETTER * font_size)), 12)
    # A formula's source is longer than its print, and must not be cut.
    n_letters += sum(map(len, re.findall(r"\$\\\S+\$", text)))
    return fill(text, n_letters, break_long_words="$" not in text, break_on_hyphens=False)


def label_axes(ax: Axes, *, x: str | None = None, y: str | None = None) -> None:
    """Label the axes, in as many lines as their lengths call for."""
    for axis, text, pixels in ((ax.xaxis, x, ax.bbox.width), (ax.yaxis, y, ax.bbox.height)):
        if text is not None:
            size: Any = axis.label.get_fontsize()
            # The layout is yet to take room from the axes, for a legend among other things.
            axis.set_label_text(wrapped(text, 0.9 * pixels * 72 / ax.figure.dpi, size))
