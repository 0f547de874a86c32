"""Kamishima, Akaho, Asoh and Sakuma's prejudice remover (2012): the paper's PR."""

import warnings

import numpy as np
from scipy import linalg, optimize
from scipy.special import entr, expit, log_expit
from sklearn.exceptions import ConvergenceWarning

from neutralcvx._scores import probabilities
from neutralcvx._typing import Array
from neutralcvx._validation import check_count, check_number
from neutralcvx.baselines._base import GroupClassifier


class PrejudiceRemover(GroupClassifier):
    """One logistic regression for each group, with a penalty on mutual information.

    ::

        minimise    Σ_i −log f(y_i | x_i, v_i) + λ N I(Ŷ; V) + Σ_v ‖w_v‖² / (2C)

    where Pr(ŷ | v) is group v's mean predicted probability. The objective is not convex; the fit
    is the local optimum that is reached from the fit at λ = 0. The target has two classes.

    Parameters
    ----------
    strength : float
        λ.
    C : float
    max_iter : int
        Of L-BFGS.

    Attributes
    ----------
    coef_ : array of shape (n_groups, n_features)
    intercept_ : array of shape (n_groups,)
    objective_ : float
    n_iter_ : int
    classes_, groups_
    """

    def __init__(self, *, strength: float = 1.0, C: float = 1.0, max_iter: int = 1000) -> None:
        self.strength = strength
        self.C = C
        self.max_iter = max_iter

    def _fit(self, X: Array, y: Array, groups: Array) -> None:
        strength = check_number("strength", self.strength)
        check_count("max_iter", self.max_iter)
        centre = X.mean(axis=0)
        objective = PrejudiceObjective(X - centre, y, groups, check_number("C", self.C, ends="()"))
        weights = np.zeros((len(self.groups_), X.shape[1] + 1))
        self.n_iter_ = 0
        # The first run is short: it only finds where the curvature is worth measuring.
        for stage, limit in ((0.0, 10), (0.0, self.max_iter), (strength, self.max_iter)):
            weights, result = _minimise(objective, stage, weights, limit)
            self.n_iter_ += result.nit
        if np.abs(result.jac).max() > 1e-5:
            message = f"PrejudiceRemover did not converge ({result.message}); raise its max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        self.coef_ = weights[:, :-1]
        self.intercept_ = weights[:, -1] - self.coef_ @ centre
        self.objective_ = float(result.fun * len(y))

    def _proba(self, X: Array, groups: Array) -> Array:
        scores = (X @ self.coef_.T + self.intercept_)[np.arange(len(X)), groups]
        return probabilities(scores[:, None])


class PrejudiceObjective:
    """The objective over N, for weights of shape (n_groups, n_features + 1), intercepts last."""

    def __init__(self, X: Array, y: Array, groups: Array, C: float) -> None:
        members = [groups == group for group in range(groups.max() + 1)]
        self.inputs = [np.column_stack([X[rows], np.ones(rows.sum())]) for rows in members]
        self.targets = [y[rows] for rows in members]
        self.n_rows, self.shares = len(y), np.mean(members, axis=1)
        self.ridge = np.r_[np.full(X.shape[1], 1 / C), 0.0]

    def __call__(self, weights: Array, strength: float) -> tuple[float, Array]:
        """The value and the gradient."""
        scores = [X @ w for X, w in zip(self.inputs, weights, strict=True)]
        proba = [expit(z) for z in scores]
        rates = np.clip([p.mean() for p in proba], 1e-15, 1 - 1e-15)
        overall = self.shares @ rates
        information = _entropy(overall) - self.shares @ _entropy(rates)
        # N·∂I/∂p_i for a row of each group. It counts p_i's part in the overall rate too.
        slopes = strength * np.log(rates * (1 - overall) / (overall * (1 - rates)))

        value = strength * self.n_rows * information + (self.ridge * weights**2).sum() / 2
        gradient = self.ridge * weights
        for group, (X, y) in enumerate(zip(self.inputs, self.targets, strict=True)):
            p = proba[group]
            value -= log_expit((2 * y - 1) * scores[group]).sum()
            gradient[group] += (p - y + slopes[group] * p * (1 - p)) @ X
        return value / self.n_rows, gradient / self.n_rows

    def whiteners(self, weights: Array) -> Array:
        """For each group, the matrix W with WᵀHW = I, where H is the Hessian at λ = 0."""
        factors = []
        for X, w in zip(self.inputs, weights, strict=True):
            p = expit(X @ w)
            # The floor keeps H definite for a group that has only one class.
            scaled = X * np.sqrt(np.maximum(p * (1 - p), 1e-6))[:, None]
            hessian = (scaled.T @ scaled + np.diag(self.ridge)) / self.n_rows
            hessian[np.diag_indices_from(hessian)] *= 1 + 1e-10
            factors.append(linalg.solve_triangular(linalg.cholesky(hessian), np.eye(len(w))))
        return np.array(factors)


def _entropy(rate: Array) -> Array:
    return entr(rate) + entr(1 - rate)


def _minimise(
    objective: PrejudiceObjective, strength: float, start: Array, max_iter: int
) -> tuple[Array, optimize.OptimizeResult]:
    """L-BFGS in whitened coordinates, where one-hot columns do not slow it down."""
    whiteners = objective.whiteners(start)

    def weights(step: Array) -> Array:
        return start + np.einsum("vij,vj->vi", whiteners, step.reshape(start.shape))

    def whitened(step: Array) -> tuple[float, Array]:
        value, gradient = objective(weights(step), strength)
        return value, np.einsum("vij,vi->vj", whiteners, gradient).ravel()

    options = {"maxiter": max_iter, "gtol": 1e-7, "ftol": 0.0}
    result = optimize.minimize(
        whitened, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
    )
    return weights(result.x), result
