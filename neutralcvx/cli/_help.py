"""A command's help, with each option under the topic that it names."""

from enum import StrEnum
from typing import Any

from typer.core import TyperCommand


class Topic(StrEnum):
    """The headings, with the few options that matter first."""

    START = "Start here"
    SELECTION = "Who is selected"
    PRODUCTION = "In production"
    UNSEEN = "Beside the model in use, and on unseen rows"
    GROUPS = "Groups, and further bounds"
    COLUMNS = "Columns and rows"
    MODEL = "The model and its solver"
    FILE = "How the file is written"
    OUTPUT = "Output"


class GroupedCommand(TyperCommand):
    """A command whose help is plain text, by `Topic`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments, and then each topic's options."""
        records: dict[str, list[Any]] = {name: [] for name in ("Arguments", *Topic)}
        for one in self.get_params(ctx):
            usual = "Arguments" if one.param_type_name == "argument" else Topic.OUTPUT
            records[getattr(one, "rich_help_panel", None) or usual].append(one.get_help_record(ctx))
        for heading in filter(records.get, records):
            with formatter.section(heading):
                formatter.write_dl(records[heading], col_max=28)
