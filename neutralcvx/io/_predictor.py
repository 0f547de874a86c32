"""What every kind of saved model shares: reading a table's columns, and writing predictions."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat

from neutralcvx._scores import decisions, probabilities
from neutralcvx._typing import Array
from neutralcvx._validation import as_pandas, warn
from neutralcvx.io._cells import count, key, quote
from neutralcvx.io._table import UserTable
from neutralcvx.io._write import write_atomically

FORMAT = "neutralcvx-model"
MAX_MODEL_BYTES = 10**8


@dataclass(frozen=True, kw_only=True)
class NumberColumn:
    """A column of numbers, with `fill` for a missing cell."""

    name: str
    type: Literal["number"] = "number"
    fill: FiniteFloat

    def filled(self, numbers: Any) -> Array:
        """The numbers, without gaps."""
        return np.where(np.isnan(numbers), self.fill, numbers)


@dataclass(frozen=True, kw_only=True)
class CategoryColumn:
    """A column of labels, of which the model knows the `levels`."""

    name: str
    type: Literal["category"] = "category"
    levels: list[str]

    def __post_init__(self) -> None:
        _check_distinct(f"the levels of {self.name!r}", map(key, self.levels))

    def positions(self, labels: Any) -> Array:
        """Each row's position in `levels`, or −1."""
        known = {key(level): position for position, level in enumerate(self.levels)}
        return np.array([known.get(key(label), -1) for label in labels.categories])[labels.codes]


@dataclass(frozen=True, kw_only=True)
class Predictor(ABC):
    """A fitted model that reads a table's own columns, by name and in their own units.

    Its methods take a DataFrame, or a file from `read_table`. They warn about filled cells and
    unknown categories.

    Attributes
    ----------
    task : {"classification", "regression"}
    target : str
    classes : list of str
        Empty for regression. Of two classes, the score is the log-odds of the second.
    threshold : float or None
        Of two classes, the second is predicted where its probability is above this.
    noise : float or None
        A regression's standard deviation around its prediction.
    missing : list of str
        Further values that stand for an empty cell.
    intercept : list of float
        One for each score: one score for regression or two classes, else one for each class.
    inputs : list of NumberColumn and CategoryColumn
    training : dict
        A record of the fit. Predictions never depend on it.
    """

    version: ClassVar[int]

    task: Literal["classification", "regression"]
    target: str
    classes: list[str]
    threshold: Annotated[float, Field(gt=0, lt=1)] | None
    noise: Annotated[FiniteFloat, Field(ge=0)] | None
    missing: list[str]
    intercept: list[FiniteFloat]
    inputs: list[Any] = field(repr=False)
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
        _check_distinct("the classes", self.classes)
        _check_distinct("the inputs", (one.name for one in self.inputs))

    @property
    def _score_names(self) -> list[str]:
        return self.classes if len(self.classes) > 2 else self.classes[1:] or [self.target]

    @abstractmethod
    def _add_to(self, scores: Array, inputs: pd.DataFrame) -> None:
        """Add what the inputs contribute to the scores, of shape (n_rows, n_scores)."""

    def predict(self, table: pd.DataFrame | UserTable) -> Array:
        """The class of each row, as text, or its predicted number; shape (n_rows,)."""
        return self._decide(self._scores(self.read_inputs(table)))

    def predict_proba(self, table: pd.DataFrame | UserTable) -> Array:
        """Probabilities in the order of `classes`, of shape (n_rows, n_classes)."""
        if self.task == "regression":
            raise ValueError("A regression model has no class probabilities. Use predict.")
        return probabilities(self._scores(self.read_inputs(table)))

    def predict_table(self, table: pd.DataFrame | UserTable) -> pd.DataFrame:
        """The column "prediction", then "probability_CLASS" for each class or "prediction_sd"."""
        table = as_pandas(table)
        index = (table.cells if isinstance(table, UserTable) else table).index
        return self.outputs(self.read_inputs(table)).set_axis(index)

    def save(self, path: str | Path) -> None:
        """Write the model file. If that is interrupted, an earlier file stays whole."""
        document = {"format": FORMAT, "version": self.version} | asdict(self)
        text = json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
        if len(text.encode()) > MAX_MODEL_BYTES:
            raise ValueError(
                f"The model is larger than the limit of {MAX_MODEL_BYTES // 10**6} MB, and could "
                "not be opened again. Fit a smaller one."
            )
        write_atomically(path, text)

    def read_inputs(self, table: pd.DataFrame | UserTable) -> pd.DataFrame:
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
        """`predict_table` for what `read_inputs` returns."""
        scores = self._scores(inputs)
        outputs = pd.DataFrame({"prediction": self._decide(scores)}, index=inputs.index)
        if self.task == "regression":
            return outputs.assign(prediction_sd=self.noise)
        names = [f"probability_{label}" for label in self.classes]
        return outputs.join(pd.DataFrame(probabilities(scores), inputs.index, names))

    def _scores(self, inputs: pd.DataFrame) -> Array:
        scores = np.tile(np.array(self.intercept, dtype=float), (len(inputs), 1))
        self._add_to(scores, inputs)
        return scores

    def _decide(self, scores: Array) -> Array:
        if self.task == "regression":
            return scores[:, 0]
        return np.array(self.classes, dtype=object)[decisions(scores, self.threshold or 0.5)]


def _check_distinct(subject: str, names: Iterable[str]) -> None:
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise ValueError(f"{subject} repeat {quote(repeated)}")
