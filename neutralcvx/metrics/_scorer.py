"""A scikit-learn scorer that is handed the viewpoint."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import get_routing_for_object

from neutralcvx._typing import Array, Table
from neutralcvx._validation import (
    check_choice,
    check_finite,
)
from neutralcvx.metrics._inputs import (
    KINDS,
    class_proba,
    row_shares,
)
from neutralcvx.metrics._measures import eta_hat, impact_ratio
from neutralcvx.viewpoints import (
    PROXY_ESTIMATORS,
    DiscreteViewpoint,
    as_frame,
    check_proxy,
    estimate_groups,
    match_labels,
    regress,
    require_label,
)

_METRICS: dict[str, tuple[Any, int]] = {"eta_hat": (eta_hat, -1), "impact_ratio": (impact_ratio, 1)}


def neutrality_scorer(
    *,
    kind: str = "decisions",
    metric: str = "eta_hat",
    proxy_estimator: str = "both",
    **options: Any,
) -> Any:
    """Make a scikit-learn scorer of −η̂, or of the impact ratio, so that greater is better.

    With metadata routing enabled it receives each fold's `sensitive_features`, `sensitive_proba`,
    `control_features` and `sample_weight`. It hands those to a model that needs them to predict,
    such as a post-processor.

    Labels may be missing in some rows. Beside `sensitive_proba` it then estimates the true groups'
    η̂ as `audit` does, and otherwise it measures the labelled rows alone.

    Parameters
    ----------
    kind : {"decisions", "probabilities", "continuous"}
        Score a classifier's `predict`, its `predict_proba`, or a regressor's `predict`.
    metric : {"eta_hat", "impact_ratio"}
    proxy_estimator : {"both", "weighted", "regression"}
        How `sensitive_proba` is used where there are no labels. "both" takes the worse score.
    **options
        Passed to the metric, such as `conditional_on` and `pos_label`.
    """
    check_choice("kind", kind, KINDS)
    check_choice("metric", metric, _METRICS)
    check_choice("proxy_estimator", proxy_estimator, PROXY_ESTIMATORS)
    if metric == "impact_ratio" and (kind == "continuous" or options.get("viewpoint_noise")):
        raise ValueError("The impact ratio needs classes and groups, not a continuous variable.")
    with config_context(enable_metadata_routing=True):
        return _Scorer(kind, options, proxy_estimator, metric).set_score_request(
            sensitive_features=True, sensitive_proba=True, control_features=True, sample_weight=True
        )


class _Scorer:
    """scikit-learn's scorer, which calls `predict` with X alone, but for how it predicts."""

    # Scorers that were pickled by an earlier release lack these.
    _proxy_estimator, _metric = "weighted", "eta_hat"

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
        if given.get("viewpoint_noise") is not None:
            return sign * function(y_true, y_pred, **given)
        features, proba = given.pop("sensitive_features", None), given.pop("sensitive_proba", None)
        weight = row_shares(y_true, y_pred, features, proba, given.get("sample_weight"))
        return min(
            sign * function(y_true, y_pred, **given | groups)
            for groups in self._true_groups(y_pred, features, proba, weight)
        )

    def _true_groups(
        self, y_pred: Table, features: Table, proba: Table, weight: Array
    ) -> list[dict[str, Any]]:
        """The metric's arguments for each estimate of them."""
        if proba is None:
            if features is None or (is_known := require_label(features)).all():
                return [{"sensitive_features": features}]
            stand_in = np.where(is_known, np.arange(len(weight)), is_known.argmax())
            filled = as_frame(features).iloc[stand_in].to_numpy(dtype=object)
            return [{"sensitive_features": filled, "sample_weight": weight * is_known}]
        proxy, kind = DiscreteViewpoint.from_proba(proba), self._options["kind"]
        if features is None:
            found = [proxy] if self._proxy_estimator != "regression" else []
            found += [regress(proxy, weight)] if self._proxy_estimator != "weighted" else []
            return [{"sensitive_proba": one} for one in found]
        proxy, codes = match_labels(features, proxy)
        check_proxy(proxy, codes)
        if kind == "continuous":
            outputs = check_finite("y_pred", y_pred)[:, None]
            guess = estimate_groups(proxy, codes, outputs, weight, np.sign(weight)).guess
            return [{"sensitive_proba": guess}]
        outputs = class_proba(None, y_pred, kind)[0]
        estimated = estimate_groups(proxy, codes, outputs, weight, np.sign(weight))
        return [{"sensitive_proba": estimated.memberships}]

    def __repr__(self) -> str:
        return repr(self._plain)

    def set_score_request(self, **requests: Any) -> "_Scorer":
        self._plain.set_score_request(**requests)
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_plain"), name)
