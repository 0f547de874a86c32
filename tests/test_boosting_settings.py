"""Each of LightGBM's settings is obeyed or refused, and none ends the process."""

import os

import numpy as np
import pytest

from neutralcvx.boosting._settings import _ALLOWED, _OF_THE_RUN, _SPELLINGS
from tests.blame import refuses
from tests.test_boosting import G, X, achieved, boosted, plain, y

# A column with gaps and zeros, and one of 12 categories.
TABLE = np.c_[
    X[:, :2], np.where(X[:, 2] > 1, np.nan, X[:, 2].clip(0)), (3 * X[:, 3]).round() % 12, X[:, 4]
]
COLUMNS = {"categorical_feature": [3]}
SLOPES = [0, 1, 1, 0, 0]
DART, GOSS = {"boosting": "dart", "skip_drop": 0}, {"data_sample_strategy": "goss"}
# The first setting of each changes the model. The others are what it needs for that.
EFFECTIVE = [
    {"num_leaves": 4},
    {"max_depth": 2},
    {"min_data_in_leaf": 150},
    {"min_sum_hessian_in_leaf": 30},
    {"min_gain_to_split": 5},
    {"learning_rate": 0.3},
    {"lambda_l1": 4},
    {"lambda_l2": 40},
    {"max_delta_step": 0.2},
    {"bagging_fraction": 0.5, "bagging_freq": 1},
    {"feature_fraction": 0.5},
    {"feature_fraction_bynode": 0.5},
    {"extra_trees": True},
    {"max_bin": 7},
    {"min_data_in_bin": 200},
    {"bin_construct_sample_cnt": 100},
    {"use_missing": False},
    {"zero_as_missing": True},
    {"min_data_per_group": 400},
    {"max_cat_threshold": 1},
    {"max_cat_to_onehot": 20},
    {"cat_l2": 100},
    {"cat_smooth": 200},
    {"scale_pos_weight": 3},
    {"is_unbalance": True},
    {"boost_from_average": False},
    {"interaction_constraints": [[0, 1], [2, 3, 4]]},
    {"monotone_penalty": 3},
    {"boosting": "dart"},
    {"drop_rate": 0.6} | DART,
    {"max_drop": 1, "drop_rate": 0.6} | DART,
    {"skip_drop": 0.1, "boosting": "dart"},
    GOSS,
    {"top_rate": 0.5} | GOSS,
    {"other_rate": 0.4} | GOSS,
]


def fitted(params, **options):
    params = {"n_jobs": 1} | params  # the rows that GOSS draws depend on the threads
    model = boosted(n_estimators=12, params=params, monotone_constraints=SLOPES, **options)
    return model.set_params(**COLUMNS).fit(TABLE, y, sensitive_proba=G)


def lightgbms(settings):
    model = plain(n_estimators=12, random_state=0, monotone_constraints=SLOPES)
    return model.set_params(**settings).fit(TABLE, y, **COLUMNS).predict_proba(TABLE)


def test_no_allowed_setting_is_left_untried():
    tried = {name for params in EFFECTIVE for name in params}
    assert tried | {"path_smooth", "monotone_constraints_method"} == {*_ALLOWED} - {*_OF_THE_RUN}


@pytest.mark.parametrize("params", EFFECTIVE, ids=lambda params: next(iter(params)))
@pytest.mark.slow
def test_a_setting_does_what_it_does_in_lightgbm_and_the_corrections_work_beside_it(params):
    expected = lightgbms(params)
    assert np.abs(expected - lightgbms(dict([*params.items()][1:]))).max() > 1e-4
    assert fitted(params, eta=5).predict_proba(TABLE) == pytest.approx(expected, abs=1e-6)
    model = fitted(params, eta=0.02)
    assert achieved(model.predict_proba(TABLE), G) <= 0.02 + 1e-6
    assert model.booster_.num_trees() > 12
    for column in np.flatnonzero(SLOPES):
        grid = np.repeat(TABLE[:100, None], 20, axis=1)
        grid[:, :, column] = np.linspace(-2, 2, 20)
        scores = model.decision_function(grid.reshape(-1, 5)).reshape(100, 20)
        assert np.diff(scores).min() >= -1e-12


@pytest.mark.parametrize(
    "params",
    [
        {"path_smooth": 20},
        {"monotone_constraints_method": "intermediate"},
        {"monotone_constraints_method": "advanced"},
    ],
)
def test_what_lets_lightgbm_break_a_monotone_constraint_is_refused_beside_one(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        fitted(params)
    theirs = plain(n_estimators=2, monotone_constraints=SLOPES, **params).fit(TABLE, y, **COLUMNS)
    with refuses("init_model", "monotone_constraints"):
        fitted({}, init_model=theirs)


def test_smoothing_and_settings_that_ask_for_nothing_are_taken():
    params = {"path_smooth": 20, "monotone_constraints_method": "basic", "subsample": 1.0}
    model = boosted(eta=5, params=params).fit(X, y, sensitive_proba=G)
    expected = plain(path_smooth=20).fit(X, y).predict_proba(X)
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-6)


def test_scikit_learns_spellings_mean_what_they_mean_to_lightgbm():
    values = {"boosting_type": "dart", "colsample_bytree": 0.8, "min_child_samples": 30}
    values |= {"min_child_weight": 9, "min_split_gain": 0.5, "n_jobs": 1, "reg_alpha": 0.3}
    values |= {"reg_lambda": 7, "subsample": 0.7, "subsample_for_bin": 900, "subsample_freq": 2}
    assert {*values, "verbose"} == {*_SPELLINGS}
    found = fitted(values | {"verbose": -1, "max_depth": None}, eta=5).predict_proba(TABLE)
    assert found == pytest.approx(lightgbms(values), abs=1e-6)


def test_the_corrections_are_no_larger_than_the_trees_asked_for():
    model = fitted({"num_leaves": 2, "min_child_samples": 300}, eta=0.01)
    trees = model.booster_.trees_to_dataframe()
    assert trees["tree_index"].max() > 12
    assert trees["node_depth"].max() == 2
    assert trees["count"].min() > 150  # LightGBM estimates a leaf's rows from their curvature


def test_no_more_threads_start_than_there_are_cores():
    model = boosted(n_estimators=1, eta=5, params={"n_jobs": os.cpu_count() + 1, "num_leaves": 2})
    assert 1 <= model.fit(X, y, sensitive_proba=G).booster_.params["num_threads"] <= os.cpu_count()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("fast", "params must be a dict"),
        ({"num_laeves": 4}, "'num_laeves'. Did you mean 'num_leaves'"),
        ({"mc": [0, 1, 0, 0, 0]}, "'mc'. For an alias use LightGBM's main name"),
        ({"linear_tree": True}, "'linear_tree'.* leave it out"),
        ({"monotone_constraints": None}, "Use the argument monotone_constraints"),
        ({"categorical_feature": [1]}, "Use the argument categorical_feature"),
        ({"num_iterations": 5}, "Use the argument n_estimators"),
        ({"seed": 5}, "Use the argument random_state"),
        ({"objective": "regression"}, "'objective'. Leave it out"),
        ({"class_weight": "balanced"}, "Use scale_pos_weight"),
        ({"reg_lambda": 1, "lambda_l2": 2}, "both 'reg_lambda' and 'lambda_l2'"),
        ({"boosting_type": "rf"}, "'boosting_type'] must be one of 'gbdt', 'dart'"),
        ({"monotone_constraints_method": "advanced"}, "must be one of 'basic'"),
        ({"monotone_penalty": 1}, "needs the argument monotone_constraints"),
        ({"subsample": 0.5}, "'subsample'] needs a bagging_freq"),
        ({"top_rate": 0.5}, "'top_rate'] needs data_sample_strategy='goss'"),
        ({"drop_rate": 0.5}, "'drop_rate'] needs boosting='dart'"),
        ({"num_leaves": 1}, "LightGBM says.*num_leaves"),
        ({"num_leaves": 2**32 + 4}, "'num_leaves'] must be a whole number"),
        ({"num_leaves": "4 mc=1"}, "'num_leaves'] must be a whole number"),
        ({"learning_rate": np.nan}, "'learning_rate'] must be a number"),
        ({"extra_trees": "no"}, "'extra_trees'] must be True or False"),
        ({"interaction_constraints": [0, 1]}, "must be lists of positions"),
        ({"interaction_constraints": [[0, 5]]}, "those of X run from 0 to 4"),
    ],
)
def test_a_setting_that_would_not_be_obeyed_is_refused_by_name(params, message):
    with pytest.raises(ValueError, match=message):
        boosted(params=params).fit(X, y, sensitive_proba=G)


def test_class_weights_are_refused_where_lightgbm_would_ignore_them():
    with refuses("params", "scale_pos_weight"):
        boosted(params={"scale_pos_weight": 2}).fit(X, np.arange(len(y)) % 3, sensitive_proba=G)


def test_beside_a_users_model_only_how_lightgbm_runs_can_be_set():
    theirs = plain(n_estimators=5, monotone_constraints=SLOPES).fit(TABLE, y, **COLUMNS)
    for params in *EFFECTIVE, {"monotone_constraints": None}:
        with pytest.raises(ValueError, match=f"params.*'{next(iter(params))}'"):
            fitted(params, init_model=theirs)
    run = {"n_jobs": 1, "verbose": -1, "deterministic": True, "force_row_wise": True}
    assert achieved(fitted(run, init_model=theirs).predict_proba(TABLE), G) <= 0.05 + 1e-6
