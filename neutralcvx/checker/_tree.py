"""Follow a proof's tree of boxes from the root to every leaf."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from neutralcvx.checker._balls import Balls, Ellipsoid, Floats, Forms, Quadratic, balls, require
from neutralcvx.checker._curves import Curve, lowest

Arrays = Mapping[str, Any]


class Block(NamedTuple):
    """Rows that add Σ weight · h(z) to a Lagrangian, and their numbers."""

    rows: Any
    forms: Forms
    weight: Balls


class Lagrangians(ABC):
    """A problem's Lagrangians, each a quadratic plus the sums over some blocks of rows."""

    curve: Curve

    @abstractmethod
    def opening(self, level: float) -> Ellipsoid:
        """An ellipsoid that holds every θ whose objective is at most `level`."""

    @abstractmethod
    def block(self, key: int) -> Block:
        """One block."""

    @abstractmethod
    def terms(self, ids: Any, multipliers: Balls) -> tuple[Quadratic, dict[int, Balls]]:
        """For some constraints: the quadratic, and each block's costs, by its key."""

    def under(self, key: int, cost: Balls, parabolas: Floats, ends: Floats) -> Quadratic:
        """A quadratic that is at most a block's sum, within the boxes."""
        _, forms, weight = self.block(key)
        slope, kappa = weight * balls(parabolas)
        offset = weight @ lowest(self.curve, cost, parabolas, ends)
        return Quadratic(offset, forms.sums(slope), forms.gram(kappa))


@dataclass
class _Node:
    """The parent's θ that lie in an ellipsoid, and on one side of any (row, side, at) `cut`."""

    parent: "_Node | None"
    ellipsoid: Ellipsoid
    bound: float
    cut: tuple[int, int, float] | None = None
    known: dict[int, Floats] = field(default_factory=dict)

    def boxes(self, key: int, block: Block) -> Floats:
        """Limits on the block's scores, of shape (2, n)."""
        path: list[Any] = [self]
        while path[-1] is not None and key not in path[-1].known:
            path.append(path[-1].parent)
        ends = path[-1].known[key] if path[-1] else np.array([[-np.inf], [np.inf]])
        for node in reversed(path[:-1]):
            if node.cut is None:
                low, high = node.ellipsoid.boxes(block.forms)
            else:
                row, side, at = node.cut
                low = np.where((block.rows == row) & (side == 1), at, -np.inf)
                high = np.where((block.rows == row) & (side == 0), at, np.inf)
            node.known[key] = ends = np.array([np.maximum(ends[0], low), np.minimum(ends[1], high)])
        return ends


def leaves(problem: Lagrangians, proof: Arrays, level: float) -> Iterator[float]:
    """A lower bound for each leaf, and ∞ after every other step. The leaves cover every θ."""
    steps, first = proof["steps"], problem.opening(level)
    following = {(int(parent), int(side)): k for k, (parent, side, *_) in enumerate(steps)}
    # A step has one parent, so no path from the root can come round to a step again.
    pending = [((-1, 0), _Node(None, first, min(first.minimum, level)))]
    while pending:
        place, node = pending.pop()
        if (k := following.get(place)) is None or node.bound >= node.ellipsoid.level:
            yield node.bound
            continue
        _, _, row, value, share = steps[k]
        if row >= 0:
            cuts = {(k, side): (int(row), side, value) for side in (0, 1)}
            pending += [
                (at, _Node(node, node.ellipsoid, node.bound, cut)) for at, cut in cuts.items()
            ]
        else:
            parts = (proof[f"{name}_{k}"] for name in ("constraints", "multipliers", "parabolas"))
            pending.append(((k, 0), _tightened(problem, node, value, share, *parts)))
        yield np.inf


def _tightened(
    problem: Lagrangians,
    node: _Node,
    level: float,
    share: float,
    ids: Any,
    multipliers: Floats,
    parabolas: Floats,
) -> _Node:
    """Beyond the `level` nothing is left to show, so the node's bound is at most that."""
    require(
        (multipliers >= 0).all() and 0 <= share <= 1, "A multiplier or a share is out of range."
    )
    total, costs = problem.terms(ids, balls(multipliers))
    level, blocks = min(level, node.ellipsoid.level), {key: problem.block(key) for key in costs}
    boxes = {key: node.boxes(key, block) for key, block in blocks.items()}
    if any((low > high).any() for low, high in boxes.values()):
        return _Node(node, node.ellipsoid, node.ellipsoid.level)
    for (key, cost), own in zip(costs.items(), np.hsplit(parabolas, len(costs)), strict=True):
        total += problem.under(key, cost, own, boxes[key])
    mixture = total * arb(share) + node.ellipsoid.quadratic * (1 - arb(share))
    ellipsoid = Ellipsoid(mixture, level)
    child = _Node(node, ellipsoid, max(node.bound, min(ellipsoid.minimum, level)))
    if any(np.greater(*child.boxes(key, block)).any() for key, block in blocks.items()):
        child.bound = max(child.bound, level)
    return child
