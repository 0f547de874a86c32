"""Naive Bayes on discretised inputs: the paper's NB, NBns and CV2NB."""

import warnings

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.exceptions import ConvergenceWarning
from sklearn.naive_bayes import CategoricalNB
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.validation import validate_data

from neutralcvx._scores import probabilities
from neutralcvx._typing import Array, Table
from neutralcvx._validation import as_pandas, check_count, check_finite, check_number
from neutralcvx.baselines._base import GroupClassifier
from neutralcvx.exceptions import InputError

_STEP = 0.01


class _Discretiser:
    """Cuts numbers at their quartiles and numbers the levels. An unseen level is the rarest."""

    def __init__(self, table: pd.DataFrame, min_frequency: int | None) -> None:
        self.cuts = {
            position: _cuts(check_finite(f"Column {name!r} of X", column))
            for position, (name, column) in enumerate(table.items())
            if is_numeric_dtype(column)
        }
        self.encoder = OrdinalEncoder(
            min_frequency=min_frequency, handle_unknown="use_encoded_value", unknown_value=-1
        ).set_output(transform="default")
        codes = self.encoder.fit_transform(self._levels(table)).astype(int)
        self.rarest = np.array([np.bincount(column).argmin() for column in codes.T])

    def __call__(self, table: pd.DataFrame) -> Array:
        codes = self.encoder.transform(self._levels(table)).astype(int)
        return np.where(codes < 0, self.rarest, codes)

    def _levels(self, table: pd.DataFrame) -> pd.DataFrame:
        levels = {}
        for position, (name, column) in enumerate(table.items()):
            if position in self.cuts:
                numbers = check_finite(f"Column {name!r} of X", column)
                levels[position] = np.searchsorted(self.cuts[position], numbers)
            else:
                levels[position] = column.to_numpy(dtype=str)
        return pd.DataFrame(levels)


def _cuts(numbers: Array) -> Array:
    """The upper ends of the bins. Quartiles could merge the two values of an indicator."""
    values = np.unique(numbers)
    return values[:-1] if len(values) <= 4 else np.unique(np.quantile(numbers, [0.25, 0.5, 0.75]))


class _OnLevels(GroupClassifier):
    """A classifier that takes a table of numbers and categories as it is."""

    alpha: float
    min_frequency: int | None

    def _check_inputs(self, X: Table, *, reset: bool) -> pd.DataFrame:
        table = as_pandas(X)
        checked = (
            table if isinstance(table, pd.DataFrame) else super()._check_inputs(X, reset=reset)
        )
        validate_data(self, X, reset=reset, skip_check_array=True)
        return pd.DataFrame(checked)

    def _learn_levels(self, X: pd.DataFrame) -> Array:
        check_number("alpha", self.alpha, ends="()")
        self._discretise = _Discretiser(X, self.min_frequency)
        return self._discretise(X)


class NaiveBayesBaseline(_OnLevels):
    """Categorical naive Bayes, with the viewpoint as a further input (NB) or without it (NBns).

    X is not encoded: numeric columns are cut at their quartiles, and the others are categories.

    Parameters
    ----------
    use_viewpoint : bool
        If False, `sensitive_features` is ignored.
    alpha : float
        The count that is added to every level.
    min_frequency : int, optional
        A column's levels with fewer rows than this are pooled.

    Attributes
    ----------
    model_ : CategoricalNB
    classes_, groups_
    """

    _is_binary = False

    def __init__(
        self, *, use_viewpoint: bool = True, alpha: float = 1.0, min_frequency: int | None = None
    ) -> None:
        self.use_viewpoint = use_viewpoint
        self.alpha = alpha
        self.min_frequency = min_frequency

    @property
    def _uses_groups(self) -> bool:
        return self.use_viewpoint

    def _fit(self, X: pd.DataFrame, y: Array, groups: Array) -> None:
        # Without the viewpoint everybody is in one group, and that column carries no evidence.
        levels = np.column_stack([self._learn_levels(X), groups])
        self.model_ = CategoricalNB(alpha=self.alpha).fit(levels, y)

    def _proba(self, X: pd.DataFrame, groups: Array) -> Array:
        return self.model_.predict_proba(np.column_stack([self._discretise(X), groups]))


class TwoNaiveBayes(_OnLevels):
    """Calders and Verwer's two naive Bayes (CV2NB), for two classes and two groups.

    ::

        Pr(y, v, x) ∝ N[y, v] Π_j Pr(x_j | y, v)

    Only the counts N are adjusted, by 1% a step, until the group that the unadjusted model favours
    no longer gets more positive decisions on the training rows. A step raises the other group's
    rate if too few positives are predicted in all, and otherwise lowers the favoured group's.

    Parameters
    ----------
    alpha, min_frequency
        As in `NaiveBayesBaseline`, which also says how X is read.
    max_iter : int

    Attributes
    ----------
    counts_ : array of shape (2, 2)
        The adjusted N[y, v].
    favoured_ : label
    n_iter_ : int
    classes_, groups_
        The later class is the positive one.
    """

    def __init__(
        self, *, alpha: float = 1.0, min_frequency: int | None = None, max_iter: int = 10_000
    ) -> None:
        self.alpha = alpha
        self.min_frequency = min_frequency
        self.max_iter = max_iter

    def _fit(self, X: pd.DataFrame, y: Array, groups: Array) -> None:
        check_count("max_iter", self.max_iter)
        if len(self.groups_) != 2:
            raise InputError(
                f"TwoNaiveBayes needs two groups; sensitive_features has {len(self.groups_)}. "
                "Merge some, or use PrejudiceRemover.",
                "sensitive_features",
            )
        levels = self._learn_levels(X)
        # One model whose classes are the cells (y, v). Unlike fit, this allows an empty cell.
        self._cells = CategoricalNB(alpha=self.alpha, fit_prior=False)
        self._cells.partial_fit(levels, 2 * y + groups, classes=range(4))
        self.counts_ = self._cells.class_count_.reshape(2, 2) + self.alpha
        self._balance(self._evidence(levels, groups), groups, n_positive=y.sum())

    def _balance(self, evidence: Array, groups: Array, n_positive: int) -> None:
        sizes, counts = np.bincount(groups), self.counts_

        def selected() -> Array:
            return np.bincount(groups, weights=self._log_odds(evidence, groups) > 0)

        favoured = int(np.argmax(selected() / sizes))
        other, self.favoured_, self.n_iter_ = 1 - favoured, self.groups_[favoured], 0
        while (now := selected())[favoured] / sizes[favoured] > now[other] / sizes[other]:
            if self.n_iter_ == self.max_iter:
                message = "TwoNaiveBayes still favours one group; raise its max_iter."
                warnings.warn(message, ConvergenceWarning, stacklevel=5)
                break
            source, group = (0, other) if now.sum() < n_positive else (1, favoured)
            # No step takes more than half of a count, so that all of them stay positive.
            moved = min(_STEP * counts[source, 1 - group], counts[source, group] / 2)
            counts[source, group] -= moved
            counts[1 - source, group] += moved
            self.n_iter_ += 1

    def _evidence(self, levels: Array, groups: Array) -> Array:
        """The logarithm of Pr(x | y₊, v) / Pr(x | y₋, v), in each row's own group."""
        joint = self._cells.predict_joint_log_proba(levels)
        return (joint[:, 2:] - joint[:, :2])[np.arange(len(groups)), groups]

    def _log_odds(self, evidence: Array, groups: Array) -> Array:
        return evidence + np.log(self.counts_[1] / self.counts_[0])[groups]

    def _proba(self, X: pd.DataFrame, groups: Array) -> Array:
        log_odds = self._log_odds(self._evidence(self._discretise(X), groups), groups)
        return probabilities(log_odds[:, None])
