"""The true groups' η and the accuracy, against the number of labels and the proxy's quality."""

import pandas as pd
from matplotlib.ticker import NullLocator

from neutralcvx.plots import method_styles, print_style, shared_legend, styled
from paper_figures import Folders, paper_figure

ETA = 0.1
USUAL = {"n_labels": 2000, "signal": 1.2}
ACROSS = {"n_labels": "labelled rows (signal 1.2)", "signal": "the proxy's signal (2,000 labels)"}
QUANTITIES = {
    "true_eta": ("true η, mean ± deviation", ETA),
    "accuracy": ("accuracy, mean ± deviation", None),
    "broken": ("share of bounds broken", None),
}


@print_style()
def draw(folders: Folders) -> None:
    """Write the figure and the table `true_groups`."""
    table = folders.read("true_groups")
    swept = table[(table["groups"] == "sex") & (table["sharpness"] == 1)]
    swept = swept[swept["method"].isin(swept["method"][swept["n_labels"] < USUAL["n_labels"]])]
    styles = method_styles(swept["method"])
    figure, axes = paper_figure(2, 3, height=4.5, sharey="col")
    for (across, label), other, line in zip(ACROSS.items(), reversed(USUAL), axes, strict=True):
        part = swept[swept[other] == USUAL[other]]
        step = (part[across].max() / part[across].min()) ** 0.012
        for (quantity, (name, target)), ax in zip(QUANTITIES.items(), line, strict=True):
            styled(ax).set(xscale="log", xlabel=label, ylabel=name)
            if target is not None:
                ax.axhline(target, color="0.3", linewidth=0.8, zorder=1)
            for number, (method, rows) in enumerate(part.groupby("method", sort=False)):
                shown = rows.sort_values(across)
                # Several methods coincide, so each stands a little to one side.
                x, y = shown[across] * step ** (number - 2.5), shown[quantity]
                ax.plot(x, y, label=method, markersize=3.6, **styles[method])
                if (spread := shown.get(f"{quantity}_sd")) is not None:
                    ax.vlines(x, y - spread, y + spread, styles[method]["color"], linewidth=0.7)
            ticks = sorted(part[across].unique())
            ax.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
            ax.xaxis.set_minor_locator(NullLocator())
    shared_legend(figure, n_columns=4)
    folders.save(figure, "true_groups")
    folders.save_table(formatted(table), "true_groups", n_labels=2)


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Every case with the usual signal and number of labels."""
    usual = table[(table["signal"] == USUAL["signal"]) & (table["n_labels"] == USUAL["n_labels"])]
    return pd.DataFrame(
        {
            "Groups": row.groups + ", overconfident proxy" * (row.sharpness > 1),
            "Fitted with": row.method,
            "True η": f"{row.true_eta:.3f} ± {row.true_eta_sd:.3f}",
            "Accuracy": f"{row.accuracy:.4f}",
            "Broken": f"{row.broken:.1%}",
            "Constant": f"{row.constant:.1%}",
        }
        for row in usual.itertuples()
    )
