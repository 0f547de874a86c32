"""A quadratic in θ that lies under the objective wherever a better neutral point could be."""

from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from neutralcvx._typing import Array

ROUNDNESS = 6.0
"""How much a small ellipsoid counts beside a high minimum. At 2 it is just the volume."""

_MOST_FLATTENING = 0.7  # of any direction's curvature, in one mixture


@dataclass(frozen=True)
class Quadratic:
    """Q(θ) = constant + gradientᵀθ + ½ θᵀ hessian θ, made with the given multipliers.

    Unless the Hessian is positive definite, `whitening`, `centre` and `minimum` raise a
    `LinAlgError`.
    """

    constant: float
    gradient: Array
    hessian: Array
    multipliers: Array

    @cached_property
    def whitening(self) -> Array:
        """The W with hessian⁻¹ = WᵀW."""
        return np.linalg.inv(np.linalg.cholesky(self.hessian))

    @cached_property
    def centre(self) -> Array:
        """The minimiser."""
        return -self.whitening.T @ (self.whitening @ self.gradient)

    @cached_property
    def minimum(self) -> float:
        """The least value."""
        least = float(self.constant - np.sum((self.whitening @ self.gradient) ** 2) / 2)
        if not np.isfinite(least):  # a NaN would pass every later comparison unseen
            raise np.linalg.LinAlgError("The quadratic has overflowed.")
        return least

    def mixed(self, other: "Quadratic", share: float) -> "Quadratic":
        """(1 − share) Q + share · other."""
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Quadratic(*((1 - share) * own + share * others for own, others in pairs))

    def best_share(self, other: "Quadratic", level: float) -> float:
        """The mixture that is positive definite, and confines Q ≤ `level` most closely.

        It minimises log(level − min Q) − ½ ROUNDNESS · log det(hessian) / d.
        """
        # In these coordinates both Hessians are diagonal, so that each trial costs next to nothing.
        ratios, vectors = np.linalg.eigh(self.whitening @ other.hessian @ self.whitening.T)
        own, others = np.array([self.gradient, other.gradient]) @ self.whitening.T @ vectors

        def size(share: float) -> float:
            bends, slopes = 1 + share * (ratios - 1), own + share * (others - own)
            least = (1 - share) * self.constant + share * other.constant - slopes**2 @ (0.5 / bends)
            return np.log(max(level - least, 1e-12)) - ROUNDNESS / 2 * np.log(bends).mean()

        most = _MOST_FLATTENING / max(1 - ratios[0], _MOST_FLATTENING)
        shares = [0.0, most, float(minimize_scalar(size, bounds=(0, most)).x)]
        return min(shares + [1.0] * bool(ratios[0] > 1e-3), key=size)
