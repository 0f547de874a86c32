"""Cross-validation folds in which the encoder and the viewpoint model see no held-out row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from neutralcvx._typing import Array, Table
from neutralcvx._validation import as_pandas, check_aligned, warn_if_misordered
from neutralcvx.baselines import converged_logistic
from neutralcvx.datasets import make_encoder
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints import encode_groups, encode_labels


@dataclass(frozen=True)
class FoldRows:
    """The training or the held-out rows of a fold, from `make_folds`.

    Attributes
    ----------
    table : DataFrame
        The inputs as they were given.
    X : array of shape (n_rows, n_features)
        The encoded inputs.
    y, groups : arrays of shape (n_rows,)
        Classes and true groups, each numbered from 0.
    group_proba : array of shape (n_rows, n_groups)
        g(v | x).
    """

    table: pd.DataFrame
    X: Array
    y: Array
    groups: Array
    group_proba: Array

    @property
    def imputed(self) -> Array:
        """v̂ = argmax_v g(v | x)."""
        return self.group_proba.argmax(axis=1)


def make_folds(
    X: Table,
    y: Table,
    *,
    sensitive_features: Table,
    viewpoint: Any = None,
    n_splits: int = 5,
    random_state: Any = 0,
) -> list[tuple[FoldRows, FoldRows]]:
    """Split a table for `compare_classifiers`, with each class and group spread evenly.

    Parameters
    ----------
    X : DataFrame or array of shape (n_rows, n_features)
        The inputs, not encoded and without the viewpoint.
    y, sensitive_features : arrays of shape (n_rows,)
    viewpoint : classifier, optional
        The model of g(v | x); by default logistic regression. Like `make_encoder`, whose output it
        sees, it is fitted to each fold's training rows.
    n_splits : int
    random_state : int, RandomState or None

    Returns
    -------
    list of (FoldRows, FoldRows)
        Each fold's training rows and held-out rows.
    """
    check_aligned("X", X, y=y, sensitive_features=sensitive_features)
    warn_if_misordered(y=y, sensitive_features=sensitive_features)
    table = pd.DataFrame(as_pandas(X)).rename(columns=str)
    target, (groups, labels) = encode_labels("y", y)[0], encode_groups(sensitive_features)
    if len(labels) < 2 or np.bincount(groups).min() < n_splits:
        raise InputError(
            f"sensitive_features needs two groups or more, each with a row in all {n_splits} "
            f"folds; the groups have {np.bincount(groups).tolist()} rows. Merge the rare ones.",
            "sensitive_features",
        )
    splitter = StratifiedKFold(n_splits, shuffle=True, random_state=random_state)
    folds = []
    for train, test in splitter.split(table, target * len(labels) + groups):
        encoder = make_encoder().fit(table.iloc[train])
        encoded = np.ascontiguousarray(encoder.transform(table))
        model = converged_logistic() if viewpoint is None else clone(viewpoint)
        proba = model.fit(encoded[train], groups[train]).predict_proba(encoded)
        training, held_out = (
            FoldRows(table.iloc[rows], encoded[rows], target[rows], groups[rows], proba[rows])
            for rows in (train, test)
        )
        folds.append((training, held_out))
    return folds
