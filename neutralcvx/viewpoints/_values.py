"""A viewpoint's distribution g(v | x) on a set of rows, read from labels or probabilities."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_finite, check_number, check_probabilities, name_rows

MAX_GROUPS = 500
MAX_NUMERIC_GROUPS = 100


@dataclass(frozen=True)
class DiscreteViewpoint:
    """Group probabilities g(v | x_i). Observed groups are the one-hot case.

    Attributes
    ----------
    proba : array of shape (n_rows, n_groups)
    groups : list of length n_groups
        The label of each column; a tuple for an intersection.
    name : str
    """

    proba: Array
    groups: list[Any]
    name: str = "viewpoint"

    @classmethod
    def from_labels(cls, labels: Table, name: str = "viewpoint") -> "DiscreteViewpoint":
        """Observed groups, in sorted order. Several columns mean their intersections."""
        codes, groups = encode_groups(labels)
        return cls(np.eye(len(groups))[codes], groups, name)

    @classmethod
    def from_proba(cls, proba: Table, name: str = "viewpoint") -> "DiscreteViewpoint":
        """Rows of probabilities. A DataFrame's columns name the groups."""
        values = check_probabilities("sensitive_proba", proba)
        check_groups(range(values.shape[1]), "sensitive_proba")
        return cls(values, list(getattr(proba, "columns", range(values.shape[1]))), name)

    def __len__(self) -> int:
        return len(self.proba)


@dataclass(frozen=True)
class ContinuousViewpoint:
    """A Gaussian g(v | x_i) around each prediction v̂_i.

    Attributes
    ----------
    prediction : array of shape (n_rows,)
    noise : float
        The Gaussian's standard deviation, in the viewpoint's units.
    name : str
    """

    prediction: Array
    noise: float
    name: str = "viewpoint"

    def __post_init__(self) -> None:
        check_number("viewpoint_noise", self.noise, ends="()")
        object.__setattr__(self, "prediction", check_finite(self.name, self.prediction))

    def __len__(self) -> int:
        return len(self.prediction)


Viewpoint: TypeAlias = DiscreteViewpoint | ContinuousViewpoint


@dataclass(frozen=True)
class DeferredGroups:
    """Labels or probabilities for the rows of a Dask array, which its workers will read."""

    table: Table
    is_proba: bool
    groups: list[Any] | None = None

    @classmethod
    def given(cls, sensitive_features: Table, sensitive_proba: Table) -> "DeferredGroups":
        """From exactly one of labels and probabilities."""
        _check_exactly_one(sensitive_features, sensitive_proba)
        if sensitive_proba is None:
            return cls(sensitive_features, is_proba=False)
        return cls(sensitive_proba, True, list(getattr(sensitive_proba, "columns", [])))


def encode_labels(name: str, column: Table) -> tuple[Array, list[Any]]:
    """Number the labels of one column in sorted order, and refuse missing ones."""
    codes, found = pd.factorize(pd.Series(column), sort=True)
    labels = found.tolist()
    # NumPy writes NaN as "nan" when it builds an array of strings.
    blank = [i for i, label in enumerate(labels) if str(label).strip() in ("", "nan")]
    is_missing = np.isin(codes, [-1, *blank])
    if is_missing.any():
        raise ValueError(
            f"{name} has a missing label in {name_rows(is_missing)}. "
            "Drop those rows, or give them a label of their own such as 'unknown'."
        )
    return codes, labels


def encode_groups(sensitive_features: Table) -> tuple[Array, list[Any]]:
    """Number the groups of one column, or the intersections of several that occur."""
    frame = as_frame(sensitive_features)
    columns = [encode_labels("sensitive_features", column) for _, column in frame.items()]
    for _, labels in columns:
        check_groups(labels, "sensitive_features")
    if len(columns) == 1:
        codes, groups = columns[0]
    else:
        cells, codes = np.unique([codes for codes, _ in columns], axis=1, return_inverse=True)
        groups = [
            tuple(labels[i] for (_, labels), i in zip(columns, cell, strict=True))
            for cell in cells.T
        ]
    check_groups(groups, "sensitive_features")
    return codes.ravel(), groups


def as_frame(sensitive_features: Table) -> pd.DataFrame:
    """One or more columns of viewpoint values as a DataFrame."""
    if not isinstance(sensitive_features, list | tuple | pd.Series | pd.DataFrame | pd.Categorical):
        sensitive_features = np.asarray(sensitive_features)
    frame = pd.DataFrame(sensitive_features)
    if frame.empty:
        raise ValueError(f"sensitive_features is empty: its shape is {frame.shape}.")
    return frame


def check_groups(groups: Sequence[Any], name: str) -> None:
    """Refuse too many groups, and numbers that are more likely measurements than groups."""
    are_numbers = name == "sensitive_features" and all(isinstance(x, int | float) for x in groups)
    if are_numbers and len(groups) > MAX_NUMERIC_GROUPS:
        raise ValueError(
            f"sensitive_features has {len(groups)} distinct numbers, which would each be a group "
            f"(the limit is {MAX_NUMERIC_GROUPS}). For a continuous viewpoint pass a regressor as "
            "`viewpoint` (in a metric, viewpoint_noise); for probabilities use sensitive_proba."
        )
    if len(groups) > MAX_GROUPS:
        raise ValueError(
            f"{name} has {len(groups)} groups; the limit is {MAX_GROUPS}. Merge the rare ones."
        )


def given_groups(sensitive_features: Table, sensitive_proba: Table) -> DiscreteViewpoint:
    """The viewpoint from exactly one of labels and probabilities."""
    _check_exactly_one(sensitive_features, sensitive_proba)
    if sensitive_proba is None:
        return DiscreteViewpoint.from_labels(sensitive_features)
    return DiscreteViewpoint.from_proba(sensitive_proba)


def _check_exactly_one(sensitive_features: Table, sensitive_proba: Table) -> None:
    if sensitive_features is None and sensitive_proba is None:
        raise ValueError(
            "No viewpoint was given. Pass sensitive_features (group labels) or sensitive_proba "
            "(group probabilities). To route them through a Pipeline or a search, call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    if sensitive_features is not None and sensitive_proba is not None:
        raise ValueError("Both sensitive_features and sensitive_proba were given. Pass only one.")


def screen_groups(viewpoint: DiscreteViewpoint, weight: Array) -> DiscreteViewpoint:
    """Leave out the groups without weight, and warn where the viewpoint says next to nothing."""
    proba = viewpoint.proba if weight.all() else viewpoint.proba[weight > 0]
    # One column at a time: NumPy is slow at reducing a tall, narrow array along its rows.
    kept = screen_columns(
        viewpoint.name,
        viewpoint.groups,
        n_members=np.array([np.count_nonzero(column) for column in proba.T]),
        spread=np.array([np.ptp(column) for column in proba.T]),
    )
    if kept.all():
        return viewpoint
    groups = [group for group, keep in zip(viewpoint.groups, kept, strict=True) if keep]
    return replace(viewpoint, proba=viewpoint.proba[:, kept], groups=groups)


def screen_columns(name: str, groups: list[Any], n_members: Array, spread: Array) -> Array:
    """Warn about degenerate groups from each one's rows and range; mark the ones to keep."""

    def listed(mask: Array) -> str:
        found = [repr(groups[i]) for i in np.flatnonzero(mask)]
        return ", ".join(found[:5]) + (f" and {len(found) - 5} more" if len(found) > 5 else "")

    if (n_members == 0).any():
        warn(f"{name}: no row has any weight in group {listed(n_members == 0)}, so it is left out.")
    if spread.max() < 1e-9:
        warn_uninformative(name, "has only one group, or the same probabilities in every row")
    elif (n_members == 1).any():
        warn(
            f"{name}: group {listed(n_members == 1)} has only one row. It is kept, and that row "
            "alone can decide η. Consider merging it with another group."
        )
    return n_members > 0


def warn_uninformative(name: str, cause: str) -> None:
    """Warn that the constraint is empty."""
    warn(
        f"{name} {cause}, so every model is neutral to it. If it comes from a frozen model inside "
        "a Pipeline, that model sees transformed columns: pass "
        "sensitive_proba=g.predict_proba(X_raw) instead."
    )


def warn(message: str) -> None:
    """Warn about a viewpoint."""
    warnings.warn(message, UserWarning, stacklevel=3)
