"""Stages of corrections. After each, SCP weighs all trees so far and finds the multipliers."""

from typing import Any

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.boosting._corrections import Corrections, Terms
from neutralcvx.boosting._ensemble import Ensemble, Weights
from neutralcvx.boosting._forest import Forest, explained
from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.problems import LogisticProblem
from neutralcvx.solvers import SCP, WORKING_SET, DirectStep, LinearFamily

_MAX_STAGES = 4
_WORTHWHILE = 0.1  # the share of the divergence that a stage must remove for another to follow


@explained()
def grow(forest: Forest, bounds: LinearFamily, parts: Array) -> Ensemble:
    """The forest with corrections, if it breaks the bounds.

    Bounds and multipliers are those of the corrections that have not seen each row.
    """
    ensemble = Ensemble(forest, corrections := Corrections(forest, parts))
    weight, viewpoint = map(bounds.problem.rows.all.column, ("weight", "viewpoint"))
    weights = ensemble.plain

    def smooth(weights: Weights) -> tuple[LogisticProblem, Any]:
        """The problem of the weights, and the point at these of its smooth constraints."""
        family = ensemble.family(bounds, corrections.unseen, ensemble.plain)
        theta = weights.theta(family.problem)
        return family.problem, family.smooth_near(theta).at(theta)

    def terms(point: Any, ids: Array, multipliers: Array) -> Terms:
        return [(outputs, a.on(viewpoint)) for outputs, a in point.costs(ids, multipliers)]

    problem, plain = smooth(weights)
    p, ids = problem.predict_proba(plain.theta).T, plain.working_set(WORKING_SET)
    ids = ids[plain.constraints(ids) > ACCEPTED_VIOLATION]
    if not (len(ids) and forest.can_split):
        return ensemble
    # Without corrections only shrinking meets the bounds, and its multipliers would mislead.
    found, divergence = terms(plain, ids, plain.constraints(ids)), np.inf
    size = np.sqrt(np.ptp(sum(costs for _, costs in found), axis=0) ** 2 @ weight)
    found = [(outputs, costs / size) for outputs, costs in found]
    for _ in range(_MAX_STAGES):
        z = weights.coef @ ensemble.training_features(corrections.own).T
        z += weights.intercept[:, None]
        z = z if len(z) == 1 else z[1:] - z[0]
        # Each weight can be fitted to chance, so there are only as many as the bounds need.
        corrections.grow(z, p, found, weight, size=len(ids) * len(z))
        problem, point = smooth(weights)
        result = SCP(step=DirectStep(), tol=1e-5, max_iter=20).solve(point.problem, point.theta)
        weights = Weights(*problem.coefficients(result.theta))
        before, divergence = divergence, result.objective - plain.objective
        if divergence >= (1 - _WORTHWHILE) * before:
            break
        if result.multipliers:
            ids, multipliers = map(np.array, zip(*result.multipliers.items(), strict=True))
            found = terms(point.problem.at(result.theta), ids, multipliers)
    return ensemble
