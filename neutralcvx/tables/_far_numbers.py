"""Numbers such as -999 and -666666666, which surveys write for "unknown"."""

from itertools import product

import numpy as np

from neutralcvx._terms import option
from neutralcvx._typing import Array
from neutralcvx._validation import warn
from neutralcvx.io import count

_MAX_CODES = 3
"""At each end of a column, since "refused" and "not asked" may have codes of their own."""

_FAR = 5
"""How far out a code lies, in ranges of the other numbers."""

_MANY_VALUES = 20
"""Among fewer, such as terms of 12, 36 and 360 months, a wide gap alone is nothing odd."""

_CODES = [
    *(int(digit * length) for digit in "23456789" for length in range(2, 11)),
    *(10**length - below for length in range(2, 11) for below in (2, 3, 4)),
    *(float("9" * length + tail) for length in range(2, 6) for tail in (".9", ".99")),
    9,
]
"""Such as 888, 9997 and 999.9, with either sign."""


def warn_of_far_numbers(name: str, numbers: Array) -> Array:
    """A column's numbers, after a warning about repeated ones that lie far from all others."""
    values, uses = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    is_suspect = (_is_far_code(values) | _is_far_out(values)) & (uses > 1)
    if is_suspect.any():
        texts = [np.format_float_positional(value, trim="-") for value in values[is_suspect]]
        others, n_rows = values[~is_suspect], int(uses[is_suspect].sum())
        warn(
            f"Column {name!r} has {' or '.join(texts)} in {count(n_rows, 'row')}, "
            f"far from its other numbers ({others[0]:g} to {others[-1]:g}). If that stands for an "
            f"empty cell, add {option('missing', texts)}."
        )
    return numbers


def _is_far_code(values: Array) -> Array:
    """Mark the sorted, distinct values that look like codes and lie far from the others."""
    is_code = np.isin(np.abs(values), _CODES)
    if len(others := values[~is_code]) < 2:
        return np.zeros(len(values), dtype=bool)
    low, high = others[0], others[-1]
    reach = _FAR * (high - low)
    # Among incomes -999 is near, but only codes are negative.
    return is_code & ((values < (0 if low >= 0 else low - reach)) | (values > high + reach))


def _is_far_out(values: Array) -> Array:
    """Mark the few sorted, distinct values that a wide gap parts from many others."""
    is_far = np.zeros(len(values), dtype=bool)
    for n_low, n_high in product(range(_MAX_CODES + 1), repeat=2):
        end = len(values) - n_high
        if end - n_low < _MANY_VALUES:
            continue
        low, high = values[n_low], values[end - 1]
        reach = _FAR * (high - low)
        if (values[:n_low] < low - reach).all() and (values[end:] > high + reach).all():
            is_far[:n_low] = is_far[end:] = True
    return is_far
