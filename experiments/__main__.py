"""`python -m experiments`."""

from pathlib import Path
from typing import Annotated

import joblib
import typer

from experiments import reproduce


def main(
    studies: Annotated[
        list[str] | None, typer.Argument(help="Files in experiments/, without .py. Default: all.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Small versions, written to a folder of their own.")
    ] = False,
    without: Annotated[
        list[str] | None, typer.Option(help="Leave out the slow runs: shor or exact. Repeatable.")
    ] = None,
    jobs: Annotated[int, typer.Option(help="Processes; -1 is one for each core.")] = -1,
    out: Annotated[
        Path | None, typer.Option(help="Write here, and leave the repository's results alone.")
    ] = None,
    surrogates: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            help="A Python file whose Surrogate classes enter the study surrogates. Repeatable.",
        ),
    ] = None,
) -> None:
    """Run the studies and draw the figures. After an interruption, repeat the command to resume."""
    with joblib.parallel_config(n_jobs=jobs):
        reproduce(
            studies or (),
            quick=quick,
            without=without or (),
            out=out,
            surrogate_files=surrogates or (),
        )


if __name__ == "__main__":
    typer.run(main)
