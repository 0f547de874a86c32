import pooch
import pytest

from neutralcvx.datasets import fetch_dutch_census, load_adult, load_housing
from tests.reference import data_file, dutch_census


def test_adult_has_the_papers_counts():
    adult = load_adult()
    assert adult.data.shape == (16281, 12)
    assert (adult.target.sum(), (adult.sensitive_features == "Male").sum()) == (3846, 10860)
    assert "?" in adult.data["workclass"].cat.categories
    assert not adult.frame.isna().any(axis=None)
    assert load_adult(subset="all").target.value_counts().to_dict() == {0: 37155, 1: 11687}


def test_housing():
    housing = load_housing()
    assert housing.data.shape == (506, 12)
    assert [housing.target[0], housing.sensitive_features[0]] == pytest.approx([24, 4.98])


def test_dutch_census_has_the_papers_counts():
    dutch = dutch_census()
    assert dutch.data.shape == (60420, 10)
    assert (dutch.target.sum(), (dutch.sensitive_features == 2).sum()) == (31657, 30273)


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """No local copy, and a stand-in for the network that gives these bytes or raises this error."""

    def serve(answer):
        def download(url, output_file, _):
            if isinstance(answer, Exception):
                raise answer
            with open(output_file, "wb") as file:
                file.write(answer)

        monkeypatch.delenv("NEUTRALCVX_DATA", raising=False)
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / name)
        monkeypatch.setattr(pooch.core, "choose_downloader", lambda *_, **__: download)

    return serve


def test_a_download_is_cached(serve):
    serve(data_file("dutch_census_2001.arff").read_bytes())
    assert len(fetch_dutch_census().data) == 60420
    assert len(fetch_dutch_census(download_if_missing=False).data) == 60420


@pytest.mark.parametrize("answer", [b"<html>moved</html>", ConnectionError()])
def test_a_failed_download_names_the_remedy_and_keeps_nothing(serve, answer):
    serve(answer)
    with pytest.raises(OSError, match="NEUTRALCVX_DATA"):
        fetch_dutch_census()
    with pytest.raises(FileNotFoundError):
        fetch_dutch_census(download_if_missing=False)


def test_a_damaged_copy_is_refused(monkeypatch, tmp_path):
    (tmp_path / "dutch_census_2001.arff").write_text("@data\n")
    monkeypatch.setenv("NEUTRALCVX_DATA", str(tmp_path))
    with pytest.raises(OSError, match="SHA-256") as caught:
        fetch_dutch_census()
    assert str(tmp_path) in str(caught.value)
