"""Training rows in blocks. Every pass over the data is a sum of small results, one per block."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from neutralcvx._typing import Array
from neutralcvx.problems._design import Design, Scaling, StandardisedDesign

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
        Whatever the problem keeps of g(v | x).
    """

    inputs: Any
    weight: Array
    target: Array
    viewpoint: Array

    def select(self, rows: slice | Array) -> "Block":
        """Some of the rows."""
        return Block(
            self.inputs[rows], self.weight[rows], self.target[rows], self.viewpoint[:, rows]
        )

    def split(self) -> list["Block"]:
        """The same rows, in blocks of a good size."""
        n_rows, n_features = self.inputs.shape
        size = min(max(_BLOCK_ENTRIES // n_features, 256), _MAX_DENSE_ROWS)
        size = _SPARSE_ROWS if sparse.issparse(self.inputs) else size
        if n_rows <= size:
            return [self]
        return [self.select(slice(start, start + size)) for start in range(0, n_rows, size)]

    def design(self, scaling: Scaling | None) -> Any:
        """The standardised inputs. Without a scaling they are standardised already."""
        return StandardisedDesign(self.inputs) if scaling is None else Design(self.inputs, scaling)


def add_up(results: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add tuples entry by entry, holding only one at a time."""
    results = iter(results)
    total = next(results)
    for result in results:
        total = tuple(a + b for a, b in zip(total, result, strict=True))
    return total


class Rows:
    """Blocks in this process: views of a dense or memory-mapped array, or sparse matrices."""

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
        return heaviest_row(block)

    def dot(self, scaling: Scaling, weights: Array) -> Array:
        """`Design.dot` on all rows."""
        return np.hstack([block.design(scaling).dot(weights) for block in self.blocks])

    def weighted_sums(self, scaling: Scaling, row_weights: Array) -> Array:
        """`Design.weighted_sums` on all rows."""
        ends = np.cumsum([len(block.weight) for block in self.blocks])[:-1]
        parts = zip(self.blocks, np.hsplit(row_weights, ends), strict=True)
        return np.sum([block.design(scaling).weighted_sums(part) for block, part in parts], axis=0)

    def gather(self) -> Block:
        """All rows as one block, for CVXPY expressions that have a term for each row."""
        inputs, weight, target, viewpoint = zip(*self.blocks, strict=True)
        stack = partial(sparse.vstack, format="csr") if sparse.issparse(inputs[0]) else np.vstack
        return Block(stack(inputs), np.hstack(weight), np.hstack(target), np.hstack(viewpoint))

    @property
    def are_dense_and_local(self) -> bool:
        """Whether rows can be sampled cheaply."""
        return not sparse.issparse(self.blocks[0].inputs)


def heaviest_row(block: Block) -> Array | None:
    """The inputs of the block's row of most weight, or None if they are sparse."""
    if sparse.issparse(block.inputs):
        return None
    return np.array(block.inputs[block.weight.argmax()], dtype=np.float64)


def measure_columns(rows: Rows, ridge: float) -> tuple[Scaling, Array]:
    """Choose each column's centre and scale, in one pass that also finds missing values.

    The scale is sqrt(variance + ridge), so that every coordinate has about the same curvature.
    Also returns the variances.
    """
    # Moments around an actual row lose no precision to an offset, and are 0 for a constant column.
    anchor = rows.first_row()
    mean, mean_square = rows.sum(_moments, anchor)
    refuse_nonfinite(mean_square)
    variance = mean_square - mean**2
    varies = variance > 1e-14 * mean_square
    centre = mean if anchor is None else mean + anchor
    scale = np.where(varies, np.sqrt(np.abs(variance) + ridge), np.maximum(np.abs(centre), 1))
    has_offsets = bool((np.abs(centre) > 1e3 * scale).any())
    return Scaling(centre, scale, has_offsets), np.where(varies, variance, 0.0)


def refuse_nonfinite(column_sums: Array) -> None:
    """Raise if a sum over each column shows that X has a missing or infinite value."""
    columns = np.flatnonzero(~np.isfinite(column_sums))
    if len(columns):
        raise ValueError(
            f"Input X contains NaN, infinity or a value too large to square, in {len(columns)} "
            f"column(s) (the first at position {columns[0]}). Fill or drop those values."
        )


def _moments(block: Block, anchor: Array | None) -> tuple[Array, Array]:
    with np.errstate(invalid="ignore", over="ignore"):
        if anchor is None:
            X = block.inputs.astype(np.float64, copy=False)
            return block.weight @ X, block.weight @ X.power(2)
        deviations = block.inputs - anchor
        return block.weight @ deviations, block.weight @ np.square(deviations, out=deviations)
