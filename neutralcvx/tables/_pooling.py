"""Whether tiny groups are what a model pays for, found by fitting again with them pooled."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

from neutralcvx.tables._bounds import Level
from neutralcvx.tables._data import TableData
from neutralcvx.tables._measure import Measurement

_SMALL_SIZES = (30, 100)
_SMALL_SHARE = 0.02
_COSTLY = 0.03  # of the unconstrained model's error
_REGAINED = 1 / 4  # of what the bounds cost


@dataclass(frozen=True)
class Pooling:
    """A value of --pool-below that gives a clearly better model under the same `bound`.

    Attributes
    ----------
    sizes : dict of group to float
        How many people each group under that value has.
    before, after : Measurement
        On the training rows.
    """

    bound: Level
    below: int
    sizes: dict[str, float]
    before: Measurement
    after: Measurement


def find_pooling(
    data: TableData,
    bound: Level,
    own: Measurement,
    free: Measurement,
    refit: Callable[[TableData, Level], Measurement],
) -> Pooling | None:
    """The least pooling that wins back much of what a model has lost to the `free` one, if any.

    For a constant model, any gain is much.
    """
    cost = own.error - free.error
    if free.is_constant or not (own.is_constant or cost > _COSTLY * free.error):
        return None
    groups = [one for one in data.roles.viewpoints if one.kind != "continuous"]
    sizes = [pair for one in groups for pair in data.values[one.name].sizes().items()]
    needed = 0.0 if own.is_constant else _REGAINED * cost
    tried = [data.roles.viewpoints]
    for below in (*_SMALL_SIZES, 100 * ceil(_SMALL_SHARE * len(data) / 100)):
        if not (small := {str(group): size for group, size in sizes if size < below}):
            continue
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # about a model that nobody gets
                if (pooled := data.pooling(below)).roles.viewpoints in tried:
                    continue
                tried.append(pooled.roles.viewpoints)
                after = refit(pooled, bound)
        except ValueError:  # only one group is left, or there is no such model
            continue
        if not after.is_constant and own.error - after.error > needed:
            return Pooling(bound, below, small, own, after)
    return None
