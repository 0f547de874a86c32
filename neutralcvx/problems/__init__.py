"""Rows, a model and constraints, composed into all that a solver sees."""

from neutralcvx.problems._arguments import INPUT_CHECKS, MAX_CLASSES, check_classes
from neutralcvx.problems._base import Point, Problem, loss_curvature
from neutralcvx.problems._check import check_derivatives
from neutralcvx.problems._decisions import (
    LIFTED,
    BothProblem,
    DecisionProblem,
    check_threshold,
    find_ties,
    heaviest_tie,
)
from neutralcvx.problems._gaussian import GaussianProblem
from neutralcvx.problems._joint import JointProblem, LinearConstraints
from neutralcvx.problems._logistic import LogisticProblem, cvxpy_log_loss
from neutralcvx.problems._recall import remembering
from neutralcvx.problems._tally import count_hessian, counting
from neutralcvx.problems._user_terms import CoefConstraints, CoefPenalty

__all__ = ["GaussianProblem", "LogisticProblem", "Point", "Problem", "check_derivatives"]
