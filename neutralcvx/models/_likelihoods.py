"""From each row's scores to its class probabilities, and to the decisions taken from them.

K classes have K − 1 scores. Rows run along the last axis, which makes sums over classes fast.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from neutralcvx._newton import differentiate
from neutralcvx._typing import Array
from neutralcvx.exceptions import InputError

# Probabilities stay above e⁻³⁰⁰, so no ratio becomes 0/0 and no product becomes subnormal.
_LOWEST_EXPONENT = -300.0


class Outputs(ABC):
    """The f_k(z) to which bounds apply."""

    @abstractmethod
    def proba(self, z: Array) -> Array:
        """f, of shape (K, n), from scores of shape (K − 1, n)."""

    @abstractmethod
    def slopes(self, z: Array, f: Array) -> Array:
        """∂f_k/∂z_l, of shape (K, K − 1, n)."""

    def cotangents(self, z: Array, f: Array, classes: Array, a: Array) -> Array:
        """∂(a f_k)/∂z, of shape (m, K − 1, n), for each of the `classes` (m,) and its a (m, n)."""
        return self.slopes(z, f)[classes] * a[:, None]

    def distinct_slopes(self, z: Array, f: Array) -> tuple[Array, Array, Array]:
        """Pairs k − 1 and l − 1 with their ∂f_k/∂z_l; of two that are equal, perhaps only one."""
        first, second = np.indices((len(z), len(z))).reshape(2, -1)
        return first, second, self.slopes(z, f)[1 + first, second]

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


class Softmax(Likelihood):
    """The logistic likelihood f = softmax(0, z_1, ..., z_K−1). Scores are relative to class 0."""

    def proba(self, z: Array) -> Array:
        return softmax(z)[0]

    def slopes(self, z: Array, f: Array) -> Array:
        return self.cotangents(z, f, np.arange(len(f)), np.ones((len(f), 1)))

    def cotangents(self, z: Array, f: Array, classes: Array, a: Array) -> Array:
        mass, own = a * f[classes], np.flatnonzero(classes)
        cotangents = mass[:, None] * -f[1:]  # since ∂f_k/∂z_l = f_k (δ_kl − f_l)
        cotangents[own, classes[own] - 1] += mass[own]
        return cotangents

    def distinct_slopes(self, z: Array, f: Array) -> tuple[Array, Array, Array]:
        first, second = np.tril_indices(len(z))
        slopes = np.empty((len(first), f.shape[1]))
        for k, own in enumerate(np.split(slopes, np.arange(1, len(z)).cumsum()), 1):
            np.multiply(f[1 : k + 1], -f[k], out=own)
            own[-1] += f[k]
        return first, second, slopes

    def constant(self, shares: Array) -> Array:
        return np.log(shares[1:] / shares[0])

    def loss(self, z: Array, y: Array) -> tuple[Array, Array, Array]:
        (f, log_total), labels = softmax(z), one_hot(y, len(z) + 1)
        return log_total - (z * labels).sum(axis=0), f[1:] - labels, f

    def loss_hessians(self, z: Array, f: Array, y: Array) -> Array:
        return class_covariance(f)

    def cost_hessians(self, z: Array, f: Array, costs: Array) -> Array:
        return cost_hessian(f, f * (costs - (f * costs).sum(axis=0)))


@dataclass(frozen=True)
class Sharpened(Outputs):
    """softmax((z − cutoff) / temperature), which becomes the decisions as the temperature falls."""

    temperature: float
    cutoff: float

    def proba(self, z: Array) -> Array:
        return softmax((z - self.cutoff) / self.temperature)[0]

    def slopes(self, z: Array, f: Array) -> Array:
        return Softmax().slopes(z, f) / self.temperature

    def cotangents(self, z: Array, f: Array, classes: Array, a: Array) -> Array:
        return Softmax().cotangents(z, f, classes, a / self.temperature)

    def distinct_slopes(self, z: Array, f: Array) -> tuple[Array, Array, Array]:
        first, second, slopes = Softmax().distinct_slopes(z, f)
        return first, second, np.divide(slopes, self.temperature, out=slopes)

    def cost_hessians(self, z: Array, f: Array, costs: Array) -> Array:
        return Softmax().cost_hessians(z, f, costs / self.temperature**2)


@dataclass(frozen=True)
class Decisions(Outputs):
    """One-hot decisions. Class 0 scores the cut-off, and a tie goes to the earlier class."""

    cutoff: float

    def proba(self, z: Array) -> Array:
        return winners(np.vstack([np.full(z.shape[1], self.cutoff), z])).astype(float)

    def slopes(self, z: Array, f: Array) -> Array:
        raise InputError(
            "Constraints on decisions are step functions, which no solver can follow. Solve "
            "problem.sharpened(temperature, threshold), or call the estimator's fit.",
            "problem",
        )


def softmax(scores: Array) -> tuple[Array, Array]:
    """Probabilities (n_classes, n) and log Σ exp (n,), from scores (n_classes − 1, n)."""
    proba = np.empty((len(scores) + 1, scores.shape[1]))
    if np.abs(scores).max(initial=0) < -_LOWEST_EXPONENT / 2:
        # Nothing can overflow, so no shift is needed, and class 0 needs no exponential.
        top, proba[0] = 0.0, 1.0
        np.exp(scores, out=proba[1:])
    else:
        top = np.maximum(scores.max(axis=0), 0)
        proba[0], proba[1:] = -top, scores - top
        np.exp(np.maximum(proba, _LOWEST_EXPONENT, out=proba), out=proba)
    total = proba.sum(axis=0)
    proba /= total
    return proba, top + np.log(total)


def winners(scores: Array) -> Array:
    """Mark the first of each column's largest scores, (K, n); `argmax` is slow along that axis."""
    marks = ~(scores < scores.max(axis=0))
    is_taken = marks[0].copy()
    for own in marks[1:]:
        own &= ~is_taken
        is_taken |= own
    return marks


def one_hot(y: Array, n_classes: int) -> Array:
    """The labels of classes 1 and up, of shape (n_classes − 1, n)."""
    return y == np.arange(1, n_classes)[:, None]


def class_covariance(proba: Array) -> Array:
    """diag(f) − ffᵀ for classes 1 and up, (K − 1, K − 1, n): the loss's Hessian in the scores."""
    diagonal = np.arange(len(proba) - 1)
    matrices = -proba[1:, None] * proba[1:]
    matrices[diagonal, diagonal] += proba[1:]
    return matrices


def cost_hessian(proba: Array, excess: Array) -> Array:
    """diag(e) − efᵀ − feᵀ: the Hessian of cᵀf in the scores, for e = f ∘ (c − fᵀc)."""
    diagonal = np.arange(len(proba) - 1)
    cross = excess[1:, None] * proba[1:]
    matrices = -cross - cross.transpose(1, 0, 2)
    matrices[diagonal, diagonal] += excess[1:]
    return matrices
