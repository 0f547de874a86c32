"""Logistic regression with the bounds on its decisions, which are step functions of θ."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import logit

from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.models import Decisions
from neutralcvx.problems._classifier import ClassifierProblem
from neutralcvx.problems._classifier_point import ClassifierPoint
from neutralcvx.problems._logistic import LogisticProblem
from neutralcvx.problems._user_terms import CoefConstraints

NEAR_BOUND = 0.005
"""Decisions change a whole row at a time, so a ratio this near its bound counts as at it."""


class DecisionProblem(LogisticProblem):
    """`LogisticProblem` with each row's one-hot decision in the place of f in the constraints.

    Those constraints have no derivatives. `sharpened` and `stand_in` give smooth problems. A
    selection rate may be missed by the weight of the heaviest set of identical rows.

    Parameters
    ----------
    smooth : LogisticProblem
    threshold : float
        With two classes, the second is chosen where its probability exceeds this.
    """

    is_smooth = False

    def __init__(self, smooth: LogisticProblem, threshold: float = 0.5) -> None:
        if smooth.user_terms is not None and smooth.user_terms.has_penalty:
            raise ValueError(
                'coef_penalty cannot be combined with constrain="decisions". Fit with it on '
                "probabilities, and pass that model to NeutralPostProcessor."
            )
        self.threshold = check_threshold(threshold, len(smooth.classes))
        model = replace(smooth.model, bounded=Decisions(float(logit(self.threshold))))
        ClassifierProblem.__init__(self, smooth.rows, model, smooth.constraints, smooth.C)
        self.user_terms = smooth.user_terms
        self._allow_for_ties()

    def _allow_for_ties(self) -> None:
        if self.constraints.rate is not None:
            way = np.random.default_rng(0).normal(size=(1, len(self.rows.scaling.scale) + 1))
            tie = heaviest_tie(self.rows.all.dot(way), self.rows.all.column("weight"))
            self.constraints = self.constraints.with_leeway(tie)

    def with_inputs(self, X: Array, coef_constraints: CoefConstraints | None = None) -> Self:
        """The same labels and bounds on other columns, whose ties are others too."""
        other = super().with_inputs(X, coef_constraints)
        DecisionProblem._allow_for_ties(other)
        return other

    def _point(self, theta: Array) -> "DecisionPoint":
        return DecisionPoint(self, theta)

    def stand_in(self, theta: Array) -> LogisticProblem:
        """The problem on probabilities, each constraint shifted to equal the decisions' at θ."""
        smooth, actual = self.sharpened(1.0, self.threshold), self.at(theta)
        # A class that nobody gets has no ratios to bound.
        offsets = np.where(actual.is_defined, actual.values - smooth.at(theta).values, -1e3)
        shifted = replace(self.constraints, offsets=offsets)
        return self._recomposed(LogisticProblem, model=smooth.model, constraints=shifted)


def heaviest_tie(table: Array, weight: Array) -> float:
    """The largest weight of rows that have the same column in a table of shape (m, n_rows)."""
    mixed = np.random.default_rng(0).uniform(0.5, 1, len(table)) @ table
    return float(np.bincount(np.unique(mixed.round(11), return_inverse=True)[1], weight).max())


def check_threshold(threshold: float, n_classes: int) -> float:
    """Return a cut-off between 0 and 1, and refuse any but the default for several classes."""
    threshold = check_number("threshold", threshold, high=1, ends="()")
    if n_classes > 2 and threshold != 0.5:
        raise ValueError(
            f"threshold={threshold:g} needs two classes, but y has {n_classes}. Leave it at 0.5, "
            "and each row gets its most probable class."
        )
    return threshold


class DecisionPoint(ClassifierPoint):
    """The decisions at one θ."""

    @property
    def is_chosen(self) -> Array:
        """Whether any row gets each class, of shape (n_classes,)."""
        return self.overall_rates > 0

    @property
    def is_defined(self) -> Array:
        """Whether each constraint has a ratio, of shape (n_constraints,)."""
        return self.slack() < np.inf

    def binding(self) -> Array:
        """The ids of the constraints within 0.005 of their bound; none for constant decisions."""
        ids = self._within(NEAR_BOUND)
        return ids if self.is_chosen.sum() > 1 else ids[:0]
