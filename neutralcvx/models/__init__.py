"""Models. A classifier is its scores and its likelihood, and knows nothing of any bound."""

from neutralcvx.models._hessians import RowHessians
from neutralcvx.models._likelihoods import (
    Decisions,
    Likelihood,
    Outputs,
    Sharpened,
    Softmax,
    class_covariance,
    cost_hessian,
    one_hot,
    softmax,
    winners,
)
from neutralcvx.models._model import Model, Regression, TiltedModel
from neutralcvx.models._scores import LinearScores, Links, Scores

__all__ = ["Likelihood", "Scores"]
