"""Which class means selected is stated, or is 1 or True. The alphabet never decides it."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from neutralcvx import NeutralLogisticRegression, metrics
from neutralcvx.studies import audit
from tests.cli import refused, run, run_json

# 10 of 100 women are approved, and 30 of 100 men: a ratio of 1/3, where that of denials is 7/9.
SEX = np.repeat(["F", "M"], 100)
IS_APPROVED = np.concatenate([np.arange(100) < 10, np.arange(100) < 30])
X = (3 * IS_APPROVED + np.random.default_rng(0).normal(size=200))[:, None]
BY_SEX = {"sensitive_features": SEX}
OTHER_LABELS = [("approved", "denied"), ("yes", "no"), ("1", "0"), (2, 1), (2, 0), (0, -1)]


@pytest.mark.parametrize("labels", [(1, 0), (1, -1), (True, False), (1.0, 0.0)])
def test_one_or_true_means_selected(labels):
    y = np.where(IS_APPROVED, *labels)
    assert metrics.impact_ratio(None, y, **BY_SEX) == pytest.approx(1 / 3)
    assert audit(y, **BY_SEX).selection_rate == pytest.approx(0.2)
    assert metrics.selection_rate(None, y[IS_APPROVED]) == pytest.approx(1)
    assert metrics.selection_rate(None, y[~IS_APPROVED]) == 0


@pytest.mark.parametrize("labels", OTHER_LABELS)
def test_other_labels_need_pos_label_wherever_it_matters(labels):
    y = np.where(IS_APPROVED, *labels)
    plain = LogisticRegression().fit(X, y)
    budgeted = NeutralLogisticRegression(eta=1, selection_rate=0.2)
    scorer = metrics.neutrality_scorer
    calls = [
        lambda **given: metrics.impact_ratio(None, y, **BY_SEX, **given),
        lambda **given: metrics.calders_verwer_score(None, y, **BY_SEX, **given),
        lambda **given: metrics.selection_rate(None, y, **given),
        lambda **given: metrics.selection_rate(y, np.full(200, 0.3), kind="probabilities", **given),
        lambda **given: metrics.eta_hat(y, y, conditional_on="positive", **BY_SEX, **given),
        lambda **given: scorer(metric="impact_ratio", **given)(plain, X, y, **BY_SEX),
        lambda **given: audit(y, reference_group="M", **BY_SEX, **given),
        lambda **given: budgeted.set_params(**given).fit(X, y, **BY_SEX),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="pos_label"):
            call()
        call(pos_label=labels[0])
    assert calls[0](pos_label=labels[0]) == pytest.approx(1 / 3)
    assert calls[0](pos_label=labels[1]) == pytest.approx(7 / 9)


@pytest.mark.parametrize("labels", OTHER_LABELS)
def test_an_audit_of_other_labels_has_all_but_the_impact_ratio(labels):
    report = audit(pd.Series(np.where(IS_APPROVED, *labels)), **BY_SEX)
    found = report.summary.set_index("measure")["estimate"]
    assert found["eta_hat"] == pytest.approx(0.3 / 0.2 - 1)
    assert np.isnan(found["impact_ratio"])
    assert report.selection_rate is None


@pytest.fixture
def _loans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = {
        "sex": SEX,
        "x": X[:, 0],
        "chance": expit(X[:, 0]),
        "probability_approved": expit(X[:, 0]),
        "y": np.where(IS_APPROVED, "approved", "denied"),
        "binary": 1 * IS_APPROVED,
    }
    pd.DataFrame(columns).to_csv("loans.csv", index=False)


FIT = "loans.csv --sensitive sex --inputs x --folds 0 --target"
AUDIT = "audit loans.csv --sensitive sex --prediction"


@pytest.mark.usefixtures("_loans")
@pytest.mark.parametrize(
    ("words", "positive"),
    [
        (f"{AUDIT} y", "approved"),
        (f"{AUDIT} binary", "1"),
        (f"{AUDIT} probability_approved --kind probabilities", "approved"),
        (f"fit {FIT} y --eta 0.4", "approved"),
        (f"fit {FIT} binary --eta 0.4", "1"),
        (f"path {FIT} y --etas 0.4", "approved"),
    ],
)
def test_a_command_has_an_impact_ratio_and_four_fifths_only_with_positive(words, positive):
    def ratios(*more):
        document = json.dumps(run_json(*words.split(), *more))
        return re.findall(r'"impact_ratio", "estimate": ([\d.]+)', document)

    assert not ratios()
    assert "four fifths" not in " ".join(run(*words.split()).stdout.lower().split())
    assert ratios("--positive", positive)
    assert "four fifths" in run_json(*words.split(), "--positive", positive)["summary"][0].lower()


@pytest.mark.usefixtures("_loans")
def test_the_verdict_is_of_the_class_that_is_named():
    for positive, ratio in (("approved", 1 / 3), ("denied", 7 / 9)):
        found = run_json(*AUDIT.split(), "y", "--positive", positive)["audits"]["sex"]
        assert found["summary"][2]["estimate"] == pytest.approx(ratio)
        assert found["meets_four_fifths"] is False


@pytest.mark.usefixtures("_loans")
@pytest.mark.parametrize(
    "words",
    [
        f"fit {FIT} y --min-impact-ratio 0.8",
        f"fit {FIT} binary --min-impact-ratio 0.8",
        f"fit {FIT} y --selection-rate 0.2",
        f"fit {FIT} y --threshold 0.3",
        f"fit {FIT} y --conditional-on positive",
        f"fit {FIT} y --baseline binary",
        f"path {FIT} y --min-impact-ratio 0.8,0.9",
        f"{AUDIT} y --reference-group M",
        f"{AUDIT} binary --reference-group M",
        f"{AUDIT} y --target y --conditional-on positive",
        f"{AUDIT} x --threshold 1 --target y",
        f"{AUDIT} chance --kind probabilities --target y --conditional-on target",
    ],
)
def test_an_option_that_needs_the_selected_class_is_refused_without_it(words):
    assert "--positive" in refused(*words.split())
