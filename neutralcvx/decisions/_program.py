"""The linear program for the most accurate neutral decisions, solved on clusters of rows.

    maximise    Σ_ik gain_ki p_ki
    subject to  Σ_i a_ci p_ki ≤ limits_kc  for each class k, comparison c;   Σ_k p_ki = 1,   p ≥ 0

With its multipliers λ, row i prefers the class with the largest gain_ki − Σ_c λ_kc a_ci. The
program is solved with one p for each cluster of rows, and each cluster whose rows disagree is
split. Once none does, the dual value of λ on all rows equals the clusters' optimum, so both are
optimal. Only clusters on the boundary split, and identical rows never do. With many
bounds that alone would take many rounds, so the first clusters come from a smoothed dual.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, linprog, minimize

from neutralcvx._typing import Array
from neutralcvx.decisions._task import DecisionTask

_GAP = 1e-6


def solve_program(task: DecisionTask) -> tuple[Array, float] | None:
    """The multipliers, (n_classes, n_comparisons), and the optimal value; None if it has none."""
    n_classes = len(task.gain)
    cluster = _first_clusters(task)
    while (found := _solve_clusters(task, cluster)) is not None:
        multipliers, value = found
        preference = task.gain - multipliers @ task.mixture @ task.loads
        finer = _renumber(cluster * n_classes + preference.argmax(axis=0))
        dual_value = preference.max(axis=0).sum() + np.vdot(multipliers, task.limits)
        if finer.max() == cluster.max() or dual_value - value <= _GAP:
            return multipliers, value
        cluster = finer
    return None


def _first_clusters(task: DecisionTask) -> Array:
    """Rows near a rough boundary one by one, and the others by their preference and distance."""
    preference = (task.gain - _rough_multipliers(task) @ task.mixture @ task.loads) / task.weight
    runner_up, best = np.partition(preference, -2, axis=0)[-2:]
    rank = np.argsort(np.argsort(best - runner_up))
    n_single = 4 * len(task.gain) * len(task.loads)
    band = np.log2(np.maximum(rank / n_single, 1)).astype(int)
    coarse = n_single + band * len(task.gain) + preference.argmax(axis=0)
    return _renumber(np.where(rank < n_single, rank, coarse))


def _rough_multipliers(task: DecisionTask) -> Array:
    """Minimise the dual, Σ_i max_k preference_ki, with a soft maximum that is made ever harder."""
    gain, loads = task.gain / task.weight, task.loads / task.weight
    scale = np.sqrt(task.mean_squares) + 1e-6
    limits = (task.limits / scale).ravel()

    def dual(flat: Array, softness: float) -> tuple[float, Array]:
        preference = gain - (flat.reshape(len(gain), -1) / scale) @ task.mixture @ loads
        best = preference.max(axis=0)
        odds = np.exp(np.maximum((preference - best) / softness, -50))
        total = odds.sum(axis=0)
        slope = -task.combine((odds * (task.weight / total)) @ loads.T) / scale
        return (
            best + softness * np.log(total)
        ) @ task.weight + flat @ limits, slope.ravel() + limits

    flat = np.zeros(len(limits))
    for softness in (0.03, 0.005, 0.001):
        options = {"maxiter": 300, "ftol": 1e-10, "gtol": 1e-6}
        flat = minimize(dual, flat, (softness,), jac=True, bounds=Bounds(0), options=options).x
    return flat.reshape(len(gain), -1) / scale


def _renumber(codes: Array) -> Array:
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def _solve_clusters(task: DecisionTask, cluster: Array) -> tuple[Array, float] | None:
    # The variables are each cluster's weight in each class, which keeps the coefficients near 1.
    mass = np.bincount(cluster, task.weight)
    gain, loads = (
        np.array([np.bincount(cluster, row) for row in table]) / mass
        for table in (task.gain, task.loads)
    )
    # Further variables hold each class's sum on each indicator, which keeps comparisons short.
    (n_classes, n_rows), n_sums = task.gain.shape, len(task.gain) * len(loads)
    each, zeros = sparse.eye_array(n_classes), sparse.csr_array((task.limits.size, gain.size))
    equalities = [
        [sparse.kron(np.ones((1, n_classes)), sparse.eye_array(len(mass))), None],
        [sparse.kron(each, sparse.csr_array(loads)), -sparse.eye_array(n_sums)],
    ]
    solution = linprog(
        np.append(-gain, np.zeros(n_sums)),
        A_ub=sparse.hstack([zeros, sparse.kron(each, task.mixture)]),
        b_ub=task.limits.ravel() * n_rows,
        A_eq=sparse.block_array(equalities),
        b_eq=np.append(mass * n_rows, np.zeros(n_sums)),
        bounds=[(0, None)] * gain.size + [(None, None)] * n_sums,
    )
    if not solution.success:
        return None
    return np.maximum(-solution.ineqlin.marginals, 0).reshape(n_classes, -1), -solution.fun / n_rows
