"""Files that are easily misread, against the values that were written into them."""

import csv
import datetime
import gzip
import io
import json
import lzma
import re
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import neutralcvx
from neutralcvx.datasets import load_adult, load_housing
from neutralcvx.io import (
    CategoryColumn,
    NumberInput,
    TableModel,
    _source,
    as_csv,
    as_json,
    load_model,
    read_table,
)
from neutralcvx.tables._inputs import read_inputs
from tests.cli import applicants, predictions, refused, run, run_json

PEOPLE = applicants(60)[["sex", "income", "hired"]].astype({"income": int})
CLEAN = PEOPLE.to_csv(index=False, lineterminator="\n")
BUNDLED = Path(neutralcvx.__file__).parent / "datasets" / "data"
FIT = "--target=hired", "--sensitive=sex", "--folds=0", "--eta=inf"


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model_of(["income"]).save("m.json")


def model_of(names):
    """A regression that adds up some columns."""
    inputs = [NumberInput(name=name, fill=0.0, coef=[1.0]) for name in names]
    facts = {"target": "y", "classes": [], "threshold": None, "noise": 1.0, "missing": []}
    return TableModel(task="regression", intercept=[0.0], inputs=inputs, **facts)


def saved(content, name="a.csv"):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False, lineterminator="\n")
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def parquet(**columns):
    pq.write_table(pa.table(columns), "a.parquet")
    return "a.parquet"


def inputs_of(file, **options):
    return read_inputs(read_table(file, **options), left_out={})


def assert_is_people(table):
    for name in ("sex", "hired"):
        assert list(table.labels(name)) == PEOPLE[name].tolist()
    assert table.numbers("income").tolist() == PEOPLE["income"].tolist()


def with_notes(notes, separator=",", end="\n", position=3):
    """The people with a further column, which holds `notes` as typed, by the number of the row."""
    rows = [line.split(",") for line in CLEAN.splitlines()]
    for number, row in enumerate(rows, 1):
        row.insert(position, notes.get(number, "note" if number == 1 else "ok"))
    return saved(end.join(map(separator.join, rows)) + end)


@pytest.mark.parametrize(("separator", "end", "position"), [(",", "\n", 0), (";", "\r", 3)])
@pytest.mark.parametrize(
    "notes",
    [
        {1: '"note'},
        {2: '"see file'},
        {61: '"see fi'},
        {31: '"see file', 33: '"see page'},
        {9: '"two\nlines"', 31: '"see file'},
        {1: '"note', 22: '6"'},
        {31: '"', 51: '"'},
    ],
    ids=str,
)
def test_a_stray_quote_is_refused_with_its_row(notes, position, separator, end):
    row = min(number for number, note in notes.items() if "lines" not in note)
    with pytest.raises(ValueError, match=f"row {row} has a quotation mark"):
        read_table(with_notes(notes, separator, end, position))


@pytest.mark.parametrize("position", [0, 3])
@pytest.mark.parametrize("last", [32, 50])
def test_two_stray_quotes_that_make_valid_csv_hide_no_row_in_silence(last, position):
    with pytest.warns(UserWarning, match="row 31"):
        table = read_table(with_notes({31: '"see file', last: '6"'}, position=position))
    assert len(table) == 60 - (last - 31)


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("position", [0, 3])
def test_quoted_lines_and_inch_marks_are_read(separator, position):
    notes = {2: '"1 High St, Flat 2,\nLeeds\n\n""UK"""', 5: "5'11\"", 9: '6"', 61: '"a\nb"'}
    table = read_table(with_notes(notes, separator, position=position))
    with open("a.csv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter=separator)
    assert (table.columns, table.cells.to_numpy().tolist()) == (header, rows)
    assert table.cells.index.tolist() == list(range(2, 62))
    assert_is_people(table)


@pytest.mark.filterwarnings("ignore:A quoted cell has several lines")
@pytest.mark.parametrize("seed", range(30))
def test_whatever_the_csv_module_writes_is_read_back(seed):
    rng = np.random.default_rng(seed)
    pieces = ["Paid", "2021", ",", ",", ",", ";", '"', " ", "\n", "\r\n", "\t", "1.5"]
    notes = ["x" + "".join(rng.choice(pieces, rng.integers(40))) for _ in range(60)]
    people = PEOPLE.copy()
    people.insert(seed % 4, "note", notes)
    table = read_table(saved(people.to_csv(index=False, sep=",;\t"[seed % 3])))
    assert table.cells["note"].tolist() == notes
    assert_is_people(table)


def test_a_long_letter_is_one_cell():
    letter = "Dear Sir,\n" + "it goes on and on\n" * 500
    assert read_table(with_notes({5: f'"{letter}"'})).cells["note"][5] == letter


@pytest.mark.parametrize("units", [",-,", ",EUR,", "m/f,[$],yes/no"])
def test_a_row_of_units_is_nobody(units):
    file = saved(CLEAN.replace("\n", f"\n{units}\n", 1))
    assert "row 2 " in refused("predict", "m.json", file)


@pytest.mark.parametrize("first", ["Female,-,no", "Other,,maybe", "NA,NA,NA", "Other,-,maybe"])
def test_a_first_row_with_gaps_is_somebody(first):
    assert len(read_table(saved(CLEAN.replace("\n", f"\n{first}\n", 1)))) == 61


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_never_pass_through_text(decimal):
    rows = [["gpa", "x", "mixed"], [1.121, "0,5", "2,5"], [2.375, "1,5", 1.121], [3.625, "2,5", 7]]
    table = read_table(workbook(rows), decimal=decimal)
    assert table.numbers("gpa").tolist() == [1.121, 2.375, 3.625]
    assert table.numbers("mixed").tolist() == [2.5, 1.121, 7]
    decimals = [Decimal("1.121"), None, Decimal("2.500")]
    table = read_table(parquet(gpa=decimals, x=["0,5", "1", "2"]), decimal=decimal)
    np.testing.assert_array_equal(table.numbers("gpa"), [1.121, np.nan, 2.5])
    frame = pd.DataFrame({"gpa": [1.121, "?"], "x": ["0,5", "1,5"]})
    with pytest.warns(UserWarning, match="Filled 1"):
        assert model_of(["gpa"]).predict(frame).tolist() == [1.121, 0]


@pytest.mark.parametrize("missing", [[], ["k.A."]])
@pytest.mark.parametrize("step", [1, -1])
def test_a_column_with_a_stray_word_still_shows_the_decimal_mark(missing, step):
    rows = [f"1.234;{n},5\n" for n in range(1500)] + ["1.234;k.A.\n"]
    table = read_table(saved("grams;rate\n" + "".join(rows[::step])), missing=missing)
    with pytest.warns(UserWarning, match="the comma was assumed"):
        assert set(table.numbers("grams")) == {1234}


def test_lists_of_answers_never_pass_for_decimal_commas_unremarked():
    answers = ["1", "2", "1,2", "2,3", "none of these"]
    frame = pd.DataFrame({"ratio": "4.254", "income": "32,821", "answers": answers})
    table = read_table(saved(frame))
    with pytest.warns(UserWarning, match="the point was assumed"):
        assert set(table.numbers("ratio")) == {4.254}
    with pytest.raises(ValueError, match="could be 32821 or 32"):
        table.numbers("income")
    with pytest.warns(UserWarning, match=r"could be 4\.254 or 4254.*the comma was assumed"):
        read_table(saved(frame[:4])).numbers("ratio")


def test_stored_cells_have_the_labels_that_version_1_models_know():
    day = datetime.datetime(2001, 2, 3)
    table = read_table(
        workbook([["a", "b"], *([one, "x"] for one in (3.0, 2.5, True, day, "#N/A"))])
    )
    assert list(table.labels("a")) == ["3", "2.5", "True", "2001-02-03 00:00:00", ""]
    file = parquet(a=[True, None], b=[Decimal("2.50"), None], c=[b"ab", None], d=[day.date(), None])
    cells = read_table(parquet(**pq.read_table(file).to_pydict(), e=[1, 2]))
    assert [list(cells.labels(name)) for name in "abcd"] == [
        [label, ""] for label in ("True", "2.50", "ab", "2001-02-03")
    ]


def test_periods_are_text_in_a_process_that_has_not_met_one():
    PEOPLE[:1].assign(month=pd.Period("2020-01")).to_parquet("a.parquet")
    command = [sys.executable, "-m", "neutralcvx", "predict", "m.json", "a.parquet", "--json"]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    assert json.loads(printed)[0]["month"] == "2020-01"


def test_stored_fractions_do_not_say_what_a_comma_in_text_means():
    sheet = [["a", "b"], ["1,234", 2.5]]
    with pytest.raises(ValueError, match="decimal="):
        read_table(workbook(sheet)).numbers("a")
    assert read_table(workbook(sheet), decimal=".").numbers("a") == [1234]


@pytest.mark.parametrize("title", ['"Applicants\n2024",,\n', '"A\r\nB\r\nC"\n\nDraft\n'])
def test_a_title_of_several_lines(title):
    with pytest.warns(UserWarning, match="above the header"):
        table = read_table(saved(title + CLEAN))
    assert_is_people(table)
    assert table.cells.index[0] == len(list(csv.reader(io.StringIO(title)))) + 2
    assert_is_people(read_table("a.csv", skip_rows=title.count("\n")))


def test_headers_of_joined_files_are_no_rows():
    first, second = (part.to_csv(index=False) for part in (PEOPLE[:20], PEOPLE[20:]))
    with pytest.warns(UserWarning, match=r"1 row \(22\) in which the header is repeated"):
        assert_is_people(read_table(saved(first + second)))


def test_a_row_that_equals_a_header_of_positions_is_kept():
    assert read_table(saved("0,1,2\n1,1,0\n0,1,2\n2,0,1\n")).numbers("2").tolist() == [0, 2, 1]


@pytest.mark.parametrize("name", ["id", "index", "score", "days_to_code"])
@pytest.mark.parametrize("numbers", [np.arange(60) * 7, np.arange(60) * 7 % 60 + 600])
def test_what_may_number_the_rows_is_an_input_with_a_warning(name, numbers):
    with pytest.warns(UserWarning, match=f"'{name}'.*ignore"):
        assert name in inputs_of(saved(PEOPLE.assign(**{name: numbers}))).numeric


def test_no_name_changes_what_a_column_of_numbers_is():
    names = ["zip", "ward_id", "census_tract", "days_to_code", "phone", "price"]
    frame = pd.DataFrame(dict.fromkeys(names, [30301, 60601, 94110] * 20))
    assert inputs_of(saved(frame)).numeric == names


@pytest.mark.filterwarnings("ignore:.*whole numbers all differ", "ignore:.*the comma was assumed")
def test_the_order_of_the_rows_changes_no_column():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": np.sort(rng.choice(10**5, 1500, replace=False)),
            "row": np.arange(1500),
            "grams": [f"1.{n}" for n in rng.integers(100, 999, 1500)],
            "rate": [*map(str, rng.integers(0, 9, 1499)), "0,5"],
        }
    )
    for rows in (frame, frame[::-1], frame.sample(frac=1, random_state=0)):
        found = inputs_of(saved(rows))
        assert found.numeric == list(frame)
        assert found.frame["income"].tolist() == rows["income"].tolist()
        assert found.frame["grams"].tolist() == [int(x.replace(".", "")) for x in rows["grams"]]


def test_kept_columns_come_out_as_they_went_in():
    kept = {
        "id": [None, 1234567890123456789, 1234567890123456790],
        "big": pa.array([2**64 - 1, None, 1], pa.uint64()),
        "tiny": [1.2345678901234567e-12, 0.1 + 0.2, None],
        "text": ["007", 'a,"b"\n/é', "NA"],
    }
    file = parquet(**kept, income=[1, 2, 3])
    expected = pa.table(kept).to_pylist()
    words = "predict", "m.json", file, "--keep", ",".join(kept)
    assert [{name: row[name] for name in kept} for row in run_json(*words)] == expected
    rows = csv.DictReader(io.StringIO(run(*words).stdout))
    assert [{name: row[name] for name in kept} for row in rows] == [
        {name: "" if cell is None else str(cell) for name, cell in row.items()} for row in expected
    ]


@pytest.mark.parametrize("n_rows", [0, 5, 70_000])
def test_output_means_what_pandas_would_write(n_rows):
    rng = np.random.default_rng(0)
    texts = ["", " a ", "a,b", 'say "x"', "two\nlines", "-5", "é", None]
    frame = pd.DataFrame(
        {
            'a, "name"': rng.choice(texts, n_rows),
            "text": pd.Categorical(rng.choice(["a", "b,"], n_rows)),
            "real": rng.normal(size=n_rows) * 10.0 ** rng.integers(-30, 30, n_rows),
            "whole": rng.choice([-1.0, 2.0], n_rows),
            "odd": rng.choice([np.nan, np.inf, 0.5], n_rows),
            "count": rng.integers(-9, 9, n_rows),
            "flag": rng.random(n_rows) < 0.5,
        }
    )
    for table in (frame, frame[["odd"]]):
        # pandas 3.1's C parser can drop a cell's leading space in a long file.
        ours, theirs = (
            pd.read_csv(io.StringIO(text), converters={"real": float}, engine="python")
            for text in (as_csv(table), table.to_csv(index=False))
        )
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True, check_dtype=False)
    finite = frame.replace(np.inf, np.nan).astype(object)
    assert json.loads(as_json(frame)) == finite.where(finite.notna(), None).to_dict("records")


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "Unnamed: 0.1", "...1"])
def test_a_saved_index_is_no_input(name):
    labels = np.random.default_rng(0).choice(10_000, 60, replace=False)
    people = PEOPLE.set_axis(labels).rename_axis(name)
    people.to_csv("a.csv")
    people.to_excel("a.xlsx")
    for file in ("a.csv", "a.xlsx"):
        found = inputs_of(file)
        assert (found.left_out, found.numeric) == (
            {name or "column 1": "a saved index"},
            ["income"],
        )


def test_quantities_with_the_names_of_an_index_stay():
    names = ["column 1", "column 2", "index"]
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (60, 3)), columns=names)
    assert inputs_of(saved(frame)).numeric == names


CENSUS_CODES = [-999999999, -888888888, -666666666, -222222222]


@pytest.mark.parametrize("codes", [[9999999], [10**7], [-999], [-999, -888], CENSUS_CODES])
def test_a_repeated_number_far_from_the_rest_gets_a_warning_that_names_the_remedy(codes):
    people = PEOPLE.assign(years=applicants(60)["years"])
    people.loc[: 2 * len(codes) - 1, "income"] = codes * 2
    (warning,) = (
        one for one in run_json("fit", saved(people), *FIT)["warnings"] if "far from" in one
    )
    remedy = re.findall(r"--missing=-?\d+", warning)
    assert remedy == [f"--missing={code}" for code in codes]
    run("fit", "a.csv", *FIT, *remedy, "--out=m.json")
    mean = PEOPLE["income"][2 * len(codes) :].mean()
    assert load_model("m.json").inputs[0].fill == pytest.approx(mean)


def test_a_code_with_decimals_gets_its_warning_among_few_values():
    with pytest.warns(UserWarning, match="-999.9"):
        inputs_of(saved(pd.DataFrame({"rain": [0, 1, 2, 5, -999.9] * 2})))


def test_skewed_and_capped_numbers_get_no_warning():
    adult = load_adult().frame.select_dtypes("number")
    assert inputs_of(saved(adult)).numeric == list(adult)
    few = {"term": [12, 24, 36, 360], "hours": [0, 38, 39, 40], "children": [0, 1, 1, 7]}
    assert inputs_of(saved(pd.concat([pd.DataFrame(few)] * 9))).numeric == list(few)


@pytest.mark.parametrize(
    "roles",
    [
        ("--target=income", "--sensitive=sex", "--eta=1"),
        ("--target=hired", "--sensitive-continuous=income"),
        (
            "--target=hired",
            "--sensitive=sex",
            "--baseline=income",
            "--selection-rate=0.5",
            "--eta=inf",
            "--positive=yes",
        ),
    ],
)
def test_a_far_number_gets_its_warning_in_any_role(roles):
    people = PEOPLE.assign(visits=np.arange(60) % 7)
    people.loc[:1, "income"] = -999
    assert "--missing=-999" in run("fit", saved(people), *roles, "--folds=0").stderr


def test_a_trailing_minus_keeps_its_reading_with_a_warning():
    file = saved('income,x\n"2,500-",0.5\n"3,000",1\n-4,2\n')
    with pytest.warns(UserWarning, match="'2,500-'.*or less"):
        assert read_table(file).numbers("income").tolist() == [-2500, 3000, -4]
    numbers = read_table(file, missing=["2,500-"]).numbers("income")
    np.testing.assert_array_equal(numbers, [np.nan, 3000, -4])


def test_a_category_with_and_without_a_full_stop_gets_a_warning():
    with pytest.warns(UserWarning, match="'job' has 'Office.' both with and without"):
        found = inputs_of(saved(PEOPLE.assign(job=["office", "Office.", "etc."] * 20)))
    assert found.frame["job"].nunique() == 3


def test_identical_copies_are_one_column():
    table = read_table(saved(PEOPLE[["sex", "income", "hired", "income", "sex"]]))
    assert list(table.cells) == list(PEOPLE)
    assert_is_people(table)


def test_different_columns_of_one_name_are_refused_only_if_they_are_used():
    first, second = np.arange(60) % 3, np.arange(60) % 4
    people = PEOPLE.assign(a=first, b=second, c=[f"c{i}x" for i in range(60)], d="2001-02-03")
    file = saved(people.set_axis([*PEOPLE, "visits", "visits", "note", "note"], axis=1))
    for words in ([], ["--inputs=visits"], ["--ignore=visits", "--weight=visits"]):
        assert "repeats 'visits' over columns that differ" in refused("fit", file, *FIT, *words)
    assert run_json("fit", file, *FIT, "--ignore=visits")["numeric"] == ["income"]
    scored = predictions("m.json", file)
    np.testing.assert_array_equal(scored[["visits", "visits.1"]].T, [first, second])
    assert "several columns called 'visits'" in refused("predict", "m.json", file, "--json")


@pytest.mark.parametrize("form", ["a.csv", "a.xlsx"])
def test_a_file_with_no_header(form):
    getattr(PEOPLE, "to_csv" if form == "a.csv" else "to_excel")(form, index=False, header=False)
    assert "--no-header" in refused("fit", form, *FIT)
    run("fit", saved(CLEAN, "clean.csv"), *FIT, "--out=clean.json")
    words = "--target=3", "--sensitive=1", "--folds=0", "--no-header", "--out=m.json"
    words += ("--eta=inf",)
    assert f"predict m.json {form} --no-header |" in run("fit", form, *words).stderr
    scored = predictions("m.json", form, "--no-header")
    assert scored["2"].tolist() == PEOPLE["income"].tolist()
    expected = load_model("clean.json").predict_proba(PEOPLE)[:, 1]
    np.testing.assert_allclose(scored["probability_yes"], expected, rtol=1e-12)


def test_without_a_header_a_sparse_first_row_and_decimal_commas_are_data():
    table = read_table(saved("1;;;\n1;2;3;4\n"), header=False)
    np.testing.assert_array_equal(table.numbers("4"), [np.nan, 4])
    assert read_table(saved("1,5;2,5\n3,5;4,5\n"), header=False).numbers("2").tolist() == [2.5, 4.5]


def test_uci_files_are_read_as_they_are_published():
    with pytest.warns(UserWarning, match="1x3 Cross validator"):
        adult = read_table(BUNDLED / "adult.test.gz", header=False)
    frame = load_adult().frame
    assert adult.numbers("3").tolist() == frame["fnlwgt"].tolist()
    assert list(adult.labels("10")) == frame["sex"].tolist()
    housing = read_table(BUNDLED / "housing.csv", header=False)
    np.testing.assert_allclose(housing.numbers("14"), load_housing().target, rtol=1e-15)


@pytest.mark.parametrize("header", ["0,1,2", "name,2020,2010", "a,b,c"])
def test_a_header_of_years_or_positions_is_no_data(header):
    assert read_table(saved(f"{header}\nAnn,1.5,3\nBo,2.5,4\n")).columns == header.split(",")


@pytest.mark.parametrize("names", [list(PEOPLE), ["sex", "income"]])
def test_row_names_as_r_writes_them(names):
    text = PEOPLE[names].to_csv(sep="\t", index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    with pytest.warns(UserWarning, match="taken as a row name"):
        found = inputs_of(saved(text, "a.tsv"))
    assert found.frame.astype(object).to_dict("list") == PEOPLE[names].to_dict("list")


@pytest.mark.parametrize("text", ["id,rate,y\n1,2,5,a\n2,3,5,b\n", "a;b;c\nAnn;1;x;2\nBo;2;y;3\n"])
def test_other_rows_with_a_field_too_many_are_refused(text):
    with pytest.raises(ValueError, match=r"its header has \d names for rows of"):
        read_table(saved(text))


def test_a_title_is_no_header_of_r():
    with pytest.warns(UserWarning, match="above the header"):
        assert read_table(saved("Doses,2024\nname,5,10\nAnn,1,2\n")).columns == ["name", "5", "10"]


def test_standard_input_is_refused_once_it_passes_the_limit(monkeypatch):
    monkeypatch.setattr("neutralcvx.io._limits.MAX_BYTES", len(CLEAN))
    run("predict", "m.json", "-", stdin=CLEAN)
    result = run("predict", "m.json", "-", stdin=CLEAN + "\n", code=2)
    assert "larger than the limit" in result.stderr


def zipped(members, name="a.csv.zip"):
    with zipfile.ZipFile(name, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def in_parts():
    """Twelve parts, so that the order of their names as text is the wrong one."""
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for number in range(12):
        PEOPLE[5 * number : 5 * number + 5].to_parquet(f"parts/part.{number}.parquet")
    return "parts"


def written(write, name, **options):
    write(name, **options)
    return name


ARFF = "% people\n@relation r\n@attribute sex {Female,Male}\n@attribute income numeric\n"
FORMATS = {
    "zip": lambda: zipped({"a/a.csv": CLEAN, "__MACOSX/a/._a.csv": "\0"}),
    "zipped Parquet": lambda: zipped({"a.parquet": PEOPLE.to_parquet()}, "a.zip"),
    "xz": lambda: saved(lzma.compress(CLEAN.encode()), "a.csv.xz"),
    "text called xls": lambda: saved(CLEAN.replace(",", "\t"), "a.xls"),
    "padding": lambda: saved(CLEAN + ",,\r\n\n" * 9),
    "Stata": lambda: written(
        PEOPLE.astype({"sex": "category"}).to_stata, "a.dta", write_index=False
    ),
    "ARFF": lambda: saved(
        f"{ARFF}@attribute hired {{no,yes}}\n@data\n{CLEAN.partition(chr(10))[2]}", "a.arff"
    ),
    "parts": in_parts,
    "index and column": lambda: written(
        PEOPLE.set_index("sex", drop=False).to_parquet, "a.parquet"
    ),
}


@pytest.mark.parametrize("form", FORMATS)
def test_formats_are_read_by_their_extension(form):
    table = read_table(FORMATS[form]())
    assert list(table.cells) == list(PEOPLE)
    assert_is_people(table)


def test_a_file_of_many_blocks(monkeypatch):
    monkeypatch.setattr(_source, "_BLOCK_BYTES", 100)
    monkeypatch.setattr(_source, "_HELD_BYTES", 250)
    file = saved(gzip.compress(CLEAN.encode()), "a.csv.gz")
    assert_is_people(read_table(file))
    assert predictions("m.json", file)[list(PEOPLE)].equals(PEOPLE)
    with pytest.raises(ValueError, match="row 15 has a quotation mark"):
        read_table(with_notes({15: '"see file'}))


def test_nominal_attributes_are_categories_even_as_numbers():
    found = inputs_of(
        saved(f"{ARFF}@attribute job {{1,2}}\n@data\nMale,1,2\n?,?,1\nMale,3,?\n", "a.arff")
    )
    assert found.frame["job"].tolist() == ["2", "1", ""]
    np.testing.assert_array_equal(found.frame["income"], [1, np.nan, 3])


def test_arff_has_escapes_text_and_sparse_rows():
    text = "@attribute degree {BA,'Master\\'s'}\n@attribute note string\n@data\n"
    rows = "Male,1,'Master\\'s','café, bar'\n{0 Female, 2 BA, 3 x}\n"
    table = read_table(saved(ARFF + text + rows, "a.arff"))
    assert list(table.labels("degree")) == ["Master's", "BA"]
    assert list(table.labels("note")) == ["café, bar", "x"]
    assert table.numbers("income").tolist() == [1, 0]


def test_stata_codes_with_one_label_are_one_category_and_years_are_numbers():
    dates = pd.to_datetime(["1990-01-01", "2001-01-01", None])
    frame = pd.DataFrame({"job": [1, 2, 3], "born": dates, "seen": dates})
    labels = {"job": {1: "office", 2: "other", 3: "other"}}
    kinds = {"born": "ty", "seen": "td"}
    frame.to_stata("a.dta", write_index=False, value_labels=labels, convert_dates=kinds)
    found = read_table("a.dta")
    assert list(found.labels("job")) == ["office", "other", "other"]
    np.testing.assert_array_equal(found.numbers("born"), [1990, 2001, np.nan])
    assert found.labels("seen")[0].startswith("1990-01-01")


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_stata])
def test_a_missing_value_matches_in_single_precision(write):
    name = "a.dta" if write is pd.DataFrame.to_stata else "a.parquet"
    write(pd.DataFrame({"x": np.float32([0.5, -999.9, 2])}), name)
    table = read_table(name, missing=["-999.9"])
    np.testing.assert_array_equal(table.numbers("x"), [0.5, np.nan, 2])
    assert table.labels("x")[1] == ""


@pytest.mark.parametrize("scale", [1, 3, 9])
def test_whole_decimals_are_whole_labels_that_older_models_still_know(scale):
    cells = [Decimal(x).quantize(Decimal(10) ** -scale) for x in (0, 1, 12)]
    table = read_table(parquet(y=cells))
    assert list(table.labels("y")) == ["0", "1", "12"]
    old = CategoryColumn(name="y", levels=list(map(str, cells)))
    assert old.positions(table.labels("y")).tolist() == [0, 1, 2]


def test_an_escaped_return_in_a_workbook_makes_no_group():
    table = read_table(workbook([["sex", "x"], ["F", 1], ["F_x000D_", 2], ["M", 3]]))
    assert list(table.labels("sex")) == ["F", "F", "M"]


def test_a_strict_workbook_is_named():
    with zipfile.ZipFile(workbook([["a", "b"], [1, 2]])) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    for part in ("spreadsheetml/2006/main", "officeDocument/2006/relationships"):
        old, new = "schemas.openxmlformats.org/", "purl.oclc.org/ooxml/"
        parts = {
            x: t.replace(old + part, new + part.replace("2006/", "")) for x, t in parts.items()
        }
    assert "Strict" in refused("predict", "m.json", zipped(parts, "a.xlsx"))


@pytest.mark.parametrize(
    ("kind", "record"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/x"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_a_folder_that_keeps_old_rows_is_refused(kind, record):
    path = Path(in_parts(), record)
    path.parent.mkdir()
    path.touch()
    assert kind in refused("predict", "m.json", "parts")


@pytest.mark.skipif(sys.platform == "win32", reason="it has neither signals nor such limits")
@pytest.mark.parametrize(
    ("trouble", "code"),
    [
        ("os.fsync = lambda _: os.kill(os.getpid(), signal.SIGTERM)", 143),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))", 1),
    ],
)
def test_a_write_that_is_stopped_leaves_only_the_earlier_file(trouble, code):
    saved(CLEAN), saved("earlier", "out.csv")
    script = f"import os, resource, signal; from neutralcvx.cli import main; {trouble}; main()"
    command = [sys.executable, "-Bc", script, "predict", "m.json", "a.csv", "--out=out.csv"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert (ended.returncode, Path("out.csv").read_text()) == (code, "earlier")
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "m.json", "out.csv"]
    assert code != 1 or "out.csv" in ended.stderr


def test_a_flag_pairs_labels_with_columns_and_no_rule_guesses():
    people = applicants().rename(columns={"p_female": "pred.fem", "p_male": "p, male"})
    people["sex"] = people["sex"].mask(people.index % 2 == 0)
    words = "audit", saved(people), "--prediction=hired", "--sensitive=sex"
    assert "LABEL=COL" in refused(*words, "--sensitive-proba=pred.fem", "--sensitive-proba=p, male")
    found = run_json(*words, "--sensitive-proba=Female=pred.fem", "--sensitive-proba=Male=p, male")
    alone = run_json(*words, "--sensitive-proba=Female=pred.fem")
    saved(people.rename(columns={"pred.fem": "Female", "p, male": "Male"}))
    expected = run_json(*words, "--sensitive-proba=Female,Male")
    assert [*found["audits"].values()] == [*expected["audits"].values()]
    assert alone["eta_hat"] == pytest.approx(expected["eta_hat"])


def test_a_name_with_a_comma_can_be_monotone():
    people = applicants().rename(columns={"income": "income, net"})
    words = "--inputs=income, net", "--inputs=years", "--model=boosting", "--n-estimators=5"
    slopes = "--monotone-constraints=income, net=1", "--monotone-constraints=years=-1"
    run("fit", saved(people), *FIT, *words, *slopes, "--out=m.json")
    rows = pd.DataFrame({"income, net": np.linspace(2e4, 6e4, 9), "years": np.arange(27, 0, -3)})
    model = load_model("m.json")
    steps = np.diff(model.outputs(model.read_inputs(rows))["probability_yes"])
    assert steps.min() >= 0 < steps.max()


def test_parts_keep_a_named_index_of_consecutive_numbers():
    Path("parts").mkdir()
    for start in (0, 30):
        PEOPLE.rename_axis("id")[start : start + 30].to_parquet(f"parts/{start}.parquet")
    assert read_table("parts").numbers("id").tolist() == list(range(60))


def test_no_csv_file_is_written_under_the_name_of_an_archive():
    assert "'.zip'" in refused("predict", "m.json", saved(CLEAN), "--out=b.zip")
    assert not Path("b.zip").exists()


def test_partitions_are_columns_as_typed():
    people = PEOPLE.assign(area=["01234", "a/b", None] * 20)
    people.to_parquet("parts", partition_cols=["area"])
    table = read_table("parts")
    found = sorted(zip(table.numbers("income"), table.labels("area"), strict=True))
    assert found == sorted(zip(people["income"], people["area"].fillna(""), strict=True))
    PEOPLE.to_parquet("parts/other.parquet")
    with pytest.raises(ValueError, match=r"only one of its parts.*has 'area'"):
        read_table("parts")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "2 files ('a.csv', 'b.csv')"),
        (lambda: written(PEOPLE.to_json, "a.jsonl", orient="records", lines=True), "it is JSON"),
        (lambda: written(PEOPLE.to_feather, "a.feather"), "it is an Arrow file"),
        (lambda: written(PEOPLE.to_csv, "a.tar.gz"), "it is an archive"),
        (lambda: saved(b"\xd0\xcf\x11\xe0", "a.xls"), "an Excel workbook"),
        (lambda: saved(f"{ARFF}@data\nMale,1\n% a, b, c\nMale,1,5\n", "a.arff"), "line 8"),
        (lambda: ".", "a folder with no .parquet file"),
    ],
)
def test_other_formats_are_named(make, message):
    assert message in refused("predict", "m.json", make())


def test_every_bad_column_is_named_at_once():
    people = PEOPLE.assign(rate=np.arange(60) / 7, term=np.arange(60) / 3).astype(str)
    people.loc[7, "rate"], people.loc[11, "term"] = "Exempt", "5-24"
    for words in ([], ["--numeric=rate,term"]):
        message = refused("fit", saved(people), *FIT, *words)
        assert re.search("'rate'.*'Exempt' in row 9.*\n.*'term'.*'5-24' in row 13", message)
    assert re.search("'rat'.*\n.*'trm'", refused("fit", "a.csv", *FIT, "--ignore=rat,trm"))
    model_of(["rate", "age", "term"]).save("m.json")
    assert re.search(
        "'Exempt'.*\n.*no column 'age'.*\n.*'5-24'", refused("predict", "m.json", "a.csv")
    )


@pytest.mark.parametrize(("row", "length"), [(2, 140_000), (58, 140_000), (30, 2**25)])
def test_a_column_with_a_very_long_cell_is_left_out(row, length):
    limit, note = csv.field_size_limit(), "a, b " * (length // 5)
    table = read_table(with_notes({row: f'"{note}"'}))
    assert_is_people(table)
    assert table.cells["note"][row] == note
    assert read_inputs(table, left_out={}).left_out == {"note": "very long text"}
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("store", [pa.array, pa.compute.dictionary_encode])
def test_a_binary_column_is_left_out_and_kept_in_hexadecimal(store):
    file = parquet(income=[1, 2, 3], photo=store(pa.array([b"\xff\xd8", None, b"\x89"])))
    assert inputs_of(file).left_out == {"photo": "binary data"}
    assert predictions("m.json", file)["photo"].tolist() == ["ffd8", "", "89"]


def test_formulas_with_no_stored_value_are_named_and_never_filled():
    message = refused("predict", "m.json", workbook([["income", "x"], [1, 1], ["=A2*2", 2]]))
    assert "stores no value for 1 formula ('A3')" in message
    assert "has '=A2*2' in row 3" in message


def test_a_row_of_sums_with_no_stored_values_is_skipped():
    with pytest.warns(UserWarning, match="'A4', 'B4'"):
        table = read_table(workbook([["a", "b"], [1, 2], [3, 4], ["=SUM(A2:A3)", "=SUM(B2:B3)"]]))
    assert table.numbers("b").tolist() == [2, 4]


def test_formulas_with_a_stored_value_are_read():
    with zipfile.ZipFile(workbook([["a", "b"], ["=1+1", 1], ['=""', 2]])) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = re.sub(r"1\+1</f><v ?/?>(</v>)?", "1+1</f><v>2</v>", parts["xl/worksheets/sheet1.xml"])
    parts["xl/worksheets/sheet1.xml"] = sheet.replace('<c r="A3"', '<c r="A3" t="str"')
    np.testing.assert_array_equal(read_table(zipped(parts, "a.xlsx")).numbers("a"), [2, np.nan])


def test_the_first_visible_sheet_is_read():
    with pd.ExcelWriter("a.xlsx") as writer:
        PEOPLE[:5].to_excel(writer, sheet_name="old", index=False)
        PEOPLE.to_excel(writer, sheet_name="new", index=False)
        writer.book["old"].sheet_state, writer.book.active = "hidden", 1
    with pytest.warns(UserWarning, match="Read 'new'"):
        assert_is_people(read_table("a.xlsx"))
    assert len(read_table("a.xlsx", sheet="old")) == 5


def test_names_in_another_letter_case_are_looked_up_and_not_searched(monkeypatch):
    numbers = np.random.default_rng(0).integers(0, 9, (3, 300))
    table = read_table(saved(pd.DataFrame(numbers).add_prefix("X")))
    calls, loose = [], neutralcvx.io._table._loose
    monkeypatch.setattr(neutralcvx.io._table, "_loose", lambda x: calls.append(x) or loose(x))
    found = model_of([f"x{i}" for i in range(300)]).predict(table)
    assert found.tolist() == numbers.sum(axis=1).tolist()
    assert len(calls) <= 3 * 300
