"""`neutralcvx predict`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from neutralcvx.cli import _options as options
from neutralcvx.cli._command import check_outputs
from neutralcvx.cli._options import option
from neutralcvx.cli._steps import read
from neutralcvx.cli._terminal import Messages

_OTHER_FORMATS = (".xlsx", ".parquet", ".dta", ".arff", ".gz", ".zip", ".xz", ".bz2", ".zst")


def predict(
    messages: Messages,
    model_file: Annotated[Path, typer.Argument(metavar="MODEL.json", help="From fit.")],
    file: options.File,
    *,
    out: Annotated[Path | None, option("FILE.csv", "Write there, not to standard output.")] = None,
    keep: Annotated[
        list[str] | None, option("COL,...", "Copy only these columns of the file; by default all.")
    ] = None,
    reading: options.Reading,
    output: options.Output,
) -> None:
    """Print a table as CSV, with the model's predictions.

    The column "prediction" follows the file's own. After it comes each class's probability, or a
    regression's standard deviation. Columns are matched by name, and no viewpoint is needed.

    \b
    Examples:
      neutralcvx predict model.json new.csv > scored.csv
      neutralcvx predict model.json new.xlsx --keep id --out scored.csv
    """  # noqa: D301 (Click needs the character \b)
    check_outputs([model_file, file], out=out)
    if out is not None and out.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"--out is written as plain text, so it cannot be a {out.suffix!r} file.")
    from neutralcvx.io import csv_pieces, json_pieces, load_model, write_atomically

    scored = _beside(load_model(model_file), read(messages, file, reading), keep)
    pieces = json_pieces(scored) if output.json else csv_pieces(scored)
    messages.finish()
    if out is None:
        for piece in pieces:
            typer.echo(piece.encode(), nl=False)
    else:
        write_atomically(out, pieces)
        messages.note(f"Saved {out}")


def _beside(model: Any, table: Any, keep: list[str] | None) -> Any:
    """The table's own cells, or the columns to `keep`, followed by the model's outputs."""
    cells = table.cells if keep is None else table.cells[table.find_all(keep, "--keep")]
    outputs = model.predict_table(table)
    for name in cells.columns.intersection(outputs.columns):
        new_name = f"input_{name}"
        while new_name in cells:
            new_name = f"input_{new_name}"
        warnings.warn(f"The file's own column {name!r} is written as {new_name!r}.", stacklevel=1)
        cells = cells.rename(columns={name: new_name})
    return cells.join(outputs)
