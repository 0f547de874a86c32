import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import normalized_mutual_info_score

from neutralcvx import metrics
from neutralcvx.metrics import eta_hat, impact_ratio
from tests import definitions
from tests.synthetic import make_data

TABLE_METRICS = [
    metrics.eta_hat,
    metrics.normalized_prejudice_index,
    metrics.calders_verwer_score,
    metrics.impact_ratio,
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
    with pytest.warns(UndefinedMetricWarning, match="Nobody is selected"):
        assert np.isnan(
            impact_ratio(y_true, [nobody] * 4, pos_label=positive, sensitive_features=list("aabb"))
        )


def test_kinds_are_declared_not_guessed():
    data = make_data()
    for prediction in (data.G, data.G[:, 1], data.score):
        with pytest.raises(ValueError, match="Declare kind"):
            eta_hat(None, prediction, sensitive_features=data.groups)
    with pytest.raises(ValueError, match="negative"):
        eta_hat(None, data.score, sensitive_features=data.groups, kind="probabilities")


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
    with pytest.raises(ValueError, match="no width"):
        eta_hat(prediction, prediction, **given)
