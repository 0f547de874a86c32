"""An audit of a column of predictions in a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx import __version__
from neutralcvx._validation import check_choice, warn
from neutralcvx.io import UserTable, key, quote
from neutralcvx.metrics import KINDS
from neutralcvx.problems import MAX_CLASSES
from neutralcvx.studies import Audit, audit
from neutralcvx.tables._roles import (
    Declared,
    check_size,
    complete_rows,
    declare_viewpoints,
    find_label,
    is_unlabelled,
    read_outcome,
    read_probabilities,
    read_weights,
)
from neutralcvx.tables._settings import Settings
from neutralcvx.tables._study import plain
from neutralcvx.viewpoints import match_groups


@dataclass(frozen=True)
class TableAudit:
    """The audits of one column of predictions, by viewpoint, and the settings behind them."""

    table: UserTable
    settings: dict[str, Any]
    viewpoints: list[Declared]
    audits: dict[str, Audit]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON. `eta_hat` is the largest over the viewpoints."""
        etas = [one.summary["estimate"].iloc[0] for one in self.audits.values()]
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
    sensitive: Sequence[str] = (),
    sensitive_proba: Sequence[str] = (),
    sensitive_continuous: Sequence[str] = (),
    viewpoint_noise: Sequence[float] = (),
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
    viewpoints = declare_viewpoints(table, sensitive, sensitive_proba, sensitive_continuous)
    # Beside probabilities, labels are the truth that checks them, and may have gaps.
    truth = viewpoints.pop(0) if sensitive and sensitive_proba else None
    if target_noise is None and kind in (None, "continuous"):
        target_noise = _written_noise(table, columns[0])
    kind = kind or _only_possible_kind(table, columns, target, target_noise)
    check_choice("--kind", kind, KINDS)
    if len(columns) > 1 and kind != "probabilities":
        raise ValueError(f"--prediction names {len(columns)} columns, but --kind {kind} takes one.")

    labels = [name for one in viewpoints if one.kind == "groups" for name in one.columns]
    numbers = [name for one in viewpoints if one.kind != "groups" for name in one.columns]
    (labels if kind == "decisions" else numbers).extend(columns)
    (numbers if kind == "continuous" else labels).extend(filter(None, [target]))
    numbers.extend(filter(None, [weight]))
    table = complete_rows(table, labels=labels, numbers=numbers, drop=drop_incomplete)
    table, weights = read_weights(table, weight)

    options: dict[str, Any] = {"kind": kind, "target_noise": target_noise}
    options |= {"confidence": confidence, "weights_are_counts": weights_are_counts}
    predicted = _read_predictions(table, columns, kind, positive, target)
    noises = Settings(viewpoint_noise=viewpoint_noise).noise_by_name(viewpoints)
    audits = {}
    for one in viewpoints:
        values = one.read(table, categorical=categorical)
        if one.kind == "continuous" and one.name not in noises:
            noises[one.name] = _default_noise(one, values, weights)
        given = one.arguments(values, noises.get(one.name))
        if truth is not None and one.kind == "probabilities":
            given["sensitive_features"] = _true_groups(table, truth, list(values))
        audits[one.name] = audit(**predicted, **given, **options, sample_weight=weights)
    settings = {"prediction": ",".join(columns), "positive": predicted["pos_label"]} | options
    settings |= {"target": target, "weight": weight, "viewpoint_noise": noises}
    return TableAudit(table, {k: v for k, v in settings.items() if v}, viewpoints, audits)


def _written_noise(table: UserTable, prediction: str) -> float | None:
    """The standard deviation that `predict` writes beside a regression's predictions."""
    if f"{prediction}_sd" not in table.columns:
        return None
    found = np.unique(table.numbers(f"{prediction}_sd"))
    return float(found[0]) if len(found) == 1 and found[0] > 0 else None


def _only_possible_kind(
    table: UserTable, columns: list[str], target: str | None, target_noise: float | None
) -> str:
    """The kind of the predictions, where the other options or their values leave no doubt."""
    if len(columns) > 1:
        return "probabilities"
    if target_noise is not None:
        return "continuous"
    numbers, is_text = table.reading(columns[0])
    found = numbers[~np.isnan(numbers)]
    is_from_predict = f"probability_{table.cells[columns[0]].iloc[0]}" in table.columns
    is_whole = not (found % 1).any() and len(np.unique(found)) <= MAX_CLASSES
    if is_text.mean() > 0.5 or is_whole or is_from_predict:
        return "decisions"
    has_many_targets = target is not None and table.cells[target].nunique() > MAX_CLASSES
    if found.min() < 0 or found.max() > 1 or has_many_targets:
        return "continuous"
    raise ValueError(
        f"Column {columns[0]!r} holds fractions between 0 and 1. Say what they are: --kind "
        "probabilities for a class's probabilities, or --kind continuous for a regression."
    )


def _read_predictions(
    table: UserTable, columns: list[str], kind: str, positive: str | None, target: str | None
) -> dict[str, Any]:
    """`y_pred`, `y_true` and `pos_label`."""
    if kind == "continuous":
        y_true = None if target is None else table.numbers(target)
        return {"y_pred": table.numbers(columns[0]), "y_true": y_true, "pos_label": positive}
    y_pred: Any
    if kind == "probabilities":
        y_pred = read_probabilities(table, columns, "--prediction")
        classes = list(y_pred)
    else:
        y_pred = read_outcome(table, columns[0], "class")
        classes = list(y_pred.categories)
        check_size(f"Column {columns[0]!r}", len(classes), "classes", MAX_CLASSES, len(table))
    if positive is not None and len(classes) == 1:
        # Everybody got one decision, which need not be the positive one.
        positive = classes[0] if key(positive) == key(classes[0]) else positive
    elif positive is not None:
        positive = find_label(positive, classes)
    elif len(classes) == 2:
        positive = classes[1]
    return {"y_pred": y_pred, "pos_label": positive}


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


def _true_groups(table: UserTable, truth: Declared, groups: list[str]) -> pd.Series:
    """Each row's column of probabilities by its label, such as p_female for Female; or None."""
    is_known = ~np.any([is_unlabelled(table, name) for name in truth.columns], axis=0)
    if not is_known.any():
        raise ValueError(f"--sensitive {truth.name!r} has no label in any row. Leave it out.")
    labels = truth.read(table.take(is_known))
    positions = zip(labels.cat.categories, match_groups(labels.cat.categories, groups), strict=True)
    names = {label: None if one is None else groups[one] for label, one in positions}
    strangers = [label for label, group in names.items() if group is None]
    if len(strangers) == 1 and len(groups) == len(names):
        names[strangers[0]] = left = next(group for group in groups if group not in names.values())
        if left in table.columns:  # and so is not the complement of a single column
            warn(f"The label {strangers[0]!r} matches no column, and is taken to mean {left!r}.")
    elif strangers:
        raise ValueError(
            f"Cannot tell which of the columns {quote(groups)} belongs to each of the labels "
            f"{quote(names)}. Put each group's label in the name of its column."
        )
    found = pd.Series([None] * len(table), dtype=object)
    found[is_known] = labels.map(names).to_numpy()
    return found
