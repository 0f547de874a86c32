"""The options that commands share. A group's fields are the keywords of one library call."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from neutralcvx.cli._help import Topic


def given(*groups: Any) -> dict[str, Any]:
    """The options of some groups that have a value, so that the library supplies the defaults."""
    pairs = (pair for group in groups for pair in vars(group).items())
    return {name: value for name, value in pairs if value is not None}


def option(topic: Topic, metavar: str, text: str, *names: str) -> Any:
    """An option that takes a value."""
    return Option(*names, metavar=metavar, help=text, show_default=False, rich_help_panel=topic)


def numbers(flag: str, text: str | None) -> list[float] | None:
    """The numbers in an option's value, which commas separate."""
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{flag} must be numbers such as 0.8,0.9; got {text!r}.") from None


File = Annotated[
    Path, Argument(metavar="FILE", help="A CSV (also .gz), Parquet or xlsx file; - for stdin.")
]
Eta = Annotated[
    float | None,
    option(
        Topic.START,
        "E",
        "No group gets an outcome over 1 + E times as often as everybody; 0.05, or 1 for a "
        "regression against a continuous viewpoint.",
    ),
]
Report = Annotated[
    Path | None, option(Topic.START, "FILE.html", "Also write a self-contained report.")
]
Cuts = Annotated[
    Any,
    Option(
        parser=partial(numbers, "--cuts"),
        metavar="LOW,HIGH",
        help="Select by the scores at any quantile in this range; 0.1,0.9 for a regression.",
        show_default=False,
        rich_help_panel=Topic.SELECTION,
    ),
]
PoolBelow = Annotated[
    int | None,
    Option(
        min=1,
        metavar="N",
        help="Count groups of under N people as one.",
        rich_help_panel=Topic.GROUPS,
    ),
]
Weight = Annotated[str | None, option(Topic.COLUMNS, "COL", "The weight of each row.")]


@dataclass
class Viewpoint:
    """Who the predictions should be neutral to, and which rows count."""

    sensitive: Annotated[
        list[str] | None,
        option(
            Topic.START,
            "COL[,COL]",
            "Groups. Commas mean intersections; repeat it for separate bounds. Beside "
            "--sensitive-proba, the true groups of some of the rows.",
        ),
    ] = None
    sensitive_proba: Annotated[
        list[str] | None,
        option(
            Topic.START,
            "[LABEL=]COL,...",
            "Group probabilities, one column for each group, as in White=p_w,Black=p_b.",
        ),
    ] = None
    label_proba: Annotated[
        str | None,
        option(
            Topic.GROUPS, "COL", "Each row's chance of a true group; by default estimated by group."
        ),
    ] = None
    sensitive_continuous: Annotated[
        list[str] | None, option(Topic.GROUPS, "COL", "A continuous viewpoint, such as age.")
    ] = None
    pool_below: PoolBelow = None
    control_features: Annotated[
        list[str] | None,
        option(Topic.GROUPS, "COL,...", "Compare groups only within each value of these."),
    ] = None
    weight: Weight = None
    positive: Annotated[
        str | None,
        option(
            Topic.START,
            "LABEL",
            "The class that means selected. Without it there is no impact ratio.",
            "--positive",
            "--pos-label",
        ),
    ] = None
    categorical: Annotated[
        list[str] | None,
        option(Topic.COLUMNS, "COL,...", "Columns to read as categories, whatever they hold."),
    ] = None
    drop_incomplete: Annotated[
        bool,
        Option(
            "--drop-incomplete",
            help="Leave out rows with no outcome, viewpoint or weight.",
            rich_help_panel=Topic.COLUMNS,
        ),
    ] = False


@dataclass
class InputColumns:
    """Which columns are inputs, and what kind of target there is."""

    task: Annotated[
        str | None,
        option(
            Topic.COLUMNS, "TASK", "classification or regression; by default as the target looks."
        ),
    ] = None
    inputs: Annotated[
        list[str] | None, option(Topic.COLUMNS, "COL,...", "Use only these as inputs.")
    ] = None
    ignore: Annotated[
        list[str] | None, option(Topic.COLUMNS, "COL,...", "Leave these columns out.")
    ] = None
    numeric: Annotated[
        list[str] | None, option(Topic.COLUMNS, "COL,...", "Columns to read as numbers.")
    ] = None
    sensitive_as_input: Annotated[
        bool,
        Option(
            "--sensitive-as-input",
            help="Let the model see the viewpoint's columns.",
            rich_help_panel=Topic.COLUMNS,
        ),
    ] = False


ViewpointNoise = Annotated[
    list[float] | None,
    option(Topic.GROUPS, "SD", "The width of the Gaussian around a continuous viewpoint."),
]
TargetNoise = Annotated[
    float | None,
    option(Topic.MODEL, "SD", "The width of the Gaussian around a regression's predictions."),
]


@dataclass
class Parameters:
    """The estimator's parameters."""

    constrain: Annotated[
        str | None,
        option(
            Topic.SELECTION, "WHAT", "Bound both (the default), or only probabilities or decisions."
        ),
    ] = None
    cuts: Cuts = None
    threshold: Annotated[
        float | None,
        option(Topic.SELECTION, "P", "Predict --positive above this probability; 0.5."),
    ] = None
    min_ratio: Annotated[
        float | None, option(Topic.GROUPS, "R", "A floor on every ratio, such as 0.8.")
    ] = None
    viewpoint_model: Annotated[
        str | None,
        option(Topic.GROUPS, "MODEL", "Learn the viewpoint from the inputs: linear or boosting."),
    ] = None
    viewpoint_noise: ViewpointNoise = None
    target_noise: TargetNoise = None
    C: Annotated[
        float | None,
        option(Topic.MODEL, "C", "A classifier's inverse penalty; 1, or inf for none.", "--C"),
    ] = None
    alpha: Annotated[float | None, option(Topic.MODEL, "A", "A regression's ridge penalty; 0.")] = (
        None
    )
    max_levels: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Categories to keep in each column; 100.",
            rich_help_panel=Topic.COLUMNS,
        ),
    ] = None


ProxyEstimator = Annotated[
    str | None,
    option(
        Topic.GROUPS,
        "NAME",
        "For group probabilities alone: both (the default), weighted or regression.",
    ),
]
ConditionalOn = Annotated[
    str | None,
    option(
        Topic.GROUPS, "WHAT", "Compare groups within each true class (target), or one (positive)."
    ),
]


@dataclass
class Bounds:
    """The estimator's further bounds, and whom they are to reach."""

    selection_rate: Annotated[
        float | None,
        option(Topic.SELECTION, "S", "The budget: the share of all rows to select, such as 0.3."),
    ] = None
    difference: Annotated[
        float | None,
        option(
            Topic.GROUPS,
            "D",
            "The most that two groups' rates may differ. There is then no default --eta.",
        ),
    ] = None
    confidence: Annotated[
        float | None,
        option(Topic.GROUPS, "P", "Keep the bounds on unseen rows with this chance, such as 0.95."),
    ] = None
    proxy_estimator: ProxyEstimator = None
    conditional_on: ConditionalOn = None


@dataclass
class Trees:
    """The kind of model, and the parameters of boosting."""

    model: Annotated[
        str | None,
        option(Topic.MODEL, "KIND", "linear (the default), or boosting, which needs LightGBM."),
    ] = None
    n_estimators: Annotated[
        int | None,
        Option(
            min=1, metavar="N", help="The rounds of boosting; 100.", rich_help_panel=Topic.MODEL
        ),
    ] = None
    num_leaves: Annotated[
        int | None,
        Option(
            min=2,
            max=64,
            metavar="N",
            help="The most leaves of a tree; 31.",
            rich_help_panel=Topic.MODEL,
        ),
    ] = None
    learning_rate: Annotated[float | None, option(Topic.MODEL, "R", "Of boosting; 0.1.")] = None
    monotone_constraints: Annotated[
        list[str] | None,
        option(
            Topic.MODEL,
            "COL=±1,...",
            "Inputs that may only raise (1) or lower (-1) the trees' score.",
        ),
    ] = None
    cross_fit: Annotated[
        bool | None,
        Option(
            help="Hold trees to the bounds on rows that they have not seen; on by default.",
            show_default=False,
            rich_help_panel=Topic.MODEL,
        ),
    ] = None


@dataclass
class Search:
    """The solver, and the folds behind the held-out figures."""

    solver: Annotated[
        str | None,
        option(Topic.MODEL, "NAME", "scp (the default), shor, slsqp, ipopt or trust-constr."),
    ] = None
    precondition: Annotated[
        bool,
        Option(
            "--precondition", help="Give --solver slsqp a Hessian.", rich_help_panel=Topic.MODEL
        ),
    ] = False
    folds: Annotated[
        int | None, option(Topic.UNSEEN, "K", "Folds for held-out figures; 5, or 0 for none.")
    ] = None
    seed: Annotated[
        int | None,
        Option(
            "--seed",
            "--random-state",
            min=0,
            metavar="N",
            help="For folds, boosting and --confidence; 0.",
            rich_help_panel=Topic.MODEL,
        ),
    ] = None


@dataclass
class Beside:
    """The model in use, and a file of unseen rows."""

    baseline: Annotated[
        str | None,
        option(
            Topic.UNSEEN, "COL", "The scores or decisions of the model in use, to compare with."
        ),
    ] = None
    baseline_threshold: Annotated[
        float | None,
        option(Topic.UNSEEN, "SCORE", "Its cut-off; by default where it meets --selection-rate."),
    ] = None
    holdout: Annotated[
        Path | None,
        option(Topic.UNSEEN, "FILE", "Unseen rows with the same columns, in the place of folds."),
    ] = None


@dataclass
class Reading:
    """How the file is written."""

    missing: Annotated[
        list[str] | None,
        option(Topic.FILE, "VALUE", "A value that stands for an empty cell. Repeatable."),
    ] = None
    encoding: Annotated[
        str | None, option(Topic.FILE, "NAME", "Such as cp1252; by default UTF-8.")
    ] = None
    separator: Annotated[
        str | None, option(Topic.FILE, "CHAR", "Between fields; by default one of , ; tab |")
    ] = None
    decimal: Annotated[
        str | None,
        option(Topic.FILE, "MARK", "The decimal mark, . or , where 1,234 reads both ways."),
    ] = None
    skip_rows: Annotated[
        int | None,
        Option(
            min=0,
            metavar="N",
            help="The number of rows above the header.",
            rich_help_panel=Topic.FILE,
        ),
    ] = None
    sheet: Annotated[
        str | None, option(Topic.FILE, "NAME", "The worksheet; by default the first.")
    ] = None
    no_header: Annotated[
        bool,
        Option(
            "--no-header",
            help="The file starts with data; columns are 1, 2, ...",
            rich_help_panel=Topic.FILE,
        ),
    ] = False


@dataclass
class Output:
    """How results and progress are shown."""

    json: Annotated[
        bool, Option("--json", help="Print the results as JSON.", rich_help_panel=Topic.OUTPUT)
    ] = False
    quiet: Annotated[
        bool,
        Option(
            "--quiet", "-q", help="Show warnings, but no progress.", rich_help_panel=Topic.OUTPUT
        ),
    ] = False
