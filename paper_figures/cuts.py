"""Linear regressions: held-out R² against held-out η̂ at the worst cut."""

from neutralcvx.plots import method_styles, print_style, shared_legend, styled
from paper_figures import Folders, paper_figure

TITLES = {"adult": "Adult's hours", "housing": "Housing", "diabetes": "Diabetes"}
HEADINGS = {
    "training_r2": "Training R²",
    "training_eta_hat": "Training η̂",
    "r2": "Held-out R²",
    "eta_hat": "Held-out η̂",
    "constant": "Constant",
}


@print_style()
def draw(folders: Folders) -> None:
    """Write the figure and the table `cuts`."""
    keys = ["data", "method", "value"]
    means = folders.read("cuts").groupby(keys, sort=False)[[*HEADINGS, "chance"]].mean()
    means = means.reset_index()
    styles = method_styles(means["method"])
    figure, axes = paper_figure(1, len(TITLES), height=2.9)
    for (data, title), ax in zip(TITLES.items(), map(styled, axes), strict=True):
        rows = means[means["data"] == data]
        # A constant model has no cuts, so a setting that gave one shows nothing.
        for method, curve in rows[rows["constant"] == 0].groupby("method", sort=False):
            style = styles[method] | ({"linestyle": "none"} if len(curve) == 1 else {})
            ax.plot(curve["eta_hat"], curve["r2"], label=method, markersize=3.6, **style)
        ax.axvspan(0, rows["chance"].iloc[0], color="0.88", linewidth=0, label="random scores")
        ax.set(title=title, xlim=(0, None), xlabel=r"held-out $\hat\eta$ at the worst cut")
    axes[0].set_ylabel("held-out R²")
    shared_legend(figure, n_columns=3)
    folders.save(figure, "cuts")

    table = means.assign(data=means["data"].map(TITLES), value=means["value"].map("{:g}".format))
    labels = {"data": "Data", "method": "Method", "value": "Setting"}
    table = table.drop(columns="chance").round(3).rename(columns=labels | HEADINGS)
    folders.save_table(table, "cuts", n_labels=3)
