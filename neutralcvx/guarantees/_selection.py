"""Keep the loosest candidate whose limits all hold, and say what is promised of it.

Take the tightest candidate that breaks some constraint in the population. Its test of that one
constraint passes with a chance of at most 1 − confidence, so the number of constraints needs no
correction. Looser candidates share its sampling error and lie further out, so they pass only if it
does. This is a large-sample argument, and it passes over that the tested rows guide the search. So
the coverage is measured.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from neutralcvx._intervals import Interval
from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx.constraints import NOBODY, Indicators
from neutralcvx.exceptions import FitWarning, InfeasibleError, InputError
from neutralcvx.guarantees._advice import describe_small_groups, needs, small_groups
from neutralcvx.guarantees._candidates import Candidates, shrunk
from neutralcvx.guarantees._evidence import Evidence
from neutralcvx.guarantees._guarantee import Guarantee
from neutralcvx.guarantees._margins import Margins, Tests
from neutralcvx.solvers import Result, Status, TestableFamily

_SUBJECTS = {"cuts": "selections at every cut"}
_FEW_ROWS = 10
_NO_LOSS = 5e-4  # of accuracy


def select(
    family: TestableFamily, untightened: Result, evidence: Evidence, held: Any, confidence: float
) -> tuple[TestableFamily, Result, Guarantee]:
    """The most accurate model that passes its test, and what is promised of it.

    `untightened` is the fit under the bounds as they were asked for. `held` are any rows set aside,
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
    tests = Tests(constraints, evidence)

    def test(family: TestableFamily, theta: Array, tests: Tests = tests) -> Margins:
        fitted = family.outcomes(theta)
        return tests.margins(fitted if held is None else family.outcomes(theta, held), fitted, z)

    candidates = Candidates(family, untightened, tests, test)
    passed, failed = candidates.passed, candidates.failed
    if passed is not None and passed.result.status == Status.CONSTANT:
        passed = None
    was_constant = untightened.status == Status.CONSTANT
    small = {} if was_constant else small_groups(failed.margins)
    remarks = [describe_small_groups(small, evidence.indicators)] if small else []
    remarks += [f"So is the fit without {option.confidence}. {untightened.message}"] * was_constant

    # Only the built-in bounds are known to hold for a constant model in any population.
    custom = [bound for bound, _ in constraints.indicators.stored]
    constant = None if custom else shrunk(family, untightened, 0.0)
    if (chosen := constant if passed is None else passed.result) is None:
        obstacles = custom or [*filter(None, [constraints.rate])]
        raise InfeasibleError(
            "The data can prove nothing: no model passes its test, and "
            f"{next(iter(obstacles), 'coef_constraints')} rules out the constant one. Loosen the "
            f"bounds, or add rows or labels. {''.join(remarks)}".strip(),
            obstacles,
        )
    accuracy, plain_accuracy = (family.accuracy(one.theta) for one in (chosen, untightened))
    more_labels: int | None = 0
    more_rows: int | None = 0
    if was_constant:
        more_labels = more_rows = None
    elif not failed.margins.are_met and (passed is None or plain_accuracy - accuracy >= _NO_LOSS):
        ideal = test(family, failed.result.theta, Tests(constraints, evidence.fully_labelled()))
        more_labels, more_rows = needs(failed.margins, ideal, evidence)
    worst, each, indicators = failed.margins.worst, failed.margins.comparisons, evidence.indicators
    v, k = failed.margins.doubtful[worst], each.only_class[worst[1]]
    if each.reference[worst[1]] == NOBODY:
        cell = constraints.indicators.describe(v)[0], None, None
    else:
        cell = *indicators.groups[v], indicators.strata[v]
    n_given = family.outcomes(untightened.theta)[:, k :: len(constraints.classes)].sum(axis=0)
    is_rare = (n_given < _FEW_ROWS) & (np.array(family.tested) != "cuts")
    is_class_rare = passed is None and not was_constant and bool(is_rare.any())
    *others, last = (_SUBJECTS.get(name, name) for name in dict.fromkeys(family.tested))
    if passed is not None and (n_cuts := family.tested.count("cuts")):
        remarks.append(f"The test covers the range of {option.cuts} at {n_cuts} places.")
    guarantee = Guarantee(
        confidence=confidence,
        subject=" and ".join(filter(None, [", ".join(others), last])),
        bounds=constraints.stated,
        scope=evidence.scope,
        assumptions=evidence.assumptions,
        sets_rows_aside=evidence.split.sets_aside,
        n_rows=evidence.n_tested,
        n_labelled=evidence.n_labelled,
        labels_look_random=evidence.is_random,
        is_constant=passed is None,
        limiting_viewpoint=cell[0],
        limiting_group=cell[1],
        limiting_stratum=cell[2],
        limiting_class=constraints.classes.tolist()[k],
        is_class_rare=is_class_rare,
        small_groups=[] if is_class_rare else [indicators.groups[cell][1] for cell in small],
        remarks=remarks * (not is_class_rare) + evidence.remarks,
        measure=family.measure,
        accuracy=accuracy,
        plain_accuracy=plain_accuracy,
        more_labels=more_labels,
        more_rows=more_rows,
        ratios=passed
        and _table(passed.margins.ratios, indicators, constraints.classes, family.tested),
    )
    gain = plain_accuracy - family.accuracy((constant or chosen).theta)
    if passed is None or plain_accuracy - accuracy > max(gain / 2, 0.01):
        warnings.warn(guarantee.message, FitWarning, stacklevel=2)
    return family if passed is None else passed.family, chosen, guarantee


def _table(
    ratios: Interval, indicators: Indicators, names: Any, outputs: Sequence[str]
) -> pd.DataFrame:
    classes = names.tolist()
    cells = [(*group, k, one) for one in outputs for k in classes for group in indicators.groups]
    table = pd.DataFrame(cells, columns=["viewpoint", "group", "prediction", "output"])
    if indicators.within is not None:
        table["stratum"] = indicators.strata * len(classes) * len(outputs)
    ratio, low, high = map(np.ravel, ratios)
    table = table.assign(ratio=ratio, low=low, high=high)
    # Of all the cuts, a cell is shown at the one where its upper limit is highest.
    keys = list(table.columns[:-3])
    return (
        table.sort_values("high").drop_duplicates(keys, keep="last").sort_index(ignore_index=True)
    )
