"""No command saves a constant model or calls it a success, and each says what is in the way."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli import predictions, run, run_json

RNG = np.random.default_rng(0)
IS_MALE = np.arange(600) % 2 == 0
MERIT = RNG.normal(size=600)
PEOPLE = pd.DataFrame(
    {
        "sex": np.where(IS_MALE, "M", "F"),
        "title": np.where(IS_MALE, "Mr", "Ms"),
        "merit": MERIT,
        "hired": np.where(RNG.random(600) < np.where(IS_MALE, 0.7, 0.1), "yes", "no"),
        "rare": np.where(RNG.random(600) < 0.04 + 0.04 * (MERIT > 0), "yes", "no"),
        "pay": 10 * IS_MALE + RNG.normal(size=600),
    }
)
FIT = "fit people.csv --sensitive sex --folds 0"


@pytest.fixture(autouse=True)
def _in_a_folder_with_people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PEOPLE.to_csv("people.csv", index=False)


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("--target hired --inputs title", "Loosen"),
        ("--target hired --inputs title --constrain decisions", "Loosen"),
        ("--target hired --inputs title --constrain probabilities", "Loosen"),
        ("--target hired --inputs title --model boosting --n-estimators 20", "Loosen"),
        ("--target hired --inputs title --confidence 0.95", "--confidence"),
        ("--target pay --inputs title --eta 0", "--eta"),
        ("--target rare --inputs merit", "--selection-rate"),
        (
            "--target rare --inputs merit --positive yes --selection-rate 0.1 "
            "--constrain probabilities",
            "drop --constrain probabilities",
        ),
    ],
)
def test_a_constant_model_is_a_failure_and_leaves_an_earlier_file_whole(words, remedy):
    Path("m.json").write_text("earlier")
    result = run(*FIT.split(), *words.split(), "--out=m.json", code=1)
    assert Path("m.json").read_text() == "earlier"
    assert remedy in result.stderr.split("Error:")[1]


def test_selecting_nobody_has_no_impact_ratio_and_the_remedy_gives_a_model():
    words = *FIT.split(), "--target=rare", "--inputs=merit", "--positive=yes"
    found = run_json(*words, code=1)["training"]
    assert found["is_constant"]
    assert found["impact_ratio"] is found["meets_four_fifths"] is None
    run(*words, "--selection-rate=0.1", "--eta=0.5", "--out=m.json")
    is_selected = predictions("m.json", "people.csv")["prediction"] == "yes"
    assert is_selected.mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("constrain", "code"), [("both", 2), ("decisions", 2), ("probabilities", 1)]
)
def test_selecting_nobody_under_an_impact_ratio_is_an_error(constrain, code):
    words = "--target rare --inputs merit --positive yes --min-impact-ratio 0.8 --out m.json"
    result = run(*FIT.split(), *words.split(), f"--constrain={constrain}", code=code)
    assert re.search("Error: .*--selection-rate .*--threshold", result.stderr)
    assert not Path("m.json").exists()


def test_a_constant_model_gets_one_account_of_its_cause():
    result = run(*FIT.split(), "--target=rare", "--inputs=merit", code=1)
    assert "Warning" not in result.stderr


def test_a_regressions_default_path_saves_every_model():
    PEOPLE.assign(pay=MERIT + IS_MALE, merit=MERIT + IS_MALE).to_csv("people.csv", index=False)
    words = "--target=pay", "--inputs=merit", "--target-noise=1", "--save-models=m"
    words += ("--constrain=probabilities",)
    found = run_json("path", *FIT.split()[1:], *words)
    assert len(list(Path("m").iterdir())) == len(found["path"]) + 1 == 7


def test_a_path_saves_all_but_its_constant_models():
    words = "path", *FIT.split()[1:], "--target=hired", "--inputs=title"
    assert "With η = 0.05, the status is constant." in run(*words, "--etas=5,0.05").stdout
    run(*words, "--etas=0.05", code=1)
    run(*words, "--etas=5,0.05", "--save-models=m", code=1)
    assert {file.name for file in Path("m").iterdir()} == {"no-bound.json", "eta-5.json"}


@pytest.mark.parametrize("viewpoint", ["--sensitive=group", "--sensitive-proba=p_F,p_M,p_c,p_d"])
def test_tiny_groups_that_cost_the_accuracy_are_named_with_a_pooling_that_works(viewpoint):
    group = np.array([*"cd" * 4, *PEOPLE["sex"][8:]])
    merit = np.where(np.arange(600) < 8, 2.0, MERIT)
    hired = np.where(merit + 0.3 * MERIT[::-1] > 0.3, "yes", "no")
    proba = pd.get_dummies(group, prefix="p", dtype=float)
    proba.assign(group=group, merit=merit, hired=hired).to_csv("people.csv", index=False)
    words = f"fit people.csv --target hired --inputs merit --folds 0 --eta 0.1 {viewpoint}"
    words = *words.split(), "--constrain=decisions"
    found = run_json(*words)
    (advice,) = (paragraph for paragraph in found["summary"] if "--pool-below" in paragraph)
    assert re.findall(r"'(?:p_)?(\w)'", advice) == ["c", "d"]

    run(*words, *re.findall(r"(--pool-below) (\d+)", advice)[0], "--out=m.json")
    scored = predictions("m.json", "people.csv")
    accuracy = (scored["prediction"] == scored["hired"]).mean()
    assert accuracy > found["training"]["accuracy"] + 0.2
    assert f"{accuracy:.1%}" in advice


def test_tiny_groups_are_not_blamed_where_pooling_them_does_not_help():
    PEOPLE.assign(sex=[*"cd" * 4, *PEOPLE["sex"][8:]]).to_csv("people.csv", index=False)
    result = run(*FIT.split(), "--target=hired", "--inputs=title", code=1)
    assert "--pool-below" not in result.stderr.split("Error:")[1]
