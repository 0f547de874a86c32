"""What `study_table` finds."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from neutralcvx import __version__
from neutralcvx.io import Predictor, as_json
from neutralcvx.tables._bounds import Level, achieved_etas
from neutralcvx.tables._cut import Baseline
from neutralcvx.tables._data import TableData
from neutralcvx.tables._design import FitArguments
from neutralcvx.tables._drivers import Drivers
from neutralcvx.tables._measure import Measurement, Yardstick, as_columns
from neutralcvx.tables._pooling import Pooling
from neutralcvx.tables._settings import Settings


@dataclass(frozen=True, kw_only=True)
class Measured:
    """A model with a `name`, as it does on the training rows and on any that were held out."""

    name: str
    training: Measurement
    held_out: Measurement | None

    @property
    def best_measurement(self) -> Measurement:
        """On held-out rows if there are any, else on the training rows."""
        return self.held_out or self.training

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return {
            "eta_hat": self.training.eta_hat.estimate,
            "training": self.training.to_dict(),
            "held_out": self.held_out and self.held_out.to_dict(),
        }


@dataclass(frozen=True, kw_only=True)
class InUse(Measured):
    """The model in use."""

    NAME: ClassVar = "in use"

    baseline: Baseline

    @classmethod
    def of(
        cls, baseline: Baseline, yardstick: Yardstick, data: TableData, held_out: TableData | None
    ) -> Self:
        """It, on the rows on which the alternatives are measured."""
        return cls(
            name=cls.NAME,
            baseline=baseline,
            training=yardstick.of_baseline(baseline, data),
            held_out=None if held_out is None else yardstick.of_baseline(baseline, held_out),
        )


@dataclass(frozen=True, kw_only=True)
class MeasuredFit(Measured):
    """One model, fitted on all training rows.

    Attributes
    ----------
    achieved_etas : dict of str to float
        Of each output that was bounded, on the training rows.
    guarantee : str or None
        What a fit with a confidence promises.
    remedies : dict
        If its cuts made it constant: values of "cuts" and "eta", each of which would not.
    """

    bound: Level
    achieved_etas: dict[str, float]
    status: str
    iterations: int
    certificate: Any
    guarantee: str | None
    remedies: dict[str, Any]
    model: Predictor

    @classmethod
    def of(cls, bound: Level, estimator: Any, design: FitArguments, **found: Any) -> Self:
        """What a fitted estimator reports, with the `model` and measurements that were `found`."""
        with design.in_table_terms():
            guarantee = estimator.guarantee_.message if hasattr(estimator, "guarantee_") else None
        return cls(
            name=bound.name,
            bound=bound,
            achieved_etas=achieved_etas(estimator),
            status=str(estimator.result_.status),
            iterations=estimator.result_.n_iter,
            certificate=getattr(estimator, "certificate_", None),
            guarantee=guarantee,
            remedies=estimator.result_.details.get("remedies", {}),
            **found,
        )

    @property
    def achieved_eta(self) -> float:
        """The largest η that was bounded."""
        return max(self.achieved_etas.values())

    def outcome(self) -> dict[str, Any]:
        """How the fit ended, as plain values."""
        names = ("lower_bound", "gap", "relative_gap", "is_global", "message")
        return {
            "eta": plain(self.bound.eta),
            "min_impact_ratio": self.bound.min_impact_ratio,
            "achieved_eta": self.achieved_eta,
            "achieved_etas": self.achieved_etas,
            "status": self.status,
            "iterations": self.iterations,
            "certificate": self.certificate
            and {name: plain(getattr(self.certificate, name)) for name in names},
            "guarantee": self.guarantee,
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return self.outcome() | super().to_dict()


@dataclass(frozen=True, kw_only=True)
class TableStudy:
    """Neutral models of one table, beside the unconstrained one and any that is in use.

    Attributes
    ----------
    held_out : TableData or None
        The rows of a second file, or of the folds if `n_folds_used` is not 0.
    options : dict
        The estimator's plain parameters, the folds and their seed.
    viewpoint_noise : dict of viewpoint to float
        Of the continuous viewpoints.
    chosen : MeasuredFit or None
        The model to keep.
    path : list of MeasuredFit
        All neutral models, the chosen one too, from the loosest bound to the tightest.
    pooling : Pooling or None
        Where tiny groups are what the chosen model, or else the first constant one, pays for.
    """

    data: TableData
    held_out: TableData | None
    n_folds_used: int
    settings: Settings
    options: dict[str, Any]
    viewpoint_noise: dict[str, float]
    in_use: InUse | None
    unconstrained: MeasuredFit
    chosen: MeasuredFit | None
    path: list[MeasuredFit]
    pooling: Pooling | None
    _drivers: dict[str, Drivers] = field(default_factory=dict, repr=False)

    @property
    def score_name(self) -> str:
        """Either "accuracy" or "rmse"."""
        return self.unconstrained.training.score_name

    @property
    def constrained(self) -> str:
        """What the bounds apply to, in words."""
        return self.settings.describe(self.data)

    @property
    def best_rows(self) -> TableData:
        """The rows of each model's `best_measurement`."""
        return self.data if self.held_out is None else self.held_out

    @property
    def is_selecting(self) -> bool:
        """Whether the study is of who is selected."""
        return self.unconstrained.training.selection is not None

    @property
    def candidates(self) -> list[MeasuredFit]:
        """All that were fitted, from the unconstrained one on."""
        return [self.unconstrained, *self.path]

    @property
    def models(self) -> list[Measured]:
        """The `candidates`, after any model in use."""
        return [*filter(None, [self.in_use]), *self.candidates]

    def model(self, candidate: MeasuredFit) -> Predictor:
        """A candidate's model, with a summary of the training rows and a record of its fit."""
        record = self._record()
        if candidate is self.unconstrained:
            for unused in ("eta", "min_impact_ratio", "min_ratio", "difference", "confidence"):
                record["settings"].pop(unused, None)
        model = candidate.model.with_summary(self.data.inputs.frame, self.data.weight)
        return replace(model, training=record | candidate.outcome())

    def drivers(self, candidate: MeasuredFit) -> Drivers:
        """What carries the disparity, without the bounds and in a candidate."""
        if candidate.name not in self._drivers:
            models = self.unconstrained.model, candidate.model
            self._drivers[candidate.name] = Drivers(self.data, *models)
        return self._drivers[candidate.name]

    def given_settings(self) -> dict[str, Any]:
        """The options that have a value, as plain values."""
        given = {name: value for name, value in asdict(self.settings).items() if value is not None}
        roles = self.data.roles
        values = self.options | given | {"weight": roles.weight}
        values["control_features"] = roles.control or None
        values["viewpoint_noise"] = self.viewpoint_noise or None
        return {name: plain(value) for name, value in values.items() if value is not None}

    def _record(self) -> dict[str, Any]:
        return {
            "neutralcvx": __version__,
            "file": self.data.table.name,
            "sha256": self.data.table.sha256,
            "n_rows": len(self.data),
            "viewpoints": [asdict(one) for one in self.data.roles.viewpoints],
            "settings": self.given_settings(),
            "constrained": self.constrained,
        }

    def trade_off(self) -> pd.DataFrame:
        """A row for each candidate. The unconstrained one's `eta` is NaN."""
        rows = []
        for one in self.candidates:
            row: dict[str, Any] = {
                "eta": one.bound.eta,
                "achieved_eta": one.achieved_eta,
                "status": one.status,
            }
            for prefix, measured in (("training", one.training), ("held_out", one.held_out)):
                if measured is not None:
                    row[f"{prefix}_{self.score_name}"] = measured.score
                    row |= as_columns(f"{prefix}_eta_hat", measured.eta_hat)
                    if (found := measured.probability_eta) is not None:
                        row |= as_columns(f"{prefix}_eta_of_probabilities", found)
                    if self.data.positive is not None:
                        row |= as_columns(f"{prefix}_impact_ratio", measured.impact_ratio)
                    if measured.cut_audits:
                        row |= as_columns(f"{prefix}_eta_hat_at_cuts", measured.worst[0])
                        row |= as_columns(f"{prefix}_impact_ratio_at_cuts", measured.worst[1])
                    if self.settings.difference is not None:
                        row[f"{prefix}_difference"] = measured.difference
            rows.append(row | {"model": one.name})
        return pd.DataFrame(rows).astype({"eta": float})

    def alternatives(self) -> pd.DataFrame:
        """A row for each model: whom it selects, by its `best_measurement`."""
        rows = []
        for one in self.models:
            if (found := (measured := one.best_measurement).selection) is not None:
                impact = measured.impact_ratio
                row = {"model": one.name, **as_columns("impact_ratio", impact)}
                row |= {"low": impact.low, "high": impact.high}
                rows.append(row | {"accuracy": measured.score, "auc": found.auc, **found.everybody})
        return pd.DataFrame(rows)

    def alternatives_by_group(self) -> pd.DataFrame:
        """A row for each model, viewpoint and group."""
        tables = {
            (one.name, viewpoint): table
            for one in self.models
            if (found := one.best_measurement.selection) is not None
            for viewpoint, table in found.groups.items()
        }
        return pd.concat(tables, names=["model", "viewpoint", "group"]).reset_index()

    def table(self) -> pd.DataFrame:
        """The `trade_off`, beside the `alternatives` if there are any."""
        if not self.is_selecting:
            return self.trade_off()
        return self.alternatives().merge(self.trade_off(), on="model", how="left")

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. The chosen model's are at the top level."""
        data, inputs = self.data, self.data.inputs
        found = self._record() | {
            "n_rows_read": len(data.table),
            "task": data.roles.task,
            "target": data.roles.target,
            "classes": data.classes,
            "positive": data.positive,
            "numeric": inputs.numeric,
            "categorical": inputs.categorical,
            "left_out": inputs.left_out,
            "filled": inputs.filled,
        }
        if self.held_out is not None and not self.n_folds_used:
            table = self.held_out.table
            found["holdout"] = {"file": table.name, "sha256": table.sha256}
        if self.chosen is not None:
            drivers = self.drivers(self.chosen)
            found |= self.chosen.to_dict()
            found |= {"drivers": records(drivers.gaps), "stand_ins": records(drivers.swaps)}
        found["unconstrained"] = self.unconstrained.to_dict()
        if self.chosen is None or len(self.path) > 1:
            found["path"] = [one.to_dict() for one in self.path]
        if self.in_use is not None:
            found["baseline"] = {"rule": str(self.in_use.baseline)} | self.in_use.to_dict()
        if self.is_selecting:
            found["alternatives"] = records(self.alternatives())
            found["alternatives_by_group"] = records(self.alternatives_by_group())
        return found


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A table's rows as plain values for JSON."""
    return json.loads(as_json(table))


def plain(value: Any) -> Any:
    """A value that JSON can hold: infinities become text."""
    value = value.item() if isinstance(value, np.generic) else value
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value
