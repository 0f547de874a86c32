"""Which level to try next. Nothing is assumed of the levels' range, sign or order.

The search wants the neutral model of least objective. It starts from a few levels on both sides of
0, and then takes the first of these that applies:

1. Between a neutral model and a better one that is not neutral, close in on the bound. Between the
   best neutral model and a level without a model, close in on the edge.
2. Around a model that is nearer to neutral than both its neighbours, look for a dip. A level
   without a model counts as infinitely far, so this also leads to the edge of those that have one.
3. Go further out on a side where the objective may still fall.
4. Halve any gap among the better models that spans over an eighth of their objectives' range, or a
   48th unless the best lies on its bound.

If no model is neutral then, it scans 4 levels to a decade from ±0.001 to ±1,000, or 16 if no level
has had a model, and goes on as before. A neutral window that is narrower than all this is missed,
as a single step of the decisions may be.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from math import isclose

import numpy as np

from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.solvers import LEAST_GAIN, SAME_OPTIMUM

FIRST_LEVELS = (3.0, 0.3, 0.03, 0.0, -0.03, -0.3, -3.0)
_FARTHEST = 1e12
_AT_THE_BOUND = 1e-5


@dataclass
class Trial:
    """One level's model. Without one, `objective` and `excess` are infinite.

    Attributes
    ----------
    level, objective : float
    excess : float
        How far the worst constraint lies beyond its bound; negative if all lie inside.
    n_uses : int
        How many secants have ended on it.
    """

    level: float
    objective: float = np.inf
    excess: float = np.inf
    n_uses: int = 0

    @property
    def is_neutral(self) -> bool:
        """Whether the model meets the bounds."""
        return self.excess <= ACCEPTED_VIOLATION


def best_trial(trials: list[Trial]) -> Trial:
    """The neutral model of least objective, or else the first that is about as near as any."""
    if neutral := [one for one in trials if one.is_neutral]:
        return min(neutral, key=lambda one: one.objective)
    enough = min(one.excess for one in trials) + 10 * _AT_THE_BOUND
    return next(one for one in trials if one.excess <= enough)


def levels_to_try(trials: list[Trial], floor: float, hopeless: float) -> Iterator[float]:
    """Levels, each of which the caller tries and adds to `trials` before it asks for the next.

    No objective is below `floor`. Levels beyond one whose objective has risen past `hopeless` are
    left alone.
    """
    promising = partial(_most_promising, trials, floor, hopeless)
    yield from chain(FIRST_LEVELS, iter(promising, None))
    if not any(one.is_neutral for one in trials):
        yield from _scan(4)
    if all(one.objective == np.inf for one in trials):
        yield from _scan(16)
    yield from iter(promising, None)


def _scan(per_decade: int) -> list[float]:
    sizes = 10 ** (np.arange(-3 * per_decade, 3 * per_decade + 1) / per_decade)
    return [*sizes.tolist(), *(-sizes).tolist()]


def _most_promising(trials: list[Trial], floor: float, hopeless: float) -> float | None:
    ordered = sorted(trials, key=lambda one: one.level)
    goal = min((one.objective for one in trials if one.is_neutral), default=np.inf) - LEAST_GAIN
    if goal <= floor:
        return None
    outwards, gaps = _outwards(ordered, goal, floor, hopeless), _gaps(ordered, goal, hopeless)
    return next(chain(_crossings(ordered, goal), _dips(ordered, goal), outwards, gaps), None)


def _crossings(ordered: list[Trial], goal: float) -> Iterator[float]:
    """Secant steps, in which an end loses half of its weight with each use: the Illinois rule."""
    for pair in pairwise(ordered):
        inside, outside = sorted(pair, key=lambda one: one.excess)
        is_open = inside.excess < -_AT_THE_BOUND and _is_wide(*pair)
        if is_open and not outside.is_neutral and outside.objective < goal:
            room, excess = (
                abs(one.excess + _AT_THE_BOUND / 2) / 2**one.n_uses for one in (inside, outside)
            )
            inside.n_uses, outside.n_uses = inside.n_uses + 1, outside.n_uses + 1
            share = np.clip(room / (room + excess), 1e-3, 0.999) if room < np.inf else 0.5
            yield inside.level + share * (outside.level - inside.level)
        elif is_open and outside.objective == np.inf and inside.objective <= goal + 2 * LEAST_GAIN:
            yield _middle(*pair)


def _dips(ordered: list[Trial], goal: float) -> Iterator[float]:
    for low, trial, high in zip(ordered, ordered[1:], ordered[2:], strict=False):
        is_dip = trial.excess <= min(low.excess, high.excess) + ACCEPTED_VIOLATION
        if is_dip and not trial.is_neutral and trial.objective < goal:
            for side, other in (low, high), (high, low):
                if _may_reach(trial, side, other):
                    yield _middle(trial, side)


def _may_reach(trial: Trial, side: Trial, other: Trial) -> bool:
    """Whether a neutral model may lie between a dip and its neighbour on one side.

    If the excess is convex there, it falls no faster than it did from the other neighbour.
    """
    if not _is_wide(trial, side) or abs(side.objective - trial.objective) <= SAME_OPTIMUM:
        return False
    if side.objective == np.inf:
        return True
    known = side if other.objective == np.inf else other
    slope = (known.excess - trial.excess) / abs(known.level - trial.level)
    return 2 * slope * abs(side.level - trial.level) > trial.excess


def _outwards(ordered: list[Trial], goal: float, floor: float, hopeless: float) -> Iterator[float]:
    for end, inner in (ordered[-1], ordered[-2]), (ordered[0], ordered[1]):
        if goal < np.inf:
            may_gain = floor + LEAST_GAIN < end.objective <= goal + 2 * LEAST_GAIN
        else:
            may_gain = not max(hopeless, inner.objective) < end.objective < np.inf
        if may_gain and abs(end.level) < _FARTHEST:
            yield end.level * (10 if abs(end.level) < 1e3 else 1e3)


def _gaps(ordered: list[Trial], goal: float, hopeless: float) -> Iterator[float]:
    capped = [min(one.objective, goal, hopeless) for one in ordered]
    reached = [value for one, value in zip(ordered, capped, strict=True) if one.objective < np.inf]
    # A best model that stops short of its bound has met a jump, and the excess may have more.
    is_at_bound = abs(best_trial(ordered).excess) <= _AT_THE_BOUND
    widest = max(np.ptp(reached or [0]) / (8 if is_at_bound else 48), SAME_OPTIMUM)
    for pair, objectives in zip(pairwise(ordered), pairwise(capped), strict=True):
        have_models = max(one.objective for one in pair) < np.inf
        if have_models and np.ptp(objectives) > widest and _is_wide(*pair):
            yield _middle(*pair)


def _is_wide(one: Trial, other: Trial) -> bool:
    return not isclose(one.level, other.level, rel_tol=1e-9, abs_tol=1e-8)


def _middle(one: Trial, other: Trial) -> float:
    """The geometric mean of levels of one sign, and otherwise the arithmetic one."""
    product, total = one.level * other.level, one.level + other.level
    return float(np.copysign(np.sqrt(product), total)) if product > 0 else total / 2
