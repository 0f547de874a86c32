"""Figures. Each function takes a tidy table and an `ax`, and fits nothing."""

from neutralcvx.plots._convergence import plot_convergence
from neutralcvx.plots._style import method_styles, new_figure, save_figure

__all__ = ["method_styles", "new_figure", "plot_convergence", "save_figure"]
