"""`neutralcvx audit`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from typer import Option

from neutralcvx.cli import _options as options
from neutralcvx.cli._command import check_outputs
from neutralcvx.cli._options import given, option
from neutralcvx.cli._steps import present, read
from neutralcvx.cli._terminal import Messages


@dataclass
class Measuring:
    """What the predictions are, and how they are measured."""

    kind: Annotated[
        str | None, option("KIND", "decisions, probabilities or continuous, where it is unclear.")
    ] = None
    target: Annotated[
        str | None, option("COL", "The true outcomes, which give a regression's noise.")
    ] = None
    target_noise: options.TargetNoise = None
    viewpoint_noise: options.ViewpointNoise = None
    confidence: Annotated[float | None, option("P", "Of the intervals; 0.95.")] = None
    weights_are_counts: Annotated[
        bool, Option("--weights-are-counts", help="A row of weight 3 is three observations.")
    ] = False


def audit(
    messages: Messages,
    file: options.File,
    *,
    prediction: Annotated[str, option("COL", "The predictions, from any model.")],
    report: options.Report = None,
    viewpoint: options.Viewpoint,
    measuring: Measuring,
    reading: options.Reading,
    output: options.Output,
) -> None:
    """Measure how far predictions depend on a viewpoint.

    Beside --sensitive-proba, --sensitive holds the true groups of a random sample of the rows,
    and the estimates are then for the true groups.

    \b
    Examples:
      neutralcvx audit scored.csv --prediction prediction --sensitive sex
      neutralcvx audit scored.csv --prediction hired --sensitive-proba p_a,p_b --json
      neutralcvx audit scored.csv --prediction score --kind probabilities \\
          --sensitive sex,race --report audit.html
    """  # noqa: D301 (Click needs the character \b)
    check_outputs([file], report=report)
    table = read(messages, file, reading)
    from neutralcvx.report import audit_caveats, audit_sections
    from neutralcvx.tables import audit_table

    found = audit_table(table, prediction=prediction, **given(viewpoint), **given(measuring))
    present(
        messages,
        output,
        report,
        title=f"An audit of {found.settings['prediction']} in {table.name}",
        table=table,
        document=found.to_dict(),
        sections=partial(audit_sections, found),
        caveats=audit_caveats(found),
    )
