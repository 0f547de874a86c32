import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.linear_model import LinearRegression
from sklearn.metrics import confusion_matrix, normalized_mutual_info_score, roc_auc_score

from experiments.audit_coverage import measure
from neutralcvx.exceptions import InputError, InputWarning
from neutralcvx.metrics import eta_hat
from neutralcvx.studies import audit
from tests import definitions
from tests.synthetic import make_data, make_proxied


def estimates(report):
    return report.summary.set_index("measure")["estimate"]


def says(report, words):
    return any(words in caveat for caveat in report.caveats)


def refusal(**arguments):
    """The parameter and the rows for which an audit of four decisions is refused."""
    with pytest.raises(InputError) as caught:
        audit([0, 1, 0, 1], **arguments)
    return caught.value.parameter, list(caught.value.rows)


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
    impact = report.finding("impact_ratio").both["weighted"]
    assert impact == pytest.approx(min(rates[4:8]) / max(rates[4:8]))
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


def selected(data):
    return (data.X[:, 0] + data.X[:, 1] > 1).astype(int)


def test_intervals_cover_the_true_groups_and_beat_the_labelled_rows_alone():
    population = make_proxied(400_000, n_groups=4, seed=1000)
    truth = pd.Series(selected(population)).groupby(population.groups).mean().to_numpy()
    hits, widths, weighted = [], [], []
    for seed in range(60):
        data = make_proxied(2000, n_groups=4, seed=seed)
        given = data.head(2000) | {"sensitive_proba": softmax(2 * np.log(data.G), axis=1)}
        rates = audit(selected(data), **given).rates[4:]
        alone = audit(selected(data)[::4], sensitive_features=data.groups[::4]).rates[4:]
        hits.append(((rates["low"] <= truth) & (truth <= rates["high"])).all())
        widths.append((rates["high"] - rates["low"]) / (alone["high"] - alone["low"]))
        weighted.append(rates["weighted"])
    assert np.mean(hits) >= 0.95
    assert np.mean(widths, axis=0).max() < 1
    assert np.abs(np.mean(weighted, axis=0) - truth).max() > 0.1


def test_with_every_label_the_probabilities_change_no_estimate():
    data = make_proxied(1000, n_groups=3)
    options = {"sensitive_features": data.groups, "y_true": data.y, "reference_group": 1}
    plain, both = (audit(selected(data), sensitive_proba=G, **options) for G in (None, data.G))
    for name, column in [("ratios", "ratio"), ("impact", "impact_ratio"), ("errors", "error_rate")]:
        assert both.tables[name][column].to_numpy() == pytest.approx(plain.tables[name][column])


def test_counts_and_order_do_not_matter_beside_labels():
    data, rng = make_proxied(600), np.random.default_rng(0)
    counts = rng.integers(0, 4, 600)
    rows = rng.permutation(np.repeat(np.arange(600), counts))
    table = audit(selected(data), sample_weight=counts, weights_are_counts=True, **data.head(600))
    repeated = audit(selected(data)[rows], **{k: v[rows] for k, v in data.head(600).items()})
    pd.testing.assert_frame_equal(table.ratios, repeated.ratios, atol=1e-4)


def test_a_group_without_labels_has_an_interval_that_rules_nothing_out():
    data = make_proxied(2000, n_groups=3)
    known = np.where(data.known == 2, np.nan, data.known)
    report = audit(selected(data), sensitive_proba=data.G, sensitive_features=known)
    assert report.rates.query("group == 2")[["low", "high"]].to_numpy().tolist() == [[0, 1]] * 2
    assert says(report, "No row is labelled 2")


def test_labels_of_the_selected_alone_are_noticed():
    data = make_proxied(2000)
    known = np.where(selected(data), data.groups, np.nan)
    report = audit(selected(data), sensitive_proba=data.G, sensitive_features=known)
    assert says(report, "differ from the others")
    assert not says(audit(selected(data), **data.head(2000)), "differ from the others")


def test_without_labels_two_estimates_stand_side_by_side_with_no_interval():
    data = make_proxied(20_000, n_groups=4)
    report = audit(selected(data), sensitive_proba=data.G, y_true=data.y, reference_group=0)
    rates = report.rates[4:]
    slopes = LinearRegression(fit_intercept=False).fit(data.G, selected(data)).coef_
    assert rates["regression"].to_numpy() == pytest.approx(slopes)
    assert rates["weighted"].to_numpy() == pytest.approx(selected(data) @ data.G / data.G.sum(0))
    assert all(t.filter(["low", "high"]).isna().all(axis=None) for t in report.tables.values())
    assert "no intervals" in str(report).splitlines()[0]
    assert says(report, f"Group 3 holds about {data.G[:, 3].sum():,.0f} people")

    chosen = audit(selected(data), sensitive_proba=data.G, proxy_estimator="regression")
    truth = pd.Series(selected(data)).groupby(data.groups).mean().to_numpy()
    assert chosen.rates["rate"][4:].to_numpy() == pytest.approx(slopes)
    assert ((chosen.rates["low"][4:] < truth) & (truth < chosen.rates["high"][4:])).all()
    assert says(chosen, "only if the group probabilities are calibrated")


def test_probabilities_with_no_regression_estimate_still_get_the_weighted_one():
    report = audit([0, 1, 1, 1], sensitive_proba=[[0.6, 0.2, 0.2], [0.2, 0.4, 0.4]] * 2)
    assert report.ratios["regression"].isna().all()
    assert report.ratios["weighted"].notna().all()
    assert says(report, "no regression estimate")


def test_impact_against_a_reference_group():
    groups, decisions = list("aabbcc"), [1, 0] * 3
    counts = {"sample_weight": [40, 60, 10, 40, 30, 20], "weights_are_counts": True}
    table = audit(decisions, sensitive_features=groups, reference_group="a", **counts).impact
    assert table["impact_ratio"].tolist() == pytest.approx([1, 0.5, 1.5])
    for row, (k, n) in zip(table[1:].itertuples(), [(10, 50), (30, 50)], strict=True):
        classical = stats.contingency.relative_risk(k, n, 40, 100).confidence_interval()
        assert row.low < classical.low < classical.high < row.high


def test_error_rates_are_those_of_each_groups_confusion_matrix():
    data, rng = make_data(n_classes=3), np.random.default_rng(0)
    y_pred = np.where(rng.random(400) < 0.7, data.y, rng.integers(3, size=400))
    report = audit(y_pred, sensitive_features=data.groups, y_true=data.y)
    for group, rows in report.errors.groupby("group"):
        inside = data.groups == group
        recalls = confusion_matrix(data.y[inside], y_pred[inside], normalize="true").diagonal()
        assert rows["error_rate"].to_numpy() == pytest.approx(1 - recalls)
    other_names = audit(
        y_pred, sensitive_features=data.groups, y_true=np.array(list("xyz"))[data.y]
    )
    assert other_names.errors is None
    assert says(other_names, "no error rates")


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
    yield audit(data.y, sensitive_proba=data.G, y_true=data.groups, reference_group=0)
    yield audit(data.score, kind="continuous", target_noise=1.0, **checked)
    yield audit(np.zeros(3000, int), sensitive_features=np.c_[data.groups, data.y])
    yield audit(np.array(list("xyz"))[np.arange(3000) % 3], sensitive_features=data.groups > 0)
    yield audit(np.zeros(3000), kind="probabilities", sensitive_features=data.groups)


def test_reports_are_strict_json_and_call_nothing_fair():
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
    ("arguments", "parameter"),
    [
        ({}, "sensitive_features"),
        ({"sensitive_features": ["a", None, "b", "b"]}, "sensitive_features"),
        ({"sensitive_features": list("aab")}, "sensitive_features"),
        ({"sensitive_features": list("aabb"), "confidence": 95}, "confidence"),
        ({"sensitive_features": list("aabb"), "pos_label": "yes"}, "pos_label"),
        ({"sensitive_features": list("aabb"), "reference_group": "c"}, "reference_group"),
        ({"sensitive_features": [0, 0, 1, 1], "reference_group": -1}, "reference_group"),
        ({"sensitive_features": list("aabb"), "proxy_estimator": "ols"}, "proxy_estimator"),
        ({"sensitive_features": list("aabb"), "target_noise": 1.0}, "target_noise"),
        (
            {"sensitive_features": list("abcc"), "sensitive_proba": np.eye(2)[[0, 0, 1, 1]]},
            "sensitive_features",
        ),
        (
            {"sensitive_features": [None] * 4, "sensitive_proba": np.eye(2)[[0, 0, 1, 1]]},
            "sensitive_features",
        ),
    ],
)
def test_bad_input(arguments, parameter):
    assert refusal(**arguments)[0] == parameter


def test_a_label_that_the_proxy_rules_out_in_every_row_is_refused():
    proba = pd.DataFrame([[0.8, 0.2, 0], [0.2, 0.8, 0]] * 2, columns=list("abc"))
    with pytest.warns(InputWarning):
        found = refusal(sensitive_proba=proba, sensitive_features=["a", "c", None, "c"])
    assert found == ("sensitive_proba", [1, 3])


@pytest.mark.parametrize(("size", "is_small"), [(99, True), (100, False)])
def test_a_small_group_gets_a_caveat(size, is_small):
    decisions, groups = two_groups((90, 10), (900, size))
    assert says(audit(decisions, sensitive_features=groups), "'b'") == is_small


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
    known[3] = "martian"
    assert refusal(sensitive_proba=proba, sensitive_features=known) == ("sensitive_features", [3])


@pytest.mark.parametrize("columns", [["p_non_white", "p_black"], ["white_irish", "white_other"]])
def test_a_negated_or_doubtful_column_is_no_match(columns):
    proba = pd.DataFrame([[0.8, 0.2]] * 3 + [[0.2, 0.8]], columns=columns)
    known = ["white", None, None, None]
    assert refusal(sensitive_proba=proba, sensitive_features=known) == ("sensitive_features", [0])


@pytest.mark.parametrize("size", [1e-120, 1e-200])
def test_a_class_of_next_to_no_probability_keeps_its_ratio_without_an_overflow(size):
    groups = np.repeat([0, 1], 50)
    proba = size * (1 + 2 * groups)
    found = audit(np.c_[1 - proba, proba], sensitive_features=groups, kind="probabilities")
    assert found.summary["estimate"].iloc[0] == pytest.approx(3 / 2 - 1)
