"""From somebody else's scores to decisions: a cut-off, and the model in use."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import check_number, warn
from neutralcvx.io import key, quote
from neutralcvx.tables._data import TableData

_NEAR_SHARE = 0.005
_NO_SKILL = 0.55  # of the AUC


@dataclass(frozen=True)
class Cut:
    """It selects the scores from `value` up or, if `sign` is −1, from `value` down."""

    value: float
    sign: int = 1

    @classmethod
    def at_share(cls, scores: Array, weight: Array | None, share: float, sign: int) -> Self:
        """The cut that comes nearest to selecting a share. Equal scores get the same decision."""
        values, position = np.unique(-sign * scores, return_inverse=True)
        sizes = np.bincount(position, weight)
        shares = sizes.cumsum() / sizes.sum()
        best = np.abs(shares - share).argmin()
        if abs(shares[best] - share) > max(_NEAR_SHARE, 1 / len(scores)):
            warn(
                f"Rows with equal scores get the same decision, so the nearest cut-off selects "
                f"{shares[best]:.1%} of them, and not {share:.1%}."
            )
        return cls(float(-sign * values[best]), sign)

    def selects(self, scores: Array) -> Array:
        """Whether each row is selected."""
        return self.sign * scores >= self.sign * self.value

    def __str__(self) -> str:
        return f"{'at least' if self.sign > 0 else 'at most'} {self.value:.10g}"


@dataclass(frozen=True)
class Baseline:
    """The model in use: a column of scores and their `cut`, or of two `labels`.

    Of those, the second means selected.
    """

    column: str
    cut: Cut | None = None
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: TableData, threshold: float | None, share: float | None) -> Self | None:
        """The table's baseline, if it has one. The target shows which way its values run."""
        if (column := data.roles.baseline) is None:
            if threshold is not None:
                raise ValueError(
                    f"{option.baseline_threshold} needs the scores: name them with "
                    f"{option.baseline}."
                )
            return None
        if len(data.classes) != 2:
            raise ValueError(
                f"{option.baseline} compares who is selected, so it needs two classes."
            )
        if data.baseline.nunique() < 2:
            raise ValueError(f"The baseline {column!r} is the same in every row.")
        is_decided = data.baseline.dtype == "category"
        scores = (data.baseline.cat.codes if is_decided else data.baseline).to_numpy()
        auc = roc_auc_score(data.y, scores, sample_weight=data.weight)
        sign = 1 if auc >= 0.5 else -1
        if max(auc, 1 - auc) < _NO_SKILL:
            raise ValueError(
                f"The baseline {column!r} hardly predicts the target (AUC {max(auc, 1 - auc):.2f}),"
                " so nothing shows which of its values mean selected. Check the column, or measure "
                "it alone with `neutralcvx audit`."
            )
        if is_decided:
            if threshold is not None:
                raise ValueError(f"{column!r} holds decisions: drop {option.baseline_threshold}.")
            return cls(column, labels=tuple(data.baseline.cat.categories[::sign]))
        if threshold is not None:
            check_number("baseline_threshold", threshold, low=-np.inf, ends="()")
            return cls(column, Cut(threshold, sign))
        if share is None:
            raise ValueError(
                f"The baseline {column!r} holds scores. Give its cut-off with "
                f"{option.baseline_threshold}, or the share to select with "
                f"{option.selection_rate}."
            )
        return cls(column, Cut.at_share(scores, data.weight, share, sign))

    def decide(self, data: TableData) -> Array:
        """Whether it selects each row."""
        if self.cut is not None:
            return self.cut.selects(self._scores(data))
        labels = data.baseline.astype("category").cat
        known = pd.Index([key(label) for label in self.labels])
        if (found := known.get_indexer(labels.categories.map(key))).min() < 0:
            raise ValueError(
                f"The baseline {self.column!r} is {quote(labels.categories[found < 0])} in "
                f"{data.table.name!r}, but its decisions are {quote(self.labels)}."
            )
        return found[labels.codes] == 1

    def merits(self, data: TableData) -> Array | None:
        """Its scores, of which the higher are the better; None if it has only decisions."""
        return None if self.cut is None else self.cut.sign * self._scores(data)

    def _scores(self, data: TableData) -> Array:
        return data.baseline.to_numpy(dtype=float)

    def __str__(self) -> str:
        return f"selects where {self.column} is {self.cut or repr(self.labels[1])}"
