"""The paper's data sets as arrays with a viewpoint, for the studies of convexification."""

from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from sklearn.linear_model import LinearRegression

from experiments._run import LOADERS, PAPER, SEED
from neutralcvx import NeutralLinearRegression, NeutralLogisticRegression
from neutralcvx.baselines import converged_logistic
from neutralcvx.checker import check_proof
from neutralcvx.convexification import save_proof
from neutralcvx.datasets import make_encoder
from neutralcvx.viewpoints import DiscreteViewpoint


@cache
def arrays(data, viewpoint, n_rows=None):
    """X, y, the arguments of `fit`, and the estimator's own, on all rows or a seeded sample.

    `viewpoint` is "modelled", "observed", or "many groups": sex by race on Adult, and sex by
    country of birth on the Dutch Census, both observed.
    """
    bunch = LOADERS[data]()
    frame = bunch.frame
    if n_rows is not None and n_rows < len(frame):
        frame = frame.sample(n_rows, random_state=SEED)
    inputs, y = frame[bunch.data.columns], frame[bunch.target.name].to_numpy()
    groups = frame[bunch.sensitive_features.name]
    if viewpoint == "many groups":
        second = {"adult": "race", "dutch": "country_birth"}[data]
        inputs, groups = inputs.drop(columns=second), frame[["sex", second]]
    X = np.ascontiguousarray(make_encoder().fit_transform(inputs))
    if data == "housing":
        return X, y, {"sensitive_features": groups.to_numpy()}, {"viewpoint": LinearRegression()}
    if viewpoint == "modelled":
        G = converged_logistic().fit(X, groups).predict_proba(X)
    else:
        G = DiscreteViewpoint.from_labels(groups).proba
    return X, y, {"sensitive_proba": G}, {}


@lru_cache(maxsize=1)
def build(data, viewpoint, n_rows=None, **options):
    """The problem, with the estimator's `options`."""
    X, y, given, own = arrays(data, viewpoint, n_rows)
    model = (NeutralLinearRegression if data == "housing" else NeutralLogisticRegression)(**PAPER)
    return model.set_params(**own, **options).make_problem(X, y, **given)


def checked(problem, certificate):
    """The bound that the checker verifies, its time and the proof's size. A refusal raises."""
    with TemporaryDirectory() as folder:
        proof, rows = Path(folder, "proof.npz"), Path(folder, "rows.csv")
        save_proof(problem, certificate, proof, rows=rows)
        began, verdict = perf_counter(), check_proof(proof, rows)
        return {
            "checked_bound": verdict.lower_bound,
            "check_seconds": perf_counter() - began,
            "proof_mb": proof.stat().st_size / 1e6,
        }
