"""From θ and a block of rows to their scores."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from neutralcvx._rows import Block, Scaling
from neutralcvx._typing import Array
from neutralcvx.exceptions import InputError

Links: TypeAlias = list[cp.Constraint] | None


class Scores(ABC):
    """z(x; θ). A new kind sets `n_params`, and supplies `forward`, `backward` and `constant`.

    `inputs` are some of the rows, of shape (n, n_features + 1): standardised columns, then ones.

    Attributes
    ----------
    n_params : int
    penalised : float or array of shape (n_params,)
        The objective adds Σ penalised · θ² / (2 C N).
    """

    n_params: int
    penalised: Array | float = 1.0

    @abstractmethod
    def forward(self, theta: Array, inputs: Any) -> Array:
        """The scores, of shape (K − 1, n)."""

    @abstractmethod
    def backward(self, theta: Array, inputs: Any, cotangents: Array) -> Array:
        """The gradient in θ of Σ u ∘ z for each cotangent u: (m, K − 1, n) to (m, n_params)."""

    @abstractmethod
    def constant(self, z: Array) -> Array:
        """A θ that gives every row the scores z, of shape (K − 1,). Solvers start there."""

    def read(self, block: Block) -> Any:
        """The `inputs` of a block."""
        return block.design.to_array()


class LinearScores(Scores):
    """z = W x + b, with θ in standardised coordinates.

    Parameters
    ----------
    scaling : Scaling
    n_classes : int
    sum_to_zero : bool
        Whether the rows of `coef_` do. The ridge penalty makes them, and saying so keeps the
        Hessian regular. The user's own constraints and penalty may want them otherwise.

    Attributes
    ----------
    basis, contrasts : arrays
        The rows of `coef_`, and the scores relative to class 0, as combinations of the rows of θ.
    shape : tuple
        Of θ as a matrix; its last column holds the intercepts.
    """

    def __init__(self, scaling: Scaling, n_classes: int, *, sum_to_zero: bool = True) -> None:
        self.scaling = scaling
        if n_classes == 2:
            self.basis = self.contrasts = np.ones((1, 1))
        else:
            self.basis = linalg.helmert(n_classes).T if sum_to_zero else np.eye(n_classes)
            self.contrasts = self.basis[1:] - self.basis[0]
        self.shape = (self.basis.shape[1], len(scaling.scale) + 1)
        self.n_params = self.shape[0] * self.shape[1]
        self.penalised = np.tile(np.append(scaling.scale**-2, 0), self.shape[0])

    def read(self, block: Block) -> Any:
        return block.design

    def forward(self, theta: Array, inputs: Any) -> Array:
        return inputs.dot(self.contrasts @ theta.reshape(self.shape))

    def backward(self, theta: Array, inputs: Any, cotangents: Array) -> Array:
        sums = inputs.weighted_sums(cotangents.reshape(-1, cotangents.shape[2]))
        return (self.contrasts.T @ sums.reshape(*cotangents.shape[:2], -1)).reshape(
            len(cotangents), -1
        )

    def constant(self, z: Array) -> Array:
        theta = np.zeros(self.shape)
        theta[:, -1] = np.linalg.lstsq(self.contrasts, z)[0]
        return theta.ravel()

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """scikit-learn's `coef_` and `intercept_` for θ, in the units of X."""
        rows = self.basis @ np.reshape(theta, self.shape)
        coef = rows[:, :-1] / self.scaling.scale
        return coef, rows[:, -1] - coef @ self.scaling.centre

    def parameters(self, coef: Array, intercept: Array) -> Array:
        """The inverse of `coefficients`."""
        coef, shape = np.atleast_2d(coef), (len(self.basis), self.shape[1] - 1)
        if coef.shape != shape:
            raise InputError(f"coef must have shape {shape}; got {coef.shape}.", "coef")
        rows = np.column_stack([coef * self.scaling.scale, intercept + coef @ self.scaling.centre])
        return (self.basis.T @ rows).ravel()

    def cvxpy_coef(self, theta: cp.Expression) -> cp.Expression:
        """`coef_` as an expression in θ."""
        slopes = self.basis @ cp.reshape(theta, self.shape, order="C")[:, :-1]
        return cp.multiply(slopes, np.tile(1 / self.scaling.scale, (len(self.basis), 1)))

    def cvxpy_scores(self, theta: cp.Expression, block: Block, links: Links) -> cp.Expression:
        """The scores, of shape (n, K − 1). See `cvxpy_product` for `links`."""
        weights = (self.contrasts @ cp.reshape(theta, self.shape, order="C")).T
        return cvxpy_product(block, weights[:-1], weights[-1:], links)


def cvxpy_product(
    block: Block, slopes: cp.Expression, intercepts: Any, links: Links
) -> cp.Expression:
    """Standardised inputs times `slopes` (n_features, m), plus `intercepts` (1, m).

    Centring makes every score depend on every slope. If `links` is a list, that common part
    gets a variable of its own, defined there, so that the cone program keeps the zeros of X.
    """
    design = block.design
    common = intercepts - (design.centre / design.scale)[None] @ slopes
    if links is not None:
        definition, common = common, cp.Variable(common.shape)
        links.append(common == definition)
    inputs = sparse.csr_array(design.X).multiply(1 / design.scale).tocsr()
    return inputs @ slopes + np.ones((inputs.shape[0], 1)) @ common
