"""The one place where cone solvers are called and their statuses are read."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import cvxpy as cp

from neutralcvx._validation import check_choice, warn

# Cone solvers stop at an absolute gap of 1e-8, which is too coarse for an objective near 1.
OBJECTIVE_SCALE = 1e3

Compiled: TypeAlias = tuple[dict[str, Any], Any, Any]


class ConeSolverError(RuntimeError):
    """No cone solver could solve a problem."""


@cache
def _installed() -> frozenset[str]:
    return frozenset(cp.installed_solvers())


def check_cone_solver(name: str | None) -> None:
    """Refuse a name that CVXPY does not know, and warn of a solver that is not installed."""
    if name is None or str(name).upper() in _installed():
        return
    check_choice("cvxpy_solver", str(name).upper(), sorted({*cp.settings.SOLVERS, cp.ECOS_BB}))
    warn(f"cvxpy_solver={name!r} is not installed, so Clarabel solves the steps.")


def solver_order(preferred: str | None) -> list[str]:
    """The cone solvers to try in turn: the preferred one or ECOS, then Clarabel."""
    if preferred is None:
        return ["ECOS", "CLARABEL"] if "ECOS" in _installed() else ["CLARABEL"]
    return list(dict.fromkeys([preferred.upper(), "CLARABEL"]))


def _attempts(name: str, data: dict[str, Any]) -> list[dict[str, Any]]:
    """The options to try in turn with one solver."""
    if name != "CLARABEL":
        return [{}]
    # Steps to 99% of the boundary can end in "no progress", as they do on many exponential cones.
    cautious = {"max_step_fraction": 0.9}
    return [cautious] if data["dims"].exp else [{}, cautious | {"equilibrate_enable": False}]


def solve_convex(problem: cp.Problem, solvers: Sequence[str]) -> str:
    """Solve with the first of `solvers` that succeeds, and return its name."""
    solution, name = first_solution(problem, solvers, partial(compile_for, problem))
    problem.unpack(solution)
    return name


def compile_for(problem: cp.Problem, solver: str) -> Compiled:
    """The solver's data, the chain of reductions that made it, and what undoes them."""
    return problem.get_problem_data(solver, solver_opts={})


def first_solution(
    problem: cp.Problem, solvers: Sequence[str], compiled: Callable[[str], Compiled]
) -> tuple[Any, str]:
    """CVXPY's `Solution` from the first of `solvers` that succeeds, and that one's name.

    `Problem.solve` would warn of an inaccurate answer, and silencing it is not thread-safe. Such
    an answer is accepted here, because every caller checks it against the true problem.
    """
    failures = {}
    for name in solvers:
        try:
            data, chain, inverse = compiled(name)
            for options in _attempts(name, data):
                raw = chain.solve_via_data(problem, data, solver_opts=options)
                solution = chain.invert(raw, inverse)
                if solution.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
                    return solution, name
                failures[name] = solution.status
        except cp.SolverError as error:
            failures[name] = str(error).rstrip(".")
    raise ConeSolverError("; ".join(f"{name}: {why}" for name, why in failures.items()) + ".")
