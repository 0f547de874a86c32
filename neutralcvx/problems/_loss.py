"""Any smooth loss of a linear score, with no constraint of its own."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar

from neutralcvx._rows import Block, Rows, survey
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_aligned, check_finite, check_number, check_weights
from neutralcvx.exceptions import InputError
from neutralcvx.models import LinearScores
from neutralcvx.problems._arguments import check_theta, read_inputs
from neutralcvx.problems._base import Point, Problem

Loss: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]

_WIDTH = 1e-5  # of the central difference that gives the loss's second derivative
_NO_GAIN = 1e-12  # of the objective, which rounding can explain


class LossProblem(Problem):
    """Minimise mean(loss(wᵀx + b, y)) + α ‖w‖² / (2 N). `solve_cuts` adds the bounds.

    So that nothing depends on the units of y, the scores are in units of the best step from the
    constant model along its gradient, and the objective in units of twice that step's gain.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_rows, n_features)
    y : array of shape (n_rows,)
    loss : callable
        `loss(z, y)` gives each row's loss and its derivative in the score z, both of z's shape.
    alpha : float
    sample_weight : array of shape (n_rows,), optional
    """

    def __init__(
        self, X: Table, y: Table, loss: Loss, *, alpha: float = 0.0, sample_weight: Table = None
    ) -> None:
        X, y = read_inputs(X), check_finite("y", y)
        check_aligned("X", X, y=y)
        self.sample_weight = weight = check_weights(sample_weight, len(y))
        kept, total = np.flatnonzero(weight), weight.sum()
        X, self.y, self.weight = X if weight.all() else X[kept], y[kept], weight[kept] / total
        if not callable(loss) or np.shape(loss(0 * self.y, self.y)) != (2, len(kept)):
            raise InputError("loss(z, y) must return the losses and their derivatives.", "loss")
        strength = check_number("alpha", alpha) / total
        blocks = Block(X, self.weight, self.y, np.empty((0, len(kept)))).split()
        self.rows, self.loss, self.eta = (
            survey(Rows(blocks), len(kept), total, strength),
            loss,
            np.inf,
        )
        self._scores = LinearScores(self.rows.scaling, 2)
        self.n_params, self.ridge = self._scores.n_params, strength * self._scores.penalised
        self.level = minimize_scalar(lambda z: self.weight @ loss(z + 0 * self.y, self.y)[0]).x
        self.unit, self.loss_unit = 1.0, 1.0
        self._find_units()

    def _find_units(self) -> None:
        here = self.at(self.constant())
        if (length := self.step_length(here.gradient)) > 0:
            best = minimize_scalar(lambda t: self.at(-t * here.gradient / length).objective)
            if (gain := here.objective - best.fun) > _NO_GAIN * abs(here.objective):
                self.unit, self.loss_unit = abs(best.x), 2 * gain

    def at(self, theta: Array) -> "_LossPoint":
        """Evaluate the problem at θ, of shape (n_params,)."""
        return _LossPoint(self, check_theta(theta, self.n_params))

    def constant(self) -> Array:
        """The best θ that gives every row one score."""
        return np.zeros(self.n_params)

    def step_length(self, step: Array) -> float:
        """The root-mean-square change of the scores."""
        return float(np.sqrt(self.weight @ self.rows.all.dot(step[None])[0] ** 2))

    def coefficients(self, theta: Array) -> tuple[Array, float]:
        """W and b for θ, in the units of X."""
        (coef,), (intercept,) = self._scores.coefficients(self.unit * theta)
        return coef, float(intercept + self.level)


class _LossPoint(Point):
    # A constraint that cannot bind spares every solver the case of having none.
    achieved_eta, values = 0.0, np.array([-1.0])

    def __init__(self, problem: LossProblem, theta: Array) -> None:
        super().__init__(problem, theta)
        rows, theta = problem.rows.all, problem.unit * theta
        self._z = problem.level + rows.dot(theta[None])[0]
        with np.errstate(over="ignore", invalid="ignore"):  # such a step is rejected
            losses, slopes = problem.loss(self._z, problem.y)
            self.objective = float(problem.weight @ losses + problem.ridge @ theta**2 / 2)
            self.gradient = rows.weighted_sums((problem.weight * slopes)[None])[0]
        self.objective /= problem.loss_unit
        self.gradient = (self.gradient + problem.ridge * theta) * problem.unit / problem.loss_unit

    def jacobian(self, ids: Array) -> Array:
        return np.zeros((len(ids), len(self.theta)))

    def hessian(self, ids: Array, multipliers: Array) -> Array:
        problem, width = self.problem, _WIDTH * self.problem.unit
        ahead, behind = (problem.loss(self._z + h, problem.y)[1] for h in (width, -width))
        curvatures = problem.weight * (ahead - behind) / (2 * width)
        hessian = problem.rows.all.grams(curvatures) + np.diag(problem.ridge)
        return hessian * problem.unit**2 / problem.loss_unit
