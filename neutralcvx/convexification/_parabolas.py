"""Parabolas that lie under each row's curve h, on that row's box.

The parabola that touches h at t stays under it at z just if its curvature κ is at most

    R(z) = 2 (h(z) − h(t) − h′(t)(z − t)) / (z − t)²

`Boxes.best` chooses t and κ, and no bound depends on that choice being good. Every bound rests on
`Boxes.lowest` alone.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.convexification._curves import Curve
from neutralcvx.convexification._quadratic import ROUNDING

_GRID = 12
_TANGENT_HALVINGS = 6
_BRACKET = 1e-6


class Parabolas(NamedTuple):
    """p(z) = slope · z + ½ curvature · z², each up to a constant. The arrays have shape (n,)."""

    slope: Array
    curvature: Array


class Contacts(NamedTuple):
    """Each row's parabola for a score of mean m and variance v, and the distribution behind it.

    Attributes
    ----------
    touch, other : Curve
        At t, and where the parabola meets h again.
    curvature : array of shape (n,)
    term_curvature : array of shape (n,)
        How that changes with the cost c.
    """

    touch: Curve
    other: Curve
    curvature: Array
    term_curvature: Array


class Boxes:
    """Each row's curve h, for the costs (n,), between the `ends` (2, n)."""

    def __init__(self, curve: type[Curve], cost: Array, ends: Array) -> None:
        self.curve, self.cost, self.ends = curve, cost, ends
        self.size = curve.size(cost)
        self.rounding = ROUNDING * self.size * (1 + np.maximum(-ends[0], ends[1]))

    def lowest(self, parabolas: Parabolas) -> tuple[Array, Array]:
        """A lower bound on e = h − p on each box, and about where e is least.

        Between the turns e″ is monotone, so e has at most one local minimum inside each such piece,
        in the part where it is convex. Bisection brackets that.
        """
        (slope, kappa), (low, high) = parabolas, self.ends
        edges = self.curve(
            self.cost, np.vstack([low, self.curve.turns(self.cost), high]).clip(low, high)
        )
        values, places = edges.value - (slope + kappa / 2 * edges.z) * edges.z, edges.z.copy()
        bends, slopes = edges.curvature - kappa, edges.slope - slope - kappa * edges.z
        # Far out h″ underflows, so the direction in which it moves is read off the whole piece.
        is_rising = bends[1:] > bends[:-1]
        starts_left = np.where(bends[:-1] >= 0, slopes[:-1] < 0, is_rising)
        ends_left = np.where(bends[1:] >= 0, slopes[1:] < 0, is_rising)
        pieces, rows = np.nonzero(starts_left & ~ends_left)
        cost, slope, kappa, is_rising = (
            self.cost[rows],
            slope[rows],
            kappa[rows],
            is_rising[pieces, rows],
        )
        left, width = edges.z[pieces, rows], np.diff(edges.z, axis=0)[pieces, rows]
        for _ in range(int(np.log2(max(width.max(initial=0) / _BRACKET, 1))) + 1):
            width /= 2
            at = self.curve(cost, left + width)
            is_left = np.where(at.curvature >= kappa, at.slope < slope + kappa * at.z, is_rising)
            left += width * is_left
        found = self.curve(cost, left).value - (slope + kappa / 2 * left) * left
        found -= (self.size[rows] + np.abs(kappa)) * width**2 / 2
        is_lower = found < values[pieces, rows]
        pieces, rows = pieces[is_lower], rows[is_lower]
        values[pieces, rows], places[pieces, rows] = found[is_lower], left[is_lower]
        least = values.argmin(axis=0), np.arange(len(low))
        reach = np.abs(places[least])
        sizes = (self.size + np.abs(parabolas.slope)) * (1 + reach) + np.abs(
            parabolas.curvature
        ) * reach**2
        return values[least] - ROUNDING * sizes, places[least]

    def tangent(self, t: Array) -> Parabolas:
        """The highest parabolas that touch h at t."""
        touch = self.curve(self.cost, t)
        _, kappa = self._refined(touch, self._contact(touch))
        # The grid may have missed a contact, and then this finds it.
        _, place = self.lowest(Parabolas(touch.slope - kappa * t, kappa))
        kappa = np.minimum(kappa, self._quotient(touch, self.curve(self.cost, place)))
        return Parabolas(touch.slope - kappa * t, kappa)

    def best(self, mean: Array, variance: Array) -> Contacts:
        """The parabolas whose mean is highest, for scores of this mean m and variance v.

        That is also the least mean of h over all such scores in the box. It is reached on the
        points where the parabola touches, t and s, with (m − t)(s − m) = v. Where s jumps from one
        place to another as t moves, the parabola touches at both.
        """
        low, high = self.ends
        inside = mean.clip(low + 1e-6 * (high - low), high - 1e-6 * (high - low))
        mean, variance = inside, variance + (mean - inside) ** 2
        side, bracket, both = self._bracket(mean, variance)
        quotients = self._quotient(self.curve(self.cost, bracket[:, None]), both)
        leads, (first, last) = quotients[:, 0] - quotients[:, 1], side * bracket
        with np.errstate(all="ignore"):
            jump = np.where(leads[1] > 0, leads[0] / (leads[0] - leads[1]), 1)
            jump = first + np.fmin(np.fmax(jump, 0), 1) * (last - first)
            distances = side * (mean - both.z)
            inner, outer = np.where(distances > 0, side * mean + variance / distances, -np.inf)
        t = side * np.where(np.isfinite(inner) & (inner < jump), inner, outer.clip(jump, last))
        touch = self.curve(self.cost, t.clip(low, high))
        contact, kappa = self._refined(touch, self._contact(touch))

        offset, spans = mean - touch.z, both.z - touch.z
        with np.errstate(all="ignore"):
            inner, outer = (offset**2 + variance) / spans
            share = (offset - outer) / (inner - outer)  # of the mean square, at the inner contact
        has_three = (share > 0) & (share < 1) & (spans[0] * spans[1] < 0)
        points = self.curve(self.cost, np.where(has_three, both.z, contact))
        spans, share = points.z - touch.z, np.where(has_three, share, 1)
        lifts = 2 * (points.term - touch.term - touch.term_slope * spans) / (spans**2 + 1e-12)
        other = self.curve(self.cost, np.where(share > 0.5, points.z[0], points.z[1]))
        return Contacts(touch, other, kappa, share * lifts[0] + (1 - share) * lifts[1])

    def _bracket(self, mean: Array, variance: Array) -> tuple[Array, Array, Curve]:
        """The side of m on which t lies, two ends for t (2, n), and their contacts on the grid.

        As t moves away from m, its contact recedes on the other side, so bisection applies.
        """

        def contact(t: Array) -> Array:
            return self._contact(self.curve(self.cost, t))

        def is_short(t: Array, s: Array) -> Array:
            return ((mean - t) * (s - mean) < variance) & (side * (mean - s) > 0)

        (low, high), inner = self.ends, contact(mean)
        side = np.where(inner > mean, -1.0, 1.0)
        # If the box's end would stop t, that end is the contact, and t goes on from the other one.
        outer = contact(end := np.where(side < 0, low, high))
        is_swapped = is_short(end, outer)
        start, inner, side = np.where(is_swapped, [outer, end, -side], [mean, inner, side])
        end = np.where(side < 0, low, high)
        near, outer = np.arcsinh(start / 2), np.where(is_swapped, end, outer)
        width = np.arcsinh(end / 2) - near
        for _ in range(_TANGENT_HALVINGS):
            width /= 2
            s = contact(t := 2 * np.sinh(near + width))
            goes_on = is_short(t, s)
            near += width * goes_on
            inner, outer = np.where(goes_on, s, inner), np.where(goes_on, outer, s)
        contacts = self.curve(self.cost, np.array([inner, outer]))
        return side, 2 * np.sinh([near, near + width]), contacts

    def _quotient(self, touch: Curve, other: Curve) -> Array:
        """R at `other`. Near t it is lost to rounding, and comes out too high."""
        span = other.z - touch.z
        height = other.value - (touch.value - self.rounding) - touch.slope * span
        return 2 * height / (span * span + 1e-99)

    @cached_property
    def _grid(self) -> Curve:
        """Both ends, and points between them that are closest where h bends."""
        bent = self.ends.clip(-self.curve.reach, self.curve.reach)
        first, last = np.arcsinh(bent / 2)
        z = 2 * np.sinh(np.linspace(first, last, _GRID))
        z = z.clip(*self.ends)
        z[[0, -1]] = self.ends
        return self.curve(self.cost, z)

    def _contact(self, touch: Curve) -> Array:
        """The point of the grid where R is least."""
        places = self._quotient(touch, self._grid).argmin(axis=0)
        return self._grid.z[places, np.arange(len(places))]

    def _refined(self, touch: Curve, contact: Array) -> tuple[Array, Array]:
        """The contact after Newton's steps on R, and κ."""
        other = self.curve(self.cost, contact)
        kappa = self._quotient(touch, other)
        limit = np.minimum(np.abs(contact - touch.z), 2 + np.abs(contact)) / 3
        for _ in range(3):
            span = other.z - touch.z
            bend = np.maximum(other.curvature - kappa, 1e-9 * self.size + 1e-99)
            step = (touch.slope + kappa * span - other.slope) / bend
            trial = self.curve(self.cost, (other.z + step.clip(-limit, limit)).clip(*self.ends))
            quotient = self._quotient(touch, trial)
            other = self.curve(self.cost, np.where(quotient < kappa, trial.z, other.z))
            kappa, limit = np.minimum(quotient, kappa), limit / 2
        return other.z, np.minimum(kappa, touch.curvature)
