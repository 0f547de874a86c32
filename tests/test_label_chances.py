"""Labels whose chances differ: estimated, given, or planned."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate

from neutralcvx import InputError, InputWarning, NeutralPostProcessor
from neutralcvx._intervals import estimate
from neutralcvx.metrics import neutrality_scorer
from neutralcvx.studies import audit, plan_labels
from neutralcvx.viewpoints import DiscreteViewpoint, Groups, sharpened_by_inputs
from tests import definitions, paper
from tests.cli import run, run_json
from tests.synthetic import make_proxied, volunteered

DATA, FRESH = make_proxied(20_000), make_proxied(100_000, seed=1000)
X, y, G, CHANCES = DATA.X, DATA.y, DATA.G, np.array([0.04, 0.3])
KNOWN = volunteered(DATA, CHANCES)
EVEN = np.full(len(y), np.mean(~np.isnan(KNOWN)))
TRUTH = definitions.one_hot(FRESH.groups)


def selected(data):
    return 1 * (data.X @ [1.2, 1.2, 0.8] > 2)


def true_eta(model):
    if isinstance(model, NeutralPostProcessor):
        f = definitions.one_hot(model.predict(FRESH.X, sensitive_proba=FRESH.G))
        return definitions.ratios(f, TRUTH).max() - 1
    return definitions.ratios(model.predict_proba(FRESH.X), TRUTH).max() - 1


@pytest.mark.parametrize(
    ("model", "proxy"),
    [
        (paper.classifier(), G),
        (paper.classifier(viewpoint=LogisticRegression()), None),
        (paper.classifier(viewpoint=LinearDiscriminantAnalysis()), None),
        (paper.post_processor(LogisticRegression()), G),
    ],
    ids=["proxy", "no proxy", "no weights", "post-processor"],
)
def test_a_fit_corrects_for_volunteers(model, proxy):
    given = {"sensitive_proba": proxy, "sensitive_features": KNOWN}
    model.set_params(eta=0.1).fit(X, y, **given)
    assert list(model.label_proba_.values()) == pytest.approx(CHANCES, rel=0.15)
    corrected = true_eta(model)
    told = true_eta(model.fit(X, y, label_proba=CHANCES[DATA.groups], **given))
    as_if_random = true_eta(model.fit(X, y, label_proba=EVEN, **given))
    assert [corrected, told] == pytest.approx([0.1, 0.1], abs=0.035)
    assert abs(as_if_random - 0.1) > 0.04


def test_random_labels_leave_a_fit_as_it_is():
    model = paper.classifier(viewpoint=LogisticRegression()).fit(
        X, y, sensitive_features=DATA.known
    )
    plain = LogisticRegression().fit(X[::4], DATA.groups[::4])
    assert model.label_proba_ is None
    assert model.viewpoint_.coef_ == pytest.approx(plain.coef_)


def test_the_estimate_solves_the_calibration_equations():
    found = Groups.read(KNOWN, G, np.ones(len(y))).debiased(G).labelling
    by_group = np.array([G[group == KNOWN].sum(axis=0) for group in (0, 1)]).T
    assert found.chances == pytest.approx(1 / np.linalg.solve(by_group, G.sum(axis=0)), rel=0.01)


def test_the_error_of_that_estimate_is_in_the_standard_errors():
    """For decisions that follow the proxy, much of a ratio's variance comes from the chances."""
    ratios, plain, whole = [], [], []
    for seed in range(300):
        data = make_proxied(4000, seed=seed)
        groups = Groups.read(volunteered(data, [0.3, 0.1], seed), data.G, np.ones(4000))
        sample = groups.debiased(data.G).sample(1.0 * (data.G[:, :1] < 0.3))
        value, error, influence = estimate(sample.moments())
        ratios.append(value[1, 0, 1])
        plain.append(error[1, 0, 1] ** 2)
        whole.append(plain[-1] + sample.further_variance(influence)[1, 0, 1])
    assert np.mean(whole) == pytest.approx(np.var(ratios), rel=0.2)
    assert np.mean(plain) < 0.8 * np.var(ratios)


def test_an_audit_of_volunteers_covers_and_says_what_it_assumed():
    true = definitions.ratios(definitions.one_hot(selected(FRESH)), TRUTH).ravel()
    given = {"sensitive_proba": G, "sensitive_features": KNOWN}
    report = audit(selected(DATA), **given)
    assert ((report.ratios["low"] < true) & (true < report.ratios["high"])).all()
    assert any("is estimated as" in caveat for caveat in report.caveats)
    assert not any("not calibrated" in one or "differ from" in one for one in report.caveats)
    wrong = audit(selected(DATA), label_proba=EVEN, **given)
    assert ((true < wrong.ratios["low"]) | (wrong.ratios["high"] < true)).any()
    assert any("differ from the others" in caveat for caveat in wrong.caveats)


@pytest.mark.parametrize(
    ("chances", "answers"),
    [((0.3, 0.004), (1, 1)), ((0.15, 0.15), (0.95, 0.55))],
    ids=["uneven", "refusals"],
)
def test_an_audit_covers_with_very_uneven_chances_and_with_refusals(chances, answers):
    true, n_covered = definitions.ratios(definitions.one_hot(selected(FRESH)), TRUTH).ravel(), 0
    for seed in range(60):
        data = make_proxied(4000, seed=seed)
        given = {"sensitive_proba": data.G, "label_proba": np.take(chances, selected(data))}
        is_drawn = np.random.default_rng([seed, 2]).random(4000) < given["label_proba"]
        known = np.where(is_drawn, volunteered(data, answers, seed), np.nan)
        table = audit(selected(data), sensitive_features=known, **given).ratios
        n_covered += ((table["low"] < true) & (true < table["high"])).all()
    assert n_covered >= stats.binom.ppf(0.05, 60, 0.95)


def test_a_fit_finds_the_share_of_answers_on_top_of_known_chances():
    given = {"sensitive_proba": G, "sensitive_features": KNOWN, "label_proba": np.full(len(y), 0.5)}
    model = paper.classifier(eta=0.1).fit(X, y, **given)
    assert list(model.label_proba_.values()) == pytest.approx(2 * CHANCES, rel=0.15)
    assert true_eta(model) == pytest.approx(0.1, abs=0.035)


def test_a_proxy_that_is_too_weak_to_tell_is_named():
    blind = paper.classifier(viewpoint=LogisticRegression())
    with pytest.warns(InputWarning, match="too weak to tell"):
        blind.fit(X[:, 1:], y, sensitive_features=KNOWN)


@pytest.mark.parametrize("cell", [0.0, 1.5, np.nan, "high"])
def test_a_wrong_chance_is_named(cell):
    chances = pd.Series([cell] + [0.25] * 999)
    with pytest.raises(InputError) as caught:
        paper.classifier().fit(X[:1000], y[:1000], label_proba=chances, **DATA.head(1000))
    assert caught.value.parameter == "label_proba"


def test_chances_are_routed_to_the_fit_and_the_scorer():
    given = {"sensitive_proba": G, "sensitive_features": KNOWN}
    given["label_proba"] = np.where(np.isnan(KNOWN), np.nan, CHANCES[DATA.groups])
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = neutrality_scorer(kind="probabilities")
        found = cross_validate(paper.classifier(eta=0.1), X, y, cv=2, params=given, scoring=scorer)
    assert -found["test_score"].mean() == pytest.approx(0.1, abs=0.04)


class TestPlan:
    def test_the_inputs_sharpen_a_proxy_to_the_true_posterior(self):
        found = sharpened_by_inputs(X, DiscreteViewpoint.from_proba(G), np.ones(len(y)))
        expected = softmax(np.log(G) + np.outer(1.3 * X[:, 0] - 1.3**2 / 2, [0, 1]), axis=1)
        assert np.abs(found - expected).mean() < 0.01

    def test_the_forecast_is_the_spread_of_the_estimates_and_beats_a_random_sample(self):
        def ratio(seed, is_planned):
            data = make_proxied(5000, seed=seed)
            f = 1 * (data.X[:, 1] > 1)
            plan = plan_labels(f, sensitive_proba=data.G, n_labels=400, random_state=seed)
            chances = plan.label_proba if is_planned else np.full(5000, 400 / 5000)
            is_known = np.random.default_rng([seed, 2]).random(5000) < chances
            m = data.G + (is_known / chances)[:, None] * (definitions.one_hot(data.groups) - data.G)
            return definitions.ratios(definitions.one_hot(f), m)[1, 1], plan.margin, plan.n_random

        (planned, margin, n_random), (random, *_) = (
            np.array([ratio(seed, x) for seed in range(200)]).T for x in (True, False)
        )
        assert margin.mean() == pytest.approx(1.645 * planned.std(), rel=0.15)
        assert planned.std() < 0.9 * random.std()
        assert n_random.mean() > 550

    def test_it_asks_for_as_many_labels_as_the_bound_needs_and_they_go_into_a_fit(self):
        plan = plan_labels(selected(DATA), sensitive_proba=G, X=X, eta=0.2)
        assert plan.margin == pytest.approx(0.1, abs=1e-3)
        assert plan.label_proba.sum() == pytest.approx(plan.n_labels)
        assert plan.is_chosen.sum() == pytest.approx(plan.n_labels, rel=0.15)
        given = {"sensitive_features": np.where(plan.is_chosen, DATA.groups, np.nan)}
        model = paper.classifier(eta=0.2, confidence=0.95)
        model.fit(X, y, sensitive_proba=G, label_proba=plan.label_proba, **given)
        assert 0.08 < true_eta(model) <= 0.2

    def test_too_few_rows_are_told(self):
        plan = plan_labels(selected(DATA)[:200], sensitive_proba=G[:200], eta=0.05)
        assert (plan.n_labels, plan.is_chosen.all(), "add rows" in plan.message) == (
            200,
            True,
            True,
        )

    @pytest.mark.parametrize(
        "options", [{"n_labels": 10**6}, {"eta": 0}, {"y_pred": np.ones(len(y))}, {"X": X[:9]}]
    )
    def test_what_is_wrong_is_named(self, options):
        with pytest.raises(InputError) as caught:
            plan_labels(**{"y_pred": y, "sensitive_proba": G} | options)
        assert caught.value.parameter == next(iter(options))

    def test_the_command_leads_from_a_plan_to_a_guarantee(self, tmp_path):
        rows, file, out = slice(6000), tmp_path / "people.csv", tmp_path / "plan.csv"
        table = pd.DataFrame(X[rows], columns=list("uvw"))
        table.assign(y=y[rows], old=selected(DATA)[rows], p_a=G[rows, 0], p_b=G[rows, 1]).to_csv(
            file, index=False
        )
        proxy = "--sensitive-proba", "p_a,p_b"
        plan = run_json(
            "plan",
            file,
            "--prediction",
            "old",
            *proxy,
            "--inputs",
            "u,v,w",
            "--n-labels",
            900,
            "--out",
            out,
        )
        planned = pd.read_csv(out)
        assert planned["label_proba"].sum() == pytest.approx(plan["n_labels"]) == 900
        answers = pd.Series(np.take(["a", "b"], DATA.groups[rows])).where(
            planned["true_group"] == "?"
        )
        answers[answers.first_valid_index()] = "?"  # somebody does not answer
        planned.assign(true_group=answers).to_csv(out, index=False)
        labels = *proxy, "--sensitive", "true_group", "--label-proba", "label_proba"
        fit = (
            "fit",
            out,
            "--target",
            "y",
            "--ignore",
            "old",
            *labels,
            "--folds",
            0,
            "--confidence",
            0.95,
        )
        assert "is as --label-proba says" in (text := str(run_json(*fit, "--eta", 0.3)))
        assert "of its own" not in text
        assert "is as --label-proba says" in str(
            run_json("audit", out, "--prediction", "old", *labels)
        )
        refused = run(*fit, "--eta", 0.01, "--out", tmp_path / "model.json", code=1)
        assert "too few labelled rows" in " ".join(refused.output.split())
        assert not (tmp_path / "model.json").exists()
