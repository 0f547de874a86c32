"""Surrogates that expand the true constraint around one point. Their level is an η."""

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq

from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx.constraints import TOLERANCE, Coefficients
from neutralcvx.problems import LogisticProblem
from neutralcvx.solvers import WORKING_SET
from neutralcvx.surrogates._base import Surrogate
from neutralcvx.surrogates._setting import Setting


class Linearization(Surrogate):
    """The constraint at η = level, linearised once at the unconstrained fit."""

    def constraints(self, setting: Setting) -> list[cp.Constraint]:
        self.require(setting.level >= 0, "levels of 0 or more")
        point = setting.problem.at(setting.unconstrained)
        ids = point.working_set(WORKING_SET)
        return [point.constraints(ids) + point.jacobian(ids) @ (setting.theta - point.theta) <= 0]


class UpperBound(Surrogate):
    """A convex quadratic that lies above the constraint at η = level, so its fit is neutral.

    A probability's second derivative along a change u of the scores is at most κ‖u‖². So each
    constraint is at most its linearisation plus ½ κ mean(|a| ‖u‖²) / π. The two touch at the
    unconstrained fit shrunk until it is neutral, which makes that point feasible.
    """

    def constraints(self, setting: Setting) -> list[cp.Constraint]:
        self.require(
            not setting.is_regression and setting.has_only_groups, "classifiers and groups"
        )
        self.require(setting.level >= 0, "levels of 0 or more")
        problem = setting.problem.sharpened(1.0)
        # max |σ″| = 1 / (6√3). The other classes add at most 1/16, and range(u)² ≤ 2 ‖u − ū‖².
        curvature = 1 / (6 * np.sqrt(3))
        curvature = curvature if len(problem.classes) == 2 else 2 * (curvature + 1 / 16)
        if setting.level < TOLERANCE:
            # The quadratics then leave a single point, which no cone solver can find accurately.
            return [setting.theta == problem.constant()]
        point = problem.at(_shrunk_to_the_bound(problem, setting.unconstrained))
        ids, step = np.arange(len(point.values)), setting.theta - point.theta
        a = problem.constraints.choose(ids).coefficients
        (grams,) = problem.rows.exact.sum(_absolute_grams, a)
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
