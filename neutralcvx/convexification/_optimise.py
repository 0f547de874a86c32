"""Newton's method on the convex problem of `_moments`, and a mixture of its quadratics."""

from typing import NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.convexification._dual import projected_newton_step
from neutralcvx.convexification._moments import LEAST_MULTIPLIER, Moments, Relaxed
from neutralcvx.convexification._parabolas import Parabolas
from neutralcvx.convexification._quadratic import Quadratic

_MAX_STEPS = 10
_MAX_DIRECTIONS = 8
_MAX_MOVING = 32


class NewtonStep:
    """A Newton step in m, λ and Σ = μ L (I + E) Lᵀ.

    E has too many entries for a Hessian. It is sought in a subspace, which each preconditioned
    residual extends, as in the conjugate gradient method.

    Attributes
    ----------
    change : array of shape (m,)
        In λ.
    gain : float
        About how far the point's value is from the optimum.
    """

    def __init__(self, point: Relaxed, trust: float) -> None:
        self._point, self._trust, self._model = point, trust, point.second_order()
        rows, mu, (centre, root, multipliers) = point.rows, point.barrier, point.moments
        curvatures, vectors = np.linalg.eigh(root.T @ point.quadratic.hessian @ root)
        self._root = root = root @ vectors
        # The barrier's own Hessian would be 1. This one takes a Σ that is too wide home at once.
        scale = np.maximum(curvatures, 1)
        self._diagonal = mu * np.add.outer(scale, scale) / 4
        self._slope = mu * np.diag(curvatures - 1) / 2

        urgency = np.where(multipliers > LEAST_MULTIPLIER, np.inf, point.excess)
        self._moving = moving = np.argsort(-urgency)[: max(_MAX_MOVING, np.isinf(urgency).sum())]
        self._a = a = rows.a[moving] * rows.weight
        self._omega = rows.weight * self._model.omega
        self._concavity = (a * self._model.concavity) @ rows.a[moving].T
        sizes = np.sqrt(np.sum(a * rows.a[moving], axis=1))
        self._units = np.where(sizes > 0, sizes, 1)
        normals = (a * self._model.by_mean) @ rows.forms.matrix
        self._is_ellipsoid, self._ellipsoid_slope = moving == len(multipliers) - 1, 0 * root
        if rows.ellipsoid:
            normals += np.outer(self._is_ellipsoid, rows.ellipsoid.slope(centre))
            self._ellipsoid_slope = mu * root.T @ rows.ellipsoid.hessian @ root / 2

        of_rows = rows.forms.gram(self._omega * self._model.lever**2)
        self._hessian = np.diag(scale) + root.T @ of_rows @ root
        self._gradient, self._normals = point.quadratic.slope(centre) @ root, normals @ root
        self._directions = np.empty((0, *root.shape))
        self._variances = np.empty((0, len(rows.weight)))
        self._solve()
        while len(self._directions) < _MAX_DIRECTIONS and self._extend():
            self._solve()

    def _solve(self) -> None:
        """The step within the subspace."""
        moving, units, normals = self._moving, self._units, self._normals
        solved = -np.linalg.solve(self._hessian, np.vstack([self._gradient, normals]).T)
        free, response = solved[:, 0], solved[:, 1:]
        own = self._point.moments.multipliers[moving]
        excess = self._point.excess[moving] + normals @ free
        # The damping keeps λ within its trust where constraints are redundant, and ends at 0.
        slopes = np.where((excess > 0) | (own > LEAST_MULTIPLIER), excess, 0) / units
        damping = np.linalg.norm(slopes) / (self._trust * np.linalg.norm(own * units) + 1e-3)
        concavity = self._concavity + np.diag(damping * units**2) - normals @ response
        change = projected_newton_step(own, excess, concavity)
        self.gain = (change @ excess - self._gradient @ free) / 2
        self.change = np.bincount(moving, change, len(self._point.excess))
        shift, self._shares = np.split(free + response @ change, [len(self._root)])
        self._shift = self._root @ shift
        self._stretch = np.tensordot(self._shares, self._directions, 1)

    def _extend(self) -> bool:
        """Add the preconditioned residual to the subspace, unless it is too small to matter."""
        forms, mu, root, model = (
            self._point.rows.forms,
            self._point.barrier,
            self._root,
            self._model,
        )
        change = self.change[self._moving]
        moved = model.lever * (forms.matrix @ self._shift) + self._shares @ self._variances
        of_rows = forms.gram(self._omega * moved + change @ self._a * model.by_variance)
        residual = mu * root.T @ of_rows @ root + self._slope + self._diagonal * self._stretch
        residual += (change @ self._is_ellipsoid) * self._ellipsoid_slope
        if not (length := np.sum(residual**2 / self._diagonal)) > max(0.05 * self.gain, 0):
            return False
        new = residual / self._diagonal / np.sqrt(length)
        variance = forms.variances(mu * root @ new @ root.T)
        self._directions = np.vstack([self._directions, [new]])
        self._variances = np.vstack([self._variances, variance])
        with_mean = (self._omega * model.lever * variance) @ forms.matrix @ root
        with_others = self._variances @ (self._omega * variance)
        with_others += np.tensordot(self._directions, self._diagonal * new)
        column = np.append(with_mean, with_others)
        self._hessian = np.block([[self._hessian, column[:-1, None]], [column]])
        self._gradient = np.append(self._gradient, np.sum(self._slope * new))
        normal = self._a @ (model.by_variance * variance)
        normal += self._is_ellipsoid * np.sum(self._ellipsoid_slope * new)
        self._normals = np.c_[self._normals, normal]
        return True

    def taken(self) -> Relaxed:
        """The point after backtracking."""
        point, (centre, _, multipliers) = self._point, self._point.moments
        stretches, axes = np.linalg.eigh(self._stretch)
        multipliers = np.maximum(multipliers + self.change, LEAST_MULTIPLIER)
        ceiling = point.value + self.change @ point.excess  # the value is concave in λ
        for length in 0.3 ** np.arange(5):
            root = self._root @ axes * np.sqrt(np.clip(1 + length * stretches, 0.05, 6))
            moments = Moments(centre + length * self._shift, root, multipliers)
            if (trial := Relaxed(point.rows, point.ends, point.barrier, moments)).value < ceiling:
                break
        return trial if np.isfinite(trial.value) else point


class Mixture(NamedTuple):
    """New multipliers and parabolas, and their share beside an earlier quadratic."""

    share: float
    multipliers: Array
    parabolas: Parabolas


def optimise(point: Relaxed, known: Quadratic, level: float, tol: float) -> tuple[Moments, Mixture]:
    """The last moments, and a mixture whose merit is within about `tol` of the best.

    Newton's steps can jump to and fro across a kink, and then a mixture of their quadratics is
    better than any one. It begins as a `known` quadratic, and ends once its minimum passes `level`.
    """
    trust, last_change, total = 0.5, 0 * point.excess, 0.0
    sums = [0 * point.excess, 0 * point.ends]
    for number in range(_MAX_STEPS + 1):
        try:
            share = known.best_share(point.quadratic, point.barrier)
            merit = (mixed := known.mixed(point.quadratic, share)).merit(point.barrier)
            known, total = mixed, total + share * (1 - total)
            parts = point.moments.multipliers, np.array(point.parabolas)
            sums = [old + share * (new - old) for old, new in zip(sums, parts, strict=True)]
            if known.minimum > level or number == _MAX_STEPS:
                break
            step = NewtonStep(point, trust)
            if abs(point.value - merit) + step.gain < tol:
                break
            trust = max(trust / 2, 0.05) if step.change @ last_change < 0 else min(2 * trust, 1.0)
            point, last_change = step.taken(), step.change
        except (np.linalg.LinAlgError, RuntimeError, ValueError):
            break  # The steps have gone astray. What has been mixed so far is as valid as ever.
    multipliers, parabolas = (np.divide(one, total or 1) for one in sums)
    return point.moments, Mixture(total, multipliers, Parabolas(*parabolas))
