"""Surrogates of the neutrality constraint: the literature's, ours, and a base for your own."""

from neutralcvx.surrogates._base import Surrogate
from neutralcvx.surrogates._expansions import Linearization, UpperBound
from neutralcvx.surrogates._explained_variance import ExplainedVariance
from neutralcvx.surrogates._mean_scores import Covariance, PositiveMeans, SignedCovariance
from neutralcvx.surrogates._names import as_surrogate
from neutralcvx.surrogates._search import LevelSearch
from neutralcvx.surrogates._setting import Setting
from neutralcvx.surrogates._step_bounds import HingeBound, LogisticBound, SearchFair

__all__ = [
    *("Covariance", "SignedCovariance", "PositiveMeans", "HingeBound", "LogisticBound"),
    *("SearchFair", "ExplainedVariance", "Linearization", "UpperBound", "Setting", "Surrogate"),
]
