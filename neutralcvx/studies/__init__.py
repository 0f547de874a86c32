"""Studies. Each returns a tidy table."""

from neutralcvx.baselines import converged_logistic as viewpoint_classifier
from neutralcvx.studies._audit import audit
from neutralcvx.studies._audit_report import (
    FOUR_FIFTHS,
    Audit,
    Finding,
    is_side_by_side,
    main_column,
    reaches_four_fifths,
)
from neutralcvx.studies._classifiers import Method, compare_classifiers
from neutralcvx.studies._folds import FoldRows, make_folds
from neutralcvx.studies._paper_problems import paper_problem
from neutralcvx.studies._plan import LabelPlan, plan_labels
from neutralcvx.studies._solvers import compare_solvers

__all__ = [
    "Audit",
    "FoldRows",
    "LabelPlan",
    "Method",
    "audit",
    "compare_classifiers",
    "compare_solvers",
    "make_folds",
    "paper_problem",
    "plan_labels",
]
