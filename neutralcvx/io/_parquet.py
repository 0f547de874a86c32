"""Parquet, as one file or as a folder of parts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from neutralcvx._validation import warn
from neutralcvx.io._cells import TEXT, quote
from neutralcvx.io._limits import CELL_BYTES, check_size, check_width
from neutralcvx.io._typed import as_cells

PARQUET = (".parquet", ".pq", ".parq")

_VERSIONED = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
_BATCH_ROWS = 1024
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# NumPy's integers have no empty cell, and its floats would round a long ID.
_DTYPES = {pa.string(): TEXT, pa.large_string(): TEXT} | {
    pa.type_for_alias(f"{kind.lower()}{bits}"): pd.api.types.pandas_dtype(f"{kind}{bits}")
    for kind in ("Int", "UInt")
    for bits in (8, 16, 32, 64)
}


def find_parts(folder: Path) -> list[Path]:
    """The Parquet files in a folder and below it, with part 2 before part 10."""
    for kind, record in _VERSIONED.items():
        if any(folder.glob(record)):
            raise ValueError(
                f"it is a table of {kind}, which keeps old and deleted rows. Export it as Parquet."
            )
    files = [
        file
        for file in folder.rglob("*")
        # Spark and Dask give their records, such as _SUCCESS, these prefixes.
        if file.is_file()
        and not any(name[0] in "._" and "=" not in name for name in file.relative_to(folder).parts)
    ]
    parts = [file for file in files if file.suffix.lower() in PARQUET]
    if not parts:
        raise ValueError("it is a folder with no .parquet file in it. Name the table's file.")
    if others := sorted(file.name for file in set(files) - set(parts)):
        warn(f"Only the folder's .parquet files are read, and not {quote(others)}.")
    check_size(sum(part.stat().st_size for part in parts))
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), str(part)))


def read_parquet(parts: dict[Path, bytes]) -> pd.DataFrame:
    """The rows of all the parts, each given under its path within their folder."""
    _check_limits(list(parts.values()))
    pd.DataFrame().to_parquet()  # tells PyArrow of pandas' periods, which it would read as counts
    tables = {path: _read_part(path, content) for path, content in parts.items()}
    first, *_ = tables
    for path, table in tables.items():
        if odd := sorted(set(table.column_names) ^ set(tables[first].column_names)):
            raise ValueError(
                f"only one of its parts {quote([first, path])} has {quote(odd)}. A folder must "
                "hold the parts of one table."
            )
    table = tables[first]
    if len(tables) > 1:
        table = pa.concat_tables(map(_with_range, tables.values()), promote_options="permissive")
    frame = table.to_pandas(types_mapper=_DTYPES.get)
    return as_cells(frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True))


def _read_part(path: Path, content: bytes) -> pa.Table:
    """One file, with a column of text for each folder above it that is named like sex=F."""
    table = pq.ParquetFile(pa.py_buffer(content)).read()
    for folder in path.parent.parts:
        name, is_partition, value = map(unquote, folder.partition("="))
        if is_partition and name not in table.column_names:
            cell = "" if value == _NO_PARTITION else value
            table = table.append_column(name, pa.repeat(cell, len(table)))
    return table


def _with_range(part: pa.Table) -> pa.Table:
    """A named index of consecutive numbers is stored as a note, which joining would lose."""
    for index in (part.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *part.column_names):
            numbers = pa.array(range(index["start"], index["stop"], index["step"]), pa.int64())
            part = part.add_column(0, str(index["name"]), numbers)
    return part


def _check_limits(contents: list[bytes]) -> None:
    """Refuse a table by what its parts declare, and then by the length of its text."""
    cell_bytes = page_bytes = text_bytes = 0
    for content in contents:
        metadata = pq.read_metadata(pa.py_buffer(content))
        check_width(metadata.num_columns)
        for position, chunk in _chunks(metadata):
            length = max(CELL_BYTES, metadata.schema.column(position).length or 0)
            cell_bytes += length * chunk.num_values
            page_bytes += chunk.total_uncompressed_size * (chunk.physical_type == "BYTE_ARRAY")
    check_size(max(cell_bytes, page_bytes))
    for content in contents:
        for n_bytes in _text_sizes(content):
            text_bytes += n_bytes
            check_size(text_bytes)


def _chunks(metadata: Any) -> Iterator[tuple[int, Any]]:
    """Each column's position and its record, in each group of rows."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        yield from enumerate(map(group.column, range(group.num_columns)))


def _text_sizes(content: bytes) -> Iterator[int]:
    """The bytes of text, piece by piece. A file stores a repeated text once, and gives no total."""
    metadata = pq.read_metadata(pa.py_buffer(content))
    texts = [chunk for _, chunk in _chunks(metadata) if chunk.physical_type == "BYTE_ARRAY"]
    # PyArrow cannot read the delta encodings as dictionaries, so those come a few rows at a time.
    delta = {one.path_in_schema for one in texts if "DELTA" in "".join(one.encodings)}
    coded = {one.path_in_schema for one in texts} - delta
    file = pq.ParquetFile(pa.py_buffer(content), metadata=metadata, read_dictionary=list(coded))
    for group in range(metadata.num_row_groups):
        yield sum(map(_text_size, file.read_row_group(group, list(coded)).columns))
    if delta:
        yield from (batch.nbytes for batch in file.iter_batches(_BATCH_ROWS, columns=list(delta)))


def _text_size(cells: Any) -> int:
    """The bytes that an Arrow column of text takes once its dictionaries are spelt out."""
    if isinstance(cells, pa.ChunkedArray):
        return sum(map(_text_size, cells.chunks))
    if isinstance(cells, pa.DictionaryArray):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    if isinstance(cells, pa.StructArray):
        return sum(map(_text_size, cells.flatten()))
    return _text_size(cells.values) if hasattr(cells, "values") else cells.nbytes
