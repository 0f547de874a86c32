"""Products with a block of standardised inputs, without ever standardising all of X."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from neutralcvx._typing import Array


@dataclass(frozen=True)
class Scaling:
    """The map from inputs x to the problem's coordinates (x − centre) / scale.

    Attributes
    ----------
    centre, scale : arrays of shape (n_features,)
    has_offsets : bool
        Whether a column is so far from 0 that it must be centred before it is multiplied.
    variance : array of shape (n_features,)
    """

    centre: Array
    scale: Array
    has_offsets: bool
    variance: Array


class Design:
    """A block of rows as the matrix A = [(X − centre) / scale, 1], of shape (n, n_features + 1).

    Centring and scaling are applied to the small factor of each product, so sparse rows stay
    sparse and dense float64 rows are not copied.
    """

    def __init__(self, X: Any, scaling: Scaling) -> None:
        self.scale, self.centre = scaling.scale, scaling.centre
        if scaling.has_offsets and not sparse.issparse(X):
            self.X, self.centre = X - scaling.centre, np.zeros_like(scaling.centre)
        else:
            self.X = X.astype(np.float64, copy=False)

    def dot(self, weights: Array) -> Array:
        """Weights @ Aᵀ: from shape (m, n_features + 1) to (m, n)."""
        slopes = weights[:, :-1] / self.scale
        if sparse.issparse(self.X):
            scores = np.stack([self.X @ row for row in slopes])
        else:
            scores = slopes @ self.X.T
        scores += (weights[:, -1] - slopes @ self.centre)[:, None]
        return scores

    def weighted_sums(self, row_weights: Array) -> Array:
        """row_weights @ A: from shape (m, n) to (m, n_features + 1)."""
        sums = np.empty((len(row_weights), len(self.scale) + 1))
        if len(row_weights) <= 4:
            # A matrix product first copies X into BLAS's own layout, which few rows cannot repay.
            for total, row in zip(sums, row_weights, strict=True):
                total[:-1] = row @ self.X
        else:
            sums[:, :-1] = row_weights @ self.X
        sums[:, -1] = row_weights.sum(axis=1)
        sums[:, :-1] -= sums[:, -1:] * self.centre
        sums[:, :-1] /= self.scale
        return sums

    def grams(self, row_weights: Array) -> Array:
        """Aᵀ diag(w) A for each row w: from shape (m, n) to (m, n_features + 1, n_features + 1)."""
        if not sparse.issparse(self.X):
            return StandardisedDesign(self.to_array()).grams(row_weights)
        grams = np.empty((len(row_weights), len(self.scale) + 1, len(self.scale) + 1))
        centre, by_column = self.centre / self.scale, self.X.T.tocsr()
        structure = by_column.indices, by_column.indptr
        for gram, weight, sums in zip(
            grams, row_weights, self.weighted_sums(row_weights), strict=True
        ):
            weighted = (by_column.data * weight[by_column.indices], *structure)
            raw = (sparse.csr_array(weighted, shape=by_column.shape) @ self.X).toarray()
            cross = np.outer(sums[:-1] + sums[-1] * centre / 2, centre)
            gram[:-1, :-1] = raw / np.outer(self.scale, self.scale) - cross - cross.T
            gram[-1] = gram[:, -1] = sums
        return grams

    def gram_diagonals(self, row_weights: Array) -> Array:
        """The diagonals of `grams`, of shape (m, n_features + 1)."""
        if not sparse.issparse(self.X):
            return row_weights @ np.square(self.to_array())
        sums, centre = self.weighted_sums(row_weights), self.centre / self.scale
        squares = (row_weights @ self.X.power(2)) / self.scale**2
        sums[:, :-1] = squares - centre * (2 * sums[:, :-1] + sums[:, -1:] * centre)
        return sums

    def to_array(self, dtype: Any = np.float64) -> Array:
        """A itself, dense."""
        X = self.X.toarray() if sparse.issparse(self.X) else self.X
        # Column-major, because scaling each row is then a fast loop down the columns.
        matrix = np.empty((X.shape[0], X.shape[1] + 1), dtype=dtype, order="F")
        np.divide(X - self.centre, self.scale, out=matrix[:, :-1], casting="same_kind")
        matrix[:, -1] = 1
        return matrix


class StandardisedDesign:
    """The products of `Design` for a matrix A that is stored as it is, in its own precision."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix

    def dot(self, weights: Array) -> Array:
        """Weights @ Aᵀ."""
        return (weights.astype(self._matrix.dtype) @ self._matrix.T).astype(np.float64)

    def grams(self, row_weights: Array) -> Array:
        """Aᵀ diag(w) A for each row w."""
        return np.array([self._gram(weight) for weight in row_weights], dtype=np.float64)

    def _gram(self, weight: Array) -> Array:
        # BᵀB costs half as much as a general product. Rows of the rarer sign are then corrected.
        sign = 1 if 2 * np.count_nonzero(weight < 0) <= len(weight) else -1
        # The floor keeps subnormal numbers, which are very slow, out of the product.
        root = np.maximum(np.sqrt(np.abs(weight)), 1e-12).astype(self._matrix.dtype)
        scaled = self._matrix * root[:, None]
        opposite = scaled[sign * weight < 0]
        return sign * ((scaled.T @ scaled).astype(np.float64) - 2 * (opposite.T @ opposite))
