"""An audit's requirements, and its trend over periods."""

import pandas as pd

from neutralcvx.io import count, quote
from neutralcvx.report._sections import MEASURES, Section, number, with_intervals
from neutralcvx.tables import FAILED, MET, NOT_SHOWN, TableAudit

_WHOLE = "(all rows)"


def requirement_findings(found: TableAudit) -> list[str]:
    """Where each requirement fails and where it cannot be shown, or that it is met."""
    required, paragraphs = found.requirements, []
    for measure, rows in required.groupby("measure", sort=False):
        name = MEASURES[str(measure)]
        whose = " of the probabilities" * (found.settings["kind"] == "probabilities")
        start = f"The requirement that the {name}{whose} be {_limit(name, rows)}"
        level = f"{100 * found.settings['confidence']:g}%"
        if (rows["verdict"] == MET).all():
            every = ", over all rows and in every period" * ("period" in found.settings)
            paragraphs.append(f"{start} is met by the whole {level} interval{every}.")
        if len(failed := rows[rows["verdict"] == FAILED]):
            paragraphs.append(f"{start} fails{_where(failed)}.")
        if len(unshown := rows[rows["verdict"] == NOT_SHOWN]):
            paragraphs.append(
                f"{start} cannot be shown{_where(unshown)}. That takes a "
                f"{level} interval which meets it as a whole, from rows of every group that do not "
                "all get one decision."
            )
    return paragraphs


def _limit(name: str, rows: pd.DataFrame) -> str:
    return f"{'at most' if 'η' in name else 'at least'} {rows['required'].iloc[0]:g}"


def _where(rows: pd.DataFrame) -> str:
    periods = rows["period"].dropna().unique()
    places = ["over all rows"] * rows["period"].hasnans
    places += [f"in {count(len(periods), 'period')} ({quote(periods)})"] * bool(len(periods))
    return f" for {' and '.join(rows['viewpoint'].unique())}, {' and '.join(places)}"


def trend_sections(found: TableAudit, *, is_page: bool) -> list[Section]:
    """For each viewpoint, its measures by period with any verdicts. A page has a figure too."""
    sections, period = [], found.settings.get("period")
    for viewpoint, rows in found.measures.groupby("viewpoint", sort=False):
        measures = {
            MEASURES[str(name)]: one.reset_index(drop=True)
            for name, one in rows.groupby("measure", sort=False)
        }
        first = next(iter(measures.values()))
        table = pd.DataFrame({"period": first["period"].fillna(_WHOLE)})
        table["rows"] = [number(n, ",.0f") for n in first["n_rows"]]
        for name, one in measures.items():
            table[name] = with_intervals(one[["estimate", "low", "high"]])
            if one["verdict"].notna().any():
                table[f"{name}\n{_limit(name, one)}"] = one["verdict"].fillna("")
        figure = None
        if is_page and period:
            from neutralcvx.report._figures import trend_figure  # Matplotlib is slow to import

            figure = trend_figure({x: one.dropna(subset="period") for x, one in measures.items()})
        remark = f"Each interval holds on its own, at {100 * found.settings['confidence']:g}%."
        remark += " A dash means that nothing could be compared." * rows["estimate"].hasnans
        title = f"{f'By {period}' if period else 'Requirements'}, against {viewpoint}"
        sections.append(Section(title, table=table, figure=figure, remarks=[remark]))
    return sections
