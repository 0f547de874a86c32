"""Run the studies, then draw the figures."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from experiments._run import SLOW_RUNS, Run, check_names
from paper_figures import Folders, draw_all, messages, scripts_in


def reproduce(
    studies: Sequence[str] = (),
    *,
    quick: bool = False,
    without: Sequence[str] = (),
    out: Path | None = None,
    surrogate_files: Sequence[Path] = (),
) -> None:
    """Run the named studies, or all of them, and draw every figure whose tables exist.

    Parameters
    ----------
    studies : sequence of str
    quick : bool
        Run small versions, whose tables and figures go to a folder of their own.
    without : sequence of {"shor", "exact"}
    out : Path, optional
        Write there, and leave the repository's tables and figures alone.
    surrogate_files : sequence of Path
        Python files. Each `Surrogate` class that they define enters the study "surrogates".
    """
    known = [name for name in scripts_in(Path(__file__).parent) if "benchmark" not in name]
    check_names("studies", studies, known)
    check_names("without", without, SLOW_RUNS)
    folders = Folders(quick=quick, out=out)
    left_out: dict[str, str] = {}
    runs = [Run(name, folders, without, left_out, surrogate_files) for name in studies or known]
    for run in runs:
        import_module(f"experiments.{run.name}").study(run)
    draw_all(folders)
    for run in runs:
        run.forget()

    messages.print(f"Tables are in {folders.tables}, and figures in {folders.figures}.")
    for reason in left_out.values():
        messages.print(f"Left out: {reason}")
    if left_out:
        messages.print("Where an earlier run left tables for those, the figures still show them.")
