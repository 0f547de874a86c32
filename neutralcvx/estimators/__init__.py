"""scikit-learn estimators: validate, resolve the groups, compose, solve, store."""

from neutralcvx.estimators._base import eta_path
from neutralcvx.estimators._boosting import NeutralBoostingClassifier
from neutralcvx.estimators._classifier import NeutralLogisticRegression
from neutralcvx.estimators._postprocessor import NeutralPostProcessor
from neutralcvx.estimators._predict import LinearClassifier, LinearModel, LinearRegressor
from neutralcvx.estimators._regressor import CONTINUOUS_ETA, GROUP_ETA, NeutralLinearRegression

__all__ = [
    "NeutralBoostingClassifier",
    "NeutralLinearRegression",
    "NeutralLogisticRegression",
    "NeutralPostProcessor",
    "eta_path",
]
