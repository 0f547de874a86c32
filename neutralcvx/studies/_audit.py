"""An audit of anybody's predictions: estimates, intervals, and what they do not show."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._intervals import Sample
from neutralcvx._typing import Array, Table
from neutralcvx._validation import (
    check_choice,
    check_finite,
    check_number,
    check_weights,
    list_some,
    warn,
)
from neutralcvx.metrics import (
    check_discrete,
    check_kind,
    class_proba,
    continuous_values,
    eta_hat,
    row_shares,
    strata_of,
)
from neutralcvx.studies._audit_bases import Basis, ProxyAndLabels, proxy_alone
from neutralcvx.studies._audit_check import add_check
from neutralcvx.studies._audit_report import Audit, main_column, tidy
from neutralcvx.studies._audit_tables import Question
from neutralcvx.viewpoints import (
    PROXY_ESTIMATORS,
    UNKNOWN,
    DiscreteViewpoint,
    given_groups,
    match_labels,
    screen_groups,
)

_SMALL_GROUP = 30
_INFLATED = 1.5

_SCOPE = (
    "These numbers measure how far the predictions depend on this viewpoint, and nothing else. "
    "The intervals allow only for the sampling of independent rows that the model has not seen."
)
_PROBABILITIES = (
    "These are probabilities. The decisions taken from them can depend on the viewpoint far more, "
    "so audit those too."
)
_NO_INTERVAL = "η̂ has no interval where the predictions or the viewpoint are continuous."
_NO_NOISE = "There is no η̂ until y_true or target_noise gives the noise of the predictions."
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
    reference_group: Any = None,
    proxy_estimator: str = "both",
    conditional_on: str | None = None,
    control_features: Table = None,
) -> Audit:
    """Measure how far predictions depend on a viewpoint, with confidence intervals.

    Parameters
    ----------
    y_pred : array of shape (n_rows,) or (n_rows, n_classes)
    sensitive_features : array of shape (n_rows,) or (n_rows, n_columns), optional
        Group labels; several columns mean their intersections. Beside `sensitive_proba` they are
        the true labels of a random sample of the rows, missing elsewhere, and the estimates are
        then for the true groups.
    sensitive_proba : array of shape (n_rows, n_groups), optional
        Group probabilities g(v | x). A DataFrame's columns name the groups.
    sample_weight : array of shape (n_rows,), optional
    kind : {"decisions", "probabilities", "continuous"}
        What `y_pred` holds. One column of probabilities is that of the second of two classes.
    pos_label : label, optional
        The prediction that means selected, for the impact ratio. Without it there is none, unless
        the labels are 0 and 1, −1 and 1, or booleans.
    confidence : float
    y_true : array of shape (n_rows,), optional
        It names the classes, and gives the error rates or the noise of continuous predictions.
    target_noise, viewpoint_noise : float, optional
        As in `eta_hat`. `viewpoint_noise` declares `sensitive_features` continuous.
    weights_are_counts : bool
        Whether a row of weight 3 is three observations, as in a table of counts. By default it is
        one, as in a survey. Only the intervals and effective sizes depend on this.
    reference_group : label, optional
        The group by whose selection rate the others are divided, in the table `impact`.
    proxy_estimator : {"both", "weighted", "regression"}
        Without labels there are two estimates. "both" takes the less favourable for each measure
        of the summary. The others take that estimate's assumption as true, and give intervals.
    conditional_on, control_features : optional
        Compare groups only within strata, as in the metrics.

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
    check_choice("proxy_estimator", proxy_estimator, PROXY_ESTIMATORS)
    for name, value in {"pos_label": pos_label, "reference_group": reference_group}.items():
        if value is not None and kind == "continuous":
            raise ValueError(f'{name} does not apply to kind="continuous".')
    n_rows = len(row_shares(y_true, y_pred, sensitive_features, sensitive_proba, sample_weight))
    weight = check_weights(sample_weight, n_rows)
    if strata := strata_of(y_true, y_pred, conditional_on, control_features, pos_label):
        check_discrete(kind, viewpoint_noise)
    counts = weight if weights_are_counts else np.sign(weight)  # of observations
    viewpoint, codes = _read_viewpoint(
        sensitive_features, sensitive_proba, viewpoint_noise, weight, counts
    )
    if kind == "continuous":
        outcome, classes = check_finite("y_pred", y_pred)[:, None], None
    else:
        outcome, classes = class_proba(y_true, y_pred, kind)
    kept, squared = weight > 0, weight if weights_are_counts else weight**2
    sample = Sample(outcome, viewpoint.proba, weight, squared).take(kept)

    basis, caveats = Basis(sample, viewpoint.groups), []
    if codes is not None and (codes[kept] == UNKNOWN).all():
        codes, caveats = None, ["No labelled row has any weight."]
    if codes is not None:
        basis = ProxyAndLabels(sample, viewpoint.groups, codes[kept], counts[kept])
    elif sensitive_proba is not None:
        basis = proxy_alone(sample, viewpoint.groups, proxy_estimator)
    if proxy_estimator != "both" and "regression" not in basis.beside:
        warn("proxy_estimator is not used: it applies only to sensitive_proba without labels.")

    def gaussian_eta(one: Basis) -> float:
        """η̂ where either variable is continuous."""
        if kind == "continuous" and y_true is None and target_noise is None:
            return np.nan
        given = {"sensitive_features": sensitive_features, "viewpoint_noise": viewpoint_noise}
        if sensitive_proba is not None:
            table = np.zeros(viewpoint.shape)
            table[kept] = one.smooth_membership
            given = {"sensitive_proba": replace(viewpoint, proba=table)}
        options: dict[str, Any] = {"kind": kind, "target_noise": target_noise} | given
        return eta_hat(y_true, y_pred, sample_weight=weight, **options)

    is_gaussian = classes is None or viewpoint_noise is not None
    targets = None if y_true is None else pd.DataFrame(y_true).iloc[kept, 0]
    eta = gaussian_eta if is_gaussian else None
    question = Question(
        confidence, classes, pos_label, reference_group, targets, strata and strata.take(kept), eta
    )
    tables, remarks = _answer(question, basis)
    applies = {
        _QUARTILES: viewpoint_noise is not None,
        _NO_NOISE: classes is None and y_true is None and target_noise is None,
        _NO_INTERVAL: is_gaussian and not np.isnan(tables["summary"]["estimate"][0]),
        _PROBABILITIES: kind == "probabilities",
    }
    groups, about_groups = _describe_groups(basis)
    caveats += [*basis.caveats, *about_groups, *remarks, *filter(applies.get, applies)]
    against = basis.against if viewpoint_noise is None else "a continuous viewpoint"
    subject = f"{'continuous predictions' if classes is None else kind} against {against}"
    report = Audit(
        subject,
        int(kept.sum()),
        confidence,
        groups=groups,
        caveats=caveats,
        selection_rate=question.selection_rate(basis),
        **tables,
    )
    if codes is not None:
        report = add_check(report, sample, codes[kept], classes, with_ratios=strata is None)
    return replace(report, caveats=[*report.caveats, _SCOPE])


def _answer(question: Question, basis: Basis) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """The tables on one basis, with a further column for each estimate that stands beside it."""
    tables, remarks = question.answer(basis)
    for column, other in basis.beside.items():
        found = {} if other is None else question.answer(other)[0]
        for name, table in tables.items():
            table[column] = found[name][main_column(table)] if name in found else np.nan
    for name, table in tables.items():
        if "stratum" in table:  # which need not have every group
            is_there = table[[main_column(table), "low"]].notna().any(axis=1)
            tables[name] = table[is_there].reset_index(drop=True)
    if not basis.has_intervals:
        tables = {name: table.assign(low=np.nan, high=np.nan) for name, table in tables.items()}
        summary, both = tables["summary"], tables["summary"][list(basis.beside)]
        is_impact = summary["measure"] == "impact_ratio"
        summary["estimate"] = both.max(axis=1).mask(is_impact, both.min(axis=1))
    return tables, remarks


def _read_viewpoint(
    features: Table, proba: Table, noise: float | None, weight: Array, counts: Array
) -> tuple[DiscreteViewpoint, Array | None]:
    """The groups, and beside probabilities each row's true one, if any are given."""
    if noise is not None:
        return _quartiles(continuous_values(features, proba), weight), None
    if features is None or proba is None:
        return screen_groups(given_groups(features, proba, is_sparse=True), weight, counts), None
    named, codes = match_labels(features, DiscreteViewpoint.from_proba(proba))
    viewpoint = screen_groups(named, weight, counts)
    kept = pd.Index([named.groups.index(group) for group in viewpoint.groups])
    if impossible := [named.groups[c] for c in np.setdiff1d(codes[counts > 0], [UNKNOWN, *kept])]:
        raise ValueError(
            f"Some rows are labelled {list_some(impossible)}, but sensitive_proba is 0 for that "
            "group in every row. Check that its columns are named after the right groups."
        )
    return viewpoint, kept.get_indexer(pd.Index(codes))


def _quartiles(values: Array, weight: Array) -> DiscreteViewpoint:
    """Up to four groups of about equal weight, each named after its range."""
    cuts = np.quantile(values, [0.25, 0.5, 0.75], weights=weight, method="inverted_cdf")
    quartile = np.searchsorted(cuts, values)
    ranges = pd.Series(values[weight > 0]).groupby(quartile[weight > 0]).agg(["min", "max"])
    names = [f"{low:g} to {high:g}" for low, high in ranges.to_numpy()]
    return DiscreteViewpoint((quartile[:, None] == ranges.index.to_numpy()).astype(float), names)


def _describe_groups(basis: Basis) -> tuple[pd.DataFrame, list[str]]:
    sample, caveats = basis.sample, []
    sizes, effective = sample.sizes, basis.effective_sizes
    shares = sizes / sizes.sum()
    table = tidy(None, basis.groups, size=sizes, share=shares, effective_size=effective)
    n_people = shares * sample.weight.sum() ** 2 / sample.weight_squared.sum()
    if np.ptp(sample.extremes, axis=0).max() < 1e-9:
        caveats.append("The viewpoint is the same in every row, so nothing is measured.")
    if small := table["group"][effective < _SMALL_GROUP].tolist():
        caveats.append(
            f"Group {list_some(small)} has an effective size under {_SMALL_GROUP}, so its "
            "estimates are rough, and they can decide η̂."
        )
    if specks := table["group"][(n_people < 0.5) & (effective > 2)].tolist():
        caveat = "adds up to less than one row, whatever its effective size, and can decide η̂."
        caveats.append(f"Group {list_some(specks)} {caveat}")
    # Labels alone give (Σ w g)² / Σ w² g, whatever the weights.
    inflation = effective * (sample.weight_squared @ sample.membership) / sizes**2
    if inflation.max() > _INFLATED:
        v, others = inflation.argmax(), np.count_nonzero(inflation > _INFLATED) - 1
        caveats.append(
            f"Group {basis.groups[v]!r} holds about {effective[v] / inflation[v]:,.0f} people. Its "
            f"effective size of {effective[v]:,.0f} is larger only because its weighted estimate "
            "is spread over people of other groups: it is steady, but is not about that many "
            "members." + " The same goes for other groups, less so." * bool(others)
        )
    return table, caveats
