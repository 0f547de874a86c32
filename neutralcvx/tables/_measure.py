"""How one model does on some rows, against the viewpoints' own columns."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from neutralcvx._typing import Array
from neutralcvx.studies import Audit, Finding, audit, is_side_by_side
from neutralcvx.tables._cut import Baseline
from neutralcvx.tables._data import TableData
from neutralcvx.tables._settings import Settings

_FLAT = 0.999  # of the target's deviation


@dataclass(frozen=True)
class Selection:
    """Whom a model of two classes selects. A row is bad if its target is not the positive class.

    Attributes
    ----------
    auc : float
        NaN for mere decisions.
    everybody : Series
        size; selection_rate; bad_rate, among the selected; and beside a baseline swapped_in and
        swapped_out, the shares that only one of the two selects, with the bad_rate of each.
    groups : dict of viewpoint to DataFrame
        The same for each group, which is the index. A proxy alone adds selection_rate_weighted
        and selection_rate_regression.
    """

    auc: float
    everybody: pd.Series
    groups: dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Measurement:
    """The findings for one model on some rows.

    Attributes
    ----------
    error : float
        The share that is predicted wrongly, or the root-mean-square error.
    is_constant : bool
        Whether every row gets one class, or a regression is no better than a constant.
    audits : dict of viewpoint to Audit
        Of the decisions, or of a regression's predictions.
    probability_etas : dict of viewpoint to Finding
        η of the class probabilities; empty where there are none.
    cut_audits : dict of viewpoint to Audit
        Of the scores, if their cuts are measured.
    """

    n_rows: int
    score_name: str
    error: float
    is_constant: bool
    audits: dict[str, Audit]
    probability_etas: dict[str, Finding] = field(default_factory=dict)
    selection: Selection | None = None
    cut_audits: dict[str, Audit] = field(default_factory=dict)

    @property
    def score(self) -> float:
        """The accuracy, or the root-mean-square error."""
        return 1 - self.error if self.score_name == "accuracy" else self.error

    @property
    def eta_hat(self) -> Finding:
        """The largest η̂ of any viewpoint."""
        return Finding.worst([one.finding("eta_hat") for one in self.audits.values()], np.max)

    @property
    def probability_eta(self) -> Finding | None:
        """The largest η of the class probabilities, if there are any."""
        found = list(self.probability_etas.values())
        return Finding.worst(found, np.max) if found else None

    @property
    def impact_ratio(self) -> Finding:
        """The least impact ratio of any viewpoint, and the least of each limit."""
        return Finding.worst([one.finding("impact_ratio") for one in self.audits.values()], np.min)

    @property
    def eta_hat_at_cuts(self) -> Finding | None:
        """The largest η̂ of any viewpoint at any cut, if cuts are measured."""
        found = [one.finding("eta_hat_at_cuts") for one in self.cut_audits.values()]
        return Finding.worst(found, np.max) if found else None

    @property
    def impact_ratio_at_cuts(self) -> Finding | None:
        """The least impact ratio of any viewpoint at any cut, if cuts are measured."""
        found = [one.finding("impact_ratio_at_cuts") for one in self.cut_audits.values()]
        return Finding.worst(found, np.min) if found else None

    @property
    def worst(self) -> tuple[Finding, Finding]:
        """η̂ and the impact ratio of the decisions: at the worst cuts, if cuts are measured."""
        return self.eta_hat_at_cuts or self.eta_hat, self.impact_ratio_at_cuts or self.impact_ratio

    @property
    def difference(self) -> float:
        """The largest difference between two groups' rates of a decision; NaN for a regression."""
        tables = [one.rates for one in self.audits.values() if one.rates is not None]
        return max(map(_largest_difference, tables), default=np.nan)

    @property
    def selection_rate(self) -> float:
        """The share of everybody that is selected; NaN without a `selection`."""
        return self.selection.everybody["selection_rate"] if self.selection else np.nan

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        measures = {
            "eta_hat": self.eta_hat,
            "eta_of_probabilities": self.probability_eta,
            "impact_ratio": self.impact_ratio,
            "eta_hat_at_cuts": self.eta_hat_at_cuts,
            "impact_ratio_at_cuts": self.impact_ratio_at_cuts,
        }
        numbers = {"difference": self.difference}
        for name, found in measures.items():
            numbers |= {name: np.nan} if found is None else as_columns(name, found)
        return {
            "n_rows": self.n_rows,
            self.score_name: self.score,
            "is_constant": self.is_constant,
            **{name: None if np.isnan(value) else value for name, value in numbers.items()},
            "meets_four_fifths": self.impact_ratio.meets_four_fifths,
            "audits": {name: audit.to_dict() for name, audit in self.audits.items()},
        }


def _largest_difference(rates: pd.DataFrame) -> float:
    estimates = ["weighted", "regression"] if is_side_by_side(rates) else ["rate"]
    peers = rates.groupby([x for x in ("stratum", "prediction") if x in rates], sort=False)
    return float((peers[estimates].max() - peers[estimates].min()).max(axis=None))


def as_columns(name: str, found: Finding) -> dict[str, float]:
    """An estimate under its name, and those of a proxy alone as NAME_weighted, NAME_regression."""
    return {name: found.estimate} | {f"{name}_{x}": value for x, value in found.both.items()}


@dataclass(frozen=True)
class Yardstick:
    """Measures every model of a study in the same way.

    Attributes
    ----------
    noise : dict of viewpoint to float
        Of the continuous viewpoints.
    is_selecting : bool
        Whether to find each model's `Selection`.
    """

    settings: Settings
    noise: dict[str, float]
    baseline: Baseline | None
    is_selecting: bool

    def of_model(self, data: TableData, outputs: pd.DataFrame) -> Measurement:
        """Score and audit what `predict` would write for these rows."""
        if data.classes:
            chosen = pd.Index(data.classes).get_indexer(pd.Index(outputs["prediction"]))
            return self._of_classes(data, chosen, outputs.iloc[:, 1:].to_numpy())
        prediction, noise = outputs["prediction"].to_numpy(), outputs["prediction_sd"].iloc[0]
        error = np.sqrt(np.average((prediction - data.y) ** 2, weights=data.weight))
        options = {"target_noise": noise, "control_features": data.control}
        audits = self._audits(
            data, prediction, kind="continuous", cuts=self.settings.cuts, **options
        )
        is_flat = error >= _FLAT * np.sqrt(np.cov(data.y, aweights=data.weight, ddof=0))
        return Measurement(
            len(data), "rmse", float(error), bool(is_flat), audits, cut_audits=audits
        )

    def of_baseline(self, baseline: Baseline, data: TableData) -> Measurement:
        """The same for the model in use."""
        return self._of_classes(data, baseline.decide(data).astype(int))

    def _of_classes(
        self, data: TableData, chosen: Array, proba: Array | None = None
    ) -> Measurement:
        classes = np.array(data.classes, dtype=object)
        prediction = pd.Categorical.from_codes(chosen, pd.Index(data.classes))
        strata: dict[str, Any] = {"control_features": data.control}
        if self.settings.conditional_on is not None:
            strata |= {"conditional_on": self.settings.conditional_on, "y_true": classes[data.y]}
        is_constant = not np.ptp(chosen)
        is_known = is_constant or data.positive in prediction
        is_needed = is_known or self.settings.conditional_on == "positive"
        strata["pos_label"] = data.positive if is_needed else None
        audits, found, cuts = self._audits(data, prediction, **strata), {}, self.settings.cuts
        if proba is not None:
            table = pd.DataFrame(proba, columns=data.classes)
            found = self._audits(data, table, kind="probabilities", cuts=cuts, **strata)
        etas = {name: one.finding("eta_hat") for name, one in found.items()}
        error = float(np.average(chosen != data.y, weights=data.weight))
        selection = self._selection(data, chosen == 1, proba) if self.is_selecting else None
        parts = audits, etas, selection, found if cuts else {}
        return Measurement(len(data), "accuracy", error, is_constant, *parts)

    def _audits(self, data: TableData, predictions: Any, **options: Any) -> dict[str, Audit]:
        audits = {}
        for name, values in data.values.items():
            given: dict[str, Any] = values.keywords | options | {"sample_weight": data.weight}
            if values.proba is None and values.features.hasnans:
                # Without a proxy, only the labelled rows say anything about the groups.
                weight = values.features.notna().to_numpy() * (
                    1.0 if data.weight is None else data.weight
                )
                given["sensitive_features"] = values.features.ffill().bfill()
                given["sample_weight"] = weight
            if values.features is None and self.settings.proxy_estimator is not None:
                given["proxy_estimator"] = self.settings.proxy_estimator
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the caveats say the same
                audits[name] = audit(predictions, viewpoint_noise=self.noise.get(name), **given)
        return audits

    def _selection(self, data: TableData, is_selected: Array, proba: Array | None) -> Selection:
        merits = proba[:, 1] if proba is not None else self.baseline and self.baseline.merits(data)
        auc = np.nan
        if merits is not None and np.ptp(data.y):
            auc = float(roc_auc_score(data.y, merits, sample_weight=data.weight))
        was_selected = is_selected if self.baseline is None else self.baseline.decide(data)
        fate = 4 * is_selected + 2 * was_selected + (data.y == 0)
        sizes = np.bincount(fate, data.weight, 8)
        everybody = self._rates(pd.DataFrame([sizes / sizes.sum()]), sizes.sum()).iloc[0]
        groups, plain = {}, self._audits(data, is_selected.astype(int))
        for name, found in self._audits(data, fate).items():
            table = self._rates(_shares(found, 8), found.groups.set_index("group")["size"])
            # An estimate for true groups depends on the outcomes, and must match the other tables'.
            groups[name] = table.assign(selection_rate=_shares(plain[name], 2)[1])
            if "regression" in plain[name].summary:
                for estimator in ("weighted", "regression"):
                    rates = _shares(plain[name], 2, estimator)[1]
                    groups[name][f"selection_rate_{estimator}"] = rates
        return Selection(auc, everybody, groups)

    def _rates(self, shares: pd.DataFrame, size: Any) -> pd.DataFrame:
        """From the shares of each fate: 4 if selected, plus 2 if by the baseline, plus 1 if bad."""
        selected = shares[[4, 5, 6, 7]].sum(axis=1)
        found = {"size": size, "selection_rate": selected}
        found["bad_rate"] = (shares[5] + shares[7]) / selected
        for name, good in (("swapped_in", 4), ("swapped_out", 2)) if self.baseline else ():
            found[name] = shares[good] + shares[good + 1]
            found[f"{name}_bad_rate"] = shares[good + 1] / found[name]
        return pd.DataFrame(found)


def _shares(found: Audit, n_outcomes: int, column: str = "rate") -> pd.DataFrame:
    """Pr(outcome | group), with a row for each group."""
    rates = pd.DataFrame(found.rates).pivot(index="group", columns="prediction", values=column)
    return rates.reindex(found.groups["group"], columns=range(n_outcomes), fill_value=0.0)
