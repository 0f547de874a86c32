"""The regression problem at one θ.

The constraint depends on θ only through the positions t = Xβ in noise units, where β = θ / σ(θ).
For the point at row j let δ_i = t_i − t_j, q_i ∝ weight_i K(δ_i) and p_i ∝ q_i g(v | x_i), each
summing to 1, and let D have the rows x_i − x_j. Then, in β,

    ∇  log ratio = Dᵀ(qδ) − Dᵀ(pδ)
    ∇² log ratio = Dᵀ diag((p − q)(δ² − 1)) D + Dᵀ(qδ)(qδ)ᵀD − Dᵀ(pδ)(pδ)ᵀD

If σ is the root-mean-square residual then ∇(1/σ) = −κ/σ, with κ = Xᵀ(weight · residual) / σ².
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neutralcvx._ratios import GaussianAxis, kernel, ratios_at_rows, ratios_with_groups
from neutralcvx._typing import Array
from neutralcvx.problems._base import NO_IDS, NO_MULTIPLIERS, largest
from neutralcvx.problems._curvature import MAX_DENSE_PARAMS, Curvature, MatrixFreeCurvature
from neutralcvx.problems._linear import DESCRIPTION, POINTS_PER_STEP, LinearPoint, spread_out

# A perfect fit would leave f without width. Relative to the deviation of y.
_LEAST_NOISE = 1e-8


class _Neighbourhoods(NamedTuple):
    """δ, p and q of some constraints, each of shape (m, n_rows), and their x_j, (m, n_params)."""

    delta: Array
    p: Array
    q: Array
    inputs: Array


class GaussianPoint(LinearPoint):
    """Constraint ids run over (line, row); a line is one group, or one continuous viewpoint."""

    def __init__(self, problem: Any, theta: Array) -> None:
        super().__init__(problem, theta)
        self._prediction = problem._predict(theta[None])[0]
        self._residual = self._prediction - problem._target
        self._mean_square = problem._weight @ self._residual**2
        if problem.target_noise is None:
            self._sigma = np.sqrt(self._mean_square + _LEAST_NOISE**2)
        else:
            self._sigma = problem.target_noise / problem._unit
        self._positions = self._prediction / self._sigma

    @property
    def noise(self) -> float:
        """The standard deviation of f, in the units of y."""
        return float(self._sigma * self.problem._unit)

    @property
    def objective(self) -> float:
        """Half the penalised mean squared error, relative to the variance of y."""
        return float(self._mean_square + self.problem._ridge @ self.theta**2) / 2

    @cached_property
    def _loss_gradient(self) -> Array:
        return self.problem._weighted_sums((self.problem._weight * self._residual)[None])[0]

    @property
    def gradient(self) -> Array:
        """The objective's gradient."""
        return self._loss_gradient + self.problem._ridge * self.theta

    @cached_property
    def _lines(self) -> list[tuple[Any, Any, Array | GaussianAxis]]:
        """Each line's viewpoint, group label, and probabilities or axis."""
        lines: list[tuple[Any, Any, Array | GaussianAxis]] = []
        for viewpoint, g in self.problem._viewpoints:
            if isinstance(g, GaussianAxis):
                lines.append((viewpoint, None, g))
            else:
                lines.extend(
                    (viewpoint, group, g[:, v]) for v, group in enumerate(viewpoint.groups)
                )
        return lines

    @cached_property
    def ratios(self) -> Array:
        """The ratio at every point, of shape (n_lines, n_rows)."""
        return np.vstack(
            [
                ratios_at_rows(self._positions, g)
                if isinstance(g, GaussianAxis)
                else ratios_with_groups(self._positions, g, self.problem._weight).T
                for _, g in self.problem._viewpoints
            ]
        )

    @property
    def achieved_eta(self) -> float:
        """The largest ratio, minus 1."""
        return max(float(self.ratios.max()) - 1, 0.0)

    @cached_property
    def values(self) -> Array:
        """Log ratio − log(1 + η)."""
        return np.log(np.maximum(self.ratios.ravel(), 1e-30)) - np.log1p(self.problem.eta)

    def slack(self) -> Array:
        """How far each constraint's ratio lies inside its bound."""
        return 1 + self.problem.eta - self.ratios.ravel()

    def working_set(self, size: int) -> Array:
        """A spread of the worst points of each line."""
        if size == 1:
            return largest(self.values, size)
        candidates = []
        for line, (_, _, g) in enumerate(self._lines):
            axes = [self._positions, *([g.positions] if isinstance(g, GaussianAxis) else [])]
            rows = spread_out(self.ratios[line], axes, POINTS_PER_STEP * len(axes))
            candidates.append(line * len(self._positions) + rows)
        pool = np.concatenate(candidates)
        return pool[largest(self.values[pool], min(size, 4 * POINTS_PER_STEP))]

    def _batches(self, n_ids: int) -> list[Array]:
        """Positions in a list of ids, so few at a time that their neighbourhoods stay small."""
        size = max(2**20 // len(self._positions), 1)
        return [np.arange(start, min(start + size, n_ids)) for start in range(0, n_ids, size)]

    def _neighbourhoods(self, ids: Array) -> _Neighbourhoods:
        problem = self.problem
        lines, rows = np.divmod(ids, len(self._positions))
        q = kernel(self._positions[rows], self._positions) * problem._weight
        p = q.copy()
        for weights, line, row in zip(p, lines, rows, strict=True):
            g = self._lines[line][2]
            weights *= (
                kernel(g.positions[[row]], g.positions)[0] if isinstance(g, GaussianAxis) else g
            )
        p /= np.maximum(p.sum(axis=1, keepdims=True), 1e-300)
        q /= q.sum(axis=1, keepdims=True)
        inputs = (problem._X[rows] - problem._scaling.centre) / problem._scaling.scale
        return _Neighbourhoods(self._positions - self._positions[rows, None], p, q, inputs)

    def _differences(self, row_weights: Array, inputs: Array) -> Array:
        """Dᵀ row_weights for each constraint, of shape (m, n_params)."""
        return self.problem._weighted_sums(row_weights) - row_weights.sum(axis=1)[:, None] * inputs

    @cached_property
    def _kappa(self) -> Array:
        is_fixed = self.problem.target_noise is not None
        return np.zeros_like(self.theta) if is_fixed else self._loss_gradient / self._sigma**2

    def jacobian(self, ids: Array) -> Array:
        """The gradients of the given constraints, from the exact sums over all rows."""
        in_beta = np.empty((len(ids), len(self.theta)))
        for batch in self._batches(len(ids)):
            delta, p, q, inputs = self._neighbourhoods(ids[batch])
            in_beta[batch] = self._differences((q - p) * delta, inputs)
        return (in_beta - np.outer(in_beta @ self.theta, self._kappa)) / self._sigma

    def _hessian_product(self, ids: Array, multipliers: Array) -> Callable[[Array], Array]:
        problem, theta, kappa, sigma = self.problem, self.theta, self._kappa, self._sigma

        def loss_product(columns: Array) -> Array:
            return problem._covariance_product(columns) + problem._ridge[:, None] * columns

        if not len(ids):
            return loss_product

        # In β, the constraints add Xᵀ diag(row_weight) X + leftᵀ right.
        row_weight, slope = np.zeros(len(self._positions)), np.zeros(len(theta))
        lefts, rights = [], []
        for batch in self._batches(len(ids)):
            delta, p, q, inputs = self._neighbourhoods(ids[batch])
            bend = (p - q) * (delta**2 - 1)
            of_p, of_q = self._differences(p * delta, inputs), self._differences(q * delta, inputs)
            cross = self._differences(bend, inputs / 2)
            row_weight += multipliers[batch] @ bend
            slope += multipliers[batch] @ (of_q - of_p)
            lefts += [multipliers[batch, None] * part for part in (of_q, -of_p, -inputs, -cross)]
            rights += [of_q, of_p, cross, inputs]
        left, right = np.vstack(lefts), np.vstack(rights)

        def product(columns: Array) -> Array:
            along = kappa @ columns
            moved = (columns - np.outer(theta, along)) / sigma
            bent = problem._gram_product(row_weight, moved) + left.T @ (right @ moved)
            bent -= np.outer(kappa, theta @ bent)
            if problem.target_noise is None:
                bent -= np.outer(slope, along) + np.outer(kappa, slope @ columns)
                of_noise = (
                    3 * np.outer(kappa, along) - problem._covariance_product(columns) / sigma**2
                )
                bent += (theta @ slope) * of_noise
            return loss_product(columns) + bent / sigma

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
            self.problem._diagonal,
        )

    def describe(self, ids: Array) -> pd.DataFrame:
        """The viewpoint, its group or value, the row, its prediction, the ratio and the bound."""
        problem, records = self.problem, []
        for line, row in zip(*np.divmod(ids, len(self._positions)), strict=True):
            viewpoint, group, g = self._lines[line]
            number = problem._row_numbers[row]
            value = viewpoint.prediction[number] if isinstance(g, GaussianAxis) else group
            prediction = problem._mean + problem._unit * self._prediction[row]
            ratio = self.ratios[line, row]
            records.append((viewpoint.name, value, number, prediction, ratio, 1 + problem.eta))
        return pd.DataFrame(records, columns=DESCRIPTION)
