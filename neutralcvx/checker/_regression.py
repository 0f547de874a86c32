"""Linear regression under bounds on its densities' ratios, rebuilt from the rows."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from flint import arb

from neutralcvx.checker._balls import (
    Balls,
    Ellipsoid,
    Forms,
    Quadratic,
    balls,
    floor,
    require,
    solve,
    spanning,
)
from neutralcvx.checker._curves import GAUSSIAN
from neutralcvx.checker._rows import Rows
from neutralcvx.checker._tree import Arrays, Block, Lagrangians, leaves


class Regression(Lagrangians):
    """Minimise (mean((y − ŷ)²) + α ‖w‖² / N) / (2 var(y)), subject to ratio(ŷ_j, v) ≤ bound.

    The parameters are u = w / σ, and s = 1 / σ unless σ is fixed. Each constraint has a block of
    its own, with the forms (x_i − x_j)ᵀu.
    """

    curve = GAUSSIAN

    def __init__(self, rows: Rows, statement: dict[str, Any], proof: Arrays) -> None:
        self._rows, self._proof, weight = rows, proof, rows.weight
        self._alpha, self._noise = statement["alpha"], statement["target_noise"]
        require(
            self._alpha >= 0 and (self._noise is None or self._noise > 0),
            "α or the noise is out of range.",
        )
        self._ridge, y = self._alpha / rows.total, balls(rows.y)
        self._y = y - weight @ y
        self._variance = weight @ (self._y * self._y)
        self._X = balls(rows.X if self._alpha else spanning(rows.X, proof["columns"]))
        n_inputs = self._X.shape[1]
        self._width, joined = (
            n_inputs + (self._noise is None),
            np.c_[weight @ self._X - self._X, self._y],
        )
        # The matrix of mean((s y − X u)²) in (u, s), for centred X and y.
        moments = Forms(joined, np.arange(n_inputs + 1), n_inputs + 1).gram(weight)
        if self._noise is None:
            self._ellipsoid = Quadratic(arb(-1), 0 * moments[0], 2 * moments)
            self._objective = self._restated(moments)
        else:
            sigma = arb(self._noise)
            hessian = moments[:-1, :-1] + balls(np.eye(self._width)) * self._ridge
            whole = Quadratic(
                moments[-1, -1] / 2, moments[-1, :-1] * sigma, hessian * (sigma * sigma)
            )
            self._objective = whole * (1 / self._variance)
        self._relative = lru_cache(64)(self._relative_membership)

    def _restated(self, moments: Balls) -> Quadratic:
        """P = eᵀp + (‖p‖² − (eᵀp)²) / (2n) − r s, for p = (1, √ridge u) and a unit vector e.

        The objective V is ‖p‖² / (2 var s²). Let r = √(2 var U). Where V ≤ U, the squared error is
        at least its minimum with a fraction of the penalty, less that fraction of r². With that E,
        ‖p‖ is at most n = r / √E, and so P ≤ ‖p‖ − r s ≤ 1 − √(U / V).
        """
        (*around, reference), (fraction,) = self._proof["around"], self._proof["fraction"].tolist()
        require(len(around) + 1 == self._width and fraction >= 0, "Its around is malformed.")
        self._reference = arb(reference)
        u, root = balls([*around, 0]), (2 * self._variance * self._reference).sqrt()
        ridge = balls(np.diag(np.arange(self._width) < self._width - 1)) * self._ridge
        inverse = solve(moments + ridge * fraction, balls(np.eye(self._width)))
        least_error = 1 / inverse[-1, -1] - fraction * root * root
        longest, length = root / least_error.sqrt(), (1 + self._ridge * (u @ u)).sqrt()
        along, slope = 1 / length, u * (self._ridge / length)
        gradient = slope * (1 - along / longest)
        gradient[-1] = -root
        constant = along + (1 - along * along) / (2 * longest)
        return Quadratic(constant, gradient, (ridge - np.outer(slope, slope)) / longest)

    def _coefficients(self, number: int) -> Balls:
        """The a with which a constraint is mean(a_i K((ŷ_i − ŷ_j) / σ)) ≤ 0."""
        rows, (curve, j) = self._rows, divmod(int(number), len(self._y))
        column, is_continuous, bound = self._proof["curves"][curve].tolist()
        centre = rows.V[j, int(column)] if is_continuous else np.nan
        return self._relative(int(column), centre, rows.stratum[j], bound)

    def _relative_membership(
        self, column: int, centre: float, stratum: float, bound: float
    ) -> Balls:
        g, weight = self._rows.membership(column, centre), self._rows.weight
        within = balls(self._rows.stratum == stratum)
        within /= weight @ within
        share = weight @ (within * g)
        return within * ((g / share if share > 0 else 1) - arb(bound))

    def describe(self) -> str:
        """The problem in words."""
        noise = "the residual noise" if self._noise is None else f"a noise of {self._noise:g}"
        lines = [
            f"Linear regression with α = {self._alpha:g} and {noise} on {self._rows}, subject to"
        ]
        within = " within its stratum" * bool(np.ptp(self._rows.stratum))
        for column, is_continuous, bound in self._proof["curves"]:
            value = f"its own v{column:.0f}" if is_continuous else f"group v{column:.0f}"
            lines.append(f"  ratio(every row's prediction, {value}){within} ≤ {bound:.9g}")
        return "\n".join(lines)

    def at_point(self) -> tuple[Balls, Iterator[Balls]]:
        """The objective of the proof's point, and each constraint's excess there."""
        coef, weight = balls(self._proof["coef"]), self._rows.weight
        prediction = balls(self._rows.X) @ coef
        residual = prediction - weight @ prediction - self._y
        error = weight @ (residual * residual)
        t = prediction / (error.sqrt() if self._noise is None else self._noise)
        objective = (error + self._ridge * (coef @ coef)) / (2 * self._variance)
        return objective, self._excesses(t)

    def _excesses(self, t: Balls) -> Iterator[Balls]:
        for j in range(len(t)):
            near = self._rows.weight * np.exp((t - t[j]) * (t - t[j]) / -2)
            near /= near.sum()
            for number in range(j, len(t) * len(self._proof["curves"]), len(t)):
                yield near @ self._coefficients(number)

    def bounds(self, statement: dict[str, Any]) -> Iterator[float]:
        """Lower bounds, of which the least holds everywhere."""
        if self._noise is not None:
            yield from leaves(self, self._proof, statement["level"])
            return
        for bound in leaves(self, self._proof, min(statement["level"], 0.0)):
            is_leaf = bound < np.inf
            yield float(floor(self._reference / (1 - arb(bound)) ** 2)) if is_leaf else bound

    def opening(self, level: float) -> Ellipsoid:
        if self._noise is not None:
            return Ellipsoid(self._objective, level)
        (multiplier,) = self._proof["first_multiplier"]
        require(multiplier >= 0, "A multiplier or a share is out of range.")
        return Ellipsoid(self._objective + self._ellipsoid * arb(multiplier), level)

    def block(self, key: int) -> Block:
        n_rows, n_inputs = self._X.shape
        forms = Forms(self._X - self._X[key % n_rows], np.arange(n_inputs), self._width)
        return Block(key * n_rows + np.arange(n_rows), forms, self._rows.weight)

    def terms(self, ids: Any, multipliers: Balls) -> tuple[Quadratic, dict[int, Balls]]:
        total = self._objective
        if self._noise is None:
            *multipliers, last = multipliers
            total += self._ellipsoid * last
        return total, {
            int(k): self._coefficients(k) * one for k, one in zip(ids, multipliers, strict=True)
        }
