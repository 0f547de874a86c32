"""How one model stands against its constraints."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx.constraints._constraints import Constraints
from neutralcvx.constraints._selection import TOLERANCE, largest

_MAX_BINDING = 256
NEAR_BOUND = 0.005  # decisions change a whole row at a time, so they seldom end on a bound


class Evaluation(ABC):
    """The ratios of one output of one model, and which constraints they press against."""

    _constraints: Any
    ratios: Any

    @abstractmethod
    def slack(self) -> Array:
        """How far each constraint lies inside its bound, in the bound's own units."""

    @abstractmethod
    def describe(self, ids: Array) -> pd.DataFrame:
        """One row for each given constraint: where it applies, its ratio and its bound."""

    @property
    def achieved_eta(self) -> float:
        """The largest ratio, minus 1."""
        return max(float(self.ratios.max()) - 1, 0.0)

    @property
    def etas(self) -> dict[str, float]:
        """`achieved_eta` for each viewpoint, by its name."""
        found = self._constraints.largest_ratios(self.ratios)
        return {name: max(float(ratio) - 1, 0.0) for name, ratio in found.items()}

    @property
    def violation(self) -> float:
        """How far the worst constraint lies beyond its bound; 0 if none does."""
        return abs(min(float(self.slack().min()), 0.0))

    def binding(self) -> Array:
        """The ids of the constraints that are at their bound; at most 256."""
        return self._within(10 * TOLERANCE)

    def _within(self, distance: float) -> Array:
        slack = self.slack()
        ids = np.sort(largest(-slack, _MAX_BINDING))
        return ids[slack[ids] <= distance]


class RateEvaluation(Evaluation):
    """The evaluation of a classifier's `Indicators.rates`, of decisions or probabilities."""

    def __init__(self, constraints: Constraints, rates: Array, of_decisions: bool) -> None:
        self._constraints, self._given, self._of_decisions = constraints, rates, of_decisions

    @property
    def rates(self) -> Array:
        """`Indicators.rates`, of shape (n_classes, n_indicators)."""
        return self._given

    @cached_property
    def ratios(self) -> Array:
        """Pr(y, v) / (Pr(y) Pr(v)), of shape (n_classes, n_viewpoint_values)."""
        return self._constraints.ratios(self.rates)

    @property
    def overall_rates(self) -> Array:
        """Pr(y), of shape (n_classes,)."""
        return self.rates[:, self._constraints.indicators.everybody]

    @property
    def is_constant(self) -> bool:
        """Whether one class gets everything."""
        return np.count_nonzero(self.overall_rates) == 1

    @cached_property
    def _measured(self) -> tuple[Array, Array]:
        return self._constraints.measure(self.rates)

    @property
    def values(self) -> Array:
        """(mean(f_k a) − b) / π_k, which is linear in f."""
        return self._measured[0]

    def slack(self) -> Array:
        """How far each constraint lies inside its bound; ∞ for the ratios of an empty class."""
        return self._measured[1].copy()

    def binding(self) -> Array:
        """The ids of the constraints at their bound, or for decisions within 0.005 of it.

        A selection rate always is, so it is left out. Constant decisions have none.
        """
        ids = self._within(NEAR_BOUND) if self._of_decisions else super().binding()
        if self._of_decisions and self.is_constant:
            return ids[:0]
        return ids[~self._constraints.are_overall(ids)]

    def describe(self, ids: Array) -> pd.DataFrame:
        """The viewpoint, its group or value, the row of a value, the class, ratio and bound."""
        return self._constraints.describe(ids, self.rates)
