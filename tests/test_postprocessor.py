import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from neutralcvx import FitWarning, Viewpoints
from neutralcvx.constraints import Constraints, Floor, build_indicators
from neutralcvx.datasets import load_adult, make_encoder
from neutralcvx.decisions._program import solve_program
from neutralcvx.decisions._task import DecisionTask
from neutralcvx.metrics import neutrality_scorer
from neutralcvx.viewpoints import DiscreteViewpoint
from tests import definitions, paper
from tests.blame import refuses
from tests.synthetic import make_data


def frozen(X, y):
    return FrozenEstimator(LogisticRegression().fit(X, y))


def ratios(decisions, g, weight=None):
    return definitions.ratios(definitions.one_hot(decisions), g, weight)


def whole_program(f, g, weight, eta, floor):
    """The optimum with one variable for each row and class."""
    (n_rows, n_classes), weight = f.shape, weight / weight.sum()
    relative = (g / (weight @ g)).T
    loads = np.vstack([relative - 1 - eta, floor - relative]) * weight
    return -optimize.linprog(
        -(f.T * weight).ravel(),
        A_ub=sparse.block_diag([sparse.coo_array(loads)] * n_classes),
        b_ub=np.zeros(n_classes * len(loads)),
        A_eq=sparse.hstack([sparse.eye_array(n_rows)] * n_classes),
        b_eq=np.ones(n_rows),
    ).fun


@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (2, 5), (4, 3)])
@pytest.mark.parametrize("is_observed", [False, True])
@pytest.mark.parametrize("floor", [0.0, 0.97])
def test_rule_is_neutral_and_near_the_optimum(n_classes, n_groups, is_observed, floor):
    data = make_data(n_rows=1500, n_features=8, n_classes=n_classes, n_groups=n_groups)
    g = definitions.one_hot(data.groups) if is_observed else data.G
    weight, base = np.random.default_rng(0).uniform(0.5, 2, 1500), frozen(data.X, data.y)
    model = paper.post_processor(base, eta=0.1, min_ratio=floor)
    decisions = model.fit(data.X, data.y, weight, sensitive_proba=g).predict(
        data.X, sensitive_proba=g
    )
    table, f = ratios(decisions, g, weight), base.predict_proba(data.X)
    assert floor - 1e-6 <= table.min() <= table.max() <= 1.1 + 1e-6
    assert model.eta_ == pytest.approx(table.max() - 1)

    optimum, share = whole_program(f, g, weight, 0.1, floor), weight / weight.sum()
    assert share @ f[np.arange(1500), decisions] >= optimum - 0.003
    indicators, stored = build_indicators([DiscreteViewpoint.from_proba(g)], share)
    constraints = Constraints(indicators, model.classes_, share @ f, 0.1, (Floor(floor),))
    task = DecisionTask(f.T, constraints, stored, share)
    assert solve_program(task)[1] == pytest.approx(optimum, abs=2e-6)


@pytest.mark.parametrize("names", [[0, 1], ["f", "m"], [0.5, 1.5]])
def test_rule_is_set_out_of_fold(names):
    data, folds = make_data(n_rows=600), KFold(3)
    model = paper.post_processor(LogisticRegression(), viewpoint=LogisticRegression(), cv=folds)
    model.fit(data.X, data.y, sensitive_features=np.array(names)[data.groups])
    f, g = (
        cross_val_predict(LogisticRegression(), data.X, target, cv=folds, method="predict_proba")
        for target in (data.y, data.groups)
    )
    decisions = (f - g @ model.costs_.to_numpy().T).argmax(axis=1)
    assert model.eta_ == pytest.approx(ratios(decisions, g).max() - 1)
    assert 0.045 <= model.eta_ <= 0.05 + 1e-6


@pytest.mark.parametrize("overfitted", ["estimator", "viewpoint"])
def test_an_overfitted_model_does_not_fool_it(overfitted):
    data, forest = make_data(n_rows=12_000), ExtraTreesClassifier(30, random_state=0)
    models = {"estimator": LogisticRegression(), "viewpoint": LogisticRegression()}
    model = paper.post_processor(**models | {overfitted: forest}, cv=3)
    model.fit(data.X[:2000], data.y[:2000], sensitive_features=data.groups[:2000])
    unseen = data.X[2000:]
    g = model.viewpoint_.predict_proba(unseen)
    assert ratios(model.estimator_.predict(unseen), g).max() > 1.2
    assert ratios(model.predict(unseen), g).max() == pytest.approx(1.05, abs=0.025)


def test_boosting_on_a_raw_table():
    adult = load_adult()
    X, y, sex = adult.data, adult.target.map({0: "low", 1: "high"}), adult.sensitive_features
    base = HistGradientBoostingClassifier(max_iter=30).fit(X[:8000], y[:8000])
    g = make_pipeline(make_encoder(), LogisticRegression(solver="newton-cholesky"))
    model = paper.post_processor(FrozenEstimator(base), viewpoint=g, eta=0.02, cv=2)
    model.fit(X[8000:], y[8000:], sensitive_features=sex[8000:])
    decisions = pickle.loads(pickle.dumps(model)).predict(X[8000:])
    assert ratios(decisions, definitions.one_hot(sex[8000:])).max() < 1.06
    assert np.mean(decisions == y[8000:]) > 0.83
    assert model.costs_.columns.tolist() == [("viewpoint", "Female"), ("viewpoint", "Male")]
    assert model.feature_names_in_.tolist() == X.columns.tolist()


def test_several_viewpoints_and_intersections():
    data = make_data(n_rows=2000)
    table = pd.DataFrame({"group": data.groups, "old": data.age > 40, "side": data.X[:, 1] > 0})
    g = frozen(data.X, data.groups)
    both = Viewpoints([("modelled", g, None), ("cell", None, ["old", "side"])])
    model = paper.post_processor(frozen(data.X, data.y), viewpoint=both)
    model.fit(data.X, data.y, sensitive_features=table)
    decisions = model.predict(data.X, sensitive_features=table)
    cells = definitions.one_hot(2 * table["old"] + table["side"])
    assert 1.045 <= ratios(decisions, np.c_[g.predict_proba(data.X), cells]).max() <= 1.05 + 1e-6
    one_by_one = [model.predict(data.X[[i]], sensitive_features=table.iloc[[i]]) for i in range(20)]
    assert np.array_equal(np.concatenate(one_by_one), decisions[:20])


def test_groups_are_matched_by_name():
    data = make_data()
    G = pd.DataFrame(data.G, columns=["f", "m"])
    model = paper.post_processor(LogisticRegression()).fit(data.X, data.y, sensitive_proba=G)
    expected = model.predict(data.X, sensitive_proba=G)
    assert np.array_equal(model.predict(data.X, sensitive_proba=G[["m", "f"]]), expected)
    assert np.array_equal(model.predict(data.X, sensitive_proba=data.G), expected)
    with refuses("sensitive_features", "groups"):
        model.predict(data.X, sensitive_features=["x"] * 400)
    with refuses("sensitive_features"):
        model.predict(data.X)


def test_an_empty_group_is_left_out_of_predicting_too():
    data = make_data()
    G = np.c_[np.zeros(400), data.G]
    with pytest.warns(UserWarning, match="left out"):
        model = paper.post_processor(frozen(data.X, data.y)).fit(data.X, data.y, sensitive_proba=G)
    assert 1.045 <= ratios(model.predict(data.X, sensitive_proba=G), data.G).max() <= 1.05 + 1e-6


def test_loose_bound_changes_nothing():
    data = make_data(n_classes=3)
    model = paper.post_processor(LogisticRegression(), viewpoint=LogisticRegression(), eta=10)
    model.fit(data.X, data.y, sensitive_features=data.groups)
    assert np.array_equal(model.predict(data.X), model.estimator_.predict(data.X))


def test_tied_rows_are_never_split():
    data = make_data()
    stump = FrozenEstimator(DecisionTreeClassifier(max_depth=1).fit(data.X, data.y))
    with pytest.warns(FitWarning, match="same class"):
        model = paper.post_processor(stump).fit(data.X, data.y, sensitive_features=data.groups)
    assert len(set(model.predict(data.X, sensitive_features=data.groups))) == 1


def test_routing_equals_a_loop_over_folds():
    data, model = make_data(n_rows=900), paper.post_processor(LogisticRegression(), cv=2)
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            model, data.X, data.y, cv=KFold(2), params={"sensitive_proba": data.G}
        )
    for score, (train, test) in zip(scores, KFold(2).split(data.X), strict=True):
        model.fit(data.X[train], data.y[train], sensitive_proba=data.G[train])
        decisions = model.predict(data.X[test], sensitive_proba=data.G[test])
        assert score == np.mean(decisions == data.y[test])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": LinearSVC()}, "predict_proba"),
        ({"estimator": frozen([[0] * 4, [1] * 4], ["no", "yes"])}, "frozen estimator's classes"),
        ({"viewpoint": LinearRegression()}, "needs groups"),
        ({"cv": ShuffleSplit(2)}, "exactly once"),
        ({"cv": GroupKFold(2)}, "'groups' parameter"),
        ({"eta": -1}, "eta must be"),
        ({"min_ratio": 80}, "min_ratio must be"),
    ],
)
def test_bad_options(options, message):
    data, model = make_data(), paper.post_processor(**{"estimator": LogisticRegression()} | options)
    with pytest.raises(ValueError, match=message):
        model.fit(data.X, data.y, sensitive_features=data.groups)


def test_folds_can_keep_groups_of_rows_together():
    data, people = make_data(), np.arange(400) // 8
    splits = list(GroupKFold(3).split(data.X, data.y, people))
    by_splitter, by_hand = (
        paper.post_processor(LogisticRegression(), cv=cv).fit(
            data.X, data.y, sensitive_proba=data.G, groups=people
        )
        for cv in (GroupKFold(3), splits)
    )
    assert by_splitter.costs_.equals(by_hand.costs_)
    rule, given = paper.post_processor(LogisticRegression()), {"sensitive_proba": data.G}
    with pytest.warns(UserWarning, match="groups parameter is ignored"):
        rule.fit(data.X, data.y, groups=people, **given)
    with config_context(enable_metadata_routing=True):
        rule.set_params(cv=GroupKFold(3))
        params = given | {"groups": people}
        cross_val_score(rule, data.X, data.y, cv=2, params=params, error_score="raise")


@pytest.mark.parametrize("is_in_pipeline", [False, True])
def test_the_scorer_hands_the_viewpoint_to_the_rule(is_in_pipeline):
    data, rule = make_data(n_rows=900), paper.post_processor(LogisticRegression(), cv=2)
    model = make_pipeline(StandardScaler(), rule) if is_in_pipeline else rule
    people = np.arange(900) // 9
    with config_context(enable_metadata_routing=True):
        scoring = {"eta": pickle.loads(pickle.dumps(neutrality_scorer(proxy_estimator="weighted")))}
        search = GridSearchCV(model, {}, scoring=scoring, refit=False, cv=GroupKFold(2))
        search.fit(data.X, data.y, sensitive_proba=data.G, groups=people)
        train, test = next(GroupKFold(2).split(data.X, data.y, people))
        model.fit(data.X[train], data.y[train], sensitive_proba=data.G[train])
        decisions = model.predict(data.X[test], sensitive_proba=data.G[test])
    expected = 1 - ratios(decisions, data.G[test]).max()
    assert search.cv_results_["split0_test_eta"] == pytest.approx([expected])
    if not is_in_pipeline:
        rows, given = (data.X[test], data.y[test]), {"sensitive_proba": data.G[test]}
        assert neutrality_scorer(proxy_estimator="weighted")(
            FrozenEstimator(rule), *rows, **given
        ) == pytest.approx(expected)


def test_too_many_ratios_are_refused():
    data = make_data()
    with refuses(None, "300"):
        paper.post_processor(LogisticRegression()).fit(
            data.X, data.y, sensitive_features=[f"g{row % 200}" for row in range(400)]
        )


class AnyWidth(ClassifierMixin, BaseEstimator):
    """A viewpoint model that reads the first column of anything."""

    def fit(self, X=None, y=None):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        dense = X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)
        return expit(dense[:, :1] * [-1, 1])


@pytest.mark.filterwarnings("ignore::UserWarning")  # the checks' data sets are tiny
@parametrize_with_checks(
    [
        paper.post_processor(
            LogisticRegression(), viewpoint=FrozenEstimator(AnyWidth().fit()), eta=0.5
        )
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def many_groups(n_rows, n_groups):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5))
    y = 1 * (X[:, 0] + X[:, 1] + rng.logistic(size=n_rows) > 0)
    groups = (X[:, 0] + rng.normal(size=n_rows)).argsort().argsort() * n_groups // n_rows
    base = LogisticRegression().fit(X, y)
    z = pd.Series(base.decision_function(X))
    by_medians = np.mean((z > z.groupby(groups).transform("median")) == y)
    return X, y, groups, FrozenEstimator(base), by_medians


@pytest.mark.parametrize(
    ("n_groups", "options"),
    [
        (30, {}),
        (60, {}),
        (150, {}),
        (30, {"eta": np.inf, "min_impact_ratio": 0.9, "selection_rate": 0.5}),
    ],
)
def test_many_groups_do_as_well_as_their_medians(n_groups, options):
    X, y, groups, base, by_medians = many_groups(6000, n_groups)
    given = {"sensitive_features": groups.astype(str)}
    decisions = paper.post_processor(base, **options).fit(X, y, **given).predict(X, **given)
    margins = definitions.margins(np.eye(2)[decisions], np.eye(n_groups)[groups], y, **options)
    assert margins.min() >= -1e-6
    assert np.mean(decisions == y) > by_medians - 0.005


def test_so_does_one_linear_model_that_sees_the_groups():
    X, y, groups, _, by_medians = many_groups(5000, 30)
    X = np.c_[X, np.eye(30)[groups]]
    model = paper.classifier(constrain="decisions").fit(X, y, sensitive_features=groups)
    assert model.score(X, y) > by_medians - 0.005


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: FixedThresholdClassifier(model, threshold=0.8),
        lambda model: FixedThresholdClassifier(model, threshold=0.2, pos_label=0),
        lambda model: make_pipeline(FixedThresholdClassifier(model, threshold=0.8)),
        lambda model: TunedThresholdClassifierCV(model, thresholds=[0.8, 0.99]),
    ],
)
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_wrapped_models_threshold_is_honoured(wrap, is_frozen):
    data = make_data(2000)
    model, given = wrap(LogisticRegression()).fit(data.X, data.y), {"sensitive_proba": data.G}
    rule = paper.post_processor(FrozenEstimator(model) if is_frozen else model, eta=np.inf)
    assert rule.fit(data.X, data.y, **given).threshold_ == pytest.approx(0.8)
    assert np.array_equal(rule.predict(data.X, **given), model.predict(data.X))
    rule.set_params(threshold=0.3).fit(data.X, data.y, **given)
    assert np.array_equal(rule.predict(data.X, **given), model.predict_proba(data.X)[:, 1] > 0.3)


@pytest.mark.parametrize(
    ("model", "threshold"),
    [
        (SelfTrainingClassifier(DecisionTreeClassifier(), threshold=0.75), 0.5),
        (FixedThresholdClassifier(DecisionTreeClassifier(), threshold=0.8, pos_label=0), 0.2),
    ],
)
@pytest.mark.filterwarnings("ignore:y contains no unlabeled")
def test_probabilities_of_only_0_and_1_suggest_no_false_threshold(model, threshold):
    data = make_data()
    rule = paper.post_processor(model, eta=10).fit(data.X, data.y, sensitive_proba=data.G)
    assert rule.threshold_ == pytest.approx(threshold)


def test_a_threshold_on_another_scale_is_refused():
    data = make_data()
    model = FixedThresholdClassifier(
        LogisticRegression(), threshold=0.9, response_method="decision_function"
    )
    with refuses("estimator", "threshold"):
        paper.post_processor(model).fit(data.X, data.y, sensitive_proba=data.G)


def test_the_score_ranks_each_group_as_the_model_does_and_is_cut_at_zero():
    data = make_data(2000)
    rule, given = paper.post_processor(LogisticRegression()), {"sensitive_features": data.groups}
    score = rule.fit(data.X, data.y, **given).decision_function(data.X, **given)
    own = rule.estimator_.decision_function(data.X)
    assert np.array_equal(score > 0, rule.predict(data.X, **given))
    for rows in data.groups == 0, data.groups == 1:
        assert np.array_equal(score[rows].argsort(), own[rows].argsort())


def test_a_regressor_selects_the_best_of_each_group():
    data, groups = make_data(2000), np.repeat([0, 1], 1000)
    X = data.X + np.outer(groups, [1, 0, 0, 0])
    y, given = 1e5 * (data.score + groups), {"sensitive_features": groups}
    model = LinearRegression().fit(X, y)
    rule = paper.post_processor(FrozenEstimator(model), eta=0, selection_rate=0.3).fit(
        X, y, **given
    )
    best = pd.Series(-model.predict(X)).groupby(groups).rank() <= 300
    assert np.array_equal(rule.predict(X, **given), best)
    assert rule.score(X, y, **given) == pytest.approx(y[best].mean())
    sure = paper.post_processor(LinearRegression(), eta=0.3, selection_rate=0.3, confidence=0.9)
    assert sure.fit(X, y, **given).predict(X, **given).mean() == pytest.approx(0.3, abs=0.03)
    with refuses("estimator", "selection_rate"):
        paper.post_processor(model).fit(X, y, **given)


def test_odds_that_no_cut_offs_can_equalise_are_met_by_lot_with_a_warning():
    rng, groups = np.random.default_rng(0), np.arange(8000) % 2
    y = rng.integers(2, size=8000)
    strength = np.where(groups, 3.0, 1.0)
    X = np.c_[strength * (strength * (y - 0.5) + rng.normal(size=8000))]
    base, given = FrozenEstimator(LogisticRegression().fit(X, y)), {"sensitive_features": groups}
    rule = paper.post_processor(base, conditional_on="target")
    with pytest.warns(FitWarning, match="by lot"):
        decisions = rule.fit(X, y, **given).predict(X, **given)
    f, g = np.eye(2)[decisions], np.eye(2)[groups]
    assert definitions.margins(f, g, y, conditional_on="target").min() >= -1e-6
    assert np.mean(decisions == y) > base.score(X[::2], y[::2]) - 0.01
    assert rule.predict(X[5:6], sensitive_features=groups[5:6]) == decisions[5]


def test_a_stratum_that_fit_did_not_see_is_refused():
    data = make_data(2000)
    given = {"sensitive_proba": data.G, "control_features": data.X[:, 1] > 0}
    rule = paper.post_processor(LogisticRegression()).fit(data.X, data.y, **given)
    with refuses("control_features"):
        rule.predict(data.X, **given | {"control_features": ["new"] * 2000})
    with pytest.raises(ValueError, match="needs them"):
        rule.predict(data.X, sensitive_proba=data.G)
