"""An audit of anybody's predictions: estimates, intervals, and what they do not show."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._dask import is_dask
from neutralcvx._intervals import SMALL_GROUP, column_extremes, effective_size
from neutralcvx._ranking import DEFAULT_CUTS, Cuts, check_cuts
from neutralcvx._terms import option
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_aligned, check_number, check_weights, list_some, warn
from neutralcvx.exceptions import InputError
from neutralcvx.metrics import (
    check_discrete,
    check_kind,
    continuous_values,
    eta_hat,
    read_outcome,
    row_shares,
    strata_of,
)
from neutralcvx.studies._audit_check import add_check
from neutralcvx.studies._audit_counts import count_cells
from neutralcvx.studies._audit_cuts import CutQuestion
from neutralcvx.studies._audit_report import Audit, tidy
from neutralcvx.studies._audit_tables import Question
from neutralcvx.viewpoints import (
    ASSUMPTIONS,
    DiscreteViewpoint,
    Groups,
    proxy_methods,
    read_label_proba,
)

_INFLATED = 1.5  # times the effective size that labels would give

_SUBJECTS = {
    "observed": "group labels",
    "weighted": "group probabilities",
    "regression": "group probabilities",
    "debiased": "the true groups",
}
_SCOPE = (
    "These numbers measure how far the predictions depend on this viewpoint, and nothing else. "
    "The intervals allow only for the sampling of independent rows that the model has not seen."
)
_PROBABILITIES = (
    "These are probabilities. The decisions taken from them can depend on the viewpoint far more, "
    "so audit those too."
)
_NO_INTERVAL = "η̂ has no interval where the predictions or the viewpoint are continuous."
_WORST_CUT = (
    "A cut selects the rows with the highest scores. The worst of many cuts owes something to "
    "chance, and has no interval: those in the table of cuts show how much chance can explain."
)
_OVERALL_MEANS = "η̂ and the cuts compare groups within each stratum, but the means are of all rows."
_QUARTILES = (
    "η̂ uses the exact values of the viewpoint. Everything else cuts it at its quartiles, so the "
    "ratio table need not match η̂."
)
_SIDE_BY_SIDE = (
    "No row has a true label, so there are two estimates and no intervals. The weighted one is "
    "right if the group probabilities saw every input, and can understate the disparity if not. "
    "The regression one is right if they are calibrated, and unrelated to the model within each "
    "true group. Labels for a random sample of rows would settle it."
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
    cuts: Cuts | None = None,
    label_proba: Table = None,
) -> Audit:
    """Measure how far predictions depend on a viewpoint, with confidence intervals.

    Parameters
    ----------
    y_pred : array of shape (n_rows,) or (n_rows, n_classes)
        It and the other tables may be Dask arrays, whose workers then count alike rows.
    sensitive_features : array of shape (n_rows,) or (n_rows, n_columns), optional
        Group labels; several columns mean their intersections. Beside `sensitive_proba` they are
        the true labels of some rows, missing elsewhere, and the estimates are then for the true
        groups.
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
    cuts : (low, high), optional
        Also measure the decisions to select the rows above each quantile in this range. By default
        that is (0.1, 0.9) for continuous predictions, and none for two classes' probabilities.
    label_proba : array of shape (n_rows,), optional
        Each row's chance of having a true label. By default it is estimated for each true group.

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
    arguments = dict(locals())
    check_kind(kind, target_noise)
    if any(map(is_dask, arguments.values())):
        return _audit_counts(arguments)
    confidence = check_number("confidence", confidence, high=1, ends="()")
    methods = proxy_methods(proxy_estimator)
    for name, value in {"pos_label": pos_label, "reference_group": reference_group}.items():
        if value is not None and kind == "continuous":
            raise InputError(
                f"{option(name)} does not apply to {option('kind', 'continuous')}.", name
            )
    n_rows = len(row_shares(y_true, y_pred, sensitive_features, sensitive_proba, sample_weight))
    weight = check_weights(sample_weight, n_rows)
    if strata := strata_of(y_true, y_pred, conditional_on, control_features, pos_label):
        check_discrete(viewpoint_noise)
    check_aligned("y_pred", y_pred, label_proba=label_proba)
    chances = read_label_proba(label_proba, None if sensitive_proba is None else sensitive_features)
    if viewpoint_noise is None:
        given = Groups.read(sensitive_features, sensitive_proba, weight, label_proba=chances)
        given = replace(given, are_counts=weights_are_counts, strata=strata).screened()
    else:
        values = continuous_values(sensitive_features, sensitive_proba)
        given = _quartiles(values, weight, weights_are_counts)
    outcome, classes = read_outcome(y_true, y_pred, kind)
    if cuts is not None and (kind == "decisions" or outcome.shape[1] > 2):
        raise InputError(
            f"{option.cuts} needs continuous predictions, or two classes' probabilities.", "cuts"
        )
    cuts = check_cuts(cuts) if cuts is not None else DEFAULT_CUTS if classes is None else None
    kept = weight > 0
    given, outcome = given.take(kept), outcome[kept]

    beside: dict[str, Groups | None] = {}
    groups, caveats = given, list[str]()
    if given.labelled_share:
        (groups, caveats), beside = _with_labels(given, outcome), {"weighted": given}
    elif sensitive_proba is not None:
        beside, caveats = _proxy_alone(given, outcome, methods)
        groups = beside[methods[0]] or given
    if proxy_estimator != "both" and "regression" not in beside:
        message = (
            f"{option.proxy_estimator} is not used: it applies only to {option.sensitive_proba} "
            "without labels."
        )
        warn(message, "proxy_estimator")
    lacks_noise = classes is None and y_true is None and target_noise is None

    def gaussian_eta(one: Groups, cuts: Cuts | None = None) -> float:
        """η̂ where either variable is continuous."""
        if lacks_noise and cuts is None:
            return np.nan
        viewpoint = {"sensitive_features": sensitive_features, "viewpoint_noise": viewpoint_noise}
        if sensitive_proba is not None:
            table = np.zeros((n_rows, len(one.groups)))
            table[kept] = one.smoothed().proba
            viewpoint = {"sensitive_proba": DiscreteViewpoint(table, one.groups, source=one.source)}
        options: dict[str, Any] = {"kind": kind, "target_noise": target_noise} | viewpoint
        options |= {"cuts": cuts, "control_features": control_features}
        options |= {"conditional_on": conditional_on, "pos_label": pos_label}
        return eta_hat(y_true, y_pred, sample_weight=weight, **options)

    is_gaussian = classes is None or viewpoint_noise is not None
    targets = None if y_true is None else pd.DataFrame(y_true).iloc[kept, 0]
    eta = gaussian_eta if is_gaussian else None
    exact_eta = None if viewpoint_noise is None or cuts is None else gaussian_eta(given, cuts)
    at_cuts = cuts and CutQuestion(outcome[:, -1], cuts, confidence, exact_eta)
    question = Question(
        outcome, classes, confidence, pos_label, reference_group, targets, eta, at_cuts
    )
    has_intervals = "regression" not in beside or len(methods) == 1
    tables, remarks = question.answer(groups, beside, has_intervals)
    no_noise = (
        f"The densities have no η̂ until {option.y_true} or {option.target_noise} gives their width."
    )
    applies = {
        _QUARTILES: viewpoint_noise is not None,
        no_noise: lacks_noise,
        _NO_INTERVAL: is_gaussian and not np.isnan(tables["summary"]["estimate"][0]),
        _PROBABILITIES: kind == "probabilities" and cuts is None,
        _WORST_CUT: cuts is not None,
        _OVERALL_MEANS: classes is None and strata is not None,
    }
    tables["groups"], about_groups = _describe_groups(groups)
    against = _SUBJECTS[groups.method] if viewpoint_noise is None else "a continuous viewpoint"
    report = Audit(
        f"{'continuous predictions' if classes is None else kind} against {against}",
        int(kept.sum()),
        confidence,
        caveats=[*caveats, *about_groups, *remarks, *filter(applies.get, applies)],
        selection_rate=question.selection_rate(groups.weight),
        compared_share=_compared_share(given),
        **tables,
    )
    if given.labelled_share:
        if groups.labelling.is_selective:  # the labelled rows are to stand for all
            given = given.reweighted(groups.labelling.weights)
        report = add_check(report, given, outcome, classes)
    return replace(report, caveats=[*report.caveats, _SCOPE])


def _audit_counts(arguments: dict[str, Any]) -> Audit:
    """`audit` for Dask arrays, from a table of counts."""
    is_survey = arguments["sample_weight"] is not None and not arguments["weights_are_counts"]
    needs_rows = {
        option("kind", "continuous"): arguments["kind"] == "continuous",
        option.cuts: arguments["cuts"] is not None,
        option.viewpoint_noise: arguments["viewpoint_noise"] is not None,
        f"{option.sample_weight}, unless those are counts,": is_survey,
    }
    if obstacle := next(filter(needs_rows.get, needs_rows), None):
        raise InputError(
            f"{obstacle} needs every row in one process. Call .compute() on each array."
        )
    names = "y_pred", "y_true", "sensitive_features", "sensitive_proba", "control_features"
    tables = {name: arguments[name] for name in (*names, "label_proba", "sample_weight")}
    cells, n_rows = count_cells(tables, arguments["kind"])
    arguments.update(cells, weights_are_counts=True)
    return replace(audit(**arguments), n_rows=n_rows)


def _with_labels(proxy: Groups, outcome: Array) -> tuple[Groups, list[str]]:
    """The true groups, from a proxy and some labels, and the caveats of that estimate."""
    caveats, n_rows = [], len(outcome)
    if proxy.holds_labels():
        proxy = replace(proxy, proba=np.tile(proxy.sizes / proxy.weight.sum(), (n_rows, 1)))
        caveats.append(
            "The probabilities equal the labels wherever there is one, so their errors cannot "
            "be seen, and the main estimates ignore them. Pass them as they were before."
        )
    groups = proxy.corrected(outcome)
    if not proxy.is_labelled.all():
        is_doubtful = not groups.labels_are_explained(np.column_stack([proxy.proba, outcome]))
        caveats.append(
            f"The estimates use every row, corrected by {proxy.n_labelled.sum():,.0f} labelled "
            "rows. " + groups.labelling.assumption(groups.groups, is_doubtful)
        )
    if guessed := list_some([groups.groups[v] for v in np.flatnonzero(groups.is_guessed)]):
        few = "Too few rows are" if groups.n_labelled[groups.is_guessed].any() else "No row is"
        caveats.append(
            f"{few} labelled {guessed}, so its estimates rest on the probabilities alone, and its "
            "intervals rule nothing out."
        )
    return groups, caveats


def _proxy_alone(
    proxy: Groups, outcome: Array, methods: list[str]
) -> tuple[dict[str, Groups | None], list[str]]:
    """The weighted estimate, the regression estimate if there is one, and their caveats."""
    caveats = [] if proxy.codes is None else ["No labelled row has any weight."]
    caveats.append(
        f"The {methods[0]} estimates and their intervals are about the true groups only if "
        f"{ASSUMPTIONS[methods[0]]}. Nothing here checks that."
        if len(methods) == 1
        else _SIDE_BY_SIDE
    )
    try:
        regressed = proxy.regressed()
    except InputError as error:
        if "weighted" not in methods:
            raise
        return {"weighted": proxy, "regression": None}, [*caveats, str(error)]
    is_negative = (regressed.sample(outcome).joint < -1e-12).any(axis=0)
    if outcome.shape[1] > 1 and is_negative.any():
        names = list_some([proxy.groups[v] for v in np.flatnonzero(is_negative)])
        caveats.append(
            f"The regression gives group {names} a negative rate, which is shown as 0. It is "
            "too noisy there, or its assumption fails."
        )
    return {"weighted": proxy, "regression": regressed}, caveats


def _quartiles(values: Array, weight: Array, are_counts: bool) -> Groups:
    """Up to four groups of about equal weight, each named after its range."""
    cuts = np.quantile(values, [0.25, 0.5, 0.75], weights=weight, method="inverted_cdf")
    quartile = np.searchsorted(cuts, values)
    ranges = pd.Series(values[weight > 0]).groupby(quartile[weight > 0]).agg(["min", "max"])
    names = [f"{low:g} to {high:g}" for low, high in ranges.to_numpy()]
    table = DiscreteViewpoint((quartile[:, None] == ranges.index.to_numpy()).astype(float), names)
    return Groups.of(table, weight, are_counts=are_counts, method="observed")


def _compared_share(groups: Groups) -> float:
    """The share of the strata's weight that lies where the viewpoint varies."""
    strata = groups.strata.parts(groups.weight).values() if groups.strata else [slice(None)]
    varies = [np.ptp(column_extremes(groups.proba[rows]), axis=0).max() > 1e-9 for rows in strata]
    return float(np.average(varies, weights=[groups.weight[rows].sum() for rows in strata]))


def _describe_groups(groups: Groups) -> tuple[pd.DataFrame, list[str]]:
    """The table of their sizes, and caveats on those that are too small to be measured."""
    sizes, effective, caveats = groups.sizes, groups.effective_sizes, []
    shares = sizes / sizes.sum()
    table = tidy({"group": groups.groups}, size=sizes, share=shares, effective_size=effective)
    n_people = shares * effective_size(groups.weight, None, groups.weight_squared)
    if np.ptp(column_extremes(groups.proba), axis=0).max() < 1e-9:
        caveats.append("The viewpoint is the same in every row, so nothing is measured.")
    if small := table["group"][effective < SMALL_GROUP].tolist():
        caveats.append(
            f"Group {list_some(small)} has an effective size under {SMALL_GROUP}, so its "
            "estimates are rough, and they can decide η̂."
        )
    if specks := table["group"][(n_people < 0.5) & (effective > 2)].tolist():
        caveat = "adds up to less than one row, whatever its effective size, and can decide η̂."
        caveats.append(f"Group {list_some(specks)} {caveat}")
    # Labels alone give (Σ w g)² / Σ w² g, whatever the weights.
    inflation = effective * (groups.weight_squared @ groups.proba) / sizes**2
    if inflation.max() > _INFLATED:
        v, others = inflation.argmax(), np.count_nonzero(inflation > _INFLATED) - 1
        caveats.append(
            f"Group {groups.groups[v]!r} holds about {effective[v] / inflation[v]:,.0f} people. "
            f"Its effective size of {effective[v]:,.0f} is larger only because its weighted "
            "estimate is spread over people of other groups: it is steady, but is not about that "
            "many members." + " The same goes for other groups, less so." * bool(others)
        )
    return table, caveats
