"""Stages of corrections. After each, SCP weighs all trees so far and finds the multipliers."""

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.boosting._corrections import Corrections
from neutralcvx.boosting._ensemble import Ensemble, Weights
from neutralcvx.boosting._forest import Forest, explained
from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.problems import LogisticProblem
from neutralcvx.solvers import SCP, WORKING_SET, LinearFamily

_MAX_STAGES = 4
_WORTHWHILE = 0.1  # the share of the divergence that a stage must remove for another to follow


@explained()
def grow(forest: Forest, bounds: LinearFamily, parts: Array) -> Ensemble:
    """The forest with corrections, if it breaks the bounds.

    Bounds and multipliers are those of the corrections that have not seen each row.
    """
    ensemble = Ensemble(forest, corrections := Corrections(forest, parts))
    weights, weight = ensemble.plain, bounds.problem.rows.all.column("weight")

    def smooth(weights: Weights) -> tuple[LogisticProblem, Array]:
        family = ensemble.family(bounds, corrections.unseen, ensemble.plain)
        theta = weights.theta(family.problem)
        return family.smooth_near(theta), theta

    problem, theta = smooth(weights)
    plain, p = problem.at(theta), problem.predict_proba(theta).T
    ids = plain.working_set(WORKING_SET)
    ids = ids[plain.constraints(ids) > ACCEPTED_VIOLATION]
    if not (len(ids) and forest.can_split):
        return ensemble
    # Without corrections only shrinking meets the bounds, and its multipliers would mislead.
    costs, divergence = _costs(problem, ids, plain.constraints(ids)), np.inf
    costs /= np.sqrt(np.ptp(costs, axis=0) ** 2 @ weight)

    for _ in range(_MAX_STAGES):
        z = weights.coef @ ensemble.training_features(corrections.own).T
        z += weights.intercept[:, None]
        z = z if len(z) == 1 else z[1:] - z[0]
        # Each weight can be fitted to chance, so there are only as many as the bounds need.
        corrections.grow(problem.model, z, p, costs, weight, size=len(ids) * len(z))
        problem, theta = smooth(weights)
        result = SCP(tol=1e-5, max_iter=20).solve(problem, theta)
        weights = Weights(*problem.coefficients(result.theta))
        before, divergence = divergence, result.objective - plain.objective
        if divergence >= (1 - _WORTHWHILE) * before:
            break
        if result.multipliers:
            ids, multipliers = map(np.array, zip(*result.multipliers.items(), strict=True))
            costs = _costs(problem, ids, multipliers)
    return ensemble


def _costs(problem: LogisticProblem, ids: Array, multipliers: Array) -> Array:
    """The coefficient of each f_ik in the Lagrangian, of shape (n_classes, n_rows)."""
    costs = problem.constraints.choose(ids).costs(multipliers, len(problem.classes))
    return costs.on(problem.rows.all.column("viewpoint"))
