"""The relaxation's Lagrangian, with p and s eliminated in closed form, on one block of rows.

For costs c_k = Σ_v λ_kv a_v, probabilities f = softmax(z) and m = fᵀc − min c, a row adds

    logsumexp(z) − z_y + min c + (m if m ≤ 1 else 1 + log m)

which is convex in z and concave in c. Where m ≤ 1 it is the row of the true Lagrangian.
With three classes or more, min c has kinks that stall Newton's method. So it is replaced by the
soft minimum −μ log Σ exp(−c/μ), which lies below it and therefore still gives a lower bound.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx.constraints import Chosen
from neutralcvx.models import LinearScores, class_covariance, cost_hessian, one_hot, softmax

# Where m > 1 a row can be linear in z. A trace of the loss's curvature keeps Newton's step finite.
_DAMPING = 1e-4


class Duals(NamedTuple):
    """Multipliers λ ≥ 0 on some constraints, and the smoothing μ > 0 of the soft minimum."""

    constraints: Chosen
    multipliers: Array
    smoothing: float


class Envelope:
    """The quantities of the module's formula for each row. Classes run down the first axis.

    Attributes
    ----------
    f, costs : arrays of shape (n_classes, n)
    cheapest : array of shape (n_classes, n)
        The soft minimum's gradient in c.
    floor, m, stretch : arrays of shape (n,)
        The soft minimum, m, and max(m, 1).
    excess : array of shape (n_classes, n)
        q − f, where q is the row's gradient in z plus its label.
    """

    def __init__(self, duals: Duals, block: Block, scores: Array) -> None:
        self.f, self.log_total = softmax(scores)
        self.costs = duals.constraints.costs(duals.multipliers, len(self.f)).on(block.viewpoint)
        self.cheapest, log_total = softmax((self.costs[0] - self.costs[1:]) / duals.smoothing)
        self.floor = np.minimum(self.costs[0] - duals.smoothing * log_total, self.costs.min(axis=0))
        mean_cost = (self.f * self.costs).sum(axis=0)
        self.m = mean_cost - self.floor
        self.stretch = np.maximum(self.m, 1)
        self.excess = self.f * (self.costs - mean_cost) / self.stretch


def evaluate(block: Block, linear: LinearScores, theta: Array, duals: Duals) -> tuple[Any, ...]:
    """The Lagrangian without the penalty and the limits, and its gradient in θ."""
    design = block.design
    scores = linear.forward(theta, design)
    row = Envelope(duals, block, scores)
    labels = one_hot(block.target, len(row.f))
    values = row.log_total - (scores * labels).sum(axis=0) + row.floor
    values += np.minimum(row.m, 1) + np.log(row.stretch)
    residual = (row.f + row.excess)[1:] - labels
    return values @ block.weight, linear.backward(theta, design, residual[None] * block.weight)[0]


def row_hessians(duals: Duals, block: Block, scores: Array) -> Array:
    """Each row's Hessian in its scores, of shape (K − 1, K − 1, n)."""
    row = Envelope(duals, block, scores)
    outer = row.excess[1:, None] * row.excess[1:] * (row.m > 1)
    return (1 + _DAMPING) * class_covariance(row.f) + cost_hessian(row.f, row.excess) - outer


def multiplier_derivatives(
    block: Block, linear: LinearScores, theta: Array, duals: Duals
) -> tuple[Array, Array, Array]:
    """∂/∂λ (m,), −∂²/∂λ² (m, m), and ∂²/∂λ∂θ (m, n_params)."""
    design = block.design
    row = Envelope(duals, block, linear.forward(theta, design))
    classes, a, _ = duals.constraints
    coefficients = a.on(block.viewpoint)
    moved = 1 - 1 / row.stretch  # the share of p that the relaxation gives to the cheapest class
    own, cheap = coefficients * row.f[classes] / row.stretch, coefficients * row.cheapest[classes]
    gradient = (own + cheap * moved) @ block.weight

    log_slopes = (own - cheap / row.stretch) * (row.m > 1)
    kink = cheap * (moved * block.weight / duals.smoothing)
    concavity = (log_slopes * block.weight) @ log_slopes.T - kink @ cheap.T
    concavity += (kink @ coefficients.T) * (classes[:, None] == classes)

    mixed = [
        design.weighted_sums(
            (own * ((classes == k)[:, None] - row.f[k]) - log_slopes * row.excess[k]) * block.weight
        )
        for k in range(1, len(row.f))
    ]
    return gradient, concavity, (linear.contrasts.T @ np.stack(mixed, 1)).reshape(len(classes), -1)


def dual_covariance(duals: Duals, block: Block, scores: Array) -> Array:
    """diag(q) − qqᵀ for each row: how `dual_terms` moves q for a unit of tilt."""
    return class_covariance(_dual_rows(Envelope(duals, block, scores)))


def mean_dual_covariance(
    block: Block, linear: LinearScores, theta: Array, duals: Duals
) -> tuple[Array]:
    """The weighted sum of `dual_covariance`, of shape (K − 1, K − 1)."""
    return (dual_covariance(duals, block, linear.forward(theta, block.design)) @ block.weight,)


def dual_terms(
    block: Block, linear: LinearScores, theta: Array, duals: Duals, tilt: Array
) -> tuple[float, Array, Array]:
    """mean(1 − ν − Σ q log(q / (c + ν))) and mean((q − y) aᵀ), at a feasible ν and q.

    The third result is the size of that sum's terms, in the columns that have far cells.
    """
    row, nu, q = _tilted_rows(block, linear, theta, duals, tilt)
    value = (1 - nu - rel_entr(q, _shifted_costs(row)).sum(axis=0)) @ block.weight
    # Not q − 1 for the label: that would round a tiny share away, which a far cell can multiply.
    others = q * (block.target != np.arange(len(q))[:, None])
    cotangents = (others[1:] - one_hot(block.target, len(q)) * others.sum(axis=0)) * block.weight
    sizes = np.zeros(linear.shape)
    if (far := linear.scaling.far) is not None:
        cells = np.abs(far.deviations(block.inputs)) / linear.scaling.scale[far.columns]
        sizes[:, far.columns] = others.sum(axis=0) * block.weight @ cells
    return value, linear.backward(theta, block.design, cotangents[None])[0], sizes.ravel()


def dual_point(block: Block, *arguments: Any) -> tuple[list[Array], list[Array]]:
    """The ν and q of `dual_terms`, in lists, so that a sum over the blocks joins them."""
    _, nu, q = _tilted_rows(block, *arguments)
    return [nu], [q]


def _tilted_rows(
    block: Block, linear: LinearScores, theta: Array, duals: Duals, tilt: Array
) -> tuple[Envelope, Array, Array]:
    """Move q to q ∘ (1 + u − qᵀu), with u = tilt · a, which keeps each row's sum and zeros."""
    design = block.design
    row = Envelope(duals, block, linear.forward(theta, design))
    q, shift = _dual_rows(row), np.pad(linear.forward(tilt, design), ((1, 0), (0, 0)))
    shift -= shift[q.argmax(axis=0), np.arange(q.shape[1])]  # or a far cell's would swallow the 1
    q *= np.maximum(1 + shift - (q * shift).sum(axis=0), 0)
    return row, np.maximum(1 - row.m, 0) - row.floor, q / q.sum(axis=0)


def _shifted_costs(row: Envelope) -> Array:
    """The costs c + ν, in an order of operations that cannot round below 0."""
    return (row.costs - row.floor) + np.maximum(1 - row.m, 0)


def _dual_rows(row: Envelope) -> Array:
    return row.f * _shifted_costs(row) / row.stretch
