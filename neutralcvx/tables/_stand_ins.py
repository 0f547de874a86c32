"""Inputs that nearly determine a viewpoint, and so hand it to the model."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io import quote
from neutralcvx.tables._data import TableData
from neutralcvx.tables._viewpoints import Declared, Values
from neutralcvx.viewpoints import match_groups

_NEARLY = 0.8  # of a group's variance
_LIKE_THE_TRUTH = 0.5  # of what the true groups would explain; an overconfident proxy halves that
_MAX_ROWS = 50_000
_MAX_BINS = 50
_FEW_ROWS = 10


def warn_of_stand_ins(data: TableData) -> None:
    """Warn about each input, other than a viewpoint's own columns, that gives a viewpoint away."""
    data = data.take(np.arange(min(len(data), _MAX_ROWS)))  # whose order is random
    own = {name for one in data.roles.viewpoints for name in (*one.columns, *one.labels)}
    inputs = {str(name): _bins(x) for name, x in data.inputs.frame.items() if name not in own}
    for one in data.roles.viewpoints:
        values = data.values[one.name]
        targets = _targets(one, values)
        determining = [
            name
            for name, bins in inputs.items()
            if any(_explained(bins.codes[rows], table).max() >= _NEARLY for rows, table in targets)
        ]
        alike = [
            name
            for name, bins in inputs.items()
            if values.features is None and name not in determining and _is_truth(bins, values.proba)
        ]
        remedy = (
            f"The model can then treat people by their group. Leave it out with {option.ignore}"
        )
        if values.proba is not None and not one.labels:
            remedy += f", or if it holds true groups pass it to {option.sensitive}"
        if determining:
            warn(f"The input {quote(determining)} nearly determines {one.name!r}. {remedy}.")
        if alike:
            warn(
                f"The input {quote(alike)} goes with {one.name!r} as closely as the true groups "
                f"would. {remedy}."
            )


def _bins(column: pd.Series) -> pd.Categorical:
    """A column's categories or few values, or else ranges with equally many rows."""
    n_bins = min(_MAX_BINS, max(len(column) // _FEW_ROWS, 2))
    if column.dtype != "category" and column.nunique() > n_bins:
        column = np.ceil(column.rank(pct=True) * n_bins)
    codes, found = pd.factorize(column, use_na_sentinel=False)
    return pd.Categorical.from_codes(codes, pd.Index(map(str, found)))


def _targets(viewpoint: Declared, values: Values) -> list[tuple[Any, Any]]:
    """What is known of a viewpoint: some rows, and a table with a column for each group."""
    features, proba, _ = values
    if viewpoint.kind == "continuous":
        return [(slice(None), features.rank().to_numpy()[:, None])]
    targets: list[tuple[Any, Any]] = [] if proba is None else [(slice(None), proba.to_numpy())]
    if features is not None:
        is_known = features.notna().to_numpy()
        parts = [features[is_known]]
        if len(viewpoint.labels or viewpoint.columns) > 1 and proba is None:
            parts += [part for _, part in parts[0].str.split(" × ", expand=True).items()]
        for part in parts:
            table = _indicators(pd.factorize(part, use_na_sentinel=False)[0])
            targets.append((is_known, table[:, np.flatnonzero(table.sum(axis=0) >= _FEW_ROWS)]))
    return [(rows, table) for rows, table in targets if table.shape[1]]


def _indicators(codes: Array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def _explained(codes: Array, table: Any) -> Array:
    """The adjusted R² of each column of a table on its means within bins."""
    sizes, n_rows = np.bincount(codes), len(codes)
    if (n_bins := np.count_nonzero(sizes)) > n_rows / 2:
        return np.zeros(table.shape[1])
    sums, squares = _indicators(codes).T @ table, (table * table).sum(axis=0)
    within = squares - (1 / sizes.clip(1)) @ (sums * sums)
    total = squares - sums.sum(axis=0) ** 2 / n_rows
    shares = np.divide(within, total, out=np.ones(len(total)), where=total > 1e-9 * squares)
    return 1 - shares * (n_rows - 1) / (n_rows - n_bins)


def _is_truth(bins: pd.Categorical, proba: pd.DataFrame) -> bool:
    """Whether a column may hold the groups that the probabilities are of.

    A true group explains the share Var(G) / (Ḡ (1 − Ḡ)) of its calibrated probability G. Labels
    that are named like the columns need explain only more than chance does, since they may be few.
    """
    n_bins, table = len(bins.categories), proba.to_numpy()
    if n_bins > 2 * table.shape[1] + 2:
        return False
    explained, mean = _explained(bins.codes, table), table.mean(axis=0)
    is_beyond_chance = explained > 5 * n_bins / len(table)
    is_named = any(one is not None for one in match_groups(bins.categories, list(proba)))
    is_close = explained * mean * (1 - mean) >= _LIKE_THE_TRUTH * table.var(axis=0)
    return bool((is_beyond_chance & (is_close | is_named)).any())
