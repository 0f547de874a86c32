"""The impact ratio, the selection rate and strata, against their definitions and SciPy."""

import pickle

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.tree import DecisionTreeClassifier

from neutralcvx import (
    FitWarning,
    InfeasibleError,
    InputWarning,
    Viewpoints,
    eta_path,
    metrics,
)
from neutralcvx.constraints import ImpactRatio, SelectionRate
from neutralcvx.datasets import load_adult, make_encoder
from neutralcvx.solvers import SCP
from neutralcvx.studies import audit
from tests import definitions, paper
from tests.blame import refuses
from tests.synthetic import make_data, make_proxied

BOUNDS = {
    "impact": {"eta": np.inf, "min_impact_ratio": 0.8},
    "rate": {"eta": np.inf, "selection_rate": 0.2},
    "budget and impact": {"eta": np.inf, "min_impact_ratio": 0.9, "selection_rate": 0.6},
    "odds": {"eta": 0.15, "conditional_on": "target"},
    "opportunity": {"eta": 0.05, "conditional_on": "positive"},
    "control": {"eta": 0.1, "control": True},
    "all": {
        "eta": 0.4,
        "min_ratio": 0.6,
        "min_impact_ratio": 0.7,
        "selection_rate": 0.3,
        "conditional_on": "target",
        "control": True,
    },
}


def case(name, n_rows=600, n_classes=2):
    """The data, the estimator's options, and the arguments of its fit."""
    data, options = make_data(n_rows, n_classes=n_classes, n_groups=3), BOUNDS[name].copy()
    data.control = 1 * (data.X[:, 1] > 0.3) if options.pop("control", False) else None
    data.weight = np.random.default_rng(0).integers(0, 3, n_rows).astype(float)
    given = {"sensitive_proba": data.G, "control_features": data.control}
    return data, options | ({"pos_label": 0} if n_classes > 2 else {}), given


def assert_met(f, data, options, leeway=1e-6):
    margins = definitions.margins(f, data.G, data.y, data.weight, data.control, **options)
    assert margins.min(initial=0) >= -1e-6
    if "selection_rate" in options:
        rate = np.average(f[:, options.get("pos_label", 1)], weights=data.weight)
        assert rate == pytest.approx(options["selection_rate"], abs=leeway)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", BOUNDS)
def test_the_objective_is_scipys_on_constraints_written_out(name, n_classes):
    data, options, given = case(name, n_classes=n_classes)
    model = paper.classifier(certify=True, **options)
    model.fit(data.X, data.y, data.weight, **given)
    n_scores = 1 if n_classes == 2 else n_classes

    def proba(flat):
        z = np.c_[data.X, np.ones(600)] @ flat.reshape(n_scores, -1).T
        return softmax(np.c_[0 * z, z] if n_classes == 2 else z, axis=1)

    def objective(flat):
        penalty = np.sum(flat.reshape(n_scores, -1)[:, :-1] ** 2) / 2
        losses = -np.log(proba(flat)[np.arange(600), data.y])
        return (penalty + data.weight @ losses) / data.weight.sum()

    def margins(flat):
        found = definitions.margins(
            proba(flat), data.G, data.y, data.weight, data.control, **options
        )
        return np.append(found, 1)

    def surplus(flat):
        mean = np.average(proba(flat)[:, options.get("pos_label", 1)], weights=data.weight)
        return mean - options["selection_rate"]

    constraints = [{"type": "ineq", "fun": margins}]
    constraints += [{"type": "eq", "fun": surplus}] * ("selection_rate" in options)
    rival = minimize(
        objective, np.zeros(5 * n_scores), method="SLSQP", constraints=constraints, tol=1e-12
    )
    assert model.result_.status == "converged"
    assert_met(model.predict_proba(data.X), data, options)
    own = definitions.logistic_objective(model, data.X, data.y, data.weight)
    assert own == pytest.approx(rival.fun, abs=1e-6)
    assert 0.9 * own < model.certificate_.lower_bound <= rival.fun + 1e-9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["slsqp", "shor"])
@pytest.mark.parametrize("name", ["budget and impact", "all"])
def test_every_solver_takes_them(name, solver):
    data, options, given = case(name)
    own, other = (
        paper.classifier(solver=s, **options).fit(data.X, data.y, data.weight, **given)
        for s in ("scp", solver)
    )
    assert_met(other.predict_proba(data.X), data, options)
    assert other.result_.objective == pytest.approx(own.result_.objective, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "other",
    [{"solver": SCP(loss="exact")}, {"coef_constraints": lambda coef, *_: [coef <= 100]}],
    ids=["exact loss", "constraints on coefficients"],
)
def test_a_step_over_all_parameters_reaches_the_same_optimum_under_a_budget(other, seed):
    data = make_data(100, seed=seed)
    default, found = (
        paper.classifier(eta=10, selection_rate=0.25, **options)
        .fit(data.X, data.y, sensitive_proba=data.G)
        .result_
        for options in ({}, other)
    )
    assert found.converged
    assert found.objective == pytest.approx(default.objective, abs=1e-7)


@pytest.mark.filterwarnings("ignore:.*(as if by lot|no row gets the classes)")
@pytest.mark.parametrize("is_rule", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", BOUNDS)
@pytest.mark.slow
def test_decisions_meet_them(name, n_classes, is_rule):
    data, options, given = case(name, 3000, n_classes)
    model = paper.classifier(constrain="decisions", **options)
    if is_rule:
        model = paper.post_processor(
            FrozenEstimator(LogisticRegression().fit(data.X, data.y)), **options
        )
    model = pickle.loads(pickle.dumps(model.fit(data.X, data.y, data.weight, **given)))
    decisions = model.predict(data.X, **given if is_rule else {})
    assert_met(np.eye(n_classes)[decisions], data, options, 2 / data.weight.sum())
    by_lot = np.bincount(decisions, minlength=n_classes) @ np.bincount(data.y) / 3000**2
    assert np.mean(decisions == data.y) > by_lot + 0.05


@pytest.mark.parametrize("name", ["odds", "opportunity", "all"])
def test_dask_gives_the_same_fit(name):
    data, options, given = case(name)
    expected = paper.classifier(**options).fit(data.X, data.y, data.weight, **given)
    X, *rest = (da.from_array(t, chunks=(170, *t.shape[1:])) for t in (data.X, data.y, data.weight))
    model = paper.classifier(**options).fit(X, *rest, **given)
    assert model.coef_ == pytest.approx(expected.coef_, abs=1e-4)
    assert model.measure_eta(data.X, data.weight, y=data.y, **given) == pytest.approx(model.eta_)


def test_a_path_starts_from_no_ceiling():
    data, options, given = case("all")
    etas = [np.inf, 0.1, 0.02]
    for model in eta_path(paper.classifier(**options), data.X, data.y, etas=etas, **given):
        alone = sklearn.clone(model).fit(data.X, data.y, **given)
        assert model.result_.objective == pytest.approx(alone.result_.objective, abs=1e-6)
        assert model.measure_eta(data.X, y=data.y, **given) == pytest.approx(model.eta_)


@pytest.mark.parametrize("eta", [1e9, 1e100])
@pytest.mark.parametrize("name", ["impact", "rate"])
@pytest.mark.parametrize("model", [paper.classifier(), paper.boosting()])
def test_a_huge_eta_leaves_only_the_other_bounds(model, name, eta):
    data, options, given = case(name)
    free, huge = (
        sklearn.clone(model).set_params(**options | {"eta": one}).fit(data.X, data.y, **given)
        for one in (np.inf, eta)
    )
    assert huge.result_.converged
    assert huge.predict_proba(data.X) == pytest.approx(free.predict_proba(data.X), abs=1e-4)


def test_no_bound_at_all_is_scikit_learn():
    data = make_data()
    model = paper.classifier(eta=np.inf).fit(data.X, data.y, sensitive_proba=data.G)
    assert model.coef_ == pytest.approx(
        LogisticRegression(tol=1e-9).fit(data.X, data.y).coef_, abs=1e-4
    )
    assert model.binding_.empty


def test_binding_names_the_stratum_and_the_other_group():
    data, _, given = case("control")
    model = paper.classifier(eta=np.inf, min_impact_ratio=0.8, selection_rate=0.4)
    given["control_features"] = np.array(["day", "night"])[data.control]
    found = model.fit(data.X, data.y, **given).binding_
    assert set(found["stratum"]) <= {"day", "night"}
    assert found[["value", "against", "ratio"]].to_numpy() == pytest.approx(
        np.tile([0, 2, 0.8], (len(found), 1)), abs=1e-5
    )
    assert len(found)


def test_a_learnt_viewpoint_sees_the_stratum():
    data, options = make_proxied(4000), {"eta": 0.1, "conditional_on": "target"}
    y, control = 1 * (data.score + 2 * data.groups > 0), 1 * (data.X[:, 2] + data.groups > 0)
    learner = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    model = paper.classifier(viewpoint=learner, **options)
    model.fit(data.X, y, sensitive_features=data.known, control_features=control)
    inputs = np.c_[data.X, np.eye(2)[control], np.eye(2)[y]]
    g = learner.fit(inputs[::4], data.groups[::4]).predict_proba(inputs)
    margins = definitions.margins(model.predict_proba(data.X), g, y, None, control, **options)
    assert margins.min() == pytest.approx(0, abs=1e-6)


@pytest.mark.filterwarnings("ignore:.*as if by lot")
@pytest.mark.parametrize("has_proxy", [False, True])
def test_the_rule_equalises_the_odds_of_hidden_groups_without_the_true_class(has_proxy):
    data, fresh = make_proxied(30_000), make_proxied(200_000, seed=1)
    options = {"eta": 0.1, "conditional_on": "target"}
    rule = paper.post_processor(
        LogisticRegression(), viewpoint=None if has_proxy else LogisticRegression(), **options
    )
    rule.fit(
        data.X, data.y, sensitive_features=data.known, sensitive_proba=data.G if has_proxy else None
    )
    plain, decisions = (
        definitions.margins(np.eye(2)[y_pred], np.eye(2)[fresh.groups], fresh.y, **options).min()
        for y_pred in (
            rule.estimator_.predict(fresh.X),
            rule.predict(fresh.X, sensitive_proba=fresh.G if has_proxy else None),
        )
    )
    assert plain < -0.5
    assert decisions > -0.1


@pytest.mark.filterwarnings("ignore:With 95% confidence")
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"eta": np.inf, "min_impact_ratio": 0.8}, "impact ratio of the probabilities is at least"),
        ({"eta": 0.2, "conditional_on": "target"}, "within each true class"),
        (
            {
                "eta": np.inf,
                "min_impact_ratio": 0.8,
                "selection_rate": 0.3,
                "constrain": "decisions",
            },
            "selection rate holds on the fitted rows",
        ),
    ],
)
@pytest.mark.slow
def test_confidence_covers_them(options, words):
    fresh, worst = make_proxied(200_000, seed=100), []
    n_draws = 3 if "constrain" in options else 20
    for seed in range(n_draws):
        data = make_proxied(12_000, seed=seed)
        model = paper.classifier(confidence=0.95, **options)
        model.fit(data.X, data.y, **data.head(12_000))
        f = (
            np.eye(2)[model.predict(fresh.X)]
            if "constrain" in options
            else model.predict_proba(fresh.X)
        )
        worst.append(definitions.margins(f, np.eye(2)[fresh.groups], fresh.y, **options).min())
        assert words in model.guarantee_.message
    assert np.count_nonzero(np.array(worst) < 0) <= stats.binom.ppf(0.98, n_draws, 0.05)
    assert np.mean(worst) < 0.13  # and the others are not constant


def test_a_budget_is_met_to_the_row():
    data = make_data(1000)
    base = FrozenEstimator(LogisticRegression().fit(data.X, data.y))
    linear = paper.classifier(constrain="decisions", selection_rate=0.123, eta=0.1)
    rule, given = (
        paper.post_processor(base, selection_rate=0.123, eta=0.1),
        {"sensitive_proba": data.G},
    )
    assert linear.fit(data.X, data.y, **given).predict(data.X).sum() == 123
    assert rule.fit(data.X, data.y, **given).predict(data.X, **given).sum() == 123


def test_a_budget_that_splits_a_tie_is_missed_by_less_than_the_tie_and_says_so():
    data = make_data(1000)
    tree = DecisionTreeClassifier(max_depth=2).fit(data.X, data.y)
    rule = paper.post_processor(FrozenEstimator(tree), selection_rate=0.33, eta=np.inf)
    with pytest.warns(FitWarning, match="selection rate"):
        rule.fit(data.X, data.y, sensitive_features=data.groups)
    ties = pd.Series(tree.apply(data.X)).groupby(data.groups).value_counts()
    assert 1 < abs(rule.predict(data.X, sensitive_features=data.groups).sum() - 330) < ties.max()


@pytest.mark.parametrize("is_rule", [False, True])
def test_bounds_that_conflict_are_named(is_rule):
    # Groups of 9 and 11 have equal rates only if nobody or everybody is selected.
    data, options = make_data(20), {"eta": 5.0, "min_impact_ratio": 1.0, "selection_rate": 0.15}
    groups = np.repeat([0, 1], [9, 11])
    model = paper.classifier(constrain="decisions", **options)
    if is_rule:
        model = paper.post_processor(
            FrozenEstimator(LogisticRegression().fit(data.X, data.y)), **options
        )
    with pytest.raises(
        InfeasibleError, match=r"min_impact_ratio=1 .*selection_rate=0\.15"
    ) as caught:
        model.fit(data.X, data.y, sensitive_features=groups)
    assert caught.value.conflict == (ImpactRatio(1), SelectionRate(0.15))
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_decisions_keep_the_sign_of_a_coefficient_in_large_units(n_classes):
    data = make_data(3000, n_classes=n_classes)
    X, last = data.X * [1e6, 1, 1, 1], n_classes - 2 + (n_classes > 2)
    groups = X[:, 0] / 1e6 + 2 * X[:, 3] + np.random.default_rng(0).normal(size=3000) > 0
    free = paper.classifier(constrain="decisions", eta=0.1)
    free.fit(X, data.y, sensitive_features=groups)
    column = np.flatnonzero(free.coef_[last, [0, 3]] < 0)[0] * 3
    signed = sklearn.clone(free).set_params(coef_constraints=lambda coef: [coef[last, column] >= 0])
    decisions = signed.fit(X, data.y, sensitive_features=groups).predict(X)
    assert signed.coef_[last, column] * X[:, column].std() > -1e-6
    assert (
        definitions.margins(
            np.eye(n_classes)[decisions], np.eye(2)[1 * groups], data.y, eta=0.1
        ).min()
        > -1e-6
    )
    assert len(set(decisions)) > 1


def test_coefficients_that_rule_out_neutral_decisions_are_named():
    data = make_data()
    model = paper.classifier(
        constrain="decisions",
        selection_rate=0.5,
        coef_constraints=lambda coef: [coef[0, 0] >= 5, cp.abs(coef[0, 1:]) <= 0.01],
    )
    with pytest.raises(InfeasibleError, match="and coef_constraints"):
        model.fit(data.X, data.y, sensitive_proba=data.G)


@pytest.mark.parametrize("name", ["impact", "odds", "opportunity", "all"])
@pytest.mark.parametrize("kind", ["decisions", "probabilities"])
def test_the_metrics_the_scorer_and_the_audit_measure_them(name, kind):
    data, options, given = case(name)
    model = LogisticRegression().fit(data.X, data.y)
    y_pred = model.predict(data.X) if kind == "decisions" else model.predict_proba(data.X)
    f = np.eye(2)[y_pred] if kind == "decisions" else y_pred
    strata = {"conditional_on": options.get("conditional_on")}
    rows = f, data.G, data.y, data.weight, data.control
    expected = {
        "eta_hat": -definitions.margins(*rows, eta=0, **strata).min(),
        "impact_ratio": definitions.margins(*rows, eta=np.inf, min_impact_ratio=0, **strata).min(),
    }
    given["sample_weight"] = data.weight
    report = audit(y_pred, y_true=data.y, kind=kind, proxy_estimator="weighted", **given, **strata)
    for metric, value in expected.items():
        scorer = metrics.neutrality_scorer(
            kind=kind, metric=metric, proxy_estimator="weighted", **strata
        )
        estimate, low, high = report.summary.set_index("measure").loc[metric][:3]
        assert getattr(metrics, metric)(
            data.y, y_pred, kind=kind, **given, **strata
        ) == pytest.approx(value)
        assert abs(scorer(model, data.X, data.y, **given)) == pytest.approx(value)
        assert low <= estimate == pytest.approx(value)
        assert estimate <= high
    table = metrics.ratio_table(data.y, y_pred, kind=kind, **given, **strata)
    assert report.ratios["ratio"].to_numpy() == pytest.approx(table.to_numpy().ravel())
    rate = metrics.selection_rate(data.y, y_pred, kind=kind, sample_weight=data.weight)
    assert report.selection_rate == pytest.approx(rate)
    assert rate == pytest.approx(np.average(f[:, 1], weights=data.weight))


def test_a_group_that_a_stratum_lacks_is_not_compared_there():
    y_pred, job, group = [1, 0, 1, 1, 1, 0, 0, 0], list("xxxxyyyy"), list("aabbaacc")
    given = {"sensitive_features": group, "control_features": job}
    assert metrics.impact_ratio(None, y_pred, **given) == 0
    assert metrics.eta_hat(None, y_pred, **given) == pytest.approx(1)
    assert metrics.ratio_table(None, y_pred, **given).loc["x", "c"].isna().all()
    cells = audit(y_pred, **given).rates[["stratum", "group"]].drop_duplicates()
    assert cells.sum(axis=1).tolist() == ["xa", "xb", "ya", "yc"]


def test_control_features_are_routed():
    data, options, given = case("control", 3000)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(
            paper.post_processor(LogisticRegression(), **options),
            data.X,
            data.y,
            params=given,
            scoring=metrics.neutrality_scorer(proxy_estimator="weighted"),
            cv=2,
            error_score="raise",
        )["test_score"]
    assert -scores.mean() == pytest.approx(0.1, abs=0.05)


DATA = make_data(n_classes=3)
AGE = {"viewpoint": Viewpoints([("age", LinearRegression(), 0)])}


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        ({"min_impact_ratio": 80, "pos_label": 1}, {}, "min_impact_ratio must be"),
        ({"selection_rate": 1.0, "pos_label": 1}, {}, "selection_rate must be"),
        ({"selection_rate": 0.3}, {}, "pos_label must say which of 0, 1, 2"),
        ({"conditional_on": "positive", "pos_label": "yes"}, {}, "pos_label must say"),
        ({"conditional_on": "y"}, {}, "conditional_on must be one of"),
        ({}, {"control_features": DATA.y[1:]}, "control_features has 399 rows"),
        ({}, {"control_features": [None, *DATA.y[1:]]}, "control_features has a missing label"),
        ({}, {"control_features": DATA.age}, "800 cells to bound"),
        (AGE | {"conditional_on": "target"}, {}, "age is continuous"),
        (AGE | {"min_impact_ratio": 0.8, "pos_label": 1}, {}, "age is continuous"),
        ({"eta": np.inf, "confidence": 0.9}, {}, "nothing to guarantee"),
    ],
)
def test_bad_input(options, given, message):
    viewpoint = (
        {"sensitive_features": DATA.age} if "viewpoint" in options else {"sensitive_proba": DATA.G}
    )
    with pytest.raises(ValueError, match=message):
        paper.classifier(**options).fit(DATA.X, DATA.y, **given, **viewpoint)


def test_a_regression_refuses_strata():
    with refuses("control_features"):
        paper.regressor().fit(DATA.X, DATA.score, sensitive_proba=DATA.G, control_features=DATA.y)


def test_a_search_that_ends_with_nearly_nobody_is_repeated():
    adult = load_adult()
    X, y = make_encoder().fit_transform(adult.data[:4000]), adult.target[:4000]
    scores = [
        paper.classifier(constrain="decisions", eta=eta, conditional_on="target")
        .fit(X, y, sensitive_features=adult.sensitive_features[:4000])
        .score(X, y)
        for eta in (0.1, 0.05)
    ]
    assert scores[0] > scores[1] - 0.005


@pytest.mark.parametrize("model", [paper.classifier(), paper.post_processor(LogisticRegression())])
def test_strata_that_give_the_group_away_are_named(model):
    data, lone = make_data(), "100% of the rows are in strata with only one group"
    given = {"sensitive_features": data.groups, "control_features": data.groups}
    with pytest.warns(UserWarning, match=lone):
        model.fit(data.X, data.y, **given)
    with pytest.warns(UserWarning, match=lone):
        metrics.eta_hat(None, data.y, **given)
    assert any(lone in caveat for caveat in audit(data.y, **given).caveats)


def test_a_stratum_of_one_row_leaves_the_audit_its_intervals():
    data = make_data()
    found = audit(data.y, sensitive_features=data.groups, control_features=np.arange(400) == 0)
    assert found.summary.notna().all(axis=None)
    assert audit(0 * data.y, sensitive_features=data.groups).selection_rate == 0


def test_a_group_that_is_new_to_its_stratum_is_named():
    data = make_data()
    job = np.where((data.groups == 0) & (np.arange(400) < 40), "rare", "common")
    rule = paper.post_processor(LogisticRegression())
    rule.fit(data.X, data.y, sensitive_features=data.groups, control_features=job)
    with pytest.warns(InputWarning, match="^2 rows"):
        rule.predict(data.X[:3], sensitive_features=[0, 1, 1], control_features=["rare"] * 3)


@pytest.mark.parametrize("is_linear", [True, False])
def test_one_heavy_row_does_not_loosen_the_budget(is_linear):
    data, weight = make_data(n_rows=2000), np.append(200, np.ones(1999))
    model = paper.post_processor(FrozenEstimator(LogisticRegression().fit(data.X, data.y)))
    model = paper.classifier(constrain="decisions") if is_linear else model
    given = {"sensitive_features": data.groups}
    model.set_params(eta=np.inf, selection_rate=0.2).fit(data.X, data.y, weight, **given)
    selected = model.predict(data.X, **{} if is_linear else given)
    assert np.average(selected, weights=weight) == pytest.approx(0.2, abs=1 / 2000)


def test_a_budget_is_never_met_by_selecting_nobody():
    data = make_data()
    rule = paper.post_processor(DecisionTreeClassifier(random_state=0), selection_rate=0.05)
    with pytest.raises(InfeasibleError, match="tied") as caught:
        rule.fit(data.X, data.y, sensitive_features=data.groups)
    assert SelectionRate(0.05) in caught.value.conflict


@pytest.mark.parametrize("constrain", ["probabilities", "decisions"])
def test_coef_constraints_that_contradict_themselves_take_the_blame(constrain):
    data = make_data()
    model = paper.classifier(
        constrain=constrain, coef_constraints=lambda coef: [coef >= 1, coef <= 0]
    )
    with pytest.raises(InfeasibleError, match=r"\. coef_constraints cannot"):
        model.fit(data.X, data.y, sensitive_features=data.groups)
