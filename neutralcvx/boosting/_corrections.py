"""Small trees that take Newton steps on the Lagrangian, each on one part of the rows.

With multipliers λ, row i has the costs c_ik = Σ λ a_i. For the forest's probabilities p it adds

    KL(p_i ‖ f_i) + Σ_k c_ik f_ik

to the Lagrangian. Each part of the rows grows a chain of trees of its own, and one correction is
the mean of a few successive trees of each. For the other part's trees, a row is as good as new.
"""

from typing import Any, TypeAlias

import lightgbm
import numpy as np

from neutralcvx._intervals import effective_size
from neutralcvx._typing import Array, Table
from neutralcvx.boosting._forest import Forest, raw_scores
from neutralcvx.boosting._text import ModelText, rescaled
from neutralcvx.models import Outputs, Sharpened, Softmax

Terms: TypeAlias = list[tuple[Outputs, Array]]
"""Each bounded output f, with its costs c of shape (n_classes, n_rows)."""

_STAGE = 10  # trees in each chain
_MOST_LEAVES = 15
_LEAST_SHARE = 0.005  # of the rows, in a leaf
# The user's other settings hold. These would make sense only for the forest's own loss.
_SETTINGS = {
    **{"objective": "none", "num_class": 1, "boosting": "gbdt", "data_sample_strategy": "bagging"},
    **{"metric": "none", "bagging_freq": 0, "min_gain_to_split": 0, "lambda_l1": 0},
    **{"learning_rate": 0.6, "lambda_l2": 20, "min_sum_hessian_in_leaf": 1e-3},
}


class Corrections:
    """The corrections so far.

    Parameters
    ----------
    forest : Forest
    parts : array of shape (n_rows,)
        The part of each row: 0 for all, or 0 and 1.

    Attributes
    ----------
    mean, own, unseen : lists of arrays of shape (n_rows,)
        Each correction on the training rows: as it is, by the trees of the row's own part, and by
        the other's. With one part they are the same.
    """

    def __init__(self, forest: Forest, parts: Array) -> None:
        self._forest, self._is_own = forest, parts == np.arange(parts.max() + 1)[:, None]
        self.mean: list[Array] = []
        self.own: list[Array] = []
        self.unseen: list[Array] = []
        self._owners: list[int] = []  # the correction of each tree
        self._total = np.zeros(len(parts))
        self._booster: Any = None

    def _start(self, costs: Any, weight: Array) -> lightgbm.Booster:
        """Trees are the smaller the fewer rows bear the costs, as those of a small group do."""
        spread = costs - costs.mean(axis=0)
        masses = weight * np.square(spread - (spread @ weight)[:, None]).sum(axis=0)
        n_bearers = effective_size(masses)
        given, least = self._forest.settings, int(_LEAST_SHARE * np.count_nonzero(weight))
        n_leaves = int(np.clip(np.sqrt(n_bearers) / 4, 3, _MOST_LEAVES))
        sizes = {
            "num_leaves": min(n_leaves, given.get("num_leaves", n_leaves)),
            "min_data_in_leaf": max(least, 5, given.get("min_data_in_leaf", 0)),
        }
        return lightgbm.Booster(given | _SETTINGS | sizes, self._forest.data)

    def grow(self, z: Array, p: Array, terms: Terms, weight: Array, size: int) -> None:
        """Add a stage of `size` corrections or 10, from scores (K − 1, n), p (K, n) and costs.

        The classes take turns to be the one whose score a correction is grown for.
        """
        self._booster = self._booster or self._start(sum(costs for _, costs in terms), weight)
        weight = weight * np.count_nonzero(weight)
        for steps in np.array_split(range(_STAGE), min(size, _STAGE)):
            k, trees = 1 if len(p) == 2 else len(self.mean) % len(p), np.zeros(self._is_own.shape)
            way = np.eye(len(p))[1:, [k]] - (k == 0)
            for _ in steps:
                now = z + way * (trees * self._is_own).sum(axis=0)
                f, (slope, curvature) = Softmax().proba(now)[k], _derivatives(terms, now, k)
                gradient = weight * (f - p[k] + slope)
                hessian = weight * (f * (1 - f) + np.maximum(curvature, 0))
                trees += [self._tree(gradient * own, hessian * own) for own in self._is_own]
            self.mean.append(trees.mean(axis=0))
            self.own.append((trees * self._is_own).sum(axis=0))
            self.unseen.append((trees * self._is_own[::-1]).sum(axis=0))
            z = z + way * self.own[-1]

    def _tree(self, gradient: Array, hessian: Array) -> Array:
        """Grow one, and return its output. Where no split gains anything there is none, and 0."""
        kept, before = self._forest.kept, self._total.copy()

        def look(scores: Array, _: Any) -> list[Any]:
            self._total[kept] = scores
            return []

        self._booster.update(fobj=lambda *_: (gradient[kept], hessian[kept]))
        self._owners += [len(self.mean)] * (self._booster.num_trees() - len(self._owners))
        self._booster.eval_train(look)  # which spares predicting them
        return self._total - before

    def predict(self, X: Table) -> Array:
        """`mean` on any rows, of shape (n_rows, n_corrections)."""
        outputs = np.zeros((X.shape[0], len(self.mean)))
        for tree, owner in enumerate(self._owners):
            scores = raw_scores(self._booster, X, start_iteration=tree, num_iteration=1)
            outputs[:, owner] += scores[:, 0] / len(self._is_own)
        return outputs

    def rounds(self, coef: Array) -> list[str]:
        """The trees for weights of shape (n_scores, n_corrections): a round for each one."""
        trees = ModelText.of(self._booster).trees if self._owners else []
        return [
            rescaled(tree, weight / len(self._is_own))
            for tree, owner in zip(trees, self._owners, strict=True)
            if np.abs(coef[:, owner]).max() > 1e-12
            for weight in coef[:, owner]
        ]


def _derivatives(terms: Terms, z: Array, k: int) -> tuple[Array, Array]:
    """The first and the second derivative of each row's Σ c f in the score of class k."""
    slope, curvature = np.zeros((2, z.shape[1]))
    for outputs, costs in terms:
        f, unit = outputs.proba(z), outputs.temperature if isinstance(outputs, Sharpened) else 1
        own = f[k] * (costs[k] - (f * costs).sum(axis=0)) / unit
        slope, curvature = slope + own, curvature + own * (1 - 2 * f[k]) / unit
    return slope, curvature
