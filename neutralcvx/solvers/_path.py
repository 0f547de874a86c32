"""Warm starts along a falling η."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.solvers._result import Result, Status


def solve_next(solver: Any, problem: Any, earlier: Sequence[Result]) -> Result:
    """Solve `problem`, given the results of the same problem at larger η."""
    if not earlier or earlier[-1].status != Status.CONVERGED:
        return solver.solve(problem, None)
    last = earlier[-1]
    if last.eta <= problem.eta and not problem.needs_constant:
        # An optimum that stays feasible in a smaller feasible set stays optimal.
        return replace(last, theta=last.theta.copy(), history=last.history[-1:], seconds=0.0)
    return solve_from(solver, problem, _extrapolate(problem, earlier))


def solve_from(solver: Any, problem: Any, start: Array | None) -> Result:
    """Solve from a warm start, and afresh if that fails."""
    result = solver.solve(problem, start)
    return result if result.converged or start is None else solver.solve(problem, None)


def _extrapolate(problem: Any, earlier: Sequence[Result]) -> Array:
    """The polynomial through the last few optima, as a function of the η that they achieve."""
    known = {round(r.eta, 6): r.theta for r in earlier if r.status == Status.CONVERGED}
    etas, thetas = np.array(list(known)[-4:]), np.array(list(known.values())[-4:])
    is_near = len(etas) > 1 and etas[-1] - problem.eta <= 2 * (etas[-2] - etas[-1])
    if not is_near or problem.user_terms is not None:
        return thetas[-1]
    guess = np.polynomial.polynomial.polyfit(etas - problem.eta, thetas, len(etas) - 1)[0]
    # A kink in the path, where another constraint became active, can throw the polynomial off.
    is_plausible = np.linalg.norm(guess - thetas[-1]) <= 3 * np.linalg.norm(thetas[-1] - thetas[-2])
    return guess if is_plausible else thetas[-1]
