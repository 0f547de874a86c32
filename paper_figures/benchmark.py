"""The benchmark's medians, and time against the number of rows."""

from neutralcvx.plots import method_styles, new_figure, shared_legend
from neutralcvx.plots._style import styled
from paper_figures import Folders

NAMES = {
    "SCP": "neutral classifier, 100 columns",
    "lbfgs": "scikit-learn lbfgs, unconstrained",
    "newton-cholesky": "scikit-learn newton-cholesky, unconstrained",
    "regression": "neutral regression, 20 columns",
}


def draw(folders: Folders) -> None:
    """Write the table `benchmark` and the figure `scaling`."""
    timings = folders.read("benchmark")
    keys = ["workload", "method", "extra_mb"]
    medians = timings.pivot_table("seconds", keys, "threads", "median", sort=False).reset_index()
    headers = {"extra_mb": "extra MB", "one": "seconds, one thread", "default": "seconds, default"}
    medians = medians.round({"extra_mb": 1, "one": 3, "default": 3}).rename(columns=headers)
    folders.save_table(medians, "benchmark", n_labels=2)

    scaling = timings[timings["workload"].str.match("dense|regression")]
    method = scaling["method"].where(scaling["workload"].str.match("dense"), "regression")
    styles = method_styles(NAMES)
    figure, axes = new_figure(1, 2, panel=(4.2, 3.7), sharey=True)
    titles = {"one": "One thread", "default": "Default threads"}
    for ax, (threads, title) in zip(map(styled, axes), titles.items(), strict=True):
        for name, rows in scaling[scaling["threads"] == threads].groupby(method):
            ax.loglog(rows.groupby("n_rows")["seconds"].median(), label=NAMES[name], **styles[name])
        ax.set(title=title, xlabel="rows")
    axes[0].set_ylabel("seconds for the whole fit (median)")
    axes[0].yaxis.set_major_formatter("{x:g}")
    shared_legend(figure, 2)
    folders.save(figure, "scaling")
