"""`neutralcvx compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from neutralcvx.cli import _options as options
from neutralcvx.cli._command import FAILURE, check_outputs, spell
from neutralcvx.cli._help import Topic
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
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="For the tables and the figure.", rich_help_panel=Topic.START
        ),
    ] = Path("neutralcvx-results"),
    time_limit: Annotated[
        float,
        typer.Option(
            metavar="SECONDS", help="CPU time for each solver.", rich_help_panel=Topic.MODEL
        ),
    ] = 120,
    target: Annotated[
        str | None, option(Topic.START, "COL", "The column of FILE to predict.")
    ] = None,
    viewpoint: options.Viewpoint,
    columns: options.InputColumns,
    model: options.Parameters,
    reading: options.Reading,
    output: options.Output,
) -> None:
    """Fit one problem with SCP, Shor and SLSQP.

    SLSQP also runs with a Hessian, as SCP does. All start from the unconstrained fit. The table
    and a figure of their convergence are saved. A file is read as by fit, but the problem is the
    paper's: only probabilities are bounded.

    \b
    Examples:
      neutralcvx compare
      neutralcvx compare housing --eta 3 --out results
      neutralcvx compare people.csv --target hired --sensitive sex
    """  # noqa: D301 (Click needs the character \b)
    name = Path(data).name.split(".")[0] if target else data.lower()
    check_outputs([Path(data)], out=out / f"{name}-solvers.csv")
    if target:
        table = read(messages, Path(data), reading)
    else:
        _check_data_set(name, given(viewpoint, columns, model, reading))
        messages.progress(f"Loading {name}, and modelling its viewpoint")
    from neutralcvx.io import as_json
    from neutralcvx.report import comparison_section, save_comparison
    from neutralcvx.tables import Settings, compare_on, paper_case, prepare_table, table_case

    if target:
        prepared = prepare_table(
            table,
            target=target,
            are_groups_modelled=model.viewpoint_model is not None,
            **given(viewpoint, columns),
        )
        case = table_case(prepared, Settings(**given(model)), eta)
    else:
        case = paper_case(name, eta)
    runs, history = compare_on(case, time_limit=time_limit, progress=messages.progress)
    messages.finish()
    if output.json:
        typer.echo(as_json(runs), nl=False)
    else:
        print_sections([comparison_section(case, runs)], [])
    for path in save_comparison(case, runs, history, out / name):
        messages.note(f"Saved {path}")
    if (runs["status"] == "error").all():
        raise typer.Exit(FAILURE)


def _check_data_set(name: str, file_options: dict[str, Any]) -> None:
    if name not in _DATA_SETS:
        raise ValueError(f"{name!r} is none of {', '.join(_DATA_SETS)}. A file needs --target.")
    for flag, value in file_options.items():
        if value is not False:
            raise ValueError(f"{spell(flag)} applies to a file, and not to {name}.")
