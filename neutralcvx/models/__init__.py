"""Models. A classifier is its scores and its likelihood, and knows nothing of any bound."""

from neutralcvx.models._hessians import RowHessians
from neutralcvx.models._likelihoods import Likelihood, Outputs
from neutralcvx.models._model import Model, TiltedModel
from neutralcvx.models._regression import Regression
from neutralcvx.models._scores import LinearScores, Links, Scores
from neutralcvx.models._softmax import Decisions, Sharpened, Softmax, bend, one_hot, softmax, spread

__all__ = ["Likelihood", "Scores"]
