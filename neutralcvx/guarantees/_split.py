"""Which rows are fitted, and which are tested: all of them, unless a model could learn the test.

A fit of d coefficients to N rows flatters its own rates by about d / N, and through the model of
the groups by about d / n for n labels. The test's standard error is about 1 / √n. Rows serve twice
only while both are small beside that.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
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
_SCALERS = SimpleImputer, StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler
_ROW_REUSE, _LABEL_REUSE = 0.2, 2.0  # the largest d √n / N and d / √n


class Split(NamedTuple):
    """Masks of the rows that are fitted and tested, and each row's weight in the test."""

    is_fitted: Array
    is_tested: Array
    weight: Array

    def take(self, rows: Array) -> "Split":
        """Select rows."""
        return Split(*(part[rows] for part in self))

    @property
    def sets_aside(self) -> bool:
        """Whether the two sets differ. They then share no row."""
        return not np.array_equal(self.is_fitted, self.is_tested)


def is_rigid(model: Any) -> bool:
    """Whether a model is absent, frozen, or linear in its inputs."""
    if isinstance(model, Pipeline):  # whose other steps might make any number of columns
        return is_rigid(model[-1]) and all(isinstance(x, _SCALERS) for _, x in model.steps[:-1])
    is_linear = type(model).__module__.startswith("sklearn.linear_model")
    return is_linear or isinstance(model, FrozenEstimator | None)


def split_rows(
    declared: list[FittedViewpoint], given: Given, y: Array, size: float, options: dict[str, Any]
) -> Split:
    """The split for a model of `size` coefficients, which is infinite for a flexible one.

    `y` has the classes, and `options` the estimator's `confidence` and `random_state`.
    """
    is_counted = _check(declared, given, options["confidence"])
    tables = [one.labels(given) for one in declared]
    groups = [encode_known(table)[0] for table in tables if table is not None]
    is_scarce = scarce_labels(groups, len(y)) & is_counted
    root, n_rows = np.sqrt(is_scarce.sum()), is_counted.sum()
    is_small = size * root <= _ROW_REUSE * n_rows and size <= _LABEL_REUSE * root
    if is_small and all(is_rigid(one.model) for one in declared):
        return Split(is_counted, is_counted, given.weights)

    order = check_random_state(options["random_state"]).permutation(len(y))
    is_held = np.zeros(len(y), bool)
    for subset, share in (is_scarce, LABELLED_SHARE), (~is_scarce & is_counted, UNLABELLED_SHARE):
        rows = order[subset[order]]
        is_held[rows[: round(share * len(rows))]] = True
    # The fit must know every class, group and stratum, so each keeps at least one row there.
    strata = [] if given.strata is None else [given.strata.numbers]
    for codes in encode_labels("y", y)[0], *groups, *strata:
        for code in np.setdiff1d(codes[is_held], codes[~is_held & is_counted]):
            is_held[order[((codes == code) & is_held)[order]][0]] = False
    # Labelled rows are held more often, and need not look like the others.
    weight = given.weights * is_held / np.where(is_scarce, LABELLED_SHARE, UNLABELLED_SHARE)
    return Split(is_counted & ~is_held, is_held, weight)


def _check(declared: list[FittedViewpoint], given: Given, confidence: float) -> Array:
    """Refuse what no guarantee covers, and mark the rows that have weight."""
    check_number("confidence", confidence, low=0.5, high=1)
    if is_dask(given.X):
        raise InputError(
            "confidence needs the rows in one process. Pass NumPy arrays, not Dask arrays.",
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
    return has_weight


def scarce_labels(groups: list[Array], n_rows: int) -> Array:
    """The rows labelled for a partly labelled viewpoint; all rows if there is no such one."""
    partial = [codes != UNKNOWN for codes in groups if UNKNOWN in codes]
    return np.any(partial, axis=0) if partial else np.ones(n_rows, dtype=bool)
