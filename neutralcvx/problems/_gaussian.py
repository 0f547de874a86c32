"""η-neutral linear regression as an optimisation problem."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from neutralcvx._rows import Block, Rows, survey
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_finite, check_number
from neutralcvx.constraints import TOLERANCE, DensityRatios, check_eta
from neutralcvx.models import Links, Regression
from neutralcvx.problems._arguments import check_theta, read_arguments
from neutralcvx.problems._base import SMALL, Problem
from neutralcvx.problems._gaussian_point import GaussianPoint
from neutralcvx.problems._user_terms import CoefConstraints, CoefPenalty, UserTerms
from neutralcvx.viewpoints import Viewpoint


class GaussianProblem(Problem):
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
        eta = check_eta(eta)
        self.alpha = check_number("alpha", alpha)
        self.target_noise = target_noise
        if target_noise is not None:
            check_number("target_noise", target_noise, ends="()")
        X, weight, viewpoints = read_arguments(
            X, y, sensitive_features, sensitive_proba, viewpoints, sample_weight
        )
        y = check_finite("y", np.asarray(y))
        # A row without weight must not be a point at which the ratio is bounded.
        kept, total = np.flatnonzero(weight), weight.sum()
        X, y, weight = X if weight.all() else X[kept], y[kept], weight[kept] / total
        blocks = Block(X, weight, y, np.empty((0, len(y)))).split()
        self.rows = survey(Rows(blocks), len(y), total, self.alpha / total)
        self.model = Regression(X, self.rows)
        self.constraints = DensityRatios.on(viewpoints, kept, weight, eta)
        self.n_params = self.model.n_params
        if coef_constraints is not None or coef_penalty is not None:
            self.user_terms = UserTerms(
                coef_constraints, coef_penalty, self.model, self.model.unit**-2
            )

    @property
    def ridge(self) -> Array:
        """The objective adds ½ Σ ridge · θ²."""
        return self.alpha / self.rows.total_weight * self.model.penalised

    @property
    def eta(self) -> float:
        """The ceiling on every ratio, less 1."""
        return self.constraints.eta

    @eta.setter
    def eta(self, eta: float) -> None:
        self.constraints = replace(self.constraints, eta=check_eta(eta))

    @property
    def is_small(self) -> bool:
        """Whether an iteration costs little more than its CVXPY problem."""
        return self.rows.count * self.n_params <= SMALL

    def with_constraints(self, constraints: DensityRatios) -> Self:
        """A problem with other constraints on the same rows."""
        other = copy(self)
        other.constraints = constraints
        return other

    def at(self, theta: Array) -> GaussianPoint:
        """Evaluate the problem at θ, of shape (n_params,)."""
        return GaussianPoint(self, check_theta(theta, self.n_params))

    @property
    def needs_constant(self) -> bool:
        """At η = 0 the predictions must be independent of the viewpoint, and no search gets there.

        The constraint's gradient vanishes at the constant model, so no penalty is exact.
        """
        return self.eta < TOLERANCE

    def constant(self) -> Array:
        """The θ that predicts the mean of y."""
        return np.zeros(self.n_params)

    def _constant_loss(self) -> float:
        return float(self.model.weight @ self.model.target**2) / 2  # every ratio is 1

    def start(self) -> Array:
        """The least-squares fit, shrunk until it is neutral.

        The constant model would be a poor start: every constraint is flat there.
        """
        free, known = self.unconstrained_fit(), {0.0: 0.0}
        if _excess(1.0, self, free, known) > 0:
            # A closure would end up in a reference cycle of SciPy's, and keep the rows alive.
            brentq(_excess, 0.0, 1.0, (self, free, known), xtol=1e-4, rtol=1e-3)
        return max(share for share, eta in known.items() if eta <= self.eta) * free

    def step_length(self, step: Array) -> float:
        """The root-mean-square change of the predictions, in quarters of the deviation of y."""
        return 4 * float(np.sqrt(self.model.weight @ self.model.predict(step[None])[0] ** 2))

    def coefficients(self, theta: Array) -> tuple[Array, float]:
        """scikit-learn's `coef_` and `intercept_` for θ, in the units of X and y."""
        coef = theta * self.model.unit / self.rows.scaling.scale
        return coef, float(self.model.mean - coef @ self.rows.scaling.centre)

    def parameters(self, coef: Array, intercept: float | None = None) -> Array:
        """The θ of a model with scikit-learn's `coef_`. The intercept follows from it."""
        return np.asarray(coef) * self.rows.scaling.scale / self.model.unit

    def cvxpy_coef(self, theta: cp.Expression) -> cp.Expression:
        """`coef_` in the user's units, as an expression in θ."""
        return self.model.cvxpy_coef(theta)

    def cvxpy_objective(self, theta: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        """`cvxpy_loss` in helper variables, and the equalities that define them."""
        links: list[cp.Constraint] = []
        return self.cvxpy_loss(theta, links), links

    def cvxpy_loss(self, theta: cp.Expression, links: Links = None) -> cp.Expression:
        """The objective as a CVXPY expression, with a term for each row."""
        penalty = cp.multiply(np.sqrt(self.ridge), theta)
        return cp.sum_squares(cp.hstack([self.model.cvxpy_residuals(theta, links), penalty])) / 2


def _excess(
    share: float, problem: GaussianProblem, free: Array, known: dict[float, float]
) -> float:
    """The excess of the shrunk fit's η, on a scale that is about linear in the share."""
    if share not in known:
        known[share] = problem.at(share * free).achieved_eta
    return np.sqrt(np.log1p(known[share])) - np.sqrt(np.log1p(problem.eta))
