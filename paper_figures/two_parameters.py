"""The nonconvex feasible set, its linearisations, and both solvers' paths."""

import numpy as np

from neutralcvx.plots import method_styles, print_style, shared_legend, styled
from paper_figures import Folders, paper_figure

SHOWN = 3  # linearisations


@print_style()
def draw(folders: Folders) -> None:
    """Write `two_parameters`: the whole plane, with one panel for each of SCP's first steps."""
    grid, paths = folders.read("two_parameters_grid"), folders.read("two_parameters_paths")
    objective, achieved = (
        grid.pivot(index="intercept", columns="slope", values=name)
        for name in ("objective", "achieved_eta")
    )
    slopes, intercepts, eta = objective.columns, objective.index, grid["eta"].iloc[0]
    styles = method_styles(["SCP", "Shor"])
    figure, axes = paper_figure(1, SHOWN, height=2.8, sharex=True, sharey=True)
    for iteration, ax in enumerate(map(styled, axes)):
        ax.grid(visible=False)
        ax.contourf(slopes, intercepts, achieved, [-1, eta], colors=["0.85"])
        ax.fill([], [], color="0.85", label=f"neutral at η = {eta:g}")
        ax.contour(slopes, intercepts, objective, 14, colors="0.6", linewidths=0.5)
        ax.plot([], [], color="0.6", linewidth=0.5, label="objective")

        lines = paths[(paths["solver"] == "SCP") & (paths["iteration"] == iteration)]
        across, up = np.meshgrid(
            *(np.linspace(a.min(), a.max(), 300) for a in (slopes, intercepts))
        )
        linearised = [
            c.value + c.by_slope * (across - c.slope) + c.by_intercept * (up - c.intercept)
            for c in lines.itertuples()
        ]
        ax.contour(across, up, np.max(linearised, axis=0), [0], colors="k", linestyles=":")
        ax.plot([], [], "k:", label="edge of the linearised set")
        ax.plot(
            *lines.iloc[0][["slope", "intercept"]], "ko", ms=9, mfc="none", label="linearised here"
        )

        for solver in ("Shor", "SCP"):
            path = paths[paths["solver"] == solver].drop_duplicates("iteration")
            ax.plot(path["slope"], path["intercept"], label=solver, markersize=3, **styles[solver])
        ax.set(title=f"SCP's step {iteration + 1}", xlabel="slope of standardised hours")
    axes[0].set_ylabel("intercept")
    shared_legend(figure, 6)
    folders.save(figure, "two_parameters")
