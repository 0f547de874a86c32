"""What the estimators that call a solver share: two are linear in X, and one in its trees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from neutralcvx._dask import is_dask
from neutralcvx._ranking import check_cuts
from neutralcvx._terms import option
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_choice
from neutralcvx.constraints import read_bounds
from neutralcvx.convexification import Certificate, GlobalSearch, conclude, declined, obstacle_to
from neutralcvx.cuts import ClassifierCuts
from neutralcvx.decisions import DecisionFamily
from neutralcvx.estimators._base import NeutralModel, Prepared, Training, routed
from neutralcvx.estimators._predict import LinearModel
from neutralcvx.exceptions import InputError
from neutralcvx.problems import INPUT_CHECKS, LogisticProblem, check_threshold
from neutralcvx.solvers import LinearFamily, Result, Status, as_solver

OUTPUTS = {
    "both": ("probabilities", "decisions"),
    "probabilities": ("probabilities",),
    "decisions": ("decisions",),
}


class NeutralLinearModel(NeutralModel, LinearModel):
    """A model whose θ is its coefficients."""

    solver: Any
    certify: bool

    def make_problem(
        self,
        X: Table,
        y: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        control_features: Table = None,
        label_proba: Table = None,
    ) -> Any:
        """The `Problem` that `fit` would solve first. The estimator is left unchanged.

        That is the problem on probabilities or densities, unless only decisions are bounded. It
        knows nothing of `cuts`.
        """
        template: Self = clone(self)
        tables = routed(sensitive_features, sensitive_proba, control_features)
        family = template._prepare(X, y, sample_weight, label_proba=label_proba, **tables).family
        return next(iter(family.problems.values()), family.problem)

    def _inputs(self, X: Table) -> Any:
        as_solver(self.solver)
        return validate_data(self, X, skip_check_array=is_dask(X), **INPUT_CHECKS)

    def _solve(self, prepared: Prepared, earlier: Sequence[Result] = ()) -> tuple[Any, Result]:
        family, result = super()._solve(prepared, earlier)
        self.__dict__.pop("certificate_", None)
        if self.certify:
            result, certificate = self._certified(family, result)
            # A proof has numbers for each training row, and a model keeps nothing of those.
            self.certificate_ = replace(certificate, proof=None)
        return family, result

    def _certified(self, family: LinearFamily, result: Result) -> tuple[Result, Certificate]:
        """The result, or a better one that the search for a bound meets, and its certificate."""
        problem: Any = next(iter(family.problems.values()), None)
        if reason := obstacle_to(problem) if problem else "The bound is on densities, not on cuts.":
            return result, declined(reason)
        search = GlobalSearch(problem, problem.at(self._before_decisions(result))).run()
        # A guarantee is for the model that was tested, and for no better one.
        if search.result is not None and self.confidence is None:
            other = family.solve_from(search.best.theta)
            if other.status != Status.NO_NEUTRAL_POINT and other.objective < result.objective:
                result = other
        certificate = conclude(problem.at(result.theta), search)
        if len(family.evaluate(result.theta)) > 1 and not certificate.is_global:
            certificate = conclude(search.best, search).with_decisions(result.objective)
        return result, certificate

    def _before_decisions(self, result: Result) -> Array:
        """The θ that a fit had for the paper's problem alone, or else its last."""
        return result.theta

    def _keep(self, family: LinearFamily, theta: Array) -> None:
        self.coef_, self.intercept_ = family.problem.coefficients(theta)


def logistic_family(
    classifier: Any, training: Training, viewpoints: list[Any], **options: Any
) -> Any:
    """Logistic models under a classifier's bounds. `options` are further ones of the problem."""
    check_choice("constrain", classifier.constrain, OUTPUTS)
    if classifier.cuts is not None:
        _check_cuts_apply(classifier, training)
    problem = LogisticProblem(
        training.X,
        training.y,
        viewpoints=viewpoints,
        sample_weight=training.given.weight,
        control_features=training.control,
        eta=classifier.eta,
        bounds=read_bounds(classifier.get_params(deep=False)),
        pos_label=classifier.pos_label,
        conditional_on=classifier.conditional_on,
        **options,
    )
    threshold = check_threshold(classifier.threshold, len(problem.classes))
    parts = problem, as_solver(classifier.solver), threshold
    if classifier.constrain == "probabilities":
        return LinearFamily(*parts)
    family = DecisionFamily(*parts, bounds_probabilities=classifier.constrain == "both")
    return (
        family if classifier.cuts is None else ClassifierCuts(family, check_cuts(classifier.cuts))
    )


def _check_cuts_apply(classifier: Any, training: Training) -> None:
    obstacle = None
    if classifier.constrain == "probabilities":
        obstacle = f"{option('constrain', 'probabilities')}, which bounds no decisions"
    elif is_dask(training.X):
        obstacle = "a Dask array, since all scores are sorted in one process"
    if obstacle:
        raise InputError(f"{option.cuts} cannot be combined with {obstacle}.", "cuts")
    if (n_classes := len(np.unique(training.y[training.given.weights > 0]))) > 2:
        raise InputError(
            f"{option.cuts} needs one score, and so two classes; the target has {n_classes}.",
            "cuts",
        )


def bounded_outputs(classifier: Any, X: Table) -> dict[str, dict[str, Any]]:
    """`NeutralModel._outputs` for a classifier that has `constrain`."""
    methods = {"probabilities": classifier.predict_proba, "decisions": classifier.predict}
    found = {x: {"y_pred": methods[x](X), "kind": x} for x in OUTPUTS[classifier.constrain]}
    if classifier.cuts is not None:
        found["cuts"] = {"y_pred": classifier.decision_function(X), "cuts": classifier.cuts}
    return found
