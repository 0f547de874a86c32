"""A command's help, with its options under headings and the few that matter first."""

from typing import Any

from typer.core import TyperCommand

HEADINGS = {
    "Start here": "target prediction sensitive sensitive_proba positive eta etas out keep report",
    "Who is selected": "constrain min_impact_ratio selection_rate threshold cuts top_share lowest",
    "Beside the model in use, and on unseen rows": (
        "baseline baseline_threshold holdout folds save_models"
    ),
    "Groups, and further bounds": (
        "pool_below confidence reference_group proxy_estimator min_ratio difference "
        "conditional_on control_features sensitive_continuous viewpoint_model viewpoint_noise"
    ),
    "Columns and rows": (
        "inputs ignore numeric categorical max_levels sensitive_as_input task kind weight "
        "weights_are_counts drop_incomplete"
    ),
    "The model and its solver": (
        "model C alpha target_noise n_estimators num_leaves learning_rate monotone_constraints "
        "cross_fit solver precondition certify time_limit seed"
    ),
    "How the file is written": "missing no_header encoding separator decimal skip_rows sheet",
    "Output": "json quiet help",
}


class GroupedCommand(TyperCommand):
    """A command whose help follows `HEADINGS`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments, and then each heading's options."""
        records = {one.name: one.get_help_record(ctx) for one in self.get_params(ctx)}
        listed = {heading: names.split() for heading, names in HEADINGS.items()}
        arguments = [name for name in records if all(name not in x for x in listed.values())]
        for heading, names in ({"Arguments": arguments} | listed).items():
            if rows := [records[name] for name in names if name in records]:
                with formatter.section(heading):
                    formatter.write_dl(rows, col_max=28)
