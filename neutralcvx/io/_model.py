"""The model file: a linear model on a table's own columns, as JSON. See docs/model-file.md."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from neutralcvx._scores import decisions, probabilities
from neutralcvx._typing import Array
from neutralcvx._validation import as_pandas, warn
from neutralcvx.io._cells import count, key, quote
from neutralcvx.io._table import UserTable
from neutralcvx.io._write import write_atomically

FORMAT = "neutralcvx-model"
VERSION = 1
MAX_MODEL_BYTES = 10**8


@dataclass(frozen=True, kw_only=True)
class NumberInput:
    """A column of numbers. It adds value × `coef` to the scores, with `fill` for a missing cell."""

    name: str
    type: Literal["number"] = "number"
    fill: FiniteFloat
    coef: list[FiniteFloat]

    def terms(self) -> dict[str | None, list[float]]:
        """The coefficients, under the level None."""
        return {None: self.coef}

    def scores(self, numbers: Any) -> Array:
        """What each row adds, of shape (n_rows, n_scores)."""
        return np.outer(np.where(np.isnan(numbers), self.fill, numbers), self.coef)


@dataclass(frozen=True, kw_only=True)
class CategoryInput:
    """A column of labels. Each of `levels` adds its coefficients, and any other label `other`."""

    name: str
    type: Literal["category"] = "category"
    levels: dict[str, list[FiniteFloat]]
    other: list[FiniteFloat]

    def terms(self) -> dict[str | None, list[float]]:
        """The coefficients by level."""
        return dict(self.levels.items())

    def positions(self, labels: Any) -> Array:
        """Each row's position in `levels`, or −1."""
        known = {key(level): position for position, level in enumerate(self.levels)}
        return np.array([known.get(key(label), -1) for label in labels.categories])[labels.codes]

    def scores(self, labels: Any) -> Array:
        """What each row adds, of shape (n_rows, n_scores)."""
        return np.array([*self.levels.values(), self.other])[self.positions(labels)]


@dataclass(frozen=True, kw_only=True)
class TableModel:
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
    inputs : list of NumberInput and CategoryInput
    training : dict
        A record of the fit. Predictions never depend on it.
    """

    task: Literal["classification", "regression"]
    target: str
    classes: list[str]
    threshold: Annotated[float, Field(gt=0, lt=1)] | None
    noise: Annotated[FiniteFloat, Field(ge=0)] | None
    missing: list[str]
    intercept: list[FiniteFloat]
    inputs: list[Annotated[NumberInput | CategoryInput, Field(discriminator="type")]] = field(
        repr=False
    )
    training: dict[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        n_classes = len(self.classes)
        if n_classes == 1 or (n_classes == 0) != (self.task == "regression"):
            raise ValueError(f"{self.task} cannot have {n_classes} classes")
        if (self.threshold is None) == (n_classes == 2):
            raise ValueError("a model has a threshold if and only if it has two classes")
        if (self.noise is None) == (self.task == "regression"):
            raise ValueError("a model has a noise if and only if it is a regression")
        rows = [self.intercept, *(coef for one in self.inputs for coef in one.terms().values())]
        rows += [one.other for one in self.inputs if isinstance(one, CategoryInput)]
        if any(len(row) != len(self._score_names) for row in rows):
            raise ValueError(f"every list of coefficients must have {len(self._score_names)}")

    @property
    def _score_names(self) -> list[str]:
        return self.classes if len(self.classes) > 2 else self.classes[1:] or [self.target]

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

    def predict(self, table: pd.DataFrame | UserTable) -> Array:
        """The class of each row, as text, or its predicted number; shape (n_rows,)."""
        return _decide(self, _scores(self, self._read(table)))

    def predict_proba(self, table: pd.DataFrame | UserTable) -> Array:
        """Probabilities in the order of `classes`, of shape (n_rows, n_classes)."""
        if self.task == "regression":
            raise ValueError("A regression model has no class probabilities. Use predict.")
        return probabilities(_scores(self, self._read(table)))

    def predict_table(self, table: pd.DataFrame | UserTable) -> pd.DataFrame:
        """The column "prediction", then "probability_CLASS" for each class or "prediction_sd"."""
        table = as_pandas(table)
        index = (table.cells if isinstance(table, UserTable) else table).index
        return outputs_of(self, self._read(table)).set_axis(index)

    def save(self, path: str | Path) -> None:
        """Write the model file. If that is interrupted, an earlier file stays whole."""
        document = {"format": FORMAT, "version": VERSION} | asdict(self)
        write_atomically(
            path, json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
        )

    def _read(self, table: pd.DataFrame | UserTable) -> pd.DataFrame:
        """The inputs, as numbers and categories."""
        if not isinstance(table, UserTable):
            table = UserTable(as_pandas(table).rename(columns=str))
        table = replace(table, missing=(*table.missing, *self.missing))
        columns: dict[str, Any] = {}
        filled, unknown = {}, []
        for one in self.inputs:
            name = table.find(one.name, "an input of the model")
            if isinstance(one, NumberInput):
                columns[one.name] = table.numbers(name)
                filled[name] = int(np.isnan(columns[one.name]).sum())
                continue
            labels = columns[one.name] = table.labels(name)
            if (is_new := one.positions(labels) < 0).any():
                examples = quote(labels[is_new].unique(), 3)
                unknown.append(f"{name!r} in {count(int(is_new.sum()), 'row')} ({examples})")
        if n_filled := sum(filled.values()):
            names = quote(name for name, n_cells in filled.items() if n_cells)
            warn(f"Filled {count(n_filled, 'missing cell')} with the training mean, in {names}.")
        if unknown:
            warn(
                "Categories that were unseen or too rare when the model was fitted add nothing "
                f"to the score: {'; '.join(unknown)}."
            )
        return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))


def _scores(model: TableModel, inputs: pd.DataFrame) -> Array:
    scores = np.tile(np.array(model.intercept, dtype=float), (len(inputs), 1))
    for one in model.inputs:
        scores += one.scores(inputs[one.name].values)
    return scores


def _decide(model: TableModel, scores: Array) -> Array:
    if model.task == "regression":
        return scores[:, 0]
    return np.array(model.classes, dtype=object)[decisions(scores, model.threshold or 0.5)]


def outputs_of(model: TableModel, inputs: pd.DataFrame) -> pd.DataFrame:
    """`predict_table` for inputs that have been read as numbers and categories already."""
    scores = _scores(model, inputs)
    outputs = pd.DataFrame({"prediction": _decide(model, scores)}, index=inputs.index)
    if model.task == "regression":
        return outputs.assign(prediction_sd=model.noise)
    names = [f"probability_{label}" for label in model.classes]
    return outputs.join(pd.DataFrame(probabilities(scores), inputs.index, names))


def load_model(path: str | Path) -> TableModel:
    """Open a model file. It is plain JSON, so opening it runs no code.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, or is of a later version than this release reads.
    """
    path = Path(path)
    remedy = "Restore it from a copy, or write it again with `neutralcvx fit`."
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ValueError(f"{path} is no model file: those are under {MAX_MODEL_BYTES // 10**6} MB.")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not a model file, or is cut short: it is not valid JSON ({error}). {remedy}"
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'{path} is not a model file: it lacks "format": "{FORMAT}".')
    if document.get("version") != VERSION:
        raise ValueError(
            f"{path} is a model file of version {document.get('version')!r}, and this release "
            f"reads version {VERSION}. If it comes from a newer release, upgrade neutralcvx."
        )
    try:
        return TypeAdapter(TableModel).validate_json(json.dumps(document), strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "model"
        raise ValueError(f"{path} is damaged at {place}: {fault['msg']}. {remedy}") from error
