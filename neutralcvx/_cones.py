"""The one place where CVXPY problems are compiled and solved, and their statuses are read."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, partial
from threading import Lock
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import sparse

from neutralcvx._typing import Array
from neutralcvx._validation import check_choice, warn

# Cone solvers stop at an absolute gap of 1e-8, which is too coarse for an objective near 1.
OBJECTIVE_SCALE = 1e3

# The arrays of each solver's data that hold parameters. Other solvers take CVXPY's own way.
_ARRAYS = {"ECOS": ("c", "G", "h"), "CLARABEL": ("c", "A", "b")}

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
    warn(f"cvxpy_solver={name!r} is not installed, so Clarabel solves the steps.", "cvxpy_solver")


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


class Template:
    """A CVXPY problem that is compiled once, and then only filled with numbers.

    CVXPY caches a compilation too, but applying parameters to it builds a dozen sparse matrices.
    For a step that takes seven times as long as the cone solver does. Each number of a solver's
    data must depend on one parameter entry at most.

    Parameters
    ----------
    formulate : callable
        Makes the problem from parameters.
    shapes : sequence
        The shapes of those parameters.
    """

    def __init__(self, formulate: Callable[..., cp.Problem], shapes: Sequence[Any]) -> None:
        self._parameters = [cp.Parameter(shape) for shape in shapes]
        self.problem, self._lock = formulate(*self._parameters), Lock()
        self._fillers = cache(self._filler)

    def filled(self, *values: Array | float) -> Callable[[str], Compiled]:
        """What `compile_for` would give for each solver, with these values of the parameters."""
        numbers = np.concatenate([np.ravel(value) for value in values])
        return lambda solver: self._fillers(solver)(numbers)

    def _compile(self, solver: str, numbers: Array) -> Compiled:
        ends = np.cumsum([parameter.size for parameter in self._parameters])
        with self._lock:
            for parameter, part in zip(self._parameters, np.split(numbers, ends), strict=False):
                parameter.value = part.reshape(parameter.shape)
            return compile_for(self.problem, solver)

    def _filler(self, solver: str) -> Callable[[Array], Compiled]:
        if solver not in _ARRAYS:
            return partial(self._compile, solver)
        # With entry j set to 1, 2 and j + 1, each number shows its slope, and then its own j.
        ones = np.ones(sum(parameter.size for parameter in self._parameters))
        probes = [self._compile(solver, numbers) for numbers in (ones, 2 * ones, ones.cumsum())]
        affine = {}
        for key in _ARRAYS[solver]:
            one, two, ramp = (_entries(data[key]) for data, *_ in probes)
            slope = two - one
            source = np.divide(ramp - one, slope, out=np.zeros(len(one)), where=slope != 0)
            affine[key] = one - slope, slope, source.round().astype(int)
        data, chain, inverse = probes[0]

        def fill(numbers: Array) -> Compiled:
            new = {key: _like(data[key], a + b * numbers[j]) for key, (a, b, j) in affine.items()}
            return data | new, chain, inverse

        return fill


def _entries(array: Any) -> Array:
    return array.data if sparse.issparse(array) else array


def _like(array: Any, entries: Array) -> Any:
    if not sparse.issparse(array):
        return entries
    matrix = copy(array)
    matrix.data, matrix.indices, matrix.indptr = entries, array.indices.copy(), array.indptr.copy()
    matrix.eliminate_zeros()
    return matrix
