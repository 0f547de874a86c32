"""Neutral models of a user's table beside the unconstrained one, on training and held-out rows."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from neutralcvx._terms import option
from neutralcvx._validation import check_number, warn
from neutralcvx.io import UserTable, count, missing_positive
from neutralcvx.solvers import SLSQP
from neutralcvx.tables._bounds import NO_BOUND, Level, default_etas, fit_bounds, fit_unbounded
from neutralcvx.tables._cut import Baseline
from neutralcvx.tables._data import TableData
from neutralcvx.tables._design import FitArguments, prefixed
from neutralcvx.tables._holdout import assign_folds, read_holdout
from neutralcvx.tables._measure import Measurement, Yardstick
from neutralcvx.tables._pooling import find_pooling
from neutralcvx.tables._settings import Settings, alias
from neutralcvx.tables._stand_ins import warn_of_stand_ins
from neutralcvx.tables._study import InUse, MeasuredFit, TableStudy

Progress: TypeAlias = Callable[[str, str], None]
"""Called with the stage of the work, and how far that has come."""

Outputs: TypeAlias = dict[Level, pd.DataFrame]


def study_table(
    data: TableData,
    settings: Settings,
    *,
    choose: bool = True,
    eta: float | None = None,
    etas: Sequence[float] | None = (),
    min_impact_ratios: Sequence[float] = (),
    baseline_threshold: float | None = None,
    solver: str = "scp",
    precondition: bool = False,
    certify: bool = False,
    holdout: UserTable | None = None,
    folds: int | None = None,
    seed: int = 0,
    progress: Progress = lambda stage, detail: None,
) -> TableStudy:
    """Fit on all rows, and see how such models do on unseen ones.

    Parameters
    ----------
    data : TableData
    settings : Settings
    choose : bool
        Whether to fit one model at `eta` and the first impact ratio, as the estimator's `fit` does.
    eta : float, optional
        By default the estimator's, or beside an impact ratio or a difference no bound.
    etas : sequence of float or None
        Further values, fitted along a path. None is a grid up to the unconstrained model's η, or
        beside impact ratios no bound.
    min_impact_ratios : sequence of float
        Each η is fitted with each of these.
    baseline_threshold : float, optional
        The cut-off of the model in use.
    solver, precondition, certify
        The estimator's, and SLSQP's.
    holdout : UserTable, optional
        Unseen rows, in the place of folds.
    folds : int, optional
        5 by default, and 0 for none. Held-out predictions are pooled, until there are 20,000.
    seed : int
        For the folds, and the estimator's `random_state`.
    progress : callable
    """
    folds = _check_folds(folds, holdout)
    _check_bounds(data, settings, etas or (), min_impact_ratios, certify)
    is_selecting = bool(min_impact_ratios or settings.selection_rate or data.roles.baseline)
    baseline = Baseline.of(data, baseline_threshold, settings.selection_rate)
    has_other_bound = bool(min_impact_ratios) or settings.difference is not None
    eta = np.inf if eta is None and (has_other_bound or not choose) else eta
    etas = [np.inf] if etas is None and min_impact_ratios else etas
    template = settings.estimator(
        data, eta=eta, solver=_solver(solver, precondition), random_state=seed
    )
    ratios: Sequence[float | None] = min_impact_ratios or [None]
    chosen = Level(template.eta, ratios[0], settings.difference) if choose else None
    warn_of_stand_ins(data)

    design = FitArguments(data, settings)
    stage = f"Fitting {count(len(data), 'row')} of {count(design.X.shape[1], 'encoded column')}"
    progress(stage, NO_BOUND.name)
    fits = {NO_BOUND: fit_unbounded(template, design)}
    later = None
    if holdout is not None:  # before the slow fits, which a fault in it would waste
        with prefixed(f"In {holdout.name!r}: "):
            later = read_holdout(holdout, data, design.model(fits[NO_BOUND]))
    etas = default_etas(fits[NO_BOUND]) if etas is None else etas
    grid = {Level(eta, ratio, settings.difference) for eta in etas for ratio in ratios}
    fits |= fit_bounds(
        template, design, chosen, grid, certify, lambda bound: progress(stage, bound)
    )

    outputs: Outputs = {}
    n_folds = 0
    if later is not None:
        outputs = {x: design.model(one).outputs(later.inputs.frame) for x, one in fits.items()}
    elif folds:
        fold = assign_folds(data, folds, seed)
        if outputs := _out_of_fold(data, settings, template, chosen, list(fits), fold, progress):
            later, n_folds = data.take(np.flatnonzero(fold >= 0)), int(fold.max()) + 1

    continuous = [one for one in data.roles.viewpoints if one.kind == "continuous"]
    noise = {one.name: fits[NO_BOUND].viewpoint_noise_[alias(one, data)] for one in continuous}
    yardstick = Yardstick(settings, noise, baseline, is_selecting and len(data.classes) == 2)

    def measured(bound: Level) -> MeasuredFit:
        progress("Measuring", bound.name)
        model, held_out = design.model(fits[bound]), None
        if later is not None:
            spread = {} if data.classes else {"prediction_sd": model.noise}
            held_out = yardstick.of_model(later, outputs[bound].assign(**spread))
        training = yardstick.of_model(data, model.outputs(data.inputs.frame))
        found = {"model": model, "training": training, "held_out": held_out}
        return MeasuredFit.of(bound, fits[bound], design, **found)

    def refit(rows: TableData, bound: Level) -> Measurement:
        progress("Trying with small groups pooled", bound.name)
        pooled = FitArguments(rows, settings)
        model = pooled.model(fit_bounds(template, pooled, bound, ())[bound])
        return yardstick.of_model(rows, model.outputs(rows.inputs.frame))

    candidates = {bound: measured(bound) for bound in outputs or fits}
    free = candidates.pop(NO_BOUND)
    path = sorted(candidates.values(), key=lambda one: one.bound.strictness)
    suspect = (
        candidates[chosen] if chosen else next((x for x in path if x.training.is_constant), None)
    )
    pooling = None
    if suspect is not None:
        pooling = find_pooling(data, suspect.bound, suspect.training, free.training, refit)
    options = {"solver": solver, "precondition": precondition or None, "folds": folds, "seed": seed}
    return TableStudy(
        data=data,
        held_out=later,
        n_folds_used=n_folds,
        settings=settings,
        options=_parameters(template, data, chosen) | options,
        viewpoint_noise=noise,
        in_use=None if baseline is None else InUse.of(baseline, yardstick, data, later),
        unconstrained=free,
        chosen=chosen and candidates[chosen],
        path=path,
        pooling=pooling,
    )


def _check_folds(folds: int | None, holdout: UserTable | None) -> int:
    if holdout is not None and folds:
        raise ValueError(f"{option.holdout} takes the place of folds, so leave out {option.folds}.")
    if folds is not None and (folds == 1 or folds < 0):
        raise ValueError(f"{option.folds} must be 0, or at least 2; got {folds}.")
    return 0 if holdout is not None else 5 if folds is None else folds


def _check_bounds(
    data: TableData,
    settings: Settings,
    etas: Sequence[float],
    ratios: Sequence[float],
    certify: bool,
) -> None:
    if certify and settings.model != "linear":
        raise ValueError(f"{option.certify} applies only to {option.model} linear.")
    if settings.selection_rate is not None:
        check_number("selection_rate", settings.selection_rate, high=1, ends="()")
    for eta in etas:
        check_number("etas", eta, ends="[]")
    for ratio in ratios:
        check_number("min_impact_ratio", ratio, high=1, ends="[]")
    is_selecting = {
        option.min_impact_ratio: bool(ratios),
        option.selection_rate: settings.selection_rate is not None,
        option.baseline: data.roles.baseline is not None,
        option.threshold: settings.threshold is not None and len(data.classes) == 2,
        option.cuts: settings.cuts is not None and len(data.classes) == 2,
        f"{option.conditional_on} positive": settings.conditional_on == "positive",
    }
    for subject, is_given in is_selecting.items():
        if is_given and data.classes and data.positive is None:
            raise missing_positive(subject, data.classes)


def _solver(name: str, precondition: bool) -> Any:
    if precondition and name.lower() != "slsqp":
        raise ValueError(f"{option.precondition} applies only to {option.solver} slsqp.")
    return SLSQP(precondition=True) if precondition else name


def _parameters(template: Any, data: TableData, chosen: Level | None) -> dict[str, Any]:
    """The estimator's plain parameters, those left at their defaults too."""
    names = ["threshold"] * (len(data.classes) == 2) + ["constrain", "C", "alpha", "n_estimators"]
    names += ["proxy_estimator"] * any(one.is_proxy_alone for one in data.roles.viewpoints)
    found = {name: getattr(template, name) for name in names if hasattr(template, name)}
    return (chosen._asdict() if chosen else {}) | found


def _out_of_fold(
    data: TableData,
    settings: Settings,
    template: Any,
    chosen: Level | None,
    bounds: list[Level],
    fold: Any,
    progress: Progress,
) -> Outputs:
    """The outputs for the rows of each fold, by models that were fitted without them."""
    parts: dict[Level, list[pd.DataFrame]] = {bound: [] for bound in bounds}
    n_unconverged, n_folds = 0, fold.max() + 1
    for number in range(n_folds):
        progress("Fitting again without held-out rows", f"{number + 1} of {n_folds}")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the fit on all rows said the same
                design = FitArguments(data.take(np.flatnonzero(fold != number)), settings)
                fits = {NO_BOUND: fit_unbounded(template, design)}
                fits |= fit_bounds(template, design, chosen, {*parts} - {NO_BOUND})
        except ValueError as error:
            warn(f"There are no held-out figures, because fold {number + 1} failed: {error}")
            return {}
        for bound in {*parts} - {*fits}:
            warn(f"Left out the model with {bound.name}: none was found in fold {number + 1}.")
            del parts[bound]
        n_unconverged += sum(not one.result_.converged for one in fits.values())
        for bound, outputs in parts.items():
            outputs.append(design.model(fits[bound]).outputs(data.inputs.frame[fold == number]))
    if n_unconverged:
        warn(f"{count(n_unconverged, 'fit')} behind the held-out figures did not converge.")
    return {bound: pd.concat(outputs).sort_index() for bound, outputs in parts.items()}
