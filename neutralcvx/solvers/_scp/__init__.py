"""Sequential convex programming."""

from collections import Counter
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from neutralcvx._cones import ConeSolverError, check_cone_solver, solver_order
from neutralcvx._typing import Array
from neutralcvx._validation import check_count, check_number
from neutralcvx.problems import Problem
from neutralcvx.solvers._base import Callback, Log, Record, Solver, rank_of
from neutralcvx.solvers._result import SAME_OPTIMUM, Result, Status, Stop
from neutralcvx.solvers._scp._linearization import Hessians, Linearization, check_width
from neutralcvx.solvers._scp._region import TrustRegion
from neutralcvx.solvers._scp._restarts import improve
from neutralcvx.solvers._scp._steps import Step, choose_step


class SCP(Solver):
    """Sequential convex programming: linearise f, solve a CVXPY problem for the step, repeat.

    A slack keeps every subproblem feasible. A step is cut to a trust region, and is accepted if
    it lowers the merit function, objective + penalty · (largest constraint)₊.

    Parameters
    ----------
    loss : {"quadratic", "exact"}
        "quadratic" models the loss by its gradient and the Lagrangian's Hessian. "exact" keeps it
        as cones, which is the textbook scheme and takes seconds a step on thousands of rows.
    step : Step, optional
        A subproblem of your own, in the place of those two.
    cvxpy_solver : str, optional
        The cone solver; by default ECOS where it is installed. Clarabel takes over if it is
        absent or fails. `Result.details["cone_solvers"]` counts the steps that each one solved.
    tol : float
        Converged once a step d ends neutral and its Newton decrement, ½ dᵀH d, is below this.
        That is about the distance from the optimum, in the objective, before the step.
    max_iter : int
    """

    def __init__(
        self,
        *,
        loss: str = "quadratic",
        step: Step | None = None,
        cvxpy_solver: str | None = None,
        tol: float = 1e-9,
        max_iter: int = 200,
    ) -> None:
        self.loss = loss
        self.step = step
        self.cvxpy_solver = cvxpy_solver
        self.tol = tol
        self.max_iter = max_iter

    def minimize(self, problem: Problem, start: Array, record: Record) -> Stop:
        """Search from `start`, and call `record(point)` after each iteration."""
        step, cones = choose_step(self.loss, self.step), solver_order(self.cvxpy_solver)
        region, hessians = TrustRegion(step, self.tol), Hessians(step.needs_damping)
        point, multipliers = problem.at(start), None
        status, details = Status.ITERATION_LIMIT, dict[str, Any](cone_solvers=Counter())
        try:
            point = region.enter(point, cones)
            for _ in range(self.max_iter):
                here = Linearization(point, multipliers, hessians, region)  # f linearised
                subproblem = step.subproblem(here, cones)
                proposal = subproblem.solve(here.values)  # by CVXPY
                point, multipliers, verdict = region.advance(here, subproblem, proposal, hessians)
                details["cone_solvers"][proposal.cone_solver] += 1
                record(point)
                if verdict is not None:
                    status = verdict
                    break
        except ConeSolverError as error:
            status, details["cause"] = Status.SUBPROBLEM_FAILED, str(error)
        return Stop(point.theta, status, multipliers or {}, details)

    def solve(
        self, problem: Problem, start: Array | None = None, callback: Callback | None = None
    ) -> Result:
        """Solve the problem; see `Solver.solve`.

        Without a `start`, a small problem that may have several optima is tried from others too.
        The callback sees every run, and `details["runs"]` then holds them.
        """
        first = super().solve(problem, start, callback)
        if start is None and self.step is None and self.loss == "quadratic" and problem.is_small:
            return improve(first, problem, self, callback)
        return first

    def _search(self, problem: Problem, start: Array, log: Log, allowance: float) -> Stop:
        """From a start that is worse than the constant model, search once more, by way of a ridge.

        Newton steps from afar throw the coefficients of rare columns to where f is flat. A bound
        then holds them there, as a local optimum, and only a penalty pulls them back.
        """
        stop, firm = super()._search(problem, start, log, allowance), problem.penalised()
        is_held = stop.multipliers and stop.status != Status.ITERATION_LIMIT
        if not (firm and is_held) or problem.is_small:
            return stop
        if not log.history[0].objective > problem.constant_objective + SAME_OPTIMUM:
            return stop
        pulled = self.minimize(firm, stop.theta, lambda point: log.record(problem.at(point.theta)))
        other = super()._search(problem, pulled.theta, log, allowance)
        best, runs = min(stop, other, key=partial(rank_of, problem)), (stop, pulled, other)
        steps = sum((run.details["cone_solvers"] for run in runs), Counter[str]())
        return replace(best, details=best.details | {"cone_solvers": steps})

    def check(self, problem: Problem) -> None:
        """Raise an `InputError` if an option is wrong or the problem is beyond this solver."""
        choose_step(self.loss, self.step)
        check_number("tol", self.tol, ends="()")
        check_count("max_iter", self.max_iter)
        check_cone_solver(self.cvxpy_solver)
        if problem.user_terms is not None and self.loss == "quadratic" and self.step is None:
            check_width(problem)

    def default_start(self, problem: Problem) -> Array:
        """The problem's own start, or for very many rows the optimum on a subsample of them."""
        coarse = problem.coarse() if self.loss == "quadratic" else None
        if coarse is None:
            return problem.start()
        # A subsample's optimum is about 1e-3 from the true one, so it needs no finer tolerance.
        rough = copy(self)
        rough.tol = 1e-4
        return rough.solve(coarse, coarse.start()).theta
