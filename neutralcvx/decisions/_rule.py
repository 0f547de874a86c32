"""The post-processor's rule, argmax over classes of gain − costs @ what it sees of the groups."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.constraints import Constraints
from neutralcvx.decisions._program import InfeasibleError, solve_program
from neutralcvx.decisions._search import search_decisions
from neutralcvx.decisions._task import DecisionTask, describe_coarseness, describe_rate, ever_looser

_ROUNDS = 5
_SMALL_LOSS = 0.005  # of accuracy, which is worth paying for a more exact selection rate
_LOTTERY = 0.05
_LOTS = 1000.0  # to a unit of gain: too fine to mean anything, too coarse for rounding to matter
_BY_LOT = (
    "No cut-offs on the probabilities meet these bounds with much accuracy, so some rows are "
    "decided as if by lot, from the later digits of their probability. To avoid that, loosen the "
    'bounds, or use NeutralLogisticRegression(constrain="decisions").'
)


class Costs(NamedTuple):
    """A table of shape (n_classes, n_seen), what the user should know, and the size of any lots."""

    table: Array
    caveat: str | None = None
    lottery: float = 0.0


@dataclass(frozen=True)
class RuleRows:
    """The rows on which a rule is set, on the last axis.

    Attributes
    ----------
    gain : array of shape (n_classes, n)
    stored : array of shape (n_stored, n)
        The memberships that the constraints count.
    seen : array of shape (n_seen, n)
        Those that the rule sees. With strata they are expectations over the unknown true class,
        followed by a row of ones.
    weight : array of shape (n,)
    """

    gain: Array
    stored: Array
    seen: Array
    weight: Array

    def scores(self, costs: Costs) -> Array:
        """Each row gets the class with the largest. Of shape (n_classes, n)."""
        return self._drawn(costs.lottery) - costs.table @ self.seen

    def decide(self, costs: Costs) -> Array:
        """Each row's class."""
        return self.scores(costs).argmax(axis=0)

    def rates(self, constraints: Constraints, costs: Costs) -> Array:
        """`Columns.rates` of the decisions."""
        mass = (self.decide(costs) == np.arange(len(self.gain))[:, None]) * self.weight
        return constraints.columns.rates(mass.sum(axis=1), mass @ self.stored.T)

    def _drawn(self, lottery: float) -> Array:
        """The gains plus lots, which are read off their later digits and so are repeatable."""
        if not lottery:
            return self.gain
        phase = self.gain * _LOTS * np.sqrt(2 + np.arange(len(self.gain)))[:, None] % 1
        return self.gain + lottery * np.abs(2 * phase - 1)

    def constant(self, constraints: Constraints) -> Costs | None:
        """Give everybody the best class, if that is allowed. No gain outweighs a cost of 2."""
        if constraints.rate is not None:
            return None
        is_other = np.arange(len(self.gain)) != (self.gain @ self.weight).argmax()
        return Costs(2 * np.outer(is_other, self._unit(constraints)))

    def find(self, constraints: Constraints) -> Costs | None:
        """The best costs whose decisions meet the constraints; None if even constant ones fail."""
        if not (kept := self.weight > 0).all():
            fields = {name: table[..., kept] for name, table in vars(self).items()}
            return RuleRows(**fields).find(constraints)
        task = self._task(next(ever_looser(constraints, self.weight.mean())), self.stored)
        if task.is_met(unconstrained := self.gain.argmax(axis=0)):
            return Costs(np.zeros((len(self.gain), len(self.seen))))
        tables, optimum = self.search(constraints)
        found = [Costs(table) for table in tables] or list(
            filter(None, [self.constant(constraints)])
        )
        worths = [self._worth(constraints, costs) for costs in found]
        if not self._sees_all and max(worths, default=-np.inf) < optimum - _SMALL_LOSS:
            # Where two groups' ROC curves do not meet, no cut-offs equalise their odds.
            tables, _ = replace(self, gain=self._drawn(_LOTTERY)).search(constraints)
            by_lot = [Costs(table, _BY_LOT, _LOTTERY) for table in tables]
            found += by_lot
            worths += [self._worth(constraints, costs) for costs in by_lot]
        if not found:
            return None
        pick = np.argmax(np.array(worths) > max(worths) - _SMALL_LOSS)
        costs = found[pick]
        chosen = self.decide(costs)
        lost = constraints.classes[np.setdiff1d(unconstrained, chosen)]
        advantages = worths[pick] - task.baseline, optimum - task.baseline
        caveats = (
            describe_rate(
                constraints, np.bincount(chosen, self.weight, len(self.gain)), self.weight.mean()
            ),
            describe_coarseness(*advantages, lost, not np.ptp(chosen)),
            costs.caveat,
        )
        return costs._replace(caveat=" ".join(filter(None, caveats)) or None)

    def search(self, constraints: Constraints) -> tuple[list[Array], float]:
        """Tables of costs that meet a selection rate ever less exactly, and the program's value."""
        stages = list(ever_looser(constraints, self.weight.mean()))
        (start, optimum), found = self._solve(stages[0]), []
        for stage in stages:
            task = self._task(stage.banded(self.rates(constraints, Costs(start))), self.stored)
            rule = search_decisions(task, self.scores(Costs(start)), self.seen)
            if rule.is_met:
                found.append(start - rule.weights - np.outer(rule.intercepts, self._unit(stage)))
                if self._worth(constraints, Costs(found[-1])) > optimum - _SMALL_LOSS:
                    break
        return found, optimum

    def _worth(self, constraints: Constraints, costs: Costs) -> float:
        """The decisions' gain, less whatever they owe to missing a selection rate."""
        chosen = self.decide(costs)
        worth = self.gain[chosen, np.arange(len(chosen))] @ self.weight
        if (rate := constraints.rate) is not None:
            lead = self.gain[rate.positive] - np.delete(self.gain, rate.positive, 0).max(axis=0)
            price = np.quantile(lead, 1 - rate.value, weights=self.weight, method="inverted_cdf")
            worth -= price * ((chosen == rate.positive) @ self.weight - rate.value)
        return float(worth)

    @property
    def _sees_all(self) -> bool:
        """Whether the rule sees the very memberships that are counted."""
        return np.array_equal(self.seen[: len(self.stored)], self.stored)

    def _task(self, constraints: Constraints, memberships: Array) -> DecisionTask:
        return DecisionTask(self.gain, constraints, memberships, self.weight)

    def _unit(self, constraints: Constraints) -> Array:
        """1 as a combination of what is seen."""
        if len(self.seen) == len(self.stored):
            return constraints.columns.unit_on_groups
        return np.eye(len(self.seen))[-1]

    def _solve(self, constraints: Constraints) -> tuple[Array, float]:
        """The linear program's costs and value.

        Its multipliers make a rule only if it counts what is seen. So it is solved on that, and
        again with each limit shifted by the difference from the actual count.
        """
        task, is_actual = self._task(constraints, self.stored), self._sees_all
        seen = self.seen[: len(self.stored)]
        scale = np.ones(len(seen))
        if not is_actual:  # with the same means, constant decisions stay feasible
            scale = (self.stored @ self.weight) / np.maximum(seen @ self.weight, 1e-12)
        model = task if is_actual else self._task(constraints, seen * scale[:, None])
        tried: list[tuple[float, Array, float]] = []
        for _ in range(1 if is_actual else _ROUNDS):
            try:
                multipliers, value = solve_program(model)
            except InfeasibleError:
                if not tried:
                    raise
                break
            a = model.coefficients.combined(multipliers)
            costs = np.outer(a.constant, self._unit(constraints))
            costs[:, a.source] += a.mixture * scale[a.source]
            chosen = self.decide(Costs(costs))
            tried.append((task.totals(chosen).max(), costs, value))
            model.limits = model.limits + model.totals(chosen) - task.totals(chosen)
        # Early rounds may be safe by a margin that costs accuracy, so later ones are preferred.
        _, costs, value = min(tried[-2:], key=lambda one: one[0])
        return costs, value
