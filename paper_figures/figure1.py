"""The paper's Figure 1, accuracy against neutrality, and the figures and table that explain it."""

import pandas as pd
from matplotlib.figure import Figure

from neutralcvx.plots import method_styles, plot_curves, plot_tradeoff, print_style, shared_legend
from paper_figures import DATA_NAMES, Folders, paper_figure

OUTPUTS = ["figure1", "figure1_imputed", "figure1_eta", "classification"]
SYMBOLS = {"eta": "η", "strength": "λ"}
SCORES = {
    "accuracy": ("Accuracy", ".3f"),
    "npi": ("NPI", ".4f"),
    "eta_hat": ("η̂", ".3f"),
    "npi_imputed": ("NPI, imputed", ".4f"),
    "eta_hat_imputed": ("η̂, imputed", ".3f"),
    "eta_proba": ("η of probabilities", ".3f"),
}


@print_style()
def draw(folders: Folders) -> None:
    """Write figure1, figure1_imputed, figure1_eta and classification."""
    table = folders.read("classification")
    styles = method_styles(table["method"])
    for name, style in styles.items():
        if name.endswith("(Shor)"):
            # These lie on SCP's curves, which should show through.
            style |= {"linestyle": "none", "fillstyle": "none", "markersize": 6}
        elif name in ("LR", "Lipschitz"):
            # These often share a spot with LRns.
            style |= {"fillstyle": "none", "markersize": 9}
    folders.save(tradeoffs(table, ["npi", "eta_hat"], styles), "figure1")
    hidden = table[table["case"] == 2]
    folders.save(tradeoffs(hidden, ["npi_imputed", "eta_hat_imputed"], styles), "figure1_imputed")
    folders.save(along_eta(table[table["parameter"] == "eta"], styles), "figure1_eta")
    folders.save_table(strongest_settings(table), "classification", n_labels=4)


def tradeoffs(table: pd.DataFrame, measures: list[str], styles: dict) -> Figure:
    """A row of panels for each data set and case, and a column for each measure."""
    panels = table.groupby(["data", "case"])
    figure, axes = paper_figure(
        len(panels), 2, height=0.6 + 2 * len(panels), sharey="row", squeeze=False
    )
    for ((data, case), rows), pair in zip(panels, axes, strict=True):
        for measure, ax in zip(measures, pair, strict=True):
            plot_tradeoff(rows, x=measure, styles=styles, ax=ax)
            ax.set_title(f"{DATA_NAMES[data]}, Case {case}")
        # NPI grows as the square of the dependence, and this axis spreads its small values out.
        pair[0].set_xscale("function", functions=(lambda x: abs(x) ** 0.5, lambda x: x**2))
        pair[0].set(xlim=(0, None), xlabel=f"{pair[0].get_xlabel()} (square-root scale)")
        ticks = [0, 0.002, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3]
        ticks = [tick for tick in ticks if tick <= pair[0].get_xlim()[1]]
        pair[0].set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        pair[1].set(xlim=(0, None), ylabel="")
    shared_legend(figure, 6)
    return figure


def along_eta(table: pd.DataFrame, styles: dict) -> Figure:
    """Our method against η, where a poor local optimum would show as a dip."""
    panels = table.assign(eta=table["value"]).groupby(["data", "case"])
    figure, axes = paper_figure(3, len(panels), height=5.6, sharex=True, squeeze=False)
    for ((data, case), rows), column in zip(panels, axes.T, strict=True):
        for score, ax in zip(["accuracy", "eta_proba", "eta_hat"], column, strict=True):
            plot_curves(rows, x="eta", y=score, styles=styles, ax=ax)
            ax.set(ylabel=ax.get_ylabel() if ax in axes[:, 0] else "")
            ax.set(xlabel="η" if ax is column[-1] else "")
        column[0].set_title(f"{DATA_NAMES[data]}, Case {case}")
    shared_legend(figure)
    return figure


def strongest_settings(table: pd.DataFrame) -> pd.DataFrame:
    """Each method at its most neutral setting: mean ± standard deviation over folds."""
    lines = []
    for (data, case, method), rows in table.groupby(["data", "case", "method"], sort=False):
        parameter, repaired = rows["parameter"].iloc[0], rows["repaired"].dropna()
        line = {"Data": DATA_NAMES[data], "Case": case, "Method": method, "Setting": ""}
        if pd.notna(parameter):
            value = rows["value"].max() if parameter == "strength" else rows["value"].min()
            rows = rows[rows["value"] == value]
            line["Setting"] = f"{SYMBOLS.get(parameter, parameter)} = {value:g}"
        folds, pooled = rows[rows["fold"] != "pooled"], rows[rows["fold"] == "pooled"].iloc[0]
        for column, (name, spec) in SCORES.items():
            line[name] = f"{folds[column].mean():{spec}} ± {folds[column].std():{spec}}"
        line["η̂, pooled"] = f"{pooled['eta_hat']:.3f}"
        line["Repaired, any η"] = (
            f"{repaired.sum():.0f} of {len(repaired)}" if len(repaired) else ""
        )
        lines.append(line)
    return pd.DataFrame(lines).sort_values(["Data", "Case"], kind="stable")
