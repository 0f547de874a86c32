"""What stands in the way of a summary's figures, and the option that helps."""

from collections.abc import Iterator, Mapping
from math import ceil

import numpy as np

from neutralcvx.io import key, quote
from neutralcvx.studies import Audit
from neutralcvx.tables import (
    Candidate,
    Declared,
    TableAudit,
    TableData,
    TableStudy,
    Values,
    groups_to_pool,
)

FOUR_FIFTHS = 0.8
NOTICEABLE = 0.01
"""Of a ratio."""

_SMALL_GROUP = 100
_OTHER_BUDGET = 0.02  # of a selection rate


def study_obstacles(study: TableStudy, model: Candidate) -> Iterator[str]:
    """A paragraph for each thing to put right about the model that a summary describes."""
    data, viewpoints = study.data, study.data.roles.viewpoints
    if study.is_selecting and data.roles.positive is None:
        yield (
            f"People are taken to be selected for the outcome {data.positive!r}. If that is the "
            f"adverse one, name {data.classes[0]!r} with --positive."
        )
    yield from _missed_demands(study, model)
    yield from _small_groups(viewpoints, data.values, model.training.audits, "the bound")
    if study.held_out is not None and not study.n_folds_used:
        later, audits = study.held_out, model.best_measurement.audits
        yield from _other_groups(data, later)
        harmed = f"the figures of {later.table.name!r}"
        yield from _small_groups(later.roles.viewpoints, later.values, audits, harmed)
    yield from _unlabelled(viewpoints, study.settings.proxy_estimator)


def audit_obstacles(found: TableAudit) -> Iterator[str]:
    """The same for an audit."""
    yield from _small_groups(found.viewpoints, found.values, found.audits, "these figures")
    yield from _unlabelled(found.viewpoints, found.settings.get("proxy_estimator"))


def _other_groups(data: TableData, later: TableData) -> Iterator[str]:
    for one in (one for one in data.roles.viewpoints if one.kind != "continuous"):
        sizes = (rows.values[one.name].sizes() for rows in (data, later))
        old, new = ({key(name): name for name in size.index[size > 0]} for size in sizes)
        if absent := [name for found, name in old.items() if found not in new]:
            yield (
                f"In {later.table.name!r}, nobody's {one.title} is {quote(absent)}, so its figures "
                "can look more equal than they are. Hold out rows of every group."
            )
        if added := [name for found, name in new.items() if found not in old]:
            yield (
                f"Only in {later.table.name!r} is anybody's {one.title} {quote(added)}, so no "
                "bound covers them. Check that both files spell the groups alike."
            )


def _missed_demands(study: TableStudy, model: Candidate) -> Iterator[str]:
    """Where the decisions miss what was asked, or are compared at another budget."""
    own, (eta, impact) = model.best_measurement, model.bound
    is_missed = own.eta_hat > (eta or 0) + NOTICEABLE
    is_missed |= own.impact_ratio.estimate < (impact or 0) - NOTICEABLE / 2
    if study.is_selecting and study.chosen is None:  # whose rows are judged by four fifths
        is_missed &= not own.impact_ratio.low >= FOUR_FIFTHS
    budget = study.settings.selection_rate
    if budget is not None and study.settings.constrain != "decisions":
        is_missed |= abs(model.training.selection_rate - budget) > _OTHER_BUDGET
    has_groups = all(one.kind != "continuous" for one in study.data.roles.viewpoints)
    if is_missed and study.data.classes and study.settings.constrain != "decisions":
        yield "The bound is on probabilities. To bound the decisions, add --constrain decisions."
    elif is_missed and not model.guarantee:
        remedy = " For a margin that carries over to unseen rows, add --confidence 0.95."
        yield (
            f"These figures miss the bound that was asked for ({model.name}), which holds only "
            f"for the training rows' {study.constrained}."
        ) + remedy * (bool(study.data.classes) and has_groups)
    in_use = study.in_use if study.settings.selection_rate is None else None
    if in_use and abs(own.selection_rate - in_use.best_measurement.selection_rate) > _OTHER_BUDGET:
        rate = in_use.training.selection_rate
        yield f"To compare them at the same budget, add --selection-rate {rate:.2g}."


def _small_groups(
    viewpoints: list[Declared],
    values: Mapping[str, Values],
    audits: Mapping[str, Audit],
    harmed: str,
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
            f"so chance can decide {harmed}. {remedy}"
        )


def _unlabelled(viewpoints: list[Declared], proxy_estimator: str | None) -> Iterator[str]:
    is_unchecked = any(one.kind == "probabilities" and not one.labels for one in viewpoints)
    if is_unchecked and proxy_estimator in (None, "weighted", "both"):
        yield (
            "The true groups can be far more unequal than their probabilities show. If a random "
            "sample of the rows has true labels, name their column with --sensitive."
        )
