"""The trust region and the merit function, which accept steps and end the search."""

from collections import deque
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from neutralcvx._cones import solve_convex
from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.problems import Point
from neutralcvx.solvers._base import positive_multipliers
from neutralcvx.solvers._result import Status
from neutralcvx.solvers._scp._linearization import (
    MAX_PENALTY_WEIGHT,
    WORKING_SET,
    Hessians,
    Linearization,
)

FIRST_RADIUS = 2.0
"""Over a step of this length, f is nearly linear."""

UNUSED_SLACK = 1e-7
"""A slack up to this is the cone solver's rounding."""


class Proposal(NamedTuple):
    """A solved subproblem.

    Attributes
    ----------
    direction : array of shape (n_params,)
    multipliers : array of shape (n_constraints,)
    slack : float
        The violation t that the linearised constraints still have.
    model_change : float
        The change in the objective that the step should bring, to first order or better.
    decrement : float
        The Newton decrement, as ½ dᵀH d: about the objective's distance from a local optimum.
    cone_solver : str
    """

    direction: Array
    multipliers: Array
    slack: float
    model_change: float
    decrement: float
    cone_solver: str


class Merit:
    """objective + penalty · (largest constraint)₊."""

    def __init__(self) -> None:
        # At η = 0 the inequalities leave no interior, and without a margin rounding could make
        # their linearisation empty.
        self.penalty, self.margin = 0.0, 1e-9
        self._recent: deque[tuple[float, float]] = deque(maxlen=3)  # objectives and violations

    def expect(self, point: Point, proposal: Proposal) -> float:
        """Set the penalty for a step from `point`, and return the decrease that it promises."""
        self._recent.append((point.total_objective, self._excess(point)))
        total = proposal.multipliers.sum()
        # Any penalty above the multipliers' sum makes the step go downhill. If the slack is in
        # use, only the subproblem's own penalty weight does.
        uses_slack = proposal.slack > UNUSED_SLACK
        self.penalty = total if uses_slack else max(2 * total, total + self.penalty / 2)
        return self.penalty * (self._excess(point) - proposal.slack) - proposal.model_change

    def accepts(self, trial: Point, decrease: float) -> bool:
        """Whether the merit falls below that of the last few points, which spares good steps."""
        reference = max(objective + self.penalty * excess for objective, excess in self._recent)
        merit = trial.total_objective + self.penalty * self._excess(trial)
        return merit <= reference - 0.01 * max(decrease, 0.0) + 1e-13

    def _excess(self, point: Point) -> float:
        return max(float(point.values.max()) - self.margin, 0.0)


class TrustRegion:
    """Cuts each step to a radius, in the step's own measure of length, and tests its merit.

    Attributes
    ----------
    radius : float
    blocking : array of ids
        The constraints that the last step ran into, if it was rejected.
    """

    def __init__(self, step: Any, tol: float) -> None:
        self.radius, self.blocking, self.merit = FIRST_RADIUS, np.empty(0, dtype=int), Merit()
        self._length, self._tol = step.length, tol

    def enter(self, point: Point, cone_solvers: list[str]) -> Point:
        """The nearest point that meets the user's constraints. Being convex, they then stay met."""
        terms, theta = point.problem.user_terms, cp.Variable(len(point.theta))
        if terms is None or terms.allow(point.theta):
            return point
        distance = cp.Minimize(cp.sum_squares(theta - point.theta))
        solve_convex(cp.Problem(distance, terms.constraints(theta)), cone_solvers)
        return point.problem.at(theta.value)

    def advance(
        self, here: Linearization, subproblem: Any, proposal: Proposal, hessians: Hessians
    ) -> tuple[Point, dict[int, float], Status | None]:
        """The next point, its multipliers, and a status if it is the last."""
        fraction, point = self._search(here, subproblem, proposal)
        # A damped step is short for another reason: it leaves a gradient of μ d.
        left = hessians.damping * np.linalg.norm(proposal.direction)
        is_last, was_rough = max(proposal.decrement, 100 * left**2) <= self._tol, hessians.are_rough
        hessians.review(
            proposal.direction, proposal.decrement, fraction, was_rejected=len(self.blocking) > 0
        )
        # A step that was cut short says little about the multipliers at its end.
        share = 1.0 if is_last else fraction
        blend = (1 - share) * here.multipliers + share * proposal.multipliers
        multipliers = positive_multipliers(here.ids, blend * (blend > 1e-9 * blend.max()))
        if is_last and point.violation <= ACCEPTED_VIOLATION:
            return point, multipliers, Status.CONVERGED
        if is_last and point.values.max() < 2 * self.merit.margin:
            self.merit.margin /= 100  # the margin is a large ratio where a class is rarely given
        # At any penalty weight, no step then removes a tenth of the violation.
        is_capped = here.price == MAX_PENALTY_WEIGHT
        is_trapped = is_capped and proposal.slack > 0.9 * here.values.max() > 1e-7
        is_stuck = fraction == 0 and not (was_rough or is_last)
        return point, multipliers, Status.STALLED if is_trapped or is_stuck else None

    def _search(
        self, here: Linearization, subproblem: Any, proposal: Proposal
    ) -> tuple[float, Point]:
        """The fraction of the step that is accepted, and where it leads. Adapts the radius."""
        problem, theta, direction = here.point.problem, here.point.theta, proposal.direction
        decrease = self.merit.expect(here.point, proposal)
        length = self._length(problem, direction) if proposal.decrement > 1e-7 else 0.0
        # A subproblem that has the radius as a constraint may exceed it by rounding.
        fraction = 1.0 if length <= 1.001 * self.radius else self.radius / length
        trial = problem.at(theta + fraction * direction)
        if self.merit.accepts(trial, fraction * decrease):
            self.blocking = self.blocking[:0]
            self.radius *= 2 if 2 * length > self.radius else 1
            return fraction, trial

        self.blocking = trial.working_set(WORKING_SET)
        if fraction == 1:
            # The second-order correction: shift the constraints by what their linearisation missed.
            shifted = trial.constraints(here.ids) - self.merit.margin - here.jacobian @ direction
            trial = problem.at(theta + subproblem.solve(shifted).direction)
            if self.merit.accepts(trial, decrease):
                return fraction, trial

        for _ in range(16):
            fraction *= 0.4
            trial = problem.at(theta + fraction * direction)
            if self.merit.accepts(trial, fraction * decrease):
                break
        else:
            fraction, trial = 0.0, here.point
        self.radius = max(2 * fraction * (length or self._length(problem, direction)), 1e-3)
        return fraction, trial
