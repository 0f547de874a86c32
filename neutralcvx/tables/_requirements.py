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

_ROUNDING, _MOST = 1e-9, 0.5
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


def _findings(audit: Audit, measure: str, pick: Any) -> dict[str, Finding]:
    """A measure, and with cuts that at the worst one, whose limits are those of the 17 cuts."""
    found = {measure: audit.finding(measure)}
    if audit.cuts is not None:
        worst = audit.finding(f"{measure}_at_cuts")
        rows = audit.cuts[audit.cuts["measure"] == measure]
        # Against a continuous viewpoint those are of its quartiles, and the worst η̂ is not.
        if len(rows) and not (measure == "eta_hat" and "continuous viewpoint" in audit.subject):
            low, high = (float(pick(rows[end].to_numpy(float))) for end in ("low", "high"))
            low, high = np.minimum(low, worst.estimate), np.maximum(high, worst.estimate)
            worst = worst._replace(low=low, high=high)
        is_uncut = measure == "eta_hat" and not np.isnan(found[measure].estimate)
        found = {f"{measure}_at_cuts": worst} | (found if is_uncut else {})
    return found


def judge(
    audit_rows: Callable[[Array], list[Audit]],
    periods: dict[Any, Array],
    whole: Audit,
    requirements: dict[str, Requirement],
) -> pd.DataFrame:
    """A row for each period and measure of one viewpoint, with its interval and any verdict.

    `audit_rows` gives some rows' audit under each estimate that must hold. Nothing is shown by rows
    that lack a group, all get one decision, or mostly have no other group to be compared with.
    """
    records = []
    for period, rows in periods.items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # the whole audit has said the same
                audits = [one for one in audit_rows(rows) if one.compared_share > 0]
        except ValueError:  # such as where nobody is of the selected class
            audits = []
        is_informative = bool(audits) and all(
            (one.groups["size"] > 0).sum() == (whole.groups["size"] > 0).sum()
            and one.compared_share >= _MOST
            and not one.has_one_decision
            for one in audits
        )
        for measure, one in requirements.items():
            pick = np.max if one.sign > 0 else np.min
            found = [_findings(audit, measure, pick) for audit in audits]
            for name in _findings(whole, measure, pick):
                worst = Finding.worst([x.get(name, _UNKNOWN) for x in found] or [_UNKNOWN], pick)
                verdict = one.verdict(worst, is_informative)
                # The densities' η̂ has no interval, so beside cuts it can only fail.
                if whole.cuts is not None and name == measure and np.isnan(worst.low):
                    verdict = FAILED if verdict == FAILED else None
                record = {"period": period, "n_rows": len(rows), "measure": name}
                record |= dict(zip(("estimate", "low", "high"), worst, strict=False))
                records.append(record | {"required": one.limit, "verdict": verdict})
    return pd.DataFrame(records).astype({"required": float, "period": object})
