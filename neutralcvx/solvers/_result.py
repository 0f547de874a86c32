"""What a solver reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from neutralcvx._typing import Array

SAME_OPTIMUM = 1e-6
"""Objectives this close may belong to one optimum."""

LEAST_GAIN = SAME_OPTIMUM / 10
"""A later run replaces an earlier one only if its `rank` is lower by more than this."""


class Status(StrEnum):
    """How a search ended. "converged" means a local optimum; only a certificate says more."""

    CONVERGED = "converged"
    CONSTANT = "constant"
    SHRUNK = "shrunk"
    ITERATION_LIMIT = "iteration_limit"
    INTERRUPTED = "interrupted"
    STALLED = "stalled"
    SUBPROBLEM_FAILED = "subproblem_failed"
    WORSE_THAN_CONSTANT = "worse_than_constant"
    NO_NEUTRAL_POINT = "no_neutral_point"


_EXPLANATIONS = {
    Status.CONVERGED: "The solver reached a local optimum.",
    Status.CONSTANT: "At η = 0 a continuous variable calls for the constant model.",
    Status.SHRUNK: "The solver's point was shrunk towards the constant model.",
    Status.ITERATION_LIMIT: "The solver reached its iteration limit; raise its max_iter.",
    Status.INTERRUPTED: "The callback stopped the solver.",
    Status.STALLED: "The solver stopped making progress; try another solver, or a larger η.",
    Status.SUBPROBLEM_FAILED: "No cone solver could solve a step; try another cvxpy_solver.",
    Status.WORSE_THAN_CONSTANT: (
        "The solver reached a local optimum that is worse than the constant model; try MultiStart."
    ),
    Status.NO_NEUTRAL_POINT: (
        "No neutral point was found that meets coef_constraints and any further bounds; loosen "
        "them, or raise η."
    ),
}


class Iteration(NamedTuple):
    """One line of a history. Iteration 0 is the start; `seconds` leaves out the callback."""

    iteration: int
    seconds: float
    objective: float
    violation: float


@dataclass(frozen=True)
class Stop:
    """Where and why `Solver.minimize` ended. See `Result` for the fields."""

    theta: Array
    status: Status | str
    multipliers: dict[int, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    """The answer of a solver or a search, with its objective and η recomputed from the problem.

    Attributes
    ----------
    theta : array of shape (n_params,)
        Neutral and no worse than the constant model, unless the status is "no_neutral_point". A
        surrogate's is never repaired, so there its `violation` and status say how it stands.
    status : Status
    objective : float
    eta : float
        The achieved η.
    violation : float
        How far the worst ratio lies beyond its bound.
    multipliers : dict
        The positive Lagrange multipliers by constraint id; empty if the solver has none.
    history : list of Iteration
        `pandas.DataFrame(history)` makes a table of it.
    seconds : float
    original_theta : array or None
        The solver's own point, if it had to be repaired.
    details : dict
        Whatever else the solver records, such as the cone solvers that ran.
    kkt_residual : float
        The least norm of (∇objective + Jᵀλ, λ ∘ c) over λ ≥ 0, or the violation if that is larger.
        A column with far cells counts on the scale of its ordinary ones too.
        NaN where the conditions do not apply: for decisions, and for the status "constant".
    explanation : str or None
        What the status means, if the answer is not a solver's.
    """

    theta: Array = field(repr=False)
    status: Status
    objective: float
    eta: float
    violation: float
    multipliers: dict[int, float] = field(default_factory=dict, repr=False)
    history: list[Iteration] = field(default_factory=list, repr=False)
    seconds: float = 0.0
    original_theta: Array | None = field(default=None, repr=False)
    details: dict[str, Any] = field(default_factory=dict, repr=False)
    kkt_residual: float = float("nan")
    explanation: str | None = field(default=None, repr=False)

    @property
    def n_iter(self) -> int:
        """The number of iterations."""
        return max(len(self.history) - 1, 0)

    @property
    def repaired(self) -> bool:
        """Whether `theta` is not the solver's own point."""
        return self.original_theta is not None

    @property
    def converged(self) -> bool:
        """Whether the search ended as it should."""
        return self.status in (Status.CONVERGED, Status.CONSTANT, Status.SHRUNK)

    @property
    def message(self) -> str:
        """What happened, and the remedy."""
        parts = [self.explanation or _EXPLANATIONS[self.status], self.details.get("cause")]
        if self.repaired and self.explanation is None:
            parts.append("Its point, kept as original_theta, was replaced by the best neutral one.")
        return " ".join(filter(None, parts))


def rank(objective: float, has_converged: bool) -> float:
    """Lower is better. Of runs that end at one optimum, one that converged tells the truth best."""
    return objective - SAME_OPTIMUM * has_converged


def best_of(runs: Sequence[Result]) -> Result:
    """The run with the best neutral point; of several that are as good, the earliest."""
    ranks = [
        float("inf")
        if run.status == Status.NO_NEUTRAL_POINT
        else rank(run.objective, run.converged)
        for run in runs
    ]
    enough = min(ranks) + LEAST_GAIN
    return next(run for run, own in zip(runs, ranks, strict=True) if own <= enough)
