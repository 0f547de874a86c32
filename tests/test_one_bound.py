"""Every classifier takes every `Bound`, built in or the user's own, and solves it in one way."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression

from neutralcvx import (
    InfeasibleError,
    InputError,
    NeutralBoostingClassifier,
    NeutralLinearRegression,
    NeutralLogisticRegression,
    NeutralPostProcessor,
    eta_path,
)
from neutralcvx.constraints import Bound, Ceiling, Difference, Floor, ImpactRatio, SelectionRate
from tests.cli import run, run_json

pytestmark = pytest.mark.filterwarnings("ignore::neutralcvx.FitWarning")

CLASSIFIERS = {
    "both": NeutralLogisticRegression(eta=np.inf),
    "probabilities": NeutralLogisticRegression(eta=np.inf, constrain="probabilities"),
    "decisions": NeutralLogisticRegression(eta=np.inf, constrain="decisions"),
    "boosting": NeutralBoostingClassifier(eta=np.inf, n_estimators=10),
    "rule": NeutralPostProcessor(LogisticRegression(), eta=np.inf),
}


def people(seed, n_rows=900, n_groups=3, n_classes=2):
    generator = np.random.default_rng(seed)
    v, X = generator.integers(n_groups, size=n_rows), generator.normal(size=(n_rows, 4))
    X[:, 0] += 2 * v / (n_groups - 1)
    X[:, 1] += 2 * (v == 1)
    score = X @ [1.0, 0.1, 1.2, -0.8] + generator.logistic(size=n_rows)
    return X, np.digitize(score, [1.2] if n_classes == 2 else [0, 2]), v


def fitted(kind, X, y, v, **options):
    """A fit, with a post-processor's model frozen so that its bounds hold on these very rows."""
    model = clone(CLASSIFIERS[kind]).set_params(**options)
    if kind == "rule" and "confidence" not in options:
        model.set_params(estimator=FrozenEstimator(LogisticRegression().fit(X, y)))
    return model.fit(X, y, sensitive_features=v)


def bounded(model, X, v):
    """Each bounded output, as a table of shape (n_rows, n_classes)."""
    given = {"sensitive_features": v} if isinstance(model, NeutralPostProcessor) else {}
    found = {"decisions": 1.0 * (model.predict(X, **given)[:, None] == model.classes_)}
    if not given:
        found["probabilities"] = model.predict_proba(X)
    return [found[name] for name in model.etas_.columns]


def difference(f, v, strata=None):
    strata = np.zeros(len(v)) if strata is None else strata
    rates = pd.DataFrame(f).groupby([strata, v]).mean().groupby(level=0)
    return (rates.max() - rates.min()).max(axis=None)


def gain(model, X, y, v):
    """Accuracy, less that of the best constant model."""
    return np.mean(bounded(model, X, v)[-1].argmax(axis=1) == y) - np.bincount(y).max() / len(y)


class EqualOpportunity(Bound):
    """Among the rows of class 1, no group's rate is more than `gap` from everybody's."""

    def __init__(self, gap):
        self.gap = gap

    def inequalities(self, y, g, weight):
        everybody = (y == 1) / (weight @ (y == 1))
        for members in g.T * (y == 1):
            a = members / (weight @ members) - everybody
            yield from [(1, a, self.gap), (1, -a, self.gap)]


def opportunity_gap(f, y, v):
    return (pd.Series(f[y == 1, 1]).groupby(v[y == 1]).mean() - f[y == 1, 1].mean()).abs().max()


class AtLeast(Bound):
    def __init__(self, share):
        self.share = share

    def inequalities(self, y, g, weight):
        yield 1, -np.ones(len(y)), -self.share


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(("n_classes", "condition"), [(2, None), (2, "target"), (3, None)])
def test_a_difference_holds_for_each_output_and_binds(kind, n_classes, condition):
    X, y, v = people(0, n_classes=n_classes)
    strata = y if condition else None
    model = fitted(kind, X, y, v, bounds=[Difference(0.08)], conditional_on=condition)
    found = [difference(f, v, strata) for f in bounded(model, X, v)]
    assert difference(LogisticRegression().fit(X, y).predict_proba(X), v, strata) > 0.15
    assert 0.06 < max(found) <= 0.08 + 1e-6
    assert gain(model, X, y, v) > 0.1


def test_a_difference_has_the_optimum_of_its_definition_and_a_certificate():
    X, y, v = people(1, n_rows=400)
    model = fitted("probabilities", X, y, v, bounds=[Difference(0.05)], certify=True)

    def loss(theta):
        z = X @ theta[:-1] + theta[-1]
        return (np.logaddexp(0, (1 - 2 * y) * z).sum() + theta[:-1] @ theta[:-1] / 2) / len(y)

    def room(theta):
        f = expit(X @ theta[:-1] + theta[-1])
        rates = np.bincount(v, f) / np.bincount(v)
        return 0.05 - np.subtract.outer(rates, rates).ravel()

    best = minimize(loss, np.zeros(5), constraints={"type": "ineq", "fun": room}, tol=1e-12)
    assert model.result_.objective == pytest.approx(best.fun, abs=1e-7)
    assert best.fun - 1e-5 < model.certificate_.lower_bound <= best.fun
    assert model.binding_["difference"].tolist() == pytest.approx([0.05] * len(model.binding_))
    assert set(model.binding_["against"]) <= {0, 1, 2}
    assert len(model.binding_) > 0


@pytest.mark.parametrize("kind", ["decisions", "rule"])
def test_a_difference_among_many_groups(kind):
    X, y, v = people(2, n_rows=3000, n_groups=12)
    model = fitted(kind, X, y, v, bounds=[Difference(0.15)])
    assert 0.1 < difference(bounded(model, X, v)[0], v) <= 0.15 + 1e-6
    assert gain(model, X, y, v) > 0.1


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_users_own_bound_holds_for_each_output(kind):
    X, y, v = people(3)
    model = fitted(kind, X, y, v, bounds=[EqualOpportunity(0.02)])
    assert opportunity_gap(LogisticRegression().fit(X, y).predict_proba(X), y, v) > 0.1
    assert 0.01 < max(opportunity_gap(f, y, v) for f in bounded(model, X, v)) <= 0.02 + 1e-5
    assert gain(model, X, y, v) > 0.1
    again = pickle.loads(pickle.dumps(model))
    assert np.array_equal(bounded(again, X, v), bounded(model, X, v))


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_bound_that_the_best_constant_model_breaks(kind):
    X, y, v = people(4)
    model = fitted(kind, X, y, v, bounds=[AtLeast(0.7)])
    assert all(f[:, 1].mean() >= 0.7 - 1e-6 for f in bounded(model, X, v))
    assert min(f[:, 1].mean() for f in bounded(model, X, v)) < 0.72


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_the_keywords_are_shorthand(kind):
    X, y, v = people(5, n_rows=400)
    short = fitted(kind, X, y, v, eta=0.3, min_ratio=0.6, min_impact_ratio=0.7, selection_rate=0.4)
    long = fitted(
        kind, X, y, v, bounds=[Ceiling(0.3), Floor(0.6), ImpactRatio(0.7), SelectionRate(0.4)]
    )
    assert np.array(bounded(long, X, v)) == pytest.approx(np.array(bounded(short, X, v)), abs=1e-6)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.slow
def test_a_conflict_is_an_error_that_holds_its_bounds(kind):
    X, y, v = people(6, n_rows=150)
    most = AtLeast(0.7)
    with pytest.raises(InfeasibleError) as caught:
        fitted(kind, X, y, v, bounds=[Difference(0.9), most], selection_rate=0.2)
    assert caught.value.conflict == (SelectionRate(0.2), most)
    assert caught.value.result.status == "no_neutral_point"


def test_a_regressions_conflict_is_diagnosed_alike():
    X, _, v = people(6, n_rows=150)
    model = NeutralLinearRegression(eta=0.01, coef_constraints=lambda coef: [coef == [1, 0, 0, 0]])
    with pytest.raises(InfeasibleError) as caught:
        model.fit(X, X[:, 0] + 0.1 * X[:, 2], sensitive_features=v)
    assert caught.value.conflict == (Ceiling(0.01),)


@pytest.mark.parametrize("kind", ["probabilities", "decisions", "rule"])
@pytest.mark.parametrize("own", [False, True], ids=["difference", "own"])
@pytest.mark.slow
def test_confidence_keeps_a_bound_in_the_population(kind, own):
    X, y, v = people(7, n_rows=6000, n_groups=2)
    bound = EqualOpportunity(0.08) if own else Difference(0.15)
    model = fitted(kind, X, y, v, bounds=[bound], confidence=0.95)
    X, y, v = people(8, n_rows=200_000, n_groups=2)
    (f,) = bounded(model, X, v)
    found = opportunity_gap(f, y, v) / 0.08 if own else difference(f, v) / 0.15
    assert 0.3 < found <= 1
    assert gain(model, X, y, v) > 0.1
    assert model.guarantee_.bounds == (bound,)


@pytest.mark.slow
@pytest.mark.parametrize("own", [False, True], ids=["difference", "own"])
def test_confidence_breaks_a_bound_no_more_often_than_it_says_and_a_plain_fit_does(own):
    X, y, v = people(100, n_rows=200_000, n_groups=2)
    bound = EqualOpportunity(0.08) if own else Difference(0.15)

    def breaks(seed, **options):
        model = fitted("probabilities", *people(seed, 2500, 2), bounds=[bound], **options)
        f = model.predict_proba(X)
        return opportunity_gap(f, y, v) > 0.08 if own else difference(f, v) > 0.15

    assert sum(breaks(seed, confidence=0.9) for seed in range(30)) <= 3
    assert sum(breaks(seed) for seed in range(30)) >= 8


def test_confidence_tests_a_bound_on_the_classes_that_a_regressors_rule_was_fitted_to():
    seen = []

    class Watched(EqualOpportunity):
        def inequalities(self, y, g, weight):
            seen.append(set(y))
            return super().inequalities(y, g, weight)

    X, _, v = people(11, n_rows=600, n_groups=2)
    amount = X @ [1.0, 0.1, 1.2, -0.8] + np.random.default_rng(0).normal(size=len(X))
    NeutralPostProcessor(
        LinearRegression(), eta=np.inf, selection_rate=0.4, bounds=[Watched(0.5)], confidence=0.9
    ).fit(X, amount, sensitive_features=v)
    assert set().union(*seen) == {0, 1}


def test_no_constant_model_is_promised_to_meet_a_users_bound():
    X, y, v = people(9, n_rows=200)
    bound = EqualOpportunity(1e-3)
    with pytest.raises(InfeasibleError) as caught:
        fitted("probabilities", X, y, v, bounds=[bound], confidence=0.99)
    assert caught.value.conflict == (bound,)


def test_the_post_processor_has_a_result_binding_constraints_and_a_path():
    X, y, v = people(10)
    base = FrozenEstimator(LogisticRegression().fit(X, y))
    path = eta_path(NeutralPostProcessor(base), X, y, etas=[0.05, 5, 0.2], sensitive_features=v)
    for model in path:
        alone = NeutralPostProcessor(base, eta=model.eta).fit(X, y, sensitive_features=v)
        (f,) = bounded(model, X, v)
        ratios = pd.DataFrame(f).groupby(v).mean() / f.mean(axis=0)
        assert model.costs_.equals(alone.costs_)
        assert model.result_.status == "converged"
        assert model.result_.eta == pytest.approx(ratios.max(axis=None) - 1)
        assert model.measure_eta(X, sensitive_features=v) == pytest.approx(model.eta_)
        assert model.result_.objective == pytest.approx(1 - np.vdot(f, base.predict_proba(X)) / 900)
        n_near = (ratios >= 1 + model.eta - 0.005).sum(axis=None).sum()
        assert len(model.binding_) == n_near
    assert [len(model.binding_) > 0 for model in path] == [True, False, True]


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("bounds", [Difference(0.1), [Difference], [0.1], "difference"], ids=str)
def test_bounds_must_be_a_list_of_bounds(kind, bounds):
    with pytest.raises(InputError) as caught:
        fitted(kind, *people(0, n_rows=60), bounds=bounds)
    assert caught.value.parameter == "bounds"


def test_an_error_holds_its_parameter_and_all_its_rows():
    X, y, v = people(0, n_rows=60)
    weight = np.where(np.arange(60) % 7, 1.0, -1.0)
    with pytest.raises(InputError) as caught:
        NeutralLogisticRegression().fit(X, y, weight, sensitive_features=v)
    error = pickle.loads(pickle.dumps(caught.value))  # as joblib's workers send it
    assert (error.parameter, list(error.rows)) == ("sample_weight", list(range(0, 60, 7)))


def test_the_flag_bounds_a_difference_and_reports_it(tmp_path):
    X, y, v = people(11)
    pd.DataFrame(X, columns=list("abcd")).assign(y=y, v=v).to_csv(tmp_path / "in.csv", index=False)
    options = "--target y --sensitive v --difference 0.05 --conditional-on target --folds 0"
    report = run_json("fit", tmp_path / "in.csv", *options.split(), "--out", tmp_path / "m.json")
    run("predict", tmp_path / "m.json", tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    found = difference(pd.read_csv(tmp_path / "out.csv")[["prediction"]].to_numpy(), v, y)
    assert 0 < found <= 0.05 + 1e-6
    assert report["training"]["difference"] == pytest.approx(found)
    assert report["unconstrained"]["training"]["difference"] > 0.15
