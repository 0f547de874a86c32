"""Any solver from several seeded starts."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import check_count
from neutralcvx.exceptions import InputError
from neutralcvx.problems import Problem
from neutralcvx.solvers._base import Callback
from neutralcvx.solvers._ipopt import IPOPT
from neutralcvx.solvers._result import Result, Status, best_of
from neutralcvx.solvers._scp import SCP
from neutralcvx.solvers._shor import Shor
from neutralcvx.solvers._slsqp import SLSQP
from neutralcvx.solvers._trust_constr import TrustConstr

SOLVERS = {"scp": SCP, "shor": Shor, "slsqp": SLSQP, "ipopt": IPOPT, "trust-constr": TrustConstr}


def as_solver(solver: Any) -> Any:
    """The solver of that name, or the solver itself."""
    if isinstance(solver, str) and solver.lower() in SOLVERS:
        return SOLVERS[solver.lower()]()
    if isinstance(solver, type) or not hasattr(solver, "solve"):
        raise InputError(
            f"{option.solver} must be one of {list(SOLVERS)} or an object such as SCP(); got "
            f"{solver!r}.",
            "solver",
        )
    return solver


class MultiStart(BaseEstimator):
    """Run a solver from its usual start and from random ones, and keep the best answer.

    Parameters
    ----------
    solver : str or solver
    n_starts : int
        The usual start included.
    random_state : int, numpy.random.Generator or None
    """

    def __init__(self, solver: Any = "scp", *, n_starts: int = 10, random_state: Any = 0) -> None:
        self.solver = solver
        self.n_starts = n_starts
        self.random_state = random_state

    def solve(
        self, problem: Problem, start: Array | None = None, callback: Callback | None = None
    ) -> Result:
        """The best run's result, with the time of all runs and each one in `details["runs"]`.

        The callback sees every run, and ends them all if it returns True.
        """
        check_count("n_starts", self.n_starts)
        solver, generator = as_solver(self.solver), np.random.default_rng(self.random_state)
        runs = [solver.solve(problem, start, callback)]
        while len(runs) < self.n_starts and runs[-1].status != Status.INTERRUPTED:
            runs.append(solver.solve(problem, problem.random_start(generator), callback))
        best = best_of(runs)
        seconds = sum(run.seconds for run in runs)
        return replace(best, seconds=seconds, details=best.details | {"runs": runs})
