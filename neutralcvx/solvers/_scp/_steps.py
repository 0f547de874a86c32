"""The convex problem that gives a step."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any

import cvxpy as cp
import numpy as np

from neutralcvx._cones import OBJECTIVE_SCALE, solve_convex
from neutralcvx._typing import Array
from neutralcvx._validation import check_choice, check_number
from neutralcvx.exceptions import InputError
from neutralcvx.problems import Problem
from neutralcvx.solvers._kkt import fit_multipliers
from neutralcvx.solvers._scp._linearization import Hessians, Linearization
from neutralcvx.solvers._scp._reduced_step import DirectSubproblem, ReducedSubproblem
from neutralcvx.solvers._scp._region import UNUSED_SLACK, Proposal, TrustRegion


class Step(ABC):
    """The subproblem that gives `SCP` its next step. A new kind supplies `formulate`."""

    needs_damping = False  # which stands in for a trust region that the subproblem lacks

    @abstractmethod
    def formulate(self, here: Linearization) -> cp.Problem:
        """A convex problem in `here.theta`.

        Its first constraint bounds `here.constraints`. Its duals become the multipliers, so the
        loss must keep its scale. The problem's `coef_constraints` and `coef_penalty` are added.
        """

    def length(self, problem: Problem, step: Array) -> float:
        """The measure in which a step is cut to `here.radius`."""
        return problem.step_length(step)

    def subproblem(self, here: Linearization, cone_solvers: list[str]) -> Any:
        """An object whose `solve(values)` gives the step for constraints with those values."""
        return _Subproblem(self, here, cone_solvers)


class QuadraticStep(Step):
    """Minimise gᵀd + ½ dᵀH d + ρ t subject to c + J d ≤ t."""

    needs_damping, reduced = True, ReducedSubproblem

    def formulate(self, here: Linearization) -> cp.Problem:
        objective = here.quadratic_loss + here.price * here.slack
        return cp.Problem(cp.Minimize(objective), [here.constraints <= here.slack])

    def subproblem(self, here: Linearization, cone_solvers: list[str]) -> Any:
        if here.point.problem.user_terms is not None:
            return super().subproblem(here, cone_solvers)
        return self.reduced(here, cone_solvers)  # the same problem, in fewer variables


class DirectStep(QuadraticStep):
    """That step by least squares, for the many brief solves inside a search.

    Slack may cost up to a tenth more than ρ. A user's terms still need a cone solver.
    """

    reduced = DirectSubproblem


class ExactStep(Step):
    """Minimise objective(θ) + ρ t subject to c + J d ≤ t and ‖d‖ ≤ radius."""

    def formulate(self, here: Linearization) -> cp.Problem:
        loss, links = here.point.problem.cvxpy_objective(here.theta)
        ball = [cp.norm(here.step) <= here.radius] if here.radius < np.inf else []
        constraints = [here.constraints <= here.slack, *links, *ball]
        return cp.Problem(cp.Minimize(loss + here.price * here.slack), constraints)


def choose_step(loss: str, step: Step | None) -> Step:
    """The step that `SCP`'s options name."""
    check_choice("loss", loss, ("quadratic", "exact"))
    if step is None:
        return QuadraticStep() if loss == "quadratic" else ExactStep()
    if not isinstance(step, Step):
        raise InputError(f"step must be an object of a subclass of Step; got {step!r}.", "step")
    if loss == "exact":
        raise InputError('loss="exact" names a step too. Pass only one of loss and step.', "loss")
    return step


def linearize(
    problem: Problem,
    theta: Array,
    *,
    loss: str = "quadratic",
    radius: float | None = None,
    step: Step | None = None,
) -> cp.Problem:
    """The CVXPY problem that `SCP` solves first when it starts from θ₀ = `theta`.

    ::

        minimise    loss(θ) + ρ t
        subject to  c(θ₀) + J(θ₀)(θ − θ₀) ≤ t,    t ≥ 0,    ‖θ − θ₀‖ ≤ radius

    where ρ is the penalty weight, `here.price`.

    Parameters
    ----------
    problem : Problem
        Its `coef_constraints` and `coef_penalty` are included.
    theta : array of shape (n_params,)
    loss, step
        As in `SCP`.
    radius : float, optional
        By default there is no ball. SCP cuts the quadratic step to length afterwards, and gives
        the exact loss a first radius of 2. A `step` of your own gets that by default too.

    Returns
    -------
    cvxpy.Problem
        `var_dict` holds "theta" and "slack". Its first constraint holds the linearised
        constraints with the ids `np.sort(problem.at(theta).working_set(256))`.
    """
    chosen, point = choose_step(loss, step), problem.at(np.asarray(theta, dtype=np.float64))
    here = Linearization(point, None, Hessians(False), TrustRegion(chosen, 0.0))
    if radius is not None:
        here.radius = check_number("radius", radius, ends="()")
    elif step is None:
        here.radius = np.inf
    found = _formulate(chosen, here)
    if isinstance(chosen, QuadraticStep) and radius is not None:
        return cp.Problem(found.objective, [*found.constraints, cp.norm(here.step) <= radius])
    return found


def _formulate(step: Step, here: Linearization) -> cp.Problem:
    """The step's problem, checked, with the user's terms."""
    found, terms = step.formulate(here), here.point.problem.user_terms
    is_convex = isinstance(found, cp.Problem) and found.is_dcp()
    first: Any = found.constraints[0] if is_convex and found.constraints else cp.Constant(0)
    if first.shape != here.ids.shape or not any(one is here.theta for one in first.variables()):
        raise InputError(
            f"{type(step).__name__}.formulate must return a convex cvxpy.Problem in here.theta, "
            "whose first constraint bounds here.constraints.",
            "step",
        )
    if terms is None:
        return found
    return found + cp.Problem(cp.Minimize(terms.penalty(here.theta)), terms.constraints(here.theta))


class _Subproblem:
    """A step's problem at one iterate, over all parameters."""

    def __init__(self, step: Step, here: Linearization, cone_solvers: list[str]) -> None:
        self._step, self._here, self._cone_solvers = step, here, cone_solvers

    def solve(self, values: Array) -> Proposal:
        here, point = copy(self._here), self._here.point
        here.values = values
        problem = _formulate(self._step, here)
        name = solve_convex(OBJECTIVE_SCALE * problem, self._cone_solvers)
        direction = here.theta.value - point.theta
        duals = np.atleast_1d(problem.constraints[0].dual_value) / OBJECTIVE_SCALE
        change = point.gradient @ direction
        if (terms := point.problem.user_terms) is not None:
            change += terms.penalty_at(here.theta.value) - terms.penalty_at(point.theta)
        after = values + here.jacobian @ direction
        if (slack := max(float(after.max()), 0.0)) <= UNUSED_SLACK:
            # Opposite constraints, as of a selection rate, get duals that cancel and are as large
            # as the penalty weight. They would raise the next weight, and so on without end.
            duals = fit_multipliers(-duals @ here.jacobian, here.jacobian, after)[0]
        # Half the promised gain is ½ dᵀH d, plus what the step's own trust region holds back.
        # In terms of d alone, the cone solver's error in complementarity is no part of it.
        decrement = abs(duals @ here.jacobian @ direction + change) / 2
        return Proposal(
            direction, np.where(duals > 1e-7, duals, 0.0), slack, change, decrement, name
        )
