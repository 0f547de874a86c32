"""A proof that no predictions at all meet some bounds, by column generation.

The constraints' values of any predictions are a mixture of those of whole decisions. A small linear
program finds the mixture of the decisions so far that breaks them least, and its multipliers λ say
which decisions to add: those with the least λ · values. If even that is positive, every mixture
breaks a constraint.
"""

import numpy as np
from scipy.optimize import linprog

from neutralcvx._typing import Array
from neutralcvx.constraints import TOLERANCE, Constraints
from neutralcvx.decisions._task import DecisionTask

IMPOSSIBLE = "No predictions at all meet every bound, whatever the model."
_MAX_COLUMNS = 60


def are_impossible(constraints: Constraints, viewpoint: Array, weight: Array) -> bool:
    """Whether that is proved for rows as in a `Block`. A continuous viewpoint is left out."""
    n_classes, kept = len(constraints.classes), weight > 0
    on_groups = np.isnan(constraints.indicators.centre[constraints.comparisons.indicator])
    gain = np.zeros((n_classes, kept.sum()))
    task = DecisionTask(gain, constraints, viewpoint[:, kept], weight[kept], on_groups)
    columns = [task.totals(np.full(kept.sum(), k)).ravel() for k in range(n_classes)]
    while len(columns) < n_classes + _MAX_COLUMNS:
        # The variables are each column's share, and last the largest value.
        is_last = np.arange(len(columns) + 1) == len(columns)
        values = np.column_stack([*columns, -np.ones(task.limits.size)])
        best = linprog(is_last, values, np.zeros(len(values)), [~is_last], [1])
        if not best.success or best.fun <= TOLERANCE:
            return False
        multipliers = -best.ineqlin.marginals.clip(max=0)
        costs = multipliers.reshape(n_classes, -1) @ task.mixture @ task.loads
        columns.append(task.totals(costs.argmin(axis=0)).ravel())
        if multipliers @ columns[-1] > TOLERANCE:
            return True
    return False
