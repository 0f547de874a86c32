"""One linear model whose decisions are neutral."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np

from neutralcvx._rows import Block
from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx.constraints import TOLERANCE, Constraints
from neutralcvx.decisions._aims import Accuracy, Aim, LogLoss
from neutralcvx.decisions._conflict import IMPOSSIBLE, are_impossible
from neutralcvx.decisions._problem import DecisionProblem
from neutralcvx.decisions._rounds import Rounds
from neutralcvx.decisions._task import (
    FOUND,
    NOT_FOUND,
    NOT_NEEDED,
    describe_coarseness,
    describe_rate,
    ever_looser,
)
from neutralcvx.problems import LogisticProblem, Problem, roughly_unconstrained
from neutralcvx.solvers import Interrupted, Iteration, LinearFamily, Result, Status

# A shifted problem that cannot be met exactly still moves the model the right way.
_FAILURES = (Status.ITERATION_LIMIT, Status.SUBPROBLEM_FAILED, Status.INTERRUPTED)
_NARROW_MISS = 0.02


def _one_class() -> str:
    return (
        "Every row gets the same class: within the bounds, no other is likely enough for any row. "
        f"The bounds on decisions hold only where `predict` cuts, so state the {option.threshold} "
        f"or the {option.selection_rate} that you will use, or loosen the bounds."
    )


@dataclass(frozen=True, eq=False)
class DecisionFamily(LinearFamily):
    """Linear classifiers with the bounds on their decisions, and perhaps on their probabilities.

    With both, the best has the least objective, and otherwise the most expected accuracy. An
    iteration of a result is one round of the search, and `details["solves"]` holds the solver's
    own results.
    """

    bounds_probabilities: bool = False

    @cached_property
    def decision_problem(self) -> DecisionProblem:
        """What the search works on."""
        problem = DecisionProblem(self.problem, self.threshold, self.bounds_probabilities)
        return problem.allowing_for_ties()

    @property
    def problems(self) -> dict[str, Any]:
        return self.decision_problem.outputs

    @property
    def of_probabilities(self) -> LinearFamily:
        """The same models with only the bounds on their probabilities, if there are any."""
        return LinearFamily(self.decision_problem.probabilities, self.solver, self.threshold)

    @cached_property
    def _is_impossible(self) -> bool:
        """Whether that is proved. Decisions by lot meet every bound but a user's own."""
        constraints, rows = self.decision_problem.constraints, self.problem.rows.all
        return bool(constraints.indicators.stored) and are_impossible(
            constraints, *map(rows.column, ("viewpoint", "weight"))
        )

    def can_meet(self) -> bool:
        """The search ends at its first candidate that does."""
        if self._is_impossible:
            return False
        first = self.of_probabilities.solve()
        try:
            search = _FirstWillDo(self.decision_problem, self.solver, [first])
            return search.run(first.theta).status != Status.NO_NEUTRAL_POINT
        except Interrupted:
            return True

    def solve(self, earlier: Sequence[Result] = ()) -> Result:
        if self._is_impossible:
            search = _Search(self.decision_problem, self.solver, [])
            search.record(constant := self.problem.constant())
            failure = search.conclude(constant, Status.NO_NEUTRAL_POINT)
            return replace(failure, explanation=IMPOSSIBLE)
        if self.bounds_probabilities:
            firsts = [result.details["solves"][0] for result in earlier]
            return self.go_on(self.of_probabilities.solve(firsts))
        # Newton's method alone would drop a column that has far cells.
        if self.problem.user_terms is None and self.problem.rows.scaling.far is None:
            search = _Search(self.decision_problem, self.solver, [])
            return search.run(self.problem.unconstrained_fit())
        return self.solve_from(None)

    def solve_from(self, start: Array | None) -> Result:
        first = self.of_probabilities.solve_from(start)
        if self.bounds_probabilities:
            return self.go_on(first)
        return _Search(self.decision_problem, self.solver, [first]).run(first.theta)

    def smooth_near(self, theta: Array) -> LogisticProblem:
        return self.decision_problem.shifted(theta)

    def shrunk(self, theta: Array, share: float) -> Result | None:
        """Only the constant model: short of it, shrinking need not make decisions more neutral."""
        return None if share else super().shrunk(theta, share)

    def go_on(self, first: Result) -> Result:
        """Go on from a result for the probabilities, which stands if its decisions will do."""
        if not self.of_probabilities.violation(first.theta) <= TOLERANCE:
            return first
        result = _Search(self.decision_problem, self.solver, [first]).run(first.theta)
        if result.status == Status.CONSTANT:
            caveat = (
                f"{result.message} If you use only the probabilities, state "
                f"{option('constrain', 'probabilities')}."
            )
            return replace(result, explanation=caveat, details=result.details | {"caveat": caveat})
        if result.n_iter and result.converged and not first.converged:
            details = first.details | result.details
            return replace(result, status=first.status, explanation=None, details=details)
        if result.n_iter:
            return result
        return replace(first, eta=result.eta, details=result.details | first.details)


class _Search:
    """The rounds of one fit. `solves` are the solver's results so far."""

    def __init__(self, problem: DecisionProblem, solver: Any, solves: list[Result]) -> None:
        self.problem, self.solver, self.solves = problem, solver, solves
        self.began = perf_counter() - sum(result.seconds for result in solves)
        self.history: list[Iteration] = []

    def run(self, start: Array) -> Result:
        """Go on from the last solve's θ, or else from the unconstrained fit."""
        problem = self.problem
        self.record(start)
        if self.solves and self.solves[0].status == Status.NO_NEUTRAL_POINT:
            return self.conclude(start, Status.NO_NEUTRAL_POINT)
        # With the log-loss as the aim, the unconstrained fit only judges what decisions are worth.
        rough = partial(roughly_unconstrained, problem.smooth, start)
        exact = problem.smooth.unconstrained_fit if self.solves else lambda: start
        unconstrained = cache(rough if problem.bounds_probabilities else exact)
        given = problem.constraints
        mean_row = 1 / problem.smooth.rows.all.sum(_count)[0] if given.rate else 0.0
        attempt = partial(self.attempt, start, unconstrained, mean_row)
        tightest, *looser = ever_looser(given, mean_row)
        if (result := attempt(tightest)) is None and looser:
            # No leeway in a selection rate makes up for a wide miss, and where the most leeway
            # fails, less would too.
            most = _NARROW_MISS + 10 * given.leeway / given.constant_shares.min()
            is_narrow = min(one.violation for one in self.history) <= most
            if is_narrow and (loosest := attempt(looser[-1])):
                result = next(filter(None, map(attempt, looser[:-1])), loosest)
        return result or self.conclude(start, Status.NO_NEUTRAL_POINT)

    def attempt(
        self,
        start: Array,
        unconstrained: Callable[[], Array],
        mean_row: float,
        constraints: Constraints,
    ) -> Result | None:
        """The rounds' answer under some constraints, if they find one."""
        self.problem = problem = self.problem.with_constraints(constraints)
        if problem.allows(start):
            is_constant = problem.at(start).is_constant
            return self.conclude(start, caveat=_one_class() if is_constant else None)
        kind = LogLoss if problem.bounds_probabilities else Accuracy
        if (result := self.run_nearer(kind, start, mean_row)) is not None:
            return result
        aim = kind(problem, unconstrained(), self.solve)
        theta = Rounds(aim, start, self.record).run()
        if theta is None and constraints.rate is None:
            theta = aim.give_up(start)
        if theta is None or not problem.allows(theta):
            return None
        return self.conclude(theta, caveat=_caveat(aim, theta, start, mean_row))

    def run_nearer(self, kind: type[Aim], start: Array, mean_row: float) -> Result | None:
        """The rounds' answer where far cells are pulled in, if it is as good where they are not."""
        problem = self.problem
        if (near := problem.pulled_in(start)) is None:
            return None

        def back(theta: Array) -> Array:
            return problem.smooth.parameters(*near.smooth.coefficients(theta))

        aim = kind(near, near.smooth.unconstrained_fit(), self.solve)
        start = near.smooth.parameters(*problem.smooth.coefficients(start))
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
        seconds = perf_counter() - self.began
        standing = self.problem.at(theta).total_objective, self.problem.violation(theta)
        self.history.append(Iteration(len(self.history), seconds, *standing))

    def conclude(
        self, theta: Array, status: Status = Status.CONVERGED, caveat: str | None = None
    ) -> Result:
        points, cause = [one.at(theta) for one in self.problem.outputs.values()], None
        if status == Status.CONVERGED and self.solves and self.solves[-1].status in _FAILURES:
            status, cause = self.solves[-1].status, self.solves[-1].details.get("cause")
        elif status == Status.CONVERGED and points[-1].is_constant:
            status = Status.CONSTANT
        n_rounds = len(self.history) - 1
        explanations = {
            Status.CONVERGED: FOUND if n_rounds else NOT_NEEDED,
            Status.CONSTANT: caveat,
            Status.NO_NEUTRAL_POINT: NOT_FOUND,
        }
        return Result(
            theta=theta,
            status=status,
            objective=points[-1].total_objective,
            eta=max(point.achieved_eta for point in points),
            violation=max(point.violation for point in points),
            history=list(self.history),
            seconds=perf_counter() - self.began,
            details={
                "solves": [*self.solves],
                "rounds": n_rounds,
                "caveat": caveat,
                "cause": cause,
            },
            explanation=explanations.get(status),
        )


class _FirstWillDo(_Search):
    """Raises `Interrupted` at the first candidate that meets the bounds."""

    def record(self, theta: Array) -> None:
        super().record(theta)
        if self.problem.allows(theta):
            raise Interrupted


def _caveat(aim: Aim, theta: Array, start: Array, mean_row: float) -> str | None:
    """What it has cost that rows cannot be split."""
    problem, point = aim.decisions, aim.decisions.at(theta)
    is_lost = (problem.at(start).overall_rates > 0) & (point.overall_rates == 0)
    # A search for a low loss passes more accurate decisions that it has no wish to keep.
    attainable = aim.searches.near_advantage if isinstance(aim, Accuracy) else 0.0
    return describe_rate(problem.constraints, point.overall_rates, mean_row) or describe_coarseness(
        aim.searches.advantage(theta),
        attainable,
        problem.constraints.classes[is_lost],
        point.is_constant,
    )


def _count(block: Block) -> tuple[int]:
    return (int(np.count_nonzero(block.weight)),)
