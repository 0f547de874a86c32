"""The convex-concave procedure, as a step of SCP."""

import cvxpy as cp
import numpy as np
from scipy.special import expit

from neutralcvx.exceptions import InputError
from neutralcvx.problems import LogisticProblem, cvxpy_log_loss
from neutralcvx.solvers._scp._linearization import Linearization
from neutralcvx.solvers._scp._steps import Step


class ConvexConcaveStep(Step):
    """Minimise the exact loss over a convex set that lies inside the neutral one.

    Yuille and Rangarajan, "The Concave-Convex Procedure", Neural Computation 2003, with the slack
    of Lipp and Boyd, "Variations and Extension of the Convex-Concave Procedure", 2016.

    With s = softplus, both s + σ and s − σ are convex. So ±σ = s − (s ∓ σ) is a difference of
    convex functions, and the tangent in the place of the second gives

        mean(f a) − b  ≤  c + J d + mean(|a| (s(z) − s(z₀) − σ(z₀)(z − z₀)))

    Every iterate after a neutral one is neutral. A step has cones for each row, convergence is
    linear, and at η = 0 the inner set is a single point. For logistic regression of two classes.
    """

    def formulate(self, here: Linearization) -> cp.Problem:
        problem, links = here.point.problem, list[cp.Constraint]()
        is_logistic = isinstance(problem, LogisticProblem) and len(problem.classes) == 2
        if not (is_logistic and problem.model.bounded is problem.model.likelihood):
            raise InputError(
                "ConvexConcaveStep is for logistic regression of two classes, with the bounds on "
                'its probabilities: constrain="probabilities".',
                "step",
            )
        z, z0 = problem.cvxpy_scores(here.theta, links), problem.scores(here.point.theta)[:, 0]
        softplus = cp.Variable(len(z0))  # the loss and all constraints share these cones
        remainder = softplus - np.logaddexp(0, z0) - cp.multiply(expit(z0), z[:, 0] - z0)
        upper = here.constraints + np.abs(problem.row_coefficients(here.ids)[1]) @ remainder
        loss = cvxpy_log_loss(problem, here.theta, z, softplus)
        constraints = [upper <= here.slack, cp.logistic(z[:, 0]) <= softplus, *links]
        return cp.Problem(cp.Minimize(loss + here.price * here.slack), constraints)
