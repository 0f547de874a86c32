"""The most accurate rule whose decisions meet the bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import Any, Self

import numpy as np

from neutralcvx._rows import heaviest_tie
from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION, Constraints, RateEvaluation
from neutralcvx.decisions._conflict import IMPOSSIBLE, are_impossible
from neutralcvx.decisions._program import solve_program
from neutralcvx.decisions._rule import Rule, RuleRows
from neutralcvx.decisions._search import search_decisions
from neutralcvx.decisions._task import (
    FOUND,
    NOT_FOUND,
    NOT_NEEDED,
    DecisionTask,
    describe_coarseness,
    describe_rate,
    ever_looser,
)
from neutralcvx.solvers import Result, Status, TestableFamily

_ROUNDS = 5
_SMALL_LOSS = 0.005  # of accuracy, which is worth paying for a more exact selection rate
_LOTTERY = 0.05
_BY_LOT = (
    "No cut-offs on the probabilities meet these bounds with much accuracy, so some rows are "
    "decided as if by lot, from the later digits of their probability. To avoid that, loosen the "
    'bounds, or use NeutralLogisticRegression(constrain="decisions").'
)


@dataclass(frozen=True, eq=False)
class RuleFamily(TestableFamily):
    """The post-processor's rules. The objective is 1 less the decisions' mean gain.

    Attributes
    ----------
    rows : RuleRows
    y : array of shape (n,)
        The position of each row's right decision.
    given : Constraints
    """

    rows: RuleRows
    y: Array
    given: Constraints

    @cached_property
    def constraints(self) -> Constraints:
        """The `given` ones. A selection rate may be missed by the heaviest set of tied rows."""
        if self.given.rate is None:
            return self.given
        tie = heaviest_tie(np.vstack([self.rows.gain, self.rows.seen]), self.rows.weight)
        return replace(self.given, leeway=tie)

    @property
    def tested(self) -> list[str]:
        return ["decisions"]

    def with_constraints(self, constraints: Constraints) -> Self:
        return replace(self, given=constraints)

    def evaluate(self, theta: Array) -> dict[str, Any]:
        rates = self.rows.rates(self.constraints, self.rule(theta))
        return {"decisions": RateEvaluation(self.constraints, rates, of_decisions=True)}

    def outcomes(self, theta: Array, rows: RuleRows | None = None) -> Array:
        return np.eye(len(self.rows.gain))[(rows or self.rows).decide(self.rule(theta))]

    def accuracy(self, theta: Array) -> float:
        return float(self.rows.weight @ (self.rows.decide(self.rule(theta)) == self.y))

    def shrunk(self, theta: Array, share: float) -> Result | None:
        """Only the constant rule, since there is none between."""
        rule = None if share else RuleSearch(self.rows, self.constraints).constant()
        return rule and self._result(rule, Status.CONSTANT)

    def rule(self, theta: Array) -> Rule:
        """The rule of a θ."""
        return Rule.of(theta, len(self.rows.gain))

    def solve(self, earlier: Sequence[Result] = ()) -> Result:
        began, constraints, kept = perf_counter(), self.constraints, self.rows.weight > 0
        rows = RuleRows(**{name: table[..., kept] for name, table in vars(self.rows).items()})
        has_own = bool(constraints.indicators.stored)  # without which lots meet every bound
        is_impossible = has_own and are_impossible(constraints, rows.stored, rows.weight)
        search = RuleSearch(self.rows if kept.all() else rows, constraints)
        rule, caveat = (None, None) if is_impossible else search.run()
        if rule is None:
            rule, status = Rule(np.zeros((len(rows.gain), len(rows.seen)))), Status.NO_NEUTRAL_POINT
            explanation = IMPOSSIBLE if is_impossible else NOT_FOUND
            rate, tied = constraints.rate, constraints.leeway
            if not is_impossible and rate and tied > min(rate.value, 1 - rate.value):
                explanation += f" {tied:.0%} of the rows are tied, and must all get one decision."
        elif np.ptp(rows.decide(rule)):
            status, explanation = Status.CONVERGED, FOUND if rule.costs.any() else NOT_NEEDED
        else:
            status, explanation = Status.CONSTANT, caveat or "Every row gets the same class."
        found = {"explanation": explanation, "details": {"caveat": caveat}}
        return self._result(rule, status, seconds=perf_counter() - began, **found)

    def _result(self, rule: Rule, status: Status, **fields: Any) -> Result:
        (point,), rows = self.evaluate(rule.theta).values(), self.rows
        gain = np.take_along_axis(rows.gain, rows.decide(rule)[None], axis=0)[0] @ rows.weight
        return Result(rule.theta, status, 1 - gain, point.achieved_eta, point.violation, **fields)


@dataclass(frozen=True)
class RuleSearch:
    """A linear program gives the costs, and line searches adjust them until whole rows will do."""

    rows: RuleRows
    constraints: Constraints

    def run(self) -> tuple[Rule | None, str | None]:
        """The best rule that meets the constraints, if any does, and what the user should know."""
        rows, constraints, mean_row = self.rows, self.constraints, self.rows.weight.mean()
        task = self._task(next(ever_looser(constraints, mean_row)), rows.stored)
        if task.is_met(unconstrained := rows.gain.argmax(axis=0)):
            return Rule(np.zeros((len(rows.gain), len(rows.seen)))), None
        tables, optimum = self.search()
        found = [Rule(costs) for costs in tables] or list(filter(None, [self.constant()]))
        is_poor = max(map(self._worth, found), default=-np.inf) < optimum - _SMALL_LOSS
        if is_poor and not self._sees_all:
            # Where two groups' ROC curves do not meet, no cut-offs equalise their odds.
            by_lot = replace(self, rows=replace(rows, gain=rows.drawn(_LOTTERY)))
            found += [Rule(costs, _LOTTERY) for costs in by_lot.search()[0]]
        if not found:
            return None, None
        worths = np.array([self._worth(rule) for rule in found])
        rule = found[pick := np.argmax(worths > worths.max() - _SMALL_LOSS)]
        chosen = rows.decide(rule)
        lost = constraints.classes[np.setdiff1d(unconstrained, chosen)]
        advantages = worths[pick] - task.baseline, optimum - task.baseline
        caveats = (
            describe_rate(constraints, np.bincount(chosen, rows.weight, len(rows.gain)), mean_row),
            describe_coarseness(*advantages, lost, not np.ptp(chosen)),
            _BY_LOT if rule.lottery else None,
        )
        return rule, " ".join(filter(None, caveats)) or None

    def constant(self) -> Rule | None:
        """Give everybody the best class that is allowed, if any. No gain outweighs a cost of 2."""
        rows, constraints = self.rows, self.constraints
        for k in np.argsort(-rows.gain @ rows.weight, kind="stable"):
            rule = Rule(2 * np.outer(np.arange(len(rows.gain)) != k, self._unit))
            point = RateEvaluation(constraints, rows.rates(constraints, rule), of_decisions=True)
            if constraints.rate is None and point.violation <= ACCEPTED_VIOLATION:
                return rule
        return None

    def search(self) -> tuple[list[Array], float]:
        """Costs that meet a selection rate ever less exactly, and the program's value."""
        rows = self.rows
        stages = list(ever_looser(self.constraints, rows.weight.mean()))
        (start, optimum), found = self._solve(stages[0]), []
        for stage in stages:
            task = self._task(stage.simplified(rows.rates(stage, Rule(start))), rows.stored)
            change = search_decisions(task, rows.scores(Rule(start)), rows.seen)
            if change.is_met:
                found.append(start - change.weights - np.outer(change.intercepts, self._unit))
                if self._worth(Rule(found[-1])) > optimum - _SMALL_LOSS:
                    break
        return found, optimum

    def _worth(self, rule: Rule) -> float:
        """The decisions' gain, less whatever they owe to missing a selection rate."""
        gain, weight, chosen = self.rows.gain, self.rows.weight, self.rows.decide(rule)
        worth = gain[chosen, np.arange(len(chosen))] @ weight
        if (rate := self.constraints.rate) is not None:
            positive = self.constraints.positive
            lead = gain[positive] - np.delete(gain, positive, 0).max(axis=0)
            marginal = np.quantile(lead, 1 - rate.value, weights=weight, method="inverted_cdf")
            worth -= marginal * ((chosen == positive) @ weight - rate.value)
        return float(worth)

    @property
    def _sees_all(self) -> bool:
        """Whether the rule sees the very memberships that are counted."""
        return np.array_equal(self.rows.seen[: len(self.rows.stored)], self.rows.stored)

    def _task(self, constraints: Constraints, memberships: Array) -> DecisionTask:
        return DecisionTask(self.rows.gain, constraints, memberships, self.rows.weight)

    @property
    def _unit(self) -> Array:
        """1 as a combination of what is seen."""
        indicators = self.constraints.indicators
        return (
            indicators.unit_on_groups
            if indicators.within is None
            else np.eye(len(self.rows.seen))[-1]
        )

    def _projection(self) -> Array:
        """The matrix (n_stored, n_seen) that estimates what is counted from what is seen.

        Each estimate has the right mean, so that constant decisions stay feasible.
        """
        stored, seen, weight = self.rows.stored, self.rows.seen, self.rows.weight
        matrix = np.eye(len(stored), len(seen))
        if self._sees_all:
            return matrix
        n_memberships = len(seen) - (self.constraints.indicators.within is not None)
        own, brought = slice(n_memberships), slice(n_memberships, None)
        matrix[own] *= ((stored[own] @ weight) / np.maximum(seen[own] @ weight, 1e-12))[:, None]
        roots = np.sqrt(weight)
        matrix[brought] = np.linalg.lstsq((seen * roots).T, (stored[brought] * roots).T)[0].T
        return matrix

    def _solve(self, constraints: Constraints) -> tuple[Array, float]:
        """The linear program's costs and value; if it has no solution, those without bounds.

        Its multipliers make a rule only if it counts what is seen. So it is solved on that, and
        again with each limit shifted by the difference from the actual count.
        """
        rows, is_actual, projection = self.rows, self._sees_all, self._projection()
        task = self._task(constraints, rows.stored)
        model = task if is_actual else self._task(constraints, projection @ rows.seen)
        tried: list[tuple[float, Array, float]] = []
        for _ in range(1 if is_actual else _ROUNDS):
            if (solution := solve_program(model)) is None:
                break
            a = model.coefficients.combined(solution[0])
            costs = np.outer(a.constant, self._unit) + a.mixture @ projection[a.source]
            chosen = rows.decide(Rule(costs))
            tried.append((task.totals(chosen).max(), costs, solution[1]))
            model.limits = model.limits + model.totals(chosen) - task.totals(chosen)
        if not tried:
            return np.zeros((len(rows.gain), len(rows.seen))), task.gain.max(axis=0).sum()
        # Early rounds may be safe by a margin that costs accuracy, so later ones are preferred.
        _, costs, value = min(tried[-2:], key=lambda one: one[0])
        return costs, value
