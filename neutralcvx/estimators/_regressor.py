"""η-neutral linear regression."""

from typing import Any

from neutralcvx._typing import Array, Table
from neutralcvx.estimators._base import Prepared, Training
from neutralcvx.estimators._linear import NeutralLinearModel
from neutralcvx.estimators._predict import LinearRegressor
from neutralcvx.exceptions import InputError
from neutralcvx.problems import CoefConstraints, CoefPenalty, GaussianProblem
from neutralcvx.solvers import LinearFamily, as_solver


class NeutralLinearRegression(LinearRegressor, NeutralLinearModel):
    """Linear regression whose output depends on a viewpoint by at most a factor 1 + η.

    ::

        minimise    ‖y − ŷ‖² + α ‖w‖²
        subject to  Pr(ŷ_j, v) / (Pr(ŷ_j) Pr(v)) ≤ 1 + η    for every training row j

    where f(y | x) is a Gaussian around ŷ = wᵀx + b, and v is every group, or the prediction v̂_j
    of a continuous viewpoint. Ratios of densities are larger than those of probabilities, so
    useful values of η are larger too: the paper takes 1 to 10. At η = 0 the model is constant.

    Parameters
    ----------
    eta : float
    alpha : float
        The ridge penalty, as in scikit-learn's `Ridge`.
    target_noise : float, optional
        The standard deviation of f, in the units of y; by default the root-mean-square residual.
    viewpoint, viewpoint_noise, solver, coef_constraints, coef_penalty, proxy_estimator
        As in `NeutralLogisticRegression`. The penalty is added to half the mean squared error.
    confidence : None
        Any other value is refused: no guarantee covers continuous predictions.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    intercept_ : float
    target_noise_ : float
    binding_ : DataFrame
        The training rows, by position, at which the ratio is at its bound. One far outlier there
        can decide the whole fit.
    eta_, etas_, result_, n_iter_, viewpoint_, viewpoint_noise_
        As in `NeutralLogisticRegression`.
    """

    def __init__(
        self,
        *,
        eta: float = 1.0,
        alpha: float = 0.0,
        viewpoint: Any = None,
        target_noise: float | None = None,
        viewpoint_noise: float | dict[str, float] | None = None,
        solver: Any = "scp",
        coef_constraints: CoefConstraints | None = None,
        coef_penalty: CoefPenalty | None = None,
        proxy_estimator: str = "both",
        confidence: None = None,
    ) -> None:
        self.eta = eta
        self.alpha = alpha
        self.viewpoint = viewpoint
        self.target_noise = target_noise
        self.viewpoint_noise = viewpoint_noise
        self.solver = solver
        self.coef_constraints = coef_constraints
        self.coef_penalty = coef_penalty
        self.proxy_estimator = proxy_estimator
        self.confidence = confidence

    def _prepare(self, X: Table, y: Table, weight: Table, **tables: Table) -> Prepared:
        if self.confidence is not None:
            raise InputError(
                "confidence covers only classes, and a regression's predictions are continuous: "
                "their ratios in the tails rest on too few rows to be tested. Audit held-out "
                "predictions, or fit a classifier to the decision that they serve.",
                "confidence",
            )
        if tables["control_features"] is not None:
            raise InputError(
                "control_features applies only to classes. To select by a regression within "
                "strata, use NeutralPostProcessor with a selection_rate.",
                "control_features",
            )
        return super()._prepare(X, y, weight, **tables)

    def _compose(self, training: Training, viewpoints: list[Any]) -> LinearFamily:
        problem = GaussianProblem(
            training.X,
            training.y,
            viewpoints=viewpoints,
            eta=self.eta,
            alpha=self.alpha,
            target_noise=self.target_noise,
            sample_weight=training.given.weight,
            coef_constraints=self.coef_constraints,
            coef_penalty=self.coef_penalty,
        )
        return LinearFamily(problem, as_solver(self.solver))

    def _keep(self, family: LinearFamily, theta: Array) -> None:
        super()._keep(family, theta)
        self.target_noise_ = family.problem.at(theta).noise

    def _outputs(self, X: Table, tables: dict[str, Table]) -> dict[str, dict[str, Any]]:
        options = {"kind": "continuous", "target_noise": self.target_noise_}
        return {"probabilities": {"y_pred": self.predict(X), **options}}
