"""η-neutral logistic regression."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neutralcvx._ranking import Cuts
from neutralcvx._typing import Array, Table
from neutralcvx._validation import warn
from neutralcvx.constraints import Bound
from neutralcvx.estimators._base import Training
from neutralcvx.estimators._linear import NeutralLinearModel, bounded_outputs, logistic_family
from neutralcvx.estimators._predict import LinearClassifier
from neutralcvx.exceptions import InputError
from neutralcvx.problems import CoefConstraints, CoefPenalty
from neutralcvx.solvers import LinearFamily, Result


class NeutralLogisticRegression(LinearClassifier, NeutralLinearModel):
    """Logistic regression whose output depends on a viewpoint by at most a factor 1 + η.

    ::

        minimise    mean(−log f(y_i | x_i)) + ‖w‖² / (2 C N)
        subject to  Pr(y, v) / (Pr(y) Pr(v)) ≤ 1 + η    for every class y and viewpoint value v

    where Pr(y, v) = mean(f(y | x_i) g(v | x_i)), and likewise with each row's decision in the place
    of f. Predicting needs X alone.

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
    constrain : {"both", "probabilities", "decisions"}
        Whether the bounds hold for `predict_proba`, for `predict` or for both, on the training
        rows. "probabilities" is the paper's problem. With "decisions" the model is chosen for
        their accuracy, and not for its log-loss.
    threshold : float
        With two classes, `predict` gives the second where its probability exceeds this.
    min_ratio : float, optional
        A floor on every ratio, beside the ceiling 1 + η.
    coef_constraints, coef_penalty : callable, optional
        Functions of `coef`, a CVXPY expression shaped like `coef_`. They return a list of convex
        constraints, and a convex term that is added to the objective. Only SCP takes them, and
        the penalty not with constrain="decisions".
    certify : bool
        Bound the fit's distance from the global optimum, in `certificate_`. If that meets a better
        neutral point, the fit goes on from there.
    proxy_estimator : {"both", "weighted", "regression"}
        How `sensitive_proba` stands for the true groups where there are no labels. "weighted" is
        right if it saw every input. "regression" is right if it saw other things, as BISG does, so
        that within a true group it is unrelated to the inputs. "both" bounds both estimates.
    confidence : float, optional
        With this probability over the training sample, the model meets every bound in the
        population. Unless the model is small beside the data, some rows are set aside to test it.
    random_state : int, RandomState or None
        Chooses those rows.
    min_impact_ratio : float, optional
        Every group is selected at least this many times as often as any other: 0.8 for four fifths.
    selection_rate : float, optional
        The share of all rows that `predict` selects; with constrain="probabilities", their mean.
    pos_label : label, optional
        The class that means selected; needed unless that is 1 or True.
    conditional_on : {"target", "positive"}, optional
        Compare groups only within each true class (equalised odds), or only within the class
        `pos_label` (equal opportunity).
    bounds : list of Bound
        Further bounds from `neutralcvx.constraints`, or your own. `eta`, `min_ratio`,
        `min_impact_ratio` and `selection_rate` are shorthand for four of those.
    cuts : (low, high), optional
        For two classes: the bounds also hold for selecting the rows whose `decision_function` lies
        above its q-quantile, for every q from low to high. By default they hold only where
        `predict` cuts.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn's `LogisticRegression`.
    etas_ : DataFrame
        Every η that was bounded, as achieved on the training rows. It has a column for each bounded
        output, and a row for each viewpoint and for a proxy's second, regression estimate.
    eta_ : float
        The paper's η among those: of the probabilities, against g as it was given. With
        constrain="decisions" it is that of the decisions.
    result_ : Result
        The status, objective and history. Its `eta` is the largest of `etas_`. With "both",
        `details["solves"][0]` is the solver's result for the probabilities alone.
    binding_ : DataFrame
        The constraints that are at their bound; for decisions, within 0.005 of it.
    certificate_ : Certificate
        Only with `certify`: `lower_bound`, `gap`, `is_global`, and a `message`.
    guarantee_ : Guarantee
        Only with `confidence`: what is promised, on what evidence and at what cost. The other
        attributes then describe the rows that were fitted, and the tightened bounds.
    label_proba_ : dict or None
        Each group's estimated chance of a label, if the fit found that those differ, and corrected
        for it. With `Viewpoints`, one for each name.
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
        constrain: str = "both",
        threshold: float = 0.5,
        min_ratio: float | None = None,
        coef_constraints: CoefConstraints | None = None,
        coef_penalty: CoefPenalty | None = None,
        certify: bool = False,
        proxy_estimator: str = "both",
        confidence: float | None = None,
        random_state: Any = 0,
        min_impact_ratio: float | None = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        conditional_on: str | None = None,
        bounds: Sequence[Bound] = (),
        cuts: Cuts | None = None,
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
        self.bounds = bounds
        self.cuts = cuts

    def _compose(self, training: Training, viewpoints: list[Any]) -> LinearFamily:
        if self.constrain == "decisions" and self.coef_penalty is not None:
            raise InputError(
                'coef_penalty cannot be combined with constrain="decisions", which minimises no '
                'loss. Use constrain="both".',
                "coef_penalty",
            )
        terms = {"coef_constraints": self.coef_constraints, "coef_penalty": self.coef_penalty}
        family = logistic_family(self, training, viewpoints, C=self.C, **terms)
        if np.isinf(self.C) and family.problem.user_terms is None and family.problem.is_separable():
            warn(
                "The classes are linearly separable, in all rows or in some, so with C=inf the "
                "likelihood has no maximum and coefficients may be arbitrary. Use a finite C.",
                "C",
            )
        return family

    def _before_decisions(self, result: Result) -> Array:
        return result.details.get("solves", [result])[0].theta

    def _keep(self, family: LinearFamily, theta: Array) -> None:
        super()._keep(family, theta)
        self.classes_ = family.problem.classes

    def _outputs(self, X: Table, tables: dict[str, Table]) -> dict[str, dict[str, Any]]:
        return bounded_outputs(self, X)
