"""Group probabilities checked against the true labels of the rows that have one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from neutralcvx._intervals import tail_probability
from neutralcvx._typing import Array
from neutralcvx._validation import list_some
from neutralcvx.metrics import Rates
from neutralcvx.studies._audit_report import Audit, tidy
from neutralcvx.studies._audit_tables import group_means
from neutralcvx.viewpoints import Groups

_N_BINS = 10


def add_check(report: Audit, proxy: Groups, outcome: Array, classes: list[Any] | None) -> Audit:
    """Add to a report what the labelled rows show about the proxy."""
    proxy, outcome = proxy.take(proxy.is_labelled), outcome[proxy.is_labelled]
    truth = np.eye(len(proxy.groups))[proxy.codes]
    table, caveats = _check_calibration(proxy, truth, report.confidence)
    report = replace(report, viewpoint_check=table, caveats=report.caveats + caveats)
    return report if proxy.strata else _compare(report, proxy, truth, outcome, classes)


def _check_calibration(
    proxy: Groups, truth: Array, confidence: float
) -> tuple[pd.DataFrame, list[str]]:
    """The table `viewpoint_check`, and a caveat if a χ² test on the bins rejects calibration."""
    weight, total = proxy.weight, proxy.weight.sum()
    errors, aucs, chances = [], [], []
    for proba, is_member in zip(proxy.proba.T, truth.T, strict=True):
        bins = np.minimum(proba * _N_BINS, _N_BINS - 1).astype(int)
        surplus = np.bincount(bins, weight * (is_member - proba))
        errors.append(np.abs(surplus).sum() / total)
        has_both = 0 < is_member.sum() < len(is_member)
        aucs.append(roc_auc_score(is_member, proba, sample_weight=weight) if has_both else np.nan)
        # One more row's worth of variance keeps a bin of tiny probabilities from a false alarm.
        variance = np.bincount(bins, proxy.weight_squared * proba * (1 - proba))
        variance += (proxy.weight_squared.sum() / total) ** 2
        chances.append(stats.chi2.sf((surplus**2 / variance).sum(), len(np.unique(bins))))
    table = tidy(
        {"group": proxy.groups},
        n_labelled=proxy.n_labelled.round().astype(int),
        true_share=weight @ truth / total,
        modelled_share=proxy.sizes / total,
        calibration_error=np.array(errors),
        auc=np.array(aucs),
    )
    is_off = np.array(chances) < 2 * tail_probability(confidence, len(proxy.groups))
    caveat = (
        f"The probabilities of group {list_some(table['group'][is_off].tolist())} are not "
        "calibrated on the labelled rows, which biases every estimate that is weighted by them."
    )
    return table, [caveat] if is_off.any() else []


def _compare(
    report: Audit, proxy: Groups, truth: Array, outcome: Array, classes: list[Any] | None
) -> Audit:
    """Set the estimates against the true labels beside the weighted ones on the same rows."""
    seen = np.unique(proxy.codes)
    groups = [proxy.groups[v] for v in seen]
    true = replace(proxy, proba=truth[:, seen], groups=groups, method="observed", codes=None)
    if classes is None:
        mean, low, high = group_means(outcome[:, 0], true, report.confidence)
        with np.errstate(invalid="ignore"):  # a labelled group may have no probability at all
            weighted = group_means(outcome[:, 0], proxy, report.confidence).estimate[seen]
        table = tidy({"group": groups}, true_mean=mean, low=low, high=high, modelled_mean=weighted)
        report = replace(report, mean_check=table)
    else:
        found = Rates.of(outcome, classes, true, report.confidence)
        ratio, low, high = found.ratios
        weighted = Rates.of(outcome, classes, proxy).ratios.estimate[..., seen]
        axes: dict[str, Any] = {"prediction": classes, "group": groups}
        table = tidy(axes, true_ratio=ratio, low=low, high=high, modelled_ratio=weighted)
        row = pd.DataFrame([{"measure": "eta_hat_labelled"} | found.eta_hat()._asdict()])
        summary = pd.concat([report.summary, row], ignore_index=True)
        report = replace(report, summary=summary, ratio_check=table)
    is_outside = np.ravel((weighted < low - 1e-9) | (weighted > high + 1e-9))
    outside = table["group"][is_outside].tolist()
    if not (contradicted := [group for group in groups if group in outside]):
        return report
    caveat = (
        f"The labelled rows contradict the weighted estimate for group {list_some(contradicted)}: "
        "it lies outside the interval from their true labels. Do not rely on the probabilities "
        "alone."
    )
    return replace(report, caveats=[caveat, *report.caveats])
