"""One SCP step as a CVXPY problem over all parameters.

It serves the exact loss, the user's own constraints and penalty, and `linearize`.
"""

import cvxpy as cp
import numpy as np

from neutralcvx._cones import solve_convex
from neutralcvx._typing import Array
from neutralcvx._validation import check_choice, check_number
from neutralcvx.problems import Point, Problem
from neutralcvx.problems._base import NO_IDS, NO_MULTIPLIERS
from neutralcvx.problems._curvature import MAX_DENSE_PARAMS, Curvature
from neutralcvx.solvers._reduced_step import Step

LOSS_MODELS = ("quadratic", "exact")
WORKING_SET = 256

# Cone solvers stop at an absolute gap of 1e-8, which is too coarse for an objective near 1.
OBJECTIVE_SCALE = 1e3


def linearize(
    problem: Problem, theta: Array, *, loss: str = "quadratic", radius: float | None = None
) -> cp.Problem:
    """One SCP step from θ₀ = `theta`, as a plain CVXPY problem.

    ::

        minimise    loss(θ)
        subject to  c(θ₀) + J(θ₀)(θ − θ₀) ≤ 0,    ‖θ − θ₀‖ ≤ radius

    Parameters
    ----------
    problem : Problem
        Its `coef_constraints` and `coef_penalty` are included.
    theta : array of shape (n_params,)
    loss : {"quadratic", "exact"}
        The objective's second-order expansion at θ₀, or the objective itself.
    radius : float, optional
        A trust region; by default there is none.

    Returns
    -------
    cvxpy.Problem
        Its variable is `var_dict["theta"]`. Its first constraint holds the linearised constraints
        with the ids `np.sort(problem.at(theta).working_set(256))`.
    """
    check_choice("loss", loss, LOSS_MODELS)
    check_width(problem, loss)
    point = problem.at(np.asarray(theta, dtype=np.float64))
    ids = np.sort(point.working_set(WORKING_SET))
    variable = cp.Variable(problem.n_params, name="theta")
    step = variable - point.theta
    curvature = point.curvature(NO_IDS, NO_MULTIPLIERS) if loss == "quadratic" else None
    objective, constraints = convex_model(point, variable, curvature)
    if radius is not None:
        constraints.append(cp.norm(step) <= check_number("radius", radius, ends="()"))
    linearised = point.constraints(ids) + point.jacobian(ids) @ step <= 0
    return cp.Problem(cp.Minimize(objective), [linearised, *constraints])


def check_width(problem: Problem, loss: str) -> None:
    """Refuse a quadratic model whose matrix would be too large."""
    if loss == "quadratic" and problem.n_params > MAX_DENSE_PARAMS:
        raise ValueError(
            f"A step over all parameters takes at most {MAX_DENSE_PARAMS} of them; this problem "
            f"has {problem.n_params}. Use fewer columns, or the exact loss."
        )


def convex_model(
    point: Point, theta: cp.Expression, curvature: Curvature | None
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The model of the objective, exact if there is no curvature, with the user's terms."""
    problem, step = point.problem, theta - point.theta
    constraints: list[cp.Constraint] = []
    if curvature is None:
        objective, constraints = problem._cvxpy_objective(theta)
    else:
        hessian = curvature.dot(np.eye(problem.n_params))
        bend = cp.quad_form(step, (hessian + hessian.T) / 2, assume_PSD=True)
        objective = point.objective + point.gradient @ step + bend / 2
    if problem.user_terms is not None:
        objective += problem.user_terms.penalty(theta)
        constraints += problem.user_terms.constraints(theta)
    return objective, constraints


class FullSubproblem:
    """`linearize`'s problem with a slack; it can be solved for several values of the constraints.

    Without a curvature the loss is exact, and `radius` bounds the step's Euclidean length.
    """

    def __init__(
        self,
        point: Point,
        jacobian: Array,
        curvature: Curvature | None,
        radius: float,
        cone_solvers: list[str],
    ) -> None:
        self._point, self._jacobian, self._curvature = point, jacobian, curvature
        self._radius, self._cone_solvers = radius, cone_solvers

    def solve(self, values: Array, price: float) -> Step:
        """The step for constraints that now have these `values`."""
        point, terms = self._point, self._point.problem.user_terms
        step, slack = cp.Variable(len(point.theta)), cp.Variable(nonneg=True)
        model, constraints = convex_model(point, point.theta + step, self._curvature)
        if self._curvature is None:
            constraints.append(cp.norm(step) <= self._radius)
        linearised = values + self._jacobian @ step <= slack
        objective = cp.Minimize(OBJECTIVE_SCALE * (model + price * slack))
        name = solve_convex(cp.Problem(objective, [linearised, *constraints]), self._cone_solvers)

        direction = step.value
        change = point.gradient @ direction
        if terms is not None:
            change += terms.penalty_at(point.theta + direction) - terms.penalty_at(point.theta)
        curvature = self._curvature or point.curvature(NO_IDS, NO_MULTIPLIERS, rough=True)
        energy = direction @ curvature.dot(direction[:, None])[:, 0] / 2
        duals = np.atleast_1d(linearised.dual_value) / OBJECTIVE_SCALE
        left = max(float((values + self._jacobian @ direction).max()), 0.0)
        return Step(direction, np.where(duals > 1e-7, duals, 0.0), left, change, energy, name)


def nearest_allowed(problem: Problem, theta: Array, cone_solvers: list[str]) -> Array:
    """The point nearest to θ that meets the user's constraints."""
    variable = cp.Variable(problem.n_params)
    distance = cp.Minimize(cp.sum_squares(variable - theta))
    solve_convex(cp.Problem(distance, problem.user_terms.constraints(variable)), cone_solvers)
    return variable.value
