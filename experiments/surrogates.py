"""The surrogates and SCP: above a proved lower bound on the training rows, and on held-out rows.

The training rows are the paper's, and are timed, so run nothing else.
"""

import warnings
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_squared_error

from experiments import LOADERS, SEED, Run
from experiments._methods import CCP, Method, built_in, in_files
from experiments._neutral_cases import build, checked
from neutralcvx import (
    FitWarning,
    InputWarning,
    NeutralLinearRegression,
    NeutralLogisticRegression,
    SideEffectWarning,
    eta_path,
)
from neutralcvx.baselines import (
    SurrogateLinearRegression,
    SurrogateLogisticRegression,
    converged_logistic,
)
from neutralcvx.convexification import certify
from neutralcvx.datasets import load_adult, make_encoder
from neutralcvx.metrics import eta_hat
from neutralcvx.solvers import SCP
from neutralcvx.studies import compare_solvers

# The middle η is the one at which penalties are tuned, and the quick run's.
ETAS = {
    "adult": [0.01, 0.05, 0.1],
    "dutch": [0.01, 0.05, 0.1],
    "housing": [1.0, 3.0, 10.0],
    "opportunity": [0.01, 0.05, 0.1],
}
PENALTIES = {"C": [0.1, 1.0, 10.0], "alpha": [0.0, 10.0, 100.0]}
BOUNDED = ["probabilities", "both", "decisions"]
# Multiples of the middle η at which SCP is fitted too, to be met at any rival's held-out η.
PATH = [0.04, 0.1, 0.4, 0.7, 1.5, 3.0, 5.0]
# The rivals on held-out rows. Positive means aims at equal opportunity. SearchFair finds the hinge
# bound's models, and the upper bound is ours and slow.
_FOR_PARITY = ["Covariance", "Signed covariance", "Linearization", "Hinge bound", "Logistic bound"]
RIVALS = {
    "adult": _FOR_PARITY,
    "dutch": _FOR_PARITY,
    "housing": ["Covariance", "Signed covariance", "Linearization", "Explained variance"],
    "opportunity": ["Positive means", "Signed covariance", "Logistic bound"],
}
N_SPLITS = 8
LONG_PROOFS = {("housing", 3.0): {"max_rounds": 4000}}


def problem_of(data, eta, quick):
    """The paper's problem. "opportunity" is Adult by true sex, among those with a high income."""
    n_rows = 600 if quick else None
    if data == "opportunity":
        return build("adult", "observed", n_rows, eta=eta, conditional_on="positive")
    return build(data, "modelled", n_rows, eta=eta)


def lower_bound(case, quick):
    """A bound under every neutral model's objective, which the checker has verified."""
    problem = problem_of(*case, quick)
    rounds = {"max_rounds": 20} if quick else LONG_PROOFS.get(case, {})
    certificate = certify(problem, SCP().solve(problem).theta, **rounds)
    return [
        {"data": case[0], "eta": case[1], "is_global": certificate.is_global}
        | checked(problem, certificate)
    ]


def training(data, eta, method, quick):
    """One method's answer to that problem."""
    table = compare_solvers(
        {data: problem_of(data, eta, quick)},
        {method.name: method.build()},
        start="own",
        measure=lambda _, result: {"level": result.details.get("level", np.nan)},
    )
    kept = ["status", "objective", "achieved_eta", "level", "iterations", "cpu_seconds", "message"]
    return table.reindex(columns=kept).assign(method=method.name)


class Part(NamedTuple):
    """Some rows, and their viewpoint as the keywords of `fit`."""

    X: Any
    y: Any
    given: dict[str, Any]


@lru_cache(maxsize=1)
def parts_of(data, split, quick):
    """Training, validation and held-out rows. The encoder and g learn from the first alone."""
    bunch = load_adult(subset="all") if data in ("adult", "opportunity") else LOADERS[data]()
    ends = [300, 380] if data == "housing" else [600, 900] if quick else [9000, 14000]
    order = np.random.default_rng([SEED, split]).permutation(len(bunch.target))
    rows = np.split(order[: 3000 if quick else None], ends)
    X = make_encoder().fit(bunch.data.iloc[rows[0]]).transform(bunch.data)
    y, v = bunch.target.to_numpy(), bunch.sensitive_features.to_numpy()
    if data in ("housing", "opportunity"):
        return [Part(X[own], y[own], {"sensitive_features": v[own]}) for own in rows]
    G = converged_logistic().fit(X[rows[0]], v[rows[0]]).predict_proba(X)
    return [Part(X[own], y[own], {"sensitive_proba": G[own]}) for own in rows]


def estimator_of(data, method):
    """The estimator, and the name of its penalty."""
    if data == "housing":
        own = {"viewpoint": LinearRegression()}
        if method.name == "SCP":
            return NeutralLinearRegression(**own), "alpha"
        return SurrogateLinearRegression(surrogate=method.build(), **own), "alpha"
    own = {"conditional_on": "positive"} if data == "opportunity" else {}
    if method.name == "SCP":
        return NeutralLogisticRegression(proxy_estimator="weighted", **own), "C"
    return SurrogateLogisticRegression(surrogate=method.build(), **own), "C"


def scores(model, part):
    """The loss, and the η of both outputs. A regression's decisions are its cuts."""
    X, y, given = part
    if hasattr(model, "classes_"):
        proba, given = model.predict_proba(X), given | {"conditional_on": model.conditional_on}
        return {
            "loss": log_loss(y, proba),
            "accuracy": model.score(X, y),
            "eta_probabilities": eta_hat(y, proba, kind="probabilities", **given),
            "eta_decisions": eta_hat(y, model.predict(X), **given),
        }
    predicted = model.predict(X)
    viewpoint = {"sensitive_features": model.viewpoint_.predict(X)}
    viewpoint["viewpoint_noise"] = model.viewpoint_noise_
    kind = {"kind": "continuous", "target_noise": model.target_noise_}
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant model has none
        correlation = np.corrcoef(predicted, given["sensitive_features"])[0, 1]
    return {
        "loss": mean_squared_error(y, predicted),
        "correlation": abs(correlation),
        "eta_probabilities": eta_hat(None, predicted, **kind, **viewpoint),
        "eta_decisions": eta_hat(None, predicted, cuts=model.cuts, **viewpoint),
    }


def held_out(data, split, method, quick):
    """A row for each bounded output and η. A fit that fails keeps its row, with the cause."""
    train, validation, test = parts_of(data, split, quick)
    (template, penalty), middle = estimator_of(data, method), ETAS[data][1]

    @cache
    def validation_rank(value):
        model = clone(template).set_params(eta=middle, constrain=BOUNDED[0], **{penalty: value})
        model.fit(train.X, train.y, **train.given)
        return not model.result_.converged, scores(model, validation)["loss"]

    def measured(constrain, etas):
        chosen = PENALTIES[penalty][1] if quick else min(PENALTIES[penalty], key=validation_rank)
        template.set_params(constrain=constrain, **{penalty: chosen})
        for model in eta_path(template, train.X, train.y, etas=etas, **train.given):
            row = {"penalty": chosen, "status": str(model.result_.status)} | scores(model, test)
            yield row | {f"training_{key}": value for key, value in scores(model, train).items()}

    rows = []
    for constrain in BOUNDED[: 2 if quick or data == "housing" else None]:
        shown = [middle] if quick or constrain == "decisions" else ETAS[data]
        etas = shown + [round(x * middle, 6) for x in PATH[:: 3 if quick else 1]] * (
            method.name == "SCP"
        )
        with warnings.catch_warnings():
            for category in FitWarning, InputWarning, SideEffectWarning:  # the columns say the same
                warnings.simplefilter("ignore", category)
            try:
                found = list(measured(constrain, etas))
            except ValueError as error:
                found = [{"status": "error", "message": str(error)}] * len(etas)
        for eta, row in zip(etas, found, strict=True):
            rows.append({"constrain": constrain, "eta": eta, "is_shown": eta in shown} | row)
    return pd.DataFrame(rows).assign(method=method.name)


def study(run: Run) -> None:
    """Write the tables `surrogates_bound`, `_training`, `_ccp` and `_held_out`."""
    outside, quick, few = (
        in_files(run.surrogate_files),
        [run.quick],
        slice(2 if run.quick else None),
    )
    names = run.available("adult", "housing") if run.quick else run.available(*ETAS)
    etas = {data: ETAS[data][1:2] if run.quick else ETAS[data] for data in names}
    cases = [(data, eta) for data in names for eta in etas[data]]
    longest_first = sorted(cases, key=lambda case: case not in LONG_PROOFS)
    bounds = run.sweep(lower_bound, {"case": longest_first, "quick": quick})
    run.write("surrogates_bound", bounds.drop(columns="case"), by="data")
    for data in names:
        methods = built_in(data == "housing")[few] + outside
        grid = {"data": [data], "eta": etas[data], "method": methods, "quick": quick}
        run.write("surrogates_training", run.sweep(training, grid, timed=True), by="data")
        if data == "adult" and run.includes("exact"):
            grid |= {"eta": ETAS[data][1:2], "method": [Method(CCP)]}
            run.write("surrogates_ccp", run.sweep(training, grid, timed=True), by="data")
        methods = [*map(Method, ["SCP", *RIVALS[data]][few]), *outside]
        grid = {"data": [data], "split": range(4 if run.quick else N_SPLITS), "method": methods}
        run.write("surrogates_held_out", run.sweep(held_out, grid | {"quick": quick}), by="data")
