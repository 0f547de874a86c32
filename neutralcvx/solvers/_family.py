"""The one way from constraints to a `Result`, whatever the kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from neutralcvx._scores import decisions
from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION, Bound
from neutralcvx.exceptions import InfeasibleError
from neutralcvx.solvers._result import Result, Status


class Family(ABC):
    """The models of one kind on some rows, each a θ, with the constraints that they must meet.

    The path in η and the diagnosis of a conflict need nothing else.
    """

    @property
    @abstractmethod
    def constraints(self) -> Any:
        """A classifier's `Constraints`, or a regression's `DensityRatios`."""

    @abstractmethod
    def with_constraints(self, constraints: Any) -> Self:
        """The same models under other constraints on the same indicators."""

    @abstractmethod
    def solve(self, earlier: Sequence[Result] = ()) -> Result:
        """The best model that is found. `earlier` are results under ever tighter constraints."""

    @abstractmethod
    def evaluate(self, theta: Array) -> dict[str, Any]:
        """The `Evaluation` of each bounded output: "probabilities", "decisions", "cuts"."""

    @property
    def other_limits(self) -> list[str]:
        """The names of the arguments that limit the models, beside the bounds."""
        return []

    def with_eta(self, eta: float) -> Self:
        """The same models under another η."""
        return self.with_constraints(replace(self.constraints, eta=eta))

    def violation(self, theta: Array) -> float:
        """How far the worst constraint on any output lies beyond its bound."""
        return max(one.violation for one in self.evaluate(theta).values())

    def can_meet(self) -> bool:
        """Whether any model is found that meets the constraints."""
        return self.solve().status != Status.NO_NEUTRAL_POINT

    def diagnose(self, failure: Result) -> InfeasibleError:
        """The error that names each bound without which the search succeeds."""

        def succeeds_without(*bounds: Bound) -> bool:
            return self.with_constraints(self.constraints.without(*bounds)).can_meet()

        stated = self.constraints.stated
        needed = [one for one in stated if succeeds_without(one)]
        if not needed and (not self.other_limits or succeeds_without(*stated)):
            needed = list(stated)
        *first, last = [*map(str, needed), *self.other_limits]
        cause = f"{', '.join(first)} and {last} conflict." if first else f"{last} cannot be met."
        result = replace(failure, details=failure.details | {"cause": cause})
        return InfeasibleError(f"Status {result.status}: {result.message}", needed, result)


class TestableFamily(Family):
    """Models that a guarantee can test."""

    measure = "accuracy"

    @property
    @abstractmethod
    def tested(self) -> list[str]:
        """The name of each output in `outcomes`."""

    @abstractmethod
    def outcomes(self, theta: Array, rows: Any = None) -> Array:
        """The f on the family's own or on other rows: (n, n_classes) by output, side by side."""

    @abstractmethod
    def accuracy(self, theta: Array) -> float:
        """The share of the family's own rows that are decided rightly, or another `measure`."""

    @abstractmethod
    def shrunk(self, theta: Array, share: float) -> Result | None:
        """The model that keeps a `share` of θ's distance from the constant, if that is allowed."""


@dataclass(frozen=True, eq=False)
class LinearFamily(TestableFamily):
    """The linear models of a `problem`, with its bounds on their probabilities or densities.

    `threshold` is where a classifier of two classes cuts.
    """

    problem: Any
    solver: Any
    threshold: float = 0.5

    @property
    def problems(self) -> dict[str, Any]:
        """The problem of each bounded output."""
        return {"probabilities": self.problem}

    @property
    def tested(self) -> list[str]:
        return list(self.problems)

    @property
    def constraints(self) -> Any:
        return self.problem.constraints

    @property
    def other_limits(self) -> list[str]:
        terms = self.problem.user_terms
        return ["coef_constraints"] if terms is not None and terms.has_constraints else []

    def with_constraints(self, constraints: Any) -> Self:
        return self.with_problem(self.problem.with_constraints(constraints))

    def with_problem(self, problem: Any) -> Self:
        """The same outputs and solver, for another problem."""
        return replace(self, problem=problem)

    def solve(self, earlier: Sequence[Result] = ()) -> Result:
        problem = self.problem
        if not earlier or (last := earlier[-1]).status != Status.CONVERGED:
            return self.solve_from(None)
        may_stand = last.eta <= problem.eta and not problem.needs_constant
        if may_stand and problem.at(last.theta).violation <= ACCEPTED_VIOLATION:
            # An optimum that stays feasible in a smaller feasible set stays optimal.
            return replace(last, theta=last.theta.copy(), history=last.history[-1:], seconds=0.0)
        warm = self.solve_from(_extrapolate(problem, earlier))
        return warm if warm.converged else self.solve_from(None)

    def solve_from(self, start: Array | None) -> Result:
        """The best model that is found from one start."""
        return self.solver.solve(self.problem, start)

    def smooth_near(self, theta: Array) -> Any:
        """A problem with gradients, whose constraints have this family's values at θ."""
        return self.problem

    def evaluate(self, theta: Array) -> dict[str, Any]:
        return {name: problem.at(theta) for name, problem in self.problems.items()}

    def outcomes(self, theta: Array, rows: Any = None) -> Array:
        scores = self.problem.scores(theta, rows).T
        return np.vstack([one.model.bounded.proba(scores) for one in self.problems.values()]).T

    def accuracy(self, theta: Array) -> float:
        scores = self.problem.scores(theta)
        y, weight = map(self.problem.rows.all.column, ("target", "weight"))
        full = scores if scores.shape[1] == 1 else np.pad(scores, ((0, 0), (1, 0)))
        return float(weight @ (decisions(full, self.threshold) == y))

    def shrunk(self, theta: Array, share: float) -> Result | None:
        moved, terms = self.problem.shrunk(theta, share), self.problem.user_terms
        points = self.evaluate(moved).values()
        violation = max(point.violation for point in points)
        if violation > ACCEPTED_VIOLATION or not (terms is None or terms.allow(moved)):
            return None
        status = Status.SHRUNK if share else Status.CONSTANT
        objective, eta = [*points][-1].total_objective, max(one.achieved_eta for one in points)
        return Result(moved, status, objective, eta, violation)


def _extrapolate(problem: Any, earlier: Sequence[Result]) -> Array:
    """The polynomial through the last few optima, as a function of the η that they achieve."""
    known = {round(r.eta, 6): r.theta for r in earlier if r.status == Status.CONVERGED}
    etas, thetas = np.array(list(known)[-4:]), np.array(list(known.values())[-4:])
    is_near = len(etas) > 1 and 1e-6 < etas[-1] - problem.eta <= 2 * (etas[-2] - etas[-1])
    if not is_near or problem.user_terms is not None:
        return thetas[-1]
    guess = np.polynomial.polynomial.polyfit(etas - problem.eta, thetas, len(etas) - 1)[0]
    # A kink in the path, where another constraint became active, can throw the polynomial off.
    is_plausible = np.linalg.norm(guess - thetas[-1]) <= 3 * np.linalg.norm(thetas[-1] - thetas[-2])
    return guess if is_plausible else thetas[-1]
