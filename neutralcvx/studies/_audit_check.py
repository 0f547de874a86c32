"""Group probabilities checked against the true labels of the rows that have one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from neutralcvx._intervals import Sample
from neutralcvx._typing import Array
from neutralcvx._validation import list_some
from neutralcvx.studies._audit_bases import Basis
from neutralcvx.studies._audit_intervals import eta_interval, tail_probability
from neutralcvx.studies._audit_report import Audit, tidy

_N_BINS = 10


def add_check(
    report: Audit, sample: Sample, codes: Array, classes: list[Any] | None, *, with_ratios: bool
) -> Audit:
    """The report with what the labelled rows show. `codes` are true groups, negative if unknown."""
    groups, modelled = report.groups["group"].tolist(), sample.take(codes >= 0)
    truth = np.eye(len(groups))[codes[codes >= 0]]
    table, caveats = _check_calibration(modelled, truth, groups, report.confidence)
    report = replace(report, viewpoint_check=table, caveats=report.caveats + caveats)
    return _compare(report, modelled, truth, classes) if with_ratios else report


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
    true = Basis(replace(modelled, membership=truth[:, seen]), groups)
    with np.errstate(invalid="ignore"):  # a labelled group may have no probability at all
        weighted = (modelled.joint / modelled.sizes * modelled.weight.sum())[:, seen]
        if classes is not None:
            weighted /= modelled.joint.sum(axis=1, keepdims=True)
    if classes is None:
        mean, low, high = true.means(report.confidence)
        table = tidy(None, groups, true_mean=mean, low=low, high=high, modelled_mean=weighted)
        report = replace(report, mean_check=table)
    else:
        ratio, low, high = ratios = true.rates_and_ratios(report.confidence)[1]
        table = tidy(classes, groups, true_ratio=ratio, low=low, high=high, modelled_ratio=weighted)
        row = pd.DataFrame([{"measure": "eta_hat_labelled"} | eta_interval(ratios)._asdict()])
        summary = pd.concat([report.summary, row], ignore_index=True)
        report = replace(report, summary=summary, ratio_check=table)
    is_outside = ((weighted < low - 1e-9) | (weighted > high + 1e-9)).any(axis=0)
    if not is_outside.any():
        return report
    contradicted = [group for group, outside in zip(groups, is_outside, strict=True) if outside]
    caveat = (
        f"The labelled rows contradict the weighted estimate for group {list_some(contradicted)}: "
        "it lies outside the interval from their true labels. Do not rely on the probabilities "
        "alone."
    )
    return replace(report, caveats=[caveat, *report.caveats])
