"""A plan for labelling the rows of a user's table."""

from collections.abc import Sequence
from typing import Any

from neutralcvx._terms import option
from neutralcvx.io import UserTable
from neutralcvx.studies import LabelPlan, plan_labels
from neutralcvx.tables._inputs import read_inputs
from neutralcvx.tables._predictions import only_possible_kind, read_predictions
from neutralcvx.tables._roles import complete_rows
from neutralcvx.tables._viewpoints import declare_viewpoints


def plan_table(
    table: UserTable,
    *,
    prediction: str,
    sensitive_proba: Sequence[str],
    inputs: Sequence[str] = (),
    kind: str | None = None,
    pool_below: int | None = None,
    weight: str | None = None,
    **options: Any,
) -> LabelPlan:
    """The keywords are `neutralcvx plan`'s options, and the further ones those of `plan_labels`."""
    columns = table.find_all([prediction], option.prediction)
    weight = None if weight is None else table.find(weight, option.weight)
    (viewpoint,) = declare_viewpoints(table, (), sensitive_proba, ())
    numbers = [*viewpoint.columns, *filter(None, [weight])]
    complete_rows(table, labels=columns, numbers=numbers, drop=None)
    kind = kind or only_possible_kind(table, columns, None, None, has_classes=False)
    if kind == "continuous":
        raise ValueError(
            f"A plan needs decisions or probabilities, and {columns[0]!r} holds a quantity. Add a "
            "column that says who would be selected by it."
        )
    viewpoint = viewpoint.pooling(viewpoint.read(table), pool_below)
    chosen = table.find_all(inputs, option.inputs)
    left_out = {name: "not asked for" for name in table.columns if name not in chosen}
    return plan_labels(
        read_predictions(table, columns, kind, None, None)["y_pred"],
        sensitive_proba=viewpoint.read(table).proba,
        X=read_inputs(table, left_out=left_out).frame if chosen else None,
        kind=kind,
        sample_weight=None if weight is None else table.numbers(weight),
        **options,
    )
