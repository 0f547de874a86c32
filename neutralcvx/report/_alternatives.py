"""Each alternative beside the model in use: whom it selects, and whom it swaps."""

import pandas as pd

from neutralcvx.report._sections import Section, number, with_interval
from neutralcvx.report._summary import rows_measured
from neutralcvx.studies import FOUR_FIFTHS
from neutralcvx.tables import TableStudy

_SHARE = ".1%"


def alternatives_sections(study: TableStudy, *, is_page: bool) -> list[Section]:
    """A table of the models, and one of their groups for each viewpoint."""
    found, by_group = study.alternatives(), study.alternatives_by_group()
    table = pd.DataFrame(
        {
            "model": found["model"],
            "selected": found["selection_rate"].map(_share),
            **_impact_columns(found),
            "accuracy": found["accuracy"].map(_share),
            "AUC": [number(auc, ".3f") for auc in found["auc"]],
            "bad\nrate": found["bad_rate"].map(_share),
        }
    )
    data, viewpoints = study.data, study.best_rows.roles.viewpoints
    against = " or ".join(one.against for one in viewpoints)
    remarks = [
        f"On {rows_measured(study)}. The impact ratio is against {against}"
        f"{study.settings.strata(data)}. The bad rate is the share of those selected whose "
        f"{data.roles.target} is {data.classes[0]!r}."
    ]
    if study.in_use is not None:
        remarks[0] += f" The model in use {study.in_use.baseline}."
    figure = None
    if is_page:
        from neutralcvx.report._figures import alternatives_figure  # Matplotlib is slow to import

        figure = alternatives_figure(found, FOUR_FIFTHS)
    sections = [Section("Alternatives", table=table, figure=figure, remarks=remarks)]
    for one in viewpoints:
        labels, proba, _ = study.best_rows.values[one.name]
        own = by_group[by_group["viewpoint"] == one.name]
        estimates = list(own.filter(like="selection_rate_"))
        everybody = found.assign(**dict.fromkeys(estimates, found["selection_rate"]))
        rows = pd.concat([everybody.assign(group="everybody"), own])
        rows = rows if labels is None else rows.drop(columns=estimates)
        rows = rows.set_index("model").loc[found["model"]].reset_index()
        is_estimated = proba is not None if labels is None else labels.hasnans
        sections.append(_by_group(one.title, rows, is_estimated, data.weight is not None))
    return sections


def alternatives_caveats(study: TableStudy) -> list[str]:
    """What a comparison of selections does not show."""
    applies = {
        "Choosing a model by these figures flatters it. Confirm the choice on further rows.": (
            study.is_selecting and study.chosen is None
        ),
        "If outcomes are known only for people whom the model in use selected, these rows say "
        "little about those it refused. If it was trained on them, they flatter it.": study.in_use,
        "Four fifths is a rule of thumb. To meet it does not show that a model is lawful.": (
            study.data.positive is not None
        ),
    }
    return [caveat for caveat, is_so in applies.items() if is_so]


def _impact_columns(found: pd.DataFrame) -> dict[str, list[str]]:
    """The impact ratio with any intervals, and the two estimates of a proxy alone."""
    columns = _both(found, "impact_ratio", "impact ratio", ".3f")
    if columns and found["low"].isna().all():
        return columns
    rows = found[["impact_ratio", "low", "high"]].to_numpy()
    return {"impact ratio\n[95% interval]": [with_interval(row) for row in rows]} | columns


def _both(rows: pd.DataFrame, name: str, heading: str, spec: str) -> dict[str, list[str]]:
    found = (x for x in ("weighted", "regression") if f"{name}_{x}" in rows)
    return {f"{heading}\n{x}": [number(v, spec) for v in rows[f"{name}_{x}"]] for x in found}


def _by_group(viewpoint: str, rows: pd.DataFrame, is_estimated: bool, is_weighted: bool) -> Section:
    both = _both(rows, "selection_rate", "selected", _SHARE)
    table = pd.DataFrame(
        {
            "model": rows["model"].mask(rows["model"].duplicated(), ""),
            "group": rows["group"],
            **(both or {"selected": rows["selection_rate"].map(_share)}),
            "bad\nrate": rows["bad_rate"].map(_share),
        }
    )
    remarks = []
    for way in ("in", "out") if "swapped_in" in rows else ():
        shares = rows[f"swapped_{way}"]
        people = [number(n, ",.0f") for n in shares * rows["size"]]
        table[f"swapped\n{way}"] = shares.map(_share) if is_weighted else people
        table[f"bad rate\n{way}"] = rows[f"swapped_{way}_bad_rate"].map(_share)
        remarks = [
            "Swapped in: people whom this model selects, and the model in use does not. Swapped "
            "out: the reverse. Each has its own bad rate."
        ]
    remarks += ["The groups' figures are estimates, and need not add up."] * is_estimated
    title = f"Alternatives by group of {viewpoint}"
    return Section(
        title, table=table, n_label_columns=2, remarks=[" ".join(remarks)] * bool(remarks)
    )


def _share(value: float) -> str:
    return number(value, _SHARE)
