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
pos_label : label
    The class that means selected, for the metrics that need one. It may be left out only if the
    labels are 0 and 1, −1 and 1, or booleans: it is then 1 or True.

All but `calders_verwer_score` and `selection_rate` can compare groups only within strata:

conditional_on : {"target", "positive"}
    Within each class of `y_true`, or only within the class `pos_label`.
control_features : array of shape (n_rows,) or (n_rows, n_columns)
    Within each of its values.
"""

from neutralcvx.metrics._cuts import WorstCuts
from neutralcvx.metrics._inputs import (
    KINDS,
    check_discrete,
    check_kind,
    continuous_values,
    read_outcome,
    row_shares,
    selected_class,
    strata_of,
)
from neutralcvx.metrics._measures import (
    calders_verwer_score,
    difference,
    eta_hat,
    impact_ratio,
    normalized_prejudice_index,
    ratio_distance,
    ratio_table,
    selection_rate,
    total_variation_distance,
)
from neutralcvx.metrics._rates import Rates
from neutralcvx.metrics._scorer import neutrality_scorer

__all__ = [
    "calders_verwer_score",
    "difference",
    "eta_hat",
    "impact_ratio",
    "neutrality_scorer",
    "normalized_prejudice_index",
    "ratio_distance",
    "ratio_table",
    "selection_rate",
    "total_variation_distance",
]
