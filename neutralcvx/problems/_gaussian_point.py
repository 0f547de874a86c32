"""The regression problem at one θ.

The constraint depends on θ only through the positions t = Xβ in noise units, where β = θ / σ(θ).
For the point at row j let δ_i = t_i − t_j, q_i ∝ weight_i K(δ_i) and p_i ∝ q_i g(v | x_i), each
summing to 1, and let D have the rows x_i − x_j. Then, in β,

    ∇  log ratio = Dᵀ(qδ) − Dᵀ(pδ)
    ∇² log ratio = Dᵀ diag((p − q)(δ² − 1)) D + Dᵀ(qδ)(qδ)ᵀD − Dᵀ(pδ)(pδ)ᵀD

If σ is the root-mean-square residual then ∇(1/σ) = −κ/σ, with κ = Xᵀ(weight · residual) / σ².
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._curvature import MAX_DENSE_PARAMS, Curvature, MatrixFreeCurvature
from neutralcvx._typing import Array
from neutralcvx.constraints import Evaluation
from neutralcvx.problems._base import NO_IDS, NO_MULTIPLIERS, Point
from neutralcvx.problems._passes import count_hessian, recall

# A perfect fit would leave f without width. Relative to the deviation of y.
_LEAST_NOISE = 1e-8


class GaussianPoint(Evaluation, Point):
    """The regression problem at one θ."""

    def __init__(self, problem: Any, theta: Array) -> None:
        super().__init__(problem, theta)
        self._model, self._constraints = problem.model, problem.constraints
        self._ridge = problem.ridge
        model, self._has_fixed_noise = problem.model, problem.target_noise is not None
        self._prediction = model.predict(theta[None])[0]
        self._residual = self._prediction - model.target
        self._mean_square = model.weight @ self._residual**2
        if self._has_fixed_noise:
            self._sigma = problem.target_noise / model.unit
        else:
            self._sigma = np.sqrt(self._mean_square + _LEAST_NOISE**2)
        self._positions, self._key = self._prediction / self._sigma, (theta.tobytes(), self._sigma)

    @property
    def noise(self) -> float:
        """The standard deviation of f, in the units of y."""
        return float(self._sigma * self._model.unit)

    @property
    def objective(self) -> float:
        """Half the penalised mean squared error, relative to the variance of y."""
        return float(self._mean_square + self._ridge @ self.theta**2) / 2

    @cached_property
    def _loss_gradient(self) -> Array:
        return self._model.weighted_sums((self._model.weight * self._residual)[None])[0]

    @property
    def gradient(self) -> Array:
        """The objective's gradient."""
        return self._loss_gradient + self._ridge * self.theta

    @cached_property
    def ratios(self) -> Array:
        """The ratio at every point, of shape (n_curves, n_rows)."""
        compute = partial(self._constraints.ratios, self._positions)
        return recall((self._model, self._constraints.viewpoints), self._key, compute).copy()

    @cached_property
    def values(self) -> Array:
        """Log ratio − log(1 + η)."""
        return np.ravel(np.log(np.maximum(self.ratios, 1e-30)) - np.log1p(self._constraints.etas))

    def slack(self) -> Array:
        """How far each constraint's ratio lies inside its bound."""
        return np.ravel(1 + self._constraints.etas - self.ratios)

    def working_set(self, size: int) -> Array:
        """A spread of the worst points of each curve."""
        return self._constraints.working_set(self._positions, self.ratios, size)

    def _neighbourhoods(self, ids: Array) -> Iterator[tuple[Any, ...]]:
        """Parts of `ids`, so short that their δ, p and q stay small, with those and their x_j."""
        size = max(2**20 // len(self._positions), 1)
        for part in (slice(start, start + size) for start in range(0, len(ids), size)):
            inputs = self._model.inputs(ids[part] % len(self._positions))
            yield part, *self._constraints.neighbourhoods(self._positions, ids[part]), inputs

    def n_people(self, ids: Array) -> Array:
        """The effective number of rows near each given constraint's prediction, in its group."""
        return np.hstack([1 / (p**2).sum(axis=1) for _, _, p, _, _ in self._neighbourhoods(ids)])

    def _differences(self, row_weights: Array, inputs: Array) -> Array:
        """Dᵀ row_weights for each constraint, of shape (m, n_params)."""
        return self._model.weighted_sums(row_weights) - row_weights.sum(axis=1)[:, None] * inputs

    @cached_property
    def _kappa(self) -> Array:
        return 0 * self.theta if self._has_fixed_noise else self._loss_gradient / self._sigma**2

    def jacobian(self, ids: Array) -> Array:
        """The gradients of the given constraints, from the exact sums over all rows."""
        in_beta = np.empty((len(ids), len(self.theta)))
        for batch, delta, p, q, inputs in self._neighbourhoods(ids):
            in_beta[batch] = self._differences((q - p) * delta, inputs)
        return (in_beta - np.outer(in_beta @ self.theta, self._kappa)) / self._sigma

    def _hessian_product(self, ids: Array, multipliers: Array) -> Callable[[Array], Array]:
        count_hessian(self)
        model, theta, kappa, sigma = self._model, self.theta, self._kappa, self._sigma

        def loss_product(columns: Array) -> Array:
            return model.covariance_product(columns) + self._ridge[:, None] * columns

        if not len(ids):
            return loss_product

        # In β, the constraints add Xᵀ diag(row_weight) X + leftᵀ right.
        row_weight, slope = np.zeros(len(self._positions)), np.zeros(len(theta))
        lefts, rights = [], []
        for batch, delta, p, q, inputs in self._neighbourhoods(ids):
            second = (p - q) * (delta**2 - 1)
            of_p, of_q = self._differences(p * delta, inputs), self._differences(q * delta, inputs)
            cross = self._differences(second, inputs / 2)
            row_weight += multipliers[batch] @ second
            slope += multipliers[batch] @ (of_q - of_p)
            lefts += [multipliers[batch, None] * part for part in (of_q, -of_p, -inputs, -cross)]
            rights += [of_q, of_p, cross, inputs]
        left, right = np.vstack(lefts), np.vstack(rights)

        def product(columns: Array) -> Array:
            along = kappa @ columns
            moved = (columns - np.outer(theta, along)) / sigma
            curved = model.gram_product(row_weight, moved) + left.T @ (right @ moved)
            curved -= np.outer(kappa, theta @ curved)
            if not self._has_fixed_noise:
                curved -= np.outer(slope, along) + np.outer(kappa, slope @ columns)
                of_noise = 3 * np.outer(kappa, along) - model.covariance_product(columns) / sigma**2
                curved += (theta @ slope) * of_noise
            return loss_product(columns) + curved / sigma

        return product

    def hessian(self, ids: Array, multipliers: Array) -> Array:
        """The Lagrangian's Hessian."""
        return self._hessian_product(ids, multipliers)(np.eye(len(self.theta)))

    def curvature(self, ids: Array, multipliers: Array, *, rough: bool = False) -> Curvature:
        """A positive definite model of the Hessian."""
        if len(self.theta) <= MAX_DENSE_PARAMS:
            return super().curvature(ids, multipliers)
        return MatrixFreeCurvature(
            self._hessian_product(ids, multipliers),
            self._hessian_product(NO_IDS, NO_MULTIPLIERS),
            self._model.scaling.variance / self._model.scaling.scale**2 + self._ridge,
        )

    def describe(self, ids: Array) -> pd.DataFrame:
        """The viewpoint, its group or value, the row, its prediction, the ratio and the bound."""
        predictions = self._model.mean + self._model.unit * self._prediction
        return self._constraints.describe(ids, predictions, self.ratios)
