"""Constraints on whole rows, as arrays for the searches and the linear program."""

from dataclasses import replace

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION, Constraints

ROUNDING = 1e-13
"""What a running sum may leave in a class that has been emptied."""


class DecisionTask:
    """Give each row a class k, to maximise Σ gain[k, i] with Σ_{i in k} loads[c, i] ≤ limits[k, c].

    Parameters
    ----------
    gain : array of shape (n_classes, n_rows)
        The chance that each decision is right.
    constraints : Constraints
    viewpoint, weight : arrays of shape (n_stored, n_rows) and (n_rows,)
        As in a `Block`. The weights are positive, with sum 1.
    lines : array, optional
        The lines of the constraints to heed; by default all.

    Attributes
    ----------
    coefficients : Coefficients
        The a of those lines.
    gain, loads : arrays of shape (n_classes, n_rows) and (n_lines, n_rows)
        The gains and the a, times the rows' weights.
    limits : array of shape (n_classes, n_lines)
    """

    def __init__(
        self,
        gain: Array,
        constraints: Constraints,
        viewpoint: Array,
        weight: Array,
        lines: Array | slice = slice(None),
    ) -> None:
        heeded = replace(constraints, margin=ACCEPTED_VIOLATION).lines.select(lines)
        self.coefficients, limits = heeded.linear_form(constraints.columns)
        self.gain, self.weight = gain * weight, weight
        self.loads = self.coefficients.on(viewpoint) * weight
        out_of_reach = 1 + np.abs(self.loads).sum(axis=1)
        self.limits = np.where(heeded.applies(len(gain)), limits, out_of_reach)

    def totals(self, chosen: Array) -> Array:
        """The constraints of the given decisions, of shape (n_classes, n_lines)."""
        return (chosen == np.arange(len(self.gain))[:, None]) @ self.loads.T - self.limits

    def value(self, chosen: Array) -> float:
        """The gain of the given decisions."""
        return float(np.take_along_axis(self.gain, chosen[None], axis=0).sum())

    def is_met(self, chosen: Array) -> bool:
        """Whether the given decisions are within every bound."""
        return bool(self.totals(chosen).max() <= ROUNDING)

    @property
    def constant_value(self) -> float:
        """The gain of the best class for everybody."""
        return float(self.gain.sum(axis=1).max())


def describe_coarseness(advantage: float, attainable: float, lost: Array) -> str | None:
    """Say what it cost that rows cannot be split, if it cost much.

    `advantage` is the gain over constant decisions, `attainable` what it would be if the bounds
    had some give, and `lost` holds the classes that only the unconstrained decisions give out.
    """
    remedy = "Raise eta, lower min_ratio, merge small groups or rare classes, or add rows."
    if advantage <= 1e-12:
        return (
            "Every row gets the same class: no better decisions were found within the bounds. The "
            "rows are too few or too tied for bounds this tight, or the inputs say little that is "
            f"not about the viewpoint. {remedy}"
        )
    if attainable - advantage > max(0.01, attainable / 4):
        return (
            "The rows are too few or too tied for bounds this tight: meeting them exactly costs a "
            f"further {100 * (attainable - advantage):.1f} points of expected accuracy. {remedy}"
        )
    if len(lost):
        return f"To meet the bounds, no row gets the classes {lost.tolist()} any more. {remedy}"
    return None
