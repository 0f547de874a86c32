"""The linear program for the most accurate neutral decisions, solved on clusters of rows.

    maximise    Σ_ik gain_ki p_ki
    subject to  Σ_i loads_ci p_ki ≤ 0  for every class k and bound c,   Σ_k p_ki = 1,   p ≥ 0

With its multipliers λ, row i prefers the class with the largest gain_ki − Σ_c λ_kc loads_ci. The
program is solved with one p for each cluster of rows, and each cluster whose rows disagree is
split. Once none does, the dual value of λ on all rows equals the clusters' optimum, so both are
optimal. Only clusters on the boundary split, and identical rows never do.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from neutralcvx._typing import Array
from neutralcvx.estimators._decision_search import DecisionTask

_GAP = 1e-6


def solve_program(task: DecisionTask) -> tuple[Array, float]:
    """The multipliers, of shape (n_classes, n_bounds), and the optimal value."""
    n_classes = len(task.gain)
    cluster = _renumber(task.loads.argmax(axis=0) * n_classes + task.gain.argmax(axis=0))
    while True:
        multipliers, value = _solve_clusters(task, cluster)
        preference = task.gain - multipliers @ task.loads
        finer = _renumber(cluster * n_classes + preference.argmax(axis=0))
        if finer.max() == cluster.max() or preference.max(axis=0).sum() - value <= _GAP:
            return multipliers, value
        cluster = finer


def _renumber(codes: Array) -> Array:
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def _solve_clusters(task: DecisionTask, cluster: Array) -> tuple[Array, float]:
    # The variables are each cluster's weight in each class, which keeps the coefficients near 1.
    mass = np.bincount(cluster, task.weight)
    gain, loads = (
        np.array([np.bincount(cluster, row) for row in table]) / mass
        for table in (task.gain, task.loads)
    )
    n_classes, n_rows = task.gain.shape
    solution = linprog(
        -gain.ravel(),
        A_ub=sparse.block_diag([sparse.csr_array(loads)] * n_classes),
        b_ub=np.zeros(n_classes * len(loads)),
        A_eq=sparse.hstack([sparse.eye_array(len(mass))] * n_classes),
        b_eq=mass * n_rows,
    )
    if not solution.success:
        raise RuntimeError(f"The linear program for the decisions failed: {solution.message}")
    return np.maximum(-solution.ineqlin.marginals, 0).reshape(n_classes, -1), -solution.fun / n_rows
