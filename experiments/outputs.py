"""What it costs to bound both outputs, beside a bound on either alone.

The folds and groups are those of the study `decisions`. The fits are timed, so run nothing else.
"""

from time import perf_counter
from typing import Any

from sklearn.metrics import log_loss

from experiments import Run
from experiments.classification import folds_of
from experiments.decisions import WEIGHTED, viewpoint
from neutralcvx import NeutralLogisticRegression
from neutralcvx.metrics import eta_hat

ETAS = [0.01, 0.02, 0.05, 0.1]
OUTPUTS = ["both", "probabilities", "decisions"]


def measure(data: str, groups: str, eta: float, quick: bool) -> list[dict[str, Any]]:
    """A row for each fold and choice of `constrain`; the three take turns."""
    lines = []
    for fold, (train, test) in enumerate(folds_of(data, quick)[: 1 if quick else None]):
        given = viewpoint(train, groups)
        for constrain in OUTPUTS:
            model = NeutralLogisticRegression(eta=eta, constrain=constrain, **WEIGHTED)
            began = perf_counter()
            model.fit(train.X, train.y, **given)
            seconds, proba = perf_counter() - began, model.predict_proba(train.X)
            line = {
                "log_loss": log_loss(train.y, proba),
                "eta_probabilities": eta_hat(None, proba, kind="probabilities", **given),
                "eta_decisions": eta_hat(None, model.predict(train.X), **given),
                "held_out_log_loss": log_loss(test.y, model.predict_proba(test.X)),
                "held_out_accuracy": model.score(test.X, test.y),
            }
            lines.append({"constrain": constrain, "fold": fold, "seconds": seconds} | line)
    return lines


def study(run: Run) -> None:
    """Write the table outputs."""
    grid: dict[str, Any] = {"data": run.available("adult", "dutch"), "groups": ["true", "imputed"]}
    grid |= {"eta": [0.05] if run.quick else ETAS, "quick": [run.quick]}
    run.write("outputs", run.sweep(measure, grid, timed=True), by="data")
