"""`predict` beside the training rows: what it refuses, what it reports, and what it lets pass."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neutralcvx.datasets import load_adult
from neutralcvx.io import load_model
from tests.cli import error_of, mentions, predictions, run

NUMBERS = ["age", "income", "gain", "term", "balance", "year", "rate"]


def people(n_rows, seed):
    """Columns of many shapes: skewed, mostly zeros, discrete, centred, narrow and with gaps."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n_rows),
            "income": rng.lognormal(10, 1.5, n_rows).round(2),
            "gain": rng.lognormal(8, 1, n_rows).round() * (rng.random(n_rows) < 0.1),
            "term": rng.choice([1, 3, 5, 30], n_rows, p=[0.2, 0.32, 0.3, 0.18]),
            "balance": rng.standard_t(2, n_rows),
            "year": rng.integers(2015, 2024, n_rows),
            "rate": np.where(rng.random(n_rows) < 0.6, np.nan, rng.random(n_rows)),
            "job": rng.choice(["office", "trades", "pilot", ""], n_rows, p=[0.6, 0.3, 0.01, 0.09]),
            "sex": rng.choice(["F", "M"], n_rows),
        }
    )
    merit = frame["age"] / 20 + np.log(frame["income"]) / 2 + rng.logistic(size=n_rows)
    return frame.assign(y=np.where(merit > 7.2, "yes", "no"))


@pytest.fixture(scope="module", params=[300, 5000])
def model_file(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    people(request.param, 0).to_csv(folder / "a.csv", index=False)
    words = "--target=y", "--positive=yes", "--sensitive=sex", "--folds=0", "--eta=inf"
    run("fit", folder / "a.csv", *words, "--out", folder / "m.json")
    return folder / "m.json"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def remarks(model, rows, **options):
    """The warnings about drift."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(rows, **options)
    return " ".join(str(one.message) for one in caught if "training rows" in str(one.message))


@pytest.mark.parametrize("factor", [12, 1 / 12, 100, 1e-3])
@pytest.mark.parametrize("column", NUMBERS)
def test_another_unit_is_refused_by_its_column(model_file, column, factor):
    rows = people(2000, 1)
    with pytest.raises(ValueError, match=column) as caught:
        remarks(load_model(model_file), rows.assign(**{column: rows[column] * factor}))
    assert [name for name in NUMBERS if mentions(str(caught.value), repr(name))] == [column]


@pytest.mark.parametrize(
    "change", [{"age": np.nan}, {"rate": np.nan}, {"job": ""}, {"job": "7"}, {"income": 0}]
)
def test_an_empty_column_or_one_of_other_codes_is_refused(model_file, change):
    with pytest.raises(ValueError, match=f"{next(iter(change))}' is (empty|0)"):
        remarks(load_model(model_file), people(200, 1).assign(**change))


@pytest.mark.parametrize("factor", [2.205, -1])
def test_pounds_for_kilograms_and_another_sign_are_refused(model_file, factor):
    rows = people(300, 2)
    with pytest.raises(ValueError, match="'age'"):
        remarks(load_model(model_file), rows.assign(age=rows["age"] * factor))


def test_the_refusal_has_both_ranges_and_a_flag_that_works(model_file):
    rows = people(500, 3).assign(age=lambda x: 12 * x["age"])
    rows.to_csv("new.csv", index=False)
    message = error_of("predict", model_file, "new.csv", "--out=scored.csv")
    known = json.loads(model_file.read_text())["summary"]["inputs"][0]["numbers"]["values"]
    assert known[::4] == pytest.approx([20, 67], abs=2)
    ends = (
        f"{round(x, -1 if x >= 300 else 0):g}" for x in rows["age"].quantile([0.05, 0.95], "lower")
    )
    assert mentions(message, "'age'", "--allow-shift", *ends, *(f"{x:g}" for x in known[::4]))
    assert mentions(run("predict", model_file, "new.csv", "--allow-shift").stderr, "'age'")
    assert len(predictions(model_file, "new.csv", "--allow-shift")) == 500


def test_no_honest_sample_of_any_size_is_refused(model_file):
    model, sizes = load_model(model_file), np.geomspace(1, 20_000, 200).astype(int)
    found = [remarks(model, people(size, seed)) for seed, size in enumerate(sizes, 1)]
    assert sum(bool(text) for text, size in zip(found, sizes, strict=True) if size >= 30) <= 1


def test_no_honest_sample_of_adult_is_refused():
    train, later = (load_adult(subset=name) for name in ("test", "train"))
    train.frame.assign(y=train.target).to_csv("a.csv", index=False)
    words = "--target=y", "--sensitive=sex", "--folds=0", "--eta=inf", "--out=m.json"
    run("fit", "a.csv", "--inputs", ",".join(train.data.columns), *words)
    model = load_model("m.json")
    for seed, size in enumerate(np.geomspace(1, 3000, 60).astype(int)):
        found = remarks(model, later.data.sample(size, random_state=seed))
        assert size < 100 or not found
    with pytest.raises(ValueError, match="'age'"):
        remarks(model, later.data[:10].assign(age=lambda x: 12 * x["age"]))


@pytest.mark.parametrize("n_copies", [1, 50])
def test_one_person_is_never_refused_but_a_far_number_is_named(model_file, n_copies):
    row = people(1, 4).assign(age=480, rate=0.5, gain=900, job="office")
    row = row.assign(income=np.nan, job="") if n_copies == 1 else row
    assert "'age'" in remarks(load_model(model_file), pd.concat([row] * n_copies))


def test_a_column_is_missed_though_the_rows_are_copies_without_it():
    people(500, 0).to_csv("a.csv", index=False)
    words = "--target=y", "--sensitive=sex", "--folds=0", "--eta=inf", "--out=m.json"
    run("fit", "a.csv", "--inputs=age,job", *words)
    with pytest.raises(ValueError, match="'age' is empty"):
        remarks(load_model("m.json"), people(40, 1).assign(age=np.nan))


@pytest.mark.parametrize("model", ["linear", "boosting"])
def test_the_summary_is_of_the_weighted_rows(model):
    rows = people(900, 0).assign(w=lambda x: np.where(x["income"] < 3000, 200, 1))
    rows.to_csv("a.csv", index=False)
    words = "--target=y", "--positive=yes", "--sensitive=sex", "--folds=0", "--eta=inf"
    run("fit", "a.csv", *words, "--weight=w", "--model", model, "--out=m.json")
    sample = rows.sample(500, replace=True, weights="w", random_state=0)
    assert remarks(load_model("m.json"), sample) == ""
    scored = predictions("m.json", "a.csv", "--reasons=1", "--allow-shift")
    mean = np.average(scored["model_score"], weights=rows["w"])
    assert scored["reference_score"][0] == pytest.approx(mean, abs=2e-3)


def test_lesser_drift_is_reported_and_predicted(model_file):
    model, rows = load_model(model_file), people(6000, 5)
    older = remarks(model, rows[rows["age"] > 50])
    assert mentions(older, "'age'", "prediction", "score")
    assert not mentions(older, "'income'")
    assert mentions(remarks(model, rows.assign(year=2025)), "'year'")
    assert mentions(remarks(model, rows[rows["job"] == "trades"]), "'job'", "'trades'", "100%")


def test_the_summary_is_what_its_page_says_and_holds_no_cell(model_file):
    rows, document = pd.read_csv(model_file.with_name("a.csv")), json.loads(model_file.read_text())
    summary = document["summary"]
    assert (document["version"], summary["n_rows"]) == (3, len(rows))
    known = dict(zip((one["name"] for one in document["inputs"]), summary["inputs"], strict=True))
    for name in NUMBERS:
        cells, own = rows[name].dropna(), known[name]["numbers"]
        assert own["below"] == pytest.approx([(cells < x).mean() for x in own["values"]], rel=1e-3)
        assert own["above"] == pytest.approx([(cells > x).mean() for x in own["values"]], rel=1e-3)
        assert own["values"][2] == pytest.approx(cells.quantile(0.5, "lower"), rel=0.02)
        assert known[name]["empty"] == pytest.approx(rows[name].isna().mean(), rel=1e-3)
    assert not set(known["income"]["numbers"]["values"]) & set(rows["income"])
    jobs = rows["job"].fillna("").value_counts(normalize=True).sort_index()
    assert known["job"]["shares"] == pytest.approx([*jobs, 0], rel=1e-3)
    scored = predictions(model_file, model_file.with_name("a.csv"))
    assert summary["predictions"][1] == pytest.approx((scored["prediction"] == "yes").mean(), 1e-3)


def test_a_file_of_version_1_has_nothing_to_compare_with_until_it_is_given_rows(model_file):
    document = json.loads(model_file.read_text()) | {"version": 1}
    Path("old.json").write_text(json.dumps(document))
    old, months = load_model("old.json"), people(100, 6).assign(age=lambda x: 12 * x["age"])
    assert remarks(old, months) == ""
    with pytest.warns(UserWarning, match="Filled"):
        old.summarised(people(1000, 0)).save("new.json")
    with pytest.raises(ValueError, match="'age'"):
        remarks(load_model("new.json"), months)


@pytest.mark.parametrize(
    "damage",
    [
        lambda summary: summary["inputs"].pop(),
        lambda summary: summary["inputs"].reverse(),
        lambda summary: summary["inputs"][-1]["shares"].pop(),
        lambda summary: summary["scores"][0]["values"].pop(),
        lambda summary: summary.update(n_rows=0),
    ],
)
def test_a_damaged_summary_is_refused(model_file, damage):
    document = json.loads(model_file.read_text())
    damage(document["summary"])
    Path("m.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        load_model("m.json")
