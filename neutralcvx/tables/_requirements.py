"""An audit's main measures, over the whole table and by period, held against requirements."""

import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.io import UserTable, is_number
from neutralcvx.studies import Audit, Finding

MAX_PERIODS = 200
MET, FAILED, NOT_SHOWN = "met", "failed", "not shown"

_ROUNDING = 1e-9
_UNKNOWN = Finding(np.nan, np.nan, np.nan, {})


class Requirement(NamedTuple):
    """A `limit` on a measure: a greatest one if `sign` is 1, and a least one if it is −1."""

    sign: int
    limit: float | None

    def verdict(self, found: Finding, is_informative: bool) -> str | None:
        """It is met only if the whole interval meets it, and fails if the estimate does not."""
        if self.limit is None:
            return None
        unfavourable = found.high if self.sign > 0 else found.low
        if self.sign * (found.estimate - self.limit) > _ROUNDING:
            return FAILED
        is_shown = is_informative and self.sign * (unfavourable - self.limit) <= _ROUNDING
        return MET if is_shown else NOT_SHOWN


def read_requirements(max_eta: float | None, least_ratio: float | None) -> dict[str, Requirement]:
    """By measure, with no limit where none was given."""
    if max_eta is not None:
        check_number("max_eta", max_eta)
    if least_ratio is not None:
        check_number("min_impact_ratio", least_ratio, high=1, ends="[]")
    return {"impact_ratio": Requirement(-1, least_ratio), "eta_hat": Requirement(1, max_eta)}


def read_periods(table: UserTable, name: str) -> dict[str, Array]:
    """The rows of each period. Numbers, and labels that start with a year, are put in order."""
    labels = table.labels(name)
    periods = list(labels.unique())
    if len(periods) > MAX_PERIODS:
        raise ValueError(
            f"{option.period} {name!r} has {len(periods):,} values, and the limit is "
            f"{MAX_PERIODS}. Name a column of months or quarters."
        )
    if all(map(is_number, periods)):
        periods = list(labels.categories)
    elif all(re.match(r"\d{4}\D", one) for one in periods):
        periods.sort(key=lambda one: list(map(int, re.findall(r"\d+", one))))
    return {one: np.flatnonzero(labels == one) for one in periods}


def _finding(audit: Audit, measure: str, pick: Any) -> Finding:
    """A measure. The worst cut takes its limits from the cuts that have intervals."""
    if audit.cuts is None:
        return audit.finding(measure)
    worst, rows = audit.finding(f"{measure}_at_cuts"), audit.cuts[audit.cuts["measure"] == measure]
    # Against a continuous viewpoint those are of its quartiles, and the worst η̂ is not.
    if not len(rows) or (measure == "eta_hat" and "continuous viewpoint" in audit.subject):
        return worst
    low, high = (float(pick(rows[end].to_numpy(float))) for end in ("low", "high"))
    return worst._replace(
        low=np.minimum(low, worst.estimate), high=np.maximum(high, worst.estimate)
    )


def judge(
    audit_rows: Callable[[Array], list[Audit]],
    periods: dict[Any, Array],
    whole: Audit,
    requirements: dict[str, Requirement],
) -> pd.DataFrame:
    """A row for each period and measure of one viewpoint, with its interval and any verdict.

    `audit_rows` gives some rows' audit under each estimate that must hold. Where cuts are measured,
    the worst one counts. Nothing is shown by rows that lack a group, or all get one decision.
    """
    records, suffix = [], "_at_cuts" * (whole.cuts is not None)
    for period, rows in periods.items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the whole audit has said the same
                audits = audit_rows(rows)
        except ValueError:  # such as only one group, or none of the selected class
            audits = []
        is_informative = bool(audits) and all(
            (one.groups["size"] > 0).sum() == (whole.groups["size"] > 0).sum()
            and not one.has_one_decision
            for one in audits
        )
        for measure, one in requirements.items():
            pick = np.max if one.sign > 0 else np.min
            worst = Finding.worst([_finding(x, measure, pick) for x in audits] or [_UNKNOWN], pick)
            record = {"period": period, "n_rows": len(rows), "measure": measure + suffix}
            record |= dict(zip(("estimate", "low", "high"), worst, strict=False))
            verdict = one.verdict(worst, is_informative)
            records.append(record | {"required": one.limit, "verdict": verdict})
    return pd.DataFrame(records).astype({"required": float, "period": object})
