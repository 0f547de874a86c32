"""A two-class problem as plain arrays, with identical rows merged.

For multipliers λ and costs c = λᵀa, its Lagrangian at the scores z = Aθ is

    Σ weight · (softplus(z) + c σ(z) − y z) + ½ Σ ridge · θ² − λᵀ limits
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from neutralcvx._rows import Block, Rows, StandardisedDesign, distinct_rows
from neutralcvx._typing import Array
from neutralcvx.constraints import Chosen
from neutralcvx.convexification._parabolas import ROUNDING, Boxes, Curve, Quadratic
from neutralcvx.problems import LogisticProblem

MAX_NUMBERS = 20_000_000
_MAX_PARAMS = 500


def can_merge(problem: LogisticProblem, n_constraints: int) -> bool:
    """Whether a problem has this form, and is small enough to hold as dense arrays."""
    size = problem.rows.count * (problem.n_params + n_constraints)
    is_small = problem.n_params <= _MAX_PARAMS and size <= MAX_NUMBERS
    return len(problem.classes) == 2 and bool(np.isfinite(problem.C)) and is_small


class BinaryLagrangian:
    """The module's Lagrangian on the distinct rows.

    Rows with the same inputs get the same score, so their y and a are averaged.

    Attributes
    ----------
    row_of : array of shape (n_rows,)
        The distinct row of each of the problem's, or −1 if that has no weight.
    design : array of shape (n, n_params)
        A, whose last column is 1.
    weight, y : arrays of shape (n,)
    a, limits : arrays of shape (m, n) and (m,)
        Each constraint as Σ weight · σ(z) a ≤ limit.
    """

    def __init__(self, problem: LogisticProblem, constraints: Chosen) -> None:
        self.problem, self.ridge = problem, problem.ridge
        block = Rows(problem.rows.all.sum(_listed)[0]).gather()
        block, has_weight = block.select(np.flatnonzero(block.weight > 0)), block.weight > 0
        design = np.ascontiguousarray(block.design.to_array())
        first, places = distinct_rows(design)
        self.row_of = np.full(len(has_weight), -1)
        self.row_of[has_weight] = places
        self.design, self.weight = design[first], np.bincount(places, block.weight)
        shares = block.weight / self.weight[places]
        average = sparse.csr_array((shares, (places, np.arange(len(places)))))
        self.y, a = average @ block.target, constraints.coefficients.on(block.viewpoint) @ average.T
        is_first = constraints.classes == 0  # whose probability is 1 − σ
        self.a = np.where(is_first[:, None], -a, a)
        self.limits = constraints.limits - is_first * (a @ self.weight)

    def gram(self, curvatures: Array) -> Array:
        """Aᵀ diag(weight · curvatures) A."""
        return StandardisedDesign(self.design).grams((self.weight * curvatures)[None])[0]

    def gradient(self, slopes: Array) -> Array:
        """The gradient in θ of Σ weight · (slopes − y) z."""
        return (self.weight * (slopes - self.y)) @ self.design

    def first_boxes(self, level: float) -> tuple[Array, Array]:
        """Limits on each score, wherever the objective is at most `level`.

        The penalty bounds the slopes. By Jensen's inequality the loss bounds the score of each
        class's mean input on one side.
        """
        reaches = []
        for mass in self.weight * self.y, self.weight * (1 - self.y):
            offsets = (self.design - mass @ self.design / mass.sum())[:, :-1]
            distance = np.sqrt(offsets**2 @ (2 * level / self.ridge[:-1]))
            reaches.append((distance + level / mass.sum()) * (1 + 1e-9))
        return -reaches[0], reaches[1]

    def quadratic(self, multipliers: Array, tangents: Array, low: Array, high: Array) -> Quadratic:
        """The Lagrangian with each row replaced by its parabola. The tangents lie in the boxes."""
        boxes = Boxes(multipliers @ self.a, low, high)
        touch, t = Curve(boxes.cost, tangents), tangents
        kappa, _ = boxes.curvature(touch)
        at_zero = touch.value - touch.slope * t + kappa * t**2 / 2 - 2 * boxes.rounding
        # Rounding in these sums, and in factorising the Hessian, is less than error · (1 + ‖θ‖²).
        sizes = (1 + np.abs(boxes.cost)) * (1 + np.abs(t)) + np.abs(kappa) * (1 + np.abs(t)) ** 2
        error = ROUNDING * (self._squares @ sizes + multipliers @ self._constraint_sizes)
        return Quadratic(
            self.weight @ at_zero - multipliers @ self.limits - error,
            self.gradient(touch.slope - kappa * t),
            self.gram(kappa) + np.diag(self.ridge * (1 - ROUNDING) - 2 * error),
            multipliers,
        )

    @cached_property
    def _squares(self) -> Array:
        return self.weight * np.einsum("ij,ij->i", self.design, self.design)

    @cached_property
    def _constraint_sizes(self) -> Array:
        return np.abs(self.a) @ self.weight + np.abs(self.limits)


def _listed(block: Block) -> tuple[list[Block]]:
    return ([block],)
