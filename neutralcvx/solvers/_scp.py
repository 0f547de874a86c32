"""Sequential convex programming."""

from collections import Counter, deque
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.base import clone

from neutralcvx._cones import ConeSolverError, solver_order
from neutralcvx._typing import Array
from neutralcvx._validation import check_choice, check_count, check_number
from neutralcvx.problems import Point, Problem
from neutralcvx.problems._base import ACCEPTED_VIOLATION, NO_IDS, NO_MULTIPLIERS
from neutralcvx.solvers._base import Callback, Record, Solver, positive_multipliers
from neutralcvx.solvers._full_step import (
    LOSS_MODELS,
    WORKING_SET,
    FullSubproblem,
    check_width,
    nearest_allowed,
)
from neutralcvx.solvers._reduced_step import ReducedSubproblem, Step
from neutralcvx.solvers._result import Result, Status, Stop

# At η = 0 the inequalities leave no interior, and rounding could make their linearisation empty.
_MARGIN = 1e-9
_MAX_PRICE = 1e6
_ROUGH_ITERATIONS = 14


class SCP(Solver):
    """Sequential convex programming: linearise f, solve a CVXPY problem for the step, repeat.

    A slack keeps every subproblem feasible. A step is cut to a trust region, and is accepted if
    it lowers the merit function, objective + penalty · (largest constraint)₊.

    Parameters
    ----------
    loss : {"quadratic", "exact"}
        "quadratic" models the loss by its gradient and the Lagrangian's Hessian. "exact" keeps it
        as cones, which is the textbook scheme and takes seconds a step on thousands of rows.
    cvxpy_solver : str, optional
        The cone solver; by default ECOS where it is installed. Clarabel takes over if it is
        absent or fails. `Result.details["cone_solvers"]` counts the steps that each one solved.
    tol : float
        Converged once a step d has ½ dᵀH d below this, and ends neutral. That is about the
        distance from the optimum, in the objective, before the step.
    max_iter : int
    """

    def __init__(
        self,
        *,
        loss: str = "quadratic",
        cvxpy_solver: str | None = None,
        tol: float = 1e-9,
        max_iter: int = 200,
    ) -> None:
        self.loss = loss
        self.cvxpy_solver = cvxpy_solver
        self.tol = tol
        self.max_iter = max_iter

    def check(self, problem: Problem) -> None:
        """Raise a ValueError if an option is wrong or the problem is beyond this solver."""
        check_choice("loss", self.loss, LOSS_MODELS)
        check_number("tol", self.tol, ends="()")
        check_count("max_iter", self.max_iter)
        if self.cvxpy_solver is not None:
            check_choice("cvxpy_solver", str(self.cvxpy_solver).upper(), cp.settings.SOLVERS)
        if problem.user_terms is not None:
            check_width(problem, self.loss)

    def solve(
        self, problem: Problem, start: Array | None = None, callback: Callback | None = None
    ) -> Result:
        """Solve the problem; see `Solver.solve`. Very many rows are started on a sample of them."""
        coarse = problem.coarse() if start is None and self.loss == "quadratic" else None
        if coarse is None:
            return super().solve(problem, start, callback)
        # A sample's optimum is about 1e-3 from the true one, so it needs no finer tolerance.
        first = clone(self).set_params(tol=1e-4).solve(coarse)
        search = partial(self._search, first.multipliers)
        return self._run(problem, first.theta, callback, search, first.seconds)

    def _resume(self, problem: Problem, start: Array, previous: Result) -> Result:
        """Solve from `start`, with the multipliers of a nearby problem's result."""
        return self._run(problem, start, None, partial(self._search, previous.multipliers))

    def minimize(self, problem: Problem, start: Array, record: Record) -> Stop:
        """Search from `start`, and call `record(point)` after each iteration."""
        return self._search({}, problem, start, record)

    def _search(
        self, multipliers: dict[int, float], problem: Problem, start: Array, record: Record
    ) -> Stop:
        search = _Search(self, problem.at(start), multipliers)
        details: dict[str, Any] = {}
        try:
            status = search.run(record)
        except ConeSolverError as error:
            status, details["cause"] = Status.SUBPROBLEM_FAILED, str(error)
        details["cone_solvers"] = dict(search.used)
        return Stop(search.point.theta, status, search.multipliers, details)


class _Search:
    """The state of one run."""

    def __init__(self, options: SCP, point: Point, multipliers: dict[int, float]) -> None:
        self.options, self.problem, self.point = options, point.problem, point
        self.multipliers = multipliers
        self.cone_solvers = solver_order(options.cvxpy_solver)
        self.used: Counter[str] = Counter()
        self.penalty = 2 * sum(multipliers.values())  # of a violation, in the merit function
        self.radius = 2.0
        self.is_rough = True
        self.curvature: Any = None
        self.energy = np.inf
        self.remembered = NO_IDS  # constraints that a rejected step ran into
        self.recent: deque[tuple[float, float]] = deque(maxlen=3)

    def run(self, record: Record) -> Status:
        terms = self.problem.user_terms
        if terms is not None and not terms.allow(self.point.theta):
            # They are convex, so once they hold, they hold along every step.
            self.point = self.problem.at(
                nearest_allowed(self.problem, self.point.theta, self.cone_solvers)
            )
        for iteration in range(self.options.max_iter):
            self.is_rough &= iteration < _ROUGH_ITERATIONS
            status = self.iterate()
            record(self.point)
            if status is not None:
                return status
        return Status.ITERATION_LIMIT

    def iterate(self) -> Status | None:
        """Take one step; return a status if it is the last."""
        point, tol = self.point, self.options.tol
        ids = np.unique(np.r_[point.working_set(WORKING_SET), self.active()[0], self.remembered])
        self.refresh_curvature()
        jacobian = point.jacobian(ids)
        subproblem = self.subproblem(ids, jacobian)
        price = min(max(10 * self.penalty, 10.0), _MAX_PRICE)
        step = self.solve(subproblem, point.constraints(ids), price)

        total, is_elastic = step.multipliers.sum(), step.slack > 1e-7
        # Any penalty above the multipliers' sum makes the step go downhill. If the slack is in
        # use, only the price that it was bought at does.
        self.penalty = total if is_elastic else max(2 * total, total + self.penalty / 2)
        self.recent.append((point.total_objective, _excess(point)))
        decrease = self.penalty * (_excess(point) - step.slack) - step.model_change
        # With the exact loss a step can be short only because the trust region is.
        is_last = step.energy <= tol and (self.curvature is not None or abs(decrease) <= tol)

        length = self.problem.step_length(step.direction) if step.energy > 1e-7 else 0.0
        fraction = self.radius / max(length, self.radius)
        trial = self.problem.at(point.theta + fraction * step.direction)
        self.remembered = NO_IDS
        if not self.accepts(trial, fraction * decrease):
            self.remembered = trial.working_set(WORKING_SET)
            corrected = (
                self.correct(subproblem, ids, jacobian, trial, price) if fraction == 1 else None
            )
            if corrected is not None and self.accepts(corrected, decrease):
                trial = corrected
            else:
                length = length or self.problem.step_length(step.direction)
                fraction, trial = self.backtrack(step, fraction, decrease)
                self.radius = max(2 * fraction * length, 1e-3)
                if trial is point and not (self.is_rough or is_last):
                    return Status.STALLED
                self.is_rough &= fraction > 0.2
        elif 2 * length > self.radius:
            self.radius *= 2

        # A step that was cut short says little about the multipliers at its end.
        blend = 1.0 if is_last else fraction
        before = np.array([self.multipliers.get(i, 0.0) for i in ids])
        after = before + blend * (step.multipliers - before)
        self.multipliers = positive_multipliers(ids, after * (after > 1e-9 * after.max()))
        if fraction < 1 or step.energy > min(1e-4, 0.03 * self.energy):
            self.curvature = None
        self.point, self.energy = trial, step.energy
        if is_last and trial.violation <= ACCEPTED_VIOLATION:
            return Status.CONVERGED
        return Status.STALLED if is_last and is_elastic and price == _MAX_PRICE else None

    def active(self) -> tuple[Array, Array]:
        if not self.multipliers:
            return NO_IDS, NO_MULTIPLIERS
        return np.array(list(self.multipliers)), np.array(list(self.multipliers.values()))

    def refresh_curvature(self) -> None:
        """Compute a Hessian, unless the last one still gives short and fast-shrinking steps."""
        if self.options.loss == "quadratic" and (self.curvature is None or not self.is_rough):
            self.curvature = self.point.curvature(*self.active(), rough=self.is_rough)

    def subproblem(self, ids: Array, jacobian: Array) -> ReducedSubproblem | FullSubproblem:
        if self.options.loss == "exact" or self.problem.user_terms is not None:
            return FullSubproblem(
                self.point, jacobian, self.curvature, self.radius, self.cone_solvers
            )
        estimate = np.array([self.multipliers.get(i, 0.0) for i in ids])
        return ReducedSubproblem(
            self.point.gradient, jacobian, self.curvature, estimate, self.cone_solvers
        )

    def solve(self, subproblem: Any, values: Array, price: float) -> Step:
        step = subproblem.solve(values - _MARGIN, price)
        self.used[step.cone_solver] += 1
        return step

    def accepts(self, trial: Point, decrease: float) -> bool:
        """Whether the merit falls below that of the last few points, which spares good steps."""
        reference = max(objective + self.penalty * excess for objective, excess in self.recent)
        merit = trial.total_objective + self.penalty * _excess(trial)
        return merit <= reference - 0.01 * max(decrease, 0.0) + 1e-13

    def correct(
        self, subproblem: Any, ids: Array, jacobian: Array, trial: Point, price: float
    ) -> Point:
        """Solve again, with the constraints shifted by what their linearisation missed."""
        shifted = trial.constraints(ids) - jacobian @ (trial.theta - self.point.theta)
        return self.problem.at(self.point.theta + self.solve(subproblem, shifted, price).direction)

    def backtrack(self, step: Step, fraction: float, decrease: float) -> tuple[float, Point]:
        for _ in range(16):
            fraction *= 0.4
            trial = self.problem.at(self.point.theta + fraction * step.direction)
            if self.accepts(trial, fraction * decrease):
                return fraction, trial
        return 0.0, self.point


def _excess(point: Point) -> float:
    return max(float(point.values.max()) - _MARGIN, 0.0)
