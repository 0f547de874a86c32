"""The paper's data sets as problems, on all of their rows."""

from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.utils import Bunch

from neutralcvx._validation import check_choice
from neutralcvx.baselines import converged_logistic
from neutralcvx.datasets import fetch_dutch_census, load_adult, load_housing, make_encoder
from neutralcvx.estimators import NeutralLinearRegression, NeutralLogisticRegression

LOADERS: dict[str, Any] = {
    "adult": load_adult,
    "dutch": fetch_dutch_census,
    "housing": load_housing,
}


def viewpoint_classifier() -> LogisticRegression:
    """The studies' model of a discrete viewpoint: logistic regression, fitted to convergence."""
    return converged_logistic()


def paper_problem(name: str, *, observed: bool = False, **options: Any) -> Bunch:
    """Encode one of the paper's data sets, model its viewpoint, and build the problem.

    Parameters
    ----------
    name : {"adult", "dutch", "housing"}
    observed : bool
        Constrain against the true sex, and not against its model. Not for Housing.
    **options
        The estimator's parameters, such as `eta` and `C`.

    Returns
    -------
    Bunch
        `problem`, and the arrays `X`, `y` and `sensitive_features` behind it.
    """
    check_choice("name", name, LOADERS)
    if observed and name == "housing":
        raise ValueError("Housing's viewpoint is continuous, so it needs a model.")
    bunch = LOADERS[name]()
    X = np.ascontiguousarray(make_encoder().fit_transform(bunch.data))
    y, viewpoint = bunch.target.to_numpy(), bunch.sensitive_features.to_numpy()
    options.setdefault("proxy_estimator", "weighted")
    model: Any
    if name == "housing":
        model = NeutralLinearRegression(viewpoint=LinearRegression(), **options)
    else:
        g = None if observed else viewpoint_classifier()
        options.setdefault("constrain", "probabilities")
        model = NeutralLogisticRegression(viewpoint=g, **options)
    problem = model.make_problem(X, y, sensitive_features=viewpoint)
    return Bunch(problem=problem, X=X, y=y, sensitive_features=viewpoint)
