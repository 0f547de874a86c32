"""Figures and LaTeX tables, drawn from the studies' tables alone: `python -m paper_figures`.

To add one, add a file `paper_figures/NAME.py` with a function `draw(folders)`::

    from neutralcvx.plots import print_style
    from paper_figures import Folders, paper_figure

    @print_style()
    def draw(folders: Folders) -> None:
        table = folders.read("NAME")         # skips this file if the study has not been run
        figure, ax = paper_figure(height=3)  # 6.9 inches wide, or 3.3 with width=COLUMN
        ...
        folders.save(figure, "NAME")         # PDF and PNG; `save_table` writes CSV and LaTeX

It must cope with the small tables of `--quick`, and with tables that lack the Dutch Census. If it
writes under other names than its own, it lists them all in `OUTPUTS`.
"""

from paper_figures._folders import (
    COLUMN,
    DATA_NAMES,
    Folders,
    draw_all,
    messages,
    outputs,
    paper_figure,
    scripts_in,
)

__all__ = [
    "COLUMN",
    "DATA_NAMES",
    "Folders",
    "draw_all",
    "messages",
    "outputs",
    "paper_figure",
    "scripts_in",
]
