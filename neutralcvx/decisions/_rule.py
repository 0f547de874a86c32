"""The post-processor's rule, argmax over classes of gain − costs @ what it sees of the groups."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.constraints import Constraints

_LOTS = 1000.0  # to a unit of gain: too fine to mean anything, too coarse for rounding to matter


class Rule(NamedTuple):
    """The costs, of shape (n_classes, n_seen), and the most that lots add to a gain."""

    costs: Array
    lottery: float = 0.0

    @property
    def theta(self) -> Array:
        """The costs by class, and then the lottery."""
        return np.append(self.costs, self.lottery)

    @classmethod
    def of(cls, theta: Array, n_classes: int) -> "Rule":
        """The rule that has this `theta`."""
        return cls(theta[:-1].reshape(n_classes, -1), float(theta[-1]))


@dataclass(frozen=True)
class RuleRows:
    """The rows on which a rule is set, on the last axis.

    Attributes
    ----------
    gain : array of shape (n_classes, n)
    stored : array of shape (n_stored, n)
        The memberships that the constraints count, and then any coefficients of a user's bound.
    seen : array of shape (n_seen, n)
        The memberships that the rule sees. With strata they are expectations over the unknown
        true class, followed by a row of ones.
    weight : array of shape (n,)
    """

    gain: Array
    stored: Array
    seen: Array
    weight: Array

    def scores(self, rule: Rule) -> Array:
        """Each row gets the class with the largest. Of shape (n_classes, n)."""
        return self.drawn(rule.lottery) - rule.costs @ self.seen

    def decide(self, rule: Rule) -> Array:
        """Each row's class."""
        return self.scores(rule).argmax(axis=0)

    def rates(self, constraints: Constraints, rule: Rule) -> Array:
        """`Indicators.rates` of the decisions."""
        mass = (self.decide(rule) == np.arange(len(self.gain))[:, None]) * self.weight
        return constraints.indicators.rates(mass.sum(axis=1), mass @ self.stored.T)

    def drawn(self, lottery: float) -> Array:
        """The gains plus lots, which are read off their later digits and so are repeatable."""
        if not lottery:
            return self.gain
        phase = self.gain * _LOTS * np.sqrt(2 + np.arange(len(self.gain)))[:, None] % 1
        return self.gain + lottery * np.abs(2 * phase - 1)
