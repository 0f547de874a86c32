"""Linear regression, as a sum over pairs of rows.

In the parameters u = θ / σ, the constraint at row j is Σ_i weight_i a_ij K((x_i − x_j)ᵀu) ≤ 0, with
K(z) = exp(−z² / 2). With a fixed noise σ the objective is a quadratic in u. Otherwise s = 1 / σ is
one more parameter, ‖s y − X u‖² ≤ 1 ties it to u, and the objective is ‖(1, √α u)‖² / (2 s²).
"""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize_scalar

from neutralcvx._typing import Array
from neutralcvx.convexification._curves import GaussianCurve
from neutralcvx.convexification._quadratic import ROUNDING, Forms, Quadratic
from neutralcvx.convexification._separable import Lagrangian, Separable, independent_columns
from neutralcvx.problems import GaussianProblem, Point

_MAX_CONSTRAINTS = 16
_MAX_PAIRS = 200_000


class SeparableRegression(Separable):
    """What does not depend on the kind of noise. Row i of constraint c has the number c N + i."""

    objective: Quadratic
    ellipsoid: Quadratic | None = None

    def __init__(self, problem: GaussianProblem, margin: float) -> None:
        self.problem, self._margin, model = problem, margin, problem.model
        X = model.inputs(np.arange(problem.rows.count))
        X = np.asarray(X - model.weight @ X)
        self.columns = np.arange(X.shape[1])
        if not problem.alpha:
            has_far_cells = problem.rows.scaling.far is not None
            self.columns = independent_columns(np.c_[np.ones(len(X)), X], has_far_cells)[1:] - 1
        if not len(self.columns):
            raise np.linalg.LinAlgError("Every input is constant.")
        self._all, self._X, self._ridge = X, X[:, self.columns], problem.ridge[self.columns]
        joined = np.c_[-self._X, model.target]
        self._moments = (joined.T * model.weight) @ joined  # ‖s y − X u‖² in (u, s)

    def lagrangian(self, ids: Array) -> Lagrangian:
        (n_rows, width), constraints = self._X.shape, self.problem.constraints
        pairs = np.zeros((len(ids), n_rows, len(self.objective.gradient)))
        pairs[..., :width] = self._X - self._X[ids % n_rows, None]
        a = block_diag(*constraints.coefficients(ids, self._margin))
        a = np.pad(a, ((0, bool(self.ellipsoid)), (0, 0)))
        return Lagrangian(
            ids,
            np.ravel(n_rows * ids[:, None] + np.arange(n_rows)),
            Forms(pairs.reshape(-1, pairs.shape[2])),
            GaussianCurve,
            self.objective,
            np.tile(constraints.weight, len(ids)),
            a,
            np.zeros(len(a)),
            self.ellipsoid,
        )

    def needed(self, ids: Array, parameters: Array) -> Array:
        """With the worst constraint at those parameters, if that is broken and there is room."""
        constraints = self.problem.constraints
        positions = self._X @ parameters[: self._X.shape[1]]
        excess = np.ravel(constraints.ratios(positions) - 1 - constraints.etas)
        has_room = len(ids) < min(_MAX_CONSTRAINTS, _MAX_PAIRS // len(positions))
        is_needed = len(ids) == 0 or (has_room and excess.max() > self._margin)
        return np.union1d(ids, excess.argmax()) if is_needed else ids

    def _slopes(self, point: Any) -> Array:
        """The u at a point."""
        theta = point.theta
        if len(self.columns) < len(theta):
            theta = np.linalg.lstsq(self._X, self._all @ theta)[0]
        return theta * self.problem.model.unit / point.noise

    def theta(self, parameters: Array) -> Array:
        slopes = parameters[: len(self.columns)] * self._noise(parameters)
        return np.bincount(self.columns, slopes, self.problem.n_params)

    @abstractmethod
    def _noise(self, parameters: Array) -> float:
        """σ, in deviations of y."""


class WithFixedNoise(SeparableRegression):
    """The parameters are u."""

    def __init__(self, problem: Any, margin: float) -> None:
        super().__init__(problem, margin)
        self._sigma = sigma = problem.target_noise / problem.model.unit
        moments = self._moments
        hessian = sigma**2 * (moments[:-1, :-1] + np.diag(self._ridge))
        self.objective = Quadratic(
            moments[-1, -1] / 2 - ROUNDING, sigma * moments[-1, :-1], hessian
        )

    def opening(self, level: float) -> tuple[Quadratic, dict[str, Array]]:
        return self.objective, {}

    def parameters(self, point: Point) -> Array:
        return self._slopes(point)

    def _noise(self, parameters: Array) -> float:
        return self._sigma


class WithResidualNoise(SeparableRegression):
    """The parameters are (u, s), and the objective is restated around a point with the objective U.

    Let p = (1, √α u), with the direction e at that point, and let n bound ‖p‖. Then

        P = eᵀp + (‖p‖² − (eᵀp)²) / (2 n) − √(2U) s  ≤  ‖p‖ − √(2U) s

    is a convex quadratic, and wherever the objective is at most V ≤ U, P ≤ 1 − √(U / V).
    """

    ellipsoid: Quadratic

    def __init__(self, problem: GaussianProblem, margin: float, point: Any) -> None:
        super().__init__(problem, margin)
        self._reference, self._around = point.objective, point
        width, moments = len(self.columns), self._moments
        lowered = moments - ROUNDING * np.diag(moments.diagonal())
        self.ellipsoid = Quadratic(-1 - ROUNDING, np.zeros(width + 1), 2 * lowered)
        self._fraction = max(np.geomspace(1e-6, 1, 13), key=self._least_error) * bool(problem.alpha)
        if not (least_error := self._least_error(self._fraction)) > 0:
            raise np.linalg.LinAlgError("A better point might have no residual at all.")
        longest = np.sqrt(2 * self._reference / least_error)
        u = self._slopes(point)
        pull = np.append(self._ridge * u, 0)
        length = np.sqrt(1 + pull[:-1] @ u)
        along, slope = 1 / length, pull / length  # eᵀp = along + slopeᵀ(u, s)
        gradient = slope * (1 - along / longest)
        gradient[-1] = -np.sqrt(2 * self._reference)
        hessian = (np.diag(np.append(self._ridge, 0)) - np.outer(slope, slope)) / longest
        self.objective = Quadratic(along + (1 - along**2) / (2 * longest), gradient, hessian)

    def _least_error(self, fraction: float) -> float:
        """A bound on a better point's squared error. Its penalty is at most twice its objective."""
        penalised = self._moments + fraction * np.diag(np.append(self._ridge, 0))
        try:
            return np.linalg.cholesky(penalised)[-1, -1] ** 2 - 2 * fraction * self._reference
        except np.linalg.LinAlgError:
            return -np.inf

    def opening(self, level: float) -> tuple[Quadratic, dict[str, Array]]:
        def with_ellipsoid(logarithm: float) -> Quadratic:
            return self.objective.plus(self.ellipsoid, np.exp(logarithm))

        best = minimize_scalar(lambda x: -with_ellipsoid(x).minimum, (-1, 0), tol=1e-8).x
        coef, _ = self.problem.coefficients(self._around.theta)
        around = np.append(coef[self.columns] / self._around.noise, self._reference)
        proof = {"first_multiplier": np.exp([best]), "fraction": np.array([self._fraction])}
        return with_ellipsoid(best), proof | {"around": around}

    def parameters(self, point: Any) -> Array:
        return np.append(self._slopes(point), self.problem.model.unit / point.noise)

    def _noise(self, parameters: Array) -> float:
        return 1 / max(parameters[-1], 1e-3)

    def level(self, objective: float) -> float:
        return 1 - np.sqrt(self._reference / max(objective, 1e-300))

    def bound(self, level: float) -> float:
        return self._reference / (1 - level) ** 2
