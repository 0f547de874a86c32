"""Pickled estimators look for their `result_`'s class here."""

from neutralcvx.decisions import DecisionResult

__all__ = ["DecisionResult"]
