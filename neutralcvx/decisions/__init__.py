"""Neutral decisions, by searches and a linear program on whole rows. Nothing is public."""

from neutralcvx.decisions._linear import DecisionResult, solve_decisions
from neutralcvx.decisions._rule import Costs, RuleRows
