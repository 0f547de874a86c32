"""The last step to neutral decisions: a local search on the decisions themselves.

Row i gets the class with the largest `scores[k, i] + weights[k] @ features[:, i]`. Along a line
that changes one class's weights each row changes its decision at most once, so one sort and one
running sum give the exact accuracy and constraints at every point of that line.
"""

from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.decisions._task import ROUNDING, DecisionTask

_TIED = 1e-7  # rows whose changes lie closer than this, in units of the scores, are not parted
_MAX_ENTRIES = 2**17  # of one line's running sums
_MAX_LINES = 1500
_MAX_SEARCHES = 4
_LINES_PER_INDICATOR = 40
_LINES_TO_MEET = 80  # for each indicator and further class
_FEW_BROKEN = 4
_AIMED_REACH = 10  # such a line moves few rows, so it can look further
_NEAR_MISS = 1e-3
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


class Objective(NamedTuple):
    """What a search maximises, for a table T of each class's weights and intercept.

    ::

        share · gain − Σ slopes ∘ T − ½ Σ (coupling @ T @ gram) ∘ T − Σ_j (c_j + Σ J_j ∘ T)₊

    `slopes` has T's shape (n_classes, n_features + 1), and the two matrices are square. `hinges`
    holds any c and J.
    """

    share: float
    slopes: Array
    coupling: Array
    gram: Array
    hinges: tuple[Array, Array] | None = None

    def along(self, table: Array, moved: int, direction: Array, steps: Array) -> Array:
        """The charge on T after each of some steps of one class's weights."""
        gradient = self.coupling @ table @ self.gram
        curvature = self.coupling[moved, moved] * (direction @ self.gram @ direction)
        slope = (self.slopes + gradient)[moved] @ direction
        charge = np.vdot(self.slopes + gradient / 2, table) + steps * (
            slope + steps * curvature / 2
        )
        if self.hinges is None:
            return charge
        values, normals = self.hinges
        values = values + (normals * table).sum(axis=(1, 2))
        return charge + np.maximum(values + np.outer(steps, normals[:, moved] @ direction), 0).sum(
            1
        )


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
    task, scores = search.task, search.scores
    n_free = (len(scores) - 1) * len(search.features)
    patience, last_gain = min(20 + 10 * n_free, _MAX_LINES // 4), 0
    n_lines = max(_MAX_LINES, _LINES_PER_INDICATOR * len(task.loads))
    # Nearly every search that meets the bounds at all has done so by then. Among many rows, a long
    # search may yet hit a bound that has no width.
    hopeless = max(_LINES_TO_MEET * (len(scores) - 1) * len(task.loads), scores.shape[1] // 8)
    # Few rows can be decided in few ways, and those are soon all tried.
    for line in range(min(n_lines, scores.shape[1] ** 2, 25 * scores.shape[1])):
        before = search.best_value
        search.step()
        if search.best_value > before + 1e-5:
            last_gain = line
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
        self.task, self.generator = task, np.random.default_rng(seed)
        self.features = np.vstack([features, np.ones(scores.shape[1])])
        self.centre = features @ task.weight
        self.spread = np.sqrt((features - self.centre[:, None]) ** 2 @ task.weight)
        self.gram = (self.features * task.weight) @ self.features.T
        self.unit = float(np.ptp(scores, axis=0) @ task.weight) or 1.0
        # A linear program leaves rows exactly on the boundary, where rounding would decide them.
        shape = (len(scores), len(self.features))
        self.table = 10 * _TIED * self.unit * self.generator.normal(size=shape)
        self.scores = scores + self.table @ self.features
        drift = 2 * _DRIFT_COST * (np.eye(len(scores)) - 1 / len(scores)) / self.unit**2
        self.objective = objective or Objective(1.0, np.zeros(shape), drift, self.gram)
        chosen = self.scores.argmax(axis=0)
        self.totals, self.value = task.totals(chosen), task.value(chosen)
        # A multiplier is about this large when it starts to overturn confident decisions.
        self.least_penalty = 1 / np.maximum(task.mean_squares, 1e-6)
        self.penalty = np.tile(self.least_penalty, (len(scores), 1))
        # A broken bound costs at least a row's worth. Otherwise, with many broken by a hair, to
        # mend one would never pay for moving the overall rate against the others.
        self.grain = np.tile(task.mean_squares * (task.weight @ task.weight), len(scores))
        # For each indicator, the direction that comes nearest to moving its rows and no others.
        self.aims = task.loads @ self.features.T @ np.linalg.pinv(self.gram, 1e-10, hermitian=True)
        self.best: Array | None = None
        self.best_value = self.best_gain = self.near_value = -np.inf

    def step(self) -> None:
        """Search one line."""
        moved, direction = self.pick_repair() or (self.pick_class(), self.pick_direction())
        reach = self.unit * 10 ** self.generator.uniform(-2.5, 0.3)
        slope, rivals = direction @ self.features, np.delete(self.scores, moved, axis=0)
        lead = self.scores[moved] - rivals.max(axis=0)
        if self.task.has_rate and direction[:-1].any() and self.generator.random() < 0.6:
            # Let as many rows leave as join, or the selection rate would forbid every step.
            nearness = self.task.weight / (1 + (10 * lead / reach) ** 2) ** 2
            level = nearness @ slope / nearness.sum()
            direction, slope = np.append(direction[:-1], direction[-1] - level), slope - level
        steps, values, totals = self.follow(moved, lead, slope, reach)
        excess = np.maximum(totals - ROUNDING, 0).reshape(len(steps), -1)
        self.near_value = values.max(
            where=excess.sum(axis=1) <= _NEAR_MISS, initial=self.near_value
        )
        # Constant decisions meet every bound but a selection rate, and would trap the search.
        is_useful = self.task.has_rate | (values > self.task.baseline + 1e-12)
        charge = self.objective.along(self.table, moved, direction, steps)
        merit = self.objective.share * values - charge

        allowed = np.where(is_useful & ~excess.any(axis=1), merit, -np.inf)
        if allowed.max() > self.best_value:
            self.best, self.best_value = self.table.copy(), allowed.max()
            self.best[moved] += steps[allowed.argmax()] * direction
            self.best_gain = values[allowed.argmax()]

        merit -= (excess + (excess > 0) * self.grain) @ self.penalty.ravel()
        stop = np.where(is_useful | (steps == 0), merit, -np.inf).argmax()
        if steps[stop]:
            self.table[moved] += steps[stop] * direction
            self.scores[moved] += steps[stop] * slope
            self.totals, self.value = totals[stop], values[stop]
        # A step mends about one bound. If all the others' penalties soared meanwhile, giving nearly
        # everybody one class would look best.
        is_broken = self.totals > ROUNDING
        factor = np.where(is_broken, 1.15, 0.97) ** (
            _FEW_BROKEN / max(is_broken.sum(), _FEW_BROKEN)
        )
        self.penalty = np.clip(self.penalty * factor, self.least_penalty, 1e6)

    def pick_repair(self) -> tuple[int, Array] | None:
        """Often the class of a broken bound, and a direction aimed at one of its indicators.

        Among many groups, a direction at random would break more bounds than it mends.
        """
        broken, mixture = np.argwhere(self.totals > ROUNDING), self.task.mixture
        if not len(broken) or self.generator.random() > len(self.features) / (
            len(self.features) + 8
        ):
            return None
        urgency = (self.penalty / self.least_penalty)[tuple(broken.T)]
        moved, worst = self.generator.choice(broken, p=urgency / urgency.sum())
        indicators = mixture.indices[mixture.indptr[worst] : mixture.indptr[worst + 1]]
        groups = indicators[indicators < len(self.aims) - 1]  # any can mend a selection rate
        aim = self.aims[self.generator.choice(groups if len(groups) else len(self.aims))]
        return moved, _AIMED_REACH * aim / max(np.abs(aim @ self.features).max(), 1e-9)

    def pick_class(self) -> int:
        """Any class, or as often one that breaks a bound."""
        broken = np.flatnonzero(self.totals.max(axis=1) > ROUNDING)
        if len(broken) and self.generator.random() < 0.5:
            return int(self.generator.choice(broken))
        return int(self.generator.integers(len(self.scores)))

    def pick_direction(self) -> Array:
        """One feature alone, or a mixture of all; either changes the scores by about 1."""
        size = len(self.features)
        if self.generator.random() < 0.4:
            lengths = np.append(np.hypot(self.centre, self.spread), 1)
            return (np.arange(size) == self.generator.integers(size)) / np.maximum(lengths, 1e-9)
        mixture = self.generator.normal(size=size) / np.sqrt(size)
        slopes = mixture[:-1] / np.where(self.spread > 1e-9, self.spread, np.inf)
        return np.append(slopes, mixture[-1] - slopes @ self.centre)

    def follow(
        self, moved: int, lead: Array, slope: Array, reach: float
    ) -> tuple[Array, Array, Array]:
        """Steps to both sides that give different decisions, with their gains and constraints."""
        others = np.delete(np.arange(len(self.scores)), moved)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            crossing = -lead / slope
        parts = [(np.zeros(1), np.array([self.value]), self.totals[None])]
        for side in (1, -1):
            rows, stops, lengths = self.crossings(side * crossing, reach)
            rival = others[self.scores[np.ix_(others, rows)].argmax(axis=0)]
            joins = np.where(lead[rows] < 0, 1.0, -1.0)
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
