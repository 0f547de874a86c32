"""Neutral models of a user's table beside the unconstrained one, on training and held-out rows."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Bunch

from neutralcvx._typing import Array
from neutralcvx._validation import check_number, warn
from neutralcvx.estimators import eta_path
from neutralcvx.io import TableModel, count, outputs_of
from neutralcvx.metrics import eta_hat
from neutralcvx.studies import audit
from neutralcvx.tables._data import TableData
from neutralcvx.tables._settings import Settings, fitted_noise
from neutralcvx.tables._study import Candidate, Measurement, TableStudy

Progress: TypeAlias = Callable[[str, str], None]
"""Called with the stage of the work, and how far that has come."""

ENOUGH_HELD_OUT = 20_000

_NO_BOUND = 1e12
_GRID_POWERS = (0.8, 0.6, 0.4, 0.2, 0.1)


def study_table(
    data: TableData,
    settings: Settings,
    *,
    choose: bool = True,
    eta: float | None = None,
    etas: Sequence[float] | None = (),
    solver: str = "scp",
    certify: bool = False,
    folds: int = 5,
    seed: int = 0,
    progress: Progress = lambda stage, detail: None,
) -> TableStudy:
    """Fit on all rows, and again on folds to see how such a model does on unseen rows.

    Parameters
    ----------
    data : TableData
    settings : Settings
    choose : bool
        Whether to fit one model at `eta`, exactly as the estimator's `fit` does.
    eta : float, optional
        By default the estimator's.
    etas : sequence of float or None
        Further values, fitted along a path. None is a grid up to the unconstrained model's η.
    solver, certify
        The estimator's.
    folds : int
        Held-out predictions are pooled, until there are 20,000. 0 means none.
    seed : int
        For the folds.
    progress : callable
    """
    if folds == 1 or folds < 0:
        raise ValueError(f"--folds must be 0, or at least 2; got {folds}.")
    if certify and not data.classes:
        raise ValueError("--certify applies to classification; a regression has no certificate.")
    for value in etas or ():
        check_number("Each of --etas", value)
    template = settings.estimator(data, eta=eta, solver=solver)
    rows = np.arange(len(data.y))
    design = settings.design(data, rows)
    estimators, grid = _fit_all_rows(template, design, choose, certify, etas, progress)
    models = [_as_table_model(one, design, data) for one in estimators]
    noise = fitted_noise(estimators[0], data)
    candidates = [
        Candidate.of(one, model, _measure(data, rows, outputs_of(model, data.inputs.frame), noise))
        for one, model in zip(estimators, models, strict=True)
    ]

    def refit(design: Bunch) -> list[Any]:
        exact = [_fit(template, design)] if choose else []
        return [_fit_unconstrained(template, design), *exact, *_fit_path(template, design, grid)]

    held_out, n_folds = _held_out(data, settings, refit, folds, seed, progress)
    for position, outputs in enumerate(held_out):
        if not data.classes:
            outputs["prediction_sd"] = models[position].noise
        measurement = _measure(data, outputs.index.to_numpy(), outputs, noise)
        candidates[position] = replace(candidates[position], held_out=measurement)
    return TableStudy(
        data=data,
        settings=settings,
        options=_parameters(template, data, choose) | {"folds": folds, "seed": seed},
        n_folds_used=n_folds,
        viewpoint_noise=noise,
        unconstrained=replace(candidates[0], eta=None),
        chosen=candidates[1] if choose else None,
        path=sorted(candidates[1:], key=lambda one: -(one.eta or 0)),
    )


def _fit_all_rows(
    template: Any,
    design: Bunch,
    choose: bool,
    certify: bool,
    etas: Sequence[float] | None,
    progress: Progress,
) -> tuple[list[Any], list[float]]:
    """The unconstrained estimator, the chosen one and those of the grid; and that grid."""
    stage = (
        f"Fitting {count(len(design.y), 'row')} of {count(design.encoding.width, 'encoded column')}"
    )
    chosen = []
    if choose:
        progress(stage, f"η = {template.eta:g}")
        chosen = [_fit(template, design, **({"certify": True} if certify else {}))]
    progress(stage, "unconstrained")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the neutral fits say the same
        free = _fit_unconstrained(template, design)
    if not free.result_.converged:
        warn(f"The unconstrained fit did not converge. {free.result_.message}")
    grid = _default_grid(free) if etas is None else etas
    grid = sorted({*grid} - {one.eta for one in chosen}, reverse=True)
    if grid:
        progress(stage, f"{count(len(grid), 'value')} of η")
    return [free, *chosen, *_fit_path(template, design, grid, is_quiet=choose)], grid


def _parameters(template: Any, data: TableData, has_eta: bool) -> dict[str, Any]:
    """The estimator's plain parameters, those left at their defaults too."""
    names = ["eta"] * has_eta + ["threshold"] * (len(data.classes) == 2)
    names += ["constrain", "C", "alpha", "solver"]
    return {name: getattr(template, name) for name in names if hasattr(template, name)}


def _fit(template: Any, design: Bunch, **options: Any) -> Any:
    return clone(template).set_params(**options).fit(design.X, design.y, **design.keywords)


def _fit_unconstrained(template: Any, design: Bunch) -> Any:
    no_floor = {"min_ratio": None} if "min_ratio" in template.get_params() else {}
    return _fit(template, design, eta=_NO_BOUND, solver="scp", **no_floor)


def _fit_path(template: Any, design: Bunch, grid: list[float], is_quiet: bool = False) -> list[Any]:
    if not grid:
        return []
    with warnings.catch_warnings():
        # At 0 that is no surprise, and the table shows it.
        warnings.filterwarnings("ignore", "The neutral model is nearly constant: at eta=0,")
        if is_quiet:  # these fits only draw the curve around the chosen one
            warnings.simplefilter("ignore", UserWarning)
        return eta_path(template, design.X, design.y, etas=grid, **design.keywords)


def _default_grid(unconstrained: Any) -> list[float]:
    """Round values below the unconstrained model's η, about evenly spaced in log(1 + η)."""
    # Whole rows can hardly be shared out exactly, so at 0 everybody would get the same decision.
    has_decisions = getattr(unconstrained, "constrain", None) == "decisions"
    powers = (*_GRID_POWERS, 0.05 if has_decisions else 0.0)
    return [float(f"{(1 + max(unconstrained.eta_, 0)) ** power - 1:.2g}") for power in powers]


def _as_table_model(estimator: Any, design: Bunch, data: TableData) -> TableModel:
    inputs, intercept = design.encoding.in_table_units(estimator.coef_, estimator.intercept_)
    return TableModel(
        task=data.task,
        target=data.target,
        classes=data.classes,
        threshold=estimator.threshold if len(data.classes) == 2 else None,
        noise=None if data.classes else float(estimator.target_noise_),
        missing=list(data.table.missing),
        intercept=intercept,
        inputs=inputs,
    )


def _assign_folds(data: TableData, folds: int, seed: int) -> Array:
    """Deal each class's rows out in turn. The only row of a class gets −1: it always trains."""
    strata = data.y if data.classes else np.zeros(len(data.y), dtype=int)
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    order = order[np.bincount(strata)[strata[order]] > 1]
    fold = np.full(len(strata), -1)
    fold[order] = np.arange(len(order)) % folds
    return fold


def _held_out(
    data: TableData,
    settings: Settings,
    refit: Callable[[Bunch], list[Any]],
    folds: int,
    seed: int,
    progress: Progress,
) -> tuple[list[pd.DataFrame], int]:
    """Each model's pooled outputs on rows that it was not fitted on, and the folds that it took."""
    if folds == 0:
        return [], 0
    fold = _assign_folds(data, folds, seed)
    sizes = np.bincount(fold[fold >= 0])
    n_folds = min(len(sizes), int(np.searchsorted(sizes.cumsum(), ENOUGH_HELD_OUT)) + 1)
    outputs, n_unconverged = [], 0
    for number in range(n_folds):
        progress("Fitting again without held-out rows", f"{number + 1} of {n_folds}")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the fit on all rows said the same
                design = settings.design(data, np.flatnonzero(fold != number))
                estimators = refit(design)
        except ValueError as error:
            warn(f"There are no held-out figures, because fold {number + 1} failed: {error}")
            return [], 0
        n_unconverged += sum(not one.result_.converged for one in estimators)
        models = [_as_table_model(one, design, data) for one in estimators]
        outputs.append([outputs_of(model, data.inputs.frame[fold == number]) for model in models])
    if n_unconverged:
        warn(f"{count(n_unconverged, 'fit')} behind the held-out figures did not converge.")
    return [pd.concat(parts).sort_index() for parts in zip(*outputs, strict=True)], n_folds


def _measure(
    data: TableData, rows: Array, outputs: pd.DataFrame, noise: dict[str, float]
) -> Measurement:
    """Score and audit what `predict` would write for these rows."""
    weight, y = data.weight_of(rows), data.y[rows]
    prediction: Any = outputs["prediction"]
    kind: dict[str, Any]
    if data.classes:
        prediction = pd.Categorical(prediction, categories=data.classes)
        score = np.average(prediction.codes == y, weights=weight)
        is_known = len(set(prediction.codes)) == 1 or data.positive in prediction
        kind = {"pos_label": data.positive if is_known else None}
    else:
        score = np.sqrt(np.average((prediction - y) ** 2, weights=weight))
        kind = {"kind": "continuous", "target_noise": outputs["prediction_sd"].iloc[0]}
    audits, on_probabilities = {}, {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about small groups, as the caveats are
        for one in data.viewpoints:
            given = one.arguments(data.values[one.name].iloc[rows], noise.get(one.name))
            given["sample_weight"] = weight
            audits[one.name] = audit(prediction, **given, **kind)
            if data.classes:
                proba = outputs.iloc[:, 1:].to_numpy()
                on_probabilities[one.name] = eta_hat(None, proba, kind="probabilities", **given)
    return Measurement(len(rows), float(score), on_probabilities, audits)
