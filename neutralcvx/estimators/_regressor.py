"""η-neutral linear regression."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neutralcvx._ranking import DEFAULT_CUTS, Cuts, check_cuts
from neutralcvx._terms import option
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_choice
from neutralcvx.constraints import Bound, GroupCeiling, read_bounds
from neutralcvx.cuts import regression_cuts
from neutralcvx.estimators._base import Prepared, Training
from neutralcvx.estimators._linear import OUTPUTS, NeutralLinearModel
from neutralcvx.estimators._predict import LinearRegressor
from neutralcvx.exceptions import InputError
from neutralcvx.problems import CoefConstraints, CoefPenalty, GaussianProblem
from neutralcvx.solvers import Family, LinearFamily, as_solver
from neutralcvx.viewpoints import ContinuousViewpoint

GROUP_ETA, CONTINUOUS_ETA = 0.05, 1.0


class NeutralLinearRegression(LinearRegressor, NeutralLinearModel):
    """Linear regression whose output depends on a viewpoint by at most a factor 1 + η.

    ::

        minimise    ‖y − ŷ‖² + α ‖w‖²
        subject to  Pr(d, v) / (Pr(d) Pr(v)) ≤ 1 + η        for both decisions d at every cut
                    Pr(ŷ_j, v) / (Pr(ŷ_j) Pr(v)) ≤ 1 + η    for every training row j

    A cut selects the rows whose ŷ = wᵀx + b lies above one of its quantiles. The second line is
    the paper's: there f(y | x) is a Gaussian around ŷ, and v is every group, or the prediction v̂_j
    of a continuous viewpoint. On its own it is met mostly by shrinking ŷ, which changes no cut.

    Parameters
    ----------
    eta : float, optional
        By default 0.05 for groups, and 1 for a continuous viewpoint.
    alpha : float
        The ridge penalty, as in scikit-learn's `Ridge`.
    target_noise : float, optional
        The standard deviation of f, in the units of y; by default the root-mean-square residual.
    viewpoint, viewpoint_noise, solver, coef_constraints, coef_penalty, proxy_estimator
        As in `NeutralLogisticRegression`. The penalty is added to half the mean squared error.
    confidence, random_state
        As in `NeutralLogisticRegression`, for the cuts. The densities' ratios in the tails rest on
        too few rows to be tested, so they are bounded on the training rows only.
    constrain : {"both", "probabilities", "decisions"}
        Whether the densities are bounded, the cuts, or both. "probabilities" is the paper's
        problem, which has no bound but η.
    cuts : (low, high)
        The bounds hold on the training rows at every quantile from low to high. (0.5, 0.9) covers
        selecting anything from the top half to the top tenth.
    min_ratio, min_impact_ratio, bounds
        As in `NeutralLogisticRegression`, at every cut. The rows above a cut are class 1, selected.
    certify : bool
        As in `NeutralLogisticRegression`. The bound is that of the densities' problem, so its gap
        includes what the cuts cost.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
    intercept_ : float
    target_noise_ : float
    etas_ : DataFrame
        The achieved η of the densities, as "probabilities", and at the worst cut, as "cuts".
    binding_ : DataFrame
        The training rows, by position, at which a density's ratio is at its bound; and the
        constraints within 0.005 of theirs at some cut, with that cut's quantile.
    eta_, result_, n_iter_, certificate_, guarantee_, label_proba_, viewpoint_, viewpoint_noise_
        As in `NeutralLogisticRegression`.
    """

    def __init__(
        self,
        *,
        eta: float | None = None,
        alpha: float = 0.0,
        viewpoint: Any = None,
        target_noise: float | None = None,
        viewpoint_noise: float | dict[str, float] | None = None,
        solver: Any = "scp",
        coef_constraints: CoefConstraints | None = None,
        coef_penalty: CoefPenalty | None = None,
        proxy_estimator: str = "both",
        confidence: float | None = None,
        constrain: str = "both",
        cuts: Cuts = DEFAULT_CUTS,
        min_ratio: float | None = None,
        min_impact_ratio: float | None = None,
        bounds: Sequence[Bound] = (),
        certify: bool = False,
        random_state: Any = 0,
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
        self.constrain = constrain
        self.cuts = cuts
        self.min_ratio = min_ratio
        self.min_impact_ratio = min_impact_ratio
        self.bounds = bounds
        self.certify = certify
        self.random_state = random_state

    def _prepare(self, X: Table, y: Table, weight: Table, **tables: Table) -> Prepared:
        check_choice("constrain", self.constrain, OUTPUTS)
        of_cuts: dict[str, Any] = {
            "confidence": self.confidence is not None,
            "cuts": check_cuts(self.cuts) != DEFAULT_CUTS,
            "control_features": tables["control_features"] is not None,
            "bounds": read_bounds(self.get_params(deep=False)),
        }
        name = next(filter(of_cuts.get, of_cuts), None)
        if name and self.constrain == "probabilities":
            raise InputError(
                f"{of_cuts[name][0] if name == 'bounds' else option(name)} needs bounds at the "
                f"cuts, and {option('constrain', 'probabilities')} has none. Leave one of the two "
                "out.",
                name,
            )
        return super()._prepare(X, y, weight, **tables)

    def _classes_of(self, y: Array) -> Array:
        return np.zeros(len(y), int)

    def _right_decisions(self, y: Array, weight: Array) -> Array:
        return y.astype(float)

    def _compose(self, training: Training, viewpoints: list[Any]) -> Family:
        are_continuous = {isinstance(one, ContinuousViewpoint) for one in viewpoints}
        usual = CONTINUOUS_ETA if any(are_continuous) else GROUP_ETA
        eta, given = usual if self.eta is None else self.eta, training.given
        problem = GaussianProblem(
            training.X,
            training.y,
            viewpoints=viewpoints,
            eta=np.inf if self.constrain == "decisions" else eta,
            alpha=self.alpha,
            target_noise=self.target_noise,
            sample_weight=given.weight,
            coef_constraints=self.coef_constraints,
            coef_penalty=self.coef_penalty,
        )
        densities, bounds = problem.constraints, read_bounds(self.get_params(deep=False))
        if self.eta is None and len(are_continuous) == 2:
            bounds += (GroupCeiling(GROUP_ETA),)
            if self.constrain != "decisions":
                densities = replace(densities, group_eta=GROUP_ETA)
        densities = replace(densities, strata=given.strata and given.strata.take(densities.kept))
        uncut = LinearFamily(problem.with_constraints(densities), as_solver(self.solver))
        if self.constrain == "probabilities":
            return uncut
        rows = [screened for screened, _ in densities.viewpoints], given.weights, given.strata
        is_bounded = self.constrain == "both"
        return regression_cuts(uncut, *rows, eta, bounds, self.cuts, is_bounded=is_bounded)

    def _keep(self, family: LinearFamily, theta: Array) -> None:
        super()._keep(family, theta)
        self.target_noise_ = family.problem.at(theta).noise

    def _outputs(self, X: Table, tables: dict[str, Table]) -> dict[str, dict[str, Any]]:
        given = {"y_pred": self.predict(X), "kind": "continuous"}
        options = {
            "probabilities": {"target_noise": self.target_noise_},
            "cuts": {"cuts": self.cuts},
        }
        bounded = OUTPUTS[self.constrain]
        names = ["cuts" if name == "decisions" else name for name in bounded]
        return {name: given | options[name] for name in names}
