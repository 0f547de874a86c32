"""Test the candidates in a fixed order, and keep the last that passes.

A candidate passes only if every cell does, and the order is set before any test. A model that
breaks a bound is therefore returned only if the first such candidate passes the test of one cell
that it breaks. So neither the cells nor the candidates need a correction for their number.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from neutralcvx._validation import warn
from neutralcvx.guarantees._evidence import Evidence
from neutralcvx.guarantees._families import Family
from neutralcvx.guarantees._guarantee import Guarantee
from neutralcvx.guarantees._ladder import Ladder, Margins, Rung

_GROWTHS = np.geomspace(1.1, 10_000, 64)
_FEW_ROWS = 10
_NO_LOSS = 5e-4  # of accuracy
_NO_ROOM = 1e-3  # of safety, which a fit that ends on its bound has by rounding


def select(family: Family, evidence: Evidence, confidence: float) -> tuple[Any, Guarantee]:
    """The most accurate model that the rows set aside vouch for, and what is promised of it."""
    z, constraints = stats.norm.isf(1 - confidence), family.constraints
    if not constraints.without(constraints.rate).stated or len(evidence.columns.groups) < 2:
        raise ValueError(
            "confidence has nothing to guarantee: it needs two groups or more, and a finite eta, "
            "min_ratio or min_impact_ratio."
        )
    if (plain := family.fit()) is None:
        raise ValueError(
            "No model meets every demand. A fit without confidence says which conflict."
        )
    # At a low confidence the widths vanish, but the noise that the rungs must span does not.
    ladder, passed = Ladder(family, plain, evidence, max(z, stats.norm.isf(0.05))), None
    for candidate, _ in reversed(ladder.rungs):
        limits = evidence.test(family.held_outcome(candidate), candidate.outcome, z)
        if not (last := Margins(limits.ratios, ladder.tested)).are_met:
            break
        passed = Rung(candidate, last)

    constant = family.constant()
    chosen = constant if passed is None else passed.candidate
    if chosen is None:
        raise ValueError(
            "The data can prove nothing: the rows set aside vouch for no model, and "
            f"{constraints.rate or 'coef_constraints'} forbids the constant one. Loosen the "
            "bounds, or add rows or labels."
        )
    (k, v), columns = last.limiting, evidence.columns
    is_free = plain.accuracy - chosen.accuracy < _NO_LOSS
    growth = 1.0 if is_free else _growth(ladder.fits[-1], evidence, z)
    more_labels, more_rows = _needs(growth, evidence)
    n_given = plain.outcome[:, k :: len(constraints.classes)].sum(axis=0)
    stated = {one.option: one.value for one in constraints.demands}
    guarantee = Guarantee(
        confidence=confidence,
        subject=" and ".join(family.outputs),
        eta=family.constraints.eta,
        min_ratio=family.constraints.min_ratio,
        min_impact_ratio=stated.get("min_impact_ratio"),
        selection_rate=stated.get("selection_rate"),
        scope=evidence.scope,
        assumptions=evidence.assumptions,
        n_rows=evidence.n_held,
        n_labelled=evidence.n_labelled,
        labels_look_random=evidence.is_random,
        is_constant=passed is None,
        limiting_viewpoint=columns.groups[v][0],
        limiting_group=columns.groups[v][1],
        limiting_stratum=columns.strata[v],
        limiting_class=family.constraints.classes.tolist()[k],
        is_class_rare=passed is None and bool(n_given.min() < _FEW_ROWS),
        accuracy=chosen.accuracy,
        plain_accuracy=plain.accuracy,
        more_labels=more_labels,
        more_rows=more_rows,
        ratios=None if passed is None else _table(passed.margins, family.outputs),
    )
    gain = plain.accuracy - (constant or chosen).accuracy
    if passed is None or plain.accuracy - chosen.accuracy > max(gain / 2, 0.01):
        warn(guarantee.message)
    return chosen.model, guarantee


def _growth(safest: Rung, evidence: Evidence, z: float) -> float | None:
    """How many times the labels would halve the margins, and let the safest fit pass with ease."""
    candidate, margins = safest
    if margins.safety < _NO_ROOM:
        return None

    def is_enough(growth: float) -> bool:
        forecast = evidence.forecast(candidate.outcome, z, growth)
        return Margins(forecast.ratios, margins.constraints).safety >= 2 * max(margins.safety, 1)

    position = bisect_left(_GROWTHS, True, key=is_enough)
    return float(_GROWTHS[position]) if position < len(_GROWTHS) else None


def _needs(growth: float | None, evidence: Evidence) -> tuple[int | None, int | None]:
    """The further labels and rows, to two digits."""
    if growth is None:
        return None, None
    labels = (growth - 1) * evidence.n_scarce if evidence.n_labelled else 0
    rows = max(growth * evidence.n_scarce - evidence.n_rows, 0)
    return int(float(f"{np.ceil(labels):.2g}")), int(float(f"{np.ceil(rows):.2g}"))


def _table(margins: Margins, outputs: Sequence[str]) -> pd.DataFrame:
    columns, classes = margins.constraints.columns, margins.constraints.classes.tolist()
    cells = [(*group, k, one) for one in outputs for k in classes for group in columns.groups]
    table = pd.DataFrame(cells, columns=["viewpoint", "group", "prediction", "output"])
    if columns.within is not None:
        table["stratum"] = columns.strata * len(classes) * len(outputs)
    ratio, low, high = map(np.ravel, margins.ratios)
    return table.assign(ratio=ratio, low=low, high=high)
