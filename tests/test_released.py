"""A release's pickled estimators keep opening."""

import pickle

import pytest
import sklearn
from sklearn.base import clone

from tests import released

VERSION, STORED = pickle.loads(released.PICKLES.read_bytes())


@pytest.mark.skipif(
    VERSION.split(".")[:2] != sklearn.__version__.split(".")[:2],
    reason=f"the estimators were pickled under scikit-learn {VERSION}",
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", STORED)
def test_a_released_pickle_opens_whole_predicts_the_same_and_fits_again(name):
    model, expected = pickle.loads(STORED[name][0]), STORED[name][1]
    _, X, y, given = released.estimators()[name]
    found = released.outputs(model, X, given)
    for method, values in expected.items():
        assert found[method].ravel().tolist() == pytest.approx(values.ravel().tolist(), abs=1e-12)
    if hasattr(model, "result_"):
        assert model.result_.message.endswith(".")
        assert "converged" in repr(model.result_)
    again = clone(model).fit(X, y, **given)
    assert released.outputs(again, X, given).keys() >= expected.keys()
