"""An audit of a column of predictions in a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx import __version__
from neutralcvx._ranking import Cuts
from neutralcvx._validation import check_choice, check_number, warn
from neutralcvx.io import UserTable, quote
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
from neutralcvx.tables._roles import (
    complete_rows,
    missing_positive,
    read_weights,
)
from neutralcvx.tables._settings import noise_by_name
from neutralcvx.tables._study import plain
from neutralcvx.tables._viewpoints import Declared, Values, declare_viewpoints, read_groups
from neutralcvx.viewpoints import match_groups


@dataclass(frozen=True)
class TableAudit:
    """The audits of one column of predictions, by viewpoint, and the settings behind them."""

    table: UserTable
    settings: dict[str, Any]
    viewpoints: list[Declared]
    values: dict[str, Values]
    audits: dict[str, Audit]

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
) -> TableAudit:
    """Audit predictions against each viewpoint. The keywords are `neutralcvx audit`'s options."""
    columns = table.find_all([prediction], "--prediction")
    target = None if target is None else table.find(target, "--target")
    weight = None if weight is None else table.find(weight, "--weight")
    categorical = table.find_all(categorical, "--categorical")
    control = table.find_all(control_features, "--control-features")
    viewpoints = declare_viewpoints(table, sensitive, sensitive_proba, sensitive_continuous)
    if is_cut := _check_cut(threshold, top_share, lowest, columns):
        kind = "decisions"
    if target_noise is None and kind in (None, "continuous"):
        target_noise = written_noise(table, columns[0])
    has_classes = positive is not None or columns[0] in categorical
    kind = kind or only_possible_kind(table, columns, target, target_noise, has_classes)
    check_choice("--kind", kind, KINDS)
    if len(columns) > 1 and kind != "probabilities":
        raise ValueError(f"--prediction names {len(columns)} columns, but --kind {kind} takes one.")
    if conditional_on is not None and target is None:
        raise ValueError("--conditional-on needs the true outcomes: name them with --target.")

    labels = [name for one in viewpoints if one.kind == "groups" for name in one.columns]
    numbers = [name for one in viewpoints if one.kind != "groups" for name in one.columns]
    (labels if kind == "decisions" and not is_cut else numbers).extend(columns)
    (numbers if kind == "continuous" else labels).extend(filter(None, [target]))
    numbers.extend(filter(None, [weight]))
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
            raise missing_positive("--reference-group", classes)
        if conditional_on == "positive":
            raise missing_positive("--conditional-on positive", classes)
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
    settings = {"prediction": ",".join(columns), "positive": predicted["pos_label"]} | options
    settings |= {"selects": cut and str(cut), "target": target, "control_features": control}
    settings |= {"reference_group": reference_group, "weight": weight, "viewpoint_noise": noises}
    settings = {name: value for name, value in settings.items() if value}
    return TableAudit(table, settings, viewpoints, values, audits)


def _check_cut(
    threshold: float | None, top_share: float | None, lowest: bool, columns: list[str]
) -> bool:
    """Whether scores are to be cut into decisions."""
    if threshold is None and top_share is None:
        if lowest:
            raise ValueError("--lowest needs --threshold or --top-share.")
        return False
    if len(columns) > 1 or None not in (threshold, top_share):
        raise ValueError("Give one column of scores, and either --threshold or --top-share.")
    if top_share is None:
        check_number("--threshold", threshold, low=-np.inf, ends="()")
    else:
        check_number("--top-share", top_share, high=1, ends="()")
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
        raise ValueError(f"--reference-group {wanted!r} is none of the groups, {known}.")
    return found


def _default_noise(viewpoint: Declared, values: pd.Series, weights: Any) -> float:
    """The noise of a viewpoint model that knows nothing: the standard deviation."""
    noise = float(np.sqrt(np.cov(values, aweights=weights, ddof=0)))
    if not noise > 0:
        raise ValueError(f"The viewpoint {viewpoint.name!r} is the same in every row.")
    warn(
        f"η̂ against {viewpoint.name!r} blurs it by its standard deviation, {noise:.4g}. To compare "
        "with a fit, pass the --viewpoint-noise that it printed."
    )
    return noise
