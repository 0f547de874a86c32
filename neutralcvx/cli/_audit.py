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
        str | None, option("COL", "The true outcomes, for error rates or a regression's noise.")
    ] = None
    threshold: Annotated[
        float | None, option("SCORE", "Audit the decision to select scores of at least this.")
    ] = None
    top_share: Annotated[
        float | None,
        option(
            "S",
            "Audit the decision to select this share of the scores.",
            "--top-share",
            "--selection-rate",
        ),
    ] = None
    lowest: Annotated[
        bool, Option("--lowest", help="Select the low scores, as of a risk, and not the high.")
    ] = False
    cuts: options.Cuts = None
    reference_group: Annotated[
        str | None, option("LABEL", "Divide each group's selection rate by this one's.")
    ] = None
    proxy_estimator: options.ProxyEstimator = None
    conditional_on: options.ConditionalOn = None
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

    \b
    Examples:
      neutralcvx audit scored.csv --prediction prediction --positive yes --sensitive sex
      neutralcvx audit scored.csv --prediction hired --sensitive-proba p_a,p_b --json
      neutralcvx audit scored.csv --prediction score --top-share 0.3 \\
          --sensitive sex,race --report audit.html
    """  # noqa: D301 (Click needs the character \b)
    check_outputs([file], report=report)
    table = read(messages, file, reading)
    from neutralcvx.report import audit_caveats, audit_sections
    from neutralcvx.tables import audit_table

    found = audit_table(table, prediction=prediction, **given(viewpoint, measuring))
    present(
        messages,
        output,
        report,
        title=f"An audit of {found.settings['prediction']} in {table.name}",
        tables=[table],
        document=found.to_dict(),
        sections=partial(audit_sections, found),
        caveats=audit_caveats(found),
    )
