"""Arrays of Arb's balls, and the linear algebra that a check needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from flint import arb, arb_mat, fmpq, fmpq_mat

Balls: TypeAlias = Any
"""A ball, or an array of them."""

Floats: TypeAlias = Any


class Refuted(Exception):
    """A proof does not prove its claim on these rows."""


def require(is_true: Any, fault: str) -> None:
    """Refuse the proof unless something is certain. A comparison of balls is true only then."""
    if not np.all(is_true):
        raise Refuted(fault)


def balls(numbers: Floats) -> Balls:
    """Exactly these numbers."""
    return np.frompyfunc(arb, 1, 1)(np.asarray(numbers, float))


def middle(values: Balls) -> Floats:
    """Numbers near the balls."""
    return np.asarray(values, object).astype(float)


def floor(values: Balls) -> Floats:
    """Numbers that are certain to lie below the balls."""
    lower = np.nextafter(middle(np.frompyfunc(arb.lower, 1, 1)(values)), -np.inf)
    require(~np.isnan(lower), "A number in it is undefined.")
    return lower


def ceiling(values: Balls) -> Floats:
    """Numbers that are certain to lie above the balls."""
    return -floor(-values)


larger: Any = np.frompyfunc(arb.max, 2, 1)
smaller: Any = np.frompyfunc(arb.min, 2, 1)


def as_array(matrix: arb_mat) -> Balls:
    """A matrix of Arb's as an array."""
    return np.array(matrix.tolist(), object)


def solve(matrix: Balls, right: Balls) -> Balls:
    """matrix⁻¹ right, for arrays of shape (d, d) and (d, m)."""
    try:
        return as_array(arb_mat(matrix.tolist()).solve(arb_mat(right.tolist())))
    except ZeroDivisionError:
        raise Refuted("A matrix in it is singular.") from None


class Forms:
    """The linear forms z = Aθ. Each row keeps only its `values` in the `columns` that it uses."""

    def __init__(self, values: Balls, columns: Any, width: int) -> None:
        self.values, self.columns, self.width = (
            values,
            np.broadcast_to(columns, values.shape),
            width,
        )

    @classmethod
    def with_constant(cls, X: Floats, exactly: Callable[[Floats], Any] = balls) -> "Forms":
        """A = (1, X). A column with no zero has its first cell taken off, which spans the same."""
        table = np.c_[np.ones(len(X)), X]
        origin = np.append(0, X[0] * (X != 0).all(axis=0))
        columns = np.argsort(table == 0, axis=1, kind="stable")[:, : (table != 0).sum(axis=1).max()]
        values = exactly(np.take_along_axis(table, columns, 1)) - exactly(origin)[columns]
        return cls(values, columns, table.shape[1])

    def times(self, theta: Balls) -> Balls:
        """Aθ."""
        return (self.values * theta[self.columns]).sum(axis=1)

    def sums(self, weights: Balls) -> Balls:
        """Aᵀ weights."""
        total = np.full(self.width, 0 * weights[0])
        np.add.at(total, self.columns, weights[:, None] * self.values)
        return total

    def gram(self, weights: Balls) -> Balls:
        """Aᵀ diag(weights) A."""
        half = np.full((self.width, self.width), 0 * weights[0])
        for p in range(self.values.shape[1]):
            products = (weights * self.values[:, p])[:, None] * self.values[:, p:]
            products[:, 0] /= 2
            np.add.at(half, (self.columns[:, p, None], self.columns[:, p:]), products)
        return half + half.T

    def squares(self, matrix: Balls) -> Balls:
        """The diagonal of A matrix Aᵀ, for a symmetric matrix."""
        total = 0
        for p in range(self.values.shape[1]):
            products = matrix[self.columns[:, p, None], self.columns[:, p:]] * self.values[:, p:]
            total += self.values[:, p] * (2 * products.sum(axis=1) - products[:, 0])
        return total


def spanning(X: Floats, columns: Any) -> Floats:
    """Those columns of X, if with the constant they span the rest, in exact rational arithmetic."""
    if not np.array_equal(columns, np.arange(X.shape[1])):
        rational = np.frompyfunc(lambda x: fmpq(*float(x).as_integer_ratio()), 1, 1)
        gram = Forms.with_constant(X, rational).gram(rational(np.ones(len(X))))
        kept = np.append(0, 1 + columns)
        ranks = [fmpq_mat(one.tolist()).rank() for one in (gram, gram[np.ix_(kept, kept)])]
        require(ranks[0] == ranks[1], "The columns that it keeps do not span the others exactly.")
    return X[:, columns]


@dataclass(frozen=True)
class Quadratic:
    """constant + gradientᵀθ + ½ θᵀ hessian θ."""

    constant: Balls
    gradient: Balls
    hessian: Balls

    def __add__(self, other: "Quadratic") -> "Quadratic":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Quadratic(*(own + others for own, others in pairs))

    def __mul__(self, factor: Balls) -> "Quadratic":
        return Quadratic(*(part * factor for part in vars(self).values()))


class Ellipsoid:
    """Where a quadratic is at most a `level`. Its Hessian must be positive definite."""

    def __init__(self, quadratic: Quadratic, level: float) -> None:
        hessian, self.quadratic, self.level = quadratic.hessian, quadratic, level
        fault = "A quadratic in it has no minimum."
        try:
            whitening = arb_mat(np.linalg.inv(np.linalg.cholesky(middle(hessian))).tolist())
        except np.linalg.LinAlgError:
            raise Refuted(fault) from None
        # Any congruent matrix has the same signs, and this one is diagonally dominant.
        near_unit = as_array(whitening * arb_mat(hessian.tolist()) * whitening.transpose())
        require(2 * near_unit.diagonal() > np.abs(near_unit).sum(axis=1), fault)
        self._inverse = solve(hessian, balls(np.eye(len(hessian))))
        self.centre = -self._inverse @ quadratic.gradient
        self.minimum = float(floor(quadratic.constant + quadratic.gradient @ self.centre / 2))

    def boxes(self, forms: Forms) -> Floats:
        """Limits on each form in it, of shape (2, n)."""
        room = larger(arb(self.level) - self.minimum, arb(0))
        reach = np.sqrt(balls(ceiling(2 * room * forms.squares(self._inverse)).clip(0)))
        centre = forms.times(self.centre)
        return np.array([floor(centre - reach), ceiling(centre + reach)])
