"""Estimators that replace the neutrality constraint by a surrogate."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from neutralcvx._ranking import DEFAULT_CUTS
from neutralcvx._validation import warn
from neutralcvx.estimators import NeutralLinearRegression, NeutralLogisticRegression
from neutralcvx.exceptions import FitWarning, InfeasibleError
from neutralcvx.solvers import Result, Status
from neutralcvx.surrogates import LevelSearch, as_surrogate


class _SurrogateModel:
    """A neutral estimator's course, with a search among a surrogate's levels as its solve."""

    # The neutral estimators' other parameters.
    solver, proxy_estimator, certify = "scp", "weighted", False
    confidence: Any = None
    coef_constraints: Any = None
    coef_penalty: Any = None

    surrogate: Any
    level: float | None

    def _solve(self, prepared: Any, earlier: Sequence[Result] = ()) -> tuple[Any, Result]:
        family, known = prepared.family, earlier[-1].details["levels"] if earlier else None
        surrogate = as_surrogate(self.surrogate)
        search = LevelSearch(surrogate, family.problem, evaluate=family.evaluate, known=known)
        result = search.run() if self.level is None else search.run_at(self.level)
        if np.isnan(result.details["level"]):
            raise InfeasibleError(result.message, result=result)
        self.objective_, self.level_ = result.objective, float(result.details["level"])
        # The model is kept even if it is not neutral, and is then described at the η that it has.
        return family.with_eta(result.eta) if result.violation else family, result

    def _warn(self, *fits: tuple[Any, Result]) -> None:
        for _, result in fits:
            if result.status == Status.NO_NEUTRAL_POINT:
                warn(result.message, "eta")
            elif result.status in (Status.CONSTANT, Status.WORSE_THAN_CONSTANT):
                warnings.warn(result.message, FitWarning, stacklevel=5)
            elif not result.converged:
                warnings.warn(result.message, ConvergenceWarning, stacklevel=5)


class SurrogateLogisticRegression(_SurrogateModel, NeutralLogisticRegression):
    """Logistic regression under a surrogate of the neutrality constraint.

    `fit`, `measure_eta`, `measure_etas` and `eta_path` work as for `NeutralLogisticRegression`.

    Parameters
    ----------
    surrogate : Surrogate, str or callable
        An object from `neutralcvx.surrogates`, or its name in snake case, such as "covariance". A
        function stands for `Surrogate.constraints`.
    eta : float
        The levels are searched for the best model that achieves this η, which makes surrogates
        comparable. If none is found, the nearest is kept, with a warning.
    level : float, optional
        The surrogate's own setting. If it is given, `eta` is ignored.
    constrain : {"probabilities", "decisions", "both"}
        The outputs that must achieve `eta`. The model is chosen for its log-loss in each case.
    C, viewpoint, viewpoint_noise, pos_label, conditional_on
        As in `NeutralLogisticRegression`.

    Attributes
    ----------
    objective_, level_ : float
    coef_, intercept_, classes_, eta_, etas_, result_
        As in `NeutralLogisticRegression`: `eta_` is what the model really achieves.
    """

    threshold, cuts = 0.5, None

    def __init__(
        self,
        *,
        surrogate: Any = "covariance",
        eta: float = 0.05,
        level: float | None = None,
        C: float = 1.0,
        viewpoint: Any = None,
        viewpoint_noise: float | None = None,
        constrain: str = "probabilities",
        pos_label: Any = None,
        conditional_on: str | None = None,
    ) -> None:
        self.surrogate = surrogate
        self.eta = eta
        self.level = level
        self.C = C
        self.viewpoint = viewpoint
        self.viewpoint_noise = viewpoint_noise
        self.constrain = constrain
        self.pos_label = pos_label
        self.conditional_on = conditional_on


class SurrogateLinearRegression(_SurrogateModel, NeutralLinearRegression):
    """Linear regression under a surrogate of the neutrality constraint.

    Parameters
    ----------
    surrogate, eta, level
        As in `SurrogateLogisticRegression`.
    alpha, viewpoint, target_noise, viewpoint_noise, constrain
        As in `NeutralLinearRegression`, with its default `cuts`.
    """

    cuts = DEFAULT_CUTS

    def __init__(
        self,
        *,
        surrogate: Any = "covariance",
        eta: float = 1.0,
        level: float | None = None,
        alpha: float = 0.0,
        viewpoint: Any = None,
        target_noise: float | None = None,
        viewpoint_noise: float | None = None,
        constrain: str = "probabilities",
    ) -> None:
        self.surrogate = surrogate
        self.eta = eta
        self.level = level
        self.alpha = alpha
        self.viewpoint = viewpoint
        self.target_noise = target_noise
        self.viewpoint_noise = viewpoint_noise
        self.constrain = constrain
