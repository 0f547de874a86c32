"""Viewpoints that say next to nothing, and groups that hardly exist."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from neutralcvx._intervals import column_extremes
from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import check_probabilities, list_some, warn
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints._values import DiscreteViewpoint, Viewpoint


def _uninformative() -> str:
    pipeline = (
        " If it comes from a frozen model inside a Pipeline, that model sees transformed columns: "
        "pass sensitive_proba=g.predict_proba(X_raw) instead."
    )
    return "so every model is neutral to it." + pipeline * (not option.as_flag("sensitive_proba"))


def screen(viewpoint: Viewpoint, weight: Array) -> Viewpoint:
    """Check a viewpoint object, whoever made it, against the rows of a problem."""
    if len(viewpoint) != len(weight):
        raise InputError(
            f"{viewpoint.name} has {len(viewpoint)} rows but X has {len(weight)}.", "viewpoints"
        )
    if isinstance(viewpoint, DiscreteViewpoint):
        return screen_groups(viewpoint if viewpoint.is_signed else _checked(viewpoint), weight)
    if np.ptp(viewpoint.prediction[weight > 0]) < 1e-9 * viewpoint.noise:
        cause = "has the same prediction in every row"
        warn(f"{viewpoint.name} {cause}, {_uninformative()}", "viewpoint")
    return viewpoint


def _checked(viewpoint: DiscreteViewpoint) -> DiscreteViewpoint:
    name, proba = viewpoint.name, np.asarray(viewpoint.proba, dtype=float)
    if proba.shape[1:] != (len(viewpoint.groups),):
        raise InputError(
            f"{name} has {len(viewpoint.groups)} groups, but shape {proba.shape}.", "viewpoints"
        )
    try:
        proba = check_probabilities(name, proba)
    except ValueError as error:
        if not np.isfinite(proba).all():
            raise
        warn(
            f"{error} They are used as they are.", "viewpoints"
        )  # such columns still define ratios
    return replace(viewpoint, proba=proba)


def screen_groups(
    viewpoint: DiscreteViewpoint, weight: Array, counts: Any = None
) -> DiscreteViewpoint:
    """Leave out the groups without weight. `counts` says how many people each row stands for."""
    counts = np.sign(weight) if counts is None else counts
    proba: Any = viewpoint.proba if weight.all() else viewpoint.proba[weight > 0]
    sizes = counts @ viewpoint.proba
    if sparse.issparse(proba):  # one-hot labels
        n_members, spread = sizes, float(np.count_nonzero(sizes) > 1)
    else:
        n_members = np.array([counts[weight > 0] @ (column != 0) for column in proba.T])
        spread = np.ptp(column_extremes(proba), axis=0).max()
    name, groups = viewpoint.name, viewpoint.groups
    kept = screen_columns(name, groups, n_members, sizes, spread, viewpoint.source)
    if len(kept) == len(groups):
        return viewpoint
    return replace(viewpoint, proba=viewpoint.proba[:, kept], groups=[groups[v] for v in kept])


def screen_columns(
    name: str,
    groups: list[Any],
    n_members: Array,
    sizes: Array,
    spread: float,
    source: str = "viewpoint",
) -> Array:
    """Warn about the degenerate groups of the argument `source`, and return the positions to keep.

    A group has `n_members` rows with any probability, and those add up to `sizes`. `spread` is
    the largest range of any group's probabilities.
    """

    def listed(mask: Array) -> str:
        return list_some([groups[i] for i in np.flatnonzero(mask)])

    if empty := listed(n_members == 0):
        warn(f"{name}: no row has any weight in group {empty}, so it is left out.", source)
    if spread < 1e-9:
        cause = "has only one group, or the same probabilities in every row"
        warn(f"{option(name)} {cause}, {_uninformative()}", source)
    elif (is_tiny := (n_members == 1) | ((n_members > 1) & (sizes < 0.1))).any():
        size = "only one row" if (n_members[is_tiny] == 1).all() else "only one row's worth or less"
        warn(
            f"{option(name)}: group {listed(is_tiny)} has {size}. It is kept, and that alone can "
            "decide η. Consider merging it with another group.",
            source,
        )
    return np.flatnonzero(n_members)
