"""Results on standard output, and progress and warnings on standard error."""

import json
import logging
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from neutralcvx.report import Section

_SECONDS_BETWEEN_LINES = 2.0
_MAX_TABLE_ROWS = 60
_PROGRESS = logging.getLogger("neutralcvx.progress")


def _console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class Messages(logging.Handler):
    """Standard error. Progress is a spinner on a terminal, and a line now and then elsewhere.

    Attributes
    ----------
    warnings : list of str
        Each distinct warning so far.
    """

    def __init__(self, *, is_quiet: bool) -> None:
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        super().__init__()
        self.warnings: list[str] = []
        self._console, self._is_quiet = _console(stderr=True), is_quiet
        self._stage, self._last_line = "", 0.0
        self._is_live = self._console.is_interactive and not is_quiet
        columns = (
            SpinnerColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        self._spinner = Progress(
            *columns, console=self._console, transient=True, redirect_stdout=False
        )
        self._task = self._spinner.add_task("Starting")

    def __enter__(self) -> Self:
        _PROGRESS.addHandler(self)
        if self._is_live:
            self._spinner.start()
        return self

    def __exit__(self, *_: object) -> None:
        _PROGRESS.removeHandler(self)
        self.finish()

    def emit(self, record: logging.LogRecord) -> None:
        """Show what the library logs of its progress."""
        self.progress(record.getMessage())

    def finish(self) -> None:
        """Take the spinner away, before results are printed."""
        if self._is_live:
            self._spinner.stop()
            self._is_live = False

    def progress(self, stage: str, detail: str = "") -> None:
        """Say what is being done, and how far it has come."""
        line = f"{stage}: {detail}" if detail else stage
        if self._is_live:
            self._spinner.update(self._task, description=line)
        elif stage != self._stage or monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
            self._stage, self._last_line = stage, monotonic()
            self.note(line)

    def note(self, message: str) -> None:
        """Say something that --quiet leaves out."""
        if not self._is_quiet:
            self._console.print(message, soft_wrap=True)

    def warn(self, message: str) -> None:
        """Show a warning, once."""
        if message not in self.warnings:
            self.warnings.append(message)
            self._console.print(f"Warning: {message}", soft_wrap=True)


def print_json(document: Any) -> None:
    """Print strict JSON."""
    typer.echo(json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False))


def print_sections(sections: "list[Section]", caveats: list[str]) -> None:
    """Print a report. Every cell is plain text, and none is cut short."""
    console = _console()
    with console.capture() as captured:
        for section in sections:
            console.print(section.title, style="bold")
            if section.findings:
                console.print("\n\n".join(section.findings))
            _print_pairs(console, list(section.facts.items()))
            if section.table is not None:
                _print_table(console, section.table, section.n_label_columns)
            for remark in section.remarks:
                console.print(remark, style="dim")
            console.print()
        if caveats:
            console.print("Caveats", style="bold")
            _print_pairs(console, [("-", caveat) for caveat in dict.fromkeys(caveats)])
    typer.echo("\n".join(map(str.rstrip, captured.get().rstrip().splitlines())))


def _print_table(console: "Console", cells: Any, n_label_columns: int) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, padding=(0, 0, 0, 2))
    for name in cells.columns[:n_label_columns]:
        table.add_column(name, overflow="fold")
    for name in cells.columns[n_label_columns:]:
        table.add_column(name, justify="right", overflow="fold")
    for row in cells.head(_MAX_TABLE_ROWS).to_numpy():
        table.add_row(*row)
    if console.measure(table, options=console.options.update_width(1000)).maximum > console.width:
        table.padding = (0, 0, 0, 1)
    console.print(table)
    if (n_hidden := len(cells) - _MAX_TABLE_ROWS) > 0:
        console.print(f"… and {n_hidden:,} more rows, which --json and --report show.")


def _print_pairs(console: "Console", pairs: list[tuple[str, str]]) -> None:
    from rich.table import Column, Table

    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for pair in pairs:
        grid.add_row(*pair)
    if pairs:
        console.print(grid)
