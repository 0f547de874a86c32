"""From the smooth stand-in to a ranking that meets the constraints at every real cut.

The solver follows a blurred stand-in, and then a sharp one. Every real cut is checked, each
constraint is tightened by what it missed, and the solver runs again. Where rows are so few that a
single one breaks a bound, the nearest miss is rounded at random instead.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.cuts._constraints import ROUNDING, CutConstraints, training_scores
from neutralcvx.cuts._rounding import round_at_random
from neutralcvx.cuts._stand_in import StandIn, Subsample
from neutralcvx.solvers import SCP, Iteration, Result

_BLURRED, _SHARP = 0.3, (0.1, 0.03)  # widths, as shares of the scores' deviation
_ROUNDS = 10
_NEARLY_MET = 1e-3
_RANDOM_STARTS = 3
_ONE_PLACE = np.array([0.5])  # as a grid, to which every cut is nearest
BRIEF = 20
"""The iterations that SCP gets for one stand-in, whose optimum need not be exact."""


class CutSearch:
    """One search for the least objective of a `problem` with linear scores.

    Parameters
    ----------
    problem : Problem
    is_bounded : bool
        Whether the problem's own constraints apply too. They join the stand-in only once a θ
        that meets the cuts breaks them.
    constraints : CutConstraints
    solver : Solver
    settle : callable
        Maps a θ that meets the `constraints` to one with the same ranking that meets all other
        bounds too, or to None.

    Attributes
    ----------
    solves : list of Result
    history : list of Iteration
    nearest : array or None
        The θ that has missed the constraints by least.
    """

    def __init__(
        self,
        problem: Any,
        is_bounded: bool,
        constraints: CutConstraints,
        solver: Any,
        settle: Callable[[Array], Array | None],
    ) -> None:
        self._problem, self._is_bounded, self._is_joint = problem, is_bounded, False
        self._constraints, self._settle, self._solver = constraints, settle, solver
        if isinstance(solver, SCP):
            self._solver = copy(solver)
            self._solver.tol, self._solver.max_iter = 1e-5, min(solver.max_iter, BRIEF)
        self._sample, self._began = Subsample.of(problem, constraints), perf_counter()
        self.solves: list[Result] = []
        self.history: list[Iteration] = []
        self.nearest: Any = None
        self._least_miss = np.inf

    def run(self, start: Array) -> Array | None:
        """A θ that meets every bound, if one is found."""
        self._check(start, _ONE_PLACE)
        for guide in self._guides(start):
            for width in _SHARP:
                if (theta := self._tighten(guide, width)) is not None:
                    return theta
            return self._round()
        return None

    def _guides(self, start: Array) -> Iterator[Array]:
        """Optima of the blurred stand-in that nearly meet it: from `start`, or else from others."""
        generator, problem = np.random.default_rng(0), self._problem
        if (theta := self._solve(self._stand_in(start, _BLURRED))) is not None:
            yield theta
        starts = (problem.random_start(generator) for _ in range(_RANDOM_STARTS))
        found = (self._solve(self._stand_in(one, _BLURRED)) for one in starts)
        yield from sorted(
            (one for one in found if one is not None), key=lambda x: problem.at(x).total_objective
        )

    def _stand_in(self, theta: Array, width: float, offsets: Any = 0.0) -> StandIn:
        parts = self._problem, self._is_joint, self._constraints, self._sample
        return StandIn(*parts, theta, width, offsets)

    def _solve(self, stand_in: StandIn) -> Array | None:
        """The solver's θ, if that nearly meets the stand-in and beats the constant model."""
        self.solves.append(result := self._solver.solve(stand_in, stand_in.centre))
        is_useful = stand_in.spread_gradient @ result.theta > 1e-3
        return result.theta if is_useful and result.violation <= _NEARLY_MET else None

    def _breaks_own(self, theta: Array) -> bool:
        """Whether the problem's own constraints have to join the stand-in now."""
        if self._is_joint or not self._is_bounded:
            return False
        self._is_joint = self._problem.at(theta).violation > ACCEPTED_VIOLATION
        return self._is_joint

    def _tighten(self, theta: Any, width: float) -> Array | None:
        """Solve at one width, with offsets that grow until the real cuts meet the constraints."""
        offsets: Any = 0.0
        found = None
        for _ in range(_ROUNDS):
            stand_in = self._stand_in(theta, width, offsets)
            if (theta := self._solve(stand_in)) is None:
                break
            if (worst := self._check(theta, stand_in.quantiles)).max() <= ROUNDING:
                found = theta
                if not self._breaks_own(theta):
                    break
            # The next solve moves the rows a little, so a miss is made up with some to spare.
            spare = (worst.clip(0) / 4 + _NEARLY_MET) * (worst > ROUNDING)
            smooth = replace(stand_in, centre=theta).at(theta).smooth_values
            offsets = np.maximum(offsets, worst - smooth + spare)
        return None if found is None else self._settle(found)

    def _check(self, theta: Array, quantiles: Array) -> Array:
        """Record θ, and give `CutConstraints.worst_near`."""
        ranking = self._constraints.ranking(training_scores(self._problem, theta))
        worst = self._constraints.worst_near(ranking, quantiles)
        miss, objective = worst.max(initial=0), self._problem.at(theta).total_objective
        seconds = perf_counter() - self._began
        self.history.append(Iteration(len(self.history), seconds, objective, miss))
        if miss < self._least_miss:
            self.nearest, self._least_miss = theta, miss
        return worst

    def _round(self) -> Array | None:
        """Anneal the nearest miss until no cut is missed, for as long as that is cheap."""
        theta = round_at_random(self._problem, self._constraints, self._sample, self.nearest)
        return self._settle(theta) if self._check(theta, _ONE_PLACE).max() <= ROUNDING else None
