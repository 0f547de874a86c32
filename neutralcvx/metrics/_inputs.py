"""From a metric's arguments to arrays and tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx import _ratios
from neutralcvx._ranking import Cuts, check_cuts
from neutralcvx._terms import option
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
from neutralcvx.exceptions import InputError
from neutralcvx.metrics._cuts import WorstCuts
from neutralcvx.metrics._rates import Rates
from neutralcvx.viewpoints import (
    Groups,
    Strata,
    describe_lone_groups,
    encode_labels,
    find_positive,
    given_groups,
    read_strata,
)

KINDS = ("decisions", "probabilities", "continuous")


def check_kind(kind: str, target_noise: float | None) -> None:
    """Refuse an unknown kind of predictions, and a noise for any but continuous ones."""
    check_choice("kind", kind, KINDS)
    if target_noise is not None and kind != "continuous":
        raise InputError(
            f"{option.target_noise} applies only to {option('kind', 'continuous')}.", "target_noise"
        )


def row_shares(y_true: Table, y_pred: Table, features: Table, proba: Table, weight: Table) -> Array:
    """Check that the arguments describe the same rows, and return weights that sum to 1."""
    if count_rows(y_pred) == 0:
        raise InputError("y_pred is empty.", "y_pred")
    given = {"y_true": y_true, "sensitive_features": features, "sensitive_proba": proba}
    check_aligned("y_pred", y_pred, **given)
    warn_if_misordered(y_pred=y_pred, **given, sample_weight=weight)
    weight = check_weights(weight, count_rows(y_pred))
    return weight / weight.sum()


def read_groups(features: Table, proba: Table, weight: Array, strata: Any = None) -> Groups:
    """The groups that have weight, from exactly one of labels and probabilities."""
    viewpoint = given_groups(features, proba, is_sparse=True)
    return Groups.of(viewpoint, weight, strata=strata).screened()


def read_rates(
    y_true: Table,
    y_pred: Table,
    *,
    sensitive_features: Table = None,
    sensitive_proba: Table = None,
    sample_weight: Table = None,
    kind: str = "decisions",
    conditional_on: str | None = None,
    control_features: Table = None,
    pos_label: Any = None,
) -> Rates:
    """The table of rates that a metric's arguments describe."""
    check_choice("kind", kind, KINDS[:2])
    strata = strata_of(y_true, y_pred, conditional_on, control_features, pos_label)
    weight = row_shares(y_true, y_pred, sensitive_features, sensitive_proba, sample_weight)
    proba, classes = class_proba(y_true, y_pred, kind)
    groups = read_groups(sensitive_features, sensitive_proba, weight, strata)
    found = Rates.of(proba, classes, groups)
    for sentence in describe_lone_groups(found.sizes, found.sizes.sum(axis=1)) if strata else []:
        warn(sentence, "conditional_on" if control_features is None else "control_features")
    return found


def read_cuts(
    y_true: Table,
    y_pred: Table,
    cuts: Cuts,
    *,
    sensitive_features: Table = None,
    sensitive_proba: Table = None,
    sample_weight: Table = None,
    kind: str = "continuous",
    conditional_on: str | None = None,
    control_features: Table = None,
    pos_label: Any = None,
) -> WorstCuts:
    """The measures at the worst cuts that a metric's arguments describe."""
    strata = strata_of(y_true, y_pred, conditional_on, control_features, pos_label)
    weight = row_shares(y_true, y_pred, sensitive_features, sensitive_proba, sample_weight)
    scores, classes = read_scores(y_true, y_pred, kind)
    if classes is None and pos_label is not None and conditional_on != "positive":
        raise InputError(
            "Of plain scores the highest are selected, so pos_label does not apply. For two "
            'classes\' probabilities, state kind="probabilities".',
            "pos_label",
        )
    groups = read_groups(sensitive_features, sensitive_proba, weight, strata)
    return WorstCuts(scores, classes, groups, check_cuts(cuts))


def read_scores(y_true: Table, y_pred: Table, kind: str) -> tuple[Array, list[Any] | None]:
    """The numbers to cut. For probabilities they are the second class's, and there are classes."""
    check_choice("kind", kind, KINDS)
    table, classes = read_outcome(y_true, y_pred, kind if kind == "probabilities" else "continuous")
    if table.shape[1] > 2:
        raise InputError(
            f"{option.cuts} needs two classes; {option.y_pred} has {table.shape[1]}.", "cuts"
        )
    return table[:, -1], classes


def strata_of(
    y_true: Table, y_pred: Table, conditional_on: str | None, control: Table, pos_label: Any
) -> Strata | None:
    """The strata of a metric's rows."""
    check_aligned("y_pred", y_pred, y_true=y_true, control_features=control)
    return read_strata(y_true, conditional_on, pos_label, control)


def check_discrete(viewpoint_noise: float | None) -> None:
    """Refuse strata beside a continuous viewpoint."""
    if viewpoint_noise is not None:
        raise InputError(
            f"{option.conditional_on} and {option.control_features} compare groups, and this "
            "viewpoint is continuous. Measure the rows of each stratum on their own.",
            "viewpoint_noise",
        )


def read_outcome(y_true: Table, y_pred: Table, kind: str) -> tuple[Array, list[Any] | None]:
    """`class_proba`, or for continuous predictions their one column and no classes."""
    if kind == "continuous":
        return check_finite("y_pred", y_pred)[:, None], None
    return class_proba(y_true, y_pred, kind)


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
        raise InputError(
            'y_pred does not hold decisions. Declare kind="probabilities" for class '
            'probabilities, or kind="continuous" for the predictions of a regressor.',
            "kind",
        )
    if len(classes) == 1 and len(known) == 2 and classes[0] in known:
        # Everybody got the same decision, and only y_true tells which of the two it was.
        codes, classes = codes + sorted(known).index(classes[0]), sorted(known)
    return np.eye(len(classes))[codes], classes


def selected_class(classes: Sequence[Any], pos_label: Any) -> int | None:
    """The position of the prediction that means selected; None if everybody has another."""
    is_other = classes[0] in (-1, 0) if pos_label is None else classes[0] != pos_label
    return None if len(classes) == 1 and is_other else find_positive(list(classes), pos_label)


def target_positions(y_true: Table, y_pred: Table, weight: Array, noise: float | None) -> Array:
    """Continuous predictions in units of their noise, by default the root-mean-square error."""
    prediction = check_finite("y_pred", y_pred)
    if noise is None:
        if y_true is None:
            raise InputError(
                f"Continuous predictions need {option.y_true} or {option.target_noise}.",
                "target_noise",
            )
        noise = float(np.sqrt(weight @ (check_finite("y_true", y_true) - prediction) ** 2))
        if noise == 0:
            raise InputError(
                f"{option.y_pred} equals {option.y_true}, so its Gaussian has no width. Set "
                f"{option.target_noise}.",
                "target_noise",
            )
    return _ratios.in_noise_units(prediction, check_number("target_noise", noise, ends="()"))


def continuous_values(sensitive_features: Table, sensitive_proba: Table) -> Array:
    """The values of a viewpoint that has been declared continuous."""
    if sensitive_features is None or sensitive_proba is not None:
        raise InputError(
            "viewpoint_noise declares a continuous viewpoint: pass its values as "
            "sensitive_features, and no sensitive_proba.",
            "viewpoint_noise",
        )
    return check_finite("sensitive_features", sensitive_features)
