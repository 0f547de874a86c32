"""Solvers. Each sees only the `Problem` interface and returns a `Result`."""

from neutralcvx.solvers._base import Solver
from neutralcvx.solvers._kkt import fit_multipliers
from neutralcvx.solvers._multistart import MultiStart, as_solver
from neutralcvx.solvers._path import solve_from, solve_next
from neutralcvx.solvers._result import Iteration, Result, Status, Stop
from neutralcvx.solvers._scp import SCP
from neutralcvx.solvers._scp._linearization import WORKING_SET, check_width, quadratic_model
from neutralcvx.solvers._scp._steps import Step, linearize
from neutralcvx.solvers._shor import Shor
from neutralcvx.solvers._slsqp import SLSQP

__all__ = [
    *("SCP", "SLSQP", "MultiStart", "Result", "Shor", "Solver", "Status", "Step", "Stop"),
    "linearize",
]
