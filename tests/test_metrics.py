import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score

from neutralcvx import metrics
from neutralcvx._intervals import effective_size
from neutralcvx.exceptions import InputError, InputWarning
from neutralcvx.metrics import difference, eta_hat, impact_ratio
from tests import definitions
from tests.synthetic import make_data

TABLE_METRICS = [
    metrics.eta_hat,
    metrics.normalized_prejudice_index,
    metrics.calders_verwer_score,
    metrics.impact_ratio,
    metrics.difference,
    metrics.total_variation_distance,
    metrics.ratio_distance,
]


def selection(*counts):
    """Decisions and groups, from (selected, size) for each group."""
    decisions = np.concatenate([np.arange(size) < selected for selected, size in counts])
    return decisions.astype(int), np.repeat(range(len(counts)), [size for _, size in counts])


@pytest.mark.parametrize(
    ("counts", "eta", "impact"),
    [([(90, 900), (5, 100)], 1 / 19, 0.5), ([(81, 900), (0, 100)], 1 / 9, 0)],
)
def test_exact_values(counts, eta, impact):
    decisions, groups = selection(*counts)
    assert eta_hat(None, decisions, sensitive_features=groups) == pytest.approx(eta)
    assert impact_ratio(None, decisions, sensitive_features=groups) == pytest.approx(impact)


def test_probabilities_can_hide_what_decisions_show():
    score, groups = np.repeat([0.51, 0.49], 50), np.repeat(["a", "b"], 50)
    assert eta_hat(None, score, sensitive_features=groups, kind="probabilities") == pytest.approx(
        0.02
    )
    assert eta_hat(None, score > 0.5, sensitive_features=groups) == pytest.approx(1)


def test_a_viewpoint_model_can_understate_the_truth():
    g, truth = np.repeat([0.8, 0.2], 50), selection((40, 50), (10, 50))[0]
    assert eta_hat(None, truth, sensitive_proba=np.c_[1 - g, g]) == pytest.approx(0.36)
    assert eta_hat(None, truth, sensitive_features=truth) == pytest.approx(1)


def test_ratio_table_is_labelled_and_matches_the_definition():
    data = make_data(n_classes=3, n_groups=4)
    G = pd.DataFrame(data.G, columns=list("wxyz"))
    table = metrics.ratio_table(None, np.array(list("abc"))[data.y], sensitive_proba=G)
    assert (list(table.index), list(table.columns)) == (list("abc"), list("wxyz"))
    assert table.to_numpy() == pytest.approx(
        definitions.ratios(definitions.one_hot(data.y), data.G)
    )


def test_npi_equals_scikit_learn():
    data = make_data(n_classes=3, n_groups=4)
    expected = normalized_mutual_info_score(data.y, data.groups, average_method="geometric")
    npi = metrics.normalized_prejudice_index(None, data.y, sensitive_features=data.groups)
    assert npi == pytest.approx(expected)


def test_differences_of_rates():
    decisions, groups = selection((90, 900), (5, 100))
    given = {"sensitive_features": groups}
    assert metrics.calders_verwer_score(None, decisions, **given) == pytest.approx(-0.05)
    assert metrics.calders_verwer_score(None, decisions, pos_group=0, **given) == pytest.approx(
        0.05
    )
    assert metrics.total_variation_distance(None, decisions, **given) == pytest.approx(0.05)


@pytest.mark.parametrize("n_groups", [2, 4])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_difference_equals_fairlearn(n_groups, is_weighted):
    fairlearn = pytest.importorskip("fairlearn.metrics")
    data = make_data(n_groups=n_groups)
    weight = np.random.default_rng(0).lognormal(size=400) if is_weighted else None
    rows = data.y, (data.X[:, 0] > 0).astype(int)
    given = {"sensitive_features": data.groups, "sample_weight": weight}
    for conditional_on, theirs in [
        (None, fairlearn.demographic_parity_difference),
        ("target", fairlearn.equalized_odds_difference),
        ("positive", fairlearn.true_positive_rate_difference),
    ]:
        ours = difference(*rows, conditional_on=conditional_on, **given)
        assert ours == pytest.approx(theirs(*rows, **given))


def test_difference_takes_any_class_and_group_probabilities():
    data = make_data(n_classes=3, n_groups=4)
    f = np.random.default_rng(0).dirichlet([1, 2, 3], 400)
    expected = np.ptp(f.T @ data.G / data.G.sum(axis=0), axis=1).max()
    found = difference(None, f, sensitive_proba=data.G, kind="probabilities")
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "combine"),
    [
        (difference, max),
        (eta_hat, max),
        (impact_ratio, min),
        (metrics.total_variation_distance, max),
        (metrics.normalized_prejudice_index, np.mean),
    ],
)
def test_strata_are_measured_apart_and_may_lack_a_group(metric, combine):
    data, control = make_data(n_groups=3), np.arange(400) % 2
    groups = np.where(control, data.groups, data.groups.clip(max=1))
    apart = [metric(None, data.y[s::2], sensitive_features=groups[s::2]) for s in (0, 1)]
    found = metric(None, data.y, sensitive_features=groups, control_features=control)
    assert found == pytest.approx(combine(apart))


def test_strata_that_give_the_group_away_are_named():
    decisions, groups = selection((90, 900), (5, 100))
    given = {"sensitive_features": groups, "control_features": groups}
    with pytest.warns(InputWarning) as warned:
        assert difference(None, decisions, **given) == 0
    with pytest.raises(InputError) as caught:
        metrics.calders_verwer_score(None, decisions, **given)
    assert warned[0].message.parameter == caught.value.parameter == "control_features"


def test_the_scorer_negates_the_difference():
    data = make_data()
    model, given = LogisticRegression().fit(data.X, data.y), {"sensitive_features": data.groups}
    expected = difference(data.y, model.predict(data.X), conditional_on="target", **given)
    scorer = metrics.neutrality_scorer(metric="difference", conditional_on="target")
    assert scorer(model, data.X, data.y, **given) == pytest.approx(-expected)
    with pytest.raises(InputError) as caught:
        metrics.neutrality_scorer(metric="difference", kind="continuous")
    assert caught.value.parameter == "metric"


@pytest.mark.parametrize("seed", range(5))
def test_parity_in_the_papers_distance_is_neutrality_at_one_plus_eta(seed):
    data = make_data(n_classes=3, seed=seed)
    P, Q = (definitions.one_hot(data.y)[data.groups == v].mean(axis=0) for v in (1, 0))
    share = data.groups.mean()
    distance = np.max(np.maximum(P, Q) / (share * P + (1 - share) * Q))
    given = {"sensitive_features": data.groups}
    assert metrics.ratio_distance(None, data.y, **given) == pytest.approx(distance)
    # The paper says that the two thresholds are equal; they differ by 1.
    assert eta_hat(None, data.y, **given) == pytest.approx(distance - 1)


@pytest.mark.parametrize("metric", TABLE_METRICS)
def test_integer_weights_repeat_rows(metric):
    data = make_data()
    weight = np.random.default_rng(0).integers(0, 4, len(data.y))
    weighted = metric(None, data.y, sensitive_proba=data.G, sample_weight=weight)
    repeated = metric(None, data.y.repeat(weight), sensitive_proba=data.G.repeat(weight, axis=0))
    assert weighted == pytest.approx(repeated)


@pytest.mark.parametrize(
    ("y_true", "nobody", "positive"),
    [(None, 0, None), (None, False, None), (["no", "yes"] * 2, "no", "yes"), (None, "no", "yes")],
)
def test_impact_ratio_is_undefined_if_nobody_is_selected(y_true, nobody, positive):
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(
            impact_ratio(y_true, [nobody] * 4, pos_label=positive, sensitive_features=list("aabb"))
        )


def test_kinds_are_declared_not_guessed():
    data = make_data()
    for prediction in (data.G, data.G[:, 1], data.score):
        with pytest.raises(InputError) as caught:
            eta_hat(None, prediction, sensitive_features=data.groups)
        assert caught.value.parameter == "kind"
    with pytest.raises(InputError) as caught:
        eta_hat(None, data.score, sensitive_features=data.groups, kind="probabilities")
    assert caught.value.parameter == "y_pred"
    assert np.array_equal(caught.value.rows, np.flatnonzero((data.score < 0) | (data.score > 1)))


def awkward_axis(shape, rng, n_rows=900):
    values = rng.standard_cauchy(n_rows) if shape == "heavy tails" else rng.normal(size=n_rows)
    if shape == "outliers":
        values[:3] = [1e7, 1e7 + 0.1, -400]
    return {"wide": 300 * values, "ties": values.round()}.get(shape, values)


@pytest.mark.parametrize("shape", ["normal", "heavy tails", "outliers", "wide", "ties"])
def test_continuous_ratios_match_the_definition(shape):
    rng = np.random.default_rng(0)
    prediction = awkward_axis(shape, rng)
    guess = prediction + awkward_axis(shape, rng)
    weight, G = rng.integers(1, 4, len(guess)), rng.dirichlet([0.2] * 3, len(guess))
    f, g = definitions.gaussian(prediction, 0.4), definitions.gaussian(guess, 0.7)
    target = {"kind": "continuous", "target_noise": 0.4, "sample_weight": weight}
    viewpoint = {"sensitive_features": guess, "viewpoint_noise": 0.7}

    table = definitions.ratios(f, g, weight)
    assert 1 + eta_hat(None, prediction, **target, **viewpoint) == pytest.approx(
        table.diagonal().max(), rel=1e-8
    )
    assert 1 + eta_hat(None, prediction, all_pairs=True, **target, **viewpoint) == pytest.approx(
        table.max()
    )
    assert 1 + eta_hat(None, prediction, sensitive_proba=G, **target) == pytest.approx(
        definitions.ratios(f, G, weight).max(), rel=1e-8
    )
    assert 1 + eta_hat(
        None, G, kind="probabilities", sample_weight=weight, **viewpoint
    ) == pytest.approx(definitions.ratios(G, g, weight).max(), rel=1e-8)


def test_target_noise_defaults_to_the_error():
    data = make_data()
    prediction, given = data.X[:, 0], {"sensitive_features": data.groups, "kind": "continuous"}
    expected = eta_hat(
        None, prediction, target_noise=definitions.rmse(data.score, prediction), **given
    )
    assert eta_hat(data.score, prediction, **given) == pytest.approx(expected)
    with pytest.raises(InputError) as caught:
        eta_hat(prediction, prediction, **given)
    assert caught.value.parameter == "target_noise"


def test_effective_size():
    weight, g = np.array([1.0, 1, 2, 0]), np.array([[1.0, 0], [0.5, 0], [0, 0], [1, 1]])
    assert effective_size(weight) == pytest.approx(16 / 6)
    assert effective_size(weight, g) == pytest.approx([1.5**2 / 1.25, 0])
    assert effective_size(weight, weight_squared=weight) == pytest.approx(4)
    assert effective_size(np.array([weight, weight > 0])) == pytest.approx([16 / 6, 3])
