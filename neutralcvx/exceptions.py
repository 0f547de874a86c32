"""Errors and warnings. Each carries as data what its message says in words."""

from collections.abc import Sequence
from typing import Any

__all__ = [
    "FitWarning",
    "InfeasibleError",
    "InputError",
    "InputWarning",
    "SideEffectWarning",
]


class _AboutInput(Exception):
    def __init__(
        self, message: str, parameter: str | None = None, rows: Sequence[int] | Any = ()
    ) -> None:
        super().__init__(message)
        self.parameter, self.rows = parameter, rows


class InputError(_AboutInput, ValueError):
    """An argument cannot be used.

    Attributes
    ----------
    parameter : str or None
        The argument's name; None if no single one is at fault.
    rows : sequence of int
        The positions of all the rows at fault; empty if the fault lies in no particular row.
    """


class InputWarning(_AboutInput, UserWarning):
    """An argument is used, but may not mean what was intended. It has `InputError`'s attributes."""


class InfeasibleError(ValueError):
    """No model was found that meets every bound.

    Attributes
    ----------
    conflict : tuple of Bound
        The bounds without any one of which the search succeeds; all of them if no one will do.
    result : Result or None
        Where the search ended.
    """

    def __init__(self, message: str, conflict: Sequence[Any] = (), result: Any = None) -> None:
        super().__init__(message)
        self.conflict, self.result = tuple(conflict), result


class FitWarning(UserWarning):
    """A fit meets its bounds, but too few rows, ties or too few labels have made it worse."""


class SideEffectWarning(UserWarning):
    """A fit meets its bounds, but in a way that is probably of no use."""
