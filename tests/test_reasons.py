"""Each input's part of a score, in `predict --reasons` and in a report's drivers."""

import json
import re
from itertools import combinations
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from neutralcvx.datasets import load_adult
from neutralcvx.io import load_model
from tests.cli import (
    INPUTS,
    about,
    applicants,
    error_of,
    fit_words,
    mentions,
    predictions,
    run,
    run_json,
)

PEOPLE = applicants(600)
TREES = "--model=boosting", "--n-estimators=8", "--num-leaves=12"
MODELS = {
    "linear": ("hired", "--positive=yes"),
    "trees": ("hired", "--positive=yes", *TREES),
    "three classes": ("grade", "--positive=a"),
    "trees of three classes": ("grade", "--positive=a", *TREES),
    "regression": ("salary", "--eta=0.3"),
}


@pytest.fixture(autouse=True)
def _in_a_folder_with_people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PEOPLE.to_csv("a.csv", index=False)


def fitted(kind):
    target, *words = MODELS[kind]
    return run_json(*fit_words("a.csv", "--sensitive=sex", "--out=m.json", *words, target=target))


def scores_of(scored):
    """From the outputs alone: the selected class's log probability, less the others' mean."""
    if "probability_yes" in scored:
        return logit(scored["probability_yes"])
    if "probability_a" in scored:
        logs = np.log(scored[["probability_a", "probability_b", "probability_c"]])
        return logs @ [1, -0.5, -0.5]
    return scored["prediction"]


@pytest.mark.parametrize("kind", MODELS)
def test_the_parts_add_up_to_the_score_from_the_training_mean(kind):
    found = fitted(kind)
    scored = predictions("m.json", "a.csv", "--reasons=2")
    scores, model = scores_of(scored), load_model("m.json")
    total = scored[["reference_score", "effect_1", "effect_2", "other_effects"]].sum(axis=1)
    np.testing.assert_allclose([total, scored["model_score"]], [scores] * 2, atol=1e-8)
    assert scored["reference_score"][0] == pytest.approx(scores.mean(), abs=1e-3 * scores.std())

    parts = model.contributions(model.read_inputs(PEOPLE))
    assert list(parts) == INPUTS
    lowest = np.sort(parts, axis=1)[:, :2].clip(max=0)
    np.testing.assert_allclose(scored[["effect_1", "effect_2"]], lowest, atol=1e-12)
    names = parts.idxmin(axis=1).where(parts.min(axis=1) < 0, "")
    assert scored["reason_1"].tolist() == names.tolist()

    (high,), (low,) = ({one[side] for one in found["drivers"]} for side in ("high", "low"))
    means = scores.groupby(PEOPLE["sex"]).mean()
    assert sum(one["after"] for one in found["drivers"]) == pytest.approx(means[high] - means[low])
    assert (high, low) == ("Male", "Female")
    assert max(found["drivers"], key=lambda one: one["before"])["input"] == "income"


def test_a_linear_part_is_the_coefficient_times_the_distance_from_the_mean():
    fitted("linear")
    model = load_model("m.json")
    parts, coef = model.contributions(model.read_inputs(PEOPLE)), model.coefficients["yes"]
    years, jobs = PEOPLE["years"] * coef["years", ""], PEOPLE["job"].map(coef["job"])
    np.testing.assert_allclose(parts["years"], years - years.mean(), atol=1e-12)
    np.testing.assert_allclose(parts["job"], jobs - jobs.mean(), atol=1e-4)


def passes(node, rows):
    cells = rows[node["input"]]
    return cells <= node["at_most"] if "at_most" in node else cells.isin(node["among"])


def expected_value(node, row, known, rows):
    """A tree's value, where the unknown inputs go both ways as the training `rows` do."""
    if not isinstance(node, dict):
        return node
    is_yes = passes(node, rows)
    share = float(passes(node, row).iloc[0]) if node["input"] in known else is_yes.mean()
    sides = (share, "yes", rows[is_yes]), (1 - share, "no", rows[~is_yes])
    return sum(p * expected_value(node[side], row, known, own) for p, side, own in sides if p)


def test_the_parts_of_trees_are_shapleys_values_by_their_definition():
    words = "--sensitive=sex", "--positive=yes", "--eta=inf", "--out=m.json", *TREES
    run(*fit_words("a.csv", *words, "--n-estimators=3", "--learning-rate=0.5"))
    model, trees = load_model("m.json"), json.loads(Path("m.json").read_text())["trees"]
    parts = model.contributions(model.read_inputs(PEOPLE[:3]))
    for number in range(3):
        values = {
            frozenset(known): sum(
                expected_value(tree["root"], PEOPLE[number : number + 1], known, PEOPLE)
                for tree in trees
            )
            for size in range(5)
            for known in combinations(INPUTS, size)
        }
        shapley = [
            sum((values[s | {x}] - values[s]) / (4 * comb(3, len(s))) for s in values if x not in s)
            for x in INPUTS
        ]
        assert parts.iloc[number].tolist() == pytest.approx(shapley, abs=3e-4)
        assert sum(abs(part) > 0.01 for part in shapley) >= 2


def test_the_class_of_the_reasons_is_never_guessed():
    run(*fit_words("a.csv", "--sensitive=sex", "--out=m.json"))
    assert mentions(error_of("predict", "m.json", "a.csv", "--reasons=1"), "--positive")
    yes, no = (
        predictions("m.json", "a.csv", "--reasons=9", f"--positive={x}") for x in ("yes", "no")
    )
    np.testing.assert_allclose(no["model_score"], -yes["model_score"])
    assert ((yes["reason_1"] != no["reason_1"]).all(), "reason_5" in yes) == (True, False)
    assert mentions(error_of("predict", "m.json", "a.csv", "--reasons=0"), "--reasons")


def test_a_file_without_a_summary_gives_no_reasons():
    fixtures = Path(__file__).parent / "fixtures"
    files = fixtures / "model-v1-regression.json", fixtures / "model-v1-rows.csv"
    assert mentions(error_of("predict", *files, "--reasons=1"), "model.summarised")


def test_wife_and_husband_open_the_report_on_adult():
    adult = load_adult()
    people = adult.data.assign(
        sex=adult.sensitive_features, y=np.where(adult.target, "high", "low")
    )
    people.to_csv("a.csv", index=False)
    words = "--target=y", "--positive=high", "--sensitive=sex", "--folds=0", "--out=m.json"
    found = run_json("fit", "a.csv", *words)
    model, married = load_model("m.json"), people[people["relationship"].isin(["Wife", "Husband"])]
    wife, husband = (
        model.outputs(model.read_inputs(married.assign(relationship=x)))["prediction"] == "high"
        for x in ("Wife", "Husband")
    )
    first = found["stand_ins"][0]
    assert (first["level"], first["other"], first["n_rows"]) == ("Wife", "Husband", len(married))
    shares = wife.mean(), husband.mean(), (wife != husband).mean()
    assert [first[f"{x}_after"] for x in ("rate", "other_rate", "changed")] == pytest.approx(shares)
    assert shares[2] > 0.4 > first["changed_before"]
    figures = [f"{share:.0%}" for share in shares]
    assert about(found["summary"][:2], "'Wife'", "'Husband'", "--ignore", *figures)


@pytest.mark.parametrize("kind", ["linear", "regression"])
def test_an_indicator_column_is_a_stand_in_too_and_stays_text(kind):
    is_female = (PEOPLE["sex"] == "Female") ^ (np.arange(600) % 50 == 0)
    PEOPLE.assign(**{"<b>$x$": 1 * is_female}).to_csv("a.csv", index=False)
    target, *words = MODELS[kind]
    words += ["--inputs=<b>$x$", "--sensitive=sex", "--report=r.html"]
    found = run_json(*fit_words("a.csv", *words, target=target))
    assert found["stand_ins"][0]["input"] == "<b>$x$"
    assert found["stand_ins"][0]["changed_after"] > 0.05
    page = Path("r.html").read_text("utf-8")
    assert "<b>" not in page
    assert len(re.findall("&lt;b&gt;", page)) >= 3


def test_drivers_take_any_name_and_a_viewpoint_that_is_mostly_at_its_cap():
    extra = {"self": 1 * (PEOPLE["age"] > 30), "capped": PEOPLE["age"].clip(upper=33)}
    PEOPLE.join(pd.DataFrame(extra)).to_csv("a.csv", index=False)
    words = "--inputs=self", "--sensitive-continuous=capped", "--positive=yes", "--eta=inf"
    found = run_json(*fit_words("a.csv", *words))
    assert found["stand_ins"][0]["input"] == "self"
    assert (found["drivers"][0]["high"], found["drivers"][0]["input"]) == ("high", "years")
