"""η-neutral logistic regression as an optimisation problem."""

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import linalg
from scipy.special import entr, logit
from sklearn.utils import column_or_1d

from neutralcvx._dask import is_dask
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_number
from neutralcvx.problems import _softmax
from neutralcvx.problems._columns import Columns, build_columns
from neutralcvx.problems._curvature import MAX_DENSE_PARAMS
from neutralcvx.problems._linear import LinearProblem, Links, read_arguments
from neutralcvx.problems._logistic_point import LogisticPoint
from neutralcvx.problems._rows import Block, Rows
from neutralcvx.problems._samples import ENOUGH_ROWS, survey
from neutralcvx.problems._user_terms import CoefConstraints, CoefPenalty, UserTerms
from neutralcvx.viewpoints._values import DeferredGroups, Viewpoint, encode_labels

MAX_CLASSES = 100
_SMALL_HESSIAN = 2e7  # multiplications below which an exact Hessian costs next to nothing


class LogisticProblem(LinearProblem):
    """Logistic regression under η-neutrality, for any number of classes and viewpoints.

    With f_ik = softmax(W x_i + b)_k and a_iv = g(v | x_i) / mean(g(v | x)) − (1 + η)::

        minimise    mean(−log f_i,y_i) + ‖W‖² / (2 C N)
        subject to  mean(f_ik a_iv) / π_k ≤ 0    for every class k and viewpoint value v

    Means are weighted, N is the total weight, and π_k is the share of the labels in class k.
    θ is in standardised coordinates; `coefficients` and `parameters` convert it.

    Parameters
    ----------
    X : array, sparse matrix or Dask array of shape (n_rows, n_features)
    y : array of shape (n_rows,)
    sensitive_features, sensitive_proba, viewpoints
        Exactly one of: group labels, group probabilities of shape (n_rows, n_groups), or a list of
        `DiscreteViewpoint` and `ContinuousViewpoint`, each bounded on its own.
    eta : float
    C : float
        As in scikit-learn; `np.inf` is the paper's unpenalised loss.
    sample_weight : array of shape (n_rows,), optional
    min_ratio : float, optional
        A floor on every ratio.
    coef_constraints, coef_penalty : callable, optional
        Functions of `coef`, a CVXPY expression shaped like scikit-learn's `coef_`. They return a
        list of convex constraints, and a convex term that is added to the objective.

    Attributes
    ----------
    classes : array of shape (n_classes,)
    class_shares : array of shape (n_classes,)
    """

    _temperature, _cutoff = 1.0, 0.0

    def __init__(
        self,
        X: Table,
        y: Table,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        viewpoints: Sequence[Viewpoint] | None = None,
        eta: float = 0.05,
        C: float = 1.0,
        sample_weight: Table = None,
        min_ratio: float | None = None,
        coef_constraints: CoefConstraints | None = None,
        coef_penalty: CoefPenalty | None = None,
    ) -> None:
        self.eta = check_number("eta", eta)
        self.C = check_number("C", C, ends="(]")
        self.min_ratio = _check_floor(min_ratio)
        self._columns: Columns
        store = self._store_partitions if is_dask(X) else self._store
        store(X, y, sensitive_features, sensitive_proba, viewpoints, sample_weight)
        n_classes, n_features = len(self.classes), self._n_features
        size = (n_classes - 1) * (n_features + 1)
        self._scaling, sketch, self._pilot = survey(
            self._rows,
            4 / (self.C * self._total_weight),
            with_samples=size <= MAX_DENSE_PARAMS and self._n_rows * size**2 > _SMALL_HESSIAN,
        )
        # The rows that rough Hessians use, and their scaling unless they are standardised.
        self._rough_rows = (self._rows, self._scaling) if sketch is None else (sketch, None)

        has_user_terms = coef_constraints is not None or coef_penalty is not None
        # The rows of coef_ as combinations of the rows of θ. The penalty makes them sum to 0, and
        # saying so keeps the Hessian regular. The user's terms may want them otherwise.
        if n_classes == 2:
            self._basis = self._contrasts = np.ones((1, 1))
        else:
            self._basis = np.eye(n_classes) if has_user_terms else linalg.helmert(n_classes).T
            self._contrasts = self._basis[1:] - self._basis[0]
        self._shape = (self._basis.shape[1], n_features + 1)
        self.n_params = self._shape[0] * self._shape[1]
        ridge = np.append(1 / (self.C * self._total_weight * self._scaling.scale**2), 0)
        self._ridge = np.tile(ridge, self._shape[0])
        if has_user_terms:
            self.user_terms = UserTerms(
                coef_constraints, coef_penalty, self.cvxpy_coef, self.n_params
            )

    def _store(
        self, X: Table, y: Table, features: Table, proba: Table, viewpoints: Any, weight: Table
    ) -> None:
        X, weight, viewpoints = read_arguments(X, y, features, proba, viewpoints, weight)
        y = column_or_1d(np.asarray(y))
        codes, labels = encode_labels("y", y)
        self._total_weight = weight.sum()
        weight = weight / self._total_weight
        shares = np.bincount(codes, weight)
        # A class whose rows all have weight 0 is absent, as it would be had they been dropped.
        self.classes, self.class_shares = (
            np.array(labels, dtype=y.dtype)[shares > 0],
            shares[shares > 0],
        )
        check_classes(self.classes)
        codes = np.maximum(np.cumsum(shares > 0) - 1, 0).astype(np.int8)[codes]
        self._columns, viewpoint = build_columns(viewpoints, weight)
        self._rows = Rows(Block(X, weight, codes, viewpoint).split())
        self._n_rows, self._n_features = X.shape

    def _store_partitions(
        self, X: Table, y: Table, features: Table, proba: Table, viewpoints: Any, weight: Table
    ) -> None:
        from neutralcvx.problems._partitions import read_partitions  # Dask is optional

        (viewpoint, *others) = viewpoints or [DeferredGroups.given(features, proba)]
        if others or not isinstance(viewpoint, DeferredGroups):
            raise ValueError("With a Dask array, pass sensitive_features or sensitive_proba.")
        self._rows, self.classes, totals, self._columns = read_partitions(X, y, viewpoint, weight)
        check_classes(self.classes)
        (self._n_rows, self._n_features), self._total_weight = X.shape, totals.sum()
        self.class_shares = totals / self._total_weight

    def _point(self, theta: Array) -> LogisticPoint:
        return LogisticPoint(self, theta)

    def constant(self) -> Array:
        """The θ that predicts the class shares for every row."""
        log_shares = np.log(self.class_shares)
        intercept = log_shares - log_shares.mean() if len(log_shares) > 2 else np.diff(log_shares)
        return self.parameters(np.zeros((len(intercept), self._shape[1] - 1)), intercept)

    def coarse(self) -> "LogisticProblem | None":
        """The problem on the pilot sample, if that has enough of every class and group."""
        if self._pilot is None or self._columns.continuous or self.user_terms is not None:
            return None
        class_shares, shares, n_rows = self._pilot.sum(_shares, len(self.classes))
        if min(*class_shares, *shares) * n_rows < ENOUGH_ROWS:
            return None
        other = self.with_eta(self.eta)
        other._rows, other._n_rows, other._pilot = self._pilot, n_rows, None
        other.class_shares, other._columns = class_shares, Columns(self._columns.groups, shares)
        return other

    def _constant_loss(self) -> float:
        return float(entr(self.class_shares).sum())

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """scikit-learn's `coef_` and `intercept_` for θ, in the units of X."""
        rows = self._basis @ np.reshape(theta, self._shape)
        coef = rows[:, :-1] / self._scaling.scale
        return coef, rows[:, -1] - coef @ self._scaling.centre

    def parameters(self, coef: Array, intercept: Array) -> Array:
        """The θ of a model with scikit-learn's `coef_` and `intercept_`."""
        coef, shape = np.atleast_2d(coef), (len(self._basis), self._shape[1] - 1)
        if coef.shape != shape:
            raise ValueError(f"coef must have shape {shape}; got {coef.shape}.")
        rows = np.column_stack(
            [coef * self._scaling.scale, intercept + coef @ self._scaling.centre]
        )
        return (self._basis.T @ rows).ravel()

    def step_length(self, step: Array) -> float:
        """The root-mean-square change of the scores."""
        rows, scaling = self._rough_rows
        weights = self._contrasts @ step.reshape(self._shape)
        return float(np.sqrt(rows.sum(_softmax.square_scores, scaling, weights)[0].mean()))

    def sharpened(self, temperature: float, threshold: float = 0.5) -> "LogisticProblem":
        """The problem that constrains softmax((z − logit(threshold)) / temperature) instead of f.

        As the temperature falls, those probabilities become the model's decisions.
        """
        other = self.with_eta(self.eta)
        other._temperature = check_number("temperature", temperature, ends="()")
        other._cutoff = float(logit(check_number("threshold", threshold, high=1, ends="()")))
        return other

    def is_separable(self) -> bool:
        """Whether the unconstrained fit proves that a linear model can get every row right."""
        # One row on the wrong side would alone add its weight times log 2 to the loss.
        lightest = min(self._rows.sum(_lightest_row)[0])
        return self.at(self.unconstrained_fit()).objective < lightest * np.log(2)

    def _cvxpy_loss(self, theta: cp.Expression, links: Links) -> cp.Expression:
        """The objective in exponential cones, one set for each row."""
        block = self._rows.gather()
        scores = self._cvxpy_relative_scores(block, theta, links)
        if len(self.classes) == 2:
            log_total = cp.logistic(scores[:, 0])
        else:
            log_total = cp.log_sum_exp(cp.hstack([np.zeros((self._n_rows, 1)), scores]), axis=1)
        return block.weight @ log_total + self._cvxpy_remainder(block, theta, scores)

    def _cvxpy_relative_scores(
        self, block: Block, theta: cp.Expression, links: Links
    ) -> cp.Expression:
        """z_k − z_0 for k ≥ 1, of shape (n_rows, n_classes − 1)."""
        weights = (self._contrasts @ cp.reshape(theta, self._shape, order="C")).T
        return self._cvxpy_scores(block.inputs, weights[:-1], weights[-1:], links)

    def _cvxpy_remainder(
        self, block: Block, theta: cp.Expression, scores: cp.Expression
    ) -> cp.Expression:
        """The objective without its log Σ exp: the penalty, less the labels' mean score."""
        labels = _softmax.one_hot(block, len(self.classes)) * block.weight
        penalty = cp.sum_squares(cp.multiply(np.sqrt(self._ridge), theta)) / 2
        return (penalty if np.isfinite(self.C) else 0) - cp.sum(cp.multiply(labels.T, scores))

    def cvxpy_coef(self, theta: cp.Expression) -> cp.Expression:
        """`coef_` in the user's units, as an expression in θ."""
        slopes = self._basis @ cp.reshape(theta, self._shape, order="C")[:, :-1]
        return cp.multiply(slopes, np.tile(1 / self._scaling.scale, (len(self._basis), 1)))

    @property
    def _bounds(self) -> Array:
        """The ceiling on the ratios, then the floor if there is one."""
        return np.array([1 + self.eta] + ([self.min_ratio] if self.min_ratio else []))


def check_classes(classes: Array) -> None:
    """Refuse a target with one class, or with too many."""
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}. It needs at least two.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes)} classes; the limit is {MAX_CLASSES}. "
            "For a numeric target use NeutralLinearRegression."
        )


def _check_floor(min_ratio: float | None) -> float | None:
    return None if min_ratio is None else check_number("min_ratio", min_ratio, high=1, ends="[]")


def _shares(block: Block, n_classes: int) -> tuple[Array, Array, int]:
    by_class = np.bincount(block.target, block.weight, n_classes)
    return by_class, block.viewpoint @ block.weight, len(block.weight)


def _lightest_row(block: Block) -> tuple[list[float]]:
    return ([block.weight.min(where=block.weight > 0, initial=1.0)],)
