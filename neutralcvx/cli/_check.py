"""`neutralcvx check`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from neutralcvx.cli import _options as options
from neutralcvx.cli._command import UNMET, fail
from neutralcvx.cli._terminal import Messages, print_json


def check(
    messages: Messages,
    proof: Annotated[Path, typer.Argument(metavar="PROOF", help="A file of save_proof.")],
    rows: Annotated[
        Path, typer.Argument(metavar="ROWS", help="The rows that it is about, as CSV.")
    ],
    *,
    output: options.Output,
) -> None:
    """Check a proof of optimality, in interval arithmetic.

    It prints the problem that the proof is about, and the bound that it has verified. The exit
    code is 3 if the proof does not hold on these rows.

    \b
    Examples:
      neutralcvx check proof.npz rows.csv
    """  # noqa: D301 (Click needs the character \b)
    from neutralcvx.checker import Refuted, check_proof

    try:
        verdict = check_proof(proof, rows, progress=partial(messages.progress, "Checking"))
    except Refuted as fault:
        fail(f"The proof is refused. {fault}", UNMET)
    messages.finish()
    if output.json:
        print_json(asdict(verdict))
    else:
        typer.echo(verdict)
