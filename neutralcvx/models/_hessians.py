"""From each row's Hessian in its scores to the Hessian in θ, as a matrix or matrix-free."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from neutralcvx._curvature import MAX_DENSE_PARAMS, Curvature, DenseCurvature, MatrixFreeCurvature
from neutralcvx._rows import Block, Rows, TrainingRows
from neutralcvx._typing import Array
from neutralcvx.models._scores import LinearScores

OfRows: TypeAlias = Callable[[Block, Array], Array]


@dataclass(frozen=True)
class RowHessians:
    """mean(H_i ⊗ a_i a_iᵀ) plus the ridge penalty, for standardised inputs a_i.

    Attributes
    ----------
    rows : TrainingRows
    scores : LinearScores
    ridge, theta : arrays of shape (n_params,)
    of_rows : callable
        Maps a block and its scores to the H_i, of shape (n_classes − 1, n_classes − 1, n).
    """

    rows: TrainingRows
    scores: LinearScores
    ridge: Array
    theta: Array
    of_rows: OfRows

    def matrix(self, *, rough: bool = False) -> Array:
        """The Hessian, of shape (n_params, n_params); if `rough`, from the subsample."""
        rows, contrasts = self.rows.rough if rough else self.rows.exact, self.scores.contrasts
        (blocks,) = rows.sum(_grams, self.scores, self.theta, self.of_rows)
        matrix = np.tensordot(contrasts, np.tensordot(contrasts, blocks, (0, 1)), (0, 1))
        return matrix.transpose(0, 2, 1, 3).reshape(len(self.theta), -1) + np.diag(self.ridge)

    def curvature(
        self, of_loss: "RowHessians", normals: Callable[[], Array], *, rough: bool
    ) -> Curvature:
        """A positive definite model. See `DenseCurvature` for `of_loss` and `normals`."""
        if len(self.theta) > MAX_DENSE_PARAMS:
            return self._matrix_free()
        # The larger ridge covers float32's rounding, and holds back nearly separable directions.
        is_damped = rough and self.rows.rough is not self.rows.all
        return DenseCurvature(
            self.matrix(rough=rough),
            loss_hessian=lambda: of_loss.matrix(rough=rough),
            normals=normals,
            ridge=1e-5 if is_damped else 1e-12,
        )

    def _matrix_free(self) -> Curvature:
        exact = self.rows.all.map(_attach, self.scores, self.theta, self.of_rows)
        convex = cache(lambda: exact.map(_convexify))

        def product(rows: Rows, columns: Array) -> Array:
            return (rows.sum(_product, self.scores, columns.T)[0] + self.ridge * columns.T).T

        return MatrixFreeCurvature(
            lambda columns: product(exact, columns),
            lambda columns: product(convex(), columns),
            exact.sum(_diagonal, self.scores.contrasts)[0].ravel() + self.ridge,
        )


def _grams(block: Block, scores: LinearScores, theta: Array, of_rows: OfRows) -> tuple[Array]:
    """Σ_i weight_i H_i[k, l] a_i a_iᵀ, of shape (K − 1, K − 1, d + 1, d + 1)."""
    design = block.design
    hessians = of_rows(block, scores.forward(theta, design))
    first, second = np.triu_indices(len(hessians))
    grams = design.grams(hessians[first, second] * block.weight)
    blocks = np.empty((len(hessians), len(hessians), *grams.shape[1:]))
    blocks[first, second] = blocks[second, first] = grams
    return (blocks,)


def _attach(block: Block, scores: LinearScores, theta: Array, of_rows: OfRows) -> Block:
    """The block with its weighted H_i in the place of its target, for repeated products."""
    return block._replace(target=of_rows(block, scores.forward(theta, block.design)) * block.weight)


def _convexify(block: Block) -> Block:
    """Make each attached H_i positive semidefinite, by absolute eigenvalues."""
    eigenvalues, vectors = np.linalg.eigh(block.target.transpose(2, 0, 1))
    return block._replace(target=np.einsum("ikm,im,ilm->kli", vectors, abs(eigenvalues), vectors))


def _product(block: Block, scores: LinearScores, steps: Array) -> tuple[Array]:
    """The attached Hessians times steps of shape (m, n_params)."""
    design, weights = block.design, scores.contrasts @ steps.reshape(-1, *scores.shape)
    changes = design.dot(weights.reshape(-1, scores.shape[1])).reshape(*weights.shape[:2], -1)
    return (scores.backward(steps, design, np.einsum("kli,mli->mki", block.target, changes)),)


def _diagonal(block: Block, contrasts: Array) -> tuple[Array]:
    """The diagonal in θ of the attached Hessians, with each row's entry taken as positive."""
    entries = np.abs(np.einsum("kr,kli,lr->ri", contrasts, block.target, contrasts))
    return (block.design.gram_diagonals(entries),)
