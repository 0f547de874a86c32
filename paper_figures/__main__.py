"""`python -m paper_figures`."""

from pathlib import Path
from typing import Annotated

import typer

from paper_figures import Folders, draw_all


def main(
    quick: Annotated[bool, typer.Option("--quick", help="Use a quick run's tables.")] = False,
    out: Annotated[Path | None, typer.Option(help="The --out of the experiments.")] = None,
) -> None:
    """Draw every figure from the tables that the experiments wrote. Nothing is fitted."""
    draw_all(Folders(quick=quick, out=out))


if __name__ == "__main__":
    typer.run(main)
