"""Read a proof, check both its bound and its point, and say what has been shown."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flint import ctx

from neutralcvx.checker._balls import Refuted, ceiling, require
from neutralcvx.checker._classifier import Classifier
from neutralcvx.checker._file import read_proof
from neutralcvx.checker._regression import Regression
from neutralcvx.checker._rows import Rows

Progress = Callable[[str], Any]

_MODELS: dict[str, Any] = {"logistic": Classifier, "regression": Regression}
_BITS = 128
_SAME_OBJECTIVE = 1e-6  # the stated one is in floating point, and only the verified one is shown
_MOST_MISS = 1e-9


@dataclass(frozen=True)
class Verdict:
    """What a proof has shown.

    Attributes
    ----------
    problem : str
        The problem that it is about, in words.
    lower_bound : float
        No model that meets that problem's constraints has a lower objective.
    objective, miss : float or None
        The most that its point's objective can be, and by which that point can miss a constraint.
        None if it has no point.
    """

    problem: str
    lower_bound: float
    objective: float | None = None
    miss: float | None = None

    def __str__(self) -> str:
        lines = [self.problem, f"Proved: none has an objective below {self.lower_bound!r}."]
        if self.objective is not None:
            how = f" to within {self.miss:.1e}" if self.miss else ""
            lines += [
                f"Its own model meets every constraint{how}, at {self.objective!r} or less.",
                f"The gap is {self.objective - self.lower_bound:.3g}.",
            ]
        return "\n".join(lines)


def check_proof(
    proof: str | Path, rows: str | Path, *, progress: Progress = lambda stage: None
) -> Verdict:
    """Check a file of `save_proof` against a CSV file of the rows.

    docs/global-solver.md describes both files.

    Parameters
    ----------
    proof, rows : paths
    progress : callable, optional
        Called with a few words now and then.

    Raises
    ------
    Refuted
        If the proof does not prove its claim on these rows.
    ValueError
        If either file cannot be read as what it should be.
    """
    statement, arrays = read_proof(proof)
    with ctx.workprec(_BITS):
        table = Rows(rows, statement["shape"])
        try:
            others = table.differing(statement["checksums"])
            require(not others, f"It is about other rows: they differ in {', '.join(others[:5])}.")
            problem = _MODELS[statement["model"]](table, statement, arrays)
            point = () if statement["objective"] is None else _point(problem, statement, progress)
            return Verdict(problem.describe(), _bound(problem, statement, progress), *point)
        except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
            raise Refuted(f"Its parts do not fit together: {error!r}.") from error


def _point(problem: Any, statement: dict[str, Any], progress: Progress) -> tuple[float, float]:
    """The most that the objective of the proof's point can be, and its miss."""
    (objective, excesses), stated, miss = problem.at_point(), statement["objective"], 0.0
    fault = f"Its point has the objective {float(objective):.10g}, not {stated:.10g}."
    require(abs(objective - stated) < _SAME_OBJECTIVE, fault)
    for number, excess in enumerate(excesses, 1):
        progress(f"its point, constraint {number:,}")
        miss = max(miss, float(ceiling(excess)))
        require(miss < _MOST_MISS, f"Its point misses a constraint by {miss:.2g}.")
    return float(ceiling(objective)), miss


def _bound(problem: Any, statement: dict[str, Any], progress: Progress) -> float:
    least, claim = np.inf, statement["lower_bound"]
    progress("its bound")
    for number, bound in enumerate(problem.bounds(statement), 1):
        progress(f"its bound, step {number:,}")
        require(bound >= claim, f"It proves only {bound:.10g}, where it claims {claim:.10g}.")
        least = min(least, bound)
    return float(least)
