"""A smooth stand-in for the constraints at every cut, added to any problem with linear scores.

At a grid of quantiles q_j, the decision "score z above the cut" becomes

    f_j = σ(u − t_j),    u = z / (h s),    with t_j such that mean(f_j) = 1 − q_j

where h is a width, and s = Σ ω_i z_i the scores' spread. Shrinking the scores shrinks s too, so it
does not blur the cuts. Since t_j follows θ, a constraint mean(f_j a) has, in u,

    the gradient  w σ′ (a − ā)    and the Hessian  Pᵀ diag(w σ″ (a − ā)) P,    P = I − 1κᵀ

for the rows' weights w, κ ∝ w σ′ with sum 1, and ā = κ · a.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from neutralcvx._curvature import MAX_DENSE_PARAMS, Curvature
from neutralcvx._ranking import weighted_quantiles
from neutralcvx._rows import Rows
from neutralcvx._typing import Array
from neutralcvx.constraints import largest
from neutralcvx.cuts._constraints import CutConstraints, training_scores
from neutralcvx.models import Sharpened
from neutralcvx.problems import Point, Problem

_GRID_STEP = 0.3  # in the log odds of a quantile, so that the tails get closer cuts
_LEAST_ROWS, _ROWS_PER_PARAM = 10_000, 200
_WORKING_SET = 64
_LEEWAY = 1e-4  # the real cuts differ from the smooth ones by far more


@dataclass(frozen=True)
class Subsample:
    """The rows on which the stand-in is evaluated, with their weights and indicators."""

    rows: Rows
    weight: Array
    indicators: Array
    viewpoint: Array
    n_params: int
    is_whole: bool

    @classmethod
    def of(cls, problem: Any, constraints: CutConstraints, theta: Array) -> Self:
        """All rows, or if they are many some that favour small groups and rare values.

        Those are evenly spaced along the scores at θ, and so do not depend on the rows' order.
        """
        weight, n_wanted = constraints.weight, max(_LEAST_ROWS, _ROWS_PER_PARAM * problem.n_params)
        chance = 1.0 * (weight > 0)
        if not (is_whole := len(weight) <= 2 * n_wanted):
            sizes = constraints.sizes / (weight @ constraints.sizes)
            chance = np.minimum(n_wanted * weight * (1 + sizes) / 2, 1)
        order = np.lexsort([training_scores(problem, theta), np.log2(constraints.sizes).round(1)])
        is_kept = np.empty(len(weight), dtype=bool)
        is_kept[order] = np.diff(np.floor(0.5 + chance[order].cumsum()), prepend=0) > 0
        kept, rows = np.flatnonzero(is_kept), problem.rows.all
        if not is_kept.all():
            blocks = [block.select(np.flatnonzero(own)) for block, own in rows.beside(is_kept)]
            rows = Rows(Rows(blocks).gather().split())
        weight = weight[kept] / chance[kept]
        tables = constraints.indicators(kept), constraints.viewpoint[:, kept]
        return cls(rows, weight / weight.sum(), *tables, problem.n_params, is_whole)

    def scores(self, thetas: Array) -> Array:
        """The standardised scores: from shape (m, n_params) to (m, n)."""
        width = self.rows.blocks[0].inputs.shape[1] + 1  # a regression's θ has no intercept
        return self.rows.dot(np.pad(thetas, ((0, 0), (0, width - self.n_params))))

    def gradients(self, cotangents: Array) -> Array:
        """The transpose of `scores`: from shape (m, n) to (m, n_params)."""
        return self.rows.weighted_sums(cotangents)[:, : self.n_params]


@dataclass(eq=False)
class StandIn(Problem):
    """A `base` problem's objective, under smooth constraints at a grid of cuts.

    Attributes
    ----------
    base : Problem
    is_joint : bool
        Whether the base's own constraints apply too. Their ids then come last.
    constraints : CutConstraints
    sample : Subsample
    centre : array of shape (n_params,)
        The θ whose ranking defines the spread s.
    width : float
        h.
    offsets : float or array of shape (n_quantiles, m)
        Added to the values.
    """

    base: Problem
    is_joint: bool
    constraints: CutConstraints
    sample: Subsample
    centre: Array
    width: float
    offsets: Any = 0.0

    def __post_init__(self) -> None:
        self.eta, self.n_params = self.base.eta, self.base.n_params
        self.user_terms = self.base.user_terms

    @cached_property
    def quantiles(self) -> Array:
        """The q_j, in rising order."""
        ends = logit(self.constraints.ranges)
        grids = [np.linspace(a, b, 1 + int(np.ceil((b - a) / _GRID_STEP))) for a, b in ends]
        return expit(np.unique(np.hstack(grids)))

    @cached_property
    def _central(self) -> tuple[Array, Array]:
        """The weights of the rows that no outlier is among, and their standardised scores."""
        z, weight = self.sample.scores(self.centre[None])[0], self.sample.weight
        low, high = weighted_quantiles(z, weight, [0.02, 0.98])
        weight = weight * ((low <= z) & (z <= high) | (low == high))
        weight /= weight.sum()
        z -= weight @ z
        return weight, z / max(np.sqrt(weight @ z**2), 1e-300)

    @cached_property
    def spread_gradient(self) -> Array:
        """∇s. At the `centre`, s is the deviation of the central scores."""
        return self.sample.gradients(np.prod(self._central, axis=0)[None])[0]

    def at(self, theta: Array) -> "StandInPoint":
        return StandInPoint(self, np.array(theta))

    def constant(self) -> Array:
        return self.base.constant()

    def start(self) -> Array:
        return self.centre

    def make_neutral(self, theta: Array) -> Array:
        """θ itself, since shrinking changes no cut."""
        return theta

    def step_length(self, step: Array) -> float:
        """The larger of the base's length and the scores' change, in quarters of their spread."""
        change, weight = self.sample.scores(step[None])[0], self._central[0]
        deviation = np.sqrt(weight @ (change - weight @ change) ** 2)
        spread = max(self.spread_gradient @ self.centre, 1e-300)
        return max(self.base.step_length(step), 4 * deviation / spread)

    def cvxpy_objective(self, theta: Any) -> Any:
        return self.base.cvxpy_objective(theta)


class StandInPoint(Point):
    """The stand-in at one θ. Constraint j · m + c is the c-th at the j-th quantile."""

    achieved_eta = np.nan  # only the real cuts have one

    def __init__(self, problem: StandIn, theta: Array) -> None:
        super().__init__(problem, theta)
        self._base: Any = problem.base.at(theta)
        self._sample = problem.sample
        self._spread = problem.spread_gradient @ theta
        self._n_cuts = len(problem.quantiles) * len(problem.constraints.ids)

    @property
    def objective(self) -> float:
        return self._base.objective

    @property
    def gradient(self) -> Array:
        return self._base.gradient

    @cached_property
    def _temperature(self) -> float:
        return self.problem.width * max(self._spread, 1e-100)

    @cached_property
    def _cut(self) -> tuple[Array, Array]:
        """The t_j, by Newton's method, and f of shape (n_quantiles, n)."""
        u = self._sample.scores(self.theta[None])[0] / self._temperature
        weight, quantiles = self._sample.weight, self.problem.quantiles
        t = weighted_quantiles(u, weight, quantiles)
        for _ in range(20):
            f = np.tanh(u / 2 - t[:, None] / 2)  # 2σ − 1, at a fraction of the cost
            surplus = f @ weight / 2 + quantiles - 0.5
            if np.abs(surplus).max() < 1e-9:
                break
            t = t + np.clip(4 * surplus / np.maximum(1 - f**2 @ weight, 1e-12), -2, 2)
        return t, (1 + f) / 2

    @cached_property
    def smooth_values(self) -> Array:
        """The values without offsets, of shape (n_quantiles, m). A θ with no spread fails all."""
        if not self._spread > 1e-9:
            return np.ones((len(self.problem.quantiles), len(self.problem.constraints.ids)))
        weight, indicators = self._sample.weight, self._sample.indicators
        selected = (self._cut[1] * weight) @ indicators.T
        rates = np.stack([indicators @ weight - selected, selected], axis=1)
        return self.problem.constraints.values(rates)[0]

    @cached_property
    def values(self) -> Array:
        own = self._base.values if self.problem.is_joint else []
        return np.append(self.smooth_values + self.problem.offsets, own)

    @property
    def violation(self) -> float:
        own = self._base.violation if self.problem.is_joint else 0.0
        return max(float(self.values[: self._n_cuts].max()) - _LEEWAY, own)

    def working_set(self, size: int) -> Array:
        pool = largest(self.values[: self._n_cuts], _WORKING_SET)
        if self.problem.is_joint:
            pool = np.append(pool, self._n_cuts + self._base.working_set(size))
        return pool[largest(self.values[pool], size)]

    def _rows(self, ids: Array) -> tuple[Array, Array, Array]:
        """f, κ and w σ′ (a − ā) of each given constraint at a cut, each of shape (len(ids), n)."""
        cuts, places = np.divmod(ids, len(self.problem.constraints.ids))
        classes, a, _ = self.problem.constraints.choose(places)
        f, quantiles = self._cut[1][cuts], self.problem.quantiles[cuts]
        a = a.on(self._sample.viewpoint) / (classes - quantiles)[:, None]  # the class's ± share
        slopes = self._sample.weight * f * (1 - f)
        kappa = slopes / np.maximum(slopes.sum(axis=1, keepdims=True), 1e-300)
        return f, kappa, slopes * (a - (kappa * a).sum(axis=1, keepdims=True))

    def _in_theta(self, cotangents: Array) -> Array:
        """From cotangents of u to gradients in θ."""
        fixed = self._sample.gradients(cotangents) / self._temperature
        return fixed - np.outer(fixed @ self.theta, self._growth)

    @property
    def _growth(self) -> Array:
        """∇ log s."""
        return self.problem.spread_gradient * self.problem.width / self._temperature

    def jacobian(self, ids: Array) -> Array:
        is_cut, jacobian = ids < self._n_cuts, np.zeros((len(ids), len(self.theta)))
        if is_cut.any() and self._spread > 1e-9:
            jacobian[is_cut] = self._in_theta(self._rows(ids[is_cut])[2])
        if not is_cut.all():
            jacobian[~is_cut] = self._base.jacobian(ids[~is_cut] - self._n_cuts)
        return jacobian

    def costs(self, ids: Array, multipliers: Array) -> list[Any]:
        """The constraints' terms in a classifier's Lagrangian, as `ClassifierPoint.costs`."""
        is_cut, problem = ids < self._n_cuts, self.problem
        terms = self._base.costs(ids[~is_cut] - self._n_cuts, multipliers[~is_cut])
        cuts, places = np.divmod(ids[is_cut], len(problem.constraints.ids))
        for cut in np.unique(cuts):
            classes, a, _ = problem.constraints.choose(places[cuts == cut])
            factors = multipliers[is_cut][cuts == cut] / (classes - problem.quantiles[cut])
            costs = a.combined(np.array([0 * factors, factors]))
            kappa = self._rows(ids[is_cut][cuts == cut][:1])[1][0]
            costs = costs._replace(
                constant=costs.constant - costs.on(self._sample.viewpoint) @ kappa
            )
            terms.append(
                (Sharpened(self._temperature, float(self._cut[0][cut] * self._temperature)), costs)
            )
        return terms

    def hessian(self, ids: Array, multipliers: Array) -> Array:
        is_cut = ids < self._n_cuts
        hessian = self._base.hessian(ids[~is_cut] - self._n_cuts, multipliers[~is_cut])
        if not (is_cut.any() and self._spread > 1e-9):
            return hessian
        f, kappa, first = self._rows(ids[is_cut])
        first *= multipliers[is_cut, None]
        second = first * (1 - 2 * f)
        grams = self._sample.rows.grams(second.sum(axis=0))[: len(self.theta), : len(self.theta)]
        along = np.eye(len(self.theta)) - np.outer(self.theta, self._growth)
        of_kappa, of_second = self._in_theta(kappa), self._in_theta(second)
        cross = of_kappa.T @ (of_second - second.sum(axis=1)[:, None] * of_kappa / 2)
        cross += np.outer(self._in_theta(first.sum(axis=0)[None]), self._growth)
        return hessian + along.T @ grams @ along / self._temperature**2 - cross - cross.T

    def curvature(self, ids: Array, multipliers: Array, *, rough: bool = False) -> Curvature:
        """With very many parameters, the cuts' own curvature is left out."""
        if len(self.theta) <= MAX_DENSE_PARAMS:
            return super().curvature(ids, multipliers)
        is_own = ids >= self._n_cuts
        return self._base.curvature(ids[is_own] - self._n_cuts, multipliers[is_own], rough=rough)
