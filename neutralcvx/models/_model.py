"""A classifier, and its sums over one block of rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx.models._likelihoods import Likelihood, Outputs
from neutralcvx.models._scores import Scores

_MAX_PULLS = 2**18  # numbers handed to `Scores.backward` at once, which then stay in the cache


@dataclass(frozen=True)
class Model:
    """Scores, their likelihood, and the outputs that are bounded: usually the likelihood's own."""

    scores: Scores
    likelihood: Likelihood
    bounded: Outputs

    @classmethod
    def of(cls, scores: Scores, likelihood: Likelihood) -> Self:
        """The model whose own probabilities are bounded."""
        return cls(scores, likelihood, likelihood)

    @property
    def n_params(self) -> int:
        """The length of θ."""
        return self.scores.n_params

    def forward(self, block: Block, theta: Array) -> Array:
        """The scores, of shape (K − 1, n)."""
        return self.scores.forward(theta, self.scores.read(block))

    def evaluate(self, block: Block, theta: Array, with_slopes: bool) -> tuple[Any, ...]:
        """The loss, mean(f), mean(f · viewpoint) and the loss's gradient, from one visit.

        With `with_slopes`, the gradient is followed by those of mean(f_0 · viewpoint).
        """
        inputs = self.scores.read(block)
        z = self.scores.forward(theta, inputs)
        loss, pull, f = self.likelihood.loss(z, block.target)
        f = f if self.bounded is self.likelihood else self.bounded.proba(z)
        mass, pulls = f * block.weight, np.empty((1 + with_slopes * len(block.viewpoint), *z.shape))
        np.multiply(pull, block.weight, out=pulls[0])
        if with_slopes:
            slope = self.bounded.slopes(z, f)[0] * block.weight
            np.multiply(block.viewpoint[:, None], slope, out=pulls[1:])
        gradients = self.scores.backward(theta, inputs, pulls)
        return loss @ block.weight, mass.sum(axis=1), mass @ block.viewpoint.T, gradients

    def gradients(self, block: Block, theta: Array, classes: Array, a: Array) -> Array:
        """∇ mean(f_k a) for each of the `classes` (m,) and its a (m, n), of shape (m, n_params)."""
        inputs = self.scores.read(block)
        z = self.scores.forward(theta, inputs)
        slopes = self.bounded.slopes(z, self.bounded.proba(z)) * block.weight
        gradients, size = np.empty((len(a), len(theta))), max(_MAX_PULLS // z.size, 8)
        for start in range(0, len(a), size):
            part = slice(start, start + size)
            pulls = slopes[classes[part]]
            pulls *= a[part, None]
            gradients[part] = self.scores.backward(theta, inputs, pulls)
        return gradients

    def row_hessians(self, z: Array, y: Array, costs: Array | None) -> Array:
        """Each row's Hessian of loss + Σ_k costs_k f_k in its scores, (K − 1, K − 1, n)."""
        f = self.likelihood.proba(z)
        hessians = self.likelihood.loss_hessians(z, f, y)
        if costs is None:
            return hessians
        f = f if self.bounded is self.likelihood else self.bounded.proba(z)
        return hessians + self.bounded.cost_hessians(z, f, costs)
