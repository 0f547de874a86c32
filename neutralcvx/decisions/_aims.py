"""What a fit with bounds on its decisions optimises: their accuracy, or the log-loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from neutralcvx._curvature import MAX_DENSE_PARAMS
from neutralcvx._typing import Array
from neutralcvx.decisions._near import Cost, LineSearches
from neutralcvx.decisions._problem import MANY_ROWS, DecisionProblem, shrink_towards
from neutralcvx.decisions._refit import refit
from neutralcvx.decisions._stand_in import Guide
from neutralcvx.problems import Problem

_LOSS_COST = 0.02  # of nearly equal decisions, those with the better probabilities are kept
_SHIFTED_ROUNDS = 3
_PINNING_ROWS = 100  # for each column: so many decisions leave little but the scores' scale free


class Aim(ABC):
    """The steps of a fit that depend on what it optimises.

    Parameters
    ----------
    problem : DecisionProblem
    unconstrained : array of shape (n_params,)
    solve : callable
        Gives the θ that the user's solver finds for a problem, from a start.

    Attributes
    ----------
    decisions : DecisionProblem
        With only the bounds on the decisions.
    smooth : LogisticProblem
        With only the others.
    small_loss : float
        A loss of `worth` that is not worth a further round.
    """

    small_loss: float

    def __init__(
        self,
        problem: DecisionProblem,
        unconstrained: Array,
        solve: Callable[[Problem, Array], Array],
    ) -> None:
        self.problem, self.decisions, self._solve = problem, problem.decisions_alone, solve
        self.smooth, self.unconstrained = problem.probabilities, unconstrained
        self.searches = LineSearches(self.decisions, unconstrained)

    @abstractmethod
    def worth(self, theta: Array) -> float:
        """What is maximised."""

    @abstractmethod
    def search(self, guide: Guide) -> Array:
        """A θ near a guide, which meets the bounds if the search succeeds."""

    def candidates(self, theta: Array) -> Iterator[Array]:
        """Any that need no guide."""
        return iter(())

    def is_useful(self, theta: Array) -> bool:
        """Whether θ beats the constant model, where that is allowed."""
        return self.problem.constraints.rate is not None or self.searches.advantage(theta) > 1e-12

    def give_up(self, start: Array) -> Array:
        """What is left if the search finds nothing."""
        return self.problem.smooth.constant()


class Accuracy(Aim):
    """The most expected accuracy, with bounds on the decisions alone."""

    small_loss = 0.005

    def worth(self, theta: Array) -> float:
        return self.searches.advantage(theta) - _LOSS_COST * self.problem.at(theta).objective

    def search(self, guide: Guide) -> Array:
        return self.problem.tempered(self.searches.search(guide.theta))

    def candidates(self, theta: Array) -> Iterator[Array]:
        """Search from θ, and then in turns with the problem on probabilities, `shifted` to agree.

        For two classes, a row adds log-loss + c σ(z − cut-off) to its Lagrangian. That is
        stationary on the cut-off where Pr(y = 1 | x) = threshold + c / 4. So the threshold moves in
        proportion to the row's cost, as it does in the most accurate neutral decisions. A sharper
        σ moves it by about √c, which has the lower log-loss but the lower accuracy too.
        """
        for turn in range(_SHIFTED_ROUNDS):
            theta = self._solve(self.problem.shifted(theta), theta) if turn else theta
            yield (theta := self.problem.tempered(self.searches.search(theta)))


class LogLoss(Aim):
    """The least objective, with bounds on the decisions and on the probabilities."""

    small_loss = 5e-4

    def worth(self, theta: Array) -> float:
        return -self.decisions.at(theta).total_objective

    def is_useful(self, theta: Array) -> bool:
        return super().is_useful(theta) and -self.worth(theta) <= self._ceiling

    @cached_property
    def _ceiling(self) -> float:
        return max(one.constant_objective for one in self.problem.outputs.values())

    def search(self, guide: Guide) -> Array:
        if self.smooth.rows.count > MANY_ROWS and guide.is_final(self.problem):
            return guide.theta
        terms, is_frozen, theta = self.smooth.user_terms, self.searches.is_frozen, guide.theta
        if has_penalty := terms is not None and terms.has_penalty:  # whose zeros should stay
            is_frozen[:-1] = np.abs(theta).reshape(-1, len(is_frozen)).max(axis=0)[:-1] < 1e-6
        found = self.searches.search(theta, Cost(guide.gradient, self.smooth))
        if not self.decisions.allows(found):
            return found
        # The search may have broken a bound on the probabilities, mostly by a hair.
        shrunk = self.problem.shrunk(found)
        rows = self.smooth.rows
        is_pinned = terms is None and rows.count > _PINNING_ROWS * len(is_frozen)
        at_most = self.worth(found if is_pinned else theta)  # of what a refit would find
        is_cheap = self.worth(shrunk) >= at_most - self.small_loss / 2
        if is_cheap and not has_penalty and self.problem.allows(shrunk):
            return shrunk
        if is_pinned and rows.compact is None and rows.count > 5 * _PINNING_ROWS * len(is_frozen):
            return self._best(shrunk, self.problem.shrunk(self.problem.tempered(found)))
        return self._best(shrunk, self._refitted(found, found))

    def give_up(self, start: Array) -> Array:
        """The best probabilities whose decisions are those of the constant model."""
        constant = self.problem.smooth.constant()
        shrunk = shrink_towards(constant, start, self.problem.violation)
        return self._best(constant, shrunk, self._refitted(constant, start))

    def _refitted(self, theta: Array, guess: Array) -> Array:
        if len(theta) > MAX_DENSE_PARAMS:  # each row's constraint would need a solve of its own
            return self.problem.shrunk(self.problem.tempered(theta))
        return refit(self.problem, theta, guess)

    def _best(self, *candidates: Array) -> Array:
        return max(filter(self.problem.allows, candidates), key=self.worth, default=candidates[0])
