"""With a proxy and no labels there are two estimates, and four fifths is met only by both."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from neutralcvx.studies import audit
from tests.cli import predictions, run_json

# A calibrated proxy of 0.8 or 0.2, which within a true group says nothing about the decision.
P_B = np.repeat([0.2, 0.8, 0.2, 0.8], [400, 100, 100, 400])
PROBA = np.c_[1 - P_B, P_B]


def decisions(percent_of_b):
    """Half of group a is selected, and that share of b."""
    return 1 * (np.arange(1000) % 100 < np.repeat([50, percent_of_b], 500))


def estimates(is_selected, proba):
    """The impact ratio by each estimate."""
    weighted = is_selected @ proba / proba.sum(axis=0)
    slopes = np.linalg.lstsq(proba, is_selected)[0]
    return {"weighted": min(weighted) / max(weighted), "regression": min(slopes) / max(slopes)}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("percent", "is_met"), [(45, True), (35, False), (10, False)])
@pytest.mark.parametrize("stated", ["both", "weighted", "regression"])
def test_an_audit_gives_both_and_is_met_only_by_both(percent, is_met, stated):
    expected = estimates(decisions(percent), PROBA)
    assert expected["regression"] == pytest.approx(percent / 50)
    assert (expected["weighted"] > 0.8) == (percent > 10)
    report = audit(decisions(percent), sensitive_proba=PROBA, proxy_estimator=stated)
    impact = report.finding("impact_ratio")
    assert impact.both == pytest.approx(expected)
    assert impact.estimate == pytest.approx(expected.get(stated, min(expected.values())))
    assert report.meets_four_fifths is is_met

    pd.DataFrame({"d": decisions(percent), "p_b": P_B}).to_csv("a.csv", index=False)
    words = "--prediction=d", "--sensitive-proba=p_b", "--positive=1", "--report=r.html"
    found = run_json("audit", "a.csv", *words, f"--proxy-estimator={stated}")
    assert found["audits"]["p_b"]["meets_four_fifths"] is is_met
    for text in (found["summary"][0], Path("r.html").read_text("utf-8")):
        assert ("meets" in text) == is_met
        assert all(f"{ratio:.2f} " in text for ratio in expected.values())


def test_the_default_eta_hat_is_the_larger():
    assert audit(decisions(30), sensitive_proba=PROBA).summary["estimate"][0] == pytest.approx(0.25)


def test_without_a_regression_estimate_nothing_is_met():
    proba = np.c_[1 - P_B, P_B / 2, P_B / 2]
    assert audit(decisions(45), sensitive_proba=proba).meets_four_fifths is None
    assert audit(decisions(10), sensitive_proba=proba).meets_four_fifths is False
    pd.DataFrame(proba, columns=[*"abc"]).assign(d=decisions(45)).to_csv("a.csv", index=False)
    found = run_json("audit", "a.csv", "--prediction=d", "--sensitive-proba=a,b,c", "--positive=1")
    assert "meets" not in found["summary"][0]


@pytest.mark.parametrize("command", ["fit", "path"])
@pytest.mark.parametrize("stated", ["both", "weighted"])
def test_a_fit_is_judged_by_both_estimates_of_its_saved_model(command, stated):
    rng = np.random.default_rng(0)
    is_b = rng.random(2000) < 0.5
    x, z = rng.normal(size=2000) - 1.5 * is_b, rng.normal(size=2000)
    p_b = expit(rng.normal(is_b - 0.5, 0.7) / 0.49)
    y = 1 * (x + z + rng.logistic(size=2000) > 0)
    pd.DataFrame({"x": x, "z": z, "p_b": p_b, "y": y}).to_csv("a.csv", index=False)
    words = "a.csv --target y --positive 1 --sensitive-proba p_b --min-impact-ratio 0.82 --folds 0"
    saved = "--out=impact-0.82.json" if command == "fit" else "--save-models=."
    more = saved, f"--proxy-estimator={stated}", "--report=r.html"
    found = run_json(command, *words.split(), *more)

    is_selected = predictions("impact-0.82.json", "a.csv")["prediction"].to_numpy()
    expected, row = estimates(is_selected, np.c_[1 - p_b, p_b]), found["alternatives"][-1]
    assert {name: row[f"impact_ratio_{name}"] for name in expected} == pytest.approx(expected)
    assert expected["weighted"] >= 0.82 - 1e-6
    assert (expected["regression"] >= 0.8) == (stated == "both")
    summary = found["summary"][0].replace("No alternative meets", "")
    assert ("meets" in summary) == (stated == "both")
    assert all(f"{ratio:.2f} " in summary for ratio in expected.values())
