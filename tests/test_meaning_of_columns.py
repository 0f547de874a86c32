"""A number means the same however it is spelt, and a column that reads two ways is asked about."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from neutralcvx.io import UserTable
from tests.cli import refused, run_json

SEX = np.tile(["F", "M"], 100)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("form", ["{}%", "-{} %", "{}e1%", "{}E-3%"])
@pytest.mark.parametrize("mark", ".,")
def test_a_percentage_is_the_same_number_as_its_decimal_spelling(form, mark):
    texts = [form.format(Decimal(n) / 100) for n in range(10_001)]
    expected = [float(Decimal(text.rstrip(" %")) / 100) for text in texts]
    table = UserTable(pd.DataFrame({"x": [text.replace(".", mark) for text in texts]}))
    assert table.numbers("x").tolist() == expected


@pytest.mark.parametrize(("cut", "share"), [("0.333", 0.8), ("0.333 --lowest", 0.55)])
def test_a_percentage_that_equals_the_cut_off_is_selected(cut, share):
    scores = np.repeat(["0.0%", "33.3%", "66.7%"], [40, 70, 90])
    pd.DataFrame({"sex": SEX, "score": scores}).to_csv("a.csv", index=False)
    words = f"audit a.csv --prediction score --sensitive sex --threshold {cut}"
    assert run_json(*words.split())["audits"]["sex"]["selection_rate"] == pytest.approx(share)


@pytest.mark.parametrize("n_values", [3, 50, 100])
def test_whole_predictions_are_classes_or_a_quantity_only_when_declared(n_values):
    predicted = np.arange(200) // 2 % n_values + (SEX == "M") * (np.arange(200) == 1)
    pd.DataFrame({"sex": SEX, "predicted": predicted}).to_csv("a.csv", index=False)
    words = "audit", "a.csv", "--prediction=predicted", "--sensitive=sex"
    assert "--kind" in refused(*words)
    means = run_json(*words, "--kind=continuous")["audits"]["sex"]["means"]
    assert [row["mean"] for row in means] == pytest.approx(predicted.reshape(-1, 2).mean(axis=0))
    for declared in ("--kind=decisions", "--positive=1", "--categorical=predicted"):
        assert len(run_json(*words, declared)["audits"]["sex"]["rates"]) == 2 * n_values


def test_a_target_of_a_few_whole_numbers_needs_its_task():
    x = np.random.default_rng(0).normal(size=200)
    pd.DataFrame({"sex": SEX, "x": x, "y": np.digitize(x, [-0.5, 0.5])}).to_csv(
        "a.csv", index=False
    )
    words = "fit", "a.csv", "--target=y", "--sensitive=sex", "--folds=0", "--eta=1"
    assert "--task" in refused(*words)
    assert run_json(*words, "--task=regression")["task"] == "regression"
    for declared in ("--task=classification", "--positive=1"):
        assert len(run_json(*words, declared)["classes"]) == 3
