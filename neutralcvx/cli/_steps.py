"""The first and last steps that commands have in common."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neutralcvx.cli._command import in_option_names
from neutralcvx.cli._options import Output, Reading, given
from neutralcvx.cli._terminal import Messages, print_json, print_sections

if TYPE_CHECKING:
    from neutralcvx.io import UserTable
    from neutralcvx.report import Section


def read(messages: Messages, file: Path, reading: Reading) -> "UserTable":
    """Read the user's table."""
    messages.progress(f"Reading {'standard input' if str(file) == '-' else file}")
    from neutralcvx.io import read_table

    options = given(reading)
    return read_table(file, header=not options.pop("no_header"), **options)


def present(
    messages: Messages,
    output: Output,
    report: Path | None,
    *,
    title: str,
    table: "UserTable",
    document: dict[str, Any],
    sections: "Callable[..., list[Section]]",
    caveats: list[str],
) -> None:
    """Write the report if one is asked for, and print the results as text or as JSON."""
    caveats = list(dict.fromkeys(map(in_option_names, caveats)))
    if report is not None:
        from neutralcvx.report import write_page

        write_page(
            report,
            title=title,
            table=table,
            settings=document["settings"],
            sections=sections(is_page=True),
            caveats=[*messages.warnings, *caveats],
        )
        messages.note(f"Saved {report}")
    messages.finish()
    if output.json:
        print_json(document | {"caveats": caveats, "warnings": messages.warnings})
    else:
        print_sections(sections(is_page=False), caveats)
