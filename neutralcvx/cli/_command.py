"""What every command shares: groups of options, and how warnings and errors reach the user."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NoReturn

import typer

from neutralcvx._terms import in_terms_of
from neutralcvx.cli._terminal import Messages

FAILURE, BAD_INPUT, UNMET = 1, 2, 3

_OPTIONS: set[str] = set()
"""The keywords of every command's options."""

_OTHER_NAMES = {
    "sensitive_features": "sensitive",
    "sample_weight": "weight",
    "pos_label": "positive",
    "y_true": "target",
    "y_pred": "prediction",
}


def spell(keyword: str, value: Any = None) -> str | None:
    """One of the library's keywords as a flag, with any value; None if no command has it."""
    keyword = f"no_{keyword}" if value is False else _OTHER_NAMES.get(keyword, keyword)
    if keyword not in _OPTIONS:
        return None
    flag = f"--{keyword.replace('_', '-')}"
    if isinstance(value, list):  # whose entries may begin with a minus
        return " ".join(f"{flag}={one}" for one in value)
    if value is None or isinstance(value, bool):
        return flag
    return f"{flag} {','.join(map(str, value)) if isinstance(value, tuple) else value}"


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Adapt a function to Typer.

    A parameter whose type is a dataclass stands for that class's fields, so commands can share
    options. The first parameter receives the `Messages`.
    """
    _, *own = signature(function).parameters.values()
    parameters = list(_options_of(own))
    _OPTIONS.update(one.name for one in parameters)

    @wraps(function)
    def command(**values: Any) -> None:
        messages = Messages(is_quiet=values["quiet"])
        try:
            with messages, in_terms_of(flag=spell), warnings.catch_warnings():
                warnings.simplefilter("always", UserWarning)
                warnings.showwarning = lambda text, *_, **__: messages.warn(str(text))
                function(messages, **_arguments(own, values))
        except ValueError as error:
            fail(str(error), BAD_INPUT)
        except BrokenPipeError:
            raise  # the reader has seen enough, which Typer passes over in silence
        except OSError as error:
            is_misnamed = isinstance(error, FileNotFoundError | IsADirectoryError)
            cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            fail(cause, BAD_INPUT if is_misnamed else FAILURE)
        except ImportError as error:  # an extra that is not installed
            fail(str(error), FAILURE)
        except MemoryError:
            fail("Out of memory. Use a sample of the rows, or fewer columns.", FAILURE)

    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return command


def _options_of(parameters: Iterable[Parameter]) -> Iterator[Parameter]:
    for one in parameters:
        if is_dataclass(one.annotation):
            yield from _options_of(_fields(one))
        else:
            yield one.replace(kind=Parameter.KEYWORD_ONLY)


def _arguments(parameters: Iterable[Parameter], values: dict[str, Any]) -> dict[str, Any]:
    """The options' values, gathered into their groups."""
    return {
        one.name: one.annotation(**_arguments(_fields(one), values))  # type: ignore[operator]
        if is_dataclass(one.annotation)
        else values[one.name]
        for one in parameters
    }


def _fields(group: Parameter) -> Iterable[Parameter]:
    return signature(group.annotation).parameters.values()


def fail(message: str, code: int) -> NoReturn:
    """End the command with an error."""
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(code)


def check_outputs(inputs: list[Path | None], **outputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = {path.resolve() for path in inputs if path is not None}
    for name, path in outputs.items():
        if path is None:
            continue
        option = f"{spell(name)} {path}"
        if path.is_dir():
            raise ValueError(f"{option} is a folder. Name a file.")
        if path.exists() and not path.is_file():  # a pipe or a device
            continue
        if path.resolve() in taken:
            raise ValueError(f"{option} would overwrite another file of this command.")
        check_folder(option, path.resolve().parent)
        taken.add(path.resolve())


def check_folder(option: str, folder: Path) -> None:
    """Refuse a folder that cannot be made, or in which no file can be."""
    try:
        nearest = next(one for one in (folder, *folder.absolute().parents) if one.exists())
        if not nearest.is_dir():
            raise ValueError(f"{option} cannot be written: {nearest} is no folder.")
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ValueError(f"{option} cannot be written: {error.strerror}.") from error
