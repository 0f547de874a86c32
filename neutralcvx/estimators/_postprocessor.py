"""Neutral decisions from any probabilistic classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, is_regressor
from sklearn.metrics import accuracy_score
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from neutralcvx._dask import is_dask
from neutralcvx._rows import Block, Rows
from neutralcvx._typing import Array, Table
from neutralcvx._validation import (
    check_aligned,
    check_finite,
    check_weights,
    count_rows,
)
from neutralcvx.constraints import Bound, Constraints, SelectionRate, read_bounds, with_bounds
from neutralcvx.decisions import Rule, RuleFamily, RuleRows
from neutralcvx.estimators._base import ROUTED, ROUTED_TO_FIT, NeutralModel, Training, routed
from neutralcvx.estimators._base_model import Classifier, Regressor
from neutralcvx.estimators._out_of_fold import Folds, make_folds, unseen_groups
from neutralcvx.estimators._rule_groups import RuleGroups
from neutralcvx.exceptions import InputError
from neutralcvx.guarantees import is_rigid
from neutralcvx.viewpoints import (
    FittedViewpoint,
    Given,
    encode_labels,
    is_continuous,
    read_classes,
    read_target,
)


@dataclass(frozen=True)
class _Scored(Training):
    """Training rows with their folds, and the wrapped model's out-of-fold f (n_classes, n_rows)."""

    folds: Folds
    f: Array


class NeutralPostProcessor(ClassifierMixin, MetaEstimatorMixin, NeutralModel):
    """The most accurate neutral decisions that a classifier's probabilities allow.

    ::

        predict(x) = argmax over y of  f(y | x) − Σ_v costs_[y, v] g(v | x)

    The costs come from the multipliers of a linear program, which maximises the expected accuracy
    subject to the bounds. They are then adjusted until the deterministic
    rule itself meets the bounds. Both f and g are taken out of fold for this, so that neither
    model's overfitting sets the rule.

    Parameters
    ----------
    estimator : classifier with `predict_proba`, or regressor
        Wrap one that is already fitted in `FrozenEstimator`, and fit on rows that it has not seen.
        A regressor needs `selection_rate`, and its high predictions get the class 1.
    viewpoint : classifier, Viewpoints or None
        The model of g(v | x), learnt from `sensitive_features` unless it is frozen. With it,
        predicting needs X alone. With None, `predict` needs the viewpoint again.
    eta : float
    min_ratio : float, optional
        A floor on every ratio, beside the ceiling 1 + η.
    cv : int, splitter or list of (train, test)
        The folds, which must hold out every row once. A number means stratified folds, shuffled
        with a fixed seed. A splitter such as `GroupKFold` gets the `groups` of `fit`.
    confidence, random_state
        As in `NeutralLogisticRegression`. A frozen model must have seen none of the rows.
    min_impact_ratio, selection_rate, pos_label, conditional_on, bounds
        As in `NeutralLogisticRegression`.
    threshold : float, optional
        Without bounds, the second of two classes is chosen where its probability exceeds this. By
        default it is the estimator's own, if it has one, and otherwise 0.5.
    proxy_estimator : str
        `sensitive_proba` without labels is refused unless this is "weighted", which states that
        the probabilities saw every input. The rule decides by them, which breaks the assumption of
        the regression estimate.

    Attributes
    ----------
    estimator_, viewpoint_
        The models, refitted on all rows but any that `confidence` sets aside. With `Viewpoints`,
        `viewpoint_` is a dict by name.
    guarantee_ : Guarantee
        Only with `confidence`.
    costs_ : DataFrame
        A row for each class, and a column for each (viewpoint, group), or (viewpoint, group,
        stratum). With a threshold t, the two probabilities are first multiplied by 2t and 2 − 2t.
    threshold_ : float
    lottery_ : float
        0, unless `conditional_on` needed lots: then the most that they add to a probability.
    eta_, etas_, binding_, label_proba_
        As in `NeutralLogisticRegression`, for the decisions on the out-of-fold probabilities.
    result_ : Result
        Its objective is the expected share of errors, and its θ holds `costs_` and `lottery_`.
    classes_, n_features_in_, feature_names_in_
        Those of `estimator_`.

    References
    ----------
    Xian and Zhao's LinearPost (arXiv:2405.04025) is earlier work on rules of this form.
    """

    # The rule is meaningless without its viewpoint, so these are routed without being asked.
    __metadata_request__predict: ClassVar = ROUTED
    __metadata_request__decision_function: ClassVar = ROUTED
    __metadata_request__score: ClassVar = ROUTED
    __metadata_request__fit: ClassVar = ROUTED_TO_FIT | {"groups": False}

    def __init__(
        self,
        estimator: Any,
        *,
        viewpoint: Any = None,
        eta: float = 0.05,
        min_ratio: float | None = None,
        cv: Any = 5,
        confidence: float | None = None,
        random_state: Any = 0,
        min_impact_ratio: float | None = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        conditional_on: str | None = None,
        threshold: float | None = None,
        proxy_estimator: str = "both",
        bounds: Sequence[Bound] = (),
    ) -> None:
        self.estimator = estimator
        self.viewpoint = viewpoint
        self.eta = eta
        self.min_ratio = min_ratio
        self.cv = cv
        self.confidence = confidence
        self.random_state = random_state
        self.min_impact_ratio = min_impact_ratio
        self.selection_rate = selection_rate
        self.pos_label = pos_label
        self.conditional_on = conditional_on
        self.threshold = threshold
        self.proxy_estimator = proxy_estimator
        self.bounds = bounds

    def fit(
        self,
        X: Table,
        y: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        groups: Table = None,
        control_features: Table = None,
        label_proba: Table = None,
    ) -> Self:
        """Fit the models that are not frozen, and set the rule.

        Parameters
        ----------
        X : whatever `estimator` and `viewpoint` take, with n_rows rows
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            Applies to both models and to the rule.
        sensitive_features : array of shape (n_rows,) or (n_rows, n_columns), optional
            Group labels, or what the `viewpoint` model learns from. Beside a model or
            `sensitive_proba`, they may be None, NaN or blank where unknown.
        sensitive_proba : array of shape (n_rows, n_groups), optional
            Group probabilities g(v | x). Beside labels they are a proxy, from which and from X
            the true groups are learnt.
        groups : array of shape (n_rows,), optional
            For `cv` alone: the rows that belong together, such as one person's.
        control_features : array of shape (n_rows,) or (n_rows, n_columns), optional
            Strata, within each of which the groups are compared. `predict` then needs them too.
        label_proba : array of shape (n_rows,), optional
            As in `NeutralLogisticRegression.fit`.
        """
        tables = routed(sensitive_features, sensitive_proba, control_features)
        return self._fit(X, y, sample_weight, groups=groups, label_proba=label_proba, **tables)

    def _inputs(self, X: Table) -> Any:
        if is_dask(X):
            raise InputError(
                "NeutralPostProcessor needs its rows in one process. Pass X.compute().", "X"
            )
        if is_regressor(self.estimator):
            self._check_regression()
        elif not hasattr(self.estimator, "predict_proba"):
            raise InputError(
                f"estimator must be a classifier with predict_proba; got {self.estimator!r}. "
                "sklearn.calibration.CalibratedClassifierCV gives one to any classifier.",
                "estimator",
            )
        return indexable(X)[0]

    @property
    def _rate(self) -> float | None:
        bounds = read_bounds(self.get_params(deep=False))
        return next((one.value for one in bounds if isinstance(one, SelectionRate)), None)

    def _check_regression(self) -> None:
        if self._rate is None:
            raise InputError(
                "estimator must be a classifier with predict_proba, unless selection_rate says how "
                f"many of a regressor's highest predictions to select; got {self.estimator!r}.",
                "estimator",
            )
        for name in "threshold", "pos_label", "conditional_on":
            if getattr(self, name) is not None:
                raise InputError(f"{name} needs classes, but the estimator is a regressor.", name)

    def _target(self, y: Table) -> Array:
        has_classes = not is_regressor(self.estimator)
        y = read_classes(self, y) if has_classes else check_finite("y", read_target(self, y))
        if len(y) == 0:
            raise InputError("X and y have no rows.", "y")
        if has_classes:
            encode_labels("y", y)
            check_classification_targets(y)
        return y

    def _classes_of(self, y: Array) -> Array:
        return 0 * y if is_regressor(self.estimator) else y

    def _size(self, inputs: Any, classes: Array) -> float:
        """The folds of a flexible model need not decide as its fit to all rows does."""
        is_table = len(getattr(inputs, "shape", ())) == 2
        return super()._size(inputs, classes) if is_table and is_rigid(self.estimator) else np.inf

    def _unseen(self, viewpoints: list[Any], given: Given) -> list[Any]:
        return viewpoints

    def _right_decisions(self, y: Array, weight: Array) -> Array:
        return self._base.right_decisions(y)

    def _begin(self, training: Training, groups: Table) -> _Scored:
        are_fixed = groups is not None or isinstance(self.cv, Iterable | PredefinedSplit)
        if are_fixed and self.confidence is not None:
            raise InputError(
                "confidence needs independent rows, and may set some aside, so it takes neither "
                "`groups` nor fixed folds as cv. Keep one row for each person.",
                "confidence",
            )
        y, given = training.y, training.given
        folds = make_folds(self.cv, training.X, y, groups, not is_regressor(self.estimator))
        kind: Any = Regressor if is_regressor(self.estimator) else Classifier
        level = self._rate if kind is Regressor else self.threshold
        self._base, f = kind.fit(self.estimator, given, y, folds, level)
        self.estimator_, self.classes_ = self._base.model, self._base.classes
        self.threshold_ = self._base.threshold
        return _Scored(**vars(training), folds=folds, f=f)

    def _declare(self, given: Given) -> list[FittedViewpoint]:
        declared = super()._declare(given)
        if any(one.is_regressed for one in declared):
            raise InputError(
                "NeutralPostProcessor cannot reach the true groups from sensitive_proba alone, "
                "unless those probabilities saw every input. If they did, state "
                'proxy_estimator="weighted". If not, as with BISG, add labels for some rows or use '
                "NeutralLogisticRegression.",
                "proxy_estimator",
            )
        if any(is_continuous(one.model) for one in declared):
            raise InputError(
                "NeutralPostProcessor needs groups, but a regressor declares a continuous "
                "viewpoint. Cut it into bands, or use NeutralLogisticRegression.",
                "viewpoint",
            )
        return declared

    def _resolve(self, declared: list[FittedViewpoint], training: _Scored) -> list[Any]:
        values = super()._resolve(declared, training)
        pairs = zip(self._viewpoints, values, strict=True)
        return [unseen_groups(*pair, training.given, training.folds) for pair in pairs]

    def _compose(self, training: _Scored, viewpoints: list[Any]) -> RuleFamily:
        y, given, f = training.y, training.given, training.f
        self._groups, indicators, stored, seen = RuleGroups.fit(
            self._viewpoints, viewpoints, given, self.classes_, f
        )
        weight, right = given.weights / given.weights.sum(), self._base.right_decisions(y)
        constraints, rows = with_bounds(
            Constraints(indicators, self.classes_, f @ weight, self.eta, pos_label=self.pos_label),
            Rows([Block(f.T, weight, right, stored)]),
            read_bounds(self.get_params(deep=False)),
        )
        own = RuleRows(self._base.gains(f), rows.column("viewpoint"), seen, weight)
        return RuleFamily(own, right, constraints)

    def _new_rows(self, given: Given) -> RuleRows:
        """New rows, as the rule sees them."""
        outputs = self._base.outputs(given.X)
        seen = self._groups.seen(given, self.classes_, outputs)
        return RuleRows(self._base.gains(outputs), seen, seen, given.weights)

    def _keep(self, family: RuleFamily, theta: Array) -> None:
        (costs, self.lottery_), indicators = family.rule(theta), family.constraints.indicators
        index = pd.Index(self.classes_, name="prediction")
        self.costs_ = pd.DataFrame(costs, index, RuleGroups.names(indicators))

    def _outputs(self, X: Table, tables: dict[str, Table]) -> dict[str, dict[str, Any]]:
        return {"decisions": {"y_pred": self.predict(X, **tables)}}

    def decision_function(
        self,
        X: Table,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        control_features: Table = None,
    ) -> Array:
        """Scores to rank by: each class's gain less its cost, of shape (n_rows, n_classes).

        With two classes it is the second's lead, of shape (n_rows,), which is positive where that
        is predicted. The bounds hold only at that cut-off.
        """
        check_is_fitted(self, "costs_")
        tables = routed(sensitive_features, sensitive_proba, control_features)
        check_aligned("X", X, **tables)
        strata = self._groups.strata
        strata = strata and strata.place(None, control_features, count_rows(X))
        rows = self._new_rows(Given(X, sensitive_features, sensitive_proba, None, strata))
        scores = rows.scores(Rule(self.costs_.to_numpy(), self.lottery_))
        return scores[1] - scores[0] if len(scores) == 2 else scores.T

    def predict(
        self,
        X: Table,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        control_features: Table = None,
    ) -> Array:
        """The class of each row, of shape (n_rows,).

        `sensitive_features` or `sensitive_proba` is needed only where there is no viewpoint model,
        and a model that was learnt from a proxy needs that proxy.
        """
        tables = routed(sensitive_features, sensitive_proba, control_features)
        scores = self.decision_function(X, **tables)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]

    def score(
        self,
        X: Table,
        y: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        control_features: Table = None,
    ) -> float:
        """The accuracy of `predict`; for a regressor, the mean y of the rows that it selects."""
        tables = routed(sensitive_features, sensitive_proba, control_features)
        decisions = self.predict(X, **tables)
        if isinstance(self._base, Regressor):
            weight = check_weights(sample_weight, len(decisions)) * decisions
            return float(weight @ check_finite("y", y) / weight.sum()) if weight.any() else np.nan
        return float(accuracy_score(y, decisions, sample_weight=sample_weight))

    @property
    def n_features_in_(self) -> int:
        """The number of columns that `estimator_` takes."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns that `estimator_` takes."""
        return self.estimator_.feature_names_in_

    def get_metadata_routing(self) -> Any:
        """What to route here: the viewpoint, and `groups` if `cv` takes them."""
        request = super().get_metadata_routing()
        if get_routing_for_object(self.cv).consumes("split", ["groups"]):
            request.fit.add_request(param="groups", alias=request.fit.requests["groups"] or True)
        return request

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags
