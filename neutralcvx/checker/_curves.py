"""The least of e(z) = h(z) − slope · z − ½ curvature · z² on a box, for a row's curve h.

Between two zeros of h‴, e″ is monotone. If e″(t) ≥ 0 there, e is convex on a stretch around t that
reaches one end, and concave on the rest. So e is at least the least of its values at the two ends,
and of its tangent at t. A t at which that is sharp is found by bisection.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from neutralcvx.checker._balls import Balls, Floats, balls, ceiling, floor, larger, middle, smaller

_HALVINGS = 70


class Curve(NamedTuple):
    """h = base + c φ with |φ| ≤ 1: its h, h′ and h″ at (c, z), and the zeros of h‴ at one c."""

    derivatives: Callable[[Any, Any], tuple[Any, Any, Any]]
    turns: Callable[[float], list[arb]]


def _logistic(c: Any, z: Any) -> tuple[Any, Any, Any]:
    total = 1 + np.exp(-z)
    p = 1 / total
    slope = p * (1 - p)
    return z + np.log(total) + c * p, p + c * slope, slope * (1 + c * (1 - 2 * p))


def _logistic_turns(cost: float) -> list[arb]:
    """With τ = tanh(z / 2), h″ = (1 − τ²)(1 − cτ) / 4. Its second turn is real only if |c| > 1."""
    c = arb(cost)
    root = 1 + (1 + 3 * c * c).sqrt()
    peak = 2 * (-c / root).atanh()
    trough = 2 * (root / (3 * c)).atanh() if abs(cost) > 1 else peak
    return [peak, trough] if cost > 0 else [trough, peak]


def _gaussian(c: Any, z: Any) -> tuple[Any, Any, Any]:
    value = c * np.exp(z * z / -2)
    return value, -z * value, (z * z - 1) * value


LOGISTIC = Curve(_logistic, _logistic_turns)
GAUSSIAN = Curve(_gaussian, lambda _: [-arb(3).sqrt(), arb(0), arb(3).sqrt()])


def lowest(curve: Curve, cost: Balls, parabolas: Floats, ends: Floats) -> Balls:
    """A lower bound on each row's e. `parabolas` and `ends` have shape (2, n)."""
    c, (low, high) = middle(cost), balls(ends)
    costs, places = np.unique(c, return_inverse=True)
    turns = np.array([curve.turns(float(one)) for one in costs], object)[places].T
    edges = np.vstack([low, larger(low, smaller(high, turns)), high])

    def e(z: Any, rows: Any, exactly: Callable[[Floats], Any] = balls) -> tuple[Any, Any, Any]:
        (slope, kappa), (h, h1, h2) = (
            exactly(parabolas[:, rows]),
            curve.derivatives(exactly(c[rows]), z),
        )
        return h - (slope + kappa * z / 2) * z, h1 - slope - kappa * z, h2 - kappa

    values, _, bends = e(edges, slice(None))
    least, is_concave = floor(values).min(axis=0), bends <= 0
    pieces, rows = np.nonzero(~(is_concave[:-1] & is_concave[1:]) & ~(edges[:-1] >= edges[1:]))
    left, right = edges[pieces, rows], edges[pieces + 1, rows]
    t, width = middle(left), middle(right - left)
    is_rising = middle(bends[pieces + 1, rows] - bends[pieces, rows]) > 0
    with np.errstate(all="ignore"):
        for _ in range(_HALVINGS):
            width /= 2
            _, slope, bend = e(t + width, rows, np.asarray)
            t += width * np.where(bend >= 0, slope < 0, is_rising)
    t = larger(left, smaller(right, balls(t)))
    value, slope, bend = e(t, rows)
    np.minimum.at(least, rows, floor(value + smaller(slope * (left - t), slope * (right - t))))
    # Should e″(t) be −δ < 0, all this holds for e + ½ δ (z − t)².
    lack = np.zeros(len(c))
    np.maximum.at(lack, rows, ceiling(-bend * (right - left) * (right - left) / 2))
    return balls(least) - balls(lack) - np.abs(cost - balls(c))
