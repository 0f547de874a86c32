"""η-neutral logistic regression."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from neutralcvx._dask import is_dask
from neutralcvx._typing import Array, Table
from neutralcvx.convexification import certify
from neutralcvx.estimators._base import NeutralLinearModel
from neutralcvx.estimators._classifier_base import NeutralClassifier
from neutralcvx.estimators._predict import LinearClassifier
from neutralcvx.problems import (
    CoefConstraints,
    CoefPenalty,
    LogisticProblem,
)
from neutralcvx.solvers import Result
from neutralcvx.viewpoints import Viewpoint


class NeutralLogisticRegression(NeutralClassifier, LinearClassifier, NeutralLinearModel):
    """Logistic regression whose output depends on a viewpoint by at most a factor 1 + η.

    ::

        minimise    mean(−log f(y_i | x_i)) + ‖w‖² / (2 C N)
        subject to  Pr(y, v) / (Pr(y) Pr(v)) ≤ 1 + η    for every class y and viewpoint value v

    where Pr(y, v) = mean(f(y | x_i) g(v | x_i)). Predicting needs X alone.

    Parameters
    ----------
    eta : float
        `np.inf` leaves only the other bounds.
    C : float
        As in scikit-learn; `np.inf` is the paper's unpenalised loss.
    viewpoint : estimator, Viewpoints or None
        The model of g(v | x): a classifier for groups, a regressor for a continuous viewpoint. It
        is learnt from `sensitive_features` unless it is a `FrozenEstimator`. It sees this
        estimator's X, which in a `Pipeline` is already transformed. None takes the labels or
        probabilities given to `fit` as they are. Given both, the model learns the labels from X
        and the probabilities' logarithms; by default it is a logistic correction of them.
    viewpoint_noise : float or dict of name to float, optional
        The standard deviation of a continuous viewpoint around its prediction. By default it is
        the model's root-mean-square residual, out of fold unless the model is small and linear.
    solver : {"scp", "shor", "slsqp", "ipopt", "trust-constr"} or solver object
    constrain : {"probabilities", "decisions"}
        With "decisions" the ratios are those of `predict` on the training rows. The model is then
        chosen for the accuracy of its decisions, and its probabilities are not bounded.
    threshold : float
        With two classes, `predict` gives the second where its probability exceeds this.
    min_ratio : float, optional
        A floor on every ratio, beside the ceiling 1 + η.
    coef_constraints, coef_penalty : callable, optional
        Functions of `coef`, a CVXPY expression shaped like `coef_`. They return a list of convex
        constraints, and a convex term that is added to the objective. Only SCP takes them, and
        the penalty only for probabilities.
    certify : bool
        Bound the fit's distance from the global optimum, in `certificate_`.
    proxy_estimator : {"weighted", "regression", "both"}
        How `sensitive_proba` stands for the true groups where there are no labels. "weighted" is
        right if it saw every input. "regression" is right if it saw other things, as BISG does, so
        that within a true group it is unrelated to the inputs. "both" bounds both estimates.
    confidence : float, optional
        With this probability over the training sample, the model meets every bound in the
        population. Some rows are set aside to test it, and are not fitted.
    random_state : int, RandomState or None
        Chooses those rows.
    min_impact_ratio : float, optional
        Every group is selected at least this many times as often as any other: 0.8 for four fifths.
    selection_rate : float, optional
        The share of all rows that is selected. For probabilities that is their mean.
    pos_label : label, optional
        The class that means selected; by default the later of two.
    conditional_on : {"target", "positive"}, optional
        Compare groups only within each true class (equalised odds), or only within the class
        `pos_label` (equal opportunity).

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn's `LogisticRegression`.
    eta_ : float
        The η achieved on the training rows, for what was constrained.
    result_ : Result
        The solver's status, objective, multipliers and history.
    binding_ : DataFrame
        The constraints that are at their bound; for decisions, within 0.005 of it.
    certificate_ : Certificate
        Only with `certify`: `lower_bound`, `gap`, `is_global`, and a `message`.
    guarantee_ : Guarantee
        Only with `confidence`: what is promised, on what evidence and at what price. The other
        attributes then describe the rows that were not set aside, and the tightened bounds.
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
        constrain: str = "probabilities",
        threshold: float = 0.5,
        min_ratio: float | None = None,
        coef_constraints: CoefConstraints | None = None,
        coef_penalty: CoefPenalty | None = None,
        certify: bool = False,
        proxy_estimator: str = "weighted",
        confidence: float | None = None,
        random_state: Any = 0,
        min_impact_ratio: float | None = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        conditional_on: str | None = None,
    ) -> None:
        self.eta = eta
        self.C = C
        self.viewpoint = viewpoint
        self.viewpoint_noise = viewpoint_noise
        self.solver = solver
        self.constrain = constrain
        self.threshold = threshold
        self.min_ratio = min_ratio
        self.coef_constraints = coef_constraints
        self.coef_penalty = coef_penalty
        self.certify = certify
        self.proxy_estimator = proxy_estimator
        self.confidence = confidence
        self.random_state = random_state
        self.min_impact_ratio = min_impact_ratio
        self.selection_rate = selection_rate
        self.pos_label = pos_label
        self.conditional_on = conditional_on

    def _problem(
        self, X: Any, y: Array, viewpoints: list[Viewpoint], weight: Any, control: Table
    ) -> LogisticProblem:
        if self.constrain == "decisions" and is_dask(X):
            raise ValueError(
                'constrain="decisions" sorts the rows, so it needs them in one process. Pass NumPy '
                "arrays, not Dask arrays."
            )
        terms = {"coef_constraints": self.coef_constraints, "coef_penalty": self.coef_penalty}
        problem = self._bounded(X, y, viewpoints, weight, control, C=self.C, **terms)
        if np.isinf(self.C) and problem.user_terms is None and problem.is_separable():
            warnings.warn(
                "The classes are linearly separable, in all rows or in some, so with C=inf the "
                "likelihood has no maximum and coefficients may be arbitrary. Use a finite C.",
                UserWarning,
                stacklevel=4,
            )
        return self._as_constrained(problem)

    def _store(self, problem: LogisticProblem, result: Result) -> None:
        super()._store(problem, result)
        self.__dict__.pop("certificate_", None)
        if self.certify:
            # A proof has numbers for each training row, and a model keeps nothing of those.
            self.certificate_ = replace(certify(problem, result.theta), proof=None)
