"""What an audit returns."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

FOUR_FIFTHS = 0.8


def reaches_four_fifths(ratio: float) -> bool:
    """Whether a ratio does so to six places, since 0.36 / 0.45 is under 0.8 in floating point."""
    return bool(round(ratio, 6) >= FOUR_FIFTHS)


class Finding(NamedTuple):
    """One measure of an audit, with NaN for what it lacks.

    Attributes
    ----------
    estimate, low, high : float
    both : dict of str to float
        The "weighted" and the "regression" estimate for a proxy without labels; otherwise empty.
    """

    estimate: float
    low: float
    high: float
    both: dict[str, float]

    @classmethod
    def worst(cls, found: Sequence[Self], pick: Callable[[Sequence[float]], Any]) -> Self:
        """What `pick` chooses of each number, among the findings for several viewpoints."""
        estimate, low, high = (
            float(pick(x)) for x in zip(*(one[:3] for one in found), strict=True)
        )
        names = dict.fromkeys(name for one in found for name in one.both)
        both = {x: float(pick([one.both.get(x, one.estimate) for one in found])) for x in names}
        return cls(estimate, low, high, both)

    @property
    def meets_four_fifths(self) -> bool | None:
        """Whether an impact ratio does so by every estimate; None if a missing one would decide."""
        ratios = [self.estimate, *self.both.values()]
        if not all(np.isnan(ratio) or reaches_four_fifths(ratio) for ratio in ratios):
            return False
        return None if np.isnan(ratios).any() else True


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """The findings of `audit`. Printing it shows them all.

    A table that does not apply is None. `low` and `high` are confidence limits, and NaN where
    there is no interval; a caveat then says why.

    Against group probabilities, each table of estimates has a further column, `weighted`, which
    weights rows by them. If no row has a label it also has `regression`, and the main estimate is
    one of those two. Unless `proxy_estimator` chooses, that is the less favourable in `summary`,
    and the weighted one elsewhere. With strata, `rates`, `ratios` and `impact` begin with a column
    `stratum`.

    Attributes
    ----------
    subject : str
        What was measured against what, such as "decisions against group labels".
    n_rows : int
        The number of rows that have weight.
    confidence : float
        The chance that all the intervals of a table hold together.
    summary : DataFrame
        measure, estimate, low, high. The measures are "eta_hat", "npi", "impact_ratio";
        "eta_hat_labelled", which is η̂ on the labelled rows alone; and "eta_hat_at_cuts" and
        "impact_ratio_at_cuts", each at its worst cut.
    groups : DataFrame
        group, size, share, effective_size.
    rates : DataFrame or None
        prediction, group, rate, low, high, where the rate is Pr(y | v).
    ratios : DataFrame or None
        prediction, group, ratio, low, high, where the ratio is Pr(y, v) / (Pr(y) Pr(v)).
    means : DataFrame or None
        group, mean, low, high, for continuous predictions.
    viewpoint_check : DataFrame or None
        On the labelled rows: group, n_labelled, true_share, modelled_share, calibration_error, auc.
    ratio_check : DataFrame or None
        On the labelled rows: prediction, group, true_ratio, low, high, modelled_ratio.
    mean_check : DataFrame or None
        `ratio_check` for continuous predictions: group, true_mean, low, high, modelled_mean.
    caveats : list of str
        What these numbers do not show.
    impact : DataFrame or None
        group, impact_ratio, low, high: its selection rate over that of `reference_group`.
    errors : DataFrame or None
        target, group, error_rate, low, high: how often a true class is predicted wrongly.
    selection_rate : float or None
        The share of all rows that is selected, where there is an impact ratio.
    cuts : DataFrame or None
        measure, selection_rate, estimate, low, high: η̂ and the impact ratio at up to 17 cuts.
    compared_share : float
        Of the rows, or of those in the strata: the share with another group to compare with.
    """

    subject: str
    n_rows: int
    confidence: float
    summary: pd.DataFrame
    groups: pd.DataFrame
    rates: pd.DataFrame | None = None
    ratios: pd.DataFrame | None = None
    means: pd.DataFrame | None = None
    viewpoint_check: pd.DataFrame | None = None
    ratio_check: pd.DataFrame | None = None
    mean_check: pd.DataFrame | None = None
    caveats: list[str] = field(default_factory=list)
    impact: pd.DataFrame | None = None
    errors: pd.DataFrame | None = None
    selection_rate: float | None = None
    cuts: pd.DataFrame | None = None
    compared_share: float = 1.0

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that apply, by name."""
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, pd.DataFrame)}

    def finding(self, measure: str) -> Finding:
        """One row of `summary`."""
        row = self.summary.set_index("measure").reindex([measure]).astype(float).iloc[0].to_dict()
        both = {name: row[name] for name in ("weighted", "regression") if "regression" in row}
        return Finding(row["estimate"], row["low"], row["high"], both)

    @property
    def meets_four_fifths(self) -> bool | None:
        """Whether the impact ratio of decisions is at least 0.8, by every estimate that it has.

        It is None for other predictions, and where a missing impact ratio or estimate would decide.
        """
        is_decided = self.subject.startswith("decisions")
        return self.finding("impact_ratio").meets_four_fifths if is_decided else None

    @property
    def has_one_decision(self) -> bool:
        """Whether everybody who is compared gets the same class."""
        rates = self.rates
        return rates is not None and rates["prediction"][rates["rate"] > 0].nunique() == 1

    def to_dict(self) -> dict[str, Any]:
        """Plain values for `json.dumps`: a table is a list of records, and NaN is None."""
        records = {
            name: json.loads(
                table.to_json(
                    orient="records", double_precision=15, date_format="iso", default_handler=str
                )
            )
            for name, table in self.tables.items()
        }
        heading = {"subject": self.subject, "n_rows": self.n_rows, "confidence": self.confidence}
        last = {"selection_rate": self.selection_rate, "meets_four_fifths": self.meets_four_fifths}
        return heading | records | last | {"caveats": list(self.caveats)}

    def __repr__(self) -> str:
        is_unchecked = is_side_by_side(self.summary)
        intervals = "no" if is_unchecked else f"{100 * self.confidence:g}%"
        parts = [f"Audit of {self.subject}: {self.n_rows:,} rows, {intervals} intervals"]
        if self.selection_rate is not None:
            parts[0] += f"\n{self.selection_rate:.2%} of the rows are selected."
        if self.meets_four_fifths is not None:
            side = "meets" if self.meets_four_fifths else "does not meet"
            parts[0] += f" The impact ratio {side} four fifths."
        for name, table in self.tables.items():
            hidden = [main_column(table), "low", "high"] if is_unchecked and "low" in table else []
            text = table.drop(columns=hidden).to_string(index=False, float_format="{:.4f}".format)
            parts.append(f"{name}\n{text}")
        return "\n\n".join([*parts, "\n- ".join(["caveats", *self.caveats])])


def main_column(table: pd.DataFrame) -> str:
    """The name of the estimate that `low` and `high` belong to."""
    return table.columns[list(table).index("low") - 1]


def is_side_by_side(table: pd.DataFrame) -> bool:
    """Whether a table has only the weighted and the regression estimate, with no interval."""
    return "regression" in table and bool(table["low"].isna().all())


def tidy(axes: dict[str, Sequence[Any]], **columns: Any) -> pd.DataFrame:
    """A row for each combination of the labels of `axes`, from arrays that have those axes."""
    keys = zip(axes, map(list, zip(*product(*axes.values()), strict=True)), strict=True)
    return pd.DataFrame(dict(keys) | {name: np.ravel(values) for name, values in columns.items()})
