"""The tutorials run as they are written, and show what they print."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neutralcvx.datasets import load_adult
from tests.cli import predictions, run

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow(name, tolerance):
    """Run a page's blocks and check its samples of output. Return the commands."""
    commands, printed, n_shown = [], "", 0
    page = (DOCS / name).read_text(encoding="utf-8")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, flags=re.DOTALL):
        if language == "python":
            exec(block, {})
        elif language == "sh":
            commands += block.replace("\\\n", "").splitlines()
            words, _, comment = commands[-1].partition(" # exit code ")
            result = run(*shlex.split(words)[1:], code=int(comment or 0))
            printed = result.stdout + result.stderr
        else:
            for line in block.splitlines():
                assert any(is_alike(line, other, tolerance) for other in printed.splitlines()), line
                n_shown += 1
    assert n_shown > 10
    return commands


def is_alike(line, other, tolerance):
    """The same words, and numbers that differ by no more than a few decisions would make them."""

    def parts(text):
        found = re.findall(r"(\d+\.\d+)(%| points)?", text)
        numbers = [float(number) for number, _ in found]
        allowed = [min(100 * tolerance, 0.5) if unit else tolerance for _, unit in found]
        return re.sub(r"\d+\.\d+", "#", text).split(), numbers, allowed

    (words, numbers, allowed), (other_words, other_numbers, _) = parts(line), parts(other)
    return words == other_words and (abs(np.subtract(numbers, other_numbers)) <= allowed).all()


@pytest.mark.slow
def test_first_tutorial():
    follow("tutorial.md", 0.003)
    assert "Coefficients" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_two_commands_give_a_lender_a_model_that_meets_four_fifths_on_unseen_rows():
    # The page rounds ratios to 0.01, and a search on whole rows can end elsewhere on another CPU.
    assert len(follow("less-disparate-model.md", 0.021)) == 5
    page = Path("alternatives.html").read_text(encoding="utf-8")
    assert "swapped" in page
    assert "Warnings" not in page

    pd.read_csv("later.csv").filter(load_adult().data.columns).to_csv("inputs.csv", index=False)
    is_selected = predictions("alternative.json", "inputs.csv")["prediction"] == "high"
    rates = is_selected.groupby(load_adult().frame["sex"].to_numpy()).mean()
    assert rates.min() / rates.max() >= 0.8
    assert is_selected.mean() == pytest.approx(0.25, abs=3 * np.sqrt(0.25 * 0.75 / 16_281))
