"""The logistic problem at one θ: block sums assembled into values and derivatives."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._ratios import dependence
from neutralcvx._typing import Array
from neutralcvx.problems import _softmax
from neutralcvx.problems._base import NO_IDS, NO_MULTIPLIERS, largest
from neutralcvx.problems._curvature import Curvature
from neutralcvx.problems._linear import DESCRIPTION, POINTS_PER_STEP, LinearPoint, spread_out
from neutralcvx.problems._row_hessians import RowHessians

_FEW_GROUPS = 3
_SIGNS = np.array([1.0, -1.0])  # of a ceiling and of a floor


class LogisticPoint(LinearPoint):
    """Constraint ids run over (ceiling or floor, class, column), the last fastest."""

    def __init__(self, problem: Any, theta: Array) -> None:
        super().__init__(problem, theta)
        weights = problem._contrasts @ theta.reshape(problem._shape)
        self._model = _softmax.Model(
            weights, problem._scaling, problem._temperature, problem._cutoff
        )
        columns = problem._columns
        self._grid = (len(problem._bounds), len(problem.classes), len(columns))
        # In the commonest case the whole Jacobian comes with the gradient, while each block is
        # still in the cache.
        is_one_viewpoint = not columns.continuous and round(columns.shares.sum()) == 1
        self._has_slopes = (
            len(problem.classes) == 2 and is_one_viewpoint and len(columns) <= _FEW_GROUPS
        )

    @cached_property
    def _sums(self) -> tuple[Any, ...]:
        n_groups = len(self.problem._columns.groups)
        return self.problem._rows.sum(_softmax.evaluate, self._model, n_groups, self._has_slopes)

    @cached_property
    def objective(self) -> float:
        """The mean negative log-likelihood plus the ridge penalty."""
        return float(self._sums[0] + self.problem._ridge @ self.theta**2 / 2)

    @cached_property
    def gradient(self) -> Array:
        """The objective's gradient."""
        relative = self._sums[3][: len(self._model.weights)]
        return (self.problem._contrasts.T @ relative).ravel() + self.problem._ridge * self.theta

    @cached_property
    def ratios(self) -> Array:
        """Pr(y, v) / (Pr(y) Pr(v)), of shape (n_classes, n_columns)."""
        columns, (_, marginal, joint, _) = self.problem._columns, self._sums
        if columns.continuous:
            scores = self.problem._rows.dot(self._model.scaling, self._model.weights)
            proba = self._model.constrained(scores)
            joint = np.hstack(
                [joint, *(p.axis.joint(proba)[:, p.rows] for p in columns.continuous)]
            )
        return dependence(joint, marginal[:, None], columns.marginal)

    @property
    def achieved_eta(self) -> float:
        """The largest ratio, minus 1."""
        return max(float(self.ratios.max()) - 1, 0.0)

    @cached_property
    def _excess(self) -> Array:
        bounds = self.problem._bounds[:, None, None]
        return _SIGNS[: len(bounds), None, None] * (self.ratios - bounds)

    @property
    def violation(self) -> float:
        """How far the worst ratio lies above the ceiling or below the floor."""
        return max(float(self._excess.max()), 0.0)

    @cached_property
    def values(self) -> Array:
        """±mean(f_k (g_v / Pr(v) − bound)) / π_k, which is linear in f."""
        return (self._excess * (self._sums[1] / self.problem.class_shares)[:, None]).ravel()

    def slack(self) -> Array:
        """How far each constraint's ratio lies inside its bound."""
        return -self._excess.ravel()

    def working_set(self, size: int) -> Array:
        """The worst group constraints, and a spread of points along each continuous viewpoint."""
        columns = self.problem._columns
        if not columns.continuous or size == 1:
            return largest(self.values, size)
        ids = np.arange(len(self.values)).reshape(-1, len(columns))
        candidates = [ids[:, : len(columns.groups)].ravel()]
        for source in range(len(columns.groups), len(columns.groups) + len(columns.continuous)):
            here = columns.source == source
            for line in ids[:, here]:
                chosen = spread_out(self.values[line], [columns.centre[here]], POINTS_PER_STEP)
                candidates.append(line[chosen])
        pool = np.concatenate(candidates)
        return pool[largest(self.values[pool], size)]

    def _constraints(self, ids: Array) -> _softmax.Constraints:
        side, classes, columns = np.unravel_index(ids, self._grid)
        problem = self.problem
        factor = _SIGNS[side] / problem.class_shares[classes]
        return _softmax.Constraints(
            classes, problem._columns.choose(columns), problem._bounds[side], factor
        )

    def jacobian(self, ids: Array) -> Array:
        """The gradients of the given constraints."""
        problem, chosen = self.problem, self._constraints(ids)
        if self._has_slopes:
            slopes = self._sums[3][1:]
            joint = slopes[chosen.columns.source] / chosen.columns.marginal[:, None]
            factor = chosen.factor * (2 * chosen.classes - 1)
            return factor[:, None] * (joint - chosen.bound[:, None] * slopes.sum(axis=0))
        relative = problem._rows.sum(_softmax.jacobian, self._model, chosen)[0]
        return (problem._contrasts.T @ relative).reshape(len(ids), problem.n_params)

    def _hessians(self, ids: Array, multipliers: Array) -> RowHessians:
        rows = partial(
            _softmax.lagrangian_hessians, self._model, self._constraints(ids), multipliers
        )
        return RowHessians(self.problem, self._model.weights, rows)

    def hessian(self, ids: Array, multipliers: Array) -> Array:
        """The Lagrangian's Hessian."""
        return self._hessians(ids, multipliers).matrix()

    def curvature(self, ids: Array, multipliers: Array, *, rough: bool = False) -> Curvature:
        """A positive definite model of the Hessian; if `rough`, from a float32 sample of rows."""
        return self._hessians(ids, multipliers).curvature(
            self._hessians(NO_IDS, NO_MULTIPLIERS), lambda: self.jacobian(ids), rough=rough
        )

    def describe(self, ids: Array) -> pd.DataFrame:
        """The viewpoint, its group or value, the row of a value, the class, ratio and bound."""
        problem = self.problem
        records = [
            (
                *problem._columns.describe(c),
                problem.classes[k],
                self.ratios[k, c],
                problem._bounds[s],
            )
            for s, k, c in zip(*np.unravel_index(ids, self._grid), strict=True)
        ]
        return pd.DataFrame(records, columns=DESCRIPTION)
