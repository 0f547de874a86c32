"""Test the candidates in a fixed order, and keep the last that passes.

This is fixed-sequence testing, with an intersection-union test for each candidate. Take the first
candidate that violates some constraint in the population. A violating model is returned only if the
test of that one constraint wrongly passes, so no correction for multiplicity is needed.
"""

import warnings
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from neutralcvx._intervals import Interval
from neutralcvx._terms import option
from neutralcvx.constraints import NOBODY, Indicators
from neutralcvx.exceptions import FitWarning, InfeasibleError, InputError
from neutralcvx.guarantees._candidates import Candidate, Candidates, shrunk
from neutralcvx.guarantees._evidence import Evidence
from neutralcvx.guarantees._guarantee import Guarantee
from neutralcvx.guarantees._margins import Tests
from neutralcvx.solvers import Result, TestableFamily

_GROWTHS = np.geomspace(1.1, 10_000, 64)
_FEW_ROWS = 10
_NO_LOSS = 5e-4  # of accuracy
_NO_ROOM = 1e-3  # in margins of error, which a fit that ends on its bound has by rounding


def select(
    family: TestableFamily, untightened: Result, evidence: Evidence, held: Any, confidence: float
) -> tuple[TestableFamily, Result, Guarantee]:
    """The most accurate model that the rows set aside vouch for, and what is promised of it.

    `untightened` is the fit under the bounds as they were asked for. `held` are the rows set aside,
    in the form that `family.outcomes` takes. The family that is returned has the model's tightened
    constraints.
    """
    z, constraints = stats.norm.isf(1 - confidence), family.constraints
    if not constraints.without(constraints.rate).stated or len(evidence.indicators.groups) < 2:
        raise InputError(
            f"{option.confidence} has nothing to guarantee: it needs two groups or more, and a "
            f"finite {option.eta} or another bound.",
            "confidence",
        )
    # A low confidence narrows the limits but not the sampling error, so candidates assume 95%.
    tests, passed = Tests(constraints, evidence), None
    candidates = Candidates(family, untightened, tests, max(z, stats.norm.isf(0.05)))
    for candidate in reversed(candidates.all):
        last = tests.test(family.outcomes(candidate.result.theta, held), candidate.outcomes, z)
        if not last.are_met:
            break
        passed, ratios = candidate, last.ratios

    # Only the built-in bounds are known to hold for a constant model in any population.
    custom = [bound for bound, _ in constraints.indicators.stored]
    constant = None if custom else shrunk(family, untightened, 0.0)
    if (chosen := constant if passed is None else passed.result) is None:
        obstacles = custom or [*filter(None, [constraints.rate])]
        raise InfeasibleError(
            "The data can prove nothing: the rows set aside vouch for no model, and "
            f"{next(iter(obstacles), 'coef_constraints')} rules out the constant one. Loosen the "
            "bounds, or add rows or labels.",
            obstacles,
        )
    accuracy, plain_accuracy = (family.accuracy(one.theta) for one in (chosen, untightened))
    is_free = plain_accuracy - accuracy < _NO_LOSS
    growth = 1.0 if is_free else _growth(candidates.fits[-1], tests, z)
    more_labels, more_rows = _needs(growth, evidence)
    v, reference, _, _, k, *_ = last.limiting
    indicators, outputs = evidence.indicators, list(family.evaluate(chosen.theta))
    if reference == NOBODY:
        cell = constraints.indicators.describe(v)[0], None, None
    else:
        cell = *indicators.groups[v], indicators.strata[v]
    n_given = candidates.fits[0].outcomes[:, k :: len(constraints.classes)].sum(axis=0)
    guarantee = Guarantee(
        confidence=confidence,
        subject=" and ".join(outputs),
        bounds=constraints.stated,
        scope=evidence.scope,
        assumptions=evidence.assumptions,
        n_rows=evidence.n_held,
        n_labelled=evidence.n_labelled,
        labels_look_random=evidence.is_random,
        is_constant=passed is None,
        limiting_viewpoint=cell[0],
        limiting_group=cell[1],
        limiting_stratum=cell[2],
        limiting_class=constraints.classes.tolist()[k],
        is_class_rare=passed is None and bool(n_given.min() < _FEW_ROWS),
        accuracy=accuracy,
        plain_accuracy=plain_accuracy,
        more_labels=more_labels,
        more_rows=more_rows,
        ratios=None if passed is None else _table(ratios, indicators, constraints.classes, outputs),
    )
    gain = plain_accuracy - family.accuracy((constant or chosen).theta)
    if passed is None or plain_accuracy - accuracy > max(gain / 2, 0.01):
        warnings.warn(guarantee.message, FitWarning, stacklevel=2)
    return family if passed is None else passed.family, chosen, guarantee


def _growth(safest: Candidate, tests: Tests, z: float) -> float | None:
    """The multiple of the labels at which the safest fit's forecast slack doubles, to 2 or more.

    That wins back about half of the lost accuracy. None if no multiple up to 10,000 will do.
    """
    if (least_slack := safest.forecast.least_slack) < _NO_ROOM:
        return None

    def is_enough(growth: float) -> bool:
        return tests.forecast(safest.outcomes, z, growth).least_slack >= 2 * max(least_slack, 1)

    position = bisect_left(_GROWTHS, True, key=is_enough)
    return float(_GROWTHS[position]) if position < len(_GROWTHS) else None


def _needs(growth: float | None, evidence: Evidence) -> tuple[int | None, int | None]:
    """The further labels and rows, to two digits."""
    if growth is None:
        return None, None
    labels = (growth - 1) * evidence.n_scarce if evidence.n_labelled else 0
    rows = max(growth * evidence.n_scarce - evidence.n_rows, 0)
    return int(float(f"{np.ceil(labels):.2g}")), int(float(f"{np.ceil(rows):.2g}"))


def _table(
    ratios: Interval, indicators: Indicators, names: Any, outputs: Sequence[str]
) -> pd.DataFrame:
    classes = names.tolist()
    cells = [(*group, k, one) for one in outputs for k in classes for group in indicators.groups]
    table = pd.DataFrame(cells, columns=["viewpoint", "group", "prediction", "output"])
    if indicators.within is not None:
        table["stratum"] = indicators.strata * len(classes) * len(outputs)
    ratio, low, high = map(np.ravel, ratios)
    return table.assign(ratio=ratio, low=low, high=high)
