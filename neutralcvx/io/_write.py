"""Writing files, so that an interruption leaves the old one whole and text stays text."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neutralcvx.io._cells import FORMULA, as_text, quote

_BLOCK = 2**16
"""How many rows are written at a time, and about how many cells are escaped."""

_json_string = json.JSONEncoder(ensure_ascii=False).encode


def write_atomically(path: str | Path, text: str | Iterable[str]) -> None:
    """Write UTF-8 text, or its pieces, beside `path`, and put it there only when it is complete."""
    path, pieces = Path(path), [text] if isinstance(text, str) else text
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(pieces)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".neutralcvx-") as folder:
        draft = Path(folder, path.name)
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def as_csv(table: pd.DataFrame) -> str:
    """A table as CSV, with an apostrophe before any text that a spreadsheet would calculate."""
    return "".join(csv_pieces(table))


def as_json(table: pd.DataFrame) -> str:
    """A table as a list of records, with every digit of a number and null for a missing one."""
    return "".join(json_pieces(table))


def csv_pieces(table: pd.DataFrame) -> Iterator[str]:
    """`as_csv` in pieces, so that a long table's text is never held whole."""
    yield ",".join(_escaped(_arrow(as_text(pd.Series(table.columns)))).to_pylist()) + "\n"
    for rows in _blocks(table):
        fields = _csv_fields(rows)
        if len(fields) == 1:  # or an empty cell would be a blank line
            fields = [pc.if_else(pc.equal(fields[0], _text("")), _text('""'), fields[0])]
        yield _joined(pc.binary_join_element_wise(*fields, _text(",")), "\n") + "\n"


def json_pieces(table: pd.DataFrame) -> Iterator[str]:
    """`as_json` in pieces."""
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise ValueError(
            f"JSON cannot hold several columns called {quote(repeated)}. Give each a name of its "
            "own, or choose other columns with --keep."
        )
    yield "["
    for number, rows in enumerate(_blocks(table)):
        parts: list[Any] = []
        for name, column in rows.items():
            opening = ("," if parts else "\n  {") + f"\n    {_json_string(str(name))}:"
            parts += [_text(opening), pc.fill_null(_json_values(column), _text("null"))]
        records = pc.binary_join_element_wise(*parts, _text("\n  }"), _text(""))
        yield "," * (number > 0) + _joined(records, ",")
    yield "\n]\n"


def _blocks(table: pd.DataFrame) -> Iterable[pd.DataFrame]:
    if 0 < len(table) <= _BLOCK:  # slicing costs time for each column
        return [table]
    return (table.iloc[start : start + _BLOCK] for start in range(0, len(table), _BLOCK))


def _csv_fields(table: pd.DataFrame) -> list[Any]:
    """Each column's fields. PyArrow's own writer would quote every text, and pandas' is slow."""
    fields, texts = [], []
    for position, (_, column) in enumerate(table.items()):
        if column.dtype.kind in "iuf":
            fields.append(pc.fill_null(_number_texts(column), _text("")))
        else:
            fields.append(_arrow(as_text(column)))
            texts.append(position)
    # Short columns are escaped together, since every call compiles its patterns anew.
    n_rows, step = len(table), 1 + _BLOCK // (len(table) + 1)
    for start in range(0, len(texts), step):
        positions = texts[start : start + step]
        block = _escaped(pa.concat_arrays([fields[position] for position in positions]))
        for i, position in enumerate(positions):
            fields[position] = block.slice(i * n_rows, n_rows)
    return fields


def _escaped(texts: Any) -> Any:
    content = texts.buffers()[2].to_pybytes()  # one search of all the bytes spares most columns
    if any(sign in content for sign in b"=@+-"):
        is_formula = pc.match_substring_regex(texts, f"^{FORMULA}")
        if is_formula.true_count:
            texts = pc.if_else(is_formula, _between("'", texts, ""), texts)
    if any(sign in content for sign in b',"\r\n'):
        quoted = _between('"', pc.replace_substring(texts, '"', '""'), '"')
        texts = pc.if_else(pc.match_substring_regex(texts, r'[,"\r\n]'), quoted, texts)
    return texts


def _json_values(column: pd.Series) -> Any:
    if column.dtype.kind == "b":
        return _arrow(column).cast(pa.large_string())
    if column.dtype.kind in "iuf":
        return pc.if_else(pc.is_finite(_arrow(column)), _number_texts(column), None)
    coded = _arrow(as_text(column).where(column.notna())).dictionary_encode()
    strings = [_json_string(text) for text in coded.dictionary.to_pylist()]
    return pa.array(strings, pa.large_string()).take(coded.indices)


def _number_texts(column: pd.Series) -> Any:
    """The shortest texts that read back as the same numbers; null for a missing one."""
    texts = _arrow(column).cast(pa.large_string())
    if column.dtype.kind != "f":
        return texts
    # A whole float keeps its point, so that the column reads back as floats.
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
    return pc.if_else(is_whole, _between("", texts, ".0"), texts) if is_whole.true_count else texts


def _joined(texts: Any, separator: str) -> str:
    whole = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    return pc.binary_join(whole, _text(separator))[0].as_py()


def _between(before: str, texts: Any, after: str) -> Any:
    return pc.binary_join_element_wise(_text(before), texts, _text(after), _text(""))


def _arrow(column: pd.Series) -> Any:
    cells = pa.array(column.values, from_pandas=True)
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def _text(text: str) -> Any:
    return pa.scalar(text, pa.large_string())
