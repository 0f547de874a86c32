"""A CVXPY problem that is compiled once, and then only filled with numbers.

CVXPY caches a compilation too, but applying parameters to it builds a dozen sparse matrices. For
a step that takes seven times as long as the cone solver does.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, partial
from threading import Lock
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from neutralcvx._cones import Compiled, compile_for
from neutralcvx._typing import Array

# The arrays of each solver's data that hold parameters. Other solvers take CVXPY's own way.
_ARRAYS = {"ECOS": ("c", "G", "h"), "CLARABEL": ("c", "A", "b")}


class Template:
    """A problem in which each number of a solver's data depends on one parameter entry at most.

    Parameters
    ----------
    formulate : callable
        Makes the problem from parameters.
    shapes : sequence
        Of those parameters.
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
        lines = {}
        for key in _ARRAYS[solver]:
            one, two, ramp = (_entries(data[key]) for data, *_ in probes)
            slope = two - one
            source = np.divide(ramp - one, slope, out=np.zeros(len(one)), where=slope != 0)
            lines[key] = one - slope, slope, source.round().astype(int)
        data, chain, inverse = probes[0]

        def fill(numbers: Array) -> Compiled:
            new = {key: _like(data[key], a + b * numbers[j]) for key, (a, b, j) in lines.items()}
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
