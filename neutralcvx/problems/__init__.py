"""Losses, neutrality constraints and their derivatives: all that a solver sees."""

from neutralcvx.problems._base import Point, Problem
from neutralcvx.problems._check import check_derivatives
from neutralcvx.problems._gaussian import GaussianProblem
from neutralcvx.problems._logistic import LogisticProblem

__all__ = ["GaussianProblem", "LogisticProblem", "Point", "Problem", "check_derivatives"]
