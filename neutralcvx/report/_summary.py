"""What a model achieved, in a few plain sentences."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from neutralcvx._ranking import DEFAULT_CUTS
from neutralcvx._terms import option
from neutralcvx.io import count
from neutralcvx.report._cuts import selecting
from neutralcvx.report._findings import briefly, ratio_spec, stated, verdict
from neutralcvx.report._obstacles import NOTICEABLE, audit_obstacles, study_obstacles
from neutralcvx.report._requirements import requirement_findings
from neutralcvx.report._sections import digits_for, number
from neutralcvx.studies import Finding, reaches_four_fifths
from neutralcvx.tables import MeasuredFit, Measurement, TableAudit, TableStudy

_ALIKE = 0.25  # of the unconstrained model's η̂, or of what its impact ratio lacks
_NEARLY_ALL = 0.99


def study_summary(study: TableStudy) -> list[str]:
    """A paragraph on what `fit` or `path` found, and one for each thing to put right."""
    model = landmark(study)
    found = _selection(study, model) if study.is_selecting else _neutrality(study, model)
    if study.data.classes and not _constancy(study, model):
        found = chain(found, _further(study, model))
    return [" ".join(found), *study_obstacles(study, model)]


def audit_summary(found: TableAudit) -> list[str]:
    """A paragraph for each viewpoint of an audit, and one for each thing to put right."""
    kind = found.settings["kind"]
    outputs, paragraphs = "predictions" if kind == "continuous" else kind, []
    is_stratified = bool(found.settings.keys() & {"conditional_on", "control_features"})
    for one in found.viewpoints:
        audit = found.audits[one.name]
        eta, impact = audit.finding("eta_hat"), audit.finding("impact_ratio")
        against = f"Against {one.against}" + ", in the worst stratum" * is_stratified
        parts = [f"{against}, the {outputs} have an η̂ of {stated(eta)}."]
        if np.isnan(eta.estimate):
            parts = [f"{against}, there is no η̂ without {option.target} or {option.target_noise}."]
        if audit.cuts is not None:
            of_outputs = parts[0].removeprefix(f"{against}, ")
            at_cuts = _at_cuts(
                *(audit.finding(f"{x}_at_cuts") for x in ("eta_hat", "impact_ratio"))
            )
            parts = [f"{against}, {selecting(found.settings.get('cuts', DEFAULT_CUTS))} {at_cuts}"]
            parts.append(f"With no cut, {of_outputs}")
        elif kind == "decisions" and audit.has_one_decision:
            who = "Everybody who is compared" if is_stratified else "Everybody"
            parts.append(f"{who} gets the same decision, so that says nothing.")
            if audit.selection_rate == 0:
                parts.append(f"The impact ratio is {verdict(impact)}.")
        elif kind == "decisions" and not np.isnan(impact.estimate):
            rows = count(audit.n_rows, "weighted " * ("weight" in found.settings) + "row")
            selected = f"{number(audit.selection_rate, '.1%')} of {rows}"
            parts.append(
                f"They select {selected} (as {found.settings['positive']!r}), and their impact "
                f"ratio is {verdict(impact)}."
            )
        elif not np.isnan(impact.estimate):
            parts.append(
                f"The impact ratio of their means for {found.settings['positive']!r} is "
                f"{stated(impact, ratio_spec(impact))}. Four fifths is a rule for decisions: to "
                f"audit those, give {option.threshold} or {option.top_share}."
            )
        paragraphs.append(" ".join(parts))
    return [*requirement_findings(found), *paragraphs, *audit_obstacles(found)]


def landmark(study: TableStudy) -> MeasuredFit:
    """The model that the summary is about.

    Unless one was chosen, that is the least unequal; or, of those that are less disparate than the
    reference, the most accurate that meets four fifths, if possible by its whole interval.
    Constant predictions are the last resort. Beside a model in use, a refit with no bound counts.
    """

    def merit(one: MeasuredFit) -> tuple[float, float]:
        measured = one.best_measurement
        if _constancy(study, one):
            return -1.0, 0.0
        if not study.is_selecting:
            return 0.0, -np.nan_to_num(measured.worst[0].estimate)
        impact = measured.impact_ratio
        is_wanted = _gain(study, one) > NOTICEABLE and bool(impact.meets_four_fifths)
        level = is_wanted * (1 + reaches_four_fifths(impact.low))
        return level, measured.score if level else np.nan_to_num(impact.estimate)

    return study.chosen or max(study.candidates if study.in_use else study.path, key=merit)


def rows_measured(study: TableStudy) -> str:
    """Such as "1,200 held-out rows"."""
    kind = "training row" if study.held_out is None else "held-out row"
    return count(len(study.best_rows), "weighted " * (study.best_rows.weight is not None) + kind)


def _constancy(study: TableStudy, model: MeasuredFit) -> str:
    """How a model is neutral by telling nobody apart, as the end of a sentence; or nothing."""
    if not study.data.classes:
        return (
            "predicts no better than a constant, which is of no use." * model.training.is_constant
        )
    if model.training.is_constant:
        return "gives everybody the same decision, which is neutral and of no use."
    in_training, in_best = (
        next(iter(one.audits.values())).has_one_decision
        for one in (model.training, model.best_measurement)
    )
    if in_training or in_best:
        rows = "rows" if in_best else "training rows"
        return f"gives the same decision to all {rows} that are compared, which shows nothing."
    return ""


def _reference(study: TableStudy) -> Measurement:
    return (study.in_use or study.unconstrained).best_measurement


def _gain(study: TableStudy, model: MeasuredFit) -> float:
    """How far a model's impact ratio lies above the reference's."""
    other = float(np.nan_to_num(_reference(study).impact_ratio.estimate))
    return model.best_measurement.impact_ratio.estimate - other


def _against(study: TableStudy) -> str:
    against = " or ".join(one.against for one in study.best_rows.roles.viewpoints)
    return against + study.settings.strata(study.data)


def _neutrality(study: TableStudy, model: MeasuredFit) -> Iterator[str]:
    """The model beside the unconstrained one."""
    own, free = model.best_measurement, study.unconstrained.best_measurement
    constancy = _constancy(study, model)
    if study.chosen:
        which = "this model"
    elif not constancy and any(_constancy(study, one) for one in study.path):
        which = f"the least unequal model that is not constant, at {model.name},"
    else:
        which = f"the least unequal model, at {model.name},"
    start = f"On {rows_measured(study)}, {which}"
    if constancy:
        yield f"{start} {constancy}"
        yield from _nobody(study, own)
    elif not study.data.classes:
        how = _comparison(own.worst[0], free.worst[0])[1]
        yield f"{start} makes a ranking that is {how} with no bound."
        yield from _further(study, model)
    else:
        change, how = _comparison(own.eta_hat, free.eta_hat)
        yield (
            f"{start} makes decisions that are {how} "
            f"with no bound: against {_against(study)}, their η̂ is "
            f"{_change(own.eta_hat, free.eta_hat)}."
        )
        if own.probability_eta and free.probability_eta:
            change_of_probabilities = _change(own.probability_eta, free.probability_eta)
            yield f"The η of its probabilities is {change_of_probabilities}."
        if study.data.positive is not None:
            impact, other = own.impact_ratio, free.impact_ratio
            lack = max((1 - other.estimate) * _ALIKE, NOTICEABLE)
            gain = (impact.estimate - other.estimate) / lack
            # Either η̂ has improved and the impact ratio is worse, or only the impact ratio has.
            is_contrary = gain < 0 if change < -1 else gain > 1
            yield (
                f"{'But the' if is_contrary else 'The'} impact ratio for {study.data.positive!r} "
                f"is {verdict(impact)}; it was {briefly(other, ratio_spec(other))}."
            )
    if study.data.classes:
        yield f"Its accuracy is {_accuracy(own, free)}."
    else:
        spec = digits_for([own.score, free.score])
        yield f"Its root-mean-square error is {own.score:{spec}} where it was {free.score:{spec}}."


def _comparison(own: Finding, other: Finding) -> tuple[float, str]:
    """The change in η̂, in units of what is noticeable, and in words."""
    change = (own.estimate - other.estimate) / max(other.estimate * _ALIKE, NOTICEABLE)
    how = "less unequal than" if change < 0 else "more unequal than"
    return change, how if abs(change) > 1 else "about as unequal as"


def _further(study: TableStudy, model: MeasuredFit) -> Iterator[str]:
    """The model's worst cuts, and a classifier's difference if that is bounded."""
    own, free = model.best_measurement, study.unconstrained.best_measurement
    if (cuts := study.settings.cuts_of(study.data)) is not None:
        eta, impact = free.worst
        yield f"Against {_against(study)}, {selecting(cuts)} {_at_cuts(*own.worst)}"
        yield f"With no bound those are {briefly(eta)}, and {briefly(impact, ratio_spec(impact))}."
    if study.settings.difference is not None:
        yield (
            f"The largest difference between two groups' rates is {own.difference:.3f} where it "
            f"was {free.difference:.3f}."
        )


def _at_cuts(eta: Finding, impact: Finding) -> str:
    ratio = "" if np.isnan(impact.estimate) else f", and an impact ratio of {verdict(impact)}"
    return f"gives at worst an η̂ of {stated(eta)}{ratio}."


def _change(own: Finding, other: Finding) -> str:
    return f"{stated(own._replace(low=np.nan))}{',' * bool(own.both)} where it was {briefly(other)}"


def _nobody(study: TableStudy, measured: Measurement) -> Iterator[str]:
    if study.data.positive is not None and np.isnan(measured.impact_ratio.estimate):
        yield f"Its impact ratio is {verdict(measured.impact_ratio)}."


def _selection(study: TableStudy, model: MeasuredFit) -> Iterator[str]:
    """The model beside the one in use, or else the unconstrained one."""
    own, other = model.best_measurement, _reference(study)
    reference = "the model in use" if study.in_use else "the model with no bound"
    before = other.impact_ratio
    is_met = before.meets_four_fifths and reaches_four_fifths(np.fmin(before.low, 1))
    how = " by selecting nearly everybody" * bool(is_met and other.selection_rate > _NEARLY_ALL)
    yield (
        f"On {rows_measured(study)}, {reference} selects {other.selection_rate:.1%} as "
        f"{study.data.positive!r}. Against {_against(study)}, its impact ratio is "
        f"{verdict(before)}{how}."
    )
    if constancy := _constancy(study, model):
        yield f"{'This model' if study.chosen else 'Every alternative'} {constancy}"
        yield from _nobody(study, own)
        return
    impact = own.impact_ratio
    ratio = verdict(impact) if study.chosen else stated(impact, ratio_spec(impact))
    yield (
        f"{_introduction(study, model)} selects {own.selection_rate:.1%} with an impact ratio of "
        f"{ratio}; its accuracy is {_accuracy(own, other)}."
    )
    if own.probability_eta is not None:
        yield (
            f"The η̂ of its decisions is {briefly(own.eta_hat)}, and the η of its probabilities "
            f"{briefly(own.probability_eta)}."
        )


def _introduction(study: TableStudy, model: MeasuredFit) -> str:
    """Why the summary is about this model, as the start of a sentence."""
    gain = _gain(study, model)
    is_better = gain > NOTICEABLE
    if study.chosen:
        how = "hardly" if gain > 0 else "no"
        return "This model" if is_better else f"This model is {how} less disparate. It"
    impact = model.best_measurement.impact_ratio
    name = "a refit with no bound" if model is study.unconstrained else model.name
    if not is_better:
        margin = f" by more than {NOTICEABLE}" if gain > 0 else ""
        return f"No alternative is less disparate{margin}. The nearest, {name},"
    if not impact.meets_four_fifths:
        return f"No alternative meets four fifths. The nearest, {name},"
    does = "clearly meets it" if reaches_four_fifths(impact.low) else "meets it"
    if _reference(study).impact_ratio.meets_four_fifths:
        does = f"is less disparate and {does}"
    return f"The most accurate alternative that {does}, {name},"


def _accuracy(own: Measurement, other: Measurement) -> str:
    points = round(100 * (own.score - other.score), 1)
    change = f"{abs(points):.1f} points {'higher' if points > 0 else 'lower'}"
    return f"{own.score:.1%}, {change if points else 'no lower'}"
