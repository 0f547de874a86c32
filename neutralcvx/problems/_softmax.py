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

    def costs(self, block: Block, multipliers: Array, n_classes: int) -> Array:
        """c_ik, the coefficient of f_ik in the Lagrangian, of shape (n_classes, n)."""
        return ((self.classes == np.arange(n_classes)[:, None]) * multipliers) @ self.on(block)


def softmax(scores: Array) -> tuple[Array, Array]:
    """Probabilities (n_classes, n) and log Σ exp (n,), from scores (n_classes − 1, n)."""
    proba = np.empty((len(scores) + 1, scores.shape[1]))
    if np.abs(scores).max(initial=0) < -_LOWEST_EXPONENT / 2:
        # Nothing can overflow, so no shift is needed, and class 0 needs no exponential.
        top, proba[0] = 0.0, 1.0
        np.exp(scores, out=proba[1:])
    else:
        top = np.maximum(scores.max(axis=0), 0)
        proba[0], proba[1:] = -top, scores - top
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


def spread(proba: Array) -> Array:
    """diag(f) − ffᵀ for classes 1 and up, (K − 1, K − 1, n): the loss's Hessian in the scores."""
    diagonal = np.arange(len(proba) - 1)
    matrices = -proba[1:, None] * proba[1:]
    matrices[diagonal, diagonal] += proba[1:]
    return matrices


def bend(proba: Array, excess: Array) -> Array:
    """diag(e) − efᵀ − feᵀ: the Hessian of cᵀf in the scores, for e = f ∘ (c − fᵀc)."""
    diagonal = np.arange(len(proba) - 1)
    cross = excess[1:, None] * proba[1:]
    matrices = -cross - cross.transpose(1, 0, 2)
    matrices[diagonal, diagonal] += excess[1:]
    return matrices


def lagrangian_hessians(
    model: Model, constraints: Constraints, multipliers: Array, block: Block, scores: Array
) -> Array:
    """Each row's Hessian of the Lagrangian in its scores, (K − 1, K − 1, n)."""
    proba = softmax(scores)[0]
    if not len(multipliers):
        return spread(proba)
    costs = constraints.costs(block, multipliers, len(proba)) / model.temperature**2
    constrained = model.constrained(scores, proba)
    excess = constrained * (costs - (constrained * costs).sum(axis=0))
    return spread(proba) + bend(constrained, excess)


def square_scores(block: Block, scaling: Scaling | None, weights: Array) -> tuple[Array]:
    """The mean square of each row of scores."""
    return (np.square(block.design(scaling).dot(weights)) @ block.weight,)
