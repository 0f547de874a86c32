from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import normalized_mutual_info_score

from neutralcvx import InputError
from neutralcvx.solvers import SCP, Shor
from neutralcvx.studies import Method, compare_classifiers, make_folds
from tests import paper
from tests.synthetic import make_data

DATA = make_data(n_rows=600)
FOLDS = make_folds(DATA.X, DATA.y, sensitive_features=DATA.groups, n_splits=3)


class Spy(BaseEstimator):
    calls: ClassVar = []

    def fit(self, X, y, **viewpoint):
        self.calls.append((X, viewpoint))

    def predict(self, X, sensitive_features=None):
        return np.zeros(len(X), dtype=int) if sensitive_features is None else sensitive_features


def test_folds_partition_the_rows_and_learn_from_training_rows_only():
    held_out = np.concatenate([test.table.index for _, test in FOLDS])
    np.testing.assert_array_equal(np.sort(held_out), np.arange(600))
    for train, test in FOLDS:
        seen, unseen = DATA.X[train.table.index], DATA.X[test.table.index]
        assert len(seen) + len(unseen) == 600
        np.testing.assert_allclose(test.X, (unseen - seen.mean(axis=0)) / seen.std(axis=0))
        g = LogisticRegression(tol=1e-10).fit(train.X, DATA.groups[train.table.index])
        np.testing.assert_allclose(test.group_proba, g.predict_proba(test.X), atol=1e-6)


@pytest.mark.parametrize(
    ("case", "viewpoint", "extra_input", "keyword", "guarantee"),
    [
        (1, "labels", "groups", "sensitive_features", "groups"),
        (1, "model", "groups", "sensitive_proba", "group_proba"),
        (2, "labels", "imputed", "sensitive_features", "imputed"),
        (2, "model", None, "sensitive_proba", "group_proba"),
    ],
)
def test_methods_are_given_what_table_3_says(case, viewpoint, extra_input, keyword, guarantee):
    method = Method(Spy(), viewpoint=viewpoint, as_input=True)
    compare_classifiers(FOLDS[:1], {"spy": method}, case=case)
    (X, given), train = Spy.calls.pop(), FOLDS[0][0]
    extra = [np.eye(2)[getattr(train, extra_input)]] if extra_input else []
    np.testing.assert_array_equal(X, np.hstack([train.X, *extra]))
    assert list(given) == [keyword]
    np.testing.assert_array_equal(given[keyword], getattr(train, guarantee))


def test_case_2_predicts_from_imputed_labels_and_is_scored_against_both():
    pooled = compare_classifiers(FOLDS, {"echo": Method(Spy())}, case=2).iloc[-1]
    imputed, true = np.hstack([[test.imputed, test.groups] for _, test in FOLDS])
    assert pooled["npi_imputed"] == pytest.approx(1)
    expected = normalized_mutual_info_score(imputed, true, average_method="geometric")
    assert pooled["npi"] == pytest.approx(expected)


def test_scores_equal_a_loop_written_by_hand():
    method = Method(RidgeClassifier(), viewpoint="none", parameter="alpha", values=[1, 300])
    table = compare_classifiers(FOLDS, {"ridge": method}, case=1).set_index(["value", "fold"])
    for alpha in method.values:
        parts = {}
        for number, (train, test) in enumerate(FOLDS, start=1):
            decisions = RidgeClassifier(alpha=alpha).fit(train.X, train.y).predict(test.X)
            parts[str(number)] = np.array([decisions, test.y, test.groups])
        for fold, (decisions, y, groups) in (
            parts | {"pooled": np.hstack([*parts.values()])}
        ).items():
            joint = pd.crosstab(decisions, groups, normalize=True).to_numpy()
            ratios = joint / np.outer(joint.sum(axis=1), joint.sum(axis=0))
            assert table.loc[(alpha, fold), "eta_hat"] == pytest.approx(ratios.max() - 1)
            assert table.loc[(alpha, fold), "accuracy"] == pytest.approx(np.mean(decisions == y))


def ours(solver, etas):
    model = paper.classifier(solver=solver)
    method = Method(model, viewpoint="model", parameter="eta", values=etas)
    return compare_classifiers(FOLDS[:1], {"VN": method}, case=2).query("fold != 'pooled'")


def test_warm_and_cold_sweeps_reach_the_same_optima():
    etas = [0.02, 5.0, 0.05, 3.0]
    warm, cold = ours(SCP(), etas), ours(Shor(), etas)
    np.testing.assert_allclose(cold["objective"], warm["objective"], atol=1e-6)
    np.testing.assert_allclose(cold["achieved_eta"].iloc[[0, 2]], [0.02, 0.05], atol=1e-5)
    assert not cold["repaired"].any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_repaired_run_is_flagged():
    run = ours(Shor(max_iter=1), [0.0]).iloc[0]
    assert (run["status"], run["repaired"]) == ("iteration_limit", True)


def test_mistakes_are_named():
    with pytest.raises(InputError) as caught:
        compare_classifiers(FOLDS, {}, case=3)
    assert caught.value.parameter == "case"
    with pytest.raises(InputError) as caught:
        compare_classifiers(FOLDS, {"bare": RidgeClassifier()}, case=1)
    assert caught.value.parameter == "methods"
    with pytest.raises(InputError) as caught:
        Method(RidgeClassifier(), parameter="alpha")
    assert caught.value.parameter == "values"
    with pytest.raises(InputError) as caught:
        make_folds(DATA.X, DATA.y, sensitive_features=np.arange(600) < 2)
    assert caught.value.parameter == "sensitive_features"
