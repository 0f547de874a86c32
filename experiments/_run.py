"""What a study is handed: its settings, a resumable sweep, and a place for its tables."""

import hashlib
import platform
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from threadpoolctl import threadpool_limits

import neutralcvx
from neutralcvx.datasets import fetch_dutch_census, load_adult, load_housing
from paper_figures import Folders, messages

SEED = 0
LOADERS = {"adult": load_adult, "dutch": fetch_dutch_census, "housing": load_housing}
# The options that make a classifier solve the paper's problem.
PAPER: dict[str, Any] = {"constrain": "probabilities", "proxy_estimator": "weighted"}
SLOW_RUNS = {"shor": "the runs of Shor's algorithm", "exact": "the runs of SCP on the exact loss"}
_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "cvxpy", "ecos", "clarabel")


def check_names(parameter: str, names: Iterable[str], known: Collection[str]) -> None:
    """Refuse a name that is not known."""
    for name in names:
        if name not in known:
            choices = ", ".join(map(repr, known))
            raise neutralcvx.InputError(f"{parameter} takes {choices}; got {name!r}.", parameter)


@dataclass
class Run:
    """One run of one study.

    Attributes
    ----------
    name : str
        The study's file, without ".py".
    folders : Folders
    without : sequence of {"shor", "exact"}
    left_out : dict
        What could not be run or was not wanted, with the reason. Studies share it.
    surrogate_files : sequence of Path
        Python files with surrogates of your own.
    """

    name: str
    folders: Folders = field(default_factory=Folders)
    without: Sequence[str] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    surrogate_files: Sequence[Path] = ()

    @property
    def quick(self) -> bool:
        """Whether a small version of the study is wanted."""
        return self.folders.quick

    def includes(self, slow_run: str) -> bool:
        """Whether the "shor" or the "exact" runs are wanted."""
        if slow_run in self.without:
            self.left_out[slow_run] = f"{SLOW_RUNS[slow_run]}, as asked."
        return slow_run not in self.without

    def available(self, *data_sets: str) -> list[str]:
        """Those of the data sets that can be loaded. Only "dutch" can be missing."""
        if "dutch" in data_sets and "dutch" not in self.left_out:
            try:
                fetch_dutch_census()
            except OSError as error:
                self.left_out["dutch"] = f"everything on the Dutch Census. {error}"
        return [name for name in data_sets if name not in self.left_out]

    def installed(self, solvers: Iterable[str]) -> list[str]:
        """Those of the solvers that can run. Only "IPOPT" can be missing."""
        names = list(solvers)
        if "IPOPT" in names and find_spec("casadi") is None:
            self.left_out["IPOPT"] = 'IPOPT, which needs pip install ".[ipopt]".'
        return [name for name in names if name not in self.left_out]

    def sweep(
        self, task: Callable[..., Any], grid: Mapping[str, Sequence[Any]], *, timed: bool = False
    ) -> pd.DataFrame:
        """Call `task` with every combination in `grid`, and stack the rows that it returns.

        Each finished task is saved. A run that was interrupted takes those up again, but only if
        the task's arguments, the source code and the libraries' versions are all unchanged.

        Parameters
        ----------
        task : callable
            A module-level function that returns a DataFrame or a list of dicts.
        grid : dict of argument name to values
            The arguments become the first columns, unless the task returns a column of that name.
        timed : bool
            Run the tasks one at a time on one thread, so that their times can be compared.
        """
        calls = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        folder = self._checkpoints / self._code
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / joblib.hash((task.__name__, call, self._versions)) for call in calls]
        pending = {path: call for path, call in zip(paths, calls, strict=True) if not path.exists()}
        label, n_saved = f"{self.name}: {task.__name__}", len(calls) - len(pending)
        if n_saved:
            messages.print(f"{label}: resuming after {n_saved} of {len(calls)} tasks")

        backend = "sequential" if timed else None
        parallel = joblib.Parallel(backend=backend, return_as="generator_unordered")
        jobs = (joblib.delayed(_perform)(task, call, path) for path, call in pending.items())
        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
        with (
            Progress(*columns, console=messages) as progress,
            threadpool_limits(1 if timed else None),
        ):
            bar = progress.add_task(label, total=len(calls), completed=n_saved)
            # Saved here and not by the workers, which on a cluster do not share this disk.
            for path, rows in parallel(jobs):
                _write_whole(path, rows.to_pickle)
                progress.advance(bar)
        return pd.concat(map(pd.read_pickle, paths), ignore_index=True) if paths else pd.DataFrame()

    def write(self, name: str, table: pd.DataFrame, *, by: str | None = None) -> None:
        """Write `name`.csv, with columns for the seed, the versions and a hash of the source.

        With `by`, each value of that column gets a file `name`.VALUE.csv, so that a run which
        leaves out a data set leaves its table alone. `Folders.read` joins the files again.
        """
        table = table.assign(seed=table.get("seed", SEED), code=self._code, **self._versions)
        parts = {f"{name}.{key}": rows for key, rows in table.groupby(by)} if by else {name: table}
        self.folders.tables.mkdir(parents=True, exist_ok=True)
        for stem, rows in parts.items():
            _write_whole(
                self.folders.tables / f"{stem}.csv",
                lambda path, rows=rows: rows.to_csv(path, index=False, float_format="%.12g"),
            )

    def forget(self) -> None:
        """Delete the saved tasks, so that the next run measures everything again."""
        shutil.rmtree(self._checkpoints, ignore_errors=True)

    @property
    def _checkpoints(self) -> Path:
        return self.folders.tables / ".checkpoints" / self.name

    @cached_property
    def _code(self) -> str:
        """A hash of the package and of all the studies, since one may import another."""
        folders = (Path(neutralcvx.__file__).parent, Path(__file__).parent)
        sources = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
        return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]

    @cached_property
    def _versions(self) -> dict[str, str]:
        # ECOS is not installed on every platform.
        installed = {one.name.lower(): one.version for one in metadata.distributions()}
        versions = {"neutralcvx": neutralcvx.__version__, "python": platform.python_version()}
        versions |= {name: installed.get(name, "") for name in _LIBRARIES}
        return {f"version_{name.replace('-', '_')}": value for name, value in versions.items()}


def _perform(
    task: Callable[..., Any], call: dict[str, Any], path: Path
) -> tuple[Path, pd.DataFrame]:
    rows = pd.DataFrame(task(**call))
    labels = {name: [value] * len(rows) for name, value in call.items() if name not in rows}
    return path, pd.concat([pd.DataFrame(labels), rows.reset_index(drop=True)], axis=1)


def _write_whole(path: Path, write: Callable[[Path], Any]) -> None:
    """Write beside `path` and rename, so that an interruption leaves no half of a file."""
    partial = path.with_name(f"{path.name}.partial")
    write(partial)
    partial.replace(path)
