"""Rows that stay on Dask's workers. Only sums and samples of bounded size come back."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.base import get_scheduler
from dask.sizeof import sizeof
from scipy import sparse
from sklearn.utils import column_or_1d

from neutralcvx._dask import tasks_for
from neutralcvx._rows import Block, Rows, add_up
from neutralcvx._typing import Array, Table
from neutralcvx._validation import (
    check_aligned,
    check_total_weight,
    check_weight_values,
)
from neutralcvx.constraints import Indicators
from neutralcvx.exceptions import InputError
from neutralcvx.viewpoints import (
    DeferredGroups,
    DiscreteViewpoint,
    check_groups,
    encode_labels,
    given_groups,
    regression_matrix,
    renumber,
    screen_columns,
)


class _Call:
    """A function with its later arguments. Dask would take a tuple or a dataclass apart."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._function, self._args = function, args

    def __call__(self, *first: Any) -> Any:
        return self._function(*first, *self._args)


def _on_each(parts: list[Any], function: Callable[..., Any], *args: Any) -> list[Any]:
    call = dask.delayed(_Call(function, *args), pure=False)
    return [call(part) for part in parts]


def _keep(parts: list[Any]) -> list[Any]:
    """Hold the parts on a cluster, which can spill them to disk. A local scheduler rereads them."""
    is_cluster = hasattr(getattr(get_scheduler(), "__self__", None), "scheduler_info")
    return list(dask.persist(*parts)) if is_cluster else parts


class DaskRows(Rows):
    """`Rows` in partitions. Each is a delayed part, of which some `steps` in turn make the rows.

    The steps are taken anew in every pass, since workers that spill would write each result out.
    """

    are_local = False

    def __init__(self, parts: list[Any], *steps: _Call) -> None:
        self._parts, self._steps = parts, steps

    def __getattr__(self, name: str) -> NoReturn:
        if name != "blocks":
            raise AttributeError(name)
        raise InputError(
            "This needs every row in one process. Pass NumPy arrays, not Dask arrays.", "X"
        )

    def _tasks(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return _on_each(self._parts, _in_turn, [*self._steps, _Call(function, *args)])

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        """Add up `function(block, *args)` over the blocks."""
        return add_up(dask.compute(*self._tasks(Rows.sum, function, *args)))

    def map(self, function: Callable[..., Block], *args: Any) -> "DaskRows":
        """The blocks `function(block, *args)`."""
        return DaskRows(self._parts, *self._steps, _Call(Rows.map, function, *args))

    def first_row(self) -> Array | None:
        """A row of inputs that has weight, or None if the inputs are sparse."""
        return next(row for task in self._tasks(_weighted_row) for row in task.compute())


def _in_turn(part: Any, steps: list[_Call]) -> Any:
    return reduce(lambda value, step: step(value), steps, part)


def _weighted_row(rows: Rows) -> list[Array | None]:
    return [rows.first_row()] if any(block.weight.any() for block in rows.blocks) else []


@dataclass
class _Checked:
    """One partition, with its labels and groups numbered locally."""

    inputs: Array
    weight: Array
    codes: Array
    labels: list[Any]
    viewpoint: DiscreteViewpoint
    control: Array

    def __sizeof__(self) -> int:
        """By which a worker knows when to spill."""
        return sizeof([self.inputs, self.weight, self.codes, self.viewpoint.proba, self.control])


class _Summary(NamedTuple):
    """A partition's weight by class, and by group its weight, members, sum, least and largest g."""

    classes: dict[Any, float]
    groups: pd.DataFrame


def read_partitions(
    X: Any, y: Table, viewpoint: DeferredGroups, sample_weight: Table, control: Any
) -> tuple[DaskRows, Array, Array, Indicators]:
    """Check the rows on the workers. Returns them, the classes, their weights and indicators."""
    if X.ndim != 2 or X.dtype.kind not in "biuf" or not X.size:
        raise InputError(
            f"X must be a matrix of numbers; got shape {X.shape} and dtype {X.dtype}.", "X"
        )
    weight = da.ones(len(X), chunks=(X.chunks[0],)) if sample_weight is None else sample_weight
    check_aligned("X", X, y=y, sample_weight=weight, **{viewpoint.source: viewpoint.table})
    extra = np.empty((len(X), 0)) if control is None else np.broadcast_to(control, (1, len(X))).T
    check = partial(_check_partition, viewpoint.is_proba)
    parts = _keep(tasks_for(check, X.chunks[0], X, y, weight, viewpoint.table, extra))
    summaries = dask.compute(*_on_each(parts, _summarise))

    weights: Counter[Any] = Counter()
    for summary in summaries:
        weights.update(summary.classes)
    classes = sorted(label for label, total in weights.items() if total > 0)
    class_weights = np.array([weights[label] for label in classes])
    check_total_weight(class_weights.sum())
    groups, names, shares = _merge_groups([summary.groups for summary in summaries], viewpoint)
    rows = DaskRows(parts, _Call(_to_rows, classes, groups, class_weights.sum()))
    if any(is_regressed for _, is_regressed in viewpoint.estimates):
        ways = np.eye(len(groups)), regression_matrix(rows.sum(_gram, len(groups))[0])
        rows = rows.map(_mixed, np.hstack([ways[kind] for _, kind in viewpoint.estimates]))
    cells = [(estimate, name) for estimate, _ in viewpoint.estimates for name in names]
    indicators = Indicators(cells, np.tile(shares, len(viewpoint.estimates)))
    return rows, np.array(classes), class_weights, indicators


def _gram(block: Block, n_groups: int) -> tuple[Array]:
    return ((block.viewpoint[:n_groups] * block.weight) @ block.viewpoint[:n_groups].T,)


def _mixed(block: Block, matrix: Array) -> Block:
    proba, control = np.split(block.viewpoint, [len(matrix)])
    return block._replace(viewpoint=np.vstack([matrix.T @ proba, control]))


def _check_partition(
    is_proba: bool, X: Array, y: Array, weight: Array, viewpoint: Array, control: Array
) -> _Checked:
    codes, labels = encode_labels("y", column_or_1d(y))
    if any(isinstance(label, float) and label % 1 for label in labels):
        raise InputError("y is continuous. For a numeric target use NeutralLinearRegression.", "y")
    found = given_groups(None, viewpoint) if is_proba else given_groups(viewpoint, None)
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    return _Checked(X, check_weight_values(weight), codes, labels, found, control.T)


def _summarise(part: _Checked) -> _Summary:
    present = part.viewpoint.proba[part.weight > 0]
    groups = {
        "group": part.viewpoint.groups,
        "weight": part.weight @ part.viewpoint.proba,
        "members": np.count_nonzero(present, axis=0),
        "size": present.sum(axis=0),
        "least": present.min(axis=0, initial=1),
        "largest": present.max(axis=0, initial=0),
    }
    classes = dict(zip(part.labels, np.bincount(part.codes, part.weight), strict=True))
    return _Summary(classes, pd.DataFrame(groups))


def _merge_groups(
    tables: list[pd.DataFrame], viewpoint: DeferredGroups
) -> tuple[list[Any], list[Any], Array]:
    """The groups that have weight: their keys in the partitions, their names, and their shares."""
    how = {"weight": "sum", "members": "sum", "size": "sum", "least": "min", "largest": "max"}
    merged = pd.concat(tables).groupby("group").agg(how)
    keys = merged.index.tolist()
    check_groups(keys, viewpoint.source)
    names = viewpoint.groups or keys
    shares = (merged["weight"] / merged["weight"].sum()).to_numpy()
    # A partition that lacks an observed group does not report its zeros.
    least = np.minimum(merged["least"].to_numpy(), shares)
    spread = (merged["largest"].to_numpy() - least).max()
    members, sizes = merged[["members", "size"]].to_numpy().T
    kept = screen_columns("viewpoint", names, members, sizes, spread, viewpoint.source)
    return [keys[i] for i in kept], [names[i] for i in kept], shares[kept]


def _to_rows(part: _Checked, classes: list[Any], groups: list[Any], total_weight: float) -> Rows:
    viewpoint = np.zeros((len(groups), len(part.weight)))
    for group, column in zip(part.viewpoint.groups, part.viewpoint.proba.T, strict=True):
        if group in groups:
            viewpoint[groups.index(group)] = column
    viewpoint = np.vstack([viewpoint, part.control])
    # The rows of a class that is left out have no weight, so any class will do for them.
    target = renumber(part.codes, part.labels, classes).clip(0).astype(np.int8)
    return Rows(Block(part.inputs, part.weight / total_weight, target, viewpoint).split())
