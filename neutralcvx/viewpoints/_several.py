"""Declaring viewpoints: one, or several at once."""

from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator

from neutralcvx._terms import option
from neutralcvx._validation import warn
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints._fitted import FittedViewpoint, Given
from neutralcvx.viewpoints._groups import proxy_methods


class Proxy(BaseEstimator):
    """The model, in an entry of `Viewpoints`, of a viewpoint that `sensitive_proba` gives.

    The entry's columns of `sensitive_features` then hold its true labels, missing where they are
    unknown. With None as its columns it has no labels.

    Parameters
    ----------
    model : classifier, optional
        Learns the labels from X and the logarithms of the probabilities.
    columns : list, optional
        Columns of `sensitive_proba`, by name or by position; by default all.

    Examples
    --------
    >>> both = Viewpoints([("race", Proxy(), None), ("sex", None, "sex")])
    """

    def __init__(self, model: Any = None, *, columns: list[Any] | None = None) -> None:
        self.model = model
        self.columns = columns


class Viewpoints(BaseEstimator):
    """Several viewpoints, each bounded by η on its own.

    Parameters
    ----------
    viewpoints : list of (name, model, columns)
        `columns` selects from `sensitive_features`, by name or by position; several columns mean
        their intersections. `model` is None for observed groups, a classifier for modelled
        groups, a regressor for a continuous viewpoint, or a `Proxy` for `sensitive_proba`. A
        frozen model takes None as columns. A model's parameters are reached as
        `name__parameter`, as in a `ColumnTransformer`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> both = Viewpoints([("group", None, ["sex", "race"]), ("age", Ridge(), "age")])
    >>> both.set_params(age__alpha=10.0).get_params()["age__alpha"]
    10.0
    """

    def __init__(self, viewpoints: list[tuple[str, Any, Any]]) -> None:
        self.viewpoints = viewpoints

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The list of viewpoints and, if `deep`, each model and its parameters."""
        params = super().get_params(deep=False)
        for name, model, _ in _entries(self) if deep else []:
            params[name] = model
            nested = model.get_params() if hasattr(model, "get_params") else {}
            params |= {f"{name}__{key}": value for key, value in nested.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Replace the list, one viewpoint's model, or a parameter of one."""
        self.viewpoints = params.pop("viewpoints", self.viewpoints)
        self.viewpoints = [
            (name, params.pop(name, model), columns) for name, model, columns in _entries(self)
        ]
        return super().set_params(**params)


def _entries(viewpoint: Any) -> list[tuple[str, Any, Any]]:
    """The (name, model, columns) that an estimator's `viewpoint` parameter declares."""
    if not isinstance(viewpoint, Viewpoints):
        return [("viewpoint", viewpoint, None)]
    entries = viewpoint.viewpoints if isinstance(viewpoint.viewpoints, list | tuple) else []
    if not entries or any(not isinstance(e, list | tuple) or len(e) != 3 for e in entries):
        raise InputError(
            f"Viewpoints takes a list of (name, model, columns); got {viewpoint.viewpoints!r}.",
            "viewpoint",
        )
    names = [entry[0] for entry in entries]
    is_usable = all(isinstance(n, str) and "__" not in n and n != "viewpoints" for n in names)
    if not is_usable or len(set(names)) < len(names):
        raise InputError(
            "Viewpoint names must be distinct strings, without '__' and other than "
            f"'viewpoints'; got {names}.",
            "viewpoint",
        )
    return list(entries)


def declare(viewpoint: Any, given: Given, proxy_estimator: str) -> list[FittedViewpoint]:
    """The viewpoints to be bounded, with their models not yet fitted."""
    methods = proxy_methods(proxy_estimator)
    is_several, entries = isinstance(viewpoint, Viewpoints), _entries(viewpoint)
    if given.proba is not None and not any(isinstance(model, Proxy) for _, model, _ in entries):
        if is_several:
            raise InputError(
                "sensitive_proba cannot be combined with Viewpoints unless an entry takes it. Add "
                'one such as ("race", Proxy(), None), or with its column of labels for None.',
                "sensitive_proba",
            )
        entries = [("viewpoint", Proxy(viewpoint), None)]
    found = []
    for name, model, columns in entries:
        if is_several and columns is None and isinstance(model, Proxy | FrozenEstimator):
            columns = []
        if isinstance(model, Proxy):
            one = FittedViewpoint(name, model.model, columns, proxy_columns=model.columns)
            found += _from_proxy(one, given, methods)
        else:
            unused: Any = None if given.proba is None else []  # that proxy is another viewpoint's
            found.append(FittedViewpoint(name, model, columns, proxy_columns=unused))
    if proxy_estimator == "regression" and not any(one.is_regressed for one in found):
        warn(
            f"{option.proxy_estimator} is not used: it applies only to {option.sensitive_proba} "
            "without labels.",
            "proxy_estimator",
        )
    return found


def _from_proxy(one: FittedViewpoint, given: Given, methods: list[str]) -> list[FittedViewpoint]:
    """A model to be learnt if the proxy has labels beside it, and else each of the `methods`."""
    if given.proba is None:
        raise InputError(f"{one.name} is a Proxy, so fit needs sensitive_proba.", "sensitive_proba")
    has_labels = one.labels(given) is not None
    if one.model is not None and (
        not has_labels or isinstance(one.model, FrozenEstimator) or is_continuous(one.model)
    ):
        raise InputError(
            "sensitive_proba already is g(v | x), so it cannot be combined with `viewpoint`, "
            "unless that is a classifier which learns from labels in sensitive_features.",
            "viewpoint",
        )
    first, *others = ["learnt"] if has_labels else methods
    return [replace(one, proxy_method=first)] + [
        replace(one, name=f"{one.name} ({method})", proxy_method=method, is_declared=False)
        for method in others
    ]


def is_continuous(model: Any) -> bool:
    """Whether a viewpoint's model declares it continuous."""
    if model is None:
        return False
    if hasattr(model, "__sklearn_tags__") and not isinstance(model, type):
        if is_regressor(model):
            return True
        if is_classifier(model) and hasattr(model, "predict_proba"):
            return False
    raise InputError(
        "viewpoint must be None, a scikit-learn classifier with predict_proba (for groups), a "
        f"regressor (for a continuous viewpoint) or Viewpoints; got {model!r}.",
        "viewpoint",
    )


def as_attribute(viewpoint: Any, fitted: list[FittedViewpoint], field: str) -> Any:
    """One field of the fitted viewpoints: a dict by name if `viewpoint` declares several."""
    if isinstance(viewpoint, Viewpoints):
        return {one.name: getattr(one, field) for one in fitted if one.is_declared}
    return getattr(fitted[0], field)
