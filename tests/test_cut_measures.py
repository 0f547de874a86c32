"""The worst cut in the metrics, the audit, its figure and the commands."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.linear_model import LinearRegression

from neutralcvx.io import load_model
from neutralcvx.metrics import difference, eta_hat, impact_ratio, neutrality_scorer
from neutralcvx.plots import plot_cuts
from neutralcvx.studies import audit
from tests import definitions
from tests.blame import refuses
from tests.cli import applicants, error_of, fit_words, mentions, run, run_json
from tests.definitions import one_hot, selections, worst_cut
from tests.synthetic import make_data, make_proxied

CUTS = (0.1, 0.9)


def rates_at_cuts(scores, g, cuts, weight, control):
    """The groups' selection rates, (n_groups,), at each cut in each stratum."""
    for f in selections(scores, cuts, weight):
        for rows in definitions.strata(np.zeros(len(g)), control=control):
            mass = g[rows] * weight[rows, None]
            yield (f[rows, 1] @ mass)[mass.any(axis=0)] / mass.sum(axis=0)[mass.any(axis=0)]


@pytest.mark.parametrize("seed", range(12))
def test_each_measure_is_that_of_its_worst_cut(seed):
    data, rng = make_data(n_groups=2 + seed % 3, seed=seed), np.random.default_rng(seed)
    scores, cuts = data.score.round(seed % 4), tuple(np.sort(rng.uniform(0.05, 0.95, 2)))
    weight = rng.random(400) * (rng.random(400) < 0.9)
    control = rng.integers(0, 2, 400) if seed % 3 == 0 else None
    g = data.G if seed % 2 else one_hot(data.groups)
    given = {"sensitive_proba": g} if seed % 2 else {"sensitive_features": data.groups}
    given |= {"cuts": cuts, "sample_weight": weight, "control_features": control}
    margins = (
        definitions.margins(f, g, np.zeros(400), weight, control, eta=0).min()
        for f in selections(scores, cuts, weight)
    )
    rates = list(rates_at_cuts(scores, g, cuts, weight, control))
    expected = [-min(margins), min(one.min() / one.max() for one in rates if one.any())]
    assert [one(None, scores, **given) for one in (eta_hat, impact_ratio)] == pytest.approx(
        expected
    )
    assert difference(None, scores, **given) == pytest.approx(max(map(np.ptp, rates)))


@pytest.mark.parametrize("method", ["linear", "inverted_cdf", "hazen", "weibull"])
def test_a_quantile_may_be_interpolated_or_not(method):
    data = make_data(n_rows=60)
    for level in np.linspace(0.05, 0.95, 37):
        found = eta_hat(None, data.score, sensitive_features=data.groups, cuts=(level, level))
        cut = np.quantile(data.score, level, method=method)
        for is_selected in data.score > cut, data.score >= cut:
            assert eta_hat(None, is_selected, sensitive_features=data.groups) <= found + 1e-12


def test_probabilities_a_continuous_viewpoint_a_constant_and_the_scorer():
    data = make_data()
    given, p = (
        {"sensitive_features": data.groups, "cuts": (0.6, 0.9)},
        1 / (1 + np.exp(-data.score)),
    )
    proba = given | {"kind": "probabilities"}
    assert eta_hat(data.y, np.c_[1 - p, p], **proba) == eta_hat(None, data.score, **given)
    lowest = impact_ratio(None, -data.score, sensitive_features=data.groups, cuts=(0.1, 0.4))
    assert impact_ratio(data.y, p, pos_label=0, **proba) == pytest.approx(lowest)
    found = eta_hat(None, data.score, sensitive_features=data.age, viewpoint_noise=4, cuts=CUTS)
    assert found == pytest.approx(
        worst_cut(data.score, definitions.gaussian(data.age, 4), CUTS), 1e-3
    )
    assert eta_hat(None, 0 * p, **given) == 0

    model = LinearRegression().fit(data.X, data.score)
    scorer = neutrality_scorer(kind="continuous", metric="impact_ratio", cuts=(0.6, 0.9))
    with config_context(enable_metadata_routing=True):
        found = scorer(model, data.X, data.score, sensitive_features=data.groups)
    assert found == pytest.approx(impact_ratio(None, model.predict(data.X), **given))


def test_an_audit_lists_cuts_and_a_figure_draws_them():
    data = make_proxied(3000)
    given = {"sensitive_features": data.groups}
    report = audit(data.score, kind="continuous", **given)
    for measure, function in ("eta_hat", eta_hat), ("impact_ratio", impact_ratio):
        worst = function(None, data.score, cuts=CUTS, **given)
        assert report.finding(f"{measure}_at_cuts").estimate == pytest.approx(worst)
        rows = report.cuts[report.cuts["measure"] == measure]
        assert rows["selection_rate"].tolist() == pytest.approx(np.linspace(0.1, 0.9, 17))
        top = [data.score > np.quantile(data.score, 1 - share) for share in rows["selection_rate"]]
        assert rows["estimate"].tolist() == pytest.approx([function(None, x, **given) for x in top])
        assert ((rows["low"] < rows["estimate"]) & (rows["estimate"] < rows["high"])).all()
        (line,) = plot_cuts({"model": report.cuts}, measure).lines
        assert np.array_equal(line.get_xydata(), rows[["selection_rate", "estimate"]])
    assert len(audit(0 * data.score, kind="continuous", **given).cuts) == 0
    assert audit(data.G, kind="probabilities", **given).cuts is None
    with refuses("cuts"):
        audit(data.y, cuts=CUTS, **given)


def test_an_audit_of_a_proxy_takes_the_worse_estimate_and_labels_correct_it():
    data = make_proxied(20_000)
    truth = eta_hat(None, data.score, sensitive_features=data.groups, cuts=CUTS)
    alone = audit(data.score, kind="continuous", sensitive_proba=data.G)
    eta, impact = (alone.finding(f"{name}_at_cuts") for name in ("eta_hat", "impact_ratio"))
    assert eta.both["weighted"] < truth / 2 < eta.estimate == eta.both["regression"]
    assert impact.estimate == impact.both["regression"] < impact.both["weighted"]
    labelled = audit(data.score, kind="continuous", **data.head(20_000))
    assert labelled.finding("eta_hat_at_cuts").estimate == pytest.approx(truth, abs=0.1)


def test_the_intervals_of_the_cuts_hold_together():
    rng, n_missed = np.random.default_rng(0), 0
    for _ in range(40):
        groups = rng.random(500) < 0.3
        table = audit(rng.random(500), kind="continuous", sensitive_features=groups).cuts
        n_missed += (table[table["measure"] == "eta_hat"]["low"] > 0).any()
    assert n_missed <= 2


@pytest.fixture
def people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    applicants(1500).to_csv("people.csv", index=False)
    return pd.read_csv("people.csv", dtype={"postcode": str}, keep_default_na=False)


def test_fit_bounds_and_reports_a_regressions_worst_cut(people):
    words = fit_words("people.csv", "--sensitive=sex", "--cuts=0.5,0.9", target="salary")
    found = run_json(*words, "--out=m.json", "--report=r.html")
    scores, g = load_model("m.json").predict(people), one_hot(people["sex"])
    assert found["eta"] == 0.05
    assert worst_cut(scores, g, (0.5, 0.9)) <= found["achieved_etas"]["cuts"] + 1e-9 <= 0.05 + 1e-6
    own, free = (x["training"]["eta_hat_at_cuts"] for x in (found, found["unconstrained"]))
    assert own == pytest.approx(found["achieved_etas"]["cuts"])
    assert mentions(found["summary"][0], f"{own:.3f}", f"{free:.3f}", "10%", "50%")
    assert re.search(
        r"(?s)<h2[^>]*>Cuts[^<]*</h2>(?:(?!<h2).)*<img", Path("r.html").read_text("utf-8")
    )

    scored = run("predict", "m.json", "people.csv").stdout
    again = run_json(
        "audit", "-", "--prediction=prediction", "--sensitive=sex", words[-1], stdin=scored
    )
    summary = {row["measure"]: row["estimate"] for row in again["audits"]["sex"]["summary"]}
    assert summary["eta_hat_at_cuts"] == pytest.approx(own)


def test_path_has_the_worst_cut_of_each_impact_ratio(people):
    words = fit_words(
        "people.csv", "--sensitive=sex", "--control-features=postcode", target="salary"
    )
    run("path", *words[1:], "--min-impact-ratio=0.5,0.6", "--out=table.csv")
    free, *bounded = pd.read_csv("table.csv")["training_impact_ratio_at_cuts"]
    assert free < 0.5 <= bounded[0] < 0.6 <= bounded[1]


def test_a_classifier_takes_cuts_once_it_is_known_who_is_selected(people):
    words = fit_words("people.csv", "--sensitive=sex", "--eta=0.1", "--cuts=0.6,0.9")
    assert mentions(error_of(*words), "--cuts", "--positive")
    found = run_json(*words, "--positive=no", "--out=m.json")
    scores = load_model("m.json").predict_table(people)["probability_no"]
    assert worst_cut(scores, one_hot(people["sex"]), (0.6, 0.9)) <= 0.1 + 1e-6
    assert mentions(found["summary"][0], f"{found['training']['eta_hat_at_cuts']:.3f}")


@pytest.mark.slow
def test_a_constant_regression_is_not_saved_and_the_flags_that_are_named_help(people):
    spread = np.random.default_rng(0).normal(size=len(people)) * (1 + (people["sex"] == "Male"))
    people.assign(x=spread, salary=spread + people["years"] / 9).to_csv("people.csv", index=False)
    words = "fit", "people.csv", "--target=salary", "--inputs=x", "--sensitive=sex", "--folds=0"
    flags = re.findall(
        r"(--cuts|--eta) ([\d.,]*\d)", error_of(*words, "--out=m.json", "--eta=0.1", code=1)
    )
    assert [flag for flag, _ in flags] == ["--cuts", "--eta"]
    for flag in flags:
        assert run_json(*words, "--eta=0.1", *flag)["status"] == "converged"
    assert mentions(error_of(*words, "--sensitive-continuous=age"), "--eta")
    assert mentions(error_of(*words, "--cuts=10,90"), "--cuts")


def test_the_audit_conditions_the_densities_as_the_metric_does():
    data = make_proxied(600)
    given = {"sensitive_features": data.groups, "kind": "continuous", "target_noise": 1.0}
    y, scores = data.score > 0, data.X[:, 0]
    found = audit(scores, y_true=y, conditional_on="target", **given).finding("eta_hat").estimate
    assert found == pytest.approx(eta_hat(y, scores, conditional_on="target", **given))
    assert found != pytest.approx(eta_hat(y, scores, **given), abs=0.01)


def test_plain_scores_have_no_class_to_select():
    with refuses("pos_label"):
        impact_ratio(None, [1, 2, 3, 4], sensitive_features=list("abab"), cuts=CUTS, pos_label=0)


def test_the_cuts_of_an_audit_are_of_the_selected_classs_probability(people):
    people.assign(p_no=people["p_female"], p_yes=people["p_male"]).to_csv("a.csv", index=False)
    words = "audit", "a.csv", "--prediction=p_no,p_yes", "--sensitive=job", "--cuts=0.6,0.9"
    found = run_json(*words, "--positive=no")["audits"]["job"]["summary"]
    expected = impact_ratio(
        None, people["p_female"], sensitive_features=people["job"], cuts=(0.6, 0.9)
    )
    by_name = {row["measure"]: row["estimate"] for row in found}
    assert by_name["impact_ratio_at_cuts"] == pytest.approx(expected)
