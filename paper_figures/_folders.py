"""Where tables are read and figures are written."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console

from neutralcvx.plots import save_figure

DATA_NAMES = {"adult": "Adult", "dutch": "Dutch Census", "housing": "Housing"}
messages = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

_ROOT = Path(__file__).parent.parent
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{"<": "$<$", ">": "$>$", "|": "$|$"},
        **{"η": r"$\eta$", "λ": r"$\lambda$", "β": r"$\beta$"},
        **{"±": r"$\pm$", "−": "$-$", "≤": r"$\le$", "–": "--"},
    }
)


class MissingTableError(FileNotFoundError):
    """The study that writes a table has not been run."""


@dataclass(frozen=True, kw_only=True)
class Folders:
    """The folders of one run. A quick run never shares one with a full run."""

    quick: bool = False
    out: Path | None = None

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

    def save(self, figure: Figure, name: str) -> None:
        """Write `name`.pdf and `name`.png."""
        save_figure(figure, self.figures / name)

    def save_table(self, table: pd.DataFrame, name: str, *, n_labels: int = 1) -> None:
        """Write formatted cells as `name`.csv, and as a booktabs tabular in `name`.tex.

        The first `n_labels` columns are set flush left, and the others flush right.
        """
        self.figures.mkdir(parents=True, exist_ok=True)
        table.to_csv(self.figures / f"{name}.csv", index=False)
        header, *body = (
            " & ".join(map(_latex, row)) + r" \\" for row in [table.columns, *table.to_numpy()]
        )
        alignment = "l" * n_labels + "r" * (table.shape[1] - n_labels)
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", ""]
        (self.figures / f"{name}.tex").write_text("\n".join(lines), encoding="utf-8")


def _latex(cell: object) -> str:
    text = "" if pd.isna(cell) else str(cell).translate(_LATEX)
    return text.replace("$\\eta$\N{COMBINING CIRCUMFLEX ACCENT}", r"$\hat\eta$")


def scripts_in(folder: Path) -> list[str]:
    """The names of a folder's public modules."""
    return sorted(path.stem for path in folder.glob("[!_]*.py"))


def draw_all(folders: Folders) -> None:
    """Call `draw` in every script of this package, and name those that have no table yet."""
    for name in scripts_in(Path(__file__).parent):
        try:
            import_module(f"paper_figures.{name}").draw(folders)
        except MissingTableError as error:
            messages.print(f"Not drawn: {name}, because {error}.")
        else:
            messages.print(f"Drawn: {name}")
