"""`neutralcvx plan`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from neutralcvx.cli import _options as options
from neutralcvx.cli._help import Topic
from neutralcvx.cli._options import given, option
from neutralcvx.cli._steps import beside, check_csv, read
from neutralcvx.cli._terminal import Messages, print_json


@dataclass
class Planning:
    """The keywords of `plan_table`."""

    prediction: Annotated[str, option(Topic.START, "COL", "Those of a model like the one to fit.")]
    sensitive_proba: Annotated[
        list[str], option(Topic.START, "[LABEL=]COL,...", "Group probabilities, as for fit.")
    ]
    inputs: Annotated[
        list[str] | None,
        option(
            Topic.START, "COL,...", "The fit's inputs. What they say of the groups saves labels."
        ),
    ] = None
    eta: Annotated[float | None, option(Topic.START, "E", "The η to guarantee; 0.05.")] = None
    min_impact_ratio: Annotated[
        float | None, option(Topic.START, "R", "The impact ratio to guarantee, in its place.")
    ] = None
    n_labels: Annotated[
        int | None, option(Topic.START, "N", "How many rows to label; by default enough.")
    ] = None
    confidence: Annotated[float | None, option(Topic.GROUPS, "P", "Of the guarantee; 0.95.")] = None
    pool_below: options.PoolBelow = None
    kind: Annotated[
        str | None,
        option(Topic.COLUMNS, "KIND", "decisions or probabilities, where it is unclear."),
    ] = None
    weight: options.Weight = None
    random_state: Annotated[
        int | None,
        Option(
            "--seed",
            "--random-state",
            min=0,
            metavar="N",
            help="For the draw; 0.",
            rich_help_panel=Topic.GROUPS,
        ),
    ] = None


def plan(
    messages: Messages,
    file: options.File,
    *,
    planning: Planning,
    out: Annotated[
        Path | None, option(Topic.START, "FILE.csv", "Save the table with the rows to label.")
    ] = None,
    reading: options.Reading,
    output: options.Output,
) -> None:
    """Say how many labels a guarantee needs, and draw the rows to label.

    The saved table has two more columns. In true_group, replace each ? by the row's group.

    \b
    Examples:
      neutralcvx plan loans.csv --prediction approved --sensitive-proba p_a,p_b \\
          --inputs income,job,age --min-impact-ratio 0.8 --out plan.csv
      neutralcvx fit plan.csv --target repaid --positive yes --ignore approved \\
          --sensitive-proba p_a,p_b --sensitive true_group --label-proba label_proba \\
          --min-impact-ratio 0.8 --confidence 0.95 --out model.json
    """  # noqa: D301 (Click needs the character \b)
    check_csv([file], out)
    table = read(messages, file, reading)
    import pandas as pd

    from neutralcvx.io import csv_pieces, write_atomically
    from neutralcvx.tables import plan_table

    found = plan_table(table, **given(planning))
    if out is None:
        messages.note("The rows were not saved: name a file with --out.")
    else:
        marks = ["?" * bool(is_chosen) for is_chosen in found.is_chosen]
        added = pd.DataFrame(
            {"label_proba": found.label_proba, "true_group": marks}, table.cells.index
        )
        write_atomically(out, csv_pieces(beside(table.cells, added)))
        messages.note(f"Saved {out}")
    messages.finish()
    if output.json:
        names = "n_labels", "n_random", "margin", "limiting_group", "allowed", "message"
        print_json({name: getattr(found, name) for name in names} | {"warnings": messages.warnings})
    else:
        typer.echo(found.message)
