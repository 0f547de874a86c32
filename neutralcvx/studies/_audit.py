"""An audit of anybody's predictions: estimates, intervals, and what they do not show."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._typing import Array, Table
from neutralcvx._validation import (
    check_finite,
    check_number,
    check_weights,
    list_some,
)
from neutralcvx.metrics import (
    check_kind,
    class_proba,
    continuous_values,
    eta_hat,
    row_shares,
    selected_shares,
)
from neutralcvx.studies._audit_check import add_check, match_labels
from neutralcvx.studies._audit_intervals import (
    Interval,
    Sample,
    eta_interval,
    group_means,
    impact_interval,
    prejudice_interval,
    rates_and_ratios,
)
from neutralcvx.studies._audit_report import Audit, tidy
from neutralcvx.viewpoints import DiscreteViewpoint, given_groups, screen_groups

_SMALL_GROUP = 30
_UNDEFINED = Interval(np.nan, np.nan, np.nan)

_SCOPE = (
    "These numbers measure how far the predictions depend on this viewpoint, and nothing else. "
    "The intervals allow only for the sampling of independent rows that the model has not seen."
)
_WEIGHTED = (
    "Rows are weighted by group probabilities. That can understate the disparity of a model that "
    "saw more than the viewpoint model did, and the intervals do not allow for it."
)
_PROBABILITIES = (
    "These are probabilities. The decisions taken from them can depend on the viewpoint far more, "
    "so audit those too."
)
_NO_INTERVAL = "η̂ has no interval where the predictions or the viewpoint are continuous."
_QUARTILES = (
    "η̂ uses the exact values of the viewpoint. Everything else cuts it at its quartiles, so the "
    "ratio table need not match η̂."
)


def audit(
    y_pred: Table,
    *,
    sensitive_features: Table = None,
    sensitive_proba: Table = None,
    sample_weight: Table = None,
    kind: str = "decisions",
    pos_label: Any = None,
    confidence: float = 0.95,
    y_true: Table = None,
    target_noise: float | None = None,
    viewpoint_noise: float | None = None,
    weights_are_counts: bool = False,
) -> Audit:
    """Measure how far predictions depend on a viewpoint, with confidence intervals.

    Parameters
    ----------
    y_pred : array of shape (n_rows,) or (n_rows, n_classes)
    sensitive_features : array of shape (n_rows,) or (n_rows, n_columns), optional
        Group labels; several columns mean their intersections. Beside `sensitive_proba` they are
        the true labels, missing where unknown, against which the probabilities are checked.
    sensitive_proba : array of shape (n_rows, n_groups), optional
        Group probabilities g(v | x). A DataFrame's columns name the groups.
    sample_weight : array of shape (n_rows,), optional
    kind : {"decisions", "probabilities", "continuous"}
        What `y_pred` holds. One column of probabilities is that of the second of two classes.
    pos_label : label, optional
        The prediction that means selected, for the impact ratio; by default the later of two.
    confidence : float
    y_true : array of shape (n_rows,), optional
        It names the classes, and gives the noise of continuous predictions.
    target_noise, viewpoint_noise : float, optional
        As in `eta_hat`. `viewpoint_noise` declares `sensitive_features` continuous.
    weights_are_counts : bool
        Whether a row of weight 3 is three observations, as in a table of counts. By default it is
        one, as in a survey. Only the intervals and effective sizes depend on this.

    Returns
    -------
    Audit
        Tidy tables, `caveats`, and `to_dict()` for JSON.

    Examples
    --------
    >>> report = audit([1, 0, 1, 0], sensitive_features=list("aabb"),
    ...                sample_weight=[90, 810, 5, 95], weights_are_counts=True)
    >>> report.summary["estimate"].round(3).tolist()
    [0.053, 0.005, 0.5]
    """
    check_kind(kind, target_noise)
    confidence = check_number("confidence", confidence, high=1, ends="()")
    if pos_label is not None and kind == "continuous":
        raise ValueError('pos_label does not apply to kind="continuous".')
    n_rows = len(row_shares(y_true, y_pred, sensitive_features, sensitive_proba, sample_weight))
    weight = check_weights(sample_weight, n_rows)
    counts = weight if weights_are_counts else np.sign(weight)  # of observations
    viewpoint, truth, against = _read_viewpoint(
        sensitive_features, sensitive_proba, viewpoint_noise, weight, counts
    )
    if kind == "continuous":
        outcome, classes = check_finite("y_pred", y_pred)[:, None], None
    else:
        outcome, classes = class_proba(y_true, y_pred, kind)
    kept = weight > 0
    squared = weight if weights_are_counts else weight**2
    sample = Sample(outcome[kept], viewpoint.proba[kept], weight[kept], squared[kept])

    subject = f"{'continuous predictions' if classes is None else kind} against {against}"
    report = _describe_groups(subject, sample, viewpoint.groups, confidence)
    if classes is None:
        mean, low, high = group_means(sample, confidence)
        report = replace(report, means=tidy(None, viewpoint.groups, mean=mean, low=low, high=high))
    else:
        report = _add_ratios(report, sample, classes, pos_label)
    if classes is None or viewpoint_noise is not None:
        report = _with_continuous_eta(
            report,
            y_true,
            y_pred,
            sensitive_features=sensitive_features if sensitive_proba is None else None,
            sensitive_proba=sensitive_proba,
            sample_weight=weight,
            kind=kind,
            target_noise=target_noise,
            viewpoint_noise=viewpoint_noise,
        )
    applies = {_WEIGHTED: sensitive_proba is not None, _PROBABILITIES: kind == "probabilities"}
    report = _noting(report, *filter(applies.get, applies))
    if truth is not None:
        report = add_check(report, sample, truth[kept], classes)
    return _noting(report, _SCOPE)


def _noting(report: Audit, *caveats: str) -> Audit:
    return replace(report, caveats=[*report.caveats, *caveats])


def _read_viewpoint(
    features: Table, proba: Table, noise: float | None, weight: Array, counts: Array
) -> tuple[DiscreteViewpoint, Array | None, str]:
    """The groups, the one-hot true labels that check them if there are any, and a description."""
    if noise is not None:
        values = continuous_values(features, proba)
        return _quartiles(values, weight), None, "a continuous viewpoint"
    if features is None or proba is None:
        viewpoint, columns = given_groups(features, proba, is_sparse=True), None
    else:
        viewpoint, columns = match_labels(features, DiscreteViewpoint.from_proba(proba))
    groups, present = viewpoint.groups, counts > 0
    viewpoint = screen_groups(viewpoint, weight, counts)
    kept = [groups.index(group) for group in viewpoint.groups]
    against = "group labels" if proba is None else "group probabilities"
    if columns is None:
        return viewpoint, None, against
    if impossible := [groups[column] for column in np.setdiff1d(columns[present], [-1, *kept])]:
        raise ValueError(
            f"Some rows are labelled {list_some(impossible)}, but sensitive_proba is 0 for that "
            "group in every row. Check that its columns are named after the right groups."
        )
    return viewpoint, (columns[:, None] == kept).astype(float), against


def _quartiles(values: Array, weight: Array) -> DiscreteViewpoint:
    """Up to four groups of about equal weight, each named after its range."""
    cuts = np.quantile(values, [0.25, 0.5, 0.75], weights=weight, method="inverted_cdf")
    quartile = np.searchsorted(cuts, values)
    ranges = pd.Series(values[weight > 0]).groupby(quartile[weight > 0]).agg(["min", "max"])
    names = [f"{low:g} to {high:g}" for low, high in ranges.to_numpy()]
    return DiscreteViewpoint((quartile[:, None] == ranges.index.to_numpy()).astype(float), names)


def _describe_groups(subject: str, sample: Sample, groups: list[Any], confidence: float) -> Audit:
    sizes, effective = sample.sizes, sample.effective_sizes
    table = tidy(None, groups, size=sizes, share=sizes / sizes.sum(), effective_size=effective)
    report = Audit(subject, len(sample.weight), confidence, _summary(), table)
    if np.ptp(sample.extremes, axis=0).max() < 1e-9:
        report = _noting(report, "The viewpoint is the same in every row, so nothing is measured.")
    if small := table["group"][effective < _SMALL_GROUP].tolist():
        report = _noting(
            report,
            f"Group {list_some(small)} has an effective size under {_SMALL_GROUP}, so its "
            "estimates are rough, and they can decide η̂.",
        )
    n_people = sample.weight.sum() ** 2 / sample.weight_squared.sum()
    if specks := table["group"][(table["share"] * n_people < 0.5) & (effective > 2)].tolist():
        caveat = "adds up to less than one row, whatever its effective size, and can decide η̂."
        report = _noting(report, f"Group {list_some(specks)} {caveat}")
    return report


def _summary(**measures: Interval) -> pd.DataFrame:
    rows = [(name, *map(float, interval)) for name, interval in measures.items()]
    return pd.DataFrame(rows, columns=["measure", *Interval._fields])


def _add_ratios(report: Audit, sample: Sample, classes: list[Any], pos_label: Any) -> Audit:
    groups, joint = report.groups["group"].tolist(), sample.joint
    rates, ratios = rates_and_ratios(sample, report.confidence)
    eta = eta_interval(ratios)
    caveats = []
    if np.count_nonzero(joint.sum(axis=1)) == 1:
        eta = _UNDEFINED._replace(estimate=eta.estimate)
        caveats.append("Everybody gets the same prediction, so η̂ is 0 and has no interval.")
    impact, remarks = _impact(ratios, joint, classes, groups, pos_label)
    return replace(
        _noting(report, *caveats, *remarks),
        summary=_summary(eta_hat=eta, npi=prejudice_interval(ratios, joint), impact_ratio=impact),
        rates=tidy(classes, groups, rate=rates.estimate, low=rates.low, high=rates.high),
        ratios=tidy(classes, groups, ratio=ratios.estimate, low=ratios.low, high=ratios.high),
    )


def _impact(
    ratios: Interval, joint: Array, classes: list[Any], groups: list[Any], pos_label: Any
) -> tuple[Interval, list[str]]:
    """The impact ratio, and the caveats that go with it."""
    try:
        selected = selected_shares(pd.DataFrame(joint, index=classes), pos_label)
    except ValueError:
        if pos_label is not None:
            raise
        return _UNDEFINED, ["There is no impact ratio until pos_label says what means selected."]
    if not selected.any():
        return _UNDEFINED, ["Nobody is selected, so the impact ratio is undefined."]
    position = len(classes) - 1 if pos_label is None else classes.index(pos_label)
    caveats = [f"The impact ratio takes the prediction {classes[position]!r} to mean selected."]
    if never := [group for group, share in zip(groups, selected, strict=True) if share == 0]:
        caveats.insert(
            0,
            f"Nobody in group {list_some(never)} is selected. η̂ measures only "
            "over-representation, so it can be small all the same.",
        )
    return impact_interval(ratios, position), caveats


def _with_continuous_eta(report: Audit, y_true: Table, y_pred: Table, **options: Any) -> Audit:
    """Put the Gaussian η̂ in the summary, in the place of that of the quartiles."""
    if options["viewpoint_noise"] is not None:
        report = _noting(report, _QUARTILES)
    if options["kind"] == "continuous" and y_true is None and options["target_noise"] is None:
        caveat = "There is no η̂ until y_true or target_noise gives the noise of the predictions."
        return replace(_noting(report, caveat), summary=_summary(eta_hat=_UNDEFINED))
    eta = _UNDEFINED._replace(estimate=eta_hat(y_true, y_pred, **options))
    others = {row[0]: Interval(*row[1:]) for row in report.summary.to_numpy()[1:]}
    return replace(_noting(report, _NO_INTERVAL), summary=_summary(eta_hat=eta, **others))
