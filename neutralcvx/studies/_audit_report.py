"""What an audit returns."""

import json
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._typing import Array


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """The findings of `audit`. Printing it shows them all.

    A table that does not apply is None. `low` and `high` are confidence limits, and NaN where
    there is no interval; a caveat then says why.

    Attributes
    ----------
    subject : str
        What was measured against what, such as "decisions against group labels".
    n_rows : int
        The number of rows that have weight.
    confidence : float
        The chance that all the intervals of a table hold together.
    summary : DataFrame
        measure, estimate, low, high. The measures are "eta_hat", "npi", "impact_ratio", and
        "eta_hat_labelled", which is η̂ against the true labels of the rows that have one.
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
        The same for continuous predictions: group, true_mean, low, high, modelled_mean.
    caveats : list of str
        What these numbers do not show.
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

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that apply, by name."""
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, pd.DataFrame)}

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
        return heading | records | {"caveats": list(self.caveats)}

    def __repr__(self) -> str:
        heading = (
            f"Audit of {self.subject}: {self.n_rows:,} rows, {100 * self.confidence:g}% intervals"
        )
        tables = [
            f"{name}\n{table.to_string(index=False, float_format='{:.4f}'.format)}"
            for name, table in self.tables.items()
        ]
        return "\n\n".join([heading, *tables, "\n- ".join(["caveats", *self.caveats])])


def tidy(classes: list[Any] | None, groups: list[Any], **columns: Array | float) -> pd.DataFrame:
    """A row for each class and group, or without classes for each group."""
    keys = {"group": groups}
    if classes is not None:
        keys = {"prediction": [c for c in classes for _ in groups], "group": groups * len(classes)}
    return pd.DataFrame(keys | {name: np.ravel(values) for name, values in columns.items()})
