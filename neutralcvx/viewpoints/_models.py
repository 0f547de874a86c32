"""Viewpoints that a model supplies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline

from neutralcvx._dask import is_dask, map_rows
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_finite, check_number, warn
from neutralcvx.viewpoints._folds import fit_clone, out_of_fold
from neutralcvx.viewpoints._labels import as_frame, encode_groups
from neutralcvx.viewpoints._several import Viewpoints, declared_entries
from neutralcvx.viewpoints._values import (
    ContinuousViewpoint,
    DeferredGroups,
    DiscreteViewpoint,
    Viewpoint,
    given_groups,
)

_ROWS_PER_COEFFICIENT = 10


@dataclass(frozen=True)
class FittedViewpoint:
    """How one viewpoint is obtained for any rows. It holds none of them.

    Attributes
    ----------
    name : str
    model : estimator or None
        The fitted model of the viewpoint; None if it is given as labels or probabilities.
    columns : selector or None
        Its columns in `sensitive_features`; None for all.
    groups : list or None
        The labels that a learnt classifier's classes stand for, if it was given their numbers.
    noise : float or None
        The standard deviation of a continuous viewpoint around its prediction.
    """

    name: str
    model: Any = None
    columns: Any = None
    groups: list[Any] | None = None
    noise: float | None = None

    def evaluate(
        self, X: Table, sensitive_features: Table = None, sensitive_proba: Table = None
    ) -> Viewpoint:
        """g(v | x) on the rows of `X`."""
        if self.model is None:
            given = given_groups(self.select(sensitive_features), sensitive_proba)
            return replace(given, name=self.name)
        if self.noise is not None:
            return ContinuousViewpoint(self.model.predict(X), self.noise, self.name)
        viewpoint = DiscreteViewpoint.from_proba(self.model.predict_proba(X), self.name)
        classes = np.asarray(getattr(self.model, "classes_", viewpoint.groups)).tolist()
        groups = classes if self.groups is None else [self.groups[code] for code in classes]
        return replace(viewpoint, groups=groups)

    def select(self, sensitive_features: Table) -> Table:
        """The viewpoint's own columns."""
        if sensitive_features is None or self.columns is None:
            return sensitive_features
        frame = as_frame(sensitive_features)
        wanted = list(self.columns) if isinstance(self.columns, list | tuple) else [self.columns]
        if all(column in frame.columns for column in wanted):
            return frame[wanted]
        if all(isinstance(column, int) and 0 <= column < frame.shape[1] for column in wanted):
            return frame.iloc[:, wanted]
        raise ValueError(
            f"Viewpoint {self.name!r} asks for columns {wanted}, but sensitive_features has "
            f"{list(frame.columns)}."
        )


def fit_viewpoints(
    viewpoint: Any,
    X: Table,
    *,
    sensitive_features: Table = None,
    sensitive_proba: Table = None,
    sample_weight: Array | None = None,
    noise: float | dict[str, float] | None = None,
) -> tuple[list[FittedViewpoint], list[Any]]:
    """Fit whatever an estimator's `viewpoint` parameter declares.

    Returns
    -------
    fitted : list of FittedViewpoint
    values : list of DiscreteViewpoint or ContinuousViewpoint
        Each one's g(v | x) on the rows of `X`.
    """
    if viewpoint is not None and sensitive_proba is not None:
        raise ValueError(
            "sensitive_proba already is g(v | x), so it cannot be combined with `viewpoint`. "
            "Pass only one."
        )
    if is_dask(X):
        deferred = _defer(viewpoint, X, sensitive_features, sensitive_proba)
        return [FittedViewpoint("viewpoint", viewpoint)], [deferred]
    entries = declared_entries(viewpoint)
    noises = _noise_by_name(noise, [name for name, model, _ in entries if is_continuous(model)])
    fitted = [
        _fit_one(
            FittedViewpoint(name, model, columns, noise=noises.get(name)),
            X,
            sensitive_features,
            sample_weight,
        )
        for name, model, columns in entries
    ]
    values = [one.evaluate(X, sensitive_features, sensitive_proba) for one in fitted]
    for one, value in zip(fitted, values, strict=True):
        if isinstance(one.model, FrozenEstimator) and isinstance(value, DiscreteViewpoint):
            _warn_if_collapsed(value)
    return fitted, values


def as_attribute(viewpoint: Any, fitted: list[FittedViewpoint], field: str) -> Any:
    """One field of the fitted viewpoints: a dict by name if `viewpoint` declares several."""
    if isinstance(viewpoint, Viewpoints):
        return {one.name: getattr(one, field) for one in fitted}
    return getattr(fitted[0], field)


def _defer(model: Any, X: Any, sensitive_features: Table, sensitive_proba: Table) -> DeferredGroups:
    if model is None:
        return DeferredGroups.given(sensitive_features, sensitive_proba)
    if not isinstance(model, FrozenEstimator) or is_continuous(model):
        raise ValueError(
            "With a Dask array the viewpoint must be group labels, group probabilities or a frozen "
            "classifier. Fit the model on a sample, and wrap it in sklearn.frozen.FrozenEstimator."
        )
    groups = np.asarray(getattr(model, "classes_", [])).tolist()
    return DeferredGroups(map_rows(model.predict_proba, X), is_proba=True, groups=groups)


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


def _noise_by_name(noise: float | dict[str, float] | None, names: list[str]) -> dict[str, float]:
    if noise is None:
        return {}
    noises = noise if isinstance(noise, dict) else dict.fromkeys(names, noise)
    if not names or not set(noises) <= set(names):
        raise ValueError(
            f"viewpoint_noise={noise!r} does not match the continuous viewpoints, which are "
            f"{names}. A viewpoint is continuous if its model is a regressor."
        )
    return {name: check_number("viewpoint_noise", x, ends="()") for name, x in noises.items()}


def _fit_one(
    declared: FittedViewpoint, X: Table, sensitive_features: Table, weight: Array | None
) -> FittedViewpoint:
    name, model = declared.name, declared.model
    if model is None:
        return declared
    if isinstance(model, FrozenEstimator):
        if is_continuous(model) and declared.noise is None:
            raise ValueError(
                f"{name} is a frozen regressor, whose errors cannot be measured here. Set "
                "viewpoint_noise to its root-mean-square error on rows that it has not seen."
            )
        return declared
    if sensitive_features is None:
        raise ValueError(
            f"The model of {name} has no labels to learn from. Pass sensitive_features to fit, or "
            "wrap a model that is already fitted in sklearn.frozen.FrozenEstimator."
        )
    labels = declared.select(sensitive_features)
    if not is_continuous(model):
        codes, groups = encode_groups(labels)
        if len(groups) == 1:
            raise ValueError(f"{name} has only one group, so every model is neutral to it.")
        if len({type(group) for group in groups}) == 1 and isinstance(groups[0], str | int):
            return replace(declared, model=fit_clone(model, X, np.array(groups)[codes], weight))
        # scikit-learn takes neither tuples nor fractions as labels.
        return replace(declared, model=fit_clone(model, X, codes, weight), groups=groups)
    target = check_finite("sensitive_features", as_frame(labels))
    model = fit_clone(model, X, target, weight)
    noise = declared.noise or _residual_noise(name, model, X, target, weight)
    return replace(declared, model=model, noise=noise)


def _residual_noise(name: str, model: Any, X: Table, target: Array, weight: Array | None) -> float:
    """The root-mean-square residual: in sample for a small linear model, else out of fold."""
    last = model[-1] if isinstance(model, Pipeline) else model
    is_rigid = hasattr(last, "coef_") and np.size(last.coef_) * _ROWS_PER_COEFFICIENT <= len(target)
    if is_rigid:
        prediction = np.ravel(model.predict(X))
    else:
        folds = KFold(min(5, len(target)), shuffle=True, random_state=0).split(target)
        prediction = out_of_fold(model, X, target, weight, folds, lambda m, X: m.predict(X)).ravel()
    noise = np.sqrt(np.average((target - prediction) ** 2, weights=weight))
    if np.ptp(target) == 0:
        raise ValueError(f"{name} has only one value, so every model is neutral to it.")
    if noise <= 1e-6 * target.std():
        raise ValueError(
            f"{name} is predicted perfectly, so its Gaussian has no width. Remove it from X, or "
            "set viewpoint_noise to the smallest difference in it that matters."
        )
    return float(noise)


def _warn_if_collapsed(viewpoint: DiscreteViewpoint) -> None:
    """Warn if a frozen model puts everybody in one group, as it does on the wrong columns."""
    share = viewpoint.proba.mean(axis=0)
    if share.max() > 0.99 and np.ptp(viewpoint.proba, axis=0).max() >= 1e-9:
        warn(
            f"The frozen model of {viewpoint.name} puts {share.max():.1%} of the rows in group "
            f"{viewpoint.groups[share.argmax()]!r}. Inside a Pipeline it sees transformed columns; "
            "if it was trained on raw ones, pass sensitive_proba=g.predict_proba(X_raw) instead."
        )
