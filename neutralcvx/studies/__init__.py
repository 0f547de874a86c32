"""Studies. Each returns a tidy table."""

from neutralcvx.studies._audit import audit
from neutralcvx.studies._audit_report import (
    FOUR_FIFTHS,
    Audit,
    Finding,
    is_side_by_side,
    main_column,
    reaches_four_fifths,
)
from neutralcvx.studies._classifiers import compare_classifiers
from neutralcvx.studies._folds import make_folds
from neutralcvx.studies._methods import Method
from neutralcvx.studies._paper_problems import paper_problem, viewpoint_classifier
from neutralcvx.studies._solvers import compare_solvers

__all__ = [
    "Audit",
    "Method",
    "audit",
    "compare_classifiers",
    "compare_solvers",
    "make_folds",
    "paper_problem",
]
