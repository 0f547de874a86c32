"""One row's term in a Lagrangian, h(z) = base(z) + c φ(z), as a function of its score z."""

from abc import ABC, abstractmethod

import numpy as np

from neutralcvx._typing import Array


class Curve(ABC):
    """h and φ at z, where `cost` is c. The arrays broadcast against each other.

    Attributes
    ----------
    value, slope : arrays
        h and h′.
    term, term_slope : arrays
        φ and φ′. The constraints are sums of φ.
    """

    reach: float
    """Beyond this |z|, h is nearly straight."""

    value: Array
    slope: Array
    term: Array
    term_slope: Array

    def __init__(self, cost: Array, z: Array) -> None:
        self.cost, self.z = cost, z

    @property
    @abstractmethod
    def curvature(self) -> Array:
        """h″."""

    @staticmethod
    @abstractmethod
    def size(cost: Array) -> Array:
        """A bound on |h″| and |h′|, which is the scale of their rounding."""

    @staticmethod
    @abstractmethod
    def turns(cost: Array) -> Array:
        """The zeros of h‴ in rising order, of shape (k, n). Between them h″ is monotone."""

    @staticmethod
    def on_envelope(cost: Array, z: Array) -> Array:
        """A point whose tangent is that of h's convex envelope at z, or else z."""
        return z


class LogisticCurve(Curve):
    """h = softplus(z) + c σ(z)."""

    reach = 20.0

    def __init__(self, cost: Array, z: Array) -> None:
        super().__init__(cost, z)
        small = np.exp(-np.abs(z))
        larger = 1 / (1 + small)
        smaller = small * larger
        self.term, self.term_slope = np.where(z > 0, larger, smaller), smaller * larger
        self.value = np.maximum(z, 0) - np.log(larger) + cost * self.term
        self.slope = self.term + cost * self.term_slope

    @property
    def curvature(self) -> Array:
        return self.term_slope * (1 + self.cost * (1 - 2 * self.term))

    @staticmethod
    def size(cost: Array) -> Array:
        return 1 + np.abs(cost)

    @staticmethod
    def turns(cost: Array) -> Array:
        # With τ = tanh(z / 2), h″ = (1 − τ²)(1 − cτ) / 4. Unless |c| > 1, one turn is at infinity.
        root = 1 + np.sqrt(1 + 3 * cost**2)
        with np.errstate(divide="ignore", over="ignore"):
            peak, trough = 2 * np.arctanh(np.clip([-cost / root, root / (3 * cost)], -1, 1))
        return np.array([np.minimum(peak, trough), np.maximum(peak, trough)])

    @staticmethod
    def on_envelope(cost: Array, z: Array) -> Array:
        side = np.copysign(1, cost)
        with np.errstate(divide="ignore"):  # with |c| ≤ 1, h is convex throughout
            return side * np.minimum(side * z, -np.log(np.maximum(np.abs(cost) - 1, 0)))


class GaussianCurve(Curve):
    """h = c exp(−z² / 2)."""

    reach = 5.0

    def __init__(self, cost: Array, z: Array) -> None:
        super().__init__(cost, z)
        # The cut-off keeps subnormal numbers, which are very slow, out of the products.
        self.term = np.exp(np.maximum(-0.5 * z * z, -200))
        self.term_slope = -z * self.term
        self.value, self.slope = cost * self.term, cost * self.term_slope

    @property
    def curvature(self) -> Array:
        return (self.z * self.z - 1) * self.value

    @staticmethod
    def size(cost: Array) -> Array:
        return np.abs(cost)

    @staticmethod
    def turns(cost: Array) -> Array:
        return np.outer([-np.sqrt(3), 0, np.sqrt(3)], np.ones(len(cost)))
