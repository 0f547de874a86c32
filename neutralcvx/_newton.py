"""Newton's method, and second derivatives for functions that give only their first."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from neutralcvx._curvature import Curvature
from neutralcvx._typing import Array

MAX_ITER = 100
_ROUGH_ITERATIONS = 10


class Minimum(NamedTuple):
    """The last point, the Hessian that was used there, and whether the search converged."""

    point: Any
    curvature: Curvature | None
    converged: bool


def newton_step(point: Any, curvature: Curvature) -> Array:
    """−H⁻¹g."""
    return -curvature.solve(point.gradient[:, None])[:, 0]


def minimise(
    point: Any,
    at: Callable[[Array], Any],
    hessian: Callable[[Any, bool], Curvature],
    *,
    tol: float,
    curvature: Curvature | None = None,
    propose: Callable[[Any, Curvature], Array] = newton_step,
) -> Minimum:
    """Take steps inside a growing radius, with backtracking, until one promises less than `tol`.

    Parameters
    ----------
    point : object with `problem`, `theta`, `objective` and `gradient`
    at : callable
        Gives such a point at any θ.
    hessian : callable
        Takes a point, and whether a rough Hessian will do.
    tol : float
        The limit on the Newton decrement, as −gᵀd for the step d.
    curvature : Curvature, optional
        A Hessian from nearby, to start with.
    propose : callable
        Gives the step.
    """
    previous, radius = np.inf, 2.0
    for iteration in range(MAX_ITER):
        curvature = curvature or hessian(point, iteration < _ROUGH_ITERATIONS)
        step = propose(point, curvature)
        decrement = -point.gradient @ step
        if decrement <= tol:
            return Minimum(point, curvature, True)
        fraction = radius / max(point.problem.step_length(step), radius)
        radius *= 2 if fraction < 1 else 1
        for _ in range(30):
            trial = at(point.theta + fraction * step)
            if trial.objective <= point.objective - 0.1 * fraction * decrement + 1e-15:
                break
            fraction /= 2
        else:
            break
        # A Hessian is kept only while it gives short steps that shrink fast.
        if fraction < 1 or decrement > min(1e-5, 0.05 * previous):
            curvature = None
        point, previous = trial, decrement
    return Minimum(point, curvature, False)


def least_distance(matrix: Array, offsets: Array) -> Array | None:
    """The multipliers λ of the shortest x with offsets + matrix @ x ≤ 0, which is −λ @ matrix.

    This is Lawson and Hanson's use of non-negative least squares. None if no x is found.
    """
    system = np.vstack([-matrix.T, offsets])
    last = np.arange(len(system)) == len(system) - 1
    try:
        weights = nnls(system, last, maxiter=10 * max(system.shape))[0]
    except RuntimeError:
        return None
    remainder = 1 - offsets @ weights
    return None if remainder < 1e-10 else weights / remainder


def differentiate(gradient: Callable[[Array], Array], x: Array, width: float = 1e-5) -> Array:
    """The Hessian by central differences: (p, p) for x of shape (p,), and (p, p, n) for (p, n)."""
    moves = width * np.eye(len(x))
    changes = np.array([gradient((x.T + move).T) - gradient((x.T - move).T) for move in moves])
    return (changes + changes.swapaxes(0, 1)) / (4 * width)
