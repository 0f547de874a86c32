"""The command line: arguments in, one library call, output out."""

import typer

from neutralcvx.cli._compare import compare

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(compare)


@app.callback()
def _about() -> None:
    """Prediction with model-based neutrality."""


def main() -> None:
    """Run the command line."""
    try:
        app(prog_name="neutralcvx")
    except (ValueError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(2 if isinstance(error, ValueError) else 1) from None
