"""Dwork, Hardt, Pitassi, Reingold and Zemel's Lipschitz classifier (2012), on a subsample."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from sklearn.utils import check_random_state, gen_batches

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_count, check_number
from neutralcvx.baselines._base import GroupClassifier
from neutralcvx.baselines._logistic import converged_logistic
from neutralcvx.exceptions import InputError

_MAX_ANCHORS = 5000
_SLACK = 1e-7


class LipschitzClassifier(GroupClassifier):
    """A randomised classifier that treats similar rows alike, found by a linear program.

    ::

        minimise    mean(p_i (1 − r_i) + (1 − p_i) r_i)        the expected error
        subject to  |p_i − p_j| ≤ scale · d(x_i, x_j)          for every pair of anchors

    p_i is the probability of a positive decision, and r_i is Pr(y₊ | x_i) by a logistic regression
    on all rows, without the viewpoint. The anchors are a subsample, spaced evenly through each
    group's r. Any other row gets the middle of the interval that the anchors allow it, which
    keeps the Lipschitz condition. The target has two classes.

    Parameters
    ----------
    scale : float
    parity : float, optional
        Also bound the difference between any two groups' mean p. The Lipschitz condition is then
        asked only within each group, since across groups the two would force p to be flat.
    distance : callable, optional
        `distance(A, B)` gives the metric d between two sets of rows, of shape (len(A), len(B)).
        The default is |r(x) − r(x′)|: rows are similar if they are similarly likely to be positive.
    n_anchors : int
        About this many, and at most 5,000.
    random_state : int, RandomState or None
        Seeds `predict`, which draws its decisions. A threshold on p would void the guarantee.

    Attributes
    ----------
    anchors_ : array of shape (n_anchors, n_features)
    anchor_groups_ : array of shape (n_anchors,)
        Positions in `groups_`; zeros without `parity`, when `sensitive_features` is ignored.
    anchor_proba_ : array of shape (n_anchors,)
    risk_model_ : LogisticRegression
    classes_, groups_
    """

    def __init__(
        self,
        *,
        scale: float = 10.0,
        parity: float | None = None,
        distance: Callable[[Array, Array], Array] | None = None,
        n_anchors: int = 500,
        random_state: Any = None,
    ) -> None:
        self.scale = scale
        self.parity = parity
        self.distance = distance
        self.n_anchors = n_anchors
        self.random_state = random_state

    @property
    def _uses_groups(self) -> bool:
        return self.parity is not None

    def predict(self, X: Table, *, sensitive_features: Table = None) -> Array:
        """Decisions drawn with the probabilities of `predict_proba`, of shape (n_rows,)."""
        positive = self.predict_proba(X, sensitive_features=sensitive_features)[:, 1]
        draws = check_random_state(self.random_state).random_sample(len(positive))
        return self.classes_[(draws < positive).astype(int)]

    def _fit(self, X: Array, y: Array, groups: Array) -> None:
        check_number("scale", self.scale)
        check_count("n_anchors", self.n_anchors)
        check_number("n_anchors", self.n_anchors, low=1, high=_MAX_ANCHORS, ends="[]")
        if self.parity is not None:
            check_number("parity", self.parity, high=1, ends="[]")
        self.risk_model_ = converged_logistic().fit(X, y)
        risk = self._risk(X)
        rows = _evenly_spaced(risk, groups, self.n_anchors)
        self.anchors_, self.anchor_groups_ = X[rows], groups[rows]
        self._anchor_risk = risk[rows]
        self.anchor_proba_ = self._solve(self._allowance(self.anchors_, self.anchor_groups_))

    def _risk(self, X: Array) -> Array:
        return self.risk_model_.predict_proba(X)[:, 1]

    def _allowance(self, X: Array, groups: Array) -> Array:
        """How far each row's p may lie from each anchor's, of shape (n_rows, n_anchors)."""
        if self.distance is None:
            distance = np.abs(self._risk(X)[:, None] - self._anchor_risk)
        else:
            distance = np.asarray(self.distance(X, self.anchors_), dtype=float)
            if distance.shape != (len(X), len(self.anchors_)) or not (distance >= 0).all():
                raise InputError(
                    "distance(A, B) must return non-negative numbers of shape (len(A), len(B)).",
                    "distance",
                )
        is_compared = groups[:, None] == self.anchor_groups_
        return np.where(is_compared, np.minimum(self.scale * distance, 1), 1.0)

    def _solve(self, allowance: Array) -> Array:
        """Solve the program with a few of its pairs, and add others until none is violated."""
        p = cp.Variable(len(allowance), bounds=[0, 1])
        error = cp.Minimize((1 - 2 * self._anchor_risk) @ p)
        # The anchors are sorted by r, so under the default distance neighbours imply the rest.
        pairs = np.column_stack([np.arange(p.size), np.roll(np.arange(p.size), -1)])
        while True:
            first, second = pairs.T
            lipschitz = cp.abs(p[first] - p[second]) <= allowance[first, second]
            program = cp.Problem(error, [lipschitz, *self._parity_constraints(p)])
            program.solve(solver=cp.SCIPY, scipy_options={"method": "highs"})
            if program.status != cp.OPTIMAL:
                raise RuntimeError(f"The linear program ended as {program.status}.")
            excess = np.abs(p.value[:, None] - p.value) - allowance
            excess[first, second] = 0
            violators = np.flatnonzero(excess.max(axis=1) > _SLACK)
            if not len(violators):
                return np.clip(p.value, 0, 1)
            worst = np.column_stack([violators, excess[violators].argmax(axis=1)])
            pairs = np.vstack([pairs, worst])

    def _parity_constraints(self, p: cp.Variable) -> list[cp.Constraint]:
        if self.parity is None:
            return []
        members = np.eye(len(self.groups_))[self.anchor_groups_]
        rates = p @ (members / members.sum(axis=0))
        return [cp.max(rates) - cp.min(rates) <= self.parity]

    def _proba(self, X: Array, groups: Array) -> Array:
        positive = np.empty(len(X))
        for rows in gen_batches(len(X), 512):
            allowance = self._allowance(X[rows], groups[rows])
            lowest = (self.anchor_proba_ - allowance).max(axis=1, initial=0.0)
            highest = (self.anchor_proba_ + allowance).min(axis=1, initial=1.0)
            positive[rows] = (lowest + highest) / 2
        return np.column_stack([1 - positive, positive])


def _evenly_spaced(risk: Array, groups: Array, n_wanted: int) -> Array:
    """Rows at evenly spaced ranks of `risk` in each group, in proportion to the group's size."""
    chosen = []
    for group in range(groups.max() + 1):
        rows = np.flatnonzero(groups == group)
        count = int(np.clip(round(n_wanted * len(rows) / len(groups)), 1, len(rows)))
        ranks = ((np.arange(count) + 0.5) * len(rows) / count).astype(int)
        chosen.append(rows[np.argsort(risk[rows], kind="stable")[ranks]])
    return np.concatenate(chosen)
