"""What carries a disparity, and the levels that stand in for a group."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from neutralcvx._terms import option
from neutralcvx.io import count, quote
from neutralcvx.report._sections import Section, digits_for, number
from neutralcvx.tables import Drivers

_MANY = 0.1  # of the decisions on the rows of two levels
_AS_THE_GROUP = 0.9  # the difference between a group's shares of two levels
_MAX_INPUTS = 12


def stand_in_findings(drivers: Drivers) -> Iterator[str]:
    """A paragraph on the level that stands in the most, if the bounds or the group explain it."""
    for one in drivers.swaps.itertuples():
        gap, free_gap = (
            one.rate_after - one.other_rate_after,
            one.rate_before - one.other_rate_before,
        )
        is_group = one.share - one.other_share >= _AS_THE_GROUP
        if one.changed_after >= _MANY and (is_group or abs(gap - free_gap) >= _MANY):
            level, other = _level(one.level), _level(one.other)
            yield (
                f"The model uses {one.input!r} as a stand-in for {one.viewpoint}: "
                f"{one.share:.0%} of those with {level} are {one.group!r}, and "
                f"{one.other_share:.0%} of those with {other}. Of "
                f"{count(len(drivers), 'training row')}, take the {one.n_rows:,} with either. It "
                f"{_selects(drivers)} {one.rate_after:.0%} of them as {level}, and "
                f"{one.other_rate_after:.0%} of the same rows as {other}; with no bound, "
                f"{one.rate_before:.0%} and {one.other_rate_before:.0%}. That swap alone changes "
                f"{one.changed_after:.0%} of their decisions. To forbid it, pass the column to "
                f"{option.ignore}."
            )
            return


def drivers_sections(drivers: Drivers, name: str) -> list[Section]:
    """The swaps, and each viewpoint's gap by input, for the model of that `name`."""
    gaps = drivers.gaps.groupby("viewpoint", sort=False)
    swaps = [_swaps(drivers, name)] if len(drivers.swaps) else []
    return [*swaps, *(_gaps(drivers, name, rows) for _, rows in gaps)]


def _selects(drivers: Drivers) -> str:
    return "puts in its top half" if drivers.label is None else f"predicts {drivers.label!r} for"


def _level(level: Any) -> str:
    return quote([level]) if isinstance(level, str) else f"{level:g}"


def _swaps(drivers: Drivers, name: str) -> Section:
    found = drivers.swaps

    def both(first: str, second: str) -> list[str]:
        return [f"{a:.0%} / {b:.0%}" for a, b in found[[first, second]].to_numpy()]

    names = found["level"].map(_level) + " / " + found["other"].map(_level)
    table = pd.DataFrame({"levels": found["input"] + ": " + names})
    table["a group's\nshares"] = found["group"].map(_level) + " " + both("share", "other_share")
    table["rows"] = found["n_rows"].map("{:,}".format)
    for heading, when in ("no bound", "before"), (name, "after"):
        table[f"{heading}\nrates"] = both(f"rate_{when}", f"other_rate_{when}")
        table[f"{heading}\nchanged"] = found[f"changed_{when}"].map("{:.0%}".format)
    remark = (
        "Levels that mostly belong to one group, each beside the level that does so least. The "
        "rows with either are given one and then the other, and nothing else changes. The rates "
        f"are the shares that a model then {_selects(drivers)}."
    )
    return Section("Stand-ins for a group", table=table, remarks=[remark])


def _gaps(drivers: Drivers, name: str, rows: pd.DataFrame) -> Section:
    from neutralcvx.report._figures import gaps_figure  # Matplotlib is slow to import

    viewpoint, high, low = rows.iloc[0][["viewpoint", "high", "low"]]
    parts = rows.set_index("input")[["before", "after"]].set_axis(["no bound", name], axis=1)
    sums = {"(all others)": parts[_MAX_INPUTS:].sum()} if len(parts) > _MAX_INPUTS else {}
    shown = pd.concat([parts[:_MAX_INPUTS], pd.DataFrame(sums | {"(total)": parts.sum()}).T])
    spec = digits_for(shown, 3)
    table = shown.map(lambda value: number(value, f"z{spec}")).rename_axis("input").reset_index()
    score = "prediction" if drivers.label is None else f"score for {drivers.label!r}"
    remark = (
        f"Each input's part of the gap in the mean {score}, from {low!r} up to {high!r}, on "
        f"{count(len(drivers), 'training row')}. A negative part works against the gap. None of "
        "this is a cause."
    )
    title = f"What drives the disparity by {viewpoint}"
    return Section(title, table=table, figure=gaps_figure(shown, score), remarks=[remark])
