"""The viewpoint of a Dask array: learnt here from a sample of rows, and applied on the workers."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from neutralcvx._dask import in_partitions, like, map_rows, on_partitions, row_numbers
from neutralcvx._rows import stacked
from neutralcvx._typing import Array, Table
from neutralcvx._validation import check_weight_values
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints._fitted import FittedViewpoint, Given
from neutralcvx.viewpoints._labelling import read_label_proba
from neutralcvx.viewpoints._labels import UNKNOWN, encode_known, has_label
from neutralcvx.viewpoints._several import is_continuous
from neutralcvx.viewpoints._values import DeferredGroups

MOST_ROWS = 50_000
"""About so many labelled rows are gathered at most, and as many without a label."""

_ENOUGH = 200  # labels of a rare group


def check_deferrable(declared: list[FittedViewpoint]) -> None:
    """Refuse viewpoints that need every row in one process."""
    one = declared[0]
    if (
        sum(x.is_declared for x in declared) > 1
        or one.columns is not None
        or is_continuous(one.model)
    ):
        raise InputError(
            "With a Dask array there can be only one viewpoint, and it must have groups. Cut a "
            "continuous one into bands, or fit a sample of the rows in memory.",
            "viewpoint",
        )


def sample_to_learn(given: Given) -> Given:
    """Random rows with a label and without, in this process, with weights that stand for all."""
    sizes = given.X.chunks[0]
    counts = sum(on_partitions(_count_labels, sizes, given.features), Counter[Any]())
    usual = MOST_ROWS / max(counts.total() - counts[None], MOST_ROWS)
    chances = {group: min(max(usual, _ENOUGH / n), 1) for group, n in counts.items()}
    chances[None] = MOST_ROWS / max(counts[None], MOST_ROWS)
    names = "X", "features", "proba", "weight", "label_proba"
    tables = {name: table for name in names if (table := getattr(given, name)) is not None}
    positions = row_numbers(sizes)
    drawn = on_partitions(partial(_draw, chances, list(tables)), sizes, positions, *tables.values())
    chance, X, *others = zip(*drawn, strict=True)
    found: dict[str, Any] = {"X": stacked(X)}
    for name, parts in zip(list(tables)[1:], others, strict=True):
        rows = np.concatenate(parts)
        found[name] = like(tables[name], rows) if name in ("features", "proba") else rows
    if np.ptp(factors := usual / np.concatenate(chance)) or "weight" in found:
        found["weight"] = found.get("weight", 1.0) * factors
    return Given(**found)


def _groups(labels: Array) -> tuple[Array, list[Any]]:
    """`encode_known`, with None as a last group for the rows without a label."""
    if not has_label(labels).any():
        return np.zeros(len(labels), int), [None]
    codes, groups = encode_known(labels)
    return np.where(codes == UNKNOWN, len(groups), codes), [*groups, None]


def _count_labels(labels: Array) -> Counter[Any]:
    codes, groups = _groups(labels)
    return +Counter(dict(zip(groups, np.bincount(codes).tolist(), strict=False)))


def _draw(chances: dict[Any, float], names: list[str], positions: Array, *tables: Any) -> list[Any]:
    """The chance of each row that is drawn, and then its tables."""
    given = dict(zip(names, tables, strict=True))
    codes, groups = _groups(given["features"])
    if sparse.issparse(given["X"]):
        given["X"] = sparse.csr_array(given["X"])
    if "weight" in given:
        given["weight"] = check_weight_values(given["weight"])
    if "label_proba" in given:
        # Chances for the rows without a label, which are weighted up, would inflate a variance.
        known = read_label_proba(given["label_proba"], given["features"])
        given["label_proba"] = np.where(codes == len(groups) - 1, np.nan, known)
    chance = np.array([chances[group] for group in groups])[codes]
    # Multiples of the golden ratio spread evenly, whatever the partitions and any period in them.
    rows = np.flatnonzero(positions * ((5**0.5 - 1) / 2) % 1 < chance)
    return [table[rows] for table in (chance, *given.values())]


def defer(fitted: list[FittedViewpoint], given: Given) -> DeferredGroups:
    """What the workers are to read: the given labels or probabilities, or else a model's."""
    one = fitted[0]
    if one.model is None:
        estimates = tuple((x.name, x.is_regressed) for x in fitted)
        found = DeferredGroups.given(given.features, one.probabilities(given))
        return replace(found, estimates=estimates)
    classes = np.asarray(getattr(one.model, "classes_", [])).tolist()
    if one.proxy_method != "learnt":
        groups = classes if one.groups is None else [one.groups[code] for code in classes]
        return DeferredGroups(map_rows(one.model.predict_proba, given.X), True, groups)
    X, proxy = given.X.rechunk({1: -1}), in_partitions(one.probabilities(given), given.X.chunks[0])
    corrected = partial(_corrected, replace(one, proxy_columns=None))
    table = X.map_blocks(corrected, proxy, chunks=proxy.chunks, meta=np.empty((0, 0)))
    return DeferredGroups(table, True, one.groups)


def _corrected(one: FittedViewpoint, X: Any, proxy: Table) -> Array:
    found: Any = len(proxy) and one.evaluate(Given(X, proba=proxy))
    return found.proba if found else proxy
