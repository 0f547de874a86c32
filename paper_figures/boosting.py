"""Neutral boosted trees beside their rivals: accuracy against η̂, the overfit of a bound, time."""

import numpy as np
import pandas as pd

from neutralcvx.plots import method_styles, plot_tradeoff, print_style, shared_legend
from paper_figures import DATA_NAMES, Folders, paper_figure
from paper_figures.decisions import draw_times

OUTPUTS = ["boosting", "boosting_lead", "boosting_overfit"]
NAMES = DATA_NAMES | {"bank": "Bank"}
OURS, PLAIN = "boosted", "plain LightGBM"
ROWS = {
    "decisions": r"held-out $\hat\eta$ of decisions",
    "probabilities": "held-out η of probabilities",
    "opportunity": r"held-out $\hat\eta$ among true positives",
}


@print_style()
def draw(folders: Folders) -> None:
    """Write the figure boosting, and the tables boosting_lead and boosting_overfit."""
    table, times = folders.read("boosting"), folders.read("boosting_times")
    table = table[table["fold"] == "pooled"].drop(columns="fold")
    order = [name for name in NAMES if name in set(table["data"])]
    kinds, styles = table["bounded"].unique(), method_styles(table["method"])
    figure, axes = paper_figure(len(kinds) + 1, 3, height=2.4 + 2.1 * len(kinds), squeeze=False)
    for ax in axes[:, len(order) :].flat:
        ax.remove()
    for data, (*column, last) in zip(order, axes.T, strict=False):
        for bounded, ax in zip(kinds, column, strict=True):
            rows = table[(table["data"] == data) & (table["bounded"] == bounded)]
            if bounded == "opportunity":  # a run that has diverged would squeeze all the others
                rows = rows[rows["accuracy"] > rows["accuracy"].max() - 0.01]
            plot_tradeoff(rows, styles=styles, ax=ax).set(xlabel=ROWS[bounded], xlim=(0, None))
            ax.set_ylabel("held-out accuracy" if data == order[0] else "")
        column[0].set_title(NAMES[data])
        draw_times(*timed(times[times["data"] == data], styles), last)
    shared_legend(figure, n_columns=4)
    folders.save(figure, "boosting")
    folders.save_table(leads(table), "boosting_lead", n_labels=2)
    folders.save_table(overfit(table), "boosting_overfit", n_labels=2)


def timed(times: pd.DataFrame, styles: dict) -> tuple[pd.DataFrame, dict]:
    """One time for each method, and for ours one for probabilities too, with their styles."""
    is_first = times["bounded"] == times.groupby("method")["bounded"].transform("first")
    also = times[(times["bounded"] == "probabilities") & (times["method"] == OURS)]
    name = f"{OURS}, probabilities"
    shown = times[is_first & ~times["method"].str.contains("not cross-fitted|step size")]
    return pd.concat([also.assign(method=name), shown]), styles | {name: styles[OURS]}


def leads(table: pd.DataFrame) -> pd.DataFrame:
    """Our lead in points of accuracy at each rival's η̂, along our curve and never beyond it."""
    lines = []
    for (data, bounded), rows in table.groupby(["data", "bounded"], sort=False):
        ours = rows[rows["method"] == OURS].sort_values("eta_hat")
        rivals = rows[~rows["method"].str.startswith((OURS, PLAIN))]
        for method, rival in rivals.groupby("method", sort=False):
            along = np.interp(rival["eta_hat"], ours["eta_hat"], ours["accuracy"], np.nan, np.nan)
            lead = (100 * (along - rival["accuracy"])).dropna()
            lines.append(
                {
                    "Data": NAMES[data],
                    "Rival": method if bounded == "decisions" else f"{method}, {bounded}",
                    "Least lead": f"{lead.min():+z.1f}" if len(lead) else "",
                    "Most": f"{lead.max():+z.1f}" if len(lead) else "",
                    "Points in our range": f"{len(lead)} of {len(rival)}",
                    "Its least η̂": f"{rival['eta_hat'].min():.3f}",
                    "Ours": f"{ours['eta_hat'].min():.3f}",
                }
            )
    return pd.DataFrame(lines)


def overfit(table: pd.DataFrame) -> pd.DataFrame:
    """η of probabilities on the training rows and on held-out ones, at each η asked."""
    rows = table[table["bounded"] == "probabilities"]
    pairs = rows[["training_eta_hat", "eta_hat"]].map("{:.3f}".format).agg(" / ".join, axis=1)
    cells = rows.assign(Data=rows["data"].map(NAMES), η=rows["value"], cell=pairs)
    return cells.pivot(index=["Data", "η"], columns="method", values="cell").reset_index()
