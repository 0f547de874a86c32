"""The paper's Table 2 and Figure 1: five folds, both cases, our method and its rivals."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from experiments import LOADERS, PAPER, SEED, Run
from neutralcvx import NeutralLogisticRegression
from neutralcvx.baselines import (
    LipschitzClassifier,
    LogisticBaseline,
    NaiveBayesBaseline,
    PrejudiceRemover,
    TwoNaiveBayes,
)
from neutralcvx.studies import Method, compare_classifiers, make_folds

ETAS = [step / 100 for step in range(41)]
LAMBDAS = [0, 5, 10, 15, 20, 30]
PARITY_GAPS = [0.0, 0.05, 0.1, 0.15, 0.2]
POOLED_LEVELS = {"min_frequency": 51}
QUICK_ROWS = 1500

OURS = Method(
    NeutralLogisticRegression(C=1.0, **PAPER),
    viewpoint="model",
    as_input=True,
    parameter="eta",
    values=ETAS,
)
METHODS = {
    "VN": OURS,
    # Case 1 shows v to f and hides it from g, so the constraint misses it. This one does not.
    "VN on labels": replace(OURS, viewpoint="labels"),
    "PR": Method(PrejudiceRemover(), parameter="strength", values=LAMBDAS),
    "CV2NB": Method(TwoNaiveBayes(**POOLED_LEVELS), encode=False),
    "Lipschitz": Method(LipschitzClassifier(random_state=SEED)),
    "Lipschitz + parity": Method(
        LipschitzClassifier(random_state=SEED), parameter="parity", values=PARITY_GAPS
    ),
    "LR": Method(LogisticBaseline()),
    "LRns": Method(LogisticBaseline(use_viewpoint=False)),
    "NB": Method(NaiveBayesBaseline(**POOLED_LEVELS), encode=False),
    "NBns": Method(NaiveBayesBaseline(use_viewpoint=False, **POOLED_LEVELS), encode=False),
}


@lru_cache(maxsize=1)
def folds_of(data: str, quick: bool) -> list[Any]:
    """Five folds of a data set, or two of its sample."""
    bunch = LOADERS[data]()
    rows = bunch.data.sample(QUICK_ROWS, random_state=SEED).index if quick else bunch.data.index
    return make_folds(
        bunch.data.loc[rows],
        bunch.target.loc[rows],
        sensitive_features=bunch.sensitive_features.loc[rows],
        n_splits=2 if quick else 5,
        random_state=SEED,
    )


def describe(data: str, quick: bool) -> list[dict[str, Any]]:
    """Table 2. The positive group is the later of the two: "Male", and sex 2."""
    bunch, folds = LOADERS[data](), folds_of(data, quick)
    scores = compare_classifiers(folds, {"LR": METHODS["LR"]}, case=1).set_index("fold")
    quantities = {
        "instances": len(bunch.frame),
        "attributes": bunch.frame.shape[1] - 2,
        "attributes_used": bunch.data.shape[1],
        "positive_targets": bunch.target.sum(),
        "positive_viewpoints": bunch.sensitive_features.value_counts().sort_index().iloc[-1],
        "target_accuracy": scores["accuracy"].drop("pooled").mean(),
        "viewpoint_accuracy": np.mean([np.mean(test.imputed == test.groups) for _, test in folds]),
    }
    return [quantities]


def cross_validate(data: str, case: int, method: str, quick: bool) -> pd.DataFrame:
    """One method at all of its settings, or at three of them."""
    chosen = METHODS[method]
    if quick:
        chosen = replace(chosen, values=chosen.values[:: max(len(chosen.values) // 2, 1)])
    return compare_classifiers(folds_of(data, quick), {method: chosen}, case=case)


def by_shor(data: str, case: int, etas: list[float], quick: bool) -> pd.DataFrame:
    """Our method at a few η, each from the unconstrained fit, as the paper solves it."""
    method = replace(
        OURS, estimator=NeutralLogisticRegression(C=1.0, solver="shor", **PAPER), values=etas
    )
    return compare_classifiers(folds_of(data, quick), {"VN (Shor)": method}, case=case)


def study(run: Run) -> None:
    """Write the tables datasets and classification."""
    grid: dict[str, Any] = {"data": run.available("adult", "dutch"), "quick": [run.quick]}
    run.write("datasets", run.sweep(describe, grid), by="data")
    table = run.sweep(cross_validate, grid | {"case": [1, 2], "method": list(METHODS)})
    run.write("classification", table, by="data")
    if run.includes("shor"):
        # Short bands of η keep down what an interruption loses.
        bands = [ETAS[:1], *(ETAS[start : start + 5] for start in range(1, len(ETAS), 5))]
        table = run.sweep(by_shor, grid | {"case": [1, 2], "etas": [[0.2]] if run.quick else bands})
        run.write("classification.shor", table.drop(columns="etas"), by="data")
