"""The terms in which a message names options, rows, inputs and classes: those of its reader.

In Python they are keywords and positions. A caller that knows better names, as the command line
does, states them with `in_terms_of`. So a message is written once, and never reworded.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class _Terms(NamedTuple):
    flag: Callable[[str, Any], str | None] | None = None
    rows: Any = None
    inputs: Any = None
    classes: Any = None


_TERMS = ContextVar("terms", default=_Terms())  # noqa: B039 (a tuple cannot change)


@contextmanager
def in_terms_of(**names: Any) -> Iterator[None]:
    """Have the messages of some work use other names.

    Parameters
    ----------
    flag : callable, optional
        Spells an option from its keyword and any value, or gives None if it has no such option.
    rows, inputs, classes : sequence, optional
        What each position is called.
    """
    token = _TERMS.set(_TERMS.get()._replace(**names))
    try:
        yield
    finally:
        _TERMS.reset(token)


class _Options:
    """`option.eta` names an option, and `option("eta", 0.1)` gives it a value too."""

    def __call__(self, name: str, value: Any = None) -> str:
        value = float(f"{value:g}") if isinstance(value, float) else value
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        shown = f'"{value}"' if isinstance(value, str) else value
        return self.as_flag(name, value) or (name if value is None else f"{name}={shown}")

    def __getattr__(self, name: str) -> str:
        if name.startswith("_"):
            raise AttributeError(name)
        return self(name)

    def as_flag(self, name: str, value: Any = None) -> str | None:
        """The option on the command line; None if the reader is not there, or it has none."""
        return None if (flag := _TERMS.get().flag) is None else flag(name, value)


option = _Options()


def pooling() -> str:
    """The advice to count small groups as one, as part of a sentence."""
    flag = option.as_flag("pool_below")
    return "merge small groups" if flag is None else f"pool small groups with {flag}"


def name_rows(positions: Sequence[int] | Any) -> str:
    """Such as "2 rows (position 3, 7, counting from 0)", or by a file's numbers "2 rows (5, 9)"."""
    numbers = _TERMS.get().rows
    first = [one if numbers is None else numbers[one] for one in positions[:5]]
    listed = ", ".join(map(str, first)) + ", ..." * (len(positions) > 5)
    count = f"{len(positions):,} row{'s' * (len(positions) != 1)}"
    if numbers is None:
        return f"{count} (position {listed}, counting from 0)"
    return f"row {listed}" if len(positions) == 1 else f"{count} ({listed})"


def named(kind: str, position: Any) -> Any:
    """What the reader calls one of the "rows", "inputs" or "classes"; by default its position."""
    return position if (names := getattr(_TERMS.get(), kind)) is None else names[position]
