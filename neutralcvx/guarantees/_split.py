"""Which rows are set aside to test the candidates."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from neutralcvx._dask import is_dask
from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints import (
    UNKNOWN,
    FittedViewpoint,
    Given,
    encode_known,
    encode_labels,
    is_continuous,
)

LABELLED_SHARE, UNLABELLED_SHARE = 1 / 2, 1 / 5
MIN_ROWS = 100


def set_aside(
    declared: list[FittedViewpoint], given: Given, y: Array, confidence: float, random_state: Any
) -> Array:
    """A mask of half the labelled rows and a fifth of the others; or else half of all rows."""
    check_number("confidence", confidence, low=0.5, high=1)
    if is_dask(given.X):
        raise InputError(
            "confidence sets rows aside, so it needs them in one process. Pass NumPy arrays, not "
            "Dask arrays.",
            "confidence",
        )
    if continuous := [one.name for one in declared if is_continuous(one.model)]:
        raise InputError(
            f"{option.confidence} covers only groups, and {continuous[0]} is continuous: its "
            "ratios in the tails rest on too few rows to be tested. Cut it into bands.",
            "confidence",
        )
    has_weight = given.weights > 0
    if has_weight.sum() < MIN_ROWS:
        raise InputError(
            f"{option.confidence} needs {MIN_ROWS} rows or more; got {has_weight.sum()}.",
            "confidence",
        )
    tables = [one.labels(given) for one in declared]
    groups = [encode_known(table)[0] for table in tables if table is not None]
    is_scarce = scarce_labels(groups, len(y))
    order, is_held = check_random_state(random_state).permutation(len(y)), np.zeros(len(y), bool)
    for subset, share in (is_scarce, LABELLED_SHARE), (~is_scarce, UNLABELLED_SHARE):
        rows = order[(subset & has_weight)[order]]
        is_held[rows[: round(share * len(rows))]] = True
    # The fit must know every class, group and stratum, so each keeps at least one row there.
    strata = [] if given.strata is None else [given.strata.numbers]
    for codes in encode_labels("y", y)[0], *groups, *strata:
        for code in np.setdiff1d(codes[is_held], codes[~is_held & has_weight]):
            is_held[order[((codes == code) & is_held)[order]][0]] = False
    return is_held


def scarce_labels(groups: list[Array], n_rows: int) -> Array:
    """The rows labelled for a partly labelled viewpoint; all rows if there is no such one."""
    partial = [codes != UNKNOWN for codes in groups if UNKNOWN in codes]
    return np.any(partial, axis=0) if partial else np.ones(n_rows, dtype=bool)
