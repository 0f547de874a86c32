"""A result depends on neither a global setting, nor what happens to its estimator later."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from neutralcvx import (
    NeutralLinearRegression,
    NeutralPostProcessor,
)
from neutralcvx.datasets import make_encoder
from neutralcvx.studies import audit
from tests import paper
from tests.test_boosting import people

X, y, GROUPS, G = people(600)
FRAME = pd.DataFrame(X, columns=[*"abcde"]).assign(e=np.where(X[:, 4] > 0, "high", "low"))
PARTLY = {"sensitive_proba": G, "sensitive_features": np.where(np.arange(600) % 2, GROUPS, np.nan)}


@pytest.mark.parametrize(
    "model",
    [
        paper.classifier(),
        paper.boosting(n_estimators=5),
        NeutralLinearRegression(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_lazy_prediction_is_that_of_the_model_as_it_was(model):
    model.fit(X, y, sensitive_features=GROUPS)
    names = "predict", "predict_proba", "predict_log_proba", "decision_function"
    methods = [getattr(model, name) for name in names if hasattr(model, name)]
    pairs = [(method(X), method(da.from_array(X, chunks=(250, 5)))) for method in methods]
    if hasattr(model, "threshold"):
        model.set_params(threshold=0.9)
    for _ in range(2):
        for expected, lazy in pairs:
            assert lazy.compute() == pytest.approx(expected, abs=1e-12)
        model.set_params(eta=0.5).fit(X[:, :3], 1 - y, sensitive_features=GROUPS)


def linear(inputs):
    return paper.classifier().fit(inputs, y, **PARTLY).predict_proba(inputs)


def boosted():
    model = paper.boosting(n_estimators=5)
    return model.fit(FRAME, y, **PARTLY).predict_proba(FRAME)


def post_processed():
    model = NeutralPostProcessor(LogisticRegression(), random_state=0)
    return model.fit(X, y, sensitive_features=GROUPS).predict(X, sensitive_features=GROUPS)


RESULTS = {
    "array": lambda: linear(X),
    "sparse": lambda: linear(sparse.csr_array(X)),
    "text": boosted,
    "post-processor": post_processed,
    "audit": lambda: audit(y, **PARTLY).summary["estimate"].to_numpy(),
    "encoder": lambda: make_encoder().fit_transform(FRAME),
}


@pytest.mark.parametrize("result", RESULTS.values(), ids=RESULTS)
def test_scikit_learns_transform_output_changes_no_result(result):
    expected = result()
    for output in "pandas", "polars":
        with sklearn.config_context(transform_output=output):
            np.testing.assert_array_equal(result(), expected, strict=True)


def test_the_encoder_gives_a_dataframe_when_it_is_asked_itself():
    encoded = make_encoder().set_output(transform="pandas").fit_transform(FRAME)
    assert encoded.columns.tolist() == [*"abcd", "e_high", "e_low"]
