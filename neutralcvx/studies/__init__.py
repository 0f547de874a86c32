"""Studies. Each returns a tidy table."""

from neutralcvx.studies._paper_problems import paper_problem
from neutralcvx.studies._solvers import compare_solvers

__all__ = ["compare_solvers", "paper_problem"]
