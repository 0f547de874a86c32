"""What it means to select by the scores, at any of a range of cuts."""

from collections.abc import Mapping

import pandas as pd

from neutralcvx._ranking import Cuts
from neutralcvx.report._sections import MEASURES, Section, estimate_columns, number
from neutralcvx.studies import Audit, is_side_by_side


def selecting(cuts: Cuts) -> str:
    """Such as "selecting anything from the top 10% to the top 90%"."""
    most, least = (f"the top {100 * (1 - quantile):.3g}%" for quantile in cuts)
    return f"selecting {least}" if least == most else f"selecting anything from {least} to {most}"


def cuts_sections(title: str, audits: Mapping[str, Audit], *, is_page: bool) -> list[Section]:
    """The first audit's table of cuts, and on a page a figure of all; nothing without any cut."""
    tables = {name: x.cuts for name, x in audits.items() if x.cuts is not None and len(x.cuts)}
    if not tables:
        return []
    name, first = next(iter(tables.items()))
    table = pd.DataFrame({"selected": [number(x, ".1%") for x in first["selection_rate"].unique()]})
    for measure, rows in first.groupby("measure"):
        for heading, cells in estimate_columns(rows, "").items():
            table[f"{MEASURES[str(measure)]}\n{heading}".strip()] = cells
    remark = f"Selecting the rows with the highest scores{f' of the model {name!r}' * bool(name)}"
    if is_side_by_side(first):
        remark += ", by two estimates from the group probabilities."
        tables = {
            f"{model}, {x}".lstrip(", "): one.assign(estimate=one[x])
            for model, one in tables.items()
            for x in ("weighted", "regression")
        }
    else:
        remark += f", with {100 * audits[name].confidence:g}% intervals that hold together."
    remark += " The worst cut may lie between these."
    figure = None
    if is_page:
        from neutralcvx.report._figures import cuts_figure  # Matplotlib is slow to import

        figure = cuts_figure(tables)
    return [Section(title, table=table, figure=figure, remarks=[remark])]
