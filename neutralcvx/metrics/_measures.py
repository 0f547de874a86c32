"""The metrics. The package's docstring describes the arguments that they share."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import UndefinedMetricWarning

from neutralcvx import _ratios
from neutralcvx._ranking import Cuts, check_cuts
from neutralcvx._typing import Table
from neutralcvx._validation import check_choice, check_number
from neutralcvx.exceptions import InputError
from neutralcvx.metrics._cuts import largest_ratio_at_cuts
from neutralcvx.metrics._inputs import (
    KINDS,
    check_discrete,
    check_kind,
    class_proba,
    continuous_values,
    read_cuts,
    read_groups,
    read_rates,
    read_scores,
    row_shares,
    selected_class,
    strata_of,
    target_positions,
)
from neutralcvx.viewpoints import find_positive


def eta_hat(
    y_true: Table,
    y_pred: Table,
    *,
    sensitive_features: Table = None,
    sensitive_proba: Table = None,
    sample_weight: Table = None,
    kind: str = "decisions",
    target_noise: float | None = None,
    viewpoint_noise: float | None = None,
    all_pairs: bool = False,
    conditional_on: str | None = None,
    control_features: Table = None,
    pos_label: Any = None,
    cuts: Cuts | None = None,
) -> float:
    """The smallest η at which the predictions are neutral: max Pr(y, v) / (Pr(y) Pr(v)) − 1.

    Parameters
    ----------
    y_true, y_pred, sensitive_features, sensitive_proba, sample_weight
        See the module's docstring.
    conditional_on, control_features, pos_label
        Strata, as there. η̂ is then the largest over the strata.
    kind : {"decisions", "probabilities", "continuous"}
        Continuous predictions are the centres of Gaussians, and the ratio is taken at them.
    target_noise : float, optional
        The standard deviation of those Gaussians; by default the root-mean-square error.
    viewpoint_noise : float, optional
        Declares the viewpoint continuous: a Gaussian of this standard deviation around each
        entry of `sensitive_features`, which are usually a viewpoint model's predictions.
    all_pairs : bool
        If both are continuous, take the maximum over all pairs (ŷ_j, v̂_k) and not only over the
        paper's N points (ŷ_j, v̂_j).
    cuts : (low, high), optional
        Take `y_pred` as scores, and give the η̂ of selecting by them at the worst of these cuts.

    Examples
    --------
    >>> eta_hat(None, [1, 1, 1, 0, 1, 0, 0, 0], sensitive_features=list("aaaabbbb"))
    0.5
    """
    check_kind(kind, target_noise)
    if conditional_on is not None or control_features is not None:
        check_discrete(viewpoint_noise)
    given = {"sensitive_features": sensitive_features, "sensitive_proba": sensitive_proba}
    given |= {"sample_weight": sample_weight, "kind": kind, "pos_label": pos_label}
    given |= {"conditional_on": conditional_on, "control_features": control_features}
    if viewpoint_noise is None and cuts is not None:
        return read_cuts(y_true, y_pred, cuts, **given).eta_hat()
    if viewpoint_noise is None and kind != "continuous":
        return float(read_rates(y_true, y_pred, **given).eta_hat().estimate)

    weight = row_shares(y_true, y_pred, sensitive_features, sensitive_proba, sample_weight)
    kept = weight > 0
    if cuts is not None:
        scores = read_scores(y_true, y_pred, kind)[0][kept]
    elif kind == "continuous":
        positions = target_positions(y_true, y_pred, weight, target_noise)[kept]
    else:
        proba = class_proba(y_true, y_pred, kind)[0][kept]

    ratios: Any
    if viewpoint_noise is None:
        groups = read_groups(sensitive_features, sensitive_proba, weight).proba[kept]
        strata = strata_of(y_true, y_pred, conditional_on, control_features, pos_label)
        weight = weight[kept]
        ratios = [
            _ratios.largest_ratio_with_groups(positions[x], groups[x], weight[x] / weight[x].sum())
            for x in (strata.take(kept).parts(weight).values() if strata else [slice(None)])
        ]
    else:
        values = continuous_values(sensitive_features, sensitive_proba)[kept]
        noise = check_number("viewpoint_noise", viewpoint_noise, ends="()")
        axis = _ratios.GaussianAxis(_ratios.in_noise_units(values, noise), weight[kept])
        if cuts is not None:
            ratios = largest_ratio_at_cuts(scores, axis, check_cuts(cuts))
        elif kind != "continuous":
            ratios = axis.ratios(proba.T)
        elif all_pairs:
            ratios = _ratios.largest_ratio_over_pairs(positions, axis)
        else:
            ratios = _ratios.ratios_at_rows(positions, axis)
    return max(float(np.nanmax(ratios)) - 1, 0.0)


def ratio_table(y_true: Table, y_pred: Table, **viewpoint: Any) -> pd.DataFrame:
    """Pr(y, v) / (Pr(y) Pr(v)), with a row for each class and a column for each group.

    The row of a class that is never predicted is NaN. With strata there is a row for each stratum
    and class, with NaN for a group that it lacks. The keywords are the module's.
    """
    found = read_rates(y_true, y_pred, **viewpoint)
    index = pd.Index(found.classes, name="prediction")
    if found.strata != [None]:
        strata = pd.Index(found.strata, name="stratum", tupleize_cols=False)
        index = pd.MultiIndex.from_product([strata, index])
    columns = pd.Index(found.groups, name="group", tupleize_cols=False)
    return pd.DataFrame(np.vstack(found.ratios.estimate), index, columns)


def difference(
    y_true: Table, y_pred: Table, *, cuts: Cuts | None = None, **viewpoint: Any
) -> float:
    """max_y (max_v Pr(y | v) − min_v Pr(y | v)); with strata, the largest over them.

    For two classes this is the demographic parity difference, and with `conditional_on="target"`
    the equalised odds difference. The keywords are the module's.

    Examples
    --------
    >>> difference(None, [1, 1, 1, 0, 1, 0, 0, 0], sensitive_features=list("aaaabbbb"))
    0.5
    """
    if cuts is not None:
        return read_cuts(y_true, y_pred, cuts, **viewpoint).difference()
    return float(read_rates(y_true, y_pred, **viewpoint).difference())


def normalized_prejudice_index(y_true: Table, y_pred: Table, **viewpoint: Any) -> float:
    """NPI = I(Y; V) / sqrt(H(Y) H(V)), and 0 if either variable is constant.

    With strata it is their weighted mean. The keywords are the module's.
    """
    return float(read_rates(y_true, y_pred, **viewpoint).npi().estimate)


def calders_verwer_score(
    y_true: Table, y_pred: Table, *, pos_label: Any = None, pos_group: Any = None, **viewpoint: Any
) -> float:
    """Pr(y₊ | v₊) − Pr(y₊ | v₋), where v₋ is everybody outside v₊.

    `pos_group` defaults to the later of two, in sorted or column order. The other keywords are the
    module's, without strata.
    """
    for name in "conditional_on", "control_features":
        if viewpoint.get(name) is not None:
            raise InputError(f"The score has a sign, so it takes no {name}. Use difference.", name)
    found = read_rates(y_true, y_pred, **viewpoint)
    selected, groups = selected_class(found.classes, pos_label), found.groups
    if len(groups) < 2 or (len(groups) > 2 if pos_group is None else pos_group not in groups):
        raise InputError(
            f"The score sets pos_group against the others, and the groups are {groups}; "
            f"got pos_group={pos_group!r}.",
            "pos_group",
        )
    if selected is None:
        return 0.0
    inside = np.arange(len(groups)) == (1 if pos_group is None else groups.index(pos_group))
    rates, sizes = found.rates.estimate[0, selected], found.sizes[0]
    own, others = (np.average(rates[side], weights=sizes[side]) for side in (inside, ~inside))
    return float(own - others)


def impact_ratio(
    y_true: Table,
    y_pred: Table,
    *,
    pos_label: Any = None,
    cuts: Cuts | None = None,
    **viewpoint: Any,
) -> float:
    """min_v Pr(y₊ | v) / max_v Pr(y₊ | v); NaN, with a warning, if nobody is selected.

    With strata it is the least over those in which anybody is selected. The keywords are the
    module's.
    """
    if cuts is None:
        found = read_rates(y_true, y_pred, pos_label=pos_label, **viewpoint)
        ratio = found.impact_ratio(selected_class(found.classes, pos_label)).estimate
    else:
        worst = read_cuts(y_true, y_pred, cuts, pos_label=pos_label, **viewpoint)
        ratio = worst.impact_ratio(find_positive(worst.classes, pos_label) if worst.classes else 1)
    if np.isnan(ratio):
        message = "Nobody is selected, so the impact ratio is undefined."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
    return float(ratio)


def selection_rate(
    y_true: Table,
    y_pred: Table,
    *,
    pos_label: Any = None,
    sample_weight: Table = None,
    kind: str = "decisions",
) -> float:
    """Pr(y₊) over all rows. The keywords are the module's."""
    check_choice("kind", kind, KINDS[:2])
    weight = row_shares(y_true, y_pred, None, None, sample_weight)
    proba, classes = class_proba(y_true, y_pred, kind)
    selected = selected_class(classes, pos_label)
    return 0.0 if selected is None else float(weight @ proba[:, selected])


def total_variation_distance(y_true: Table, y_pred: Table, **viewpoint: Any) -> float:
    """D_tv = ½ Σ_y |Pr(y | v) − Pr(y | v′)|, for the two groups of a stratum that differ most.

    The keywords are the module's.
    """
    by_group = read_rates(y_true, y_pred, **viewpoint).rates.estimate.transpose(2, 0, 1)
    distances = (np.abs(by_group - one).sum(axis=2) / 2 for one in by_group)
    return float(max(np.nanmax(table, initial=0) for table in distances))


def ratio_distance(y_true: Table, y_pred: Table, **viewpoint: Any) -> float:
    """D_η = max_y max_v Pr(y | v) / Σ_v Pr(v) Pr(y | v), which equals 1 + η̂.

    The keywords are the module's.
    """
    return 1 + float(read_rates(y_true, y_pred, **viewpoint).eta_hat().estimate)
