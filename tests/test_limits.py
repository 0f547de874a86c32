"""Files just past the real limits are refused by a process that could not hold them."""

import gzip
import io
import multiprocessing
import re
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from tests.cli import refused, run_json

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

CAP = 10**9
MEGABYTE = b"1,0,F\n" * (10**6 // 6 + 1)
FIT = "--target=y", "--sensitive=sex", "--folds=0"
SHEET = "xl/worksheets/sheet1.xml"
TOO_LARGE = "larger than the limit of 2 GB"


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))


@pytest.fixture(scope="module")
def capped():
    """Call a function in one other process, so that the imports are paid for once."""
    context = multiprocessing.get_context("spawn")
    with pytest.MonkeyPatch.context() as patch:
        # The cap counts what is reserved, as by each thread and by Arrow's own allocator.
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MALLOC_ARENA_MAX"):
            patch.setenv(name, "1")
        patch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")
        with ProcessPoolExecutor(1, context, cap_memory) as pool:
            yield lambda function, *arguments: pool.submit(function, *arguments).result()


def test_the_cap_holds(capped):
    with pytest.raises(MemoryError):
        capped(bytearray, CAP)


def sparse(path):
    with path.open("wb") as file:
        file.truncate(2 * 10**9 + 1)


def packed(path):
    """Packed streams may follow one another, so one megabyte is packed once and repeated."""
    pack = gzip.compress if path.suffix == ".gz" else pa.Codec("zstd").compress
    path.write_bytes(bytes(pack(MEGABYTE)) * 2001)


@cache
def zip_of_a_vast_sheet():
    content = io.BytesIO()
    with (
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(SHEET, "w") as member,
    ):
        for _ in range(2001):
            member.write(bytes(10**6))
    return content.getvalue()


def zipped(path):
    path.write_bytes(zip_of_a_vast_sheet())


def shared_text(path):
    """A workbook stores one text of 32,000 characters, and its cells refer to that."""
    with_cells()(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    rows = ("<row>" + '<c t="s"><v>0</v></c>' * 100 + "</row>") * 626
    parts[SHEET] = re.sub("(?<=<sheetData>).*(?=</sheetData>)", rows, parts[SHEET])
    parts["xl/sharedStrings.xml"] = (
        f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>{"x" * 32_000}</t></si></sst>'
    )
    entry = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", entry)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def many_cells(path):
    """250 million cells and a few more."""
    zeros = pa.array(np.zeros(10**6 + 1, dtype=bool))
    pq.write_table(pa.table({f"x{i}": zeros for i in range(250)}), path, write_statistics=False)


def repeated_text(path):
    note = pa.DictionaryArray.from_arrays(np.zeros(100_001, dtype=np.int32), ["x" * 20_000])
    pq.write_table(pa.table({"note": note}), path, store_schema=False, write_statistics=False)


def repeated_text_in_lists(path):
    note = pa.DictionaryArray.from_arrays(np.zeros(100_001, dtype=np.int32), ["x" * 20_000])
    notes = pa.ListArray.from_arrays([0, len(note)], note)
    pq.write_table(pa.table({"notes": notes}), path, store_schema=False, write_statistics=False)


def parts(path):
    """Each is within the limit."""
    path.mkdir()
    note = pa.DictionaryArray.from_arrays(np.zeros(50_001, dtype=np.int32), ["x" * 20_000])
    for name in ("1.parquet", "2.parquet"):
        pq.write_table(pa.table({"note": note}), path / name, write_statistics=False)


def wide(path):
    table = pd.DataFrame(np.eye(2, 10_001, dtype=int)).add_prefix("x")
    (table.to_csv if path.suffix == ".csv" else table.to_parquet)(path, index=False)


def with_cells(**cells):
    def write(path):
        book = openpyxl.Workbook()
        for row in [["x", "y", "sex"], *([i % 7, i % 2, "FFM"[i % 3]] for i in range(40))]:
            book.active.append(row)
        for place, value in cells.items():
            book.active[place] = value
        book.save(path)

    return write


def diagonal(path):
    """25,001 rows × 10,000 columns, with one cell in each row."""
    book = openpyxl.Workbook()
    for row in range(25_001):
        book.active.cell(row + 1, row + 1 if row < 10_000 else 1, 1)
    book.save(path)


def table_of(n_rows, **levels):
    """Columns that go round so many labels, or whole numbers if the count is negative."""

    def write(path):
        rows = np.arange(n_rows)
        columns = {
            name: rows % -n if n < 0 else np.char.add("level ", (rows % n).astype(str))
            for name, n in ({"x": -7, "y": 2, "sex": 3} | levels).items()
        }
        pq.write_table(pa.table(columns), path)

    return write


CASES = [
    ("sparse.csv", sparse, TOO_LARGE),
    ("sparse.xlsx", sparse, TOO_LARGE),
    ("a.csv.gz", packed, TOO_LARGE),
    ("a.csv.zst", packed, TOO_LARGE),
    ("a.csv.zip", zipped, TOO_LARGE),
    ("packed.xlsx", zipped, TOO_LARGE),
    ("text.xlsx", shared_text, TOO_LARGE),
    ("diagonal.xlsx", diagonal, TOO_LARGE),
    ("cells.parquet", many_cells, TOO_LARGE),
    ("text.parquet", repeated_text, TOO_LARGE),
    ("lists.parquet", repeated_text_in_lists, TOO_LARGE),
    ("parts", parts, TOO_LARGE),
    ("wide.csv", wide, "10,001 columns, and the limit is 10,000"),
    ("wide.parquet", wide, "10,001 columns, and the limit is 10,000"),
    ("far.xlsx", with_cells(XFD1048576="note"), "limit is 10,000. Delete the cell XFD1048576"),
    ("low.xlsx", with_cells(NTP1048576="note"), "'y' in row 1048576"),
    ("classes.parquet", table_of(1000, y=101), "101 classes; the limit is 100"),
    ("groups.parquet", table_of(2000, sex=501), "501 groups; the limit is 500"),
    ("numbers.parquet", table_of(1000, sex=-21), "21 distinct numbers"),
    ("by groups.parquet", table_of(200_001, sex=500), "their product is 100,000,000"),
    ("by classes.parquet", table_of(1_000_001, y=100), "their product is 100,000,000"),
    (
        "coefficients.parquet",
        table_of(2000, y=100, **{f"job{i}": 97 for i in range(21)}),
        "coefficients; the limit is 200,000",
    ),
]


@pytest.mark.parametrize(("name", "write", "message"), CASES, ids=[case[0] for case in CASES])
@pytest.mark.slow
def test_a_file_past_a_limit_is_refused_under_the_cap(name, write, message, capped, tmp_path):
    write(tmp_path / name)
    assert message in capped(refused, "fit", tmp_path / name, *FIT)


def test_a_sheet_with_a_far_cell_within_the_limits_is_read_under_the_cap(capped, tmp_path):
    with_cells(NTP1048576="note")(tmp_path / "a.xlsx")
    found = capped(run_json, "fit", tmp_path / "a.xlsx", *FIT, "--drop-incomplete")
    assert (found["n_rows"], found["numeric"]) == (40, ["x"])


@pytest.mark.parametrize("padding", ["\n", "," * 99 + "\r\n"])
def test_a_table_padded_to_a_million_rows_is_read_under_the_cap(padding, capped, tmp_path):
    table = pd.DataFrame(np.eye(40, 98, dtype=int)).add_prefix("x")
    text = table.assign(y=[0, 1] * 20, sex=list("FFMM") * 10).to_csv(index=False)
    (tmp_path / "a.csv").write_text(text + padding * 10**6)
    assert capped(run_json, "fit", tmp_path / "a.csv", *FIT)["n_rows"] == 40
