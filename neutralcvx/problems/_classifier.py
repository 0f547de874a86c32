"""Any classifier under any bounds of the form mean(f_ik a_i) ≤ b."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy.optimize import brentq
from sklearn.utils import check_array

from neutralcvx._curvature import MAX_DENSE_PARAMS
from neutralcvx._rows import ENOUGH_ROWS, Block, Rows, TrainingRows
from neutralcvx._typing import Array, Table
from neutralcvx.constraints import Bound, Constraints, check_eta, read_bounds, with_bounds
from neutralcvx.exceptions import InputError
from neutralcvx.models import Likelihood, LinearScores, Links, Model, Scores, TiltedModel
from neutralcvx.problems._arguments import check_theta
from neutralcvx.problems._base import SMALL, Problem
from neutralcvx.problems._classifier_point import ClassifierPoint
from neutralcvx.problems._user_terms import UserTerms

_FAR = 30.0  # in log odds


class ClassifierProblem(Problem):
    """Minimise mean(−log f(y_i | x_i; θ)) plus a ridge penalty, subject to the constraints.

    The parts never change. Another problem shares some of them, and replaces others.
    """

    def __init__(
        self,
        rows: TrainingRows,
        model: Model,
        constraints: Constraints,
        C: float,
        user_terms: UserTerms | None = None,
    ) -> None:
        self.rows, self.model, self.constraints = rows, model, constraints
        self.C, self.user_terms, self.n_params = C, user_terms, model.n_params

    def _with(self, **parts: Any) -> Self:
        other = copy(self)
        vars(other).update(parts)
        other.n_params = other.model.n_params
        return other

    @property
    def eta(self) -> float:
        """The ceiling on every ratio, less 1."""
        return self.constraints.eta

    @eta.setter
    def eta(self, eta: float) -> None:
        self.constraints = replace(self.constraints, eta=check_eta(eta))

    @property
    def classes(self) -> Array:
        """The sorted labels, of shape (n_classes,)."""
        return self.constraints.classes

    @property
    def class_shares(self) -> Array:
        """The share of the weight that has each label."""
        return self.constraints.class_shares

    @property
    def is_small(self) -> bool:
        """Whether an iteration costs little more than its CVXPY problem."""
        return self.rows.count * self.n_params <= SMALL

    @property
    def ridge(self) -> Array:
        """The objective adds ½ Σ ridge · θ²."""
        strength = np.full(self.n_params, 1 / (self.C * self.rows.total_weight))
        return strength * self.model.scores.penalised

    @property
    def has_dear_hessian(self) -> bool:
        """A Hessian's cost grows with the inputs, and a Jacobian's with the viewpoint's values."""
        scores, indicators = self.model.scores, self.constraints.indicators
        if (
            not isinstance(scores, LinearScores)
            or self.is_small
            or self.n_params > MAX_DENSE_PARAMS
        ):
            return False
        return self.rows.rough_share * scores.shape[1] >= 25 + 2 * indicators.everybody

    def at(self, theta: Array) -> ClassifierPoint:
        """Evaluate the problem at θ, of shape (n_params,)."""
        return ClassifierPoint(self, check_theta(theta, self.n_params))

    def start(self) -> Array:
        """The constant model, or the θ at which the problem is anchored, neutral or not."""
        return self.model.origin if isinstance(self.model, TiltedModel) else super().start()

    def unconstrained_fit(self) -> Array:
        """The θ that minimises the objective alone."""
        is_known = isinstance(self.model, TiltedModel)
        return self.start() if is_known else super().unconstrained_fit()

    def constant(self) -> Array:
        """The θ that predicts the class shares for every row, adjusted to any selection rate."""
        return self._predicting(self.constraints.constant_shares)

    def _predicting(self, shares: Array) -> Array:
        return self.model.scores.constant(self.model.likelihood.constant(shares))

    def shrunk(self, theta: Array, share: float) -> Array:
        """Shrinking changes a selection rate, which the intercept then restores."""
        theta, rate = super().shrunk(theta, share), self.constraints.rate
        if rate is None or share == 0:
            return theta
        positive = self.constraints.positive
        odds = self.constraints.constant_shares * np.exp(np.eye(len(self.classes))[positive])
        way = self._predicting(odds / odds.sum()) - self.constant()

        def surplus(length: float) -> float:
            return self.at(theta + length * way).overall_rates[positive] - rate.value

        if surplus(-_FAR) * surplus(_FAR) > 0:
            return theta
        return theta + brentq(surplus, -_FAR, _FAR, xtol=1e-9) * way

    def coarse(self) -> Self | None:
        """The problem on a subsample, if that has enough of every class and group."""
        subsample, indicators = self.rows.for_start, self.constraints.indicators
        if not subsample or indicators.continuous or indicators.stored or self.user_terms:
            return None
        class_shares, shares, n_rows = subsample.sum(_shares, len(self.classes))
        if min(*class_shares, *shares) * n_rows < ENOUGH_ROWS:
            return None
        of_groups, of_strata = np.split(shares, [len(indicators.groups)])
        strata = [(*one[:2], x) for one, x in zip(indicators.others, of_strata, strict=True)]
        indicators = replace(indicators, shares=of_groups, others=strata)
        return self._with(
            rows=replace(self.rows, all=subsample, count=n_rows, for_start=None),
            constraints=replace(self.constraints, indicators=indicators, class_shares=class_shares),
        )

    def penalised(self) -> Self | None:
        """The problem at C = 1, if its own is larger."""
        return self._with(C=1.0) if self.C > 1 else None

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
                raise InputError(f"{name} must be a {kind.__name__} object; got {part!r}.", name)
        if scores is not None and self.user_terms is not None:
            raise InputError(
                "coef_constraints and coef_penalty apply only to linear scores.", "scores"
            )
        if self.model.bounded is not self.model.likelihood:
            raise ValueError("with_model needs a problem that bounds probabilities, not decisions.")
        model = Model.of(scores or self.model.scores, likelihood or self.model.likelihood)
        model.check(self.class_shares, self.rows.scaling)
        rows = self.rows if scores is None else replace(self.rows, compact=None)
        return ClassifierProblem(rows, model, self.constraints, self.C, self.user_terms)

    def with_bounds(self, *bounds: Bound) -> Self:
        """A problem with further bounds, whose constraints get the next ids."""
        bounds, rows = read_bounds({"bounds": bounds}), self.rows
        constraints, extended = with_bounds(self.constraints, rows.all, bounds)
        if extended is not rows.all:  # the subsamples lack the new coefficients
            rows = replace(rows, all=extended, for_hessians=None, for_start=None, compact=None)
        return self._with(rows=rows, constraints=constraints)

    def with_constraints(self, constraints: Constraints) -> Self:
        """A problem with other constraints on the same indicators."""
        return self._with(constraints=constraints)

    def scores(self, theta: Array, X: Table = None) -> Array:
        """Scores relative to class 0, (n_rows, n_classes − 1), of X or else of its own rows."""
        rows, theta = self.rows.all, np.asarray(theta, dtype=np.float64)
        if X is not None:
            X, width = check_array(X, accept_sparse="csr"), len(self.rows.scaling.scale)
            if X.shape[1] != width:
                raise InputError(f"X has {X.shape[1]} columns, but the problem has {width}.", "X")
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
