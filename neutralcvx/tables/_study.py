"""What `study_table` finds."""

from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from neutralcvx import __version__
from neutralcvx.io import TableModel
from neutralcvx.studies import Audit
from neutralcvx.tables._data import TableData
from neutralcvx.tables._roles import FLAGS, Declared
from neutralcvx.tables._settings import Settings


@dataclass(frozen=True)
class Measurement:
    """How one model does on some rows, against the viewpoints' own columns.

    Attributes
    ----------
    score : float
        The accuracy, or the root-mean-square error.
    probability_eta : dict of viewpoint to float
        η of the class probabilities; empty for regression.
    audits : dict of viewpoint to Audit
        Of the decisions, or of a regression's predictions.
    """

    n_rows: int
    score: float
    probability_eta: dict[str, float]
    audits: dict[str, Audit]

    def estimate(self, viewpoint: str, measure: str = "eta_hat") -> float:
        """One number of an audit's summary."""
        summary = self.audits[viewpoint].summary.set_index("measure")
        return float(summary["estimate"].get(measure, np.nan))

    @property
    def eta_hat(self) -> float:
        """η̂ against the viewpoint for which it is largest."""
        return max(map(self.estimate, self.audits))

    def to_dict(self, score_name: str) -> dict[str, Any]:
        """Plain values for JSON."""
        return {
            "n_rows": self.n_rows,
            score_name: self.score,
            "eta_hat": self.eta_hat,
            "eta_of_probabilities": max(self.probability_eta.values(), default=None),
            "audits": {name: audit.to_dict() for name, audit in self.audits.items()},
        }


@dataclass(frozen=True)
class Candidate:
    """One model, fitted on all rows.

    Attributes
    ----------
    eta : float or None
        The η that was asked for; None for the unconstrained model.
    achieved_eta : float
        Of whatever was constrained, on the training rows.
    """

    eta: float | None
    achieved_eta: float
    status: str
    iterations: int
    certificate: Any
    model: TableModel
    training: Measurement
    held_out: Measurement | None = None

    @classmethod
    def of(cls, estimator: Any, model: TableModel, training: Measurement) -> Self:
        """What a fitted estimator reports."""
        result, certificate = estimator.result_, getattr(estimator, "certificate_", None)
        achieved = max(float(estimator.eta_), 0.0)
        status = str(result.status)
        return cls(estimator.eta, achieved, status, result.n_iter, certificate, model, training)

    @property
    def best_measurement(self) -> Measurement:
        """On held-out rows if there are any, else on the training rows."""
        return self.held_out or self.training

    def outcome(self) -> dict[str, Any]:
        """How the fit ended, as plain values."""
        names = ("lower_bound", "gap", "relative_gap", "is_global", "message")
        return {
            "eta": self.eta,
            "achieved_eta": self.achieved_eta,
            "status": self.status,
            "iterations": self.iterations,
            "certificate": self.certificate
            and {name: plain(getattr(self.certificate, name)) for name in names},
        }


@dataclass(frozen=True, kw_only=True)
class TableStudy:
    """Neutral models of one table, beside the unconstrained one.

    Attributes
    ----------
    options : dict
        The estimator's plain parameters, the folds and their seed.
    viewpoint_noise : dict of viewpoint to float
        Of the continuous viewpoints.
    chosen : Candidate or None
        The model to keep.
    path : list of Candidate
        All neutral models, the chosen one too, from the largest η down.
    """

    data: TableData
    settings: Settings
    options: dict[str, Any]
    n_folds_used: int
    viewpoint_noise: dict[str, float]
    unconstrained: Candidate
    chosen: Candidate | None
    path: list[Candidate]

    @property
    def score_name(self) -> str:
        """Either "accuracy" or "rmse"."""
        return "accuracy" if self.data.classes else "rmse"

    @property
    def constrained(self) -> str:
        """What η bounds, in words."""
        return describe_constraint(self.data, self.settings)

    def model(self) -> TableModel:
        """The chosen model, with a record of its fit."""
        if self.chosen is None:
            raise ValueError("No η was chosen.")
        return replace(self.chosen.model, training=self._record() | self.chosen.outcome())

    def given_settings(self) -> dict[str, Any]:
        """The options that have a value, as plain values."""
        given = {name: value for name, value in asdict(self.settings).items() if value is not None}
        values = self.options | given | {"weight": self.data.weight_column}
        values["viewpoint_noise"] = self.viewpoint_noise or None
        return {name: plain(value) for name, value in values.items() if value is not None}

    def audit_options(self) -> list[str]:
        """The options with which `neutralcvx audit` measures the same rows in the same way."""
        data = self.data
        pairs = [(FLAGS[one.kind], ",".join(one.columns)) for one in data.viewpoints]
        pairs += [("--viewpoint-noise", repr(noise)) for noise in self.viewpoint_noise.values()]
        pairs += [("--categorical", name) for name in data.coded_groups]
        pairs += [("--missing", value) for value in data.table.missing]
        optional = {"--weight": data.weight_column, "--decimal": data.table.decimal}
        pairs += [(flag, value) for flag, value in optional.items() if value]
        dropping = ["--target", data.target, "--drop-incomplete"]
        return [*chain(*pairs), *(dropping if len(data.y) < data.n_rows_read else [])]

    def _record(self) -> dict[str, Any]:
        return {
            "neutralcvx": __version__,
            "file": self.data.table.name,
            "sha256": self.data.table.sha256,
            "n_rows": len(self.data.y),
            "viewpoints": [asdict(one) for one in self.data.viewpoints],
            "settings": self.given_settings(),
            "constrained": self.constrained,
        }

    def trade_off(self) -> pd.DataFrame:
        """A row for each model; the unconstrained one is first, and its `eta` is NaN."""
        rows = []
        for one in (self.unconstrained, *self.path):
            row = {"eta": one.eta, "achieved_eta": one.achieved_eta, "status": one.status}
            for prefix, measured in (("training", one.training), ("held_out", one.held_out)):
                if measured is not None:
                    row[f"{prefix}_{self.score_name}"] = measured.score
                    row[f"{prefix}_eta_hat"] = measured.eta_hat
            rows.append(row)
        return pd.DataFrame(rows).astype({"eta": float})

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. The chosen model's are at the top level."""

        def describe(one: Candidate) -> dict[str, Any]:
            return one.outcome() | {
                "eta_hat": one.training.eta_hat,
                "training": one.training.to_dict(self.score_name),
                "held_out": one.held_out and one.held_out.to_dict(self.score_name),
            }

        data, inputs = self.data, self.data.inputs
        found = self._record() | {
            "n_rows_read": data.n_rows_read,
            "task": data.task,
            "target": data.target,
            "classes": data.classes,
            "positive": data.positive,
            "numeric": inputs.numeric,
            "categorical": inputs.categorical,
            "left_out": inputs.left_out,
            "filled": inputs.filled,
        }
        found |= describe(self.chosen) if self.chosen else {}
        found["unconstrained"] = describe(self.unconstrained)
        if self.chosen is None or len(self.path) > 1:
            found["path"] = [describe(one) for one in self.path]
        return found


def describe_constraint(data: TableData, settings: Settings) -> str:
    """Such as "probabilities against a model of sex"."""
    outputs = (settings.constrain or "probabilities") if data.classes else "predictions"
    against = [
        f"a model of {one.name}" if settings.is_modelled(one) else against_columns(one)
        for one in data.viewpoints
    ]
    return f"{outputs} against {' and '.join(against)}"


def against_columns(viewpoint: Declared) -> str:
    """What to call a viewpoint's own columns."""
    is_given = viewpoint.kind == "probabilities"
    return "the given group probabilities" if is_given else f"observed {viewpoint.name}"


def plain(value: Any) -> Any:
    """A value that JSON can hold: infinities become text."""
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value
