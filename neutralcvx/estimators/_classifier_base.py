"""What the linear and the boosted classifier share: their bounds, and what those apply to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_choice
from neutralcvx.constraints import Constraints
from neutralcvx.decisions import solve_decisions
from neutralcvx.estimators._base import NeutralModel
from neutralcvx.estimators._predict import ScoreClassifier
from neutralcvx.metrics import eta_hat
from neutralcvx.problems import BothProblem, DecisionProblem, LogisticProblem, check_threshold
from neutralcvx.solvers import Result, Status, as_solver
from neutralcvx.viewpoints import Viewpoint


class NeutralClassifier(ScoreClassifier, NeutralModel):
    """A classifier whose probabilities, decisions or both are bounded."""

    constrain: str
    min_ratio: float | None
    # Estimators that were pickled by an earlier release lack these.
    min_impact_ratio: float | None = None
    selection_rate: float | None = None

    def _bounded(
        self, X: Any, y: Array, viewpoints: list[Viewpoint], weight: Any, control: Table, **own: Any
    ) -> LogisticProblem:
        """Logistic regression on X with every bound, on probabilities."""
        check_choice("constrain", self.constrain, ("both", "probabilities", "decisions"))
        problem = LogisticProblem(
            X,
            y,
            viewpoints=viewpoints,
            eta=self.eta,
            sample_weight=weight,
            min_ratio=self.min_ratio,
            min_impact_ratio=self.min_impact_ratio,
            selection_rate=self.selection_rate,
            pos_label=self.pos_label,
            conditional_on=self.conditional_on,
            control_features=control,
            **own,
        )
        check_threshold(self.threshold, len(problem.classes))
        return problem

    def _as_constrained(self, problem: LogisticProblem) -> LogisticProblem:
        """The problem with its bounds on what `constrain` names."""
        if self.constrain == "probabilities":
            return problem
        return (BothProblem if self.constrain == "both" else DecisionProblem)(
            problem, self.threshold
        )

    def _solve(self, problem: Any, earlier: Sequence[Result] = ()) -> Result:
        result = self._attempt(problem, earlier)
        if result.status != Status.NO_NEUTRAL_POINT:
            return result

        def can_meet(fewer: Constraints) -> bool:
            return self._attempt(problem.with_constraints(fewer)).status != Status.NO_NEUTRAL_POINT

        own = ["coef_constraints"] * (getattr(self, "coef_constraints", None) is not None)
        cause = problem.constraints.conflict(can_meet, *own)
        return replace(result, details=result.details | {"cause": cause})

    def _attempt(self, problem: Any, earlier: Sequence[Result] = ()) -> Result:
        if isinstance(problem, DecisionProblem):
            return solve_decisions(problem, as_solver(self.solver), earlier)
        return super()._solve(problem, earlier)

    def _store(self, problem: LogisticProblem, result: Result) -> None:
        self.classes_ = problem.classes
        super()._store(problem, result)
        if isinstance(problem, DecisionProblem):
            problem.constraints.check_selected(problem.at(result.theta).overall_rates)

    def _eta_hats(self, X: Table, y_true: Table = None, **arguments: Any) -> dict[str, float]:
        strata, arguments["pos_label"] = self._strata, self.pos_label
        if strata is not None and strata.only is not None:
            arguments["pos_label"] = strata.targets[strata.only]
        etas = {}
        if self.constrain != "decisions":
            proba = self.predict_proba(X)
            etas["probabilities"] = eta_hat(y_true, proba, kind="probabilities", **arguments)
        if self.constrain != "probabilities":
            etas["decisions"] = eta_hat(y_true, self.predict(X), **arguments)
        return etas
