import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import normalized_mutual_info_score, roc_auc_score

from experiments.audit_coverage import measure
from neutralcvx.metrics import eta_hat
from neutralcvx.studies._audit import audit
from tests import definitions
from tests.synthetic import make_data


def estimates(report):
    return report.summary.set_index("measure")["estimate"]


def says(report, words):
    return any(words in caveat for caveat in report.caveats)


def two_groups(selected, sizes):
    decisions = np.concatenate([np.arange(n) < k for k, n in zip(selected, sizes, strict=True)])
    return decisions.astype(int), np.repeat(["a", "b"], sizes)


@pytest.mark.parametrize(
    ("selected", "eta", "impact"), [((90, 5), 1 / 19, 0.5), ((81, 0), 1 / 9, 0.0)]
)
def test_exact_values(selected, eta, impact):
    decisions, groups = two_groups(selected, (900, 100))
    report = audit(decisions, sensitive_features=groups)
    npi = normalized_mutual_info_score(groups, decisions, average_method="geometric")
    assert estimates(report).tolist() == pytest.approx([eta, npi, impact])
    assert report.groups["effective_size"].tolist() == pytest.approx([900, 100])
    assert says(report, "Nobody in group 'b' is selected") == (impact == 0)
    assert report.summary["high"].iloc[-1] > impact + 0.3


@pytest.mark.parametrize("kind", ["decisions", "probabilities"])
def test_tables_follow_the_definition(kind):
    data = make_data(n_classes=3, n_groups=4)
    rng = np.random.default_rng(0)
    weight = rng.integers(0, 4, 400)
    f = definitions.one_hot(data.y) if kind == "decisions" else rng.dirichlet([1, 2, 3], 400)
    y_pred = data.y if kind == "decisions" else f
    report = audit(y_pred, sensitive_proba=data.G, sample_weight=weight, kind=kind, pos_label=1)
    ratios = definitions.ratios(f, data.G, weight)
    rates = [np.average(f[:, k], weights=weight * g) for k in range(3) for g in data.G.T]
    mass = weight[:, None] * data.G
    assert report.ratios["ratio"].to_numpy() == pytest.approx(ratios.ravel())
    assert report.rates["rate"].tolist() == pytest.approx(rates)
    assert report.groups["effective_size"].to_numpy() == pytest.approx(
        mass.sum(axis=0) ** 2 / (mass**2).sum(axis=0)
    )
    assert estimates(report)["impact_ratio"] == pytest.approx(min(rates[4:8]) / max(rates[4:8]))
    assert says(report, "can understate")
    assert says(report, "audit those too") == (kind == "probabilities")


def test_interval_widths_match_the_bootstrap():
    data, rng = make_data(n_rows=20_000, n_groups=3), np.random.default_rng(0)
    f, weight = definitions.one_hot(data.y), rng.lognormal(size=20_000, sigma=0.5)
    table = audit(
        data.y, sensitive_proba=data.G, sample_weight=weight, proxy_estimator="weighted"
    ).ratios
    draws = [definitions.ratios(f, data.G, weight * rng.poisson(size=20_000)) for _ in range(400)]
    z = stats.norm.isf((1 - 0.95 ** (1 / 6)) / 2)
    margins = (table["high"] - table["low"]).to_numpy() / 2
    assert margins == pytest.approx(z * np.std(draws, axis=0).ravel(), rel=0.12)


@pytest.mark.parametrize(
    "population", ["η = 0", "η = 0, rare selection and group", "disparity, group probabilities"]
)
def test_intervals_cover_the_truth(population):
    row = measure(population, 200)[0]
    assert min(row["eta_hat"], row["npi"], row["impact_ratio"], row["all_ratios"]) >= 0.95


def test_counts_are_the_same_as_repeated_rows():
    decisions, groups = two_groups((81, 0), (900, 100))
    rows = audit(decisions, sensitive_features=groups)
    table = {"sensitive_features": list("aabb"), "sample_weight": [81, 819, 0, 100]}
    counts = audit([1, 0, 1, 0], weights_are_counts=True, **table)
    for name in rows.tables:
        pd.testing.assert_frame_equal(counts.tables[name], rows.tables[name])


def test_survey_weights_have_no_scale():
    data, weight = make_data(), np.random.default_rng(0).lognormal(size=400)
    first, second = (
        audit(data.y, sensitive_features=data.groups, sample_weight=weight * scale)
        for scale in (1, 1e4)
    )
    pd.testing.assert_frame_equal(first.ratios, second.ratios)


def test_labels_expose_a_model_that_saw_more_than_the_viewpoint_model():
    truth, _ = two_groups((40, 10), (50, 50))
    proba = np.repeat([[0.2, 0.8], [0.8, 0.2]], 50, axis=0)
    report = audit(truth, sensitive_proba=proba, sensitive_features=truth)
    assert estimates(report)[["eta_hat", "eta_hat_labelled"]].tolist() == pytest.approx([1, 1])
    assert report.summary["weighted"][0] == pytest.approx(0.36)
    assert "contradict" in report.caveats[0]
    assert not says(report, "not calibrated")


def partly_labelled(missing=None):
    data = make_data(n_rows=3000)
    labels = np.array(["f", "m"], dtype=object)[data.groups]
    labels[1000:] = missing
    return data, labels


@pytest.mark.parametrize("missing", [None, np.nan, "", pd.NA])
def test_a_sound_viewpoint_model_passes_its_check(missing):
    data, labels = partly_labelled(missing)
    report = audit(data.y, sensitive_proba=data.G, sensitive_features=labels)
    check, known = report.viewpoint_check.set_index("group"), data.groups[:1000]
    assert check["n_labelled"].to_dict() == {"f": 1000 - known.sum(), "m": known.sum()}
    assert check.loc["m", "auc"] == pytest.approx(roc_auc_score(known, data.G[:1000, 1]))
    f = definitions.one_hot(data.y[:1000])
    for column, g in [
        ("true_ratio", definitions.one_hot(known)),
        ("modelled_ratio", data.G[:1000]),
    ]:
        expected = definitions.ratios(f, g).ravel()
        assert report.ratio_check[column].to_numpy() == pytest.approx(expected)
    assert not says(report, "contradict")
    assert not says(report, "not calibrated")


def test_overconfident_probabilities_are_noticed_in_any_column_order():
    data, labels = partly_labelled()
    sharp = pd.DataFrame(data.G**3 / (data.G**3).sum(axis=1, keepdims=True), columns=["f", "m"])
    report = audit(data.y, sensitive_proba=sharp[["m", "f"]], sensitive_features=labels)
    assert says(report, "not calibrated")
    assert report.viewpoint_check["auc"].min() > 0.7


def test_continuous_predictions():
    data = make_data()
    prediction = data.X[:, 0]
    arguments = {"sensitive_features": data.groups, "kind": "continuous"}
    report = audit(prediction, y_true=data.score, **arguments)
    assert estimates(report)["eta_hat"] == pytest.approx(
        eta_hat(data.score, prediction, **arguments)
    )
    assert says(report, "no interval")
    for row in report.means.itertuples():
        student = stats.ttest_1samp(prediction[data.groups == row.group], 0)
        assert (row.low, row.high) == pytest.approx(student.confidence_interval(0.95**0.5))
    without_noise = audit(prediction, **arguments)
    assert np.isnan(estimates(without_noise)["eta_hat"])
    assert says(without_noise, "target_noise")


def test_continuous_viewpoint():
    data = make_data()
    report = audit(data.y, sensitive_features=data.age, viewpoint_noise=5.0)
    ratios = definitions.ratios(definitions.one_hot(data.y), definitions.gaussian(data.age, 5.0))
    assert estimates(report)["eta_hat"] == pytest.approx(ratios.max() - 1)
    assert report.summary[["low", "high"]].iloc[0].isna().all()
    assert report.groups["size"].tolist() == [100] * 4
    assert report.rates["rate"].iloc[-1] == pytest.approx(data.y[np.argsort(data.age)[300:]].mean())


def reports():
    data, labels = partly_labelled()
    checked = {"sensitive_proba": data.G, "sensitive_features": labels}
    yield audit(data.y, **checked)
    yield audit(data.score, kind="continuous", target_noise=1.0, **checked)
    yield audit(np.zeros(3000, int), sensitive_features=np.c_[data.groups, data.y])
    yield audit(np.array(list("xyz"))[np.arange(3000) % 3], sensitive_features=data.groups > 0)
    yield audit(np.zeros(3000), kind="probabilities", sensitive_features=data.groups)


def test_reports_are_strict_json_and_give_no_verdict():
    for report in reports():
        plain = json.loads(json.dumps(report.to_dict(), allow_nan=False))
        assert plain["summary"][0]["estimate"] == pytest.approx(estimates(report)["eta_hat"])
        assert set(report.tables) < set(plain)
        assert not re.search("fair|complian|unbiased", f"{plain} {report}", re.IGNORECASE)


def test_nobody_selected_has_no_impact_ratio():
    report = audit(np.zeros(100, int), sensitive_features=np.arange(100) % 2)
    assert np.isnan(estimates(report)["impact_ratio"])
    assert says(report, "Nobody is selected")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "No viewpoint"),
        ({"sensitive_features": ["a", None, "b", "b"]}, "missing label"),
        ({"sensitive_features": list("aab")}, "3 rows"),
        ({"sensitive_features": list("aabb"), "confidence": 95}, "confidence"),
        ({"sensitive_features": list("aabb"), "pos_label": "yes"}, "pos_label"),
        ({"sensitive_features": list("aabb"), "target_noise": 1.0}, "target_noise"),
        ({"sensitive_features": list("abcc"), "sensitive_proba": np.eye(2)[[0, 0, 1, 1]]}, "Name"),
        (
            {"sensitive_features": [None] * 4, "sensitive_proba": np.eye(2)[[0, 0, 1, 1]]},
            "no label",
        ),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        audit([0, 1, 0, 1], **arguments)


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        (["white", "Black"], ["p_white", "p_black"]),
        (["Male", "Female"], ["p_male", "p_female or male"]),
        ([2.0, 1.0], ["race 2", "race 1"]),
    ],
)
def test_labels_find_their_columns_by_their_words(labels, columns):
    proba = pd.DataFrame([[0.8, 0.2]] * 3 + [[0.2, 0.8]], columns=columns)
    known = [labels[0]] * 3 + [labels[1]]
    report = audit([0, 1, 0, 1], sensitive_proba=proba, sensitive_features=known)
    assert report.viewpoint_check["n_labelled"].tolist() == [3, 1]
    with pytest.raises(ValueError, match="'martian', but the columns"):
        audit([0, 1, 0, 1], sensitive_proba=proba, sensitive_features=[labels[0]] * 3 + ["martian"])


@pytest.mark.parametrize("columns", [["p_non_white", "p_black"], ["white_irish", "white_other"]])
def test_a_negated_or_doubtful_column_is_no_match(columns):
    proba = pd.DataFrame([[0.8, 0.2]] * 3 + [[0.2, 0.8]], columns=columns)
    with pytest.raises(ValueError, match="'white', but the columns"):
        audit([0, 1, 0, 1], sensitive_proba=proba, sensitive_features=["white", None, None, None])
