"""The interface between models and solvers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np

from neutralcvx._curvature import Curvature, DenseCurvature
from neutralcvx._newton import Minimum, differentiate, minimise
from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.constraints import ACCEPTED_VIOLATION, largest
from neutralcvx.problems._passes import count_evaluation, count_hessian

SMALL = 20_000
"""Up to so many rows × parameters, an iteration costs little more than its CVXPY problem."""

NO_IDS = np.empty(0, dtype=int)
NO_MULTIPLIERS = np.empty(0)


class Point(ABC):
    """A problem evaluated at one θ.

    A new kind supplies `jacobian` and the attributes below, as values or properties.

    Attributes
    ----------
    objective : float
        The mean loss plus the smooth penalty.
    gradient : array of shape (n_params,)
    achieved_eta : float
        The largest ratio, minus 1.
    values : array of shape (n_constraints,)
        Every constraint: at most 0 if it is met, and roughly on a ratio's scale. A constraint's id
        is its position here, and is the same at every θ.
    """

    objective: Any
    gradient: Any
    achieved_eta: Any
    values: Any

    def __init__(self, problem: Any, theta: Array) -> None:
        self.problem, self.theta = problem, theta
        count_evaluation(self)

    @abstractmethod
    def jacobian(self, ids: Array) -> Array:
        """The gradients of the given constraints, of shape (len(ids), n_params)."""

    def hessian(self, ids: Array, multipliers: Array) -> Array:
        """∇²(objective + multipliers · constraints(ids)); by default from 2 n_params gradients."""

        def gradient(theta: Array) -> Array:
            near = self.problem.at(theta)
            return near.gradient + (multipliers @ near.jacobian(ids) if len(ids) else 0)

        return differentiate(gradient, self.theta)

    @property
    def violation(self) -> float:
        """How far the worst ratio lies beyond its bound; 0 if none does."""
        return max(self.achieved_eta - self.problem.eta, 0.0)

    @cached_property
    def total_objective(self) -> float:
        """The objective plus the user's own penalty, if there is one."""
        terms = self.problem.user_terms
        return self.objective + (terms.penalty_at(self.theta) if terms else 0.0)

    def constraints(self, ids: Array) -> Array:
        """The values of the given constraints."""
        return self.values[ids]

    def working_set(self, size: int) -> Array:
        """The ids of at most `size` constraints that a step should heed, the worst included."""
        return largest(self.values, size)

    def curvature(self, ids: Array, multipliers: Array, *, rough: bool = False) -> Curvature:
        """A positive definite model of `hessian`. If `rough`, speed counts more than accuracy."""
        count_hessian(self)
        return DenseCurvature(
            self.hessian(ids, multipliers),
            loss_hessian=lambda: self.hessian(NO_IDS, NO_MULTIPLIERS),
            normals=lambda: self.jacobian(ids),
        )


def loss_curvature(point: Point, rough: bool) -> Curvature:
    """A positive definite model of the objective's own Hessian."""
    return point.curvature(NO_IDS, NO_MULTIPLIERS, rough=rough)


class Problem(ABC):
    """Minimise a smooth objective over θ, subject to η-neutrality.

    A new kind sets `eta` and `n_params`, and supplies `constant` and `at`. Solvers work best if
    θ is scaled so that a unit step changes the predictions by about one unit.

    Attributes
    ----------
    eta : float
    n_params : int
    user_terms : UserTerms or None
        The user's convex constraints and penalty on the coefficients.
    """

    eta: float
    n_params: int
    user_terms: Any = None

    @abstractmethod
    def constant(self) -> Array:
        """The best θ whose predictions ignore the inputs. It is neutral at every η."""

    @abstractmethod
    def at(self, theta: Array) -> Point:
        """Evaluate the problem at θ, of shape (n_params,)."""

    @property
    def needs_constant(self) -> bool:
        """Whether the answer is the constant model, without any search."""
        return False

    @property
    def is_small(self) -> bool:
        """Whether solving it a few more times costs little."""
        return False

    @property
    def has_dear_hessian(self) -> bool:
        """Whether a Hessian costs several evaluations, so that SCP should rather update one."""
        return False

    @property
    def constant_objective(self) -> float:
        """The objective that no answer may exceed; infinite if other bounds forbid that model."""
        terms = self.user_terms
        if terms is None:
            return self._constant_loss()
        is_allowed = terms.allow(self.constant())
        return self._constant_loss() + terms.penalty_at(self.constant()) if is_allowed else np.inf

    def _constant_loss(self) -> float:
        point = self.at(self.constant())
        return point.objective if point.violation <= ACCEPTED_VIOLATION else np.inf

    def start(self) -> Array:
        """A neutral θ from which to start."""
        return self.constant()

    def coarse(self) -> "Problem | None":
        """A far cheaper problem with nearly the same optimum, if there is one, to start from."""
        return None

    def penalised(self) -> "Problem | None":
        """The problem with a firm ridge penalty, if it has a weaker one."""
        return None

    def random_start(self, generator: np.random.Generator) -> Array:
        """A θ in a random direction from the constant model, at a `step_length` of 0.5 to 4."""
        direction = generator.normal(size=self.n_params)
        length = 0.5 * 8 ** generator.random()
        return self.constant() + direction * length / max(self.step_length(direction), 1e-3)

    def step_length(self, step: Array) -> float:
        """How much a step in θ changes the predictions. One of 2 or less can be trusted."""
        return float(np.linalg.norm(step))

    def cvxpy_loss(self, theta: cp.Expression) -> cp.Expression:
        """The objective as a CVXPY expression. Optional: only SCP's exact loss needs it."""
        raise ValueError(
            f"{type(self).__name__} does not give its loss in CVXPY; use the quadratic loss model."
        )

    def cvxpy_objective(self, theta: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        """`cvxpy_loss`, perhaps in helper variables, and the equalities that define them."""
        return self.cvxpy_loss(theta), []

    def with_eta(self, eta: float) -> Self:
        """The same problem with another η. The data are shared."""
        other = copy(self)
        other.eta = check_number("eta", eta, ends="[]")
        return other

    def unconstrained_fit(self) -> Array:
        """The θ that minimises the objective alone, by Newton's method with backtracking."""
        return unconstrained_minimum(self).point.theta

    def make_neutral(self, theta: Array) -> Array:
        """Shrink θ towards the constant model until it is neutral."""
        if self.at(theta).violation <= ACCEPTED_VIOLATION:
            return theta
        share = largest_share(lambda share: self.at(self.shrunk(theta, share)).violation)
        return self.shrunk(theta, share)

    def shrunk(self, theta: Array, share: float) -> Array:
        """The θ that keeps a share of its distance from the constant model."""
        constant = self.constant()
        return constant + share * (theta - constant)


def largest_share(violation: Callable[[float], float]) -> float:
    """Bisect between a share of 0, which is neutral, and one of 1, which is not."""
    neutral, too_far = 0.0, 1.0
    while too_far - neutral > 1e-3 * neutral + 1e-4:
        middle = (neutral + too_far) / 2
        if violation(middle) <= ACCEPTED_VIOLATION:
            neutral = middle
        else:
            too_far = middle
    return neutral


def roughly_unconstrained(problem: Problem, near: Array) -> Array:
    """A θ whose objective is within about 0.001 of the least, from one `near` it."""
    problem = problem.coarse() or problem
    return minimise(problem.at(near), problem.at, loss_curvature, tol=2e-3).point.theta


def unconstrained_minimum(problem: Problem) -> Minimum:
    """Newton's method on the objective alone."""
    coarse = problem.coarse()
    start = problem.constant() if coarse is None else coarse.unconstrained_fit()
    return minimise(problem.at(start), problem.at, loss_curvature, tol=1e-12)
