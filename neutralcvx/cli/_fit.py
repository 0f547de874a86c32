"""`neutralcvx fit` and `neutralcvx path`."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from neutralcvx.cli import _options as options
from neutralcvx.cli._command import check_outputs
from neutralcvx.cli._options import given, option
from neutralcvx.cli._steps import present, read
from neutralcvx.cli._terminal import Messages

if TYPE_CHECKING:
    from neutralcvx.tables import TableStudy

Target = Annotated[str, option("COL", "The column to predict.")]


def fit(
    messages: Messages,
    file: options.File,
    *,
    target: Target,
    eta: options.Eta = None,
    out: Annotated[Path | None, option("MODEL.json", "Where to save the model.")] = None,
    report: options.Report = None,
    viewpoint: options.Viewpoint,
    columns: options.Columns,
    model: options.Model,
    certify: Annotated[
        bool, Option("--certify", help="Bound the distance from the global optimum.")
    ] = False,
    search: options.Search,
    reading: options.Reading,
    output: options.Output,
) -> None:
    """Fit a neutral model to a table, and save it.

    \b
    Examples:
      neutralcvx fit people.csv --target hired --sensitive sex --eta 0.05 \\
          --out model.json --report report.html
      neutralcvx fit people.csv --target hired --sensitive-proba p_a,p_b,p_c \\
          --constrain decisions --min-ratio 0.9 --out model.json
      neutralcvx fit people.csv --target salary --sensitive-continuous age \\
          --eta 1 --out model.json
    """  # noqa: D301 (Click needs the character \b)
    check_outputs([file], out=out, report=report)
    table = read(messages, file, reading)
    from neutralcvx.tables import Settings, prepare_table, study_table

    study = study_table(
        prepare_table(table, target=target, **given(viewpoint), **given(columns)),
        Settings(**given(model)),
        eta=eta,
        etas=() if report is None else None,
        certify=certify,
        progress=messages.progress,
        **given(search),
    )
    if out is not None:
        study.model().save(out)
    _present(messages, output, report, f"A neutral model of {study.data.target}", study)
    if out is None:
        messages.note("The model was not saved: name a file with --out.")
    else:
        messages.note(f"Saved {out}. To measure its training η̂ again:")
        messages.note(f"  {_audit_line(study, out, file, reading)}")


def path(
    messages: Messages,
    file: options.File,
    *,
    target: Target,
    etas: Annotated[
        str | None, option("E,E,...", "The grid; by default from 0 to the unconstrained η.")
    ] = None,
    out: Annotated[Path | None, option("TABLE.csv", "Also save the table.")] = None,
    report: options.Report = None,
    viewpoint: options.Viewpoint,
    columns: options.Columns,
    model: options.Model,
    search: options.Search,
    reading: options.Reading,
    output: options.Output,
) -> None:
    """Show accuracy against neutrality, to choose η.

    \b
    Examples:
      neutralcvx path people.csv --target hired --sensitive sex
      neutralcvx path people.csv --target hired --sensitive sex,race \\
          --etas 0.2,0.1,0.05,0 --report path.html
    """  # noqa: D301 (Click needs the character \b)
    check_outputs([file], out=out, report=report)
    try:
        grid = None if etas is None else [float(eta) for eta in etas.split(",")]
    except ValueError:
        raise ValueError(f"--etas must be numbers such as 0.1,0.05,0; got {etas!r}.") from None
    table = read(messages, file, reading)
    from neutralcvx.io import as_csv, write_atomically
    from neutralcvx.tables import Settings, prepare_table, study_table

    study = study_table(
        prepare_table(table, target=target, **given(viewpoint), **given(columns)),
        Settings(**given(model)),
        choose=False,
        etas=grid,
        progress=messages.progress,
        **given(search),
    )
    if out is not None:
        write_atomically(out, as_csv(study.trade_off()))
        messages.note(f"Saved {out}")
    _present(messages, output, report, f"The cost of neutrality for {study.data.target}", study)


def _present(
    messages: Messages, output: options.Output, report: Path | None, title: str, study: "TableStudy"
) -> None:
    from neutralcvx.report import study_caveats, study_sections

    present(
        messages,
        output,
        report,
        title=title,
        table=study.data.table,
        document=study.to_dict(),
        sections=partial(study_sections, study),
        caveats=study_caveats(study),
    )


def _audit_line(study: "TableStudy", model: Path, file: Path, reading: options.Reading) -> str:
    """The commands that give the training η̂ from the saved model."""
    predict = ["neutralcvx", "predict", str(model), str(file)]
    audit = ["neutralcvx", "audit", "-", "--prediction", "prediction", *study.audit_options()]
    for name, value in given(reading).items():
        if name == "no_header":
            predict += ["--no-header"] * value
        elif name != "missing":  # the model file has those
            predict += [f"--{name.replace('_', '-')}", str(value)]
    return f"{shlex.join(predict)} | {shlex.join(audit)}"
