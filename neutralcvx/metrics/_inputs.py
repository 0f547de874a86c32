"""From a metric's arguments to arrays and tables."""

from typing import Any

import numpy as np
import pandas as pd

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
    warn,
    warn_if_misordered,
)
from neutralcvx.viewpoints import (
    Strata,
    describe_lone_groups,
    encode_labels,
    find_positive,
    given_groups,
    read_strata,
    screen_groups,
)

KINDS = ("decisions", "probabilities", "continuous")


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


def read_groups(features: Table, proba: Table, weight: Array) -> Any:
    return screen_groups(given_groups(features, proba, is_sparse=True), weight)


def joint_table(
    y_true: Table,
    y_pred: Table,
    strata: Strata | None = None,
    *,
    sensitive_features: Table = None,
    sensitive_proba: Table = None,
    sample_weight: Table = None,
    kind: str = "decisions",
) -> pd.DataFrame:
    """Pr(y, v), with a row for each class and a column for each group; or one such per stratum."""
    check_choice("kind", kind, KINDS[:2])
    weight = row_shares(y_true, y_pred, sensitive_features, sensitive_proba, sample_weight)
    proba, classes = class_proba(y_true, y_pred, kind)
    viewpoint = read_groups(sensitive_features, sensitive_proba, weight)
    columns = pd.Index(viewpoint.groups, name="group", tupleize_cols=False)
    if strata is None:
        index = pd.Index(classes, name="prediction")
        return pd.DataFrame((proba.T * weight) @ viewpoint.proba, index, columns)
    parts = strata.parts(weight)
    tables = [(proba[rows].T * weight[rows]) @ viewpoint.proba[rows] for rows in parts.values()]
    cells = np.sum(tables, axis=1)
    for sentence in describe_lone_groups(cells, cells.sum(axis=1)):
        warn(sentence)
    levels = [pd.Index(list(parts), tupleize_cols=False), classes]
    index = pd.MultiIndex.from_product(levels, names=["stratum", "prediction"])
    # A regression estimate can find less than nobody in a small cell.
    return pd.DataFrame(np.vstack([t * (t.sum(axis=0) > 0) for t in tables]), index, columns)


def strata_of(
    y_true: Table, y_pred: Table, conditional_on: str | None, control: Table, pos_label: Any
) -> Strata | None:
    """The strata of a metric's rows."""
    check_aligned("y_pred", y_pred, y_true=y_true, control_features=control)
    return read_strata(y_true, conditional_on, pos_label, control)


def check_discrete(kind: str, viewpoint_noise: float | None) -> None:
    """Refuse strata beside a continuous variable."""
    if kind == "continuous" or viewpoint_noise is not None:
        raise ValueError(
            "conditional_on and control_features apply only to classes and groups. Measure the "
            "rows of each stratum on their own."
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


def selected_class(classes: list[Any], pos_label: Any) -> int | None:
    """The position of the prediction that means selected; None if everybody has another."""
    is_other = classes[0] in (-1, 0) if pos_label is None else classes[0] != pos_label
    return None if len(classes) == 1 and is_other else find_positive(classes, pos_label)


def selected_shares(joint: pd.DataFrame, pos_label: Any) -> Array:
    """Pr(y₊, v) for each group."""
    position = selected_class(list(joint.index), pos_label)
    return np.zeros(joint.shape[1]) if position is None else joint.to_numpy()[position]


def target_positions(y_true: Table, y_pred: Table, weight: Array, noise: float | None) -> Array:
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
