"""Training rows as an estimator takes them, and its fits as models of the table."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import pandas as pd

from neutralcvx._terms import in_terms_of, option
from neutralcvx._validation import warn
from neutralcvx.io import Predictor, quote
from neutralcvx.tables._data import TableData
from neutralcvx.tables._settings import Settings
from neutralcvx.tables._viewpoints import Values

MAX_COEFFICIENTS = 200_000


class FitArguments:
    """The arguments of `fit` for some rows.

    Attributes
    ----------
    encoding : Encoding
    X, y
    keywords : dict
        The weights, viewpoints and strata.
    """

    def __init__(self, data: TableData, settings: Settings) -> None:
        self._data, self.encoding = data, settings.encoding(data)
        size = len(self.encoding.names) * (len(data.classes) if len(data.classes) > 2 else 1)
        if size > MAX_COEFFICIENTS:
            raise ValueError(
                f"The model would have {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}. "
                f"Lower {option.max_levels}, or leave columns out with {option.ignore}."
            )
        frame, most = data.inputs.frame, settings.max_levels
        if pooled := [name for name in self.encoding.levels if frame[name].nunique() > most]:
            warn(
                f"Only the {most} commonest categories of {quote(pooled)} are told apart; the "
                f"others count as one. See {option.max_levels}."
            )
        self.X, self.y = self.encoding.transform(frame), data.y
        features = {n: one.features for n, one in data.values.items() if one.features is not None}
        proxy = next((x for x in data.values.values() if x.proba is not None), Values(None))
        self.keywords: dict[str, Any] = {
            "sample_weight": data.weight,
            "sensitive_features": pd.DataFrame(features) if features else None,
            "sensitive_proba": proxy.proba,
            "label_proba": proxy.label_proba,
            "control_features": data.control,
        }

    def model(self, estimator: Any) -> Predictor:
        """A fitted estimator as a model of the table's own columns."""
        data = self._data
        return self.encoding.model(
            estimator,
            task=data.roles.task,
            target=data.roles.target,
            classes=data.classes,
            positive=data.positive,
            threshold=estimator.threshold if len(data.classes) == 2 else None,
            noise=None if data.classes else float(estimator.target_noise_),
            missing=list(data.table.missing),
        )

    def in_table_terms(self) -> AbstractContextManager[None]:
        """Have an estimator's messages give names, in the place of the positions that it gets."""
        data, inputs = self._data, self.encoding.names
        return in_terms_of(rows=data.row_numbers, inputs=inputs, classes=data.classes)


@contextmanager
def prefixed(prefix: str = "") -> Iterator[list[warnings.WarningMessage]]:
    """Pass on the warnings and any refusal of some work, each after a `prefix`.

    It yields the list of the warnings that are still to be passed on.
    """
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield caught
    except ValueError as error:
        raise ValueError(f"{prefix}{error}") from error
    finally:
        for one in caught:
            warnings.warn(f"{prefix}{one.message}", one.category, stacklevel=3)
