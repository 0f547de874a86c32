"""Fitting the models of viewpoints."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline

from neutralcvx._dask import is_dask
from neutralcvx._terms import option
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_finite, check_number, list_some, warn
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints._correction import ProxyCorrection
from neutralcvx.viewpoints._cross_fitting import (
    Thinned,
    cross_fitted,
    fit_clone,
    out_of_fold,
    takes_weights,
)
from neutralcvx.viewpoints._deferred import check_deferrable, defer, sample_to_learn
from neutralcvx.viewpoints._fitted import FittedViewpoint, Given
from neutralcvx.viewpoints._groups import Groups
from neutralcvx.viewpoints._labelling import Labelling, explain_count
from neutralcvx.viewpoints._labels import as_frame, encode_known
from neutralcvx.viewpoints._several import is_continuous
from neutralcvx.viewpoints._values import DiscreteViewpoint

_ROWS_PER_COEFFICIENT = 10
_FEW_LABELS = 30  # from which no difference in their chances could be told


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
        check_deferrable(declared)
        if declared[0].needs_labels:
            declared = [_fit_on_sample(declared[0], given)]
        return declared, [defer(declared, given)]
    noises = _noise_by_name(noise, [one.name for one in declared if is_continuous(one.model)])
    fitted = [_fit_one(replace(one, noise=noises.get(one.name)), given) for one in declared]
    values = [one.evaluate(given) for one in fitted]
    for one, value in zip(fitted, values, strict=True):
        if isinstance(one.model, FrozenEstimator) and isinstance(value, DiscreteViewpoint):
            _warn_if_collapsed(value)
    return fitted, values


def _fit_on_sample(declared: FittedViewpoint, given: Given) -> FittedViewpoint:
    sample = given if given.features is None else sample_to_learn(given)
    has_own_weights = given.weight is None and sample.weight is not None
    if has_own_weights and declared.model is not None and not takes_weights(declared.model):
        declared = replace(declared, model=Thinned(declared.model))
    return _fit_one(declared, sample)


def _noise_by_name(noise: float | dict[str, float] | None, names: list[str]) -> dict[str, float]:
    if noise is None:
        return {}
    noises = noise if isinstance(noise, dict) else dict.fromkeys(names, noise)
    if not names or not set(noises) <= set(names):
        raise InputError(
            f"viewpoint_noise={noise!r} does not match the continuous viewpoints, which are "
            f"{names}. A viewpoint is continuous if its model is a regressor.",
            "viewpoint_noise",
        )
    return {name: check_number("viewpoint_noise", x, ends="()") for name, x in noises.items()}


def _fit_one(declared: FittedViewpoint, given: Given) -> FittedViewpoint:
    name, model = declared.name, declared.model
    if declared.proxy_method == "learnt":
        return _learn_groups(_matched(declared, given), given)
    if model is None:
        return declared
    if isinstance(model, FrozenEstimator):
        if is_continuous(model) and declared.noise is None:
            raise InputError(
                f"{name} is a frozen regressor, whose errors cannot be measured here. Set "
                "viewpoint_noise to its root-mean-square error on rows that it has not seen.",
                "viewpoint_noise",
            )
        return declared
    if (labels := declared.labels(given)) is None:
        raise InputError(
            f"The model of {name} has no labels to learn from. Pass sensitive_features to fit, or "
            "wrap a model that is already fitted in sklearn.frozen.FrozenEstimator.",
            "sensitive_features",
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


def _matched(declared: FittedViewpoint, given: Given) -> FittedViewpoint:
    """The proxy with its columns matched to the labels, and the default model if it has none."""
    raw = DiscreteViewpoint.from_proba(declared.probabilities(given), declared.name)
    proxy = Groups.of(raw, given.weights, declared.labels(given))
    proxy.check_proxy()
    unseen = np.setdiff1d(np.arange(len(proxy.groups)), proxy.codes)
    absent = [int(code) for code in unseen if not proxy.proba[:, code].any()]
    if names := list_some([proxy.groups[code] for code in unseen if code not in absent]):
        message = f"No row is labelled {names}, so the fit knows it only from the proxy."
        warn(message, "sensitive_features")
    model = ProxyCorrection(len(proxy.groups)) if declared.model is None else declared.model
    return replace(
        declared, model=model, groups=proxy.groups, proxy_names=raw.groups, absent=absent
    )


def _learn_groups(declared: FittedViewpoint, given: Given) -> FittedViewpoint:
    targets, is_known = declared.targets(given)
    if len(np.unique(targets[is_known])) == 1:
        raise InputError(
            f"{declared.name} has only one group among its labels, so nothing is learnt.",
            "sensitive_features",
        )
    if not given.weights[is_known].any():
        raise InputError(
            f"No row with a label for {declared.name} has any {option.sample_weight}.",
            "sample_weight",
        )
    inputs = declared.inputs(given if is_known.all() else given.take(is_known))

    def learnt(one: FittedViewpoint) -> FittedViewpoint:
        model, weight = declared.model, one.learning_weights(given)
        if weight is not None and given.weight is None and not takes_weights(model):
            model = Thinned(model)
        weight = None if weight is None else weight[is_known]
        return replace(one, model=fit_clone(model, inputs, targets[is_known], weight))

    first, known, weight = learnt(declared), given.label_proba, given.weights
    if is_known.all() or is_known.sum() < _FEW_LABELS:
        return first
    if known is not None and explain_count(known, is_known, weight, weight**2):
        return first
    codes, groups = first.codes(given)
    own, guess = codes[:, None] == np.arange(len(groups)), cross_fitted(first, given, 2).proba
    labelling = Labelling.of(own, guess, weight, weight**2, known)
    for sentence in labelling.caveats(groups):
        warn(sentence, "sensitive_features")
    chances = dict(zip(groups, labelling.chances.tolist(), strict=True))
    return learnt(replace(first, label_proba=chances)) if labelling.is_selective else first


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
        raise InputError(
            f"{name} has only one value, so every model is neutral to it.", "sensitive_features"
        )
    if noise <= 1e-6 * target.std():
        raise InputError(
            f"{name} is predicted perfectly, so its Gaussian has no width. Remove it from X, or "
            f"set {option.viewpoint_noise} to the smallest difference in it that matters.",
            "viewpoint_noise",
        )
    return float(noise)


def _warn_if_collapsed(viewpoint: DiscreteViewpoint) -> None:
    """Warn if a frozen model puts everybody in one group, as it does on the wrong columns."""
    share = viewpoint.proba.mean(axis=0)
    if share.max() > 0.99 and np.ptp(viewpoint.proba, axis=0).max() >= 1e-9:
        warn(
            f"The frozen model of {viewpoint.name} puts {share.max():.1%} of the rows in group "
            f"{viewpoint.groups[share.argmax()]!r}. Inside a Pipeline it sees transformed columns; "
            "if it was trained on raw ones, pass sensitive_proba=g.predict_proba(X_raw) instead.",
            "viewpoint",
        )
