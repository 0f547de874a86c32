"""`python -m paper_figures`."""

from pathlib import Path
from typing import Annotated

import typer

from paper_figures import Folders, draw_all, outputs


def main(
    names: Annotated[
        list[str] | None,
        typer.Argument(help="Figures or tables, as --list names them. Default: all."),
    ] = None,
    list_names: Annotated[bool, typer.Option("--list", help="Print the names, and stop.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Use a quick run's tables.")] = False,
    out: Annotated[Path | None, typer.Option(help="The --out of the experiments.")] = None,
) -> None:
    """Draw figures from the tables that the experiments wrote. Nothing is fitted."""
    known = sorted(name for own in outputs().values() for name in own)
    if unknown := [name for name in names or () if name not in known]:
        raise typer.BadParameter(f"There is no {unknown[0]}. The names are {', '.join(known)}.")
    if list_names:
        typer.echo("\n".join(known))
    elif not draw_all(Folders(quick=quick, out=out, only=names or ())) and names:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
