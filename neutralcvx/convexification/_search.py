"""The course of a certificate: the relaxation, the tree, and local solves for a better point."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from math import isqrt
from time import perf_counter
from typing import Any, Self

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.constraints import ACCEPTED_VIOLATION, TOLERANCE
from neutralcvx.convexification._dual import LEAST_SMOOTHING, Saddle, maximise, minimise, prove
from neutralcvx.convexification._envelope import Duals
from neutralcvx.convexification._logistic import SeparableLogistic
from neutralcvx.convexification._proofs import BoxProof, DualPoint, Proof, loosen
from neutralcvx.convexification._quadratic import ROUNDING
from neutralcvx.convexification._regression import WithFixedNoise, WithResidualNoise
from neutralcvx.convexification._separable import Separable
from neutralcvx.convexification._tree import Tree
from neutralcvx.problems import GaussianProblem, Point
from neutralcvx.solvers import SCP, Result, fit_multipliers

MAX_ITER = 200
MAX_NUMBERS = 20_000_000
MAX_PARAMS = 500
TOL = 1e-6
_MAX_MULTIPLIERS = 512
_STATIONARY = 1e-4
_BUDGET = 1.5e6  # rows × rounds
_ROUND_OVERHEAD = 1000  # rows that would take as long as a round's fixed costs
_LEAST_ROUNDS = 50
_ROUNDS_TO_BRANCH = 10  # for each parameter
_SHARE_TO_CLOSE = 0.7  # of the budget; the rest is spent on the best bound short of that
_PROGRESS_SECONDS = 10.0


def is_neutral(point: Point) -> bool:
    """Whether a point is within the tolerance of every bound."""
    return bool(point.violation <= TOLERANCE)


class GlobalSearch:
    """The best neutral point so far, if there is one, and the best bound with its proof.

    Attributes
    ----------
    best : Point
    result : Result or None
        The local solve that found it, unless it is the given point.
    bound : float
    proof : Proof or None
    relaxed_theta : array or None
    allowance : float
        The largest gap that counts as global.
    is_separable : bool
        Whether the loss has no minimum.
    """

    def __init__(self, problem: Any, point: Point, tol: float = TOL) -> None:
        self.problem, self.tol, self.bound, self.n_rounds = problem, tol, -np.inf, 0
        self.result: Result | None = None
        self.proof: Proof | None = None
        self.relaxed_theta: Array | None = None
        self._saddles: dict[bytes, tuple[Array, Array]] = {}  # by their constraints
        self._is_regression = isinstance(problem, GaussianProblem)
        self.is_separable = (
            not self._is_regression and np.isinf(problem.C) and problem.is_separable()
        )
        self._margin = float(np.clip(point.violation, ACCEPTED_VIOLATION, TOLERANCE))
        self._take(point)

    @property
    def is_small(self) -> bool:
        """Whether the tree can hold the rows as dense arrays."""
        problem = self.problem
        size = problem.rows.count * (problem.n_params + len(self._ids))
        return problem.n_params <= MAX_PARAMS and size <= MAX_NUMBERS

    def run(self, max_iter: int = MAX_ITER, max_rounds: float | None = None) -> Self:
        """Make all the `rounds`."""
        for _ in self.rounds(max_iter, max_rounds):
            pass
        return self

    def rounds(self, max_iter: int, max_rounds: float | None) -> Iterator[None]:
        """Raise the bound until it reaches the best point or a limit. Pauses after each round."""
        problem = self.problem
        has_tree = self.is_small and (self._is_regression or len(problem.classes) == 2)
        has_tree &= max_iter > 0 and max_rounds != 0
        if has_tree and not self._is_stationary:
            self._improve_from(self.best.theta)
        if not self._is_regression:
            self._relax(max_iter)
        # With separable classes, the relaxation's dual point is feasible only up to rounding.
        if has_tree and is_neutral(self.best) and (self.bound < self._goal or self.is_separable):
            budget, shown = self._budget if max_rounds is None else max_rounds, perf_counter()
            for _ in self._trees(budget):
                yield
                if perf_counter() - shown > _PROGRESS_SECONDS:
                    shown, gap = perf_counter(), 1 - self.bound / self.best.objective
                    # As a warning, which Python shows unless told otherwise.
                    logging.getLogger("neutralcvx.progress").warning(
                        f"Certifying: round {self.n_rounds:,} of {budget:,.0f}, gap {gap:.3%}"
                    )

    @property
    def _budget(self) -> int:
        """A number of rounds that depends on the problem's size alone, so that it is repeatable."""
        problem = self.problem
        work = problem.rows.count * (1 + (problem.n_params / 200) ** 2)
        return max(int(_BUDGET / (work + _ROUND_OVERHEAD)), _LEAST_ROUNDS)

    def _take(self, point: Point) -> None:
        """Make a point the best, with the multipliers that best meet its KKT conditions."""
        # Leaving constraints out, as a continuous viewpoint forces, can only lower the bound.
        self.best, self._ids = point, np.sort(point.working_set(_MAX_MULTIPLIERS))
        is_active = np.abs(point.constraints(self._ids)) < 10 * TOLERANCE
        active = self._ids[is_active]
        normals, values = point.jacobian(active), np.full(len(active), -1e-7)
        self._multipliers = np.zeros(len(self._ids))
        self._multipliers[is_active], residual = fit_multipliers(point.gradient, normals, values)
        self._is_stationary = is_neutral(point) and residual <= _STATIONARY
        if self._is_regression:
            room = self._margin - point.constraints(self._ids)
        else:
            room = -loosen(self.problem, self._margin).at(point.theta).constraints(self._ids)
        # No bound comes nearer to the point than the margin is worth.
        worth = float(self._multipliers @ room) + self.tol / 100
        self.allowance = float(np.clip(worth, self.tol, 10 * self.tol))
        self._goal = point.objective - max(self.tol, worth) * (1 - 1e-6)

    def _improve_from(self, start: Array) -> bool:
        """Run SCP, and keep its point if that is better."""
        result = SCP().solve(self.problem, start)
        found = self.problem.at(result.theta)
        ceiling = self.best.objective - self.tol / 10 if is_neutral(self.best) else np.inf
        if is_better := is_neutral(found) and found.objective < ceiling:
            self.result = result
            self._take(found)
        return is_better

    def _relax(self, max_iter: int) -> None:
        """Take the relaxation's bound."""
        problem, point = self.problem, self.best
        theta, multipliers = point.theta, self._multipliers
        if point.objective > problem.constant_objective:
            theta, multipliers = problem.constant(), 0 * multipliers
        loosened = loosen(problem, self._margin).constraints.choose(self._ids)
        saddle = minimise(Saddle(problem, theta, Duals(loosened, multipliers, LEAST_SMOOTHING)))
        is_exact = is_neutral(point) and point.objective - saddle.objective <= self.tol / 100
        saddle = saddle if is_exact or max_iter <= 0 else maximise(saddle, max_iter)
        proven, multipliers = prove(saddle), saddle.duals.multipliers
        is_small = problem.rows.count * len(problem.classes) <= MAX_NUMBERS
        rows: Any = proven.dual_point() if is_small else (None, None)
        self.proof = DualPoint(self._ids, self._margin, point.theta, multipliers, *rows)
        self.bound = proven.bound - ROUNDING * (1 + float(multipliers.sum()))
        self.relaxed_theta = saddle.theta
        self._saddles[self._ids.tobytes()] = saddle.theta, multipliers

    def _trees(self, budget: float) -> Iterator[None]:
        """One tree for each best point, since a better point makes every box smaller."""
        point = None
        while point is not self.best and self.n_rounds < budget:
            point = self.best
            # A penalty may be so weak, or a cell so far, that rounding outweighs every curvature.
            with suppress(np.linalg.LinAlgError):
                yield from self._grow(budget)

    def _grow(self, budget: float) -> Iterator[None]:
        """Rounds of one tree, until it is done, a better point turns up or the budget is spent."""
        ids = self._ids[self._multipliers > 0] if self._is_regression else self._ids
        relaxed = self._saddles.get(ids.tobytes())
        with np.errstate(all="ignore"):
            tree = Tree(self._form(), self.best, self._goal, ids, relaxed)
        self._note(tree)
        may_branch = budget >= _ROUNDS_TO_BRANCH * self.problem.n_params
        for rounds, limit, is_branching in (
            (tree.tighten(), budget, False),
            (tree.branch(), _SHARE_TO_CLOSE * budget if may_branch else 0, True),
            (tree.lower_level(may_branch), budget, False),
        ):
            mean, count = None, 0
            while self.n_rounds < limit:
                with np.errstate(all="ignore"):
                    if (latest := next(rounds, None)) is None:
                        break
                mean, count, self.n_rounds = latest, count + 1, self.n_rounds + 1
                self._note(tree)
                yield
                # What keeps a gap open may be a better point. Look ever more rarely.
                if is_branching and isqrt(count) ** 2 == count and self._improve_from(mean):
                    return
            if mean is not None and self.bound < self._goal and self._improve_from(mean):
                return

    def _form(self) -> Separable:
        if not self._is_regression:
            return SeparableLogistic(loosen(self.problem, self._margin), self._ids)
        if self.problem.target_noise is not None:
            return WithFixedNoise(self.problem, self._margin)
        return WithResidualNoise(self.problem, self._margin, self.best)

    def _note(self, tree: Tree) -> None:
        if tree.bound > min(self.bound, self._goal - ROUNDING):
            first = self._ids, self._margin, self.best.theta, tree.form.level(self.best.objective)
            self.proof = BoxProof(*first, tree.form.columns, tree.opening, copy(tree.steps))
            self.bound = tree.bound
