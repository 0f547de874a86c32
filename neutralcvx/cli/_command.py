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

from neutralcvx.cli._terminal import Messages

BAD_INPUT, FAILURE = 2, 1


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Adapt a function to Typer.

    A parameter whose type is a dataclass stands for that class's fields, so commands can share
    options. The first parameter receives the `Messages`.
    """
    _, *own = signature(function).parameters.values()
    parameters = list(_options_of(own))

    @wraps(function)
    def command(**values: Any) -> None:
        messages = Messages(is_quiet=values["quiet"])
        messages.protect(_texts(values.values()))
        try:
            with messages, warnings.catch_warnings():
                warnings.simplefilter("always", UserWarning)
                warnings.showwarning = lambda text, *_, **__: messages.warn(messages.worded(text))
                function(messages, **_arguments(own, values))
        except ValueError as error:
            fail(messages.worded(error), BAD_INPUT)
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


def _texts(values: Iterable[Any]) -> Iterator[str]:
    """What the user has typed, as a message may repeat it."""
    for value in values:
        if isinstance(value, list):
            yield from _texts(value)
        elif isinstance(value, str | Path):
            yield from (str(value), Path(value).name)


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
        option = f"--{name.replace('_', '-')} {path}"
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
