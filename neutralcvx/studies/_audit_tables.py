"""The tables of estimates in an audit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from neutralcvx._intervals import Interval, tail_probability
from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import list_some
from neutralcvx.exceptions import InputError
from neutralcvx.metrics import Rates, selected_class
from neutralcvx.problems import MAX_CLASSES
from neutralcvx.studies._audit_cuts import CutQuestion
from neutralcvx.studies._audit_report import main_column, tidy
from neutralcvx.viewpoints import (
    Groups,
    Strata,
    describe_lone_groups,
    encode_known,
    has_label,
    match_groups,
)


@dataclass(frozen=True)
class Question:
    """What an audit is asked, whatever it knows of the groups.

    Attributes
    ----------
    outcome : array of shape (n_rows, n_classes)
        Class probabilities, one-hot for decisions; or one column of continuous predictions.
    classes : list or None
        None for continuous predictions.
    targets : Series or None
        The true outcome of each row.
    gaussian_eta : callable or None
        Gives η̂ where either variable is continuous.
    at_cuts : CutQuestion or None
    """

    outcome: Array
    classes: list[Any] | None
    confidence: float
    pos_label: Any
    reference_group: Any
    targets: pd.Series | None
    gaussian_eta: Callable[[Groups], float] | None
    at_cuts: CutQuestion | None

    def answer(
        self, groups: Groups, beside: dict[str, Groups | None], has_intervals: bool
    ) -> tuple[dict[str, Any], list[str]]:
        """The tables by their names in `Audit`, and the caveats that go with them.

        Each estimate `beside` the main one adds a column. Without intervals, the summary takes the
        least favourable of those.
        """
        tables, caveats = self._tables(groups)
        for column, other in beside.items():
            found = {} if other is None else tables if other is groups else self._tables(other)[0]
            for name, table in tables.items():
                table[column] = found[name][main_column(table)] if name in found else np.nan
        for name, table in tables.items():
            if "stratum" in table:  # which need not have every group
                is_there = table[[main_column(table), "low"]].notna().any(axis=1)
                tables[name] = table[is_there].reset_index(drop=True)
        if not has_intervals:
            tables = {name: table.assign(low=np.nan, high=np.nan) for name, table in tables.items()}
            summary, both = tables["summary"], tables["summary"][list(beside)]
            is_impact = summary["measure"].str.startswith("impact_ratio")
            summary["estimate"] = both.max(axis=1).mask(is_impact, both.min(axis=1))
        return tables, caveats

    def selection_rate(self, weight: Array) -> float | None:
        """Pr(y₊) over all rows, if it is known what means selected."""
        if self.classes is None:
            return None
        try:
            selected = selected_class(self.classes, self.pos_label)
        except InputError:
            return None
        return 0.0 if selected is None else float(weight @ self.outcome[:, selected] / weight.sum())

    def _tables(self, groups: Groups) -> tuple[dict[str, pd.DataFrame], list[str]]:
        measures: dict[str, Interval] = {}
        if self.classes is None:
            means = group_means(self.outcome[:, 0], groups, self.confidence)
            tables, caveats = (
                {"means": _table({"group": groups.groups}, "mean", means)},
                list[str](),
            )
        else:
            measures, tables, caveats = self._of_classes(groups, self.classes)
        if self.gaussian_eta is not None:
            measures["eta_hat"] = Interval(self.gaussian_eta(groups), np.nan, np.nan)
        if self.at_cuts is not None:
            selected = 1 if self.classes is None else self._selected_class(groups, self.classes)[0]
            measures |= self.at_cuts.measures(groups, selected)
            tables["cuts"] = self.at_cuts.table(groups, selected)
        rows = [(name, *map(float, interval)) for name, interval in measures.items()]
        summary = pd.DataFrame(rows, columns=["measure", *Interval._fields])
        return tables | {"summary": summary}, caveats

    def _of_classes(
        self, groups: Groups, classes: list[Any]
    ) -> tuple[dict[str, Interval], dict[str, pd.DataFrame], list[str]]:
        selected, caveats = self._selected_class(groups, classes)
        reference = None if self.reference_group is None else self._reference(groups)
        found = Rates.of(self.outcome, classes, groups, self.confidence)
        impact = found.impact_ratio(selected)
        measures = {"eta_hat": found.eta_hat(), "npi": found.npi(), "impact_ratio": impact}
        strata: dict[str, Any] = {"stratum": found.strata} if groups.strata else {}
        axes = strata | {"prediction": classes, "group": groups.groups}
        tables = {
            "rates": _table(axes, "rate", found.rates),
            "ratios": _table(axes, "ratio", found.ratios),
        }
        if np.count_nonzero(groups.weight @ self.outcome) == 1:
            caveats.insert(0, "Everybody gets the same prediction, so η̂ is 0 and has no interval.")
        if groups.strata:
            caveats.append(
                f"Groups are compared {groups.strata.description}. η̂ and the impact ratio are "
                "those of the worst stratum, which a group with few rows there can decide. The NPI "
                "is the mean over strata."
            )
            caveats += describe_lone_groups(found.sizes, found.sizes.sum(axis=1))
        if reference is not None and selected is not None:
            relative = found.relative_to(selected, reference)
            tables["impact"] = _table(strata | {"group": groups.groups}, "impact_ratio", relative)
            caveats.append(f"The table impact divides by the rate of {groups.groups[reference]!r}.")
            if np.isnan(relative.high).any():
                caveats[-1] += " Where that may be 0, there is no upper limit."
        if self.targets is not None and has_label(self.targets).any():
            if (errors := self._errors(groups, classes, self.targets)) is not None:
                tables["errors"] = errors
            else:
                caveats.append(
                    f"There are no error rates: {option.y_true} does not have every class of "
                    f"{option.y_pred}."
                )
        return measures, tables, caveats

    def _selected_class(self, groups: Groups, classes: list[Any]) -> tuple[int | None, list[str]]:
        """The selected class's position if anybody has it, and the impact ratio's caveats."""
        try:
            position = selected_class(classes, self.pos_label)
        except InputError:
            if self.pos_label is not None or self.reference_group is not None:
                raise
            return None, [
                f"There is no impact ratio until {option.pos_label} says what means selected."
            ]
        has_any = groups.sample(self.outcome).joint > 0
        if position is None or not has_any[position].any():
            return None, ["Nobody is selected, so the impact ratio is undefined."]
        caveats = [f"The impact ratio takes the prediction {classes[position]!r} to mean selected."]
        if never := [groups.groups[v] for v in np.flatnonzero(~has_any[position])]:
            doubt = "" if groups.method == "observed" else ", by this estimate"
            caveats.insert(
                0,
                f"Nobody in group {list_some(never)} is selected{doubt}. η̂ measures only "
                "over-representation, so it can be small all the same.",
            )
        return position, caveats

    def _reference(self, groups: Groups) -> int:
        """The position of `reference_group`. Only a proxy's column may be named loosely."""
        wanted, names = self.reference_group, groups.groups
        position = match_groups([wanted], names)[0]
        if position is None or (groups.method == "observed" and wanted not in names):
            message = (
                f"{option('reference_group', wanted)} is none of the groups, {list_some(names)}."
            )
            raise InputError(message, "reference_group")
        return position

    def _errors(
        self, groups: Groups, classes: list[Any], targets: pd.Series
    ) -> pd.DataFrame | None:
        """Pr(ŷ ≠ y | y, v), or None if the targets and the classes cannot be paired."""
        if targets.nunique() > MAX_CLASSES:
            return None
        codes, labels = encode_known(targets)
        positions = match_groups(labels, classes)
        if len(set(positions) - {None}) < len(classes):
            return None
        column = np.array([-1 if position is None else position for position in positions])[codes]
        right = np.where(column < 0, 0, self.outcome[np.arange(len(codes)), column])
        by_class = replace(groups, strata=Strata([], labels).on(0, codes))
        # A rate and its complement count as two intervals, but are one.
        outcome, confidence = np.column_stack([1 - right, right]), self.confidence**2
        rates = Rates.of(outcome, ["wrong", "right"], by_class, confidence).rates
        wrong = Interval(*np.array(rates)[:, :, 0])
        return _table({"target": labels, "group": groups.groups}, "error_rate", wrong)


def group_means(prediction: Array, groups: Groups, confidence: float) -> Interval:
    """Each group's mean prediction, with Student's intervals that all hold at once."""
    sizes, n_rows = groups.sizes, groups.effective_sizes
    if groups.method == "debiased":  # whose spread is known only from the labelled rows
        n_rows = np.minimum(n_rows, groups.n_labelled)
    means = (groups.weight * prediction) @ groups.proba / sizes
    deviations = sparse.coo_array(groups.proba, copy=True)
    deviations.data *= prediction[deviations.row] - means[deviations.col]
    freedom = np.where(n_rows > 1 + 1e-9, n_rows - 1, np.nan)
    variance = groups.weight_squared @ deviations**2 * (1 + 1 / freedom) / sizes**2
    influence = {(0, 1): -means / sizes, (1, 1): 1 / sizes}
    error = np.sqrt(
        variance + np.ravel(groups.sample(prediction[:, None]).further_variance(influence))
    )
    margin = error * stats.t.isf(tail_probability(confidence, len(means)), freedom)
    return Interval(means, means - margin, means + margin)


def _table(axes: dict[str, Sequence[Any]], name: str, found: Interval) -> pd.DataFrame:
    return tidy(axes, **{name: found.estimate}, low=found.low, high=found.high)
