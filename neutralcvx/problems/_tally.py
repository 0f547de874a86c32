"""Counts of the work that any solver asks of any problem."""

from collections.abc import Iterator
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


_TALLY: ContextVar[Tally | None] = ContextVar("tally", default=None)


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
