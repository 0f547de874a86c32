"""Neutral decisions, by searches and a linear program on whole rows. Nothing is public."""

from neutralcvx.decisions._linear import DecisionFamily
from neutralcvx.decisions._rule import Rule, RuleRows
from neutralcvx.decisions._rule_search import RuleFamily
from neutralcvx.decisions._small_groups import costly_small_groups
from neutralcvx.decisions._task import FOUND, NOT_NEEDED
