"""The surrogates beside SCP: above the proved lower bound, and on held-out rows."""

from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import stats

from neutralcvx.plots import method_styles, print_style, shared_legend, styled
from paper_figures import DATA_NAMES, Folders, paper_figure

OUTPUTS = ["surrogates", "surrogates_held_out"]
CASES = DATA_NAMES | {"opportunity": "Equal opportunity"}
KEYS = {"data": "Data", "constrain": "Bounded", "eta": "η", "method": "Method"}
PAIRED = ["loss", "accuracy", "training_accuracy", "eta_decisions"]
COLUMNS = {
    "eta_probabilities": "η of probabilities",
    "eta_decisions": "η of decisions",
    "loss": "Loss",
    "accuracy": "Accuracy",
    "correlation": "Correlation",
    "loss_lead": "Loss − SCP's",
    "accuracy_lead": "Accuracy − SCP's",
    "training_accuracy_lead": "Training accuracy − SCP's",
    "eta_decisions_lead": "η of decisions − SCP's",
}
MISSES = {"no_neutral_point": "missed η", "worse_than_constant": "worse than constant"}
# Each row of panels: what was bounded, and the x and y of a classifier and of a regression.
PANELS = [
    ("probabilities", ("eta_probabilities", "loss"), ("eta_probabilities", "loss")),
    ("probabilities", ("eta_probabilities", "accuracy"), ("correlation", "loss")),
    ("both", ("eta_decisions", "loss"), ("eta_decisions", "loss")),
    ("both", ("eta_decisions", "accuracy"), ("correlation", "loss")),
]


@print_style()
def draw(folders: Folders) -> None:
    """Write a figure and a table under each name. The two show the same numbers."""
    training, held_out = above_the_bound(folders), over_splits(folders.read("surrogates_held_out"))
    styles = method_styles([*held_out["method"], *training["method"]])
    folders.save(training_figure(training, styles), "surrogates")
    folders.save_table(training_table(training), "surrogates", n_labels=2)
    folders.save(held_out_figure(held_out, styles), "surrogates_held_out")
    folders.save_table(held_out_table(held_out), "surrogates_held_out", n_labels=len(KEYS))


def above_the_bound(folders):
    """The runs on the training rows, with the per cent by which each lies above the lower bound."""
    runs = folders.read("surrogates_training")
    with suppress(FileNotFoundError):
        runs = pd.concat([runs, folders.read("surrogates_ccp")])
    bounds = folders.read("surrogates_bound")[["data", "eta", "checked_bound", "is_global"]]
    runs = runs.merge(bounds, on=["data", "eta"], validate="many_to_one")
    percent = 100 * (runs["objective"] / runs["checked_bound"] - 1)
    return runs.assign(percent=percent.where(runs["status"] == "converged"))


def training_figure(runs, styles):
    """A panel for each case, and a marker for each run that met its η. Nothing joins them."""
    n_cases = runs["data"].nunique()
    shape = (2, 2) if n_cases > 3 else (1, n_cases)
    figure, axes = paper_figure(*shape, height=0.7 + 2 * shape[0], squeeze=False, sharey=True)
    for ax, (data, table) in zip(map(styled, axes.flat), runs.groupby("data"), strict=True):
        etas, methods = np.unique(table["eta"]), table.groupby("method", sort=False)
        closed = table.groupby("eta")["is_global"].all()
        for shift, (method, rows) in zip(
            np.linspace(-0.3, 0.3, len(methods)), methods, strict=True
        ):
            look = styles[method] | {"linestyle": "none", "markersize": 4.5}
            ax.plot(
                np.searchsorted(etas, rows["eta"]) + shift, rows["percent"], label=method, **look
            )
        ax.set_xticks(
            range(len(etas)), [f"η = {eta:g}" + "\n(gap open)" * (not closed[eta]) for eta in etas]
        )
        ax.set_yscale("symlog", linthresh=0.1, linscale=0.5)
        ax.set(title=CASES[data], xlim=(-0.5, len(etas) - 0.5))
        ax.set_ylim(-0.03, max(2 * runs["percent"].max(), 1))
        ax.yaxis.set_major_formatter("{x:g}%")
    for ax in axes[:, 0]:
        ax.set_ylabel("objective above the lower bound")
    shared_legend(figure)
    return figure


def training_table(runs):
    """A row for each case and method, and a column for each η, from the tightest."""
    lines = []
    for (data, method), rows in runs.groupby(["data", "method"], sort=False):
        etas = np.unique(runs.loc[runs["data"] == data, "eta"])
        names = ["Tight", "Middle", "Loose"] if len(etas) == 3 else ["Middle"]
        line = {"Case": f"{CASES[data]}, η = {' / '.join(f'{eta:g}' for eta in etas)}"}
        cells = {names[np.searchsorted(etas, row.eta)]: outcome(row) for row in rows.itertuples()}
        seconds = f"{rows['cpu_seconds'].median():.2f}".replace("nan", "")
        if method == "SCP":
            proofs = ["closed" if is_global else "open" for is_global in rows["is_global"]]
            lines.append(
                line | {"Method": "The proof's gap"} | dict(zip(cells, proofs, strict=True))
            )
        lines.append(line | {"Method": method} | cells | {"Seconds": seconds})
    return pd.DataFrame(lines).fillna("").sort_values("Case", kind="stable")


def outcome(run):
    """How far above the bound a run ended, or why it does not count."""
    if run.status == "no_neutral_point" and not np.isnan(run.level):
        return f"stops at {run.achieved_eta:.3f}"
    return f"{run.percent:.3f}%" if run.status == "converged" else run.status.replace("_", " ")


def leads(rows):
    """For the rows of one split, each one's difference from SCP at the same held-out η.

    That is the η of what was bounded, or the larger of the two. SCP's values are interpolated along
    its path, and are missing beyond its ends.
    """
    bounded = rows["constrain"].iloc[0].replace("both", "probabilities decisions").split()
    eta, fits = rows[[f"eta_{one}" for one in bounded]].max(axis=1), rows["status"] == "converged"
    path = eta[fits & (rows["method"] == "SCP")].sort_values()
    found = pd.DataFrame(np.nan, rows.index, PAIRED)
    for column in PAIRED if len(path) else ():
        found[column] = rows[column] - np.interp(
            eta, path, rows.loc[path.index, column], np.nan, np.nan
        )
    return found[fits & (rows["method"] != "SCP")].add_suffix("_lead")


def over_splits(rows):
    """Means, the half-widths of their 95% t intervals, and what went wrong in how many splits."""
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, *PAIRED, "correlation"])))
    rows = rows.join(
        pd.concat(leads(own) for _, own in rows.groupby(["data", "constrain", "split"]))
    )
    cases = rows[rows["is_shown"]].groupby(list(KEYS), sort=False)
    values = cases[list(COLUMNS)]
    margins = values.sem() * stats.t.ppf(0.975, values.count() - 1)
    table = values.mean().join(margins.add_suffix("_margin"))
    table = table.assign(
        failures=cases["status"].agg(failures), n_paired=cases["loss_lead"].count()
    )
    return table.reset_index().sort_values(["data", "constrain", "eta"], kind="stable")


def failures(statuses):
    """How many fits ended in each way but the right one."""
    counts = statuses[statuses != "converged"].replace(MISSES).value_counts()
    return ", ".join(f"{count} {status}" for status, count in counts.items())


def held_out_figure(table, styles):
    """A column for each data set. Hollow markers had failures, and constant models are left out."""
    size = {"height": 8.4, "squeeze": False}
    figure, axes = paper_figure(len(PANELS), table["data"].nunique(), **size)
    labelled = set(table.loc[table["failures"] == "", "method"])
    for column, (data, own) in zip(axes.T, table.groupby("data"), strict=True):
        for ax, (constrain, *kinds) in zip(map(styled, column), PANELS, strict=True):
            x, y = kinds[data == "housing"]
            shown = own[(own["constrain"] == constrain) & ~own["failures"].str.contains("constant")]
            for (method, met), rows in shown.groupby(["method", shown["failures"] == ""]):
                look = styles[method] | {"linestyle": "none", "markersize": 4, "elinewidth": 0.5}
                look |= {
                    "zorder": 3 if method == "SCP" else 2,
                    "fillstyle": "full" if met else "none",
                }
                errors = rows[f"{y}_margin"], rows[f"{x}_margin"]
                bars = ax.errorbar(
                    rows[x],
                    rows[y],
                    *errors,
                    label=method if met or method not in labelled else None,
                    **look,
                )
                bars.lines[0].set_gid(method)
            ax.set(xlabel=COLUMNS[x], ylabel=COLUMNS[y])
            ax.set_title(f"{CASES[data]},\n{constrain} bounded")
    shared_legend(figure)
    return figure


def held_out_table(summary):
    """The means with their margins, which have two digits."""
    table = summary[list(KEYS)].replace({"data": CASES}).rename(columns=KEYS)
    table["η"], table["Failed splits"] = summary["eta"].map("{:g}".format), summary["failures"]
    for column, name in COLUMNS.items():
        table[name] = [
            plus_minus(*pair) for pair in summary[[column, f"{column}_margin"]].to_numpy()
        ]
    return table.assign(**{"Splits compared": summary["n_paired"].astype(str).replace("0", "")})


def plus_minus(mean, margin):
    """A cell, which is empty unless two splits or more have a value."""
    if np.isnan(margin):
        return ""
    decimals = int(np.clip(1 - np.floor(np.log10(margin + 1e-12)), 1, 4))
    return f"{mean:.{decimals}f} ± {margin:.{decimals}f}"
