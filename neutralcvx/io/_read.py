"""From a file to a `UserTable`: which reader takes which format."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from neutralcvx._terms import option
from neutralcvx._validation import check_choice
from neutralcvx.io._delimited import read_delimited
from neutralcvx.io._layout import Layout, without_padding
from neutralcvx.io._parquet import PARQUET, find_parts, read_parquet
from neutralcvx.io._source import read_bytes, unpack
from neutralcvx.io._table import UserTable
from neutralcvx.io._typed import read_arff, read_stata
from neutralcvx.io._workbook import read_workbook

_OTHER_FORMATS = {
    suffix: name
    for name, suffixes in {
        "an Excel workbook of another kind than .xlsx": ".xls .xlsb",
        "an OpenDocument spreadsheet": ".ods",
        "a Numbers spreadsheet": ".numbers",
        "an SPSS file": ".sav .zsav",
        "a SAS file": ".sas7bdat .xpt",
        "an R data file": ".rds .rda .rdata",
        "an Arrow file": ".feather .arrow",
        "a pickle": ".pkl .pickle",
        "a database": ".db .sqlite .duckdb .mdb .accdb .dbf",
        "a file of arrays": ".npy .npz .mat .h5 .hdf5",
        "JSON": ".json .jsonl .ndjson",
        "a document": ".html .htm .xml .pdf .docx",
        "an archive of another kind than .zip": ".tar .tgz .7z .rar",
    }.items()
    for suffix in suffixes.split()
}
_NO_DELIMITED_TEXT = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*(?:[{<]|\[\s*[\[{\"\d]|%PDF)|\x00")


def read_table(
    path: str | Path,
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    missing: Iterable[str] = (),
    header: bool = True,
) -> UserTable:
    """Read a table as the command line does, with every cell as it was typed.

    Parameters
    ----------
    path : path
        A .parquet, .xlsx, .dta or .arff file, or else delimited text. It may be packed as .gz,
        .bz2, .xz, .zst or .zip. A folder holds the parts of a Parquet table, and "-" is standard
        input.
    encoding : str
    separator : str, optional
        By default whichever of comma, semicolon, tab and bar gives rows of equal length.
    decimal : {".", ","}, optional
        Needed only if no column of the file shows whether 1,234 is more or less than 2.
    skip_rows : int, optional
        The number of lines above the header. By default those that are mostly empty.
    sheet : str, optional
        The name of a worksheet; by default the first that is visible.
    missing : list of str
        Further values that stand for an empty cell, such as "-999".
    header : bool
        If False, text or a worksheet starts with its data, and the columns are "1", "2", ...

    Returns
    -------
    UserTable
        For `TableModel.predict`. Its `cells` are a DataFrame.
    """
    path = Path(path)
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    name = "standard input" if str(path) == "-" else path.name or path.resolve().name
    shown = name if str(path) == "-" else repr(name)
    try:
        files = find_parts(path) if path.is_dir() else [path]
        contents = {file: read_bytes(file) for file in files}
    except ValueError as error:
        raise ValueError(f"Cannot read {shown}: {error}") from error
    try:
        if path.is_dir():
            cells = read_parquet({file.relative_to(path): contents[file] for file in files})
        else:
            content, suffix = unpack(contents[path], path)
            cells = _read(content, suffix, Layout(header, skip_rows), encoding, separator, sheet)
        cells = without_padding(cells)
    except (MemoryError, Warning):
        raise
    except Exception as error:  # a damaged file fails in as many ways as there are readers
        raise ValueError(f"Cannot read {shown}: {error}") from error
    digest = hashlib.sha256()
    for content in contents.values():
        digest.update(content)
    return UserTable(cells, name, digest.hexdigest(), decimal, tuple(missing))


def _read(
    content: bytes,
    suffix: str,
    layout: Layout,
    encoding: str,
    separator: str | None,
    sheet: str | None,
) -> pd.DataFrame:
    if suffix in PARQUET:
        return read_parquet({Path(): content})
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(content, sheet, layout)
    if suffix == ".dta":
        return read_stata(content)
    # Many programs export delimited text under a name such as .xls, and that is read.
    if (
        suffix in _OTHER_FORMATS
        and encoding == "utf-8"
        and _NO_DELIMITED_TEXT.search(content[:999])
    ):
        raise ValueError(f"it is {_OTHER_FORMATS[suffix]}. Save the table as CSV, xlsx or Parquet.")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        if suffix in _OTHER_FORMATS:
            other = f"If it is {_OTHER_FORMATS[suffix]}, save the table as CSV, xlsx or Parquet."
        else:
            other = "A file that is no text needs its extension, such as .xlsx, .parquet or .gz."
        raise ValueError(
            f"it is not {encoding} text ({error}). Name its encoding with {option.encoding}, such "
            f"as cp1252 or utf-16. {other}"
        ) from error
    return read_arff(text) if suffix == ".arff" else read_delimited(text, separator, layout)
