"""Read a proof, check both its bound and its point, and say what has been shown."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from flint import ctx

from neutralcvx.checker._balls import Refuted, ceiling, require
from neutralcvx.checker._classifier import Classifier
from neutralcvx.checker._regression import Regression
from neutralcvx.checker._rows import Rows

FORMAT = 1
_MODELS: dict[str, Any] = {"logistic": Classifier, "regression": Regression}
_BITS = 128
_SAME = (
    1e-9  # how far the point's objective may be from the stated one, and a ratio beyond its bound
)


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
        lines = [
            self.problem,
            f"Proved: no such model has an objective below {self.lower_bound!r}.",
        ]
        if self.objective is not None:
            how = f" to within {self.miss:.1e}" if self.miss else ""
            lines += [
                f"Its own model meets every constraint{how}, at {self.objective!r} or less.",
                f"The gap is {self.objective - self.lower_bound:.3g}.",
            ]
        return "\n".join(lines)


def check_proof(
    proof: str | Path, rows: str | Path, *, progress: Callable[[str], Any] = lambda stage: None
) -> Verdict:
    """Check a file of `save_proof` against a CSV file of the rows.

    docs/global-solver.md describes both files.

    Parameters
    ----------
    proof, rows : paths
    progress : callable, optional
        Called with a few words before each part.

    Raises
    ------
    Refuted
        If the proof does not prove its claim on these rows.
    ValueError
        If either file cannot be read as what it should be.
    """
    statement, arrays = _read(proof)
    n_rows, n_inputs, n_viewpoints = statement["shape"]
    with ctx.workprec(_BITS):
        table = Rows(rows, n_inputs, n_viewpoints)
        require(len(table.y) == n_rows, f"It is about {n_rows:,} rows, not {len(table.y):,}.")
        try:
            others = table.differing(statement["checksums"])
            require(not others, f"It is about other rows: they differ in {', '.join(others[:5])}.")
            problem = _MODELS[statement["model"]](table, statement, arrays)
            return _verdict(problem, statement, progress)
        except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
            raise Refuted(f"Its parts do not fit together: {error!r}.") from error


def _read(path: str | Path) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        with np.load(path) as file:
            arrays = dict(file)
        statement = json.loads(arrays.pop("statement").item())
        version, _ = statement["format"], statement["shape"]
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a proof file, or is damaged.") from error
    if version != FORMAT:
        raise ValueError(f"{path} has the format {version}, and this release reads {FORMAT}.")
    for name, array in arrays.items():
        require(name == "indicators" or np.isfinite(array), f"Its {name} are not all finite.")
    return statement, arrays


def _verdict(problem: Any, statement: dict[str, Any], progress: Callable[[str], Any]) -> Verdict:
    point: tuple[float, ...] = ()
    if (stated := statement["objective"]) is not None:
        progress("its point")
        objective, miss = problem.at_point()
        fault = (
            f"Its point has the objective {float(objective):.10g} on these rows, not {stated:.10g}."
        )
        require(abs(objective - stated) < _SAME, fault)
        require(miss < _SAME, f"Its point misses a constraint by {miss:.2g}.")
        point = float(ceiling(objective)), max(float(miss), 0.0)
    least, claim = np.inf, statement["lower_bound"]
    progress("its bound")
    for number, bound in enumerate(problem.bounds(statement), 1):
        require(bound >= claim, f"It proves only {bound:.10g}, where it claims {claim:.10g}.")
        least = min(least, bound)
        progress(f"its bound, step {number:,}")
    return Verdict("\n".join(problem.describe()), float(least), *point)
