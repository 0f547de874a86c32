"""What `audit` says."""

import pandas as pd

from neutralcvx.io import count
from neutralcvx.report._cuts import cuts_sections
from neutralcvx.report._groups import groups_section, pooled_facts, stratum_name
from neutralcvx.report._requirements import trend_sections
from neutralcvx.report._sections import MEASURES, Section, estimate_columns, number
from neutralcvx.report._summary import audit_summary
from neutralcvx.studies import Audit, is_side_by_side
from neutralcvx.tables import TableAudit

_CHECKS = {
    "viewpoint_check": "The group probabilities, on the labelled rows",
    "ratio_check": "Ratios by true labels and by probabilities, on the labelled rows",
    "mean_check": "Means by true labels and by probabilities, on the labelled rows",
}
_LISTINGS = {
    "impact": ("Impact", "impact ratio", "Each group's selection rate over the reference group's."),
    "errors": (
        "Errors",
        "error rate",
        "The share with each true target that is predicted wrongly.",
    ),
}


def audit_sections(found: TableAudit, *, is_page: bool) -> list[Section]:
    """The report. A page has figures too."""
    kind, positive = found.settings["kind"], found.settings.get("positive")
    outputs = "predictions" if kind == "continuous" else kind
    facts = {
        "File": f"{found.table.name}, {count(len(found.table), 'row')}",
        "Predictions": f"{found.settings['prediction']} ({kind}"
        + (f"; positive: {positive})" if positive else ")"),
    }
    if "target_noise" in found.settings:
        facts["Their noise"] = f"{found.settings['target_noise']:.6g}"
    if "selects" in found.settings:
        facts["Selected"] = f"scores of {found.settings['selects']}"
    facts |= pooled_facts(found.viewpoints)
    sections = [Section("Summary", findings=audit_summary(found)), Section("Data", facts)]
    sections += trend_sections(found, is_page=is_page)
    for one in found.viewpoints:
        audit = found.audits[one.name]
        heading = "mean" if audit.rates is None else "rate"
        against = one.against
        if audit.viewpoint_check is not None:
            against = f"{against}, from the group probabilities and the labels"
        sections += [
            _summary(audit, f"{outputs} against {against}", has_impact=positive is not None),
            *cuts_sections(f"Cuts, against {one.title}", {"": audit}, is_page=is_page),
            groups_section(f"Groups of {one.title}", {heading: audit}, positive, is_drawn=is_page),
            *([] if audit.ratios is None else [_ratios(audit, audit.ratios)]),
            *(_listing(name, table) for name, table in audit.tables.items() if name in _LISTINGS),
            *(_check(_CHECKS[name], t) for name, t in audit.tables.items() if name in _CHECKS),
        ]
    return sections


def audit_caveats(found: TableAudit) -> list[str]:
    """What the numbers do not show."""
    return [caveat for audit in found.audits.values() for caveat in audit.caveats]


def _summary(audit: Audit, subject: str, *, has_impact: bool) -> Section:
    names = MEASURES | {
        "eta_hat": "η̂ (the largest ratio − 1)",
        "impact_ratio": "impact ratio (lowest rate / highest)",
    }
    rows = audit.summary[has_impact | (audit.summary["measure"] != "impact_ratio")]
    table = pd.DataFrame({"": rows["measure"].replace(names)})
    heading = f"estimate [{100 * audit.confidence:g}% interval]"
    table = table.assign(**estimate_columns(rows, heading, ".4f"))
    return Section(subject[0].upper() + subject[1:], table=table)


def _ratios(audit: Audit, ratios: pd.DataFrame) -> Section:
    effective = ratios["group"].map(audit.groups.set_index("group")["effective_size"])
    table = ratios.filter(["stratum", "prediction", "group"]).map(stratum_name)
    n_labels = table.shape[1]
    table["effective size"] = [number(size, ",.0f") for size in effective]
    # An effective size would promise a precision that these lack.
    if is_side_by_side(ratios) or "stratum" in ratios:
        del table["effective size"]
    table = table.assign(**estimate_columns(ratios, "ratio"))
    remark = "Pr(prediction, group) / (Pr(prediction) Pr(group)), which is 1 under independence."
    return Section("Ratios", table=table, n_label_columns=n_labels, remarks=[remark])


def _listing(name: str, found: pd.DataFrame) -> Section:
    title, heading, remark = _LISTINGS[name]
    labels = found.filter(["stratum", "target", "group"]).map(stratum_name)
    table = labels.assign(**estimate_columns(found, heading))
    return Section(title, table=table, n_label_columns=labels.shape[1], remarks=[remark])


def _check(title: str, found: pd.DataFrame) -> Section:
    table = found.map(lambda x: number(x) if isinstance(x, float) else str(x))
    table.columns = table.columns.str.replace("n_labelled", "rows").str.replace("_", "\n")
    return Section(title, table=table, n_label_columns=1 + ("prediction" in found))
