import pkgutil
import threading
import time
from importlib import import_module

import joblib
import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import experiments
from experiments import Run, _run, classification, reproduce
from experiments.__main__ import main
from experiments._time_limit import run_solver_apart
from neutralcvx import InputError, NeutralLogisticRegression
from neutralcvx.solvers import Solver
from paper_figures import Folders
from tests.reference import dutch_census
from tests.synthetic import make_data

CALLS = []


def square(x, failing=None):
    if x == failing and CALLS.count(x) == 0:
        CALLS.append(x)
        raise KeyboardInterrupt
    CALLS.append(x)
    return [{"square": x * x, "thread": threading.current_thread().name}]


@pytest.fixture
def folders(tmp_path):
    CALLS.clear()
    return Folders(out=tmp_path)


@pytest.fixture
def no_dutch_census(monkeypatch):
    def unreachable(download_if_missing):
        raise OSError("It could not be downloaded.")

    monkeypatch.setattr("neutralcvx.datasets._loaders._dutch_census_path", unreachable)


def test_an_interrupted_sweep_resumes(folders, capsys):
    grid = {"x": [1, 2, 3, 4], "failing": [3]}
    with pytest.raises(KeyboardInterrupt):
        Run("toy", folders).sweep(square, grid)
    table = Run("toy", folders).sweep(square, grid)
    assert CALLS == [1, 2, 3, 3, 4]
    assert table[["x", "square"]].to_numpy().tolist() == [[1, 1], [2, 4], [3, 9], [4, 16]]
    assert "resuming after 2 of 4" in capsys.readouterr().err


@pytest.mark.parametrize("change", ["source", "versions", "settings", "finished"])
def test_saved_tasks_are_not_reused_after_a_change(folders, monkeypatch, tmp_path, change):
    source = tmp_path / "package" / "__init__.py"
    source.parent.mkdir()
    source.write_text("old")
    monkeypatch.setattr(_run.neutralcvx, "__file__", str(source))
    Run("toy", folders).sweep(square, {"x": [1]})
    if change == "source":
        source.write_text("new")
    elif change == "versions":
        monkeypatch.setattr(_run.platform, "python_version", lambda: "4.0")
    elif change == "finished":
        Run("toy", folders).forget()
    Run("toy", folders).sweep(
        square, {"x": [1]} | ({"failing": [0]} if change == "settings" else {})
    )
    assert CALLS == [1, 1]


def test_sweeps_use_the_outer_backend_unless_they_are_timed(folders):
    with joblib.parallel_config(backend="threading", n_jobs=2):
        parallel = Run("toy", folders).sweep(square, {"x": range(6)})
        timed = Run("timed", folders).sweep(square, {"x": range(6)}, timed=True)
    assert parallel["square"].tolist() == [0, 1, 4, 9, 16, 25]
    assert threading.current_thread().name not in set(parallel["thread"])
    assert set(timed["thread"]) == {threading.current_thread().name}


def test_a_run_without_a_data_set_keeps_that_data_sets_table(folders):
    run = Run("toy", folders)
    run.write("toy", pd.DataFrame({"data": ["adult", "dutch"], "method": "None"}), by="data")
    run.write("toy", pd.DataFrame({"data": ["adult"], "method": "NA"}), by="data")
    table = folders.read("toy")
    assert table["method"].tolist() == ["NA", "None"]
    assert set(table["version_numpy"]) == {np.__version__}
    assert set(table["seed"]) == {0}


def test_latex_cells_stay_text(folders):
    folders.save_table(pd.DataFrame({"η̂": ["a_b & 5% \\x"], "n": [3]}), "toy")
    lines = (folders.figures / "toy.tex").read_text().splitlines()
    assert lines[2] == r"$\hat\eta$ & n \\"
    assert lines[4] == r"a\_b \& 5\% \textbackslash{}x & 3 \\"


BENCHMARKS = [
    module.name
    for module in pkgutil.iter_modules(experiments.__path__)
    if module.name.startswith("benchmark")
]


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_starts_as_a_command(name):
    app = typer.Typer()
    app.command()(import_module(f"experiments.{name}").main)
    assert CliRunner().invoke(app, ["--help"]).exit_code == 0


def test_unknown_names_are_refused_before_anything_runs(folders):
    with pytest.raises(InputError) as caught:
        reproduce(["housing", "clasification"], out=folders.out)
    assert caught.value.parameter == "studies"
    with pytest.raises(InputError) as caught:
        reproduce(without=["slsqp"], out=folders.out)
    assert caught.value.parameter == "without"
    assert not folders.tables.exists()


class Stuck(Solver):
    def minimize(self, problem, start, record):
        record(problem.at(start))
        time.sleep(600)


@pytest.mark.slow
def test_the_time_limit_ends_a_run_that_is_stuck_inside_a_step():
    data = make_data()
    problem = NeutralLogisticRegression().make_problem(data.X, data.y, sensitive_proba=data.G)
    table, history = run_solver_apart(problem, {"stuck": Stuck()}, time_limit=0.5)
    assert table["status"].tolist() == ["time_limit"]
    assert history["iteration"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("data", "counts", "accuracies"),
    [
        ("adult", [16281, 13, 3846, 10860], [0.851, 0.842]),
        ("dutch", [60420, 10, 31657, 30273], [0.835, 0.665]),
    ],
)
def test_table_2_matches_the_paper(data, counts, accuracies):
    if data == "dutch":
        dutch_census()
    (ours,) = classification.describe(data, quick=False)
    names = ["instances", "attributes", "positive_targets", "positive_viewpoints"]
    assert [ours[name] for name in names] == counts
    found = [ours["target_accuracy"], ours["viewpoint_accuracy"]]
    assert found == pytest.approx(accuracies, abs=0.005)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:fairlearn")  # its own use of pandas
@pytest.mark.usefixtures("no_dutch_census")
@pytest.mark.slow
def test_quick_runs_everything_without_the_dutch_census_and_spares_the_full_results(tmp_path):
    def committed():
        paths = [*Folders().tables.glob("*.csv"), *Folders().figures.glob("*")]
        return {path: path.stat().st_mtime_ns for path in paths}

    before, app = committed(), typer.Typer()
    app.command()(main)
    arguments = ["--quick", "--jobs", "1", "--without", "exact", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    assert committed() == before
    assert [path.name for path in tmp_path.iterdir()] == ["quick"]
    assert "Left out: everything on the Dutch Census" in result.output
    assert "Left out: the runs of SCP on the exact loss" in result.output

    quick = Folders(quick=True, out=tmp_path)
    table = quick.read("classification")
    assert set(table["data"]) == {"adult"}
    assert set(table["method"]) >= {*classification.METHODS, "VN (Shor)"}
    assert set(quick.read("solvers")["status"]) == {"converged"}
    assert not any((quick.tables / ".checkpoints").iterdir())
    for name in ("figure1.pdf", "figure2_unit.png", "solver_profile.pdf", "synthetic.png"):
        assert (quick.figures / name).stat().st_size > 5000
    assert r"\toprule" in (quick.figures / "table2.tex").read_text()
