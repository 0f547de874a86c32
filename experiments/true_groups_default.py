"""The study `true_groups` for models that bound their decisions, as the default does."""

from typing import Any

import numpy as np

from experiments import Run
from experiments._populations import Setting, draw
from experiments.true_groups import ETA, Method, fit, score, summarise, true_ratios
from neutralcvx import NeutralLogisticRegression

N_DRAWS, BATCH = 60, 10
METHODS: dict[str, Method] = {
    "default, proxy alone": ("proxy", {}),
    "default, proxy and labels": ("proxy and labels", {}),
    "default, every label": ("every label", {}),
    "default, no bound": ("proxy", {"eta": np.inf}),
}
ALONE = "default, proxy alone"
CASES = [
    *((Setting(), method) for method in METHODS),
    (Setting(signal=0.6), ALONE),
    (Setting(signal=2.4), ALONE),
    (Setting(sharpness=2.5), ALONE),
    (Setting("five races"), ALONE),
    (Setting("five races"), "default, no bound"),
]


def measure(case: tuple[Setting, str], numbers: range) -> list[dict[str, Any]]:
    """A row for each draw. `true_eta` is the larger of the bounded outputs'."""
    (setting, method), lines = case, []
    for number in numbers:
        sample, model = draw(setting, number), NeutralLogisticRegression(eta=ETA)
        decisions = fit(model, METHODS[method], sample).predict(sample.X)
        outputs = {"decisions": decisions, "probabilities": model.predict_proba(sample.X)}
        ratios = {name: true_ratios(output, sample) for name, output in outputs.items()}
        scores = score(model, np.hstack([*map(np.ravel, ratios.values())]), decisions, sample)
        scores |= {f"true_eta_{output}": own.max() - 1 for output, own in ratios.items()}
        lines.append(setting._asdict() | {"method": method} | scores)
    return lines


def study(run: Run) -> None:
    """Write the table true_groups_default."""
    cases, batches = CASES, [range(start, start + BATCH) for start in range(0, N_DRAWS, BATCH)]
    if run.quick:
        cases = [(Setting(n_rows=2500), method) for method in METHODS]
        batches = [range(1)]
    draws = run.sweep(measure, {"case": cases, "numbers": batches})
    run.write("true_groups_default", summarise(draws))
