"""Figures and LaTeX tables. Each function takes a tidy table, and fits nothing."""

from neutralcvx.plots._convergence import plot_convergence
from neutralcvx.plots._eta_choice import plot_eta_choice
from neutralcvx.plots._group_intervals import plot_group_intervals
from neutralcvx.plots._latex import latex_table
from neutralcvx.plots._methods import plot_curves, plot_tradeoff
from neutralcvx.plots._predictions import plot_predictions
from neutralcvx.plots._solver_times import plot_performance_profile, plot_solve_times
from neutralcvx.plots._style import (
    literal,
    method_styles,
    new_figure,
    print_style,
    save_figure,
    shared_legend,
)

__all__ = [
    "latex_table",
    "method_styles",
    "new_figure",
    "plot_convergence",
    "plot_curves",
    "plot_performance_profile",
    "plot_predictions",
    "plot_solve_times",
    "plot_tradeoff",
    "print_style",
    "save_figure",
    "shared_legend",
]
