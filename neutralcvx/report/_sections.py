"""The parts of a report, and how numbers are written in them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from neutralcvx._typing import Table
from neutralcvx.studies import is_side_by_side, main_column

MEASURES = {
    "eta_hat": "η̂",
    "npi": "normalised prejudice index",
    "impact_ratio": "impact ratio",
    "eta_hat_labelled": "η̂ on the labelled rows alone",
    "eta_hat_at_cuts": "η̂ at the worst cut",
    "impact_ratio_at_cuts": "impact ratio at the worst cut",
}


@dataclass(frozen=True)
class Section:
    """A heading with some of: findings, named facts, a table, a figure and remarks, all plain text.

    Attributes
    ----------
    table : DataFrame or None
        Of text. A line break in a column's name is kept.
    n_label_columns : int
        How many of the table's columns hold labels; numbers follow.
    figure : (str, str) or None
        An SVG image, and its description.
    findings : list of str
        Paragraphs that are the section's point, where remarks only explain.
    is_appendix : bool
        Whether it can run to many screens, and so follows the caveats.
    """

    title: str
    facts: dict[str, str] = field(default_factory=dict)
    table: pd.DataFrame | None = None
    n_label_columns: int = 1
    figure: tuple[str, str] | None = None
    remarks: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    is_appendix: bool = False


def number(value: float | None, spec: str = ".4f") -> str:
    """A number, or a dash where there is none."""
    return "–" if value is None or not np.isfinite(value) else format(value, spec)


def digits_for(values: Table, significant: int = 4) -> str:
    """One format for numbers in a user's units, which shows the largest to so many digits."""
    largest = np.nanmax(np.abs(np.asarray(values, dtype=float)), initial=0.0) or 1.0
    if not 1e-4 < largest < 1e12:
        return f".{significant}g"
    return f",.{max(significant - 1 - int(np.floor(np.log10(largest))), 0)}f"


def with_interval(found: Iterable[float], spec: str = ".3f") -> str:
    """An estimate and its limits as "estimate [low, high]"."""
    value, low, high = found
    return number(value, spec) + ("" if np.isnan(low) else f" [{low:{spec}}, {high:{spec}}]")


def with_intervals(table: pd.DataFrame, spec: str = ".3f") -> list[str]:
    """`with_interval` for each row of an audit's table."""
    rows = table[[main_column(table), "low", "high"]].to_numpy(dtype=float)
    return [with_interval(row, spec) for row in rows]


def estimate_columns(table: pd.DataFrame, heading: str, spec: str = ".3f") -> dict[str, list[str]]:
    """`with_intervals` under a heading, and the estimates that stand beside it."""
    columns = {} if is_side_by_side(table) else {heading: with_intervals(table, spec)}
    beside = table.filter(["weighted", "regression"])
    return columns | {str(name): [number(x, spec) for x in beside[name]] for name in beside}
