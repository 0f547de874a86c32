"""Which kind of viewpoint an estimator's parameters and a fit's arguments stand for."""

from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator

from neutralcvx._validation import check_choice, warn
from neutralcvx.viewpoints._fitted import (
    BesideProxy,
    FittedViewpoint,
    Given,
    LearntProxy,
    RegressedProxy,
    SecondEstimate,
    WeightedProxy,
)
from neutralcvx.viewpoints._several import Proxy, Viewpoints, declared_entries

PROXY_ESTIMATORS = ("weighted", "regression", "both")


def declare(viewpoint: Any, given: Given, proxy_estimator: str) -> list[FittedViewpoint]:
    """The viewpoints to be bounded, with their models not yet fitted."""
    check_choice("proxy_estimator", proxy_estimator, PROXY_ESTIMATORS)
    is_several, entries = isinstance(viewpoint, Viewpoints), declared_entries(viewpoint)
    if given.proba is not None and not any(isinstance(model, Proxy) for _, model, _ in entries):
        if is_several:
            raise ValueError(
                "sensitive_proba cannot be combined with Viewpoints unless an entry takes it. Add "
                'one such as ("race", Proxy(), None), or with its column of labels for None.'
            )
        entries = [("viewpoint", Proxy(viewpoint), None)]
    found: list[FittedViewpoint] = []
    for name, model, columns in entries:
        if is_several and columns is None and isinstance(model, Proxy | FrozenEstimator):
            columns = []
        if isinstance(model, Proxy):
            found += _declare_proxy(name, model, columns, given, proxy_estimator)
        else:
            found.append(
                (FittedViewpoint if given.proba is None else BesideProxy)(name, model, columns)
            )
    if proxy_estimator == "regression" and not any(isinstance(x, RegressedProxy) for x in found):
        warn("proxy_estimator is not used: it applies only to sensitive_proba without labels.")
    return found


def _declare_proxy(
    name: str, proxy: Proxy, columns: Any, given: Given, estimator: str
) -> list[FittedViewpoint]:
    if given.proba is None:
        raise ValueError(f"{name} is a Proxy, so fit needs sensitive_proba.")
    sources = {"columns": columns, "proxy_columns": proxy.columns}
    weighted = WeightedProxy(name, **sources)
    has_labels = weighted.labels(given) is not None
    if proxy.model is not None and (
        not has_labels or isinstance(proxy.model, FrozenEstimator) or is_continuous(proxy.model)
    ):
        raise ValueError(
            "sensitive_proba already is g(v | x), so it cannot be combined with `viewpoint`, "
            "unless that is a classifier which learns from labels in sensitive_features."
        )
    if has_labels:
        return [LearntProxy(name, proxy.model, **sources)]
    if estimator == "both":
        return [weighted, SecondEstimate(f"{name} (regression)", **sources)]
    return [weighted if estimator == "weighted" else RegressedProxy(name, **sources)]


def is_continuous(model: Any) -> bool:
    """Whether a viewpoint's model declares it continuous."""
    if model is None:
        return False
    if hasattr(model, "__sklearn_tags__") and not isinstance(model, type):
        if is_regressor(model):
            return True
        if is_classifier(model) and hasattr(model, "predict_proba"):
            return False
    raise ValueError(
        "viewpoint must be None, a scikit-learn classifier with predict_proba (for groups), a "
        f"regressor (for a continuous viewpoint) or Viewpoints; got {model!r}."
    )
