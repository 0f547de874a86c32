"""The course of every fit: validate, resolve the groups, compose, solve, store."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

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
from neutralcvx.constraints import TOLERANCE, check_eta, read_bounds
from neutralcvx.estimators._side_effects import side_effects
from neutralcvx.exceptions import FitWarning, InputError, SideEffectWarning
from neutralcvx.guarantees import Evidence, select, split_rows
from neutralcvx.metrics import eta_hat
from neutralcvx.problems import remembering
from neutralcvx.solvers import Family, Result, Status
from neutralcvx.viewpoints import (
    DiscreteViewpoint,
    FittedViewpoint,
    Given,
    Strata,
    as_attribute,
    as_frame,
    cross_fitted,
    declare,
    fit_viewpoints,
    read_classes,
    read_controls,
    read_label_proba,
    read_strata,
    read_target,
)


def routed(features: Any, proba: Any, control: Any) -> dict[str, Any]:
    """The tables that metadata routing hands on, by their keywords."""
    return {"sensitive_features": features, "sensitive_proba": proba, "control_features": control}


ROUTED = routed(True, True, True)
ROUTED_TO_FIT = ROUTED | {"label_proba": True}


def etas_of(evaluations: dict[str, Any]) -> pd.DataFrame:
    """The achieved η, with a row for each viewpoint and a column for each bounded output."""
    return pd.DataFrame({name: one.etas for name, one in evaluations.items()})


@dataclass(frozen=True)
class Training:
    """The checked arguments of a fit, for the rows that are fitted.

    `given` holds the inputs as a viewpoint model sees them.
    """

    X: Any
    y: Any
    given: Given
    control: Table

    def take(self, rows: Array) -> "Training":
        """The rows that a mask selects."""
        if rows.all():
            return self
        X, given = self.given._replace(X=self.X).take(rows).X, self.given.take(rows)
        control = None if self.control is None else as_frame(self.control)[rows]
        return Training(X, self.y[rows], given, control)


class Prepared(NamedTuple):
    """What the fits at all η share. With `confidence` that includes any rows set aside."""

    family: Any
    evidence: Evidence | None = None
    held: Any = None


class NeutralModel(BaseEstimator, ABC):
    """A model that is fitted under bounds. Each kind supplies the steps that are abstract here."""

    # A fit is meaningless without its viewpoint, so these are routed to it without being asked.
    __metadata_request__fit: ClassVar = ROUTED_TO_FIT

    eta: Any
    viewpoint: Any
    proxy_estimator: str
    confidence: float | None

    @abstractmethod
    def _inputs(self, X: Table) -> Any:
        """The checked training inputs."""

    @abstractmethod
    def _compose(self, training: Any, viewpoints: list[Any]) -> Any:
        """The `Family` of models, with its constraints."""

    @abstractmethod
    def _outputs(self, X: Table, tables: dict[str, Table]) -> dict[str, dict[str, Any]]:
        """For each bounded output, its predictions and kind, as keywords of `eta_hat`."""

    def fit(
        self,
        X: Table,
        y: Table,
        sample_weight: Table = None,
        *,
        sensitive_features: Table = None,
        sensitive_proba: Table = None,
        control_features: Table = None,
        label_proba: Table = None,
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
            Strata, such as the job applied for. Groups are then compared only within each.
        label_proba : array of shape (n_rows,), optional
            Where labels are partial, each row's chance of having one, as `plan_labels` gives it. By
            default that is estimated for each true group.
        """
        tables = routed(sensitive_features, sensitive_proba, control_features)
        return self._fit(X, y, sample_weight, label_proba=label_proba, **tables)

    def _fit(self, X: Table, y: Table, sample_weight: Table, **tables: Table) -> Self:
        with all_or_nothing(self), remembering():
            self._finish(self._prepare(X, y, sample_weight, **tables))
        return self

    def _prepare(
        self, X: Table, y: Table, weight: Table, *, groups: Table = None, **tables: Table
    ) -> Prepared:
        """Validate, resolve the groups, and compose."""
        options = self.get_params(deep=False)
        if self.eta is not None or is_classifier(self):  # a regression's follows from its viewpoint
            check_eta(self.eta)
        read_bounds(options)
        inputs, (features, proba, control) = self._inputs(X), map(tables.get, ROUTED)
        check_aligned("X", X, **tables)
        warn_if_misordered(X=X, y=y, sample_weight=weight, groups=groups, **tables)
        strata = None
        if y is None or not is_dask(X):  # whose workers check their own rows
            y = self._target(y)
            check_aligned("X", inputs, y=y)
            weight = None if weight is None else check_weights(weight, len(y))
            strata = read_strata(
                y, options.get("conditional_on"), options.get("pos_label"), control
            )
        self._strata: Any = strata and strata.take(slice(0))
        if is_dask(X) and control is not None:
            control = control.compute() if is_dask(control) else control
            self._strata = Strata(read_controls(control)[1], [])
        chances = tables.get("label_proba")
        if features is None or not is_dask(X):
            chances = read_label_proba(chances, features)
        # A viewpoint model sees the columns under the names that it may have been trained on.
        seen = X if hasattr(X, "columns") else inputs
        declared = self._declare(given := Given(seen, features, proba, weight, strata, chances))
        has_strata = control is not None or options.get("conditional_on") is not None
        if is_dask(X) and has_strata and declared[0].needs_labels:
            raise InputError(
                "With a Dask array, a viewpoint cannot be learnt within strata. Fit its model on a "
                "sample, with the strata among its inputs, and pass its sensitive_proba.",
                "viewpoint",
            )
        if self.confidence is None:
            training = self._begin(Training(inputs, y, given, control), groups)
            return Prepared(self._compose(training, self._resolve(declared, training)))

        classes = self._classes_of(y)
        split = split_rows(declared, given, classes, self._size(inputs, classes), options)
        training = Training(inputs, y, given, control)
        training = self._begin(training.take(split.is_fitted), groups)
        family = self._compose(training, viewpoints := self._resolve(declared, training))
        held = None
        if split.sets_aside:
            guesses = [one.evaluate(given) for one in self._viewpoints]
            held = self._new_rows(given._replace(X=inputs).take(split.is_tested))
        else:
            y, given, split = training.y, training.given, split.take(split.is_fitted)
            guesses = self._unseen(viewpoints, given)
        right = self._right_decisions(y, given.weights)
        return Prepared(family, Evidence(self._viewpoints, guesses, given, right, split), held)

    def _size(self, inputs: Any, classes: Array) -> float:
        """How many coefficients the fit has; infinitely many if it is not linear."""
        return inputs.shape[1] * max(len(np.unique(classes)) - 1, 1)

    def _unseen(self, viewpoints: list[Any], given: Given) -> list[Any]:
        """The `viewpoints` of the training rows, by fits that have not seen a row's own label."""
        return [
            cross_fitted(one, given, 5)
            if one.is_learnt and not one.targets(given)[1].all()
            else value
            for one, value in zip(self._viewpoints, viewpoints, strict=True)
        ]

    def _target(self, y: Table) -> Array:
        return (read_classes if is_classifier(self) else read_target)(self, y)

    def _classes_of(self, y: Array) -> Array:
        """The classes, of which the fit must keep some rows."""
        return y

    def _right_decisions(self, y: Array, weight: Array) -> Array:
        """Each row's position among the model's classes, once `_begin` has run."""
        return np.searchsorted(np.unique(y[weight > 0]), y)

    def _begin(self, training: Training, groups: Table) -> Any:
        """The training rows, with whatever is learnt from them before the viewpoints are."""
        if groups is not None:
            raise InputError("groups applies only to the post-processor's folds.", "groups")
        return training

    def _declare(self, given: Given) -> list[FittedViewpoint]:
        return declare(self.viewpoint, given, self.proxy_estimator)

    def _resolve(self, declared: list[FittedViewpoint], training: Any) -> list[Any]:
        """Fit the viewpoints' models, and give each one's g(v | x) on the training rows."""
        noise = getattr(self, "viewpoint_noise", None)
        self._viewpoints, viewpoints = fit_viewpoints(declared, training.given, noise)
        self.viewpoint_ = as_attribute(self.viewpoint, self._viewpoints, "model")
        self.label_proba_ = as_attribute(self.viewpoint, self._viewpoints, "label_proba")
        self.viewpoint_noise_ = as_attribute(self.viewpoint, self._viewpoints, "noise")
        return viewpoints

    def _new_rows(self, given: Given) -> Any:
        """The rows set aside, as the family's `outcomes` takes them."""
        return given.X

    def _finish(self, prepared: Prepared, earlier: Sequence[Result] = ()) -> None:
        """Solve, and store. `earlier` are the results at larger η."""
        family, result = self._solve(prepared, earlier)
        self._store(family, result)
        self._keep(family, result.theta)
        self._warn((family, result))

    def _solve(self, prepared: Prepared, earlier: Sequence[Result] = ()) -> tuple[Any, Result]:
        """The result, and its family: with `confidence`, one with tighter constraints."""
        family, evidence, held = prepared
        self.__dict__.pop("guarantee_", None)
        result = family.solve(earlier if evidence is None else ())
        if result.status == Status.NO_NEUTRAL_POINT:
            # `predict` must never answer with a model that is not neutral.
            raise family.diagnose(result)
        if evidence is not None and self.confidence is not None:
            family, result, self.guarantee_ = select(
                family, result, evidence, held, self.confidence
            )
        return family, result

    def _store(self, family: Family, result: Result) -> None:
        evaluations = family.evaluate(result.theta)
        if not all(one.violation <= TOLERANCE for one in evaluations.values()):
            raise InputError(
                f"{type(getattr(self, 'solver', self)).__name__} returned a point that is not "
                "neutral. A solver that derives from neutralcvx.solvers.Solver has such points "
                "repaired.",
                "solver",
            )
        if "decisions" in evaluations:
            family.constraints.check_selected(evaluations["decisions"].overall_rates)
        self.result_, self.n_iter_ = result, np.array([result.n_iter])
        self.etas_ = etas_of(evaluations)
        self.eta_ = self._paper_eta(self.etas_)
        tables = [one.describe(one.binding()).assign(output=x) for x, one in evaluations.items()]
        self.binding_ = pd.concat([t for t in tables if len(t)] or tables[:1], ignore_index=True)

    def _keep(self, family: Any, theta: Array) -> None:
        """Store what predicting needs."""

    def _warn(self, *fits: tuple[Family, Result]) -> None:
        """Say, once each, what is amiss with some results."""
        remarks: dict[str, type[Warning]] = {}
        for family, result in fits:
            if caveat := result.details.get("caveat"):
                remarks[caveat] = FitWarning
            if not result.converged:
                remarks[f"{result.message} The model is neutral."] = ConvergenceWarning
            else:
                found = side_effects(family, result, getattr(self, "feature_names_in_", None))
                remarks |= dict.fromkeys(found, SideEffectWarning)
        for remark, category in remarks.items():
            warnings.warn(remark, category, stacklevel=5)

    def _fit_path(self, etas: Iterable[float], *arguments: Table, **tables: Table) -> list[Self]:
        grid = [check_number("Each of etas", eta, ends="[]") for eta in etas]
        template: Self = clone(self).set_params(eta=max(grid, default=self.eta))
        shared, results = template._prepare(*arguments, **tables), list[Result]()
        models = {}
        for position, eta in sorted(enumerate(grid), key=lambda pair: -pair[1]):
            model: Self = copy(template).set_params(**clone(self).get_params(deep=False))
            model.eta, models[position] = eta, model
            model._finish(shared._replace(family=shared.family.with_eta(eta)), results)
            results.append(model.result_)
        return [models[position] for position in range(len(grid))]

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
        check_is_fitted(self, "eta_")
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
        check_is_fitted(self, "eta_")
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
        outputs = self._outputs(X, routed(sensitive_features, sensitive_proba, control_features))
        common = {"sample_weight": sample_weight, "control_features": control_features}
        if (conditional_on := getattr(self, "conditional_on", None)) is not None:
            only = self._strata and self._strata.only
            positive = self.pos_label if only is None else self._strata.targets[only]
            common |= {"conditional_on": conditional_on, "pos_label": positive}
        else:
            y = None
        etas = {}
        for fitted in viewpoints:
            rows = Given(X, sensitive_features, sensitive_proba, weight, strata)
            sources = fitted.labels(rows), fitted.probabilities(rows)
            if fitted.model is None and all(source is not None for source in sources):
                raise InputError(
                    "Both sensitive_features and sensitive_proba were given, but the fit had only "
                    "one. Pass one, or estimate the true groups' η̂ with studies.audit."
                )
            viewpoint = fitted.evaluate(rows)
            if isinstance(viewpoint, DiscreteViewpoint):
                given: dict[str, Any] = {"sensitive_proba": viewpoint}
            else:
                given = {"sensitive_features": viewpoint.prediction}
            given |= common | {"viewpoint_noise": fitted.noise}
            etas[fitted.name] = {name: eta_hat(y, **own, **given) for name, own in outputs.items()}
        return pd.DataFrame(etas).T


def eta_path(
    model: Any,
    X: Table,
    y: Table,
    *,
    etas: Iterable[float],
    sample_weight: Table = None,
    sensitive_features: Table = None,
    sensitive_proba: Table = None,
    control_features: Table = None,
    groups: Table = None,
    label_proba: Table = None,
) -> list[Any]:
    """Fit a model at every η of a grid, with warm starts.

    The viewpoint, the trees and a post-processor's classifier are fitted once. The grid is walked
    from the largest η down, and each solver starts from an extrapolation of the fits before it. The
    search for neutral decisions starts afresh.

    Parameters
    ----------
    model : any of this package's four estimators
        It is left unchanged.
    X, y, sample_weight, sensitive_features, sensitive_proba, control_features, groups, label_proba
        As in `fit`.
    etas : sequence of float

    Returns
    -------
    list
        The fitted models, in the order of `etas`.
    """
    if not isinstance(model, NeutralModel):
        raise InputError(
            "eta_path takes a NeutralLogisticRegression or another neutral estimator; got a "
            f"{type(model).__name__}. For a Pipeline, transform X first and pass its last step.",
            "model",
        )
    tables = routed(sensitive_features, sensitive_proba, control_features)
    tables |= {"groups": groups, "label_proba": label_proba}
    with remembering():  # this function is that method's public face
        return model._fit_path(etas, X, y, sample_weight, **tables)  # noqa: SLF001
