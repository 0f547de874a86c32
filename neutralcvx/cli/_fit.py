"""`neutralcvx fit` and `neutralcvx path`."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from neutralcvx.cli import _options as options
from neutralcvx.cli._command import FAILURE, check_folder, check_outputs, fail, spell
from neutralcvx.cli._help import Topic
from neutralcvx.cli._options import given, numbers, option
from neutralcvx.cli._steps import present, read
from neutralcvx.cli._terminal import Messages

if TYPE_CHECKING:
    from neutralcvx.tables import MeasuredFit, TableStudy

Target = Annotated[str, option(Topic.START, "COL", "The column to predict.")]

_FLAGS = {
    "groups": "--sensitive",
    "probabilities": "--sensitive-proba",
    "continuous": "--sensitive-continuous",
}


@dataclass
class Shared:
    """The options that `fit` and `path` have in common."""

    file: options.File
    target: Target
    viewpoint: options.Viewpoint
    columns: options.InputColumns
    parameters: options.Parameters
    bounds: options.Bounds
    trees: options.Trees
    search: options.Search
    beside: options.Beside
    reading: options.Reading
    output: options.Output
    report: options.Report = None

    def check(self, out: Path | None) -> None:
        """Refuse outputs that cannot be written."""
        check_outputs([self.file, self.beside.holdout], out=out, report=self.report)

    def study(self, messages: Messages, **own: Any) -> "TableStudy":
        """Read the files, and fit what a command's `own` options ask for."""
        table, later = read(messages, self.file, self.reading), self.beside.holdout
        holdout = None if later is None else read(messages, later, self.reading)
        from neutralcvx.tables import Settings, prepare_table, study_table

        data = prepare_table(
            table,
            target=self.target,
            baseline=self.beside.baseline,
            are_groups_modelled=self.parameters.viewpoint_model is not None,
            **given(self.viewpoint, self.columns),
        )
        return study_table(
            data,
            Settings(**given(self.parameters, self.bounds, self.trees)),
            holdout=holdout,
            baseline_threshold=self.beside.baseline_threshold,
            progress=messages.progress,
            **given(self.search),
            **own,
        )

    def present(self, messages: Messages, title: str, study: "TableStudy") -> None:
        """Print the results, and write any report."""
        from neutralcvx.report import study_caveats, study_sections

        present(
            messages,
            self.output,
            self.report,
            title=f"{title} of {study.data.roles.target} in {study.data.table.name}",
            tables=list(dict.fromkeys([study.data.table, study.best_rows.table])),
            settings=study.given_settings(),
            document=study.to_dict,
            sections=partial(study_sections, study),
            caveats=study_caveats(study),
        )


def fit(
    messages: Messages,
    shared: Shared,
    *,
    eta: options.Eta = None,
    min_impact_ratio: Annotated[
        float | None,
        option(
            Topic.SELECTION,
            "R",
            "The least impact ratio; 0.8 is four fifths. There is then no default --eta.",
        ),
    ] = None,
    out: Annotated[
        Path | None, option(Topic.START, "MODEL.json", "Where to save the model.")
    ] = None,
    certify: Annotated[
        bool,
        Option(
            "--certify",
            help="Bound the distance from the global optimum.",
            rich_help_panel=Topic.MODEL,
        ),
    ] = False,
) -> None:
    """Fit a neutral model to a table, and save it.

    \b
    Examples:
      neutralcvx fit people.csv --target hired --positive yes --sensitive sex \\
          --eta 0.05 --out model.json --report report.html
      neutralcvx fit loans.csv --target repaid --positive yes \\
          --sensitive-proba p_a,p_b,p_c --min-impact-ratio 0.8 --out model.json
      neutralcvx fit people.csv --target salary --sensitive-continuous age \\
          --eta 1 --out model.json
    """  # noqa: D301 (Click needs the character \b)
    shared.check(out)
    # A guarantee is for one fit, and a curve would invite choosing among several.
    has_curve = shared.report is not None and shared.bounds.confidence is None
    study = shared.study(
        messages,
        eta=eta,
        etas=None if has_curve else (),
        min_impact_ratios=[] if min_impact_ratio is None else [min_impact_ratio],
        certify=certify,
    )
    constant = _save(messages, study, [(one, out) for one in study.path if one is study.chosen])
    shared.present(messages, "A model", study)
    _refuse_constant(study, constant)
    if out is None:
        messages.note("The model was not saved: name a file with --out.")
    else:
        messages.note("To measure its training η̂ again:")
        messages.note(f"  {_audit_line(study, out, shared)}")


def path(
    messages: Messages,
    shared: Shared,
    *,
    etas: Annotated[
        str | None,
        option(
            Topic.START, "E,E,...", "The values of η; by default from 0 to the unconstrained η."
        ),
    ] = None,
    min_impact_ratio: Annotated[
        str | None,
        option(
            Topic.SELECTION,
            "R,R,...",
            "Least impact ratios, such as 0.8,0.9. There are then no default --etas.",
        ),
    ] = None,
    out: Annotated[Path | None, option(Topic.START, "TABLE.csv", "Also save the table.")] = None,
    save_models: Annotated[
        Path | None,
        option(Topic.UNSEEN, "DIR", "Save each row's model there, named after its bound."),
    ] = None,
) -> None:
    """Show accuracy against neutrality, to choose a model.

    \b
    Examples:
      neutralcvx path people.csv --target hired --positive yes --sensitive sex
      neutralcvx path loans.csv --target repaid --positive yes --sensitive sex \\
          --baseline score --selection-rate 0.3 --min-impact-ratio 0.8,0.9 \\
          --holdout later.csv --report report.html --save-models models
    """  # noqa: D301 (Click needs the character \b)
    shared.check(out)
    if save_models is not None:
        check_folder(f"--save-models {save_models}", save_models)
    grid, ratios = numbers("--etas", etas), numbers("--min-impact-ratio", min_impact_ratio)
    study = shared.study(messages, choose=False, etas=grid, min_impact_ratios=ratios or [])
    from neutralcvx._validation import warn
    from neutralcvx.io import as_csv, quote, write_atomically
    from neutralcvx.tables import Level

    if out is not None:
        write_atomically(out, as_csv(study.table()))
        messages.note(f"Saved {out}")
    if save_models is None:
        constant = [one for one in study.path if one.training.is_constant]
        constant = constant if len(constant) == len(study.path) else []
    else:
        files = [(one, save_models / one.bound.file_name) for one in study.candidates]
        constant = _save(messages, study, files)
        saved = {file.name for one, file in files if not one.training.is_constant}
        found = {file.name for file in save_models.glob("*") if Level.is_file_name(file.name)}
        if stale := sorted(found - saved):
            warn(f"The folder also holds {quote(stale)}, from an earlier run.")
    shared.present(messages, "Alternative models", study)
    _refuse_constant(study, constant)


def _save(
    messages: Messages, study: "TableStudy", files: "Sequence[tuple[MeasuredFit, Path | None]]"
) -> "list[MeasuredFit]":
    """Save each model that has a file and tells rows apart. Return those that do not."""
    for one, file in files:
        if file is not None and not one.training.is_constant:
            study.model(one).save(file)
            messages.note(f"Saved {file}")
    return [one for one, _ in files if one.training.is_constant]


def _refuse_constant(study: "TableStudy", constant: "list[MeasuredFit]") -> None:
    """End in failure if any of the models that were asked for is constant."""
    from neutralcvx.report import why_constant

    if constant:
        names = "; ".join(one.name for one in constant)
        fault = "gives every row one class" if study.data.classes else "is as good as constant"
        cause = why_constant(study, constant[0])
        fail(f"A model that {fault} is of no use, and is not saved ({names}). {cause}", FAILURE)


def _audit_line(study: "TableStudy", model: Path, shared: Shared) -> str:
    """The commands that give the training η̂ from the saved model."""
    predict = ["neutralcvx", "predict", str(model), str(shared.file)]
    for name, value in given(shared.reading).items():
        if name != "missing" and value is not False:  # the model file has the missing values
            predict += [str(spell(name)), *[str(value)] * (value is not True)]
    audit = ["neutralcvx", "audit", "-", "--prediction", "prediction"]
    return f"{shlex.join(predict)} | {shlex.join(audit + _audit_options(study, shared))}"


def _audit_options(study: "TableStudy", shared: Shared) -> list[str]:
    """The options with which `audit` measures the same rows in the same way."""
    data, roles, settings = study.data, study.data.roles, study.settings
    pairs = [("--sensitive", ",".join(one.labels)) for one in roles.viewpoints if one.labels]
    for one in roles.viewpoints:
        names = (f"{one.paired[x]}={x}" if x in one.paired else x for x in one.columns)
        pairs.append((_FLAGS[one.kind], ",".join(names)))
    pairs += [("--label-proba", one.label_proba) for one in roles.viewpoints if one.label_proba]
    pairs += [("--viewpoint-noise", repr(noise)) for noise in study.viewpoint_noise.values()]
    pairs += [("--control-features", name) for name in roles.control]
    grouping = {*roles.control, *(name for one in roles.viewpoints for name in one.columns)}
    pairs += [("--categorical", name) for name in roles.categorical if name in grouping]
    pairs += [("--missing", value) for value in data.table.missing]
    has_gaps = len(data) < len(data.table) or roles.may_lack_labels
    optional = {
        "--weight": roles.weight,
        "--decimal": data.table.decimal,
        "--pool-below": shared.viewpoint.pool_below,
        "--proxy-estimator": settings.proxy_estimator,
        "--conditional-on": settings.conditional_on,
        "--positive": data.positive,
        "--cuts": not data.classes and ",".join(map(str, settings.cuts or ())),
        "--target": (has_gaps or settings.conditional_on) and roles.target,
    }
    pairs += [(flag, str(value)) for flag, value in optional.items() if value]
    return [*chain(*pairs), *["--drop-incomplete"] * has_gaps]
