"""Products with a block of standardised inputs, without ever standardising all of X."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from neutralcvx._typing import Array

_NEGLIGIBLE = 1e-24  # smaller weights would bring subnormal numbers, which are very slow
_CACHED_NUMBERS = 2**17

FAR = 1e5
"""A cell is far if it lies this many of its column's spreads from the ordinary ones."""


@dataclass(frozen=True)
class FarColumns:
    """The columns whose variance says nothing of their ordinary cells.

    Attributes
    ----------
    columns, middle, spread : arrays of shape (m,)
        Their positions, and where their ordinary cells lie.
    ridge : float
        The term added to each variance to give the squared scale.
    """

    columns: Array
    middle: Array
    spread: Array
    ridge: float

    def deviations(self, X: Any) -> Array:
        """The far columns of some rows, dense, less their middles; of shape (n, m)."""
        cells = X[:, self.columns]
        return (cells.toarray() if sparse.issparse(cells) else cells) - self.middle

    def are_far(self, deviations: Array) -> Array:
        """Mark the `deviations` that belong to far cells."""
        return np.abs(deviations) > FAR * self.spread

    def remark(self, harm: str) -> str:
        """A message that names the far columns as the cause of `harm`, and gives the remedy."""
        return (
            f"Some cells lie so far from the rest of their column (at positions "
            f"{self.columns.tolist()}) that rounding {harm}. Correct or clip those cells."
        )

    def clip(self, X: Any) -> Any:
        """The other columns, then the far ones, clipped to 100 spreads from the middle."""
        others = X[:, np.setdiff1d(np.arange(X.shape[1]), self.columns)]
        parts = [others, np.clip(self.deviations(X) / self.spread, -100, 100)]
        return sparse.csr_array(sparse.hstack(parts)) if sparse.issparse(X) else np.hstack(parts)


@dataclass(frozen=True)
class Scaling:
    """The map from inputs x to the problem's coordinates (x − centre) / scale.

    Attributes
    ----------
    centre, scale : arrays of shape (n_features,)
    has_offsets : bool
        Whether a column is so far from 0 that it must be centred before it is multiplied.
    variance : array of shape (n_features,)
    far : FarColumns or None
    """

    centre: Array
    scale: Array
    has_offsets: bool
    variance: Array
    far: FarColumns | None = None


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
        sums[:, :-1] = _product(row_weights, self.X)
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


def _product(row_weights: Array, X: Any) -> Array:
    """row_weights @ X."""
    if len(row_weights) > 2:
        return row_weights @ X
    # A matrix product first copies X into BLAS's own layout, which few rows cannot repay.
    return np.reshape([row @ X for row in row_weights], (len(row_weights), X.shape[1]))


def crossed_sums(design: Any, left: Array, right: Array) -> Array:
    """Σ_i left_pi right_qi A_i, of shape (len(left), len(right), n_features + 1)."""
    is_dense = isinstance(design, Design) and not sparse.issparse(design.X)
    if not is_dense or len(left) < len(design.scale):
        if len(left) <= len(right):
            return np.stack([design.weighted_sums(row * right) for row in left])
        return np.stack([design.weighted_sums(left * row) for row in right], axis=1)
    # One wide matrix product is several times faster than many narrow ones.
    columns = design.to_array().T
    size = max(_CACHED_NUMBERS // (len(right) * len(columns)), 128)
    sums = np.zeros((len(left), len(right) * len(columns)))
    for part in (slice(start, start + size) for start in range(0, left.shape[1], size)):
        sums += (
            left[:, part] @ (right[:, None, part] * columns[:, part]).reshape(sums.shape[1], -1).T
        )
    return sums.reshape(len(left), len(right), -1)


class StandardisedDesign:
    """The products of `Design` for a matrix A that is stored as it is, in its own precision."""

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix

    def dot(self, weights: Array) -> Array:
        """Weights @ Aᵀ."""
        return (weights.astype(self._matrix.dtype) @ self._matrix.T).astype(np.float64)

    def grams(self, row_weights: Array) -> Array:
        """Aᵀ diag(w) A for each row w."""
        matrix, size = self._matrix, self._matrix.shape[1]
        if 2 * len(row_weights) < size:
            return np.array([self._gram(weight) for weight in row_weights], dtype=np.float64)
        # Many weights share each product of two columns.
        weights = self._weights(row_weights)
        grams = np.empty((len(weights), size, size))
        for j in range(size):
            grams[:, j, j:] = grams[:, j:, j] = weights @ (matrix[:, j:] * matrix[:, j, None])
        return grams

    def _weights(self, weights: Array) -> Array:
        return np.where(np.abs(weights) < _NEGLIGIBLE, 0, weights).astype(self._matrix.dtype)

    def _gram(self, weight: Array) -> Array:
        # BᵀB costs half as much as a general product. Rows of the rarer sign are then corrected.
        sign = 1 if 2 * np.count_nonzero(weight < 0) <= len(weight) else -1
        root = np.sqrt(np.abs(self._weights(weight)))
        scaled = self._matrix * root[:, None]
        opposite = scaled[sign * weight < 0]
        return sign * ((scaled.T @ scaled).astype(np.float64) - 2 * (opposite.T @ opposite))


class SplitDesign:
    """The products of `Design` for frequent columns that are dense and rare ones that are sparse.

    Parameters
    ----------
    frequent : array of shape (n, n_frequent)
    rare : sparse array of shape (n, n_rare)
    is_rare : array of shape (n_features,)
    scaling : Scaling
    """

    def __init__(
        self, frequent: Array, rare: sparse.csr_array, is_rare: Array, scaling: Scaling
    ) -> None:
        centre, scale = scaling.centre, scaling.scale
        self._dense = np.ones((len(frequent), frequent.shape[1] + 1))
        self._dense[:, :-1] = frequent
        self._dense -= np.append(centre[~is_rare], 0)
        self._dense /= np.append(scale[~is_rare], 1)
        entries = rare.data / scale[is_rare][rare.indices], rare.indices, rare.indptr
        self._by_row = sparse.csr_array(entries, shape=rare.shape)
        self._sparse = self._by_row.tocsc()
        self._by_column = self._sparse.T
        # Products are taken with the rare columns last and not centred, and are then put right.
        self._order = np.argsort(np.append(is_rare, False), kind="stable")
        self._place, self._offset = self._order.argsort(), np.append(is_rare * centre / scale, 0)

    def dot(self, weights: Array) -> Array:
        """Weights @ Aᵀ."""
        own, n_dense = weights[:, self._order], self._dense.shape[1]
        own[:, n_dense - 1] -= weights @ self._offset
        scores = own[:, :n_dense] @ self._dense.T
        for total, row in zip(scores, own[:, n_dense:], strict=True):
            total += self._sparse @ row
        return scores

    def weighted_sums(self, row_weights: Array) -> Array:
        """row_weights @ A."""
        of_rare = [self._by_column @ row for row in row_weights]
        return self._restore(np.hstack([_product(row_weights, self._dense), of_rare]))

    def grams(self, row_weights: Array) -> Array:
        """Aᵀ diag(w) A for each row w."""
        size, weighted = self._dense.shape[1], copy(self._by_column)
        grams = np.empty((len(row_weights), len(self._order), len(self._order)))
        grams[:, :size, :size] = StandardisedDesign(self._dense).grams(row_weights)
        for gram, weight in zip(grams, row_weights, strict=True):
            weighted.data = self._by_column.data * weight[weighted.indices]
            gram[size:, :size] = weighted @ self._dense
            gram[:size, size:] = gram[size:, :size].T
            gram[size:, size:] = (weighted @ self._by_row).toarray()
        return self._restore(self._restore(grams).swapaxes(1, 2))

    def _restore(self, sums: Array) -> Array:
        sums = sums[..., self._place]
        return sums - sums[..., -1:] * self._offset
