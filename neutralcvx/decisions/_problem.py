"""Logistic regression with the bounds on its decisions, which are step functions of θ."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import logit

from neutralcvx._rows import Block, find_ties
from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION, TOLERANCE, Constraints, largest
from neutralcvx.models import Model
from neutralcvx.problems import LogisticProblem, largest_share

LIFTED = -1e3
"""As an offset, it keeps a constraint from ever binding."""

MANY_ROWS = 2**18
"""Among more, a pass is slow, and a search gains next to nothing from where single rows lie."""

_MOST_TIES = 8192
_CERTAIN = 30.0  # a lead in score


@dataclass(frozen=True, eq=False)
class DecisionProblem:
    """The bounds of a `smooth` problem, with each row's one-hot decision in the place of f.

    Such constraints have no derivatives, so this is a problem for a search and not for a solver.

    Attributes
    ----------
    smooth : LogisticProblem
    threshold : float
        With two classes, the second is chosen where its probability exceeds this.
    bounds_probabilities : bool
        Whether the bounds, but for a selection rate, hold for the probabilities too.
    """

    smooth: LogisticProblem
    threshold: float = 0.5
    bounds_probabilities: bool = False

    @property
    def constraints(self) -> Constraints:
        """The constraints on the decisions."""
        return self.smooth.constraints

    @cached_property
    def decisions(self) -> LogisticProblem:
        """The problem whose points evaluate the decisions."""
        return self.smooth.decided(self.threshold)

    @cached_property
    def probabilities(self) -> LogisticProblem:
        """The problem with only the bounds on the probabilities, if there are any."""
        own = self.constraints
        unwanted = [own.rate] if self.bounds_probabilities else own.stated
        return self.smooth.with_constraints(own.without(*unwanted))

    @property
    def outputs(self) -> dict[str, LogisticProblem]:
        """The problem of each output that is bounded."""
        first = {"probabilities": self.probabilities} if self.bounds_probabilities else {}
        return first | {"decisions": self.decisions}

    @property
    def decisions_alone(self) -> Self:
        """The problem without any bounds on the probabilities."""
        return replace(self, bounds_probabilities=False)

    def with_constraints(self, constraints: Constraints) -> Self:
        """A problem with other constraints on the same indicators."""
        return replace(self, smooth=self.smooth.with_constraints(constraints))

    def coarse(self) -> Self | None:
        """The problem on a subsample, if there is one and the rows are very many."""
        sample = self.smooth.coarse() if self.smooth.rows.count > MANY_ROWS else None
        return None if sample is None else replace(self, smooth=sample)

    def allowing_for_ties(self) -> Self:
        """The problem whose selection rate may be missed by the heaviest set of identical rows."""
        if self.constraints.rate is None:
            return self
        rows = self.smooth.rows
        way = np.random.default_rng(0).normal(size=(1, len(rows.scaling.scale) + 1))
        (ties,) = rows.exact.sum(_heavy_ties, way)
        return self.with_constraints(replace(self.constraints, leeway=float(ties.weights.max())))

    def at(self, theta: Array) -> Any:
        """Evaluate the decisions at θ."""
        return self.decisions.at(theta)

    def violation(self, theta: Array) -> float:
        """How far the worst constraint on any output lies beyond its bound."""
        # The decisions come first, since their pass serves the probabilities too.
        return max(one.at(theta).violation for one in reversed(self.outputs.values()))

    def allows(self, theta: Array) -> bool:
        """Whether θ meets the bounds and the user's constraints."""
        terms = self.smooth.user_terms
        return (terms is None or terms.allow(theta)) and self.violation(theta) <= 0.9 * TOLERANCE

    def pivot(self) -> Array:
        """The θ with every score on the cut-off. Scaling around it changes no decision."""
        n_scores = len(self.constraints.classes) - 1
        return self.smooth.model.scores.constant(np.full(n_scores, logit(self.threshold)))

    def tempered(self, theta: Array) -> Array:
        """θ scaled around the `pivot` to the lowest objective."""
        pivot, terms = self.pivot(), self.smooth.user_terms
        best = minimize_scalar(
            lambda power: self.at(pivot + np.exp(power) * (theta - pivot)).total_objective,
            bounds=(-4, 4),
            options={"xatol": 0.02},
        )
        tempered = pivot + np.exp(best.x) * (theta - pivot)
        return theta if terms is not None and terms.strays(tempered, theta) else tempered

    def shrunk(self, theta: Array) -> Array:
        """θ shrunk towards the `pivot` until its probabilities meet their bounds."""
        return shrink_towards(self.pivot(), theta, lambda x: self.probabilities.at(x).violation)

    def shifted(self, theta: Array) -> LogisticProblem:
        """A smooth problem, with each constraint shifted to the worst output's value at θ."""
        actual = self.at(theta)
        values = np.where(actual.slack() < np.inf, actual.values, -np.inf)
        if self.bounds_probabilities:
            is_rate = self.constraints.are_overall(np.arange(len(values)))
            values = np.where(is_rate, values, np.maximum(values, self.smooth.at(theta).values))
        steep = self.smooth.sharpened(1.0, self.threshold)
        # A class that nobody gets has no ratios to bound.
        offsets = np.where(values > -np.inf, values - steep.at(theta).values, LIFTED)
        return steep.with_constraints(replace(self.constraints, offsets=offsets))

    def pulled_in(self, theta: Array) -> Self | None:
        """The problem with far cells clipped to where θ is still certain of their rows, if any are.

        A search on decisions takes its steps from the scores' spread, which such a cell would set.
        """
        rows, slopes = self.smooth.rows, np.abs(self.smooth.coefficients(theta)[0]).max(axis=0)
        is_far = slopes * np.sqrt(rows.scaling.variance) > _CERTAIN
        if not is_far.any():
            return None
        sums, share = rows.all.sum(_uncertain_rows, self.smooth.model, theta)
        if not share:
            return None
        reach = np.divide(_CERTAIN, slopes, out=np.full(len(slopes), np.inf), where=is_far)
        limits = sums / share - reach, sums / share + reach
        return replace(self, smooth=self.smooth.with_changed_inputs(_clipped, *limits))


def shrink_towards(centre: Array, theta: Array, violation: Any) -> Array:
    """The point furthest from a neutral `centre` towards θ, at which `violation` is negligible."""
    if violation(theta) <= ACCEPTED_VIOLATION:
        return theta
    way = theta - centre
    return centre + largest_share(lambda share: violation(centre + share * way)) * way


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


class _Ties:
    """The heaviest sets of identical rows, by a key (1, n) for each. `+` merges two lists."""

    def __init__(self, keys: Array, weights: Array) -> None:
        first, places = find_ties(keys)
        heavy = largest(totals := np.bincount(places, weights), _MOST_TIES)
        self.keys, self.weights = keys[:, first[heavy]], totals[heavy]

    def __add__(self, other: "_Ties") -> "_Ties":
        return _Ties(np.hstack([self.keys, other.keys]), np.append(self.weights, other.weights))


def _heavy_ties(block: Block, way: Array) -> tuple[_Ties]:
    return (_Ties(block.design.dot(way), block.weight),)
