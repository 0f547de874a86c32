"""The course of a fit, which the classifier and the regressor share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from neutralcvx._dask import is_dask
from neutralcvx._typing import Array, Table
from neutralcvx._validation import (
    all_or_nothing,
    check_aligned,
    check_number,
    check_weights,
    count_rows,
    warn_if_misordered,
)
from neutralcvx.constraints import TOLERANCE
from neutralcvx.estimators._predict import LinearModel
from neutralcvx.estimators._side_effects import side_effects
from neutralcvx.exceptions import SideEffectWarning
from neutralcvx.guarantees import Evidence, LinearFamily, select, set_aside
from neutralcvx.problems import INPUT_CHECKS, remembering
from neutralcvx.solvers import Result, Status, as_solver, solve_next
from neutralcvx.viewpoints import (
    DiscreteViewpoint,
    FittedViewpoint,
    Given,
    Strata,
    Viewpoint,
    as_attribute,
    as_frame,
    declare,
    fit_viewpoints,
    read_classes,
    read_controls,
    read_strata,
    read_target,
)


def routed(features: Any, proba: Any, control: Any) -> dict[str, Any]:
    """The tables that metadata routing hands on, by their keywords."""
    return {"sensitive_features": features, "sensitive_proba": proba, "control_features": control}


ROUTED = routed(True, True, True)


def etas_at(problem: Any, theta: Array) -> pd.DataFrame:
    """The η that θ achieves, with a row for each viewpoint and a column for each bounded output."""
    return pd.DataFrame({name: one.at(theta).etas for name, one in problem.outputs.items()})


def binding_at(problem: Any, theta: Array) -> pd.DataFrame:
    """The constraints that are at their bound, of each bounded output."""
    points = {name: one.at(theta) for name, one in problem.outputs.items()}
    tables = [point.describe(point.binding()).assign(output=name) for name, point in points.items()]
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


class Prepared(NamedTuple):
    """A problem; with `confidence`, also what the rows set aside show, and their inputs."""

    problem: Any
    evidence: Evidence | None = None
    held: Table = None


class NeutralModel(BaseEstimator, ABC):
    """A model that is fitted by solving a neutrality problem."""

    # A fit is meaningless without its viewpoint, so these are routed to it without being asked.
    __metadata_request__fit: ClassVar = ROUTED

    eta: float
    viewpoint: Any
    viewpoint_noise: Any
    solver: Any
    # Estimators that were pickled by an earlier release lack these.
    proxy_estimator: str = "weighted"
    confidence: float | None = None
    random_state: Any = 0
    conditional_on: str | None = None
    pos_label: Any = None
    _strata: Strata | None = None

    @abstractmethod
    def _inputs(self, X: Table) -> Any:
        """The checked training inputs, as an array or sparse matrix."""

    @abstractmethod
    def _finish(self, prepared: Prepared, earlier: Sequence[Result] = ()) -> None:
        """Solve, and store the model. `earlier` are the results at larger η."""

    @abstractmethod
    def _problem(
        self, X: Any, y: Array, viewpoints: list[Viewpoint], weight: Any, control: Table
    ) -> Any:
        """The problem for checked arguments."""

    @abstractmethod
    def _eta_hats(self, X: Table, **arguments: Any) -> dict[str, float]:
        """`eta_hat` of each output that this model bounds, against one viewpoint."""

    def fit(
        self,
        X: Table,
        y: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        control_features: Table = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n_rows, n_features)
            A linear model reads float32 and memory-mapped arrays in place, apart from a small
            compact copy of one-hot data. The linear classifier takes Dask arrays too.
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional
            Applies to the loss, the constraint and a learnt viewpoint.
        sensitive_features : array of shape (n_rows,) or (n_rows, n_columns), optional
            The observed viewpoint: group labels, or what the `viewpoint` model learns from.
            Several columns mean their intersections, unless `Viewpoints` says otherwise. Beside a
            classifier or `sensitive_proba`, labels may be None, NaN or blank where unknown.
        sensitive_proba : array of shape (n_rows, n_groups), optional
            Group probabilities g(v | x). Beside labels they are a proxy, from which and from X
            the true groups are learnt.
        control_features : array of shape (n_rows,) or (n_rows, n_columns), optional
            For the classifier: strata, such as the job applied for. Groups are then compared only
            within each.
        """
        tables = sample_weight, sensitive_features, sensitive_proba, control_features
        with all_or_nothing(self), remembering():
            self._finish(self._prepare(X, y, *tables))
        return self

    def _fit_path(self, etas: list[float], *arguments: Table) -> list[Self]:
        """Fitted copies for `etas`, which must fall. `arguments` are those of `_prepare`."""
        template: Self = clone(self)
        shared, models, results = template._prepare(*arguments), [], list[Result]()
        for eta in etas:
            fitted: Self = copy(template).set_params(**clone(self).get_params(deep=False))
            fitted.eta = eta
            fitted._finish(shared._replace(problem=shared.problem.with_eta(eta)), results)
            results.append(fitted.result_)
            models.append(fitted)
        return models

    def measure_eta(
        self,
        X: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        control_features: Table = None,
        y: Table = None,
    ) -> float:
        """What `eta_` measures, on any rows, with the fitted viewpoint models and noise levels.

        `sensitive_features` or `sensitive_proba` is needed only where there is no viewpoint model,
        and a model that was learnt from a proxy needs that proxy. A fit within strata needs those:
        `control_features`, or with `conditional_on` the true classes `y`.
        """
        check_is_fitted(self, "result_")
        declared = [one for one in self._viewpoints if one.is_declared]
        tables = sample_weight, sensitive_features, sensitive_proba, control_features
        return self._paper_eta(self._measure(declared, X, y, *tables))

    def measure_etas(
        self,
        X: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        control_features: Table = None,
        y: Table = None,
    ) -> pd.DataFrame:
        """What `etas_` measures, on any rows. The arguments are those of `measure_eta`."""
        check_is_fitted(self, "result_")
        tables = sample_weight, sensitive_features, sensitive_proba, control_features
        return self._measure(self._viewpoints, X, y, *tables)

    def _paper_eta(self, etas: pd.DataFrame) -> float:
        """The largest η of the first output, against the viewpoints as they were given."""
        return float(
            etas.loc[[one.name for one in self._viewpoints if one.is_declared]].max().iloc[0]
        )

    def _measure(
        self,
        viewpoints: list[FittedViewpoint],
        X: Table,
        y: Table,
        sample_weight: Table,
        sensitive_features: Table,
        sensitive_proba: Table,
        control_features: Table,
    ) -> pd.DataFrame:
        tables = routed(sensitive_features, sensitive_proba, control_features) | {"y": y}
        check_aligned("X", X, **tables)
        warn_if_misordered(X=X, sample_weight=sample_weight, **tables)
        weight = None if sample_weight is None else check_weights(sample_weight, count_rows(X))
        strata = self._strata and self._strata.place(y, control_features, count_rows(X))
        common = {"sample_weight": sample_weight, "control_features": control_features}
        if self.conditional_on is not None:
            common |= {"y_true": y, "conditional_on": self.conditional_on}
        etas = {}
        for fitted in viewpoints:
            rows = Given(X, sensitive_features, sensitive_proba, weight, strata)
            sources = fitted.labels(rows), fitted.probabilities(rows)
            if fitted.model is None and all(source is not None for source in sources):
                raise ValueError(
                    "Both sensitive_features and sensitive_proba were given, but the fit had only "
                    "one. Pass one, or estimate the true groups' η̂ with studies.audit."
                )
            viewpoint = fitted.evaluate(rows)
            if isinstance(viewpoint, DiscreteViewpoint):
                given: dict[str, Any] = {"sensitive_proba": viewpoint}
            else:
                given = {"sensitive_features": viewpoint.prediction}
            etas[fitted.name] = self._eta_hats(X, viewpoint_noise=fitted.noise, **common, **given)
        return pd.DataFrame(etas).T

    def _prepare(
        self,
        X: Table,
        y: Table,
        sample_weight: Table,
        features: Table,
        proba: Table,
        control: Table,
    ) -> Prepared:
        check_number("eta", self.eta, ends="[]" if is_classifier(self) else "[)")
        as_solver(self.solver)
        inputs = self._inputs(X)
        tables = routed(features, proba, control)
        check_aligned("X", X, **tables)
        warn_if_misordered(X=X, y=y, sample_weight=sample_weight, **tables)
        weight, strata = sample_weight, None
        if y is None or not is_dask(X):  # whose workers check their own rows
            y = (read_classes if is_classifier(self) else read_target)(self, y)
            check_aligned("X", inputs, y=y)
            weight = None if weight is None else check_weights(weight, len(y))
            strata = read_strata(y, self.conditional_on, self.pos_label, control)
        self._strata = strata and strata.take(slice(0))
        if is_dask(X) and control is not None:
            control = control.compute() if is_dask(control) else control
            self._strata = Strata(read_controls(control)[1], [])
        # A viewpoint model sees the columns under the names that it may have been trained on.
        given = Given(X if hasattr(X, "columns") else inputs, features, proba, weight, strata)
        declared = declare(self.viewpoint, given, self.proxy_estimator)
        if self.confidence is None:
            viewpoints = self._fit_viewpoints(declared, given)
            return Prepared(self._problem(inputs, y, viewpoints, weight, control))

        is_held = set_aside(declared, given, y, self.confidence, self.random_state)
        rest = given.take(~is_held)
        viewpoints = self._fit_viewpoints(declared, rest)
        control = None if control is None else as_frame(control)[~is_held]
        problem = self._problem(inputs[~is_held], y[~is_held], viewpoints, rest.weight, control)
        evidence = Evidence(self._viewpoints, viewpoints, given, y, is_held)
        return Prepared(problem, evidence, inputs[is_held])

    def _fit_viewpoints(self, declared: list[FittedViewpoint], given: Given) -> list[Viewpoint]:
        self._viewpoints, viewpoints = fit_viewpoints(declared, given, self.viewpoint_noise)
        self.viewpoint_ = as_attribute(self.viewpoint, self._viewpoints, "model")
        self.viewpoint_noise_ = as_attribute(self.viewpoint, self._viewpoints, "noise")
        return viewpoints

    def _choose(self, prepared: Prepared, earlier: Sequence[Result] = ()) -> tuple[Any, Result]:
        """The result, and its problem: with `confidence`, a tighter one."""
        problem, evidence, held = prepared
        self.__dict__.pop("guarantee_", None)
        if evidence is None or self.confidence is None:
            return problem, self._solve(problem, earlier)
        threshold = getattr(self, "threshold", 0.5)
        family = LinearFamily(problem, as_solver(self.solver), held, threshold)
        chosen, self.guarantee_ = select(family, evidence, self.confidence)
        return chosen

    def _solve(self, problem: Any, earlier: Sequence[Result] = ()) -> Result:
        return solve_next(as_solver(self.solver), problem, earlier)

    def _store(self, problem: Any, result: Result) -> None:
        point = problem.at(result.theta)
        if result.status == Status.NO_NEUTRAL_POINT:
            # `predict` must never answer with a model that is not neutral.
            raise NoNeutralPointError(result)
        if not point.violation <= TOLERANCE:
            raise ValueError(
                f"{type(self.solver).__name__} returned a point that is not neutral. A solver "
                "that derives from neutralcvx.solvers.Solver has such points repaired."
            )
        self.result_, self.n_iter_ = result, np.array([result.n_iter])
        self.etas_ = etas_at(problem, result.theta)
        self.eta_ = self._paper_eta(self.etas_)
        self.binding_ = binding_at(problem, result.theta)

    def _warn(self, *fits: tuple[Any, Result]) -> None:
        """Say, once each, what is amiss with the results of some problems."""
        remarks: dict[str, type[Warning]] = {}
        names, cut = getattr(self, "feature_names_in_", None), getattr(self, "threshold", 0.5)
        for problem, result in fits:
            if caveat := result.details.get("caveat"):
                remarks[caveat] = UserWarning
            if not result.converged:
                remarks[f"{result.message} The model is neutral."] = ConvergenceWarning
            else:
                found = side_effects(problem.at(result.theta), result, names, cut)
                remarks |= dict.fromkeys(found, SideEffectWarning)
        for remark, category in remarks.items():
            warnings.warn(remark, category, stacklevel=4)


class NeutralLinearModel(NeutralModel, LinearModel):
    """One whose θ is its coefficients."""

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
        tables = sample_weight, sensitive_features, sensitive_proba, control_features
        first, *_ = template._prepare(X, y, *tables).problem.outputs.values()
        return first

    def _inputs(self, X: Table) -> Any:
        return validate_data(self, X, skip_check_array=is_dask(X), **INPUT_CHECKS)

    def _finish(self, prepared: Prepared, earlier: Sequence[Result] = ()) -> None:
        problem, result = self._choose(prepared, earlier)
        self._store(problem, result)
        self.coef_, self.intercept_ = problem.coefficients(result.theta)
        self._warn((problem, result))


class NoNeutralPointError(ValueError):
    """No model was found that meets every demand. `result` holds the solver's last point."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"Status {self.result.status}: {self.result.message}"
