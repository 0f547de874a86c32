"""Bounds: mean(f_ik a_i) ≤ b for a classifier, and the ratio of densities for a regression."""

from neutralcvx.constraints._bounds import Bound, Chosen, Comparisons, store
from neutralcvx.constraints._cells import Cells, cell_shares, find_cells, stratify
from neutralcvx.constraints._columns import Coefficients, Columns, build_columns
from neutralcvx.constraints._constraints import Constraints
from neutralcvx.constraints._demands import check_ceiling, check_floor, read_demands
from neutralcvx.constraints._densities import DensityRatios
from neutralcvx.constraints._selection import ACCEPTED_VIOLATION, TOLERANCE, largest

__all__ = ["Bound"]
