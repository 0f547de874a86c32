"""η-neutral logistic regression."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_finite
from neutralcvx.estimators._base import NeutralModel
from neutralcvx.estimators._predict import LinearClassifier
from neutralcvx.metrics import eta_hat
from neutralcvx.problems import LogisticProblem
from neutralcvx.problems._user_terms import CoefConstraints, CoefPenalty
from neutralcvx.solvers import Result
from neutralcvx.viewpoints._values import Viewpoint


class NeutralLogisticRegression(LinearClassifier, NeutralModel):
    """Logistic regression whose output depends on a viewpoint by at most a factor 1 + η.

    ::

        minimise    mean(−log f(y_i | x_i)) + ‖w‖² / (2 C N)
        subject to  Pr(y, v) / (Pr(y) Pr(v)) ≤ 1 + η    for every class y and viewpoint value v

    where Pr(y, v) = mean(f(y | x_i) g(v | x_i)). Predicting needs X alone.

    Parameters
    ----------
    eta : float
    C : float
        As in scikit-learn; `np.inf` is the paper's unpenalised loss.
    viewpoint : estimator, Viewpoints or None
        The model of g(v | x): a classifier for groups, a regressor for a continuous viewpoint. It
        is learnt from `sensitive_features` unless it is a `FrozenEstimator`. It sees this
        estimator's X, which in a `Pipeline` is already transformed. None takes the labels or
        probabilities given to `fit` as they are.
    viewpoint_noise : float or dict of name to float, optional
        The standard deviation of a continuous viewpoint around its prediction. By default it is
        the model's root-mean-square residual, out of fold unless the model is small and linear.
    solver : {"scp", "shor", "slsqp"} or solver object
    min_ratio : float, optional
        A floor on every ratio, beside the ceiling 1 + η.
    coef_constraints, coef_penalty : callable, optional
        Functions of `coef`, a CVXPY expression shaped like `coef_`. They return a list of convex
        constraints, and a convex term that is added to the objective. Only SCP takes them.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn's `LogisticRegression`.
    eta_ : float
        The η achieved on the training rows, for what was constrained.
    result_ : Result
        The solver's status, objective, multipliers and history.
    binding_ : DataFrame
        The constraints that are at their bound.
    viewpoint_, viewpoint_noise_
        The fitted viewpoint model and its noise, or None; with `Viewpoints`, dicts by name.
    """

    def __init__(
        self,
        *,
        eta: float = 0.05,
        C: float = 1.0,
        viewpoint: Any = None,
        viewpoint_noise: float | dict[str, float] | None = None,
        solver: Any = "scp",
        min_ratio: float | None = None,
        coef_constraints: CoefConstraints | None = None,
        coef_penalty: CoefPenalty | None = None,
    ) -> None:
        self.eta = eta
        self.C = C
        self.viewpoint = viewpoint
        self.viewpoint_noise = viewpoint_noise
        self.solver = solver
        self.min_ratio = min_ratio
        self.coef_constraints = coef_constraints
        self.coef_penalty = coef_penalty

    def _check_target(self, y: Table) -> Array:
        y = super()._check_target(y)
        if y.dtype.kind in "fc":
            check_finite("y", y)
            check_classification_targets(y)
        return y

    def _problem(
        self, X: Any, y: Array, viewpoints: list[Viewpoint], weight: Array | None
    ) -> LogisticProblem:
        problem = LogisticProblem(
            X,
            y,
            viewpoints=viewpoints,
            eta=self.eta,
            C=self.C,
            sample_weight=weight,
            min_ratio=self.min_ratio,
            coef_constraints=self.coef_constraints,
            coef_penalty=self.coef_penalty,
        )
        if np.isinf(self.C) and problem.user_terms is None and problem.is_separable():
            warnings.warn(
                "The classes are linearly separable, so with C=inf the likelihood has no maximum "
                "and the size of the coefficients may be arbitrary. Use a finite C.",
                UserWarning,
                stacklevel=4,
            )
        return problem

    def _store(self, problem: LogisticProblem, result: Result) -> None:
        self.classes_ = problem.classes
        super()._store(problem, result)

    def _eta_hat(self, X: Table, **arguments: Any) -> float:
        return eta_hat(None, self.predict_proba(X), kind="probabilities", **arguments)
