"""Writing files, so that an interruption leaves the old one whole and text stays text."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from neutralcvx.io._cells import FORMULA, TEXT


def write_atomically(path: str | Path, text: str) -> None:
    """Write UTF-8 text beside `path`, and put it in its place only when it is complete."""
    path = Path(path)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        path.write_text(text, encoding="utf-8", newline="")
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".neutralcvx-") as folder:
        draft = Path(folder, path.name)
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def as_csv(table: pd.DataFrame) -> str:
    """A table as CSV, with an apostrophe before any text that a spreadsheet would calculate."""
    safe = table.apply(lambda column: column if column.dtype.kind in "biuf" else _escaped(column))
    return safe.to_csv(
        index=False, header=list(_escaped(pd.Series(table.columns))), lineterminator="\n"
    )


def as_json(table: pd.DataFrame) -> str:
    """A table as a list of records, with null for a missing number."""
    return table.to_json(orient="records", double_precision=15, force_ascii=False, indent=2) + "\n"


def _escaped(column: pd.Series) -> pd.Series:
    texts = column.astype(TEXT).fillna("")
    is_formula = texts.str.match(FORMULA)
    return texts.mask(is_formula, "'" + texts) if is_formula.any() else texts
