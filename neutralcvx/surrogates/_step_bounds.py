"""Surrogates that put a convex κ(z) ≥ 1[z > 0] in the place of each row's decision.

For groups u and v, the difference of their selection rates is Pr_u(z > 0) + Pr_v(z ≤ 0) − 1. So

    R_uv = mean_u κ(z) + mean_v κ(−z) − 1

is convex and lies above it. CVXPY would need a cone for each row, and minutes for one level on
Adult. These problems are smooth, so Newton's method and SCP solve them from sums over the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit

from neutralcvx._newton import minimise
from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.models import RowHessians
from neutralcvx.problems import Point, Problem, loss_curvature
from neutralcvx.solvers import SCP, Status, Stop
from neutralcvx.surrogates._base import Surrogate
from neutralcvx.surrogates._setting import Setting

StepBound: TypeAlias = Callable[[Array], tuple[Array, Array, Array]]
"""κ and its first two derivatives."""


def _softplus(z: Array, *, shift: float, width: float, height: float) -> tuple[Array, Array, Array]:
    """The `StepBound` height · log(1 + exp((z + shift) / width))."""
    u = (z + shift) / width
    slope = expit(u)
    value = np.maximum(u, 0) + np.log1p(np.exp(-np.abs(u)))
    return height * value, height / width * slope, height / width**2 * slope * (1 - slope)


def _hinges(smoothing: float) -> list[StepBound]:
    """Ever sharper hinges. Each one's optimum is the start for the next."""
    width = check_number("smoothing", smoothing, ends="()")
    widths = width * 10.0 ** np.arange(max(np.floor(-np.log10(width) - 1 + 1e-9), 0), -1, -1)
    return [partial(_softplus, shift=1.0, width=one, height=one) for one in widths]


class _WuBound(Surrogate):
    """R_uv ≤ level for every ordered pair of groups, which is the upper and the lower bound."""

    def _step_bounds(self) -> list[StepBound]:
        raise NotImplementedError

    def minimize(self, setting: Setting, start: Array) -> Stop:
        _check_scope(self, setting)
        self.require(setting.level >= 1, "levels of 1 or more, since R_uv + R_vu ≥ 2")
        *rough, exact = self._step_bounds()
        problem = partial(_BoundedRates, setting.problem, setting.pairs)
        if problem(exact, setting.level).at(setting.unconstrained).violation == 0:
            return Stop(setting.unconstrained, Status.CONVERGED)
        for kappa in *rough, exact:
            # A smoothed hinge lies a little above 1 at 0, and the least level has no interior.
            level = max(setting.level, 2 * kappa(np.zeros(1))[0][0] - 1 + 1e-7)
            stop = SCP().minimize(problem(kappa, level), start, lambda point: None)
            start = stop.theta
        return stop


class LogisticBound(_WuBound):
    """R_uv ≤ level for every ordered pair of groups, with κ(z) = log₂(1 + eᶻ).

    Wu, Zhang and Wu, "On Convexity and Bounds of Fairness-aware Classification", WWW 2019. The pair
    (v, u) is their concave lower bound, and the level is both of their thresholds. Their code takes
    the natural logarithm, for which the threshold is (level + 1) · log 2 − 1. For two classes.
    """

    def _step_bounds(self) -> list[StepBound]:
        return [partial(_softplus, shift=0.0, width=1.0, height=1 / np.log(2))]


class HingeBound(_WuBound):
    """As `LogisticBound`, with κ(z) = max(1 + z, 0).

    Parameters
    ----------
    smoothing : float
        The kink is rounded over this width, which raises κ by at most smoothing · log 2.
    """

    def __init__(self, *, smoothing: float = 1e-3) -> None:
        self.smoothing = smoothing

    def _step_bounds(self) -> list[StepBound]:
        return _hinges(self.smoothing)


class SearchFair(Surrogate):
    """Minimise the objective + level · R_uv with the hinge, where u is the favoured group.

    Lohaus, Perrot and von Luxburg, "Too Relaxed to Be Fair", ICML 2020. They search for the weight
    at which the true measure is met, as every surrogate's level is searched for here. With more
    than two groups, each pair adds a term. For two classes.

    Parameters
    ----------
    smoothing : float
        As in `HingeBound`.
    max_weight : float
        The largest level. Their code's default is 1.
    """

    def __init__(self, *, smoothing: float = 1e-3, max_weight: float = 10.0) -> None:
        self.smoothing = smoothing
        self.max_weight = max_weight

    def minimize(self, setting: Setting, start: Array) -> Stop:
        _check_scope(self, setting)
        self.require(0 <= setting.level <= self.max_weight, f"levels from 0 to {self.max_weight:g}")
        is_selected = setting.problem.scores(setting.unconstrained)[:, 0] > 0
        rates = setting.groups @ (setting.weight * is_selected)
        # Where the decisions tie, as they do if nobody is selected, the mean scores decide.
        scores = setting.mean_scores(setting.groups, setting.unconstrained).value[:, 0]
        places = np.lexsort([scores, rates.round(12)]).argsort()
        pairs = setting.pairs[np.diff(places[setting.pairs])[:, 0] < 0]
        for kappa in _hinges(self.smoothing):
            problem = _BoundedRates(setting.problem, pairs, kappa, 0.0, setting.level)
            found = minimise(problem.at(start), problem.at, loss_curvature, tol=1e-10)
            start = found.point.theta
        return Stop(start, Status.CONVERGED if found.converged else Status.STALLED)


def _check_scope(surrogate: Surrogate, setting: Setting) -> None:
    is_binary = not setting.is_regression and len(setting.problem.classes) == 2
    has_groups = setting.has_only_groups and len(setting.pairs) > 0 and setting.groups.min() >= 0
    surrogate.require(is_binary and has_groups, "two classes, and groups with probabilities")


@dataclass
class _BoundedRates(Problem):
    """Minimise a classifier's objective + penalty · Σ R_uv, subject to R_uv ≤ limit."""

    classifier: Any
    pairs: Array
    kappa: StepBound
    limit: float
    penalty: float = 0.0

    eta = 0.0

    def __post_init__(self) -> None:
        self.n_params, self.shares = self.classifier.n_params, self._indicators.shares

    @property
    def _indicators(self) -> Any:
        return self.classifier.constraints.indicators

    def constant(self) -> Array:
        return np.zeros(self.n_params)

    def step_length(self, step: Array) -> float:
        return self.classifier.step_length(step)

    def at(self, theta: Array) -> Point:
        return _BoundedRatesPoint(self, theta)

    def sums(self, block: Block, theta: Array) -> tuple[Array, ...]:
        """The loss and its gradient; each group's mean κ(z) and mean κ(−z), and their gradients."""
        model, design = self.classifier.model, block.design
        z = model.forward(block, theta)
        loss, cotangent, _ = model.likelihood.loss(z, block.target)
        members = block.viewpoint[: len(self.shares)] * block.weight / self.shares[:, None]
        (up, rise, _), (down, fall, _) = self.kappa(z[0]), self.kappa(-z[0])
        slopes = np.vstack([cotangent * block.weight, members * rise, members * -fall])
        means = np.r_[loss @ block.weight, members @ up, members @ down]
        return means, design.weighted_sums(slopes)

    def row_hessians(self, weights: Array, block: Block, z: Array) -> Array:
        """Each row's second derivative of the loss + weights · the means of `sums`."""
        members = block.viewpoint[: len(self.shares)] / self.shares[:, None]
        up, down = weights.reshape(2, -1) @ members
        of_loss = self.classifier.model.row_hessians(z, block.target, [])
        return of_loss + up * self.kappa(z[0])[2] + down * self.kappa(-z[0])[2]

    @cached_property
    def incidence(self) -> Array:
        """Which of the groups' means make up each R_uv, of shape (n_pairs, 2 n_groups)."""
        return np.eye(len(self.shares))[self.pairs].reshape(len(self.pairs), -1)


class _BoundedRatesPoint(Point):
    def __init__(self, problem: _BoundedRates, theta: Array) -> None:
        super().__init__(problem, theta)
        means, gradients = problem.classifier.rows.exact.sum(problem.sums, theta)
        self.values = problem.incidence @ means[1:] - 1 - problem.limit
        self._jacobian, self.achieved_eta = problem.incidence @ gradients[1:], self.values.max()
        shrinkage = problem.classifier.ridge * theta
        self.objective = means[0] + shrinkage @ theta / 2 + problem.penalty * self.values.sum()
        self.gradient = gradients[0] + shrinkage + problem.penalty * self._jacobian.sum(axis=0)

    def jacobian(self, ids: Array) -> Array:
        return self._jacobian[ids]

    def hessian(self, ids: Array, multipliers: Array) -> Array:
        problem, classifier = self.problem, self.problem.classifier
        weights = problem.penalty * problem.incidence.sum(axis=0)
        of_rows = partial(problem.row_hessians, weights + multipliers @ problem.incidence[ids])
        parts = classifier.rows, classifier.model.scores, classifier.ridge
        return RowHessians(*parts, self.theta, of_rows).matrix()
