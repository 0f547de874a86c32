"""A cap on the share of a regression's variance that the viewpoint explains, solved exactly."""

import numpy as np
from scipy.optimize import brentq

from neutralcvx._typing import Array
from neutralcvx.solvers import Status, Stop
from neutralcvx.surrogates._base import Surrogate
from neutralcvx.surrogates._setting import Setting

_ROUNDING = 1e-12


class ExplainedVariance(Surrogate):
    """The R² of a least-squares fit of the predictions on the viewpoint is at most the level.

    Komiyama, Takeda, Honda and Shimao, "Nonconvex Optimization for Regression with Fairness
    Constraints", ICML 2018. Their model also has the viewpoint as an input, and this one predicts
    from X alone. The two are the same where the viewpoint is linear in X.

    With A the covariance matrix of the inputs' projection on the viewpoint, and Σ their own, the
    constraint is θᵀ(A − level · Σ)θ ≤ 0. That is not convex, but a quadratic objective under one
    quadratic constraint has no duality gap, so the optimum is global.
    """

    def minimize(self, setting: Setting, start: Array) -> Stop:
        self.require(setting.is_regression, "regression")
        self.require(setting.level >= 0, "levels of 0 or more")
        model, weighted = setting.problem.model, setting.viewpoint * setting.weight
        covariance = model.covariance_product(np.eye(model.n_params))
        of_viewpoint = model.weighted_sums(weighted).T @ _whitening(weighted @ setting.viewpoint.T)
        form = of_viewpoint @ of_viewpoint.T - setting.level * covariance
        # In this basis the objective is ½‖x − free‖², and the constraint is Σ strengths · x² ≤ 0.
        hessian = covariance + np.diag(setting.problem.ridge)
        basis = _whitening(hessian)
        strengths, rotation = np.linalg.eigh(basis.T @ form @ basis)
        basis = basis @ rotation
        free = basis.T @ hessian @ setting.unconstrained
        return Stop(basis @ _nearest_in_cone(free, strengths), Status.CONVERGED)


def _whitening(matrix: Array) -> Array:
    """The B with BᵀM B = I on the range of a positive semidefinite M."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    kept = eigenvalues > _ROUNDING * max(eigenvalues[-1], _ROUNDING)
    return vectors[:, kept] / np.sqrt(eigenvalues[kept])


def _nearest_in_cone(point: Array, strengths: Array) -> Array:
    """The x nearest to `point` with Σ strengths · x² ≤ 0, for ascending strengths.

    It is point / (1 + μ · strengths), at a multiplier μ that leaves every divisor positive.
    """
    if strengths @ point**2 <= 0:
        return point
    if strengths[0] > -_ROUNDING:
        return point * (strengths < _ROUNDING)
    # If the first coordinate were 0, the multiplier would lie on its pole.
    point = np.r_[np.copysign(max(abs(point[0]), _ROUNDING), point[0]), point[1:]]
    relative = strengths / strengths[0]

    def at(log_first_divisor: float) -> Array:
        return point / (1 - relative + np.exp(log_first_divisor) * relative)

    return at(brentq(lambda log: strengths @ at(log) ** 2, -60, 0, xtol=1e-14))
