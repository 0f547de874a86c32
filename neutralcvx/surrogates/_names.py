"""A surrogate from its name, or from a function."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp

from neutralcvx._validation import check_choice
from neutralcvx.exceptions import InputError
from neutralcvx.surrogates._base import Surrogate
from neutralcvx.surrogates._expansions import Linearization, UpperBound
from neutralcvx.surrogates._explained_variance import ExplainedVariance
from neutralcvx.surrogates._mean_scores import Covariance, PositiveMeans, SignedCovariance
from neutralcvx.surrogates._setting import Setting
from neutralcvx.surrogates._step_bounds import HingeBound, LogisticBound, SearchFair

_NAMED: dict[str, type[Surrogate]] = {
    "covariance": Covariance,
    "signed_covariance": SignedCovariance,
    "positive_means": PositiveMeans,
    "hinge_bound": HingeBound,
    "logistic_bound": LogisticBound,
    "search_fair": SearchFair,
    "explained_variance": ExplainedVariance,
    "linearization": Linearization,
    "upper_bound": UpperBound,
}


class _Function(Surrogate):
    def __init__(self, function: Callable[[Setting], list[cp.Constraint]]) -> None:
        self.function = function

    def constraints(self, setting: Setting) -> list[cp.Constraint]:
        return self.function(setting)


def as_surrogate(surrogate: Any) -> Surrogate:
    """The surrogate of that name, the one whose `constraints` is that function, or itself."""
    if isinstance(surrogate, Surrogate):
        return surrogate
    if isinstance(surrogate, type):
        name = surrogate.__name__
        raise InputError(f"surrogate must be an object such as {name}(), not a class.", "surrogate")
    if callable(surrogate):
        return _Function(surrogate)
    check_choice("surrogate", surrogate, _NAMED)
    return _NAMED[surrogate]()
