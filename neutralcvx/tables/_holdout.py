"""Rows that a model has not seen: a second file, or folds of the first."""

from dataclasses import replace

import numpy as np
import pandas as pd

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io import Predictor, UserTable, count, key, quote
from neutralcvx.tables._data import Roles, TableData
from neutralcvx.tables._inputs import Inputs
from neutralcvx.tables._roles import is_unlabelled, stem

ENOUGH_HELD_OUT = 20_000

_SUSPECT_OVERLAP = 0.05


def assign_folds(data: TableData, folds: int, seed: int) -> Array:
    """Deal each class's rows out in turn, until enough are held out. Rows at −1 always train.

    So does the only row of a class.
    """
    strata = data.y if data.classes else np.zeros(len(data), dtype=int)
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    order = order[np.bincount(strata)[strata[order]] > 1]
    fold = np.full(len(strata), -1)
    fold[order] = np.arange(len(order)) % folds
    last = np.searchsorted(np.bincount(fold[order]).cumsum(), ENOUGH_HELD_OUT)
    return np.where(fold <= last, fold, -1)


def read_holdout(table: UserTable, data: TableData, model: Predictor) -> TableData:
    """A second table in the roles of the first, with the inputs that a model of that one reads."""
    table, roles = _under_same_names(table, data.roles)
    used, weight = roles.usable_rows(table)
    found = roles.read(used)
    if roles.baseline is not None and data.baseline.dtype != "category":
        found["baseline"] = pd.Series(used.numbers(roles.baseline))  # however few they are
    later = replace(
        data,
        table=table,
        row_numbers=used.cells.index.to_numpy(),
        roles=roles,
        inputs=Inputs(model.read_inputs(used)),
        y=_classes(used, data) if data.classes else used.numbers(roles.target),
        weight=weight,
        **found,
    )
    _warn_of_overlap(data, later)
    return later


def _under_same_names(table: UserTable, roles: Roles) -> tuple[UserTable, Roles]:
    """The table with each role's column named as in the first; the roles without absent labels."""
    needed = {
        roles.target: option.target,
        roles.weight: option.weight,
        roles.baseline: option.baseline,
    }
    needed |= dict.fromkeys(roles.control, option.control_features)
    needed |= {name: "a viewpoint" for one in roles.viewpoints for name in one.columns}
    names = {table.find(name, role): name for name, role in needed.items() if name is not None}
    viewpoints = []
    for one in roles.viewpoints:
        try:
            labels = {table.find(name): name for name in one.labels}
        except ValueError:
            labels = {}
        if one.labels and (not labels or any(is_unlabelled(table, name).all() for name in labels)):
            warn(
                f"It has no labels of {quote(one.labels)}, so the held-out figures are estimated "
                "from the group probabilities alone."
            )
            one, labels = replace(one, labels=[]), {}
        try:
            labels |= {table.find(name): name for name in filter(None, [one.label_proba])}
        except ValueError:  # its labels were not drawn by the plan of the first
            one = replace(one, label_proba=None)
        names |= labels
        viewpoints.append(one)
    renamed = replace(table, cells=table.cells.rename(columns=names))
    return renamed, replace(roles, viewpoints=viewpoints)


def _classes(table: UserTable, data: TableData) -> Array:
    """Each row's position among the classes of the first table."""
    labels = table.labels(data.roles.target)
    exact, loose = ({form(name): k for k, name in enumerate(data.classes)} for form in (key, stem))
    found = np.array([exact.get(key(x), loose.get(stem(x), -1)) for x in labels.categories])
    if (is_new := found[labels.codes] < 0).any():
        raise ValueError(
            f"The target {data.roles.target!r} is {quote(labels[is_new].unique())} in "
            f"{table.where(is_new)}, but the classes of {data.table.name!r} are "
            f"{quote(data.classes)}. Spell them alike, or name an unknown outcome with "
            f"{option.missing}."
        )
    return found[labels.codes]


def _warn_of_overlap(data: TableData, later: TableData) -> None:
    """Whether more held-out rows equal a training row than training rows equal each other."""
    seen, new = (
        pd.util.hash_pandas_object(one.inputs.frame[data.inputs.frame.columns], index=False)
        for one in (data, later)
    )
    n_seen = int(new.isin(seen).sum())
    by_chance = seen.duplicated(keep=False).mean()
    surplus = n_seen / len(new) - by_chance - 3 * np.sqrt(by_chance * (1 - by_chance) / len(new))
    if surplus > _SUSPECT_OVERLAP or later.table.sha256 == data.table.sha256:
        warn(
            f"{count(n_seen, 'row')} of its {len(new):,} have the inputs of a row of "
            f"{data.table.name!r}. If they are the same people, the held-out figures flatter the "
            "models."
        )
