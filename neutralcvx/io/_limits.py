"""How large a table may be."""

MAX_BYTES = 2 * 10**9
MAX_COLUMNS = 10_000
MAX_CELL_LINES = 20
"""Of a quoted cell that holds separators enough to be rows."""

CELL_BYTES = 8
"""What a cell of a Parquet file or a workbook counts, at the least."""


def check_size(n_bytes: int) -> None:
    """Refuse a table that takes too many bytes."""
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"the table is larger than the limit of {MAX_BYTES / 1e9:g} GB, unpacked. Fit on a "
            "sample of its rows and predict in parts, or use the Python interface."
        )


def check_width(n_columns: int, remedy: str = "The Python interface takes wider matrices.") -> None:
    """Refuse a table with too many columns."""
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"it has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. {remedy}"
        )
