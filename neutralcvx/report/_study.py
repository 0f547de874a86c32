"""What `fit` and `path` say."""

from typing import Any

import numpy as np
import pandas as pd

from neutralcvx.io import TableModel, count
from neutralcvx.report._groups import groups_section
from neutralcvx.report._sections import Section, digits_for, number
from neutralcvx.tables import Candidate, Measurement, TableData, TableStudy, against_columns

_NAMES_IN_BRIEF = 24


def study_sections(study: TableStudy, *, is_page: bool) -> list[Section]:
    """The report. A page has figures and the coefficients too, and no list is cut."""
    sections = [Section("Data", _data_facts(study.data) | _column_facts(study.data, is_page))]
    if study.chosen is not None:
        sections += [_fit_section(study, study.chosen), _comparison(study, study.chosen)]
    if study.chosen is None or len(study.path) > 1:
        sections.append(_trade_off(study, is_page))
    if study.chosen is not None or is_page:
        sections += _groups(study, is_page)
    if is_page:
        sections.append(_coefficients(study))
    return sections


def study_caveats(study: TableStudy) -> list[str]:
    """What the numbers do not show."""
    caveats = [
        f"The bound holds for the {study.constrained}, on the training rows. Any other η here is "
        "measured, not bounded."
    ]
    if study.data.classes and study.settings.constrain != "decisions":
        caveats.append(
            "Decisions can depend on the viewpoint more than probabilities do. To bound the "
            "decisions, use --constrain decisions."
        )
    if study.n_folds_used:
        caveats.append("η̂ is a maximum, so on few held-out rows chance alone raises it.")
    else:
        caveats.append("No rows were held out, so the scores and intervals flatter the models.")
    for audit in (study.chosen or study.path[-1]).best_measurement.audits.values():
        caveats += audit.caveats
    return caveats


def _data_facts(data: TableData) -> dict[str, str]:
    rows = count(len(data.y), "row")
    if len(data.y) < data.n_rows_read:
        rows += f" used of {data.n_rows_read:,}"
    task = "regression"
    if data.classes:
        task = f"classes {', '.join(data.classes)}"
        task += f"; positive: {data.positive}" if data.positive else ""
    kinds = {"groups": "groups", "probabilities": "group probabilities", "continuous": "continuous"}
    return {
        "File": f"{data.table.name}, {rows}",
        "Target": f"{data.target} ({task})",
        "Viewpoint": "; ".join(f"{one.name} ({kinds[one.kind]})" for one in data.viewpoints),
    }


def _column_facts(data: TableData, is_page: bool) -> dict[str, str]:
    def listed(items: list[str]) -> str:
        if is_page or len(items) <= _NAMES_IN_BRIEF:
            return ", ".join(items)
        rest = len(items) - _NAMES_IN_BRIEF
        return f"{', '.join(items[:_NAMES_IN_BRIEF])} and {rest:,} more (--json lists all)"

    inputs = data.inputs
    by_reason: dict[str, list[str]] = {}
    for name, reason in inputs.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    del by_reason["target"]
    filled = "no cells"
    if inputs.filled:
        filled = f"{count(sum(inputs.filled.values()), 'missing cell')}, with the column's mean: "
        filled += listed([f"{name} ({n_cells:,})" for name, n_cells in inputs.filled.items()])
    levels = [f"{name} ({inputs.frame[name].nunique():,})" for name in inputs.categorical]
    return {
        "Numbers": listed(inputs.numeric) or "none",
        "Categories": listed(levels) or "none",
        "Left out": "\n".join(f"{listed(names)}: {why}" for why, names in by_reason.items())
        or "none",
        "Filled": filled,
    }


def _fit_section(study: TableStudy, chosen: Candidate) -> Section:
    facts = {
        "η asked": f"{chosen.eta:g}",
        "η achieved": f"{chosen.achieved_eta:.6f}, for {study.constrained}",
        "Status": f"{chosen.status}, after {count(chosen.iterations, 'iteration')}",
    }
    if study.settings.min_ratio is not None:
        facts["η asked"] += f", with every ratio at least {study.settings.min_ratio:g}"
    if study.settings.min_ratio is None and study.unconstrained.achieved_eta <= (chosen.eta or 0):
        facts["Status"] += "; the unconstrained model already meets this η"
    if chosen.certificate is not None:
        facts["Certificate"] = chosen.certificate.message
    return Section("Fit", facts)


def _measures(study: TableStudy, measured: Measurement, achieved: float | None) -> dict[str, str]:
    """One column of the comparison: each measure by its full name."""
    spec = (
        ".4f" if study.data.classes else digits_for(pd.Series([study.unconstrained.training.score]))
    )
    found = {"accuracy" if study.data.classes else "RMSE": number(measured.score, spec)}
    found[f"η, {study.constrained}"] = number(achieved)
    outputs = "decisions" if study.data.classes else "predictions"
    for one in study.data.viewpoints:
        against = against_columns(one)
        if study.data.classes:
            found[f"η, probabilities against {against}"] = number(
                measured.probability_eta[one.name]
            )
        found[f"η̂, {outputs} against {against}"] = number(measured.estimate(one.name))
        if f"η̂, {study.constrained}" in found:  # the same number under two names
            found.pop(f"η, {study.constrained}", None)
        if study.data.positive is not None:
            found[f"impact ratio, {one.name}"] = number(measured.estimate(one.name, "impact_ratio"))
    return found


def _comparison(study: TableStudy, chosen: Candidate) -> Section:
    models = {"neutral": chosen, "no bound": study.unconstrained}
    columns = {
        f"training\n{name}": _measures(study, one.training, one.achieved_eta)
        for name, one in models.items()
    }
    for name, one in models.items():
        if one.held_out is not None:
            columns[f"held-out\n{name}"] = _measures(study, one.held_out, None)
    table = pd.DataFrame(columns).rename_axis("").reset_index()
    return Section(
        "Beside the unconstrained model (no bound)", table=table, remarks=_protocol(study)
    )


def _protocol(study: TableStudy) -> list[str]:
    if (held_out := study.unconstrained.held_out) is None:
        return []
    folds = f"{study.n_folds_used} of {study.options['folds']} folds"
    return [
        f"Held-out: {count(held_out.n_rows, 'row')} ({folds}), each predicted by a model that was "
        "fitted without its fold. Training: all rows, by the model that was fitted on them."
    ]


def _trade_off(study: TableStudy, is_page: bool) -> Section:
    found = study.trade_off()
    score = "accuracy" if study.data.classes else "RMSE"
    spec = ".4f" if study.data.classes else digits_for(found["training_rmse"])
    table = pd.DataFrame(
        {
            "η asked": ["no bound" if np.isnan(eta) else f"{eta:g}" for eta in found["eta"]],
            "η\nachieved": found["achieved_eta"].map(number),
        }
    )
    for rows in ("training", "held_out")[: 2 if study.n_folds_used else 1]:
        heading = rows.replace("_", "-")
        table[f"{heading}\n{score}"] = [
            number(x, spec) for x in found[f"{rows}_{study.score_name}"]
        ]
        table[f"{heading}\nη̂"] = found[f"{rows}_eta_hat"].map(number)
    table["status"] = found["status"]
    outputs = "decisions" if study.data.classes else "predictions"
    against = " or ".join(map(against_columns, study.data.viewpoints))
    largest = ", whichever is largest" * (len(study.data.viewpoints) > 1)
    remarks = [
        f"η asked and achieved: {study.constrained}. η̂: {outputs} against {against}{largest}.",
        *([] if study.chosen else _protocol(study)),
    ]
    figure = None
    if is_page:
        from neutralcvx.report._figures import trade_off_figure  # Matplotlib is slow to import

        figure = trade_off_figure(study, f"η̂ of the {outputs}")
    return Section("Trade-off", table=table, figure=figure, remarks=remarks)


def _landmarks(study: TableStudy) -> dict[str, Candidate]:
    """The models to show in detail: the chosen one or two of the path, and the unconstrained."""
    if study.chosen is not None:
        return {"neutral": study.chosen, "no bound": study.unconstrained}
    some = (study.path[-1], study.path[(len(study.path) - 1) // 2])
    return {f"η = {one.eta:g}": one for one in some} | {"no bound": study.unconstrained}


def _groups(study: TableStudy, is_page: bool) -> list[Section]:
    rows = "held-out" if study.n_folds_used else "training"
    return [
        groups_section(
            f"Groups of {one.name}, on {rows} rows",
            {name: m.best_measurement.audits[one.name] for name, m in _landmarks(study).items()},
            study.data.positive,
            is_drawn=is_page,
        )
        for one in study.data.viewpoints
    ]


def _coefficients(study: TableStudy) -> Section:
    models = {name: one.model for name, one in _landmarks(study).items()}
    n_scores = len(study.unconstrained.model.intercept)
    if n_scores > 1:  # one model already has a column for each class
        models = dict(list(models.items())[-2:-1])
    table: Any = pd.concat({name: _terms(model) for name, model in models.items()}, axis=1)
    table.columns = [f"{name}\n{score}" if n_scores > 1 else name for name, score in list(table)]
    unit = f"the predicted {study.data.target}"
    if study.data.classes:
        unit = "each class's score" if n_scores > 1 else f"the log-odds of {study.data.positive!r}"
    remark = (
        f"What one unit of a column, or one category, adds to {unit}. Only differences between "
        "the categories of one column mean anything, and none of this is a cause."
    )
    shown = table.map(lambda value: f"{value + 0:.4g}").reset_index()
    return Section("Coefficients", table=shown, n_label_columns=2, remarks=[remark])


def _terms(model: TableModel) -> pd.DataFrame:
    coefficients = model.coefficients
    index = pd.MultiIndex.from_tuples([("(intercept)", "")], names=coefficients.index.names)
    return pd.concat([pd.DataFrame([model.intercept], index, coefficients.columns), coefficients])
