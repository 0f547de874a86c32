"""What every kind of saved model shares: reading a table's columns, and writing predictions."""

import json
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat

from neutralcvx._intervals import effective_size
from neutralcvx._scores import decisions, probabilities
from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import as_pandas, check_count, warn
from neutralcvx.io._cells import count, find_label, missing_positive, quote
from neutralcvx.io._columns import NumberColumn, check_distinct
from neutralcvx.io._drift import Drift
from neutralcvx.io._reasons import tabulate_reasons
from neutralcvx.io._summary import Quantiles, Summary, shares_of
from neutralcvx.io._table import UserTable
from neutralcvx.io._write import write_atomically

FORMAT, VERSION = "neutralcvx-model", 3
MAX_MODEL_BYTES = 10**8

Rows: TypeAlias = pd.DataFrame | UserTable


@dataclass(frozen=True, kw_only=True)
class Predictor(ABC):
    """A fitted model that reads a table's own columns, by name and in their own units.

    Its methods take a DataFrame, or a file from `read_table`. They warn about filled cells,
    unknown categories and drift. They refuse a column that is empty, or grossly shifted from the
    training rows, unless `allow_shift` is set.

    Attributes
    ----------
    task : {"classification", "regression"}
    target : str
    classes : list of str
        Empty for regression. Of two classes, the score is the log-odds of the second.
    positive : str or None
        The class that means selected, if the fit was told.
    threshold : float or None
        Of two classes, the second is predicted where its probability is above this.
    noise : float or None
        A regression's standard deviation around its prediction.
    missing : list of str
        Further values that stand for an empty cell.
    intercept : list of float
        One for each score: one score for regression or two classes, else one for each class.
    inputs : list of NumberColumn and CategoryColumn
    summary : Summary or None
        Of the training rows. Files before version 3 have none.
    training : dict
        A record of the fit. Predictions never depend on it.
    """

    task: Literal["classification", "regression"]
    target: str
    classes: list[str]
    positive: str | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None
    noise: Annotated[FiniteFloat, Field(ge=0)] | None
    missing: list[str]
    intercept: list[FiniteFloat]
    inputs: list[Any] = field(repr=False)
    summary: Summary | None = field(default=None, repr=False)
    training: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        n_classes = len(self.classes)
        if n_classes == 1 or (n_classes == 0) != (self.task == "regression"):
            raise ValueError(f"{self.task} cannot have {n_classes} classes")
        if (self.threshold is None) == (n_classes == 2):
            raise ValueError("a model has a threshold if and only if it has two classes")
        if (self.noise is None) == (self.task == "regression"):
            raise ValueError("a model has a noise if and only if it is a regression")
        if len(self.intercept) != len(self._score_names):
            raise ValueError(f"the intercept must have {count(len(self._score_names), 'number')}")
        check_distinct("the classes", self.classes)
        check_distinct("the inputs", (one.name for one in self.inputs))
        if self.positive not in (None, *self.classes):
            raise ValueError("positive must be one of the classes")
        if (summary := self.summary) is not None and not (
            (len(summary.inputs), len(summary.predictions)) == (len(self.inputs), n_classes)
            and len(summary.scores) == len(self.intercept)
            and all(one.fits(known) for one, known in zip(self.inputs, summary.inputs, strict=True))
        ):
            raise ValueError("the summary must describe each input, level, score and class")

    @property
    def _score_names(self) -> list[str]:
        return self.classes if len(self.classes) > 2 else self.classes[1:] or [self.target]

    @abstractmethod
    def _add_to(self, scores: Array, inputs: pd.DataFrame) -> None:
        """Add what the inputs contribute to the scores, of shape (n_rows, n_scores)."""

    @abstractmethod
    def _parts(self, inputs: pd.DataFrame, contrast: Array, summary: Summary) -> dict[str, Array]:
        """By input, its part of scores @ `contrast`, less the training mean; shape (n_rows,)."""

    def predict(self, table: Rows, *, allow_shift: bool = False) -> Array:
        """The class of each row, as text, or its predicted number; shape (n_rows,)."""
        return self._decide(self._read(table, allow_shift)[1])

    def predict_proba(self, table: Rows, *, allow_shift: bool = False) -> Array:
        """Probabilities in the order of `classes`, of shape (n_rows, n_classes)."""
        if self.task == "regression":
            raise ValueError("A regression model has no class probabilities. Use predict.")
        return probabilities(self._read(table, allow_shift)[1])

    def predict_table(
        self,
        table: Rows,
        *,
        allow_shift: bool = False,
        reasons: int | None = None,
        positive: str | None = None,
    ) -> pd.DataFrame:
        """The column "prediction", then "probability_CLASS" for each class or "prediction_sd".

        With `reasons`, that many of the inputs that lower each score follow, from `contributions`.
        """
        table = as_pandas(table)
        inputs, scores = self._read(table, allow_shift)
        outputs = self._outputs(scores)
        if reasons is not None:
            check_count("reasons", reasons)
            parts, contrast = self.contributions(inputs, positive), self._contrast(positive)
            outputs = outputs.join(tabulate_reasons(parts, scores @ contrast, reasons))
        elif positive is not None:
            raise ValueError(f"{option.positive} applies only beside {option.reasons}.")
        return outputs.set_axis((table.cells if isinstance(table, UserTable) else table).index)

    def contributions(self, inputs: pd.DataFrame, positive: str | None = None) -> pd.DataFrame:
        """Each input's part of each row's score, for what `read_inputs` returns.

        A row's parts add up to its score, less the mean score of the training rows. The score is a
        regression's prediction, or that of the class `positive` less the mean of the others'.
        Of two classes, that is its log-odds.
        """
        if self.summary is None:
            raise ValueError(
                "Reasons are measured from the training rows, and this model file is too old to "
                "describe them. Fit it again or, in Python, save model.summarised(rows)."
            )
        parts = self._parts(inputs, self._contrast(positive), self.summary)
        return pd.DataFrame(parts, index=inputs.index)

    def _contrast(self, positive: str | None) -> Array:
        """The weights (n_scores,) of the scores in the one that `contributions` explains."""
        if self.task == "regression":
            if positive is not None:
                raise ValueError(f"{option.positive} names a class, but this is a regression.")
            return np.ones(1)
        if (positive := positive or self.positive) is None:
            raise missing_positive(option.reasons, self.classes)
        is_own = np.array(self.classes) == find_label(positive, self.classes)
        return np.where(is_own, 1, -1 / (len(is_own) - 1))[-len(self.intercept) :]

    def summarised(self, table: Rows) -> Self:
        """The model, with a table as the training rows that its `summary` describes."""
        return self.with_summary(self.read_inputs(table))

    def with_summary(self, inputs: pd.DataFrame, weight: Array | None = None) -> Self:
        """`summarised`, for what `read_inputs` returns, with any positive weights."""
        weight = np.ones(len(inputs)) if weight is None else weight
        return replace(self, summary=self._summary_of(inputs, weight))

    def _summary_of(self, inputs: pd.DataFrame, weight: Array) -> Summary:
        scores, n_classes = self._scores(inputs), len(self.classes)
        return Summary(
            n_rows=round(float(effective_size(weight))),
            inputs=[one.summarise(inputs[one.name].values, weight) for one in self.inputs],
            scores=[Quantiles.of(one, weight) for one in scores.T],
            predictions=shares_of(self._chosen(scores), n_classes, weight) if n_classes else [],
        )

    def _used(self) -> set[str]:
        """The inputs on which the scores depend."""
        return {one.name for one in self.inputs}

    def _read(self, table: Rows, allow_shift: bool) -> tuple[pd.DataFrame, Array]:
        """A table's inputs and scores, once they have been compared with the training rows."""
        scores = self._scores(inputs := self.read_inputs(table))
        if self.summary is not None and len(inputs):
            pairs, names = zip(self.inputs, self.summary.inputs, strict=True), self._used()
            drift = Drift(self.summary, inputs, [pair for pair in pairs if pair[0].name in names])
            drift.check(scores, self._chosen(scores), self.classes, allow_shift=allow_shift)
        return inputs, scores

    def save(self, path: str | Path) -> None:
        """Write the model file. If that is interrupted, an earlier file stays whole."""
        document = {"format": FORMAT, "version": VERSION} | asdict(self)
        text = json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
        if len(text.encode()) > MAX_MODEL_BYTES:
            raise ValueError(
                f"The model is larger than the limit of {MAX_MODEL_BYTES // 10**6} MB, and could "
                "not be opened again. Fit a smaller one."
            )
        write_atomically(path, text)

    def read_inputs(self, table: Rows) -> pd.DataFrame:
        """The model's columns of a table, as numbers with NaN and as categories."""
        if not isinstance(table, UserTable):
            table = UserTable(as_pandas(table).rename(columns=str))
        table = replace(table, missing=(*table.missing, *self.missing))
        filled, unknown = {}, []
        readers: dict[str, Any] = {
            one.name: table.numbers if isinstance(one, NumberColumn) else table.labels
            for one in self.inputs
        }
        role = "an input of the model"
        columns = table.each(readers, lambda name: readers[name](table.find(name, role)))
        for one in self.inputs:
            name = table.find(one.name)
            if isinstance(one, NumberColumn):
                filled[name] = int(np.isnan(columns[one.name]).sum())
                continue
            labels = columns[one.name]
            if (is_new := one.positions(labels) < 0).any():
                examples = quote(labels[is_new].unique(), 3)
                unknown.append(f"{name!r} in {count(int(is_new.sum()), 'row')} ({examples})")
        if n_filled := sum(filled.values()):
            names = quote(name for name, n_cells in filled.items() if n_cells)
            warn(f"Filled {count(n_filled, 'missing cell')} with the training mean, in {names}.")
        if unknown:
            warn(
                "Categories that were unseen or too rare when the model was fitted are all "
                f"scored alike: {'; '.join(unknown)}."
            )
        return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))

    def outputs(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """`predict_table` for what `read_inputs` returns, however that has drifted."""
        return self._outputs(self._scores(inputs)).set_axis(inputs.index)

    def _outputs(self, scores: Array) -> pd.DataFrame:
        outputs = pd.DataFrame({"prediction": self._decide(scores)})
        if self.task == "regression":
            return outputs.assign(prediction_sd=self.noise)
        names = [f"probability_{label}" for label in self.classes]
        return outputs.join(pd.DataFrame(probabilities(scores), columns=names))

    def _scores(self, inputs: pd.DataFrame) -> Array:
        scores = np.tile(np.array(self.intercept, dtype=float), (len(inputs), 1))
        self._add_to(scores, inputs)
        return scores

    def _decide(self, scores: Array) -> Array:
        if self.task == "regression":
            return scores[:, 0]
        return np.array(self.classes, dtype=object)[self._chosen(scores)]

    def _chosen(self, scores: Array) -> Array:
        return decisions(scores, self.threshold or 0.5)
