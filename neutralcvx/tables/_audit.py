"""An audit of a column of predictions in a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx import __version__
from neutralcvx._ranking import Cuts
from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import check_choice, check_number, warn
from neutralcvx.io import UserTable, missing_positive, quote
from neutralcvx.metrics import KINDS
from neutralcvx.studies import Audit, audit
from neutralcvx.tables._cut import Cut
from neutralcvx.tables._predictions import (
    as_decisions,
    only_possible_kind,
    probabilities_by_class,
    read_predictions,
    written_noise,
)
from neutralcvx.tables._requirements import MET, judge, read_periods, read_requirements
from neutralcvx.tables._roles import (
    complete_rows,
    read_weights,
    take_rows,
)
from neutralcvx.tables._settings import noise_by_name
from neutralcvx.tables._study import plain, records
from neutralcvx.tables._viewpoints import Declared, Values, declare_viewpoints, read_groups
from neutralcvx.viewpoints import match_groups

_BY_ROW = (
    "y_pred",
    "y_true",
    "sensitive_features",
    "sensitive_proba",
    "label_proba",
    "sample_weight",
    "control_features",
)


@dataclass(frozen=True)
class TableAudit:
    """The audits of one column of predictions, by viewpoint, and the settings behind them.

    Attributes
    ----------
    measures : DataFrame
        viewpoint, period, n_rows, measure, estimate, low, high, required, verdict. The period is
        None for all rows together. It is empty without a requirement or periods.
    """

    table: UserTable
    settings: dict[str, Any]
    viewpoints: list[Declared]
    values: dict[str, Values]
    audits: dict[str, Audit]
    measures: pd.DataFrame

    @property
    def requirements(self) -> pd.DataFrame:
        """The `measures` that have a verdict."""
        return self.measures.dropna(subset="verdict")

    @property
    def meets_requirements(self) -> bool | None:
        """Whether all are shown to be met; None if there are none."""
        verdicts = self.requirements["verdict"]
        return bool((verdicts == MET).all()) if len(verdicts) else None

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. `eta_hat` is the largest over the viewpoints."""
        etas = [one.finding("eta_hat").estimate for one in self.audits.values()]
        return {
            "neutralcvx": __version__,
            "file": self.table.name,
            "sha256": self.table.sha256,
            "n_rows": len(self.table),
            "settings": self.settings,
            "eta_hat": None if np.isnan(etas).any() else plain(max(etas)),
            "meets_requirements": self.meets_requirements,
            "measures": records(self.measures),
            "audits": {name: one.to_dict() for name, one in self.audits.items()},
        }


def audit_table(
    table: UserTable,
    *,
    prediction: str,
    kind: str | None = None,
    positive: str | None = None,
    target: str | None = None,
    target_noise: float | None = None,
    threshold: float | None = None,
    top_share: float | None = None,
    lowest: bool = False,
    cuts: Cuts | None = None,
    sensitive: Sequence[str] = (),
    sensitive_proba: Sequence[str] = (),
    sensitive_continuous: Sequence[str] = (),
    label_proba: str | None = None,
    viewpoint_noise: Sequence[float] = (),
    pool_below: int | None = None,
    proxy_estimator: str = "both",
    reference_group: str | None = None,
    conditional_on: str | None = None,
    control_features: Sequence[str] = (),
    categorical: Sequence[str] = (),
    weight: str | None = None,
    weights_are_counts: bool = False,
    drop_incomplete: bool = False,
    confidence: float = 0.95,
    max_eta: float | None = None,
    min_impact_ratio: float | None = None,
    period: str | None = None,
) -> TableAudit:
    """Audit predictions against each viewpoint. The keywords are `neutralcvx audit`'s options."""
    requirements = read_requirements(max_eta, min_impact_ratio)
    period = None if period is None else table.find(period, option.period)
    columns = table.find_all([prediction], option.prediction)
    target = None if target is None else table.find(target, option.target)
    weight = None if weight is None else table.find(weight, option.weight)
    categorical = table.find_all(categorical, option.categorical)
    control = table.find_all(control_features, option.control_features)
    viewpoints = declare_viewpoints(
        table, sensitive, sensitive_proba, sensitive_continuous, label_proba
    )
    if is_cut := _check_cut(threshold, top_share, lowest, columns):
        kind = "decisions"
    if target_noise is None and kind in (None, "continuous"):
        target_noise = written_noise(table, columns[0])
    has_classes = positive is not None or columns[0] in categorical
    kind = kind or only_possible_kind(table, columns, target, target_noise, has_classes)
    check_choice("kind", kind, KINDS)
    if len(columns) > 1 and kind != "probabilities":
        raise ValueError(
            f"{option.prediction} names {len(columns)} columns, but {option.kind} {kind} takes one."
        )
    if min_impact_ratio is not None and kind == "probabilities" and cuts is None:
        raise ValueError(
            f"{option.min_impact_ratio} is a requirement on who is selected, and nearly equal "
            f"probabilities can select very unequally. Give {option.threshold}, "
            f"{option.top_share} or {option.cuts}."
        )
    if conditional_on is not None and target is None:
        raise ValueError(
            f"{option.conditional_on} needs the true outcomes: name them with {option.target}."
        )

    labels = [name for one in viewpoints if one.kind == "groups" for name in one.columns]
    numbers = [name for one in viewpoints if one.kind != "groups" for name in one.columns]
    (labels if kind == "decisions" and not is_cut else numbers).extend(columns)
    (numbers if kind == "continuous" else labels).extend(filter(None, [target]))
    numbers.extend(filter(None, [weight]))
    labels.extend(filter(None, [period]))
    table = complete_rows(table, labels=labels + control, numbers=numbers, drop=drop_incomplete)
    table, weights = read_weights(table, weight)

    cut = None
    if is_cut:
        scores, sign = table.numbers(columns[0]), -1 if lowest else 1
        cut = Cut(threshold or 0.0, sign)
        cut = Cut.at_share(scores, weights, top_share, sign) if top_share else cut
        predicted = as_decisions(table, cut.selects(scores), positive, target)
    elif kind == "probabilities" and target is not None and conditional_on is not None:
        predicted = probabilities_by_class(table, columns, positive, target)
    else:
        predicted = read_predictions(table, columns, kind, positive, target)
    if predicted["pos_label"] is None and kind != "continuous":
        classes = list(getattr(predicted["y_pred"], "categories", predicted["y_pred"]))
        if reference_group is not None:
            raise missing_positive(option.reference_group, classes)
        if min_impact_ratio is not None:
            raise missing_positive(option.min_impact_ratio, classes)
        if conditional_on == "positive":
            raise missing_positive(f"{option.conditional_on} positive", classes)
    if cuts is not None and kind == "probabilities":  # of whose last column they are quantiles
        order = sorted(predicted["y_pred"], key=lambda name: name == predicted["pos_label"])
        predicted["y_pred"] = predicted["y_pred"][order]
    options: dict[str, Any] = {"kind": kind, "target_noise": target_noise}
    options |= {"confidence": confidence, "weights_are_counts": weights_are_counts}
    options |= {"proxy_estimator": proxy_estimator, "conditional_on": conditional_on, "cuts": cuts}
    common: dict[str, Any] = predicted | options | {"sample_weight": weights}
    common["control_features"] = read_groups(table, control, categorical) if control else None

    if pool_below is not None:
        counts = weights if weights_are_counts else None
        viewpoints = [x.pooling(x.read(table, categorical), pool_below, counts) for x in viewpoints]
    values = {one.name: one.read(table, categorical) for one in viewpoints}
    noises = noise_by_name(viewpoints, viewpoint_noise)
    for one in viewpoints:
        if one.kind == "continuous" and one.name not in noises:
            noises[one.name] = _default_noise(one, values[one.name].features, weights)
    references = _references(reference_group, viewpoints, values)
    audits = {
        name: audit(
            **common,
            **one.keywords,
            viewpoint_noise=noises.get(name),
            reference_group=references.get(name),
        )
        for name, one in values.items()
    }

    def audit_rows(one: Declared, rows: Array) -> list[Audit]:
        given: dict[str, Any] = (
            common | values[one.name].keywords | {"viewpoint_noise": noises.get(one.name)}
        )
        given |= {name: take_rows(given[name], rows) for name in _BY_ROW}
        # The two estimates of a proxy alone have intervals only one at a time.
        is_both = one.is_proxy_alone and proxy_estimator == "both"
        estimators = ["weighted", "regression"] if is_both else [proxy_estimator]
        del given["proxy_estimator"]
        return [audit(**given, proxy_estimator=name) for name in estimators]

    measures = pd.DataFrame(columns=["viewpoint", "measure", "verdict"])
    if (period, max_eta, min_impact_ratio) != (None, None, None):
        periods: dict[Any, Array] = {None: np.arange(len(table))}
        periods |= read_periods(table, period) if period else {}
        if predicted["pos_label"] is None and kind != "continuous":
            del requirements["impact_ratio"]
        judged = {
            one.title: judge(partial(audit_rows, one), periods, audits[one.name], requirements)
            for one in viewpoints
        }
        measures = pd.concat(judged, names=["viewpoint"]).reset_index(0).reset_index(drop=True)
    settings = {"prediction": ",".join(columns), "positive": predicted["pos_label"]} | options
    settings |= {"selects": cut and str(cut), "target": target, "control_features": control}
    settings |= {"reference_group": reference_group, "weight": weight, "viewpoint_noise": noises}
    settings = {name: value for name, value in (settings | {"period": period}).items() if value}
    return TableAudit(table, settings, viewpoints, values, audits, measures)


def _check_cut(
    threshold: float | None, top_share: float | None, lowest: bool, columns: list[str]
) -> bool:
    """Whether scores are to be cut into decisions."""
    if threshold is None and top_share is None:
        if lowest:
            raise ValueError(f"{option.lowest} needs {option.threshold} or {option.top_share}.")
        return False
    if len(columns) > 1 or None not in (threshold, top_share):
        raise ValueError(
            f"Give one column of scores, and either {option.threshold} or {option.top_share}."
        )
    if top_share is None:
        check_number("threshold", threshold, low=-np.inf, ends="()")
    else:
        check_number("top_share", top_share, high=1, ends="()")
    return True


def _references(
    wanted: str | None, viewpoints: list[Declared], values: dict[str, Values]
) -> dict[str, str]:
    """The group that --reference-group names, in each viewpoint that has it."""
    if wanted is None:
        return {}
    groups = {
        x.name: list(values[x.name].sizes().index) for x in viewpoints if x.kind != "continuous"
    }
    found = {
        name: own[position]
        for name, own in groups.items()
        if (position := match_groups([wanted], own)[0]) is not None
    }
    if not found:
        known = quote((group for own in groups.values() for group in own), 10)
        raise ValueError(f"{option.reference_group} {wanted!r} is none of the groups, {known}.")
    return found


def _default_noise(viewpoint: Declared, values: pd.Series, weights: Any) -> float:
    """The noise of a viewpoint model that knows nothing: the standard deviation."""
    noise = float(np.sqrt(np.cov(values, aweights=weights, ddof=0)))
    if not noise > 0:
        raise ValueError(f"The viewpoint {viewpoint.name!r} is the same in every row.")
    warn(
        f"η̂ against {viewpoint.name!r} blurs it by its standard deviation, {noise:.4g}. To "
        f"compare with a fit, pass the {option.viewpoint_noise} that it printed."
    )
    return noise
