"""The convex problem that chooses a Lagrangian's parabolas and multipliers.

The highest min Q + (μ / 2) log det ∇²Q, over all parabolas and λ ≥ 0, is a concave maximisation.
The second term buys a small ellipsoid. In its dual θ has a mean m and a covariance Σ, and each
score any distribution in its box that has the mean and variance which those give it::

    minimise    the mean objective − (μ / 2) log det Σ
    subject to  the mean of every constraint ≤ 0

Each row's least mean is known from `Boxes.best`, with its parabola as the gradient.
docs/global-solver.md has the derivation.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.convexification._parabolas import Parabolas
from neutralcvx.convexification._quadratic import Quadratic
from neutralcvx.convexification._separable import Lagrangian

LEAST_MULTIPLIER = 1e-12  # a row without any cost would have no distribution of its own
_STIFFNESS = 30.0  # of the penalty on a variance that no distribution in the box has


class Moments(NamedTuple):
    """The mean m (d,), a `root` L (d, d) with Σ = μ L Lᵀ, and the multipliers λ."""

    mean: Array
    root: Array
    multipliers: Array


class RowModel(NamedTuple):
    """½ ω (dv + ℓ dm)² + dc (by_mean · dm + by_variance · dv) − ½ concavity · dc², for each row.

    The first term has rank one, since all moments on one pair of contacts share a parabola.
    """

    omega: Array
    lever: Array
    by_mean: Array
    by_variance: Array
    concavity: Array


class Relaxed:
    """The dual problem's Lagrangian at some moments, for the boxes' `ends` and the weight μ."""

    def __init__(self, rows: Lagrangian, ends: Array, barrier: float, moments: Moments) -> None:
        self.rows, self.ends, self.barrier, self.moments = rows, ends, barrier, moments
        centre, root, multipliers = moments
        covariance, (low, high) = barrier * root @ root.T, ends
        self.mean = mean = rows.forms.matrix @ centre
        self.variance = variance = np.maximum(rows.forms.variances(covariance), 1e-30)
        self.boxes = rows.boxes(multipliers, ends)
        self.contacts = touch, _, kappa, term_kappa = self.boxes.best(mean, variance)
        offset = mean - touch.z
        self.square = square = offset**2 + variance

        # The mean of (z − low)(z − high) cannot be positive, and any multiple of it is a parabola.
        excess = np.maximum((mean - low) * (mean - high) + variance, 0)
        self.stiffness = (
            (excess > 0) * (_STIFFNESS * barrier) / (rows.weight * ((high - low) / 2) ** 4 + 1e-99)
        )
        steepening = self.stiffness * excess
        slope = touch.slope - kappa * touch.z - steepening * (low + high)
        self.parabolas = Parabolas(slope, kappa + 2 * steepening)
        self.least_means = touch.value + touch.slope * offset + kappa * square / 2
        values = self.least_means + steepening * excess / 2
        self._at_zero = (
            touch.value - (touch.slope - kappa * touch.z / 2) * touch.z + steepening * low * high
        )

        self.value = rows.weight @ values + rows.rest(multipliers).mean(centre, covariance)
        self.value -= barrier * (np.linalg.slogdet(root)[1] + len(root) / 2)
        terms = touch.term + touch.term_slope * offset + term_kappa * square / 2
        self.excess = rows.a @ (rows.weight * terms) + rows.constants(multipliers)[1]
        if rows.ellipsoid:
            self.excess[-1] = rows.ellipsoid.mean(centre, covariance)

    @cached_property
    def quadratic(self) -> Quadratic:
        """The sum of the parabolas, which are not yet known to lie under the rows."""
        return self.rows.with_parabolas(self.moments.multipliers, self._at_zero, self.parabolas)

    def second_order(self) -> "RowModel":
        """How each row's least mean changes, to second order."""
        touch, other, kappa, term_kappa = self.contacts
        span, floor = other.z - touch.z, 1e-6 * self.boxes.size + 1e-99
        share = np.minimum(self.square / (span**2 + 1e-30), 1)  # of the mass, at the other contact
        is_walled = self.stiffness > 0
        is_free = (self.ends[0] < other.z) & (other.z < self.ends[1]) & ~is_walled
        own = np.maximum(1 - share, 0.05) / np.maximum(touch.curvature - kappa, floor)
        others = is_free * share / np.maximum(other.curvature - kappa, floor)
        # With three contacts the mean is linear, and a kink at this distance is all its curvature.
        distance = np.abs((self.mean - touch.z) * (self.mean - other.z) + self.variance)
        give = np.maximum(span**2, self.square) * (own + others) + distance / np.maximum(
            np.abs(kappa), floor
        )
        omega = np.where(is_walled, self.stiffness, 1 / give)
        lever = 2 * self.mean - np.where(is_walled, self.ends.sum(axis=0), touch.z + other.z)
        tilt = other.term_slope - touch.term_slope - term_kappa * span
        coupling = omega * others * span * tilt
        return RowModel(
            omega,
            lever,
            touch.term_slope + term_kappa * (self.mean - touch.z) + coupling * lever,
            term_kappa / 2 + coupling,
            others * tilt * (tilt - coupling * span),
        )
