"""Constraints on whole rows, as arrays for the searches and the linear program."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from neutralcvx._terms import pooling
from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION, Constraints

NOT_FOUND = "No decisions were found that meet every bound."
FOUND = "The decisions meet the bounds. They come from a local search, not a proven optimum."
NOT_NEEDED = "The unconstrained fit's decisions meet the bounds."

ROUNDING = 1e-13
"""What a running sum may leave in a class that has been emptied."""


class DecisionTask:
    """Give each row a class k, to maximise Σ gain_ki with mixture @ Σ_{i in k} loads_i ≤ limits_k.

    The loads are by indicator and not by comparison, since a bound may compare every two groups.

    Parameters
    ----------
    gain : array of shape (n_classes, n_rows)
        The chance that each decision is right.
    constraints : Constraints
    viewpoint, weight : arrays of shape (n_stored, n_rows) and (n_rows,)
        As in a `Block`. The weights are positive, with sum 1.
    heeded : array, optional
        Which comparisons count; by default all.

    Attributes
    ----------
    coefficients : Coefficients
        The a of those comparisons.
    gain, loads : arrays of shape (n_classes, n_rows) and (n_used + 1, n_rows)
        The gains, and the indicators that those use and then 1, times the rows' weights. Each
        indicator is scaled to a mean size of 1.
    mixture : sparse array of shape (n_comparisons, n_used + 1)
    limits : array of shape (n_classes, n_comparisons)
    mean_squares, grain : arrays of shape (n_comparisons,)
        Of each a; and about how much one row adds to its sum.
    baseline : float
        The gain of the best decisions that ignore the inputs, by lot if there is a selection rate.
    """

    def __init__(
        self,
        gain: Array,
        constraints: Constraints,
        viewpoint: Array,
        weight: Array,
        heeded: Array | slice = slice(None),
    ) -> None:
        own = replace(constraints, margin=ACCEPTED_VIOLATION).comparisons.select(heeded)
        a, limits = own.linear_form(constraints.indicators)
        used = np.vstack([a.used(viewpoint), np.ones(len(weight))])
        sizes = np.maximum(np.abs(used) @ weight, 1e-300)
        used /= sizes[:, None]
        self._comparisons, self.coefficients, self.has_rate = own, a, constraints.rate is not None
        self.gain, self.weight, self.loads = gain * weight, weight, used * weight
        mixture = np.column_stack([a.mixture, a.constant]) * sizes
        self.mixture = sparse.csr_array(mixture)
        self.mean_squares = (self.mixture @ (used @ self.loads.T) * mixture).sum(axis=1).clip(0)
        self.grain = self.mean_squares * (weight @ weight)
        out_of_reach = 1 + np.sqrt(self.mean_squares)
        self.limits = np.where(own.applies(len(gain)), limits, out_of_reach)
        self.baseline = baseline(self.gain.sum(axis=1), constraints)

    def add_fixed_rows(self, chosen: Array, share: float, rates: Array, advantage: float) -> None:
        """Let these rows be a `share` of all, of which the others keep their decisions.

        With the decisions `chosen` here, all rows have these `Indicators.rates`, and that much more
        gain than their baseline.
        """
        shift = self.totals(chosen) - self._comparisons.values(rates)[0] / share
        self.limits = self.limits + shift * self._comparisons.applies(len(self.gain))
        self.baseline = self.value(chosen) - advantage / share

    def combine(self, sums: Array) -> Array:
        """Sums of loads, of shape (..., n_used + 1), as each comparison's, (..., n_comparisons)."""
        mixed = self.mixture @ sums.reshape(-1, sums.shape[-1]).T
        return mixed.T.reshape(*sums.shape[:-1], len(mixed))

    def totals(self, chosen: Array) -> Array:
        """The constraints of the given decisions, of shape (n_classes, n_comparisons)."""
        sums = (chosen == np.arange(len(self.gain))[:, None]) @ self.loads.T
        return self.combine(sums) - self.limits

    def value(self, chosen: Array) -> float:
        """The gain of the given decisions."""
        return float(np.take_along_axis(self.gain, chosen[None], axis=0).sum())

    def is_met(self, chosen: Array) -> bool:
        """Whether the given decisions are within every bound."""
        return bool(self.totals(chosen).max() <= ROUNDING)


def baseline(gains: Array, constraints: Constraints) -> float:
    """`DecisionTask.baseline`, from the gain of each class for everybody."""
    if (rate := constraints.rate) is None:
        return float(gains.max())
    positive = constraints.positive
    return rate.value * gains[positive] + (1 - rate.value) * np.delete(gains, positive).max()


def ever_looser(constraints: Constraints, mean_row: float) -> Iterator[Constraints]:
    """A selection rate to half a mean row, and then ever twice as loosely, up to its leeway.

    It is never so loose that nobody, or everybody, would do.
    """
    if (rate := constraints.rate) is None:
        yield constraints
        return
    steps = mean_row * (0.5 + 1e-6) * 2.0 ** np.arange(40)
    most = max(min(constraints.leeway, 0.99 * rate.value, 0.99 * (1 - rate.value)), steps[0])
    for leeway in [*steps[steps < 0.99 * most], most]:
        yield replace(constraints, leeway=leeway - ACCEPTED_VIOLATION + 10 * ROUNDING)


def describe_rate(constraints: Constraints, rates: Array, mean_row: float) -> str | None:
    """Say so if the shares of the classes miss a selection rate by more than a mean row."""
    rate = constraints.rate
    if rate is None or abs(rates[constraints.positive] - rate.value) <= 1.001 * mean_row:
        return None
    return (
        "Tied rows get one decision, and a heavy row cannot be split, so the selection rate is "
        f"{rates[constraints.positive]:.4f} and not {rate.value:g}."
    )


def describe_coarseness(
    advantage: float, attainable: float, lost: Array, is_constant: bool
) -> str | None:
    """Say what it cost that rows cannot be split, if it cost much.

    `advantage` is the gain over the baseline, `attainable` what it would be if the bounds
    had some give, and `lost` holds the classes that only the unconstrained decisions give out.
    """
    remedy = f"Loosen the bounds, {pooling()} or rare classes, or add rows."
    if is_constant:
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
