"""Linear models whose bounds hold at every cut of their scores, beside any other bounds."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from time import perf_counter
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from neutralcvx._intervals import SMALL_GROUP
from neutralcvx._ranking import Cuts, Ranking
from neutralcvx._scores import linear_scores
from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx.constraints import TOLERANCE, Constraints, name_of
from neutralcvx.cuts._constraints import (
    ROUNDING,
    CutConstraints,
    CutEvaluation,
    training_scores,
    with_exact_zeros,
)
from neutralcvx.cuts._search import BRIEF, CutSearch
from neutralcvx.cuts._stand_in import StandIn, Subsample
from neutralcvx.decisions import DecisionFamily
from neutralcvx.solvers import Result, Status, TestableFamily

_FOUND = "Every cut meets the bounds. The model comes from a local search, not a proven optimum."
_NOT_FOUND = "No ranking was found that meets the bounds at every cut."
_TRIMS = 0.5, 0.375, 0.25, 0.125  # of the range of cuts, from either end
_FACTORS = 3, 2, 1.4, 1.06  # of the η that the nearest miss has
_N_TESTED = 41  # cuts, evenly spaced in the log odds of their quantiles
_LEAST_GAIN = 1e-7  # on the constant model's objective
# Trees follow a blurred cut best, and the solver's later offsets cover what chance adds to it.
_WIDE, _MOST_OFFSET = 0.3, 0.02


@dataclass(frozen=True, eq=False)
class CutFamily(TestableFamily):
    """The models of an `uncut` family, with its bounds at every quantile in `cuts` too.

    An iteration of a result is one check of the real cuts, and `details["solves"]` holds the
    solver's own results. A constant one has `details["remedies"]`: values of "cuts" and of "eta",
    each of which alone has let the search find a useful model.
    """

    uncut: Any
    cuts: Cuts

    @property
    def problem(self) -> Any:
        """The problem with the objective, and with the bounds on probabilities or densities."""
        return self.uncut.problem

    @property
    def threshold(self) -> float:
        """Where a classifier's `predict` cuts."""
        return self.uncut.threshold

    @property
    def problems(self) -> dict[str, Any]:
        """The problem of each bounded output but the cuts."""
        return self.uncut.problems

    @property
    def other_limits(self) -> list[str]:
        return self.uncut.other_limits

    @abstractmethod
    def _at(self, *ranges: Cuts) -> CutConstraints:
        """The constraints at the cuts in some ranges."""

    @abstractmethod
    def _search(self, start: Array) -> CutSearch:
        """A search that is to begin at `start`."""

    @cached_property
    def _at_cuts(self) -> CutConstraints:
        return self._at(self.cuts)

    def evaluate(self, theta: Array) -> dict[str, Any]:
        found = {name: problem.at(theta) for name, problem in self.problems.items()}
        return found | {"cuts": self._ranked(theta.tobytes())}

    @property
    def tested(self) -> list[str]:
        return ["cuts"] * _N_TESTED

    def outcomes(self, theta: Array, rows: Any = None) -> Array:
        """Who is below and who above each tested cut-off. Those come from the family's own rows."""
        scores = training_scores(self.problem, theta)
        ranking, cutoffs = self._at_cuts.ranking(scores), np.full(_N_TESTED, np.inf)
        if len(quantiles := ranking.quantiles):
            grid = expit(np.linspace(logit(quantiles[0]), logit(quantiles[-1]), _N_TESTED))
            nearest = np.abs(quantiles - grid[:, None]).argmin(axis=1)
            cutoffs = (ranking.below + ranking.above)[nearest] / 2
        if rows is not None:
            scores = linear_scores(rows, *self.problem.coefficients(theta)).ravel()
        is_above = scores[:, None] > cutoffs
        return np.stack([~is_above, is_above], axis=2).reshape(len(scores), -1).astype(float)

    @cached_property
    def _ranked(self) -> Callable[[bytes], CutEvaluation]:
        """A fit's last θ is evaluated several times, each of which would visit every cut."""
        constraints, problem = self._at_cuts, self.problem
        return lru_cache(1)(
            lambda theta: CutEvaluation(constraints, training_scores(problem, np.frombuffer(theta)))
        )

    def _allows(self, theta: Array) -> bool:
        terms = self.problem.user_terms
        return (terms is None or terms.allow(theta)) and self.violation(theta) <= 0.9 * TOLERANCE

    def _meets_cuts(self, theta: Array) -> bool:
        ranking = self._at_cuts.ranking(training_scores(self.problem, theta))
        return self._at_cuts.are_met(ranking)

    def _exact(self, result: Result) -> Result:
        return replace(result, theta=with_exact_zeros(self.problem, result.theta))

    def _is_answer(self, theta: Array | None) -> bool:
        """Whether θ meets every bound, and beats the constant model where that does too."""
        if theta is None or not self._allows(theta):
            return False
        constant = self.problem.constant()
        own, other = (self.problem.at(one).total_objective for one in (theta, constant))
        return own < other - _LEAST_GAIN or not self._allows(constant)

    def is_easy(self, start: Array) -> bool:
        """Whether the search succeeds without its slow last resorts."""
        return self._is_answer(self._search(start).follow(n_widths=1))

    def _go_on(self, start: Array, solves: list[Result], is_in_path: bool = False) -> Result:
        """Search from `start`, after some `solves` that ignored the cuts.

        A path shows for itself which η would do, so its constant models get no remedies.
        """
        began = perf_counter() - sum(one.seconds for one in solves)
        search, status, explanation = self._search(start), Status.CONVERGED, _FOUND
        answers = filter(self._is_answer, (step() for step in (search.follow, search.round)))
        answer = next(answers, None)
        theta = self.problem.constant() if answer is None else answer
        solves = solves + search.solves
        details: dict[str, Any] = {"solves": solves, "rounds": len(search.history) - 1}
        last = solves[-1]
        is_cut_short = last.status == Status.ITERATION_LIMIT and last.n_iter < BRIEF
        if answer is None and not self._allows(theta):
            theta, status, explanation = search.nearest, Status.NO_NEUTRAL_POINT, _NOT_FOUND
        elif is_cut_short or last.status in (Status.SUBPROBLEM_FAILED, Status.INTERRUPTED):
            status, explanation, details["cause"] = last.status, "", last.details.get("cause")
        elif answer is None:
            details["remedies"] = {} if is_in_path else self._remedies(start, search.nearest)
            explanation = self._describe_constant(search.nearest, details["remedies"])
            status, details["caveat"] = Status.CONSTANT, explanation
        elif "decisions" in self.problems and self.problems["decisions"].at(theta).is_constant:
            details["caveat"] = (
                "Where `predict` cuts, every row gets the same class. State the "
                f"{option.threshold} or the {option.selection_rate} that you will use."
            )
            status, explanation = Status.CONSTANT, f"{_FOUND} {details['caveat']}"
        objective, seconds = self.problem.at(theta).total_objective, perf_counter() - began
        found = Result(theta, status, objective, 0.0, 0.0, {}, search.history, seconds)
        return self._measured(replace(found, details=details, explanation=explanation or None))

    def _measured(self, result: Result) -> Result:
        points = self.evaluate(result.theta).values()
        eta, violation = max(x.achieved_eta for x in points), max(x.violation for x in points)
        return replace(result, eta=eta, violation=violation)

    def _remedies(self, start: Array, nearest: Array) -> dict[str, Any]:
        """The widest of a few narrower `cuts`, and the least of a few larger η, that will do.

        A search that fails is slow, so each list begins with its easiest and ends at a failure.
        """
        (low, high), found = self.cuts, dict[str, Any]()
        trims = (trim * (high - low) for trim in _TRIMS if low < high)
        for cuts in ((round(low + trim, 3), round(high - trim, 3)) for trim in trims):
            if not replace(self, cuts=cuts).is_easy(start):
                break
            found["cuts"] = cuts
        needed = self._ranked(nearest.tobytes()).achieved_eta
        for eta in (float(f"{factor * needed:.2g}") for factor in _FACTORS):
            if eta <= self.constraints.eta or not self.with_eta(eta).is_easy(start):
                break
            found["eta"] = eta
        return found

    def _describe_constant(self, nearest: Array, remedies: dict[str, Any]) -> str:
        """Say what the `nearest` miss runs into, and what helps."""
        found = self._ranked(nearest.tobytes())
        (worst,) = found.describe(np.array([found.slack().argmin()])).to_dict("records") or [{}]
        ways = " or ".join(option(name, value) for name, value in remedies.items())
        parts = [
            "The model is constant: no ranking was found that meets the bounds at every cut from "
            f"the quantile {self.cuts[0]:g} to {self.cuts[1]:g}.",
            f"The worst miss is at {name_of(worst)}, at the quantile {worst['cut']:.2f}."
            if found.violation > TOLERANCE
            else "",
            f"A model is found with {ways}." if ways else "Narrow the cuts, or loosen the bounds.",
            "To pool small groups, or to add rows or inputs, can help too.",
        ]
        return " ".join(filter(None, parts))


@dataclass(frozen=True, eq=False)
class RegressionCuts(CutFamily):
    """A regression, of which η bounds the densities too if `is_bounded`.

    Attributes
    ----------
    given : Constraints
        On the classes 0 and 1, which mean left out and selected.
    viewpoint : array of shape (n_stored, n_rows)
    is_bounded : bool
    """

    given: Constraints
    viewpoint: Array
    is_bounded: bool

    measure = "R²"

    @property
    def problems(self) -> dict[str, Any]:
        return self.uncut.problems if self.is_bounded else {}

    @property
    def constraints(self) -> Constraints:
        return self.given

    def with_constraints(self, constraints: Constraints) -> Self:
        uncut = self.uncut.with_eta(constraints.eta) if self.is_bounded else self.uncut
        return replace(self, uncut=uncut, given=constraints)

    def accuracy(self, theta: Array) -> float:
        """R²."""
        problem = self.problem
        y, weight = map(problem.rows.all.column, ("target", "weight"))
        fitted, constant = (training_scores(problem, one) for one in (theta, problem.constant()))
        return float(1 - weight @ (y - fitted) ** 2 / (weight @ (y - constant) ** 2))

    def shrunk(self, theta: Array, share: float) -> Result | None:
        """Only the constant model, since shrinking changes no cut."""
        return None if share else self.uncut.shrunk(theta, share)

    def _at(self, *ranges: Cuts) -> CutConstraints:
        weight = self.problem.rows.all.column("weight")
        return CutConstraints(self.given, self.viewpoint, weight, *ranges)

    def solve(self, earlier: Sequence[Result] = ()) -> Result:
        """The densities are costly, so their own problem is solved only if it may be the answer."""
        problem, start, solves = self.problem, self.problem.unconstrained_fit(), []
        if problem.user_terms is not None or self._meets_cuts(start):
            solves, start = [first := self._exact(self.uncut.solve())], first.theta
            if first.status == Status.NO_NEUTRAL_POINT or self._meets_cuts(start):
                return self._measured(first)
        return self._go_on(start, solves, bool(earlier))

    def solve_from(self, start: Array) -> Result:
        """The best model that is found, where the densities' problem has this start."""
        first = self._exact(self.uncut.solve_from(start))
        if first.status == Status.NO_NEUTRAL_POINT or self._meets_cuts(first.theta):
            return self._measured(first)
        return self._go_on(first.theta, [first])

    def _search(self, start: Array) -> CutSearch:
        parts = self.problem, self.is_bounded, self._at_cuts, self.uncut.solver
        return CutSearch(*parts, self.problem.make_neutral if self.is_bounded else np.array, start)


@dataclass(frozen=True, eq=False)
class ClassifierCuts(CutFamily):
    """A classifier of two classes, whose `uncut` family bounds the cut that `predict` makes."""

    uncut: DecisionFamily

    @property
    def constraints(self) -> Constraints:
        return self.uncut.constraints

    def with_constraints(self, constraints: Constraints) -> Self:
        return replace(self, uncut=self.uncut.with_constraints(constraints))

    @property
    def tested(self) -> list[str]:
        return self.uncut.tested + super().tested

    def outcomes(self, theta: Array, rows: Any = None) -> Array:
        return np.hstack([self.uncut.outcomes(theta, rows), super().outcomes(theta, rows)])

    def accuracy(self, theta: Array) -> float:
        return self.uncut.accuracy(theta)

    def shrunk(self, theta: Array, share: float) -> Result | None:
        return self.uncut.shrunk(theta, share)

    def with_problem(self, problem: Any) -> Self:
        """The same bounds and solver, for another problem on the same rows."""
        return replace(self, uncut=self.uncut.with_problem(problem))

    def _at(self, *ranges: Cuts) -> CutConstraints:
        tables = map(self.problem.rows.all.column, ("viewpoint", "weight"))
        return CutConstraints(self.constraints.without(self.constraints.rate), *tables, *ranges)

    def solve(self, earlier: Sequence[Result] = ()) -> Result:
        return self.solve_from(None, bool(earlier))

    def solve_from(self, start: Array | None, is_in_path: bool = False) -> Result:
        """The best model that is found, where the problem on probabilities has this start."""
        first = self._exact(self.uncut.of_probabilities.solve_from(start))
        if first.status == Status.NO_NEUTRAL_POINT:
            return first
        if self._meets_cuts(first.theta):
            result = self.uncut.go_on(first)
            if result.status == Status.NO_NEUTRAL_POINT or self._meets_cuts(result.theta):
                return self._measured(result)
        return self._go_on(first.theta, [first], is_in_path)

    def smooth_near(self, theta: Array) -> StandIn:
        """A problem with gradients, whose constraints have about this family's values at θ."""
        constraints = self._at(*self._ranges(theta))
        parts = self.uncut.of_probabilities.problem, True, constraints
        stand_in = StandIn(*parts, Subsample.of(self.problem, constraints, theta), theta, _WIDE)
        ranking = constraints.ranking(training_scores(self.problem, theta))
        real = constraints.worst_near(ranking, stand_in.quantiles)
        misses = real - stand_in.at(theta).smooth_values
        # However much the blur hides, a constraint that a real cut breaks is broken here too.
        most = np.where(real > ROUNDING, misses - (real - _MOST_OFFSET).clip(0), 0)
        return replace(stand_in, offsets=misses.clip(0, np.maximum(most, _MOST_OFFSET)))

    def _own_quantile(self, theta: Array) -> float:
        """The share of the rows that `predict` is to give the first class."""
        if (rate := self.constraints.rate) is None:
            return self.problems["decisions"].at(theta).overall_rates[0]
        return 1 - rate.value if self.constraints.positive else rate.value

    def _ranges(self, theta: Array) -> list[Cuts]:
        """The `cuts`, and that of `predict` unless it gives a class to a mere handful."""
        own = self._own_quantile(theta)
        is_rare = min(own, 1 - own) * self.problem.rows.count < SMALL_GROUP
        return [self.cuts] + [(own, own)] * (self.constraints.rate is not None or not is_rare)

    def _search(self, start: Array) -> CutSearch:
        parts = self.uncut.of_probabilities.problem, self.uncut.bounds_probabilities
        return CutSearch(
            *parts, self._at(*self._ranges(start)), self.uncut.solver, self._settle, start
        )

    def _settle(self, theta: Array) -> Array:
        """Move the intercept to the nearest cut that is allowed, and shrink the scores to it."""
        problem, scores = self.uncut.decision_problem, training_scores(self.problem, theta)
        if not problem.decisions_alone.allows(theta):
            ranking = Ranking(scores, self._at_cuts.weight, (0, 1))
            is_met = self._at_cuts.excesses(ranking) <= ROUNDING
            quantiles, cutoffs = ranking.quantiles, (ranking.below + ranking.above) / 2
            if problem.constraints.rate is None:  # one class for all is allowed too
                quantiles, is_met = np.r_[1, quantiles, 0], np.r_[True, is_met, True]
                cutoffs = np.r_[scores.max() + 1e-6, cutoffs, scores.min() - 1e-6]
            nearest = np.abs(quantiles - self._own_quantile(theta))[is_met].argmin()
            shift = np.array([logit(self.threshold) - cutoffs[is_met][nearest]])
            theta = problem.tempered(theta + self.problem.model.scores.constant(shift))
        return problem.shrunk(theta)
