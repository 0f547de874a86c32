"""A grid of η, fitted with warm starts."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_number
from neutralcvx.estimators._base import NeutralModel
from neutralcvx.solvers import Result, Status


def eta_path(
    model: Any,
    X: Table,
    y: Table,
    *,
    etas: Iterable[float],
    sample_weight: Table = None,
    sensitive_features: Table = None,
    sensitive_proba: Table = None,
) -> list[Any]:
    """Fit a model at every η of a grid, with warm starts.

    The viewpoint is fitted once. The grid is walked from the largest η down, and each fit starts
    from an extrapolation of those before it. Fits that constrain decisions start afresh.

    Parameters
    ----------
    model : NeutralLogisticRegression or NeutralLinearRegression
        It is left unchanged.
    X, y, sample_weight, sensitive_features, sensitive_proba
        As in `fit`.
    etas : sequence of float

    Returns
    -------
    list
        The fitted models, in the order of `etas`.
    """
    if not isinstance(model, NeutralModel):
        raise ValueError(
            "eta_path takes a NeutralLogisticRegression or a NeutralLinearRegression; got a "
            f"{type(model).__name__}. For a Pipeline, transform X first and pass its last step."
        )
    grid = [check_number("Each of etas", eta) for eta in etas]
    template = clone(model)
    shared = template._prepare(X, y, sample_weight, sensitive_features, sensitive_proba)
    models: dict[int, Any] = {}
    results: list[Result] = []
    for position in np.argsort(grid)[::-1]:
        fitted = copy(template).set_params(**clone(model).get_params(deep=False))
        fitted.eta = grid[position]
        problem = shared.with_eta(fitted.eta)
        results.append(_continue(fitted, problem, results))
        fitted._store(problem, results[-1])
        models[position] = fitted
    return [models[position] for position in range(len(grid))]


def _continue(model: NeutralModel, problem: Any, earlier: list[Result]) -> Result:
    """Solve `problem`, given the results at larger η."""
    if not earlier or earlier[-1].status != Status.CONVERGED:
        return model._solve(problem)
    last = earlier[-1]
    if last.eta <= problem.eta and not problem.needs_constant:
        # An optimum that stays feasible in a smaller feasible set stays optimal.
        return replace(last, history=last.history[-1:], seconds=0.0)
    result = model._solve(problem, _extrapolate(problem, earlier), last)
    return result if result.converged else model._solve(problem)


def _extrapolate(problem: Any, earlier: list[Result]) -> Array:
    """The polynomial through the last few optima, as a function of the η that they achieve."""
    known = {round(r.eta, 6): r.theta for r in earlier if r.status == Status.CONVERGED}
    etas, thetas = np.array(list(known)[-4:]), np.array(list(known.values())[-4:])
    is_near = len(etas) > 1 and etas[-1] - problem.eta <= 2 * (etas[-2] - etas[-1])
    if not is_near or problem.user_terms is not None:
        return thetas[-1]
    guess = np.polynomial.polynomial.polyfit(etas - problem.eta, thetas, len(etas) - 1)[0]
    # A kink in the path, where another constraint became active, can throw the polynomial off.
    is_plausible = np.linalg.norm(guess - thetas[-1]) <= 3 * np.linalg.norm(thetas[-1] - thetas[-2])
    return guess if is_plausible else thetas[-1]
