"""A tree's value as a sum of one part for each input: its Shapley values, as in TreeSHAP.

Where an input is unknown, a row follows both branches of its splits, in the shares in which the
training rows did (Lundberg et al., 2020). Take a leaf of value v whose path tests the inputs j.
Let o_j be 1 if the row passes all those tests of j, and z_j the product of their shares. Then

    φ_j = v (o_j − z_j) ∫₀¹ Π_{k ≠ j} (z_k + t (o_k − z_k)) dt

The integrand is a polynomial, so a few Gauss–Legendre points give it exactly.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from neutralcvx._typing import Array

_LEAST_SHARE = 1e-12  # of a leaf that no training row reached

Path = list[tuple[int, bool, float]]
"""Each split's number, whether the path passes it, and the share of its rows that go that way."""


def tree_parts(
    root: Any, splits: list[Any], shares: list[float], passes: Callable[[Any], Array]
) -> dict[str, Array]:
    """Each tested input's part of a tree's value, of shape (n_rows,).

    Parameters
    ----------
    root : Node
    splits : list
        All of its splits, each before those under it, and `yes` before `no`.
    shares : list of float
        Of the training rows at each leaf.
    passes : callable
        Marks the rows that go to a split's `yes`.
    """
    if not splits:
        return {}
    words = sum(passes(one).astype(np.uint64) << np.uint64(i) for i, one in enumerate(splits))
    kinds, patterns = pd.factorize(np.asarray(words))  # rows that pass the same splits are alike
    passed = (patterns >> np.arange(len(splits), dtype=np.uint64)[:, None]) % 2 == 1
    parts = {one.input: np.zeros(len(patterns)) for one in splits}
    numbers = {id(one): number for number, one in enumerate(splits)}
    for value, path in _paths(root, numbers, iter(shares))[1]:
        names = list(dict.fromkeys(splits[number].input for number, _, _ in path))
        o, z = np.ones((len(names), len(patterns))), np.ones((len(names), 1))
        for number, is_yes, share in path:
            o[j := names.index(splits[number].input)] *= passed[number] == is_yes
            z[j] *= share
        t, weight = _quadrature((len(names) + 1) // 2)
        factors = z + t[:, None, None] * (o - z)
        integrals = np.tensordot(weight, factors.prod(axis=1, keepdims=True) / factors, 1)
        for name, part in zip(names, value * (o - z) * integrals, strict=True):
            parts[name] += part
    return {name: part[kinds] for name, part in parts.items()}


def _paths(
    node: Any, numbers: dict[int, int], shares: Iterator[float]
) -> tuple[float, list[tuple[float, Path]]]:
    """The share of the training rows at a node, and each leaf under it with the path there."""
    if id(node) not in numbers:
        return max(next(shares), _LEAST_SHARE), [(node, [])]
    sides = {True: _paths(node.yes, numbers, shares), False: _paths(node.no, numbers, shares)}
    total = sum(share for share, _ in sides.values())
    return total, [
        (value, [(numbers[id(node)], is_yes, share / total), *path])
        for is_yes, (share, leaves) in sides.items()
        for value, path in leaves
    ]


@cache
def _quadrature(n_points: int) -> tuple[Array, Array]:
    """Points and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2
