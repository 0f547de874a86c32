"""`confidence`: its limits, its coverage, what it reports and what it refuses."""

import re
import warnings
from functools import partial

import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from neutralcvx import (
    FitWarning,
    NeutralLinearRegression,
    NeutralLogisticRegression,
    NeutralPostProcessor,
    eta_path,
)
from neutralcvx._intervals import Sample, estimate, score_limits
from tests import definitions, paper
from tests.synthetic import make_proxied, volunteered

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
    sample = Sample(f, np.ones((n, 1)), np.ones(n), np.ones(n))
    ends, z = np.array([[1.0], [0.0]]), stats.norm.isf(0.05)
    rates, _ = score_limits(sample, ends, np.ones((2, 1)), z, continuity=0.5)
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


@pytest.mark.slow
@pytest.mark.parametrize("chances", [(0.25, 0.25), (0.15, 0.45)], ids=["random", "volunteered"])
def test_a_plain_fit_breaks_its_bound_on_unseen_rows_and_a_guaranteed_one_does_not(chances):
    def true_etas(confidence, n_draws):
        for seed in range(n_draws):
            data = make_proxied(4000, seed=seed)
            given = {
                "sensitive_proba": data.G,
                "sensitive_features": volunteered(data, chances, seed),
            }
            yield true_ratios(sure(confidence=confidence).fit(data.X, data.y, **given)).max() - 1

    plain, guaranteed = np.array([*true_etas(None, 20)]), np.array([*true_etas(0.95, 100)])
    assert np.count_nonzero(plain > 0.2) >= 5
    assert np.count_nonzero(guaranteed > 0.2) <= stats.binom.ppf(0.95, 100, 0.05)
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


def test_a_small_model_is_fitted_and_tested_on_every_row():
    guarantee = (model := sure().fit(X, y, **BOTH)).guarantee_
    assert (guarantee.sets_rows_aside, guarantee.n_rows, guarantee.n_labelled) == (
        False,
        8000,
        2000,
    )
    assert model.eta_ == pytest.approx(model.measure_eta(X, sensitive_proba=DATA.G))
    assert model.viewpoint_.coef_ == pytest.approx(
        sure(confidence=None).fit(X, y, **BOTH).viewpoint_.coef_
    )


def test_a_model_that_needs_no_margin_is_the_plain_one():
    guaranteed, plain = (sure(eta=1.0, confidence=x).fit(X, y, **BOTH) for x in (0.95, None))
    assert guaranteed.coef_ == pytest.approx(plain.coef_)
    assert guaranteed.guarantee_.more_labels == 0


def test_a_wide_model_has_rows_set_aside():
    wide = np.hstack([X, np.random.default_rng(0).normal(size=(8000, 40))])
    assert sure().fit(wide, y, **BOTH).guarantee_.sets_rows_aside


@pytest.mark.parametrize("step", [StandardScaler(), PolynomialFeatures()])
def test_a_pipeline_that_may_add_columns_has_rows_set_aside(step):
    rule = paper.post_processor(make_pipeline(step, LogisticRegression()), eta=0.3, confidence=0.95)
    assert rule.fit(X, y, **BOTH).guarantee_.sets_rows_aside == isinstance(step, PolynomialFeatures)


def test_a_regression_that_is_constant_anyway_does_not_blame_the_labels():
    model = NeutralLinearRegression(eta=0.02, confidence=0.95, constrain="decisions")
    with pytest.warns(FitWarning, match="So is the fit without"):
        model.fit(X[:500, :1], DATA.score[:500], sensitive_features=DATA.groups[:500])
    assert (model.guarantee_.is_class_rare, model.guarantee_.small_groups) == (False, [])


def test_nothing_is_fitted_on_the_rows_set_aside():
    seen = set()

    class Spy(DecisionTreeClassifier):
        def fit(self, X, y):
            seen.update(X[:, 0])
            return super().fit(X, y)

    model = sure(viewpoint=Spy(max_depth=4))
    guarantee = model.fit(X, y, **BOTH).guarantee_
    assert len(seen) == 1000
    assert (guarantee.n_rows, guarantee.n_labelled) == (1000 + 1200, 1000)
    assert len(model.make_problem(X, y, **BOTH).scores(model.result_.theta)) == 8000 - 2200


def test_rows_without_weight_change_nothing():
    weight = 1.0 * (np.arange(8000) < 6000)
    weighted, cut = (
        sure().fit(X, y, weight, **BOTH),
        sure().fit(X[:6000], y[:6000], **DATA.head(6000)),
    )
    assert weighted.coef_ == pytest.approx(cut.coef_, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "target", "method"),
    [
        (NeutralLinearRegression(), DATA.score, "predict"),
        (
            NeutralLinearRegression(viewpoint=DecisionTreeClassifier(max_depth=4)),
            DATA.score,
            "predict",
        ),
        (NeutralLogisticRegression(), y, "decision_function"),
    ],
    ids=["regression", "rows set aside", "classifier"],
)
def test_the_promise_holds_at_every_cut(model, target, method):
    model.set_params(eta=0.3, cuts=(0.2, 0.8), confidence=0.95).fit(X, target, **BOTH)
    scores = getattr(model, method)(FRESH.X[:40_000])
    is_above = scores[:, None] > np.quantile(scores, np.linspace(0.2, 0.8, 121))
    groups = definitions.one_hot(FRESH.groups[:40_000])
    worst = max(definitions.ratios(definitions.one_hot(one), groups).max() for one in is_above.T)
    assert worst <= 1.3
    assert model.guarantee_.accuracy > 0.6 * model.guarantee_.plain_accuracy
    assert "every cut" in model.guarantee_.message
    assert model.guarantee_.ratios.query("output == 'cuts'")["high"].max() <= 1.3


def test_groups_that_are_too_small_are_named_with_what_would_help():
    data = make_proxied(8000, seed=1)
    groups = np.select(
        [np.arange(8000) % 100 == k for k in (0, 1)], ["p", "q"], data.groups.astype(str)
    )
    model = NeutralLogisticRegression(eta=0.17, confidence=0.95)
    with pytest.warns(
        FitWarning, match="too few labelled rows of .* together would have"
    ) as caught:
        guarantee = model.fit(data.X, data.y, sensitive_features=groups).guarantee_
    assert set(guarantee.small_groups) <= {"p", "q"}
    assert guarantee.small_groups
    assert guarantee.more_rows > 0
    forecast = float(re.search(r"would have about ([\d.]+\d)", str(caught[0].message))[1])
    pooled = model.set_params(eta=1.0).fit(
        data.X, data.y, sensitive_features=np.char.replace(groups, "q", "p")
    )
    table = pooled.guarantee_.ratios.query("group == 'p' and output == 'decisions'")
    assert forecast == pytest.approx((table["high"] - table["ratio"]).max(), rel=0.3)


def test_the_message_says_what_is_promised_and_against_what():
    guarantee = sure().fit(X, y, **BOTH).guarantee_
    for words in "95%", "at most 1.2", "true groups", "8,000 rows, 2,000 of them", "more labels":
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


def test_labels_that_depend_on_the_target_are_noticed():
    known = np.where((y == 1) & (np.arange(8000) < 5000), DATA.groups, np.nan)
    with pytest.warns(UserWarning, match="differ from the others"):
        model = sure().fit(X, y, sensitive_proba=DATA.G, sensitive_features=known)
    assert not model.guarantee_.labels_look_random


def test_the_seed_decides_which_rows_are_set_aside_and_a_path_agrees():
    flexible = partial(sure, viewpoint=DecisionTreeClassifier(max_depth=4, random_state=0))
    first, other = (flexible(random_state=seed).fit(X, y, **BOTH) for seed in (3, 4))
    _, on_path = eta_path(flexible(random_state=3), X, y, etas=[0.3, 0.2], **BOTH)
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
        (paper.regressor(confidence=0.95), X, BOTH, "needs bounds at the cuts"),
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
