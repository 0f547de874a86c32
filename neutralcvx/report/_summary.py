"""What a model achieved, in a few plain sentences; then what stands in its way, and the remedy."""

from collections.abc import Iterator, Mapping
from math import ceil

import numpy as np

from neutralcvx._intervals import Interval
from neutralcvx.io import count, quote
from neutralcvx.report._sections import digits_for, number, with_interval
from neutralcvx.studies import Audit
from neutralcvx.tables import (
    Candidate,
    Declared,
    Measurement,
    TableAudit,
    TableStudy,
    Values,
    groups_to_pool,
    summary_row,
)

FOUR_FIFTHS = 0.8

_SMALL_GROUP = 100
_ALIKE = 0.1  # of the unconstrained model's η̂
_NOTICEABLE = 0.01  # of a ratio
_OTHER_BUDGET = 0.02  # of a selection rate


def study_summary(study: TableStudy) -> list[str]:
    """A paragraph on what `fit` or `path` found, and one for each thing to put right."""
    model = landmark(study)
    found = _selection(study, model) if study.is_selecting else _neutrality(study, model)
    viewpoints, audits = study.data.roles.viewpoints, model.training.audits
    return [
        " ".join(found),
        *_obstacles(study, model),
        *_small_groups(viewpoints, study.data.values, audits, "can decide the bound"),
        *_unlabelled(viewpoints, study.settings.proxy_estimator),
    ]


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
        if kind == "decisions" and not np.isnan(impact.estimate):
            selected = f"{number(audit.selection_rate, '.1%')} of {count(audit.n_rows, 'row')}"
            parts.append(
                f"They select {selected} (as {found.settings['positive']!r}), and their impact "
                f"ratio is {_verdict(impact)}."
            )
        paragraphs.append(" ".join(parts))
    return [
        *paragraphs,
        *_small_groups(found.viewpoints, found.values, found.audits, "can decide these figures"),
        *_unlabelled(found.viewpoints, found.settings.get("proxy_estimator")),
    ]


def landmark(study: TableStudy) -> Candidate:
    """The model that the summary is about.

    Unless one was chosen, that is the least unequal; or the most accurate that meets four fifths,
    if possible by its whole interval. Constant decisions are the last resort.
    """

    def merit(one: Candidate) -> tuple[float, float]:
        measured = one.best_measurement
        if _is_constant(measured):
            return -1.0, 0.0
        if not study.is_selecting:
            return 0.0, -np.nan_to_num(measured.eta_hat)
        ratio, low, _ = measured.impact_ratio
        level = int(ratio >= FOUR_FIFTHS) + int(low >= FOUR_FIFTHS)
        return level, measured.score if level else np.nan_to_num(ratio)

    return study.chosen or max(study.path, key=merit)


def rows_measured(study: TableStudy) -> str:
    """Such as "1,200 held-out rows"."""
    kind = "training row" if study.held_out is None else "held-out row"
    return count(len(study.best_rows), kind)


def _is_constant(measured: Measurement) -> bool:
    rates = next(iter(measured.audits.values())).rates
    return rates is not None and rates["prediction"][rates["rate"] > 0].nunique() == 1


def _against(study: TableStudy) -> str:
    against = " or ".join(one.against for one in study.best_rows.roles.viewpoints)
    return against + study.settings.strata(study.data)


def _neutrality(study: TableStudy, model: Candidate) -> Iterator[str]:
    """The model beside the unconstrained one."""
    own, free = model.best_measurement, study.unconstrained.best_measurement
    outputs = "decisions" if study.data.classes else "predictions"
    which = "this model" if study.chosen else f"the least unequal model, at {model.name},"
    start = f"On {rows_measured(study)}, {which}"
    if _is_constant(own):
        yield f"{start} gives everybody the same decision, which is neutral and of no use."
    else:
        change = (own.eta_hat - free.eta_hat) / max(free.eta_hat * _ALIKE, _NOTICEABLE)
        how = "less unequal than" if change < 0 else "more unequal than"
        yield (
            f"{start} makes {outputs} that are {how if abs(change) > 1 else 'about as unequal as'} "
            f"with no bound: against {_against(study)}, η̂ is {own.eta_hat:.3f} where it was "
            f"{free.eta_hat:.3f}."
        )
        if study.data.positive and not np.isnan((impact := own.impact_ratio).estimate):
            yield (
                f"The impact ratio for {study.data.positive!r} is {with_interval(impact, '.2f')} "
                f"where it was {number(free.impact_ratio.estimate, '.2f')}."
            )
    if study.data.classes:
        yield f"Its accuracy is {_price(own, free)}."
    else:
        spec = digits_for([own.score, free.score])
        yield f"Its root-mean-square error is {own.score:{spec}} where it was {free.score:{spec}}."


def _selection(study: TableStudy, model: Candidate) -> Iterator[str]:
    """The model beside the one in use, or else the unconstrained one."""
    own, other = model.best_measurement, (study.in_use or study.unconstrained).best_measurement
    reference = "the model in use" if study.in_use else "the model with no bound"
    yield (
        f"On {rows_measured(study)}, {reference} selects {_selected(other):.1%} as "
        f"{study.data.positive!r}. Against {_against(study)}, its impact ratio is "
        f"{_verdict(other.impact_ratio)}."
    )
    which = "This model"
    if study.chosen is None:
        ratio, low, _ = own.impact_ratio
        which = f"No alternative meets four fifths. The nearest, {model.name},"
        if ratio >= FOUR_FIFTHS:
            clearly = "clearly " * (low >= FOUR_FIFTHS)
            which = f"The most accurate alternative that {clearly}meets it, {model.name},"
    impact = _verdict(own.impact_ratio) if study.chosen else with_interval(own.impact_ratio, ".2f")
    yield (
        f"{which} selects {_selected(own):.1%} with an impact ratio of {impact}; its accuracy is "
        f"{_price(own, other)}."
    )


def _selected(measured: Measurement) -> float:
    return measured.selection.everybody["selection_rate"] if measured.selection else np.nan


def _verdict(impact: Interval) -> str:
    """An impact ratio, and where it lies beside four fifths."""
    if np.isnan(impact.estimate):
        return "undefined, since nobody is selected"
    side = "meets" if impact.estimate >= FOUR_FIFTHS else "is under"
    doubt = ", though not beyond chance" * bool(impact.low < FOUR_FIFTHS <= impact.high)
    return f"{with_interval(impact, '.2f')}, which {side} four fifths{doubt}"


def _price(own: Measurement, other: Measurement) -> str:
    points = round(100 * (own.score - other.score), 1)
    change = f"{abs(points):.1f} points {'higher' if points > 0 else 'lower'}"
    return f"{own.score:.1%}, {change if points else 'no lower'}"


def _obstacles(study: TableStudy, model: Candidate) -> Iterator[str]:
    """Where the decisions miss what was asked, or are compared at another budget."""
    own, (eta, impact) = model.best_measurement, model.bound
    is_missed = own.eta_hat > (eta or 0) + _NOTICEABLE
    is_missed |= own.impact_ratio.estimate < (impact or 0) - _NOTICEABLE / 2
    if study.is_selecting and study.chosen is None:  # whose rows are judged by four fifths
        is_missed &= not own.impact_ratio.low >= FOUR_FIFTHS
    has_groups = all(one.kind != "continuous" for one in study.data.roles.viewpoints)
    if is_missed and study.data.classes and study.settings.constrain != "decisions":
        yield "The bound is on probabilities. To bound the decisions, add --constrain decisions."
    elif is_missed and study.data.classes and has_groups and not model.guarantee:
        yield (
            f"These figures miss the bound that was asked for ({model.name}), which holds only "
            f"for the training rows' {study.constrained}. For a margin that carries over to "
            "unseen rows, add --confidence 0.95."
        )
    in_use = study.in_use if study.settings.selection_rate is None else None
    if in_use and abs(_selected(own) - _selected(in_use.best_measurement)) > _OTHER_BUDGET:
        rate = _selected(in_use.training)
        yield f"To compare them at the same budget, add --selection-rate {rate:.2g}."


def _small_groups(
    viewpoints: list[Declared], values: Mapping[str, Values], audits: Mapping[str, Audit], harm: str
) -> Iterator[str]:
    for one in (one for one in viewpoints if one.kind != "continuous"):
        effective = audits[one.name].groups.set_index("group")["effective_size"]
        sizes = values[one.name].sizes().reindex(effective.index)
        # Probabilities spread a group over other people, and a row of counts stands for many.
        people = effective if one.kind == "groups" else np.minimum(effective, sizes)
        if not len(small := people[people < _SMALL_GROUP].sort_values()):
            continue
        worth = " and ".join(dict.fromkeys(f"{size:,.0f}" for size in small.iloc[[0, -1]]))
        worth = worth.replace(" and ", " to ") if len(small) > 2 else worth
        remedy = "More labels would help." if one.labels else "More rows would help."
        below = _SMALL_GROUP * ceil((sizes[small.index].max() + 1) / _SMALL_GROUP)
        if len(groups_to_pool(sizes, below)) < len(sizes):
            remedy = f"To pool small groups, add --pool-below {below}."
        yield (
            f"In {one.title}, the evidence on {quote(small.index)} amounts to only {worth} people, "
            f"so chance {harm}. {remedy}"
        )


def _unlabelled(viewpoints: list[Declared], proxy_estimator: str | None) -> Iterator[str]:
    is_unchecked = any(one.kind == "probabilities" and not one.labels for one in viewpoints)
    if is_unchecked and proxy_estimator in (None, "weighted", "both"):
        yield (
            "The true groups can be far more unequal than their probabilities show. If a random "
            "sample of the rows has true labels, name their column with --sensitive."
        )
