"""Rows, a model and constraints, composed into all that a solver sees."""

from neutralcvx.problems._arguments import INPUT_CHECKS, MAX_CLASSES, check_classes, check_threshold
from neutralcvx.problems._base import (
    Point,
    Problem,
    largest_share,
    loss_curvature,
    roughly_unconstrained,
)
from neutralcvx.problems._check import check_derivatives
from neutralcvx.problems._gaussian import GaussianProblem
from neutralcvx.problems._joint import JointProblem, LinearConstraints
from neutralcvx.problems._logistic import LogisticProblem, cvxpy_log_loss
from neutralcvx.problems._loss import LossProblem
from neutralcvx.problems._passes import count_hessian, counting, recall, remembering
from neutralcvx.problems._user_terms import CoefConstraints, CoefPenalty

__all__ = [
    "GaussianProblem",
    "LogisticProblem",
    "LossProblem",
    "Point",
    "Problem",
    "check_derivatives",
]
