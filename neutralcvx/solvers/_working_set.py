"""Constraint generation around a general optimiser."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from neutralcvx._curvature import DenseCurvature
from neutralcvx._typing import Array
from neutralcvx._validation import check_count, check_flag, check_number
from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.problems import Point, Problem, loss_curvature
from neutralcvx.solvers._base import Record, Solver, check_square_matrix, positive_multipliers
from neutralcvx.solvers._program import Program
from neutralcvx.solvers._result import Status, Stop

_WORKING_SET = 1024
_MAX_RESTARTS = 3


class Answer(NamedTuple):
    """An optimiser's answer to a `Program`.

    Attributes
    ----------
    x : array of shape (n_params,)
    success : bool
    n_iter : int
    message : str
    multipliers : array of shape (m,), optional
    """

    x: Array
    success: bool
    n_iter: int
    message: str = ""
    multipliers: Array | None = None


class WorkingSetSolver(Solver):
    """Runs an optimiser on the worst constraints, and adds more until its answer breaks none.

    A regression has a constraint for every row, and so is beyond any optimiser that is handed all
    of them. A new solver of this kind supplies `optimize`.

    Parameters
    ----------
    tol : float
    max_iter : int
        Over all working sets.
    precondition : bool
        Change the variables so that the loss's Hessian is the identity where each run starts.
    """

    def __init__(
        self, *, tol: float = 1e-9, max_iter: int = 5000, precondition: bool = False
    ) -> None:
        self.tol = tol
        self.max_iter = max_iter
        self.precondition = precondition

    @abstractmethod
    def optimize(self, program: Program, max_iter: int) -> Answer:
        """Solve `program` from `program.start`, calling `program.record` after each iteration."""

    def check(self, problem: Problem) -> None:
        """Raise an `InputError` if an option is wrong or the problem is beyond this solver."""
        super().check(problem)
        check_number("tol", self.tol, ends="()")
        check_count("max_iter", self.max_iter)
        check_flag("precondition", self.precondition)
        check_square_matrix(self, problem)

    def minimize(self, problem: Problem, start: Array, record: Record) -> Stop:
        """Search from `start`, and call `record(point)` after each iteration."""
        point, remaining, restarts, margin = problem.at(start), self.max_iter, 0, 1e-8
        ids = np.sort(point.working_set(_WORKING_SET))
        while True:
            basis = _whitening(point) if self.precondition else None
            program = Program(point, ids, record, basis=basis, margin=margin)
            answer = self.optimize(program, remaining)
            if np.isfinite(answer.x).all():
                point = program.at(answer.x)
            remaining -= max(answer.n_iter, 1)
            enlarged = np.union1d(ids, point.working_set(_WORKING_SET))
            restarts += len(enlarged) == len(ids) or not answer.success
            if answer.success and point.violation <= ACCEPTED_VIOLATION:
                found = np.zeros(len(ids)) if answer.multipliers is None else answer.multipliers
                return Stop(point.theta, Status.CONVERGED, positive_multipliers(ids, found))
            if remaining <= 0:
                return Stop(point.theta, Status.ITERATION_LIMIT)
            if restarts > _MAX_RESTARTS:
                return Stop(point.theta, Status.STALLED, details={"cause": answer.message})
            if answer.success and len(enlarged) == len(ids):
                margin /= 100  # the margin is a large ratio where a class is rarely given
            ids = enlarged


def _whitening(point: Point) -> Array:
    """The B with BᵀH B = I, for the very model H of the loss's Hessian that SCP starts with."""
    curvature: Any = loss_curvature(point, True)
    if not isinstance(curvature, DenseCurvature):  # a wide problem's is matrix-free
        curvature = Point.curvature(point, np.empty(0, dtype=int), np.empty(0))
    return curvature.whitening
