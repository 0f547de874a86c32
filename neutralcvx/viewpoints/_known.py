"""True labels that only some rows have."""

from dataclasses import replace
from typing import Any

import numpy as np

from neutralcvx._typing import Array, Table
from neutralcvx._validation import list_some, warn
from neutralcvx.viewpoints._labels import as_frame, encode_groups, is_blank, match_groups
from neutralcvx.viewpoints._values import DiscreteViewpoint

UNKNOWN = -1
_ALARM = 4.0  # standard errors, which chance reaches in one check of 15,000


def has_label(labels: Table) -> Array:
    """Whether each row has a value in every column, of shape (n_rows,)."""
    return ~np.any([is_blank(column) for _, column in as_frame(labels).items()], axis=0)


def require_label(labels: Table) -> Array:
    """`has_label`, for labels of which there must be some."""
    if not (is_known := has_label(labels)).any():
        raise ValueError(
            "sensitive_features has no label in any row. Label some rows, or pass only "
            "sensitive_proba."
        )
    return is_known


def encode_known(labels: Table) -> tuple[Array, list[Any]]:
    """As `encode_groups`, with the code `UNKNOWN` for the rows that have no label."""
    is_known = require_label(labels)
    codes = np.full(len(is_known), UNKNOWN)
    codes[is_known], groups = encode_groups(as_frame(labels)[is_known])
    return codes, groups


def match_labels(labels: Table, viewpoint: DiscreteViewpoint) -> tuple[DiscreteViewpoint, Array]:
    """Name the columns of probabilities, and find each row's true one or else `UNKNOWN`."""
    codes, found = encode_known(labels)
    groups = viewpoint.groups
    if groups == list(range(len(groups))) and len(found) == len(groups):
        groups = found  # unnamed columns follow the sorted labels, as `predict_proba`'s do
    positions = match_groups(found, groups)
    if strangers := [label for label, one in zip(found, positions, strict=True) if one is None]:
        raise ValueError(
            f"sensitive_features has the labels {list_some(strangers)}, but the columns of "
            f"sensitive_proba are {list_some(groups)}. Name each column after its group's label. "
            "If they are two different viewpoints, declare them with Viewpoints and Proxy."
        )
    return replace(viewpoint, groups=groups), np.array([*positions, UNKNOWN])[codes]


def holds_labels(proba: Array, codes: Array) -> bool:
    """Whether the probabilities were overwritten by the labels, wherever there is one."""
    is_known, is_sure = codes != UNKNOWN, proba.max(axis=1) > 1 - 1e-9
    is_copied = (is_sure & (proba.argmax(axis=1) == codes))[is_known].all()
    # A proxy that is often sure might be so on every labelled row by chance.
    return bool(
        is_copied and not is_known.all() and is_sure[~is_known].mean() ** is_known.sum() < 1e-4
    )


def check_proxy(proxy: DiscreteViewpoint, codes: Array) -> None:
    """Refuse a proxy that holds the labels, and warn about one that does not predict them."""
    if holds_labels(proxy.proba, codes):
        raise ValueError(
            f"The probabilities of {proxy.name} equal its labels wherever there is one, so those "
            "rows cannot show the proxy's errors. Pass the probabilities as they were before."
        )
    proba, codes = proxy.proba[codes != UNKNOWN], codes[codes != UNKNOWN]
    centred = proba - proba.mean(axis=0)
    own = centred[np.arange(len(codes)), codes]
    if len(codes) >= 200 and own.mean() < 2 * own.std() / np.sqrt(len(own)):
        warn(
            f"The probabilities of {proxy.name} do not predict its labels. Check that the columns "
            f"stand for {list_some(proxy.groups)}, in that order. If the labels are another "
            "viewpoint, declare the two with Viewpoints and Proxy."
        )


def looks_random(is_labelled: Array, values: Array, weight: Array, squared: Array) -> bool:
    """Whether each column of `values` has the same mean and spread on the labelled rows as on all.

    `squared` is what each row's weight adds to a variance. The spread exposes a proxy that has
    seen the labels.
    """
    values = np.hstack([values, (values - values.mean(axis=0)) ** 2])
    share = weight @ is_labelled / weight.sum()
    centred = values - weight @ values / weight.sum()
    surplus = (weight * is_labelled) @ centred
    # The largest term is added once more, so that a rare value raises no false alarm.
    variance = share * (1 - share) * (squared @ centred**2)
    variance += np.abs(centred).max(axis=0) ** 2 * (squared.sum() / weight.sum()) ** 2
    return bool((np.abs(surplus) <= _ALARM * np.sqrt(variance) + 1e-9).all())
