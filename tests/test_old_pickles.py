"""Estimators that the releases pickled open through `load_pickle`, and predict as they did."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
from sklearn.base import clone

from neutralcvx.constraints import Ceiling, Floor
from neutralcvx.io import load_pickle
from tests.fixtures.record_pickles import outputs

FILES = sorted((Path(__file__).parent / "fixtures").glob("estimators-*.pickle"))
RELEASES = {path.stem.split("-")[1]: path for path in FILES}
VERSION = "1.9"  # of scikit-learn, under which they were recorded

pytestmark = [
    pytest.mark.skipif(
        not sklearn.__version__.startswith(f"{VERSION}."),
        reason=f"the estimators were pickled under scikit-learn {VERSION}",
    ),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]


def recorded(release):
    return pickle.loads(RELEASES[release].read_bytes())[1:]


def opened(data, folder):
    (folder / "old.pickle").write_bytes(data)
    return load_pickle(folder / "old.pickle")


def assert_same(found, expected):
    for method, values in expected.items():
        assert found[method].ravel().tolist() == pytest.approx(values.ravel().tolist(), abs=1e-12)


@pytest.mark.filterwarnings("ignore::neutralcvx.FitWarning")
@pytest.mark.parametrize(("release", "n_kinds"), [("f85217d", 20), ("d098f2c", 34)])
def test_every_kind_opens_whole_predicts_the_same_and_fits_again(release, n_kinds, tmp_path):
    stored, _ = recorded(release)
    assert len(stored) == n_kinds
    for data, X, y, given, expected in stored.values():
        model = opened(data, tmp_path)
        assert_same(outputs(model, X, given, expected), expected)
        # Saved again, it is one of today's, which needs no migration and survives one.
        joblib.dump(model, tmp_path / "new.gz")
        for again in pickle.loads(pickle.dumps(model)), load_pickle(tmp_path / "new.gz"):
            assert_same(outputs(again, X, given, expected), expected)
        for name in "result_", "guarantee_", "certificate_":
            assert not hasattr(model, name) or getattr(model, name).message.endswith(".")
        assert (
            outputs(clone(model).fit(X, y, **given), X, given, expected).keys() == expected.keys()
        )


@pytest.mark.parametrize("release", RELEASES)
def test_a_scorer_scores_the_same(release, tmp_path):
    data, X, y, given, expected = recorded(release)[1]
    scorer, model = opened(data, tmp_path)
    with sklearn.config_context(enable_metadata_routing=True):
        assert scorer(model, X, y, **given) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("release", RELEASES)
def test_an_old_surrogate_measures_its_eta(release, tmp_path):
    data, X, _, given, _ = recorded(release)[0]["surrogate"]
    model = opened(data, tmp_path)
    assert model.measure_eta(X, **given) == pytest.approx(model.eta_)


def test_an_old_model_keeps_the_defaults_of_its_time(tmp_path):
    first, second = (recorded(release)[0] for release in ("f85217d", "d098f2c"))
    for data, *_ in first["certified"], first["post-processor"], second["rule on a proxy"]:
        assert opened(data, tmp_path).proxy_estimator == "weighted"
    assert opened(second["guarantee"][0], tmp_path).guarantee_.bounds == (Ceiling(0.5), Floor(0.4))
    assert opened(first["decisions"][0], tmp_path).constrain == "decisions"
    assert np.isnan(opened(first["certified"][0], tmp_path).result_.kkt_residual)
