"""Logistic regression with two classes, as a sum over its distinct rows.

For multipliers λ and costs c = λᵀa, its Lagrangian at the scores z = Aθ is

    Σ weight · (softplus(z) + c σ(z) − y z) + ½ Σ ridge · θ² − λᵀ limits
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from neutralcvx._rows import Block, Rows, distinct_rows
from neutralcvx._typing import Array
from neutralcvx.convexification._curves import LogisticCurve
from neutralcvx.convexification._parabolas import Parabolas
from neutralcvx.convexification._quadratic import Forms, Quadratic
from neutralcvx.convexification._separable import Lagrangian, Separable, independent_columns
from neutralcvx.problems import LogisticProblem, Point

_CERTAIN = 12.0  # in log odds
_MAX_WIDENINGS = 16


def weighted_rows(problem: LogisticProblem) -> Block:
    """The rows that have weight, in this process, with dense inputs in the user's units."""
    block = Rows(problem.rows.all.sum(_listed)[0]).gather()
    block = block if block.weight.all() else block.select(np.flatnonzero(block.weight))
    X = block.inputs.toarray() if sparse.issparse(block.inputs) else block.inputs
    return block._replace(inputs=np.asarray(X, np.float64))


def _merged(X: Array) -> tuple[Array, Array]:
    """`distinct_rows` in the order of their first occurrence. It sorts only if it must."""
    keys = np.einsum("ij,j->i", X, np.random.default_rng(0).random(X.shape[1]))
    first, places = distinct_rows(keys, sort=False)
    repeats = np.flatnonzero(first[places] != np.arange(len(X)))
    if not np.array_equal(X[repeats], X[first[places[repeats]]]):
        return distinct_rows(distinct_rows(X + 0.0)[1], sort=False)  # the sum turns −0 into 0
    return first, places


def _listed(block: Block) -> tuple[list[Block]]:
    return ([block],)


@dataclass(frozen=True, eq=False)
class _WithSeparatedRows(Lagrangian):
    """A Lagrangian in which further rows each take the score that suits them best.

    With p the chance of the wrong class, such a row adds the least of −log(1 − p) + c p. Here `a`
    has been restated for p, and what is left over is in the limits.
    """

    separated_weight: Array = field(kw_only=True)
    separated_a: Array = field(kw_only=True)

    def constants(self, multipliers: Array) -> tuple[float, Array]:
        gain = np.maximum(-multipliers @ self.separated_a, 1)
        value, gradient = super().constants(multipliers)
        return (
            value + self.separated_weight @ (np.log(gain) + 1 - gain),
            gradient + self.separated_a @ (self.separated_weight * (1 - 1 / gain)),
        )


class SeparableLogistic(Separable):
    """The module's form of a problem.

    Rows with the same inputs get the same score, so their y and a are averaged. They are numbered
    in the order in which they first occur.

    Attributes
    ----------
    is_separated : array of shape (n_distinct,)
        With no penalty, the rows whose loss can be taken to 0 at no cost to the others'.
    """

    def __init__(self, problem: LogisticProblem, ids: Array) -> None:
        self._problem, block = problem, weighted_rows(problem)
        first, places = _merged(block.inputs)
        weight = np.bincount(places, block.weight)
        average = sparse.csr_array(
            (block.weight / weight[places], (places, np.arange(len(places))))
        )
        X, y, scaling = block.inputs[first], average @ block.target, problem.rows.scaling
        # Centring a column of mostly zeros would only fill it.
        centre = scaling.centre * (np.count_nonzero(X, axis=0) > 0.95 * len(X))
        self._design = design = np.ones((len(X), X.shape[1] + 1))
        np.divide(X - centre, scaling.scale, out=design[:, 1:])
        self._shift = (scaling.centre - centre) / scaling.scale

        self._free_fit = problem.unconstrained_fit()
        self.is_separated, kept = np.zeros(len(X), bool), np.arange(design.shape[1])
        if np.isinf(problem.C):
            self.is_separated = _separated(design, y, self._scores(self._free_fit))
            if self.is_separated.all():
                raise np.linalg.LinAlgError("Every row is separated.")
            kept = independent_columns(design[~self.is_separated], scaling.far is not None)
            design = design[np.ix_(~self.is_separated, kept)]
        self._kept, self.columns, rest = kept, kept[1:] - 1, ~self.is_separated

        classes, coefficients, limits = problem.constraints.choose(ids)
        a, is_first = coefficients.on(block.viewpoint) @ average.T, classes == 0
        limits, a = limits - is_first * (a @ weight), np.where(is_first[:, None], -a, a)  # 1 − σ
        forms, ridge = Forms(design), np.roll(problem.ridge, 1)[kept]
        self._rows = _WithSeparatedRows(
            ids,
            np.flatnonzero(rest),
            forms,
            LogisticCurve,
            Quadratic(0.0, -(weight * y)[rest] @ forms.matrix, np.diag(ridge)),
            weight[rest],
            np.ascontiguousarray(a[:, rest]),
            limits - a @ (weight * y * ~rest),
            separated_weight=weight[~rest],
            separated_a=(a * (1 - 2 * y))[:, ~rest],
        )

    def lagrangian(self, ids: Array) -> Lagrangian:
        return self._rows

    def needed(self, ids: Array, parameters: Array) -> Array:
        return self._rows.ids

    def opening(self, level: float) -> tuple[Quadratic, dict[str, Array]]:
        """Parabolas under the plain loss, on boxes that are guessed and widened until they suffice.

        If the ellipsoid lies strictly inside the boxes, then so does the loss's level set, since
        that is convex and has a point there.
        """
        rows, inside = self._rows, self._parameters(self._free_fit)
        z, zero = rows.forms.matrix @ inside, np.zeros(len(rows.a))
        touch, reach, found = LogisticCurve(0 * z, z), np.full(len(z), 10.0), None
        for _ in range(_MAX_WIDENINGS):
            ends = z + np.outer([-1, 1], reach)
            # Under softplus, R is least at an end.
            heights = LogisticCurve(0 * z, ends).value - touch.value - touch.slope * (ends - z)
            kappa = np.maximum(2 * heights.min(axis=0) / reach**2, 0)
            parabolas = Parabolas(touch.slope - kappa * z, kappa)
            offset = touch.value - (touch.slope - kappa * z / 2) * z
            needed = np.abs(
                rows.with_parabolas(zero, offset, parabolas).boxes(rows.forms, level) - z
            )
            growth = (needed.max(axis=0) / reach).max()
            if growth < 0.99:
                found = ends, parabolas
            elif found:
                break
            # The ellipsoid grows with the root of the boxes' width.
            reach = 1.1 * needed.max(axis=0) + 0.1 if found else 4 * reach * growth**2
            if found and (reach > 0.8 * np.diff(ends, axis=0) / 2).all():
                break
        if found:
            (ends, parabolas), quadratic = found, rows.underestimator(zero, *found)
            low, high = quadratic.boxes(rows.forms, level)
            if (ends[0] < low).all() and (high < ends[1]).all():
                proof = {"first_boxes": ends, "first_parabolas": np.array(parabolas)}
                return quadratic, proof | {"separated": np.flatnonzero(self.is_separated)}
        raise np.linalg.LinAlgError("No boxes hold the loss's level set.")

    def _on_design(self, theta: Array) -> Array:
        """The problem's θ as coefficients of all the design's columns."""
        return np.append(theta[-1] - theta[:-1] @ self._shift, theta[:-1])

    def _scores(self, theta: Array) -> Array:
        return self._design @ self._on_design(theta)

    def _parameters(self, theta: Array) -> Array:
        if len(self._kept) == len(theta) and not self.is_separated.any():
            return self._on_design(theta)
        forms, scores = self._rows.forms, self._scores(theta)[~self.is_separated]
        return np.linalg.solve(forms.gram(np.ones(len(scores))), scores @ forms.matrix)

    def parameters(self, point: Point) -> Array:
        return self._parameters(point.theta)

    def theta(self, parameters: Array) -> Array:
        intercept, *slopes = np.bincount(self._kept, parameters, self._design.shape[1])
        return np.append(slopes, intercept + slopes @ self._shift)


def _separated(design: Array, y: Array, scores: Array) -> Array:
    """The rows that a fit has made certain, unless the other rows determine their scores."""
    is_certain = np.where(scores > 0, y == 1, y == 0) & (np.abs(scores) > _CERTAIN)
    if is_certain.all() or not is_certain.any():
        return is_certain
    _, sizes, axes = np.linalg.svd(np.linalg.qr(design[~is_certain], mode="r"))
    unseen = axes[np.sum(sizes > 1e-11 * sizes[0]) :]
    return is_certain & (np.linalg.norm(design @ unseen.T, axis=1) > 1e-6)
