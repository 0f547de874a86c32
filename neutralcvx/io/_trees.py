"""Decision trees on a table's own columns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Discriminator, Field, FiniteFloat, Tag

from neutralcvx._typing import Array
from neutralcvx.io._columns import CategoryColumn, NumberColumn
from neutralcvx.io._predictor import Predictor
from neutralcvx.io._shapley import tree_parts
from neutralcvx.io._summary import Summary, shares_of

MAX_LEAVES = 64  # so that a set of a tree's leaves is one machine word

_TREES_AT_ONCE = 256
_ROWS_AT_ONCE = 512  # whose words stay in the processor's cache


def _kind_of_node(node: Any) -> str:
    return ("levels" if "among" in node else "cut") if isinstance(node, dict) else "leaf"


Node = Annotated[
    Annotated[FiniteFloat, Tag("leaf")]
    | Annotated["NumberSplit", Tag("cut")]
    | Annotated["CategorySplit", Tag("levels")],
    Discriminator(_kind_of_node),
]


@dataclass(frozen=True, kw_only=True)
class NumberSplit:
    """Go to `yes` where the input is at most a number, and else to `no`."""

    input: str
    at_most: FiniteFloat
    yes: Node
    no: Node


@dataclass(frozen=True, kw_only=True)
class CategorySplit:
    """Go to `yes` where the input is among some of its levels, and else to `no`."""

    input: str
    among: list[str]
    yes: Node
    no: Node


@dataclass(frozen=True, kw_only=True)
class Tree:
    """It adds the number at which a row arrives to the score at this position."""

    score: Annotated[int, Field(ge=0)]
    root: Node


@dataclass(frozen=True, kw_only=True)
class TreeModel(Predictor):
    """A sum of decision `trees` on a table's own columns. It predicts as a `TableModel` does."""

    inputs: list[Annotated[NumberColumn | CategoryColumn, Field(discriminator="type")]] = field(
        repr=False
    )
    trees: list[Tree] = field(repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        numeric = {one.name for one in self.inputs if isinstance(one, NumberColumn)}
        levels = {one.name: {*one.levels} for one in self.inputs if isinstance(one, CategoryColumn)}
        for number, tree in enumerate(self.trees):
            splits = list(_splits(tree.root))
            if len(splits) >= MAX_LEAVES:
                raise ValueError(f"tree {number} has more than {MAX_LEAVES} leaves")
            if tree.score >= len(self.intercept):
                raise ValueError(f"tree {number} adds to a score that the model lacks")
            for split in splits:
                if not (
                    split.input in numeric
                    if isinstance(split, NumberSplit)
                    else split.input in levels and levels[split.input] >= {*split.among}
                ):
                    raise ValueError(f"tree {number} tests {split.input!r} unlike its input")
        if self.summary and list(map(len, self.summary.leaves)) != self._sizes:
            raise ValueError("the summary must have a share for each leaf of each tree")

    @property
    def _sizes(self) -> list[int]:
        return [1 + len([*_splits(tree.root)]) for tree in self.trees]

    @property
    def splits(self) -> pd.Series:
        """How many splits of all trees test each column."""
        uses = Counter(split.input for tree in self.trees for split in _splits(tree.root))
        return pd.Series({one.name: uses[one.name] for one in self.inputs})

    def _add_to(self, scores: Array, inputs: pd.DataFrame) -> None:
        for sieve in self._sieves():
            sieve.add_to(scores, self.inputs, inputs)

    def _sieves(self) -> Iterator["_Sieve"]:
        for first in range(0, len(self.trees), _TREES_AT_ONCE):
            yield _Sieve(self.trees[first : first + _TREES_AT_ONCE])

    def _used(self) -> set[str]:
        return {split.input for tree in self.trees for split in _splits(tree.root)}

    def _summary_of(self, inputs: pd.DataFrame, weight: Array) -> Summary:
        blocks = (sieve.leaves(self.inputs, inputs) for sieve in self._sieves())
        reached = (one for block in blocks for one in np.vstack([found for _, found in block]).T)
        leaves = [shares_of(*pair, weight) for pair in zip(reached, self._sizes, strict=True)]
        return replace(super()._summary_of(inputs, weight), leaves=leaves)

    def _parts(self, inputs: pd.DataFrame, contrast: Array, summary: Summary) -> dict[str, Array]:
        columns = {one.name: one for one in self.inputs}
        cells = {
            name: (one.filled if isinstance(one, NumberColumn) else one.positions)(
                inputs[name].values
            )
            for name, one in columns.items()
        }
        parts = {name: np.zeros(len(inputs)) for name in columns}

        def passes(split: Any) -> Array:
            if isinstance(split, NumberSplit):
                return cells[split.input] <= split.at_most
            return _levels(columns[split.input]).isin(split.among)[cells[split.input]]

        for tree, shares in zip(self.trees, summary.leaves, strict=True):
            for name, part in tree_parts(tree.root, [*_splits(tree.root)], shares, passes).items():
                parts[name] += contrast[tree.score] * part
        return parts


def _levels(column: Any) -> pd.Index:
    """A category's levels by position, of which the last stands for any other label."""
    return pd.Index([*column.levels, None])


def _splits(node: Node) -> Iterator[NumberSplit | CategorySplit]:
    if isinstance(node, NumberSplit | CategorySplit):
        yield node
        yield from _splits(node.yes)
        yield from _splits(node.no)


class _Test(NamedTuple):
    """A split, and as bits the leaves of its tree that a row cannot reach if it fails there."""

    split: Any
    tree: int
    lost: int


class _Sieve:
    """Trees that are evaluated column by column, as in QuickScorer (Lucchese et al., 2015).

    Number a tree's leaves with `yes` before `no`. A row that fails a split cannot reach the leaves
    under its `yes`, and it arrives at the first leaf that no split rules out. So each cell looks up
    what it rules out in every tree at once, and no row walks down a tree.
    """

    def __init__(self, trees: list[Tree]) -> None:
        self._tests: dict[str, list[_Test]] = {}
        self._leaves = np.zeros((len(trees), MAX_LEAVES))
        self._scores = np.array([tree.score for tree in trees])
        n_leaves = max(self._number(tree.root, number, 0) for number, tree in enumerate(trees))
        self._word = np.min_scalar_type(2**n_leaves - 1)

    def _number(self, node: Node, tree: int, first: int) -> int:
        """Number the leaves under a node from `first`, and return the next number."""
        if not isinstance(node, NumberSplit | CategorySplit):
            self._leaves[tree, first] = node
            return first + 1
        middle = self._number(node.yes, tree, first)
        self._tests.setdefault(node.input, []).append(_Test(node, tree, 2**middle - 2**first))
        return self._number(node.no, tree, middle)

    def add_to(self, scores: Array, columns: list[Any], inputs: pd.DataFrame) -> None:
        """Add each row's leaves to its scores."""
        starts = np.arange(len(self._scores)) * MAX_LEAVES
        is_own = (self._scores[:, None] == np.arange(scores.shape[1])).astype(float)
        for rows, leaves in self.leaves(columns, inputs):
            scores[rows] += self._leaves.take(starts + leaves) @ is_own

    def leaves(self, columns: list[Any], inputs: pd.DataFrame) -> Iterator[tuple[slice, Array]]:
        """Some rows at a time, with the numbers of their leaves, of shape (n, n_trees)."""
        used = [one for one in columns if one.name in self._tests]
        lookups = [self._lookup(one, inputs[one.name].values) for one in used]
        for first in range(0, len(inputs), _ROWS_AT_ONCE):
            rows = slice(first, min(first + _ROWS_AT_ONCE, len(inputs)))
            lost = np.zeros((rows.stop - first, len(self._scores)), self._word)
            for table, lines in lookups:
                lost |= table.take(lines[rows], axis=0)
            # Adding 1 flips the bits up to the lowest 0.
            yield rows, np.bitwise_count(lost ^ (lost + 1)) - 1

    def _lookup(self, column: NumberColumn | CategoryColumn, cells: Any) -> tuple[Array, Array]:
        """A table (n_lines, n_trees) of the leaves that a value rules out, and each row's line."""
        tests = self._tests[column.name]
        if isinstance(column, NumberColumn):
            cuts = np.unique([test.split.at_most for test in tests])
            lines = np.searchsorted(cuts, column.filled(cells))
            passes = (np.append(cuts, np.inf) <= test.split.at_most for test in tests)
            n_lines = len(cuts) + 1
        else:
            levels, lines = _levels(column), column.positions(cells)
            passes, n_lines = (levels.isin(test.split.among) for test in tests), len(levels)
        table = np.zeros((n_lines, len(self._scores)), self._word)
        for test, is_passed in zip(tests, passes, strict=True):
            table[~is_passed, test.tree] |= test.lost
        return table, lines
