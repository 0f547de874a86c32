"""Tables compile under pdflatex, inside the text block of a plain article."""

import re
import shutil
import string
import subprocess

import numpy as np
import pandas as pd
import pytest

from neutralcvx import NeutralLogisticRegression
from neutralcvx.plots import latex_table
from neutralcvx.plots._latex_text import _SOURCE
from neutralcvx.studies import compare_solvers
from paper_figures import Folders
from tests.synthetic import make_data

needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is missing")

TEXTS = [
    *("[1] first", "*star", "(a) b", r"\input{x} $a^2_b$ 50% #1 ~ &", "a--b !` ?` ''", "", "\n\n"),
    *("η̂ ≤ 10⁻⁶ ± λ", "Zoë Dvořák, São Tomé", "中文 🙂 \x00", "W" * 90, "many words " * 60),
    *(string.punctuation, "".join(_SOURCE), "\u0302", "{⁶}⁶"),
]
AWKWARD = {
    "text": pd.DataFrame({"[name]": TEXTS, "*": TEXTS[::-1], "x_" * 40: 1.5}),
    "headers": pd.DataFrame([range(len(TEXTS))], columns=TEXTS),
    "wide and long": pd.DataFrame(np.random.default_rng(0).normal(size=(130, 25))),
    "one long group": pd.DataFrame({"a": "same", "b": range(200), "c": True}),
    "no rows": pd.DataFrame(columns=["a", "b"]),
    "levels": pd.DataFrame({"a": [*"xxy"], "b": [1.0, 2, 3]}).groupby("a").agg(["mean", "std"]),
}


def faults(source, folder, text_width="345pt"):
    """What pdflatex says against a table, which goes in a float unless it is a longtable."""
    if "longtable" not in source:
        source = rf"\begin{{table}}\centering\caption{{A caption}}{source}\end{{table}}"
    (folder / "paper.tex").write_text(
        r"\documentclass[10pt]{article}\usepackage{booktabs,longtable}"
        rf"\setlength{{\textwidth}}{{{text_width}}}\begin{{document}}Text.\par {source}"
        r"\end{document}",
        encoding="ascii",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    subprocess.run(command, cwd=folder, capture_output=True, timeout=60)
    log = (folder / "paper.log").read_text("latin-1")
    return re.findall(r"^(?:!|Overfull|Missing character|.*Float too large).*", log, re.MULTILINE)


@needs_pdflatex
@pytest.mark.parametrize("path", sorted(Folders().figures.glob("*.tex")), ids=lambda p: p.stem)
def test_committed_tables_fit_an_article(path, tmp_path):
    assert faults(path.read_text(), tmp_path) == []


@needs_pdflatex
@pytest.mark.parametrize("width", [3.3, 4.77])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables_fit_their_width(name, width, tmp_path):
    assert faults(latex_table(AWKWARD[name], width=width), tmp_path, f"{width}in") == []


@needs_pdflatex
def test_a_raw_comparison_fits_and_would_not_if_written_wider(tmp_path):
    data = make_data()
    problem = NeutralLogisticRegression().make_problem(data.X, data.y, sensitive_proba=data.G)
    table = compare_solvers({"η = 0.05": problem}, {"SCP": "scp", "SLSQP": "slsqp"})
    assert faults(latex_table(table), tmp_path) == []
    assert faults(latex_table(table, width=9), tmp_path)[0].startswith("Overfull")


def test_cells_are_formatted_by_column():
    table = pd.DataFrame(
        {
            "data": ["[a]", "[a]", "*b"],
            "solver": ["x--y", "é", "x"],
            "steps": [7, np.nan, 120],
            "loss": [0.37166728, -0.5, np.inf],
            "gap": [1.02e-9, 0, None],
            "ok": [True, False, None],
        }
    )
    assert latex_table(table).splitlines()[4:7] == [
        r"{}[a] & x-{}-y & 7 & 0.3717 & 1.02$\times$10$^{-9}$ & yes \\",
        r" & \'{e} &  & $-$0.5000 & 0 & no \\ \addlinespace",
        r"{}*b & x & 120 & $\infty$ &  &  \\",
    ]
    assert "0.4 &" in latex_table(table, float_format=".1f")


def test_a_split_table_keeps_every_cell_and_repeats_its_labels():
    table = pd.DataFrame(np.arange(1000, 1060).reshape(2, 30), index=["first", "second"])
    source = latex_table(table)
    assert sorted(map(int, re.findall(r"\d{4}", source))) == list(range(1000, 1060))
    assert source.count("second") == source.count(r"\toprule") > 1


def test_impossible_requests_are_refused():
    with pytest.raises(ValueError, match="n_labels must be from 0 to 3"):
        latex_table(AWKWARD["text"], n_labels=4)
    with pytest.raises(ValueError, match="no room"):
        latex_table(AWKWARD["wide and long"], n_labels=25)


def test_near_objectives_stay_apart_and_one_zero_spoils_no_column():
    table = pd.DataFrame({"objective": [0.352956, 0.352967, 0.352956], "eta": [0.05, 0.1, 1e-9]})
    assert r"0.352967 & 0.10 \\" in latex_table(table)
    assert "0.353 " in latex_table(table["objective"], float_format="%.3f")
