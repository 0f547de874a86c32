"""A scikit-learn scorer that is handed the viewpoint."""

from typing import Any

from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import get_routing_for_object

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_choice
from neutralcvx.exceptions import InputError
from neutralcvx.metrics._inputs import KINDS, read_outcome, row_shares
from neutralcvx.metrics._measures import difference, eta_hat, impact_ratio
from neutralcvx.viewpoints import (
    UNKNOWN,
    Groups,
    encode_known,
    inverse_chances,
    proxy_methods,
    read_label_proba,
    sparse_groups,
)

# Each metric, and the sign that makes greater better.
_METRICS: dict[str, tuple[Any, int]] = {
    "eta_hat": (eta_hat, -1),
    "impact_ratio": (impact_ratio, 1),
    "difference": (difference, -1),
}


def neutrality_scorer(
    *,
    kind: str = "decisions",
    metric: str = "eta_hat",
    proxy_estimator: str = "both",
    **options: Any,
) -> Any:
    """Make a scikit-learn scorer of a metric, signed so that greater is better.

    With metadata routing enabled it receives each fold's `sensitive_features`, `sensitive_proba`,
    `control_features` and `sample_weight`. It hands those to a model that needs them to predict,
    such as a post-processor.

    Labels may be missing in some rows. Beside `sensitive_proba` it then estimates the true groups'
    metric as `audit` does, and otherwise it measures the labelled rows alone.

    Parameters
    ----------
    kind : {"decisions", "probabilities", "continuous"}
        Score a classifier's `predict`, its `predict_proba`, or a regressor's `predict`.
    metric : {"eta_hat", "impact_ratio", "difference"}
        η̂ and the difference are negated.
    proxy_estimator : {"both", "weighted", "regression"}
        How `sensitive_proba` is used where there are no labels. "both" takes the worse score.
    **options
        Passed to the metric, such as `cuts`, `conditional_on` and `pos_label`.
    """
    check_choice("kind", kind, KINDS)
    check_choice("metric", metric, _METRICS)
    proxy_methods(proxy_estimator)
    is_uncut = kind == "continuous" and options.get("cuts") is None
    if kind == "decisions" and options.get("cuts") is not None:
        raise InputError('cuts needs scores: state kind="continuous" or "probabilities".', "kind")
    if metric != "eta_hat" and (is_uncut or options.get("viewpoint_noise")):
        name = metric.replace("_", " ")
        raise InputError(
            f"The {name} needs classes and groups, not a continuous variable.", "metric"
        )
    with config_context(enable_metadata_routing=True):
        return _Scorer(kind, options, proxy_estimator, metric).set_score_request(
            sensitive_features=True,
            sensitive_proba=True,
            control_features=True,
            sample_weight=True,
            label_proba=True,
        )


class _Scorer:
    """A scorer that hands the viewpoint to `predict` too, which scikit-learn's does not."""

    def __init__(
        self, kind: str, options: dict[str, Any], proxy_estimator: str, metric: str
    ) -> None:
        self._proxy_estimator, self._metric = proxy_estimator, metric
        function, sign = _METRICS[metric]
        self._method = "predict_proba" if kind == "probabilities" else "predict"
        self._options: dict[str, Any] = {"kind": kind} | options
        self._plain = make_scorer(
            function, response_method=self._method, greater_is_better=sign > 0, **self._options
        )

    def __call__(
        self, estimator: Any, X: Table, y_true: Table, sample_weight: Table = None, **given: Table
    ) -> float:
        given = self._options | given
        given |= {} if sample_weight is None else {"sample_weight": sample_weight}
        inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
        wanted = get_routing_for_object(inner).consumes(self._method, given)
        y_pred = getattr(estimator, self._method)(X, **{name: given[name] for name in wanted})
        function, sign = _METRICS[self._metric]
        chances = read_label_proba(given.pop("label_proba", None), given.get("sensitive_features"))
        if given.get("viewpoint_noise") is not None:
            return sign * function(y_true, y_pred, **given)
        features, proba = given.pop("sensitive_features", None), given.pop("sensitive_proba", None)
        weight = row_shares(y_true, y_pred, features, proba, given.get("sample_weight"))
        found = self._true_groups(y_true, y_pred, features, proba, weight, chances)
        arguments = (given | {"sensitive_proba": g, "sample_weight": g.weight} for g in found)
        return min(sign * function(y_true, y_pred, **one) for one in arguments)

    def _true_groups(
        self,
        y_true: Table,
        y_pred: Table,
        features: Table,
        proba: Table,
        weight: Array,
        chances: Any,
    ) -> list[Groups]:
        """Each estimate of the true groups that the score must hold for."""
        if proba is None and features is not None:
            codes, names = encode_known(features)
            counted = inverse_chances(1.0 if chances is None else chances, codes != UNKNOWN)
            return [Groups.of(sparse_groups(codes, names), weight * counted)]
        given, kind = (
            Groups.read(features, proba, weight, label_proba=chances),
            self._options["kind"],
        )
        if features is not None:
            given.check_proxy()
        outcome, _ = read_outcome(y_true, y_pred, kind)
        found = given.estimates(self._proxy_estimator, outcome)
        has_densities = kind == "continuous" and self._options.get("cuts") is None
        return [one.smoothed() for one in found] if has_densities else found

    def __repr__(self) -> str:
        return repr(self._plain)

    def set_score_request(self, **requests: Any) -> "_Scorer":
        self._plain.set_score_request(**requests)
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_plain"), name)
