"""The first and last steps that commands have in common."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neutralcvx.cli._command import check_outputs
from neutralcvx.cli._options import Output, Reading, given
from neutralcvx.cli._terminal import Messages, print_json, print_sections

if TYPE_CHECKING:
    from neutralcvx.io import UserTable
    from neutralcvx.report import Section

_OTHER_FORMATS = (".xlsx", ".parquet", ".dta", ".arff", ".gz", ".zip", ".xz", ".bz2", ".zst")


def check_csv(inputs: list[Any], out: Path | None) -> None:
    """Refuse an --out that cannot take a table as text."""
    check_outputs(inputs, out=out)
    if out is not None and out.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"--out is written as plain text, so it cannot be a {out.suffix!r} file.")


def read(messages: Messages, file: Path, reading: Reading) -> "UserTable":
    """Read the user's table."""
    messages.progress(f"Reading {'standard input' if str(file) == '-' else file}")
    from neutralcvx.io import read_table

    options = given(reading)
    return read_table(file, header=not options.pop("no_header"), **options)


def beside(cells: Any, outputs: Any) -> Any:
    """The table's own cells, followed by a command's outputs."""
    for name in cells.columns.intersection(outputs.columns):
        new_name = f"input_{name}"
        while new_name in cells:
            new_name = f"input_{new_name}"
        warnings.warn(f"The file's own column {name!r} is written as {new_name!r}.", stacklevel=1)
        cells = cells.rename(columns={name: new_name})
    return cells.join(outputs)


def present(
    messages: Messages,
    output: Output,
    report: Path | None,
    *,
    title: str,
    tables: "list[UserTable]",
    settings: dict[str, Any],
    document: Callable[[], dict[str, Any]],
    sections: "Callable[..., list[Section]]",
    caveats: list[str],
) -> None:
    """Write the report if one is asked for, and print the results as text or as JSON."""
    caveats = list(dict.fromkeys(caveats))
    brief = sections(is_page=False)
    if report is not None:
        from neutralcvx.report import write_page

        write_page(
            report,
            title=title,
            tables=tables,
            settings=settings,
            sections=sections(is_page=True),
            warnings=messages.warnings,
            caveats=caveats,
        )
        messages.note(f"Saved {report}")
    messages.finish()
    if output.json:
        words = {"caveats": caveats, "warnings": messages.warnings}
        print_json({"summary": brief[0].findings} | document() | words)
    else:
        print_sections(brief, caveats)
