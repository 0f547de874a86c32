"""Randomised rounding, for rows so few that a single one can break a bound at a cut.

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
_MOST_ENTRIES = 5e7  # draws × rows × indicators
_DIRECTIONS = 128
_LENGTHS = -2.3, -1.2  # log₁₀ of a step's change in the scores, as a share of their deviation
_TEMPERATURE = 0.3  # the share by which a step that is kept may add to the miss, on average
_REACH = 0.2  # on that scale, the distance from the start at which a miss counts double


def round_at_random(
    problem: Any, constraints: CutConstraints, sample: Subsample, start: Array
) -> Array:
    """The θ near `start` that was seen to miss the constraints by least."""
    n_rows, terms = len(constraints.weight), problem.user_terms
    n_draws = int(min(_DRAWS_PER_ROW * n_rows, _MOST_ENTRIES / (n_rows * len(constraints.used))))
    if n_draws < _DIRECTIONS:
        return start
    # Fits to noise in the scores, which all cost the objective about equally little.
    generator, table = np.random.default_rng(0), constraints.indicators(np.arange(n_rows))
    noise = generator.normal(size=(_DIRECTIONS, len(sample.weight))) * np.sqrt(sample.weight)
    steps = loss_curvature(problem.at(start), True).solve(sample.gradients(noise).T).T
    spread = problem.step_length(start - problem.constant())
    steps *= spread / np.maximum([[problem.step_length(step)] for step in steps], 1e-300)
    scores = origin = training_scores(problem, start)
    reach = _REACH**2 * np.cov(origin, aweights=constraints.weight, ddof=0)
    changes = [training_scores(problem, start + step) - scores for step in steps]

    def miss(scores: Array) -> float:
        excesses = constraints.excesses(constraints.ranking(scores), table)
        distance = constraints.weight @ (scores - origin) ** 2 / reach
        return float(np.linalg.norm(excesses[excesses > ROUNDING]) * (1 + distance))

    theta, best = start, start
    now = least = miss(scores)
    lengths = generator.choice([-1, 1], n_draws) * 10 ** generator.uniform(*_LENGTHS, n_draws)
    allowances = 1 + generator.exponential(_TEMPERATURE, n_draws)
    for draw, (length, allowance) in enumerate(zip(lengths, allowances, strict=True)):
        if not least:
            break
        moved = scores + length * changes[draw % _DIRECTIONS]
        if (found := miss(moved)) <= allowance * now:
            drawn = theta + length * steps[draw % _DIRECTIONS]
            if terms is None or not terms.strays(drawn, start):
                theta, scores, now = drawn, moved, found
                best, least = (theta, now) if now < least else (best, least)
    return best
