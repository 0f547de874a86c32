"""Quadratics in the parameters, and the linear forms that turn parameters into scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.special import expit

from neutralcvx._typing import Array

ROUNDING = 1e-13
"""A few hundred times the relative error of one operation."""

_SHARES = np.r_[0, expit(np.linspace(-9, 5, 43)), 1]


class Forms:
    """The scores z = Aθ, for a `matrix` A of shape (n, d)."""

    def __init__(self, matrix: Array) -> None:
        self.matrix, width = matrix, matrix.shape[1]
        self.norms = np.einsum("ij,ij->i", matrix, matrix)
        self._squares = None
        is_zero = matrix == 0
        n_entries = width - is_zero.sum(axis=1).min(initial=width)
        if 0 < 4 * n_entries < width:  # as with one-hot columns, so that each a aᵀ is worth storing
            columns = np.argsort(is_zero, axis=1, kind="stable")[:, :n_entries].astype(np.int32)
            values, (p, q) = np.take_along_axis(matrix, columns, 1), np.triu_indices(n_entries)
            products = values.take(p, 1) * values.take(q, 1) * (1 + (p != q))
            places = columns.take(p, 1) * width + columns.take(q, 1)
            starts = np.arange(0, products.size + 1, len(p), dtype=np.int32)
            parts = products.ravel(), places.ravel(), starts
            self._squares = sparse.csr_array(parts, (len(matrix), width**2))
            starts = np.arange(0, values.size + 1, n_entries, dtype=np.int32)
            self.matrix = sparse.csr_array((values.ravel(), columns.ravel(), starts), matrix.shape)

    def gram(self, weights: Array) -> Array:
        """Aᵀ diag(weights) A."""
        if self._squares is None:
            return (self.matrix.T * weights) @ self.matrix
        half = (weights @ self._squares).reshape(self.matrix.shape[1], -1) / 2
        return half + half.T

    def variances(self, covariance: Array) -> Array:
        """The diagonal of A Σ Aᵀ, for a symmetric Σ."""
        if self._squares is None:
            return np.einsum("ij,ij->i", self.matrix @ covariance, self.matrix)
        return self._squares @ covariance.ravel()


@dataclass(frozen=True)
class Quadratic:
    """Q(θ) = constant + gradientᵀθ + ½ θᵀ hessian θ.

    Unless the Hessian is positive definite, the cached properties raise a `LinAlgError`.
    """

    constant: float
    gradient: Array
    hessian: Array

    def plus(self, other: "Quadratic", times: float = 1.0) -> "Quadratic":
        """Q + times · other."""
        return Quadratic(
            self.constant + times * other.constant,
            self.gradient + times * other.gradient,
            self.hessian + times * other.hessian,
        )

    def mixed(self, other: "Quadratic", share: float) -> "Quadratic":
        """(1 − share) Q + share · other."""
        return other if share == 1 else self.plus(other.plus(self, -1), share)

    def best_share(self, other: "Quadratic", barrier: float) -> float:
        """The share of another in the mixture with the highest `merit`."""
        # In these coordinates both Hessians are diagonal, so that each trial costs next to nothing.
        ratios, vectors = np.linalg.eigh(self.root.T @ other.hessian @ self.root)
        own, others = np.array([self.gradient, other.gradient]) @ self.root @ vectors
        shares = _SHARES[:, None] / max(1 - ratios[0], 1)
        curvatures, slopes = 1 + shares * (ratios - 1), own + shares * (others - own)
        merits = np.sum(barrier * np.log(curvatures) - slopes**2 / curvatures, axis=1) / 2
        merits += shares[:, 0] * (other.constant - self.constant)
        return float(shares[np.where(curvatures.min(axis=1) > 1e-6, merits, -np.inf).argmax(), 0])

    def merit(self, barrier: float) -> float:
        """Min Q + (barrier / 2) log det hessian."""
        return self.minimum - barrier * np.log(self.root.diagonal()).sum()

    def slope(self, theta: Array) -> Array:
        """∇Q(θ)."""
        return self.gradient + self.hessian @ theta

    def mean(self, theta: Array, covariance: Array | float = 0.0) -> float:
        """The mean of Q around θ."""
        at_theta = self.constant + (self.gradient + self.slope(theta)) @ theta / 2
        return float(at_theta + np.sum(self.hessian * covariance) / 2)

    @cached_property
    def root(self) -> Array:
        """An upper triangular L with L Lᵀ = hessian⁻¹."""
        factor = np.linalg.cholesky(self.hessian)
        return solve_triangular(factor, np.eye(len(factor)), lower=True, check_finite=False).T

    @cached_property
    def centre(self) -> Array:
        """The minimiser."""
        return -self.root @ (self.gradient @ self.root)

    @cached_property
    def minimum(self) -> float:
        """The least value."""
        least = float(self.constant - np.sum((self.gradient @ self.root) ** 2) / 2)
        if not np.isfinite(least):  # a NaN would pass every later comparison unseen
            raise np.linalg.LinAlgError("The quadratic has overflowed.")
        return least

    def boxes(self, forms: Forms, level: float) -> Array:
        """The least and the greatest of each score where Q ≤ level, of shape (2, n)."""
        inverse = self.root @ self.root.T
        leverage = forms.variances(inverse) + ROUNDING * forms.norms * inverse.diagonal().max()
        reach = np.sqrt(2 * (max(level - self.minimum, 0) + ROUNDING) * leverage)
        return forms.matrix @ self.centre + np.outer([-1, 1], reach + ROUNDING)
