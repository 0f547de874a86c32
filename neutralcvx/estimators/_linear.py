"""What the estimators that call a solver share: two are linear in X, and one in its trees."""

from typing import Any, Self

from sklearn.base import clone
from sklearn.utils.validation import validate_data

from neutralcvx._dask import is_dask
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_choice
from neutralcvx.constraints import read_bounds
from neutralcvx.decisions import DecisionFamily
from neutralcvx.estimators._base import NeutralModel, Training, routed
from neutralcvx.estimators._predict import LinearModel
from neutralcvx.problems import INPUT_CHECKS, LogisticProblem, check_threshold
from neutralcvx.solvers import LinearFamily, as_solver

OUTPUTS = {
    "both": ("probabilities", "decisions"),
    "probabilities": ("probabilities",),
    "decisions": ("decisions",),
}


class NeutralLinearModel(NeutralModel, LinearModel):
    """A model whose θ is its coefficients."""

    solver: Any

    def make_problem(
        self,
        X: Table,
        y: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        control_features: Table = None,
    ) -> Any:
        """The `Problem` that `fit` would solve first. The estimator is left unchanged.

        That is the problem on probabilities, unless only decisions are bounded.
        """
        template: Self = clone(self)
        tables = routed(sensitive_features, sensitive_proba, control_features)
        first, *_ = template._prepare(X, y, sample_weight, **tables).family.problems.values()
        return first

    def _inputs(self, X: Table) -> Any:
        as_solver(self.solver)
        return validate_data(self, X, skip_check_array=is_dask(X), **INPUT_CHECKS)

    def _keep(self, family: LinearFamily, theta: Array) -> None:
        self.coef_, self.intercept_ = family.problem.coefficients(theta)


def logistic_family(
    classifier: Any, training: Training, viewpoints: list[Any], **options: Any
) -> LinearFamily:
    """Logistic models under a classifier's bounds. `options` are further ones of the problem."""
    check_choice("constrain", classifier.constrain, OUTPUTS)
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
    return DecisionFamily(*parts, bounds_probabilities=classifier.constrain == "both")


def bounded_outputs(classifier: Any, X: Table) -> dict[str, dict[str, Any]]:
    """`NeutralModel._outputs` for a classifier that has `constrain`."""
    methods = {"probabilities": classifier.predict_proba, "decisions": classifier.predict}
    return {x: {"y_pred": methods[x](X), "kind": x} for x in OUTPUTS[classifier.constrain]}
