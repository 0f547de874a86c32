"""The tables of estimates in an audit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._intervals import Interval, Sample
from neutralcvx._typing import Array
from neutralcvx._validation import list_some
from neutralcvx.metrics import selected_class
from neutralcvx.problems import MAX_CLASSES
from neutralcvx.studies._audit_bases import Basis
from neutralcvx.studies._audit_intervals import (
    eta_interval,
    impact_interval,
    prejudice_interval,
    reference_interval,
)
from neutralcvx.studies._audit_report import tidy
from neutralcvx.viewpoints import (
    Strata,
    describe_lone_groups,
    encode_known,
    has_label,
    match_groups,
)

_UNDEFINED = Interval(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Question:
    """What an audit is asked, whatever it knows of the groups.

    Attributes
    ----------
    classes : list or None
        None for continuous predictions.
    targets : Series or None
        The true outcome of each row.
    strata : Strata or None
    gaussian_eta : callable or None
        Gives η̂ where either variable is continuous.
    """

    confidence: float
    classes: list[Any] | None
    pos_label: Any
    reference_group: Any
    targets: pd.Series | None
    strata: Strata | None
    gaussian_eta: Callable[[Basis], float] | None

    def answer(self, basis: Basis) -> tuple[dict[str, pd.DataFrame], list[str]]:
        """The tables by their names in `Audit`, and the caveats that go with them."""
        measures: dict[str, Interval] = {}
        if self.classes is None:
            means = _table(None, basis.groups, "mean", basis.means(self.confidence))
            tables, caveats = {"means": means}, list[str]()
        else:
            measures, tables, caveats = self._of_classes(basis, self.classes)
        if self.gaussian_eta is not None:
            measures["eta_hat"] = _UNDEFINED._replace(estimate=self.gaussian_eta(basis))
        rows = [(name, *map(float, interval)) for name, interval in measures.items()]
        summary = pd.DataFrame(rows, columns=["measure", *Interval._fields])
        return tables | {"summary": summary}, caveats

    def selection_rate(self, basis: Basis) -> float | None:
        """Pr(y₊) over all rows, if it is known what means selected."""
        if self.classes is None:
            return None
        try:
            position = selected_class(self.classes, self.pos_label)
        except ValueError:
            return None
        return 0.0 if position is None else float(basis.sample.class_shares[position])

    def _of_classes(
        self, basis: Basis, classes: list[Any]
    ) -> tuple[dict[str, Interval], dict[str, pd.DataFrame], list[str]]:
        groups, sample = basis.groups, basis.sample
        selected, caveats = self._selected_class(sample.joint.clip(0), classes, basis)
        reference = None if self.reference_group is None else self._reference(basis)
        parts = self.strata.parts(sample.weight) if self.strata else {None: slice(None)}
        found, pieces, cells = [], [], []
        for stratum, rows in parts.items():
            part = sample.take(rows)
            rates, ratios = basis.rates_and_ratios(self.confidence ** (1 / len(parts)), part)
            tables = {
                "rates": _table(classes, groups, "rate", rates),
                "ratios": _table(classes, groups, "ratio", ratios),
            }
            if reference is not None and selected is not None:
                impact = reference_interval(ratios, selected, reference)
                tables["impact"] = _table(None, groups, "impact_ratio", impact)
            for table in tables.values() if self.strata else []:
                table.insert(0, "stratum", [stratum] * len(table))
            found.append(_measures(part, rates, ratios, selected))
            pieces.append(tables)
            cells.append(part.joint.sum(axis=0) / part.joint.sum() * part.weight.sum())
        tables = {name: pd.concat([t[name] for t in pieces], ignore_index=True) for name in tables}
        eta, npi, impact_ratio = np.array(found).swapaxes(0, 1)
        weights = np.sum(cells, axis=1)
        measures = {
            "eta_hat": Interval(*np.fmax.reduce(eta)),
            "npi": Interval(*weights @ np.where(np.isnan(npi), [0, 0, 1], npi) / weights.sum()),
            "impact_ratio": Interval(*np.fmin.reduce(impact_ratio)),
        }
        if np.count_nonzero(sample.class_shares) == 1:
            caveats.insert(0, "Everybody gets the same prediction, so η̂ is 0 and has no interval.")
        if self.strata:
            caveats.append(
                f"Groups are compared {self.strata.description}. η̂ and the impact ratio are those "
                "of the worst stratum, which a group with few rows there can decide. The NPI is "
                "the mean over strata."
            )
            caveats += describe_lone_groups(np.array(cells), weights)
        if "impact" in tables and reference is not None:
            caveats.append(f"The table impact divides by the rate of {groups[reference]!r}.")
            if tables["impact"]["high"].isna().any():
                caveats[-1] += " Where that may be 0, there is no upper limit."
        if self.targets is not None and has_label(self.targets).any():
            if (errors := self._errors(basis, classes, self.targets)) is not None:
                tables["errors"] = errors
            else:
                caveats.append(
                    "There are no error rates: y_true does not have every class of y_pred."
                )
        return measures, tables, caveats

    def _selected_class(
        self, joint: Array, classes: list[Any], basis: Basis
    ) -> tuple[int | None, list[str]]:
        """Its position if anybody is selected, and the caveats of the impact ratio."""
        try:
            position = selected_class(classes, self.pos_label)
        except ValueError:
            if self.pos_label is not None or self.reference_group is not None:
                raise
            return None, ["There is no impact ratio until pos_label says what means selected."]
        if position is None or not joint[position].any():
            return None, ["Nobody is selected, so the impact ratio is undefined."]
        caveats = [f"The impact ratio takes the prediction {classes[position]!r} to mean selected."]
        if never := [basis.groups[v] for v in np.flatnonzero(joint[position] == 0)]:
            doubt = ", by this estimate" if basis.beside else ""
            caveats.insert(
                0,
                f"Nobody in group {list_some(never)} is selected{doubt}. η̂ measures only "
                "over-representation, so it can be small all the same.",
            )
        return position, caveats

    def _reference(self, basis: Basis) -> int:
        groups, has_columns = basis.groups, bool(basis.beside)
        position = match_groups([self.reference_group], groups)[0]
        if position is None or not (has_columns or self.reference_group in groups):
            raise ValueError(
                f"reference_group={self.reference_group!r} is none of the groups, "
                f"{list_some(groups)}."
            )
        return position

    def _errors(self, basis: Basis, classes: list[Any], targets: pd.Series) -> pd.DataFrame | None:
        """Pr(ŷ ≠ y | y, v), or None if the targets and the classes cannot be paired."""
        if targets.nunique() > MAX_CLASSES:
            return None
        codes, labels = encode_known(targets)
        positions = match_groups(labels, classes)
        if len(set(positions) - {None}) < len(classes):
            return None
        parts = []
        for code, position in enumerate(positions):
            part = basis.sample.take(codes == code)
            right = np.zeros(len(part.weight)) if position is None else part.outcome[:, position]
            part = replace(part, outcome=np.column_stack([1 - right, right]))
            # Each part corrects for two cells a group, which are one cell and its complement.
            rates = basis.rates_and_ratios(self.confidence ** (2 / len(labels)), part)[0]
            parts.append(np.array(rates)[:, 0])
        table = _table(labels, basis.groups, "error_rate", Interval(*np.stack(parts, axis=1)))
        return table.rename(columns={"prediction": "target"})


def _measures(part: Sample, rates: Interval, ratios: Interval, selected: int | None) -> Array:
    """η̂, the NPI and the impact ratio of one stratum, each with its limits."""
    sizes, eta = part.sizes.clip(0), eta_interval(ratios)
    if np.count_nonzero(part.class_shares) == 1:
        eta = _UNDEFINED._replace(estimate=eta.estimate)
    npi = prejudice_interval(ratios, np.nan_to_num(rates.estimate) * sizes / sizes.sum())
    has_impact = selected is not None and part.class_shares[selected] > 0
    return np.array(
        [eta, npi, impact_interval(ratios, selected or 0) if has_impact else _UNDEFINED]
    )


def _table(
    classes: list[Any] | None, groups: list[Any], name: str, found: Interval
) -> pd.DataFrame:
    return tidy(classes, groups, **dict(zip((name, "low", "high"), found, strict=True)))
