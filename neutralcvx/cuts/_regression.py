"""The constraints at the cuts of any regression, from its viewpoints, strata and bounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neutralcvx._ranking import DEFAULT_CUTS, Cuts, check_cuts
from neutralcvx._rows import Block, Rows
from neutralcvx._typing import Array, Table
from neutralcvx.constraints import (
    Bound,
    Constraints,
    SelectionRate,
    build_indicators,
    cell_shares,
    check_eta,
    find_cells,
    read_bounds,
    with_bounds,
)
from neutralcvx.cuts._family import RegressionCuts
from neutralcvx.exceptions import InputError
from neutralcvx.problems import LossProblem
from neutralcvx.solvers import LinearFamily, Result, as_solver
from neutralcvx.viewpoints import Strata, Viewpoint, given_groups, screen


def solve_cuts(
    problem: LossProblem,
    *,
    sensitive_features: Table = None,
    sensitive_proba: Table = None,
    eta: float = 0.05,
    cuts: Cuts = DEFAULT_CUTS,
    bounds: Sequence[Bound] = (),
    solver: Any = "scp",
) -> Result:
    """Minimise any loss of a linear score, so that selecting by that score meets the bounds.

    Parameters
    ----------
    problem : LossProblem
    sensitive_features, sensitive_proba
        Exactly one of: group labels, or group probabilities, which are taken as they are.
    eta, cuts, bounds, solver
        As in `NeutralLinearRegression`.

    Returns
    -------
    Result
        `problem.coefficients(result.theta)` gives the model. If the status is "constant",
        `message` says what would help.
    """
    if not isinstance(problem, LossProblem):
        raise InputError(f"problem must be a LossProblem; got {problem!r}.", "problem")
    uncut, weight = LinearFamily(problem, as_solver(solver)), problem.sample_weight
    groups = screen(given_groups(sensitive_features, sensitive_proba), weight)
    family = regression_cuts(uncut, [groups], weight, None, eta, bounds, cuts, is_bounded=False)
    return family.solve()


def regression_cuts(
    uncut: LinearFamily,
    viewpoints: Sequence[Viewpoint],
    weight: Array,
    strata: Strata | None,
    eta: float,
    bounds: Sequence[Bound],
    cuts: Cuts,
    *,
    is_bounded: bool,
) -> RegressionCuts:
    """An `uncut` family with bounds at its cuts. Its problem has the rows of positive `weight`."""
    bounds, cuts = read_bounds({"bounds": bounds}), check_cuts(cuts)
    if any(isinstance(one, SelectionRate) for one in bounds):
        raise InputError(
            "A regression selects nobody itself, so it takes no selection rate. To bound only the "
            "top share s, state cuts=(1 - s, 1 - s).",
            "bounds",
        )
    shares, kept = weight / weight.sum(), weight > 0
    indicators, stored = build_indicators(viewpoints, shares)
    if strata is not None:
        cells, indicators = find_cells(indicators, strata, cell_shares(strata, stored, shares))
        stored = cells.expand(strata.numbers, stored)
    constraints = Constraints(indicators, np.array([0, 1]), np.full(2, 0.5), check_eta(eta))
    y = uncut.problem.rows.all.column("target")
    rows = Rows([Block(None, shares[kept], y, stored[:, kept])])
    constraints, rows = with_bounds(constraints, rows, bounds)
    return RegressionCuts(uncut, cuts, constraints, rows.column("viewpoint"), is_bounded)
