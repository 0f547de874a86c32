"""The table of groups, for one model or for several side by side."""

from collections.abc import Mapping

import pandas as pd

from neutralcvx.report._sections import (
    Section,
    digits_for,
    estimate_columns,
    number,
)
from neutralcvx.studies import Audit, is_side_by_side
from neutralcvx.tables import Declared

_RATES = ["rate", "weighted", "regression"]


def groups_section(
    title: str, audits: Mapping[str, Audit], positive: str | None, *, is_drawn: bool
) -> Section:
    """Each group's rate of each class (of the positive one, if two), or its mean prediction."""
    first = next(iter(audits.values()))
    quantity = "mean" if first.rates is None else "rate"
    tables = _estimates(audits, positive)
    shown = next(iter(tables.values()))
    spec = ".3f" if quantity == "rate" else digits_for(pd.concat(tables.values())["mean"])
    has_classes = quantity == "rate" and (positive is None or shown["prediction"].nunique() > 1)

    keys = [*shown.filter(["stratum"]), *["prediction"] * has_classes, "group"]
    table = shown[keys].map(stratum_name)
    if "stratum" not in keys:
        sizes = shown["group"].map(first.groups.set_index("group")["size"])
        table["size"] = [number(size, ",.0f" if sizes.max() >= 10 else ".3g") for size in sizes]
    is_unchecked = is_side_by_side(first.summary)
    if len(tables) == 1:
        table = table.assign(**estimate_columns(shown, next(iter(tables)), spec))
    else:
        for name, one in tables.items():
            # Beside labels, the weighted estimate is only a check, which an audit shows.
            own = one if "regression" in one else one.drop(columns="weighted", errors="ignore")
            for heading, cells in estimate_columns(own, name, spec).items():
                table[name if heading == name else f"{name}\n{heading}"] = cells
    if is_unchecked:
        tables = {
            x if len(tables) == 1 else f"{name}, {x}": one.assign(**{quantity: one[x]})
            for name, one in tables.items()
            for x in ("weighted", "regression")
        }

    label = "mean prediction"
    if quantity == "rate":
        is_decided = first.subject.startswith("decisions")
        which = "the given class" if has_classes else repr(positive)
        label = f"share predicted to be {which}" if is_decided else f"mean probability of {which}"
    figure = None
    if is_drawn:
        from neutralcvx.report._figures import groups_figure  # Matplotlib is slow to import

        lines = table[keys].agg(": ".join, axis=1)
        named = {name: estimates.assign(group=lines) for name, estimates in tables.items()}
        figure = groups_figure(named, quantity, label)
    remark = f"Each group's {label}, with {100 * first.confidence:g}% intervals that hold together."
    if is_unchecked:
        remark = f"Each group's {label}, by two estimates from the group probabilities."
        remark += " There are no intervals."
    if "continuous viewpoint" in first.subject:
        remark += " The groups are quartiles."
    return Section(title, {}, table, len(keys), figure, [remark])


def _estimates(audits: Mapping[str, Audit], positive: str | None) -> dict[str, pd.DataFrame]:
    """Each model's table, all with the same rows."""
    first = next(iter(audits.values()))
    if first.rates is None:
        return {name: pd.DataFrame(one.means) for name, one in audits.items()}
    rates = {name: pd.DataFrame(one.rates) for name, one in audits.items()}
    classes = list(pd.concat(rates.values())["prediction"].unique())
    if positive is not None and len({*classes, positive}) <= 2:
        classes = [positive]
    cells = pd.concat(rates.values()).filter(["stratum", "group"]).drop_duplicates()
    cells = pd.DataFrame({"prediction": classes}).merge(cells, how="cross")
    # An audit has no row for a class that is never predicted.
    never = dict.fromkeys(first.rates.dropna(axis=1, how="all").filter(_RATES), 0.0)
    return {name: cells.merge(table, how="left").fillna(never) for name, table in rates.items()}


def stratum_name(label: object) -> str:
    """A label as text. That of a stratum may be a control value and a true class."""
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def pooled_facts(viewpoints: list[Declared]) -> dict[str, str]:
    """The groups that count as one, if there are any."""
    pools = [f"{one.name}: {', '.join(one.pooled)}" for one in viewpoints if one.pooled]
    return {"Pooled": "\n".join(pools)} if pools else {}
