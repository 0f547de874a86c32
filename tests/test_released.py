"""Programs written for a release keep working, and its pickled estimators keep opening."""

import json
import pickle

import pytest
import sklearn
from sklearn.base import clone

from tests import released

PROMISED = json.loads(released.INTERFACE.read_text())
VERSION, STORED = pickle.loads(released.PICKLES.read_bytes())


def keeps(old, new):
    """Whether every call that fitted the old parameters means the same to the new ones."""
    if not isinstance(old, list):
        return old is None or old == new

    def positional(parameters):
        return [one for one in parameters if "positional" in one]

    return (
        isinstance(new, list)
        and set(old) <= set(new)
        and positional(new)[: len(positional(old))] == positional(old)
        and all(" = " in one for one in set(new) - set(old))
    )


def test_every_released_name_signature_default_and_flag_is_kept():
    present = released.interface()
    assert [name for name in PROMISED if name not in present] == []
    assert {n: present[n] for n, old in PROMISED.items() if not keeps(old, present[n])} == {}


@pytest.mark.parametrize(
    ("new", "is_kept"),
    [
        (["a: positional", "b: positional = 1", "c: keyword-only = 2"], True),
        (["a: positional", "b: positional = 1", "c: keyword-only"], False),
        (["a: positional", "c: positional = 2", "b: positional = 1"], False),
        (["a: positional", "b: positional = 2"], False),
        (["a: positional"], False),
        (None, False),
    ],
)
def test_what_counts_as_a_break(new, is_kept):
    assert keeps(["a: positional", "b: positional = 1"], new) == is_kept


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
