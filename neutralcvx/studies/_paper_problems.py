"""The paper's data sets as problems, on all of their rows."""

from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.utils import Bunch

from neutralcvx._validation import check_choice
from neutralcvx.baselines import converged_logistic
from neutralcvx.datasets import fetch_dutch_census, load_adult, load_housing, make_encoder
from neutralcvx.estimators import NeutralLinearRegression, NeutralLogisticRegression
from neutralcvx.exceptions import InputError

_LOADERS: dict[str, Any] = {
    "adult": load_adult,
    "dutch": fetch_dutch_census,
    "housing": load_housing,
}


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
    check_choice("name", name, _LOADERS)
    if observed and name == "housing":
        raise InputError("Housing's viewpoint is continuous, so it needs a model.", "observed")
    bunch = _LOADERS[name]()
    X = np.ascontiguousarray(make_encoder().fit_transform(bunch.data))
    y, viewpoint = bunch.target.to_numpy(), bunch.sensitive_features.to_numpy()
    options.setdefault("proxy_estimator", "weighted")
    options.setdefault("constrain", "probabilities")
    model: Any
    if name == "housing":
        model = NeutralLinearRegression(viewpoint=LinearRegression(), **options)
    else:
        g = None if observed else converged_logistic()
        model = NeutralLogisticRegression(viewpoint=g, **options)
    problem = model.make_problem(X, y, sensitive_features=viewpoint)
    return Bunch(problem=problem, X=X, y=y, sensitive_features=viewpoint)
