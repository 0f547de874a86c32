"""Figures are legible at the widths of a paper's column and page."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from neutralcvx import plots
from paper_figures import Folders, draw_all, local_optima

SOLVERS = [
    *("SCP, ECOS", "SCP, Clarabel", "SCP exact, ECOS", "SCP exact, Clarabel", "Shor", "SLSQP"),
    *("SLSQP, preconditioned", "IPOPT", "trust-constr", "trust-constr, preconditioned"),
]
NAMES = [*SOLVERS[1:], "an augmented Lagrangian method with a very long name, restarted"]


def drawn_texts(figure):
    """Every text that reaches the page, with its box."""
    boxes, draw = {}, Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            boxes[text] = Text.get_window_extent(text, renderer).frozen()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        figure.draw_without_rendering()
    return boxes


def faults(figure):
    boxes, page = drawn_texts(figure), figure.bbox.padded(1)
    found = [f"small: {text.get_text()}" for text in boxes if text.get_fontsize() < 7]
    for text, box in boxes.items():
        if not (page.contains(*box.min) and page.contains(*box.max)):
            found.append(f"clipped: {text.get_text()}")
    # A box includes the room for accents and descenders, which neighbours may share.
    for (one, box), (other, other_box) in combinations(boxes.items(), 2):
        if box.padded(-0.5).overlaps(other_box.padded(-0.5)):
            found.append(f"overlap: {one.get_text()} and {other.get_text()}")
    lists = [legend.get_texts() for legend in figure.legends]
    for ax in figure.axes:
        lists += [ax.get_legend().get_texts()] if ax.get_legend() else []
        for axis in (ax.xaxis, ax.yaxis):
            labels = [tick.label1 for tick in axis.majorTicks + axis.minorTicks]
            lists.append([label for label in labels if label in boxes])
            if len(lists[-1]) == 1:
                found.append(f"no scale: {lists[-1][0].get_text()}")
        if min(ax.bbox.size) < 0.8 * figure.dpi:
            found.append("squeezed axes")
    for texts in lists:
        if len(set(words := [text.get_text() for text in texts])) < len(words):
            found.append(f"repeated: {words}")
    return found


def table(decades):
    """Ten methods at four settings, with columns for every plot, whose values span `decades`."""
    rows = pd.DataFrame(product(NAMES, [1, 2, 3, 4]), columns=["solver", "iteration"])
    spread = 10 ** (decades * np.linspace(-0.5, 0.5, len(rows)))
    return rows.assign(
        method=rows["solver"],
        problem=rows["iteration"],
        value=rows["iteration"],
        eta=0.025 * rows["iteration"],
        status=np.where(rows.index % 7 == 3, "time_limit", "converged"),
        seconds=0.0123 * spread,
        objective=1.0,
        violation=0.0,
        loss=1 + 1e-3 * spread[::-1],
        repaired=True,
        eta_hat_imputed=1e-3 * np.sqrt(rows.index),
        eta_proba_model=0.85 + 1e-4 * rows.index,
    )


def history(rows):
    return rows.drop(columns="problem").assign(objective=rows["loss"], violation=rows["loss"] - 1)


COLUMNS = {"x": "eta_hat_imputed", "y": "eta_proba_model"}
PLOTS = {
    "convergence": lambda rows, ax: plots.plot_convergence(history(rows), ax=ax),
    "violation": lambda rows, ax: plots.plot_convergence(
        history(rows), quantity="violation", against="iteration", unsolved=NAMES[:3], ax=ax
    ),
    "times": lambda rows, ax: plots.plot_solve_times(rows, ax=ax),
    "profile": lambda rows, ax: plots.plot_performance_profile(rows, ax=ax),
    "tradeoff": lambda rows, ax: plots.plot_tradeoff(rows, **COLUMNS, ax=ax),
    "curves": lambda rows, ax: plots.plot_curves(rows, **COLUMNS, ax=ax),
    "predictions": lambda rows, ax: plots.plot_predictions(rows, **COLUMNS, ax=ax),
}


@pytest.mark.parametrize(
    ("width", "n_panels", "decades", "has_legend"),
    [(3.3, 1, 0.2, False), (3.3, 1, 12, True), (6.9, 3, 3, True), (6.9, 2, 0.7, False)],
)
@pytest.mark.parametrize("name", PLOTS)
def test_plots_are_legible_in_a_plain_figure(name, width, n_panels, decades, has_legend):
    figure = Figure(figsize=(width, 2.5))
    for ax in figure.subplots(1, n_panels, squeeze=False).flat:
        PLOTS[name](table(decades), ax)
        labels = ax.get_legend_handles_labels()[1]
        assert len(set(labels)) == len(labels)
    if has_legend and labels:
        plots.shared_legend(figure)
    assert faults(figure) == []


def test_margins_set_by_hand_are_kept():
    figure = Figure(figsize=(3.3, 2.5))
    ax = PLOTS["times"](table(1), figure.subplots())
    figure.draw_without_rendering()
    figure.subplots_adjust(left=0.4)
    figure.draw_without_rendering()
    assert ax.get_position().x0 == pytest.approx(0.4)


def test_a_colour_bar_leaves_the_labels_on_the_page():
    figure = Figure(figsize=(3.3, 2.5))
    ax = PLOTS["predictions"](table(1), figure.subplots())
    figure.colorbar(ax.collections[0], label="a third quantity")
    assert [fault for fault in faults(figure) if fault != "squeezed axes"] == []


@pytest.mark.slow
def test_the_papers_figures_are_legible_at_their_printed_size(monkeypatch):
    found = {}

    def check(self, figure, name):
        width, height = figure.get_size_inches().round(6)
        found[name] = faults(figure) + ["size"] * bool(width not in (3.3, 6.9) or height > 9)

    monkeypatch.setattr(Folders, "save", check)
    monkeypatch.setattr(Folders, "save_table", lambda *_, **__: None)
    draw_all(Folders())
    assert found == {path.stem: [] for path in Folders().figures.glob("*.pdf")}


def test_the_solvers_of_the_study_differ_in_their_markers_wherever_they_appear():
    styles = plots.method_styles(SOLVERS)
    assert len({style["marker"] for style in styles.values()}) == len(SOLVERS)
    assert styles == {name: plots.method_styles([name])[name] for name in SOLVERS}


def test_local_optima_count_every_run_once():
    excess = [1e-6, 1e-6, 1.1e-6, 1e-3, 2e-3, 4e-3]
    runs = pd.DataFrame({"excess": excess, "converged": [True, False, True, True, True, False]})
    marks = local_optima.marks(runs)
    assert marks.index.tolist() == [local_optima.BEST, 1.1e-6, 1e-3, 4e-3]
    assert marks.to_numpy().tolist() == [[2, 1], [1, 1], [2, 2], [1, 0]]
