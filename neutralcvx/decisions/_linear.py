"""One linear model whose decisions are neutral."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx.constraints import TOLERANCE
from neutralcvx.decisions._aims import Accuracy, Aim, LogLoss
from neutralcvx.decisions._rounds import Rounds
from neutralcvx.decisions._task import describe_coarseness, describe_rate, ever_looser
from neutralcvx.problems import BothProblem, DecisionProblem, Problem
from neutralcvx.solvers import Iteration, Result, Status, solve_next

# A shifted problem that cannot be met exactly still moves the model the right way.
_FAILURES = (Status.ITERATION_LIMIT, Status.SUBPROBLEM_FAILED, Status.INTERRUPTED)
_ONE_CLASS = (
    "Every row gets the same class: within the bounds, no other is likely enough for any row. The "
    "bounds on decisions hold only where `predict` cuts, so state the threshold or the "
    "selection_rate that you will use, or loosen the bounds."
)
_ONLY_SCORES = ' If you use only the probabilities, state constrain="probabilities".'


@dataclass(frozen=True)
class DecisionResult(Result):
    """A `Result` whose `eta` and `violation` cover the training decisions.

    An iteration is one round of the search, and `details["solves"]` holds the solver's results.
    """

    @property
    def message(self) -> str:
        """What happened, and the remedy."""
        if self.status == Status.CONSTANT:
            return self.details["caveat"]
        if self.status == Status.NO_NEUTRAL_POINT:
            return f"No decisions were found that meet every demand. {self.details['cause'] or ''}"
        if self.status != Status.CONVERGED:
            return super().message
        if self.n_iter == 0:
            return "The unconstrained fit's decisions meet the bounds."
        return "The decisions meet the bounds. They come from a local search, not a proven optimum."


def solve_decisions(
    problem: DecisionProblem, solver: Any, earlier: Sequence[Result] = ()
) -> Result:
    """Find a θ whose decisions meet the bounds. `earlier` are the results at larger η.

    It has the least objective for a `BothProblem`, and otherwise the most expected accuracy.
    """
    if isinstance(problem, BothProblem):
        firsts = [result.details["solves"][0] for result in earlier]
        return bound_decisions(problem, solver, solve_next(solver, problem.probabilities, firsts))
    # Newton's method alone would drop a column that has far cells.
    if problem.user_terms is None and problem.rows.scaling.far is None:
        return _Course(problem, solver, []).run(problem.unconstrained_fit())
    free = solver.solve(problem.unbounded(), None)
    return _Course(problem, solver, [free]).run(free.theta)


def bound_decisions(problem: BothProblem, solver: Any, first: Result) -> Result:
    """Go on from a result for the probabilities alone, which stands if its decisions will do."""
    if not problem.probabilities.at(first.theta).violation <= TOLERANCE:
        return first
    result = _Course(problem, solver, [first]).run(first.theta)
    if result.status == Status.CONSTANT:
        return replace(result, details=result.details | {"caveat": result.message + _ONLY_SCORES})
    if result.n_iter and result.converged and not first.converged:
        return replace(result, status=first.status, details=first.details | result.details)
    if result.n_iter:
        return result
    return replace(first, eta=result.eta, details=result.details | first.details)


class _Course:
    """The rounds of one fit. `solves` are the solver's results so far."""

    def __init__(self, problem: DecisionProblem, solver: Any, solves: list[Result]) -> None:
        self.problem, self.solver, self.solves = problem, solver, solves
        self.began = perf_counter() - sum(result.seconds for result in solves)
        self.history: list[Iteration] = []

    def run(self, start: Array) -> DecisionResult:
        """Go on from the last solve's θ, or else from the unconstrained fit."""
        problem = self.problem
        self.record(start)
        if self.solves and self.solves[0].status == Status.NO_NEUTRAL_POINT:
            return self.conclude(start, Status.NO_NEUTRAL_POINT)
        unconstrained = cache(problem.unconstrained_fit if self.solves else lambda: start)
        has_rate = problem.constraints.rate is not None
        mean_row = 1 / problem.rows.all.sum(_count)[0] if has_rate else 0.0
        for constraints in ever_looser(problem.constraints, mean_row):
            self.problem = problem = problem.with_constraints(constraints)
            if problem.allows(start):
                is_constant = problem.at(start).is_chosen.sum() == 1
                return self.conclude(start, caveat=_ONE_CLASS if is_constant else None)
            kind = LogLoss if isinstance(problem, BothProblem) else Accuracy
            if (result := self.run_nearer(kind, start, mean_row)) is not None:
                return result
            aim = kind(problem, unconstrained(), self.solve)
            theta = Rounds(aim, start, self.record).run()
            if theta is None and not has_rate:
                theta = aim.give_up(start)
            if theta is not None and problem.allows(theta):
                return self.conclude(theta, caveat=_caveat(aim, theta, start, mean_row))
        return self.conclude(start, Status.NO_NEUTRAL_POINT)

    def run_nearer(self, kind: type[Aim], start: Array, mean_row: float) -> DecisionResult | None:
        """The rounds' answer where far cells are pulled in, if it is as good where they are not."""
        problem = self.problem
        if (near := problem.pulled_in(start)) is None:
            return None

        def back(theta: Array) -> Array:
            return problem.parameters(*near.coefficients(theta))

        aim = kind(near, near.unconstrained_fit(), self.solve)
        start = near.parameters(*problem.coefficients(start))
        found = Rounds(aim, start, lambda theta: self.record(back(theta))).run()
        if found is None or not problem.allows(theta := back(found)):
            return None
        if problem.at(theta).objective > near.at(found).objective + aim.small_loss:
            return None
        return self.conclude(theta, caveat=_caveat(aim, found, start, mean_row))

    def solve(self, problem: Problem, start: Array) -> Array:
        self.solves.append(self.solver.solve(problem, start))
        return self.solves[-1].theta

    def record(self, theta: Array) -> None:
        point, seconds = self.problem.at(theta), perf_counter() - self.began
        objective = point.total_objective
        self.history.append(Iteration(len(self.history), seconds, objective, point.violation))

    def conclude(
        self, theta: Array, status: Status = Status.CONVERGED, caveat: str | None = None
    ) -> DecisionResult:
        point, cause = self.problem.at(theta), None
        if status == Status.CONVERGED and self.solves and self.solves[-1].status in _FAILURES:
            status, cause = self.solves[-1].status, self.solves[-1].details.get("cause")
        elif status == Status.CONVERGED and point.is_chosen.sum() == 1:
            status = Status.CONSTANT
        return DecisionResult(
            theta=theta,
            status=status,
            objective=point.total_objective,
            eta=point.achieved_eta,
            violation=point.violation,
            multipliers={},
            history=self.history,
            seconds=perf_counter() - self.began,
            original_theta=None,
            details={"solves": self.solves, "caveat": caveat, "cause": cause},
        )


def _caveat(aim: Aim, theta: Array, start: Array, mean_row: float) -> str | None:
    """What it has cost that rows cannot be split."""
    problem, point = aim.decisions, aim.decisions.at(theta)
    lost = problem.classes[problem.at(start).is_chosen & ~point.is_chosen]
    # A search for a low loss passes more accurate decisions that it has no wish to keep.
    attainable = aim.searches.near_advantage if isinstance(aim, Accuracy) else 0.0
    return describe_rate(problem.constraints, point.overall_rates, mean_row) or describe_coarseness(
        aim.searches.advantage(theta), attainable, lost, point.is_chosen.sum() == 1
    )


def _count(block: Block) -> tuple[int]:
    return (int(np.count_nonzero(block.weight)),)
