"""A classifier's problem at one θ: sums over blocks, assembled into values and derivatives."""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from neutralcvx._curvature import Curvature
from neutralcvx._rows import Block
from neutralcvx._typing import Array
from neutralcvx.constraints import NOBODY, Chosen, Coefficients, RateEvaluation
from neutralcvx.models import Decisions, LinearScores, Model, Outputs, RowHessians
from neutralcvx.problems._base import NO_IDS, NO_MULTIPLIERS, Point
from neutralcvx.problems._passes import count_hessian, recall

_FEW_GROUPS = 4

LagrangianTerms: TypeAlias = list[tuple[Outputs, Coefficients]]
"""Terms mean(Σ_k c_ik f_ik) of a Lagrangian: the outputs f of each, and its c."""


class _Sums(NamedTuple):
    """The mean loss and its gradient; one output's rates, and any gradients for the groups."""

    loss: float
    gradient: Array
    rates: Array
    of_groups: Array


class ClassifierPoint(RateEvaluation, Point):
    """A classifier's problem at one θ."""

    def __init__(self, problem: Any, theta: Array) -> None:
        Point.__init__(self, problem, theta)
        self._model, self._constraints = problem.model, problem.constraints
        self._ridge, self._of_decisions = problem.ridge, isinstance(self._model.bounded, Decisions)

    @cached_property
    def _sums(self) -> _Sums:
        model = self._model
        shared = [part for name, part in vars(model).items() if name != "bounded"]
        parts = self.problem.rows, self._constraints.indicators, *shared
        # A pass for other outputs gives the likelihood's sums too, which are known as None.
        known, names = recall(parts, self.theta.tobytes(), dict), [None, *model.outputs[1:]]
        if names[-1] not in known:
            known.update(zip(names, self._visit_rows(), strict=True))
        return known[names[-1]]

    def _visit_rows(self) -> Iterator[_Sums]:
        problem, model, indicators = self.problem, self._model, self._constraints.indicators
        # In the commonest case the whole Jacobian comes with the gradient, while each block is
        # still in the cache.
        is_small = len(problem.classes) == 2 and len(indicators.groups) <= _FEW_GROUPS
        has_slopes = is_small and indicators.are_groups and not self._of_decisions
        n_sloped = has_slopes * len(model.outputs)
        loss, *means, gradients = problem.rows.exact.sum(model.evaluate, self.theta, n_sloped)
        scores, size = cache(lambda: problem.scores(self.theta).T), len(indicators.groups)
        for number, (outputs, *own) in enumerate(zip(model.outputs, *means, strict=True)):
            rates = indicators.rates(*own, lambda outputs=outputs: outputs.proba(scores()))
            yield _Sums(loss, gradients[0], rates, gradients[1 + number * size :][:size])

    @cached_property
    def objective(self) -> float:
        """The mean negative log-likelihood plus the ridge penalty."""
        return float(self._sums.loss + self._ridge @ self.theta**2 / 2)

    @cached_property
    def gradient(self) -> Array:
        """The objective's gradient."""
        return self._sums.gradient + self._ridge * self.theta

    @property
    def rates(self) -> Array:
        """`Indicators.rates` of the bounded outputs."""
        return self._sums.rates.copy()

    def working_set(self, size: int) -> Array:
        """The worst constraints, with only a spread of points along each continuous viewpoint."""
        return self._constraints.working_set(self.values, size)

    def n_people(self, ids: Array) -> Array:
        """The size of each given constraint's smaller group; all rows, if it names none."""
        chosen, indicators = self._constraints.of(ids), self._constraints.indicators
        smaller = np.minimum(
            indicators.marginal[chosen.indicator], indicators.marginal[chosen.reference]
        )
        return self.problem.rows.count * np.where(chosen.reference == NOBODY, 1, smaller)

    def jacobian(self, ids: Array) -> Array:
        """The gradients of the given constraints."""
        if not len(ids):
            return np.empty((0, len(self.theta)))
        return self.gradients(self._constraints.choose(ids))

    def gradients(self, chosen: Chosen) -> Array:
        """The gradients of any functions mean(f_k a), of shape (m, n_params)."""
        if len(of_groups := self._sums.of_groups):
            # Those are the gradients of class 0, and class 1 gains what it loses.
            mixture = self._constraints.indicators.on_groups(chosen.coefficients)
            return (1 - 2 * chosen.classes[:, None]) * mixture @ of_groups
        a, n_classes = chosen.coefficients, len(self.problem.classes)
        # The table has K (K − 1) / 2 sums for each indicator, which with many classes come cheaper.
        is_shared = n_classes * (len(a.source) + 1) < min(n_classes, 4) * len(chosen.classes)
        if not (is_shared and len(a.source) and isinstance(self._model.scores, LinearScores)):
            return self.problem.rows.exact.sum(_gradients, self._model, self.theta, chosen)[0]
        (table,) = self.problem.rows.exact.sum(_gradient_table, self._model, self.theta, a)
        mixture = np.column_stack([a.mixture, a.constant])
        gradients = np.empty((len(mixture), len(self.theta)))
        for k, of_class in enumerate(table):
            gradients[chosen.classes == k] = mixture[chosen.classes == k] @ of_class
        return gradients

    def costs(self, ids: Array, multipliers: Array) -> LagrangianTerms:
        """The given constraints' terms in the Lagrangian."""
        if not len(ids):
            return []
        costs = self._constraints.choose(ids).costs(multipliers, len(self.problem.classes))
        return [(self._model.bounded, costs)]

    def _row_hessians(self, ids: Array, multipliers: Array) -> RowHessians:
        count_hessian(self)
        of_rows = partial(_lagrangian_hessians, self._model, self.costs(ids, multipliers))
        return RowHessians(self.problem.rows, self._model.scores, self._ridge, self.theta, of_rows)

    def hessian(self, ids: Array, multipliers: Array) -> Array:
        """The Lagrangian's Hessian."""
        if not isinstance(self._model.scores, LinearScores):
            return super().hessian(ids, multipliers)
        return self._row_hessians(ids, multipliers).matrix()

    def curvature(self, ids: Array, multipliers: Array, *, rough: bool = False) -> Curvature:
        """A positive definite model of the Hessian; if `rough`, from a float32 sample of rows."""
        if not isinstance(self._model.scores, LinearScores):
            return super().curvature(ids, multipliers)
        return self._row_hessians(ids, multipliers).curvature(
            self._row_hessians(NO_IDS, NO_MULTIPLIERS), lambda: self.jacobian(ids), rough=rough
        )


def _gradients(block: Block, model: Model, theta: Array, chosen: Chosen) -> tuple[Array]:
    return (model.gradients(block, theta, chosen.classes, chosen.coefficients.on(block.viewpoint)),)


def _gradient_table(block: Block, model: Model, theta: Array, a: Coefficients) -> tuple[Array]:
    return (model.gradient_table(block, theta, a.used(block.viewpoint)),)


def _lagrangian_hessians(model: Model, costs: LagrangianTerms, block: Block, z: Array) -> Array:
    on_rows = [(outputs, a.on(block.viewpoint)) for outputs, a in costs]
    return model.row_hessians(z, block.target, on_rows)
