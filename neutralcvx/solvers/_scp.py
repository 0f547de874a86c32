"""Sequential convex programming."""

from functools import partial
from typing import Any

import cvxpy as cp
from sklearn.base import clone

from neutralcvx._cones import ConeSolverError
from neutralcvx._typing import Array
from neutralcvx._validation import check_choice, check_count, check_number
from neutralcvx.problems import Problem
from neutralcvx.solvers._base import Callback, Record, Solver
from neutralcvx.solvers._full_step import (
    LOSS_MODELS,
    check_width,
)
from neutralcvx.solvers._result import Result, Status, Stop
from neutralcvx.solvers._scp_search import Search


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
        search = Search(problem.at(start), multipliers, self.loss, self.cvxpy_solver, self.tol)
        details: dict[str, Any] = {}
        try:
            status = search.run(record, self.max_iter)
        except ConeSolverError as error:
            status, details["cause"] = Status.SUBPROBLEM_FAILED, str(error)
        details["cone_solvers"] = dict(search.used)
        return Stop(search.point.theta, status, search.multipliers, details)
