"""What must not matter to boosted trees: the names of categories, and the unit of the weights."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from tests import definitions
from tests.blame import refuses
from tests.test_boosting import GROUPS, G, X, achieved, boosted, plain, y

LEVEL = np.array([3, 0, 5, 1, 4, 2])[np.digitize(X[:, 3], [-1, -0.4, 0, 0.4, 1])]
OTHER = (10 * X[:, :3]).round().astype(int)
NAMES = {
    "small": [1, 2, 3, 10, 500, 99_999],
    "negative": [-99, -8, -1, 0, 1, 2],
    "census tracts": 6_037_101_110 + np.arange(6),
    "beyond floats": 2**60 + np.arange(6),
    "fractions": np.arange(6) / 8,
}
FORMS = {
    "array": np.asarray,
    "sparse": sparse.csr_array,
    "pandas": lambda rows: pd.DataFrame(rows, columns=[*"abcd"]),
    "polars": lambda rows: pl.DataFrame(rows, schema=[*"abcd"], orient="row"),
}


def rows(codes):
    return np.c_[OTHER[:, :1], codes, OTHER[:, 1:]]


def fitted(table, **options):
    model = boosted(**{"n_estimators": 10, "categorical_feature": [1]} | options)
    return model.fit(table, y, sensitive_proba=G)


@pytest.fixture(scope="module")
def numbered():
    return fitted(rows(LEVEL))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
@pytest.mark.slow
def test_any_numbers_name_the_same_categories(names, form, numbered):
    codes = np.array(names)[LEVEL]
    model = fitted(form(rows(codes)))
    assert model.predict_proba(form(rows(codes))) == pytest.approx(
        numbered.predict_proba(rows(LEVEL)), abs=1e-6
    )
    missing = numbered.predict_proba(rows(np.full(len(y), np.nan)))
    for new in -5, 1.5, 7, 2**32 + 1:
        found = model.predict_proba(form(rows(np.full(len(y), new))))
        assert found == pytest.approx(missing, abs=1e-6)


def test_the_booster_takes_small_codes_as_they_are_and_others_as_categories():
    small, negative = (rows(np.array(NAMES[name])[LEVEL]) for name in ("small", "negative"))
    model = fitted(small)
    assert model.booster_.predict(small) == pytest.approx(model.predict_proba(small)[:, 1])
    model = fitted(negative)
    expected, frame = model.predict_proba(negative)[:, 1], pd.DataFrame(negative)
    assert model.booster_.pandas_categorical == [NAMES["negative"]]
    assert model.booster_.predict(frame.astype({1: "category"})) == pytest.approx(expected)
    assert model.booster_.predict(rows(LEVEL)) == pytest.approx(expected)
    again = fitted(negative, init_model=model.booster_, eta=5)
    assert again.predict_proba(negative)[:, 1] == pytest.approx(expected)


def test_a_users_model_reads_codes_in_its_own_way():
    table = rows(np.array([-1, 0, 1, 2, 3, 150_000])[LEVEL])
    theirs = plain(n_estimators=5).fit(table, y, categorical_feature=[1])
    model = fitted(table, init_model=theirs, eta=5)
    assert model.predict_proba(table) == pytest.approx(theirs.predict_proba(table), abs=1e-9)


def test_a_viewpoint_model_and_rows_set_aside_get_the_codes_that_they_expect():
    table = rows(np.array(NAMES["negative"])[LEVEL])
    model = boosted(categorical_feature=[1], viewpoint=LogisticRegression(max_iter=1000))
    model.fit(table, y, sensitive_features=GROUPS)
    assert achieved(model.predict_proba(table), model.viewpoint_.predict_proba(table)) < 0.05 + 1e-6
    assert model.measure_eta(table) == pytest.approx(model.eta_)
    own, expected = (
        boosted(categorical_feature=[1], eta=0.25, confidence=0.9)
        .fit(one, y, sensitive_features=GROUPS)
        .predict_proba(one)
        for one in (table, rows(LEVEL))
    )
    assert own == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("labels", [[*"uvwxyz"], NAMES["negative"]])
@pytest.mark.parametrize("ordered", [False, True])
def test_an_arrow_dictionary_is_a_categorical(labels, ordered):
    column = pd.Categorical.from_codes(np.where(X[:, 4] > 1.5, -1, LEVEL), labels, ordered)
    frame = pd.DataFrame({"a": X[:, 0], "b": column}, index=np.arange(len(y))[::-1])
    arrow = frame.assign(b=pd.arrays.ArrowExtensionArray(pa.array(column)))
    expected = fitted(frame, categorical_feature=None).predict_proba(frame)
    model = fitted(arrow, categorical_feature=None)
    assert np.array_equal(model.predict_proba(arrow), expected)
    assert np.array_equal(model.predict_proba(frame), expected)


def test_a_users_model_may_have_any_space_in_a_name():
    frame = pd.DataFrame(X, columns=["a\N{NO-BREAK SPACE}b", "a b", "c\td", "e\N{EM SPACE}", "f"])
    theirs = plain().fit(frame, y)
    model = boosted(init_model=theirs).fit(frame, y, sensitive_proba=G)
    assert achieved(model.predict_proba(frame), G) <= 0.05 + 1e-6
    with refuses("init_model", "columns"):
        boosted(init_model=theirs).fit(frame.iloc[:, ::-1], y, sensitive_proba=G)


COUNTS = np.arange(len(y)) % 4
PENALISED = {"lambda_l2": 30, "min_sum_hessian_in_leaf": 10, "min_data_in_leaf": 0}


@pytest.mark.parametrize("weight", [np.ones(len(y)), COUNTS, np.exp(X[:, 4])])
def test_weights_in_any_unit_give_the_same_model(weight):
    expected, *others = (
        boosted(params=PENALISED).fit(X, y, unit * weight, sensitive_features=GROUPS)
        for unit in (1, 3e-6, 1e-60, 7e40)
    )
    for model in others:
        assert model.predict_proba(X) == pytest.approx(expected.predict_proba(X), abs=1e-5)
    assert achieved(expected.predict_proba(X), definitions.one_hot(GROUPS), weight) <= 0.05 + 1e-6


def test_whole_weights_repeat_rows_for_lightgbms_penalties():
    table = X.round().clip(-1, 1)  # whose bins do not depend on the number of rows
    model = boosted(eta=5, params=PENALISED).fit(table, y, COUNTS, sensitive_proba=G)
    repeated = plain(reg_lambda=30, min_child_weight=10, min_child_samples=0)
    repeated.fit(table.repeat(COUNTS, axis=0), y.repeat(COUNTS))
    assert model.predict_proba(table) == pytest.approx(repeated.predict_proba(table), abs=1e-6)
