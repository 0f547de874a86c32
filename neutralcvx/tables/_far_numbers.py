"""Numbers such as -999 and -666666666, which surveys write for "unknown"."""

from itertools import product

import numpy as np

from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io import count

_MAX_CODES = 3
"""At each end of a column, since "refused" and "not asked" may have codes of their own."""

_FAR = 5
"""How far out a code lies, in ranges of the other numbers."""

_NINES = [1 - 10**digits for digits in range(2, 10)]


def warn_of_far_numbers(name: str, numbers: Array) -> None:
    """Warn about repeated numbers that lie far from all the others in their column."""
    values, uses = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    is_suspect = _is_far_out(values) & (uses > 1)
    if is_suspect.any():
        texts = [np.format_float_positional(value, trim="-") for value in values[is_suspect]]
        others, n_rows = values[~is_suspect], int(uses[is_suspect].sum())
        warn(
            f"Column {name!r} has {' or '.join(texts)} in {count(n_rows, 'row')}, "
            f"far from its other numbers ({others[0]:g} to {others[-1]:g}). If that stands for an "
            f"empty cell, add {' '.join(f'--missing={text}' for text in texts)}."
        )


def _is_far_out(values: Array) -> Array:
    """Mark the few sorted, distinct values that a wide gap parts from the rest."""
    is_far = np.zeros(len(values), dtype=bool)
    for n_low, n_high in product(range(_MAX_CODES + 1), repeat=2):
        end = len(values) - n_high
        if end - n_low <= n_low + n_high:
            continue
        low, high = values[n_low], values[end - 1]
        reach = _FAR * (high - low)
        if (values[:n_low] < low - reach).all() and (values[end:] > high + reach).all():
            is_far[:n_low] = is_far[end:] = True
    # Among incomes -999 is near, but it is the only negative one.
    if len(values) > 2 and values[0] in _NINES and values[1] >= 0:
        is_far[0] = True
    return is_far
