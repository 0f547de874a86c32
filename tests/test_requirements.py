"""An audit as a gate, and its trend over periods."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli import error_of, mentions, run, run_json

AUDIT = "audit", "a.csv", "--prediction=decision", "--positive=yes"
SEX = "--sensitive=sex"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def decisions(size, rate_f, rate_m=0.5, **columns):
    """So many of each sex, selected at exactly these rates."""
    chosen = np.r_[np.arange(size) < rate_f * size, np.arange(size) < rate_m * size]
    sex = np.repeat(["F", "M"], size)
    return pd.DataFrame({"sex": sex, "decision": np.where(chosen, "yes", "no"), **columns})


def saved(*frames):
    pd.concat(frames).to_csv("a.csv", index=False)


@pytest.mark.parametrize("requirement", ["--min-impact-ratio=0.8", "--max-eta=0.11"])
@pytest.mark.parametrize(
    ("size", "rates", "verdict"),
    [
        (4000, (0.48, 0.5), "met"),
        (4000, (0.3, 0.5), "failed"),
        (50, (0.48, 0.5), "not shown"),
        (4000, (0, 0), "not shown"),
        (4000, (1, 1), "not shown"),
    ],
)
def test_only_a_requirement_that_is_shown_passes(requirement, size, rates, verdict):
    saved(decisions(size, *rates))
    found = run_json(*AUDIT, SEX, requirement, "--report=a.html", code=0 if verdict == "met" else 3)
    assert [one["verdict"] for one in found["measures"] if one["verdict"]] == [verdict]
    assert found["meets_requirements"] is (verdict == "met")
    assert Path("a.html").exists()


def test_without_a_requirement_there_is_no_gate():
    saved(decisions(400, 0.1))
    found = run_json(*AUDIT, SEX)
    assert (found["meets_requirements"], found["measures"]) == (None, [])
    assert mentions(error_of(*AUDIT[:3], SEX, "--min-impact-ratio=0.8"), "--positive")
    assert mentions(error_of(*AUDIT, SEX, "--min-impact-ratio=80"), "--min-impact-ratio")
    assert mentions(error_of(*AUDIT, SEX, "--max-eta=-1"), "--max-eta")


def test_a_proxy_alone_must_meet_it_by_both_estimates():
    people = decisions(20_000, 0.35)
    is_right = np.random.default_rng(0).random(len(people)) < 0.8
    saved(people.assign(p_f=np.where((people["sex"] == "F") == is_right, 0.8, 0.2)))
    words = *AUDIT, "--sensitive-proba=p_f"
    both = run_json(*words, "--min-impact-ratio=0.8", code=3)["measures"][0]
    assert both["estimate"] == pytest.approx(0.7, abs=0.03)
    run(*words, "--min-impact-ratio=0.8", "--proxy-estimator=weighted")
    run(*words, "--min-impact-ratio=0.6")


def test_a_regression_is_held_to_it_at_its_worst_cut():
    people = decisions(4000, 0).assign(decision=np.random.default_rng(0).normal(size=8000))
    words = *AUDIT[:3], SEX, "--min-impact-ratio=0.6"
    saved(people)
    run(*words)
    saved(people.assign(decision=people["decision"] * (1 + (people["sex"] == "M"))))
    assert run_json(*words, code=3)["measures"][0]["measure"] == "impact_ratio_at_cuts"


@pytest.mark.parametrize(
    ("months", "order"),
    [
        (["2026-10", "2026-9", "2027-1"], [1, 0, 2]),
        (["10", "9", "11"], [1, 0, 2]),
        (["<b>Oct", "Nov $1$", "Dec"], [0, 1, 2]),
    ],
)
def test_each_period_is_measured_and_held_to_the_requirement(months, order):
    rates = [0.5, 0.48, 0.36]
    saved(*(decisions(3000, rate, month=x) for rate, x in zip(rates, months, strict=True)))
    words = *AUDIT, SEX, "--period=month"
    run(*words)
    found = run_json(*words, "--min-impact-ratio=0.8", "--report=a.html", code=3)
    whole, *rows = (one for one in found["measures"] if one["measure"] == "impact_ratio")
    assert (whole["period"], whole["verdict"]) == (None, "met")
    assert [one["period"] for one in rows] == [months[i] for i in order]
    assert [one["estimate"] for one in rows] == pytest.approx([2 * rates[i] for i in order])
    assert [one["verdict"] for one in rows] == ["met", "met", "failed"]
    assert mentions(found["summary"][0], repr(months[2]))
    page = Path("a.html").read_text("utf-8")
    assert "<b>" not in page
    assert re.search('alt="[^"]*by period', page)


def test_a_period_that_lacks_a_group_shows_nothing():
    full = pd.concat([decisions(3000, 0.5), decisions(3000, 0.5).assign(sex="X")])
    saved(full.assign(month=1), decisions(3000, 0.5, month=2), full[:3000].assign(month=3))
    found = run_json(*AUDIT, SEX, "--period=month", "--max-eta=0.2", code=3)
    verdicts = [one["verdict"] for one in found["measures"] if one["verdict"]]
    assert verdicts == ["met", "met", "not shown", "not shown"]
    assert found["measures"][-1]["estimate"] is None


def test_a_gate_does_not_pass_where_groups_are_not_compared():
    people = decisions(4000, 0.2, 0.7)
    saved(people[people["sex"] == "M"])
    alone = run_json(*AUDIT, SEX, "--min-impact-ratio=0.8", code=3)["measures"][0]
    assert (alone["estimate"], alone["verdict"]) == (None, "not shown")
    saved(people.assign(job=people["sex"]), decisions(1500, 0.5, job="both"))
    found = run_json(*AUDIT, SEX, "--min-impact-ratio=0.8", "--control-features=job", code=3)
    assert found["measures"][0]["verdict"] == "not shown"


def test_mean_probabilities_cannot_stand_for_who_is_selected():
    saved(decisions(500, 0).assign(decision=lambda x: np.where(x["sex"] == "F", 0.48, 0.52)))
    words = *AUDIT[:3], SEX, "--min-impact-ratio=0.8"
    assert mentions(error_of(*words, "--kind=probabilities", "--positive=decision"), "--threshold")
    run(*words, "--threshold=0.5", code=3)


def test_a_regression_fails_on_a_tail_beyond_its_cuts():
    scores = np.random.default_rng(0).normal(size=8000)
    scores[-120:] += 30
    saved(decisions(4000, 0).assign(decision=scores))
    found = run_json(*AUDIT[:3], SEX, "--target-noise=1", "--max-eta=0.6", code=3)["measures"]
    verdicts = {one["measure"]: one["verdict"] for one in found if one["verdict"]}
    assert verdicts == {"eta_hat_at_cuts": "met", "eta_hat": "failed"}


def test_too_many_periods_are_refused():
    saved(decisions(201, 0.5, day=np.arange(402) % 201))
    assert mentions(error_of(*AUDIT, SEX, "--period=day"), "--period", 201, 200)
