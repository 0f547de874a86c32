"""IPOPT, the interior-point method of Wächter and Biegler."""

from importlib.util import find_spec
from typing import Any

from neutralcvx.problems import Problem
from neutralcvx.solvers._program import Program
from neutralcvx.solvers._working_set import Answer, WorkingSetSolver

# At η = 0 the default, monotone barrier takes up to six times as many iterations.
_OPTIONS = {"print_level": 0, "sb": "yes", "mu_strategy": "adaptive"}


class IPOPT(WorkingSetSolver):
    """IPOPT with the exact Hessian, on a working set. It needs the extra `ipopt`, which is CasADi.

    Parameters
    ----------
    tol : float
        IPOPT's `tol`, on its scaled KKT conditions.
    max_iter, precondition
        As in `SLSQP`.
    options : dict, optional
        IPOPT's own options, such as `{"mu_strategy": "monotone"}`; here that is "adaptive".
    """

    def __init__(
        self,
        *,
        tol: float = 1e-9,
        max_iter: int = 1000,
        precondition: bool = False,
        options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(tol=tol, max_iter=max_iter, precondition=precondition)
        self.options = options

    def check(self, problem: Problem) -> None:
        """Raise a ValueError if an option is wrong or the problem is beyond this solver."""
        super().check(problem)
        if twice := sorted({"tol", "max_iter"} & set(self.options or ())):
            raise ValueError(f"Pass {twice[0]} to IPOPT itself, and not among its options.")
        if find_spec("casadi") is None:
            raise ImportError('IPOPT needs CasADi. In your clone, run: pip install ".[ipopt]"')

    def optimize(self, program: Program, max_iter: int) -> Answer:
        """Solve `program` from `program.start`."""
        from neutralcvx.solvers._casadi import run_ipopt

        options = _OPTIONS | {"tol": self.tol, "max_iter": max_iter} | (self.options or {})
        return run_ipopt(program, options)
