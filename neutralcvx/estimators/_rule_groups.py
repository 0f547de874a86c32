"""What the post-processor's rule sees of each row's groups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._typing import Array
from neutralcvx._validation import list_some, warn
from neutralcvx.constraints import Cells, Indicators, build_indicators, cell_shares, find_cells
from neutralcvx.estimators._out_of_fold import OutOfFold, as_each_class, group_probabilities
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints import FittedViewpoint, Given, Strata, screen_groups

MAX_BOUNDS = 300


@dataclass(frozen=True)
class RuleGroups:
    """The fitted viewpoints with the groups of each, and any strata with their cells."""

    viewpoints: list[FittedViewpoint]
    groups: list[list[Any]]
    strata: Strata | None = None
    cells: Any = None

    @classmethod
    def fit(
        cls,
        fitted: list[FittedViewpoint],
        values: list[OutOfFold],
        given: Given,
        classes: Array,
        f: Array,
    ) -> tuple["RuleGroups", Indicators, Array, Array]:
        """The rule's groups, with the indicators and `RuleRows`' two tables on the rows of a fit.

        f holds the class probabilities, of shape (n_classes, n_rows).
        """
        strata, weight = given.strata, given.weights
        screened = [screen_groups(value, weight) for value in values]
        indicators, stored = build_indicators(screened, weight / weight.sum())
        own, seen = cls(fitted, [one.groups for one in screened]), stored
        if strata is not None:
            shares = cell_shares(strata, stored, weight / weight.sum())
            cells, indicators = find_cells(indicators, strata, shares)
            own = replace(own, strata=strata.take(slice(0)), cells=cells)
            kept = [
                value.by_class[..., [value.groups.index(group) for group in groups]]
                for value, groups in zip(values, own.groups, strict=True)
            ]
            stored = cells.expand(strata.numbers, stored)
            seen = own.expected(given, np.concatenate(kept, axis=2), classes, f)
        if (n_ratios := len(classes) * len(indicators.groups)) > MAX_BOUNDS:
            what = "groups" if strata is None else "groups within strata"
            raise InputError(
                f"{len(classes)} classes and {len(indicators.groups)} {what} make {n_ratios} "
                f"ratios to bound; the limit is {MAX_BOUNDS}. Merge the rare ones."
            )
        return own, indicators, stored, seen

    def seen(self, given: Given, classes: Array, f: Array) -> Array:
        """`RuleRows.seen` for new rows."""
        if given.strata is not None and (given.strata.control < 0).any():
            raise InputError(
                "control_features has a value that fit did not see. The rule was set for "
                f"{list_some(given.strata.controls)}.",
                "control_features",
            )
        pairs = list(zip(self.viewpoints, self.groups, strict=True))
        tables = [
            np.hstack([group_probabilities(*pair, rows) for pair in pairs])
            for rows in as_each_class(given)
        ]
        if self.strata is None:
            return tables[0].T
        expected = self.expected(given, tables, classes, f)
        # A row's memberships in the cells add up to those in the strata, once for each viewpoint.
        in_cells, in_strata = np.split(expected[:-1], [len(self.cells.group)])
        if n_rows := np.sum(in_cells.sum(axis=0) < (len(pairs) - 0.5) * in_strata.sum(axis=0)):
            warn(
                f"{n_rows:,} rows are of a group that fit did not see in their stratum. The rule "
                "has no cost for them, so the bounds do not cover them."
            )
        return expected

    def expected(self, given: Given, tables: Any, classes: Array, f: Array) -> Array:
        """Σ_y f(y | x) · the memberships if the class were y, from g(v | x, y) for each y."""
        cells: Cells = self.cells
        targets = self.strata.targets if self.strata else []
        chances = (np.array(targets)[:, None] == classes) @ f if targets else np.ones((1, 1))
        variants: Any = as_each_class(given)
        parts = zip(chances, variants, tables, strict=True)
        expected = sum(p * cells.expand(rows.strata.numbers, g.T) for p, rows, g in parts)
        return np.vstack([expected, np.ones(f.shape[1])])

    @staticmethod
    def names(indicators: Indicators) -> pd.MultiIndex:
        """Of the rows of `seen`."""
        if indicators.within is None:
            return pd.MultiIndex.from_tuples(indicators.groups, names=["viewpoint", "group"])
        cells = [
            (*group, str(s)) for group, s in zip(indicators.groups, indicators.strata, strict=True)
        ]
        strata = [*dict.fromkeys(indicators.strata), ""]
        cells += [("everybody", "", str(label)) for label in strata]
        return pd.MultiIndex.from_tuples(cells, names=["viewpoint", "group", "stratum"])
