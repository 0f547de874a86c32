"""The benchmark's medians, and time against the number of rows."""

from neutralcvx.plots import method_styles, print_style, shared_legend, styled
from paper_figures import Folders, paper_figure

OUTPUTS = ["benchmark", "scaling"]
NAMES = {
    "default": "neutral fit, the default",
    "paper": "neutral fit, the paper's problem",
    "lbfgs": "scikit-learn lbfgs, unconstrained",
    "newton-cholesky": "scikit-learn newton-cholesky, unconstrained",
}
FAMILIES = {
    "dense": "100 correlated columns",
    "independent": "100 independent columns",
    "regression": "Regression, 20 columns",
}


@print_style()
def draw(folders: Folders) -> None:
    """Write the table `benchmark` and the figure `scaling`."""
    timings = folders.read("benchmark")
    how = {"seconds": "median", "extra_mb": "first", "status": "first"}
    medians = timings.groupby(["workload", "method"], sort=False).agg(how).reset_index()
    medians = medians.round({"extra_mb": 1, "seconds": 3}).rename(columns={"extra_mb": "extra MB"})
    folders.save_table(medians, "benchmark", n_labels=2)

    family = timings["workload"].str.extract(r"(.+)-\d+$", expand=False)
    styles = method_styles(NAMES)
    figure, axes = paper_figure(1, len(FAMILIES), height=2.6, sharex=True, sharey=True)
    for (name, title), ax in zip(FAMILIES.items(), map(styled, axes.ravel()), strict=True):
        for method, rows in timings[family == name].groupby("method"):
            seconds = rows.groupby("n_rows")["seconds"].median()
            # Times often coincide, so the others' marks are drawn around the default's.
            around = {} if method == "default" else {"fillstyle": "none", "markersize": 7}
            ax.plot(seconds, label=NAMES[method], **styles[method] | around)
        ax.set(xlabel="rows", ylabel="median seconds", title=title)
        ax.label_outer()
    ax.set(xscale="log", yscale="log")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    sizes = timings.loc[family.isin(FAMILIES), "n_rows"].unique()
    ax.set_xticks(sorted(sizes))
    shared_legend(figure, 2)
    folders.save(figure, "scaling")
