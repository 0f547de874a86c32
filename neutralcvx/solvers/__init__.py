"""Solvers. Each sees only the `Problem` interface and returns a `Result`."""

from neutralcvx.solvers._base import Solver
from neutralcvx.solvers._full_step import linearize
from neutralcvx.solvers._multistart import MultiStart
from neutralcvx.solvers._result import Result, Status, Stop
from neutralcvx.solvers._scp import SCP
from neutralcvx.solvers._shor import Shor
from neutralcvx.solvers._slsqp import SLSQP

__all__ = ["SCP", "SLSQP", "MultiStart", "Result", "Shor", "Solver", "Status", "Stop", "linearize"]
