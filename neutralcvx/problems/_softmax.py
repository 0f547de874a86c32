"""The logistic model's sums over one block of rows.

Scores are taken relative to class 0, so K classes have K − 1 rows of scores and two classes have
one. Arrays are class-major, (n_classes, n), which makes sums over the classes fast.
"""

from typing import Any, NamedTuple

import numpy as np

from neutralcvx._typing import Array
from neutralcvx.problems._columns import ChosenColumns
from neutralcvx.problems._design import Scaling
from neutralcvx.problems._rows import Block

# Probabilities stay above e⁻³⁰⁰, so no ratio becomes 0/0 and no product becomes subnormal.
_LOWEST_EXPONENT = -300.0


class Model(NamedTuple):
    """A logistic model, and the distribution of it that is constrained.

    Attributes
    ----------
    weights : array of shape (n_classes − 1, n_features + 1)
    scaling : Scaling or None
    temperature, cutoff : float
        The constraint applies to softmax((scores − cutoff) / temperature).
    """

    weights: Array
    scaling: Scaling | None
    temperature: float
    cutoff: float

    def constrained(self, scores: Array, proba: Array | None = None) -> Array:
        """The probabilities in the constraint, given the model's own if they are known."""
        if proba is not None and self.temperature == 1 and self.cutoff == 0:
            return proba
        return softmax((scores - self.cutoff) / self.temperature)[0]


class Constraints(NamedTuple):
    """Constraints factor · mean(f_k (column − bound)) ≤ 0; every field has one entry for each."""

    classes: Array
    columns: ChosenColumns
    bound: Array
    factor: Array

    def on(self, block: Block) -> Array:
        """The coefficient of each row's f_k in each constraint, of shape (m, n)."""
        return self.factor[:, None] * (self.columns.on(block.viewpoint) - self.bound[:, None])


def softmax(scores: Array) -> tuple[Array, Array]:
    """Probabilities (n_classes, n) and log Σ exp (n,), from scores (n_classes − 1, n)."""
    top = np.maximum(scores.max(axis=0), 0)
    proba = np.empty((len(scores) + 1, scores.shape[1]))
    np.negative(top, out=proba[0])
    np.subtract(scores, top, out=proba[1:])
    np.exp(np.maximum(proba, _LOWEST_EXPONENT, out=proba), out=proba)
    total = proba.sum(axis=0)
    proba /= total
    return proba, top + np.log(total)


def one_hot(block: Block, n_classes: int) -> Array:
    """The labels of classes 1 and up, of shape (n_classes − 1, n)."""
    return block.target == np.arange(1, n_classes)[:, None]


def evaluate(block: Block, model: Model, n_groups: int, with_slopes: bool) -> tuple[Any, ...]:
    """The loss, Pr(y), Pr(y, v) and the loss's gradient, from one visit to the rows.

    With `with_slopes`, for two classes, the gradient is followed by those of Pr(1, v) for each v.
    """
    design = block.design(model.scaling)
    scores = design.dot(model.weights)
    proba, log_total = softmax(scores)
    labels = one_hot(block, len(proba))
    loss = (log_total - (scores * labels).sum(axis=0)) @ block.weight
    constrained = model.constrained(scores, proba)
    mass, groups = constrained * block.weight, block.viewpoint[:n_groups]
    row_weights = (proba[1:] - labels) * block.weight
    if with_slopes:
        slope = mass[0] * constrained[1] / model.temperature
        row_weights = np.vstack([row_weights, groups * slope])
    return loss, mass.sum(axis=1), mass @ groups.T, design.weighted_sums(row_weights)


def jacobian(block: Block, model: Model, constraints: Constraints) -> tuple[Array]:
    """The constraints' gradients, (m, K − 1, d + 1), by ∂f_k/∂z_l = f_k (δ − f_l)."""
    design = block.design(model.scaling)
    proba = model.constrained(design.dot(model.weights))
    mass = constraints.on(block) * proba[constraints.classes]
    mass *= block.weight / model.temperature
    gradients = -np.stack([design.weighted_sums(mass * other) for other in proba[1:]], axis=1)
    own = np.flatnonzero(constraints.classes)
    gradients[own, constraints.classes[own] - 1] += design.weighted_sums(mass[own])
    return (gradients,)


def _row_hessians(
    block: Block, scores: Array, model: Model, constraints: Constraints, multipliers: Array
) -> Array:
    """Each row's weighted Hessian of the Lagrangian in its scores, (K − 1, K − 1, n).

    With costs c_k = Σ λ·coefficient and e = f ∘ (c − fᵀc), it is
    diag(f) − ffᵀ for the loss plus diag(e) − efᵀ − feᵀ for the constraints.
    """
    proba = softmax(scores)[0]
    diagonal = np.arange(len(scores))
    hessians = -proba[1:, None] * proba[1:]
    hessians[diagonal, diagonal] += proba[1:]
    if len(multipliers):
        by_class = (constraints.classes == np.arange(len(proba))[:, None]) * multipliers
        costs = by_class @ constraints.on(block) / model.temperature**2
        constrained = model.constrained(scores, proba)
        excess = (constrained * (costs - (constrained * costs).sum(axis=0)))[1:]
        cross = excess[:, None] * constrained[1:]
        hessians -= cross + cross.transpose(1, 0, 2)
        hessians[diagonal, diagonal] += excess
    return hessians * block.weight


def hessian(
    block: Block, model: Model, constraints: Constraints, multipliers: Array
) -> tuple[Array]:
    """The Lagrangian's Hessian without the penalty, (K − 1, K − 1, d + 1, d + 1)."""
    design = block.design(model.scaling)
    rows = _row_hessians(block, design.dot(model.weights), model, constraints, multipliers)
    return (symmetric_grams(design, rows),)


def symmetric_grams(design: Any, rows: Array) -> Array:
    """Σ_i rows[k, l, i] a_i a_iᵀ for symmetric `rows`, of shape (K − 1, K − 1, d + 1, d + 1)."""
    first, second = np.triu_indices(len(rows))
    grams = design.grams(rows[first, second])
    blocks = np.empty((len(rows), len(rows), *grams.shape[1:]))
    blocks[first, second] = blocks[second, first] = grams
    return blocks


def attach_hessians(
    block: Block, model: Model, constraints: Constraints, multipliers: Array
) -> Block:
    """The block with its row Hessians in the place of its target, for `hessian_product`."""
    scores = block.design(model.scaling).dot(model.weights)
    return block._replace(target=_row_hessians(block, scores, model, constraints, multipliers))


def convexify_hessians(block: Block) -> Block:
    """Make each attached row Hessian positive semidefinite, by absolute eigenvalues."""
    if len(block.target) == 1:
        return block._replace(target=np.abs(block.target))
    eigenvalues, vectors = np.linalg.eigh(block.target.transpose(2, 0, 1))
    return block._replace(target=np.einsum("ikm,im,ilm->kli", vectors, abs(eigenvalues), vectors))


def hessian_product(block: Block, scaling: Scaling, directions: Array) -> tuple[Array]:
    """Attached Hessians times directions of shape (m, K − 1, d + 1)."""
    design = block.design(scaling)
    n_directions, n_scores, width = directions.shape
    changes = design.dot(directions.reshape(-1, width)).reshape(n_directions, n_scores, -1)
    bent = np.einsum("kli,mli->mki", block.target, changes).reshape(n_directions * n_scores, -1)
    return (design.weighted_sums(bent).reshape(directions.shape),)


def hessian_diagonal(block: Block, scaling: Scaling, contrasts: Array) -> tuple[Array]:
    """The diagonal in θ of the attached Hessians, with each row's entry taken as positive."""
    rows = np.abs(np.einsum("kr,kli,lr->ri", contrasts, block.target, contrasts))
    return (block.design(scaling).gram_diagonals(rows),)


def square_scores(block: Block, scaling: Scaling | None, weights: Array) -> tuple[Array]:
    """The mean square of each row of scores."""
    return (np.square(block.design(scaling).dot(weights)) @ block.weight,)
