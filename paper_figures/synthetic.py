"""Neutrality on unseen rows, as the sample grows and as the viewpoint model gets worse."""

import pandas as pd

from neutralcvx.plots import method_styles, plot_curves, print_style, shared_legend
from paper_figures import Folders, paper_figure

SWEEPS = {
    "n_rows": "training rows",
    "labels": "labelled rows for g",
    "hidden_inputs": "inputs hidden from g",
    "sharpness": "factor on g's log odds",
}
SCORES = {
    "eta_proba": ("η of probabilities", ".3f"),
    "eta_hat": ("η̂ of decisions", ".3f"),
    "accuracy": ("Accuracy", ".3f"),
}


@print_style()
def draw(folders: Folders) -> None:
    """Write the figure and the table synthetic."""
    growing = folders.read("synthetic_rows").rename(columns={"n_rows": "level"})
    table = pd.concat([growing.assign(fault="n_rows"), folders.read("synthetic_faults")])
    constrained = table[table["method"] != "unconstrained"]
    styles = method_styles(constrained["method"])
    figure, axes = paper_figure(3, len(SWEEPS), height=5, sharex="col", sharey="row")
    for (sweep, label), column in zip(SWEEPS.items(), axes.T, strict=True):
        rows = constrained[constrained["fault"] == sweep]
        column[0].axhline(rows["eta"].iloc[0], color="black", linewidth=0.8, label="the bound, η")
        for (score, (name, _)), ax in zip(SCORES.items(), column, strict=True):
            plot_curves(rows, x="level", y=score, styles=styles, ax=ax)
            ax.set(xlabel=label, ylabel=name.replace("η̂", r"$\hat\eta$"))
            ax.label_outer()
        levels = rows["level"].unique()
        ax.set_xscale("linear" if sweep == "hidden_inputs" else "log")
        ax.set_xticks(levels, [f"{x / 1000:g}k" if x >= 1000 else f"{x:g}" for x in levels])
        ax.set_xticks([], minor=True)
        ax.xaxis.set_inverted(sweep == "labels")
    figure.suptitle("Unseen rows, against the true viewpoint", x=0.01, ha="left")
    shared_legend(figure, 5)
    folders.save(figure, "synthetic")

    lines = [
        {"Sweep": SWEEPS[sweep], "Level": f"{level:g}", "Viewpoint": method}
        | {
            name: f"{rows[score].mean():{spec}} ± {rows[score].std():{spec}}"
            for score, (name, spec) in SCORES.items()
        }
        for (sweep, level, method), rows in table.groupby(["fault", "level", "method"], sort=False)
    ]
    folders.save_table(pd.DataFrame(lines), "synthetic", n_labels=3)
