"""Shor's r-algorithm on an exact penalty, the paper's solver."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx._validation import check_count, check_number
from neutralcvx.constraints import ACCEPTED_VIOLATION
from neutralcvx.problems import Problem
from neutralcvx.solvers._base import Record, Solver, check_square_matrix
from neutralcvx.solvers._result import Status, Stop

_MAX_PENALTY = 1e7
_MAX_STEPS = 300  # in one line search
_PATIENCE = 20


class Probe(NamedTuple):
    """A nonsmooth function at one x; `extra` is for the caller."""

    x: Array
    value: float
    subgradient: Array
    extra: Any = None


def r_algorithm(
    function: Callable[[Array], Probe],
    start: Array,
    *,
    dilation: float = 3.0,
    step: float = 1.0,
    tol: float = 1e-9,
) -> Iterator[tuple[Probe, float]]:
    """Minimise a nonsmooth function by dilating space along differences of subgradients.

    With a matrix B, at first the identity, and the subgradient s, each iteration

    1. steps by h along −p, where p = B·unit(Bᵀs), until the subgradient s′ has pᵀs′ ≤ 0;
    2. sets B ← B + (1/α − 1)(Bξ)ξᵀ, where ξ = unit(Bᵀ(s′ − s)) and α is the `dilation`.

    h grows when a line search is long and shrinks when one step was enough. The method is not
    monotone, so each iteration yields the best point so far, with the first-order change of the
    function along its own step. It ends when that has been at most `tol` for 20 iterations.
    """
    here = best = function(start)
    metric, quiet = np.eye(len(start)), 0
    while quiet < _PATIENCE:
        dilated = metric.T @ here.subgradient
        slope = np.linalg.norm(dilated)
        if not slope > 1e-150:
            return
        direction = metric @ (dilated / slope)
        ahead, travelled = here, 0.0
        for n_steps in range(1, _MAX_STEPS + 1):
            ahead = function(ahead.x - step * direction)
            travelled += step
            if ahead.value < best.value:
                best = ahead
            if n_steps % 3 == 0:
                step *= 1.1
            if not direction @ ahead.subgradient > 0:
                break
        if n_steps == 1:
            step *= 0.95
        turn = metric.T @ ahead.subgradient - dilated
        if (size := np.linalg.norm(turn)) > 1e-150:
            metric += np.outer((1 / dilation - 1) * (metric @ turn) / size, turn / size)
        here, quiet = ahead, quiet + 1 if travelled * slope <= tol else 0
        yield best, travelled * slope


class Shor(Solver):
    """Shor's r-algorithm with adaptive steps, from the unconstrained fit as in the paper.

    It minimises objective + ρ · max(0, largest constraint), and raises ρ until that minimum is
    neutral. The paper gives neither parameters nor a way to treat the constraint.

    Parameters
    ----------
    dilation : float
        α, usually between 2 and 4.
    penalty : float
        The first penalty weight ρ. It is low on purpose: a ρ far above the multipliers makes the
        curved boundary a sharp ravine, along which the method needs several times the iterations.
    penalty_growth : float
    tol : float
        Converged once 20 iterations in a row change the function by less than this.
    max_iter : int
    """

    def __init__(
        self,
        *,
        dilation: float = 3.0,
        penalty: float = 0.125,
        penalty_growth: float = 2.0,
        tol: float = 1e-9,
        max_iter: int = 20_000,
    ) -> None:
        self.dilation = dilation
        self.penalty = penalty
        self.penalty_growth = penalty_growth
        self.tol = tol
        self.max_iter = max_iter

    def check(self, problem: Problem) -> None:
        """Raise an `InputError` if an option is wrong or the problem is beyond this solver."""
        super().check(problem)
        for name, low in (("dilation", 1), ("penalty", 0), ("penalty_growth", 1), ("tol", 0)):
            check_number(name, getattr(self, name), low=low, ends="()")
        check_count("max_iter", self.max_iter)
        check_square_matrix(self, problem)

    def default_start(self, problem: Problem) -> Array:
        """The unconstrained fit."""
        return problem.unconstrained_fit()

    def minimize(self, problem: Problem, start: Array, record: Record) -> Stop:
        """Search from `start`, and call `record(point)` after each iteration."""
        penalty, remaining, theta = self.penalty, self.max_iter, start

        def penalised(x: Array) -> Probe:
            point = problem.at(x)
            worst = point.working_set(1)
            excess = point.constraints(worst)[0]
            if excess <= 0:
                return Probe(x, point.objective, point.gradient, point)
            subgradient = point.gradient + penalty * point.jacobian(worst)[0]
            return Probe(x, point.objective + penalty * excess, subgradient, point)

        while True:
            search = r_algorithm(penalised, theta, dilation=self.dilation, step=0.25, tol=self.tol)
            settled = 0
            for best, movement in islice(search, remaining):
                record(best.extra)
                theta, remaining = best.x, remaining - 1
                # Once steps gain far less than is paid for the violation, ρ is too low.
                paid = best.value - best.extra.objective
                settled = settled + 1 if best.extra.violation > 1e-4 and movement < paid / 50 else 0
                if settled == 5:
                    break
            if remaining == 0:
                status = Status.ITERATION_LIMIT
            elif problem.at(theta).violation <= ACCEPTED_VIOLATION:
                status = Status.CONVERGED
            elif penalty > _MAX_PENALTY:
                status = Status.STALLED
            else:
                penalty *= self.penalty_growth
                continue
            return Stop(theta, status, details={"penalty": penalty})
