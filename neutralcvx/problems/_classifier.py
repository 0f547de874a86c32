"""Any classifier under any bounds of the form mean(f_ik a_i) ≤ b."""

from dataclasses import replace
from typing import Self

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq
from sklearn.utils import check_array

from neutralcvx._curvature import MAX_DENSE_PARAMS
from neutralcvx._rows import ENOUGH_ROWS, Block, Rows, TrainingRows
from neutralcvx._typing import Array, Table
from neutralcvx.constraints import (
    Bound,
    Comparisons,
    Constraints,
    check_ceiling,
    check_floor,
    store,
)
from neutralcvx.models import Likelihood, LinearScores, Links, Model, Scores
from neutralcvx.problems._classifier_point import ClassifierPoint
from neutralcvx.problems._composed import ComposedProblem

_FAR = 30.0  # in log odds


class ClassifierProblem(ComposedProblem):
    """Minimise mean(−log f(y_i | x_i; θ)) plus a ridge penalty, subject to the constraints."""

    model: Model
    constraints: Constraints

    def __init__(
        self, rows: TrainingRows, model: Model, constraints: Constraints, C: float
    ) -> None:
        super().__init__(rows, model, constraints)
        self.classes, self.class_shares, self.C = constraints.classes, constraints.class_shares, C

    @property
    def min_ratio(self) -> float | None:
        """The floor on every ratio."""
        return self.constraints.min_ratio

    @min_ratio.setter
    def min_ratio(self, floor: float | None) -> None:
        self.constraints = replace(self.constraints, min_ratio=check_floor(floor))

    @property
    def ridge(self) -> Array:
        """The objective adds ½ Σ ridge · θ²."""
        strength = np.full(self.n_params, 1 / (self.C * self.rows.total_weight))
        return strength * self.model.scores.penalised

    @property
    def has_dear_hessian(self) -> bool:
        """A Hessian's cost grows with the inputs, and a Jacobian's with the viewpoint's values."""
        scores, columns = self.model.scores, self.constraints.columns
        if (
            not isinstance(scores, LinearScores)
            or self.is_small
            or self.n_params > MAX_DENSE_PARAMS
        ):
            return False
        return self.rows.rough_share * scores.shape[1] >= 25 + 2 * columns.everybody

    def _point(self, theta: Array) -> ClassifierPoint:
        return ClassifierPoint(self, theta)

    def _checked_eta(self, eta: float) -> float:
        return check_ceiling(eta)

    def constant(self) -> Array:
        """The θ that predicts the class shares for every row, adjusted to any selection rate."""
        return self._predicting(self.constraints.constant_shares)

    def _predicting(self, shares: Array) -> Array:
        return self.model.scores.constant(self.model.likelihood.constant(shares))

    def shrunk(self, theta: Array, share: float) -> Array:
        """Shrinking changes a selection rate, which the intercept then restores."""
        theta, rate = super().shrunk(theta, share), self.constraints.rate
        if rate is None or share == 0 or not self.is_smooth:
            return theta
        odds = self.constraints.constant_shares * np.exp(np.eye(len(self.classes))[rate.positive])
        way = self._predicting(odds / odds.sum()) - self.constant()

        def surplus(length: float) -> float:
            return self.at(theta + length * way).overall_rates[rate.positive] - rate.value

        if surplus(-_FAR) * surplus(_FAR) > 0:
            return theta
        return theta + brentq(surplus, -_FAR, _FAR, xtol=1e-9) * way

    def coarse(self) -> Self | None:
        """The problem on the pilot sample, if that has enough of every class and group."""
        pilot, columns = self.rows.pilot, self.constraints.columns
        if pilot is None or columns.continuous or columns.others or self.user_terms is not None:
            return None
        class_shares, shares, n_rows = pilot.sum(_shares, len(self.classes))
        if min(*class_shares, *shares) * n_rows < ENOUGH_ROWS:
            return None
        columns = replace(columns, shares=shares)
        return self._recomposed(
            type(self),
            rows=replace(self.rows, all=pilot, count=n_rows, pilot=None),
            constraints=replace(self.constraints, columns=columns, class_shares=class_shares),
            class_shares=class_shares,
        )

    def step_length(self, step: Array) -> float:
        """The root-mean-square change of linear scores; for others, the length of the step."""
        if not isinstance(self.model.scores, LinearScores):
            return super().step_length(step)
        rows = self.rows.rough if self.rows.scaling.far is None else self.rows.all
        return float(np.sqrt(rows.sum(_square_scores, self.model, step)[0].mean()))

    @property
    def _linear(self) -> LinearScores:
        if not isinstance(self.model.scores, LinearScores):
            name = type(self.model.scores).__name__
            raise ValueError(f"This needs linear scores, but the problem has a {name}.")
        return self.model.scores

    def coefficients(self, theta: Array) -> tuple[Array, Array]:
        """scikit-learn's `coef_` and `intercept_` for θ, in the units of X."""
        return self._linear.coefficients(theta)

    def parameters(self, coef: Array, intercept: Array) -> Array:
        """The θ of a model with scikit-learn's `coef_` and `intercept_`."""
        return self._linear.parameters(coef, intercept)

    def cvxpy_coef(self, theta: cp.Expression) -> cp.Expression:
        """`coef_` in the user's units, as an expression in θ."""
        return self._linear.cvxpy_coef(theta)

    def with_model(
        self, *, scores: Scores | None = None, likelihood: Likelihood | None = None
    ) -> "ClassifierProblem":
        """The same rows and bounds, with other scores or another likelihood."""
        for name, part, kind in ("scores", scores, Scores), ("likelihood", likelihood, Likelihood):
            if not isinstance(part, kind | None):
                raise ValueError(f"{name} must be a {kind.__name__} object; got {part!r}.")
        if scores is not None and self.user_terms is not None:
            raise ValueError("coef_constraints and coef_penalty apply only to linear scores.")
        if self.model.bounded is not self.model.likelihood:
            raise ValueError("with_model needs a problem that bounds probabilities, not decisions.")
        model = Model.of(scores or self.model.scores, likelihood or self.model.likelihood)
        model.check(self.class_shares, self.rows.scaling)
        rows = self.rows if scores is None else replace(self.rows, compact=None)
        return self._recomposed(ClassifierProblem, model=model, rows=rows)

    def with_bounds(self, *bounds: Bound) -> Self:
        """The same problem with further bounds, whose constraints get the next ids."""
        rows, columns, lines = self.rows.all, self.constraints.columns, self.constraints.others
        for bound in bounds:
            added, columns, rows = store(bound, columns, rows, len(self.classes))
            lines += (added,)
        return self._recomposed(
            type(self),
            rows=replace(self.rows, all=rows, sketch=None, pilot=None, compact=None),
            constraints=replace(self.constraints, columns=columns, others=lines),
        )

    def with_lines(self, *lines: Comparisons) -> Self:
        """The same problem with further comparisons of the columns that it has."""
        others = (*self.constraints.others, *lines)
        return self.with_constraints(replace(self.constraints, others=others))

    def with_constraints(self, constraints: Constraints) -> Self:
        """The same problem with other constraints on the columns that it has."""
        return self._recomposed(type(self), constraints=constraints)

    def scores(self, theta: Array, X: Table = None) -> Array:
        """Scores relative to class 0, (n_rows, n_classes − 1), of X or else of its own rows."""
        rows, theta = self.rows.all, np.asarray(theta, dtype=np.float64)
        if X is not None:
            X, width = check_array(X, accept_sparse="csr"), len(self.rows.scaling.scale)
            if X.shape[1] != width:
                raise ValueError(f"X has {X.shape[1]} columns, but the problem has {width}.")
            blank = np.zeros(X.shape[0])
            rows = Rows(Block(X, blank, blank, blank[None], self.rows.scaling).split())
        return np.hstack([self.model.forward(block, theta) for block in rows.blocks]).T

    def predict_proba(self, theta: Array, X: Table = None) -> Array:
        """The likelihood's f, of shape (n_rows, n_classes), at those `scores`."""
        return self.model.likelihood.proba(self.scores(theta, X).T).T

    def row_coefficients(self, ids: Array | None = None) -> tuple[Array, Array, Array]:
        """The k (m,), a (m, n_rows) and b (m,) with `values[ids]` = Σ_i f_ik a_i − b.

        Here a includes the rows' weights. By default `ids` are all constraints.
        """
        ids = np.arange(len(self.constraints)) if ids is None else ids
        classes, a, b = self.constraints.choose(ids)
        viewpoint, weight = map(self.rows.all.column, ("viewpoint", "weight"))
        return classes.copy(), a.on(viewpoint) * weight, b.copy()

    def cvxpy_scores(self, theta: cp.Expression, links: Links = None) -> cp.Expression:
        """`scores` as an affine expression in θ.

        If `links` is a list, the expression keeps the zeros of X by means of a helper variable,
        and the equality that defines it is appended.
        """
        return self._linear.cvxpy_scores(theta, self.rows.all.gather(), links)

    def cvxpy_values(self, proba: cp.Expression, ids: Array | None = None) -> cp.Expression:
        """The constraints' values as an affine expression in f, of shape (n_rows, n_classes)."""
        classes, a, b = self.row_coefficients(ids)
        return (a @ proba)[np.arange(len(b)), classes] - b


def _shares(block: Block, n_classes: int) -> tuple[Array, Array, int]:
    by_class = np.bincount(block.target, block.weight, n_classes)
    return by_class, block.viewpoint @ block.weight, len(block.weight)


def _square_scores(block: Block, model: Model, step: Array) -> tuple[Array]:
    weight = block.weight
    if block.scaling and (far := block.scaling.far):  # whose rows would drown the others
        weight = weight * ~far.are_far(far.deviations(block.inputs)).any(axis=1)
    return (np.square(model.forward(block, step)) @ weight,)
