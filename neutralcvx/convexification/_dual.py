"""The search for the best dual point, and the bound that a dual point proves.

D(λ) = min over θ of the envelope Lagrangian is concave, and its maximum is the relaxation's value.
Newton's method runs on both levels. Nothing here needs to converge for `prove` to hold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from neutralcvx import _newton
from neutralcvx._curvature import MAX_DENSE_PARAMS, Curvature, StretchedCurvature
from neutralcvx._typing import Array
from neutralcvx.convexification import _envelope
from neutralcvx.convexification._envelope import Duals
from neutralcvx.models import RowHessians
from neutralcvx.problems import LogisticProblem

LEAST_SMOOTHING = 1e-7
_TOL = 1e-10
_ROUNDING = 1e-12
_ROUNDING_IN_SPREADS = 1e-9
_CANCELLATION = 1e-15


@dataclass
class Saddle:
    """The envelope Lagrangian at θ and λ."""

    problem: LogisticProblem
    theta: Array
    duals: Duals

    def __post_init__(self) -> None:
        self.linear: Any = self.problem.model.scores
        self.ridge = self.problem.ridge
        self.limit = self.duals.multipliers @ self.duals.constraints.limits
        value, gradient = self.sum(_envelope.evaluate)
        self.objective = value - self.limit + self.ridge @ self.theta**2 / 2
        self.gradient = gradient + self.ridge * self.theta
        self.curvature: Curvature | None = None

    def sum(self, function: Callable[..., Any], *more: Any) -> tuple[Any, ...]:
        """One of `_envelope`'s sums over the rows."""
        return self.problem.rows.exact.sum(function, self.linear, self.theta, self.duals, *more)

    def hessians(self, of_rows: Callable[..., Array]) -> RowHessians:
        """The matrix in θ of one of `_envelope`'s matrices in the scores."""
        at_duals = partial(of_rows, self.duals)
        return RowHessians(self.problem.rows, self.linear, self.ridge, self.theta, at_duals)

    def fresh_curvature(self, rough: bool) -> Curvature:
        """The Hessian in θ, which is positive semidefinite."""
        hessians = self.hessians(_envelope.row_hessians)
        if self.linear.scaling.far is not None and len(self.theta) <= MAX_DENSE_PARAMS:
            return StretchedCurvature(*_balance(hessians.matrix(), self))
        return hessians.curvature(hessians, lambda: np.empty((0, 0)), rough=rough)


def minimise(saddle: Saddle, tol: float = _TOL, curvature: Curvature | None = None) -> Saddle:
    """Minimise over θ."""
    at = partial(Saddle, saddle.problem, duals=saddle.duals)
    found = _newton.minimise(saddle, at, Saddle.fresh_curvature, tol=tol, curvature=curvature)
    found.point.curvature = found.curvature
    return found.point


def maximise(saddle: Saddle, max_iter: int) -> Saddle:
    """Maximise D over λ ≥ 0, in at most `max_iter` steps, from a point that minimises over θ."""
    problem, start = saddle.problem, saddle
    # Two classes have no kink: their costs tie only where m = 0.
    smoothings = np.geomspace(0.1, LEAST_SMOOTHING, 9)[0 if len(problem.classes) > 2 else -1 :]
    path: list[Duals] = []
    for smoothing in smoothings:
        if smoothing != saddle.duals.smoothing:
            duals = saddle.duals._replace(
                multipliers=_predict(path, saddle, smoothing), smoothing=smoothing
            )
            saddle = minimise(Saddle(problem, saddle.theta, duals), curvature=saddle.curvature)
        while max_iter > 0:
            if (better := _ascend(saddle)) is None:
                # Early steps minimise loosely, and too high a value makes the next step look bad.
                better = minimise(saddle, curvature=saddle.curvature)
                if saddle.objective - better.objective <= 10 * _TOL:
                    break
            saddle, max_iter = better, max_iter - 1
        path.append(saddle.duals)
        if max_iter <= 0:
            break
    return max(saddle, start, key=lambda one: one.objective)


def _predict(path: list[Duals], saddle: Saddle, smoothing: float) -> Array:
    """Extrapolate λ, which becomes linear in the smoothing as that falls."""
    if len(path) < 2:
        return saddle.duals.multipliers
    before, last = path[-2:]
    slope = (last.multipliers - before.multipliers) / (last.smoothing - before.smoothing)
    return np.maximum(last.multipliers + slope * (smoothing - last.smoothing), 0)


def _ascend(saddle: Saddle) -> Saddle | None:
    """One projected Newton step in λ; None if no gain can be shown."""
    problem, multipliers = saddle.problem, saddle.duals.multipliers
    curvature = saddle.curvature or saddle.fresh_curvature(rough=True)
    gradient, concavity, mixed = saddle.sum(_envelope.multiplier_derivatives)
    response = -curvature.solve(mixed.T)  # dθ/dλ
    gradient = gradient - saddle.duals.constraints.limits + saddle.gradient @ response
    change = projected_newton_step(multipliers, gradient, concavity - mixed @ response)
    gain = gradient @ change
    # A gain smaller than the error in the present value could never be confirmed.
    error = saddle.gradient @ curvature.solve(saddle.gradient[:, None])[:, 0]
    if not gain > max(20 * _TOL, 1e-3 * saddle.duals.smoothing, 5 * error):
        return None
    # D is nearly linear where few rows are near m = 1, so a step may at most triple λ.
    fraction = min(1.0, (2 * multipliers.sum() + 1) / np.abs(change).sum())
    for _ in range(20):
        duals = saddle.duals._replace(multipliers=np.maximum(multipliers + fraction * change, 0))
        trial = Saddle(problem, saddle.theta + fraction * response @ change, duals)
        goal = saddle.objective + 0.01 * fraction * gain
        # Minimising can only lower the value, so a trial that is already too low is spared it.
        if trial.objective > goal:
            trial = minimise(trial, max(_TOL, 1e-3 * fraction * gain))
            if trial.objective > goal:
                return trial
        fraction /= 3
    return None


def projected_newton_step(multipliers: Array, gradient: Array, concavity: Array) -> Array:
    """Maximise gᵀΔ − ½ ΔᵀSΔ subject to λ + Δ ≥ 0. Redundant constraints make S singular."""
    eigenvalues, vectors = np.linalg.eigh((concavity + concavity.T) / 2)
    roots = np.sqrt(np.maximum(eigenvalues, 1e-13 * eigenvalues[-1]) + 1e-9)
    factor = (vectors * roots).T
    target = factor @ multipliers + (gradient @ vectors) / roots
    return nnls(factor, target, maxiter=50 * len(target))[0] - multipliers


class Proven(NamedTuple):
    """A bound, and the saddle and tilt whose dual point gives it."""

    bound: float
    saddle: Saddle
    tilt: Array

    def dual_point(self) -> tuple[Array, Array]:
        """ν of shape (n_rows,), and Q of shape (n_rows, n_classes)."""
        saddle = self.saddle  # whose own sums may run over merged rows
        arguments = saddle.linear, saddle.theta, saddle.duals, self.tilt
        nu, q = map(np.hstack, saddle.problem.rows.all.sum(_envelope.dual_point, *arguments))
        return nu, q.T


def prove(saddle: Saddle) -> Proven:
    """The dual objective at a feasible point near the saddle; −∞ if none is found."""
    problem, found = saddle.problem, [Proven(-np.inf, saddle, saddle.theta)]
    if np.isfinite(problem.C):
        found.append(_tilted(saddle, _intercept_tilt(saddle)))
    # The weaker a coordinate's penalty, the more the bound loses to an error in its gradient.
    for tol in (_TOL, 1e-13, 1e-16):
        if saddle.objective - max(one.bound for one in found) <= 1e-8:
            break
        saddle = minimise(saddle, tol, saddle.curvature)
        if problem.n_params <= MAX_DENSE_PARAMS:
            found.append(_tilted(saddle, _full_tilt(saddle)))
        elif np.isfinite(problem.C):
            found.append(_tilted(saddle, _intercept_tilt(saddle)))
    return max(found, key=lambda one: one.bound)


def _intercept_tilt(saddle: Saddle) -> Array:
    """The tilt that gives Q the column means of the labels."""
    contrasts, tilt = saddle.linear.contrasts, np.zeros(saddle.linear.shape)
    (covariance,) = saddle.sum(_envelope.mean_dual_covariance)
    mismatch = saddle.gradient.reshape(tilt.shape)[:, -1]
    tilt[:, -1] = -np.linalg.lstsq(contrasts.T @ covariance @ contrasts, mismatch)[0]
    return tilt


def _full_tilt(saddle: Saddle) -> Array:
    """The tilt that cancels the whole gradient, as C = ∞ requires."""
    response, stretch = _balance(saddle.hessians(_envelope.dual_covariance).matrix(), saddle)
    return -stretch * np.linalg.lstsq(response, stretch * saddle.gradient, rcond=1e-14)[0]


def _balance(matrix: Array, saddle: Saddle) -> tuple[Array, Array]:
    """A matrix in coordinates in which no far column looks flat, and their `_stretch`."""
    stretch = _stretch(saddle)
    stretch /= np.maximum(stretch * np.sqrt(np.abs(matrix.diagonal())), 1)
    return matrix * np.outer(stretch, stretch), stretch


def _stretch(saddle: Saddle) -> Array:
    """The change in each coordinate of θ that moves an ordinary row's score by about 1."""
    scaling, stretch = saddle.linear.scaling, np.ones(saddle.linear.shape)
    if (far := scaling.far) is not None:
        stretch[:, far.columns] = np.maximum(scaling.scale[far.columns] / far.spread, 1)
    return stretch.ravel()


def _tilted(saddle: Saddle, tilt: Array) -> Proven:
    """The bound of the tilted point, or −∞ if it is not feasible.

    Every unpenalised coordinate of mean((q − y) aᵀ) must vanish, or the minimum over θ is −∞.
    What is left gets multiplied by a slope, so it must be small beside the ordinary cells too.
    """
    (value, residual, sizes), ridge = saddle.sum(_envelope.dual_terms, tilt), saddle.ridge
    # Far cells that cancel each other take the ordinary cells' terms with them.
    residual, is_free = np.abs(residual) + _CANCELLATION * sizes, ridge == 0
    allowed = np.minimum(_ROUNDING, _ROUNDING_IN_SPREADS / _stretch(saddle))
    if not ((residual <= allowed)[is_free].all() and np.isfinite(value)):
        return Proven(-np.inf, saddle, tilt)
    penalty = (residual[~is_free] ** 2 / ridge[~is_free]).sum() / 2
    return Proven(float(value - saddle.limit - penalty), saddle, tilt)
