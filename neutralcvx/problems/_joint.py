"""A classifier's problem with the constraints of a second one on the same θ."""

from functools import cached_property
from typing import Any

import numpy as np

from neutralcvx._curvature import MAX_DENSE_PARAMS
from neutralcvx._typing import Array
from neutralcvx.constraints import largest
from neutralcvx.problems._classifier import ClassifierProblem
from neutralcvx.problems._classifier_point import ClassifierPoint, LagrangianTerms


class JointProblem(ClassifierProblem):
    """A problem whose constraints are followed by `further` ones.

    Those are another problem's on the same rows, or `LinearConstraints`. A solver may stop where
    they are broken by no more than the `allowance`.
    """

    def __init__(self, own: ClassifierProblem, further: Any, allowance: float = 0.0) -> None:
        super().__init__(own.rows, own.model, own.constraints, own.C, own.user_terms)
        self.further, self.allowance = further, allowance

    def at(self, theta: Array) -> "JointPoint":
        """Evaluate both sets of constraints at θ."""
        return JointPoint(self, np.array(theta))

    @property
    def has_dear_hessian(self) -> bool:
        """Unless the problem is small: both sets are evaluated in one pass."""
        return not self.is_small and self.n_params <= MAX_DENSE_PARAMS

    def coarse(self) -> None:
        """None, since the further constraints have no sample."""


class JointPoint(ClassifierPoint):
    """Both sets of constraints at one θ."""

    def __init__(self, problem: JointProblem, theta: Array) -> None:
        super().__init__(problem, theta)
        self._further = problem.further.at(theta)  # first, since its pass may serve both

    @cached_property
    def _measured(self) -> tuple[Array, Array]:
        values, slack = self._constraints.measure(self._sums.rates)
        return np.append(values, self._further.values), np.append(slack, self._further.slack())

    @property
    def violation(self) -> float:
        """How far the worst constraint lies beyond its bound and the problem's `allowance`."""
        return max(super().violation - self.problem.allowance, 0.0)

    def working_set(self, size: int) -> Array:
        """The worst of each set's own working set."""
        n_own = len(self._constraints)
        own = self._constraints.working_set(self.values[:n_own], size)
        pool = np.append(own, n_own + self._further.working_set(size))
        return pool[largest(self.values[pool], size)]

    def jacobian(self, ids: Array) -> Array:
        """The gradients of the given constraints."""
        is_own, jacobian = ids < len(self._constraints), np.empty((len(ids), len(self.theta)))
        jacobian[is_own] = super().jacobian(ids[is_own])
        jacobian[~is_own] = self._further.jacobian(ids[~is_own] - len(self._constraints))
        return jacobian

    def costs(self, ids: Array, multipliers: Array) -> LagrangianTerms:
        """The terms of both sets in the Lagrangian."""
        is_own = ids < len(self._constraints)
        further = self._further.costs(ids[~is_own] - len(self._constraints), multipliers[~is_own])
        return super().costs(ids[is_own], multipliers[is_own]) + further


class LinearConstraints:
    """matrix @ θ ≤ limits, for arrays of shape (m, n_params) and (m,)."""

    def __init__(self, matrix: Array, limits: Array) -> None:
        self.matrix, self.limits = matrix, limits

    def at(self, theta: Array) -> "_LinearPoint":
        """Evaluate them."""
        return _LinearPoint(self.matrix, self.matrix @ theta - self.limits)


class _LinearPoint:
    def __init__(self, matrix: Array, values: Array) -> None:
        self._matrix, self.values = matrix, values

    def slack(self) -> Array:
        return -self.values

    def working_set(self, size: int) -> Array:
        return largest(self.values, size)

    def jacobian(self, ids: Array) -> Array:
        return self._matrix[ids]

    def costs(self, ids: Array, multipliers: Array) -> LagrangianTerms:
        return []
