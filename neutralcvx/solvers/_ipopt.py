"""IPOPT, the interior-point method of Wächter and Biegler."""

from importlib.util import find_spec
from typing import Any

from neutralcvx.exceptions import InputError
from neutralcvx.problems import Problem
from neutralcvx.solvers._program import Program
from neutralcvx.solvers._working_set import Answer, WorkingSetSolver

_QUIET = {"print_level": 0, "sb": "yes"}
_ADAPTIVE_ITERATIONS = 60


class IPOPT(WorkingSetSolver):
    """IPOPT with the exact Hessian, on a working set. It needs the extra `ipopt`, which is CasADi.

    At η = 0 the adaptive barrier is up to six times faster than the monotone one, but from a far
    start it often fails. So it gets 60 iterations, and then the monotone one starts again.

    Parameters
    ----------
    tol : float
        IPOPT's `tol`, on its scaled KKT conditions.
    max_iter, precondition
        As in `SLSQP`.
    options : dict, optional
        IPOPT's own options, such as `{"mu_strategy": "monotone"}`, which skips the first try.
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
        """Raise an `InputError` if an option is wrong or the problem is beyond this solver."""
        super().check(problem)
        if not isinstance(self.options, dict | None):
            raise InputError(
                f"options must be a dict of IPOPT's options; got {self.options!r}.", "options"
            )
        if twice := sorted({"tol", "max_iter"} & set(self.options or ())):
            raise InputError(
                f"Pass {twice[0]} to IPOPT itself, and not among its options.", "options"
            )
        if find_spec("casadi") is None:
            raise ImportError('IPOPT needs CasADi. In your clone, run: pip install ".[ipopt]"')

    def optimize(self, program: Program, max_iter: int) -> Answer:
        """Solve `program` from `program.start`."""
        from neutralcvx.solvers._casadi import run_ipopt

        options, spent = _QUIET | {"tol": self.tol} | (self.options or {}), 0
        if "mu_strategy" not in options:
            brief = {"mu_strategy": "adaptive", "max_iter": min(max_iter, _ADAPTIVE_ITERATIONS)}
            first = run_ipopt(program, options | brief)
            if first.success or (spent := first.n_iter) >= max_iter:
                return first
        answer = run_ipopt(program, options | {"max_iter": max_iter - spent})
        return answer._replace(n_iter=spent + answer.n_iter)
