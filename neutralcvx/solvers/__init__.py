"""Solvers. Each sees only the `Problem` interface and returns a `Result`."""

from neutralcvx.solvers._base import Callback, Interrupted, Log, Record, Solver, check_start
from neutralcvx.solvers._family import Family, LinearFamily, TestableFamily
from neutralcvx.solvers._ipopt import IPOPT
from neutralcvx.solvers._kkt import fit_multipliers
from neutralcvx.solvers._multistart import MultiStart, as_solver
from neutralcvx.solvers._program import Program
from neutralcvx.solvers._result import LEAST_GAIN, SAME_OPTIMUM, Iteration, Result, Status, Stop
from neutralcvx.solvers._scp import SCP
from neutralcvx.solvers._scp._convex_concave import ConvexConcaveStep
from neutralcvx.solvers._scp._linearization import WORKING_SET, check_width, quadratic_model
from neutralcvx.solvers._scp._steps import DirectStep, Step, linearize
from neutralcvx.solvers._shor import Shor
from neutralcvx.solvers._slsqp import SLSQP
from neutralcvx.solvers._trust_constr import TrustConstr
from neutralcvx.solvers._working_set import Answer, WorkingSetSolver

__all__ = [
    *("IPOPT", "SCP", "SLSQP", "MultiStart", "Shor", "TrustConstr"),
    *("Answer", "Program", "Result", "Solver", "Status", "Step", "Stop", "WorkingSetSolver"),
    *("ConvexConcaveStep", "linearize"),
]
