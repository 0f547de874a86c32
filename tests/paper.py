"""Estimators that solve the paper's problem, unless told otherwise. g is taken as it is given."""

from functools import partial

from neutralcvx import (
    NeutralBoostingClassifier,
    NeutralLinearRegression,
    NeutralLogisticRegression,
    NeutralPostProcessor,
)

classifier = partial(
    NeutralLogisticRegression, constrain="probabilities", proxy_estimator="weighted"
)
boosting = partial(NeutralBoostingClassifier, **classifier.keywords)
regressor = partial(NeutralLinearRegression, eta=1.0, **classifier.keywords)
post_processor = partial(NeutralPostProcessor, proxy_estimator="weighted")
