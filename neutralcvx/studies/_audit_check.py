"""Group probabilities checked against the true labels of the rows that have one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from neutralcvx._typing import Array, Table
from neutralcvx._validation import list_some
from neutralcvx.studies._audit_intervals import (
    Sample,
    eta_interval,
    group_means,
    rates_and_ratios,
    tail_probability,
)
from neutralcvx.studies._audit_report import Audit, tidy
from neutralcvx.viewpoints import DiscreteViewpoint, as_frame, encode_groups, match_groups

_N_BINS = 10


def match_labels(labels: Table, viewpoint: DiscreteViewpoint) -> tuple[DiscreteViewpoint, Array]:
    """Name the columns of probabilities, and find each row's true one; −1 if it is unknown."""
    frame = as_frame(labels)
    is_blank = frame.astype(str).apply(lambda column: column.str.strip()).isin(["", "nan"])
    is_known = ~(frame.isna() | is_blank).any(axis=1).to_numpy()
    if not is_known.any():
        raise ValueError("sensitive_features has no label in any row. Pass only sensitive_proba.")
    codes, found = encode_groups(frame[is_known])
    groups = viewpoint.groups
    if groups == list(range(len(groups))) and len(found) == len(groups):
        groups = found  # unnamed columns follow the sorted labels, as `predict_proba`'s do
    positions = match_groups(found, groups)
    if strangers := [label for label, one in zip(found, positions, strict=True) if one is None]:
        raise ValueError(
            f"sensitive_features has the labels {list_some(strangers)}, but the columns of "
            f"sensitive_proba are {list_some(groups)}. Name each column after its group's label."
        )
    columns = np.full(len(frame), -1)
    columns[is_known] = np.array(positions)[codes]
    return replace(viewpoint, groups=groups), columns


def add_check(report: Audit, sample: Sample, truth: Array, classes: list[Any] | None) -> Audit:
    """The report with what the labelled rows show. `truth` is one-hot, and all 0 if unknown."""
    rows = truth.any(axis=1)
    if not rows.any():
        return replace(report, caveats=[*report.caveats, "No labelled row has any weight."])
    modelled = Sample(*(values[rows] for values in vars(sample).values()))
    groups, truth = report.groups["group"].tolist(), truth[rows]
    table, caveats = _check_calibration(modelled, truth, groups, report.confidence)
    seen: Any = truth.any(axis=0)
    if not seen.all():
        caveats.append(f"No row is labelled {list_some(table['group'][~seen].tolist())}.")
    caveats.append(
        f"The {rows.sum():,} labelled rows speak for the others only if they are a random sample."
    )
    report = replace(report, viewpoint_check=table, caveats=report.caveats + caveats)
    return _compare(report, modelled, truth, classes)


def _check_calibration(
    sample: Sample, truth: Array, groups: list[Any], confidence: float
) -> tuple[pd.DataFrame, list[str]]:
    weight, total = sample.weight, sample.weight.sum()
    errors, aucs, chances = [], [], []
    for proba, is_member in zip(sample.membership.T, truth.T, strict=True):
        bins = np.minimum(proba * _N_BINS, _N_BINS - 1).astype(int)
        surplus = np.bincount(bins, weight * (is_member - proba))
        errors.append(np.abs(surplus).sum() / total)
        has_both = 0 < is_member.sum() < len(is_member)
        aucs.append(roc_auc_score(is_member, proba, sample_weight=weight) if has_both else np.nan)
        # One more row's worth of variance keeps a bin of tiny probabilities from a false alarm.
        variance = np.bincount(bins, sample.weight_squared * proba * (1 - proba))
        variance += (sample.weight_squared.sum() / total) ** 2
        chances.append(stats.chi2.sf((surplus**2 / variance).sum(), len(np.unique(bins))))
    table = tidy(
        None,
        groups,
        n_labelled=np.count_nonzero(truth, axis=0),
        true_share=weight @ truth / total,
        modelled_share=sample.sizes / total,
        calibration_error=np.array(errors),
        auc=np.array(aucs),
    )
    is_off = np.array(chances) < 2 * tail_probability(confidence, len(groups))
    caveat = (
        f"The probabilities of group {list_some(table['group'][is_off].tolist())} are not "
        "calibrated on the labelled rows, which biases every estimate that is weighted by them."
    )
    return table, [caveat] if is_off.any() else []


def _compare(report: Audit, modelled: Sample, truth: Array, classes: list[Any] | None) -> Audit:
    """Set the estimates against the true labels beside the weighted ones on the same rows."""
    seen: Any = truth.any(axis=0)
    groups = report.groups["group"][seen].tolist()
    true = replace(modelled, membership=truth[:, seen])
    with np.errstate(invalid="ignore"):  # a labelled group may have no probability at all
        weighted = (modelled.joint / modelled.sizes * modelled.weight.sum())[:, seen]
        if classes is not None:
            weighted /= modelled.joint.sum(axis=1, keepdims=True)
    if classes is None:
        mean, low, high = group_means(true, report.confidence)
        table = tidy(None, groups, true_mean=mean, low=low, high=high, modelled_mean=weighted)
        report = replace(report, mean_check=table)
    else:
        ratio, low, high = ratios = rates_and_ratios(true, report.confidence)[1]
        table = tidy(classes, groups, true_ratio=ratio, low=low, high=high, modelled_ratio=weighted)
        row = pd.DataFrame(
            [("eta_hat_labelled", *eta_interval(ratios))], columns=report.summary.columns
        )
        summary = pd.concat([report.summary, row], ignore_index=True)
        report = replace(report, summary=summary, ratio_check=table)
    is_outside = ((weighted < low - 1e-9) | (weighted > high + 1e-9)).any(axis=0)
    if not is_outside.any():
        return report
    contradicted = [group for group, outside in zip(groups, is_outside, strict=True) if outside]
    caveat = (
        f"The labelled rows contradict the weighted estimate for group {list_some(contradicted)}: "
        "it lies outside the interval from their true labels. Do not rely on it."
    )
    return replace(report, caveats=[caveat, *report.caveats])
