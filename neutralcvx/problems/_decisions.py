"""Logistic regression with the bounds on its decisions, which are step functions of θ."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import logit

from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.constraints import TOLERANCE, largest
from neutralcvx.models import Decisions, Model
from neutralcvx.problems._classifier import ClassifierProblem
from neutralcvx.problems._classifier_point import ClassifierPoint
from neutralcvx.problems._logistic import LogisticProblem
from neutralcvx.problems._user_terms import CoefConstraints

NEAR_BOUND = 0.005
"""Decisions change a whole row at a time, so a ratio this near its bound counts as at it."""

LIFTED = -1e3
"""As an offset, it keeps a constraint from ever binding."""

_TIES_PER_BLOCK = 1024
_CERTAIN = 30.0  # a lead in score


class DecisionProblem(LogisticProblem):
    """`LogisticProblem` with each row's one-hot decision in the place of f in the constraints.

    Those constraints have no derivatives. `sharpened` and `shifted` give smooth problems. A
    selection rate may be missed by the weight of the heaviest set of identical rows.

    Parameters
    ----------
    smooth : LogisticProblem
    threshold : float
        With two classes, the second is chosen where its probability exceeds this.
    """

    is_smooth = False

    def __init__(self, smooth: LogisticProblem, threshold: float = 0.5) -> None:
        self.threshold = check_threshold(threshold, len(smooth.classes))
        model = replace(smooth.model, bounded=Decisions(float(logit(self.threshold))))
        ClassifierProblem.__init__(self, smooth.rows, model, smooth.constraints, smooth.C)
        self.user_terms = smooth.user_terms
        self._allow_for_ties()

    @property
    def outputs(self) -> dict[str, LogisticProblem]:
        """The problem of each output that is bounded, by its name."""
        return {"decisions": self}

    def _allow_for_ties(self) -> None:
        if self.constraints.rate is not None:
            way = np.random.default_rng(0).normal(size=(1, len(self.rows.scaling.scale) + 1))
            keys, weights = map(np.hstack, self.rows.all.sum(_heavy_ties, way))
            self.constraints = self.constraints.with_leeway(heaviest_tie(keys, weights))

    def with_inputs(self, X: Array, coef_constraints: CoefConstraints | None = None) -> Self:
        """The same labels and bounds on other columns, whose ties are others too."""
        other = super().with_inputs(X, coef_constraints)
        DecisionProblem._allow_for_ties(other)
        return other

    def pulled_in(self, theta: Array) -> Self | None:
        """The problem with far cells clipped to where θ is still certain of their rows, if any are.

        A search on decisions takes its steps from the scores' spread, which such a cell would set.
        """
        old, slopes = self.rows, np.abs(self.coefficients(theta)[0]).max(axis=0)
        is_far = slopes * np.sqrt(old.scaling.variance) > _CERTAIN
        if not is_far.any():
            return None
        sums, share = old.all.sum(_uncertain_rows, self.model, theta)
        if not share:
            return None
        reach = np.divide(_CERTAIN, slopes, out=np.full(len(slopes), np.inf), where=is_far)
        clipped = old.all.map(_clipped, sums / share - reach, sums / share + reach)
        rows, scores = self._resurveyed(clipped, self.C, sum_to_zero=not self.user_terms)
        terms = self.user_terms and self.user_terms.restated(scores)
        model = replace(self.model, scores=scores)
        return self._recomposed(type(self), rows=rows, model=model, user_terms=terms)

    def _point(self, theta: Array) -> "DecisionPoint":
        return DecisionPoint(self, theta)

    def allows(self, theta: Array) -> bool:
        """Whether θ meets the bounds and the user's constraints."""
        is_allowed = self.user_terms is None or self.user_terms.allow(theta)
        return is_allowed and self.at(theta).violation <= 0.9 * TOLERANCE

    def pivot(self) -> Array:
        """The θ with every score on the cut-off. Scaling around it changes no decision."""
        return self.model.scores.constant(np.full(len(self.classes) - 1, logit(self.threshold)))

    def shifted(self, theta: Array) -> LogisticProblem:
        """The problem on probabilities, each constraint shifted to equal this one's at θ."""
        smooth, actual = self.sharpened(1.0, self.threshold), self.at(theta)
        # A class that nobody gets has no ratios to bound.
        offsets = np.where(actual.is_defined, actual.values - smooth.at(theta).values, LIFTED)
        return smooth.with_constraints(replace(self.constraints, offsets=offsets))


class BothProblem(DecisionProblem):
    """The bounds on the decisions and, but for a selection rate, on the probabilities too.

    Each constraint has the worse of its two values.
    """

    @property
    def probabilities(self) -> LogisticProblem:
        """The problem on the probabilities alone, whose feasible set contains this one's."""
        return self.sharpened(1.0).with_constraints(self.constraints.without(self.constraints.rate))

    @property
    def decisions(self) -> DecisionProblem:
        """The problem on the decisions alone."""
        return self._recomposed(DecisionProblem)

    @property
    def outputs(self) -> dict[str, LogisticProblem]:
        """The problem of each output that is bounded, by its name."""
        return {"probabilities": self.probabilities, "decisions": self.decisions}

    def _point(self, theta: Array) -> "BothPoint":
        return BothPoint(self, theta)


def _uncertain_rows(block: Block, model: Model, theta: Array) -> tuple[Array, float]:
    """The weighted sum of the rows in which no score leads another by much, and their weight."""
    spans = np.ptp(np.pad(model.forward(block, theta), ((1, 0), (0, 0))), axis=0)
    weight = block.weight * (spans < _CERTAIN)
    return weight @ block.inputs, weight.sum()


def _clipped(block: Block, low: Array, high: Array) -> Block:
    if not sparse.issparse(block.inputs):
        return block._replace(inputs=np.clip(block.inputs, low, high))
    X = block.inputs.copy()
    X.data = np.clip(X.data, low[X.indices], high[X.indices])
    return block._replace(inputs=X)


def _heavy_ties(block: Block, way: Array) -> tuple[list[Array], list[Array]]:
    """A key for each of a block's heaviest sets of identical rows, and their weights."""
    first, places = find_ties(keys := block.design.dot(way))
    heavy = largest(weights := np.bincount(places, block.weight), _TIES_PER_BLOCK)
    return [keys[:, first[heavy]]], [weights[heavy]]


def find_ties(table: Array) -> tuple[Array, Array]:
    """For a table of shape (m, n_rows): one row of each set of equal ones, and each row's set."""
    mixed = np.random.default_rng(0).uniform(0.5, 1, len(table)) @ table
    return np.unique(mixed.round(11), return_index=True, return_inverse=True)[1:]


def heaviest_tie(table: Array, weight: Array) -> float:
    """The largest weight of any such set."""
    return float(np.bincount(find_ties(table)[1], weight).max())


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


class BothPoint(DecisionPoint):
    """The decisions and the probabilities at one θ. Its rates are those of the decisions."""

    @cached_property
    def _of_probabilities(self) -> ClassifierPoint:
        return self.problem.sharpened(1.0).with_constraints(self._constraints).at(self.theta)

    @cached_property
    def _measured(self) -> tuple[Array, Array]:
        (values, slack), other = self._constraints.measure(self.rates), self._of_probabilities
        is_rate = self._constraints.are_overall(np.arange(len(values)))
        worse = np.maximum(np.where(slack < np.inf, values, -np.inf), other.values)
        nearer = np.minimum(slack, other.slack())
        return np.where(is_rate, values, worse), np.where(is_rate, slack, nearer)

    @property
    def achieved_eta(self) -> float:
        """The largest ratio of either output, minus 1."""
        return max(super().achieved_eta, self._of_probabilities.achieved_eta)
