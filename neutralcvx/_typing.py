"""Type aliases that every layer shares."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Table: TypeAlias = Any
"""Row-aligned data as users hold it: a list, an array, a sparse matrix or a pandas object."""
