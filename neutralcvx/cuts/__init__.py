"""Bounds at every cut of a model's scores, for any loss."""

from neutralcvx.cuts._family import ClassifierCuts, CutFamily, RegressionCuts
from neutralcvx.cuts._regression import regression_cuts, solve_cuts

__all__ = ["solve_cuts"]
