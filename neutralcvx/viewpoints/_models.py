"""Fitting the models of viewpoints."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline

from neutralcvx._dask import is_dask, map_rows
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_finite, check_number, list_some, warn
from neutralcvx.viewpoints._correction import ProxyCorrection
from neutralcvx.viewpoints._declare import is_continuous

# Released pickles look for FittedViewpoint in this module.
from neutralcvx.viewpoints._fitted import FittedViewpoint, Given, LearntProxy, RegressedProxy
from neutralcvx.viewpoints._folds import fit_clone, out_of_fold
from neutralcvx.viewpoints._known import check_proxy, encode_known, match_labels
from neutralcvx.viewpoints._labels import as_frame
from neutralcvx.viewpoints._several import Viewpoints
from neutralcvx.viewpoints._values import DeferredGroups, DiscreteViewpoint

_ROWS_PER_COEFFICIENT = 10


def fit_viewpoints(
    declared: list[FittedViewpoint], given: Given, noise: float | dict[str, float] | None = None
) -> tuple[list[FittedViewpoint], list[Any]]:
    """Fit the models of the viewpoints from `declare`.

    Returns
    -------
    fitted : list of FittedViewpoint
    values : list of DiscreteViewpoint or ContinuousViewpoint
        Each one's g(v | x) on the given rows.
    """
    if is_dask(given.X):
        return declared, [_defer(declared, given)]
    noises = _noise_by_name(noise, [one.name for one in declared if is_continuous(one.model)])
    fitted = [_fit_one(replace(one, noise=noises.get(one.name)), given) for one in declared]
    values = [one.evaluate(given) for one in fitted]
    for one, value in zip(fitted, values, strict=True):
        if isinstance(one.model, FrozenEstimator) and isinstance(value, DiscreteViewpoint):
            _warn_if_collapsed(value)
    return fitted, values


def as_attribute(viewpoint: Any, fitted: list[FittedViewpoint], field: str) -> Any:
    """One field of the fitted viewpoints: a dict by name if `viewpoint` declares several."""
    if isinstance(viewpoint, Viewpoints):
        return {one.name: getattr(one, field) for one in fitted if one.is_declared}
    return getattr(fitted[0], field)


def _defer(declared: list[FittedViewpoint], given: Given) -> DeferredGroups:
    one, model = declared[0], declared[0].model
    is_single = sum(x.is_declared for x in declared) == 1 and one.columns is None
    is_learnt = isinstance(one, LearntProxy) or not isinstance(model, FrozenEstimator | None)
    if not is_single or is_learnt or is_continuous(model):
        raise ValueError(
            "With a Dask array the viewpoint must be group labels, group probabilities or a frozen "
            "classifier. Fit the model on a sample, and wrap it in sklearn.frozen.FrozenEstimator."
        )
    if model is None:
        estimates = tuple((x.name, isinstance(x, RegressedProxy)) for x in declared)
        found = DeferredGroups.given(given.features, one.probabilities(given))
        return replace(found, estimates=estimates)
    groups = np.asarray(getattr(model, "classes_", [])).tolist()
    return DeferredGroups(map_rows(model.predict_proba, given.X), is_proba=True, groups=groups)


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


def _fit_one(declared: FittedViewpoint, given: Given) -> FittedViewpoint:
    name, model = declared.name, declared.model
    if isinstance(declared, LearntProxy):
        return _learn_groups(_matched(declared, given), given)
    if model is None:
        return declared
    if isinstance(model, FrozenEstimator):
        if is_continuous(model) and declared.noise is None:
            raise ValueError(
                f"{name} is a frozen regressor, whose errors cannot be measured here. Set "
                "viewpoint_noise to its root-mean-square error on rows that it has not seen."
            )
        return declared
    if (labels := declared.labels(given)) is None:
        raise ValueError(
            f"The model of {name} has no labels to learn from. Pass sensitive_features to fit, or "
            "wrap a model that is already fitted in sklearn.frozen.FrozenEstimator."
        )
    if not is_continuous(model):
        _, groups = encode_known(labels)
        # scikit-learn takes neither tuples nor fractions as labels.
        are_plain = len(set(map(type, groups))) == 1 and isinstance(groups[0], str | int)
        return _learn_groups(replace(declared, groups=None if are_plain else groups), given)
    target = check_finite("sensitive_features", as_frame(labels))
    model = fit_clone(model, given.X, target, given.weight)
    noise = declared.noise or _residual_noise(name, model, given.X, target, given.weight)
    return replace(declared, model=model, noise=noise)


def _matched(declared: LearntProxy, given: Given) -> LearntProxy:
    """The proxy with its columns matched to the labels, and the default model if it has none."""
    raw = DiscreteViewpoint.from_proba(declared.probabilities(given), declared.name)
    proxy, codes = match_labels(declared.labels(given), raw)
    check_proxy(proxy, codes)
    unseen = np.setdiff1d(np.arange(len(proxy.groups)), codes)
    absent = [int(code) for code in unseen if not proxy.proba[:, code].any()]
    if names := [proxy.groups[code] for code in unseen if code not in absent]:
        warn(f"No row is labelled {list_some(names)}, so the fit knows it only from the proxy.")
    model = ProxyCorrection(len(proxy.groups)) if declared.model is None else declared.model
    return replace(
        declared, model=model, groups=proxy.groups, proxy_names=raw.groups, absent=absent
    )


def _learn_groups(declared: FittedViewpoint, given: Given) -> FittedViewpoint:
    targets, is_known = declared.targets(given)
    if len(np.unique(targets[is_known])) == 1:
        raise ValueError(
            f"{declared.name} has only one group among its labels, so nothing is learnt."
        )
    if not given.weights[is_known].any():
        raise ValueError(f"No row with a label for {declared.name} has any sample_weight.")
    rows = given if is_known.all() else given.take(is_known)
    model = fit_clone(declared.model, declared.inputs(rows), targets[is_known], rows.weight)
    return replace(declared, model=model)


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
