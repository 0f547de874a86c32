"""The base of every solver: the history, and the guarantee of a neutral answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.exceptions import InputError
from neutralcvx.problems import Point, Problem, remembering
from neutralcvx.solvers._far_cells import FarRows
from neutralcvx.solvers._kkt import kkt_residual
from neutralcvx.solvers._result import (
    LEAST_GAIN,
    SAME_OPTIMUM,
    Iteration,
    Result,
    Status,
    Stop,
    rank,
)

Callback: TypeAlias = Callable[[Iteration, Array], bool | None]
Record: TypeAlias = Callable[[Point], None]

_MAX_SQUARE_MATRIX = 5000
_MAX_RESUMPTIONS = 8


class Solver(BaseEstimator, ABC):
    """The base of all solvers. A new one supplies `minimize`, and takes options in `__init__`."""

    @abstractmethod
    def minimize(self, problem: Problem, start: Array, record: Record) -> Stop:
        """Search from `start`, and call `record(point)` after each iteration."""

    def check(self, problem: Problem) -> None:
        """Raise an `InputError` if an option is wrong or the problem is beyond this solver."""
        if problem.user_terms is not None:
            raise InputError(
                f"{type(self).__name__} cannot take coef_constraints or coef_penalty. Use SCP.",
                "solver",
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
        log, ceiling = Log(callback), problem.constant_objective
        if problem.needs_constant:
            start = problem.constant()
        start = self.default_start(problem) if start is None else check_start(problem, start)
        # The objective changes with the square of the gradient, so a loose `tol` allows its root.
        tol = getattr(self, "tol", None)
        allowance = np.clip(10 * np.sqrt(tol if isinstance(tol, float) else 0), 1e-3, 0.1)
        try:
            log.record(problem.at(start))
            if problem.needs_constant:
                stop = Stop(start, Status.CONSTANT)
            else:
                stop = self._search(problem, start, log, allowance)
        except Interrupted:
            stop = Stop(log.latest, Status.INTERRUPTED)
        return _conclude(problem, stop, log, ceiling, allowance)

    def _search(self, problem: Problem, start: Array, log: "Log", allowance: float) -> Stop:
        """`minimize`, resumed for as long as that leads to a better point."""
        stop = self.minimize(problem, start, log.record)
        for _ in range(_MAX_RESUMPTIONS):
            for other in self._resumptions(problem, stop, log, allowance):
                if rank_of(problem, other) < rank_of(problem, stop) - LEAST_GAIN:
                    stop = other
                    break
            else:
                break
        return stop

    def _resumptions(
        self, problem: Problem, stop: Stop, log: "Log", allowance: float
    ) -> Iterator[Stop]:
        """Searches on each scale where the point is not stationary, and from a better iterate."""
        if not np.isfinite(stop.theta).all():
            return

        def record_whole(point: Any) -> None:
            log.record(point.whole)

        # The second set of views frees the far rows that the first holds, for another optimum.
        far = FarRows(problem, stop.theta)
        for view in chain(far.rescaled(allowance**2), far.rescaled()):
            if view.kkt_residual() > allowance / 100:
                rescaled = self.minimize(view, view.constant(), record_whole)
                n_own = len(problem.at(stop.theta).values)
                own = {i: value for i, value in rescaled.multipliers.items() if i < n_own}
                polished = self.minimize(problem, view.released(rescaled.theta), log.record)
                rescaled = replace(rescaled, theta=view.theta(rescaled.theta), multipliers=own)
                yield min(polished, rescaled, key=partial(rank_of, problem))
        if stop.status != Status.ITERATION_LIMIT and log.has_passed(problem.at(stop.theta), stop):
            yield self.minimize(problem, log.best, log.record)


def rank_of(problem: Problem, stop: Stop) -> float:
    """`rank` where a search has stopped; ∞ unless that point can be returned."""
    if not (np.isfinite(stop.theta).all() and _is_acceptable(point := problem.at(stop.theta))):
        return np.inf
    return rank(point.total_objective, stop.status == Status.CONVERGED)


def check_start(problem: Problem, start: Array) -> Array:
    """The start as an array, if it is a θ of the problem."""
    start = np.array(start, dtype=np.float64)
    if start.shape != (problem.n_params,) or not np.isfinite(start).all():
        raise InputError(
            f"start must be {problem.n_params} finite numbers; got shape {start.shape}.", "start"
        )
    return start


class Interrupted(Exception):
    """The callback asked for the search to end."""


class Log:
    """The history, the clock, and the best neutral point so far."""

    def __init__(self, callback: Callback | None) -> None:
        self.history: list[Iteration] = []
        self.best: Any = None
        self._best_objective, self._best_violation = np.inf, 0.0
        self._callback, self._began = callback, perf_counter()

    @property
    def seconds(self) -> float:
        """The time so far, without the callback's."""
        return perf_counter() - self._began

    def record(self, point: Point) -> None:
        """Enter a point, and raise `Interrupted` if the callback asks for that."""
        objective, violation = point.total_objective, point.violation
        self.latest = np.array(point.theta)
        self.history.append(Iteration(len(self.history), self.seconds, objective, violation))
        if objective < self._best_objective and _is_acceptable(point):
            self.best = self.latest
            self._best_objective, self._best_violation = objective, violation
        if self._callback is not None:
            paused = perf_counter()
            must_stop = self._callback(self.history[-1], self.latest)
            self._began += perf_counter() - paused
            if must_stop:
                raise Interrupted

    def has_passed(self, point: Point, stop: Stop) -> bool:
        """Whether a neutral iterate was better than a stop, by more than its violation is worth."""
        worth = 2 * sum(stop.multipliers.values()) * self._best_violation
        return point.total_objective > self._best_objective + worth + SAME_OPTIMUM


def _is_acceptable(point: Point) -> bool:
    terms = point.problem.user_terms
    is_neutral = np.isfinite(point.objective) and point.violation <= ACCEPTED_VIOLATION
    return is_neutral and (terms is None or terms.allow(point.theta))


def _conclude(problem: Problem, stop: Stop, log: Log, ceiling: float, allowance: float) -> Result:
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
    is_worse = point is not None and point.total_objective > ceiling + 1e-9
    if point is None or is_worse or log.has_passed(point, stop):
        rivals = [
            problem.constant(),
            log.best,
            None if own is None else problem.make_neutral(theta),
        ]
        points = [problem.at(rival) for rival in rivals if rival is not None]
        best = min(filter(_is_acceptable, points), key=lambda p: p.total_objective, default=None)
        if best is None:
            status, best = Status.NO_NEUTRAL_POINT, own or problem.at(log.latest)
        elif claims_optimum and (point is None or is_worse):
            status = Status.STALLED if point is None else Status.WORSE_THAN_CONSTANT
        point = best

    residual = np.nan
    if status != Status.CONSTANT:
        far = FarRows(problem, point.theta)
        rescaled = far.kkt_residual(allowance**2, stop.multipliers)
        residual = max(kkt_residual(point, stop.multipliers), rescaled)
        if status == Status.CONVERGED and residual > allowance:
            status = Status.STALLED
            cause = f"Its point is no optimum: the KKT residual is {residual:.1e}."
            if rescaled > allowance and far.columns is not None:
                cause = far.columns.remark("may hide a better point")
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
        raise InputError(
            f"{type(solver).__name__} keeps a square matrix, which would need "
            f"{8e-9 * problem.n_params**2:.1f} GB for {problem.n_params} parameters; its limit is "
            f"{_MAX_SQUARE_MATRIX}. Use SCP, which needs none.",
            "solver",
        )
