"""The latest pass over the rows, kept only while a solve or a fit lasts.

A solver's first and last points are asked for again when they are recorded, checked and described.
Between calls the user may change their own model in place, so nothing is kept that long.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_LATEST: ContextVar[dict[Any, Any] | None] = ContextVar("latest", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Let `recall` keep its latest answer, in this thread."""
    outer = _LATEST.get()
    token = _LATEST.set({} if outer is None else outer)
    try:
        yield
    finally:
        _LATEST.reset(token)


def recall(parts: tuple[Any, ...], key: Any, compute: Callable[[], Any]) -> Any:
    """`compute()`, unless the latest call had the very same `parts` and an equal `key`."""
    latest, key = _LATEST.get(), (key, *map(id, parts))
    if latest is None:
        return compute()
    if latest.get("key") != key:
        latest.update(answer=compute(), key=key, parts=parts)  # which keeps their ids in use
    return latest["answer"]
