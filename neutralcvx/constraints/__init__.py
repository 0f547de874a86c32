"""Bounds, and their constraints: mean(f_ik a_i) ≤ b, or for a regression ratios of densities."""

from neutralcvx.constraints._bounds import (
    Bound,
    Ceiling,
    Difference,
    Fixed,
    Floor,
    GroupCeiling,
    ImpactRatio,
    SelectionRate,
    check_eta,
    read_bounds,
)
from neutralcvx.constraints._cells import Cells, cell_shares, find_cells, stratify
from neutralcvx.constraints._comparisons import NOBODY, Chosen, Comparisons
from neutralcvx.constraints._constraints import Constraints
from neutralcvx.constraints._densities import DensityRatios
from neutralcvx.constraints._evaluation import NEAR_BOUND, Evaluation, RateEvaluation
from neutralcvx.constraints._indicators import Coefficients, Indicators, build_indicators
from neutralcvx.constraints._inequalities import read_inequalities, with_bounds
from neutralcvx.constraints._selection import ACCEPTED_VIOLATION, TOLERANCE, largest, name_of

__all__ = ["Bound", "Ceiling", "Difference", "Floor", "ImpactRatio", "SelectionRate"]
