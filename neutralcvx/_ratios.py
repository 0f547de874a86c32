"""The ratio Pr(y, v) / (Pr(y) Pr(v)), where either variable is continuous.

Positions on a continuous axis are in units of that axis's noise, so the kernel is
K(s, t) = exp(−(s − t)² / 2). Its normalising constant cancels in the ratio.

All N ratios of a continuous variable would cost N² kernel values. But a Gaussian is the
convolution of two narrower ones, and the trapezoid rule turns that integral into a short sum:

    K(s, t) = Σ_m φ_m(s) φ_m(t),    φ_m(s) = (2h² / π)^¼ exp(−(s − m h)²)

The relative error is 2 exp(−π² / 2h²) ≈ 1e-11 wherever s and t lie, and nodes exist only near
data. So no tail or outlier is evaluated less accurately than the bulk.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from neutralcvx._typing import Array, Table

_SPACING = 7 / 16  # h
_REACH = 13  # nodes to either side of a point; beyond them φ < 1e-14
_KERNEL_REACH = 8.0  # beyond it K < 2e-14
_STRIP_WIDTH = 16.0
_DIRECT_ROWS = 48  # so few points cost less than the nodes of a strip
_BLOCK_ROWS = 1024
_DENSE_NODES = 96  # products are then several times faster, for at most 2.4 times the memory
_PAIR_RESOLUTION = 1e-3


def dependence(joint: Array, target_marginal: Array, viewpoint_marginal: Array) -> Array:
    """Divide Pr(y, v) by its marginals. An outcome that never occurs has the ratio NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return joint / target_marginal / viewpoint_marginal


def kernel(centres: Array, positions: Array) -> Array:
    """K(centre, position), of shape (n_centres, n_positions)."""
    return np.exp(-0.5 * np.square(centres[:, None] - positions))


def in_noise_units(values: Array, noise: float) -> Array:
    """Positions for `kernel`, centred so that an offset costs no precision."""
    return (values - np.median(values)) / noise


def _features(offsets: Array) -> Array:
    """φ at the given distances from the nodes, which are overwritten."""
    # The cut-off keeps subnormal numbers, which are very slow, out of the products.
    exponent = np.minimum(np.square(offsets, out=offsets), 200.0, out=offsets)
    np.subtract(np.log(2 * _SPACING**2 / np.pi) / 4, exponent, out=exponent)
    return np.exp(exponent, out=exponent)


class GaussianAxis:
    """A continuous viewpoint: a unit Gaussian around each row's position.

    Parameters
    ----------
    positions : array of shape (n_rows,)
        Predictions in noise units.
    weight : array of shape (n_rows,)
        Weights that sum to 1.

    Attributes
    ----------
    features : array or sparse array of shape (n_rows, n_nodes)
        φ_m(position_i).
    marginal : array of shape (n_rows,)
        Pr(v) at each row's position.
    """

    def __init__(self, positions: Array, weight: Array) -> None:
        self.positions, self.weight = positions, weight
        window = np.arange(-_REACH, _REACH + 1)
        nearest = np.rint(positions / _SPACING)
        occupied, cell = np.unique(nearest, return_inverse=True)
        # Long empty stretches are closed up, so the nodes are numbered without gaps.
        first_node = np.r_[0, np.minimum(np.diff(occupied), len(window)).cumsum()].astype(np.int32)
        values = _features((positions - nearest * _SPACING)[:, None] - window * _SPACING)
        columns = first_node[cell, None] + np.arange(len(window), dtype=np.int32)
        self.features: Any = sparse.csr_array(
            (values.ravel(), columns.ravel(), np.arange(0, values.size + 1, len(window)))
        )
        if self.features.shape[1] <= _DENSE_NODES:
            self.features = self.features.toarray()
        self.marginal = self.features @ (self.features.T @ weight)

    def joint(self, proba: Array) -> Array:
        """Pr(y, v_j) at every row j, from class probabilities; both (n_classes, n_rows)."""
        return (self.features @ (self.features.T @ (proba * self.weight).T)).T

    def spaced(self, rows: Array, spacing: float) -> tuple[Array, float]:
        """Mark some of the `rows`, whose positions rise, and bound what the others can differ by.

        Any sum of these Gaussians times exp(v² / 2) is log-convex in v. So between two marked
        rows, a class's rate exceeds the larger of its two rates there by at most that share.
        """
        positions = self.positions[rows]
        steps = np.diff(np.floor(positions / spacing), prepend=-np.inf, append=np.inf)
        is_marked = (steps[:-1] > 0) | (steps[1:] > 1)
        convex = np.log(self.marginal[rows]) + positions**2 / 2
        chords = np.interp(positions, positions[is_marked], convex[is_marked])
        return is_marked, float(np.expm1(chords - convex).max())

    def ratios(self, proba: Array) -> Array:
        """The ratio at every (y, v_j), from class probabilities; both (n_classes, n_rows)."""
        return dependence(self.joint(proba), (proba @ self.weight)[:, None], self.marginal)


def ratios_with_groups(
    positions: Array, groups: Array, weight: Array, strata: list[Array] | None = None
) -> Array:
    """The ratio at every (ŷ_j, v) for a continuous target; `groups` and the result are (N, V).

    `strata` holds the rows of each, if any. A group that a stratum lacks has the ratio 0 there.
    """
    ratios = np.zeros(groups.shape)
    if strata:
        for rows in strata:
            own, shares = groups[rows], weight[rows] / weight[rows].sum()
            within = ratios_with_groups(positions[rows], own, shares)
            ratios[rows] = np.where(shares @ own > 0, within, 0)
        return ratios
    for rows, left, table, marginal in _kernel_sums(positions, groups, weight):
        ratios[rows] = dependence(left @ table.T, marginal[:, None], weight @ groups)
    return ratios


def largest_ratio_with_groups(positions: Array, groups: Table, weight: Array) -> float:
    """The largest of `ratios_with_groups`, without their table. `groups` may be sparse."""
    shares, sums = weight @ groups, _kernel_sums(positions, groups, weight)
    tables = (dependence(a @ b.T, total[:, None], shares) for _, a, b, total in sums)
    return max(table[:, shares > 0].max() for table in tables)


def ratios_at_rows(positions: Array, axis: GaussianAxis) -> Array:
    """The ratio at the N points (ŷ_j, v̂_j), for a continuous target and viewpoint."""
    ratios = np.empty(len(positions))
    for rows, left, table, marginal in _kernel_sums(positions, axis.features, axis.weight):
        joint = np.einsum("ij,ij->i", left, axis.features[rows] @ table)
        ratios[rows] = dependence(joint, marginal, axis.marginal[rows])
    return ratios


def largest_ratio_over_pairs(positions: Array, axis: GaussianAxis) -> float:
    """The largest ratio over all N² pairs (ŷ_j, v̂_k).

    Of the points within 0.001 noise units only the outer two are visited. The log ratio is smooth
    on the scale of the noise, so that changes the maximum by about 1e-7 of itself.
    """
    visited = np.flatnonzero(_outermost(axis.positions))
    features, viewpoint_marginal = axis.features[visited], axis.marginal[visited]
    is_visited = _outermost(positions)
    largest = 0.0
    for rows, left, table, marginal in _kernel_sums(positions, axis.features, axis.weight):
        right = features @ table
        chosen = np.flatnonzero(is_visited[rows])
        for block in _blocks(chosen, 64):
            ratios = dependence(left[block] @ right.T, marginal[block, None], viewpoint_marginal)
            largest = max(largest, ratios.max())
    return float(largest)


def _outermost(positions: Array) -> Array:
    """Mark the first and the last position in each cell of a fine grid."""
    order = np.argsort(positions)
    is_edge = np.diff(np.floor(positions[order] / _PAIR_RESOLUTION)) != 0
    marked = np.empty(len(positions), dtype=bool)
    marked[order] = np.r_[True, is_edge] | np.r_[is_edge, True]
    return marked


def _blocks(rows: Array, size: int = _BLOCK_ROWS) -> list[Array]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _kernel_sums(
    positions: Array, columns: Array | sparse.csr_array, weight: Array
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Factor the sums S_jc = Σ_i weight_i K(position_j, position_i) columns_ic, strip by strip.

    Yields
    ------
    rows : array of shape (n,), or slice
    left, table : arrays of shape (n, rank) and (n_columns, rank)
        S[rows] = left @ table.T.
    marginal : array of shape (n,)
        The sum without `columns`.
    """
    line, order = np.sort(positions), cache(lambda: np.argsort(positions))

    def between(first: int, last: int) -> list[Any]:
        """Blocks of the rows at these places on the line; as slices, which copy nothing, if all."""
        if last - first < len(line) or len(line) <= _DIRECT_ROWS:
            return _blocks(order()[first:last])
        return [slice(row, row + _BLOCK_ROWS) for row in range(0, last, _BLOCK_ROWS)]

    start = 0
    while start < len(line):
        stop = int(np.searchsorted(line, line[start] + _STRIP_WIDTH, side="right"))
        is_direct = stop - start <= _DIRECT_ROWS
        if is_direct:
            stop = min(start + _DIRECT_ROWS, len(line))
            nodes = line[start:stop]
        else:
            n_inside = int((line[stop - 1] - line[start]) / _SPACING) + 1
            nodes = line[start] + _SPACING * np.arange(-_REACH, n_inside + _REACH + 1)

        first = int(np.searchsorted(line, line[start] - _KERNEL_REACH))
        last = int(np.searchsorted(line, line[stop - 1] + _KERNEL_REACH, side="right"))
        table, total = np.zeros((columns.shape[1], len(nodes))), np.zeros(len(nodes))
        for sources in between(first, last):
            near = positions[sources]
            right = kernel(near, nodes) if is_direct else _features(near[:, None] - nodes)
            total += weight[sources] @ right
            right *= weight[sources, None]
            table += columns[sources].T @ right

        for rows in between(start, stop):
            left = np.eye(len(rows)) if is_direct else _features(positions[rows, None] - nodes)
            yield rows, left, table, left @ total
        start = stop
