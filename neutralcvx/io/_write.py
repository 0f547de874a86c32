"""Writing files, so that an interruption leaves the old one whole and text stays text."""

import os
import shutil
import string
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from pydantic import ConfigDict, TypeAdapter

from neutralcvx._terms import option
from neutralcvx.io._cells import FORMULA, as_text, quote

_BLOCK_ROWS = 2**16
_FORMULA_INITIALS = {sign.encode() for sign in "=@+-" + string.whitespace}
_RECORDS = TypeAdapter(list[dict[str, Any]], config=ConfigDict(ser_json_inf_nan="null"))


def write_atomically(path: str | Path, text: str | Iterable[str]) -> None:
    """Write UTF-8 text, or its pieces, beside `path`, and put it there only when it is complete."""
    path, pieces = Path(path), [text] if isinstance(text, str) else text
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(pieces)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".neutralcvx-") as folder:
            draft = Path(folder, path.name)
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def as_csv(table: pd.DataFrame) -> str:
    """A table as CSV, with an apostrophe before any text that a spreadsheet would calculate."""
    return "".join(csv_pieces(table))


def as_json(table: pd.DataFrame) -> str:
    """A table as a list of records, with every digit of a number and null for a missing one."""
    return "".join(json_pieces(table))


def csv_pieces(table: pd.DataFrame) -> Iterator[str]:
    """`as_csv` in pieces, so that a long table's text is never held whole."""
    names = _defused(pa.array(list(map(str, table.columns)), pa.large_string()))
    yield _csv_rows([pa.array([name]) for name in names.to_pylist()])
    columns = [one if _is_numeric(one) else _defused(one) for one in _columns(table, "iuf")]
    for start in range(0, len(table), _BLOCK_ROWS):
        yield _csv_rows([column.slice(start, _BLOCK_ROWS) for column in columns])


def json_pieces(table: pd.DataFrame) -> Iterator[str]:
    """`as_json` in pieces."""
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise ValueError(
            f"JSON cannot hold several columns called {quote(repeated)}. Give each a name of its "
            f"own, or choose other columns with {option.keep}."
        )
    records = pa.table(_columns(table, "iufb"), names=list(map(str, table.columns)))
    yield "["
    for start in range(0, len(table), _BLOCK_ROWS):
        block = _RECORDS.dump_json(records.slice(start, _BLOCK_ROWS).to_pylist(), indent=2)
        yield "," * (start > 0) + block.decode().removeprefix("[").removesuffix("\n]")
    yield "\n]\n"


def _columns(table: pd.DataFrame, kinds: str) -> list[Any]:
    """Arrow's arrays, with null for a missing cell. Those of other `kinds` of dtype are text."""

    def cells(column: pd.Series) -> pd.Series:
        if column.dtype.kind in kinds:
            return column
        texts = as_text(column)
        return texts if texts is column else texts.where(column.notna())

    return [pa.array(cells(column).values, from_pandas=True) for _, column in table.items()]


def _is_numeric(cells: Any) -> bool:
    return pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)


def _defused(texts: Any) -> Any:
    """Texts with an apostrophe before each formula."""
    initials = pc.unique(pc.binary_slice(texts.cast(pa.large_binary()), 0, 1)).to_pylist()
    if _FORMULA_INITIALS.isdisjoint(initials):  # which spares most columns the pattern
        return texts
    is_formula = pc.match_substring_regex(texts, f"^{FORMULA}")
    return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _csv_rows(columns: list[Any]) -> str:
    """PyArrow quotes every text or none, and refuses the second where a cell needs quotes."""
    table = pa.table(columns, names=[""] * len(columns))

    def written(style: str) -> str:
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=style)
        pyarrow.csv.write_csv(table, sink, options)
        return sink.getvalue().to_pybytes().decode()

    try:
        return written("none")
    except pa.ArrowInvalid:
        return written("needed")
