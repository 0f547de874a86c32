"""The methods that η-neutral models are compared with, as scikit-learn estimators."""

from neutralcvx.baselines._lipschitz import LipschitzClassifier
from neutralcvx.baselines._logistic import LogisticBaseline, converged_logistic
from neutralcvx.baselines._naive_bayes import NaiveBayesBaseline, TwoNaiveBayes
from neutralcvx.baselines._prejudice_remover import PrejudiceRemover
from neutralcvx.baselines._surrogates import SurrogateLinearRegression, SurrogateLogisticRegression

__all__ = [
    "LipschitzClassifier",
    "LogisticBaseline",
    "NaiveBayesBaseline",
    "PrejudiceRemover",
    "SurrogateLinearRegression",
    "SurrogateLogisticRegression",
    "TwoNaiveBayes",
    "converged_logistic",
]
