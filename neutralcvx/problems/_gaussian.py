"""η-neutral linear regression as an optimisation problem."""

from collections.abc import Sequence
from functools import cached_property

import cvxpy as cp
import numpy as np

from neutralcvx._ratios import GaussianAxis, in_noise_units
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_finite, check_number
from neutralcvx.problems._base import TOLERANCE
from neutralcvx.problems._curvature import MAX_DENSE_PARAMS
from neutralcvx.problems._gaussian_point import GaussianPoint
from neutralcvx.problems._linear import LinearProblem, Links, read_arguments
from neutralcvx.problems._rows import Block, Rows, measure_columns
from neutralcvx.problems._user_terms import CoefConstraints, CoefPenalty, UserTerms
from neutralcvx.viewpoints._values import DiscreteViewpoint, Viewpoint


class GaussianProblem(LinearProblem):
    """Linear regression under η-neutrality: f is a Gaussian around ŷ = wᵀx + b.

    ::

        minimise    (mean((y − ŷ)²) + α ‖w‖² / N) / (2 var(y))
        subject to  log ratio(ŷ_j, v) ≤ log(1 + η)    for every row j

    where v is every group of a discrete viewpoint, and v̂_j for a continuous one. A wrong
    intercept or a free noise level could meet the constraint by blurring f, with the predictions
    no more neutral. So b makes the mean residual 0, and the noise is the root-mean-square residual
    unless it is fixed. θ is standardised; `coefficients` and `parameters` convert it.

    Parameters
    ----------
    X, y, sensitive_features, sensitive_proba, viewpoints, eta, sample_weight
        As in `LogisticProblem`.
    alpha : float
        The ridge penalty, as in scikit-learn's `Ridge`.
    target_noise : float, optional
        A fixed standard deviation of f, in the units of y.
    coef_constraints, coef_penalty : callable, optional
        As in `LogisticProblem`. The penalty is added to half the mean squared error.
    """

    def __init__(
        self,
        X: Table,
        y: Table,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        viewpoints: Sequence[Viewpoint] | None = None,
        eta: float = 1.0,
        alpha: float = 0.0,
        target_noise: float | None = None,
        sample_weight: Table = None,
        coef_constraints: CoefConstraints | None = None,
        coef_penalty: CoefPenalty | None = None,
    ) -> None:
        self.eta = check_number("eta", eta)
        self.alpha = check_number("alpha", alpha)
        self.target_noise = target_noise
        if target_noise is not None:
            check_number("target_noise", target_noise, ends="()")
        X, weight, viewpoints = read_arguments(
            X, y, sensitive_features, sensitive_proba, viewpoints, sample_weight
        )
        y = check_finite("y", np.asarray(y))
        # A row without weight must not be a point at which the ratio is bounded.
        self._row_numbers = np.flatnonzero(weight)
        kept = slice(None) if weight.all() else self._row_numbers
        X, y, total_weight = X if weight.all() else X[kept], y[kept], weight.sum()
        self._X, self._weight = X, weight[kept] / total_weight
        self._viewpoints = [(v, self._distribution(v, kept)) for v in viewpoints]

        self._mean = self._weight @ y
        self._unit = np.sqrt(self._weight @ (y - self._mean) ** 2) if np.ptp(y) else 1.0
        self._target = (y - self._mean) / self._unit
        self._rows = Rows(Block(X, self._weight, self._target, np.empty((0, len(y)))).split())
        self._scaling, variance = measure_columns(self._rows, self.alpha / total_weight)
        self._ridge = self.alpha / total_weight / self._scaling.scale**2
        self._diagonal = variance / self._scaling.scale**2 + self._ridge
        self.n_params = X.shape[1]
        if coef_constraints is not None or coef_penalty is not None:
            self.user_terms = UserTerms(
                coef_constraints, coef_penalty, self.cvxpy_coef, self.n_params, self._unit**-2
            )

    def _distribution(self, viewpoint: Viewpoint, kept: slice | Array) -> Array | GaussianAxis:
        if isinstance(viewpoint, DiscreteViewpoint):
            return viewpoint.proba[kept]
        return GaussianAxis(
            in_noise_units(viewpoint.prediction[kept], viewpoint.noise), self._weight
        )

    def _point(self, theta: Array) -> GaussianPoint:
        return GaussianPoint(self, theta)

    @property
    def needs_constant(self) -> bool:
        """At η = 0 the predictions must be independent of the viewpoint, and no search gets there.

        The constraint's gradient vanishes at the constant model, so no penalty is exact.
        """
        return self.eta < TOLERANCE

    def constant(self) -> Array:
        """The θ that predicts the mean of y."""
        return np.zeros(self.n_params)

    def start(self) -> Array:
        """The least-squares fit, shrunk until it is neutral.

        The constant model would be a poor start: every constraint is flat there.
        """
        return self.make_neutral(self.unconstrained_fit())

    def step_length(self, step: Array) -> float:
        """The root-mean-square change of the predictions, in quarters of the deviation of y."""
        return 4 * float(np.sqrt(self._weight @ self._predict(step[None])[0] ** 2))

    def coefficients(self, theta: Array) -> tuple[Array, float]:
        """scikit-learn's `coef_` and `intercept_` for θ, in the units of X and y."""
        coef = theta * self._unit / self._scaling.scale
        return coef, float(self._mean - coef @ self._scaling.centre)

    def parameters(self, coef: Array, intercept: float | None = None) -> Array:
        """The θ of a model with scikit-learn's `coef_`. The intercept follows from it."""
        return np.asarray(coef) * self._scaling.scale / self._unit

    def _cvxpy_loss(self, theta: cp.Expression, links: Links) -> cp.Expression:
        """The objective as a sum of squares."""
        slopes = cp.reshape(theta, (-1, 1), order="C")
        prediction = self._cvxpy_scores(self._X, slopes, 0.0, links)[:, 0]
        residuals = cp.multiply(np.sqrt(self._weight), prediction - self._target)
        return cp.sum_squares(cp.hstack([residuals, cp.multiply(np.sqrt(self._ridge), theta)])) / 2

    def cvxpy_coef(self, theta: cp.Expression) -> cp.Expression:
        """`coef_` in the user's units, as an expression in θ."""
        return cp.multiply(self._unit / self._scaling.scale, theta)

    def _predict(self, thetas: Array) -> Array:
        """Standardised predictions: from shape (m, n_params) to (m, n_rows)."""
        return self._rows.dot(self._scaling, np.pad(thetas, ((0, 0), (0, 1))))

    def _weighted_sums(self, row_weights: Array) -> Array:
        """Sums of the standardised inputs: from shape (m, n_rows) to (m, n_params)."""
        return self._rows.weighted_sums(self._scaling, row_weights)[:, :-1]

    def _gram_product(self, row_weight: Array, columns: Array) -> Array:
        """Xᵀ diag(row_weight) X @ columns, a few columns at a time to bound the memory."""
        parts = np.array_split(columns.T, 1 + columns.shape[1] * len(row_weight) // 2**22)
        sums = [self._weighted_sums(row_weight * self._predict(p)) for p in parts if len(p)]
        return np.vstack(sums).T

    def _covariance_product(self, columns: Array) -> Array:
        if self.n_params > MAX_DENSE_PARAMS:
            return self._gram_product(self._weight, columns)
        return self._covariance @ columns

    @cached_property
    def _covariance(self) -> Array:
        return self._gram_product(self._weight, np.eye(self.n_params))
