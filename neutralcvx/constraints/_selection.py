"""Which constraints count as met, which a step heeds, and how they are listed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._terms import named
from neutralcvx._typing import Array

TOLERANCE = 1e-6
"""A model is neutral if its achieved η is at most η + TOLERANCE."""

ACCEPTED_VIOLATION = TOLERANCE / 2
"""What a solver may leave. The other half is kept for rounding in `predict_proba`."""

POINTS_PER_STEP = 24
"""How many points of a continuous axis a working set holds."""

DESCRIPTION = ["viewpoint", "value", "row", "prediction", "ratio", "bound"]
"""The columns of a table that describes constraints."""


def name_of(constraint: dict[Any, Any]) -> str:
    """A row of such a table in words, as in "group 'a' in stratum 'b'" or "row 7"."""
    row, stratum = constraint["row"], constraint.get("stratum")
    name = f"group {constraint['value']!r}" if pd.isna(row) else f"row {named('rows', int(row))}"
    return name if stratum is None else f"{name} in stratum {stratum!r}"


def largest(values: Array, size: int) -> Array:
    """The positions of the `size` largest values, in no particular order."""
    if size >= len(values):
        return np.arange(len(values))
    return np.array([values.argmax()]) if size == 1 else np.argpartition(values, -size)[-size:]


def spread_out(values: Array, coordinates: Sequence[Array], size: int) -> Array:
    """Choose at most `size` large values from points that lie along continuous axes.

    The very largest crowd around one peak, and a step that lowers it raises another. So equal
    shares go to the best points of cells that are 1, 1/4 and 1/32 noise units wide.
    """
    if size < 4:
        return largest(values, size)
    order = np.argsort(-values)
    chosen = [order[: size // 4]]
    for width in (1, 1 / 4, 1 / 32):
        cell = sum(np.floor(axis[order] / width) * 1e6**k for k, axis in enumerate(coordinates))
        chosen.append(order[np.sort(np.unique(cell, return_index=True)[1])[: size // 4]])
    return np.unique(np.concatenate(chosen))
