"""`neutralcvx audit`."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from typer import Option

from neutralcvx.cli import _options as options
from neutralcvx.cli._command import UNMET, check_outputs, fail
from neutralcvx.cli._help import Topic
from neutralcvx.cli._options import given, option
from neutralcvx.cli._steps import present, read
from neutralcvx.cli._terminal import Messages


@dataclass
class Measuring:
    """What the predictions are, and how they are measured."""

    kind: Annotated[
        str | None,
        option(
            Topic.COLUMNS, "KIND", "decisions, probabilities or continuous, where it is unclear."
        ),
    ] = None
    target: Annotated[
        str | None,
        option(Topic.START, "COL", "The true outcomes, for error rates or a regression's noise."),
    ] = None
    threshold: Annotated[
        float | None,
        option(Topic.SELECTION, "SCORE", "Audit the decision to select scores of at least this."),
    ] = None
    top_share: Annotated[
        float | None,
        option(
            Topic.SELECTION,
            "S",
            "Audit the decision to select this share of the scores.",
            "--top-share",
            "--selection-rate",
        ),
    ] = None
    lowest: Annotated[
        bool,
        Option(
            "--lowest",
            help="Select the low scores, as of a risk, and not the high.",
            rich_help_panel=Topic.SELECTION,
        ),
    ] = False
    cuts: options.Cuts = None
    reference_group: Annotated[
        str | None,
        option(Topic.GROUPS, "LABEL", "Divide each group's selection rate by this one's."),
    ] = None
    proxy_estimator: options.ProxyEstimator = None
    conditional_on: options.ConditionalOn = None
    target_noise: options.TargetNoise = None
    viewpoint_noise: options.ViewpointNoise = None
    confidence: Annotated[float | None, option(Topic.GROUPS, "P", "Of the intervals; 0.95.")] = None
    weights_are_counts: Annotated[
        bool,
        Option(
            "--weights-are-counts",
            help="A row of weight 3 is three observations.",
            rich_help_panel=Topic.COLUMNS,
        ),
    ] = False


@dataclass
class Monitoring:
    """What a scheduled job requires, and follows over time."""

    min_impact_ratio: Annotated[
        float | None,
        option(Topic.PRODUCTION, "R", "Exit with 3 unless the impact ratio is shown to reach R."),
    ] = None
    max_eta: Annotated[
        float | None,
        option(Topic.PRODUCTION, "E", "Exit with 3 unless η̂ is shown to be at most E."),
    ] = None
    period: Annotated[
        str | None, option(Topic.PRODUCTION, "COL", "Measure each period too, such as each month.")
    ] = None


def audit(
    messages: Messages,
    file: options.File,
    *,
    prediction: Annotated[str, option(Topic.START, "COL", "The predictions, from any model.")],
    report: options.Report = None,
    viewpoint: options.Viewpoint,
    measuring: Measuring,
    monitoring: Monitoring,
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
      neutralcvx audit scored.csv --prediction prediction --positive yes --sensitive sex \\
          --period month --min-impact-ratio 0.8
    """  # noqa: D301 (Click needs the character \b)
    check_outputs([file], report=report)
    table = read(messages, file, reading)
    from neutralcvx.report import audit_caveats, audit_sections, requirement_findings
    from neutralcvx.tables import audit_table

    found = audit_table(table, prediction=prediction, **given(viewpoint, measuring, monitoring))
    present(
        messages,
        output,
        report,
        title=f"An audit of {found.settings['prediction']} in {table.name}",
        tables=[table],
        settings=found.settings,
        document=found.to_dict,
        sections=partial(audit_sections, found),
        caveats=audit_caveats(found),
    )
    if found.meets_requirements is False:
        fail(" ".join(requirement_findings(found)), UNMET)
