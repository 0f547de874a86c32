"""η-neutral logistic regression as an optimisation problem."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy.special import entr, logit

from neutralcvx._curvature import MAX_DENSE_PARAMS
from neutralcvx._dask import is_dask
from neutralcvx._newton import newton_step
from neutralcvx._rows import Block, Rows, TrainingRows, survey
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_aligned, check_number
from neutralcvx.constraints import Bound, Constraints, check_eta, read_bounds, stratify, with_bounds
from neutralcvx.models import (
    Decisions,
    LinearScores,
    Links,
    Model,
    Outputs,
    Sharpened,
    Softmax,
    TiltedModel,
    one_hot,
)
from neutralcvx.problems._arguments import read_labelled_rows
from neutralcvx.problems._base import loss_curvature, unconstrained_minimum
from neutralcvx.problems._classifier import ClassifierProblem
from neutralcvx.problems._user_terms import CoefConstraints, CoefPenalty, UserTerms
from neutralcvx.viewpoints import Strata, Viewpoint, read_controls

_SMALL_HESSIAN = 2e7  # multiplications below which an exact Hessian costs next to nothing


class LogisticProblem(ClassifierProblem):
    """Logistic regression under η-neutrality, for any number of classes and viewpoints.

    With f_ik = softmax(W x_i + b)_k and a_iv = g(v | x_i) / mean(g(v | x)) − (1 + η)::

        minimise    mean(−log f_i,y_i) + ‖W‖² / (2 C N)
        subject to  mean(f_ik a_iv) / π_k ≤ 0    for every class k and viewpoint value v

    Means are weighted, N is the total weight, and π_k is the share of the labels in class k.
    θ is in standardised coordinates; `coefficients` and `parameters` convert it. `with_model` and
    `with_bounds` give the problem with another model, or with further bounds. X must not change
    while the problem is in use, since some of it is read in place and some is copied.

    Parameters
    ----------
    X : array, sparse matrix or Dask array of shape (n_rows, n_features)
    y : array of shape (n_rows,)
    sensitive_features, sensitive_proba, viewpoints
        Exactly one of: group labels, group probabilities of shape (n_rows, n_groups), or a list of
        `DiscreteViewpoint` and `ContinuousViewpoint`, each bounded on its own.
    eta : float
    C : float
        As in scikit-learn; `np.inf` is the paper's unpenalised loss.
    sample_weight : array of shape (n_rows,), optional
    bounds : list of Bound
        Further bounds.
    coef_constraints, coef_penalty : callable, optional
        Functions of `coef`, a CVXPY expression shaped like scikit-learn's `coef_`. They return a
        list of convex constraints, and a convex term that is added to the objective.
    min_ratio, min_impact_ratio, selection_rate, pos_label, conditional_on, control_features
        As in `NeutralLogisticRegression` and its `fit`.

    Attributes
    ----------
    classes : array of shape (n_classes,)
    class_shares : array of shape (n_classes,)
    """

    def __init__(
        self,
        X: Table,
        y: Table,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        viewpoints: Sequence[Viewpoint] | None = None,
        eta: float = 0.05,
        C: float = 1.0,
        sample_weight: Table = None,
        min_ratio: float | None = None,
        coef_constraints: CoefConstraints | None = None,
        coef_penalty: CoefPenalty | None = None,
        min_impact_ratio: float | None = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        conditional_on: str | None = None,
        control_features: Table = None,
        bounds: Sequence[Bound] = (),
    ) -> None:
        bounds = read_bounds(locals())  # which picks its keywords from the arguments
        eta, C = check_eta(eta), check_number("C", C, ends="(]")
        check_aligned("X", X, control_features=control_features)
        control, controls = read_controls(
            control_features.compute() if is_dask(control_features) else control_features
        )
        has_strata = conditional_on is not None or control_features is not None
        tables = sensitive_features, sensitive_proba, viewpoints, sample_weight
        rows, (n_rows, n_features), classes, totals, indicators = read_labelled_rows(
            X, y, *tables, control if has_strata else None
        )
        if strata := Strata.among(controls, classes.tolist(), conditional_on, pos_label):
            rows, indicators = stratify(rows, indicators, strata)
        size, total = (len(classes) - 1) * (n_features + 1), totals.sum()
        constraints = Constraints(indicators, classes, totals / total, eta, pos_label=pos_label)
        constraints, rows = with_bounds(constraints, rows, bounds)
        is_worth_sampling = size <= MAX_DENSE_PARAMS and n_rows * size**2 > _SMALL_HESSIAN
        surveyed = survey(rows, n_rows, total, 4 / (C * total), with_samples=is_worth_sampling)
        has_user_terms = coef_constraints is not None or coef_penalty is not None
        scores = LinearScores(surveyed.scaling, len(classes), sum_to_zero=not has_user_terms)
        terms = UserTerms(coef_constraints, coef_penalty, scores) if has_user_terms else None
        super().__init__(surveyed, Model.of(scores, Softmax()), constraints, C, terms)

    def _constant_loss(self) -> float:
        # This spares a pass over the rows.
        if self.constraints.allow_every_constant and not isinstance(self.model, TiltedModel):
            return float(entr(self.class_shares).sum())
        return super()._constant_loss()

    def with_inputs(self, X: Array, coef_constraints: CoefConstraints | None = None) -> Self:
        """The same labels and bounds, for a linear model on other columns of the same rows."""
        kept = map(self.rows.all.column, ("weight", "target", "viewpoint"))
        given = Rows(Block._make([X, *kept, None]).split())
        rows, scores = self._resurveyed(given, sum_to_zero=not coef_constraints)
        terms = coef_constraints and UserTerms(coef_constraints, None, scores)
        model = Model(scores, self.model.likelihood, self.model.bounded)
        return self._with(rows=rows, model=model, user_terms=terms)

    def with_changed_inputs(self, change: Callable[..., Block], *args: Any) -> Self:
        """The problem on the blocks `change(block, *args)`, standardised anew."""
        changed = self.rows.all.map(change, *args)
        rows, scores = self._resurveyed(changed, sum_to_zero=not self.user_terms)
        terms = self.user_terms and self.user_terms.restated(scores)
        model = Model(scores, self.model.likelihood, self.model.bounded)
        other = self._with(rows=rows, model=model, user_terms=terms)
        if not isinstance(self.model, TiltedModel):
            return other
        return other.anchored(other.parameters(*self.coefficients(self.model.origin)))

    def _resurveyed(self, given: Rows, *, sum_to_zero: bool) -> tuple[TrainingRows, LinearScores]:
        """The same rows with other inputs, standardised anew, and linear scores on them."""
        old = self.rows
        rows = survey(given, old.count, old.total_weight, 4 / (self.C * old.total_weight))
        return rows, LinearScores(rows.scaling, len(self.classes), sum_to_zero=sum_to_zero)

    def anchored(self, theta: Array, gradient: Array | float = 0.0) -> Self:
        """The problem with a linear term added to its objective, so that θ minimises that.

        The objective becomes the log-loss at θ, plus the mean Kullback–Leibler divergence from the
        probabilities at θ, plus the ridge penalty on the distance from θ. Given a `gradient`, the
        objective has that at θ instead of 0.
        """
        point = self.at(theta)
        slope = gradient - point.gradient
        level = -slope @ theta - self.ridge @ theta**2 / 2
        model = TiltedModel(**vars(self.model), origin=point.theta, level=level, slope=slope)
        return self._with(model=model)

    def sharpened(self, temperature: float, threshold: float = 0.5) -> Self:
        """The problem that constrains softmax((z − logit(threshold)) / temperature) instead of f.

        As the temperature falls, those probabilities become the model's decisions.
        """
        temperature = check_number("temperature", temperature, ends="()")
        cutoff = float(logit(check_number("threshold", threshold, high=1, ends="()")))
        is_plain = (temperature, cutoff) == (1, 0)
        return self._bounding(self.model.likelihood if is_plain else Sharpened(temperature, cutoff))

    def decided(self, threshold: float) -> Self:
        """The problem that constrains each row's decision, which no solver can follow."""
        return self._bounding(Decisions(float(logit(threshold))))

    def _bounding(self, outputs: Outputs) -> Self:
        return self._with(model=replace(self.model, bounded=outputs))

    def is_separable(self) -> bool:
        """Whether a hyperplane parts the classes, ties allowed, so that the loss has no minimum."""
        problem = self._with(C=np.inf)
        if (far := self.rows.scaling.far) is not None:
            # Newton's method would stop once it had parted a far cell's row from the rest.
            problem = problem.with_changed_inputs(lambda b: b._replace(inputs=far.clip(b.inputs)))
        point, curvature, _ = unconstrained_minimum(problem)
        # Newton's last step then still moves the scores, but gains nothing.
        step = newton_step(point, curvature or loss_curvature(point, False))
        return bool(-point.gradient @ step < 1e-7 * problem.step_length(step) ** 2)

    def cvxpy_objective(self, theta: cp.Expression) -> tuple[cp.Expression, list[cp.Constraint]]:
        """`cvxpy_loss` in helper variables, and the equalities that define them."""
        links: list[cp.Constraint] = []
        return self.cvxpy_loss(theta, links), links

    def cvxpy_loss(self, theta: cp.Expression, links: Links = None) -> cp.Expression:
        """The objective as a CVXPY expression, with a term for each row."""
        scores = self.cvxpy_scores(theta, links)
        if len(self.classes) == 2:
            log_total = cp.logistic(scores[:, 0])
        else:
            log_total = cp.log_sum_exp(cp.hstack([np.zeros((self.rows.count, 1)), scores]), axis=1)
        return cvxpy_log_loss(self, theta, scores, log_total)


def cvxpy_log_loss(
    problem: LogisticProblem, theta: cp.Expression, scores: cp.Expression, log_total: cp.Expression
) -> cp.Expression:
    """mean(log_total − the label's score) plus the ridge penalty."""
    y, weight = map(problem.rows.all.column, ("target", "weight"))
    labels = one_hot(y, len(problem.classes)) * weight
    loss = weight @ log_total - cp.sum(cp.multiply(labels.T, scores))
    penalty = cp.sum_squares(cp.multiply(np.sqrt(problem.ridge), theta)) / 2
    return loss + penalty if np.isfinite(problem.C) else loss
