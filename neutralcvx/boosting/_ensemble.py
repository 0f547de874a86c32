"""A forest and its corrections, as a linear model on their outputs."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cvxpy as cp
import lightgbm
import numpy as np

from neutralcvx._typing import Array, Table
from neutralcvx.boosting._corrections import Corrections
from neutralcvx.boosting._forest import Forest, raw_scores
from neutralcvx.boosting._text import rescaled
from neutralcvx.problems import LogisticProblem
from neutralcvx.solvers import LinearFamily


class Weights(NamedTuple):
    """Of shape (n_scores, n_scores + n_corrections) and (n_scores,), as in scikit-learn."""

    coef: Array
    intercept: Array

    def theta(self, problem: LogisticProblem) -> Array:
        """The same model in a problem, which may have further corrections."""
        n_new = len(problem.rows.scaling.scale) - self.coef.shape[1]
        return problem.parameters(np.pad(self.coef, ((0, 0), (0, n_new))), self.intercept)


@dataclass(frozen=True)
class Ensemble:
    """Class k scores w_k · (the forest's score for k) + Σ_t w_kt · correction_t + b_k."""

    forest: Forest
    corrections: Corrections

    @property
    def plain(self) -> Weights:
        """The weights that give the forest itself."""
        n_scores = self.forest.scores.shape[1]
        return Weights(np.eye(n_scores), np.zeros(n_scores))

    def training_features(self, corrections: list[Array]) -> Array:
        """The forest's scores, and one of the lists of `Corrections`, as columns."""
        return np.array([*self.forest.scores.T, *corrections]).T

    def features(self, X: Table) -> Array:
        """The forest's scores and each correction, on any rows."""
        return np.hstack([raw_scores(self.forest.booster, X), self.corrections.predict(X)])

    def family(
        self, bounds: LinearFamily, corrections: list[Array], anchor: Weights
    ) -> LinearFamily:
        """The weights under a family's `bounds`. The best give the probabilities of an `anchor`."""
        is_monotone = any(self.forest.text.slopes)
        limits = partial(_limits, is_monotone) if is_monotone or len(anchor.coef) > 1 else None
        problem = bounds.problem.with_inputs(self.training_features(corrections), limits)
        return bounds.with_problem(problem.anchored(anchor.theta(problem)))

    def booster(self, weights: Weights) -> lightgbm.Booster:
        """One plain model with these weights in its leaves."""
        text, (coef, intercept) = self.forest.text, weights
        coef = coef.clip(0) if any(text.slopes) else coef  # of the cone solver's rounding
        shifts, n_scores = np.pad(intercept, (0, len(text.trees))), len(intercept)
        trees = [
            rescaled(tree, coef.diagonal()[number % n_scores], shifts[number])
            for number, tree in enumerate(text.trees)
        ]
        return text.booster(trees + self.corrections.rounds(coef[:, n_scores:]))


def _limits(is_monotone: bool, coef: cp.Expression) -> list[cp.Constraint]:
    """A tree of the forest adds to its own class only. A negative weight would turn a slope."""
    is_foreign = np.zeros(coef.shape, dtype=bool)
    is_foreign[:, : len(is_foreign)] = ~np.eye(len(is_foreign), dtype=bool)
    limits = [coef[np.nonzero(is_foreign)] == 0] if is_foreign.any() else []
    return limits + [coef[np.nonzero(~is_foreign)] >= 0] * is_monotone
