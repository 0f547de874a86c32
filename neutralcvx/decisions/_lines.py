"""The lines along which a search on whole rows looks: Newton steps, and others at random."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from neutralcvx._newton import least_distance
from neutralcvx._typing import Array
from neutralcvx.decisions._objective import Objective
from neutralcvx.decisions._task import ROUNDING, DecisionTask

_NEWTON_SHARE = 0.75
_FINENESS = 256
_AIMED_REACH = 10  # such a line moves few rows, so it can look further


class Line(NamedTuple):
    """A direction for the weights of one class, and how far to look along it.

    `lead` is each row's score for that class, less its best other one.
    """

    moved: int
    direction: Array
    reach: float
    lead: Array


class Lines:
    """Pseudo-random lines. The last feature is the constant 1, and `unit` is the scores' size."""

    def __init__(
        self,
        task: DecisionTask,
        features: Array,
        objective: Objective,
        unit: float,
        generator: np.random.Generator,
    ) -> None:
        self._task, self._features, self._objective = task, features, objective
        self._unit, self._generator = unit, generator
        self._gram = (features * task.weight) @ features.T
        self._centre = self._gram[-1, :-1]
        self._spread = np.sqrt((features[:-1] - self._centre[:, None]) ** 2 @ task.weight)
        # For each indicator, the direction that comes nearest to moving its rows and no others.
        self._aims = task.loads @ features.T @ np.linalg.pinv(self._gram, 1e-10, hermitian=True)
        strengths, axes = np.linalg.eigh(objective.gram)
        kept = strengths > 1e-10 * np.abs(strengths[-1])
        self._whitening = axes[:, kept] / np.sqrt(strengths[kept])

    def pick(self, scores: Array, table: Array, totals: Array, urgency: Array) -> Line:
        """A line from the weights in `table`, given the constraints' `totals` and `urgency`."""
        generator = self._generator
        moved, direction = self._repair(totals, urgency) or (self._class(totals), self._direction())
        lead = scores[moved] - _best_other(scores, moved)
        line = Line(moved, direction, self._unit * 10 ** generator.uniform(-2.5, 0.3), lead)
        if generator.random() < _NEWTON_SHARE:
            step = self._newton_step(line, scores, table, totals)
            if (length := np.sqrt(abs(step @ self._gram @ step))) > 1e-10:
                # Unrounded, each step would magnify the last one's rounding errors, and the same
                # table with its columns in another order would give another model.
                direction = np.round(step / length * _FINENESS) / _FINENESS
                return Line(moved, direction, 2 ** np.round(np.log2(length) + 1), lead)
        if self._task.has_rate and direction[:-1].any() and generator.random() < 0.6:
            # Let as many rows leave as join, or the selection rate would forbid every step.
            nearness = self._task.weight / (1 + (10 * lead / line.reach) ** 2) ** 2
            direction[-1] -= direction @ (self._features @ nearness) / nearness.sum()
        return line

    def _newton_step(self, line: Line, scores: Array, table: Array, totals: Array) -> Array:
        """The cheapest step of one class that would mend all bounds, if rows could be split.

        Whole rows make that a rough guess, so each time it has other margins, gives way to other
        conflicts, and goes another share of the way downhill.
        """
        objective, draw, moved = self._objective, self._generator.uniform, line.moved
        values = np.append(totals + draw(0, 3) * self._task.grain, objective.hinges(table))
        normals = np.vstack([self._slopes(line, scores), objective.normals[:, moved]])
        lengths = np.linalg.norm(normals := normals @ self._whitening, axis=1)
        can_move = lengths > 1e-9 * lengths.max()
        normals, lengths = normals[can_move] / lengths[can_move, None], lengths[can_move]

        downhill = -objective.gradient(table)[moved] @ self._whitening
        share = (1 - objective.share) * draw() ** (6 if totals.max() > ROUNDING else 2)
        step = share * downhill / objective.coupling[moved, moved]
        offsets = values[can_move] / lengths + normals @ step
        if (worst := offsets.max(initial=0)) > 0:
            normals, offsets = normals[is_near := offsets > -3 * worst], offsets[is_near]
            slacks = 10 ** draw(-2, -0.5) * np.eye(len(offsets))
            multipliers = least_distance(np.hstack([normals, slacks]), offsets / worst)
            step = 0 * step if multipliers is None else step - worst * multipliers @ normals
        return self._whitening @ step

    def _slopes(self, line: Line, scores: Array) -> Array:
        """The constraints' gradients in one class's weights, from a band of rows around the cut."""
        width = self._unit * 10 ** self._generator.uniform(-1.7, -0.7)
        rows = np.flatnonzero(np.abs(line.lead) < width)
        features = self._features[:, rows] * ((1 - np.abs(line.lead[rows]) / width) / width)
        rival, loads = rivals(scores, line.moved, rows), self._task.loads[:, rows]
        sums = np.zeros((len(scores), len(features), len(loads)))
        for k in np.unique(rival):
            sums[k] = -features[:, rival == k] @ loads[:, rival == k].T
        sums[line.moved] = -sums.sum(axis=0)
        return self._task.combine(sums).swapaxes(1, 2).reshape(-1, len(features))

    def _repair(self, totals: Array, urgency: Array) -> tuple[int, Array] | None:
        """Often the class of a broken bound, and a direction aimed at one of its indicators.

        Among many groups, a direction at random would break more bounds than it mends.
        """
        broken, mixture, size = np.argwhere(totals > ROUNDING), self._task.mixture, len(self._gram)
        if not len(broken) or self._generator.random() > size / (size + 8):
            return None
        urgency = urgency[tuple(broken.T)]
        moved, worst = self._generator.choice(broken, p=urgency / urgency.sum())
        indicators = mixture.indices[mixture.indptr[worst] : mixture.indptr[worst + 1]]
        groups = indicators[indicators < len(self._aims) - 1]  # any can mend a selection rate
        aim = self._aims[self._generator.choice(groups if len(groups) else len(self._aims))]
        return moved, _AIMED_REACH * aim / max(np.abs(aim @ self._features).max(), 1e-9)

    def _class(self, totals: Array) -> int:
        """Any class, or as often one that breaks a bound."""
        broken = np.flatnonzero(totals.max(axis=1) > ROUNDING)
        if len(broken) and self._generator.random() < 0.5:
            return int(self._generator.choice(broken))
        return int(self._generator.integers(len(totals)))

    def _direction(self) -> Array:
        """One feature alone, or a mixture of all; either changes the scores by about 1."""
        size, centre, spread = len(self._gram), self._centre, self._spread
        if self._generator.random() < 0.4:
            lengths = np.append(np.hypot(centre, spread), 1)
            return (np.arange(size) == self._generator.integers(size)) / np.maximum(lengths, 1e-9)
        mixture = self._generator.normal(size=size) / np.sqrt(size)
        slopes = mixture[:-1] / np.where(spread > 1e-9, spread, np.inf)
        return np.append(slopes, mixture[-1] - slopes @ centre)


def _best_other(scores: Array, moved: int) -> Array:
    """Each row's best score but for that of one class."""
    parts = (part.max(axis=0) for part in (scores[:moved], scores[moved + 1 :]) if len(part))
    return reduce(np.maximum, parts)


def rivals(scores: Array, moved: int, rows: Array) -> Array:
    """The best class of some rows, other than the one that is `moved`."""
    if len(scores) == 2:
        return np.full(len(rows), 1 - moved)
    others = scores[:, rows]
    others[moved] = -np.inf
    return others.argmax(axis=0)
