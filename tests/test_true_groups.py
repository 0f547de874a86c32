"""Proxies and partial labels, judged against groups that the fit has not seen."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.special import softmax
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline

from neutralcvx import (
    NeutralBoostingClassifier,
    NeutralLinearRegression,
    NeutralLogisticRegression,
    NeutralPostProcessor,
    Proxy,
    Viewpoints,
    eta_path,
)
from neutralcvx.metrics import eta_hat, neutrality_scorer
from neutralcvx.studies import audit
from neutralcvx.viewpoints import ASSUMPTIONS, Groups
from tests import definitions, paper
from tests.blame import doubts
from tests.synthetic import awkward_continuous_problem, make_proxied
from tests.test_awkward_input import refused

DATA, FRESH = make_proxied(8000), make_proxied(100_000, seed=1)
X, y, G = DATA.X, DATA.y, DATA.G
BOTH = {"sensitive_proba": G, "sensitive_features": DATA.known}


def true_eta(f):
    return definitions.ratios(f, definitions.one_hot(FRESH.groups)).max() - 1


def regression_rates(f, proxy, weight=None):
    return LinearRegression(fit_intercept=False).fit(proxy, f, weight).coef_


@pytest.mark.parametrize(
    ("options", "given"),
    [
        ({}, BOTH),
        ({"viewpoint": LogisticRegression()}, BOTH),
        ({"viewpoint": LogisticRegression()}, {"sensitive_features": DATA.known}),
        ({"proxy_estimator": "regression"}, {"sensitive_proba": G}),
        ({}, {"sensitive_proba": G}),
    ],
)
def test_each_remedy_reaches_the_true_groups_where_the_proxy_alone_does_not(options, given):
    naive = paper.classifier(eta=0.1).fit(X, y, sensitive_proba=G)
    model = NeutralLogisticRegression(eta=0.1, constrain="probabilities", **options)
    model.fit(X, y, **given)
    assert true_eta(naive.predict_proba(FRESH.X)) > 0.2
    assert true_eta(model.predict_proba(FRESH.X)) == pytest.approx(0.1, abs=0.03)
    assert model.measure_etas(X, **given).max(axis=None) == pytest.approx(0.1, abs=1e-6)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_the_regression_estimator_bounds_the_coefficients_of_least_squares():
    data, weight = make_proxied(2000, n_groups=3), np.random.default_rng(0).integers(0, 4, 2000)
    model = paper.classifier(eta=0.1, proxy_estimator="regression")
    f = model.fit(data.X, data.y, weight, sensitive_proba=data.G).predict_proba(data.X)
    ratios = regression_rates(f, data.G, weight) / np.average(f, axis=0, weights=weight)[:, None]
    assert ratios.max() == pytest.approx(1.1, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        (NeutralLogisticRegression, X),
        (NeutralLogisticRegression, da.from_array(X, chunks=(3000, 3))),
        (NeutralBoostingClassifier, X),
    ],
    ids=["linear", "dask", "boosted"],
)
def test_by_default_both_outputs_meet_both_estimates(kind, inputs):
    model = kind(eta=0.1).fit(inputs, y, sensitive_proba=G)
    tables = model.predict_proba(X), definitions.one_hot(model.predict(X))
    weighted = [definitions.ratios(f, G).max() - 1 for f in tables]
    regressed = [(regression_rates(f, G) / f.mean(axis=0)[:, None]).max() - 1 for f in tables]
    assert model.etas_.to_numpy() == pytest.approx(np.array([weighted, regressed]), abs=1e-7)
    assert model.eta_ == pytest.approx(weighted[0], abs=1e-7)
    assert max(regressed) <= 0.1 + 1e-6
    assert true_eta(definitions.one_hot(model.predict(FRESH.X))) == pytest.approx(0.1, abs=0.05)


def test_a_guarantee_on_a_proxy_alone_rests_on_either_assumption():
    model = NeutralLogisticRegression(eta=0.3, constrain="probabilities", confidence=0.9)
    message = model.fit(X, y, sensitive_proba=G).guarantee_.message
    assert list(model.guarantee_.assumptions) == ["viewpoint"]
    assert [message.count(text) for text in ASSUMPTIONS.values()] == [1, 1]


def test_the_post_processor_takes_a_proxy_alone_only_if_told_to():
    rule = NeutralPostProcessor(LogisticRegression())
    with pytest.raises(ValueError, match='proxy_estimator="weighted"'):
        rule.fit(X, y, sensitive_proba=G)
    rule.set_params(proxy_estimator="weighted").fit(X, y, sensitive_proba=G)
    decisions = definitions.one_hot(rule.predict(X, sensitive_proba=G))
    assert definitions.ratios(decisions, G).max() == pytest.approx(1.05, abs=0.01)


@pytest.mark.parametrize("seed", [9, 14, 17, 27])
def test_a_regression_takes_negative_memberships(seed):
    data, rng = awkward_continuous_problem(seed), np.random.default_rng(seed)
    signal = rng.normal(size=(len(data.y), 2)) + 1.2 * definitions.one_hot(data.groups)
    proxy = softmax(1.2 * signal, axis=1)
    model = paper.regressor(eta=data.eta, proxy_estimator="regression")
    model.fit(data.X, data.score, sensitive_proba=proxy)
    f = definitions.gaussian(model.predict(data.X), model.target_noise_)
    ratios = regression_rates(f, proxy) / f.mean(axis=0)[:, None]
    assert model.result_.converged
    assert ratios.max() - 1 == pytest.approx(model.eta_, abs=1e-6)
    assert model.eta_ <= data.eta + 1e-6


def test_labels_correct_a_regression_and_both_kinds_of_decision():
    regression = NeutralLinearRegression(eta=0.2).fit(
        X[:3000], DATA.score[:3000], **DATA.head(3000)
    )
    f = definitions.gaussian(regression.predict(FRESH.X), regression.target_noise_, at=[-1, 0, 1])
    assert true_eta(f) < 0.2
    linear = paper.classifier(eta=0.1, constrain="decisions").fit(X, y, **BOTH)
    rule = NeutralPostProcessor(LogisticRegression(), eta=0.1).fit(X, y, **BOTH)
    for decisions in linear.predict(FRESH.X), rule.predict(FRESH.X, sensitive_proba=FRESH.G):
        assert true_eta(definitions.one_hot(decisions)) == pytest.approx(0.1, abs=0.05)
    with refused("sensitive_proba"):
        rule.predict(X)


@pytest.mark.parametrize("blank", [None, np.nan, "", " ", pd.NA])
def test_every_form_of_the_same_data_gives_the_same_model(blank):
    known = [blank if np.isnan(code) else ["Female", "Male"][int(code)] for code in DATA.known]
    proxy = pd.DataFrame({"p_male": G[:, 1], "p_female": G[:, 0]})
    expected = paper.classifier().fit(X, y, **BOTH).coef_
    for inputs in pd.DataFrame(X, columns=list("abc")), sparse.csr_array(X):
        model = paper.classifier()
        model.fit(inputs, y, sensitive_proba=proxy, sensitive_features=known)
        assert model.coef_ == pytest.approx(expected, abs=1e-4)


def test_a_path_gives_the_same_models_as_separate_fits():
    for model in eta_path(paper.classifier(), X, y, etas=[0.2, 0.05], **BOTH):
        alone = paper.classifier(eta=model.eta).fit(X, y, **BOTH)
        assert model.coef_ == pytest.approx(alone.coef_, abs=1e-4)


def test_a_proxy_stands_beside_an_observed_viewpoint():
    observed = X[:, 2] > 0
    several = Viewpoints([("hidden", Proxy(), None), ("observed", None, 0)])
    model = paper.classifier(eta=0.05, viewpoint=several)
    f = model.fit(X, y, sensitive_proba=G, sensitive_features=observed).predict_proba(X)
    for g in G, definitions.one_hot(observed):
        assert definitions.ratios(f, g).max() == pytest.approx(1.05, abs=1e-6)


def test_a_group_without_labels_is_still_bounded():
    data = make_proxied(4000, n_groups=3)
    known = np.where(data.known == 2, np.nan, data.known)
    with doubts("sensitive_features"):
        model = paper.classifier().fit(
            data.X, data.y, sensitive_proba=data.G, sensitive_features=known
        )
    g = model.viewpoint_.predict_proba(np.hstack([data.X, np.log(data.G)]))
    assert definitions.ratios(model.predict_proba(data.X), g)[:, 2].max() <= 1.05 + 1e-5


def test_labels_that_the_proxy_does_not_predict_get_a_warning():
    with doubts("sensitive_proba"):
        paper.classifier().fit(X, y, **BOTH | {"sensitive_proba": G[:, ::-1]})


def test_a_proxy_that_was_overwritten_by_the_labels_is_not_trusted():
    overwritten = np.where(np.isnan(DATA.known)[:, None], G, definitions.one_hot(DATA.groups))
    given, y_pred = BOTH | {"sensitive_proba": overwritten}, X[:, 0] > 0.5
    with refused("sensitive_proba"):
        paper.classifier().fit(X, y, **given)
    report, truth = audit(y_pred, **given), eta_hat(None, y_pred, sensitive_features=DATA.groups)
    assert report.summary["low"][0] < truth < report.summary["high"][0]
    assert "equal the labels" in report.caveats[0]
    leaking = BOTH | {"sensitive_proba": 0.8 * overwritten + 0.2 * G}
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        model = paper.classifier(confidence=0.95).fit(X, y, **leaking)
    assert caught[0].message.parameter == "sensitive_features"
    assert not model.guarantee_.labels_look_random


def test_a_column_of_zeros_is_no_group():
    with doubts("sensitive_proba"):
        model = paper.classifier().fit(X, y, **BOTH | {"sensitive_proba": np.c_[G, 0 * y]})
    assert model.coef_ == pytest.approx(paper.classifier().fit(X, y, **BOTH).coef_, abs=0.02)


@pytest.mark.parametrize("as_array", [False, True])
def test_the_groups_are_learnt_from_any_table_that_the_classifier_takes(as_array):
    frame = pd.DataFrame(X).assign(
        count=pd.array([1, None] * 4000, "Int64"), town=["a", None] * 4000, ratio=np.inf
    )
    table = frame.to_numpy() if as_array else frame.rename(columns=str)
    numbers = make_column_transformer(("passthrough", [0, 1, 2]))
    rule = NeutralPostProcessor(make_pipeline(numbers, LogisticRegression())).fit(table, y, **BOTH)
    decisions = rule.predict(table, sensitive_proba=G)
    assert eta_hat(y, decisions, sensitive_features=DATA.groups) < 0.12


def test_measure_eta_does_not_ignore_labels():
    with pytest.raises(ValueError, match="the fit had only one"):
        paper.classifier().fit(X, y, sensitive_proba=G).measure_eta(X, **BOTH)


@pytest.mark.parametrize(
    ("options", "given", "parameter", "rows"),
    [
        ({"proxy_estimator": "ols"}, {"sensitive_proba": G}, "proxy_estimator", []),
        (
            {"proxy_estimator": "regression"},
            {"sensitive_proba": 0 * G + 0.5},
            "sensitive_proba",
            [],
        ),
        ({}, {"sensitive_proba": 0 * G + 0.5}, "sensitive_proba", []),
        ({}, BOTH | {"sensitive_features": [None] * 8000}, "sensitive_features", []),
        (
            {},
            BOTH | {"sensitive_features": np.arange(8000) % 3},
            "sensitive_features",
            range(2, 8000, 3),
        ),
        (
            {},
            {"sensitive_features": DATA.known},
            "sensitive_features",
            np.flatnonzero(np.isnan(DATA.known)),
        ),
        ({"viewpoint": Viewpoints([("a", Proxy(), None)])}, {}, "sensitive_proba", []),
    ],
)
def test_bad_input(options, given, parameter, rows):
    with refused(parameter, rows):
        NeutralLogisticRegression(**options).fit(X, y, **given)


def test_debiased_memberships_are_right_on_average_for_any_guess():
    truth, guess, folds = DATA.groups[:40], G[40:80], np.arange(40) % 4
    each = [
        Groups.read(
            np.where(folds == k, truth, np.nan), G[:40], np.ones(40), label_proba=np.full(40, 0.25)
        )
        for k in range(4)
    ]
    mean = np.mean([one.debiased(guess).proba for one in each], axis=0)
    assert mean == pytest.approx(definitions.one_hot(truth))


@pytest.mark.parametrize("kind", ["decisions", "probabilities"])
def test_the_scorer_estimates_the_true_groups(kind):
    model = LogisticRegression().fit(X, y)
    y_pred = model.predict(X) if kind == "decisions" else model.predict_proba(X)
    f = definitions.one_hot(y_pred) if kind == "decisions" else y_pred
    is_known = ~np.isnan(DATA.known)

    def measured(estimator="weighted", **given):
        return -neutrality_scorer(kind=kind, proxy_estimator=estimator)(model, X, y, **given)

    truth = eta_hat(y, y_pred, kind=kind, sensitive_features=DATA.groups)
    regressed = (regression_rates(f, G) / f.mean(axis=0)[:, None]).max() - 1
    labelled = definitions.ratios(f[is_known], definitions.one_hot(DATA.groups[is_known]))
    assert measured(**BOTH) == pytest.approx(truth, abs=0.04)
    assert measured(**BOTH) == pytest.approx(
        audit(y_pred, kind=kind, **BOTH).summary["estimate"][0]
    )
    assert measured(sensitive_features=DATA.known) == pytest.approx(labelled.max() - 1)
    assert measured(sensitive_proba=G) == pytest.approx(definitions.ratios(f, G).max() - 1)
    assert measured("regression", sensitive_proba=G) == pytest.approx(regressed)
    assert -neutrality_scorer(kind=kind)(model, X, y, sensitive_proba=G) == pytest.approx(regressed)


def test_partial_labels_are_routed_through_cross_validation():
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(
            NeutralPostProcessor(LogisticRegression(), eta=0.1),
            X,
            y,
            params=BOTH,
            scoring=neutrality_scorer(),
            cv=KFold(2),
            error_score="raise",
        )["test_score"]
    assert -scores.mean() == pytest.approx(0.1, abs=0.06)
