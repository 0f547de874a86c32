"""Neutral decisions from any probabilistic classifier."""

import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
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
    check_number,
    check_weights,
    warn_if_misordered,
)
from neutralcvx.constraints import Constraints, build_columns, check_floor
from neutralcvx.decisions import decide
from neutralcvx.estimators._out_of_fold import (
    class_probabilities,
    fit_classifier,
    fit_groups,
    group_probabilities,
    make_folds,
    unseen_probabilities,
)
from neutralcvx.guarantees import Evidence, RuleFamily, select, set_aside
from neutralcvx.viewpoints import (
    FittedViewpoint,
    Given,
    as_attribute,
    declare,
    encode_labels,
    is_continuous,
    read_classes,
    screen_groups,
)

MAX_BOUNDS = 300


class NeutralPostProcessor(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """The most accurate neutral decisions that a classifier's probabilities allow.

    ::

        predict(x) = argmax over y of  f(y | x) − Σ_v costs_[y, v] g(v | x)

    The costs come from the multipliers of a linear program, which maximises the expected accuracy
    subject to Pr(y, v) / (Pr(y) Pr(v)) ≤ 1 + η. They are then adjusted until the deterministic
    rule itself meets the bounds. Both f and g are taken out of fold for this, so that neither
    model's overfitting sets the rule.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        Wrap one that is already fitted in `FrozenEstimator`, and fit on rows that it has not seen.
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

    Attributes
    ----------
    estimator_, viewpoint_
        The models, refitted on all rows but those that `confidence` sets aside. With `Viewpoints`,
        `viewpoint_` is a dict by name.
    guarantee_ : Guarantee
        Only with `confidence`.
    costs_ : DataFrame
        A row for each class, and a column for each (viewpoint, group).
    eta_ : float
        η̂ of the rule's decisions against g, on the out-of-fold probabilities.
    classes_, n_features_in_, feature_names_in_
        Those of `estimator_`.

    References
    ----------
    Xian and Zhao's LinearPost (arXiv:2405.04025) is earlier work on rules of this form.
    """

    # The rule is meaningless without its viewpoint, so these are routed without being asked.
    __metadata_request__predict: ClassVar = {"sensitive_features": True, "sensitive_proba": True}
    __metadata_request__score: ClassVar = __metadata_request__predict
    __metadata_request__fit: ClassVar = __metadata_request__predict | {"groups": False}

    # Estimators that were pickled by an earlier release lack these.
    confidence: float | None = None
    random_state: Any = 0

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
    ) -> None:
        self.estimator = estimator
        self.viewpoint = viewpoint
        self.eta = eta
        self.min_ratio = min_ratio
        self.cv = cv
        self.confidence = confidence
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        groups: Table = None,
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
        """
        eta, floor = check_number("eta", self.eta), check_floor(self.min_ratio)
        tables = {"sensitive_features": sensitive_features, "sensitive_proba": sensitive_proba}
        check_aligned("X", X, **tables)
        warn_if_misordered(X=X, y=y, sample_weight=sample_weight, groups=groups, **tables)
        X, y = self._check_rows(X, y)
        weight = None if sample_weight is None else check_weights(sample_weight, len(y))
        given = Given(X, sensitive_features, sensitive_proba, weight)
        declared = declare(self.viewpoint, given)
        if any(is_continuous(one.model) for one in declared):
            raise ValueError(
                "NeutralPostProcessor needs groups, but a regressor declares a continuous "
                "viewpoint. Cut it into bands, or use "
                'NeutralLogisticRegression(constrain="decisions").'
            )
        with all_or_nothing(self):
            self.__dict__.pop("guarantee_", None)
            if self.confidence is None:
                rules, _ = self._fit_models(declared, given, y, groups, eta, floor)
                costs, caveat = rules.fit().model
            else:
                self._check_independence(groups)
                is_held = set_aside(declared, given, y, self.confidence, self.random_state)
                rest = given.take(~is_held)
                rules, values = self._fit_models(declared, rest, y[~is_held], None, eta, floor)
                rules.held = self._probabilities(given.take(is_held))
                evidence = Evidence(self._viewpoints, values, given, y, is_held)
                (costs, caveat), self.guarantee_ = select(rules, evidence, self.confidence)
            self._store(rules, costs)
        if caveat:
            warnings.warn(caveat, UserWarning, stacklevel=2)
        return self

    def _fit_models(
        self,
        declared: list[FittedViewpoint],
        given: Given,
        y: Array,
        groups: Table,
        *bounds: Any,
    ) -> tuple[RuleFamily, list[Any]]:
        """Fit f and g, and return the rules on their out-of-fold probabilities, and those of g."""
        folds, weight = make_folds(self.cv, given.X, y, groups), given.weights
        self.estimator_ = fit_classifier(self.estimator, given.X, y, given.weight)
        self.classes_ = classes = np.asarray(self.estimator_.classes_)
        self._viewpoints, values = fit_groups(declared, given, folds)
        self.viewpoint_ = as_attribute(self.viewpoint, self._viewpoints, "model")
        viewpoints = [screen_groups(viewpoint, weight) for viewpoint in values]
        self._groups, weight = [one.groups for one in viewpoints], weight / weight.sum()
        columns, g = build_columns(viewpoints, weight)
        _check_size(len(classes), len(g))
        f = unseen_probabilities(self.estimator, given.X, y, folds, given.weight, classes).T
        constraints = Constraints(columns, classes, f @ weight, *bounds)
        return RuleFamily(constraints, f, g, weight, classes[:, None] == y), values

    def _store(self, rules: RuleFamily, costs: Array) -> None:
        columns, mass = rules.constraints.columns, decide(rules.f, rules.g, costs) * rules.weight
        ratios = rules.constraints.ratios(columns.rates(mass.sum(axis=1), mass @ rules.g.T))
        names = pd.MultiIndex.from_tuples(columns.groups, names=["viewpoint", "group"])
        self.costs_ = pd.DataFrame(costs, pd.Index(self.classes_, name="prediction"), names)
        self.eta_ = max(float(ratios.max()) - 1, 0.0)

    def _probabilities(self, given: Given) -> tuple[Array, Array]:
        """F and g, with a column for each row."""
        f = class_probabilities(self.estimator_, given.X, self.classes_)
        check_aligned("X", given.X, sensitive_features=given.features, sensitive_proba=given.proba)
        pairs = zip(self._viewpoints, self._groups, strict=True)
        return f.T, np.hstack([group_probabilities(*pair, given) for pair in pairs]).T

    def _check_independence(self, groups: Table) -> None:
        if groups is not None or isinstance(self.cv, Iterable | PredefinedSplit):
            raise ValueError(
                "confidence sets independent rows aside at random, so it takes neither `groups` "
                "nor fixed folds as cv. Keep one row for each person."
            )

    def predict(
        self, X: Table, *, sensitive_features: Table = None, sensitive_proba: Table = None
    ) -> Array:
        """The class of each row, of shape (n_rows,).

        `sensitive_features` or `sensitive_proba` is needed only where there is no viewpoint model,
        and a model that was learnt from a proxy needs that proxy.
        """
        check_is_fitted(self, "costs_")
        f, g = self._probabilities(Given(X, sensitive_features, sensitive_proba))
        return self.classes_[decide(f, g, self.costs_.to_numpy()).argmax(axis=0)]

    def score(
        self,
        X: Table,
        y: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
    ) -> float:
        """The accuracy of `predict`."""
        decisions = self.predict(
            X, sensitive_features=sensitive_features, sensitive_proba=sensitive_proba
        )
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
        """X in a form whose rows can be selected, and y as an array of labels."""
        if is_dask(X):
            raise ValueError(
                "NeutralPostProcessor needs its rows in one process. Pass X.compute()."
            )
        y = read_classes(self, y)
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"estimator must be a classifier with predict_proba; got {self.estimator!r}. "
                "sklearn.calibration.CalibratedClassifierCV gives one to any classifier."
            )
        check_aligned("X", X, y=y)
        if len(y) == 0:
            raise ValueError("X and y have no rows.")
        encode_labels("y", y)
        check_classification_targets(y)
        return indexable(X)[0], y


def _check_size(n_classes: int, n_groups: int) -> None:
    if n_classes * n_groups > MAX_BOUNDS:
        raise ValueError(
            f"{n_classes} classes and {n_groups} groups make {n_classes * n_groups} ratios to "
            f"bound; the limit is {MAX_BOUNDS}. Merge the rare ones."
        )
