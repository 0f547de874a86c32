"""The linear program for the most accurate neutral decisions, solved on clusters of rows.

    maximise    Σ_ik gain_ki p_ki
    subject to  Σ_i loads_ci p_ki ≤ limits_kc  for every class k and line c,   Σ_k p_ki = 1,   p ≥ 0

With its multipliers λ, row i prefers the class with the largest gain_ki − Σ_c λ_kc loads_ci. The
program is solved with one p for each cluster of rows, and each cluster whose rows disagree is
split. Once none does, the dual value of λ on all rows equals the clusters' optimum, so both are
optimal. Only clusters on the boundary split, and identical rows never do. With many
bounds that alone would take many rounds, so the first clusters come from a smoothed dual.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, linprog, minimize

from neutralcvx._typing import Array
from neutralcvx.constraints import Constraints
from neutralcvx.decisions._search import search_decisions
from neutralcvx.decisions._task import DecisionTask, describe_coarseness

_GAP = 1e-6


def find_costs(
    f: Array, g: Array, weight: Array, constraints: Constraints
) -> tuple[Array, str | None]:
    """The costs (n_classes, n_groups) of the rule argmax(f − costs @ g), and any caveat.

    f has shape (n_classes, n) and g (n_groups, n).
    """
    f, g, weight = f[:, weight > 0], g[:, weight > 0], weight[weight > 0]
    task, unconstrained = DecisionTask(f, constraints, g, weight), f.argmax(axis=0)
    if task.is_met(unconstrained):
        return np.zeros((len(f), len(g))), None
    multipliers, optimum = solve_program(task)
    costs = constraints.columns.on_groups(task.coefficients.combined(multipliers))
    rule, everybody = search_decisions(task, f - costs @ g, g), constraints.columns.unit_on_groups
    costs -= rule.weights + np.outer(rule.intercepts, everybody)
    if not rule.is_met:
        costs = constant_costs(constraints)
    chosen, baseline = (f - costs @ g).argmax(axis=0), task.constant_value
    lost = constraints.classes[np.setdiff1d(unconstrained, chosen)]
    return costs, describe_coarseness(task.value(chosen) - baseline, optimum - baseline, lost)


def constant_costs(constraints: Constraints) -> Array:
    """Costs that give everybody the likeliest class. No probability outweighs a cost of 2."""
    is_other = np.arange(len(constraints.classes)) != constraints.class_shares.argmax()
    return 2 * np.outer(is_other, constraints.columns.unit_on_groups)


def decide(f: Array, g: Array, costs: Array) -> Array:
    """The rule's one-hot decisions, of shape (n_classes, n)."""
    return 1.0 * ((f - costs @ g).argmax(axis=0) == np.arange(len(f))[:, None])


def solve_program(task: DecisionTask) -> tuple[Array, float]:
    """The multipliers, of shape (n_classes, n_lines), and the optimal value."""
    n_classes = len(task.gain)
    cluster = _first_clusters(task)
    while True:
        multipliers, value = _solve_clusters(task, cluster)
        preference = task.gain - multipliers @ task.loads
        finer = _renumber(cluster * n_classes + preference.argmax(axis=0))
        dual_value = preference.max(axis=0).sum() + np.vdot(multipliers, task.limits)
        if finer.max() == cluster.max() or dual_value - value <= _GAP:
            return multipliers, value
        cluster = finer


def _first_clusters(task: DecisionTask) -> Array:
    """Rows near a rough boundary one by one, and the others by their preference and distance."""
    preference = (task.gain - _rough_multipliers(task) @ task.loads) / task.weight
    runner_up, best = np.partition(preference, -2, axis=0)[-2:]
    rank = np.argsort(np.argsort(best - runner_up))
    n_single = 4 * len(task.gain) * len(task.loads)
    band = np.log2(np.maximum(rank / n_single, 1)).astype(int)
    coarse = n_single + band * len(task.gain) + preference.argmax(axis=0)
    return _renumber(np.where(rank < n_single, rank, coarse))


def _rough_multipliers(task: DecisionTask) -> Array:
    """Minimise the dual, Σ_i max_k preference_ki, with a soft maximum that is made ever harder."""
    gain, loads = task.gain / task.weight, task.loads / task.weight
    scale = np.sqrt(loads**2 @ task.weight) + 1e-6
    loads, limits = loads / scale[:, None], (task.limits / scale).ravel()

    def dual(flat: Array, softness: float) -> tuple[float, Array]:
        preference = gain - flat.reshape(len(gain), -1) @ loads
        best = preference.max(axis=0)
        odds = np.exp(np.maximum((preference - best) / softness, -50))
        total = odds.sum(axis=0)
        slope = -(odds * (task.weight / total)) @ loads.T
        return (
            best + softness * np.log(total)
        ) @ task.weight + flat @ limits, slope.ravel() + limits

    flat = np.zeros(len(gain) * len(loads))
    for softness in (0.03, 0.005, 0.001):
        options = {"maxiter": 300, "ftol": 1e-10, "gtol": 1e-6}
        flat = minimize(dual, flat, (softness,), jac=True, bounds=Bounds(0), options=options).x
    return flat.reshape(len(gain), -1) / scale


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
        b_ub=task.limits.ravel() * n_rows,
        A_eq=sparse.hstack([sparse.eye_array(len(mass))] * n_classes),
        b_eq=mass * n_rows,
    )
    if not solution.success:
        raise RuntimeError(f"The linear program for the decisions failed: {solution.message}")
    return np.maximum(-solution.ineqlin.marginals, 0).reshape(n_classes, -1), -solution.fun / n_rows
