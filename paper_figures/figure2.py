"""The paper's Figure 2, Housing's predictions as η grows, under each convention for the noise."""

import numpy as np
import pandas as pd

from neutralcvx.plots import plot_predictions, print_style
from paper_figures import Folders, paper_figure

OUTPUTS = ["figure2_residual", "figure2_unit", "housing"]
NOISES = {"residual": "each model's residual", "unit": "β = 1 for both"}
SCORES = {
    "rmse": ("RMSE", ".3f"),
    "achieved_eta": ("Achieved η", ".3f"),
    "prediction_std": ("SD of predictions", ".2f"),
    "correlation": ("Correlation with predicted LSTAT", ".2f"),
}


@print_style()
def draw(folders: Folders) -> None:
    """Write figure2_residual, figure2_unit and housing."""
    fits = folders.read("housing").sort_values(["noise", "eta", "solver"])
    drawn = fits[fits["solver"] == "SCP"].set_index(["noise", "eta"])
    for noise, points in folders.read("housing_points").groupby("noise"):
        columns = points.groupby("eta")
        figure, axes = paper_figure(2, len(columns), height=4, sharex=True, sharey="row")
        for (eta, rows), (top, bottom) in zip(columns, axes.T, strict=True):
            fit = drawn.loc[noise, eta]
            plot_predictions(rows, diagonal=True, ax=top)
            plot_predictions(rows, y="viewpoint_prediction", ax=bottom)
            top.set_title(f"{setting(eta)}\nRMSE {fit['rmse']:.2f}")
            bottom.set_title(
                f"achieved η {fit['achieved_eta']:.1f}\nr = {fit['correlation']:.2f}".replace(
                    "-", "−"
                ),
            )
            top.set(ylabel="MEDV, $y$")
            bottom.set(xlabel=r"predicted MEDV, $\hat y$", ylabel=r"predicted LSTAT, $\hat v$")
            top.label_outer()
            bottom.label_outer()
        figure.suptitle(f"Housing. Noise: {NOISES[noise]}", x=0.01, ha="left")
        folders.save(figure, f"figure2_{noise}")

    cells = {
        "Noise": fits["noise"].map(NOISES),
        "Bound": fits["eta"].map(setting),
        "Solver": fits["solver"],
        "Status": fits["status"] + np.where(fits["repaired"], ", repaired", ""),
    }
    cells |= {name: fits[key].map(f"{{:{spec}}}".format) for key, (name, spec) in SCORES.items()}
    folders.save_table(pd.DataFrame(cells), "housing", n_labels=3)


def setting(eta: float) -> str:
    """A panel's bound, in words."""
    return "unconstrained" if np.isinf(eta) else f"η = {eta:g}"
