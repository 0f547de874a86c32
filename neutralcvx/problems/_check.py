"""A numerical check of a problem's derivatives."""

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.problems._base import Problem


def check_derivatives(
    problem: Problem, theta: Array | None = None, *, tol: float = 1e-5, random_state: int = 0
) -> dict[str, float]:
    """Compare the gradient, Jacobian and Hessian with central differences.

    Parameters
    ----------
    problem : Problem
    theta : array of shape (n_params,), optional
        By default a random point.
    tol : float
        The largest relative error that passes.
    random_state : int
        Seeds the point, the three directions that are tried, and the multipliers.

    Returns
    -------
    dict
        The relative errors of "gradient", "jacobian" and "hessian".

    Raises
    ------
    AssertionError
        If one of them exceeds `tol`. The message names it.
    """
    generator = np.random.default_rng(random_state)
    point = problem.at(problem.random_start(generator) if theta is None else np.asarray(theta))
    ids = point.working_set(16)
    multipliers = generator.random(len(ids)) / len(ids)

    def quantities(at: Array) -> dict[str, Array]:
        near = problem.at(at)
        return {
            "gradient": np.array([near.objective]),
            "jacobian": near.constraints(ids),
            "hessian": near.gradient + multipliers @ near.jacobian(ids),
        }

    directions = generator.normal(size=(3, problem.n_params))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    width = 1e-5
    pairs = [[quantities(point.theta + h * d) for h in (width, -width)] for d in directions]
    derivatives = {
        "gradient": point.gradient[None],
        "jacobian": point.jacobian(ids),
        "hessian": point.hessian(ids, multipliers),
    }
    errors = {}
    for name, derivative in derivatives.items():
        measured = np.array([(ahead[name] - behind[name]) / (2 * width) for ahead, behind in pairs])
        # The floor keeps rounding from failing a derivative that is 0, as at an optimum.
        size = max(np.abs(measured).max(), 1e-3)
        errors[name] = float(np.abs(directions @ derivative.T - measured).max() / size)
    wrong = [f"{name} (by {error:.1e})" for name, error in errors.items() if not error <= tol]
    if wrong:
        raise AssertionError(f"These differ from finite differences: {', '.join(wrong)}.")
    return errors
