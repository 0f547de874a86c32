"""What every solver shares: the history, and the guarantee of a neutral answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from time import perf_counter
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.problems import Point, Problem, remembering
from neutralcvx.solvers._kkt import kkt_residual
from neutralcvx.solvers._result import Iteration, Result, Status, Stop

Callback: TypeAlias = Callable[[Iteration, Array], bool | None]
Record: TypeAlias = Callable[[Point], None]

_MAX_SQUARE_MATRIX = 5000


class Solver(BaseEstimator, ABC):
    """The base of all solvers. A new one supplies `minimize`, and takes options in `__init__`."""

    @abstractmethod
    def minimize(self, problem: Problem, start: Array, record: Record) -> Stop:
        """Search from `start`, and call `record(point)` after each iteration."""

    def check(self, problem: Problem) -> None:
        """Raise a ValueError if an option is wrong or the problem is beyond this solver."""
        if problem.user_terms is not None:
            raise ValueError(
                f"{type(self).__name__} cannot take coef_constraints or coef_penalty. Use SCP."
            )

    def default_start(self, problem: Problem) -> Array:
        """Where the search begins unless the caller says otherwise."""
        return problem.start()

    @remembering()
    def solve(
        self, problem: Problem, start: Array | None = None, callback: Callback | None = None
    ) -> Result:
        """Solve the problem.

        Parameters
        ----------
        problem : Problem
        start : array of shape (n_params,), optional
        callback : callable, optional
            Called as `callback(iteration, theta)` at the start and after each iteration, with the
            clock stopped. If it returns True, the search ends.

        Returns
        -------
        Result
        """
        self.check(problem)
        log, ceiling = _Log(callback), problem.constant_objective
        if problem.needs_constant:
            start = problem.constant()
        start = self.default_start(problem) if start is None else _check_start(problem, start)
        try:
            log.record(problem.at(start))
            if problem.needs_constant:
                stop = Stop(start, Status.CONSTANT)
            else:
                stop = self.minimize(problem, start, log.record)
        except _Interrupted:
            stop = Stop(log.latest, Status.INTERRUPTED)
        # The objective changes with the square of the gradient, so a loose `tol` allows its root.
        tol = getattr(self, "tol", None)
        allowance = np.clip(10 * np.sqrt(tol if isinstance(tol, float) else 0), 1e-3, 0.1)
        return _conclude(problem, stop, log, ceiling, allowance)


def _check_start(problem: Problem, start: Array) -> Array:
    start = np.array(start, dtype=np.float64)
    if start.shape != (problem.n_params,) or not np.isfinite(start).all():
        raise ValueError(
            f"start must be {problem.n_params} finite numbers; got shape {start.shape}."
        )
    return start


class _Interrupted(Exception):
    """The callback asked for the search to end."""


class _Log:
    """The history, the clock, and the best neutral point so far."""

    def __init__(self, callback: Callback | None) -> None:
        self.history: list[Iteration] = []
        self.best: Array | None = None
        self._best_objective = np.inf
        self._callback, self._began = callback, perf_counter()

    @property
    def seconds(self) -> float:
        return perf_counter() - self._began

    def record(self, point: Point) -> None:
        objective, violation = point.total_objective, point.violation
        self.latest = np.array(point.theta)
        self.history.append(Iteration(len(self.history), self.seconds, objective, violation))
        if objective < self._best_objective and _is_acceptable(point):
            self.best, self._best_objective = self.latest, objective
        if self._callback is not None:
            paused = perf_counter()
            must_stop = self._callback(self.history[-1], self.latest)
            self._began += perf_counter() - paused
            if must_stop:
                raise _Interrupted


def _is_acceptable(point: Point) -> bool:
    terms = point.problem.user_terms
    is_neutral = np.isfinite(point.objective) and point.violation <= ACCEPTED_VIOLATION
    return is_neutral and (terms is None or terms.allow(point.theta))


def _conclude(problem: Problem, stop: Stop, log: _Log, ceiling: float, allowance: float) -> Result:
    """Check the solver's point, and replace it if it is not neutral or not good enough."""
    theta, details = np.array(stop.theta, dtype=np.float64), stop.details
    if stop.status in list(Status):
        status = Status(stop.status)
    else:  # the point is then judged on its merits
        status = Status.CONVERGED
        details = {"cause": f"Its own status was {stop.status!r}."} | details
    own = problem.at(theta) if np.isfinite(theta).all() else None
    point = own if own is not None and _is_acceptable(own) else None
    claims_optimum = status == Status.CONVERGED

    # The slack spares an optimum that is the constant model itself, up to rounding.
    if point is None or point.total_objective > ceiling + 1e-9:
        rivals = [
            problem.constant(),
            log.best,
            None if own is None else problem.make_neutral(theta),
        ]
        points = [problem.at(rival) for rival in rivals if rival is not None]
        best = min(filter(_is_acceptable, points), key=lambda p: p.total_objective, default=None)
        if best is None:
            status, best = Status.NO_NEUTRAL_POINT, own or problem.at(log.latest)
        elif claims_optimum:
            status = Status.STALLED if point is None else Status.WORSE_THAN_CONSTANT
        point = best

    has_conditions = problem.is_smooth and status != Status.CONSTANT
    residual = kkt_residual(point, stop.multipliers) if has_conditions else np.nan
    if status == Status.CONVERGED and residual > allowance:
        status = Status.STALLED
        cause = f"Its point is no optimum: the KKT residual is {residual:.1e}."
        details = details | {"cause": f"{details.get('cause', '')} {cause}".strip()}
    is_repaired = not np.array_equal(point.theta, theta)
    return Result(
        theta=np.array(point.theta),
        status=status,
        objective=point.total_objective,
        eta=point.achieved_eta,
        violation=point.violation,
        multipliers={} if is_repaired else stop.multipliers,
        history=log.history,
        seconds=log.seconds,
        original_theta=theta if is_repaired else None,
        details=details,
        kkt_residual=residual,
    )


def positive_multipliers(ids: Array, multipliers: Array) -> dict[int, float]:
    """Multipliers as a `Result` holds them."""
    return {int(i): float(value) for i, value in zip(ids, multipliers, strict=True) if value > 0}


def check_square_matrix(solver: Solver, problem: Problem) -> None:
    """Refuse a problem that is too wide for a solver that keeps a dense square matrix."""
    if problem.n_params > _MAX_SQUARE_MATRIX:
        raise ValueError(
            f"{type(solver).__name__} keeps a square matrix, which would need "
            f"{8e-9 * problem.n_params**2:.1f} GB for {problem.n_params} parameters; its limit is "
            f"{_MAX_SQUARE_MATRIX}. Use SCP, which needs none."
        )
