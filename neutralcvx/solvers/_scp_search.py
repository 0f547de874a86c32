"""SCP's iteration: propose a step, decide how much of it to take, and update the estimates."""

from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neutralcvx._cones import solver_order
from neutralcvx._typing import Array
from neutralcvx.problems import Point
from neutralcvx.problems._base import ACCEPTED_VIOLATION, NO_IDS, NO_MULTIPLIERS
from neutralcvx.problems._curvature import Curvature
from neutralcvx.solvers._base import Record, positive_multipliers
from neutralcvx.solvers._full_step import WORKING_SET, FullSubproblem, nearest_allowed
from neutralcvx.solvers._reduced_step import ReducedSubproblem, Step
from neutralcvx.solvers._result import Status

# At η = 0 the inequalities leave no interior, and rounding could make their linearisation empty.
_MARGIN = 1e-9
_MAX_PRICE = 1e6
_ROUGH_ITERATIONS = 14


class _Linearisation(NamedTuple):
    """The working set, its Jacobian, and a function from its constraints' values to a step."""

    ids: Array
    jacobian: Array
    solve: Callable[[Array], Step]


class Search:
    """The state of one run. The arguments are the start, its multipliers, and `SCP`'s options."""

    def __init__(
        self,
        point: Point,
        multipliers: dict[int, float],
        loss: str,
        cvxpy_solver: str | None,
        tol: float,
    ) -> None:
        self.problem, self.point, self.multipliers = point.problem, point, multipliers
        self.is_exact, self.tol = loss == "exact", tol
        self.cone_solvers = solver_order(cvxpy_solver)
        self.used: Counter[str] = Counter()
        self.penalty = 2 * sum(multipliers.values())  # of a violation, in the merit function
        self.radius = 2.0
        self.is_rough = True  # whether approximate Hessians still serve
        self.curvature: Curvature | None = None
        self.energy = np.inf  # of the last step
        self.remembered = NO_IDS  # constraints that a rejected step ran into
        self.recent: deque[tuple[float, float]] = deque(maxlen=3)  # objectives and violations

    def run(self, record: Record, max_iter: int) -> Status:
        """Iterate until there is a status."""
        terms = self.problem.user_terms
        if terms is not None and not terms.allow(self.point.theta):
            # They are convex, so once they hold, they hold along every step.
            self.point = self.problem.at(
                nearest_allowed(self.problem, self.point.theta, self.cone_solvers)
            )
        for iteration in range(max_iter):
            self.is_rough &= iteration < _ROUGH_ITERATIONS
            status = self._iterate()
            record(self.point)
            if status is not None:
                return status
        return Status.ITERATION_LIMIT

    def _iterate(self) -> Status | None:
        """Take one step; return a status if it is the last."""
        price = min(max(10 * self.penalty, 10.0), _MAX_PRICE)
        model = self._linearise(price)
        step = model.solve(self.point.constraints(model.ids))

        total, is_elastic = step.multipliers.sum(), step.slack > 1e-7
        # Any penalty above the multipliers' sum makes the step go downhill. If the slack is in
        # use, only the price that it was bought at does.
        self.penalty = total if is_elastic else max(2 * total, total + self.penalty / 2)
        decrease = self.penalty * (_excess(self.point) - step.slack) - step.model_change
        # With the exact loss a step can be short only because the trust region is.
        is_last = step.energy <= self.tol and (not self.is_exact or abs(decrease) <= self.tol)

        fraction, trial = self._advance(model, step, decrease)
        if fraction == 0 and not (self.is_rough or is_last):
            return Status.STALLED
        was_rejected = len(self.remembered) > 0
        self.is_rough &= not (was_rejected and fraction <= 0.2)
        # A step that was cut short says little about the multipliers at its end.
        self._blend_multipliers(model.ids, step.multipliers, 1.0 if is_last else fraction)
        # A Hessian is kept only while it gives short steps that shrink fast.
        if fraction < 1 or step.energy > min(1e-4, 0.03 * self.energy):
            self.curvature = None
        self.point, self.energy = trial, step.energy
        if is_last and trial.violation <= ACCEPTED_VIOLATION:
            return Status.CONVERGED
        return Status.STALLED if is_last and is_elastic and price == _MAX_PRICE else None

    def _linearise(self, price: float) -> _Linearisation:
        point, active, multipliers = self.point, NO_IDS, NO_MULTIPLIERS
        if self.multipliers:
            active, multipliers = map(np.array, zip(*self.multipliers.items(), strict=True))
        ids = np.unique(np.r_[point.working_set(WORKING_SET), active, self.remembered])
        if not self.is_exact and (self.curvature is None or not self.is_rough):
            self.curvature = point.curvature(active, multipliers, rough=self.is_rough)
        jacobian = point.jacobian(ids)

        subproblem: ReducedSubproblem | FullSubproblem
        if self.curvature is None or self.problem.user_terms is not None:
            subproblem = FullSubproblem(
                point, jacobian, self.curvature, self.radius, self.cone_solvers
            )
        else:
            subproblem = ReducedSubproblem(
                point.gradient, jacobian, self.curvature, self._estimate(ids), self.cone_solvers
            )

        def solve(values: Array) -> Step:
            step = subproblem.solve(values - _MARGIN, price)
            self.used[step.cone_solver] += 1
            return step

        return _Linearisation(ids, jacobian, solve)

    def _advance(self, model: _Linearisation, step: Step, decrease: float) -> tuple[float, Point]:
        """The fraction of the step that is accepted, and where it leads. Adapts the radius."""
        point, problem = self.point, self.problem
        self.recent.append((point.total_objective, _excess(point)))
        length = problem.step_length(step.direction) if step.energy > 1e-7 else 0.0
        fraction = self.radius / max(length, self.radius)
        trial = problem.at(point.theta + fraction * step.direction)
        if self._accepts(trial, fraction * decrease):
            self.remembered = NO_IDS
            self.radius *= 2 if 2 * length > self.radius else 1
            return fraction, trial

        self.remembered = trial.working_set(WORKING_SET)
        if fraction == 1:
            # The second-order correction: shift the constraints by what their linearisation missed.
            shifted = trial.constraints(model.ids) - model.jacobian @ step.direction
            trial = problem.at(point.theta + model.solve(shifted).direction)
            if self._accepts(trial, decrease):
                return fraction, trial

        fraction, trial = self._backtrack(step, fraction, decrease)
        self.radius = max(2 * fraction * (length or problem.step_length(step.direction)), 1e-3)
        return fraction, trial

    def _backtrack(self, step: Step, fraction: float, decrease: float) -> tuple[float, Point]:
        for _ in range(16):
            fraction *= 0.4
            trial = self.problem.at(self.point.theta + fraction * step.direction)
            if self._accepts(trial, fraction * decrease):
                return fraction, trial
        return 0.0, self.point

    def _accepts(self, trial: Point, decrease: float) -> bool:
        """Whether the merit falls below that of the last few points, which spares good steps."""
        reference = max(objective + self.penalty * excess for objective, excess in self.recent)
        merit = trial.total_objective + self.penalty * _excess(trial)
        return merit <= reference - 0.01 * max(decrease, 0.0) + 1e-13

    def _estimate(self, ids: Array) -> Array:
        return np.array([self.multipliers.get(i, 0.0) for i in ids])

    def _blend_multipliers(self, ids: Array, proposed: Array, share: float) -> None:
        before = self._estimate(ids)
        after = before + share * (proposed - before)
        self.multipliers = positive_multipliers(ids, after * (after > 1e-9 * after.max()))


def _excess(point: Point) -> float:
    return max(float(point.values.max()) - _MARGIN, 0.0)
