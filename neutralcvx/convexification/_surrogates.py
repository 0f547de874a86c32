"""Convex stand-ins for the neutrality constraint, and a solver for any of them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from neutralcvx._cones import solve_convex, solver_order
from neutralcvx._ratios import GaussianAxis
from neutralcvx._typing import Array
from neutralcvx.problems import GaussianProblem, LogisticProblem
from neutralcvx.problems._base import NO_IDS, NO_MULTIPLIERS, TOLERANCE
from neutralcvx.solvers._full_step import OBJECTIVE_SCALE, WORKING_SET, check_width, convex_model

_MAX_ITER = 100


class Setting:
    """What a surrogate builds its constraints from.

    Attributes
    ----------
    level : float
        How loose the surrogate should be; 0 is its tightest.
    theta : cvxpy.Variable of shape (n_params,)
    problem : LogisticProblem or GaussianProblem
        The true problem, with η = `level`.
    unconstrained : array of shape (n_params,)
    weight : array of shape (n_rows,)
        Each row's share of the total weight.
    """

    def __init__(self, problem: Any, unconstrained: Array, level: float) -> None:
        self.problem, self.unconstrained, self.level = problem.with_eta(level), unconstrained, level
        self.theta = cp.Variable(problem.n_params)
        self.weight = np.hstack([block.weight for block in problem._rows.blocks])

    @property
    def coef(self) -> cp.Expression:
        """`coef_`, in the user's units."""
        return self.problem.cvxpy_coef(self.theta)

    @cached_property
    def viewpoint(self) -> Array:
        """The centred viewpoint, of shape (n_columns, n_rows).

        A group's column is g(v | x) / Pr(v) − 1, and a continuous viewpoint's is v̂ standardised.
        """
        if isinstance(self.problem, GaussianProblem):
            parts = [g for _, g in self.problem._viewpoints]
            groups = [row for g in parts if not isinstance(g, GaussianAxis) for row in g.T]
            axes = [g.positions for g in parts if isinstance(g, GaussianAxis)]
        else:
            stacked = np.hstack([block.viewpoint for block in self.problem._rows.blocks])
            groups, axes = map(list, np.split(stacked, [len(self.problem._columns.groups)]))
        centred = [axis - axis @ self.weight for axis in axes]
        return np.array(
            [g / (g @ self.weight) - 1 for g in groups]
            + [axis / (np.sqrt(axis**2 @ self.weight) or 1) for axis in centred]
        )

    def mean_scores(self, factors: Array) -> cp.Expression:
        """mean(factors · score): from shape (m, n_rows) to (m, n_scores).

        A classifier has a score for each row of `coef_`. A regressor's is (ŷ − mean(y)) / std(y).
        """
        problem = self.problem
        sums = problem._rows.weighted_sums(problem._scaling, np.atleast_2d(factors) * self.weight)
        if isinstance(problem, GaussianProblem):
            return sums[:, :-1] @ cp.reshape(self.theta, (-1, 1), order="C")
        return sums @ (problem._basis @ cp.reshape(self.theta, problem._shape, order="C")).T


Surrogate: TypeAlias = Callable[[Setting], list[cp.Constraint]]


def covariance(setting: Setting) -> list[cp.Constraint]:
    """|cov(score, viewpoint)| ≤ level: each group's mean score is that near to everyone's."""
    return [cp.abs(setting.mean_scores(setting.viewpoint)) <= setting.level]


def linearization(setting: Setting) -> list[cp.Constraint]:
    """The constraint at η = level, linearised once at the unconstrained fit."""
    point = setting.problem.at(setting.unconstrained)
    ids = point.working_set(WORKING_SET)
    return [point.constraints(ids) + point.jacobian(ids) @ (setting.theta - point.theta) <= 0]


def upper_bound(setting: Setting) -> list[cp.Constraint]:
    """A convex quadratic that lies above the constraint at η = level, so its fit is neutral.

    A probability's second derivative along a change u of the scores is at most κ‖u‖². So each
    constraint is at most its linearisation plus ½ κ mean(|a| ‖u‖²) / π. The two touch at the
    unconstrained fit shrunk until it is neutral, which makes that point feasible.
    """
    problem = setting.problem
    if not isinstance(problem, LogisticProblem) or problem._columns.continuous:
        raise ValueError("The upper bound is for a classifier with discrete viewpoints.")
    # max |σ″| = 1 / (6√3). The other classes add at most 1/16, and range(u)² ≤ 2 ‖u − ū‖².
    bend = 1 / (6 * np.sqrt(3))
    bend = bend if len(problem.classes) == 2 else 2 * (bend + 1 / 16)
    if setting.level < TOLERANCE:
        # The quadratics then leave a single point, which no cone solver can find accurately.
        return [setting.theta == problem.constant()]
    point = problem.at(_shrunk_to_the_bound(problem, setting.unconstrained))
    ids, step = np.arange(len(point.values)), setting.theta - point.theta
    (grams,) = problem._rows.sum(_absolute_grams, problem._scaling, point._constraints(ids))
    changes = cp.reshape(step, problem._shape, order="C")
    constraints = []
    for value, slope, gram in zip(point.values, point.jacobian(ids), grams, strict=True):
        eigenvalues, vectors = np.linalg.eigh(gram)
        root = vectors * np.sqrt(np.maximum(eigenvalues, 0) * bend / 2)
        constraints.append(min(value, 0) + slope @ step + cp.sum_squares(changes @ root) <= 0)
    return constraints


def _shrunk_to_the_bound(problem: LogisticProblem, theta: Array) -> Array:
    """Like `make_neutral`, but exact, so that the fit is a continuous function of the level."""
    constant = problem.constant()

    def excess(share: float) -> float:
        return problem.at(constant + share * (theta - constant)).achieved_eta - problem.eta

    return constant + (brentq(excess, 0, 1) if excess(1) > 0 else 1) * (theta - constant)


def _absolute_grams(block: Any, scaling: Any, constraints: Any) -> tuple[Array]:
    return (block.design(scaling).grams(np.abs(constraints.on(block)) * block.weight),)


SURROGATES = {"covariance": covariance, "linearization": linearization, "upper_bound": upper_bound}


def solve_surrogate(surrogate: Surrogate, setting: Setting) -> tuple[Array, bool]:
    """Minimise the objective under a surrogate; return θ and whether that converged.

    This is Newton's method with the constraints in each step, so the loss needs no cones.
    """
    problem, theta = setting.problem, setting.theta
    check_width(problem, "quadratic")
    constraints = surrogate(setting)
    if not isinstance(constraints, list | tuple) or not all(
        isinstance(one, cp.Constraint) and one.is_dcp() for one in constraints
    ):
        raise ValueError("A surrogate must return a list of convex CVXPY constraints.")
    point = problem.at(setting.unconstrained)
    for iteration in range(_MAX_ITER):
        curvature = point.curvature(NO_IDS, NO_MULTIPLIERS, rough=iteration < 10)
        model = cp.Minimize(OBJECTIVE_SCALE * convex_model(point, theta, curvature)[0])
        solve_convex(cp.Problem(model, list(constraints)), solver_order(None)[::-1])
        step, fraction = theta.value - point.theta, 1.0
        # The first step only enters the feasible set. It is convex, so later ones stay inside.
        decrease = -point.gradient @ step if iteration else -np.inf
        if iteration and decrease <= 1e-8:
            return theta.value if decrease > 0 else point.theta, True
        trial = problem.at(point.theta + step)
        while trial.objective > point.objective - 0.1 * fraction * decrease and fraction > 1e-12:
            fraction /= 2
            trial = problem.at(point.theta + fraction * step)
        point = trial
    return point.theta, False
