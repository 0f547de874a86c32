"""What a model achieved, in a few plain sentences."""

from collections.abc import Iterator

import numpy as np

from neutralcvx._intervals import Interval
from neutralcvx.io import count
from neutralcvx.report._obstacles import FOUR_FIFTHS, NOTICEABLE, audit_obstacles, study_obstacles
from neutralcvx.report._sections import digits_for, number, with_interval
from neutralcvx.studies import Audit
from neutralcvx.tables import Candidate, Measurement, TableAudit, TableStudy, summary_row

_ALIKE = 0.25  # of the unconstrained model's η̂
_USELESS = "gives everybody the same decision, which is neutral and of no use."


def study_summary(study: TableStudy) -> list[str]:
    """A paragraph on what `fit` or `path` found, and one for each thing to put right."""
    model = landmark(study)
    found = _selection(study, model) if study.is_selecting else _neutrality(study, model)
    return [" ".join(found), *study_obstacles(study, model)]


def audit_summary(found: TableAudit) -> list[str]:
    """A paragraph for each viewpoint of an audit, and one for each thing to put right."""
    kind = found.settings["kind"]
    outputs, paragraphs = "predictions" if kind == "continuous" else kind, []
    is_stratified = bool(found.settings.keys() & {"conditional_on", "control_features"})
    for one in found.viewpoints:
        audit = found.audits[one.name]
        eta, impact = summary_row(audit, "eta_hat"), summary_row(audit, "impact_ratio")
        against = f"Against {one.against}" + ", in the worst stratum" * is_stratified
        parts = [f"{against}, the {outputs} have an η̂ of {with_interval(eta)}."]
        if np.isnan(eta.estimate):
            parts = [f"{against}, there is no η̂ without --target or --target-noise."]
        if kind == "decisions" and _has_one_decision(audit):
            parts.append("Everybody gets the same decision, so that says nothing.")
        elif kind == "decisions" and not np.isnan(impact.estimate):
            selected = f"{number(audit.selection_rate, '.1%')} of {count(audit.n_rows, 'row')}"
            parts.append(
                f"They select {selected} (as {found.settings['positive']!r}), and their impact "
                f"ratio is {_verdict(impact)}."
            )
        paragraphs.append(" ".join(parts))
    return [*paragraphs, *audit_obstacles(found)]


def landmark(study: TableStudy) -> Candidate:
    """The model that the summary is about.

    Unless one was chosen, that is the least unequal; or, of those that are less disparate than the
    reference, the most accurate that meets four fifths, if possible by its whole interval.
    Constant predictions are the last resort.
    """

    def merit(one: Candidate) -> tuple[float, float]:
        measured = one.best_measurement
        if _is_constant(one) or (one.bound.eta == 0 and not study.data.classes):
            return -1.0, 0.0
        if not study.is_selecting:
            return 0.0, -np.nan_to_num(measured.eta_hat)
        ratio, low, _ = measured.impact_ratio
        level = _is_less_disparate(one, study) * (int(ratio >= FOUR_FIFTHS) + (low >= FOUR_FIFTHS))
        return level, measured.score if level else np.nan_to_num(ratio)

    return study.chosen or max(study.path, key=merit)


def rows_measured(study: TableStudy) -> str:
    """Such as "1,200 held-out rows"."""
    kind = "training row" if study.held_out is None else "held-out row"
    return count(len(study.best_rows), kind)


def _is_constant(model: Candidate) -> bool:
    measurements = model.training, model.best_measurement
    return any(_has_one_decision(next(iter(one.audits.values()))) for one in measurements)


def _has_one_decision(audit: Audit) -> bool:
    rates = audit.rates
    return rates is not None and rates["prediction"][rates["rate"] > 0].nunique() == 1


def _reference(study: TableStudy) -> Measurement:
    return (study.in_use or study.unconstrained).best_measurement


def _is_less_disparate(model: Candidate, study: TableStudy) -> bool:
    other = np.nan_to_num(_reference(study).impact_ratio.estimate)
    return model.best_measurement.impact_ratio.estimate > other + NOTICEABLE


def _against(study: TableStudy) -> str:
    against = " or ".join(one.against for one in study.best_rows.roles.viewpoints)
    return against + study.settings.strata(study.data)


def _neutrality(study: TableStudy, model: Candidate) -> Iterator[str]:
    """The model beside the unconstrained one."""
    own, free = model.best_measurement, study.unconstrained.best_measurement
    outputs = "decisions" if study.data.classes else "predictions"
    which = "this model" if study.chosen else f"the least unequal model, at {model.name},"
    start = f"On {rows_measured(study)}, {which}"
    if _is_constant(model):
        yield f"{start} {_USELESS}"
    else:
        change = (own.eta_hat - free.eta_hat) / max(free.eta_hat * _ALIKE, NOTICEABLE)
        how = "less unequal than" if change < 0 else "more unequal than"
        yield (
            f"{start} makes {outputs} that are {how if abs(change) > 1 else 'about as unequal as'} "
            f"with no bound: against {_against(study)}, η̂ is {own.eta_hat:.3f} where it was "
            f"{free.eta_hat:.3f}."
        )
        if study.data.positive and not np.isnan((impact := own.impact_ratio).estimate):
            is_contrary = change < -1 and impact.estimate < free.impact_ratio.estimate
            yield (
                f"{'But the' if is_contrary else 'The'} impact ratio for "
                f"{study.data.positive!r} is {with_interval(impact, '.2f')} "
                f"where it was {number(free.impact_ratio.estimate, '.2f')}."
            )
    if study.data.classes:
        yield f"Its accuracy is {_price(own, free)}."
    else:
        spec = digits_for([own.score, free.score])
        yield f"Its root-mean-square error is {own.score:{spec}} where it was {free.score:{spec}}."


def _selection(study: TableStudy, model: Candidate) -> Iterator[str]:
    """The model beside the one in use, or else the unconstrained one."""
    own, other = model.best_measurement, _reference(study)
    reference = "the model in use" if study.in_use else "the model with no bound"
    yield (
        f"On {rows_measured(study)}, {reference} selects {other.selection_rate:.1%} as "
        f"{study.data.positive!r}. Against {_against(study)}, its impact ratio is "
        f"{_verdict(other.impact_ratio)}."
    )
    if _is_constant(model):
        yield f"{'This model' if study.chosen else 'Every alternative'} {_USELESS}"
        return
    impact = _verdict(own.impact_ratio) if study.chosen else _ratio(own.impact_ratio)
    yield (
        f"{_introduction(study, model)} selects {own.selection_rate:.1%} with an impact ratio of "
        f"{impact}; its accuracy is {_price(own, other)}."
    )


def _introduction(study: TableStudy, model: Candidate) -> str:
    """Why the summary is about this model, as the start of a sentence."""
    is_better = _is_less_disparate(model, study)
    if study.chosen:
        return "This model" if is_better else "This model is no less disparate. It"
    ratio, low, _ = model.best_measurement.impact_ratio
    if not is_better:
        return f"No alternative is less disparate. The nearest, {model.name},"
    if ratio < FOUR_FIFTHS:
        return f"No alternative meets four fifths. The nearest, {model.name},"
    does = "clearly meets it" if low >= FOUR_FIFTHS else "meets it"
    if _reference(study).impact_ratio.estimate >= FOUR_FIFTHS:
        does = f"is less disparate and {does}"
    return f"The most accurate alternative that {does}, {model.name},"


def _ratio(impact: Interval) -> str:
    """An impact ratio with its interval, never rounded up to four fifths."""
    is_close = FOUR_FIFTHS - 0.005 <= impact.estimate < FOUR_FIFTHS
    digits = min(1 - int(np.log10(FOUR_FIFTHS - impact.estimate)), 6) if is_close else 2
    return with_interval(impact, f".{digits}f")


def _verdict(impact: Interval) -> str:
    """An impact ratio, and where it lies beside four fifths."""
    if np.isnan(impact.estimate):
        return "undefined, since nobody is selected"
    side = "meets" if impact.estimate >= FOUR_FIFTHS else "is under"
    doubt = ", though not beyond chance" * bool(impact.low < FOUR_FIFTHS <= impact.high)
    return f"{_ratio(impact)}, which {side} four fifths{doubt}"


def _price(own: Measurement, other: Measurement) -> str:
    points = round(100 * (own.score - other.score), 1)
    change = f"{abs(points):.1f} points {'higher' if points > 0 else 'lower'}"
    return f"{own.score:.1%}, {change if points else 'no lower'}"
