"""Figures and LaTeX tables. Each function takes a tidy table, and fits nothing."""

from neutralcvx.plots._latex import latex_table
from neutralcvx.plots._methods import plot_curves, plot_tradeoff
from neutralcvx.plots._models import (
    plot_cuts,
    plot_eta_choice,
    plot_group_intervals,
    plot_predictions,
)
from neutralcvx.plots._solvers import (
    is_solved,
    plot_convergence,
    plot_performance_profile,
    plot_solve_times,
)
from neutralcvx.plots._style import (
    literal,
    method_styles,
    new_figure,
    print_style,
    save_figure,
    shared_legend,
    styled,
)

__all__ = [
    "is_solved",
    "latex_table",
    "method_styles",
    "new_figure",
    "plot_convergence",
    "plot_curves",
    "plot_cuts",
    "plot_performance_profile",
    "plot_predictions",
    "plot_solve_times",
    "plot_tradeoff",
    "print_style",
    "save_figure",
    "shared_legend",
    "styled",
]
