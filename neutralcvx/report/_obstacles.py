"""What stands in the way of a summary's figures, and the option that helps."""

from collections.abc import Iterator, Mapping
from math import ceil

import numpy as np
import pandas as pd

from neutralcvx._intervals import SMALL_GROUP, effective_size
from neutralcvx._terms import option
from neutralcvx.io import key, quote
from neutralcvx.report._drivers import stand_in_findings
from neutralcvx.report._sections import digits_for
from neutralcvx.studies import Audit, reaches_four_fifths
from neutralcvx.tables import (
    Declared,
    MeasuredFit,
    Pooling,
    TableAudit,
    TableData,
    TableStudy,
    Values,
    groups_to_pool,
)

NOTICEABLE = 0.01
"""Of a ratio."""

_OTHER_BUDGET = 0.02  # of a selection rate


def _bound_decisions() -> str:
    return f"To bound the decisions too, drop {option.constrain} probabilities."


def _no_positive() -> str:
    return (
        "η limits only how much more often a group gets an outcome, so a small group can be "
        "selected far less often than others at a small η. To measure that, name the class that "
        f"means selected with {option.positive}."
    )


def study_obstacles(study: TableStudy, model: MeasuredFit) -> Iterator[str]:
    """A paragraph for each thing to put right about the model that a summary describes."""
    data, viewpoints = study.data, study.data.roles.viewpoints
    if model.training.is_constant:
        yield why_constant(study, model)
        return
    yield from stand_in_findings(study.drivers(model))
    yield from _missed_bounds(study, model)
    yield from _other_budget(study, model)
    if study.pooling is not None:
        yield _tiny_groups(study.pooling)
    else:
        yield from _small_groups(viewpoints, data.values, model.training.audits, "the bound")
    if study.held_out is not None and not study.n_folds_used:
        later, audits = study.held_out, model.best_measurement.audits
        yield from _other_groups(data, later)
        harmed = f"the figures of {later.table.name!r}"
        # Pooling goes by the training rows, and would change the bound too.
        remedy = "More held-out rows with labels would help."
        yield from _small_groups(later.roles.viewpoints, later.values, audits, harmed, remedy)
    yield from _unlabelled(viewpoints)
    if data.classes and data.positive is None:
        yield _no_positive()


def audit_obstacles(found: TableAudit) -> Iterator[str]:
    """A paragraph for each thing to put right about an audit."""
    yield from _small_groups(found.viewpoints, found.values, found.audits, "these figures")
    yield from _unlabelled(found.viewpoints)
    if found.settings["kind"] != "continuous" and "positive" not in found.settings:
        yield _no_positive()


def why_constant(study: TableStudy, model: MeasuredFit) -> str:
    """What stands in the way of a model that tells rows apart, and the options that help."""
    data, settings = study.data, study.settings
    if settings.selection_rate is not None and settings.constrain == "probabilities":
        return f"The budget holds only for the mean probability. {_bound_decisions()}"
    ways = option.selection_rate + f" or a lower {option.threshold}" * (
        len(data.classes or ()) == 2
    )
    naming = f"name it with {option.positive} and " * (data.positive is None)
    rare = f" To select those most likely to be of a rare class, {naming}give a {ways}."
    rare *= bool(data.classes)
    if study.unconstrained.training.is_constant:
        cause = f"Even with no bound, the inputs say too little about {data.roles.target!r}"
        change = " to change anybody's class" * bool(data.classes)
        return f"{cause}{change}. Add other inputs.{rare}"
    if study.pooling is not None:
        return _tiny_groups(study.pooling)
    if model.remedies:
        ways = " or ".join(option(name, value) for name, value in model.remedies.items())
        return f"No ranking was found for {model.name} at every cut. One is found with {ways}."
    if model.guarantee is not None:
        return (
            f"These rows vouch for no other model with {model.name}. Loosen the bounds, lower "
            f"{option.confidence}, or add rows whose group is known."
        )
    narrow = f", narrow {option.cuts}" * ("cuts" in model.achieved_etas)
    has_both = study.options.get("proxy_estimator") == "both"
    return (
        (
            f"With {model.name}, no model was found that predicts {data.roles.target!r} "
            f"differently for any two rows. Loosen the bounds{narrow}, or add inputs that say "
            f"less about the viewpoint. `neutralcvx path` shows what each bound costs.{rare}"
        )
        + f" If the group probabilities saw every input, state {option.proxy_estimator} weighted."
        * has_both
    )


def _tiny_groups(pooling: Pooling) -> str:
    before, after = pooling.before.score, pooling.after.score
    change = f"accuracy is {after:.1%} in the place of {before:.1%}"
    if pooling.after.score_name == "rmse":
        spec = digits_for([before, after])
        change = f"error is {after:{spec}} in the place of {before:{spec}}"
    sizes = pd.Series(pooling.sizes).sort_values()
    return (
        f"With {pooling.bound.name}, the model pays for bounding {quote(sizes.index)}, of only "
        f"{_range(sizes)} people. Pooled, its training {change}, though a pooled group has no "
        f"bound of its own. To pool small groups, add {option.pool_below} {pooling.below}."
    )


def _range(sizes: pd.Series) -> str:
    """Such as "18 and 32" or "4 to 60", of sizes in rising order."""
    ends = dict.fromkeys(f"{size:,.0f}" for size in sizes.iloc[[0, -1]])
    return (" to " if len(sizes) > 2 else " and ").join(ends)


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


def _missed_bounds(study: TableStudy, model: MeasuredFit) -> Iterator[str]:
    """Where the decisions miss what was asked."""
    own, (eta, impact, gap) = model.best_measurement, model.bound
    is_missed = False
    for eta_hat, ratio in [own.worst] + [(own.eta_hat, own.impact_ratio)] * bool(
        study.data.classes
    ):
        is_missed |= eta is not None and eta_hat.estimate > eta + NOTICEABLE
        is_missed |= ratio.estimate < (impact or 0) - NOTICEABLE / 2
    if gap is not None:
        is_missed |= own.difference > gap + NOTICEABLE / 2
    if study.is_selecting and study.chosen is None:  # whose rows are judged by four fifths
        is_missed &= not reaches_four_fifths(own.impact_ratio.low)
    is_unbounded = study.settings.constrain == "probabilities"
    if (budget := study.settings.selection_rate) is not None and is_unbounded:
        is_missed |= abs(model.training.selection_rate - budget) > _OTHER_BUDGET
    has_groups = all(one.kind != "continuous" for one in study.data.roles.viewpoints)
    if is_missed and is_unbounded:
        yield f"The decisions miss the bound. {_bound_decisions()}"
    elif is_missed and not model.guarantee:
        remedy = f" For a margin that carries over to unseen rows, add {option.confidence} 0.95."
        yield (
            f"These figures miss the bound that was asked for ({model.name}), which holds only "
            f"for the training rows' {study.constrained}."
        ) + remedy * (not own.cut_audits and has_groups)


def _other_budget(study: TableStudy, model: MeasuredFit) -> Iterator[str]:
    """Where the model in use selects another share, so that the impact ratios do not compare."""
    if (in_use := study.in_use) is None:
        return
    rate, later = in_use.training.selection_rate, in_use.best_measurement.selection_rate
    own, own_later = model.training.selection_rate, model.best_measurement.selection_rate
    if abs(rate - (study.settings.selection_rate or own)) > _OTHER_BUDGET:
        remedy = f" To compare them at the same budget, use {option.selection_rate} {rate:.2g}."
        yield (
            "The model in use selects another share, and to select more tends to raise the impact "
            "ratio."
        ) + remedy * (0 < float(f"{rate:.2g}") < 1)
    variance = _variance(study.data, rate, own) + _variance(study.best_rows, later, own_later)
    if abs((later - rate) - (own_later - own)) > max(_OTHER_BUDGET, 2 * variance**0.5):
        yield (
            f"From the training rows to the held-out ones, the share selected goes from {rate:.1%} "
            f"to {later:.1%} for the model in use, but from {own:.1%} to {own_later:.1%} for the "
            f"alternative. Check that {in_use.baseline.column!r} and the inputs have the same "
            "scale in both."
        )


def _variance(rows: TableData, share: float, other: float) -> float:
    """A bound on the variance of the difference between the shares that two models select.

    That is the most that they can disagree on, over the rows' effective size.
    """
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    disagreement = min(share + other, abs(2 - share - other))  # rounding can take a share over 1
    return float(disagreement / effective_size(weight))


def _small_groups(
    viewpoints: list[Declared],
    values: Mapping[str, Values],
    audits: Mapping[str, Audit],
    harmed: str,
    remedy: str | None = None,
) -> Iterator[str]:
    for one in (one for one in viewpoints if one.kind != "continuous"):
        effective = audits[one.name].groups.set_index("group")["effective_size"]
        sizes = values[one.name].sizes().reindex(effective.index)
        # Probabilities spread a group over other people, and a row of counts stands for many.
        people = effective if one.kind == "groups" else np.minimum(effective, sizes)
        if not len(small := people[people < SMALL_GROUP].sort_values()):
            continue
        yield (
            f"In {one.title}, the evidence on {quote(small.index)} amounts to only {_range(small)} "
            f"people, so chance can decide {harmed}. {remedy or _enlarge(one, sizes, small.index)}"
        )


def _enlarge(viewpoint: Declared, sizes: pd.Series, small: pd.Index) -> str:
    below = SMALL_GROUP * ceil((sizes[small].max() + 1) / SMALL_GROUP)
    if len(groups_to_pool(sizes, below)) < len(sizes):
        return f"To pool small groups, add {option.pool_below} {below}."
    return "More labels would help." if viewpoint.labels else "More rows would help."


def _unlabelled(viewpoints: list[Declared]) -> Iterator[str]:
    if any(one.is_proxy_alone for one in viewpoints):
        yield (
            "Without labels, nothing shows which estimate is nearer to the true groups. If a "
            "random sample of the rows has true labels, name their column with "
            f"{option.sensitive}."
        )
