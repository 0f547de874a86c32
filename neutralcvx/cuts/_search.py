"""From the smooth stand-in to a ranking that meets the constraints at every real cut.

The solver follows a blurred stand-in, and then a sharp one. Every real cut is checked, each
constraint is tightened by what it missed, and the solver runs again. Where rows are so few that a
single one breaks a bound, the nearest miss is rounded at random instead.
"""

from collections.abc import Callable
from copy import copy
from time import perf_counter
from typing import Any

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.cuts._constraints import ROUNDING, CutConstraints, training_scores, with_exact_zeros
from neutralcvx.cuts._rounding import round_at_random
from neutralcvx.cuts._stand_in import StandIn, Subsample
from neutralcvx.solvers import SCP, Iteration, Result

_WIDEST, _BLURRED, _SHARP = 1.5, 0.3, (0.1, 0.03)  # widths, as shares of the scores' deviation
_ROUNDS = 10
_NEARLY_MET, _SPARE = 3e-3, 5e-4  # on the scale of a ratio
_PROGRESS = 0.7
_TRADE_OFF = 0.2  # the miss that is worth all of the start's gain on the constant model
_LEAST_SPREAD = 1e-3
_ONE_PLACE = np.array([0.5])  # as a grid, to which every cut is nearest
BRIEF = 20
"""The iterations that SCP gets for one stand-in, whose optimum need not be exact."""


class CutSearch:
    """One search for the least objective of a `problem` with linear scores.

    Parameters
    ----------
    problem : Problem
    is_bounded : bool
        Whether the problem's own constraints apply too. They join the stand-in only once it
        breaks them.
    constraints : CutConstraints
    solver : Solver
    settle : callable
        Maps a θ that meets the `constraints` to one with the same ranking that, if possible,
        meets all other bounds too.
    start : array of shape (n_params,)

    Attributes
    ----------
    solves : list of Result
    history : list of Iteration
    nearest : array of shape (n_params,)
        The θ that has missed the constraints by least, allowing for its objective.
    """

    def __init__(
        self,
        problem: Any,
        is_bounded: bool,
        constraints: CutConstraints,
        solver: Any,
        settle: Callable[[Array], Array],
        start: Array,
    ) -> None:
        self._problem, self._is_bounded, self._is_joint = problem, is_bounded, False
        self._constraints, self._settle, self._solver = constraints, settle, solver
        if isinstance(solver, SCP):
            self._solver = copy(solver)
            self._solver.tol, self._solver.max_iter = 1e-5, min(solver.max_iter, BRIEF)
        self._sample, self._began = Subsample.of(problem, constraints, start), perf_counter()
        self.solves: list[Result] = []
        self.history: list[Iteration] = []
        self._start, self.nearest, self._best_rank = start, start, np.inf
        ends = (problem.at(one).total_objective for one in (problem.constant(), start))
        self._gain = max(np.subtract(*ends), 1e-6)

    def follow(self, n_widths: int = len(_SHARP)) -> Array | None:
        """A θ that meets every bound, if the stand-ins lead to one; `n_widths` may be sharp."""
        self._check(start := self._start, _ONE_PLACE)
        guide = self._solve(start, _BLURRED)
        # So wide a stand-in bounds little more than covariances, and seldom traps a search.
        if guide is None and (wide := self._solve(start, _WIDEST)) is not None:
            self._check(wide, _ONE_PLACE)
            guide = self._solve(wide, _BLURRED)
        if guide is None:
            return None
        if self._sample.is_whole:  # so few rows make the problem's own constraints cheap
            self._check(guide, _ONE_PLACE)  # which `_tighten` does for a subsample
            self._joins_own(guide)
        found = (self._tighten(guide, width) for width in _SHARP[:n_widths])
        return next((theta for theta in found if theta is not None), None)

    def round(self) -> Array | None:
        """The same, by random steps from the nearest miss."""
        theta = round_at_random(self._problem, self._constraints, self._sample, self.nearest)
        return self._settle(theta) if self._check(theta, _ONE_PLACE).max() <= ROUNDING else None

    def _stand_in(self, theta: Array, width: float, offsets: Any = 0.0) -> StandIn:
        parts = self._problem, self._is_joint, self._constraints, self._sample
        return StandIn(*parts, theta, width, offsets)

    def _solve(self, theta: Array, width: float, offsets: Any = 0.0) -> Array | None:
        """A θ that nearly meets a stand-in. The solver runs again while it comes much nearer."""
        before = np.inf
        while True:
            stand_in = self._stand_in(theta, width, offsets)
            self.solves.append(result := self._solver.solve(stand_in, theta))
            theta = with_exact_zeros(self._problem, result.theta)
            if not stand_in.spread_gradient @ theta > _LEAST_SPREAD:
                return None
            if result.violation <= _NEARLY_MET:
                return theta
            if not result.violation < _PROGRESS * before:
                self._check(theta, _ONE_PLACE)
                return None
            before = result.violation

    def _joins_own(self, theta: Array) -> bool:
        """Let the problem's own constraints join the stand-in if θ breaks them, and say so."""
        if self._is_joint or not self._is_bounded:
            return False
        self._is_joint = self._problem.at(theta).violation > ACCEPTED_VIOLATION
        return self._is_joint

    def _tighten(self, theta: Any, width: float) -> Array | None:
        """Solve at one width, with offsets that grow until the real cuts meet the constraints."""
        offsets: Any = 0.0
        found, n_misses = None, np.zeros((), int)
        if not self._sample.is_whole:  # whose error may as well have tightened a constraint
            offsets = np.nan_to_num(self._errors(theta, width)[1], neginf=0)
        for _ in range(_ROUNDS):
            if (theta := self._solve(theta, width, offsets)) is None:
                break
            worst, errors = self._errors(theta, width)
            if worst.max() <= ROUNDING:
                found = theta
                if not self._joins_own(theta):
                    break
            # The next solve moves the rows a little, so a miss is made up with some to spare.
            n_misses = n_misses + (is_missed := worst > ROUNDING)
            spare = (worst.clip(0) / 4 + _SPARE * 2.0**n_misses) * is_missed
            offsets = np.maximum(offsets, errors + spare)
        return None if found is None else self._settle(found)

    def _errors(self, theta: Array, width: float) -> tuple[Array, Array]:
        """The real cuts' worst values near each of a stand-in's, and their excess over it."""
        stand_in = self._stand_in(theta, width)
        worst = self._check(theta, stand_in.quantiles)
        return worst, worst - stand_in.at(theta).smooth_values

    def _check(self, theta: Array, quantiles: Array) -> Array:
        """Record θ, and give `CutConstraints.worst_near`."""
        ranking = self._constraints.ranking(training_scores(self._problem, theta))
        worst = self._constraints.worst_near(ranking, quantiles)
        miss, objective = worst.max(initial=0), self._problem.at(theta).total_objective
        seconds = perf_counter() - self._began
        self.history.append(Iteration(len(self.history), seconds, objective, miss))
        # A ranking that has nothing to do with the target misses by little too.
        if (rank := miss + _TRADE_OFF * objective / self._gain) < self._best_rank:
            self.nearest, self._best_rank = theta, rank
        return worst
