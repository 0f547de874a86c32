"""The kinds of model among which a guarantee chooses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from neutralcvx._scores import decisions
from neutralcvx._typing import Array, Table
from neutralcvx.constraints import ACCEPTED_VIOLATION, Comparisons, Constraints
from neutralcvx.decisions import Costs, RuleRows, solve_decisions
from neutralcvx.problems import DecisionProblem, LogisticProblem
from neutralcvx.solvers import Result, Status, solve_from


class Candidate(NamedTuple):
    """A model, with its outcomes and accuracy on the fit's rows.

    The outcomes have shape (n_rows, n_classes) for each bounded output, side by side.
    """

    model: Any
    outcome: Array
    accuracy: float


class Family(ABC):
    """Models that are fitted without the rows set aside."""

    outputs: Sequence[str] = ("decisions",)
    constraints: Constraints

    @abstractmethod
    def fit(self, *lines: Comparisons) -> Candidate | None:
        """The best model within the constraints and further lines, if there is one."""

    @abstractmethod
    def constant(self) -> Candidate | None:
        """The model that ignores its inputs, if it is allowed."""

    def shrink(self, candidate: Candidate, share: float) -> Candidate | None:
        """The model that keeps a `share` of a candidate's distance from the constant, if any."""
        return None

    @abstractmethod
    def held_outcome(self, candidate: Candidate) -> Array:
        """A candidate's outcomes on the rows set aside."""


@dataclass(frozen=True)
class ShrunkResult(Result):
    """A solver's result, whose point `original_theta` was moved towards the constant model."""

    @property
    def message(self) -> str:
        """What happened."""
        moved = "replaced by" if self.status == Status.CONSTANT else "shrunk towards"
        return f"The solver's point was {moved} the constant model; guarantee_ says why."


class LinearFamily(Family):
    """Logistic models, each as its problem and result."""

    def __init__(
        self, problem: LogisticProblem, solver: Any, held: Table, threshold: float
    ) -> None:
        self._problem, self._solver, self._held, self._threshold = problem, solver, held, threshold
        self.constraints, self._results = problem.constraints, list[Result]()
        self.outputs = list(problem.outputs)

    def fit(self, *lines: Comparisons) -> Candidate | None:
        problem = self._problem.with_lines(*lines)
        if isinstance(problem, DecisionProblem):
            result: Result = solve_decisions(problem, self._solver)
        else:
            result = solve_from(self._solver, problem, self._results[-1].theta if lines else None)
        self._results.append(result)
        is_neutral = result.status != Status.NO_NEUTRAL_POINT
        return self._candidate(problem, result) if is_neutral else None

    def constant(self) -> Candidate | None:
        return self._moved(self._results[0], 0.0)

    def shrink(self, candidate: Candidate, share: float) -> Candidate | None:
        return self._moved(candidate.model[1], share) if self._problem.is_smooth else None

    def held_outcome(self, candidate: Candidate) -> Array:
        return self._outcome(self._problem.scores(candidate.model[1].theta, self._held))

    def _outcome(self, scores: Array) -> Array:
        outputs = self._problem.outputs.values()
        return np.vstack([one.model.bounded.proba(scores.T) for one in outputs]).T

    def _moved(self, result: Result, share: float) -> Candidate | None:
        problem = self._problem
        point = problem.at(problem.shrunk(result.theta, share))
        is_allowed = problem.user_terms is None or problem.user_terms.allow(point.theta)
        if not is_allowed or point.violation > ACCEPTED_VIOLATION:
            return None
        changes = {
            "theta": point.theta,
            "status": Status.SHRUNK if share else Status.CONSTANT,
            "objective": point.total_objective,
            "eta": point.achieved_eta,
            "violation": point.violation,
            "multipliers": {},
            "original_theta": result.theta,
            "details": result.details | {"caveat": None},
            "kkt_residual": np.nan,
        }
        return self._candidate(problem, ShrunkResult(**vars(result) | changes))

    def _candidate(self, problem: LogisticProblem, result: Result) -> Candidate:
        scores = problem.scores(result.theta)
        y, weight = map(problem.rows.all.column, ("target", "weight"))
        full = scores if scores.shape[1] == 1 else np.pad(scores, ((0, 0), (1, 0)))
        accuracy = float(weight @ (decisions(full, self._threshold) == y))
        return Candidate((problem, result), self._outcome(scores), accuracy)


@dataclass
class RuleFamily(Family):
    """The post-processor's rules, each as its `Costs`.

    `is_right` has shape (n_classes, n) on the `rows` of the fit, and `held` are those set aside.
    """

    constraints: Constraints
    rows: RuleRows
    is_right: Array
    held: RuleRows = field(init=False)

    def fit(self, *lines: Comparisons) -> Candidate | None:
        return self._candidate(self.rows.find(replace(self.constraints, others=lines)))

    def constant(self) -> Candidate | None:
        return self._candidate(self.rows.constant(self.constraints))

    def held_outcome(self, candidate: Candidate) -> Array:
        return np.eye(len(self.is_right))[self.held.decide(candidate.model)]

    def _candidate(self, costs: Costs | None) -> Candidate | None:
        if costs is None:
            return None
        chosen = np.eye(len(self.is_right))[self.rows.decide(costs)]
        return Candidate(costs, chosen, float(self.rows.weight @ (chosen * self.is_right.T).sum(1)))
