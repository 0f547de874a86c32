"""Which inputs carry a disparity, and which levels of them stand in for a group."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._intervals import SMALL_GROUP
from neutralcvx._typing import Array
from neutralcvx.io import Predictor
from neutralcvx.tables._data import TableData
from neutralcvx.tables._viewpoints import Declared

_MAX_ROWS = 20_000
_MAX_SWAPS = 8  # for one viewpoint
_FEW_ROWS, _FEW_SHARE = 20, 0.005  # that a level needs, of those whose group is known
_TELLING = 0.5  # of the way from a group's share of everybody to all of a level's rows

SWAP = ["viewpoint", "input", "level", "other", "group", "share", "other_share", "n_rows"]


class Drivers:
    """Two models on a sample of the training rows.

    Parameters
    ----------
    data : TableData
    before, after : Predictor
        Without the bounds, and with them.

    Attributes
    ----------
    label : str or None
        The class whose score and rate are shown: the selected one, or else the last.
    """

    def __init__(self, data: TableData, before: Predictor, after: Predictor) -> None:
        self._data = data.take(np.arange(min(len(data), _MAX_ROWS)))  # whose order is random
        self._inputs, self._models = self._data.inputs.frame, {"before": before, "after": after}
        self._weight: Any = np.ones(len(self._data)) if data.weight is None else self._data.weight
        self.label = data.positive or (data.classes[-1] if data.classes else None)

    def __len__(self) -> int:
        return len(self._data)

    def _members(self, viewpoint: Declared) -> pd.DataFrame:
        """Each row's weight in each group. Labels are used where there are any."""
        features, proba, _ = self._data.values[viewpoint.name]
        if viewpoint.kind == "continuous":
            is_high = (features > features.median()) | (features == features.max())
            features = is_high.map({True: "high", False: "low"})
        table = proba if features is None else pd.get_dummies(features)
        return table.loc[:, table.any()].mul(self._weight, axis=0)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """Each input's part of the gap between two groups' mean scores, `before` and `after`.

        The groups, `high` and `low`, are those that lie furthest apart without the bounds.
        """
        parts = {
            name: model.with_summary(self._inputs, self._weight).contributions(
                self._inputs, self.label
            )
            for name, model in self._models.items()
        }
        tables = []
        for viewpoint in self._data.roles.viewpoints:
            members = self._members(viewpoint)
            is_large = (members > 0).sum() >= SMALL_GROUP
            members = members.loc[:, is_large] if is_large.sum() > 1 else members
            means = {name: (members / members.sum()).T @ one for name, one in parts.items()}
            totals = means["before"].sum(axis=1)
            high, low = totals.idxmax(), totals.idxmin()
            gaps = pd.DataFrame({name: one.loc[high] - one.loc[low] for name, one in means.items()})
            gaps = gaps.iloc[np.argsort(-gaps.abs().max(axis=1).to_numpy(), kind="stable")]
            names = {"viewpoint": viewpoint.title, "high": high, "low": low}
            tables.append(gaps.rename_axis("input").reset_index().assign(**names))
        return pd.concat(tables)[["viewpoint", "high", "low", "input", "before", "after"]]

    @cached_property
    def swaps(self) -> pd.DataFrame:
        """A row for each level that tells of a group, beside the one that tells most against it.

        `share` and `other_share` are the group's of the two levels. Then all `n_rows` of either are
        given each in turn. For `before` and `after`, `rate_` and `other_rate_` are the shares that
        get the `label`, and `changed_` the share whose decision differs. A regression is taken to
        select its top half. The rows come by how much that tells of the group.
        """
        found = [
            pair | self._swapped(pair["input"], pair["level"], pair["other"])
            for viewpoint in self._data.roles.viewpoints
            for pair in sorted(self._pairs(viewpoint), key=_contrast, reverse=True)[:_MAX_SWAPS]
        ]
        found.sort(key=lambda one: _contrast(one) * one["changed_after"], reverse=True)
        return pd.DataFrame(found, columns=None if found else SWAP)

    def _pairs(self, viewpoint: Declared) -> Iterator[dict[str, Any]]:
        members, seen = self._members(viewpoint), set()
        overall, is_known = members.sum() / members.sum(axis=None), members.any(axis=1)
        for name, cells in self._inputs.items():
            is_own = name in (*viewpoint.columns, *viewpoint.labels)  # and so no stand-in
            if is_own or (cells.dtype != "category" and cells.nunique() > 2):
                continue
            sizes = is_known.groupby(cells, observed=True).sum()
            sums = members.groupby(cells, observed=True).sum()
            sums = sums[sizes >= max(_FEW_ROWS, _FEW_SHARE * is_known.sum())]
            shares = sums.div(sums.sum(axis=1), axis=0)
            for group in overall.sort_values().index if len(shares) > 1 else ():
                own, other = shares[group], shares[group].idxmin()
                is_telling = own - overall[group] >= _TELLING * (1 - overall[group])
                for level in own.index[is_telling & (own > own[other])]:
                    if (pair := (name, frozenset([level, other]))) not in seen:
                        seen.add(pair)
                        values = viewpoint.title, name, level, other, group, own[level], own[other]
                        yield dict(zip(SWAP, values, strict=False))

    def _swapped(self, name: str, level: Any, other: Any) -> dict[str, Any]:
        is_either = self._inputs[name].isin([level, other]).to_numpy()
        rows, weight = self._inputs[is_either], self._weight[is_either]
        found: dict[str, Any] = {"n_rows": len(rows)}
        for when in self._models:
            first, second = (self._decide(when, _with_level(rows, name, x)) for x in (level, other))
            chosen = self.label or True
            shares = {"rate": first == chosen, "other_rate": second == chosen}
            shares["changed"] = first != second
            found |= {f"{x}_{when}": np.average(one, weights=weight) for x, one in shares.items()}
        return found

    def _decide(self, when: str, rows: pd.DataFrame) -> Array:
        predicted = self._models[when].outputs(rows)["prediction"].to_numpy()
        return predicted if self._data.classes else predicted > self._medians[when]

    @cached_property
    def _medians(self) -> dict[str, float]:
        outputs = {when: model.outputs(self._inputs) for when, model in self._models.items()}
        return {when: one["prediction"].median() for when, one in outputs.items()}


def _with_level(rows: pd.DataFrame, name: str, level: Any) -> pd.DataFrame:
    rows = rows.copy()
    rows[name] = rows[name].where(rows[name] == level, level)
    return rows


def _contrast(pair: dict[str, Any]) -> float:
    return pair["share"] - pair["other_share"]
