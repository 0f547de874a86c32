"""Decision trees on a table's own columns: version 2 of the model file."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Discriminator, Field, FiniteFloat, Tag

from neutralcvx._typing import Array
from neutralcvx.io._predictor import CategoryColumn, NumberColumn, Predictor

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

    version: ClassVar[int] = 2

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

    @property
    def splits(self) -> pd.Series:
        """How many splits of all trees test each column."""
        uses = Counter(split.input for tree in self.trees for split in _splits(tree.root))
        return pd.Series({one.name: uses[one.name] for one in self.inputs})

    def _add_to(self, scores: Array, inputs: pd.DataFrame) -> None:
        for first in range(0, len(self.trees), _TREES_AT_ONCE):
            _Sieve(self.trees[first : first + _TREES_AT_ONCE]).add_to(scores, self.inputs, inputs)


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
        used = [one for one in columns if one.name in self._tests]
        lookups = [self._lookup(one, inputs[one.name].values) for one in used]
        starts = np.arange(len(self._scores)) * MAX_LEAVES - 1
        is_own = (self._scores[:, None] == np.arange(scores.shape[1])).astype(float)
        for first in range(0, len(scores), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            lost = np.zeros((len(scores[rows]), len(starts)), self._word)
            for table, lines in lookups:
                lost |= table.take(lines[rows], axis=0)
            # Adding 1 flips the bits up to the lowest 0.
            scores[rows] += self._leaves.take(starts + np.bitwise_count(lost ^ (lost + 1))) @ is_own

    def _lookup(self, column: NumberColumn | CategoryColumn, cells: Any) -> tuple[Array, Array]:
        """A table (n_lines, n_trees) of the leaves that a value rules out, and each row's line."""
        tests = self._tests[column.name]
        if isinstance(column, NumberColumn):
            cuts = np.unique([test.split.at_most for test in tests])
            lines = np.searchsorted(cuts, column.filled(cells))
            passes = (np.append(cuts, np.inf) <= test.split.at_most for test in tests)
            n_lines = len(cuts) + 1
        else:
            levels, lines = pd.Index([*column.levels, None]), column.positions(cells)
            passes, n_lines = (levels.isin(test.split.among) for test in tests), len(levels)
        table = np.zeros((n_lines, len(self._scores)), self._word)
        for test, is_passed in zip(tests, passes, strict=True):
            table[~is_passed, test.tree] |= test.lost
        return table, lines
