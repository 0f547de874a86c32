"""`confidence`: its limits, its coverage, what it reports and what it refuses."""

import warnings

import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression

from neutralcvx import (
    FitWarning,
    NeutralPostProcessor,
    eta_path,
)
from neutralcvx._intervals import Sample, estimate, score_limits
from tests import definitions, paper
from tests.synthetic import make_proxied

DATA, FRESH = make_proxied(8000), make_proxied(200_000, seed=1000)
X, y, BOTH = DATA.X, DATA.y, DATA.head(8000)


def sure(**options):
    return paper.classifier(**{"eta": 0.2, "confidence": 0.95} | options)


def true_ratios(model):
    if isinstance(model, NeutralPostProcessor):
        f = definitions.one_hot(model.predict(FRESH.X, sensitive_proba=FRESH.G))
    elif model.constrain == "decisions":
        f = definitions.one_hot(model.predict(FRESH.X))
    else:
        f = model.predict_proba(FRESH.X)
    return definitions.ratios(f, definitions.one_hot(FRESH.groups))


@pytest.mark.parametrize(("k", "n"), [(0, 12), (1, 30), (3, 200), (40, 100), (197, 200)])
def test_the_limits_of_a_count_are_no_tighter_than_the_exact_ones(k, n):
    f = (np.arange(n) < k).astype(float)[:, None]
    moments = Sample(f, np.ones((n, 1)), np.ones(n), np.ones(n)).moments()
    ends, z = np.array([[1.0], [0.0]]), stats.norm.isf(0.05)
    rates, _ = score_limits(moments, ends, np.ones((2, 1)), z, continuity=0.5)
    exact = stats.binomtest(k, n).proportion_ci(0.9, method="exact")
    assert exact.high - 0.002 <= rates.high.item() <= exact.high + 0.04
    assert exact.low - 0.04 <= rates.low.item() <= exact.low + 0.002


def test_standard_errors_match_the_jackknife():
    rng = np.random.default_rng(0)
    f, weight = rng.dirichlet([1, 2, 3], 1500), rng.lognormal(sigma=0.5, size=1500)
    g = rng.dirichlet([2, 1], 1500) + rng.normal(size=(1500, 1)) * [1, -1]
    left_out = [definitions.ratios(f, g, weight * (np.arange(1500) != i)) for i in range(1500)]
    found = estimate(Sample(f, g, weight, weight**2).moments())
    assert found.value[1] == pytest.approx(definitions.ratios(f, g, weight))
    assert found.error[1] == pytest.approx(np.sqrt(1499) * np.std(left_out, axis=0), rel=0.02)


def test_a_plain_fit_breaks_its_bound_on_unseen_rows_and_a_guaranteed_one_does_not():
    def true_etas(confidence):
        for seed in range(20):
            data = make_proxied(4000, seed=seed)
            model = sure(confidence=confidence).fit(data.X, data.y, **data.head(4000))
            yield true_ratios(model).max() - 1

    plain, guaranteed = (np.array(list(true_etas(level))) for level in (None, 0.95))
    assert np.count_nonzero(plain > 0.2) >= 5
    assert np.count_nonzero(guaranteed > 0.2) <= 2
    assert guaranteed.mean() > 0.13  # and not by being constant


@pytest.mark.parametrize(
    "model",
    [
        sure(eta=0.3, min_ratio=0.85),
        sure(constrain="decisions"),
        paper.post_processor(LogisticRegression(), eta=0.2, confidence=0.95),
    ],
    ids=["floor", "decisions", "post-processor"],
)
@pytest.mark.slow
def test_every_kind_of_fit_keeps_its_promise(model):
    guarantee, ratios = model.fit(X, y, **BOTH).guarantee_, true_ratios(model)
    assert not guarantee.is_constant
    assert (model.min_ratio or 0) <= ratios.min() <= ratios.max() <= 1 + model.eta
    assert guarantee.ratios["high"].max() <= 1 + model.eta
    assert guarantee.ratios["low"].min() >= (model.min_ratio or 0)
    assert guarantee.ratios["ratio"].to_numpy() == pytest.approx(ratios.ravel(), abs=0.1)


def test_a_useless_model_of_the_groups_cannot_void_the_promise():
    blind = LogisticRegression(C=1e-9)
    plain = sure(viewpoint=blind, confidence=None).fit(X, y, sensitive_features=DATA.known)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        guaranteed = sure(viewpoint=blind).fit(X, y, sensitive_features=DATA.known)
    assert true_ratios(guaranteed).max() <= 1.2 < true_ratios(plain).max()


def test_nothing_is_fitted_on_the_rows_set_aside():
    seen = []

    class Spy(LogisticRegression):
        def fit(self, X, y):
            seen.append(len(X))
            return super().fit(X, y)

    model = sure(viewpoint=Spy())
    guarantee = model.fit(X, y, **BOTH).guarantee_
    assert seen == [1000]
    assert (guarantee.n_rows, guarantee.n_labelled) == (1000 + 1200, 1000)
    assert len(model.make_problem(X, y, **BOTH).scores(model.result_.theta)) == 8000 - 2200


def test_the_message_says_what_is_promised_and_against_what():
    guarantee = sure().fit(X, y, **BOTH).guarantee_
    for words in "95%", "at most 1.2", "true groups", "2,200 rows", "1,000 of them", "more labels":
        assert words in str(guarantee)
    assert guarantee.limiting_group in (0, 1)
    unlabelled = sure(proxy_estimator="regression").fit(X, y, sensitive_proba=DATA.G).guarantee_
    assert "only if the group probabilities are calibrated, and unrelated" in unlabelled.message


def test_more_labels_buy_back_accuracy():
    def fitted(n_labels):
        known = np.where(np.arange(40_000) < n_labels, FRESH.groups[:40_000], np.nan)
        given = {"sensitive_proba": FRESH.G[:40_000], "sensitive_features": known}
        return sure(eta=0.1).fit(FRESH.X[:40_000], FRESH.y[:40_000], **given).guarantee_

    few = fitted(1500)
    many = fitted(1500 + few.more_labels)
    assert many.plain_accuracy - many.accuracy < 0.7 * (few.plain_accuracy - few.accuracy)


def test_where_the_data_can_prove_nothing_the_model_is_constant_and_says_so():
    model = sure(eta=0.01, constrain="decisions")
    with pytest.warns(FitWarning, match="constant"):
        model.fit(X[:200], y[:200], sensitive_features=DATA.groups[:200])
    assert model.guarantee_.is_constant
    assert model.result_.status == "constant"
    assert len(set(model.predict(X))) == 1


def test_a_class_that_is_never_predicted_is_named():
    rule = paper.post_processor(LogisticRegression(), eta=1.0, confidence=0.95)
    with pytest.warns(FitWarning, match="class 2"):
        rule.fit(X, np.where(np.arange(8000) % 40, y, 2), sensitive_features=DATA.groups)


def test_labels_that_are_no_random_sample_are_noticed():
    known = np.where((y == 1) & (np.arange(8000) < 5000), DATA.groups, np.nan)
    with pytest.warns(UserWarning, match="differ from the others"):
        model = sure().fit(X, y, sensitive_proba=DATA.G, sensitive_features=known)
    assert "do not look like one" in model.guarantee_.message


def test_the_seed_decides_the_fit_and_a_path_agrees():
    first, other = (sure(random_state=seed).fit(X, y, **BOTH) for seed in (3, 4))
    _, on_path = eta_path(sure(random_state=3), X, y, etas=[0.3, 0.2], **BOTH)
    assert on_path.coef_ == pytest.approx(first.coef_, abs=1e-4)
    assert other.coef_ != pytest.approx(first.coef_, abs=1e-4)
    pd.testing.assert_frame_equal(on_path.guarantee_.ratios, first.guarantee_.ratios, atol=1e-4)
    assert not hasattr(first.set_params(confidence=None).fit(X, y, **BOTH), "guarantee_")


@pytest.mark.parametrize(
    ("model", "inputs", "given", "message"),
    [
        (sure(confidence=95), X, BOTH, "confidence"),
        (sure(), X[:50], DATA.head(50), "100 rows or more"),
        (sure(), dask.array.from_array(X), {"sensitive_proba": DATA.G}, "Dask"),
        (sure(viewpoint=LinearRegression()), X, {"sensitive_features": DATA.score}, "continuous"),
        (paper.regressor(confidence=0.95), X, BOTH, "continuous"),
        (
            paper.post_processor(LogisticRegression(), confidence=0.95),
            X,
            BOTH | {"groups": np.arange(8000) // 2},
            "independent rows",
        ),
    ],
)
def test_what_it_cannot_cover_is_refused(model, inputs, given, message):
    with pytest.raises(ValueError, match=message):
        model.fit(inputs, y[: inputs.shape[0]], **given)
