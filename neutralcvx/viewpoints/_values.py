"""A viewpoint's distribution g(v | x) on a set of rows, read from labels or probabilities."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_finite, check_number, check_probabilities
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints._labels import check_groups, encode_groups


@dataclass(frozen=True)
class DiscreteViewpoint:
    """Group probabilities g(v | x_i). Observed groups are the one-hot case.

    Attributes
    ----------
    proba : array of shape (n_rows, n_groups)
    groups : list of length n_groups
        The label of each column; a tuple for an intersection.
    name : str
    source : str
        The argument that it was read from, for the `parameter` of a warning.
    """

    proba: Array
    groups: list[Any]
    name: str = "viewpoint"
    source: str = field(default="viewpoint", kw_only=True, repr=False)

    @classmethod
    def from_labels(cls, labels: Table, name: str = "viewpoint") -> "DiscreteViewpoint":
        """Observed groups, in sorted order. Several columns mean their intersections."""
        codes, groups = encode_groups(labels)
        return cls(np.eye(len(groups))[codes], groups, name, source="sensitive_features")

    @classmethod
    def from_proba(cls, proba: Table, name: str = "viewpoint") -> "DiscreteViewpoint":
        """Rows of probabilities. A DataFrame's columns name the groups."""
        values = check_probabilities("sensitive_proba", proba)
        check_groups(range(values.shape[1]), "sensitive_proba")
        groups = list(getattr(proba, "columns", range(values.shape[1])))
        return cls(values, groups, name, source="sensitive_proba")

    def __len__(self) -> int:
        return len(self.proba)

    @property
    def shape(self) -> tuple[int, ...]:
        """(n_rows, n_groups)."""
        return self.proba.shape

    @property
    def is_signed(self) -> bool:
        """Whether `proba` holds unbiased estimates, which may be negative or far above 1."""
        return False

    def take(self, rows: Array) -> Self:
        """Select rows."""
        return replace(self, proba=self.proba[rows])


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
    """Labels or probabilities for the rows of a Dask array, which its workers will read.

    `estimates` has the name of each viewpoint made from them, and whether it is by regression.
    """

    table: Table
    is_proba: bool
    groups: list[Any] | None = None
    estimates: tuple[tuple[str, bool], ...] = (("viewpoint", False),)

    @property
    def source(self) -> str:
        """The argument that `table` stands for."""
        return "sensitive_proba" if self.is_proba else "sensitive_features"

    @classmethod
    def given(cls, sensitive_features: Table, sensitive_proba: Table) -> "DeferredGroups":
        """Wrap exactly one of labels and probabilities."""
        _check_exactly_one(sensitive_features, sensitive_proba)
        if sensitive_proba is None:
            return cls(sensitive_features, is_proba=False)
        return cls(sensitive_proba, True, list(getattr(sensitive_proba, "columns", [])))


def given_groups(
    sensitive_features: Table, sensitive_proba: Table, *, is_sparse: bool = False
) -> DiscreteViewpoint:
    """The viewpoint from exactly one of labels and probabilities. Labels may stay sparse."""
    _check_exactly_one(sensitive_features, sensitive_proba)
    if isinstance(sensitive_proba, DiscreteViewpoint):  # which need not hold probabilities
        return sensitive_proba
    if sensitive_proba is not None:
        return DiscreteViewpoint.from_proba(sensitive_proba)
    if not is_sparse:
        return DiscreteViewpoint.from_labels(sensitive_features)
    return sparse_groups(*encode_groups(sensitive_features))


def sparse_groups(codes: Array, groups: list[Any]) -> DiscreteViewpoint:
    """Observed groups as a sparse table, whose size does not grow with their number."""
    table = sparse.eye_array(len(groups), format="csr")[codes]
    return DiscreteViewpoint(table, groups, source="sensitive_features")


def _check_exactly_one(sensitive_features: Table, sensitive_proba: Table) -> None:
    if sensitive_features is None and sensitive_proba is None:
        raise InputError(
            "No viewpoint was given. Pass sensitive_features (group labels) or sensitive_proba "
            "(group probabilities). To route them through a Pipeline or a search, call "
            "sklearn.set_config(enable_metadata_routing=True).",
            "sensitive_features",
        )
    if sensitive_features is not None and sensitive_proba is not None:
        raise InputError("Both sensitive_features and sensitive_proba were given. Pass only one.")
