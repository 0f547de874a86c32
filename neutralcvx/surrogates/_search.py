"""A surrogate's models at the levels that a search asks for, measured against the true bounds."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from neutralcvx._newton import minimise
from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.exceptions import InputError
from neutralcvx.problems import loss_curvature
from neutralcvx.solvers import (
    SAME_OPTIMUM,
    Callback,
    Interrupted,
    Log,
    Result,
    Status,
    Stop,
    check_start,
)
from neutralcvx.surrogates._levels import Trial, best_trial, levels_to_try
from neutralcvx.surrogates._setting import Setting, check_problem

Evaluate: TypeAlias = Callable[[Array], Mapping[str, Any]]

_MAX_LEVELS = 500
_FLAT = 1e-4  # the spread of scores that a cone solver leaves in a constant model
_HOPELESS = 3.0  # times the constant model's objective


class LevelSearch:
    """One search among a surrogate's levels.

    Parameters
    ----------
    surrogate : Surrogate
    problem : LogisticProblem or GaussianProblem
    evaluate : callable, optional
        `Family.evaluate`, for the outputs that must meet the bounds; by default the problem's own.
    known : dict, optional
        The `details["levels"]` of a search on the same problem at another η.
    start, callback
        As in `Surrogate.solve`.
    """

    def __init__(
        self,
        surrogate: Any,
        problem: Any,
        *,
        evaluate: Evaluate | None = None,
        known: Mapping[float, Stop] | None = None,
        start: Array | None = None,
        callback: Callback | None = None,
    ) -> None:
        check_problem(problem)
        self._surrogate, self._problem, self._log = surrogate, problem, Log(callback)
        self._evaluate = evaluate or (lambda theta: {"": problem.at(theta)})
        self._stops, self._trials = dict(known or {}), list[Trial]()
        self._errors: list[Exception] = []
        first = problem.at(problem.constant() if start is None else check_start(problem, start))
        self._free = minimise(first, problem.at, loss_curvature, tol=1e-12).point
        self._constant = problem.at(problem.constant()).objective
        self._setting = Setting(problem, self._free.theta)

    def run(self) -> Result:
        """The neutral model of least objective, or else the model that is nearest to neutral."""
        levels = levels_to_try(self._trials, self._free.objective, _HOPELESS * self._constant)
        try:
            for level in [*self._stops]:
                self._try(level)
            for level in islice(levels, _MAX_LEVELS):
                if level not in self._stops:
                    self._try(level)
        except Interrupted:
            return self._conclude(Status.INTERRUPTED)
        if any(one.is_neutral for one in self._trials):
            return self._conclude()
        return self._conclude(Status.NO_NEUTRAL_POINT)

    def run_at(self, level: float) -> Result:
        """The model at one level."""
        self._stops = {}
        self._try(check_number("level", level, low=-np.inf, ends="()"))
        return self._conclude()

    def _try(self, level: float) -> None:
        if level not in self._stops:
            self._stops[level] = self._minimize(float(level))
        point, trial = self._problem.at((stop := self._stops[level]).theta), Trial(level)
        if stop.status != Status.NO_NEUTRAL_POINT:
            outputs = self._evaluate(stop.theta).values()
            excess = max(one.violation or -one.slack().min() for one in outputs)
            trial = Trial(level, point.objective, excess)
        self._trials.append(trial)
        self._log.record(point)

    def _minimize(self, level: float) -> Stop:
        """From the model at the nearest level, unless that is worse than the constant one."""
        useful = [one.level for one in self._trials if one.objective <= self._constant]
        nearest = min(useful, key=lambda other: abs(other - level), default=None)
        start = self._free.theta if nearest is None else self._stops[nearest].theta
        try:
            with np.errstate(invalid="ignore", divide="ignore"):
                return self._surrogate.minimize(self._setting.at(level), start)
        except (ValueError, ArithmeticError) as error:
            # Up to 0 an error is likely the level's fault, as in a root, and above it the code's.
            if level > 0 and not isinstance(error, InputError):
                raise
            self._errors.append(error)
            return Stop(start, Status.NO_NEUTRAL_POINT, details={"cause": str(error)})

    def _conclude(self, status: Status | None = None) -> Result:
        if len(self._errors) == len(self._trials) and status != Status.INTERRUPTED:
            raise self._errors[0]
        best = best_trial(self._trials)
        stop, has_model = self._stops[best.level], best.objective < np.inf
        point, outputs = self._problem.at(stop.theta), self._evaluate(stop.theta)
        eta = max(one.achieved_eta for one in outputs.values())
        is_flat = self._problem.step_length(stop.theta - self._problem.constant()) < _FLAT
        is_constant = is_flat or ("decisions" in outputs and outputs["decisions"].is_constant)
        status = status or Status(stop.status)
        if status == Status.CONVERGED and point.objective > self._constant + SAME_OPTIMUM:
            status = Status.WORSE_THAN_CONSTANT
        elif status == Status.CONVERGED and is_constant:
            status = Status.CONSTANT
        return Result(
            theta=np.array(stop.theta),
            status=status,
            objective=point.objective,
            eta=eta,
            violation=max(one.violation for one in outputs.values()),
            history=self._log.history,
            seconds=self._log.seconds,
            details=stop.details
            | {"level": best.level if has_model else np.nan, "levels": self._stops},
            explanation=self._explain(status, best, eta),
        )

    def _explain(self, status: Status, best: Trial, eta: float) -> str | None:
        levels = sorted(self._stops)
        tried = f"at level {levels[0]:g}"
        if len(levels) > 1:
            tried = f"at any of {len(levels)} levels from {levels[0]:g} to {levels[-1]:g}"
        optimum = f"The surrogate's optimum at level {best.level:g}"
        if status == Status.INTERRUPTED:
            return None
        if best.objective == np.inf:
            return f"No model was found that meets this surrogate {tried}."
        return {
            Status.CONVERGED: f"{optimum} achieves η = {eta:.4g}.",
            Status.CONSTANT: f"{optimum} gives every row the same prediction.",
            Status.WORSE_THAN_CONSTANT: f"{optimum} is worse than the constant model.",
            Status.NO_NEUTRAL_POINT: (
                f"This surrogate does not reach the bounds {tried}. It comes nearest at level "
                f"{best.level:g}, with η = {eta:.4g}."
            ),
        }.get(status, f"{optimum} was not reached: its solve ended as {status}.")
