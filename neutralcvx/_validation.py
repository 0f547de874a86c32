"""Checks of arguments that the metrics, problems and estimators have in common."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from neutralcvx._dask import is_dask
from neutralcvx._terms import name_rows, option
from neutralcvx._typing import Array, Table
from neutralcvx.exceptions import InputError, InputWarning


def warn(message: str, parameter: str | None = None, rows: Any = ()) -> None:
    """Warn about the user's input."""
    warnings.warn(InputWarning(message, parameter, rows), stacklevel=3)


def list_some(labels: Sequence[Any]) -> str:
    """The first few labels, for a sentence."""
    more = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
    return ", ".join(map(repr, labels[:5])) + more


def as_pandas(table: Table) -> Table:
    """A frame or series of another library, such as Polars, as pandas'; anything else as it is."""
    if isinstance(table, pd.DataFrame | pd.Series):
        return table
    found = nw.from_native(table, pass_through=True, eager_only=True, allow_series=True)
    return table if found is table else found.to_pandas()


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """Undo whatever a fit has stored if it fails, so that no mixture of two models is left."""
    before = vars(estimator).copy()
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def check_number(
    name: str, value: Any, *, low: float = 0.0, high: float = np.inf, ends: str = "[)"
) -> float:
    """Return `value` as a float if it lies between `low` and `high`, with the given brackets."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below:
            return number
    span = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
    raise InputError(f"{option(name)} must be a number in {span}; got {value!r}.", name)


def check_count(name: str, value: Any) -> None:
    """Refuse a `value` that is not a whole number of at least 1."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(
            f"{option(name)} must be a whole number of at least 1; got {value!r}.", name
        )


def check_flag(name: str, value: Any) -> None:
    """Refuse a `value` that is neither True nor False, such as the text "no"."""
    if value not in (False, True):
        raise InputError(f"{name} must be True or False; got {value!r}.", name)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a `value` that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{option(name)} must be one of {', '.join(map(repr, choices))}; got {value!r}.", name
        )


def count_rows(table: Table) -> int:
    """The number of rows, also of a sparse matrix, which has no length."""
    has_shape = is_dask(table) or getattr(table, "shape", None)
    return table.shape[0] if has_shape else len(np.asarray(table, dtype=object))


def check_rows(name: str, is_bad: Array, fault: str, remedy: str = "") -> None:
    """Refuse the rows that a mask marks, as "`name` `fault` in 2 rows (…). `remedy`"."""
    if len(rows := np.flatnonzero(is_bad)):
        message = f"{option(name)} {fault} in {name_rows(rows)}. {remedy}"
        raise InputError(message.strip(), name, rows)


def check_aligned(reference_name: str, reference: Table, **tables: Table) -> None:
    """Refuse tables whose length or pandas index differs from the reference's."""
    labelled = (pd.Series, pd.DataFrame)
    for name, table in tables.items():
        if table is None:
            continue
        if isinstance(table, str | dict) or np.isscalar(table):
            raise InputError(
                f"{name} must hold one entry for each row of {reference_name}; got a "
                f"{type(table).__name__}. Pass the column itself, or a DataFrame of columns.",
                name,
            )
        if count_rows(table) != count_rows(reference):
            raise InputError(
                f"{name} has {count_rows(table)} rows but {reference_name} has "
                f"{count_rows(reference)}. Pass one entry for each row.",
                name,
            )
        both_labelled = isinstance(table, labelled) and isinstance(reference, labelled)
        if both_labelled and not table.index.equals(reference.index):
            raise InputError(
                f"{name} and {reference_name} have different pandas indexes, so their rows may not "
                f"match. Align them with .loc[{reference_name}.index], or pass .to_numpy() to "
                "match by position.",
                name,
            )


def warn_if_misordered(**tables: Table) -> None:
    """Warn if pandas arguments, whose rows are matched by position, have different indexes."""
    indexes = {
        name: t.index for name, t in tables.items() if isinstance(t, pd.Series | pd.DataFrame)
    }
    for first, second in pairwise(indexes):
        if not indexes[first].equals(indexes[second]):
            warn(
                f"{first} and {second} have different pandas indexes, but are matched by position. "
                f"Align them with .loc[{first}.index], or pass .to_numpy() if their rows do match.",
                second,
            )


def check_finite(name: str, values: Table) -> Array:
    """Return one column of finite numbers, of shape (n_rows,)."""
    try:
        numbers = np.asarray(pd.DataFrame(values).astype(float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.", name) from error
    if numbers.shape[1] != 1:
        raise InputError(f"{name} must be one column; got {numbers.shape[1]}.", name)
    is_bad = ~np.isfinite(numbers[:, 0])
    check_rows(name, is_bad, "is missing or infinite", "Fill or drop those rows.")
    return numbers[:, 0]


def check_weights(sample_weight: Table, n_rows: int) -> Array:
    """Return non-negative weights of shape (n_rows,); ones if there are none."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weight = check_weight_values(sample_weight)
    if len(weight) != n_rows:
        raise InputError(
            f"sample_weight has {len(weight)} entries for {n_rows} rows.", "sample_weight"
        )
    check_total_weight(weight.sum())
    return weight


def check_total_weight(total: float) -> None:
    """Refuse non-negative weights whose sum is 0."""
    if total == 0:
        raise InputError(
            "Every sample_weight is zero. At least one weight must be positive.", "sample_weight"
        )


def check_weight_values(sample_weight: Table) -> Array:
    """Return one column of finite, non-negative weights."""
    weight = check_finite("sample_weight", np.asarray(sample_weight))
    check_rows("sample_weight", weight < 0, "is negative")
    return weight


ROUNDING_ALLOWANCE = 0.02


def check_probabilities(name: str, table: Table) -> Array:
    """Return rows of probabilities, shape (n_rows, n_columns), with their rounding removed."""
    try:
        proba = np.asarray(table.astype(float) if hasattr(table, "iloc") else table, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold probabilities: {error}.", name) from error
    if proba.ndim != 2:
        raise InputError(
            f"{name} must have one column for each outcome; got shape {proba.shape}. "
            "For two outcomes pass np.column_stack([1 - p, p]).",
            name,
        )
    total = proba @ np.ones(proba.shape[1])
    is_missing = ~np.isfinite(total)
    check_rows(name, is_missing, "is missing (NaN) or infinite", "Fill or drop those rows.")
    if proba.min(initial=0.0) < 0:
        remedy = "Pass probabilities, not scores or codes for missing values."
        check_rows(name, proba.min(axis=1) < 0, "is negative", remedy)
    if (is_off := np.abs(total - 1) > ROUNDING_ALLOWANCE + 1e-12).any():
        example = total[is_off][0]
        remedy = (
            "These look like percentages: divide them by 100."
            if abs(example / 100 - 1) <= 2 * ROUNDING_ALLOWANCE
            else "Give one column for every outcome, the remainder included."
        )
        check_rows(name, is_off, "does not sum to 1", f"The first sums to {example:g}. {remedy}")
    return proba / total[:, None]
