"""One linear model whose decisions are neutral.

For two classes, a row adds log-loss + c σ(z − cut-off) to the Lagrangian of the problem on
probabilities. That is stationary on the cut-off where Pr(y = 1 | x) = threshold + c / 4. So the
threshold moves in proportion to the row's cost, as it does in the most accurate neutral decisions.
A sharper σ would move it by about √c: that has the lower log-loss, but the lower accuracy too.

So the probabilities' constraints choose the direction, and the decisions choose how far to go. The
two take turns: a search on the actual decisions, then a solve of the problem on probabilities,
with each constraint shifted to agree with the decisions where that search ended.
"""

from dataclasses import dataclass
from operator import itemgetter
from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit, softmax

from neutralcvx._typing import Array
from neutralcvx.constraints import TOLERANCE, Chosen, Comparisons
from neutralcvx.decisions._search import Rule, search_decisions
from neutralcvx.decisions._task import (
    DecisionTask,
    baseline,
    describe_coarseness,
    describe_rate,
    ever_looser,
)
from neutralcvx.problems import DecisionProblem, loss_curvature
from neutralcvx.solvers import Iteration, Result, Status

_ROUNDS, _MAX_ROUNDS = 3, 6
_NEW_COLUMNS = 24
_LOSS_COST = 0.02  # of nearly equal decisions, those with the better probabilities are kept
# A stand-in that cannot be met exactly still moves the model the right way, so it is no failure.
_FAILURES = (Status.ITERATION_LIMIT, Status.SUBPROBLEM_FAILED)


@dataclass(frozen=True)
class DecisionResult(Result):
    """A `Result` whose `eta` and `violation` are those of the training decisions.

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


def solve_decisions(problem: DecisionProblem, solver: Any) -> DecisionResult:
    """Find a θ whose decisions meet the bounds and lose the least expected accuracy."""
    start = unconstrained = problem.unconstrained_fit()
    if problem.user_terms is not None:
        start = solver.solve(problem.unbounded(), None).theta
        if not problem.user_terms.allow(start):
            log = _Log(problem)
            log.record(start)
            return log.conclude(start, Status.NO_NEUTRAL_POINT)
    for constraints in ever_looser(problem.constraints, problem.rows.all.column("weight")):
        result = _take_turns(problem.with_constraints(constraints), solver, start, unconstrained)
        if result.status != Status.NO_NEUTRAL_POINT:
            break
    return result


def _take_turns(
    problem: DecisionProblem, solver: Any, theta: Array, unconstrained: Array
) -> DecisionResult:
    log = _Log(problem)
    log.record(theta)
    if _is_met(problem, theta):
        return log.conclude(theta, Status.CONVERGED)

    rows, was_chosen, found = _Rows(problem, unconstrained), problem.at(theta).is_chosen, []
    has_rate = problem.constraints.rate is not None
    for turn in range(_MAX_ROUNDS):
        if turn:
            log.solves.append(solver.solve(problem.stand_in(theta), theta))
            theta = log.solves[-1].theta
        theta = _temper(problem, rows.search(theta))
        loss = log.record(theta)
        if _is_met(problem, theta) and ((advantage := rows.advantage(theta)) > 1e-12 or has_rate):
            found.append((advantage - _LOSS_COST * loss, theta))
        if log.has_failed or (turn + 1 >= _ROUNDS and (found or not log.is_closing_in)):
            break

    if found:
        theta = max(found, key=itemgetter(0))[1]
        status = log.solves[-1].status if log.has_failed else Status.CONVERGED
    elif _is_met(problem, problem.constant()):
        theta, status = problem.constant(), Status.CONSTANT
    else:
        return log.conclude(theta, Status.NO_NEUTRAL_POINT)
    point = problem.at(theta)
    lost = problem.classes[was_chosen & ~point.is_chosen]
    caveat = describe_coarseness(rows.advantage(theta), rows.near_advantage, lost, not found)
    caveat = describe_rate(problem.constraints, point.overall_rates, rows.weight) or caveat
    return log.conclude(theta, status, caveat)


def _strays(problem: DecisionProblem, theta: Array, start: Array) -> bool:
    """Whether θ breaks the user's constraints by more than a solver's point, `start`, does.

    Their usual tolerance would let the coefficient of an input in dollars change its sign.
    """
    terms = problem.user_terms
    return terms is not None and terms.violation(theta) > 2 * terms.violation(start) + 1e-15


def _temper(problem: DecisionProblem, theta: Array) -> Array:
    """Scale the scores around the cut-off to the lowest log-loss. No decision changes."""
    coef, intercept = problem.coefficients(theta)
    pivot = problem.parameters(
        np.zeros_like(coef), np.full_like(intercept, logit(problem.threshold))
    )
    best = minimize_scalar(
        lambda scale: problem.at(pivot + scale * (theta - pivot)).objective,
        bounds=(0.02, 1.98),
        options={"xatol": 0.02},
    )
    tempered = pivot + best.x * (theta - pivot)
    return theta if _strays(problem, tempered, theta) else tempered


class _Log:
    """The rounds so far."""

    def __init__(self, problem: DecisionProblem) -> None:
        self.problem, self.began = problem, perf_counter()
        self.history: list[Iteration] = []
        self.solves: list[Result] = []

    def record(self, theta: Array) -> float:
        point, seconds = self.problem.at(theta), perf_counter() - self.began
        self.history.append(Iteration(len(self.history), seconds, point.objective, point.violation))
        return point.objective

    @property
    def has_failed(self) -> bool:
        return bool(self.solves) and self.solves[-1].status in _FAILURES

    @property
    def is_closing_in(self) -> bool:
        """Whether the last two rounds have halved the violation."""
        violations = [line.violation for line in self.history]
        return min(violations[-2:]) < min(violations[:-2]) / 2

    def conclude(self, theta: Array, status: Status, caveat: str | None = None) -> DecisionResult:
        point = self.problem.at(theta)
        cause = self.solves[-1].details.get("cause") if self.has_failed else None
        return DecisionResult(
            theta=theta,
            status=status,
            objective=point.objective,
            eta=point.achieved_eta,
            violation=point.violation,
            multipliers={},
            history=self.history,
            seconds=perf_counter() - self.began,
            original_theta=None,
            details={"solves": self.solves, "caveat": caveat, "cause": cause},
        )


def _is_met(problem: DecisionProblem, theta: Array) -> bool:
    is_allowed = problem.user_terms is None or problem.user_terms.allow(theta)
    return is_allowed and problem.at(theta).violation <= 0.9 * TOLERANCE


class _Rows:
    """The rows that have weight, as the search on decisions needs them."""

    def __init__(self, problem: DecisionProblem, unconstrained: Array) -> None:
        self.problem, self.cutoff = problem, logit(problem.threshold)
        self.linear: Any = problem.model.scores
        weight, viewpoint = map(problem.rows.all.column, ("weight", "viewpoint"))
        self.kept = weight > 0
        self.weight, self.viewpoint = weight[self.kept], viewpoint[:, self.kept]
        # Of a continuous viewpoint's columns, only those that the search has run into are heeded.
        self.is_point = ~np.isnan(problem.constraints.columns.centre)
        self.columns = np.setdiff1d(problem.constraints.lines.column, np.flatnonzero(self.is_point))
        # Expected accuracy under the unconstrained fit. Unlike the training accuracy it is not
        # noisy, so the search runs up to the bound and cannot fit the labels' accidents.
        self.gain = softmax(self.scores(unconstrained, cutoff=0.0), axis=0)
        if len(self.gain) == 2:
            self.gain *= [[2 * problem.threshold], [2 - 2 * problem.threshold]]
        self.baseline = baseline(self.gain @ self.weight, problem.constraints)
        self.is_frozen: Array = np.zeros(len(problem.rows.scaling.scale) + 1, bool)  # by input
        self.near_advantage = 0.0  # of the best decisions so far that narrowly miss the bounds

    def scores(self, theta: Array, cutoff: float) -> Array:
        """Scores of shape (n_classes, n_rows), of which class 0 has the cut-off."""
        relative = self.problem.scores(theta)[self.kept].T
        return np.vstack([np.full(len(self.weight), cutoff), relative])

    def advantage(self, theta: Array) -> float:
        """How much more the decisions gain than the best that ignore the inputs."""
        chosen = self.scores(theta, self.cutoff).argmax(axis=0)
        return float(self.gain[chosen, np.arange(len(chosen))] @ self.weight - self.baseline)

    def search(self, theta: Array) -> Array:
        """Search from θ; again if it breaks a point of a continuous viewpoint that it left out."""
        problem, constraints, start = self.problem, self.problem.constraints, theta
        for _ in range(8):
            _, worst = constraints.locate(problem.at(theta).working_set(_NEW_COLUMNS))
            self.columns = np.union1d(self.columns, constraints.lines.column[worst])
            theta, rule = self.search_allowed(theta)
            if not rule.is_met or _is_met(problem, theta):
                break
        self.near_advantage = max(self.near_advantage, rule.near_value - self.baseline)
        # A search that fails by giving nearly everybody one class leaves nothing to go on from.
        is_lost = not rule.is_met and self.advantage(theta) < self.advantage(start) / 4
        return start if is_lost else theta

    def search_allowed(self, start: Array) -> tuple[Array, Rule]:
        """Search, and again without any coefficients that this took out of the user's bounds."""
        while True:
            theta, rule = self.search_once(start)
            if self.is_frozen[:-1].all() or not _strays(self.problem, theta, start):
                return theta, rule
            moves = np.abs(self.problem.user_terms.nearest(theta) - theta)
            moves = moves.reshape(self.linear.shape).max(axis=0)[:-1] * ~self.is_frozen[:-1]
            self.is_frozen[:-1] |= moves >= 0.01 * moves.max()

    def search_once(self, theta: Array) -> tuple[Array, Rule]:
        constraints = self.problem.constraints.banded(self.problem.at(theta).rates)
        directions = self.directions(theta)
        lines = np.isin(constraints.lines.column, self.columns)
        task = DecisionTask(self.gain, constraints, self.viewpoint, self.weight, lines)
        features = self.problem.rows.all.dot(directions)[:, self.kept]
        rule = search_decisions(task, self.scores(theta, self.cutoff), features)
        change = rule.weights @ directions
        change[:, -1] += rule.intercepts
        step = np.linalg.lstsq(self.linear.contrasts, change[1:] - change[0])[0]
        return theta + step.ravel(), rule

    def directions(self, theta: Array) -> Array:
        """For each column, the coefficients that raise Pr(y, v) at the least cost in log-loss.

        Those of the commonest class serve for all classes.
        """
        problem, is_point = self.problem, self.is_point[self.columns]
        # Neighbouring points have nearly the same direction.
        points = self.columns[is_point]
        spread = points[np.linspace(0, len(points) - 1, min(len(points), 6)).astype(int)]
        rates = Comparisons(np.union1d(self.columns[~is_point], spread)).select()
        common = int(problem.class_shares.argmax())
        a, b = rates.linear_form(problem.constraints.columns)
        chosen = Chosen(np.full(len(b), common), a, b)
        point = problem.sharpened(1.0, problem.threshold).at(theta)
        curvature, fixed = (
            loss_curvature(point, True),
            np.tile(self.is_frozen, self.linear.shape[0]),
        )
        steps = curvature.solve(point.gradients(chosen).T)
        if fixed.any():
            pushes = curvature.solve(
                1.0 * (np.arange(len(fixed))[:, None] == np.flatnonzero(fixed))
            )
            steps -= pushes @ np.linalg.lstsq(pushes[fixed], steps[fixed])[0]
            steps[fixed] = 0
        own_row = self.linear.basis[common if len(problem.classes) > 2 else 0]
        directions = own_row @ steps.T.reshape(-1, *self.linear.shape)
        return directions / np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-300)
