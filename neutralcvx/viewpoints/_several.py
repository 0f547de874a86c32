"""Several viewpoints, declared at once."""

from typing import Any, Self

from sklearn.base import BaseEstimator


class Proxy(BaseEstimator):
    """The model, in an entry of `Viewpoints`, of a viewpoint that `sensitive_proba` gives.

    The entry's columns of `sensitive_features` then hold its true labels, missing where they are
    unknown. With None as its columns it has no labels.

    Parameters
    ----------
    model : classifier, optional
        Learns the labels from X and the logarithms of the probabilities.
    columns : list, optional
        Its columns in `sensitive_proba`, by name or by position; by default all.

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
        for name, model, _ in declared_entries(self) if deep else []:
            params[name] = model
            nested = model.get_params() if hasattr(model, "get_params") else {}
            params |= {f"{name}__{key}": value for key, value in nested.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Replace the list, one viewpoint's model, or a parameter of one."""
        self.viewpoints = params.pop("viewpoints", self.viewpoints)
        self.viewpoints = [
            (name, params.pop(name, model), columns)
            for name, model, columns in declared_entries(self)
        ]
        return super().set_params(**params)


def declared_entries(viewpoint: Any) -> list[tuple[str, Any, Any]]:
    """The (name, model, columns) that an estimator's `viewpoint` parameter declares."""
    if not isinstance(viewpoint, Viewpoints):
        return [("viewpoint", viewpoint, None)]
    entries = viewpoint.viewpoints if isinstance(viewpoint.viewpoints, list | tuple) else []
    if not entries or any(not isinstance(e, list | tuple) or len(e) != 3 for e in entries):
        raise ValueError(
            f"Viewpoints takes a list of (name, model, columns); got {viewpoint.viewpoints!r}."
        )
    names = [entry[0] for entry in entries]
    is_usable = all(isinstance(n, str) and "__" not in n and n != "viewpoints" for n in names)
    if not is_usable or len(set(names)) < len(names):
        raise ValueError(
            "Viewpoint names must be distinct strings, without '__' and other than "
            f"'viewpoints'; got {names}."
        )
    return list(entries)
