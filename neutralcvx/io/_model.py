"""A linear model on a table's own columns."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat

from neutralcvx._typing import Array
from neutralcvx.io._columns import CategoryColumn, NumberColumn
from neutralcvx.io._predictor import Predictor
from neutralcvx.io._summary import Summary


@dataclass(frozen=True, kw_only=True)
class NumberInput(NumberColumn):
    """A column of numbers that adds value × `coef` to the scores."""

    coef: list[FiniteFloat]

    def terms(self) -> dict[str | None, list[float]]:
        """The coefficients, under the level None."""
        return {None: self.coef}

    def scores(self, numbers: Any) -> Array:
        """What each row adds, of shape (n_rows, n_scores)."""
        return np.outer(self.filled(numbers), self.coef)

    def mean_scores(self, summary: Any) -> Array:
        """What the training rows add on average, of shape (n_scores,)."""
        return self.fill * np.array(self.coef)


@dataclass(frozen=True, kw_only=True)
class CategoryInput(CategoryColumn):
    """A column of labels. Each of `levels` adds its coefficients, and any other label `other`."""

    levels: dict[str, list[FiniteFloat]]  # type: ignore[assignment]
    other: list[FiniteFloat]

    def terms(self) -> dict[str | None, list[float]]:
        """The coefficients by level."""
        return dict(self.levels.items())

    def scores(self, labels: Any) -> Array:
        """What each row adds, of shape (n_rows, n_scores)."""
        return np.array([*self.levels.values(), self.other])[self.positions(labels)]

    def mean_scores(self, summary: Any) -> Array:
        """What the training rows add on average, of shape (n_scores,)."""
        return np.average([*self.levels.values(), self.other], axis=0, weights=summary.shares)


@dataclass(frozen=True, kw_only=True)
class TableModel(Predictor):
    """A linear model of a table's own columns, whose `inputs` hold the coefficients.

    `predict`, `predict_proba` and `predict_table` take a DataFrame, or a file from `read_table`.
    """

    inputs: list[Annotated[NumberInput | CategoryInput, Field(discriminator="type")]] = field(
        repr=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        rows = [coef for one in self.inputs for coef in one.terms().values()]
        rows += [one.other for one in self.inputs if isinstance(one, CategoryInput)]
        if any(len(row) != len(self.intercept) for row in rows):
            raise ValueError(f"every list of coefficients must have {len(self.intercept)}")

    @property
    def coefficients(self) -> pd.DataFrame:
        """A row for each (column, level), in the columns' own units; a column for each score."""
        rows = {
            (one.name, "" if level is None else level or "(empty)"): coef
            for one in self.inputs
            for level, coef in one.terms().items()
        }
        index = pd.MultiIndex.from_tuples(list(rows), names=["column", "level"])
        return pd.DataFrame(list(rows.values()), index=index, columns=self._score_names)

    def _add_to(self, scores: Array, inputs: pd.DataFrame) -> None:
        for one in self.inputs:
            scores += one.scores(inputs[one.name].values)

    def _parts(self, inputs: pd.DataFrame, contrast: Array, summary: Summary) -> dict[str, Array]:
        return {
            one.name: (one.scores(inputs[one.name].values) - one.mean_scores(known)) @ contrast
            for one, known in zip(self.inputs, summary.inputs, strict=True)
        }
