"""Reading and matching the labels of classes and groups, which some rows may lack."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from neutralcvx._typing import Array, Table
from neutralcvx._validation import as_pandas, check_finite, check_rows
from neutralcvx.exceptions import InputError

UNKNOWN = -1
MAX_GROUPS = 500
MAX_NUMERIC_GROUPS = 100
_NEGATIONS = {"no", "non", "not"}


def read_target(estimator: Any, y: Table) -> Array:
    """An estimator's y, of shape (n_rows,)."""
    if y is None:  # in the words that scikit-learn's estimator checks look for
        raise InputError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None.", "y"
        )
    # Left to itself, scikit-learn turns pandas' nullable and categorical labels into floats.
    return column_or_1d(np.asarray(y), warn=True)


def read_classes(estimator: Any, y: Table) -> Array:
    """A classifier's y, which may not be continuous."""
    y = read_target(estimator, y)
    if y.dtype.kind in "fc" and len(y):
        check_finite("y", y)
        check_classification_targets(y)
    return y


def _are_blank(codes: Array, labels: Any) -> Array:
    # NumPy writes NaN as "nan" when it builds an array of strings.
    blank = [i for i, label in enumerate(labels) if str(label).strip() in ("", "nan")]
    return np.isin(codes, [-1, *blank])


def encode_labels(name: str, column: Table, remedy: str = "") -> tuple[Array, list[Any]]:
    """Number the labels of one column in sorted order, and refuse missing ones."""
    codes, found = pd.factorize(pd.Series(column), sort=True)
    labels = found.tolist()
    remedy = f"Drop those rows, or give them a label of their own such as 'unknown'.{remedy}"
    check_rows(name, _are_blank(codes, labels), "has a missing label", remedy)
    return codes, labels


def encode_groups(table: Table, name: str = "sensitive_features") -> tuple[Array, list[Any]]:
    """Number the groups of one column, or the intersections of several that occur."""
    remedy = " Gaps are allowed in a fit or an audit beside sensitive_proba, or a viewpoint model."
    remedy *= name == "sensitive_features"
    columns = [encode_labels(name, column, remedy) for _, column in as_frame(table).items()]
    for _, labels in columns:
        check_groups(labels, name)
    if len(columns) == 1:
        codes, groups = columns[0]
    else:
        cells, codes = np.unique([codes for codes, _ in columns], axis=1, return_inverse=True)
        groups = [
            tuple(labels[i] for (_, labels), i in zip(columns, cell, strict=True))
            for cell in cells.T
        ]
    check_groups(groups, name)
    return codes.ravel(), groups


def has_label(labels: Table) -> Array:
    """Whether each row has a value in every column, and not None, NaN or a blank."""
    gaps = [_are_blank(*pd.factorize(column)) for _, column in as_frame(labels).items()]
    return ~np.any(gaps, axis=0)


def encode_known(labels: Table) -> tuple[Array, list[Any]]:
    """Number the groups as `encode_groups` does, with `UNKNOWN` for the rows without a label."""
    if not (is_known := has_label(labels)).any():
        raise InputError(
            "sensitive_features has no label in any row. Label some rows, or pass only "
            "sensitive_proba.",
            "sensitive_features",
        )
    codes = np.full(len(is_known), UNKNOWN)
    codes[is_known], groups = encode_groups(as_frame(labels)[is_known])
    return codes, groups


def as_frame(sensitive_features: Table) -> pd.DataFrame:
    """One or more columns of viewpoint values as a DataFrame."""
    if (converted := as_pandas(sensitive_features)) is not sensitive_features:
        # Polars orders categories as they first occur, and groups must be in sorted order.
        sensitive_features = pd.DataFrame(converted).apply(np.asarray)
    if not isinstance(sensitive_features, list | tuple | pd.Series | pd.DataFrame | pd.Categorical):
        sensitive_features = np.asarray(sensitive_features)
    frame = pd.DataFrame(sensitive_features)
    if frame.empty:
        raise InputError(
            f"sensitive_features is empty: its shape is {frame.shape}.", "sensitive_features"
        )
    return frame


def check_groups(groups: Sequence[Any], name: str) -> None:
    """Refuse too many groups, and numbers that are more likely measurements than groups."""
    are_numbers = name == "sensitive_features" and all(isinstance(x, int | float) for x in groups)
    if are_numbers and len(groups) > MAX_NUMERIC_GROUPS:
        raise InputError(
            f"sensitive_features has {len(groups)} distinct numbers, which would each be a group "
            f"(the limit is {MAX_NUMERIC_GROUPS}). For a continuous viewpoint pass a regressor as "
            "`viewpoint` (in a metric, viewpoint_noise); for probabilities use sensitive_proba.",
            name,
        )
    if len(groups) > MAX_GROUPS:
        raise InputError(
            f"{name} has {len(groups)} groups; the limit is {MAX_GROUPS}. Merge the rare ones.",
            name,
        )


def renumber(codes: Array, labels: Sequence[Any], known: Sequence[Any]) -> Array:
    """Turn positions in `labels` into positions in `known`, or `UNKNOWN` where there is none."""
    positions = [known.index(label) if label in known else UNKNOWN for label in labels]
    return np.array([*positions, UNKNOWN])[codes]


def match_groups(labels: Sequence[Any], groups: Sequence[Any]) -> list[int | None]:
    """Each label's position among columns of probabilities, or None if it has none of its own.

    That is the column of the same name, or else the only one with the fewest words that has all of
    the label's and does not negate them: p_female for Female.
    """

    def position(label: Any) -> int | None:
        if label in groups:
            return groups.index(label)
        own = _words(label)
        sizes = [len(n) if n >= own and not (n - own) & _NEGATIONS else np.inf for n in names]
        is_clear = min(sizes) < np.inf and sizes.count(min(sizes)) == 1
        return sizes.index(min(sizes)) if is_clear else None

    names = [_words(group) for group in groups]
    positions = [position(label) for label in labels]
    return [one if positions.count(one) == 1 else None for one in positions]


def _words(name: Any) -> set[str]:
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return set(re.findall(r"[^\W_]+", re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text))) or {text}
