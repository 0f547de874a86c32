"""The benchmark's medians, and time against the number of rows."""

from neutralcvx.plots import method_styles, print_style, shared_legend, styled
from paper_figures import Folders, paper_figure

OUTPUTS = ["benchmark", "scaling"]
NAMES = {
    "SCP": "neutral fit",
    "with cuts": "neutral fit, with every cut",
    "lbfgs": "scikit-learn lbfgs, unconstrained",
    "newton-cholesky": "scikit-learn newton-cholesky, unconstrained",
}
FAMILIES = {
    "dense": "100 correlated columns",
    "independent": "100 independent columns",
    "regression": "Regression, 20 columns",
}
THREADS = {"one": "one thread", "default": "default threads"}


@print_style()
def draw(folders: Folders) -> None:
    """Write the table `benchmark` and the figure `scaling`."""
    timings = folders.read("benchmark")
    keys = ["workload", "method", "extra_mb"]
    medians = timings.pivot_table("seconds", keys, "threads", "median", sort=False).reset_index()
    headers = {"extra_mb": "extra MB", "one": "seconds, one thread", "default": "seconds, default"}
    medians = medians.round({"extra_mb": 1, "one": 3, "default": 3}).rename(columns=headers)
    folders.save_table(medians, "benchmark", n_labels=2)

    family = timings["workload"].str.extract(r"(.+)-\d+$", expand=False)
    styles = method_styles(NAMES)
    figure, axes = paper_figure(2, len(FAMILIES), height=4.2, sharex=True, sharey=True)
    for (name, title), column in zip(FAMILIES.items(), axes.T, strict=True):
        for (threads, words), ax in zip(THREADS.items(), map(styled, column), strict=True):
            shown = timings[(family == name) & (timings["threads"] == threads)]
            for method, rows in shown.groupby("method"):
                seconds = rows.groupby("n_rows")["seconds"].median()
                # Times often coincide, so the rivals' marks are drawn around ours.
                around = {} if method == "SCP" else {"fillstyle": "none", "markersize": 7}
                ax.plot(seconds, label=NAMES[method], **styles[method] | around)
            ax.set(xlabel="rows", ylabel=f"median seconds,\n{words}")
            ax.label_outer()
        column[0].set_title(title)
    ax.set(xscale="log", yscale="log")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    sizes = timings.loc[family.isin(FAMILIES), "n_rows"].unique()
    ax.set_xticks(sorted(sizes))
    shared_legend(figure, 2)
    folders.save(figure, "scaling")
