"""Positive definite models of the Lagrangian's Hessian: a matrix, or only products with one."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from neutralcvx._typing import Array

MAX_DENSE_PARAMS = 1200
"""Above this many parameters a step is matrix-free."""

CURVATURE_FLOOR = 0.05
"""The least curvature in any direction, relative to the loss's. Flooring near 0 stalls."""


class Curvature(Protocol):
    """A positive definite matrix H that acts on columns, of shape (n_params, n_columns)."""

    def dot(self, columns: Array) -> Array:
        """H @ columns."""

    def solve(self, columns: Array) -> Array:
        """H⁻¹ @ columns, perhaps approximately."""


class DenseCurvature:
    """The Lagrangian's Hessian itself if it is positive definite, else a nearby matrix that is.

    Parameters
    ----------
    hessian : array of shape (n_params, n_params)
    loss_hessian, normals : callable, optional
        The loss's Hessian and the active constraints' Jacobian; called only if they are needed.
        By default `hessian` is the loss's, and no constraint is active.
    ridge : float
        Added to the diagonal, relative to it. It must exceed the matrix's rounding error, since
        collinear columns make the matrix singular.
    """

    def __init__(
        self,
        hessian: Array,
        loss_hessian: Callable[[], Array] | None = None,
        normals: Callable[[], Array] | None = None,
        ridge: float = 1e-12,
    ) -> None:
        try:
            self._factor = _cholesky(hessian, ridge)
        except np.linalg.LinAlgError:
            of_loss = loss_hessian() if loss_hessian else hessian
            active = normals() if normals else hessian[:0]
            self._factor = _convexified_factor(hessian, of_loss, active, ridge)
        # Not SciPy's triangular solve: SciPy has a BLAS of its own, whose threads and NumPy's
        # fight for the cores when calls alternate. That made whole fits three times slower.
        self._inverse = np.linalg.inv(self._factor)

    def dot(self, columns: Array) -> Array:
        """H @ columns."""
        return self._factor @ (self._factor.T @ columns)

    def solve(self, columns: Array) -> Array:
        """H⁻¹ @ columns."""
        return self._inverse.T @ (self._inverse @ columns)

    @property
    def whitening(self) -> Array:
        """The B with BᵀH B = I."""
        return self._inverse.T


class StretchedCurvature:
    """A positive semidefinite H, given as diag(stretch) H diag(stretch), which is better scaled."""

    def __init__(self, balanced: Array, stretch: Array) -> None:
        self._balanced = DenseCurvature(balanced)
        self._stretch = stretch[:, None]

    def dot(self, columns: Array) -> Array:
        """H @ columns."""
        return self._balanced.dot(columns / self._stretch) / self._stretch

    def solve(self, columns: Array) -> Array:
        """H⁻¹ @ columns."""
        return self._balanced.solve(columns * self._stretch) * self._stretch


def _cholesky(matrix: Array, ridge: float) -> Array:
    """Factor a positive semidefinite matrix; raise LinAlgError if it is indefinite."""
    size = np.abs(matrix.diagonal()).max()
    factor = np.linalg.cholesky(
        matrix + np.diag(ridge * np.abs(matrix.diagonal()) + 1e-14 * size + 1e-100)
    )
    if factor.diagonal().min() ** 2 > 1e-9 * size:
        return factor
    # Collinear or constant columns leave directions in which nothing changes. They get enough
    # curvature that rounding in the gradient does not become a step along them.
    eigenvalues, vectors = np.linalg.eigh(matrix)
    flat = vectors[:, eigenvalues < 1e-14 * eigenvalues[-1]]
    return np.linalg.cholesky(factor @ factor.T + 1e-4 * size * flat @ flat.T)


def _convexified_factor(hessian: Array, loss_hessian: Array, normals: Array, ridge: float) -> Array:
    """Factor a positive definite stand-in, found in coordinates where the loss's Hessian is I.

    A minimum needs positive curvature only along the active constraints, and they fix the step
    across them. So the block across them is replaced by I, which keeps convergence superlinear.
    Along them, eigenvalues are replaced by their absolute values.
    """
    try:
        metric = _cholesky(loss_hessian, ridge)
    except np.linalg.LinAlgError:  # the loss itself is not convex, if only by rounding
        metric = _absolute_factor(loss_hessian, max(ridge, 1e-8) * np.abs(loss_hessian).max())
        loss_hessian = metric @ metric.T
    identity, whiten = np.eye(len(hessian)), np.linalg.inv(metric)
    excess = whiten @ (hessian - loss_hessian) @ whiten.T
    if len(normals):
        directions, strengths, _ = np.linalg.svd(whiten @ normals.T, full_matrices=False)
        across = directions[:, strengths > 1e-6 * strengths[0]]
        along = identity - across @ across.T
        excess = along @ excess @ along
    return metric @ _absolute_factor(identity + excess, CURVATURE_FLOOR)


def _absolute_factor(matrix: Array, floor: float) -> Array:
    """Factor the matrix that has the absolute eigenvalues, and none below `floor`."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(np.abs(eigenvalues), floor + 1e-100))


class SecantCurvature:
    """Another model after a BFGS update, so that it maps a `step` to the gradient's `change`.

    Attributes
    ----------
    agreement : float
        The curvature that the step met, over what the other model had. It must be positive.
    """

    def __init__(self, base: Curvature, step: Array, change: Array) -> None:
        self._base, self._step, self._change = base, step[:, None], change[:, None]
        self._image = base.dot(self._step)
        self._met, self._had = step @ change, step @ self._image[:, 0]
        self.agreement = self._met / max(self._had, 1e-300)

    def dot(self, columns: Array) -> Array:
        """H @ columns."""
        gained = self._change @ (self._change.T @ columns / self._met)
        return (
            self._base.dot(columns) + gained - self._image @ (self._image.T @ columns / self._had)
        )

    def solve(self, columns: Array) -> Array:
        """H⁻¹ @ columns."""
        along = self._step.T @ columns / self._met
        rest = self._base.solve(columns - self._change @ along)
        return rest + self._step @ (along - self._change.T @ rest / self._met)


class MatrixFreeCurvature:
    """A Hessian known through its products, inverted by preconditioned conjugate gradients.

    Parameters
    ----------
    product : callable
        Multiplies columns by the Lagrangian's Hessian.
    convex_product : callable
        The same for a positive definite stand-in, which takes over if `product` is indefinite.
    diagonal : array of shape (n_params,)
        The stand-in's diagonal, roughly.
    """

    _TOLERANCE = 0.02
    _MAX_ITER = 200

    def __init__(
        self,
        product: Callable[[Array], Array],
        convex_product: Callable[[Array], Array],
        diagonal: Array,
    ) -> None:
        self.product, self.convex_product = product, convex_product
        self.diagonal = np.maximum(diagonal, 1e-12)

    def dot(self, columns: Array) -> Array:
        """H @ columns."""
        return self.product(columns) + 1e-12 * columns

    def solve(self, columns: Array) -> Array:
        """H⁻¹ @ columns, to a few per cent of each column."""
        # The constraints' gradients are redundant, so only a basis of the columns is solved for.
        lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
        units = columns / lengths
        strengths, mixtures = np.linalg.eigh(units.T @ units)
        mixtures = mixtures[:, strengths > 1e-13 * strengths[-1]]
        return self._conjugate_gradients(units @ mixtures) @ (mixtures.T * lengths)

    def _conjugate_gradients(self, columns: Array) -> Array:
        # SciPy's version takes one column at a time and does not notice negative curvature.
        residual = np.ascontiguousarray(columns.T)
        solution, direction = np.zeros_like(residual), residual / self.diagonal
        norms = np.vecdot(residual, direction)  # squared, in the preconditioner's metric
        goal = self._TOLERANCE**2 * norms
        for _ in range(self._MAX_ITER):
            live = np.flatnonzero(norms > goal)
            if not len(live):
                break
            active = direction[live]
            image = self.dot(active.T).T
            curvature = np.vecdot(active, image)
            if (curvature <= 0).any():
                if self.product is self.convex_product:
                    break
                self.product = self.convex_product
                return self._conjugate_gradients(columns)
            length = (norms[live] / curvature)[:, None]
            solution[live] += length * active
            residual[live] -= length * image
            scaled = residual[live] / self.diagonal
            previous, norms[live] = norms[live], np.vecdot(residual[live], scaled)
            direction[live] = scaled + (norms[live] / previous)[:, None] * active
        return solution.T
