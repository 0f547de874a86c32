"""What `fit` and `path` say."""

from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._terms import option
from neutralcvx.io import TableModel, count
from neutralcvx.report._alternatives import alternatives_caveats, alternatives_sections
from neutralcvx.report._cuts import cuts_sections
from neutralcvx.report._drivers import drivers_sections
from neutralcvx.report._groups import groups_section, pooled_facts
from neutralcvx.report._sections import Section, digits_for, number
from neutralcvx.report._summary import landmark, study_summary
from neutralcvx.tables import Measured, MeasuredFit, Measurement, TableData, TableStudy

_NAMES_IN_BRIEF = 24


def study_sections(study: TableStudy, *, is_page: bool) -> list[Section]:
    """The report. A page has figures and the coefficients too, and no list is cut."""
    sections = [Section("Summary", findings=study_summary(study))]
    if study.is_selecting:
        sections += alternatives_sections(study, is_page=is_page)
    sections.append(Section("Data", _data_facts(study) | _column_facts(study.data, is_page)))
    if study.chosen is not None:
        sections += [_fit_section(study, study.chosen), _comparison(study, study.chosen)]
    if study.chosen is None or len(study.path) > 1:
        sections.append(_trade_off(study, is_page))
    if is_page:
        shown = landmark(study)
        name = "neutral" if study.chosen else shown.name
        if shown is not study.unconstrained:
            sections += drivers_sections(study.drivers(shown), name)
        sections += _cuts(study)
    if is_page or (study.chosen is not None and not study.is_selecting):
        sections += _groups(study, is_page)
    if is_page:
        sections.append((_coefficients if study.settings.model == "linear" else _splits)(study))
    return sections


def study_caveats(study: TableStudy) -> list[str]:
    """What the numbers do not show."""
    where = "on the training rows" + ", and as the guarantee says" * bool(study.path[0].guarantee)
    caveats = [
        f"The bound holds for the {study.constrained}, {where}. Any other η or ratio here is "
        "measured, not bounded.",
        *alternatives_caveats(study),
    ]
    if study.held_out is not None:
        caveats.append("η̂ is a maximum, so on few held-out rows chance alone raises it.")
    else:
        caveats.append("No rows were held out, so the scores and intervals flatter the models.")
    for audit in landmark(study).best_measurement.audits.values():
        caveats += audit.caveats
    return caveats


def _file(data: TableData) -> str:
    of = f" used of {len(data.table):,}" * (len(data) < len(data.table))
    return f"{data.table.name}, {count(len(data), 'row')}{of}"


def _data_facts(study: TableStudy) -> dict[str, str]:
    data, task = study.data, "regression"
    if data.classes:
        task = f"classes {', '.join(data.classes)}"
        task += f"; positive: {data.positive}" if data.positive else ""
    kinds = {"groups": "groups", "probabilities": "group probabilities", "continuous": "continuous"}
    viewpoints = [
        f"{one.name} ({kinds[one.kind]})"
        + (f", with {data.values[one.name].features.count():,} labels" if one.labels else "")
        for one in data.roles.viewpoints
    ]
    facts = {"File": _file(data)}
    if study.held_out is not None and not study.n_folds_used:
        facts["Held out"] = _file(study.held_out)
    facts |= {"Target": f"{data.roles.target} ({task})", "Viewpoint": "; ".join(viewpoints)}
    return facts | pooled_facts(data.roles.viewpoints)


def _column_facts(data: TableData, is_page: bool) -> dict[str, str]:
    def listed(items: list[str]) -> str:
        if is_page or len(items) <= _NAMES_IN_BRIEF:
            return ", ".join(items)
        rest = len(items) - _NAMES_IN_BRIEF
        return f"{', '.join(items[:_NAMES_IN_BRIEF])} and {rest:,} more ({option.json} lists all)"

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


def _fit_section(study: TableStudy, chosen: MeasuredFit) -> Section:
    settings, (eta, impact, _) = study.settings, chosen.bound
    bounds = {
        "every ratio at least": settings.min_ratio,
        "an impact ratio of at least": impact,
        "a difference of at most": settings.difference,
        "a selection rate of": settings.selection_rate,
    }
    further = [f"{words} {value:g}" for words, value in bounds.items() if value is not None]
    achieved = (f"{value:.6f} for the {x}" for x, value in chosen.achieved_etas.items())
    facts = {
        "η asked": ("none" if eta == np.inf else f"{eta:g}")
        + f", with {' and '.join(further)}" * bool(further),
        "η achieved": f"{' and '.join(achieved)}, against {settings.against(study.data)}",
        "Status": f"{chosen.status}, after {count(chosen.iterations, 'iteration')}",
    }
    if not further and study.unconstrained.achieved_eta <= (eta or 0):
        facts["Status"] += "; the unconstrained model already meets this η"
    if chosen.guarantee is not None:
        facts["Guarantee"] = chosen.guarantee
    if chosen.certificate is not None:
        facts["Certificate"] = chosen.certificate.message
    return Section("Fit", facts)


def _measures(study: TableStudy, measured: Measurement, rows: TableData) -> dict[str, str]:
    """One column of the comparison: each measure by its full name."""
    spec = ".4f" if study.data.classes else digits_for([study.unconstrained.training.score])
    found = {"accuracy" if study.data.classes else "RMSE": number(measured.score, spec)}
    outputs = "decisions" if study.data.classes else "predictions"
    for one in rows.roles.viewpoints:
        audit = measured.audits[one.name]
        findings = {
            "η of probabilities": measured.probability_etas.get(one.name),
            f"η̂ of {outputs}": audit.finding("eta_hat"),
            "impact ratio": None if study.data.positive is None else audit.finding("impact_ratio"),
        }
        if (of_scores := measured.cut_audits.get(one.name)) is not None:
            findings["η̂ at the worst cut"] = of_scores.finding("eta_hat_at_cuts")
            findings["impact ratio at the worst cut"] = of_scores.finding("impact_ratio_at_cuts")
        for measure, finding in findings.items():
            if finding is not None:
                name = measure + f", {one.title}" * (len(rows.values) > 1)
                both = {f"{name} ({x})": number(value) for x, value in finding.both.items()}
                found |= both or {name: number(finding.estimate)}
    if study.settings.difference is not None:
        found["largest difference"] = number(measured.difference)
    return found


def _against(study: TableStudy) -> str:
    """What the measures in a table are held against."""
    viewpoints = *study.data.roles.viewpoints, *study.best_rows.roles.viewpoints
    against = " or ".join(dict.fromkeys(one.against for one in viewpoints))
    return against + study.settings.strata(study.data)


def _comparison(study: TableStudy, chosen: MeasuredFit) -> Section:
    models = {"neutral": chosen, "no bound": study.unconstrained}
    columns = {
        f"training\n{name}": _measures(study, one.training, study.data)
        for name, one in models.items()
    }
    for name, one in models.items():
        if one.held_out is not None:
            columns[f"held-out\n{name}"] = _measures(study, one.held_out, study.best_rows)
    table = pd.DataFrame(columns).fillna(number(None)).rename_axis("").reset_index()
    remarks = [f"Each η and ratio is against {_against(study)}.", *_protocol(study)]
    return Section("Beside the unconstrained model (no bound)", table=table, remarks=remarks)


def _protocol(study: TableStudy) -> list[str]:
    if (held_out := study.unconstrained.held_out) is None:
        return []
    if not study.n_folds_used:
        return [f"Held-out: the rows of {study.best_rows.table.name}, which no fit has seen."]
    folds = f"{study.n_folds_used} of {study.options['folds']} folds"
    return [
        f"Held-out: {count(held_out.n_rows, 'row')} ({folds}), each predicted by a model that was "
        "fitted without its fold. Training: all rows, by the model that was fitted on them."
    ]


def _trade_off(study: TableStudy, is_page: bool) -> Section:
    found = study.trade_off()
    score = "accuracy" if study.data.classes else "RMSE"
    spec = ".4f" if study.data.classes else digits_for(found["training_rmse"])
    is_of_eta = all(x.bound.eta != np.inf and not x.bound.min_impact_ratio for x in study.path)
    names = found["model"].str.removeprefix("η = ") if is_of_eta else found["model"]
    has_cuts = bool(study.unconstrained.training.cut_audits)
    suffix, outputs = ("_at_cuts", "worst cut") if has_cuts else ("", "decisions")
    table = pd.DataFrame({"η asked" if is_of_eta else "bound": names})
    if is_modelled := any(map(study.settings.is_modelled, study.data.roles.viewpoints)):
        table["η\nachieved"] = found["achieved_eta"].map(number)
    if study.data.classes:
        table["training\nη of\nprobabilities"] = found["training_eta_of_probabilities"].map(number)
    headings = {"training": "training"}
    if study.held_out is not None:
        headings["held_out"] = "held-out"
    for rows, heading in headings.items():
        table[f"{heading}\nη̂ of\n{outputs}"] = found[f"{rows}_eta_hat{suffix}"].map(number)
        table[f"{heading}\n{score}"] = [
            number(x, spec) for x in found[f"{rows}_{study.score_name}"]
        ]
    if (has_cuts or study.data.positive is not None) and not study.is_selecting:
        best = "training" if study.held_out is None else "held_out"
        ratios = found[f"{best}_impact_ratio{suffix}"]
        table[f"{headings[best]}\nimpact\nratio"] = [number(ratio, ".3f") for ratio in ratios]
    statuses = {
        x.name: "constant" if x.training.is_constant else x.status for x in study.candidates
    }
    measured = study.unconstrained.best_measurement
    is_worst = len(measured.audits) > 1 or bool(measured.eta_hat.both)
    remarks = [
        f"η achieved is the largest of the {study.constrained}. " * is_modelled
        + f"Each {'other ' * is_modelled}η and ratio is against {_against(study)}"
        + ", by the least favourable estimate" * is_worst
        + ".",
        *(f"With {name}, the status is {x}." for name, x in statuses.items() if x != "converged"),
        *([] if study.chosen else _protocol(study)),
        *(f"With {x.name}: {x.guarantee}" for x in study.path if x.guarantee and not study.chosen),
    ]
    figure = None
    if is_page and is_of_eta:
        from neutralcvx.report._figures import trade_off_figure  # Matplotlib is slow to import

        figure = trade_off_figure(study, f"eta_hat{suffix}", f"η̂ of the {outputs}")
    return Section("Trade-off", table=table, figure=figure, remarks=remarks)


def _landmarks(study: TableStudy) -> dict[str, MeasuredFit]:
    """The models to show in detail: the chosen one or two of the path, and the unconstrained."""
    if study.chosen is not None:
        return {"neutral": study.chosen, "no bound": study.unconstrained}
    some = (study.path[-1], study.path[(len(study.path) - 1) // 2])
    return {
        one.name: one
        for one in (*([landmark(study)] if study.is_selecting else some), study.unconstrained)
    }


def _groups(study: TableStudy, is_page: bool) -> list[Section]:
    rows = "training" if study.held_out is None else "held-out"
    models: dict[str, Measured] = {**_landmarks(study)}
    models |= {study.in_use.name: study.in_use} if study.in_use else {}
    return [
        groups_section(
            f"Groups of {viewpoint.title}, on {rows} rows",
            {model: one.best_measurement.audits[viewpoint.name] for model, one in models.items()},
            study.data.positive,
            is_drawn=is_page,
        )
        for viewpoint in study.best_rows.roles.viewpoints
    ]


def _cuts(study: TableStudy) -> list[Section]:
    rows, sections = "training" if study.held_out is None else "held-out", []
    models = {name: one.best_measurement.cut_audits for name, one in _landmarks(study).items()}
    for one in study.best_rows.roles.viewpoints:
        audits = {name: found[one.name] for name, found in models.items() if found}
        sections += cuts_sections(f"Cuts against {one.title}, on {rows} rows", audits, is_page=True)
    return sections


def _coefficients(study: TableStudy) -> Section:
    models: dict[str, Any] = {name: one.model for name, one in _landmarks(study).items()}
    n_scores = len(study.unconstrained.model.intercept)
    if n_scores > 1:  # one model already has a column for each class
        models = dict(list(models.items())[-2:-1])
    table: Any = pd.concat({name: _terms(model) for name, model in models.items()}, axis=1)
    table.columns = [f"{name}\n{score}" if n_scores > 1 else name for name, score in list(table)]
    unit = f"the predicted {study.data.roles.target}"
    if study.data.classes:
        unit = (
            "each class's score" if n_scores > 1 else f"the log-odds of {study.data.classes[1]!r}"
        )
    remark = (
        f"What one unit of a column, or one category, adds to {unit}. Only differences between "
        "the categories of one column mean anything, and none of this is a cause."
    )
    shown = table.map(lambda value: f"{value + 0:.4g}").reset_index()
    return Section(
        "Coefficients", table=shown, n_label_columns=2, remarks=[remark], is_appendix=True
    )


def _splits(study: TableStudy) -> Section:
    models: dict[str, Any] = {name: one.model for name, one in _landmarks(study).items()}
    table = pd.DataFrame({name: model.splits for name, model in models.items()})
    remark = "How many splits of the trees test each column. That shows use, and not influence."
    shown = table.map("{:,}".format).rename_axis("column").reset_index()
    return Section("Splits", table=shown, remarks=[remark], is_appendix=True)


def _terms(model: TableModel) -> pd.DataFrame:
    coefficients = model.coefficients
    index = pd.MultiIndex.from_tuples([("(intercept)", "")], names=coefficients.index.names)
    return pd.concat([pd.DataFrame([model.intercept], index, coefficients.columns), coefficients])
