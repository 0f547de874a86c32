"""The ways to select rows by a cut-off on their scores, and sums over the selected rows."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import check_number
from neutralcvx.exceptions import InputError

Cuts: TypeAlias = tuple[float, float]
"""The lowest and the highest quantile at which scores may be cut."""

DEFAULT_CUTS: Cuts = (0.1, 0.9)

_ENTRIES = 2**17  # of one piece of running sums, which then stays in the processor's cache
_ROUNDING = 1e-12  # of a running sum of shares


def check_cuts(cuts: Any) -> Cuts:
    """Return two quantiles in rising order, each strictly between 0 and 1."""
    if np.ndim(np.array(cuts, dtype=object)) != 1 or len(cuts) != 2:
        raise InputError(
            f"{option.cuts} must be the lowest and the highest quantile, as in (0.1, 0.9); got "
            f"{cuts!r}.",
            "cuts",
        )
    low, high = (check_number("cuts", one, high=1, ends="()") for one in cuts)
    if low > high:
        raise InputError(f"{option.cuts} must name its lower quantile first; got {cuts!r}.", "cuts")
    return low, high


class Ranking:
    """Every set of rows that "score > t" or "score ≥ t" selects, for t at a quantile in `ranges`.

    A cut lies between two distinct scores, so ties stay together. The nearest cut on either side
    of a range counts too, so it does not matter whether a quantile is interpolated.

    Parameters
    ----------
    scores, weight : arrays of shape (n_rows,)
        The weights sum to 1.
    *ranges : (low, high)

    Attributes
    ----------
    quantiles, below, above : arrays of shape (n_cuts,)
        For each cut, from the highest down: the share of the rows that it leaves out, the highest
        score among those, and the lowest that it selects.
    """

    def __init__(self, scores: Array, weight: Array, *ranges: Cuts) -> None:
        order = np.argsort(-scores)
        self._order, self._weight = order[weight[order] > 0], weight
        falling = scores[self._order]
        counts = np.flatnonzero(falling[1:] < falling[:-1]) + 1
        selected = weight[self._order].cumsum()[counts - 1]
        is_covered = np.zeros(len(counts), dtype=bool)
        for low, high in ranges:
            first, last = np.searchsorted(selected, [1 - high - _ROUNDING, 1 - low + _ROUNDING])
            is_covered[max(first - 1, 0) : last + 1] = True
        self._counts, self.quantiles = counts[is_covered], 1 - selected[is_covered]
        self.below, self.above = falling[self._counts], falling[self._counts - 1]

    def rates(
        self, table: Callable[[Array], Array], totals: Array
    ) -> Iterator[tuple[slice, Array]]:
        """Weighted sums over the rows left out and over those selected, a few cuts at a time.

        Parameters
        ----------
        table : callable
            Maps the positions of n rows to their values, of shape (m, n).
        totals : array of shape (m,)
            The weighted sums over all rows.

        Yields
        ------
        cuts : slice
        sums : array of shape (n_cuts_here, 2, m)
        """
        size, carried = max(_ENTRIES // len(totals), 16), np.zeros(len(totals))
        for start in range(0, self._counts.max(initial=0), size):
            rows = self._order[start : start + size]
            running = carried[:, None] + np.cumsum(table(rows) * self._weight[rows], axis=1)
            cuts = slice(*np.searchsorted(self._counts, [start, start + size], side="right"))
            selected, carried = running.T[self._counts[cuts] - start - 1], running[:, -1]
            if len(selected):
                rest = totals - selected
                rest[np.abs(rest) < _ROUNDING * np.abs(totals)] = 0  # all of them are selected
                yield cuts, np.stack([rest, selected], axis=1)


def weighted_quantiles(values: Array, weight: Array, levels: Any) -> Array:
    """The least values at or below which those shares of the weight lie."""
    return np.quantile(values, levels, weights=weight, method="inverted_cdf")
