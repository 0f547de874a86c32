"""A smooth stand-in for the bounds on decisions: the same bounds on a steep softmax.

At a fixed temperature a model could meet them by shrinking its scores, which blurs the softmax and
changes no decision. So the temperature is a share of the scores' standard deviation s(θ). With u
the distance from the θ that puts every score on the cut-off, a constraint whose gradient is J at a
fixed temperature then has the gradient J − (J · u) ∇s / s.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx.decisions._problem import LIFTED, DecisionProblem
from neutralcvx.problems import JointProblem, LogisticProblem
from neutralcvx.solvers import SCP

_LEAST_SPREAD = 1e-3
_NEARLY_MET = 1e-3


class Guide(NamedTuple):
    """Roughly a stand-in's optimum, and whether it meets the stand-in's constraints.

    `gradient` is that of the Lagrangian there, without those constraints.
    """

    theta: Array
    gradient: Array
    is_feasible: bool


def follow_stand_in(
    smooth: LogisticProblem, decisions: DecisionProblem, start: Array, sharpness: float
) -> Guide:
    """Briefly solve a `smooth` problem with the stand-in for some `decisions` added."""
    joint = JointProblem(smooth, _StandIn(decisions, start, sharpness))
    stop = SCP(tol=1e-6, max_iter=20).minimize(joint, start, lambda _: None)
    point = joint.at(stop.theta)
    if not point.values.max() <= _NEARLY_MET:  # the multipliers then only weigh the violation
        return Guide(stop.theta, np.zeros(len(start)), False)
    own = {i: value for i, value in stop.multipliers.items() if i >= len(smooth.constraints)}
    gradient = -np.fromiter(own.values(), float) @ point.jacobian(np.fromiter(own, int))
    return Guide(stop.theta, gradient, True)


class _StandIn:
    def __init__(self, problem: DecisionProblem, start: Array, sharpness: float) -> None:
        # A class that nobody gets has no ratios to bound. But constant decisions are to be left.
        point = problem.at(start)
        offsets = np.where((point.slack() < np.inf) | point.is_constant, 0.0, LIFTED)
        self._threshold = problem.threshold
        self._problem = problem.smooth.with_constraints(
            replace(problem.constraints, offsets=offsets)
        )
        self._sharpness, self._pivot = sharpness, problem.pivot()

    def at(self, theta: Array) -> "_StandInPoint":
        problem = self._problem
        variance, slope = problem.rows.exact.sum(_variance, problem.model.scores, theta)
        variance += _LEAST_SPREAD**2
        steep = problem.sharpened(self._sharpness * np.sqrt(variance), self._threshold)
        return _StandInPoint(steep.at(theta), theta - self._pivot, slope / variance)


class _StandInPoint:
    """A point at a fixed temperature, with the Jacobian of one that follows the scores."""

    def __init__(self, point: Any, distance: Array, growth: Array) -> None:
        self._point, self._distance, self._growth = point, distance, growth
        self.values, self.slack = point.values, point.slack
        self.working_set, self.costs = point.working_set, point.costs

    def jacobian(self, ids: Array) -> Array:
        fixed = self._point.jacobian(ids)
        return fixed - np.outer(fixed @ self._distance, self._growth)


def _variance(block: Block, scores: Any, theta: Array) -> tuple[float, Array]:
    """The mean variance of the scores, and half its gradient. The inputs are centred."""
    has_slope = np.arange(len(theta)) % scores.shape[1] < scores.shape[1] - 1
    z = scores.forward(theta * has_slope, design := block.design)
    cotangents = z * block.weight / len(z)
    return np.vdot(cotangents, z), scores.backward(theta, design, cotangents[None])[0] * has_slope
