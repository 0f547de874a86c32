"""A global solver."""

from copy import copy
from dataclasses import replace

from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.convexification._certificate import conclude, declined, obstacle_to
from neutralcvx.convexification._search import MAX_ITER, TOL, GlobalSearch
from neutralcvx.problems import Problem
from neutralcvx.solvers import SCP, Callback, Record, Result, Solver, Status, Stop


class BranchAndBound(Solver):
    """Find the global optimum and prove it, or say how far away it can be.

    It starts from SCP's local optimum, and searches as `certify` does. `details["certificate"]`
    of its result holds however the search ends: at the gap, at the limit, by the callback, which
    is called after every round, or by Ctrl-C. The status is that of the point as a local optimum,
    or "interrupted". A problem that `certify` declines gets SCP's answer, and that reason.

    An estimator that also bounds decisions or cuts has a result of its own, so ask it to `certify`.

    Parameters
    ----------
    gap : float
        The search ends when no neutral point can have an objective that is lower by more.
    max_rounds : float, optional
        As in `certify`. With `np.inf` it goes on until the gap is reached.
    """

    search_: GlobalSearch | None = None

    def __init__(self, *, gap: float = TOL, max_rounds: float | None = None) -> None:
        self.gap = gap
        self.max_rounds = max_rounds

    def check(self, problem: Problem) -> None:
        check_number("gap", self.gap)
        check_number("max_rounds", self.max_rounds or 0, ends="[]")

    def default_start(self, problem: Problem) -> Array:
        return SCP().solve(problem).theta

    def solve(
        self, problem: Problem, start: Array | None = None, callback: Callback | None = None
    ) -> Result:
        """Solve the problem, as `Solver.solve` does, and add the certificate."""
        run = copy(self)  # which keeps the search, so that the solver itself holds no rows
        result = Solver.solve(run, problem, start, callback)
        if (search := run.search_) is None:
            certificate = declined(obstacle_to(problem) or "The search for a bound did not begin.")
        else:
            # A proof has numbers for each row, and a result may be kept in a model.
            certificate = replace(conclude(problem.at(result.theta), search), proof=None)
        return replace(result, details=result.details | {"certificate": certificate})

    def minimize(self, problem: Problem, start: Array, record: Record) -> Stop:
        local = SCP().solve(problem, start)
        record(problem.at(local.theta))
        status = local.status
        if self.search_ is None and obstacle_to(problem) is None:
            self.search_ = search = GlobalSearch(problem, problem.at(local.theta), self.gap)
            try:
                for _ in search.rounds(MAX_ITER, self.max_rounds):
                    record(search.best)
                status = (search.result or local).status
            except KeyboardInterrupt:
                status = Status.INTERRUPTED
            local = search.result or local
        return Stop(local.theta, status, local.multipliers, local.details)
