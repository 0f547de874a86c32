"""Training rows in blocks. Every pass over the data is a sum of small results, one per block."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neutralcvx._rows._design import Design, Scaling, SplitDesign, StandardisedDesign
from neutralcvx._typing import Array

_BLOCK_ENTRIES = 2**19  # a block of float64 then stays in the processor's cache during its turn
_MAX_DENSE_ROWS = 8192
_SPARSE_ROWS = 2**17


class Block(NamedTuple):
    """Consecutive rows.

    Attributes
    ----------
    inputs : matrix of shape (n, n_features)
    weight : array of shape (n,)
        Each row's share of the total weight.
    target : array of shape (n,)
    viewpoint : array of shape (n_columns, n)
        Whatever the constraints keep of each row, such as g(v | x).
    scaling : Scaling or None
        None if the inputs are standardised already.
    """

    inputs: Any
    weight: Array
    target: Array
    viewpoint: Array
    scaling: Scaling | None = None

    def select(self, rows: slice | Array) -> "Block":
        """Select some of the rows."""
        parts = self.inputs[rows], self.weight[rows], self.target[rows], self.viewpoint[:, rows]
        return Block(*parts, self.scaling)

    def split(self) -> list["Block"]:
        """Split the rows into blocks that fit the processor's cache."""
        n_rows, n_features = self.inputs.shape
        size = min(max(_BLOCK_ENTRIES // n_features, 256), _MAX_DENSE_ROWS)
        size = _SPARSE_ROWS if sparse.issparse(self.inputs) else size
        if n_rows <= size:
            return [self]
        return [self.select(slice(start, start + size)) for start in range(0, n_rows, size)]

    @property
    def design(self) -> Any:
        """The standardised inputs."""
        if isinstance(self.inputs, SplitDesign):
            return self.inputs
        if self.scaling is None:
            return StandardisedDesign(self.inputs)
        return Design(self.inputs, self.scaling)


def add_up(results: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add tuples entry by entry, holding only one at a time."""
    results = iter(results)
    total = next(results)
    for result in results:
        total = tuple(a + b for a, b in zip(total, result, strict=True))
    return total


def stacked(parts: Sequence[Any]) -> Any:
    """Dense or sparse matrices, one below the other."""
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)


class Rows:
    """Blocks in this process: views of a dense or memory-mapped array, or sparse matrices."""

    are_local = True

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        """Add up `function(block, *args)` over the blocks."""
        return add_up(function(block, *args) for block in self.blocks)

    def map(self, function: Callable[..., Block], *args: Any) -> "Rows":
        """The blocks `function(block, *args)`, kept where the rows are."""
        return Rows([function(block, *args) for block in self.blocks])

    def first_row(self) -> Array | None:
        """A row of inputs that has weight, or None if the inputs are sparse."""
        block = next(block for block in self.blocks if block.weight.any())
        if sparse.issparse(block.inputs):
            return None
        return np.array(block.inputs[block.weight.argmax()], dtype=np.float64)

    def dot(self, weights: Array) -> Array:
        """`Design.dot` on all rows."""
        return np.hstack([block.design.dot(weights) for block in self.blocks])

    def weighted_sums(self, row_weights: Array) -> Array:
        """`Design.weighted_sums` on all rows."""
        return np.sum([block.design.weighted_sums(w) for block, w in self.beside(row_weights)], 0)

    def grams(self, row_weight: Array) -> Array:
        """`Design.grams` on all rows, for one weight of shape (n_rows,)."""
        return add_up((b.design.grams(w)[0],) for b, w in self.beside(row_weight[None]))[0]

    def beside(self, table: Array) -> Iterable[tuple[Block, Array]]:
        """Pair each block with its part of a table of shape (m, n_rows)."""
        ends = np.cumsum([len(block.weight) for block in self.blocks])[:-1]
        return zip(self.blocks, np.hsplit(table, ends), strict=True)

    def column(self, name: str) -> Array:
        """The "weight", "target" or "viewpoint" of all rows."""
        return np.hstack([getattr(block, name) for block in self.blocks])

    def gather(self) -> Block:
        """All rows as one block."""
        columns = map(self.column, ("weight", "target", "viewpoint"))
        return Block._make(
            [stacked([b.inputs for b in self.blocks]), *columns, self.blocks[0].scaling]
        )
