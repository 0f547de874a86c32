"""Estimators that replace the neutrality constraint by a convex surrogate."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self

from scipy.optimize import brentq
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_choice, check_number, warn
from neutralcvx.constraints import TOLERANCE
from neutralcvx.convexification import SURROGATES, Setting, Surrogate, solve_surrogate
from neutralcvx.estimators import (
    LinearClassifier,
    LinearModel,
    LinearRegressor,
    NeutralLinearRegression,
    NeutralLogisticRegression,
)
from neutralcvx.exceptions import InfeasibleError
from neutralcvx.solvers import Result, Status

_LARGEST_LEVEL = 1e6


class _SurrogateModel(LinearModel):
    """The fit that both estimators share."""

    __metadata_request__fit: ClassVar = {"sensitive_features": True, "sensitive_proba": True}

    _neutral: ClassVar[Any]
    surrogate: str | Surrogate
    level: float | None

    def fit(
        self,
        X: Table,
        y: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
    ) -> Self:
        """Fit the model. The arguments are those of `NeutralLogisticRegression.fit`."""
        options = self.get_params(deep=False)
        surrogate, level = options.pop("surrogate"), options.pop("level")
        if not callable(surrogate):
            check_choice("surrogate", surrogate, SURROGATES)
            surrogate = SURROGATES[surrogate]
        problem = self._neutral(proxy_estimator="weighted", **options).make_problem(
            X,
            y,
            sample_weight,
            sensitive_features=sensitive_features,
            sensitive_proba=sensitive_proba,
        )
        unconstrained = problem.unconstrained_fit()

        @cache
        def fit_at(level: float) -> Result:
            result = solve_surrogate(surrogate, Setting(problem, unconstrained, level))
            if result.status == Status.NO_NEUTRAL_POINT:
                raise InfeasibleError(
                    f"No model was found that meets this surrogate at level {level:g}. "
                    f"{result.details['cause']}",
                    result=result,
                )
            return result

        if level is None:
            level = _matching_level(problem, unconstrained, fit_at)
        result = fit_at(check_number("level", level))
        validate_data(self, X, skip_check_array=True)
        self.coef_, self.intercept_ = problem.coefficients(result.theta)
        self.eta_, self.objective_, self.level_ = result.eta, result.objective, float(level)
        if hasattr(problem, "classes"):
            self.classes_ = problem.classes
        if not result.converged:
            message = f'Newton\'s method ended with status "{result.status}" under this surrogate.'
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if self.level is None and result.eta - problem.eta > TOLERANCE:
            warn(
                f"This surrogate does not reach eta={problem.eta:g}: at level 0, its tightest, it "
                f"achieves {self.eta_:.4f}.",
                "eta",
            )
        return self


def _matching_level(problem: Any, unconstrained: Array, fit_at: Callable[[float], Result]) -> float:
    """A level at which the achieved η is the problem's or just below; 0 if there is none."""
    neutral_levels = [0.0]

    def excess(level: float) -> float:
        difference = fit_at(level).eta - problem.eta
        if difference <= TOLERANCE:
            neutral_levels.append(level)
        # An exact 0 ends the search.
        return 0.0 if -1e-5 <= difference <= TOLERANCE else difference

    floor = problem.at(unconstrained).objective + 1e-9
    low, high = 0.0, max(problem.eta, 0.01)
    while excess(high) < 0:
        if fit_at(high).objective <= floor or high > _LARGEST_LEVEL:
            return high
        low, high = high, 4 * high
    if excess(high) > 0 and excess(low) < 0:
        brentq(excess, low, high, xtol=1e-9)
    return max(neutral_levels)


class SurrogateLogisticRegression(LinearClassifier, _SurrogateModel):
    """Logistic regression under a convex surrogate of the neutrality constraint.

    Parameters
    ----------
    surrogate : {"covariance", "linearization", "upper_bound"} or callable
        A bound on the covariance of score and viewpoint; the constraint linearised once at the
        unconstrained fit; or a convex upper bound on it. A function of your own takes a setting,
        with `level`, `theta`, `coef`, `viewpoint`, `weight`, `mean_scores(factors)`, `problem`
        and `unconstrained`, and returns a list of CVXPY constraints.
    eta : float
        The level is searched for so that the model achieves this η, which makes surrogates
        comparable. A warning says if none does.
    level : float, optional
        The surrogate's own bound. If it is given, `eta` is ignored.
    C, viewpoint, viewpoint_noise
        As in `NeutralLogisticRegression`.

    Attributes
    ----------
    eta_ : float
        The η that the probabilities really achieve on the training rows.
    objective_, level_ : float
    coef_, intercept_, classes_
        As in scikit-learn.
    """

    _neutral = NeutralLogisticRegression

    def __init__(
        self,
        *,
        surrogate: str | Surrogate = "covariance",
        eta: float = 0.05,
        level: float | None = None,
        C: float = 1.0,
        viewpoint: Any = None,
        viewpoint_noise: float | None = None,
    ) -> None:
        self.surrogate = surrogate
        self.eta = eta
        self.level = level
        self.C = C
        self.viewpoint = viewpoint
        self.viewpoint_noise = viewpoint_noise


class SurrogateLinearRegression(LinearRegressor, _SurrogateModel):
    """Linear regression under a convex surrogate of the neutrality constraint.

    Parameters
    ----------
    surrogate, eta, level
        As in `SurrogateLogisticRegression`, without "upper_bound".
    alpha, viewpoint, target_noise, viewpoint_noise
        As in `NeutralLinearRegression`.
    """

    _neutral = NeutralLinearRegression

    def __init__(
        self,
        *,
        surrogate: str | Surrogate = "covariance",
        eta: float = 1.0,
        level: float | None = None,
        alpha: float = 0.0,
        viewpoint: Any = None,
        target_noise: float | None = None,
        viewpoint_noise: float | None = None,
    ) -> None:
        self.surrogate = surrogate
        self.eta = eta
        self.level = level
        self.alpha = alpha
        self.viewpoint = viewpoint
        self.target_noise = target_noise
        self.viewpoint_noise = viewpoint_noise
