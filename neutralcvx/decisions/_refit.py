"""The best probabilities that go with given decisions.

A row keeps its class while that class's score leads each other's, which is linear in θ.
"""

from typing import Any

import numpy as np

from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx.constraints import largest
from neutralcvx.decisions._problem import DecisionProblem
from neutralcvx.problems import JointProblem, LinearConstraints
from neutralcvx.solvers import SCP, DirectStep

_MARGIN = 1e-5  # of a lead, which the solver's tolerance and rounding cannot undo
_NEW_LEADS = 500
_ROUNDS = 4


def refit(problem: DecisionProblem, decided: Array, guess: Array) -> Array:
    """Solve the problem on probabilities among the θ that decide as `decided` does.

    Only the smallest leads are constrained: those at a `guess`, and then those that an answer
    breaks. The last answer may still break some.
    """
    model: Any = problem.decisions.model
    contrasts = np.pad(model.scores.contrasts, ((1, 0), (0, 0)))
    cutoffs = model.bounded.cutoff * (np.arange(len(contrasts)) == 0)
    matrix, limits, theta = np.empty((0, len(guess))), np.empty(0), guess
    for turn in range(_ROUNDS):
        found = problem.smooth.rows.all.sum(_smallest_leads, contrasts, cutoffs, decided, theta)
        slopes, levels = map(np.concatenate, found)
        leads = slopes @ theta + levels
        if turn and leads.min() > 0:
            break
        new = largest(-leads, _NEW_LEADS)
        matrix, limits = np.vstack([matrix, -slopes[new]]), np.append(limits, levels[new] - _MARGIN)
        held = JointProblem(problem.probabilities, LinearConstraints(matrix, limits))
        theta = SCP(step=DirectStep(), tol=1e-7, max_iter=20).solve(held, decided).theta
    return theta


def _smallest_leads(
    block: Block, contrasts: Array, cutoffs: Array, decided: Array, theta: Array
) -> tuple[list[Array], list[Array]]:
    """A block's leads that are smallest at θ, each as slopes @ θ + level."""
    before, scores = (
        block.design.dot(contrasts @ one.reshape(contrasts.shape[1], -1)) + cutoffs[:, None]
        for one in (decided, theta)
    )
    own = before.argmax(axis=0)
    rival, row = np.nonzero((np.arange(len(scores))[:, None] != own) & (block.weight > 0))
    smallest = largest(scores[rival, row] - scores[own[row], row], _NEW_LEADS)
    rival, row = rival[smallest], row[smallest]
    differences, inputs = (
        contrasts[own[row]] - contrasts[rival],
        block.select(row).design.to_array(),
    )
    slopes = (differences[:, :, None] * inputs[:, None]).reshape(len(row), len(theta))
    return [slopes], [cutoffs[own[row]] - cutoffs[rival]]
