"""`neutralcvx compare`."""

from pathlib import Path
from typing import Annotated

import typer

from neutralcvx.cli import _options as options
from neutralcvx.cli._command import check_outputs
from neutralcvx.cli._options import given, option
from neutralcvx.cli._steps import read
from neutralcvx.cli._terminal import Messages, print_sections

_DATA_SETS = ("adult", "dutch", "housing")


def compare(
    messages: Messages,
    data: Annotated[
        str, typer.Argument(metavar="[adult|dutch|housing|FILE]", help="Dutch is downloaded once.")
    ] = "adult",
    *,
    eta: options.Eta = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the tables and the figure.")] = Path(
        "neutralcvx-results"
    ),
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="For each solver.")] = 120,
    target: Annotated[str | None, option("COL", "The column of FILE to predict.")] = None,
    viewpoint: options.Viewpoint,
    columns: options.Columns,
    model: options.Model,
    reading: options.Reading,
    output: options.Output,
) -> None:
    """Fit one problem with SCP, Shor and SLSQP.

    All three start from the unconstrained fit. The table and a figure of their convergence are
    saved. A file takes the options of fit.

    \b
    Examples:
      neutralcvx compare
      neutralcvx compare housing --eta 3 --out results
      neutralcvx compare people.csv --target hired --sensitive sex
    """  # noqa: D301 (Click needs the character \b)
    is_bundled = data.lower() in _DATA_SETS and target is None
    name = data.lower() if is_bundled else Path(data).name.split(".")[0]
    check_outputs([Path(data)], out=out / f"{name}-solvers.csv")
    if is_bundled:
        chosen = given(viewpoint) | given(columns) | given(model) | given(reading)
        if flags := [
            flag.replace("_", "-") for flag, value in chosen.items() if value is not False
        ]:
            raise ValueError(f"--{flags[0]} applies to a file of your own, and not to {name}.")
        messages.progress(f"Loading {name}, and modelling its viewpoint")
    elif target is None:
        raise ValueError(f"{data!r} is none of {', '.join(_DATA_SETS)}. A file needs --target.")
    else:
        table = read(messages, Path(data), reading)
    from neutralcvx.io._write import as_json
    from neutralcvx.report._comparison import comparison_section, save_comparison
    from neutralcvx.studies._one_comparison import compare_on, paper_case, table_case
    from neutralcvx.studies._table_data import prepare_table
    from neutralcvx.studies._table_settings import Settings

    if target is None:
        case = paper_case(name, eta)
    else:
        prepared = prepare_table(table, target=target, **given(viewpoint), **given(columns))
        case = table_case(prepared, Settings(**given(model)), eta)
    runs, history = compare_on(case, time_limit=time_limit, progress=messages.progress)
    messages.finish()
    if output.json:
        typer.echo(as_json(runs), nl=False)
    else:
        print_sections([comparison_section(case, runs)], [])
    for path in save_comparison(case, runs, history, out / name):
        messages.note(f"Saved {path}")
    if (runs["status"] == "error").all():
        raise typer.Exit(1)
