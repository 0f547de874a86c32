"""The relaxation as a cone program."""

import cvxpy as cp
import numpy as np

from neutralcvx.exceptions import InputError
from neutralcvx.problems import LogisticProblem, Problem, cvxpy_log_loss

_MAX_COEFFICIENTS = 20_000_000


def obstacle(problem: Problem) -> str | None:
    """Why the relaxation does not apply to a problem, or None if it does."""
    if not isinstance(problem, LogisticProblem):
        return f"The relaxation is for logistic regression, not for a {type(problem).__name__}."
    if problem.model.bounded is not problem.model.likelihood:
        return "The relaxation is for a constraint on probabilities, not on decisions."
    return None


def relax(problem: LogisticProblem) -> cp.Problem:
    """The convex relaxation, as a CVXPY problem to solve, inspect or extend.

    With scores z_ik, the model's probabilities satisfy p_ik = exp(z_ik − s_i) and Σ_k p_ik = 1.
    Relaxing the first equality leaves::

        minimise    mean(s_i − z_i,y_i) + penalty
        subject to  mean(p_ik a_iv) ≤ 0,    exp(z_ik − s_i) ≤ p_ik,    Σ_k p_ik = 1

    Its value is a lower bound on the global optimum. If the exponential inequalities are tight,
    its θ is that optimum; if not, its θ generally breaks the constraint. It has a cone for every
    row and class, so on more than a few thousand rows prefer `certify`, which needs none.

    Parameters
    ----------
    problem : LogisticProblem
        Its floor and other bounds, `coef_constraints` and `coef_penalty` are included.

    Returns
    -------
    cvxpy.Problem
        `var_dict` holds "theta" (n_params,), "proba" (n_rows, n_classes) and "log_total"
        (n_rows,). The constraints are in the order above; the user's come next.
    """
    if (reason := obstacle(problem)) is not None:
        raise InputError(reason, "problem")
    n_rows, n_classes = problem.rows.count, len(problem.classes)
    if len(problem.constraints) * n_rows > _MAX_COEFFICIENTS:
        raise InputError(
            f"{len(problem.constraints)} constraints on {n_rows} rows exceed relax's limit of "
            f"{_MAX_COEFFICIENTS:,} coefficients. Use certify, or a sample of the rows.",
            "problem",
        )
    theta = cp.Variable(problem.n_params, name="theta")
    proba = cp.Variable((n_rows, n_classes), name="proba")
    log_total = cp.Variable(n_rows, name="log_total")

    links: list[cp.Constraint] = []
    scores = problem.cvxpy_scores(theta, links)
    exponents = cp.hstack([np.zeros((n_rows, 1)), scores]) - cp.outer(log_total, np.ones(n_classes))
    constraints = [
        problem.cvxpy_values(proba) <= 0,
        cp.exp(exponents) <= proba,
        cp.sum(proba, axis=1) == 1,
    ]
    objective = cvxpy_log_loss(problem, theta, scores, log_total)
    if problem.user_terms is not None:
        objective += problem.user_terms.penalty(theta)
        constraints += problem.user_terms.constraints(theta)
    return cp.Problem(cp.Minimize(objective), constraints + links)
