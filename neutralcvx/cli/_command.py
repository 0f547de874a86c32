"""What every command shares: groups of options, and how warnings and errors reach the user."""

import re
import warnings
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any, NoReturn

import typer

from neutralcvx.cli._terminal import Messages

BAD_INPUT, FAILURE = 2, 1

_OPTION_OF = {
    "sensitive_features": "--sensitive",
    "sample_weight": "--weight",
    "pos_label": "--positive",
    "y_true": "--target",
    "y_pred": "--prediction",
} | {
    name: "--" + name.replace("_", "-")
    for name in ("sensitive_proba", "target_noise", "viewpoint_noise", "min_ratio", "time_limit")
}
_ARGUMENT = re.compile(rf"(?<![\w'\"-])({'|'.join(_OPTION_OF)})(?![\w'\"])")
_REFUSED = re.compile(r"^(eta|C|alpha|solver|constrain|threshold|confidence)(?= must|=| applies)")


def in_option_names(message: object) -> str:
    """A message of the library, with its arguments called what the command line calls them."""
    return _REFUSED.sub(r"--\1", _ARGUMENT.sub(lambda found: _OPTION_OF[found[1]], str(message)))


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Adapt a function to Typer.

    A parameter whose type is a dataclass stands for that class's fields, so commands can share
    options. The first parameter receives the `Messages`.
    """
    _, *own = signature(function).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    parameters = [
        field.replace(kind=Parameter.KEYWORD_ONLY)
        for one in own
        for field in (
            signature(groups[one.name]).parameters.values() if one.name in groups else [one]
        )
    ]

    @wraps(function)
    def command(**values: Any) -> None:
        messages = Messages(is_quiet=values["quiet"])
        for name, group in groups.items():
            values[name] = group(
                **{field: values.pop(field) for field in signature(group).parameters}
            )
        try:
            with messages, warnings.catch_warnings():
                warnings.simplefilter("always", UserWarning)
                warnings.showwarning = lambda text, *_, **__: messages.warn(in_option_names(text))
                function(messages, **values)
        except ValueError as error:
            _fail(in_option_names(error), BAD_INPUT)
        except BrokenPipeError:
            raise  # the reader has seen enough, which Typer passes over in silence
        except OSError as error:
            is_misnamed = isinstance(error, FileNotFoundError | IsADirectoryError)
            cause = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            _fail(cause, BAD_INPUT if is_misnamed else FAILURE)
        except ImportError as error:  # an extra that is not installed
            _fail(str(error), FAILURE)
        except MemoryError:
            _fail("Out of memory. Use a sample of the rows, or fewer columns.", FAILURE)

    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return command


def _fail(message: str, code: int) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(code)


def check_outputs(inputs: list[Path], **outputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace another file."""
    taken = {path.resolve() for path in inputs}
    for option, path in outputs.items():
        if path is None:
            continue
        if path.is_dir():
            raise ValueError(f"--{option} {path} is a folder. Name a file.")
        if path.resolve() in taken and (path.is_file() or not path.exists()):
            raise ValueError(f"--{option} {path} would overwrite another file of this command.")
        if not (folder := next(one for one in path.resolve().parents if one.exists())).is_dir():
            raise ValueError(f"--{option} {path} cannot be written: {folder} is no folder.")
        taken.add(path.resolve())
