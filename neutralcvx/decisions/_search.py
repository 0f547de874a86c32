"""The last step to neutral decisions: a local search on the decisions themselves.

Row i gets the class with the largest `scores[k, i] + weights[k] @ features[:, i]`. Along a line
that changes one class's weights each row changes its decision at most once, so one sort and one
running sum give the exact accuracy and constraints at every point of that line.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.decisions._lines import Line, Lines, rivals
from neutralcvx.decisions._objective import Objective
from neutralcvx.decisions._task import ROUNDING, DecisionTask

_TIED = 1e-7  # rows whose changes lie closer than this, in units of the scores, are not parted
_MAX_ENTRIES = 2**17  # of one line's running sums
_MAX_LINES = 1500
_MAX_SEARCHES = 4
_LINES_TO_MEET = 25  # for each indicator and further class
_FEW_BROKEN = 4
_FEW_ROWS = 2000
_NEAR_MISS = 1e-3
_HALVES = 0.5 ** np.arange(12)
_DRIFT_COST = 0.003  # in accuracy, of changing the scores by their own typical size


class Adjustment(NamedTuple):
    """What to add to the scores: `weights @ features + intercepts[:, None]`.

    If `is_met`, its decisions meet the bounds and are better than constant ones. `near_value` is
    the best gain that the search saw among decisions that miss the bounds narrowly, if at all.
    """

    weights: Array
    intercepts: Array
    is_met: bool
    near_value: float


def search_decisions(
    task: DecisionTask, scores: Array, features: Array, objective: Objective | None = None
) -> Adjustment:
    """Adjust `scores` (n_classes, n_rows) along `features` (n_features, n_rows) to meet the bounds.

    Each step goes to the point of a line with the best objective less penalties, and the penalty
    of a bound grows for as long as it is broken. The lines are pseudo-random, from fixed seeds.
    By default the objective is the gain, less a small charge on changes that it cannot see.
    """
    searches: list[_LocalSearch] = []
    for seed in range(_MAX_SEARCHES):
        searches.append(_run(_LocalSearch(task, scores, features, objective, seed)))
        search = max(searches, key=lambda one: one.best_value)
        near_value = max(one.near_value for one in searches)
        # Giving nearly everybody one class meets the bounds too, and a search may not get back.
        if search.best is None or 2 * search.best_gain > near_value + task.baseline:
            break
    table = search.table if search.best is None else search.best
    return Adjustment(table[:, :-1], table[:, -1], search.best is not None, near_value)


def _run(search: "_LocalSearch") -> "_LocalSearch":
    task, (n_classes, n_rows) = search.task, search.scores.shape
    patience = min(15 + 3 * (n_classes - 1) * len(search.features), 150)
    # Gains come more seldom if few points meet a selection rate, or each row counts for much.
    patience *= 3 if task.has_rate or n_rows < _FEW_ROWS else 1
    # Nearly every search that meets the bounds at all has done so by then. Among many rows, a long
    # search may yet hit a bound that has no width.
    hopeless = max(_LINES_TO_MEET * (n_classes - 1) * len(task.loads), n_rows // 32)
    last_gain, to_beat = 0, -np.inf
    # Few rows can be decided in few ways, and those are soon all tried.
    for line in range(min(_MAX_LINES, n_rows**2, 25 * n_rows)):
        search.step()
        if search.best_value > to_beat:
            last_gain, to_beat = line, search.objective.to_beat(search.best_value)
        if line - last_gain > (hopeless if search.best is None else patience):
            break
    return search


class _LocalSearch:
    """The state of one search. The last feature is the constant 1."""

    def __init__(
        self,
        task: DecisionTask,
        scores: Array,
        features: Array,
        objective: Objective | None,
        seed: int,
    ) -> None:
        self.task, generator = task, np.random.default_rng(seed)
        self.features = np.vstack([features, np.ones(scores.shape[1])])
        self.unit = float(np.ptp(scores, axis=0) @ task.weight) or 1.0
        # A linear program leaves rows exactly on the boundary, where rounding would decide them.
        shape = (len(scores), len(self.features))
        self.table = 10 * _TIED * self.unit * generator.normal(size=shape)
        self.scores = scores + self.table @ self.features
        self.objective = objective or self.gain_less_drift()
        self.lines = Lines(task, self.features, self.objective, self.unit, generator)
        chosen = self.scores.argmax(axis=0)
        self.totals, self.value = task.totals(chosen), task.value(chosen)
        # A multiplier is about this large when it starts to overturn confident decisions.
        self.least_penalty = 1 / np.maximum(task.mean_squares, 1e-6)
        self.penalty = np.tile(self.least_penalty, (len(scores), 1))
        self.best: Array | None = None
        self.best_value = self.best_gain = self.near_value = -np.inf

    def gain_less_drift(self) -> Objective:
        """The default objective."""
        n_classes, none = len(self.table), np.empty((0, *self.table.shape))
        drift = 2 * _DRIFT_COST * (np.eye(n_classes) - 1 / n_classes) / self.unit**2
        gram = (self.features * self.task.weight) @ self.features.T
        return Objective(1.0, 0 * self.table, drift, gram, np.empty(0), none, negligible=1e-5)

    def step(self) -> None:
        """Search one line."""
        urgency = self.penalty / self.least_penalty
        moved, direction, *_ = line = self.lines.pick(self.scores, self.table, self.totals, urgency)
        slope = direction @ self.features
        charges = self.objective.along(self.table, moved, direction)
        steps, values, totals = self.follow(line, slope, self.affordable(charges, line.reach))
        excess = np.maximum(totals - ROUNDING, 0).reshape(len(steps), -1)
        misses = excess.sum(axis=1)
        self.near_value = values.max(where=misses <= _NEAR_MISS, initial=self.near_value)
        # Constant decisions meet every bound but a selection rate, and would trap the search.
        is_useful = self.task.has_rate | (values > self.task.baseline + 1e-12)
        merit = self.objective.share * values - charges(steps)

        allowed = np.where(is_useful & (misses == 0), merit, -np.inf)
        if allowed.max() > self.best_value:
            self.best, self.best_value = self.table.copy(), allowed.max()
            self.best[moved] += steps[allowed.argmax()] * direction
            self.best_gain = values[allowed.argmax()]

        stop = np.where(is_useful | (steps == 0), merit - self.penalties(excess), -np.inf).argmax()
        if steps[stop]:
            self.table[moved] += steps[stop] * direction
            self.scores[moved] += steps[stop] * slope
            self.totals, self.value = totals[stop], values[stop]
        # A step mends about one bound. If all the others' penalties soared meanwhile, giving nearly
        # everybody one class would look best.
        is_broken = self.totals > ROUNDING
        pace = _FEW_BROKEN / max(is_broken.sum(), _FEW_BROKEN)
        factor = np.where(is_broken, 1.15, 0.97) ** pace
        self.penalty = np.clip(self.penalty * factor, self.least_penalty, 1e6)

    def penalties(self, excess: Array) -> Array:
        """The cost of breaking the flattened constraints, on the last axis, by an `excess`.

        A broken bound costs at least a row's worth. Otherwise, with many broken by a hair, to mend
        one would never pay for moving the overall rate against the others.
        """
        return (
            excess @ self.penalty.ravel() + (excess > 0) @ (self.penalty * self.task.grain).ravel()
        )

    def affordable(self, charges: Callable[[Array], Array], reach: float) -> Array:
        """How far to look to either side: no further than the charge could be worth paying."""
        if self.objective.share:
            return np.full(2, reach)
        grid = charges(np.append(0, np.outer([1, -1], reach * _HALVES)))
        most = grid[0] + self.penalties(np.maximum(self.totals - ROUNDING, 0).ravel())
        most = most if self.best is None else max(most, -self.best_value)
        # The charge is convex, so the steps that cost too much come first.
        n_beyond = (grid[1:].reshape(2, -1) > most).sum(axis=1)
        return reach * _HALVES[np.maximum(n_beyond - 1, 0)]

    def follow(self, line: Line, slope: Array, reaches: Array) -> tuple[Array, Array, Array]:
        """Steps to both sides that give different decisions, with their gains and constraints."""
        moved, lead = line.moved, line.lead
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            crossing = -lead / slope
        parts = [(np.zeros(1), np.array([self.value]), self.totals[None])]
        for side, reach in zip((1, -1), reaches, strict=True):
            rows, stops, lengths = self.crossings(side * crossing, reach)
            rival, joins = rivals(self.scores, moved, rows), np.where(lead[rows] < 0, 1.0, -1.0)
            gains = joins * (self.task.gain[moved, rows] - self.task.gain[rival, rows])
            loads = joins[:, None] * self.task.loads[:, rows].T
            changes = np.zeros((len(rows), len(self.scores), loads.shape[1]))
            changes[:, moved], changes[np.arange(len(rows)), rival] = loads, -loads
            values, totals = gains.cumsum()[stops], self.task.combine(changes.cumsum(axis=0)[stops])
            parts.append((side * lengths, self.value + values, self.totals + totals))
        steps, values, totals = map(np.concatenate, zip(*parts, strict=True))
        return steps, values, totals

    def crossings(self, distance: Array, reach: float) -> tuple[Array, Array, Array]:
        """The rows that change within `reach`, in order; after which to stop; and how far to go."""
        rows = np.flatnonzero((distance > 0) & (distance < reach))
        rows = rows[np.argsort(distance[rows])]
        limit = max(_MAX_ENTRIES // self.totals.size, 32)
        rows, edges = rows[:limit], np.append(distance[rows], reach)[: limit + 1]
        # Halfway between two changes, rounding in `predict` cannot undo either.
        stops = np.flatnonzero(np.diff(edges) > _TIED * self.unit)
        return rows, stops, (edges[stops] + edges[stops + 1]) / 2
