"""The study of surrogates, its figures, and the command that draws one figure."""

import shutil

import numpy as np
import pandas as pd
import pytest
import typer
from scipy import stats
from typer.testing import CliRunner

import experiments.__main__
import paper_figures.__main__
from experiments._methods import in_files
from neutralcvx import InputError
from paper_figures import Folders, outputs, surrogates
from tests.test_docs import ROOT, examples


def invoke(command, *arguments):
    (app := typer.Typer()).command()(command.main)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def redrawn(folders, monkeypatch):
    """The figures and the tables by name, with nothing written."""
    figures, tables = {}, {}
    monkeypatch.setattr(Folders, "save", lambda _, figure, name: figures.update({name: figure}))
    monkeypatch.setattr(
        Folders, "save_table", lambda _, table, name, **__: tables.update({name: table})
    )
    surrogates.draw(folders)
    return figures, tables


def assert_figures_show_their_tables(figures, tables):
    """Each marker is a cell of its table, and on the training rows each per cent is a marker."""
    table = tables["surrogates"]
    cases = table["Case"].str.split(", η").str[0]
    for ax in figures["surrogates"].axes:
        rows = table[cases == ax.get_title("left")].set_index("Method").drop("The proof's gap")
        cells = {name: [x for x in row if x.endswith("%")] for name, row in rows.iterrows()}
        drawn = {line.get_label(): line.get_ydata() for line in ax.lines}
        assert cells == {k: [f"{y:.3f}%" for y in ys[~np.isnan(ys)]] for k, ys in drawn.items()}
        assert np.nanmin(np.concatenate(list(drawn.values()))) > -1e-3
        assert {line.get_linestyle() for line in ax.lines} == {"None"}

    table = tables["surrogates_held_out"]
    for ax in figures["surrogates_held_out"].axes:
        data, bounded = ax.get_title("left").removesuffix(" bounded").split(",\n")
        assert ax.lines
        for line in ax.lines:
            own = (table[["Data", "Bounded", "Method"]] == [data, bounded, line.get_gid()]).all(
                axis=1
            )
            means = table.loc[own, [ax.get_xlabel(), ax.get_ylabel()]].map(lambda x: x.split()[0])
            rounding = means.map(lambda x: 0.51 * 0.1 ** len(x.split(".")[1])).to_numpy()
            for point in line.get_xydata():
                assert (abs(means.to_numpy(float) - point) <= rounding).all(axis=1).any()


def test_the_committed_figures_and_tables_agree(monkeypatch):
    figures, tables = redrawn(folders := Folders(), monkeypatch)
    assert_figures_show_their_tables(figures, tables)
    for name, table in tables.items():
        saved = pd.read_csv(folders.figures / f"{name}.csv", dtype=str, keep_default_na=False)
        assert saved.to_numpy().tolist() == table.to_numpy().tolist()


def test_a_lead_is_taken_at_the_rivals_held_out_eta_and_failures_are_counted():
    gains, rows = [0.01, 0.03, 0.02], []
    for split, gain in enumerate(gains):
        own = [("SCP", 0.1, "converged", 0.1, 0.5), ("SCP", 0.3, "converged", 0.3, 0.3)]
        own += [("near", 0.1, "converged", 0.2, 0.4 - gain), ("far", 0.1, "converged", 0.4, 0.1)]
        own += [("broken", 0.1, "error" if split else "no_neutral_point", np.nan, np.nan)]
        columns = ["method", "eta", "status", "eta_probabilities", "loss"]
        rows.append(pd.DataFrame(own, columns=columns).assign(split=split))
    rows = pd.concat(rows, ignore_index=True).assign(data="adult", constrain="probabilities")
    found = surrogates.over_splits(rows.assign(is_shown=rows["eta"] == 0.1)).set_index("method")
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    assert found.loc["near", "loss_lead"] == pytest.approx(-0.02)
    assert found.loc["near", "loss_lead_margin"] == pytest.approx((high - low) / 2)
    assert found["n_paired"].tolist() == [0, 3, 0, 0]
    assert found["failures"].tolist() == ["", "", "", "2 error, 1 missed η"]


@pytest.mark.slow
def test_the_docs_surrogate_enters_the_tables_and_figures(tmp_path, monkeypatch):
    (source,) = [x for x in examples(ROOT / "docs" / "surrogates.md") if "(Surrogate):" in x]
    (file := tmp_path / "mine.py").write_text(source, encoding="utf-8")
    options = "--quick", "--jobs", 2, "--without", "exact", "--out", tmp_path, "--surrogates", file
    assert invoke(experiments.__main__, "surrogates", *options).exit_code == 0
    folders = Folders(quick=True, out=tmp_path)
    figures, tables = redrawn(folders, monkeypatch)
    assert_figures_show_their_tables(figures, tables)
    for name, figure in figures.items():
        assert "JointCovariance" in (folders.figures / f"{name}.tex").read_text()
        assert "JointCovariance" in [text.get_text() for text in figure.legends[0].get_texts()]


def test_a_file_without_a_surrogate_or_with_a_taken_name_is_refused(tmp_path):
    (file := tmp_path / "mine.py").write_text("from neutralcvx.surrogates import Covariance\n")
    with pytest.raises(InputError, match="no class"):
        in_files([file])
    file.write_text(file.read_text() + "class Linearization(Covariance): ...\n")
    with pytest.raises(InputError, match="Linearization"):
        in_files([file])


def test_one_figure_is_drawn_by_its_name(tmp_path):
    assert invoke(paper_figures.__main__, "solver_race", "--out", tmp_path).exit_code == 1
    shutil.copytree(Folders().tables, tmp_path / "tables")
    assert invoke(paper_figures.__main__, "figure2_unit", "--out", tmp_path).exit_code == 0
    written = {path.name for path in (tmp_path / "figures").iterdir()}
    assert written == {"figure2_unit.pdf", "figure2_unit.png"}
    refused = invoke(paper_figures.__main__, "figure3", "--out", tmp_path)
    assert (refused.exit_code, "certified_gap" in refused.output) == (2, True)


def test_the_listed_names_are_those_of_the_committed_files():
    listed = invoke(paper_figures.__main__, "--list").output.split()
    assert listed == sorted({path.stem for path in Folders().figures.iterdir()})
    assert len(listed) == sum(map(len, outputs().values()))
