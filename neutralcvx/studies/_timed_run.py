"""One run of one solver, with its clocks and counts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import process_time
from typing import Any, Self

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.constraints import TOLERANCE
from neutralcvx.problems import Problem, counting
from neutralcvx.solvers import Iteration, Result, Status


@dataclass
class TimedRun:
    """A run's row of the table, its rows of the history, and its result unless it failed."""

    row: dict[str, Any] = field(default_factory=dict)
    steps: list[dict[str, Any]] = field(default_factory=list)
    result: Result | None = None

    @classmethod
    def of(
        cls,
        solver: Any,
        problem: Problem,
        start: Callable[[], Array | None],
        time_limit: float,
        progress: Callable[[Iteration], None],
    ) -> Self:
        """Run the solver for `time_limit` CPU seconds. Neither `start` nor `progress` is timed."""
        run, began = cls(), 0.0

        def watch(iteration: Iteration, _: Array) -> bool:
            nonlocal began
            paused = process_time()
            run.steps.append(iteration._asdict() | {"cpu_seconds": paused - began})
            progress(iteration)
            began += process_time() - paused
            return run.steps[-1]["cpu_seconds"] > time_limit

        try:
            theta = start()
            with counting() as tally:
                began = process_time()
                result = solver.solve(problem, theta, watch)
                run.row["cpu_seconds"] = process_time() - began
            run.row |= _summarise(result)
            run.row |= {"evaluations": len(tally.evaluations), "hessians": len(tally.hessians)}
            run.result = result
            if run.row["cpu_seconds"] > time_limit:
                run.row |= {"status": "time_limit", "message": _overrun(result, time_limit)}
        except Exception as error:  # one run's failure is a finding, not the study's end
            run.row = {"status": "error", "message": describe_error(error)}
        return run

    @property
    def has_finished(self) -> bool:
        """Whether it neither failed nor ran out of time."""
        return self.row["status"] not in ("error", "time_limit")

    @property
    def neutral_objective(self) -> float:
        """The objective, without what the allowed violation has gained; infinite if not neutral."""
        if self.result is None or not self.result.violation <= TOLERANCE:
            return np.inf
        gain = self.result.violation * sum(getattr(self.result, "multipliers", {}).values())
        return self.result.objective + gain

    def cpu_to_reach(self, best: float, accuracy: float) -> float:
        """The CPU time of the first neutral iterate within `accuracy` of `best`, or NaN."""
        ceiling, allowed = best + accuracy * max(abs(best), 1), max(accuracy, TOLERANCE)
        for step in self.steps + [self.row] * (self.result is not None):
            if step["objective"] <= ceiling and step["violation"] <= allowed:
                return step["cpu_seconds"]
        return np.nan


def describe_error(error: Exception) -> str:
    """An exception as a table's message."""
    return f"{type(error).__name__}: {error}"


def _overrun(result: Result, time_limit: float) -> str:
    limit = f"the time limit of {time_limit:g} CPU seconds"
    if result.status == Status.INTERRUPTED:
        found = (
            "the best neutral point so far" if result.violation <= TOLERANCE else "no neutral point"
        )
        return f"Stopped at {limit}, with {found}."
    return f"Ended after {limit}, as {result.status}. {result.message}"


def _summarise(result: Result) -> dict[str, Any]:
    return {
        "status": str(result.status),
        "objective": result.objective,
        "achieved_eta": result.eta,
        "violation": result.violation,
        "iterations": result.n_iter,
        "seconds": result.seconds,
        "repaired": result.repaired,
        "message": result.message,
        "kkt_residual": getattr(result, "kkt_residual", np.nan),
    }
