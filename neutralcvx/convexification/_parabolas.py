"""Parabolas that lie under h(z) = softplus(z) + c σ(z) on each row's box, and their sum Q(θ).

The parabola that touches h at t stays under it at z just if its curvature is at most

    R(z) = 2 (h(z) − h(t) − h′(t)(z − t)) / (z − t)²

docs/convexification.md proves that R is least at an end of the box, or in one well that lies
beyond the trough of h″. So no curvature is read off a grid.
"""

from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from neutralcvx._typing import Array

ROUNDING = 1e-13
"""A few hundred times the relative error of one operation."""

ROUNDNESS = 6.0
"""How much a small ellipsoid counts beside a high minimum. At 2 it is just the volume."""

_MOST_FLATTENING = 0.7  # of any direction's curvature, in one mixture
_NEAR_TROUGH = 0.01  # closer than this, R would be lost to cancellation
_BRACKET = 1e-3
_R_CURVATURE = 0.011  # ½ |R″| ≤ max |h⁗| / 12 < _R_CURVATURE · (1 + |c|)


class Curve:
    """h, h′ and h″ at z, with σ and σ′, where `cost` is c. All are arrays of shape (n,)."""

    def __init__(self, cost: Array, z: Array) -> None:
        small = np.exp(-np.abs(z))
        larger = 1 / (1 + small)
        self.cost, self.z = cost, z
        self.proba, self.proba_slope = np.where(z > 0, larger, small * larger), small * larger**2
        self.value = np.maximum(z, 0) + np.log1p(small) + cost * self.proba
        self.slope = self.proba + cost * self.proba_slope

    @cached_property
    def curvature(self) -> Array:
        """h″."""
        return self.proba_slope * (1 + self.cost * (1 - 2 * self.proba))

    def above_tangent(self, other: "Curve") -> Array:
        """The height of h at `other` above the tangent here."""
        return other.value - self.value - self.slope * (other.z - self.z)

    def quotient(self, other: "Curve", lift: Array | float) -> Array:
        """R at `other`, for a parabola that touches here and is lowered by `lift`."""
        return 2 * (self.above_tangent(other) + lift) / ((other.z - self.z) ** 2 + 1e-99)


class Boxes:
    """Each row's h, between the ends `low` ≤ z ≤ `high`."""

    def __init__(self, cost: Array, low: Array, high: Array) -> None:
        self.cost, self.low, self.high = cost, Curve(cost, low), Curve(cost, high)
        self.rounding = ROUNDING * (1 + np.abs(cost)) * (1 + np.maximum(-low, high))
        # Where h″ is least. With |c| ≤ 1 it is positive, and has no trough.
        with np.errstate(all="ignore"):
            self.trough = 2 * np.arctanh((1 + np.sqrt(1 + 3 * cost**2)) / (3 * cost))
        self.has_well = (low < self.trough) & (self.trough < high)

    def curvature(self, touch: Curve, bracket: float = _BRACKET) -> tuple[Array, Array]:
        """A κ for each row, and about where its parabola meets h again.

        Lowered by twice `rounding`, that parabola lies under h on the whole box. A wider `bracket`
        for the well is quicker, and gives a smaller κ.
        """
        left, right = (touch.quotient(end, self.rounding) for end in (self.low, self.high))
        kappa = np.minimum(np.minimum(left, right), touch.curvature)
        contact = np.where(left < right, self.low.z, self.high.z)
        rows = np.flatnonzero(self.has_well & (kappa <= 0))  # far out, h″ underflows to 0
        if len(rows):
            least, place = self._well(rows, Curve(self.cost[rows], touch.z[rows]), bracket)
            contact[rows] = np.where(least < kappa[rows], place, contact[rows])
            kappa[rows] = (
                np.minimum(least, kappa[rows])
                - _R_CURVATURE * (1 + np.abs(self.cost[rows])) * bracket**2
            )
        return kappa, contact

    def _well(self, rows: Array, touch: Curve, bracket: float) -> tuple[Array, Array]:
        """R within `bracket` of its minimiser beyond the trough, and that place."""
        cost, near = touch.cost, self.trough[rows]
        floor, is_close = Curve(cost, near).curvature, np.abs(touch.z - near) < _NEAR_TROUGH
        width = np.where(touch.z < near, self.high.z[rows], self.low.z[rows]) - near
        is_towards_negative = width * cost > 0
        for _ in range(int(np.log2(max(2 * np.abs(width).max() / bracket, 1)))):
            width /= 2
            middle = Curve(cost, near + width)
            height = touch.above_tangent(middle)
            is_falling = (middle.slope - touch.slope) * (middle.z - touch.z) < 2 * height
            near = np.where(np.where(height < 0, is_falling, is_towards_negative), middle.z, near)
        place = near + width / 2
        return np.where(is_close, floor, touch.quotient(Curve(cost, place), 0.0)), place


@dataclass(frozen=True)
class Quadratic:
    """Q(θ) = constant + gradientᵀθ + ½ θᵀ hessian θ, made with the given multipliers.

    Q lies under the objective wherever a better neutral point could be. Unless the Hessian is
    positive definite, `whitening`, `centre` and `minimum` raise a `LinAlgError`.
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
            curvatures, slopes = 1 + share * (ratios - 1), own + share * (others - own)
            constant = (1 - share) * self.constant + share * other.constant
            least = constant - slopes**2 @ (0.5 / curvatures)
            return np.log(max(level - least, 1e-12)) - ROUNDNESS / 2 * np.log(curvatures).mean()

        most = _MOST_FLATTENING / max(1 - ratios[0], _MOST_FLATTENING)
        shares = [0.0, most, float(minimize_scalar(size, bounds=(0, most)).x)]
        return min(shares + [1.0] * bool(ratios[0] > 1e-3), key=size)
