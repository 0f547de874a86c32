"""The linear regression of a standardised target on standardised inputs."""

from functools import cached_property

import cvxpy as cp
import numpy as np

from neutralcvx._curvature import MAX_DENSE_PARAMS
from neutralcvx._rows import TrainingRows
from neutralcvx._typing import Array, Table
from neutralcvx.models._scores import Links, cvxpy_product


class Regression:
    """ŷ = mean + unit · θᵀ(x − centre) / scale, whose mean residual is 0 at every θ.

    Attributes
    ----------
    mean, unit : float
        The mean and standard deviation of y.
    target, weight : arrays of shape (n_rows,)
        The standardised y, and weights that sum to 1.
    """

    def __init__(self, X: Table, rows: TrainingRows) -> None:
        self._X, self._rows, self.scaling = X, rows.all, rows.scaling
        self.n_params, self.penalised = X.shape[1], self.scaling.scale**-2
        y, self.weight = rows.all.column("target"), rows.all.column("weight")
        self.mean = self.weight @ y
        self.unit = np.sqrt(self.weight @ (y - self.mean) ** 2) if np.ptp(y) else 1.0
        self.target = (y - self.mean) / self.unit

    def inputs(self, rows: Array) -> Array:
        """The standardised inputs of some rows."""
        return (self._X[rows] - self.scaling.centre) / self.scaling.scale

    def predict(self, thetas: Array) -> Array:
        """Standardised predictions: from shape (m, n_params) to (m, n_rows)."""
        return self._rows.dot(np.pad(thetas, ((0, 0), (0, 1))))

    def weighted_sums(self, row_weights: Array) -> Array:
        """Sums of the standardised inputs: from shape (m, n_rows) to (m, n_params)."""
        return self._rows.weighted_sums(row_weights)[:, :-1]

    def gram_product(self, row_weight: Array, columns: Array) -> Array:
        """Xᵀ diag(row_weight) X @ columns, a few columns at a time to bound the memory."""
        parts = np.array_split(columns.T, 1 + columns.shape[1] * len(row_weight) // 2**22)
        sums = [self.weighted_sums(row_weight * self.predict(p)) for p in parts if len(p)]
        return np.vstack(sums).T

    def covariance_product(self, columns: Array) -> Array:
        """The inputs' covariance matrix @ columns."""
        if len(columns) > MAX_DENSE_PARAMS:
            return self.gram_product(self.weight, columns)
        return self._covariance @ columns

    @cached_property
    def _covariance(self) -> Array:
        return self.gram_product(self.weight, np.eye(self.n_params))

    def cvxpy_coef(self, theta: cp.Expression) -> cp.Expression:
        """`coef_` as an expression in θ."""
        return cp.multiply(self.unit / self.scaling.scale, theta)

    def cvxpy_residuals(self, theta: cp.Expression, links: Links) -> cp.Expression:
        """The residuals, each times the root of its weight."""
        slopes = cp.reshape(theta, (-1, 1), order="C")
        prediction = cvxpy_product(self._rows.gather(), slopes, 0.0, links)[:, 0]
        return cp.multiply(np.sqrt(self.weight), prediction - self.target)
