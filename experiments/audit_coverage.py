"""How often the audit's 95% intervals hold the truth, in populations where that is known."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from experiments import SEED, Run
from neutralcvx.metrics import eta_hat, impact_ratio, normalized_prejudice_index, ratio_table
from neutralcvx.studies import audit


class Population(NamedTuple):
    """Strata, each with its own chances of the predictions and its own g(v | x)."""

    n_rows: int
    shares: list[float]
    class_chances: list[list[float]]
    group_proba: list[list[float]] | None = None  # None: each stratum is an observed group
    kind: str = "decisions"
    weight_spread: float = 0.0  # of the logarithm of survey weights


def two_classes(*rates: float) -> list[list[float]]:
    """Class chances from selection rates."""
    return [[1 - rate, rate] for rate in rates]


SOFT = two_classes(0.05, 0.3, 0.6, 0.9)
POPULATIONS = {
    "η = 0": Population(2000, [0.67, 0.33], two_classes(0.2, 0.2)),
    "η = 0, 60 rows": Population(60, [0.5, 0.5], two_classes(0.3, 0.3)),
    "η = 0, rare selection and group": Population(1000, [0.97, 0.03], two_classes(0.03, 0.03)),
    "η = 0, 3 classes, 6 groups": Population(
        1500, [0.5, 0.2, 0.15, 0.1, 0.03, 0.02], [[0.7, 0.25, 0.05]] * 6
    ),
    "η = 0, group probabilities": Population(1000, [0.25] * 4, two_classes(*[0.2] * 4), SOFT),
    "η = 0, survey weights": Population(1000, [0.8, 0.2], two_classes(0.2, 0.2), weight_spread=1.0),
    "disparity": Population(2000, [0.67, 0.33], two_classes(0.26, 0.08)),
    "disparity, near total": Population(300, [0.6, 0.4], two_classes(0.98, 0.02)),
    "disparity, minority rarely selected": Population(1000, [0.9, 0.1], two_classes(0.09, 0.01)),
    "disparity, group probabilities": Population(
        1000, [0.25] * 4, two_classes(0.05, 0.1, 0.3, 0.5), SOFT
    ),
    "disparity, predicted probabilities": Population(
        500, [0.7, 0.3], two_classes(0.3, 0.15), kind="probabilities"
    ),
}


def draw_sample(population: Population, generator: np.random.Generator) -> dict[str, Any]:
    """The arguments of one audit."""
    n_rows, chances = population.n_rows, np.array(population.class_chances)
    stratum = generator.choice(len(chances), n_rows, p=population.shares)
    if population.kind == "decisions":
        y_pred = generator.multinomial(1, chances[stratum]).argmax(axis=1)
    else:
        y_pred = generator.beta(*(2 * chances[stratum].T[::-1]))
    viewpoint = (
        {"sensitive_features": stratum}
        if population.group_proba is None
        else {
            "sensitive_proba": np.array(population.group_proba)[stratum],
            "proxy_estimator": "weighted",
        }
    )
    weight = generator.lognormal(sigma=population.weight_spread, size=n_rows)
    return {"y_pred": y_pred, "sample_weight": weight, "kind": population.kind} | viewpoint


def measure(population: str, n_samples: int) -> list[dict[str, Any]]:
    """The share of samples in which each measure's interval, or a whole table's, is right."""
    chosen, generator = POPULATIONS[population], np.random.default_rng(SEED)
    chances = np.array(chosen.class_chances)
    strata = {
        "sensitive_proba": chosen.group_proba or np.eye(len(chances)),
        "sample_weight": chosen.shares,
        "kind": "probabilities",
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*has only one row")  # a stratum is one row here
        ratios = ratio_table(None, chances, **strata).to_numpy()
        summary = [
            eta_hat(None, chances, **strata),
            normalized_prejudice_index(None, chances, **strata),
            impact_ratio(None, chances, pos_label=1, **strata),
        ]
        reports = [audit(**draw_sample(chosen, generator), pos_label=1) for _ in range(n_samples)]
    rates = ratios * (chosen.shares @ chances)[:, None]

    def covers(table: Any, truth: Any) -> np.ndarray:
        return (table["low"].to_numpy() - 1e-12 <= truth) & (
            truth <= table["high"].to_numpy() + 1e-12
        )

    hits = [
        [
            *covers(report.summary, np.array(summary)),
            covers(report.ratios, ratios.ravel()).all(),
            covers(report.rates, rates.ravel()).all(),
        ]
        for report in reports
    ]
    names = ["eta_hat", "npi", "impact_ratio", "all_ratios", "all_rates"]
    setting = {"n_rows": chosen.n_rows, "true_eta": round(summary[0], 9)}
    return [setting | dict(zip(names, np.mean(hits, axis=0), strict=True))]


def study(run: Run) -> None:
    """Write the table audit_coverage."""
    grid = {"population": list(POPULATIONS), "n_samples": [20 if run.quick else 1000]}
    run.write("audit_coverage", run.sweep(measure, grid))
