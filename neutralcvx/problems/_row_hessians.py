"""From each row's Hessian in its scores to the Hessian in θ, as a matrix or matrix-free."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.problems._curvature import (
    MAX_DENSE_PARAMS,
    Curvature,
    DenseCurvature,
    MatrixFreeCurvature,
)
from neutralcvx.problems._design import Scaling
from neutralcvx.problems._rows import Block, Rows

OfRows: TypeAlias = Callable[[Block, Array], Array]


@dataclass(frozen=True)
class RowHessians:
    """mean(H_i ⊗ a_i a_iᵀ) plus the ridge penalty, for standardised inputs a_i.

    Attributes
    ----------
    problem : LogisticProblem
    weights : array of shape (n_classes − 1, n_features + 1)
        They give the scores.
    of_rows : callable
        Maps a block and its scores to the H_i, of shape (n_classes − 1, n_classes − 1, n).
    """

    problem: Any
    weights: Array
    of_rows: OfRows

    def matrix(self, *, rough: bool = False) -> Array:
        """The Hessian, of shape (n_params, n_params); if `rough`, from the problem's sketch."""
        problem, contrasts = self.problem, self.problem._contrasts
        rows, scaling = problem._rough_rows if rough else (problem._rows, problem._scaling)
        blocks = rows.sum(_grams, scaling, self.weights, self.of_rows)[0]
        matrix = np.tensordot(contrasts, np.tensordot(contrasts, blocks, (0, 1)), (0, 1))
        matrix = matrix.transpose(0, 2, 1, 3).reshape(problem.n_params, problem.n_params)
        return matrix + np.diag(problem._ridge)

    def curvature(
        self, of_loss: "RowHessians", normals: Callable[[], Array], *, rough: bool
    ) -> Curvature:
        """A positive definite model. See `DenseCurvature` for `of_loss` and `normals`."""
        if self.problem.n_params > MAX_DENSE_PARAMS:
            return self._matrix_free()
        is_float32 = rough and self.problem._rough_rows[1] is None
        return DenseCurvature(
            self.matrix(rough=rough),
            loss_hessian=lambda: of_loss.matrix(rough=rough),
            normals=normals,
            ridge=1e-5 if is_float32 else 1e-12,
        )

    def _matrix_free(self) -> Curvature:
        problem, contrasts, scaling = self.problem, self.problem._contrasts, self.problem._scaling
        exact = problem._rows.map(_attach, scaling, self.weights, self.of_rows)
        convex = cache(lambda: exact.map(_convexify))

        def product(rows: Rows, columns: Array) -> Array:
            directions = contrasts @ columns.T.reshape(-1, *problem._shape)
            images = contrasts.T @ rows.sum(_product, scaling, directions)[0]
            return (images.reshape(-1, problem.n_params) + problem._ridge * columns.T).T

        return MatrixFreeCurvature(
            lambda columns: product(exact, columns),
            lambda columns: product(convex(), columns),
            exact.sum(_diagonal, scaling, contrasts)[0].ravel() + problem._ridge,
        )


def _grams(block: Block, scaling: Scaling | None, weights: Array, of_rows: OfRows) -> tuple[Array]:
    """Σ_i weight_i H_i[k, l] a_i a_iᵀ, of shape (K − 1, K − 1, d + 1, d + 1)."""
    design = block.design(scaling)
    hessians = of_rows(block, design.dot(weights))
    first, second = np.triu_indices(len(hessians))
    grams = design.grams(hessians[first, second] * block.weight)
    blocks = np.empty((len(hessians), len(hessians), *grams.shape[1:]))
    blocks[first, second] = blocks[second, first] = grams
    return (blocks,)


def _attach(block: Block, scaling: Scaling, weights: Array, of_rows: OfRows) -> Block:
    """The block with its weighted H_i in the place of its target, for repeated products."""
    return block._replace(target=of_rows(block, block.design(scaling).dot(weights)) * block.weight)


def _convexify(block: Block) -> Block:
    """Make each attached H_i positive semidefinite, by absolute eigenvalues."""
    eigenvalues, vectors = np.linalg.eigh(block.target.transpose(2, 0, 1))
    return block._replace(target=np.einsum("ikm,im,ilm->kli", vectors, abs(eigenvalues), vectors))


def _product(block: Block, scaling: Scaling, directions: Array) -> tuple[Array]:
    """The attached Hessians times directions of shape (m, K − 1, d + 1)."""
    design = block.design(scaling)
    n_directions, n_scores, width = directions.shape
    changes = design.dot(directions.reshape(-1, width)).reshape(n_directions, n_scores, -1)
    bent = np.einsum("kli,mli->mki", block.target, changes).reshape(n_directions * n_scores, -1)
    return (design.weighted_sums(bent).reshape(directions.shape),)


def _diagonal(block: Block, scaling: Scaling, contrasts: Array) -> tuple[Array]:
    """The diagonal in θ of the attached Hessians, with each row's entry taken as positive."""
    entries = np.abs(np.einsum("kr,kli,lr->ri", contrasts, block.target, contrasts))
    return (block.design(scaling).gram_diagonals(entries),)
