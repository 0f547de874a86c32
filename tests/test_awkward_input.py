"""Bad input gets an error that names the cause; awkward input gets the right answer."""

from contextlib import contextmanager
from dataclasses import replace
from inspect import signature

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from neutralcvx import (
    NeutralLinearRegression,
    NeutralLogisticRegression,
    NeutralPostProcessor,
    Viewpoints,
    baselines,
)
from neutralcvx.datasets import make_encoder
from neutralcvx.exceptions import InputError, InputWarning
from neutralcvx.metrics import eta_hat, ratio_table
from neutralcvx.problems import LogisticProblem
from neutralcvx.solvers import SCP
from neutralcvx.studies import audit, make_folds
from tests import definitions, paper
from tests.blame import doubts
from tests.synthetic import make_data

DATA = make_data()
X, y, G = DATA.X, DATA.y, DATA.G
SOLVERS = ["scp", "shor", "slsqp"]


def fit(X=X, y=y, weight=None, G=G, **options):
    return paper.classifier(**options).fit(X, y, weight, sensitive_proba=G)


def regress(X=X, y=DATA.score, weight=None, age=DATA.age, **options):
    model = paper.regressor(**{"viewpoint": LinearRegression()} | options)
    return model.fit(X, y, weight, sensitive_features=age)


@contextmanager
def refused(parameter, rows=()):
    with pytest.raises(InputError) as caught:
        yield
    assert (caught.value.parameter, list(caught.value.rows)) == (parameter, list(rows))


def with_row(table, row, value):
    table = table.astype(type(value) if value is not None else object)
    table[row] = value
    return table


LABELS = ["a", "b"] * 199 + ["a"]
FEATURES, PROBA, ALL = "sensitive_features", "sensitive_proba", range(400)
BAD_VIEWPOINTS = {  # the argument, its value, and the rows at fault
    "none": (FEATURES, None, []),
    "NaN": (PROBA, with_row(G, [3, 9], np.nan), [3, 9]),
    "pandas NA": (PROBA, pd.DataFrame(with_row(G, 3, np.nan)).convert_dtypes(), [3]),
    "negative": (PROBA, with_row(G, 5, -0.5), [5]),
    "sum 0.6": (PROBA, 0.6 * G, ALL),
    "percentages": (PROBA, 100 * G, ALL),
    "one column": (PROBA, G[:, 0], []),
    "None in a list": (FEATURES, [*LABELS, None], [399]),
    "NaN in a list": (FEATURES, [*LABELS, np.nan], [399]),
    "NaN among strings": (FEATURES, np.array([*LABELS, np.nan]), [399]),
    "NaN in an array": (FEATURES, with_row(DATA.groups, 0, np.nan), [0]),
    "NA in a Series": (FEATURES, pd.Series([*LABELS, pd.NA]), [399]),
    "Categorical": (FEATURES, pd.Categorical([*LABELS, None]), [399]),
    "measurements": (FEATURES, DATA.age, []),
    "too short": (PROBA, G[1:], []),
    "a column's name": (FEATURES, "sex", []),
    "shuffled": (FEATURES, pd.Series(DATA.groups)[::-1], []),
}


@pytest.mark.parametrize("name", BAD_VIEWPOINTS)
def test_a_bad_viewpoint_gets_the_same_error_from_fit_and_metrics(name):
    parameter, value, rows = BAD_VIEWPOINTS[name]
    for model in (NeutralLogisticRegression(), NeutralLinearRegression()):
        with refused(parameter, rows):
            model.fit(pd.DataFrame(X), y, **{parameter: value})
    with refused(parameter, rows):
        eta_hat(y, pd.Series(y), **{parameter: value})


def test_a_bad_row_of_a_dask_array_is_counted_from_the_start():
    chunked = da.from_array(X, chunks=(150, -1))
    with refused(PROBA, [203, 209]):
        fit(chunked, G=with_row(G, [203, 209], np.nan))


@pytest.mark.parametrize(
    ("viewpoint", "given", "parameter"),
    [
        (LogisticRegression(), {}, FEATURES),
        (LogisticRegression(), {PROBA: G}, "viewpoint"),
        (LinearSVC(), {FEATURES: y}, "viewpoint"),
        ("sex", {FEATURES: y}, "viewpoint"),
        (FrozenEstimator(LinearRegression().fit(X, y)), {}, "viewpoint_noise"),
        (KNeighborsClassifier(), {FEATURES: y, "sample_weight": y + 1}, "sample_weight"),
        (Viewpoints([("a", None, "sex")]), {FEATURES: y}, FEATURES),
        (Viewpoints([("a", None, 0), ("a", None, 0)]), {FEATURES: y}, "viewpoint"),
        (LinearRegression(), {FEATURES: [*LABELS, "b"]}, FEATURES),
    ],
)
def test_a_misdeclared_viewpoint_model_is_named(viewpoint, given, parameter):
    with refused(parameter):
        NeutralLogisticRegression(viewpoint=viewpoint).fit(X, y, **given)


def test_rounded_probabilities_are_renormalised():
    assert fit(G=G * np.linspace(0.98, 1.02, 400)[:, None]).coef_ == pytest.approx(fit().coef_)


@pytest.mark.parametrize("G", [np.tile([0.3, 0.7], (400, 1)), np.ones((400, 1))])
@pytest.mark.parametrize("eta", [0.0, 0.05])
def test_an_uninformative_viewpoint_warns(G, eta):
    with doubts(PROBA):
        model = fit(G=G, eta=eta)
    assert model.coef_ == pytest.approx(fit(eta=10).coef_, abs=1e-6)


def test_a_frozen_model_on_transformed_columns_warns():
    raw = 10 * X + 100
    g = FrozenEstimator(LogisticRegression().fit(raw, DATA.groups))
    with doubts("viewpoint"):
        make_pipeline(StandardScaler(), NeutralLogisticRegression(viewpoint=g)).fit(raw, y)


def test_an_empty_group_is_left_out_and_a_tiny_one_kept():
    with doubts(PROBA):
        assert fit(G=np.c_[G, np.zeros(400)]).coef_ == pytest.approx(fit().coef_)
    groups = with_row(DATA.groups, 0, 2)
    with doubts(FEATURES):
        model = NeutralLogisticRegression().fit(X, y, sensitive_features=groups)
    assert (
        definitions.ratios(model.predict_proba(X), definitions.one_hot(groups)).max() <= 1.05 + 1e-6
    )


@pytest.mark.parametrize("labels", [[0, 2], [-1, 1], [False, True], ["no", "yes"], [0.0, 1.0]])
@pytest.mark.parametrize("container", [np.array, list, pd.Series, pd.Categorical])
def test_any_labels_give_the_same_fit(labels, container):
    model, expected = fit(y=container([labels[i] for i in y])), fit()
    assert model.coef_ == pytest.approx(expected.coef_)
    assert model.predict(X).tolist() == [labels[i] for i in expected.predict(X)]
    assert type(model.predict(X).tolist()[0]) is type(labels[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.ones(400)}, "only one class"),
        ({"y": DATA.score}, "continuous"),
        ({"y": np.arange(400) // 3}, "134 classes; the limit is 100"),
        ({"X": with_row(X, 3, np.nan)}, "NaN"),
    ],
)
def test_unusable_data_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)


@pytest.mark.parametrize(
    ("options", "parameter", "rows"),
    [
        ({"y": [*LABELS, None]}, "y", [399]),
        ({"eta": -0.1}, "eta", []),
        ({"eta": np.nan}, "eta", []),
        ({"C": 0}, "C", []),
        ({"weight": -np.ones(400)}, "sample_weight", ALL),
    ],
)
def test_bad_arguments_are_named(options, parameter, rows):
    with refused(parameter, rows):
        fit(**options)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("eta", [0, 1e-9, 1e-5])
def test_tiny_eta(eta, solver):
    model = fit(eta=eta, solver=solver)
    assert definitions.ratios(model.predict_proba(X), G).max() - 1 <= eta + 1e-6
    assert model.result_.objective < definitions.entropy(y) - 0.05


@pytest.mark.parametrize("eta", [0.0, 0.05])
def test_only_the_viewpoint_is_useful(eta):
    inputs = np.c_[y, np.random.default_rng(0).normal(size=400)]
    with pytest.warns(UserWarning, match="nearly constant"):
        model = fit(inputs, G=definitions.one_hot(y), eta=eta)
    assert model.eta_ <= eta + 1e-6


@pytest.mark.parametrize("function", [fit, regress])
def test_integer_weights_drop_and_repeat_rows(function):
    weight = np.random.default_rng(0).integers(0, 4, 400)
    rows = np.arange(400).repeat(weight)
    given = (
        {"y": y[rows], "G": G[rows]}
        if function is fit
        else {"y": DATA.score[rows], "age": DATA.age[rows]}
    )
    weighted, repeated = function(weight=weight), function(X[rows], **given)
    assert weighted.coef_ == pytest.approx(repeated.coef_, abs=1e-6)
    assert len(weighted.binding_) > 0


def test_a_class_without_weight_is_absent():
    model = fit(y=with_row(2 * y, 0, 1), weight=np.r_[0, np.ones(399)])
    assert list(model.classes_) == [0, 2]
    assert model.coef_ == pytest.approx(fit(X[1:], y[1:], G=G[1:]).coef_)


@pytest.mark.parametrize("solver", SOLVERS)
def test_units_do_not_matter_without_a_penalty(solver):
    unscaled = X * [1e6, 1e-4, 1, 1] + [0, 0, 1e9, 0]
    expected = fit(C=np.inf).predict_proba(X)
    assert fit(unscaled, C=np.inf, solver=solver).predict_proba(unscaled) == pytest.approx(
        expected, abs=1e-4
    )
    assert fit(unscaled, solver=solver).result_.converged
    given = {"viewpoint": make_pipeline(StandardScaler(), LinearRegression()), "solver": solver}
    model = regress(unscaled, 1e5 * DATA.score, **given)
    assert model.predict(unscaled) / 1e5 == pytest.approx(regress().predict(X), abs=1e-3)


@pytest.mark.parametrize("solver", SOLVERS)
def test_redundant_columns_change_nothing_without_a_penalty(solver):
    levels = definitions.one_hot(np.arange(400) % 3)
    redundant, lean = np.c_[X, X[:, 0], np.full(400, 0.1), levels], np.c_[X, levels[:, 1:]]
    expected = fit(lean, C=np.inf).predict_proba(lean)
    assert fit(redundant, C=np.inf, solver=solver).predict_proba(redundant) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("eta", [0.05, 10])
@pytest.mark.parametrize("is_wide", [False, True])
def test_separable_classes_give_finite_output_and_a_warning(is_wide, eta):
    data = make_data(30, 60) if is_wide else make_data()
    labels = data.y if is_wide else data.X[:, 0] + data.X[:, 1] > 0
    with pytest.warns(UserWarning, match="separable"):
        model = fit(data.X, labels, G=data.G, C=np.inf, eta=eta)
    assert np.isfinite(model.coef_).all()
    assert definitions.ratios(model.predict_proba(data.X), data.G).max() - 1 <= eta + 1e-6


@pytest.mark.parametrize("solver", SOLVERS)
def test_regression_at_eta_zero_is_constant(solver):
    with pytest.warns(UserWarning, match="nearly constant"):
        model = regress(eta=0, solver=solver)
    assert model.result_.status == "constant"
    assert model.predict(X) == pytest.approx(np.full(400, DATA.score.mean()))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("eta", [1, 1e4])
def test_a_perfect_fit_is_neutral(eta, solver):
    target = X @ [1, 2, 0, -1]
    model = regress(y=target, eta=eta, solver=solver)
    f = definitions.gaussian(model.predict(X), model.target_noise_)
    g = definitions.gaussian(model.viewpoint_.predict(X), model.viewpoint_noise_)
    assert definitions.ratios(f, g).diagonal().max() - 1 <= eta + 1e-6
    assert model.score(X, target) > (0.999999 if eta > 1 else 0.5)


def test_a_constant_target_is_predicted():
    assert regress(y=np.full(400, 0.1)).predict(X) == pytest.approx(0.1)


def test_a_perfectly_predicted_viewpoint_needs_a_noise_level():
    with refused("viewpoint_noise"):
        regress(age=X[:, 0])
    assert regress(age=X[:, 0], viewpoint_noise=0.5).eta_ == pytest.approx(1)


CLASSIFIERS = [
    NeutralLogisticRegression(),
    NeutralPostProcessor(LogisticRegression(), eta=0.2),
    baselines.LogisticBaseline(),
    baselines.NaiveBayesBaseline(),
    baselines.TwoNaiveBayes(),
    baselines.PrejudiceRemover(),
    baselines.LipschitzClassifier(n_anchors=20, random_state=0),
    baselines.SurrogateLogisticRegression(level=0.1),
]
every_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=lambda one: type(one).__name__)


def predict(model, X=X):
    needs_groups = "sensitive_features" in signature(model.predict).parameters
    return model.predict(X, **{"sensitive_features": DATA.groups} if needs_groups else {})


@every_classifier
@pytest.mark.parametrize("dtype", ["boolean", "category"])
def test_every_classifier_gives_its_labels_back(model, dtype):
    model = clone(model).fit(X, pd.Series(y == 1).astype(dtype), sensitive_features=DATA.groups)
    assert list(map(repr, model.classes_.tolist())) == ["False", "True"]
    assert predict(model).dtype == bool


@every_classifier
def test_the_global_output_setting_and_polars_change_nothing(model):
    expected = predict(clone(model).fit(X, y, sensitive_features=DATA.groups))
    with config_context(transform_output="pandas"):
        assert (predict(clone(model).fit(X, y, sensitive_features=DATA.groups)) == expected).all()
    frame = pl.DataFrame(X)
    model = clone(model).fit(frame, pl.Series(y), sensitive_features=pl.Series(DATA.groups))
    assert (predict(model, frame) == expected).all()


@every_classifier
def test_pandas_arguments_in_different_orders_are_noticed(model):
    with doubts(FEATURES):
        clone(model).fit(X, pd.Series(y)[::-1], sensitive_features=pd.Series(DATA.groups))


def test_weights_problems_and_metrics_in_different_orders_are_noticed():
    labels, weight = pd.Series(y), pd.Series(np.arange(400.0) + 1)[::-1]
    for call in (
        lambda: fit(y=labels, weight=weight),
        lambda: LogisticProblem(X, labels, sensitive_proba=G, sample_weight=weight),
        lambda: eta_hat(labels, y, sensitive_proba=G, sample_weight=weight),
    ):
        with doubts("sample_weight"):
            call()


@every_classifier
def test_a_failed_fit_leaves_the_model_as_it_was(model):
    model, other = clone(model), {"X": X[:, :2], "y": np.array(["b", "a"])[y]}
    if "coef_constraints" in model.get_params():  # it then fails as late as it can
        bad = {"eta": 0.0, "coef_constraints": lambda coef: [coef[0] == [3, 0]]}
    else:
        names = ("min_ratio", "alpha", "strength", "scale", "level", "C")
        bad = {next(name for name in names if name in model.get_params()): -1.0}
    unfitted = clone(model).set_params(**bad)
    before = predict(model.fit(X, y, sensitive_features=DATA.groups))
    good = {name: model.get_params()[name] for name in bad}
    for one in unfitted, model.set_params(**bad):
        with pytest.raises(ValueError, match=r"must be|no_neutral_point|No model was found"):
            one.fit(**other, sensitive_features=DATA.groups)
    assert (predict(model.set_params(**good)) == before).all()
    with pytest.raises(NotFittedError):
        predict(unfitted)


def test_polars_categories_are_sorted_like_any_labels():
    labels = ["m", "f", "m", "f"]
    for column in (
        pl.Series(labels, dtype=pl.Categorical),
        pl.Series(labels, dtype=pl.Enum(["m", "f"])),
    ):
        assert list(ratio_table(None, [1, 0, 1, 1], sensitive_features=column)) == ["f", "m"]


@pytest.mark.parametrize("constrain", ["probabilities", "both"])
def test_a_solver_that_returns_nan_is_refused(constrain):
    class Careless:
        def solve(self, problem, start):
            return replace(SCP().solve(problem), theta=np.full(problem.n_params, np.nan))

    with pytest.raises(ValueError, match="not neutral"):
        fit(solver=Careless(), constrain=constrain)


def test_polars_frames_are_read_by_their_column_names():
    people = pd.DataFrame({"x": X[:, 0], "job": np.array(["a", "b"])[y], "n": np.arange(400) % 7})
    sensitive = pd.DataFrame({"sex": np.array(["f", "m"])[DATA.groups], "age": DATA.age})
    encoded = make_encoder().fit_transform(people)
    assert make_encoder().fit_transform(pl.from_pandas(people)) == pytest.approx(encoded)
    folds = make_folds(pl.from_pandas(people), y, sensitive_features=DATA.groups)
    assert folds[0][0].X.shape[1] == encoded.shape[1]
    several = Viewpoints([("sex", None, "sex"), ("age", LinearRegression(), "age")])
    first, second = (
        NeutralLogisticRegression(eta=0.3, viewpoint=several).fit(X, y, sensitive_features=frame)
        for frame in (sensitive, pl.from_pandas(sensitive))
    )
    assert second.coef_ == pytest.approx(first.coef_)


@pytest.mark.parametrize("kind", ["a tie", "a rare category", "one class of three"])
def test_separation_of_only_some_rows_is_noticed(kind):
    inputs, labels = {
        "a tie": (np.r_[0:200, 199:399.0][:, None], np.arange(400) >= 200),
        "a rare category": (np.c_[X, np.arange(400) == y.argmax()], y),
        "one class of three": (X, np.where(X[:, 2] > 1, 2, y)),
    }[kind]
    with pytest.warns(UserWarning, match="separable"):
        fit(inputs, labels, eta=10, C=np.inf)


def test_nearly_separable_classes_get_no_warning():
    labels = with_row(X[:, 0] > 0, [0, 1], True) ^ (np.abs(X[:, 0]) < 0.05)
    assert np.abs(fit(y=labels, eta=10, C=np.inf).coef_).max() > 5


def test_a_group_that_adds_up_to_far_less_than_a_row_is_named():
    speck = 1e-6 * np.exp(X[:, 1]) / np.exp(X[:, 1]).sum()
    three = pd.DataFrame(np.c_[G * (1 - speck[:, None]), speck], columns=["a", "b", "speck"])
    with pytest.warns(InputWarning, match="'speck'"):
        fit(G=three)
    with doubts(PROBA):
        caveats = audit(y, sensitive_proba=three).caveats
    assert any("'speck' adds up to less than one row" in caveat for caveat in caveats)
