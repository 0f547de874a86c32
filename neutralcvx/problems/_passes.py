"""Passes over the rows: how many a solver asks for, and the latest ones, which are kept a while.

A solver's first and last points are asked for again when they are recorded, checked and described.
Between calls the user may change their own model in place, so nothing is kept beyond a solve or a
fit.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Tally:
    """The distinct θ at which a problem was evaluated, and those where a Hessian was taken."""

    evaluations: set[int] = field(default_factory=set)
    hessians: set[int] = field(default_factory=set)


_KEPT = 12
_TALLY: ContextVar[Tally | None] = ContextVar("tally", default=None)
_LATEST: ContextVar[dict[Any, Any] | None] = ContextVar("latest", default=None)


@contextmanager
def counting() -> Iterator[Tally]:
    """Count the work that is done in this thread."""
    token = _TALLY.set(tally := Tally())
    try:
        yield tally
    finally:
        _TALLY.reset(token)


def count_evaluation(point: Any) -> None:
    """Note a new point."""
    if tally := _TALLY.get():
        tally.evaluations.add(_key(point))


def count_hessian(point: Any) -> None:
    """Note that second derivatives were taken at a point."""
    if tally := _TALLY.get():
        tally.hessians.add(_key(point))


def _key(point: Any) -> int:
    return hash(np.asarray(point.theta).tobytes())


@contextmanager
def remembering() -> Iterator[None]:
    """Let `recall` keep its latest answers, in this thread."""
    outer = _LATEST.get()
    token = _LATEST.set({} if outer is None else outer)
    try:
        yield
    finally:
        _LATEST.reset(token)


def recall(parts: tuple[Any, ...], key: Any, compute: Callable[[], Any]) -> Any:
    """`compute()`, unless a recent call had the very same `parts` and an equal `key`."""
    latest, key = _LATEST.get(), (key, *map(id, parts))
    if latest is None:
        return compute()
    latest[key] = latest.pop(key, None) or (compute(), parts)  # which keeps their ids in use
    if len(latest) > _KEPT:
        del latest[next(iter(latest))]
    return latest[key][0]
