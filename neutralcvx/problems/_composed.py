"""A problem that is composed of rows, a model and constraints."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

from neutralcvx._rows import TrainingRows
from neutralcvx._typing import Array
from neutralcvx.constraints import TOLERANCE, largest
from neutralcvx.models import Links
from neutralcvx.problems._base import Point, Problem

_MAX_BINDING = 256


class ComposedProblem(Problem):
    """The three parts never change. Another problem shares some of them, and replaces others."""

    def __init__(self, rows: TrainingRows, model: Any, constraints: Any) -> None:
        self.rows, self.model, self.constraints = rows, model, constraints
        self.n_params = model.n_params

    @property
    def is_small(self) -> bool:
        """Whether an iteration costs little more than its CVXPY problem."""
        return self.rows.count * self.n_params <= 20_000

    @property
    def outputs(self) -> dict[str, Any]:
        """The problem of each output that is bounded, by its name."""
        return {"probabilities": self}

    def _recomposed(self, kind: type, **parts: Any) -> Any:
        """A problem of the given class that differs from this one in the given parts."""
        other: Any = object.__new__(kind)
        vars(other).update(vars(self), **parts)
        other.n_params = other.model.n_params
        return other

    @property
    def eta(self) -> float:
        """The bound."""
        return self.constraints.eta

    @eta.setter
    def eta(self, eta: float) -> None:
        self.constraints = replace(self.constraints, eta=self._checked_eta(eta))

    @abstractmethod
    def _point(self, theta: Array) -> "ComposedPoint":
        """A new point."""

    def at(self, theta: Array) -> Any:
        """Evaluate the problem at θ, of shape (n_params,)."""
        theta = np.array(theta, dtype=np.float64)
        if theta.shape != (self.n_params,):
            raise ValueError(
                f"theta must have shape ({self.n_params},); got {theta.shape}. "
                "problem.parameters(coef, intercept) makes it from a model's coefficients."
            )
        return self._point(theta)

    def cvxpy_loss(self, theta: cp.Expression) -> cp.Expression:
        """The objective as a CVXPY expression, with a term for each row."""
        return self._cvxpy_loss(theta, None)

    def cvxpy_objective(self, theta: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        links: list[cp.Constraint] = []
        return self._cvxpy_loss(theta, links), links

    def _cvxpy_loss(self, theta: cp.Expression, links: Links) -> cp.Expression:
        return super().cvxpy_loss(theta)


class ComposedPoint(Point):
    """A point that can name its constraints. It keeps the bounds that it was made with."""

    ratios: Any

    def __init__(self, problem: Any, theta: Array) -> None:
        super().__init__(problem, theta)
        self._model, self._constraints = problem.model, problem.constraints
        self._ridge = problem.ridge

    @abstractmethod
    def slack(self) -> Array:
        """How far each constraint's ratio lies inside its bound."""

    @abstractmethod
    def n_people(self, ids: Array) -> Array:
        """About how many rows each given constraint rests on."""

    @abstractmethod
    def describe(self, ids: Array) -> pd.DataFrame:
        """One row for each given constraint: where it applies, its ratio and its bound."""

    @property
    def achieved_eta(self) -> float:
        """The largest ratio, minus 1."""
        return max(float(self.ratios.max()) - 1, 0.0)

    @property
    def etas(self) -> dict[str, float]:
        """`achieved_eta` for each viewpoint, by its name."""
        found = self._constraints.largest_ratios(self.ratios)
        return {name: max(float(ratio) - 1, 0.0) for name, ratio in found.items()}

    @property
    def violation(self) -> float:
        """How far the worst ratio lies beyond its bound; 0 if none does."""
        return abs(min(float(self.slack().min()), 0.0))

    def binding(self) -> Array:
        """The ids of the constraints that are at their bound; at most 256."""
        return self._within(10 * TOLERANCE)

    def _within(self, distance: float) -> Array:
        slack = self.slack()
        ids = np.sort(largest(-slack, _MAX_BINDING))
        return ids[slack[ids] <= distance]
