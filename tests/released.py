"""Estimators that a release pickled.

`python tests/released.py`, with the release on the path, records them in tests/fixtures.
"""

import inspect
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import neutralcvx
from neutralcvx import baselines, datasets, solvers

PICKLES = Path(__file__).parent / "fixtures" / "released-estimators.pickle"

_rng = np.random.default_rng(0)
X = _rng.normal(size=(120, 3))
SCORE, AGE = (X[:, :1] + X[:, 1:] + _rng.normal(size=(120, 2))).T
Y, SEX = np.where(SCORE > 0, "yes", "no"), np.where(AGE > 0, "f", "m")


def estimators():
    """Unfitted estimators of every kind, each with the arguments of its `fit`."""
    classifier = neutralcvx.NeutralLogisticRegression
    regressor, rule = neutralcvx.NeutralLinearRegression, neutralcvx.NeutralPostProcessor
    several = neutralcvx.Viewpoints([("sex", None, "sex"), ("age", LinearRegression(), "age")])
    frozen = FrozenEstimator(LogisticRegression().fit(X, SEX))
    by_sex, people = {"sensitive_features": SEX}, pd.DataFrame({"sex": SEX, "age": AGE})
    on_labels = {
        "certified": classifier(certify=True, min_ratio=0.9, threshold=0.4),
        "learnt viewpoint": classifier(viewpoint=LogisticRegression(), solver=solvers.SCP()),
        "frozen viewpoint": classifier(viewpoint=frozen, solver=solvers.SCP(loss="exact")),
        "decisions": classifier(constrain="decisions", eta=0.2),
        "Shor": classifier(solver=solvers.Shor()),
        "MultiStart": classifier(solver=solvers.MultiStart(solvers.SLSQP(), n_starts=2)),
        "search": GridSearchCV(classifier(), {"eta": [0.1]}, cv=2),
        "post-processor": rule(LogisticRegression(), eta=0.2),
        "post-processor with a model": rule(LogisticRegression(), viewpoint=frozen, eta=0.2),
        "LR": baselines.LogisticBaseline(),
        "NB": baselines.NaiveBayesBaseline(),
        "CV2NB": baselines.TwoNaiveBayes(),
        "PR": baselines.PrejudiceRemover(),
        "Lipschitz": baselines.LipschitzClassifier(n_anchors=20, parity=0.1, random_state=0),
        "surrogate": baselines.SurrogateLogisticRegression(level=0.1),
    }
    encoded = make_pipeline(datasets.make_encoder(), classifier(viewpoint=frozen))
    return {name: (model, X, Y, by_sex) for name, model in on_labels.items()} | {
        "three classes": (classifier(), X, np.digitize(SCORE, [-1, 1]), by_sex),
        "several": (classifier(viewpoint=several, eta=0.2), X, Y, {"sensitive_features": people}),
        "regression": (
            regressor(viewpoint=LinearRegression()),
            X,
            SCORE,
            {"sensitive_features": AGE},
        ),
        "surrogate regression": (baselines.SurrogateLinearRegression(level=0.1), X, SCORE, by_sex),
        "pipeline": (encoded, pd.DataFrame(X, columns=list("abc")), Y, {}),
    }


def outputs(model, X, given):
    """All that a fitted estimator says about some rows."""
    found = {}
    for name in ("predict", "predict_proba", "decision_function", "measure_eta"):
        if hasattr(model, name):
            accepted = inspect.signature(getattr(model, name)).parameters
            options = {key: value for key, value in given.items() if key in accepted}
            found[name] = np.asarray(getattr(model, name)(X, **options))
    return found


if __name__ == "__main__":
    stored = {}
    for name, (model, inputs, target, given) in estimators().items():
        model.fit(inputs, target, **given)
        stored[name] = pickle.dumps(model), outputs(model, inputs, given)
    PICKLES.write_bytes(pickle.dumps((sklearn.__version__, stored)))
