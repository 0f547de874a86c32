"""A smooth stand-in for the bounds on decisions: the same bounds on a steep softmax.

At a fixed temperature a model could meet them by shrinking its scores, which blurs the softmax and
changes no decision. So the temperature is a share of the scores' standard deviation s(θ). With u
the distance from the θ that puts every score on the cut-off, a constraint whose gradient is J at a
fixed temperature then has the gradient J − (J · u) ∇s / s.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx.constraints import Constraints
from neutralcvx.decisions._problem import LIFTED, DecisionProblem
from neutralcvx.problems import JointProblem, LogisticProblem, recall
from neutralcvx.solvers import SCP, DirectStep

BLUNT = 0.3
"""The highest temperature, as a share of the scores' deviation."""

SMALL_ROOM = 1e-4
"""A gain in the objective that is not worth a search."""

_LEAST_SPREAD = 1e-3
_NEARLY_MET, _FAR_MISS = 1e-3, 0.05
_CORRECTIONS = 4
_MARGINS = 5e-5, 3e-4  # which cover a corrected subsample's errors in probabilities and decisions


class Guide(NamedTuple):
    """Roughly a stand-in's optimum, and by how much it misses the stand-in's constraints.

    `gradient` is the objective's there, or with more than two classes the Lagrangian's without the
    stand-in. `multipliers` are the stand-in's, by id.
    """

    theta: Array
    gradient: Array
    multipliers: dict[int, float]
    miss: float

    @property
    def is_feasible(self) -> bool:
        """Whether the stand-in's constraints are nearly met."""
        return self.miss <= _NEARLY_MET

    def is_final(self, problem: DecisionProblem) -> bool:
        """Whether θ meets the real bounds, and going right up to them would gain little."""
        if not problem.allows(self.theta):
            return False
        values = problem.at(self.theta).values
        return sum(value * abs(values[i]) for i, value in self.multipliers.items()) < 2 * SMALL_ROOM


def follow_stand_in(problem: DecisionProblem, start: Array, *sharpnesses: float) -> Guide:
    """Briefly solve the problem with ever sharper stand-ins, or with very many rows a blunt one."""
    if (sample := problem.coarse()) is not None:
        return _follow_sample(problem, sample, start)
    for sharpness in sharpnesses:
        guide = _solve(problem.probabilities, _StandIn(problem, start, sharpness), start)
        start = guide.theta
        if guide.miss > _FAR_MISS:
            break
    return guide


def _follow_sample(problem: DecisionProblem, sample: DecisionProblem, theta: Array) -> Guide:
    """Solve on a subsample, corrected at each answer to the gradient and values of all rows.

    The corrections make up for a blunt stand-in, whose gradients have the least noise. That noise
    costs about (Σ λ)² n_params / n_rows. If this is much, the noise is measured at the first
    answer, and taken off the objective's gradient.
    """
    multipliers, noise = dict[int, float](), np.zeros(len(theta))
    for turn in range(_CORRECTIONS):
        own, stand_in = sample.probabilities, _StandIn(sample, theta, BLUNT)
        ids, weights = np.fromiter(multipliers, int), np.fromiter(multipliers.values(), float)
        if turn == 1 and weights.sum() ** 2 * len(theta) / own.rows.count > SMALL_ROOM:
            points = _StandIn(problem, theta, BLUNT).at(theta), stand_in.at(theta)
            noise = weights @ np.subtract(*(point.jacobian(ids) for point in points))
        decided, whole = problem.at(theta), problem.probabilities.at(theta)
        stand_in.shift(np.where(decided.slack() < np.inf, decided.values, LIFTED), theta)
        shifted = _shifted(own.constraints, whole.values - own.at(theta).values, _MARGINS[0])
        own = own.anchored(theta, whole.gradient + noise).with_constraints(shifted)
        theta, _, multipliers, _ = guide = _solve(own, stand_in, theta)
        if not guide.is_feasible or (turn and guide.is_final(problem)):
            break
    return guide


def _shifted(constraints: Constraints, errors: Array, margin: float) -> Constraints:
    """Constraints with further offsets, and a margin unless they are a selection rate's."""
    offsets = errors + margin * ~constraints.are_overall(np.arange(len(errors)))
    known = 0.0 if constraints.offsets is None else constraints.offsets
    return replace(constraints, offsets=known + offsets)


def _solve(smooth: LogisticProblem, stand_in: "_StandIn", start: Array) -> Guide:
    joint = JointProblem(smooth, stand_in, allowance=_NEARLY_MET / 4)
    # Among few rows, where the search on them ends depends much on where it begins.
    tol = 1e-6 if smooth.is_small else SMALL_ROOM * min(len(smooth.classes) - 1, 5)
    stop = SCP(step=DirectStep(), tol=tol, max_iter=20).minimize(joint, start, lambda _: None)
    point, n_smooth = joint.at(stop.theta), len(smooth.constraints)
    if not (miss := float(point.values.max())) <= _NEARLY_MET:
        # The multipliers then only weigh the violation.
        return Guide(stop.theta, np.zeros(len(start)), {}, miss)
    own = {i - n_smooth: value for i, value in stop.multipliers.items() if i >= n_smooth}
    # The constraints balance the objective, in which the user's terms have no gradient. A line
    # moves one class, so among several it could not follow the bounds on probabilities if their
    # room had a cost.
    first = 0 if len(smooth.classes) == 2 else n_smooth
    heeded = {i: value for i, value in stop.multipliers.items() if i >= first}
    gradient = -np.fromiter(heeded.values(), float) @ point.jacobian(np.fromiter(heeded, int))
    return Guide(stop.theta, gradient, own, miss)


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

    def shift(self, values: Array, theta: Array) -> None:
        """Give the constraints these values at θ, and a margin."""
        errors = values - self.at(theta).values
        constraints = _shifted(self._problem.constraints, errors, _MARGINS[1])
        self._problem = self._problem.with_constraints(constraints)

    def at(self, theta: Array) -> "_StandInPoint":
        problem, rows = self._problem, self._problem.rows
        parts = rows, problem.model.scores
        measure = partial(rows.exact.sum, _variance, problem.model.scores, theta)
        variance, slope = recall(parts, theta.tobytes(), measure)
        variance += _LEAST_SPREAD**2
        steep = problem.sharpened(self._sharpness * np.sqrt(variance), self._threshold)
        # Among several classes few rows lie near each boundary, and a sharp curvature is noise.
        blur = 1.0 if len(problem.classes) == 2 else BLUNT / self._sharpness
        return _StandInPoint(steep.at(theta), theta - self._pivot, slope / variance, blur)


class _StandInPoint:
    """A point at a fixed temperature, with the Jacobian of one that follows the scores.

    Its curvature is that of a temperature `blur` times as high.
    """

    def __init__(self, point: Any, distance: Array, growth: Array, blur: float) -> None:
        self._point, self._distance, self._growth, self._blur = point, distance, growth, blur
        self.values, self.slack = point.values, point.slack
        self.working_set = point.working_set

    def costs(self, ids: Array, multipliers: Array) -> list[Any]:
        terms = self._point.costs(ids, multipliers)
        return [(replace(f, temperature=f.temperature * self._blur), a) for f, a in terms]

    def jacobian(self, ids: Array) -> Array:
        fixed = self._point.jacobian(ids)
        return fixed - np.outer(fixed @ self._distance, self._growth)


def _variance(block: Block, scores: Any, theta: Array) -> tuple[float, Array]:
    """The mean variance of the scores, and half its gradient. The inputs are centred."""
    has_slope = np.arange(len(theta)) % scores.shape[1] < scores.shape[1] - 1
    z = scores.forward(theta * has_slope, design := block.design)
    cotangents = z * block.weight / len(z)
    return np.vdot(cotangents, z), scores.backward(theta, design, cotangents[None])[0] * has_slope
