"""Neutral decisions, by searches and a linear program on whole rows. Nothing is public."""

from neutralcvx.decisions._linear import DecisionResult, bound_decisions, solve_decisions
from neutralcvx.decisions._rule import Costs, RuleRows
from neutralcvx.decisions._small_groups import costly_small_groups
