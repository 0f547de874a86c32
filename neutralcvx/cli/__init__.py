"""The command line: arguments in, one library call, output out.

Commands import the library inside their bodies, so that help does not wait for it.
"""

import io
import signal
import sys
from typing import Annotated

import typer

from neutralcvx import __version__
from neutralcvx.cli._audit import audit
from neutralcvx.cli._check import check
from neutralcvx.cli._command import as_command
from neutralcvx.cli._compare import compare
from neutralcvx.cli._fit import fit, path
from neutralcvx.cli._help import GroupedCommand
from neutralcvx.cli._plan import plan
from neutralcvx.cli._predict import predict

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (fit, predict, audit, path, plan, compare, check):
    app.command(cls=GroupedCommand)(as_command(_command))


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"neutralcvx {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Models whose predictions depend on a viewpoint, such as sex, by at most a factor 1 + η.

    \b
    Examples:
      neutralcvx compare
      neutralcvx path people.csv --target hired --positive yes --sensitive sex
      neutralcvx fit people.csv --target hired --positive yes --sensitive sex --out model.json
      neutralcvx predict model.json new.csv > scored.csv
      neutralcvx audit scored.csv --prediction prediction --positive yes --sensitive sex
    """  # noqa: D301 (Click needs the character \b)


def main() -> None:
    """Run the command line."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a redirected stream may not know η
            stream.reconfigure(encoding="utf-8", errors="replace")
    # Leaving by an exception lets an unfinished file be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # On Windows, Click would take the value in --missing "?" for a wildcard.
    app(prog_name="neutralcvx", windows_expand_args=False)
