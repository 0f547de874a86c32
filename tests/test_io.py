"""Files as users save them, and the model file."""

import gzip
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from neutralcvx.io import _limits, load_model, read_table
from neutralcvx.tables import _design, _encoding, _roles, _viewpoints
from neutralcvx.tables._encoding import Encoding
from neutralcvx.tables._inputs import read_inputs
from tests.cli import INPUTS, applicants, fit_words, predictions, refused, run, run_json

FIXTURES = Path(__file__).parent / "fixtures"
PEOPLE = applicants()
CLEAN = PEOPLE.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "clean.csv").write_text(CLEAN)
    run(*fit_words(folder / "clean.csv", "--sensitive=sex", "--out", folder / "m.json"))
    return folder / "m.json"


def saved(content, name="people.csv"):
    """The name of a file with this text, these bytes or this DataFrame in it."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def inputs_of(**columns):
    return read_inputs(read_table(saved(pd.DataFrame(columns))), left_out={})


def written_by(method, name, **options):
    getattr(PEOPLE, method)(name, index=False, **options)
    return name


FORMS = {
    "semicolons": lambda: written_by("to_csv", "a.csv", sep=";"),
    "tabs": lambda: written_by("to_csv", "a.tsv", sep="\t"),
    "decimal commas": lambda: written_by("to_csv", "a.csv", sep=";", decimal=","),
    "quoted": lambda: written_by("to_csv", "a.csv", quoting=1),
    "parquet": lambda: written_by("to_parquet", "a.parquet"),
    "xlsx": lambda: written_by("to_excel", "a.xlsx", startrow=2, startcol=1),
    "gz": lambda: saved(gzip.compress(CLEAN.encode()), "a.csv.gz"),
    "bom and crlf": lambda: saved("\ufeff" + CLEAN.replace("\n", "\r\n")),
    "blank rows": lambda: saved(f"\n{HEADER}\n\n  \n{BODY},,,\n{',' * 11}\n"),
    "title": lambda: saved(f"Applicants, 2024\n\n{CLEAN}"),
    "padded title": lambda: saved(f"Applicants{',' * 11}\n{CLEAN}"),
    "totals": lambda: saved(f"{CLEAN}Total,3000{',' * 10}\n"),
    "closing separators": lambda: saved(f"{HEADER}\n" + BODY.replace("\n", ",\n")),
    "header case": lambda: saved(f"{HEADER.upper().replace(',', ' ,')}\n{BODY}"),
    "label case": lambda: saved(
        CLEAN.replace("Female", " female ", 9).replace("office", "OFFICE", 3)
    ),
    "money": lambda: saved(PEOPLE.assign(income=PEOPLE["income"].map("${:,.2f}".format))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_same_model(form, model_file):
    file = FORMS[form]()
    run(*fit_words(file, "--sensitive=sex", "--out=m.json"))
    expected = load_model(model_file).predict_proba(PEOPLE)
    np.testing.assert_allclose(load_model("m.json").predict_proba(PEOPLE), expected, atol=1e-9)
    np.testing.assert_allclose(
        predictions(model_file, file)["probability_yes"], expected[:, 1], 1e-12
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("office", "café").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (b"", "it is empty"),
        (HEADER, "no rows below its header"),
        (f"{CLEAN}\n  \n1,2\n", "row 244 has 2 fields where the table has 12"),
        (CLEAN.replace("years", "income", 1), "its header repeats 'income'"),
        (f"{HEADER.removeprefix('income,')}\n{BODY}", "11 names for rows of 12 fields"),
    ],
    ids=range(7),
)
def test_unreadable_files_are_refused_with_the_cause(content, message):
    assert message in refused(*fit_words(saved(content), "--sensitive=sex"))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.parquet"])
def test_damaged_files_are_refused(name):
    cut_short = gzip.compress(CLEAN.encode())[:500]
    assert f"Cannot read {name!r}" in refused(*fit_words(saved(cut_short, name), "--sensitive=sex"))


def test_a_named_encoding_is_used():
    table = read_table(saved("a,b\ncafé,1\n".encode("cp1252")), encoding="cp1252")
    assert table.cells["a"].tolist() == ["café"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ("1,5|?|n/a||2", [1.5, np.nan, np.nan, np.nan, 2]),
        ("1,234.5|1,000|−3|(2.5)", [1234.5, 1000, -3, -2.5]),
        ("1.234,5|1.000|1\u00a0000,25", [1234.5, 1000, 1000.25]),
        ("12%|1e-2|.5|１２", [0.12, 0.01, 0.5, 12]),
    ],
)
def test_spellings_of_numbers(cells, numbers):
    table = read_table(saved("n;x\n" + "".join(f"{cell};a\n" for cell in cells.split("|"))))
    np.testing.assert_array_equal(table.numbers("n"), numbers)


def test_a_number_that_reads_both_ways_is_never_guessed_in_silence():
    file = saved("a;b\n1,234;1\n5,000;2\n")
    with pytest.raises(ValueError, match=r"'1,234' could be 1234 or 1\.234.*decimal="):
        read_table(file).numbers("a")
    assert read_table(file, decimal=",").numbers("a")[0] == 1.234
    assert read_table(file, decimal=".").numbers("a")[0] == 1234
    with pytest.warns(UserWarning, match="the comma was assumed"):
        assert read_table(saved("a;b\n1.234;1,5\n")).numbers("a")[0] == 1234
    with pytest.warns(UserWarning, match="the point was assumed"):
        assert read_table(saved("a;b\n1.234;1\n")).numbers("a")[0] == 1.234


def test_missing_numbers_are_filled_with_the_mean_and_counted():
    people = PEOPLE.astype({"years": str})
    people.loc[:3, "years"] = ["?", "n/a", "", "-999"]
    found = run_json(*fit_words(saved(people), "--sensitive=sex", "--missing=-999", "--out=m.json"))
    assert (found["n_rows"], found["filled"]) == (240, {"years": 4})
    assert found["numeric"] == ["income", "years"]
    model = load_model("m.json")
    with pytest.warns(UserWarning, match="Filled 4 missing cells"):
        filled = model.predict_proba(people[:4])
    at_mean = model.predict_proba(people[:4].assign(years=PEOPLE["years"][4:].mean()))
    np.testing.assert_allclose(filled, at_mean)


def test_one_doubtful_number_among_words_is_a_label():
    words = ["1,234", "a", "b", "c", "d"] * 4
    assert inputs_of(words=words, n=[1, 2] * 10).categorical == ["words"]


def test_stray_text_among_numbers_is_refused_by_row():
    with pytest.raises(ValueError, match="'about 12' in row 3"):
        inputs_of(income=["1.5", "about 12", *map(str, range(100))])


def test_categories_are_kept_as_typed(model_file):
    levels = load_model(model_file).coefficients.index
    assert {("job", "None"), ("job", "NA"), ("postcode", "01234"), ("postcode", "1234")} <= {
        *levels
    }


def test_kinds_of_column():
    rng = np.random.default_rng(0)
    found = inputs_of(
        name=[f"Person {i % 60}" for i in range(100)],
        born=rng.choice(["2001-02-03", "1999-12-31"], 100),
        seen=rng.choice(["3 Feb 2001", "31/12/1999", "Feb 3, 2001"], 100),
        country=["NL"] * 100,
        income=rng.choice(10**6, 100, replace=False),
        ward=rng.choice(["01", "02", "10"], 100),
        diagnosis=rng.choice(["250.1", "428", "414", "486", "786", "V57", "E888", "V45"], 100),
        ticked=rng.choice(["1", ""], 100),
        region=rng.choice(["NA", "None"], 100),
    )
    assert list(found.left_out) == ["name", "born", "seen", "country"]
    assert found.numeric == ["income"]
    assert found.categorical == ["ward", "diagnosis", "ticked", "region"]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_coefficients_in_the_tables_units_give_the_matrixs_scores(is_sparse, monkeypatch):
    if is_sparse:
        monkeypatch.setattr(_encoding, "_SMALL_MATRIX", 0)
        monkeypatch.setattr(_encoding, "_SPARSE_DENSITY", 1)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "far": rng.choice([np.nan, 1e6, 1e6 + 3], 200),
            "skewed": pd.Categorical(rng.choice(list("abcd"), 200, p=[0.03, 0.17, 0.7, 0.1])),
            "even": pd.Categorical(rng.choice(list("abc"), 200)),
        }
    )
    encoding = Encoding(frame, max_levels=3)
    matrix, coef = encoding.transform(frame), rng.normal(size=(3, 7))
    inputs, intercept = encoding.in_table_units(coef, np.ones(3))
    scores = sum(one.scores(frame[one.name].values) for one in inputs) + np.array(intercept)
    assert hasattr(matrix, "toarray") == is_sparse
    assert list(inputs[1].levels) == ["b", "c", "d"]
    np.testing.assert_allclose(scores, matrix @ coef.T + 1, atol=1e-8)


def test_predicting_matches_columns_by_name_and_counts_unseen_categories(model_file):
    new = PEOPLE[INPUTS[::-1]].assign(note="x", prediction="old")[:6]
    new.loc[:1, "job"] = "pilot"
    result = run("predict", model_file, saved(new))
    scored, expected = predictions(model_file, "people.csv"), load_model(model_file)
    assert "'job' in 2 rows ('pilot')" in result.stderr
    assert scored["input_prediction"].tolist() == ["old"] * 6
    np.testing.assert_allclose(scored["probability_yes"][2:], expected.predict_proba(new[2:])[:, 1])
    kept = predictions(model_file, "people.csv", "--keep", "NOTE")
    assert list(kept) == ["note", "prediction", "probability_no", "probability_yes"]
    assert "no column 'years'" in refused("predict", model_file, saved(new.drop(columns="years")))


def test_formulas_stay_text_and_read_back_as_the_same_labels():
    people = PEOPLE.replace({"hired": {"yes": "=1+1"}, "sex": {"Male": "@m"}})
    people["=note"] = ["-5", "-2+3", "+cmd|x", "-1,5", "-1e-05", "-"] * 40
    found = run_json(*fit_words(saved(people), "--sensitive=sex", "--out=m.json"))
    scored = predictions("m.json", "people.csv")
    assert set(scored["prediction"]) == {"'=1+1", "no"}
    assert scored["'=note"][:6].tolist() == ["-5", "'-2+3", "'+cmd|x", "-1,5", "-1e-05", "-"]
    audit = run_json("audit", saved(scored), "--prediction=prediction", "--sensitive=sex")
    assert audit["audits"]["sex"]["rates"][0]["prediction"] == "=1+1"
    assert audit["eta_hat"] == pytest.approx(found["eta_hat"])


@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (_limits, "MAX_COLUMNS", 11, "12 columns, and the limit is 11"),
        (_limits, "MAX_BYTES", 10_000, "larger than the limit"),
        (_viewpoints, "MAX_GROUPS", 1, "2 groups; the limit is 1"),
        (_roles, "MAX_ENTRIES", 400, "the limit on their product is 400"),
        (_design, "MAX_COEFFICIENTS", 8, "9 coefficients; the limit is 8"),
    ],
)
def test_limits_are_stated(module, limit, value, message, monkeypatch):
    monkeypatch.setattr(module, limit, value)
    assert message in refused(*fit_words(FORMS["gz"](), "--sensitive=sex"))


@pytest.mark.parametrize("name", ["two-classes", "three-classes", "regression"])
def test_version_1_files_keep_their_predictions(name):
    """The fixtures were written by release 0.1.0 and are never regenerated."""
    expected = pd.read_csv(FIXTURES / f"model-v1-{name}.csv")
    model = load_model(FIXTURES / f"model-v1-{name}.json")
    with pytest.warns(UserWarning, match="Filled|unseen"):
        found = model.predict_table(read_table(FIXTURES / "model-v1-rows.csv"))
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected, rtol=1e-12)


def test_a_polars_frame_gives_the_same_predictions(model_file):
    model = load_model(model_file)
    expected = model.predict_table(PEOPLE)
    pd.testing.assert_frame_equal(model.predict_table(pl.from_pandas(PEOPLE)), expected)
    assert (model.predict(pl.from_pandas(PEOPLE)) == expected["prediction"]).all()


def test_model_file_is_a_formula_that_anyone_can_evaluate(model_file):
    document = json.loads(model_file.read_text(encoding="utf-8"))
    score = document["intercept"][0]
    for one in document["inputs"]:
        cells = PEOPLE[one["name"]]
        is_number = one["type"] == "number"
        score += cells * one["coef"][0] if is_number else cells.map(one["levels"]).str[0]
    proba = load_model(model_file).predict_proba(PEOPLE)[:, 1]
    np.testing.assert_allclose(proba, 1 / (1 + np.exp(-score.astype(float))))
    assert not any(str(income) in model_file.read_text("utf-8") for income in PEOPLE["income"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:300], "cut short"),
        (lambda text: "[1]", "is not a model file"),
        (lambda text: text.replace('"version": 3', '"version": 99'), "upgrade neutralcvx"),
        (lambda text: text.replace('"fill"', '"full"'), "damaged at inputs.0.number.fill"),
        (lambda text: text.replace('"intercept": [', '"intercept": [1,'), "must have 1"),
        (lambda text: text.replace('"intercept": [', '"intercept": [NaN,'), "finite"),
        (lambda text: text.replace('"threshold": 0.5', '"threshold": 2'), "threshold"),
    ],
)
def test_damaged_model_files_are_refused(damage, message, model_file):
    damaged = saved(damage(model_file.read_text(encoding="utf-8")), "m.json")
    assert message in refused("predict", damaged, saved(CLEAN))


def test_an_interrupted_write_leaves_the_previous_file(model_file, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    saved("the previous model", "m.json")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load_model(model_file).save("m.json")
    assert os.listdir() == ["m.json"]
    assert Path("m.json").read_text() == "the previous model"
