"""Sets of identical rows, and a compact copy of categorical data that holds each set once."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from neutralcvx._rows._blocks import Block, Rows
from neutralcvx._rows._design import Scaling, SplitDesign
from neutralcvx._typing import Array

_MAX_ENTRIES = 2**25  # a larger X may be mapped from disk because no copy would fit
_LARGEST_SHARE = 0.4  # of X as a dense float64 array
_RARE = 0.1
_LOOKED_AT = 1000
_BLOCK_ROWS = 2**14


def distinct_rows(keys: Array, *, sort: bool = True) -> tuple[Array, Array]:
    """Number the sets of rows whose keys are equal.

    Parameters
    ----------
    keys : array of shape (n_rows,) or (n_rows, m)
        A number for each row, or several, which must then agree bit for bit.
    sort : bool
        Whether the sets are in the order of their keys, and so independent of the rows' order.
        Otherwise they are in the order of their first rows, which takes linear time and needs
        one number for each row.

    Returns
    -------
    first : array of shape (n_sets,)
        The first row of each set.
    places : array of shape (n_rows,)
        The set of each row, so that `keys[first][places]` equals `keys`.
    """
    if not sort:
        places, _ = pd.factorize(keys)
        return np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1)), places
    if keys.ndim == 2:
        keys = np.ascontiguousarray(keys).view(f"V{keys.itemsize * keys.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def find_ties(table: Array) -> tuple[Array, Array]:
    """`distinct_rows` for a table of shape (m, n_rows), up to rounding errors of about 1e-11."""
    mixed = np.random.default_rng(0).uniform(0.5, 1, len(table)) @ table
    return distinct_rows(mixed.round(11))


def heaviest_tie(table: Array, weight: Array) -> float:
    """The largest total weight of any set of `find_ties`."""
    return float(np.bincount(find_ties(table)[1], weight).max())


def compact(rows: Rows, n_rows: int, scaling: Scaling) -> Rows | None:
    """A copy without the zeros of rare columns and without repeated rows; None unless it is small.

    The copy's weighted sums are those of the rows themselves, in float64.
    """
    if n_rows * len(scaling.scale) > _MAX_ENTRIES:
        return None
    stride = max(n_rows // _LOOKED_AT, 1)
    n_seen, n_nonzero = rows.sum(_count_nonzero, stride)
    is_rare = (n_nonzero < _RARE * n_seen) & (np.abs(scaling.centre) <= scaling.scale)
    merged = _merged(rows) if is_rare.mean() >= 1 / 3 else None
    kept = 1 if merged is None else len(merged.column("weight")) / n_rows
    # An entry of a rare column is stored twice, with its position.
    if kept * np.where(is_rare, 3 * n_nonzero / n_seen, 1).mean() > _LARGEST_SHARE:
        return None
    rows = merged or rows
    frequent, rare = zip(*(_part(block.inputs, is_rare) for block in rows.blocks), strict=True)
    frequent, rare = np.vstack(frequent), sparse.vstack(rare, format="csr")
    columns = [rows.column(name) for name in ("weight", "target", "viewpoint")]

    def block(part: slice) -> Block:
        design = SplitDesign(frequent[part], rare[part], is_rare, scaling)
        return Block._make([design, *(column[..., part] for column in columns), None])

    starts = range(0, rare.shape[0], _BLOCK_ROWS)
    return Rows([block(slice(start, start + _BLOCK_ROWS)) for start in starts])


def _count_nonzero(block: Block, stride: int) -> tuple[int, Array]:
    seen = block.inputs[::stride] != 0
    return seen.shape[0], seen.sum(axis=0)


def _part(X: Any, is_rare: Array) -> tuple[Array, sparse.csr_array]:
    """The frequent columns, of shape (n, n_frequent), and the rare ones, (n, n_rare)."""
    if sparse.issparse(X):
        return X[:, ~is_rare].toarray(), X[:, is_rare]
    # SciPy's own conversion takes ten times as long.
    rows, columns = np.divmod(np.flatnonzero((X != 0) & is_rare), X.shape[1])
    starts = np.r_[0, np.bincount(rows, minlength=len(X)).cumsum()]
    entries = X[rows, columns], (is_rare.cumsum() - 1)[columns], starts
    return X.compress(~is_rare, axis=1), sparse.csr_array(entries, shape=(len(X), is_rare.sum()))


def _merged(rows: Rows) -> Rows | None:
    """Each distinct row once, with its total weight; None if that would save little."""
    some, generator = rows.blocks[0], np.random.default_rng(0)
    keys = rows.dot(generator.random((1, some.inputs.shape[1] + 1)))[0] + rows.column("target")
    keys += generator.random(len(some.viewpoint)) @ rows.column("viewpoint")
    first, places = distinct_rows(keys, sort=False)
    if len(first) / len(places) > 0.8:
        return None
    is_first = np.zeros(len(places), dtype=bool)
    is_first[first] = True
    kept = _gathered(rows, is_first)
    # Equal keys prove nothing, since rounding can hide a difference. Such a row stays on its own.
    differs = np.hstack([_differ(block, kept.select(own)) for block, own in rows.beside(places)])
    if differs.any():
        places[differs] = len(kept.weight) + np.arange(differs.sum())
        kept = Rows([kept, _gathered(rows, differs)]).gather()
    return Rows([kept._replace(weight=np.bincount(places, rows.column("weight")))])


def _gathered(rows: Rows, mask: Array) -> Block:
    return Rows([block.select(np.flatnonzero(own)) for block, own in rows.beside(mask)]).gather()


def _differ(block: Block, other: Block) -> Array:
    """Whether each row differs from the other block's."""
    differs = (block.target != other.target) | (block.viewpoint != other.viewpoint).any(axis=0)
    if (unequal := block.inputs != other.inputs).max():
        differs[unequal.nonzero()[0]] = True
    return differs
