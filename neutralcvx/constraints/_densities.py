"""The constraints of a regression: log ratio(ŷ_j, v) ≤ log(1 + η) at every row j.

They depend on the model only through its `positions`, the predictions in noise units.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from neutralcvx._ratios import (
    GaussianAxis,
    in_noise_units,
    kernel,
    ratios_at_rows,
    ratios_with_groups,
)
from neutralcvx._typing import Array
from neutralcvx.constraints._bounds import Bound, Ceiling
from neutralcvx.constraints._selection import DESCRIPTION, POINTS_PER_STEP, largest, spread_out
from neutralcvx.viewpoints import DiscreteViewpoint, Strata, Viewpoint

_NO_BOUND = 1e9  # in the place of an infinite η, so that the constraints have values


@dataclass(frozen=True, eq=False)
class DensityRatios:
    """Constraint ids run over (curve, row); a curve is one group's or continuous viewpoint's.

    Attributes
    ----------
    viewpoints : list of (viewpoint, its probabilities or axis on the kept rows)
    kept, weight : arrays of shape (n_rows,)
        The numbers of the rows that have weight, and their weights.
    eta : float
    group_eta : float
        A further ceiling for the groups' curves alone.
    strata : Strata or None
        Of the kept rows. A row's ratios are then those within its own stratum.
    """

    viewpoints: list[tuple[Any, Array | GaussianAxis]]
    kept: Array
    weight: Array
    eta: float
    group_eta: float = np.inf
    strata: Strata | None = None

    rate = None  # only a classifier has a selection rate

    @classmethod
    def on(cls, viewpoints: Sequence[Viewpoint], kept: Array, weight: Array, eta: float) -> Self:
        """The constraints for viewpoints on all rows."""

        def distribution(viewpoint: Viewpoint) -> Array | GaussianAxis:
            if isinstance(viewpoint, DiscreteViewpoint):
                return viewpoint.proba if len(kept) == len(viewpoint) else viewpoint.proba[kept]
            return GaussianAxis(in_noise_units(viewpoint.prediction[kept], viewpoint.noise), weight)

        return cls([(one, distribution(one)) for one in viewpoints], kept, weight, eta)

    @property
    def stated(self) -> tuple[Bound, ...]:
        """The one bound."""
        return (Ceiling(self.eta),)

    def without(self, *unwanted: Bound | None) -> Self:
        """These constraints, or if their bound is `unwanted`, ones that never bind."""
        return (
            replace(self, eta=np.inf, group_eta=np.inf) if Ceiling(self.eta) in unwanted else self
        )

    @cached_property
    def curves(self) -> list[tuple[Any, Any, Array | GaussianAxis]]:
        """Each curve's viewpoint, group label, and probabilities or axis."""
        curves: list[tuple[Any, Any, Array | GaussianAxis]] = []
        for viewpoint, g in self.viewpoints:
            if isinstance(g, GaussianAxis):
                curves.append((viewpoint, None, g))
            else:
                curves += [(viewpoint, group, g[:, v]) for v, group in enumerate(viewpoint.groups)]
        return curves

    @property
    def etas(self) -> Array:
        """The η of each curve, of shape (n_curves, 1)."""
        own = [[np.inf if isinstance(g, GaussianAxis) else self.group_eta] for *_, g in self.curves]
        return np.minimum(own, min(self.eta, _NO_BOUND))

    def ratios(self, positions: Array) -> Array:
        """The ratio at every point, of shape (n_curves, n_rows)."""
        parts = list(self.strata.parts(self.weight).values()) if self.strata else None
        return np.vstack(
            [
                ratios_at_rows(positions, g)
                if isinstance(g, GaussianAxis)
                else ratios_with_groups(positions, g, self.weight, parts).T
                for _, g in self.viewpoints
            ]
        )

    def largest_ratios(self, ratios: Array) -> dict[str, float]:
        """The largest of `ratios` for each viewpoint."""
        own = np.array(names := [viewpoint.name for viewpoint, *_ in self.curves])
        return {name: ratios[own == name].max() for name in dict.fromkeys(names)}

    def working_set(self, positions: Array, ratios: Array, size: int) -> Array:
        """A spread of the worst points of each curve."""
        if size == 1:
            return largest(ratios.ravel(), size)
        candidates = []
        for curve, (_, _, g) in enumerate(self.curves):
            axes = [positions, *([g.positions] if isinstance(g, GaussianAxis) else [])]
            rows = spread_out(ratios[curve], axes, POINTS_PER_STEP * len(axes))
            candidates.append(curve * len(positions) + rows)
        pool = np.concatenate(candidates)
        return pool[largest(ratios.flat[pool], min(size, 4 * POINTS_PER_STEP))]

    def coefficients(self, ids: Array, margin: float = 0.0) -> Array:
        """The a (len(ids), n_rows) with which a constraint is Σ_i weight_i a_i K(t_i − t_j) ≤ 0.

        Each bound is loosened by `margin`.
        """
        curves = ids // len(self.weight)
        _, p, q = self.neighbourhoods(np.zeros(len(self.weight)), ids)
        return (p - (1 + self.etas[curves] + margin) * q) / self.weight

    def neighbourhoods(self, positions: Array, ids: Array) -> tuple[Array, Array, Array]:
        """For the point at row j: δ_i = t_i − t_j, p_i ∝ q_i g(v | x_i) and q_i ∝ weight_i K(δ_i).

        Each has shape (len(ids), n_rows), and the rows of p and q sum to 1.
        """
        curves, rows = np.divmod(ids, len(positions))
        q = kernel(positions[rows], positions) * self.weight
        if self.strata is not None:
            q *= self.strata.numbers == self.strata.numbers[rows, None]
        p = q.copy()
        for weights, curve, row in zip(p, curves, rows, strict=True):
            g = self.curves[curve][2]
            is_axis = isinstance(g, GaussianAxis)
            weights *= kernel(g.positions[[row]], g.positions)[0] if is_axis else g
        q /= q.sum(axis=1, keepdims=True)
        # Where a ratio is 0 or less its logarithm is floored, and p = q makes that flat.
        sums = p.sum(axis=1, keepdims=True)
        p = np.divide(p, sums, out=q.copy(), where=sums > 1e-300)
        return positions - positions[rows, None], p, q

    def describe(self, ids: Array, predictions: Array, ratios: Array) -> pd.DataFrame:
        """The viewpoint, its group or value, the row, its prediction, the ratio and the bound."""
        records = []
        for curve, row in zip(*np.divmod(ids, len(predictions)), strict=True):
            (viewpoint, group, g), number = self.curves[curve], self.kept[row]
            value = viewpoint.prediction[number] if isinstance(g, GaussianAxis) else group
            facts = predictions[row], ratios[curve, row], 1 + self.etas[curve, 0]
            records.append((viewpoint.name, value, number, *facts))
        found = pd.DataFrame(records, columns=DESCRIPTION)
        if self.strata is not None:
            numbers = self.strata.numbers[ids % len(predictions)]
            found["stratum"] = [self.strata.labels[number] for number in numbers]
        return found
