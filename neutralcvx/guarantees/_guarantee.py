"""What a fit with `confidence` promises."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from neutralcvx._terms import named, option
from neutralcvx.constraints import Bound, SelectionRate


@dataclass(frozen=True, repr=False, eq=False)
class Guarantee:
    """With probability `confidence` over the training sample, every bound holds in the population.

    Printing it shows `message`.

    Attributes
    ----------
    confidence : float
    subject : str
        The outputs that it covers, such as "probabilities and decisions".
    bounds : tuple of Bound
        A selection rate among them is no part of the promise.
    scope : str or None
        The strata within which the bounds hold, in words.
    assumptions : dict
        For each viewpoint, what must be true of it for the promise to reach its true groups; None
        where true labels were tested.
    sets_rows_aside : bool
        Whether the tested rows were kept from the fit. If not, all rows served both.
    n_rows, n_labelled : int
        How many rows were tested, and how many of those have a label.
    labels_look_random : bool
        False if the labelled rows differ from the others by more than their chances explain.
    is_constant : bool
        Whether the test vouched for no model, so that the constant one was returned.
    limiting_viewpoint, limiting_group, limiting_stratum, limiting_class
        The cell that did worst in the last test that failed, or else in the only one. If a user's
        own bound did, the first is its name and the group is None.
    is_class_rare : bool
        Whether that class is predicted for too few rows to be tested.
    small_groups : list
        The groups with too few labels to prove even parity.
    remarks : list of str
        What is assumed of the chance of a label, and what would help those groups.
    measure : {"accuracy", "R²"}
    accuracy, plain_accuracy : float
        That measure on the fitted rows: the model's, and that of a fit without `confidence`.
    more_labels, more_rows : int or None
        About how many more labels, and rows, would win back half of the difference. None if
        10,000 times as many would not.
    ratios : DataFrame or None
        viewpoint, group, prediction, output, ratio, low, high: the model's estimates and the limits
        that were tested; for cuts, at the one with the highest limit. Having been selected on, they
        are no confidence intervals.
    """

    confidence: float
    subject: str
    bounds: tuple[Bound, ...]
    scope: str | None
    assumptions: dict[str, str | None]
    sets_rows_aside: bool
    n_rows: int
    n_labelled: int
    labels_look_random: bool
    is_constant: bool
    limiting_viewpoint: str
    limiting_group: Any
    limiting_stratum: Any
    limiting_class: Any
    is_class_rare: bool
    small_groups: list[Any]
    remarks: list[str]
    measure: str
    accuracy: float
    plain_accuracy: float
    more_labels: int | None
    more_rows: int | None
    ratios: pd.DataFrame | None

    @property
    def message(self) -> str:
        """The promise, what it rests on, and its cost."""
        labelled = f", {self.n_labelled:,} of them labelled" if self.n_labelled else ""
        rows = f"{self.n_rows:,} rows{' set aside' * self.sets_rows_aside}{labelled}"
        parts = [self._promise(rows)]
        if self.is_constant:
            parts = [
                f"At {100 * self.confidence:g}% confidence the data can prove nothing: no model "
                f"passed its test on the {rows}. The model is therefore constant, which is "
                "neutral for certain."
            ]
            if self.subject == "probabilities and decisions" and not self.small_groups:
                parts.append(
                    f"Less evidence is needed with {option('constrain', 'probabilities')}."
                )
        parts += self.remarks
        if self.is_class_rare:
            rare = (
                f"The class {named('classes', self.limiting_class)!r} is hardly ever predicted, "
                "so its ratios"
            )
            remedy = (
                f"Set a {option.selection_rate} or, if there are over two classes, merge it with "
                "another."
            )
            return " ".join([*parts, f"{rare} cannot be tested. {remedy}"])
        which = f" of {self.limiting_viewpoint}" * (len(self.assumptions) > 1)
        where = f", in the stratum {self.limiting_stratum!r}" * bool(self.scope)
        if self.limiting_group is None:
            parts.append(f"The limiting bound is {self.limiting_viewpoint}.")
        else:
            parts.append(f"The limiting group{which} is {self.limiting_group!r}{where}.")
        return " ".join([*parts, self._cost()])

    def _promise(self, rows: str) -> str:
        tested = [one for one in self.bounds if not isinstance(one, SelectionRate)]
        claims = [one.claim(self.subject) for one in tested]
        scope = f", {self.scope}" * bool(self.scope)
        parts = [
            f"With {100 * self.confidence:g}% confidence, {' and '.join(claims)} in the "
            f"population{scope}, by a test on {rows}."
        ]
        assumed = {name: text for name, text in self.assumptions.items() if text}
        for name in self.assumptions:
            groups = "the true groups" + f" of {name}" * (len(self.assumptions) > 1)
            if name in assumed:
                parts.append(f"That holds for {groups} only if {assumed[name]}.")
            else:
                parts.append(f"That holds for {groups}, as the labels give them.")
        if len(tested) < len(self.bounds):
            parts.append("The selection rate holds on the fitted rows, and on others up to chance.")
        return " ".join(parts)

    def _cost(self) -> str:
        points = 100 * (self.plain_accuracy - self.accuracy)
        if self.more_rows == self.more_labels == 0:
            return f"The guarantee costs next to no {self.measure}."
        cost = f"The guarantee costs {points:.1f} points of training {self.measure}."
        if self.more_rows is None:
            return f"{cost} More labels are unlikely to win that back: loosen the bounds."
        needs = {"labels": self.more_labels, "rows": self.more_rows}
        if self.more_labels == self.more_rows:
            needs = {"labelled rows": self.more_rows}
        more = " and ".join(f"{number:,} more {what}" for what, number in needs.items() if number)
        return f"{cost} About {more} would win back half of that or more."

    def __repr__(self) -> str:
        return self.message
