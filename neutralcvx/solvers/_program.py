"""A problem as the plain functions that a general optimiser takes."""

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.problems import Point, count_hessian
from neutralcvx.solvers._base import Record


class Program:
    """Minimise `objective(x)` subject to `constraints(x)` ≤ 0, for some of a problem's constraints.

    The latest point is kept, so all the functions at one x share one pass over the rows. Each
    returns a new array, which the optimiser may overwrite.

    Parameters
    ----------
    point : Point
        Where the search starts.
    ids : array of shape (m,)
        The constraints, such as `point.working_set(256)`.
    record : callable, optional
        The `record` that `Solver.minimize` was given.
    basis : array of shape (n_params, n_params), optional
        A change of variables, θ = point.theta + basis @ x. By default x is θ.
    margin : float
        Every constraint is loosened by this. At η = 0 they would otherwise leave no interior.

    Attributes
    ----------
    start : array of shape (n_params,)
        The x of `point`.
    ids : array of shape (m,)
    """

    def __init__(
        self,
        point: Point,
        ids: Array,
        record: Record | None = None,
        *,
        basis: Array | None = None,
        margin: float = 1e-8,
    ) -> None:
        self.ids, self._record, self._basis, self._margin = ids, record, basis, margin
        self.start = np.array(point.theta) if basis is None else np.zeros(len(basis))
        self._origin, self._x, self._point = point.theta, self.start.copy(), point
        self._jacobian: Array | None = None

    def at(self, x: Array) -> Point:
        """The problem's point at x."""
        if not np.array_equal(self._x, x):
            self._x, self._jacobian = np.array(x), None
            theta = self._x if self._basis is None else self._origin + self._basis @ x
            self._point = self._point.problem.at(theta)
        return self._point

    def objective(self, x: Array) -> float:
        """The objective."""
        return self.at(x).objective

    def gradient(self, x: Array) -> Array:
        """The objective's gradient, of shape (n_params,)."""
        return self._in_x(self.at(x).gradient)

    def constraints(self, x: Array) -> Array:
        """The constraints' values, of shape (m,)."""
        return self.at(x).constraints(self.ids) - self._margin

    def jacobian(self, x: Array) -> Array:
        """The constraints' gradients, of shape (m, n_params)."""
        point = self.at(x)
        if self._jacobian is None:
            self._jacobian = point.jacobian(self.ids)
        return self._in_x(self._jacobian)

    def hessian(self, x: Array, multipliers: Array, weight: float = 1.0) -> Array:
        """∇²(weight · objective + multipliers · constraints), of shape (n_params, n_params)."""
        point, used = self.at(x), multipliers != 0
        count_hessian(point)
        if weight:
            hessian = weight * point.hessian(self.ids[used], multipliers[used] / weight)
        else:
            of_loss = point.hessian(self.ids[:0], multipliers[:0])
            hessian = point.hessian(self.ids[used], multipliers[used]) - of_loss
        return self._in_x(self._in_x(hessian).T)

    def record(self, x: Array) -> None:
        """Enter x in the history. Call it after each iteration."""
        if self._record is not None:
            self._record(self.at(x))

    def _in_x(self, derivatives: Array) -> Array:
        return np.array(derivatives) if self._basis is None else derivatives @ self._basis
