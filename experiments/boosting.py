"""Neutral boosted trees beside their rivals, on three data sets and the same three folds.

Every method learns from the true groups, and predicts from the inputs alone. All trees have
LightGBM's defaults; FairGBM's come from its own fork. The bank data are not bundled: see `bank`.
"""

import os
import warnings
from functools import lru_cache
from importlib import metadata, util
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from experiments import PAPER, SEED, Run
from experiments.decisions import fairlearn_version, scores
from neutralcvx import NeutralBoostingClassifier, NeutralLogisticRegression, NeutralPostProcessor
from neutralcvx.datasets import fetch_dutch_census, load_adult, make_encoder

BANK = "bank-additional-full.csv.gz"
ETAS = {
    "adult": [0.01, 0.05, 0.1, 0.2],
    "dutch": [0.01, 0.04, 0.08, 0.14],
    "bank": [0.05, 0.3, 1.0, 2.0],
}
ONE_THREAD = {"n_jobs": 1, "verbose": -1}


class Fold(NamedTuple):
    """Rows with categorical columns, the same as codes and one-hot, their y, and their groups."""

    table: pd.DataFrame
    codes: np.ndarray
    one_hot: np.ndarray
    y: np.ndarray
    groups: np.ndarray


def bank_file() -> Path:
    """Where the bank data are looked for."""
    return Path(os.environ.get("NEUTRALCVX_DATA", ".")) / BANK


def bank() -> tuple[pd.DataFrame, Any, Any]:
    """Bank Marketing (Moro, Rita and Cortez, 2014; UCI). The small group is under 25 or over 60.

    A call's duration is known only after its outcome, and so is no input.
    """
    frame = pd.read_csv(bank_file(), sep=";")
    inputs = frame.drop(columns=["y", "age", "duration"])
    inputs = inputs.astype(dict.fromkeys(inputs.select_dtypes(exclude="number"), "category"))
    return inputs, frame["y"] == "yes", ~frame["age"].between(25, 60)


@lru_cache(maxsize=1)
def folds_of(data: str, quick: bool) -> list[tuple[Fold, Fold]]:
    """The training and the held-out rows of each fold."""
    if data == "bank":
        table, y, groups = bank()
    else:
        bunch = load_adult(subset="all") if data == "adult" else fetch_dutch_census()
        table, y, groups = bunch.data, bunch.target, bunch.sensitive_features
    kept = slice(None, None, 20 if quick else 1)
    table, y, groups = table[kept], np.asarray(y, int)[kept], pd.factorize(groups)[0][kept]
    codes = table.apply(lambda column: column.cat.codes if hasattr(column, "cat") else column)
    whole = Fold(table, codes.to_numpy(float), make_encoder().fit_transform(table), y, groups)
    splits = StratifiedKFold(3, shuffle=True, random_state=SEED).split(y, 2 * y + groups)
    return [tuple(Fold(*(part.take(rows, axis=0) for part in whole)) for rows in s) for s in splits]


def lightgbm() -> Any:
    """The trees of every rival."""
    from lightgbm import LGBMClassifier

    return LGBMClassifier(**ONE_THREAD)


def categorical(train: Fold) -> list[int]:
    """The positions of the categorical columns."""
    return np.flatnonzero(train.table.dtypes == "category").tolist()


def outputs(model: Any, inputs: str) -> Any:
    """What a model of ours bounds, as a function of some rows."""
    if getattr(model, "constrain", None) == "probabilities":
        return lambda rows: model.predict_proba(getattr(rows, inputs))[:, 1]
    return lambda rows: model.predict(getattr(rows, inputs))


def boosted(train: Fold, eta: float, **options: Any) -> Any:
    """Our trees."""
    model = NeutralBoostingClassifier(eta=eta, params=ONE_THREAD, **options)
    return outputs(model.fit(train.table, train.y, sensitive_features=train.groups), "table")


def linear(train: Fold, eta: float, **options: Any) -> Any:
    """Our linear model."""
    model = NeutralLogisticRegression(eta=eta, **options)
    return outputs(model.fit(train.one_hot, train.y, sensitive_features=train.groups), "one_hot")


def post_processor(train: Fold, eta: float) -> Any:
    """Our rule on plain trees, which learns trees for the groups too."""
    model = NeutralPostProcessor(lightgbm(), viewpoint=lightgbm(), eta=eta)
    return outputs(model.fit(train.table, train.y, sensitive_features=train.groups), "table")


def plain(train: Fold, _: float) -> Any:
    """No bound."""
    return outputs(lightgbm().fit(train.table, train.y), "table")


def exponentiated_gradient(train: Fold, eta: float) -> Any:
    """A lottery over trees, scored by its expectation. Its bound is about ours, as a difference."""
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient

    # fairlearn lets a solution exceed its bound, so the bound is a little tighter.
    bound = 0.8 * eta * min(train.y.mean(), 1 - train.y.mean())
    model = ExponentiatedGradient(lightgbm(), DemographicParity(difference_bound=bound))
    model.fit(train.table, train.y, sensitive_features=train.groups)
    chances = model.weights_[model.weights_ > 0].items
    return lambda rows: sum(p * model.predictors_[i].predict(rows.table) for i, p in chances())


def fairgbm(train: Fold, value: float, swept: str) -> Any:
    """Equal opportunity by FairGBM, with one of the two settings of its strictness."""
    import fairgbm

    settings = {"objective": "constrained_cross_entropy", "constraint_type": "FNR"} | ONE_THREAD
    settings |= {"constraint_fnr_threshold": 0.0} | {swept: value}
    rows = fairgbm.Dataset(train.codes, train.y, constraint_group=train.groups.astype(np.int32))
    model = fairgbm.train(settings, rows, categorical_feature=categorical(train))
    return lambda rows: model.predict(rows.codes) > 0.5


DECISIONS, OPPORTUNITY = {"constrain": "decisions"}, {"conditional_on": "positive"}
METHODS = {
    ("decisions", "boosted"): (boosted, DECISIONS),
    ("decisions", "boosted, not cross-fitted"): (boosted, DECISIONS | {"cross_fit": False}),
    ("decisions", "linear"): (linear, DECISIONS),
    ("decisions", "post-processed LightGBM"): (post_processor, {}),
    ("decisions", "ExponentiatedGradient"): (exponentiated_gradient, {}),
    ("decisions", "plain LightGBM"): (plain, {}),
    ("probabilities", "boosted"): (boosted, PAPER),
    ("probabilities", "boosted, not cross-fitted"): (boosted, PAPER | {"cross_fit": False}),
    ("probabilities", "linear"): (linear, PAPER),
    ("opportunity", "boosted"): (boosted, DECISIONS | OPPORTUNITY),
    ("opportunity", "FairGBM, by tolerance"): (fairgbm, {"swept": "constraint_fnr_threshold"}),
    ("opportunity", "FairGBM, by step size"): (fairgbm, {"swept": "multiplier_learning_rate"}),
    ("opportunity", "plain LightGBM"): (plain, {}),
}


def values_of(data: str, bounded: str, method: str) -> list[float]:
    """The settings that a method is run at."""
    if method == "plain LightGBM":
        return [np.inf]
    if method.startswith("FairGBM"):
        return [0.001, 0.01, 0.03, 0.1, 0.3] if method.endswith("size") else [0, 0.01, 0.03, 0.06]
    return [0.005, 0.02, 0.05, 0.1, 0.3] if bounded == "opportunity" else ETAS[data]


def fit(train: Fold, bounded: str, method: str, value: float) -> Any:
    """A function that gives each row's chance of being selected."""
    function, options = METHODS[bounded, method]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of side effects, which the scores show
        return function(train, value, **options)


def cross_validate(data: str, setting: tuple[str, str, float], quick: bool) -> list[dict[str, Any]]:
    """A row for each fold, and one for all held-out rows pooled, with the training rows' η̂."""
    bounded, method, value = setting

    def measured(selected: np.ndarray, y: np.ndarray, groups: np.ndarray) -> dict[str, float]:
        rows = y == 1 if bounded == "opportunity" else slice(None)
        found = scores(selected[rows], y[rows], groups[rows])
        chances = selected > 0.5 if bounded == "probabilities" else selected
        return found | {"accuracy": scores(chances, y, groups)["accuracy"]}

    held_out, trained = [], []
    for train, test in folds_of(data, quick):
        select = fit(train, *setting)
        held_out.append((select(test), test.y, test.groups))
        trained.append(measured(select(train), train.y, train.groups)["eta_hat"])
    pooled = tuple(map(np.concatenate, zip(*held_out, strict=True)))
    names = {"bounded": bounded, "method": method, "value": value}
    parts = zip([0, 1, 2, "pooled"], [*held_out, pooled], [*trained, np.mean(trained)], strict=True)
    return [names | {"fold": k, "training_eta_hat": eta} | measured(*p) for k, p, eta in parts]


def time_fits(data: str, methods: list[tuple[str, str]], quick: bool) -> list[dict[str, Any]]:
    """CPU seconds of each fold's fit at the second tightest setting; the methods take turns."""
    rows = []
    fit(folds_of(data, quick)[0][0], *methods[0], 0.1)  # imports and compiles
    for fold, (train, _) in enumerate(folds_of(data, quick)[: 1 if quick else 3]):
        for bounded, method in methods:
            began = process_time()
            fit(train, bounded, method, values_of(data, bounded, method)[:2][-1])
            seconds = process_time() - began
            rows.append({"bounded": bounded, "method": method, "fold": fold, "seconds": seconds})
    return rows


def study(run: Run) -> None:
    """Write the tables boosting and boosting_times."""
    if util.find_spec("lightgbm") is None:
        run.left_out["lightgbm"] = 'the study of boosting, which needs pip install ".[boosting]".'
    if "lightgbm" in run.left_out or fairlearn_version(run) is None:
        return
    if not bank_file().exists():
        run.left_out["bank"] = f"the bank data. Put UCI's {BANK} in the folder NEUTRALCVX_DATA."
    methods, versions = list(METHODS), {}
    if util.find_spec("fairgbm") is None:
        run.left_out["fairgbm"] = "FairGBM, which needs pip install fairgbm, on Linux."
        methods = [key for key in METHODS if key[0] != "opportunity"]
    for name in {"lightgbm", "fairlearn", "fairgbm"} - set(run.left_out):
        versions[f"version_{name}"] = metadata.version(name)
    versions = dict(sorted(versions.items()))

    names = ["adult"] if run.quick else run.available("adult", "dutch", "bank")
    for data in names:
        settings = [
            (*key, value)
            for key in methods
            for value in values_of(data, *key)[-1 if run.quick else 0 :]
        ]
        table = run.sweep(
            cross_validate, {"data": [data], "setting": settings, "quick": [run.quick]}
        )
        run.write("boosting", table.drop(columns="setting").assign(**versions), by="data")
    times = run.sweep(
        time_fits, {"data": names, "methods": [methods], "quick": [run.quick]}, timed=True
    )
    run.write("boosting_times", times.drop(columns="methods").assign(**versions), by="data")
