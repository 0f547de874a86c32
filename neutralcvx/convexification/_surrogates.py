"""Convex surrogates of the neutrality constraint, and a solver for any of them."""

from collections.abc import Callable
from functools import cached_property
from time import perf_counter
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from neutralcvx._cones import OBJECTIVE_SCALE, ConeSolverError, solve_convex, solver_order
from neutralcvx._curvature import Curvature
from neutralcvx._newton import MAX_ITER, minimise
from neutralcvx._ratios import GaussianAxis
from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx.constraints import TOLERANCE, Coefficients
from neutralcvx.exceptions import InputError
from neutralcvx.problems import GaussianProblem, LogisticProblem, Point, loss_curvature
from neutralcvx.solvers import WORKING_SET, Iteration, Result, Status, check_width, quadratic_model


class Setting:
    """The variable and the data from which a surrogate builds its constraints.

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
        self.weight = problem.rows.all.column("weight")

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
            parts = [g for _, g in self.problem.constraints.viewpoints]
            groups = [row for g in parts if not isinstance(g, GaussianAxis) for row in g.T]
            axes = [g.positions for g in parts if isinstance(g, GaussianAxis)]
        else:
            stacked = self.problem.rows.all.column("viewpoint")
            groups, axes = map(
                list, np.split(stacked, [len(self.problem.constraints.indicators.groups)])
            )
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
        sums = problem.rows.all.weighted_sums(np.atleast_2d(factors) * self.weight)
        if isinstance(problem, GaussianProblem):
            return sums[:, :-1] @ cp.reshape(self.theta, (-1, 1), order="C")
        linear = problem.model.scores
        return sums @ (linear.basis @ cp.reshape(self.theta, linear.shape, order="C")).T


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
    if isinstance(problem, GaussianProblem) or problem.constraints.indicators.continuous:
        raise InputError(
            "The upper bound is for a classifier with discrete viewpoints.", "surrogate"
        )
    # max |σ″| = 1 / (6√3). The other classes add at most 1/16, and range(u)² ≤ 2 ‖u − ū‖².
    curvature = 1 / (6 * np.sqrt(3))
    curvature = curvature if len(problem.classes) == 2 else 2 * (curvature + 1 / 16)
    if setting.level < TOLERANCE:
        # The quadratics then leave a single point, which no cone solver can find accurately.
        return [setting.theta == problem.constant()]
    point = problem.at(_shrunk_to_the_bound(problem, setting.unconstrained))
    ids, step = np.arange(len(point.values)), setting.theta - point.theta
    (grams,) = problem.rows.all.sum(_absolute_grams, problem.constraints.choose(ids).coefficients)
    changes = cp.reshape(step, problem.model.scores.shape, order="C")
    constraints = []
    for value, slope, gram in zip(point.values, point.jacobian(ids), grams, strict=True):
        eigenvalues, vectors = np.linalg.eigh(gram)
        root = vectors * np.sqrt(np.maximum(eigenvalues, 0) * curvature / 2)
        constraints.append(min(value, 0) + slope @ step + cp.sum_squares(changes @ root) <= 0)
    return constraints


def _shrunk_to_the_bound(problem: LogisticProblem, theta: Array) -> Array:
    """Shrink θ exactly to the bound, so that the fit is a continuous function of the level."""
    constant = problem.constant()

    def excess(share: float) -> float:
        return problem.at(constant + share * (theta - constant)).achieved_eta - problem.eta

    return constant + (brentq(excess, 0, 1) if excess(1) > 0 else 1) * (theta - constant)


def _absolute_grams(block: Block, a: Coefficients) -> tuple[Array]:
    return (block.design.grams(np.abs(a.on(block.viewpoint)) * block.weight),)


SURROGATES = {"covariance": covariance, "linearization": linearization, "upper_bound": upper_bound}


def solve_surrogate(surrogate: Surrogate, setting: Setting) -> Result:
    """Minimise the objective under a surrogate.

    This is Newton's method with the constraints in each step, so the loss needs no cones.

    Returns
    -------
    Result
        `theta` meets the surrogate's constraints, unless the status is "no_neutral_point", and is
        never repaired. `eta` and `violation` measure it against the true problem at η = `level`.
        The history's violations are NaN, since the search itself evaluates no ratio.
    """
    began, history = perf_counter(), list[Iteration]()
    problem, theta = setting.problem, setting.theta
    check_width(problem)
    constraints = surrogate(setting)
    if not isinstance(constraints, list | tuple) or not all(
        isinstance(one, cp.Constraint) and one.is_dcp() for one in constraints
    ):
        raise InputError("A surrogate must return a list of convex CVXPY constraints.", "surrogate")
    free = latest = problem.at(setting.unconstrained)

    def record(point: Point) -> None:
        history.append(Iteration(len(history), perf_counter() - began, point.objective, np.nan))

    def propose(point: Point, curvature: Curvature) -> Array:
        nonlocal latest
        record(latest := point)
        model = OBJECTIVE_SCALE * quadratic_model(point, theta - point.theta, curvature)
        solve_convex(cp.Problem(cp.Minimize(model), list(constraints)), solver_order(None)[::-1])
        return theta.value - point.theta

    try:
        # The first step only enters the feasible set. That is convex, so later ones stay inside.
        inside = problem.at(free.theta + propose(free, loss_curvature(free, True)))
        point, _, converged = minimise(
            inside, problem.at, loss_curvature, tol=1e-8, propose=propose
        )
    except ConeSolverError as error:
        point, details = latest, {"cause": str(error)}
        status = Status.NO_NEUTRAL_POINT if latest is free else Status.SUBPROBLEM_FAILED
    else:
        failure = Status.ITERATION_LIMIT if len(history) > MAX_ITER else Status.STALLED
        status, details = Status.CONVERGED if converged else failure, {}
        # The last proposal is exact to the cone solver's accuracy, so any gain is taken.
        if converged and point.gradient @ (theta.value - point.theta) < 0:
            point = problem.at(theta.value)
    if point is not latest:
        record(point)
    return Result(
        theta=np.array(point.theta),
        status=status,
        objective=point.objective,
        eta=point.achieved_eta,
        violation=point.violation,
        multipliers={},
        history=history,
        seconds=perf_counter() - began,
        original_theta=None,
        details=details,
    )
