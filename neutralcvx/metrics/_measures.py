"""The metrics. The package's docstring describes the arguments that they share."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.exceptions import UndefinedMetricWarning

from neutralcvx import _ratios
from neutralcvx._typing import Table
from neutralcvx._validation import (
    check_choice,
    check_number,
)
from neutralcvx.metrics._inputs import (
    KINDS,
    check_discrete,
    check_kind,
    class_proba,
    continuous_values,
    joint_table,
    read_groups,
    row_shares,
    selected_shares,
    strata_of,
    target_positions,
)

_STRATA_OPTIONS = ("conditional_on", "control_features", "pos_label")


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
) -> float:
    """The smallest η at which the predictions are neutral: max Pr(y, v) / (Pr(y) Pr(v)) − 1.

    Parameters
    ----------
    y_true, y_pred, sensitive_features, sensitive_proba, sample_weight
        See the module's docstring.
    conditional_on, control_features, pos_label
        Likewise. η̂ is then the largest over the strata.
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

    Examples
    --------
    >>> eta_hat(None, [1, 1, 1, 0, 0, 0], sensitive_features=list("aaaabb"))
    1.0
    """
    check_kind(kind, target_noise)
    if strata := strata_of(y_true, y_pred, conditional_on, control_features, pos_label):
        check_discrete(kind, viewpoint_noise)
        given = {"sensitive_features": sensitive_features, "sensitive_proba": sensitive_proba}
        joint = joint_table(y_true, y_pred, strata, sample_weight=sample_weight, kind=kind, **given)
        return max(float(np.nanmax(_ratio_table(joint))) - 1, 0.0)
    weight = row_shares(y_true, y_pred, sensitive_features, sensitive_proba, sample_weight)
    kept = weight > 0
    if kind == "continuous":
        positions = target_positions(y_true, y_pred, weight, target_noise)[kept]
    else:
        proba = class_proba(y_true, y_pred, kind)[0][kept]

    ratios: Any
    if viewpoint_noise is None:
        groups = read_groups(sensitive_features, sensitive_proba, weight).proba
        if kind == "continuous":
            ratios = _ratios.largest_ratio_with_groups(positions, groups[kept], weight[kept])
        else:
            ratios = _ratios.ratios_from_joint((proba.T * weight[kept]) @ groups[kept])
    else:
        values = continuous_values(sensitive_features, sensitive_proba)[kept]
        noise = check_number("viewpoint_noise", viewpoint_noise, ends="()")
        axis = _ratios.GaussianAxis(_ratios.in_noise_units(values, noise), weight[kept])
        if kind != "continuous":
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
    options = [viewpoint.pop(name, None) for name in _STRATA_OPTIONS]
    return _ratio_table(
        joint_table(y_true, y_pred, strata_of(y_true, y_pred, *options), **viewpoint)
    )


def _ratio_table(joint: pd.DataFrame) -> pd.DataFrame:
    parts = [part.to_numpy() for part in _each_stratum(joint)]
    ratios = np.vstack([_ratios.ratios_from_joint(part) * part.sum() for part in parts])
    return pd.DataFrame(ratios, index=joint.index, columns=joint.columns)


def _each_stratum(joint: pd.DataFrame) -> list[pd.DataFrame]:
    if "stratum" not in joint.index.names:
        return [joint]
    return [part.droplevel(0) for _, part in joint.groupby(joint.index.codes[0], sort=False)]


def normalized_prejudice_index(y_true: Table, y_pred: Table, **viewpoint: Any) -> float:
    """NPI = I(Y; V) / sqrt(H(Y) H(V)), and 0 if either variable is constant.

    The keywords are the module's.
    """
    joint = joint_table(y_true, y_pred, **viewpoint).to_numpy()
    target, group = entr(joint.sum(axis=1)).sum(), entr(joint.sum(axis=0)).sum()
    if min(target, group) < 1e-12:
        return 0.0
    information = target + group - entr(joint).sum()
    return float(np.clip(information / np.sqrt(target * group), 0, 1))


def calders_verwer_score(
    y_true: Table, y_pred: Table, *, pos_label: Any = None, pos_group: Any = None, **viewpoint: Any
) -> float:
    """Pr(y₊ | v₊) − Pr(y₊ | v₋), where v₋ is everybody outside v₊.

    `pos_group` defaults to the later of two, in sorted or column order. The other keywords are the
    module's.
    """
    joint = joint_table(y_true, y_pred, **viewpoint)
    selected, size = selected_shares(joint, pos_label), joint.sum().to_numpy()
    groups = list(joint.columns)
    if len(groups) < 2 or (len(groups) > 2 if pos_group is None else pos_group not in groups):
        raise ValueError(
            f"The score sets pos_group against the others, and the groups are {groups}; "
            f"got pos_group={pos_group!r}."
        )
    inside = np.arange(len(groups)) == (1 if pos_group is None else groups.index(pos_group))
    rates = [selected[side].sum() / size[side].sum() for side in (inside, ~inside)]
    return float(rates[0] - rates[1])


def impact_ratio(y_true: Table, y_pred: Table, *, pos_label: Any = None, **viewpoint: Any) -> float:
    """min_v Pr(y₊ | v) / max_v Pr(y₊ | v); NaN, with a warning, if nobody is selected.

    With strata it is the least over those in which anybody is selected. The keywords are the
    module's.
    """
    viewpoint["pos_label"] = pos_label
    options = [viewpoint.pop(name, None) for name in _STRATA_OPTIONS]
    joint = joint_table(y_true, y_pred, strata_of(y_true, y_pred, *options), **viewpoint)
    found = []
    for part in _each_stratum(joint):
        part = part.loc[:, part.sum() > 0]
        if (rates := selected_shares(part, pos_label) / part.sum().to_numpy()).any():
            found.append(rates.min() / rates.max())
    if not found:
        message = "Nobody is selected, so the impact ratio is undefined."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
    return float(min(found, default=np.nan))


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
    return float(selected_shares(pd.DataFrame(weight @ proba, index=classes), pos_label)[0])


def total_variation_distance(y_true: Table, y_pred: Table, **viewpoint: Any) -> float:
    """D_tv = ½ Σ_y |Pr(y | v) − Pr(y | v′)|, for the two groups that differ most.

    The keywords are the module's.
    """
    joint = joint_table(y_true, y_pred, **viewpoint).to_numpy()
    rates = joint / joint.sum(axis=0)
    return float(max(np.abs(rates - one[:, None]).sum(axis=0).max() for one in rates.T) / 2)


def ratio_distance(y_true: Table, y_pred: Table, **viewpoint: Any) -> float:
    """D_η = max_y max_v Pr(y | v) / Σ_v Pr(v) Pr(y | v), which equals 1 + η̂.

    The keywords are the module's.
    """
    return float(np.nanmax(ratio_table(y_true, y_pred, **viewpoint).to_numpy()))
