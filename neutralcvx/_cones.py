"""The one place where cone solvers are called and their statuses are read."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import cvxpy as cp


class ConeSolverError(RuntimeError):
    """No cone solver could solve a problem."""


@cache
def _installed() -> frozenset[str]:
    return frozenset(cp.installed_solvers())


def solver_order(preferred: str | None) -> list[str]:
    """The cone solvers to try in turn: the preferred one or ECOS, then Clarabel."""
    if preferred is None:
        return ["ECOS", "CLARABEL"] if "ECOS" in _installed() else ["CLARABEL"]
    return list(dict.fromkeys([preferred.upper(), "CLARABEL"]))


def _clarabel_options(data: dict[str, Any]) -> dict[str, Any]:
    # On thousands of exponential cones, steps to 99% of the boundary end in "no progress".
    return {"max_step_fraction": 0.9} if data["dims"].exp else {}


def solve_convex(problem: cp.Problem, solvers: Sequence[str]) -> str:
    """Solve with the first of `solvers` that succeeds, and return its name.

    `Problem.solve` would warn of an inaccurate answer, and silencing it is not thread-safe. Such
    an answer is accepted here, because every caller checks it against the true problem.
    """
    failures = []
    for name in solvers:
        try:
            data, chain, inverse = problem.get_problem_data(name, solver_opts={})
            options = _clarabel_options(data) if name == "CLARABEL" else {}
            solution = chain.invert(
                chain.solve_via_data(problem, data, solver_opts=options), inverse
            )
        except cp.SolverError as error:
            failures.append(f"{name}: {str(error).rstrip('.')}")
            continue
        if solution.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
            problem.unpack(solution)
            return name
        failures.append(f"{name}: {solution.status}")
    raise ConeSolverError("; ".join(failures) + ".")
