"""Measures of how much predictions depend on a viewpoint.

Every metric has fairlearn's signature, ``metric(y_true, y_pred, *, sensitive_features)``, and
shares these arguments:

y_true : array of shape (n_rows,) or None
    No measure of dependence needs it. It names the classes, and gives a regressor's noise.
y_pred : array of shape (n_rows,) or (n_rows, n_classes)
    The predictions, of the declared `kind`.
sensitive_features : array of shape (n_rows,) or (n_rows, n_columns)
    Group labels. Several columns mean their intersections.
sensitive_proba : array of shape (n_rows, n_groups)
    Group probabilities g(v | x), instead of labels.
sample_weight : array of shape (n_rows,)
kind : {"decisions", "probabilities"}
    Whether `y_pred` holds labels or class probabilities. One column of probabilities is that of
    the second of two classes. `eta_hat` also takes "continuous".
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn import config_context
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer
from sklearn.utils.metadata_routing import get_routing_for_object

from neutralcvx import _ratios
from neutralcvx._typing import Array, Table
from neutralcvx._validation import (
    check_aligned,
    check_choice,
    check_finite,
    check_number,
    check_probabilities,
    check_weights,
    count_rows,
    warn_if_misordered,
)
from neutralcvx.viewpoints import (
    PROXY_ESTIMATORS,
    DiscreteViewpoint,
    as_frame,
    check_proxy,
    encode_labels,
    estimate_groups,
    given_groups,
    match_labels,
    regress,
    require_label,
    screen_groups,
)

__all__ = [
    "calders_verwer_score",
    "eta_hat",
    "impact_ratio",
    "neutrality_scorer",
    "normalized_prejudice_index",
    "ratio_distance",
    "ratio_table",
    "total_variation_distance",
]

KINDS = ("decisions", "probabilities", "continuous")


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
) -> float:
    """The smallest η at which the predictions are neutral: max Pr(y, v) / (Pr(y) Pr(v)) − 1.

    Parameters
    ----------
    y_true, y_pred, sensitive_features, sensitive_proba, sample_weight
        See the module's docstring.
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
    weight = row_shares(y_true, y_pred, sensitive_features, sensitive_proba, sample_weight)
    kept = weight > 0
    if kind == "continuous":
        positions = _target_positions(y_true, y_pred, weight, target_noise)[kept]
    else:
        proba = class_proba(y_true, y_pred, kind)[0][kept]

    ratios: Any
    if viewpoint_noise is None:
        groups = _groups(sensitive_features, sensitive_proba, weight).proba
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

    The row of a class that is never predicted is NaN. The keywords are the module's.
    """
    joint = _joint_table(y_true, y_pred, **viewpoint)
    ratios = _ratios.ratios_from_joint(joint.to_numpy())
    return pd.DataFrame(ratios, index=joint.index, columns=joint.columns)


def normalized_prejudice_index(y_true: Table, y_pred: Table, **viewpoint: Any) -> float:
    """NPI = I(Y; V) / sqrt(H(Y) H(V)), and 0 if either variable is constant.

    The keywords are the module's.
    """
    joint = _joint_table(y_true, y_pred, **viewpoint).to_numpy()
    target, group = entr(joint.sum(axis=1)).sum(), entr(joint.sum(axis=0)).sum()
    if min(target, group) < 1e-12:
        return 0.0
    information = target + group - entr(joint).sum()
    return float(np.clip(information / np.sqrt(target * group), 0, 1))


def calders_verwer_score(
    y_true: Table, y_pred: Table, *, pos_label: Any = None, pos_group: Any = None, **viewpoint: Any
) -> float:
    """Pr(y₊ | v₊) − Pr(y₊ | v₋), where v₋ is everybody outside v₊.

    `pos_label` and `pos_group` default to the later of two, in sorted or column order. The other
    keywords are the module's.
    """
    joint = _joint_table(y_true, y_pred, **viewpoint)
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

    `pos_label` defaults to the later of two labels. The other keywords are the module's.
    """
    joint = _joint_table(y_true, y_pred, **viewpoint)
    rates = selected_shares(joint, pos_label) / joint.sum().to_numpy()
    if rates.max() == 0:
        message = "Nobody is selected, so the impact ratio is undefined."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=2)
        return np.nan
    return float(rates.min() / rates.max())


def total_variation_distance(y_true: Table, y_pred: Table, **viewpoint: Any) -> float:
    """D_tv = ½ Σ_y |Pr(y | v) − Pr(y | v′)|, for the two groups that differ most.

    The keywords are the module's.
    """
    joint = _joint_table(y_true, y_pred, **viewpoint).to_numpy()
    rates = joint / joint.sum(axis=0)
    return float(max(np.abs(rates - one[:, None]).sum(axis=0).max() for one in rates.T) / 2)


def ratio_distance(y_true: Table, y_pred: Table, **viewpoint: Any) -> float:
    """D_η = max_y max_v Pr(y | v) / Σ_v Pr(v) Pr(y | v), which equals 1 + η̂.

    The keywords are the module's.
    """
    return float(np.nanmax(ratio_table(y_true, y_pred, **viewpoint).to_numpy()))


def neutrality_scorer(
    *, kind: str = "decisions", proxy_estimator: str = "weighted", **options: Any
) -> Any:
    """Make a scikit-learn scorer of −η̂, so that greater is better.

    With metadata routing enabled it receives each fold's `sensitive_features` or
    `sensitive_proba`, and `sample_weight`. It hands the viewpoint to a model that needs it to
    predict, such as a post-processor.

    Labels may be missing in some rows. Beside `sensitive_proba` it then estimates the true groups'
    η̂ as `audit` does, and otherwise it measures the labelled rows alone.

    Parameters
    ----------
    kind : {"decisions", "probabilities", "continuous"}
        Score a classifier's `predict`, its `predict_proba`, or a regressor's `predict`.
    proxy_estimator : {"weighted", "regression", "both"}
        How `sensitive_proba` is used where there are no labels. "both" takes the larger η̂.
    **options
        Passed to `eta_hat`.
    """
    check_choice("kind", kind, KINDS)
    check_choice("proxy_estimator", proxy_estimator, PROXY_ESTIMATORS)
    with config_context(enable_metadata_routing=True):
        return _Scorer(kind, options, proxy_estimator).set_score_request(
            sensitive_features=True, sensitive_proba=True, sample_weight=True
        )


class _Scorer:
    """scikit-learn's scorer, which calls `predict` with X alone, but for how it predicts."""

    _proxy_estimator = "weighted"  # for scorers that were pickled by an earlier release

    def __init__(self, kind: str, options: dict[str, Any], proxy_estimator: str) -> None:
        self._proxy_estimator = proxy_estimator
        self._method = "predict_proba" if kind == "probabilities" else "predict"
        self._options: dict[str, Any] = {"kind": kind} | options
        self._plain = make_scorer(
            eta_hat, response_method=self._method, greater_is_better=False, **self._options
        )

    def __call__(
        self, estimator: Any, X: Table, y_true: Table, sample_weight: Table = None, **given: Table
    ) -> float:
        given = self._options | given
        given |= {} if sample_weight is None else {"sample_weight": sample_weight}
        inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
        wanted = get_routing_for_object(inner).consumes(self._method, given)
        y_pred = getattr(estimator, self._method)(X, **{name: given[name] for name in wanted})
        if given.get("viewpoint_noise") is not None:
            return -eta_hat(y_true, y_pred, **given)
        features, proba = given.pop("sensitive_features", None), given.pop("sensitive_proba", None)
        weight = row_shares(y_true, y_pred, features, proba, given.get("sample_weight"))
        return -max(
            eta_hat(y_true, y_pred, **given | groups)
            for groups in self._true_groups(y_pred, features, proba, weight)
        )

    def _true_groups(
        self, y_pred: Table, features: Table, proba: Table, weight: Array
    ) -> list[dict[str, Any]]:
        """The arguments of `eta_hat` for each estimate of them."""
        if proba is None:
            if features is None or (is_known := require_label(features)).all():
                return [{"sensitive_features": features}]
            stand_in = np.where(is_known, np.arange(len(weight)), is_known.argmax())
            filled = as_frame(features).iloc[stand_in].to_numpy(dtype=object)
            return [{"sensitive_features": filled, "sample_weight": weight * is_known}]
        proxy, kind = DiscreteViewpoint.from_proba(proba), self._options["kind"]
        if features is None:
            found = [proxy] if self._proxy_estimator != "regression" else []
            found += [regress(proxy, weight)] if self._proxy_estimator != "weighted" else []
            return [{"sensitive_proba": one} for one in found]
        proxy, codes = match_labels(features, proxy)
        check_proxy(proxy, codes)
        if kind == "continuous":
            outputs = check_finite("y_pred", y_pred)[:, None]
            guess = estimate_groups(proxy, codes, outputs, weight, np.sign(weight)).guess
            return [{"sensitive_proba": guess}]
        outputs = class_proba(None, y_pred, kind)[0]
        estimated = estimate_groups(proxy, codes, outputs, weight, np.sign(weight))
        return [{"sensitive_proba": estimated.memberships}]

    def __repr__(self) -> str:
        return repr(self._plain)

    def set_score_request(self, **requests: Any) -> "_Scorer":
        self._plain.set_score_request(**requests)
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_plain"), name)


def check_kind(kind: str, target_noise: float | None) -> None:
    """Refuse an unknown kind of predictions, and a noise for any but continuous ones."""
    check_choice("kind", kind, KINDS)
    if target_noise is not None and kind != "continuous":
        raise ValueError('target_noise applies only to kind="continuous".')


def row_shares(y_true: Table, y_pred: Table, features: Table, proba: Table, weight: Table) -> Array:
    """Check that the arguments describe the same rows, and return weights that sum to 1."""
    if count_rows(y_pred) == 0:
        raise ValueError("y_pred is empty.")
    given = {"y_true": y_true, "sensitive_features": features, "sensitive_proba": proba}
    check_aligned("y_pred", y_pred, **given)
    warn_if_misordered(y_pred=y_pred, sample_weight=weight, **given)
    weight = check_weights(weight, count_rows(y_pred))
    return weight / weight.sum()


def _groups(features: Table, proba: Table, weight: Array) -> Any:
    return screen_groups(given_groups(features, proba, is_sparse=True), weight)


def _joint_table(
    y_true: Table,
    y_pred: Table,
    *,
    sensitive_features: Table = None,
    sensitive_proba: Table = None,
    sample_weight: Table = None,
    kind: str = "decisions",
) -> pd.DataFrame:
    """Pr(y, v), with a row for each class and a column for each group."""
    check_choice("kind", kind, KINDS[:2])
    weight = row_shares(y_true, y_pred, sensitive_features, sensitive_proba, sample_weight)
    proba, classes = class_proba(y_true, y_pred, kind)
    viewpoint = _groups(sensitive_features, sensitive_proba, weight)
    return pd.DataFrame(
        (proba.T * weight) @ viewpoint.proba,
        index=pd.Index(classes, name="prediction"),
        columns=pd.Index(viewpoint.groups, name="group", tupleize_cols=False),
    )


def class_proba(y_true: Table, y_pred: Table, kind: str) -> tuple[Array, list[Any]]:
    """Predictions as probabilities of shape (n_rows, n_classes), and the classes."""
    shape = np.shape(y_pred)
    is_one_column = len(shape) == 1 or shape[1] == 1
    known = [] if y_true is None else pd.DataFrame(y_true).iloc[:, 0].dropna().unique().tolist()
    if kind == "probabilities":
        if is_one_column:
            second = check_finite("y_pred", y_pred)
            y_pred = np.column_stack([1 - second, second])
        proba = check_probabilities("y_pred", y_pred)
        classes = sorted(known) if len(known) == proba.shape[1] else range(proba.shape[1])
        return proba, list(getattr(y_pred, "columns", classes))

    codes, classes = encode_labels("y_pred", pd.DataFrame(y_pred).iloc[:, 0])
    if not is_one_column or any(isinstance(c, float) and c % 1 and c not in known for c in classes):
        raise ValueError(
            'y_pred does not hold decisions. Declare kind="probabilities" for class '
            'probabilities, or kind="continuous" for the predictions of a regressor.'
        )
    if len(classes) == 1 and len(known) == 2 and classes[0] in known:
        # Everybody got the same decision, and only y_true tells which of the two it was.
        codes, classes = codes + sorted(known).index(classes[0]), sorted(known)
    return np.eye(len(classes))[codes], classes


def selected_shares(joint: pd.DataFrame, pos_label: Any) -> Array:
    """Pr(y₊, v) for each group."""
    classes = list(joint.index)
    if pos_label is None:
        if len(classes) == 2:
            pos_label = classes[1]
        elif len(classes) == 1 and classes[0] in (-1, 0, 1):
            pos_label = 1
        else:
            raise ValueError(f"Pass pos_label to say which of {classes} means selected.")
    if pos_label in classes:
        return joint.to_numpy()[classes.index(pos_label)]
    if len(classes) > 1:
        raise ValueError(f"pos_label={pos_label!r} is none of the predictions, {classes}.")
    return np.zeros(joint.shape[1])


def _target_positions(y_true: Table, y_pred: Table, weight: Array, noise: float | None) -> Array:
    prediction = check_finite("y_pred", y_pred)
    if noise is None:
        if y_true is None:
            raise ValueError("Continuous predictions need y_true or target_noise.")
        noise = float(np.sqrt(weight @ (check_finite("y_true", y_true) - prediction) ** 2))
        if noise == 0:
            raise ValueError(
                "y_pred equals y_true, so its Gaussian has no width. Set target_noise."
            )
    return _ratios.in_noise_units(prediction, check_number("target_noise", noise, ends="()"))


def continuous_values(sensitive_features: Table, sensitive_proba: Table) -> Array:
    """The values of a viewpoint that has been declared continuous."""
    if sensitive_features is None or sensitive_proba is not None:
        raise ValueError(
            "viewpoint_noise declares a continuous viewpoint: pass its values as "
            "sensitive_features, and no sensitive_proba."
        )
    return check_finite("sensitive_features", sensitive_features)
