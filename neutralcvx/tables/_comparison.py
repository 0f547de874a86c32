"""SCP, Shor and SLSQP on one problem: a data set of the paper, or a user's table."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from neutralcvx._scores import decisions
from neutralcvx._terms import option
from neutralcvx._typing import Array, Table
from neutralcvx.convexification import certify
from neutralcvx.estimators import CONTINUOUS_ETA
from neutralcvx.solvers import SCP, SLSQP, Result, Status
from neutralcvx.studies import compare_solvers, paper_problem
from neutralcvx.tables._data import TableData
from neutralcvx.tables._design import FitArguments
from neutralcvx.tables._fit import Progress
from neutralcvx.tables._settings import Settings
from neutralcvx.tables._stand_ins import warn_of_stand_ins

_TITLES = {"adult": "Adult", "dutch": "Dutch Census", "housing": "Housing"}
_ROUNDS = 150


@dataclass(frozen=True)
class Case:
    """A problem, the rows behind it, and words for it.

    Attributes
    ----------
    constrained : str
        What η bounds, such as "probabilities against a model of sex".
    """

    title: str
    constrained: str
    problem: Any
    X: Table
    y: Array
    weight: Array | None = None

    @property
    def score_name(self) -> str:
        """Either "accuracy" or "rmse"."""
        return "accuracy" if hasattr(self.problem, "classes") else "rmse"

    def measure(self, problem: Any, result: Result) -> dict[str, float]:
        """A solver's score on the training rows, and how far from the global optimum it can be."""
        coef, intercept = problem.coefficients(result.theta)
        scores = self.X @ coef.T + intercept
        if self.score_name == "rmse":
            score = np.sqrt(np.average((scores - self.y) ** 2, weights=self.weight))
        else:
            score = np.average(problem.classes[decisions(scores)] == self.y, weights=self.weight)
        gap = max(1 - self.lower_bound / max(result.objective, 1e-300), 0.0)
        is_known = np.isfinite(gap) and result.status != Status.NO_NEUTRAL_POINT
        return {self.score_name: float(score), "relative_gap": gap if is_known else np.nan}

    @cached_property
    def lower_bound(self) -> float:
        """One bound for every solver's point, from a short search."""
        return certify(
            self.problem, SCP().solve(self.problem).theta, max_rounds=_ROUNDS
        ).lower_bound


def paper_case(name: str, eta: float | None) -> Case:
    """One of the paper's data sets, with its modelled viewpoint."""
    options: dict[str, Any] = {} if eta is None else {"eta": eta}
    bunch = paper_problem(name, **options)
    constrained = "probabilities against a model of sex"
    if name == "housing":
        constrained = "predictions against a model of LSTAT"
    return Case(_TITLES[name], constrained, bunch.problem, bunch.X, bunch.y)


def table_case(data: TableData, settings: Settings, eta: float | None) -> Case:
    """The paper's problem on a table: a bound on probabilities, against any proxy as it is."""
    if settings.constrain not in (None, "probabilities") or settings.threshold is not None:
        raise ValueError(
            "Solvers are compared on the paper's smooth problem, so compare bounds only "
            f"probabilities, and takes no {option.threshold}."
        )
    settings = replace(settings, constrain="probabilities")
    eta = CONTINUOUS_ETA if eta is None and not data.classes else eta
    if any(one.is_proxy_alone for one in data.roles.viewpoints):
        settings = replace(settings, proxy_estimator="weighted")
    estimator = settings.estimator(data, eta=eta)
    warn_of_stand_ins(data)
    design = FitArguments(data, settings)
    problem = estimator.make_problem(design.X, design.y, **design.keywords)
    return Case(data.table.name, settings.describe(data), problem, design.X, design.y, data.weight)


def compare_on(
    case: Case, *, time_limit: float, progress: Progress
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table and the history of `compare_solvers`, with the score and the certified gap."""
    progress("Finding the common start", "")
    # SLSQP alternates between SciPy's BLAS and NumPy's, whose threads would fight and slow it.
    with threadpool_limits(1):
        table, history = compare_solvers(
            {case.title: case.problem},
            {name: name for name in ("SCP", "Shor", "SLSQP")}
            | {"SLSQP with Hessian": SLSQP(precondition=True)},
            time_limit=time_limit,
            measure=case.measure,
            progress=lambda _, name, step: progress(
                f"Running {name}", f"iteration {step.iteration}"
            ),
            return_history=True,
        )
    columns = dict.fromkeys([*table.columns, case.score_name, "relative_gap"])
    return table.reindex(columns=list(columns)).assign(constrained=case.constrained), history
