"""Strata: the sets of rows within which like is compared with like."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from neutralcvx._terms import option
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_choice, list_some
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints._labels import UNKNOWN, encode_groups, encode_labels, renumber

OUTSIDE = UNKNOWN
_LONE_SHARE = 0.2  # of the rows, from which strata of one group are worth a warning


@dataclass(frozen=True)
class Strata:
    """Every combination of a control value and a true class.

    Attributes
    ----------
    controls, targets : list
        The control values and the true classes; empty if they play no part.
    only : int or None
        The position of the one true class within which rows are compared, if not within each.
    control, target : arrays of shape (n_rows,)
        Each row's position in those lists.
    """

    controls: list[Any]
    targets: list[Any]
    only: int | None = None
    control: Array = field(default_factory=lambda: np.zeros(0, int))
    target: Array = field(default_factory=lambda: np.zeros(0, int))

    @classmethod
    def among(
        cls, controls: list[Any], classes: list[Any], conditional_on: str | None, pos_label: Any
    ) -> "Strata | None":
        """The strata that the options ask for, without any rows; None if there are none."""
        if conditional_on is None:
            return cls(controls, []) if controls else None
        check_choice("conditional_on", conditional_on, ("target", "positive"))
        is_single = conditional_on == "positive"
        return cls(controls, classes, find_positive(classes, pos_label) if is_single else None)

    def on(self, control: Any, target: Any) -> "Strata":
        """Place other rows in these strata. Either position may be one number for all."""
        control, target = np.broadcast_arrays(control, target)
        return replace(self, control=control.astype(int), target=target.astype(int))

    def take(self, rows: Any) -> "Strata":
        """Select rows."""
        return self.on(self.control[rows], self.target[rows])

    @property
    def labels(self) -> list[Any]:
        """A control value, a class, or a tuple of both, for each number in `numbers`."""
        targets = self.targets if self.only is None else [self.targets[self.only]]
        if self.controls and targets:
            return list(product(self.controls, targets))
        return self.controls or targets

    @property
    def numbers(self) -> Array:
        """Each row's stratum, or `OUTSIDE`."""
        if self.only is not None:
            return np.where(self.target == self.only, self.control, OUTSIDE)
        return self.control * len(self.targets) + self.target if self.targets else self.control

    def parts(self, weight: Array) -> dict[Any, Array]:
        """The positions of the rows of each stratum that has weight, by its label."""
        numbers, labels = self.numbers, self.labels
        present = np.unique(numbers[(weight > 0) & (numbers != OUTSIDE)])
        if not len(present):
            raise InputError(
                f"No row with any weight has the true class {option.pos_label}.", "pos_label"
            )
        return {labels[s]: np.flatnonzero(numbers == s) for s in present}

    @property
    def indicators(self) -> dict[str, Array]:
        """A 0/1 column for each control value and each class, for a model to learn from."""
        parts = {"control": (self.controls, self.control), "target": (self.targets, self.target)}
        return {
            f"{name}({value})": 1.0 * (codes == position)
            for name, (values, codes) in parts.items()
            for position, value in enumerate(values)
        }

    @property
    def description(self) -> str:
        """A phrase such as "within each true class"."""
        target = "each true class" if self.only is None else "the true positive class"
        parts = [f"each value of {option.control_features}"] * bool(self.controls)
        return "within " + " and ".join(parts + [target] * bool(self.targets))

    def place(self, y: Table, control_features: Table, n_rows: int) -> "Strata":
        """Place new rows by their values. One that these strata lack has the position `UNKNOWN`."""
        control = target = np.zeros(n_rows, int)
        if self.controls:
            if control_features is None:
                raise InputError(
                    f"This model was fitted with {option.control_features}, and needs them.",
                    "control_features",
                )
            control = renumber(*read_controls(control_features), self.controls)
        if self.targets and y is not None:
            target = renumber(*encode_labels("y", np.ravel(y)), self.targets)
        return self.on(control, target)


def read_controls(control_features: Table) -> tuple[Any, list[Any]]:
    """Each row's position among the control values, and those; several columns intersect."""
    if control_features is None:
        return 0, []
    return encode_groups(control_features, "control_features")


def read_strata(
    y: Table, conditional_on: str | None, pos_label: Any, control_features: Table
) -> Strata | None:
    """The strata of some rows, or None if the options ask for none."""
    control, controls = read_controls(control_features)
    target: Any = 0
    classes: list[Any] = []
    if conditional_on is not None:
        if y is None:
            raise InputError(
                f"{option.conditional_on}={conditional_on!r} needs the true classes.",
                "conditional_on",
            )
        target, classes = encode_labels("y", np.ravel(y))
        if any(isinstance(label, float) and label % 1 for label in classes):
            raise InputError(
                f"{option.conditional_on} needs classes, but the target is continuous.",
                "conditional_on",
            )
    strata = Strata.among(controls, classes, conditional_on, pos_label)
    return strata and strata.on(control, target)


def find_positive(classes: list[Any], pos_label: Any) -> int:
    """The position of the class that means selected.

    Without `pos_label` that is 1 or True, as in scikit-learn. No other labels say which it is:
    "denied" sorts after "approved", and "yes" after "no".
    """
    if pos_label is None and (set(classes) <= {0, 1} or set(classes) <= {-1, 1}):
        pos_label = 1
    if pos_label not in classes:
        raise InputError(
            f"{option.pos_label} must say which of {list_some(classes)} means selected; got "
            f"{pos_label!r}.",
            "pos_label",
        )
    return classes.index(pos_label)


def describe_lone_groups(cells: Array, strata: Array) -> list[str]:
    """Say if many rows have nobody to be compared with.

    `cells` (n_strata, n_groups) and `strata` (n_strata,) hold the weight of each.
    """
    is_lone = np.where(cells > 0, cells, np.inf).min(axis=1) >= (1 - 1e-9) * strata
    if (share := strata @ is_lone / strata.sum()) < _LONE_SHARE:
        return []
    return [
        f"{share:.0%} of the rows are in strata with only one group, where nothing is compared. "
        "Use strata that do not give the group away."
    ]
