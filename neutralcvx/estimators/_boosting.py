"""η-neutral gradient boosting."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from neutralcvx._dask import is_dask
from neutralcvx._ranking import Cuts
from neutralcvx._terms import pooling
from neutralcvx._typing import Array, Table
from neutralcvx._validation import as_pandas, check_count, check_flag
from neutralcvx.constraints import Bound
from neutralcvx.decisions import DecisionFamily
from neutralcvx.estimators._base import NeutralModel, Prepared, Training, etas_of
from neutralcvx.estimators._linear import bounded_outputs, logistic_family
from neutralcvx.estimators._predict import ScoreClassifier
from neutralcvx.estimators._tree_inputs import ARRAY_CHECKS, TreeInputs, in_rows
from neutralcvx.exceptions import FitWarning, InputError
from neutralcvx.solvers import LinearFamily, Result, Status, as_solver

if TYPE_CHECKING:
    from neutralcvx.boosting import Forest

MAX_CLASSES = 16  # SCP's step over all weights then stays within its limit
_NOTICEABLE = 0.03  # of a ratio


class _Grown(NamedTuple):
    """The trees that no bound affects, and the bounds, in a family that has no inputs yet."""

    forest: "Forest"
    bounds: LinearFamily

    def with_eta(self, eta: float) -> "_Grown":
        return _Grown(self.forest, self.bounds.with_eta(eta))


class NeutralBoostingClassifier(ScoreClassifier, NeutralModel):
    """Boosted trees whose output depends on a viewpoint by at most a factor 1 + η.

    LightGBM first fits probabilities p without regard to the viewpoint. If they break a bound,
    small trees are grown on the Lagrangian, and SCP weighs all trees to::

        minimise    mean(KL(p(x_i) ‖ f(x_i)))
        subject to  Pr(y, v) / (Pr(y) Pr(v)) ≤ 1 + η    for every class y and viewpoint value v

    Predicting needs X alone. It needs the extra `boosting`, and takes up to 16 classes. X may
    have missing values, and a DataFrame categorical and text columns. Weights count only relative
    to each other.

    Parameters
    ----------
    eta : float
    n_estimators : int
        LightGBM's rounds, before the corrections.
    monotone_constraints : list or dict, optional
        1, −1 or 0 for each column, or for some by name or position. The final model obeys them.
    categorical_feature : list, optional
        The names or positions of further columns whose numbers are only names of categories.
    params : dict, optional
        LightGBM's settings, such as `{"num_leaves": 15}`, by their main names or those of
        `LGBMClassifier`. One that is not allowed, or that could not be obeyed, is refused.
    init_model : lightgbm.Booster or fitted LGBMClassifier, optional
        Gives p in the place of a new fit, and so is changed as little as the bounds allow. Its
        classes must be those of y in sorted order. It is left as it is.
    cross_fit : bool
        Grow the corrections on two halves of the rows, and weigh them so that the bounds hold on
        the half that each has not seen. Otherwise trees can meet a bound by learning the training
        rows' groups by heart. The last SCP fit then enforces the bounds on the training rows too,
        where they usually have some room.
    random_state : int, RandomState or None
        Chooses those halves and the rows that `confidence` sets aside, and seeds LightGBM.
    viewpoint, viewpoint_noise, solver, constrain, threshold, min_ratio, proxy_estimator, confidence
    min_impact_ratio, selection_rate, pos_label, conditional_on, bounds, cuts
        As in `NeutralLogisticRegression`. A viewpoint model sees X as it is given.

    Attributes
    ----------
    booster_ : lightgbm.Booster
        The whole model. Its raw scores are those of `decision_function`. It takes as pandas
        categories the text columns, and those of `categorical_feature` that hold anything but
        whole numbers from 0 to 99,999.
    result_ : Result
        Of the last SCP fit, whose θ weighs the trees. Its objective is the log-loss where it
        started, plus the divergence from there.
    cross_fitted_etas_, cross_fitted_eta_
        `etas_` and `eta_` with each row scored by the corrections that have not seen it. NaN
        without `cross_fit`.
    classes_, eta_, etas_, binding_, guarantee_, label_proba_, viewpoint_, viewpoint_noise_, n_iter_
        As in `NeutralLogisticRegression`.
    """

    def __init__(
        self,
        *,
        eta: float = 0.05,
        n_estimators: int = 100,
        monotone_constraints: Any = None,
        categorical_feature: Any = None,
        params: dict[str, Any] | None = None,
        init_model: Any = None,
        cross_fit: bool = True,
        random_state: Any = 0,
        viewpoint: Any = None,
        viewpoint_noise: float | dict[str, float] | None = None,
        solver: Any = "scp",
        constrain: str = "both",
        threshold: float = 0.5,
        min_ratio: float | None = None,
        proxy_estimator: str = "both",
        confidence: float | None = None,
        min_impact_ratio: float | None = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        conditional_on: str | None = None,
        bounds: Sequence[Bound] = (),
        cuts: Cuts | None = None,
    ) -> None:
        self.eta = eta
        self.n_estimators = n_estimators
        self.monotone_constraints = monotone_constraints
        self.categorical_feature = categorical_feature
        self.params = params
        self.init_model = init_model
        self.cross_fit = cross_fit
        self.random_state = random_state
        self.viewpoint = viewpoint
        self.viewpoint_noise = viewpoint_noise
        self.solver = solver
        self.constrain = constrain
        self.threshold = threshold
        self.min_ratio = min_ratio
        self.proxy_estimator = proxy_estimator
        self.confidence = confidence
        self.min_impact_ratio = min_impact_ratio
        self.selection_rate = selection_rate
        self.pos_label = pos_label
        self.conditional_on = conditional_on
        self.bounds = bounds
        self.cuts = cuts

    def _inputs(self, X: Table) -> Any:
        from neutralcvx.boosting import read_booster

        as_solver(self.solver)
        if is_dask(X):
            raise InputError("Boosting needs the rows in one process. Pass X.compute().", "X")
        known = None
        if self.init_model is not None:
            known = read_booster(self.init_model).pandas_categorical or []
        X = self._checked(X, reset=True)
        self._columns = TreeInputs.of(X, self.categorical_feature, known)
        return X  # not yet encoded, since a viewpoint model sees it too

    def _checked(self, X: Table, *, reset: bool) -> Any:
        if hasattr(X, "columns"):  # whose values are checked as they are encoded
            return validate_data(self, as_pandas(X), skip_check_array=True, reset=reset)
        if not reset and self._columns.needs_frame:
            raise InputError("The model has categorical columns, so X must be a DataFrame.", "X")
        return validate_data(self, X, reset=reset, **ARRAY_CHECKS)

    def _size(self, inputs: Any, classes: Array) -> float:
        return np.inf

    def _compose(self, training: Training, viewpoints: list[Any]) -> _Grown:
        from neutralcvx.boosting import Forest, TrainingSet

        X, y, given = training.X, training.y, training.given
        weight = np.ones(len(y)) if given.weight is None else in_rows(given.weight)
        blank = replace(training, X=np.zeros((len(y), 1)), given=given._replace(weight=weight))
        bounds = logistic_family(self, blank, viewpoints)
        self.classes_ = bounds.problem.classes
        if len(self.classes_) > MAX_CLASSES:
            raise InputError(
                f"y has {len(self.classes_)} classes; the limit is {MAX_CLASSES}.", "y"
            )
        check_count("n_estimators", self.n_estimators)
        check_flag("cross_fit", self.cross_fit)
        rows = TrainingSet(
            self._columns.encode(X),
            bounds.problem.rows.all.column("target"),
            weight,
            self._columns.names,
            self._columns.unordered,
            self._columns.slopes(self.monotone_constraints, X.shape[1]),
            self.random_state,
        )
        if self.init_model is None:
            forest = Forest.train(rows, self.params, self.n_estimators)
        else:
            forest = Forest.adopt(rows, self.params, self.init_model, self.classes_)
        return _Grown(forest, bounds)

    def _finish(self, prepared: Prepared, earlier: Sequence[Result] = ()) -> None:
        from neutralcvx.boosting import Weights, grow

        (forest, bounds), evidence, held = prepared
        halves = check_random_state(self.random_state).permutation(bounds.problem.rows.count) % 2
        # A guarantee goes on to tighter bounds, and needs the trees for those.
        aim = bounds if evidence is None else bounds.with_constraints(bounds.constraints.halved())
        ensemble = grow(forest, aim, halves * self.cross_fit)
        corrections, anchor, fits = ensemble.corrections, ensemble.plain, []
        unseen = None
        if self.cross_fit and corrections.mean:
            unseen = ensemble.family(bounds, corrections.unseen, anchor)
            if fits := _cross_fit(unseen):
                anchor = Weights(*unseen.problem.coefficients(fits[0][1].theta))

        family = ensemble.family(bounds, corrections.mean, anchor)
        held = None if held is None else ensemble.features(self._columns.encode(held))
        family, result = self._solve(Prepared(family, evidence, held))
        self._store(family, result)
        weights = Weights(*family.problem.coefficients(result.theta))
        self.booster_ = ensemble.booster(weights)
        self.booster_.pandas_categorical = list(self._columns.categories.values())
        self._warn(*fits, (family, result))
        self.cross_fitted_etas_ = self.etas_ * (1.0 if self.cross_fit else np.nan)
        if unseen is not None:
            self._store_unseen(unseen, weights.theta(unseen.problem))
        self.cross_fitted_eta_ = self._paper_eta(self.cross_fitted_etas_)

    def _store_unseen(self, unseen: LinearFamily, theta: Array) -> None:
        self.cross_fitted_etas_ = etas_of(unseen.evaluate(theta))
        if (violation := unseen.violation(theta)) > _NOTICEABLE:
            warnings.warn(
                "The bounds hold on the training rows, but on rows that the trees have not seen a "
                f"constraint lies {violation:.2g} beyond its bound. Loosen them, {pooling()}, or "
                "add rows.",
                FitWarning,
                stacklevel=5,
            )

    def _outputs(self, X: Table, tables: dict[str, Table]) -> dict[str, dict[str, Any]]:
        return bounded_outputs(self, X)

    def _scores(self, X: Table) -> Array:
        check_is_fitted(self, "booster_")
        X = self._columns.encode(self._checked(X, reset=False))
        return np.reshape(self.booster_.predict(X, raw_score=True), (X.shape[0], -1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def _cross_fit(unseen: LinearFamily) -> list[tuple[LinearFamily, Result]]:
    """The fit on the corrections that have not seen each row, if it is one to go on from.

    Constant decisions are not, since the last fit stays as near to this one as it can.
    """
    families = [unseen]
    if isinstance(unseen, DecisionFamily) and unseen.bounds_probabilities:
        families.append(unseen.of_probabilities)
    for family in families:
        if (result := family.solve()).status not in (Status.NO_NEUTRAL_POINT, Status.CONSTANT):
            return [(family, result)]
    return []
