"""`neutralcvx predict`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from neutralcvx.cli import _options as options
from neutralcvx.cli._help import Topic
from neutralcvx.cli._options import given, option
from neutralcvx.cli._steps import beside, check_csv, read
from neutralcvx.cli._terminal import Messages


@dataclass
class Serving:
    """The keywords of `predict_table`."""

    reasons: Annotated[
        int | None,
        option(Topic.PRODUCTION, "N", "Add the N inputs that lowered each row's score the most."),
    ] = None
    positive: Annotated[
        str | None,
        option(Topic.PRODUCTION, "LABEL", "The class of that score; by default that of fit."),
    ] = None
    allow_shift: Annotated[
        bool,
        Option(
            "--allow-shift",
            help="Predict though a column is empty, or far from what it was in training.",
            rich_help_panel=Topic.PRODUCTION,
        ),
    ] = False


def predict(
    messages: Messages,
    model_file: Annotated[Path, typer.Argument(metavar="MODEL.json", help="From fit.")],
    file: options.File,
    *,
    out: Annotated[
        Path | None, option(Topic.START, "FILE.csv", "Write there, not to standard output.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        option(Topic.START, "COL,...", "Copy only these columns of the file; by default all."),
    ] = None,
    serving: Serving,
    reading: options.Reading,
    output: options.Output,
) -> None:
    """Print a table as CSV, with the model's predictions.

    The column "prediction" follows the file's own. After it comes each class's probability, or a
    regression's standard deviation. Columns are matched by name, and no viewpoint is needed.
    A column that is empty, or in other units than in training, is refused.

    \b
    Examples:
      neutralcvx predict model.json new.csv > scored.csv
      neutralcvx predict model.json new.xlsx --keep id --reasons 4 --out scored.csv
    """  # noqa: D301 (Click needs the character \b)
    check_csv([model_file, file], out)
    from neutralcvx.io import csv_pieces, json_pieces, load_model, write_atomically

    model, table = load_model(model_file), read(messages, file, reading)
    cells = table.cells if keep is None else table.cells[table.find_all(keep, "--keep")]
    scored = beside(cells, model.predict_table(table, **given(serving)))
    if serving.reasons is not None:
        messages.note(
            "Each effect is an input's part of model_score, measured from reference_score: the "
            "mean score of the model's training rows."
        )
    pieces = json_pieces(scored) if output.json else csv_pieces(scored)
    messages.finish()
    if out is None:
        for piece in pieces:
            typer.echo(piece.encode(), nl=False)
    else:
        write_atomically(out, pieces)
        messages.note(f"Saved {out}")
