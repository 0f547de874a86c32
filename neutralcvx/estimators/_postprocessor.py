"""Neutral decisions from any probabilistic classifier."""

import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, is_regressor
from sklearn.metrics import accuracy_score
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from neutralcvx._dask import is_dask
from neutralcvx._typing import Array, Table
from neutralcvx._validation import (
    all_or_nothing,
    check_aligned,
    check_finite,
    check_number,
    check_weights,
    count_rows,
    warn_if_misordered,
)
from neutralcvx.constraints import Constraints, check_ceiling, check_floor, read_demands
from neutralcvx.decisions import Costs, RuleRows
from neutralcvx.estimators._base import ROUTED, routed
from neutralcvx.estimators._base_model import Classifier, Regressor
from neutralcvx.estimators._out_of_fold import make_folds
from neutralcvx.estimators._rule_groups import RuleGroups
from neutralcvx.estimators._side_effects import describe_emptied
from neutralcvx.exceptions import SideEffectWarning
from neutralcvx.guarantees import Evidence, RuleFamily, select, set_aside
from neutralcvx.problems import heaviest_tie
from neutralcvx.viewpoints import (
    FittedViewpoint,
    Given,
    as_attribute,
    declare,
    encode_labels,
    is_continuous,
    read_classes,
    read_strata,
    read_target,
)


class NeutralPostProcessor(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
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
    min_impact_ratio, selection_rate, pos_label, conditional_on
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
        The models, refitted on all rows but those that `confidence` sets aside. With `Viewpoints`,
        `viewpoint_` is a dict by name.
    guarantee_ : Guarantee
        Only with `confidence`.
    costs_ : DataFrame
        A row for each class, and a column for each (viewpoint, group), or (viewpoint, group,
        stratum). With a threshold t, the two probabilities are first multiplied by 2t and 2 − 2t.
    threshold_ : float
    lottery_ : float
        0, unless `conditional_on` needed lots: then the most that they add to a probability.
    eta_ : float
        η̂ of the rule's decisions against g, on the out-of-fold probabilities.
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
    __metadata_request__fit: ClassVar = ROUTED | {"groups": False}

    # Estimators that were pickled by an earlier release lack these.
    confidence: float | None = None
    random_state: Any = 0
    min_impact_ratio: float | None = None
    selection_rate: float | None = None
    pos_label: Any = None
    conditional_on: str | None = None
    threshold: float | None = None
    proxy_estimator: str = "weighted"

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

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_groups" in state and isinstance(state["_groups"], list):  # from an earlier release
            state = state | {
                "_base": Classifier(state["estimator_"]),
                "threshold_": 0.5,
                "lottery_": 0.0,
            }
            state["_groups"] = RuleGroups(state.pop("_viewpoints"), state["_groups"])
        super().__setstate__(state)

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
        """
        check_ceiling(self.eta)
        check_floor(self.min_ratio)
        named = routed(sensitive_features, sensitive_proba, control_features)
        check_aligned("X", X, **named)
        warn_if_misordered(X=X, y=y, sample_weight=sample_weight, groups=groups, **named)
        X, y = self._check_rows(X, y)
        weight = None if sample_weight is None else check_weights(sample_weight, len(y))
        strata = read_strata(y, self.conditional_on, self.pos_label, control_features)
        given = Given(X, sensitive_features, sensitive_proba, weight, strata)
        declared = declare(self.viewpoint, given, self.proxy_estimator)
        if any(one.is_regressed for one in declared):
            raise ValueError(
                "NeutralPostProcessor cannot reach the true groups from sensitive_proba alone, "
                "unless those probabilities saw every input. If they did, state "
                'proxy_estimator="weighted". If not, as with BISG, add labels for some rows or use '
                "NeutralLogisticRegression."
            )
        if any(is_continuous(one.model) for one in declared):
            raise ValueError(
                "NeutralPostProcessor needs groups, but a regressor declares a continuous "
                "viewpoint. Cut it into bands, or use NeutralLogisticRegression."
            )
        with all_or_nothing(self):
            self.__dict__.pop("guarantee_", None)
            if self.confidence is None:
                rules, _ = self._fit_models(declared, given, y, groups)
                costs = _best_costs(rules.rows, rules.constraints)
            else:
                self._check_independence(groups)
                classes = 0 * y if is_regressor(self.estimator) else y
                is_held = set_aside(declared, given, classes, self.confidence, self.random_state)
                rules, values = self._fit_models(declared, given.take(~is_held), y[~is_held], None)
                rules.held = self._rows(given.take(is_held))
                evidence = Evidence(self._groups.viewpoints, values, given, classes, is_held)
                costs, self.guarantee_ = select(rules, evidence, self.confidence)
            self._store(rules.rows, rules.constraints, costs)
        return self

    def _fit_models(
        self, declared: list[FittedViewpoint], given: Given, y: Array, groups: Table
    ) -> tuple[RuleFamily, list[Any]]:
        """Fit f and g, and return the rules on their out-of-fold outputs, and the values of g."""
        has_classes = not is_regressor(self.estimator)
        folds, weight = make_folds(self.cv, given.X, y, groups, has_classes), given.weights
        kind: Any = Classifier if has_classes else Regressor
        level = self.threshold if has_classes else self.selection_rate
        self._base, outputs = kind.fit(self.estimator, given, y, folds, level)
        self.estimator_, self.classes_ = self._base.model, self._base.classes
        self.threshold_ = self._base.threshold
        demands = read_demands(
            self.classes_, self.min_impact_ratio, self.selection_rate, self.pos_label
        )
        self._groups, found = RuleGroups.fit(declared, given, folds, self.classes_, outputs)
        self.viewpoint_ = as_attribute(self.viewpoint, self._groups.viewpoints, "model")
        rows = RuleRows(self._base.gains(outputs), found.stored, found.seen, weight / weight.sum())
        bounds = float(self.eta), check_floor(self.min_ratio), demands
        constraints = Constraints(found.columns, self.classes_, outputs @ rows.weight, *bounds)
        if constraints.rate is not None:
            tie = heaviest_tie(np.vstack([rows.gain, rows.seen]), rows.weight)
            constraints = constraints.with_leeway(tie)
        return RuleFamily(constraints, rows, self._base.is_right(y)), found.values

    def _store(self, rows: RuleRows, constraints: Constraints, costs: Costs) -> None:
        index = pd.Index(self.classes_, name="prediction")
        self.costs_ = pd.DataFrame(costs.table, index, RuleGroups.names(constraints.columns))
        self.lottery_ = costs.lottery
        rates = rows.rates(constraints, costs)
        constraints.check_selected(rates[:, constraints.columns.everybody])
        self.eta_ = max(float(constraints.ratios(rates).max()) - 1, 0.0)
        if costs.caveat:
            warnings.warn(costs.caveat, UserWarning, stacklevel=3)
        chosen = rows.decide(costs), rows.gain.argmax(axis=0)
        if constraints.rate is None and np.ptp(chosen[0]):  # constant ones have their caveat
            shares, usual = (np.bincount(one, rows.weight, len(index)) for one in chosen)
            for sentence in describe_emptied(self.classes_, shares, usual, len(rows.weight)):
                warnings.warn(sentence, SideEffectWarning, stacklevel=3)

    def _rows(self, given: Given) -> RuleRows:
        """New rows, as the rule sees them."""
        outputs = self._base.outputs(given.X)
        seen = self._groups.seen(given, self.classes_, outputs)
        return RuleRows(self._base.gains(outputs), seen, seen, given.weights)

    def _check_independence(self, groups: Table) -> None:
        if groups is not None or isinstance(self.cv, Iterable | PredefinedSplit):
            raise ValueError(
                "confidence sets independent rows aside at random, so it takes neither `groups` "
                "nor fixed folds as cv. Keep one row for each person."
            )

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
        rows = self._rows(Given(X, sensitive_features, sensitive_proba, None, strata))
        scores = rows.scores(Costs(self.costs_.to_numpy(), lottery=self.lottery_))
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

    def _check_rows(self, X: Table, y: Table) -> tuple[Table, Array]:
        """X in a form whose rows can be selected, and y as an array."""
        if is_dask(X):
            raise ValueError(
                "NeutralPostProcessor needs its rows in one process. Pass X.compute()."
            )
        if is_regressor(self.estimator):
            self._check_regression()
            y = check_finite("y", read_target(self, y))
        else:
            y = read_classes(self, y)
            if not hasattr(self.estimator, "predict_proba"):
                raise ValueError(
                    f"estimator must be a classifier with predict_proba; got {self.estimator!r}. "
                    "sklearn.calibration.CalibratedClassifierCV gives one to any classifier."
                )
        check_aligned("X", X, y=y)
        if len(y) == 0:
            raise ValueError("X and y have no rows.")
        if not is_regressor(self.estimator):
            encode_labels("y", y)
            check_classification_targets(y)
        return indexable(X)[0], y

    def _check_regression(self) -> None:
        if self.selection_rate is None:
            raise ValueError(
                "estimator must be a classifier with predict_proba, unless selection_rate says how "
                f"many of a regressor's highest predictions to select; got {self.estimator!r}."
            )
        check_number("selection_rate", self.selection_rate, high=1, ends="()")
        for name in "threshold", "pos_label", "conditional_on":
            if getattr(self, name) is not None:
                raise ValueError(f"{name} needs classes, but the estimator is a regressor.")


def _best_costs(rows: RuleRows, constraints: Constraints) -> Costs:
    if (costs := rows.find(constraints)) is None:
        cause = constraints.conflict(lambda fewer: rows.find(fewer) is not None)
        if (rate := constraints.rate) and rate.leeway > min(rate.value, 1 - rate.value):
            cause += f" {rate.leeway:.0%} of the rows are tied, and must all get one decision."
        raise ValueError(f"No decisions were found that meet every demand. {cause}")
    return costs
