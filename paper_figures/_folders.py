"""Where tables are read and figures are written."""

from collections.abc import Collection
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console

from neutralcvx.plots import latex_table, new_figure, save_figure

DATA_NAMES = {"adult": "Adult", "dutch": "Dutch Census", "housing": "Housing"}
COLUMN, PAGE = 3.3, 6.9  # printed widths, in inches
messages = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

_ROOT = Path(__file__).parent.parent


class MissingTableError(FileNotFoundError):
    """The study that writes a table has not been run."""


@dataclass(frozen=True, kw_only=True)
class Folders:
    """The folders of one run. A quick run never shares one with a full run.

    If `only` names some figures or tables, no others are written.
    """

    quick: bool = False
    out: Path | None = None
    only: Collection[str] = ()

    @property
    def tables(self) -> Path:
        """Where the studies write."""
        return self._folder("tables", _ROOT / "experiments" / "results")

    @property
    def figures(self) -> Path:
        """Where the figures and LaTeX tables go."""
        return self._folder("figures", _ROOT / "paper_figures" / "output")

    def _folder(self, name: str, committed: Path) -> Path:
        if self.quick:
            return Path(self.out or _ROOT / "neutralcvx-results") / "quick" / name
        return committed if self.out is None else Path(self.out) / name

    def read(self, name: str) -> pd.DataFrame:
        """`name`.csv and every `name`.PART.csv, as one table."""
        paths = sorted([*self.tables.glob(f"{name}.csv"), *self.tables.glob(f"{name}.*.csv")])
        if not paths:
            raise MissingTableError(f"there is no table {name} in {self.tables}")
        # Only an empty cell is missing: a method may well be called "None".
        parts = [pd.read_csv(path, keep_default_na=False, na_values=[""]) for path in paths]
        return pd.concat(parts, ignore_index=True)

    def wants(self, name: str) -> bool:
        """Whether the figure or table of that name is to be written."""
        return not self.only or name in self.only

    def save(self, figure: Figure, name: str) -> None:
        """Write `name`.pdf and `name`.png."""
        if self.wants(name):
            save_figure(figure, self.figures / name)

    def save_table(self, table: pd.DataFrame, name: str, *, n_labels: int = 1) -> None:
        """Write formatted cells as `name`.csv, and through `latex_table` as `name`.tex."""
        if not self.wants(name):
            return
        self.figures.mkdir(parents=True, exist_ok=True)
        table.to_csv(self.figures / f"{name}.csv", index=False)
        source = latex_table(table.reset_index(drop=True), n_labels=n_labels)
        (self.figures / f"{name}.tex").write_text(source, encoding="utf-8")


def paper_figure(
    n_rows: int = 1, n_columns: int = 1, *, height: float, width: float = PAGE, **options: Any
) -> tuple[Figure, Any]:
    """As `new_figure`, given the printed size of the whole figure in inches."""
    return new_figure(n_rows, n_columns, panel=(width / n_columns, height / n_rows), **options)


def scripts_in(folder: Path) -> list[str]:
    """The names of a folder's public modules."""
    return sorted(path.stem for path in folder.glob("[!_]*.py"))


def outputs() -> dict[str, list[str]]:
    """Each script of this package, with the names of the figures and tables that it writes."""
    return {
        name: getattr(import_module(f"paper_figures.{name}"), "OUTPUTS", [name])
        for name in scripts_in(Path(__file__).parent)
    }


def draw_all(folders: Folders) -> bool:
    """Call `draw` in every script that is wanted, and say whether all of them had their tables."""
    is_complete = True
    for script, names in outputs().items():
        if not (wanted := ", ".join(filter(folders.wants, names))):
            continue
        try:
            import_module(f"paper_figures.{script}").draw(folders)
        except MissingTableError as error:
            messages.print(f"Not drawn: {wanted}, because {error}.")
            is_complete = False
        else:
            messages.print(f"Drawn: {wanted}")
    return is_complete
