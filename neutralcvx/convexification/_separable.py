"""The form of problem that the global search works on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.convexification._curves import Curve
from neutralcvx.convexification._parabolas import Boxes, Parabolas
from neutralcvx.convexification._quadratic import ROUNDING, Forms, Quadratic
from neutralcvx.problems import Point
from neutralcvx.solvers import fit_multipliers


@dataclass(frozen=True, eq=False)
class Lagrangian:
    """objective(θ) + Σ_i weight_i h_i(z_i) − λᵀ limits, with z = Aθ and the costs c = λᵀa.

    Attributes
    ----------
    ids : array of shape (m,)
        The problem's constraints that it has.
    rows : array of shape (n,)
        The rows' numbers, in rising order. A row has the same form in every Lagrangian.
    forms, curve, objective
    weight, a, limits : arrays of shape (n,), (m, n) and (m,)
    ellipsoid : Quadratic or None
        One more constraint, that this is at most 0. It has a last row of zeros in `a`.
    """

    ids: Array
    rows: Array
    forms: Forms
    curve: type[Curve]
    objective: Quadratic
    weight: Array
    a: Array
    limits: Array
    ellipsoid: Quadratic | None = None

    def boxes(self, multipliers: Array, ends: Array) -> Boxes:
        """The rows' curves at these multipliers."""
        return Boxes(self.curve, multipliers @ self.a, ends)

    def constants(self, multipliers: Array) -> tuple[float, Array]:
        """The part that does not depend on θ, and its gradient in λ."""
        return -float(multipliers @ self.limits), -self.limits

    def rest(self, multipliers: Array) -> Quadratic:
        """All but the sum over the rows."""
        rest = (
            self.objective.plus(self.ellipsoid, multipliers[-1])
            if self.ellipsoid
            else self.objective
        )
        return Quadratic(
            rest.constant + self.constants(multipliers)[0], rest.gradient, rest.hessian
        )

    def with_parabolas(self, multipliers: Array, offset: Array, parabolas: Parabolas) -> Quadratic:
        """The Lagrangian with each h replaced by offset + p."""
        slope, kappa = self.weight * parabolas
        rows = Quadratic(
            float(self.weight @ offset), slope @ self.forms.matrix, self.forms.gram(kappa)
        )
        return self.rest(multipliers).plus(rows)

    def underestimator(self, multipliers: Array, ends: Array, parabolas: Parabolas) -> Quadratic:
        """A quadratic that is at most the objective at every neutral θ within the boxes."""
        boxes = self.boxes(multipliers, ends)
        offset, _ = boxes.lowest(parabolas)
        total = self.with_parabolas(multipliers, offset, parabolas)
        # Rounding in these sums, and in factorising the Hessian, is less than error · (1 + ‖θ‖²).
        sizes = self.weight * (boxes.size + np.abs(parabolas).sum(axis=0))
        error = sizes @ self.forms.norms + self.weight @ np.abs(offset) + np.abs(multipliers).sum()
        lowering = ROUNDING * np.diag(2 * error + np.abs(self.rest(multipliers).hessian.diagonal()))
        return Quadratic(
            total.constant - ROUNDING * error, total.gradient, total.hessian - lowering
        )

    def stationary_multipliers(self, theta: Array) -> Array:
        """The λ that comes nearest to making θ a KKT point."""
        zero, matrix = np.zeros(len(self.a)), self.forms.matrix
        at = self.curve(zero @ self.a, matrix @ theta)
        values = self.a @ (self.weight * at.term) + self.constants(zero)[1]
        normals = (self.a * (self.weight * at.term_slope)) @ matrix
        if self.ellipsoid:
            values[-1], normals[-1] = self.ellipsoid.mean(theta), self.ellipsoid.slope(theta)
        gradient = self.objective.slope(theta) + (self.weight * at.slope) @ matrix
        return fit_multipliers(gradient, normals, np.where(values > -1e-5, -1e-7, -1.0))[0]


class Separable(ABC):
    """A problem, restated in parameters of its own so that its Lagrangians are sums over rows.

    Attributes
    ----------
    columns : array
        The inputs that it keeps. With the constant, they span those that it leaves out.
    """

    columns: Array

    @abstractmethod
    def lagrangian(self, ids: Array) -> Lagrangian:
        """The Lagrangian with these of the problem's constraints."""

    @abstractmethod
    def opening(self, level: float) -> tuple[Quadratic, dict[str, Array]]:
        """A first quadratic that is at most `level` wherever the objective is, and its proof."""

    @abstractmethod
    def parameters(self, point: Point) -> Array:
        """Its own parameters at a point of the problem."""

    @abstractmethod
    def theta(self, parameters: Array) -> Array:
        """The problem's θ."""

    def level(self, objective: float) -> float:
        """The most that its own objective can be, where the problem's is at most `objective`."""
        return objective

    def bound(self, level: float) -> float:
        """The inverse of `level`."""
        return level

    @abstractmethod
    def needed(self, ids: Array, parameters: Array) -> Array:
        """The constraints that a Lagrangian should have near some parameters, beside `ids`."""


def independent_columns(matrix: Array, has_far_cells: bool = False) -> Array:
    """Columns that span the others up to rounding, and of those that would do, the earliest."""
    triangle = np.asarray(np.linalg.qr(matrix, mode="r"))
    basis, kept = np.empty((len(triangle), 0)), []
    for number, column in enumerate(triangle.T):
        rest = column - basis @ (column @ basis)
        rest -= basis @ (rest @ basis)
        if (length := np.linalg.norm(rest)) > 1e-12 * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / length])
            kept.append(number)
    if has_far_cells and len(kept) < matrix.shape[1]:
        raise np.linalg.LinAlgError("Beside a far cell, real differences look like rounding.")
    return np.array(kept, dtype=int)
