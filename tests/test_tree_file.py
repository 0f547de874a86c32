"""Boosted trees from the command line, and version 2 of the model file."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from neutralcvx import NeutralBoostingClassifier
from neutralcvx.io import _trees, load_model
from neutralcvx.tables._tree_encoding import TreeEncoding
from tests.cli import INPUTS, applicants, fit_words, predictions, refused, run, run_json

PEOPLE = applicants(1500)
FIXTURES = Path(__file__).parent / "fixtures"
BOOSTING = "--sensitive=sex", "--model=boosting", "--n-estimators=10", "--out=m.json"


@pytest.fixture(autouse=True)
def _in_a_folder_with_people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PEOPLE.to_csv("people.csv", index=False)


def walked(document, rows):
    """The probabilities as docs/model-file.md defines them, one row and one node at a time."""
    fills = {one["name"]: one.get("fill") for one in document["inputs"]}
    scores = np.tile(document["intercept"], (len(rows), 1))
    for position, row in enumerate(rows.to_dict("records")):
        for tree in document["trees"]:
            node = tree["root"]
            while isinstance(node, dict):
                cell = fills[node["input"]] if pd.isna(row[node["input"]]) else row[node["input"]]
                is_yes = cell in node["among"] if "among" in node else cell <= node["at_most"]
                node = node["yes" if is_yes else "no"]
            scores[position, tree["score"]] += node
    return expit(scores * [-1, 1]) if scores.shape[1] == 1 else softmax(scores, axis=1)


@pytest.mark.parametrize(("target", "num_leaves"), [("hired", 64), ("grade", 8), ("hired", 2)])
def test_saved_trees_give_lightgbms_scores(target, num_leaves, monkeypatch):
    monkeypatch.setattr(_trees, "_TREES_AT_ONCE", 7)
    frame = PEOPLE[INPUTS].astype({"job": "category", "postcode": "category", "years": float})
    frame.loc[::7, "years"] = np.nan
    encoding = TreeEncoding(frame, max_levels=2)  # so that other labels go either way
    X, params = encoding.transform(frame), {"num_leaves": num_leaves, "min_data_in_leaf": 3}
    estimator = NeutralBoostingClassifier(n_estimators=10, params=params)
    estimator.fit(X, PEOPLE[target], sensitive_features=PEOPLE["sex"])
    classes = estimator.classes_.tolist()
    facts = {"task": "classification", "target": target, "noise": None, "missing": []}
    threshold = 0.5 if len(classes) == 2 else None
    encoding.model(estimator, classes=classes, threshold=threshold, **facts).save("m.json")

    with pytest.warns(UserWarning, match="Filled|unseen"):
        proba = load_model("m.json").predict_proba(frame)
    assert max(x["num_leaves"] for x in estimator.booster_.dump_model()["tree_info"]) >= num_leaves
    np.testing.assert_allclose(proba, estimator.predict_proba(X), atol=1e-12)
    document = json.loads(Path("m.json").read_text("utf-8"))
    np.testing.assert_allclose(proba[:60], walked(document, frame[:60]), atol=1e-12)


def test_a_value_on_a_cut_goes_to_yes_and_a_tree_may_be_one_leaf():
    document = json.loads((FIXTURES / "model-v2-two-classes.json").read_text("utf-8"))
    split = {"input": "years", "at_most": 3, "yes": -1, "no": 1}
    document["trees"] = [{"score": 0, "root": split}, {"score": 0, "root": 0.5}]
    Path("m.json").write_text(json.dumps(document))
    proba = load_model("m.json").predict_proba(PEOPLE)[:, 1]
    np.testing.assert_allclose(proba, expit(np.where(PEOPLE["years"] <= 3, -0.5, 1.5)))


def test_the_saved_trees_decisions_meet_the_bounds_without_lightgbm():
    bounds = "--min-impact-ratio=0.9", "--selection-rate=0.3", "--monotone-constraints=Income=1"
    found = run_json(*fit_words("people.csv", *BOOSTING, *bounds, "--positive=yes"))
    program = "import sys; sys.modules['lightgbm'] = None; import neutralcvx.cli as c; c.main()"
    words = "predict", "m.json", "people.csv", "--out=scored.csv"
    subprocess.run([sys.executable, "-c", program, *words], check=True, capture_output=True)
    is_selected = pd.read_csv("scored.csv")["prediction"] == "yes"
    rates = is_selected.groupby(PEOPLE["sex"]).mean()
    assert rates.min() / rates.max() >= 0.9 - 1e-6 > found["alternatives"][0]["impact_ratio"]
    assert is_selected.sum() == 450

    model = load_model("m.json")
    richer = model.predict_proba(PEOPLE.assign(income=1.1 * PEOPLE["income"]))
    assert (richer - model.predict_proba(PEOPLE))[:, 1].min() >= 0


@pytest.mark.parametrize(
    "words",
    [
        "--sensitive sex --viewpoint-model linear --weight weight",
        "--sensitive sex --viewpoint-model boosting --control-features postcode",
        "--sensitive sex --sensitive-proba p_male --viewpoint-model linear",
        "--sensitive sex --sensitive-proba p_male",
        "--sensitive-continuous age",
    ],
)
@pytest.mark.slow
def test_trees_take_every_kind_of_viewpoint(words):
    trees = "--model=boosting", "--n-estimators=10", "--no-cross-fit", "--eta=0.01"
    given = fit_words("people.csv", *trees, *words.split())
    smooth = run_json(*given, "--constrain=probabilities")
    assert smooth["achieved_eta"] == pytest.approx(0.01, abs=1e-5)
    etas = run_json(*given)["achieved_etas"]
    assert max(etas["probabilities"], etas["decisions"]) <= 0.01 + 1e-6


def test_trees_and_linear_models_are_version_3():
    for words in (BOOSTING, ("--sensitive=sex", "--out=m.json")):
        run(*fit_words("people.csv", *words, "--report=r.html"))
        assert json.loads(Path("m.json").read_text("utf-8"))["version"] == 3
        assert ("<h2>Splits" in Path("r.html").read_text("utf-8")) == (words is BOOSTING)


@pytest.mark.parametrize("name", ["two-classes", "three-classes"])
def test_version_2_files_keep_their_predictions(name):
    """The fixtures are never regenerated."""
    found = predictions(FIXTURES / f"model-v2-{name}.json", FIXTURES / "model-v1-rows.csv")
    expected = pd.read_csv(FIXTURES / f"model-v2-{name}.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["linear", "trees"])
def test_version_3_files_keep_their_predictions_and_reasons(name):
    """The fixtures are never regenerated."""
    files = FIXTURES / f"model-v3-{name}.json", FIXTURES / "model-v1-rows.csv"
    expected = pd.read_csv(FIXTURES / f"model-v3-{name}.csv", keep_default_na=False)
    found = predictions(*files, "--reasons=2")
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-9, atol=1e-12)


def chain(n_leaves):
    return (
        0.0
        if n_leaves == 1
        else {"input": "years", "at_most": 1, "yes": 0, "no": chain(n_leaves - 1)}
    )


@pytest.mark.parametrize(
    ("version", "change", "message"),
    [
        (1, lambda d: d.update(classes=["no", "no"]), "the classes repeat 'no'"),
        (1, lambda d: d["inputs"].append(d["inputs"][0]), "the inputs repeat 'income'"),
        (1, lambda d: d["inputs"][2]["levels"].update(OFFICE=[1]), "'job' repeat 'office'"),
        (2, lambda d: d["inputs"][2]["levels"].append("office"), "'job' repeat 'office'"),
        (2, lambda d: d["trees"][0].update(score=1), "a score that the model lacks"),
        (2, lambda d: d["trees"][0].update(root=chain(65)), "more than 64 leaves"),
        (2, lambda d: d["trees"][0].update(root=chain(400)), "damaged"),
        (2, lambda d: d["trees"][0].update(root=chain(2) | {"input": "job"}), "tests 'job'"),
        (2, lambda d: d["trees"][0]["root"].pop("no"), "damaged at trees.0.root"),
        (2, lambda d: d["trees"][0].update(root=float("nan")), "finite"),
        (2, lambda d: d.update(version=4), "upgrade neutralcvx"),
    ],
)
def test_damaged_model_files_name_their_fault(version, change, message):
    document = json.loads((FIXTURES / f"model-v{version}-two-classes.json").read_text("utf-8"))
    change(document)
    Path("m.json").write_text(json.dumps(document))
    assert message in refused("predict", "m.json", "people.csv")


def test_a_level_that_stands_twice_in_the_json_is_not_silently_lost():
    text = (FIXTURES / "model-v1-two-classes.json").read_text("utf-8")
    Path("m.json").write_text(text.replace('"office": [', '"office": [9], "office": ['))
    assert "it repeats 'office'" in refused("predict", "m.json", "people.csv")
