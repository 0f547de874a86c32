"""What a search on whole rows maximises."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array

_SMALL_SAVING = 0.03  # as a share of a charge


class Objective(NamedTuple):
    """For a table T of each class's weights and intercept, a share of the gain less a charge.

    ::

        share · gain − Σ slopes ∘ T − ½ Σ (coupling @ T @ gram) ∘ T − Σ_j (c_j + Σ J_j ∘ T)₊

    `slopes` has T's shape (n_classes, n_features + 1), and the two matrices are square. `levels`
    and `normals` hold any c and J. A rise by less than `negligible` is not worth waiting for.
    """

    share: float
    slopes: Array
    coupling: Array
    gram: Array
    levels: Array
    normals: Array
    negligible: float

    def to_beat(self, value: float) -> float:
        """The least value above this one that is worth waiting for.

        A charge is only a model of the loss, and the larger it is, the rougher.
        """
        return value + max(self.negligible, (1 - self.share) * _SMALL_SAVING * abs(value))

    def gradient(self, table: Array) -> Array:
        """That of the charge's smooth part."""
        return self.slopes + self.coupling @ table @ self.gram

    def hinges(self, table: Array) -> Array:
        """Each c + Σ J ∘ T."""
        return self.levels + self.normals.reshape(-1, table.size) @ table.ravel()

    def along(self, table: Array, moved: int, direction: Array) -> Callable[[Array], Array]:
        """The charge on T after each of some steps of one class's weights."""
        gradient = self.gradient(table)
        level, slope = np.vdot(self.slopes + gradient, table) / 2, gradient[moved] @ direction
        curvature = self.coupling[moved, moved] * (direction @ self.gram @ direction)
        hinges, rises = self.hinges(table)[:, None], self.normals[:, [moved]] @ direction

        def charges(steps: Array) -> Array:
            smooth = level + steps * (slope + steps * curvature / 2)
            return smooth + np.maximum(hinges + rises * steps, 0).sum(axis=0)

        return charges
