"""What a release promises: its interface, and estimators that it pickled.

`python tests/released.py`, with the release on the path, records both in tests/fixtures.
"""

import inspect
import json
import pickle
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from typer.main import get_command

import neutralcvx
from neutralcvx import baselines, datasets, solvers
from neutralcvx.cli import app

INTERFACE = Path(__file__).parent / "fixtures" / "released-interface.json"
PICKLES = Path(__file__).parent / "fixtures" / "released-estimators.pickle"
MODULES = (
    *("baselines", "convexification", "datasets", "estimators", "io", "metrics", "plots"),
    *("problems", "solvers", "studies", "viewpoints"),
)

_rng = np.random.default_rng(0)
X = _rng.normal(size=(120, 3))
SCORE, AGE = (X[:, :1] + X[:, 1:] + _rng.normal(size=(120, 2))).T
Y, SEX = np.where(SCORE > 0, "yes", "no"), np.where(AGE > 0, "f", "m")


def interface():
    """Every promised name, with the parameters of those that can be called."""
    found = {}
    for module in [neutralcvx, *(import_module(f"neutralcvx.{name}") for name in MODULES)]:
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            has_builtin_signature = value is solvers.Status or name.endswith("Warning")
            found[path] = None if has_builtin_signature else parameters(value)
            if inspect.isclass(value):
                found |= members(path, value)
    for path, value in returned_objects().items():
        found |= members(path, type(value))
        found |= {f"{path}.{name}": None for name in vars(value) if not name.startswith("_")}
    commands = get_command(app).commands
    for function in (command.callback for command in app.registered_commands):
        declared = inspect.signature(function).parameters
        for position, one in enumerate(commands[function.__name__].params):
            kind, default = get_args(declared[one.name].annotation)[0], declared[one.name].default
            is_flag = one.opts[0].startswith("-")
            for flag in one.opts if is_flag else [f"argument {position + 1}"]:
                entry = f"{kind} = {default}".replace("._local", "")  # Python 3.13's pathlib
                found[f"neutralcvx {function.__name__} {flag}"] = entry
    return found


def parameters(function):
    """Such as "eta: keyword-only = 0.05"."""
    return [
        f"{one.name}: {one.kind.description}"
        + ("" if one.default is one.empty else f" = {one.default!r}")
        for one in inspect.signature(function).parameters.values()
    ]


def members(path, kind):
    """The public members that a class has from this package."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("neutralcvx")]
    names = {name for base in own for name in vars(base)}
    names |= {one.name for one in fields(kind)} if is_dataclass(kind) else set()
    values = {name: getattr(kind, name, None) for name in names if not name.startswith("_")}
    return {
        f"{path}.{name}": parameters(value)
        if inspect.isroutine(value) and callable(value)
        else None
        for name, value in sorted(values.items())
    }


def returned_objects():
    """Objects that users are handed, and whose attributes are not all in their classes."""
    classifier, found = neutralcvx.NeutralLogisticRegression, {}
    for name, model, y in (
        ("classifier", classifier(certify=True), Y),
        ("decisions", classifier(constrain="decisions", eta=0.2), Y),
        ("regressor", neutralcvx.NeutralLinearRegression(), SCORE),
    ):
        problem = model.make_problem(X, y, sensitive_features=SEX)
        found[f"{name}.fit()"] = model.fit(X, y, sensitive_features=SEX)
        found[f"{name}.make_problem()"] = problem
        found[f"{name}.make_problem().at()"] = problem.at(problem.constant())
    return found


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
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in interface().items()]
    INTERFACE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    stored = {}
    for name, (model, inputs, target, given) in estimators().items():
        model.fit(inputs, target, **given)
        stored[name] = pickle.dumps(model), outputs(model, inputs, given)
    PICKLES.write_bytes(pickle.dumps((sklearn.__version__, stored)))
