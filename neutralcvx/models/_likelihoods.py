"""From each row's scores to its class probabilities.

K classes have K − 1 scores. Rows run along the last axis, which makes sums over classes fast.
"""

from abc import ABC, abstractmethod

import numpy as np

from neutralcvx._newton import differentiate
from neutralcvx._typing import Array


class Outputs(ABC):
    """The f_k(z) to which bounds apply."""

    @abstractmethod
    def proba(self, z: Array) -> Array:
        """f, of shape (K, n), from scores of shape (K − 1, n)."""

    @abstractmethod
    def slopes(self, z: Array, f: Array) -> Array:
        """∂f_k/∂z_l, of shape (K, K − 1, n)."""

    def pulls(self, z: Array, f: Array, classes: Array, a: Array) -> Array:
        """∂(a f_k)/∂z, of shape (m, K − 1, n), for each of the `classes` (m,) and its a (m, n)."""
        return self.slopes(z, f)[classes] * a[:, None]

    def cost_hessians(self, z: Array, f: Array, costs: Array) -> Array:
        """∇²(Σ_k costs_k f_k), (K − 1, K − 1, n), for costs (K, n); by default by differences."""
        return differentiate(
            lambda z: np.einsum("ki,kli->li", costs, self.slopes(z, self.proba(z))), z
        )


class Likelihood(Outputs):
    """f(y | z). A new one supplies `proba`, `slopes` and `constant`; it need not be log-concave."""

    @abstractmethod
    def constant(self, shares: Array) -> Array:
        """The scores, of shape (K − 1,), at which f equals the given class shares."""

    def loss(self, z: Array, y: Array) -> tuple[Array, Array, Array]:
        """−log f_y (n,), its gradient in z (K − 1, n), and f, for class positions y (n,).

        By default it is computed from f, and so is flat where f_y underflows.
        """
        f, rows = self.proba(z), np.arange(len(y))
        own = np.maximum(f[y, rows], 1e-300)
        return -np.log(own), -self.slopes(z, f)[y, :, rows].T / own, f

    def loss_hessians(self, z: Array, f: Array, y: Array) -> Array:
        """∇²(−log f_y), of shape (K − 1, K − 1, n); by default by differences."""
        return differentiate(lambda z: self.loss(z, y)[1], z)
