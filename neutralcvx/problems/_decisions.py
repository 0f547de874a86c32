"""Logistic regression with the bounds on its decisions, which are step functions of θ."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import logit

from neutralcvx._dask import is_dask
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_number
from neutralcvx.problems import _softmax
from neutralcvx.problems._logistic import LogisticProblem
from neutralcvx.problems._logistic_point import LogisticPoint

NEAR_BOUND = 0.005
"""Decisions change a whole row at a time, so a ratio this near its bound counts as at it."""


class DecisionProblem(LogisticProblem):
    """`LogisticProblem` with each row's one-hot decision in the place of f in the constraints.

    Those constraints have no derivatives. `sharpened` and `stand_in` give smooth problems.

    Parameters
    ----------
    threshold : float
        With two classes, the second is chosen where its probability exceeds this.
    X, y, **options
        As in `LogisticProblem`.
    """

    _temperature = 0.0
    _offset: Array | None = None

    def __init__(self, X: Table, y: Table, *, threshold: float = 0.5, **options: Any) -> None:
        if is_dask(X):
            raise ValueError(
                'constrain="decisions" sorts the rows, so it needs them in one process. Pass NumPy '
                "arrays, not Dask arrays."
            )
        super().__init__(X, y, **options)
        if self.user_terms is not None:
            raise ValueError(
                'coef_constraints and coef_penalty cannot be combined with constrain="decisions". '
                "Fit with them on probabilities, and pass that model to NeutralPostProcessor."
            )
        self.threshold = check_threshold(threshold, len(self.classes))
        self._cutoff = float(logit(self.threshold))

    def _point(self, theta: Array) -> LogisticPoint:
        if self._temperature == 0:
            return DecisionPoint(self, theta)
        return LogisticPoint(self, theta) if self._offset is None else _ShiftedPoint(self, theta)

    def stand_in(self, theta: Array) -> Self:
        """The problem on probabilities, each constraint shifted to equal the decisions' at θ."""
        other: Any = self.sharpened(1.0, self.threshold)
        actual = self.at(theta)
        offset = actual.values - other.at(theta).values
        # A class that nobody gets has no ratios to bound.
        other._offset = np.where(actual.is_defined, offset, -1e3)
        other._latest = None
        return other

    def _constant_loss(self) -> float:
        # Shifted constraints may rule out the constant model, which is then no fallback.
        return super()._constant_loss() if self._offset is None else np.inf


def check_threshold(threshold: float, n_classes: int) -> float:
    """Return a cut-off between 0 and 1, and refuse any but the default for several classes."""
    threshold = check_number("threshold", threshold, high=1, ends="()")
    if n_classes > 2 and threshold != 0.5:
        raise ValueError(
            f"threshold={threshold:g} needs two classes, but y has {n_classes}. Leave it at 0.5, "
            "and each row gets its most probable class."
        )
    return threshold


class _DecidingModel(_softmax.Model):
    def constrained(self, scores: Array, proba: Array | None = None) -> Array:
        """One-hot decisions. A tie goes to the earlier class, as it does in `predict`."""
        chosen = np.vstack([np.full(scores.shape[1], self.cutoff), scores]).argmax(axis=0)
        return (chosen == np.arange(len(scores) + 1)[:, None]).astype(float)


class DecisionPoint(LogisticPoint):
    """The decisions at one θ."""

    def __init__(self, problem: Any, theta: Array) -> None:
        super().__init__(problem, theta)
        self._model = _DecidingModel(*self._model._replace(temperature=1.0))
        self._has_slopes = False

    @property
    def is_chosen(self) -> Array:
        """Whether any row gets each class, of shape (n_classes,)."""
        return self._sums[1] > 0

    @property
    def is_defined(self) -> Array:
        """Whether each constraint's class is chosen, of shape (n_constraints,)."""
        return np.broadcast_to(self.is_chosen[:, None], self._grid).ravel()

    @cached_property
    def ratios(self) -> Array:
        """The ratios of the decisions; 1 for a class that nobody gets."""
        return np.where(self.is_chosen[:, None], super().ratios, 1.0)

    def binding(self) -> Array:
        """The ids of the constraints within 0.005 of their bound; none for constant decisions."""
        ids = np.flatnonzero(self.is_defined & (self.slack() <= NEAR_BOUND))
        nearest = np.sort(ids[np.argsort(self.slack()[ids])[:256]])
        return nearest if self.is_chosen.sum() > 1 else ids[:0]

    def jacobian(self, ids: Array) -> Array:
        """Refuse: decisions have no gradients."""
        if len(ids):
            raise ValueError(
                "Constraints on decisions are step functions, which no solver can follow. Solve "
                "problem.sharpened(temperature, threshold), or call the estimator's fit."
            )
        return np.empty((0, self.problem.n_params))


class _ShiftedPoint(LogisticPoint):
    @cached_property
    def values(self) -> Array:
        return super().values + self.problem._offset

    @property
    def violation(self) -> float:
        return max(float(self.values.max()), 0.0)
