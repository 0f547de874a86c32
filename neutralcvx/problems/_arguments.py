"""From a problem's arguments to its rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from neutralcvx._dask import is_dask
from neutralcvx._rows import Block, Rows
from neutralcvx._terms import option
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_aligned, check_number, check_weights, warn_if_misordered
from neutralcvx.constraints import Indicators, build_indicators
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints import DeferredGroups, Viewpoint, encode_labels, given_groups, screen

MAX_CLASSES = 100

INPUT_CHECKS: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": False,  # `measure_columns` finds such values without a pass of its own
}


def read_inputs(X: Table) -> Any:
    """X as an array or a sparse array of floats, in this process."""
    if is_dask(X):
        raise InputError("Only the classifier takes a Dask array. Pass X.compute().", "X")
    X = check_array(X, input_name="X", **INPUT_CHECKS)
    return sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)


def read_arguments(
    X: Table,
    y: Table,
    features: Table,
    proba: Table,
    viewpoints: Sequence[Viewpoint] | None,
    sample_weight: Table,
) -> tuple[Any, Array, list[Viewpoint]]:
    """Check a problem's arguments, and return its inputs, sample weights and viewpoints."""
    inputs = read_inputs(X)
    given = {"sensitive_features": features, "sensitive_proba": proba}
    check_aligned("X", X, y=np.asarray(y), **given)
    warn_if_misordered(X=X, y=y, sample_weight=sample_weight, **given)
    if not viewpoints:
        viewpoints = [given_groups(features, proba)]
    elif features is not None or proba is not None:
        raise InputError("Pass only one of viewpoints, sensitive_features and sensitive_proba.")
    weight = check_weights(sample_weight, inputs.shape[0])
    return inputs, weight, [screen(viewpoint, weight) for viewpoint in viewpoints]


def read_labelled_rows(
    X: Table, y: Table, features: Table, proba: Table, viewpoints: Any, weight: Table, control: Any
) -> tuple[Rows, tuple[int, int], Array, Array, Indicators]:
    """A classifier's rows, the shape of X, the classes, their total weights, and the indicators.

    Any `control`, a number for each row or one for all, becomes the last row of `Block.viewpoint`.
    """
    if is_dask(X):
        from neutralcvx.problems._partitions import read_partitions  # Dask is optional

        (viewpoint, *others) = viewpoints or [DeferredGroups.given(features, proba)]
        if others or not isinstance(viewpoint, DeferredGroups):
            raise InputError("With a Dask array, pass sensitive_features or sensitive_proba.")
        partitions, classes, totals, indicators = read_partitions(X, y, viewpoint, weight, control)
        return partitions, X.shape, check_classes(classes), totals, indicators
    X, weight, viewpoints = read_arguments(X, y, features, proba, viewpoints, weight)
    y = column_or_1d(np.asarray(y))
    codes, labels = encode_labels("y", y)
    totals, weight = np.bincount(codes, weight), weight / weight.sum()
    # A class whose rows all have weight 0 is absent, as it would be had they been dropped.
    classes = check_classes(np.array(labels, dtype=y.dtype)[totals > 0])
    codes = np.maximum(np.cumsum(totals > 0) - 1, 0).astype(np.int8)[codes]
    indicators, stored = build_indicators(viewpoints, weight)
    if control is not None:
        stored = np.vstack([stored, np.broadcast_to(control, len(y))])
    rows = Rows(Block(X, weight, codes, stored).split())
    return rows, X.shape, classes, totals[totals > 0], indicators


def check_classes(classes: Array) -> Array:
    """Refuse a target with one class, or with too many."""
    if len(classes) < 2:
        raise InputError(
            f"y has only one class, {classes.tolist()[0]!r}. It needs at least two.", "y"
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"y has {len(classes)} classes; the limit is {MAX_CLASSES}. "
            "For a numeric target use NeutralLinearRegression.",
            "y",
        )
    return classes


def check_threshold(threshold: float, n_classes: int) -> float:
    """Return a cut-off between 0 and 1, and refuse any but the default for several classes."""
    threshold = check_number("threshold", threshold, high=1, ends="()")
    if n_classes > 2 and threshold != 0.5:
        raise InputError(
            f"{option('threshold', threshold)} needs two classes, but the target has {n_classes}. "
            "Leave it at 0.5, and each row gets its most probable class.",
            "threshold",
        )
    return threshold


def check_theta(theta: Array, n_params: int) -> Array:
    """Return a copy of θ, if it has the shape (n_params,)."""
    theta = np.array(theta, dtype=np.float64)
    if theta.shape != (n_params,):
        raise InputError(
            f"theta must have shape ({n_params},); got {theta.shape}. "
            "problem.parameters(coef, intercept) makes it from a model's coefficients.",
            "theta",
        )
    return theta
