"""Viewpoints that say next to nothing, and groups that hardly exist."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from neutralcvx._typing import Array
from neutralcvx._validation import check_probabilities, list_some, warn
from neutralcvx.viewpoints._memberships import Memberships
from neutralcvx.viewpoints._values import DiscreteViewpoint, Viewpoint


def screen(viewpoint: Viewpoint, weight: Array) -> Viewpoint:
    """Check a viewpoint object, whoever made it, against the rows of a problem."""
    if len(viewpoint) != len(weight):
        raise ValueError(f"{viewpoint.name} has {len(viewpoint)} rows but X has {len(weight)}.")
    if isinstance(viewpoint, Memberships):
        return screen_groups(viewpoint, weight)
    if isinstance(viewpoint, DiscreteViewpoint):
        return screen_groups(_checked(viewpoint), weight)
    if np.ptp(viewpoint.prediction[weight > 0]) < 1e-9 * viewpoint.noise:
        _warn_uninformative(viewpoint.name, "has the same prediction in every row")
    return viewpoint


def _checked(viewpoint: DiscreteViewpoint) -> DiscreteViewpoint:
    name, proba = viewpoint.name, np.asarray(viewpoint.proba, dtype=float)
    if proba.shape[1:] != (len(viewpoint.groups),):
        raise ValueError(f"{name} has {len(viewpoint.groups)} groups, but shape {proba.shape}.")
    try:
        proba = check_probabilities(name, proba)
    except ValueError as error:
        if not np.isfinite(proba).all():
            raise
        warn(f"{error} They are used as they are.")  # such columns still define ratios
    return replace(viewpoint, proba=proba)


def screen_groups(
    viewpoint: DiscreteViewpoint, weight: Array, counts: Any = None
) -> DiscreteViewpoint:
    """Leave out the groups without weight. `counts` says how many people each row stands for."""
    counts = np.sign(weight) if counts is None else counts
    proba: Any = viewpoint.proba if weight.all() else viewpoint.proba[weight > 0]
    if sparse.issparse(proba):  # one-hot labels
        n_members = sizes = counts @ viewpoint.proba
        spread = float(np.count_nonzero(sizes) > 1)
    else:
        # One column at a time: NumPy is slow at reducing a tall, narrow array along its rows.
        n_members = np.array([counts[weight > 0] @ (column != 0) for column in proba.T])
        sizes, spread = counts @ viewpoint.proba, max(np.ptp(column) for column in proba.T)
    kept = screen_columns(viewpoint.name, viewpoint.groups, n_members, sizes, spread)
    if len(kept) == len(viewpoint.groups):
        return viewpoint
    groups = [viewpoint.groups[column] for column in kept]
    return replace(viewpoint, proba=viewpoint.proba[:, kept], groups=groups)


def screen_columns(
    name: str, groups: list[Any], n_members: Array, sizes: Array, spread: float
) -> Array:
    """Warn about degenerate groups, and return the positions of those to keep.

    Each has `n_members` rows with any probability, and those add up to `sizes`. `spread` is the
    largest range of any group's probabilities.
    """

    def listed(mask: Array) -> str:
        return list_some([groups[i] for i in np.flatnonzero(mask)])

    if (n_members == 0).any():
        warn(f"{name}: no row has any weight in group {listed(n_members == 0)}, so it is left out.")
    if spread < 1e-9:
        _warn_uninformative(name, "has only one group, or the same probabilities in every row")
    elif (is_tiny := (n_members == 1) | ((n_members > 1) & (sizes < 0.1))).any():
        size = "only one row" if (n_members[is_tiny] == 1).all() else "only one row's worth or less"
        warn(
            f"{name}: group {listed(is_tiny)} has {size}. It is kept, and that alone can decide η. "
            "Consider merging it with another group."
        )
    return np.flatnonzero(n_members)


def _warn_uninformative(name: str, cause: str) -> None:
    warn(
        f"{name} {cause}, so every model is neutral to it. If it comes from a frozen model inside "
        "a Pipeline, that model sees transformed columns: pass "
        "sensitive_proba=g.predict_proba(X_raw) instead."
    )
