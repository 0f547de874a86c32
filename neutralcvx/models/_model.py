"""A classifier and a linear regression, with their sums over the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np

from neutralcvx._curvature import MAX_DENSE_PARAMS
from neutralcvx._rows import Block, Scaling, TrainingRows, crossed_sums
from neutralcvx._typing import Array, Table
from neutralcvx.exceptions import InputError
from neutralcvx.models._likelihoods import Likelihood, Outputs
from neutralcvx.models._scores import LinearScores, Links, Scores, cvxpy_product

_MAX_COTANGENTS = 2**20  # numbers handed to `Scores.backward` at once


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

    def check(self, shares: Array, scaling: Scaling) -> None:
        """Try the constant model on five made-up rows, and name the first method that is wrong."""

        def expect(part: Any, method: str, found: Any, wanted: Array) -> Array:
            """NaN in `wanted` stands for any number."""
            if np.shape(found) != wanted.shape or (np.abs(found - wanted) > 1e-6).any():
                raise InputError(
                    f"{type(part).__name__}.{method} must give shape {wanted.shape} here, and with "
                    f"`constant` the class shares {shares.round(3)}; got {np.shape(found)}: "
                    f"{np.ravel(found)[:6].round(3)}.",
                    "scores" if part is self.scores else "likelihood",
                )
            return np.asarray(found)

        def free(*shape: int) -> Array:
            return np.full(shape, np.nan)

        link, scores, size = self.likelihood, self.scores, len(shares) - 1
        z = np.tile(expect(link, "constant", link.constant(shares), free(size))[:, None], 5)
        f = expect(link, "proba", link.proba(z), np.tile(shares[:, None], 5))
        expect(link, "slopes", link.slopes(z, f), free(size + 1, size, 5))
        rows = scaling.centre + np.arange(5)[:, None] * scaling.scale
        inputs = scores.read(Block(rows, z[0], z[0], z, scaling))
        theta = expect(scores, "constant", scores.constant(z[:, 0]), free(self.n_params))
        expect(scores, "forward", scores.forward(theta, inputs), z)
        gradients = scores.backward(theta, inputs, np.array([z, z]))
        expect(scores, "backward", gradients, free(2, self.n_params))

    def forward(self, block: Block, theta: Array) -> Array:
        """The scores, of shape (K − 1, n)."""
        return self.scores.forward(theta, self.scores.read(block))

    @property
    def outputs(self) -> list[Outputs]:
        """The likelihood, and then the bounded outputs if they are others."""
        return [self.likelihood] + [self.bounded] * (self.bounded is not self.likelihood)

    def evaluate(self, block: Block, theta: Array, n_sloped: int) -> tuple[Any, ...]:
        """From one pass: the loss, mean(f) and mean(f · viewpoint) of each output, and gradients.

        The loss's gradient is followed by those of mean(f_0 · viewpoint), for the first `n_sloped`
        of the `outputs`.
        """
        inputs, weight, viewpoint = self.scores.read(block), block.weight, block.viewpoint
        z = self.scores.forward(theta, inputs)
        loss, cotangent, f = self.likelihood.loss(z, block.target)
        tables = [f, *(one.proba(z) for one in self.outputs[1:])]
        cotangents = np.empty((1 + n_sloped * len(viewpoint), *z.shape))
        np.multiply(cotangent, weight, out=cotangents[0])
        of_outputs = cotangents[1:].reshape(n_sloped, len(viewpoint), *z.shape)
        for one, f, out in zip(self.outputs, tables, of_outputs, strict=False):
            (slope,) = one.cotangents(z, f, np.zeros(1, int), weight[None])
            np.multiply(viewpoint[:, None], slope, out=out)
        masses = [f * weight for f in tables]
        marginal = np.array([mass.sum(axis=1) for mass in masses])
        joint = np.array([mass @ viewpoint.T for mass in masses])
        return loss @ weight, marginal, joint, self.scores.backward(theta, inputs, cotangents)

    def gradients(self, block: Block, theta: Array, classes: Array, a: Array) -> Array:
        """∇ mean(f_k a) for each of the `classes` (m,) and its a (m, n), of shape (m, n_params)."""
        inputs = self.scores.read(block)
        z = self.scores.forward(theta, inputs)
        f, a = self.bounded.proba(z), a * block.weight
        gradients, size = np.empty((len(a), len(theta))), max(_MAX_COTANGENTS // z.size, 1)
        for part in (slice(start, start + size) for start in range(0, len(a), size)):
            cotangents = self.bounded.cotangents(z, f, classes[part], a[part])
            gradients[part] = self.scores.backward(theta, inputs, cotangents)
        return gradients

    def gradient_table(self, block: Block, theta: Array, u: Array) -> Array:
        """∇ mean(f_k u_j) for every class, and each row of u and then 1: (K, len(u) + 1, n_params).

        For linear scores only. Constraints that share their u_j are far cheaper as mixtures of it.
        """
        assert isinstance(self.scores, LinearScores)
        design = block.design
        z = self.scores.forward(theta, design)
        first, second, slopes = self.bounded.distinct_slopes(z, self.bounded.proba(z))
        slopes *= block.weight
        sums = np.hstack([crossed_sums(design, slopes, u), design.weighted_sums(slopes)[:, None]])
        table = np.empty((len(z) + 1, len(z), *sums.shape[1:]))
        table[1 + second, first] = sums
        table[1 + first, second] = sums
        table[0] = -table[1:].sum(axis=0)
        table = self.scores.contrasts.T @ table.swapaxes(1, 2)
        return table.reshape(len(table), -1, len(theta))

    def row_hessians(self, z: Array, y: Array, terms: list[tuple[Outputs, Array]]) -> Array:
        """Each row's Hessian in its scores, (K − 1, K − 1, n), of the loss and some Σ_k c_k f_k."""
        f = self.likelihood.proba(z)
        hessians = self.likelihood.loss_hessians(z, f, y)
        for outputs, costs in terms:
            own = f if outputs is self.likelihood else outputs.proba(z)
            hessians = hessians + outputs.cost_hessians(z, own, costs)
        return hessians


@dataclass(frozen=True)
class TiltedModel(Model):
    """A model whose mean loss has the term level + slope · θ, which makes `origin` the optimum."""

    origin: Array
    level: float
    slope: Array

    def evaluate(self, block: Block, theta: Array, n_sloped: int) -> tuple[Any, ...]:
        loss, marginal, joint, gradients = super().evaluate(block, theta, n_sloped)
        share = block.weight.sum()
        gradients[0] += share * self.slope
        return loss + share * (self.level + self.slope @ theta), marginal, joint, gradients


class Regression:
    """ŷ = mean + unit · θᵀ(x − centre) / scale, whose mean residual is 0 at every θ.

    Attributes
    ----------
    mean, unit : float
        The mean and standard deviation of y.
    target, weight : arrays of shape (n_rows,)
        The standardised y, and weights that sum to 1.
    """

    def __init__(self, X: Table, rows: TrainingRows) -> None:
        self._X, self._rows, self.scaling = X, rows.all, rows.scaling
        self.n_params, self.penalised = X.shape[1], self.scaling.scale**-2
        y, self.weight = rows.all.column("target"), rows.all.column("weight")
        self.mean = self.weight @ y
        self.unit = np.sqrt(self.weight @ (y - self.mean) ** 2) if np.ptp(y) else 1.0
        self.target = (y - self.mean) / self.unit

    def inputs(self, rows: Array) -> Array:
        """The standardised inputs of some rows."""
        return (self._X[rows] - self.scaling.centre) / self.scaling.scale

    def predict(self, thetas: Array) -> Array:
        """Standardised predictions: from shape (m, n_params) to (m, n_rows)."""
        return self._rows.dot(np.pad(thetas, ((0, 0), (0, 1))))

    def weighted_sums(self, row_weights: Array) -> Array:
        """Sums of the standardised inputs: from shape (m, n_rows) to (m, n_params)."""
        return self._rows.weighted_sums(row_weights)[:, :-1]

    def gram_product(self, row_weight: Array, columns: Array) -> Array:
        """Xᵀ diag(row_weight) X @ columns, a few columns at a time to bound the memory."""
        parts = np.array_split(columns.T, 1 + columns.shape[1] * len(row_weight) // 2**22)
        sums = [self.weighted_sums(row_weight * self.predict(p)) for p in parts if len(p)]
        return np.vstack(sums).T

    def covariance_product(self, columns: Array) -> Array:
        """The inputs' covariance matrix @ columns."""
        if len(columns) > MAX_DENSE_PARAMS:
            return self.gram_product(self.weight, columns)
        return self._covariance @ columns

    @cached_property
    def _covariance(self) -> Array:
        return self.gram_product(self.weight, np.eye(self.n_params))

    def cvxpy_coef(self, theta: cp.Expression) -> cp.Expression:
        """`coef_` as an expression in θ."""
        return cp.multiply(self.unit / self.scaling.scale, theta)

    def cvxpy_predictions(self, theta: cp.Expression, links: Links) -> cp.Expression:
        """The standardised predictions, of shape (n_rows, 1)."""
        return cvxpy_product(self._rows.gather(), cp.reshape(theta, (-1, 1), order="C"), 0.0, links)

    def cvxpy_residuals(self, theta: cp.Expression, links: Links) -> cp.Expression:
        """The residuals, each times the root of its weight."""
        prediction = self.cvxpy_predictions(theta, links)[:, 0]
        return cp.multiply(np.sqrt(self.weight), prediction - self.target)
