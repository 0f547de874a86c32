"""Randomised rounding, for where chance in a few rows breaks a bound at some cut.

No smooth constraint then says which of the many nearly equal rankings meets every bound. So θ takes
small random steps, and keeps each that misses the bounds by less, or by little more.
"""

from typing import Any

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.cuts._constraints import ROUNDING, CutConstraints, training_scores
from neutralcvx.cuts._stand_in import Subsample
from neutralcvx.problems import loss_curvature

_DRAWS_PER_ROW = 30
_MOST_ENTRIES = 1.5e8  # draws × rows × indicators
_DIRECTIONS = 128
# A miss this small may take all the draws to make progress, and one twice as large half of them.
_NEAR_MISS, _PROGRESS = 0.02, 0.9
_TEMPERATURE = 0.3  # the share by which a step that is kept may add to the miss, on average
# As shares of the scores' deviation: the shortest step, and the longest of either kind.
_SHORTEST, _LONGEST = 0.005, (0.06, 0.4)
# On that scale, the distance from the start at which a miss counts double, first and last.
_REACHES = 0.15, 1.0


def round_at_random(
    problem: Any, constraints: CutConstraints, sample: Subsample, start: Array
) -> Array:
    """The first θ near `start` that meets the constraints, or else `start` itself."""
    n_rows, terms = len(constraints.weight), problem.user_terms
    n_draws = int(min(_DRAWS_PER_ROW * n_rows, _MOST_ENTRIES / (n_rows * len(constraints.used))))
    scores = origin = training_scores(problem, start)
    if n_draws < _DIRECTIONS or not np.ptp(origin):
        return start
    generator, table = np.random.default_rng(0), constraints.indicators(np.arange(n_rows))
    steps = _directions(problem, constraints, sample, start, generator)
    changes = [training_scores(problem, start + step) - origin for step in steps]
    variance = np.cov(origin, aweights=constraints.weight, ddof=0)

    def measure(scores: Array) -> tuple[float, float]:
        """The size of the misses, and the squared distance from the start."""
        excesses = constraints.excesses(constraints.ranking(scores), table)
        distance = constraints.weight @ (scores - origin) ** 2 / variance
        return float(np.linalg.norm(excesses[excesses > ROUNDING])), distance

    theta, (miss, distance) = start, measure(origin)
    if not miss:
        return start
    longest = np.resize(_LONGEST, n_draws)
    lengths = _SHORTEST * (longest / _SHORTEST) ** generator.random(n_draws)
    lengths *= generator.choice([-1, 1], n_draws)
    allowances = 1 + generator.exponential(_TEMPERATURE, n_draws)
    least, deadline = np.inf, 0.0
    for draw, reach in enumerate(np.geomspace(*_REACHES, n_draws) ** 2):
        if miss < _PROGRESS * least:
            least, deadline = miss, draw + max(n_draws * _NEAR_MISS / miss, _DIRECTIONS)
        if draw > deadline:
            break
        moved = scores + lengths[draw] * changes[draw % _DIRECTIONS]
        drawn, found = theta + lengths[draw] * steps[draw % _DIRECTIONS], measure(moved)
        is_kept = found[0] * (reach + found[1]) <= allowances[draw] * miss * (reach + distance)
        if is_kept and (terms is None or not terms.strays(drawn, start)):
            theta, scores, (miss, distance) = drawn, moved, found
            if not miss:
                return theta
    return start


def _directions(
    problem: Any, constraints: CutConstraints, sample: Subsample, start: Array, generator: Any
) -> Array:
    """Steps (n, n_params) that change the scores by their own deviation.

    Each is a fit to noise, so all cost the objective about equally little. Every second one keeps
    the groups' mean scores, and so can go far without a large miss.
    """
    curvature, weight = loss_curvature(problem.at(start), True), sample.weight
    (scores,) = sample.scores(start[None])
    ranks = scores.argsort().argsort()  # so that the order of the rows changes nothing
    noise = generator.normal(size=(_DIRECTIONS, len(weight)))[:, ranks] * np.sqrt(weight)
    steps = curvature.solve(sample.gradients(noise).T).T
    groups = sample.indicators[: len(constraints.constraints.indicators.groups)]
    # Neither the scores' level nor their scale changes a cut.
    plain = np.vstack([np.ones(len(weight)), scores])
    for kept, part in (plain, steps[::2]), (np.vstack([plain, groups]), steps[1::2]):
        normals = sample.gradients(kept * weight)
        pushes = curvature.solve(normals.T)
        part -= part @ normals.T @ np.linalg.pinv(normals @ pushes, 1e-10) @ pushes.T
    sizes = np.array([[problem.step_length(step)] for step in (start - problem.constant(), *steps)])
    return steps * sizes[0] / np.where(sizes[1:] > 1e-9, sizes[1:], np.inf)
