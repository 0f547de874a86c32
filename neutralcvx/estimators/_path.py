"""A grid of η, fitted with warm starts."""

from collections.abc import Iterable
from typing import Any

from neutralcvx._typing import Table
from neutralcvx._validation import check_number
from neutralcvx.estimators._base import NeutralModel
from neutralcvx.problems import remembering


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
) -> list[Any]:
    """Fit a model at every η of a grid, with warm starts.

    The viewpoint is fitted once. The grid is walked from the largest η down, and each fit starts
    from an extrapolation of those before it. The search for neutral decisions starts afresh.

    Parameters
    ----------
    model : NeutralLogisticRegression, NeutralBoostingClassifier or NeutralLinearRegression
        It is left unchanged.
    X, y, sample_weight, sensitive_features, sensitive_proba, control_features
        As in `fit`.
    etas : sequence of float

    Returns
    -------
    list
        The fitted models, in the order of `etas`.
    """
    if not isinstance(model, NeutralModel):
        raise ValueError(
            "eta_path takes a NeutralLogisticRegression or a NeutralLinearRegression, or a "
            f"NeutralBoostingClassifier; got a {type(model).__name__}. For a Pipeline, transform X "
            "first and pass its last step."
        )
    grid = [check_number("Each of etas", eta, ends="[]") for eta in etas]
    order = sorted(range(len(grid)), key=grid.__getitem__, reverse=True)
    arguments = X, y, sample_weight, sensitive_features, sensitive_proba, control_features
    with remembering():  # this function is that method's public face
        models = model._fit_path([grid[i] for i in order], *arguments)  # noqa: SLF001
    return [models[order.index(position)] for position in range(len(grid))]
